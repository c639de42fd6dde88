//===- IndexFacts.h - Facts about indices -----------------------*- C++ -*-===//
//
// The copy engine needs some indices to be aligned or not negative. Such a fact
// is proved from how the index is computed, as far as that goes. What remains
// must depend on the function's arguments alone, and is checked at each launch.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_INDEXFACTS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_INDEXFACTS_H

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"

namespace gpuc {

class IndexFacts {
public:
  explicit IndexFacts(tile::LaunchOp launch) : launch(launch) {}

  /// "The value is a multiple of this power of two", or for 0, "it is not
  /// negative".
  using Fact = std::pair<mlir::Value, int64_t>;

  /// A host condition under which `goal` always holds, or null if there is
  /// none.
  mlir::Value prove(Fact goal);
  /// Whether `fact` holds, computed where `b` is.
  static mlir::Value test(mlir::ImplicitLocOpBuilder &b, Fact fact);

  /// Whether the host can compute `value`.
  bool isInvariant(mlir::Value value, unsigned depth = 0);
  /// An invariant value, computed in front of the launch.
  mlir::Value hoist(mlir::Value value);

private:
  /// Adds facts that together imply `fact`. Fails if it knows of none.
  mlir::LogicalResult reduce(Fact fact, llvm::SetVector<Fact> &premises);

  tile::LaunchOp launch;
  llvm::DenseMap<mlir::Value, bool> invariant;
  mlir::IRMapping hoisted;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_INDEXFACTS_H
