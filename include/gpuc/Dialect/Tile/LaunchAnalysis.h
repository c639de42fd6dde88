//===- LaunchAnalysis.h - What may run asynchronously -----------*- C++ -*-===//
//
// The warps that hold tiles run a launch in program order. Other roles can move
// tiles for them, ahead or behind, as long as nothing can tell the difference.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_DIALECT_TILE_LAUNCHANALYSIS_H
#define GPUC_DIALECT_TILE_LAUNCHANALYSIS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

/// Calls `visit` with each operand of `op`, or of a terminator in it, that
/// control flow passes on, and with each value that it may become.
void forEachForwardedValue(
    mlir::Operation *op,
    llvm::function_ref<void(mlir::OpOperand &, mlir::Value)> visit);

/// The memref that `memref` is a view of, or itself.
mlir::Value getRootMemRef(mlir::Value memref);

/// Whether two memrefs of a function may have elements in common. They must
/// not be parameters of a `tile.launch`.
bool mayAlias(mlir::Value first, mlir::Value second);

/// The axis of the accessed tile along which elements are neighbours in memory.
std::optional<unsigned> getContiguousAxis(AccessOpInterface access);

class LaunchAnalysis {
public:
  explicit LaunchAnalysis(LaunchOp launch);

  /// Whether only the warps that hold tiles can run `op`, because it has an
  /// effect or depends on a tile. Every role can repeat any other op.
  bool needsComputeRole(mlir::Operation *op) const {
    return computeOps.contains(op);
  }

  /// Whether `op` is such an op, or control flow that passes on a scalar from
  /// one.
  bool involvesComputeRole(mlir::Operation *op) const;

  /// Whether what `access` reads stays the same throughout the launch.
  bool isInvariant(AccessOpInterface access) const;

  /// Whether a role of its own may make this load early, or this store or
  /// reducing store late.
  bool canStream(AccessOpInterface access) const;

  // Each of these says whether, within one iteration of the launch, such an
  // access may touch the same elements. An op in a loop may meet itself.
  // Reducing stores of one kind need no order, and do not count.
  bool followsRead(AccessOpInterface access) const {
    return conflicts.at(access).followsRead;
  }
  bool followsWrite(AccessOpInterface access) const {
    return conflicts.at(access).followsWrite;
  }
  bool precedesWrite(AccessOpInterface access) const {
    return conflicts.at(access).precedesWrite;
  }

  /// One value for all memrefs that may overlap `memref`.
  mlir::Value getAliasClass(mlir::Value memref) const;

private:
  struct Conflicts {
    bool followsRead = false, followsWrite = false;
    bool precedesRead = false, precedesWrite = false;
    /// Whether one of those writes is another op.
    bool meetsOtherWrite = false;
  };

  /// `accesses` are those of one alias class, in program order.
  void findConflicts(llvm::ArrayRef<AccessOpInterface> accesses);
  void findComputeOps();

  LaunchOp launch;
  /// The parameters that may alias one another.
  llvm::DenseSet<mlir::Value> marked;
  /// The alias classes that the launch writes.
  llvm::DenseSet<mlir::Value> written;
  llvm::DenseMap<mlir::Operation *, Conflicts> conflicts;
  /// Whether some atomic publishes stores, or takes in those of the host.
  bool releases = false, acquiresFromSystem = false;

  llvm::DenseSet<mlir::Operation *> computeOps;
  /// Scalars that only the compute role has.
  llvm::DenseSet<mlir::Value> computeValues;
};

} // namespace gpuc::tile

#endif // GPUC_DIALECT_TILE_LAUNCHANALYSIS_H
