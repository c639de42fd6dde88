//===- TensorCopy.h - Moving a tile with TMA --------------------*- C++ -*-===//
//
// One TMA instruction moves a box of a global tensor to or from a dense,
// optionally swizzled range of shared memory. A tile takes one or more boxes of
// the same shape, since the shape is part of the tensor map.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_TENSORCOPY_H
#define GPUC_TARGET_TENSORCOPY_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

struct TensorCopy {
  /// One instruction.
  struct Piece {
    /// The box's first element, by tile dimension.
    llvm::SmallVector<int64_t> origin;
    /// From the start of the tile in shared memory.
    int64_t byteOffset = 0;
  };

  /// By tile dimension.
  llvm::SmallVector<int64_t> box;
  /// 128, 64, 32, or 0 for none.
  unsigned swizzleBytes = 0;
  /// They cover the tile exactly once.
  llvm::SmallVector<Piece> pieces;
};

/// The fewest boxes that produce the layout `shared`. `order` lists the tile's
/// dimensions from the tensor map's innermost outward. Every box starts on
/// `sharedAlignment`, so an extent above 256 with no divisor that keeps that
/// alignment (257, say) has no match.
std::optional<TensorCopy> matchTensorCopy(const Layout &shared,
                                          llvm::ArrayRef<unsigned> order,
                                          unsigned elementBits);

} // namespace gpuc

#endif // GPUC_TARGET_TENSORCOPY_H
