//===- Places.h - Where two launches touch memory ---------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_FUSELAUNCHES_PLACES_H
#define GPUC_LIB_CONVERSION_FUSELAUNCHES_PLACES_H

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/IntEqClasses.h"

#include <map>

namespace gpuc::launches {

/// An `scf.forall` and its accesses.
struct Launch {
  explicit Launch(mlir::scf::ForallOp forall);

  mlir::scf::ForallOp op;
  /// In program order, after the loads in host code that it uses.
  llvm::SmallVector<tile::AccessOpInterface> accesses;
  /// An op whose effects cannot be told from its accesses, if there is one.
  mlir::Operation *opaque = nullptr;
};

/// Compares values and accesses of two launches, in iterations at the same
/// point of their grids.
class Places {
public:
  explicit Places(mlir::func::FuncOp function);

  /// Whether the grids are sure to be the same. If so, the other members answer
  /// for these launches, until either changes.
  bool pairUp(const Launch &first, const Launch &second);

  /// Whether two loads or stores cover exactly the same elements, in tiles of
  /// one shape.
  bool coincide(tile::AccessOpInterface a, tile::AccessOpInterface b);

  /// Whether `a` in one iteration and `b` in any other touch no element in
  /// common.
  bool stayApart(tile::AccessOpInterface a, tile::AccessOpInterface b);

  /// Whether the tile of `access` is sure not to begin before its memref along
  /// `dim`, and whether it is sure not to end behind it.
  std::pair<bool, bool> isInside(tile::AccessOpInterface access, unsigned dim);

private:
  /// A sum of multiples of the grid's coordinates and of host values, by their
  /// numbers, and something from `low` to `high`.
  struct Sum {
    std::map<unsigned, int64_t> terms;
    int64_t low = 0, high = 0;

    /// Adds `factor` times `other`, unless numbers get absurdly large.
    bool add(const Sum &other, int64_t factor);
  };
  using Box = llvm::SmallVector<std::optional<Sum>>;

  /// Equal values have equal numbers.
  unsigned getNumber(mlir::OpFoldResult value);
  unsigned getNumber(std::vector<uintptr_t> key);
  unsigned makeNumber();
  /// The number that follows from what `result` is computed from.
  unsigned derive(mlir::OpResult result);
  void learn(mlir::Value fact);

  std::optional<Sum> getSum(mlir::OpFoldResult index, unsigned depth = 0);
  /// The positions that `access` may touch along each dimension of its root.
  Box getBox(tile::AccessOpInterface access);

  llvm::DenseMap<mlir::Value, unsigned> numbers;
  std::map<std::vector<uintptr_t>, unsigned> known;
  llvm::IntEqClasses equal;
  unsigned count = 0;

  mlir::scf::ForallOp grid;
  llvm::SmallVector<unsigned> coordinates;
};

} // namespace gpuc::launches

#endif // GPUC_LIB_CONVERSION_FUSELAUNCHES_PLACES_H
