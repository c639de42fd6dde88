//===- Boxes.h - Tensor maps with other boxes -------------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_PIPE_TRANSFORMS_BOXES_H
#define GPUC_LIB_DIALECT_PIPE_TRANSFORMS_BOXES_H

#include "gpuc/Dialect/Pipe/Pipe.h"

namespace gpuc::pipe {

/// Derives from the maps of a launch's copies those that move smaller boxes.
class BoxMaps {
public:
  explicit BoxMaps(tile::LaunchOp launch) : launch(launch) {}

  /// Null if the host does not build the map of `copy` directly.
  TensorMapOp getMap(CopyInOp copy) {
    mlir::Value host = launch.getHostValue(copy.getMap());
    return host ? host.getDefiningOp<TensorMapOp>() : nullptr;
  }

  /// The parameter that is that map but for its box and its swizzle.
  mlir::Value get(CopyInOp copy, llvm::ArrayRef<int64_t> box,
                  unsigned swizzleBytes) {
    TensorMapOp map = getMap(copy);
    mlir::OpBuilder b(map);
    mlir::Value &parameter =
        derived[{map, b.getDenseI64ArrayAttr(box), swizzleBytes}];
    if (!parameter) {
      auto other = mlir::cast<TensorMapOp>(b.clone(*map));
      other.setBox(box);
      other.setSwizzle(swizzleBytes);
      parameter = launch.capture(other);
    }
    return parameter;
  }

private:
  tile::LaunchOp launch;
  llvm::DenseMap<std::tuple<mlir::Operation *, mlir::Attribute, unsigned>,
                 mlir::Value>
      derived;
};

} // namespace gpuc::pipe

#endif // GPUC_LIB_DIALECT_PIPE_TRANSFORMS_BOXES_H
