//===- Rewrites.h - What rewrites tell later passes -------------*- C++ -*-===//

#ifndef GPUC_DIALECT_TILE_REWRITES_H
#define GPUC_DIALECT_TILE_REWRITES_H

#include "gpuc/Layout/Layout.h"

#include "mlir/IR/Operation.h"

namespace gpuc::tile {

/// On a launch: an array that says which ops were rewritten, and how.
inline constexpr llvm::StringLiteral kRewritesAttr = "gpuc.rewrites";

/// Notes for the report that `op` is computed in another way.
void recordRewrite(mlir::Operation *op, llvm::StringRef effect);

/// On an `arith.mulf`: in most runs, the factor that it repeats is exactly 1.
inline constexpr llvm::StringLiteral kMostlyIdentityAttr =
    "tile.mostly_identity";

/// On an `scf.if` in a loop: few trips take its first side.
inline constexpr llvm::StringLiteral kSeldomAttr = "gpuc.seldom";

/// Whether `op` is an `exp` or `exp2` of f32 that has `afn`.
bool isApproximatePower(mlir::Operation *op);

/// How much of such an exponential the FMA units compute. A
/// thread takes its columns in pairs, and of each `period` pairs, `share` go to
/// the polynomial. So all rows of a tile are treated alike.
struct Polynomial {
  static constexpr unsigned period = 16;

  /// What `attachTo` left on `power`; the share is 0 if that is nothing.
  static Polynomial get(mlir::Operation *power);
  void attachTo(mlir::Operation *power) const;

  /// The offsets along the last axis that a thread's registers have, in order.
  static llvm::SmallVector<int64_t> rankColumns(const Layout &layout);
  /// The registers of `layout` that go to the polynomial.
  llvm::SmallVector<int64_t> selectRegisters(const Layout &layout) const;

  unsigned share = 0;
  /// 3 or 4.
  unsigned degree = 4;
};

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_REWRITES_H
