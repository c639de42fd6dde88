//===- Staging.cpp - Cutting a store into parts ---------------------------===//

#include "Staging.h"

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace gpuc;

/// Large enough to hide the handshake for each part. Two such parts take less
/// than one more step of a typical ring of loads.
static constexpr int64_t preferredPartBytes = 16 * 1024;

static std::optional<StoreParts> cut(RankedTensorType type,
                                     unsigned contiguousDim, unsigned dim,
                                     int64_t extent) {
  SmallVector<int64_t> shape(type.getShape()), offset(type.getRank());
  shape[dim] = extent;
  unsigned bits = tile::getStorageBits(type);
  // Threads that hold whole chunks lose nothing by writing each under a test.
  bool mayTest =
      tile::getRunLength(*tile::getLayout(type), contiguousDim) * bits >=
          chunkBytes * 8 &&
      tile::getLayout(type)->hasDeadSlots();
  StoreParts staging;
  for (; offset[dim] < type.getDimSize(dim); offset[dim] += extent) {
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
  for (auto [dim, whole] : llvm::enumerate(type.getShape())) {
    for (int64_t extent = whole; extent > 0; --extent) {
      if (whole % extent != 0)
        continue;
      std::optional<StoreParts> staging = cut(type, contiguousDim, dim, extent);
      if (!staging)
        continue;
      if (!best ||
          rank(staging->ring, contiguousDim) > rank(best->ring, contiguousDim))
        best = staging;
      if (staging->ring.getTileBytes() <= preferredPartBytes)
        break;
    }
  }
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
