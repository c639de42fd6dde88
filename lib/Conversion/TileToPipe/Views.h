//===- Views.h - A memref as a part of a parameter --------------*- C++ -*-===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_VIEWS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_VIEWS_H

#include "gpuc/Dialect/Tile/Tile.h"

namespace gpuc {

/// What a chain of subviews and casts comes to.
struct View {
  /// Steps along one dimension of the root.
  struct Axis {
    unsigned rootDim;
    int64_t step = 1;

    bool operator==(const Axis &) const = default;
  };

  /// None unless all steps are positive constants.
  static std::optional<View> trace(mlir::Value memref);

  /// A parameter of the launch.
  mlir::Value root;
  /// For each dimension of the view.
  llvm::SmallVector<Axis> axes;
  /// Likewise; null where it is the root's.
  llvm::SmallVector<mlir::OpFoldResult> extents;
  /// The way from the root's first element to the view's.
  llvm::SmallVector<std::pair<Axis, mlir::OpFoldResult>> origin;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_VIEWS_H
