//===- TensorMaps.h - Loads and stores as boxes -----------------*- C++ -*-===//
//
// The copy engine clips a box to the extents of its tensor map, which the host
// builds. A view, or a tile that is smaller than its slot, ends where only the
// device knows. Such a dimension *slides*: the map gives it a huge extent, and
// each access places the end of that extent on the end that it needs. Two more
// dimensions, whose strides are 2^4 and 2^34 bytes, make up for the shift and
// add the view's origin. They reach any aligned address, modulo 2^64.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H

#include "Requirements.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/TensorCopy.h"

namespace gpuc {

/// How the copy engine makes one access.
struct BoxAccess {
  /// A parameter of the launch.
  mlir::Value map;
  /// If not null, threads must make the access where this does not hold.
  mlir::Value guard;
  /// The coordinates of the tile, innermost first.
  llvm::SmallVector<mlir::Value> start;
  /// The tile's dimension for each of those, as far as it has dimensions.
  llvm::SmallVector<unsigned> order;
  TensorCopy copy;

  /// The coordinates of `piece` of the part of the tile at `offset`.
  llvm::SmallVector<mlir::Value>
  getCoordinates(mlir::ImplicitLocOpBuilder &b, const TensorCopy::Piece &piece,
                 llvm::ArrayRef<int64_t> offset = {}) const;
};

/// Builds the tensor maps of a launch, on the host.
class TensorMaps {
public:
  TensorMaps(tile::LaunchOp launch, Requirements &requirements)
      : launch(launch), requirements(requirements) {}

  /// What to do about conditions that are not sure to hold.
  enum class Doubts : uint8_t {
    /// Give up silently.
    Avoid,
    /// Require them of the call, or give up.
    Require,
    /// Require them of the call, or test them in a guard.
    RequireOrGuard,
  };

  /// Computes the coordinates in front of `access`. None if the engine cannot
  /// move `ring`'s tiles for it; the report then says why.
  std::optional<BoxAccess> plan(tile::AccessOpInterface access,
                                pipe::RingType ring, Doubts doubts);

private:
  /// Where an access ends along one dimension, in values of the launch.
  struct End {
    /// Of the view; null if it is the root's.
    mlir::OpFoldResult extent;
    /// Only if the slot is larger than the tile: its index and extent.
    mlir::Value index;
    int64_t size = 0;

    bool operator==(const End &) const = default;
  };

  struct Dimension {
    View::Axis axis;
    int64_t box = 1;
    /// None if the dimension slides.
    std::optional<End> end;

    bool operator==(const Dimension &) const = default;
  };

  /// All that decides a map.
  struct Shape {
    mlir::Value root;
    /// A host condition without which the map is not used, or null.
    mlir::Value guard;
    mlir::Type element;
    unsigned swizzleBytes = 0;
    /// Innermost first.
    llvm::SmallVector<Dimension> dimensions;
    /// Whether the two that add an offset follow them.
    bool hasOffset = false;

    bool operator==(const Shape &) const = default;
  };

  /// Host values.
  struct Map {
    Shape shape;
    mlir::Value map;
    /// The least coordinate to ask it for, as an i32.
    mlir::Value lowest;
    /// In bytes, for each of the shape's dimensions.
    llvm::SmallVector<mlir::Value> strides;
  };

  static End getEnd(tile::AccessOpInterface access, const View &view,
                    pipe::RingType ring, unsigned dim);
  /// `convert` gives a value of the launch as seen from where `b` is.
  static mlir::Value
  evaluate(mlir::ImplicitLocOpBuilder &b, const End &end,
           mlir::Value rootExtent,
           llvm::function_ref<mlir::Value(mlir::Value)> convert);

  Map build(const Shape &shape);
  /// Whether the whole tile lies inside its memref.
  mlir::Value isInterior(tile::AccessOpInterface access, const View &view);
  /// `dims` has the memref's dimension for each of the map's.
  llvm::SmallVector<mlir::Value> locate(tile::AccessOpInterface access,
                                        const View &view, pipe::RingType ring,
                                        llvm::ArrayRef<unsigned> dims,
                                        const Map &map);

  tile::LaunchOp launch;
  Requirements &requirements;
  llvm::SmallVector<Map, 0> maps;
  /// Host values, by memref and dimension.
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, mlir::Value> byteStrides;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_TENSORMAPS_H
