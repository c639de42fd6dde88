//===- Views.cpp - A memref as a part of a parameter ----------------------===//

#include "Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace gpuc;

/// Products of two such steps do not overflow.
static constexpr int64_t maxStep = int64_t{1} << 30;

std::optional<View> View::trace(Value memref) {
  SmallVector<memref::SubViewOp> subviews;
  for (; Operation *op = memref.getDefiningOp(); memref = op->getOperand(0))
    if (auto subview = dyn_cast<memref::SubViewOp>(op))
      subviews.push_back(subview);

  View view{memref};
  for (unsigned dim : llvm::seq(cast<MemRefType>(memref.getType()).getRank()))
    view.axes.push_back({dim});
  view.extents.resize(view.axes.size());
  for (memref::SubViewOp subview : llvm::reverse(subviews)) {
    SmallVector<Axis> parent = std::exchange(view.axes, {});
    view.extents.clear();
    llvm::SmallBitVector dropped = subview.getDroppedDims();
    for (auto [dim, axis, offset, size, stride] :
         llvm::enumerate(parent, subview.getMixedOffsets(),
                         subview.getMixedSizes(), subview.getMixedStrides())) {
      view.origin.emplace_back(axis, offset);
      if (dropped[dim])
        continue;
      int64_t step = getConstantIntValue(stride).value_or(0);
      if (step <= 0 || step > maxStep / axis.step)
        return std::nullopt;
      view.axes.push_back({axis.rootDim, axis.step * step});
      view.extents.push_back(size);
    }
  }
  return view;
}
