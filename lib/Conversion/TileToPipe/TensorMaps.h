//===- TensorMaps.h - Loads and stores as boxes -----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H

#include "Requirements.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/TensorCopy.h"

namespace gpuc {

/// How the copy engine moves tiles of one layout to or from one memref.
struct BoxAccess {
  /// Parameters of the launch: the map, and the least column to ask it for.
  mlir::Value map, lowestColumn;
  /// The memref's dimensions, innermost first.
  llvm::SmallVector<unsigned> dims;
  /// The tile's dimension for each of those, as far as it has dimensions.
  llvm::SmallVector<unsigned> order;
  TensorCopy copy;

  /// The coordinates, as the engine takes them, of `piece` of the tile that
  /// lies `offset` from `indices`.
  llvm::SmallVector<mlir::Value>
  getCoordinates(mlir::ImplicitLocOpBuilder &b, mlir::ValueRange indices,
                 const TensorCopy::Piece &piece,
                 llvm::ArrayRef<int64_t> offset = {}) const;
};

/// Builds the tensor maps of a launch, on the host.
class TensorMaps {
public:
  TensorMaps(tile::LaunchOp launch, Requirements &requirements)
      : launch(launch), requirements(requirements) {}

  /// None if the engine cannot move `ring`'s tiles for `access`; the report
  /// then says why.
  std::optional<BoxAccess> plan(tile::AccessOpInterface access,
                                pipe::RingType ring);

private:
  std::pair<mlir::Value, mlir::Value> build(mlir::Value memref,
                                            const BoxAccess &access,
                                            llvm::ArrayRef<int64_t> box);

  tile::LaunchOp launch;
  Requirements &requirements;
  /// By memref, box and swizzle: the map and its lowest column.
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Attribute, unsigned>,
                 std::pair<mlir::Value, mlir::Value>>
      maps;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H
