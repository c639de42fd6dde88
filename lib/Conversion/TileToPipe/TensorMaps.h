//===- TensorMaps.h - Loads and stores as boxes -----------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H

#include "IndexFacts.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/TensorCopy.h"

namespace gpuc {

/// How the copy engine moves tiles of one layout to or from one memref.
struct BoxAccess {
  /// A parameter of the launch.
  mlir::Value map;
  /// Where the access starts, as the engine takes it: in 32 bits, innermost
  /// dimension first.
  llvm::SmallVector<mlir::Value> start;
  /// The tile's dimension for each of those, as far as it has dimensions.
  llvm::SmallVector<unsigned> order;
  TensorCopy copy;

  /// The coordinates of `piece` of the tile that lies `offset` from the start.
  llvm::SmallVector<mlir::Value>
  getCoordinates(mlir::ImplicitLocOpBuilder &b, const TensorCopy::Piece &piece,
                 llvm::ArrayRef<int64_t> offset = {}) const;
};

/// Builds the tensor maps of a launch on the host, together with the conditions
/// that its arguments must meet for the copy engine to serve them.
class TensorMaps {
public:
  TensorMaps(tile::LaunchOp launch, IndexFacts &facts)
      : launch(launch), facts(facts) {}

  enum class Direction : uint8_t { Load, Store };

  /// Reports an error at `b`'s location if the engine cannot make the access.
  mlir::FailureOr<BoxAccess> getAccess(mlir::ImplicitLocOpBuilder &b,
                                       Direction direction, mlir::Value memref,
                                       mlir::ValueRange indices,
                                       pipe::RingType ring);

private:
  /// Host values that describe one memref, innermost dimension first.
  struct Array {
    std::string name;
    llvm::SmallVector<unsigned> dims;
    mlir::Value isEmpty, address, lowestColumn, rowBytes;
    llvm::SmallVector<mlir::Value> extents, strides;
  };

  const Array &describe(mlir::Location loc, mlir::BlockArgument memref);
  mlir::Value getMap(mlir::Location loc, mlir::Value memref, const Array &array,
                     const BoxAccess &access);
  /// Nothing is required of an empty array, which is never touched.
  void require(mlir::Location loc, const Array &array, mlir::Value condition,
               const llvm::Twine &reason);

  tile::LaunchOp launch;
  IndexFacts &facts;
  llvm::DenseMap<mlir::Value, Array> arrays;
  /// By memref, box and swizzle.
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Attribute, unsigned>,
                 mlir::Value>
      maps;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H
