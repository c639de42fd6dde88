//===- Graph.cpp - The tensors of a function ------------------------------===//

#include "Graph.h"

#include "Indices.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;
using enum arith::CmpIPredicate;

Type Tensor::getElementType() const { return getElementTypeOrSelf(value); }

Type Tensor::getStoredType() const {
  Type type = getElementType();
  if (!type.isTF32() && getBitWidth(type) != 4)
    return type;
  Builder b(type.getContext());
  return isa<FloatType>(type) ? Type(b.getF32Type()) : b.getI8Type();
}

SmallVector<Expr> Tensor::getExtents() const {
  return llvm::map_to_vector(shape, [](Dimension dim) { return dim.extent; });
}

bool fusion::isTable(const Tensor &tensor) {
  if (tensor.role != Tensor::Constant)
    return false;
  int64_t size = cast<ShapedType>(tensor.value.getType()).getNumElements();
  return size > 0 && size <= kMaxTableSize &&
         tensor.getStoredType() == tensor.getElementType();
}

bool fusion::isOnTensors(func::FuncOp function) {
  return llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<TensorType>) ||
         llvm::any_of(function.getResultTypes(), llvm::IsaPred<TensorType>);
}

std::optional<unsigned> Graph::getIndexedLoop(Operation *op) {
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return index.getDim();
  return std::nullopt;
}

static bool isScalarOp(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return dim.getConstantIndex().value_or(-1) >= 0 &&
           *dim.getConstantIndex() <
               cast<ShapedType>(dim.getSource().getType()).getRank();
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant && !isa<IntegerAttr, FloatAttr>(constant.getValue()))
    return false;
  return (isa_and_present<arith::ArithDialect, math::MathDialect>(
              op->getDialect()) ||
          isa<tile::CastOp>(op)) &&
         llvm::all_of(op->getResultTypes(), tile::isElementType);
}

Dimension Graph::makeDimension(Expr extent) {
  families.grow(familyCount + 1);
  return {extent, familyCount++};
}

Tensor &Graph::add(Tensor::Role role, Value value, ArrayRef<Expr> extents) {
  ids.try_emplace(value, tensors.size());
  Tensor &tensor = tensors.emplace_back(Tensor{role, value});
  for (auto [extent, size] :
       llvm::zip(extents, cast<ShapedType>(value.getType()).getShape())) {
    if (ShapedType::isStatic(size))
      equate(extent, pool.index(size),
             "an extent must be " + Twine(size) + ", as its type says");
    else if (!isNonNegative(pool, extent))
      require(pool.compare(sge, extent, pool.index(0)),
              "an extent cannot be negative");
    tensor.shape.push_back(
        makeDimension(ShapedType::isStatic(size) ? pool.index(size) : extent));
  }
  return tensor;
}

void Graph::addUse(Value input, bool isAligned) {
  tensors.back().inputs.push_back(getId(input));
  tensors[getId(input)].uses.push_back(
      {TensorId(tensors.size() - 1), isAligned});
}

static bool isUnit(Dimension dim) { return getInteger(dim.extent) == 1; }

/// Whether `map` lists the loops in order, give or take those of one trip.
static bool isAligned(AffineMap map, ArrayRef<Dimension> loops) {
  SmallVector<unsigned> listed, all;
  for (AffineExpr result : map.getResults()) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    if (!dim && !isa<AffineConstantExpr>(result))
      return false;
    if (dim && !isUnit(loops[dim.getPosition()]))
      listed.push_back(dim.getPosition());
  }
  for (auto [number, loop] : llvm::enumerate(loops))
    if (!isUnit(loop))
      all.push_back(number);
  return listed == all;
}

