//===- MaskRanges.h - Where a loop's masks are constant ---------*- C++ -*-===//
//
// An integer tile that is made of iotas, scalars and the induction variable i
// has bounds of the form `slope * i + low` and `slope * i + high`. Comparing
// such bounds gives the values of i for which a comparison of tiles is the same
// in all elements. Those conditions are sufficient, never necessary: where an
// integer might wrap, the range is empty.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_TRANSFORMS_MASKRANGES_H
#define GPUC_LIB_DIALECT_TILE_TRANSFORMS_MASKRANGES_H

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace gpuc::tile {

/// Emits its arithmetic before the loop. What is not used can be erased.
class MaskRanges {
public:
  MaskRanges(mlir::scf::ForOp loop, const LaunchAnalysis &analysis);

  /// Narrows the range to where all of `comparison` equals `wanted`. Fails, and
  /// changes nothing, if that cannot be computed before the loop.
  mlir::LogicalResult require(mlir::arith::CmpIOp comparison, bool wanted);

  /// Whether the range may leave out some of the first iterations, or some of
  /// the last, and keep others.
  bool limitsStart() const;
  bool limitsEnd() const;

  /// Bounds for a copy of the loop.
  struct Interval {
    mlir::Value lower, upper;
  };
  /// The iterations before the range, in it and after it. The first is empty
  /// unless `limitsStart`, and the last unless `limitsEnd`.
  std::array<Interval, 3> emitIntervals();

private:
  /// All elements lie from `slope * i + low` to `slope * i + high`.
  struct Bounds {
    int64_t slope = 0;
    mlir::Value low, high;
    /// No term of that, and no partial sum, is larger than this.
    double magnitude = 0;
  };

  /// `slope * i + offset >= 0`.
  struct Inequality {
    int64_t slope;
    mlir::Value offset;
  };

  /// Bounds on integers that equal the elements of `value` modulo 2^width.
  std::optional<Bounds> boundWrapped(mlir::Value value);
  std::optional<Bounds> boundResult(mlir::Operation *op);
  std::optional<Bounds> boundMonotonic(mlir::Operation *op);
  /// Bounds on the elements themselves.
  std::optional<Bounds> boundExact(mlir::Value value, bool isUnsigned);
  Bounds boundScalar(mlir::Value scalar);
  Bounds boundConstants(int64_t low, int64_t high);
  Bounds add(const Bounds &lhs, const Bounds &rhs);
  std::optional<Bounds> scale(const Bounds &bounds, int64_t factor);

  /// `scalar` as it is available before the loop, to every role, or null.
  mlir::Value hoist(mlir::Value scalar);
  /// Empties the range unless `bounds` stay within these in all iterations.
  void assumeWithin(const Bounds &bounds, int64_t least, int64_t most);

  mlir::Value constant(int64_t value);
  mlir::Value widen(mlir::Value scalar);
  template <typename Op>
  mlir::Value emit(mlir::Value lhs, mlir::Value rhs) {
    return b.createOrFold<Op>(lhs, rhs);
  }

  mlir::scf::ForOp loop;
  const LaunchAnalysis &analysis;
  mlir::ImplicitLocOpBuilder b;
  mlir::IRMapping hoisted;
  /// What the present `require` may still look at.
  unsigned stepsLeft = 0;

  /// Of the loop, in 64 bits like all that is computed here.
  mlir::Value lower, upper;
  llvm::SmallVector<Inequality> inequalities;
  /// Whether the bounds are right.
  mlir::Value isValid;
};

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_TRANSFORMS_MASKRANGES_H
