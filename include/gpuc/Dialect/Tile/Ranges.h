//===- Ranges.h - The values that integers can take -------------*- C++ -*-===//
//
// One pass in program order gives each integer a range, which for a tile covers
// all of its elements. What a loop carries may be anything.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_DIALECT_TILE_RANGES_H
#define GPUC_DIALECT_TILE_RANGES_H

#include "mlir/IR/Operation.h"
#include "llvm/IR/ConstantRange.h"

namespace gpuc::tile {

class Ranges {
public:
  /// Finds the range of the result or the induction variable of `op`, unless it
  /// was assumed. The ops that it depends on should have been visited.
  void visit(mlir::Operation *op);

  void assume(mlir::Value value, const llvm::ConstantRange &range) {
    ranges.try_emplace(value, range);
  }
  void forget(mlir::Value value) { ranges.erase(value); }

  /// `value` must be an integer or a tile of integers.
  llvm::ConstantRange get(mlir::Value value) const;

private:
  std::optional<llvm::ConstantRange> infer(mlir::Operation *op) const;

  llvm::DenseMap<mlir::Value, llvm::ConstantRange> ranges;
};

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_RANGES_H
