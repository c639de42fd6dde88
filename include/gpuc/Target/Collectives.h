//===- Collectives.h - Plans for reductions, scans and products -*- C++ -*-===//
//
// These ops combine elements of different threads. Each plan says which moves
// bring the parts together; all layouts must cover their tiles exactly.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_COLLECTIVES_H
#define GPUC_TARGET_COLLECTIVES_H

#include "gpuc/Target/Move.h"
#include "gpuc/Target/WarpMma.h"

namespace gpuc {

/// Once each warp has reduced its part of `axes`, the move that brings the
/// partial results together in single warps. They form a tile of the same rank,
/// to be reduced along the same axes. None if the warps do not divide those
/// axes.
std::optional<Move> planWarpGather(const Layout &layout,
                                   llvm::ArrayRef<unsigned> axes,
                                   unsigned elementBytes, unsigned planes);

/// A scan takes the digits of its axis in turn, fastest first. Each step scans
/// the totals that the one before leaves, and so has one digit less to hold.
struct ScanStep {
  Input input = Input::Register;
  int64_t extent = 1;
  /// What the digit is worth in the index of `input`; for a register, in the
  /// numbering without the digits of earlier steps.
  int64_t weight = 1;
  /// For a warp's digit, the move that makes it the fastest of the registers'.
  std::optional<Move> gather;
};

struct ScanPlan {
  /// The source's layout, unless another saves much traffic between warps.
  Layout layout;
  llvm::SmallVector<ScanStep, 0> steps;
};

ScanPlan planScan(const Layout &layout, unsigned axis, unsigned elementBytes,
                  unsigned planes);

/// A product of tiles in registers, whose operands pass through the scratch box
/// by box. Warps read fragments for `mma.sync`, or else each thread loops over
/// k, reading the rows and columns of its accumulators for multiply-adds.
struct ProductPlan {
  struct Operand {
    /// For multiply-adds, register `r + step * accumulators` of the destination
    /// goes with accumulator `r`, and the sweep is the loop over one box. For
    /// `mma.sync` the destination is the fragments of the first step along k.
    Move move;
    /// If not, the move has a route, and leads to the fragments of all steps.
    bool isStaged = true;
  };

  /// Of (batch..., m, n, k); the operands of one box fit the scratch together.
  Coordinates shape, box;
  /// The steps along k that one trip of the loop takes.
  int64_t unroll = 1;
  Operand a, b;
  std::optional<WarpMmaPlan> mma;

  /// The parts of a point, or of the box, that concern each operand.
  static Coordinates selectA(llvm::ArrayRef<int64_t> point);
  static Coordinates selectB(llvm::ArrayRef<int64_t> point);
  /// Where the second operand starts in the scratch, and where it ends.
  int64_t getOffsetOfB() const;
  int64_t getScratchBytes() const;
};

/// With `hasMmaTypes`, uses `mma.sync` if `acc` is made of its fragments.
ProductPlan planProduct(const Layout &a, const Layout &b, const Layout &acc,
                        unsigned aBytes, unsigned bBytes, bool hasMmaTypes);

} // namespace gpuc

#endif // GPUC_TARGET_COLLECTIVES_H
