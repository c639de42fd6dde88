//===- Scalars.cpp - A graph's scalars and extents, and their checks ------===//

#include "Graph.h"
#include "Indices.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;
using enum arith::CmpIPredicate;

Expr Graph::substitute(Expr extent) {
  Expr other = equals.lookup(extent);
  return other ? resolve(other) : extent;
}

Expr Graph::getScalar(OpFoldResult scalar) {
  if (auto value = dyn_cast<Value>(scalar))
    return resolve(scalars.at(value));
  return pool.index(*getConstantIntValue(scalar));
}

Expr Graph::getExtent(Value tensor, unsigned dim) {
  return resolve(tensors[getId(tensor)].shape[dim].extent);
}

SmallVector<Expr> Graph::evaluate(Operation *op, ArrayRef<Expr> operands) {
  pool.source = op;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return {pool.constant(constant.getValue())};
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return {getExtent(dim.getSource(), *dim.getConstantIndex())};
  SmallVector<Expr> results;
  for (OpResult result : op->getResults())
    results.push_back(pool.apply(op->getName(), op->getAttrDictionary(),
                                 result.getType(), operands,
                                 result.getResultNumber()));
  return results;
}

void Graph::require(Expr holds, const Twine &message) {
  checks.push_back({holds, message.str(), pool.source->getLoc()});
}

void Graph::equate(Expr left, Expr right, const Twine &message) {
  left = resolve(left);
  right = resolve(right);
  if (left == right)
    return;
  require(pool.compare(eq, left, right), message);
  if (left->id < right->id)
    std::swap(left, right);
  for (auto [extent, value] :
       {std::pair(left, right), std::pair(right, left)}) {
    if (extent->kind == Kind::Extent &&
        !llvm::is_contained(listExprs(value), extent)) {
      equals[extent] = value;
      return resolve.forget();
    }
  }
}

/// Unless `count` is zero, both `first` and `last` must be below `extent`.
void Graph::requireInside(Expr first, Expr last, Expr count, Expr extent,
                          const Twine &message) {
  for (Expr index : {first, last}) {
    bool isImplied =
        index == first && isNonNegative(pool, first) &&
        isNonNegative(pool,
                      subtract(pool, sum(pool, {last, pool.index(1)}), first));
    if (!isImplied &&
        !isNonNegative(
            pool, subtract(pool, extent, sum(pool, {index, pool.index(1)}))))
      require(pool.make<arith::OrIOp>({pool.compare(eq, count, pool.index(0)),
                                       pool.compare(ult, index, extent)}),
              message);
  }
}

std::string Graph::describe(Value tensor, unsigned dim) {
  auto name = [](Value owner, size_t index) {
    auto argument = dyn_cast<BlockArgument>(owner);
    return "dimension " + std::to_string(index) + " of " +
           (argument ? tile::getArgumentName(argument) : "an operand");
  };
  // The caller knows a dynamic extent by the argument that it comes from.
  if (tensor.getDefiningOp() &&
      cast<ShapedType>(tensor.getType()).isDynamicDim(dim)) {
    Expr extent = resolve(getExtent(tensor, dim));
    for (const Tensor &source : tensors) {
      if (source.role != Tensor::Argument)
        break;
      for (auto [index, dimension] : llvm::enumerate(source.shape))
        if (resolve(dimension.extent) == extent)
          return name(source.value, index);
    }
  }
  return name(tensor, dim);
}
