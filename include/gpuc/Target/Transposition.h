//===- Transposition.h - Turning a tile round in registers ------*- C++ -*-===//
//
// The tensor cores want 8- and 32-bit operands contiguous along K, and no copy
// transposes. So threads read such a tile from one slot and write it to
// another, each a small block with runs in both directions.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_TRANSPOSITION_H
#define GPUC_TARGET_TRANSPOSITION_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

/// A layout in shared memory, and the width of its elements.
struct SharedTile {
  Layout layout;
  unsigned elementBits = 0;
};

/// The register layout over `warps` warps that takes a matrix of `shape` from
/// `source` to `target` in the fewest wavefronts. None if no blocks divide it.
std::optional<Layout> transposingLayout(llvm::ArrayRef<int64_t> shape,
                                        const SharedTile &source,
                                        const SharedTile &target,
                                        unsigned warps);

} // namespace gpuc

#endif // GPUC_TARGET_TRANSPOSITION_H
