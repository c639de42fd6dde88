//===- Staging.cpp - Cutting a store into parts ---------------------------===//

#include "Staging.h"

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace gpuc;

/// Large enough to hide the handshake for each part. Two such parts take less
/// than one more step of a typical ring of loads.
static constexpr int64_t preferredPartBytes = 16 * 1024;

static std::optional<StoreParts>
cut(RankedTensorType type, unsigned contiguousDim, ArrayRef<int64_t> shape) {
  unsigned bits = tile::getStorageBits(type);
  // Threads that hold whole chunks lose nothing by writing each under a test.
  bool mayTest =
      tile::getRunLength(*tile::getLayout(type), contiguousDim) * bits >=
          chunkBytes * 8 &&
      tile::getLayout(type)->hasDeadSlots();
  StoreParts staging;
  for (SmallVector<int64_t> offset :
       StaticTileOffsetRange(type.getShape(), shape)) {
    auto slice = sliceRegisters(*tile::getLayout(type), offset, shape);
    if (!slice || (slice->layout.hasDeadSlots() && !mayTest))
      return std::nullopt;
    staging.parts.push_back({offset, *slice});
  }

  for (unsigned swizzle = 128; swizzle >= chunkBytes; swizzle /= 2) {
    auto shared = swizzledLayout(shape, contiguousDim, bits, swizzle);
    if (!shared ||
        (!mayTest &&
         !planSharedAccess(staging.parts.front().slice.layout, *shared, bits)))
      continue;
    Type part = RankedTensorType::get(shape, type.getElementType());
    staging.ring =
        pipe::RingType::get(type.getContext(), tile::withLayout(part, *shared));
    return staging;
  }
  return std::nullopt;
}

/// The largest part within the preferred size is best, or else the smallest.
/// Short rows waste memory bandwidth, so among equals long ones win.
static auto rank(pipe::RingType ring, unsigned contiguousDim) {
  int64_t bytes = ring.getTileBytes();
  return std::pair(bytes <= preferredPartBytes ? bytes : -bytes,
                   ring.getTile().getDimSize(contiguousDim));
}

std::optional<StoreParts> gpuc::cutStore(RankedTensorType type,
                                         unsigned contiguousDim) {
  std::optional<StoreParts> best;
  auto cutFurther = [&](ArrayRef<int64_t> start) {
    for (auto [dim, whole] : llvm::enumerate(start)) {
      SmallVector<int64_t> shape(start);
      for (int64_t &extent = shape[dim]; extent > 0; --extent) {
        std::optional<StoreParts> staging =
            whole % extent == 0 ? cut(type, contiguousDim, shape)
                                : std::nullopt;
        if (!staging)
          continue;
        if (!best || rank(staging->ring, contiguousDim) >
                         rank(best->ring, contiguousDim))
          best = staging;
        if (staging->ring.getTileBytes() <= preferredPartBytes)
          break;
      }
    }
  };
  cutFurther(type.getShape());
  // Where the threads share both dimensions, neither alone may be enough.
  if (best && best->ring.getTileBytes() > preferredPartBytes)
    cutFurther(best->ring.getTile().getShape());
  return best;
}

SmallVector<Value> gpuc::addOffset(ImplicitLocOpBuilder &b, ValueRange indices,
                                   ArrayRef<int64_t> offset) {
  SmallVector<Value> result(indices);
  for (auto [index, distance] :
       llvm::zip(MutableArrayRef(result).take_back(offset.size()), offset))
    index = b.createOrFold<arith::AddIOp>(
        index, arith::ConstantIndexOp::create(b, distance));
  return result;
}
