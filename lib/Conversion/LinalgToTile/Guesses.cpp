//===- Guesses.cpp - What the cost model takes extents to be --------------===//

#include "Graph.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

static constexpr double usualExtent = 2048, narrowExtent = 128;

/// Where a matmul sums over exponentials, the other side's columns are what is
/// being averaged, and there are few of them beside the weights.
void Graph::findNarrowExtents() {
  DenseSet<unsigned> reduced, weighted;
  for (const Loops &loops : generics) {
    Block &body = loops.op->getRegion(0).front();
    if (!loops.isContraction)
      for (unsigned loop : loops.reductions)
        reduced.insert(loops.dimensions[loop].family);
    if (llvm::any_of(body, llvm::IsaPred<math::ExpOp, math::Exp2Op>))
      for (Dimension loop : loops.dimensions)
        if (reduced.contains(loop.family))
          weighted.insert(loop.family);
    if (!loops.isContraction ||
        !weighted.contains(loops.dimensions[loops.reductions.back()].family))
      continue;
    for (auto [number, loop] : llvm::enumerate(loops.dimensions))
      if (!loops.maps.front().isFunctionOfDim(number))
        narrowExtents.insert(loop.extent);
  }
}

double Graph::guess(Expr extent) const {
  if (std::optional<int64_t> size = getInteger(extent))
    return *size;
  if (narrowExtents.contains(extent))
    return narrowExtent;
  if (extent->kind == Kind::Quotient)
    return std::max(1.0, guess(extent->operands[0]) /
                             std::max(1.0, guess(extent->operands[1])));
  if (extent->kind != Kind::Sum && extent->kind != Kind::Product)
    return usualExtent;
  bool isSum = extent->kind == Kind::Sum;
  double value = isSum ? 0 : extent->number;
  for (Expr operand : extent->operands)
    value = isSum ? value + guess(operand) : value * guess(operand);
  return isSum ? std::max(1.0, value) : value;
}

double Graph::guessBytes(TensorId id) const {
  double bytes = tile::getStorageBits(tensors[id].getStoredType()) / 8.0;
  for (Dimension dim : tensors[id].shape)
    bytes *= guess(dim.extent);
  return bytes;
}
