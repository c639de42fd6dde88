//===- RunningMaximum.h - How a loop depends on its maximum -----*- C++ -*-===//
//
// A loop that sums exponentials keeps them in range with a running maximum:
//
//   next  = max(shift, t)
//   total = total * exp(c * (shift - next)) + f(exp(c * (x - next)))
//
// If f is linear and nothing else sees the maximum, then total * exp(c * shift)
// is the same for every sequence of shifts. This analysis proves that, by
// giving each value that depends on the maximum one of a few forms.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_RUNNINGMAXIMUM_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_RUNNINGMAXIMUM_H

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <limits>

namespace gpuc::tile {

struct RunningMaximum {
  /// None unless `argument` of `loop` is a maximum that serves only as a shift.
  static std::optional<RunningMaximum> match(mlir::scf::ForOp loop,
                                             mlir::BlockArgument argument);

  /// A carried value that is a multiple of exp(-c * shift).
  struct Sum {
    unsigned index = 0;
    /// The product or FMA that moves it from one shift to the next.
    mlir::Operation *rescaling = nullptr;
    /// The ops that give a decay the shape of the sum, in their order.
    llvm::SmallVector<mlir::Operation *, 2> spreading;
  };

  /// The op that gives `next`.
  mlir::Operation *update = nullptr;
  /// The scalar c, which the loop does not change, or null for 1.
  mlir::OpFoldResult scale;
  /// Whether the base of the powers is e, and not 2.
  bool isNatural = false;
  /// The ops that give exp(c * (shift - next)), which have the shift's type.
  llvm::SmallVector<mlir::Operation *, 1> decays;
  llvm::SmallVector<Sum, 2> sums;
  /// By how many powers of two the terms may grow and still fit their types.
  int headroom = std::numeric_limits<int>::max();
  /// Scalars like `scale`, which must be positive for that to hold.
  llvm::SmallVector<mlir::OpFoldResult, 1> positive;
};

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_RUNNINGMAXIMUM_H
