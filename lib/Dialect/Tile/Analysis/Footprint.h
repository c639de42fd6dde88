//===- Footprint.h - The elements that an access touches --------*- C++ -*-===//
//
// Two accesses are apart if, along some dimension of one memref, their indices
// differ by a constant that is at least the extent of the lower tile.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_DIALECT_TILE_ANALYSIS_FOOTPRINT_H
#define GPUC_LIB_DIALECT_TILE_ANALYSIS_FOOTPRINT_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc::tile {

class Footprint {
public:
  explicit Footprint(AccessOpInterface access);

  /// Whether the two are apart in one trip of all the loops around both.
  bool isApartFrom(const Footprint &other) const;
  /// Whether they are apart in any two different trips of `loop`, which is
  /// around both.
  bool isApartFrom(const Footprint &other, mlir::Operation *loop) const;

private:
  /// The `extent` indices from `offset` plus a sum of multiples of values.
  struct Range {
    llvm::SmallDenseMap<mlir::Value, int64_t> terms;
    int64_t offset = 0, extent = 1;

    void add(mlir::Value value, int64_t factor, unsigned depth = 0);
  };

  /// Whether `test` holds for two ranges that differ only by constants.
  bool
  anyAlike(const Footprint &other,
           llvm::function_ref<bool(const Range &, const Range &)> test) const;

  mlir::Value memref;
  /// For each dimension; none where the index is a tile.
  llvm::SmallVector<std::optional<Range>, 2> ranges;
};

} // namespace gpuc::tile

#endif // GPUC_LIB_DIALECT_TILE_ANALYSIS_FOOTPRINT_H