LogicalResult Graph::readGeneric(Operation *op) {
  auto generic = cast<linalg::GenericOp>(op);
  Loops &loops = generics.emplace_back(Loops{op});
  loops.maps = generic.getIndexingMapsArray();
  generic.getReductionDims(loops.reductions);
  loops.dimensions.resize(generic.getNumLoops());
  SmallVector<std::string> names(loops.dimensions.size());
  for (auto [operand, map] : llvm::zip(op->getOperands(), loops.maps)) {
    for (auto [dim, result] : llvm::enumerate(map.getResults())) {
      auto position = dyn_cast<AffineDimExpr>(result);
      if (!position)
        continue;
      Dimension own = tensors[getId(operand)].shape[dim];
      Dimension &loop = loops.dimensions[position.getPosition()];
      std::string &name = names[position.getPosition()];
      if (!loop.extent) {
        loop = makeDimension(own.extent);
        name = describe(operand, dim);
      }
      equate(loop.extent, own.extent,
             describe(operand, dim) + " must equal " + name);
      loop.extent = resolve(loop.extent);
      // One empty tensor or one fill often serves ops that are unrelated.
      const Tensor &tensor = tensors[getId(operand)];
      if (tensor.role == Tensor::Argument || !tensor.inputs.empty())
        families.join(loop.family, own.family);
    }
  }

  SmallVector<Expr> extents, zeros(loops.dimensions.size(), pool.index(0)),
      lasts;
  for (Dimension loop : loops.dimensions) {
    extents.push_back(resolve(loop.extent));
    lasts.push_back(sum(pool, {extents.back(), pool.index(-1)}));
  }
  for (auto [operand, map] : llvm::zip(op->getOperands(), loops.maps)) {
    for (auto [dim, result] : llvm::enumerate(map.getResults()))
      if (!isa<AffineDimExpr>(result))
        requireInside(evaluateAffine(pool, result, zeros),
                      evaluateAffine(pool, result, lasts),
                      product(pool, extents), getExtent(operand, dim),
                      describe(operand, dim) + " is too short");
    for (auto [number, loop] : llvm::enumerate(loops.dimensions))
      loops.isContraction |= !loops.reductions.empty() &&
                             generic.getNumDpsInputs() > 1 &&
                             !llvm::is_contained(loops.reductions, number) &&
                             !isUnit(loop) && !map.isFunctionOfDim(number);
  }

  Block &body = *generic.getBody();
  for (Operation &inner : body.without_terminator())
    if (!isScalarOp(&inner) && !isa<linalg::IndexOp, tensor::ExtractOp>(inner))
      return emitError(inner.getLoc())
             << "'" << inner.getName()
             << "' cannot be compiled in the body of a linalg op";
  Tensor::Role role = !loops.reductions.empty()           ? Tensor::Reduction
                      : body.without_terminator().empty() ? Tensor::View
                                                          : Tensor::Pointwise;
  for (OpResult result : op->getResults()) {
    Tensor &tensor = add(role, result, {});
    tensor.loops = &loops;
    for (AffineExpr dim :
         generic.getIndexingMapMatchingResult(result).getResults())
      tensor.shape.push_back(
          isa<AffineDimExpr>(dim)
              ? loops.dimensions[cast<AffineDimExpr>(dim).getPosition()]
              : makeDimension(pool.index(1)));
    bool isInOrder = role == Tensor::Reduction ||
                     isAligned(generic.getIndexingMapMatchingResult(result),
                               loops.dimensions);
    for (auto [operand, map, argument] :
         llvm::zip(op->getOpOperands(), loops.maps, body.getArguments()))
      if (!argument.use_empty() ||
          (role == Tensor::Reduction && generic.isDpsInit(&operand)))
        addUse(operand.get(), isInOrder && isAligned(map, loops.dimensions));
    for (auto extract : body.getOps<tensor::ExtractOp>())
      addUse(extract.getTensor(), false);
  }
  return success();
}

void Graph::readReshape(Operation *op) {
  auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
  SmallVector<ReassociationIndices, 4> groups =
      expand ? expand.getReassociationIndices()
             : cast<tensor::CollapseShapeOp>(op).getReassociationIndices();
  const Tensor &source = tensors[getId(op->getOperand(0))];
  SmallVector<Expr> extents;
  if (expand)
    for (OpFoldResult size : expand.getMixedOutputShape())
      extents.push_back(getScalar(size));
  ArrayRef<Expr> wide = extents;
  SmallVector<Expr> sourceExtents = source.getExtents(), merged;
  for (const ReassociationIndices &group : groups)
    merged.push_back(product(
        pool,
        (expand ? wide : sourceExtents).slice(group.front(), group.size())));

  Tensor &tensor =
      add(Tensor::View, op->getResult(0), expand ? extents : merged);
  addUse(source.value, false);
  const Tensor &fine = expand ? tensor : source,
               &coarse = expand ? source : tensor;
  for (auto [dim, group] : llvm::enumerate(groups)) {
    if (expand)
      equate(coarse.shape[dim].extent, merged[dim],
             describe(source.value, dim) +
                 " must be the product of the extents it expands to");
    auto proper = llvm::filter_to_vector(
        group, [&](int64_t part) { return !isUnit(fine.shape[part]); });
    if (proper.size() == 1)
      families.join(coarse.shape[dim].family,
                    fine.shape[proper.front()].family);
    if (proper.size() > 1) {
      tensor.role = Tensor::Reshape;
      if (expand)
        parts.insert(fine.shape[proper.back()].family);
    }
  }
}

void Graph::readSlice(Operation *op) {
  auto slice = cast<tensor::ExtractSliceOp>(op);
  const Tensor &source = tensors[getId(slice.getSource())];
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  SmallVector<Expr> extents;
  SmallVector<std::optional<unsigned>> whole;
  for (auto [dim, offset, size, stride] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getMixedSizes(),
                       slice.getMixedStrides())) {
    Expr first = getScalar(offset), count = getScalar(size),
         extent = getExtent(source.value, dim);
    Expr span =
        multiply(pool, sum(pool, {count, pool.index(-1)}), getScalar(stride));
    if (!isNonNegative(pool, count))
      require(pool.compare(sge, count, pool.index(0)),
              "the size of a slice cannot be negative");
    requireInside(first, sum(pool, {first, span}), count, extent,
                  "the slice must lie inside " + describe(source.value, dim));
    if (dropped[dim])
      continue;
    extents.push_back(count);
    whole.push_back(count == extent ? std::optional(source.shape[dim].family)
                                    : std::nullopt);
  }
  Tensor &tensor = add(Tensor::View, slice, extents);
  addUse(source.value, false);
  for (auto [dim, family] : llvm::zip(tensor.shape, whole))
    if (family)
      families.join(dim.family, *family);
}

