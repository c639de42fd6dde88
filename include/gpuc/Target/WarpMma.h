//===- WarpMma.h - The MMA of a single warp ---------------------*- C++ -*-===//
//
// One `mma.sync` multiplies 16 x k by k x 8, where k is 32 bytes, or 8 elements
// of 64 bits. All three matrices are *fragments*, spread over a warp's
// registers. A plan applies to any accumulator that is made of such fragments,
// as that of a `wgmma` is too, and derives the operands' layouts from it.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_WARPMMA_H
#define GPUC_TARGET_WARPMMA_H

#include "gpuc/Layout/Layout.h"

namespace gpuc {

/// Spreads the fragments of a (batch..., m, n) accumulator over `warps` warps,
/// so that each has the fewest, and then needs the fewest of the operands'.
/// With `keepsRows`, it matters more that few warps share a row.
Layout warpAccumulatorLayout(llvm::ArrayRef<int64_t> shape, unsigned warps,
                             bool keepsRows);

struct WarpMmaPlan {
  /// The elements that a thread has of each fragment of the accumulator.
  static constexpr unsigned accumulatorElements = 4;

  struct Operand {
    /// What the instructions of the first step along k take.
    Layout step;
    /// The same for all steps, one after another. The dead slots along k have
    /// to be zero.
    Layout whole;
    unsigned kAxis = 0;
    /// The elements that a thread has of each fragment.
    unsigned elements = 0;
  };

  /// The first register of each fragment; for an operand, within its step.
  struct Instruction {
    unsigned acc = 0, a = 0, b = 0;
  };

  /// What one step covers.
  int64_t k = 0;
  Operand a, b;
  /// Those of one step.
  llvm::SmallVector<Instruction> instructions;
};

/// Plans `acc += a * b` over `depth` elements of k. None unless `acc` is made
/// of fragments.
std::optional<WarpMmaPlan> planWarpMma(const Layout &acc, int64_t depth,
                                       unsigned elementBytes);

} // namespace gpuc

#endif // GPUC_TARGET_WARPMMA_H
