//===- TensorCopy.cpp - Moving a tile with TMA ----------------------------===//

#include "gpuc/Target/TensorCopy.h"

#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/SharedLayouts.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace gpuc {

static constexpr int64_t maxBoxExtent = 256;

namespace {

/// Searches the boxes that are dense in a layout, and whose copies all start on
/// the alignment, for the largest.
struct BoxSearch {
  /// Tries each extent for `order[level]`, given that the inner dimensions
  /// of the box hold `volume` elements.
  void extend(unsigned level, int64_t volume) {
    if (level == order.size()) {
      if (volume > bestVolume) {
        bestVolume = volume;
        best = box;
      }
      return;
    }
    ArrayRef<Mode> modes = shared.modes(Input::dim(order[level]));
    int64_t size = domainSize(modes);
    for (int64_t extent = std::min(size, maxBoxExtent); extent > 0; --extent) {
      if (size % extent != 0 ||
          (level == 0 && !isRowWidth(extent * elementBytes)))
        continue;
      std::optional<Tiling> tiling = logicalDivide(modes, {{extent, 1}});
      if (!tiling || tiling->tile != coalesce({{extent, volume}}) ||
          !stridesAreMultiples(tiling->rest, alignment / elementBytes))
        continue;
      box[order[level]] = extent;
      extend(level + 1, volume * extent);
    }
  }

  /// Where the hardware puts a row that is narrower than its swizzle is not
  /// documented, so a row fills it.
  bool isRowWidth(int64_t bytes) const {
    return swizzleBytes ? bytes == swizzleBytes : bytes % chunkBytes == 0;
  }

  const Layout &shared;
  ArrayRef<unsigned> order;
  int64_t elementBytes;
  int64_t swizzleBytes;
  int64_t alignment;
  SmallVector<int64_t> box = SmallVector<int64_t>(order.size());
  SmallVector<int64_t> best;
  int64_t bestVolume = 0;
};

} // namespace

std::optional<TensorCopy> matchTensorCopy(const Layout &shared,
                                          ArrayRef<unsigned> order,
                                          unsigned elementBits) {
  std::optional<unsigned> swizzleBytes = matchSwizzleBytes(shared, elementBits);
  Coordinates shape = shared.inputSizes();
  if (!swizzleBytes || shared.hasDeadSlots() || shape.size() > maxCopyRank ||
      !isPermutation(order, shape.size()))
    return std::nullopt;

  int64_t bytes = elementBits / 8;
  BoxSearch search{shared, order, bytes, *swizzleBytes,
                   sharedAlignment(shared, elementBits)};
  search.extend(0, 1);
  if (search.best.empty())
    return std::nullopt;

  TensorCopy copy{search.best, *swizzleBytes};
  copy.pieces.push_back({SmallVector<int64_t>(shape.size()), 0});
  for (unsigned dim : order) {
    size_t inner = copy.pieces.size();
    for (int64_t start = copy.box[dim]; start < shape[dim];
         start += copy.box[dim]) {
      for (size_t i : seq(inner)) {
        TensorCopy::Piece piece = copy.pieces[i];
        piece.origin[dim] = start;
        piece.byteOffset +=
            evaluate(shared.modes(Input::dim(dim)), start) * bytes;
        copy.pieces.push_back(std::move(piece));
      }
    }
  }
  return copy;
}

} // namespace gpuc