void Graph::readResults(Operation *op) {
  for (auto [number, value] : llvm::enumerate(op->getOperands())) {
    Tensor *tensor = &tensors[getId(value)];
    if (tensor->result || tensor->role <= Tensor::Empty) {
      tensor = &tensors.emplace_back(Tensor{.role = Tensor::View,
                                            .value = value,
                                            .shape = tensor->shape,
                                            .isCopy = true});
      addUse(value, false);
    }
    tensor->result = number;
    for (auto [dim, size] :
         llvm::enumerate(cast<ShapedType>(value.getType()).getShape())) {
      if (ShapedType::isStatic(size))
        continue;
      Expr given = pool.get({Kind::Extent,
                             pool.getIndexType(),
                             {},
                             int64_t(function.getNumArguments() + number),
                             IntegerAttr::get(pool.getIndexType(), dim)});
      require(pool.compare(eq, given, getExtent(value, dim)),
              "dimension " + Twine(dim) + " of the output for result " +
                  Twine(number) +
                  " must have the extent that the inputs give it");
    }
  }
}

/// The extents of a type, with `dynamic` for those that it leaves open.
static SmallVector<Expr> getExtents(Pool &pool, Value tensor,
                                    function_ref<Expr(unsigned)> dynamic) {
  SmallVector<Expr> extents;
  for (auto [dim, size] :
       llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    extents.push_back(ShapedType::isStatic(size) ? pool.index(size)
                                                 : dynamic(dim));
  return extents;
}

LogicalResult Graph::read(Operation *op) {
  pool.source = op;
  if (isa<linalg::GenericOp>(op))
    return readGeneric(op);
  if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op)) {
    readReshape(op);
  } else if (isa<tensor::ExtractSliceOp>(op)) {
    readSlice(op);
  } else if (auto cast = dyn_cast<tensor::CastOp>(op)) {
    const Tensor &source = tensors[getId(cast.getSource())];
    Tensor &tensor = add(Tensor::View, cast, source.getExtents());
    tensor.isCopy = true;
    for (auto [dim, other] : llvm::zip(tensor.shape, source.shape))
      families.join(dim.family, other.family);
    addUse(source.value, false);
  } else if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
    add(Tensor::Empty, empty, ::getExtents(pool, empty, [&](unsigned dim) {
          return getScalar(empty.getDynamicSize(dim));
        }));
  } else if (isa<arith::ConstantOp>(op) &&
             tile::isTile(op->getResultTypes().front())) {
    add(Tensor::Constant, op->getResult(0),
        ::getExtents(pool, op->getResult(0), nullptr));
  } else if (auto check = dyn_cast<cf::AssertOp>(op)) {
    require(getScalar(check.getArg()), check.getMsg());
  } else if (isa<func::ReturnOp>(op)) {
    readResults(op);
  } else if (isScalarOp(op)) {
    SmallVector<Expr> operands;
    if (!isa<tensor::DimOp>(op))
      for (Value operand : op->getOperands())
        operands.push_back(getScalar(operand));
    for (auto [result, expr] :
         llvm::zip(op->getResults(), evaluate(op, operands)))
      scalars[result] = expr;
  } else {
    return emitError(op->getLoc())
           << "'" << op->getName()
           << "' cannot be compiled in a function on tensors";
  }
  return success();
}

void Graph::finish() {
  auto settle = [&](MutableArrayRef<Dimension> shape) {
    for (Dimension &dim : shape)
      dim = {resolve(dim.extent), families.findLeader(dim.family)};
  };
  for (Tensor &tensor : tensors)
    settle(tensor.shape);
  for (Loops &loops : generics)
    settle(loops.dimensions);
  for (unsigned family : std::exchange(parts, {}))
    parts.insert(families.findLeader(family));
  findNarrowExtents();
}

LogicalResult Graph::read() {
  for (BlockArgument argument : function.getArguments()) {
    int64_t number = argument.getArgNumber();
    if (!isa<TensorType>(argument.getType())) {
      scalars[argument] =
          pool.get({Kind::Argument, argument.getType(), {}, number});
      continue;
    }
    add(Tensor::Argument, argument,
        ::getExtents(pool, argument, [&](unsigned dim) {
          return pool.get({Kind::Extent,
                           pool.getIndexType(),
                           {},
                           number,
                           IntegerAttr::get(pool.getIndexType(), dim)});
        }));
  }
  for (Operation &op : function.front())
    if (failed(read(&op)))
      return failure();
  finish();
  return success();
}
