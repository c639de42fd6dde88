//===- Decomposition.cpp - Arithmetic and constants as generics -----------===//

#include "Decomposition.h"

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::normalize;
using arith::CmpIPredicate;

void Decomposition::require(Value condition, const Twine &what) {
  cf::AssertOp::create(
      b, condition,
      ("in '" + op->getName().getStringRef() + "', " + what).str());
}

Decomposition::Sizes Decomposition::getCommonSizes(Value tensor, Value other) {
  Sizes sizes = getSizes(tensor);
  for (auto [size, otherSize] : llvm::zip(sizes, getSizes(other)))
    requireEqual(size, otherSize, "the operands must have the same shape");
  return sizes;
}

Value Decomposition::inlineBody(Region &region, ValueRange indices) {
  IRMapping mapping;
  mapping.map(region.getArguments(), indices);
  for (Operation &nested : region.front().without_terminator())
    b.clone(nested, mapping);
  return mapping.lookupOrDefault(region.front().back().getOperand(0));
}

Value Decomposition::generate(ArrayRef<OpFoldResult> sizes, Type element,
                              Element build) {
  SmallVector<Value> dynamic;
  for (int64_t dim = 0; dim < type.getRank(); ++dim) {
    if (type.isDynamicDim(dim))
      dynamic.push_back(get(sizes[dim]));
    else if (!sizes.empty())
      requireEqual(sizes[dim], b.getIndexAttr(type.getDimSize(dim)),
                   "the result must have the shape of its type");
  }
  Type result = RankedTensorType::get(type.getShape(), element);
  Value empty = tensor::EmptyOp::create(b, result, dynamic);
  auto buildBody = [&](OpBuilder &, Location, ValueRange) {
    SmallVector<Value> indices;
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      indices.push_back(linalg::IndexOp::create(b, dim));
    linalg::YieldOp::create(b, build(indices));
  };
  return linalg::GenericOp::create(
             b, result, ValueRange(), empty,
             b.getMultiDimIdentityMap(type.getRank()),
             SmallVector<utils::IteratorType>(type.getRank(),
                                              utils::IteratorType::parallel),
             buildBody)
      .getResult(0);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Step Decomposition::rewriteElementwise() {
  auto tensors = llvm::filter_to_vector(op->getOperands(), [](Value operand) {
    return isa<TensorType>(operand.getType());
  });
  if (tensors.empty())
    return refuse(op);
  Sizes sizes = getSizes(tensors.front());
  for (Value other : llvm::drop_begin(tensors))
    getCommonSizes(tensors.front(), other);
  SmallVector<Value> results;
  for (OpResult result : op->getResults()) {
    type = cast<RankedTensorType>(result.getType());
    results.push_back(
        generate(sizes, type.getElementType(), [&](ValueRange indices) {
          IRMapping mapping;
          for (Value tensor : tensors)
            mapping.map(tensor, extract(tensor, indices));
          Operation *scalar = b.clone(*op, mapping);
          for (Value value : scalar->getResults())
            value.setType(getElementTypeOrSelf(value));
          return scalar->getResult(result.getResultNumber());
        }));
  }
  return replace(op, results);
}

Step Decomposition::rewrite(tensor::BitcastOp bitcast) {
  return replaceBy(getSizes(bitcast.getSource()), [&](ValueRange indices) {
    return arith::BitcastOp::create(b, type.getElementType(),
                                    extract(bitcast.getSource(), indices));
  });
}

template <typename Op>
Value Decomposition::reduce(Value source, unsigned dim, TypedAttr initial) {
  Sizes sizes = getSizes(source);
  sizes.erase(sizes.begin() + dim);
  Value scalar = arith::ConstantOp::create(b, initial);
  Value empty = tensor::EmptyOp::create(b, sizes, initial.getType());
  Value init = linalg::FillOp::create(b, scalar, empty).getResult(0);
  return linalg::ReduceOp::create(b, source, init, ArrayRef<int64_t>(dim),
                                  [&](OpBuilder &, Location, ValueRange pair) {
                                    linalg::YieldOp::create(
                                        b, make<Op>(pair[0], pair[1]));
                                  })
      .getResult(0);
}

/// Narrow types are computed in `f32`, as the frameworks do.
Step Decomposition::rewrite(linalg::SoftmaxOp softmax) {
  auto element = dyn_cast<FloatType>(type.getElementType());
  if (!element || getElementTypeOrSelf(softmax.getInput()) != element ||
      softmax->getNumResults() != 1)
    return refuse(op, "its tensors must have one floating-point type");
  FloatType wide = element.isF64() ? element : b.getF32Type();
  unsigned dim = softmax.getDimension();
  Sizes sizes = getCommonSizes(softmax.getInput(), softmax.getOutput());
  auto extractRow = [&](Value rows, SmallVector<Value> indices) {
    indices.erase(indices.begin() + dim);
    return extract(rows, indices);
  };

  Value input = castTo(type, softmax.getInput());
  if (wide != element)
    input = arith::ExtFOp::create(b, type.clone(wide), input);
  Value maxima = reduce<arith::MaxNumFOp>(
      input, dim,
      b.getFloatAttr(wide, APFloat::getInf(wide.getFloatSemantics(),
                                           /*Negative=*/true)));
  Value powers = generate(sizes, wide, [&](ValueRange indices) {
    Value value = extract(input, indices);
    return math::ExpOp::create(
        b, make<arith::SubFOp>(value, extractRow(maxima, indices)));
  });
  Value sums = reduce<arith::AddFOp>(powers, dim, b.getZeroAttr(wide));
  Value result = generate(sizes, wide, [&](ValueRange indices) {
    Value power = extract(powers, indices);
    return make<arith::DivFOp>(power, extractRow(sums, indices));
  });
  if (wide != element)
    result = arith::TruncFOp::create(b, type, result);
  return replace(op, result);
}

//===----------------------------------------------------------------------===//
// Constants and lists
//===----------------------------------------------------------------------===//

/// Null if the resource is missing, or has not the size of its type.
static DenseElementsAttr readResource(DenseResourceElementsAttr resource) {
  AsmResourceBlob *blob = resource.getRawHandle().getBlob();
  ShapedType type = resource.getType();
  if (!blob)
    return nullptr;
  ArrayRef<char> bytes = blob->getData();
  unsigned bits = tile::getBitWidth(type);
  if (bytes.size() != llvm::divideCeil(bits, 8) * size_t(type.getNumElements()))
    return nullptr;
  if (bits == 1)
    return DenseElementsAttr::get(
        type, llvm::map_to_vector(bytes, [](char byte) { return byte != 0; }));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

/// Whether `use` of a list of scalars will fold away, as those in the
/// computation of a shape do.
static bool picksElements(OpOperand &use) {
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(use.getOwner()))
    return &use == &reshape.getShapeMutable();
  auto extract = dyn_cast<tensor::ExtractOp>(use.getOwner());
  if (!extract)
    return false;
  return llvm::all_of(
      llvm::zip(extract.getIndices(), extract.getTensor().getType().getShape()),
      [](auto pair) {
        int64_t index = getConstantIntValue(std::get<0>(pair)).value_or(-1);
        return index >= 0 && index < std::get<1>(pair);
      });
}

/// Gives `generic` the uses of `list` that will not fold away.
static Step replaceList(Operation *list, function_ref<Value()> generic) {
  if (llvm::all_of(list->getUses(), picksElements))
    return Step::Kept;
  list->getResult(0).replaceUsesWithIf(generic(), std::not_fn(picksElements));
  return Step::Rewritten;
}

Step Decomposition::rewrite(arith::ConstantOp constant) {
  if (auto resource =
          dyn_cast<DenseResourceElementsAttr>(constant.getValue())) {
    DenseElementsAttr dense = readResource(resource);
    if (!dense)
      return refuse(op, "the source lacks the data of its resource");
    constant.setValueAttr(dense);
  }
  auto dense = dyn_cast<DenseElementsAttr>(constant.getValue());
  if (!dense)
    return refuse(op, "its value must be 'dense' or a 'dense_resource'");
  if (dense.empty())
    return replace(op,
                   tensor::EmptyOp::create(b, type, ValueRange()).getResult());
  if (dense.isSplat())
    return replaceList(op, [&] {
      Value scalar =
          arith::ConstantOp::create(b, dense.getSplatValue<TypedAttr>());
      return tensor::SplatOp::create(b, scalar, type);
    });
  if (type.getRank() == 1)
    return Step::Kept;
  return replaceList(op, [&] {
    Value flat = arith::ConstantOp::create(
        b, dense.reshape(type.clone({type.getNumElements()})));
    SmallVector<ReassociationIndices> all = {
        llvm::to_vector<2>(llvm::seq(type.getRank()))};
    return tensor::ExpandShapeOp::create(b, type, flat, all);
  });
}

Step Decomposition::rewrite(tensor::FromElementsOp list) {
  if (type.getNumElements() == 0)
    return replace(op,
                   tensor::EmptyOp::create(b, type, ValueRange()).getResult());
  return replaceList(op, [&] {
    return generate({}, type.getElementType(), [&](ValueRange indices) {
      Value position = get(int64_t(0)), result = list.getElements().front();
      for (auto [index, extent] : llvm::zip(indices, type.getShape()))
        position = make<arith::AddIOp>(
            make<arith::MulIOp>(position, get(extent)), index);
      for (int64_t next = 1; next < type.getNumElements(); ++next)
        result = select(compare(CmpIPredicate::eq, position, get(next)),
                        list.getElements()[next], result);
      return result;
    });
  });
}

Step Decomposition::rewrite(tensor::SplatOp splat) {
  return replaceBy(getMixedValues(type.getShape(), splat.getDynamicSizes(), b),
                   [&](ValueRange) { return splat.getInput(); });
}

Step Decomposition::rewrite(tensor::GenerateOp generator) {
  return replaceBy(
      getMixedValues(type.getShape(), generator.getDynamicExtents(), b),
      [&](ValueRange at) { return inlineBody(generator.getBody(), at); });
}

Step normalize::rewriteTensorOp(Operation *op, State &state) {
  Decomposition decomposition(op, state);
  return TypeSwitch<Operation *, Step>(op)
      .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::EmptyOp,
            tensor::ExpandShapeOp>([](auto) { return Step::Kept; })
      .Case<arith::ConstantOp, linalg::PackOp, linalg::SoftmaxOp,
            linalg::UnPackOp, tensor::BitcastOp, tensor::ConcatOp,
            tensor::ExtractSliceOp, tensor::FromElementsOp, tensor::GatherOp,
            tensor::GenerateOp, tensor::InsertOp, tensor::InsertSliceOp,
            tensor::PadOp, tensor::ReshapeOp, tensor::SplatOp>(
          [&](auto typed) { return decomposition.rewrite(typed); })
      .Default([&](Operation *) {
        return isArithmetic(op) ? decomposition.rewriteElementwise()
                                : refuse(op);
      });
}
