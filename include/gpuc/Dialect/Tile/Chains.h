//===- Chains.h - Accumulators that stay in place ---------------*- C++ -*-===//
//
// A *chain* is a run of MMAs that pass an accumulator to one another and to
// nothing else, also through loops and branches. Where accumulators lie in
// tensor memory, a chain keeps one place there from its first MMA to its last.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_DIALECT_TILE_CHAINS_H
#define GPUC_DIALECT_TILE_CHAINS_H

#include "gpuc/Dialect/Tile/Tile.h"

#include <vector>

namespace gpuc::tile {

struct Chain {
  struct Step {
    /// An MMA, an `scf.for` or an `scf.if`.
    mlir::Operation *op = nullptr;
    /// The product with a factor for each row that comes before `op`, if any.
    /// Only steps in loops have one, and none of their own steps has.
    mlir::Operation *rescale = nullptr;
    /// Which result of `op` is the accumulator.
    unsigned index = 0;
    /// By region of `op`.
    std::vector<std::vector<Step>> regions;

    mlir::Value getResult() const { return op->getResult(index); }
    bool rescalesInside() const;
  };

  mlir::Value getResult() const { return steps.back().getResult(); }
  /// The first op of the chain's block that needs the result.
  mlir::Operation *getReader() const;
  bool rescales() const;
  /// Whether a loop makes the result, and all that follows is one store. It can
  /// then leave tensor memory in parts.
  bool isOnlyStored() const;
  /// Calls `visit` with every step, outer ones first.
  void walk(llvm::function_ref<void(const Step &)> visit) const;

  /// Where the first value enters.
  mlir::OpOperand *start = nullptr;
  /// All in one block. There is at least one.
  std::vector<Step> steps;
};

/// Divides the MMAs that satisfy `isEligible` into the longest chains.
llvm::SmallVector<Chain, 0>
findChains(LaunchOp launch, llvm::function_ref<bool(MmaOp)> isEligible);

/// What `rescale` multiplies the rows by: a splat, or a vector that has an
/// element for each.
mlir::Value getRowFactors(mlir::Operation *rescale, mlir::Value accumulator);

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_CHAINS_H
