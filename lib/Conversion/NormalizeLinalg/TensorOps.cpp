//===- TensorOps.cpp - Other tensor ops as generics -----------------------===//
//
// An op that moves data becomes a generic that computes where each element
// comes from. It may extract outside a tensor, and then selects something else.
//
//===----------------------------------------------------------------------===//

#include "Normalizer.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::normalize;
using arith::CmpIPredicate;

namespace {

class Decomposition {
public:
  Decomposition(Operation *op, State &state)
      : op(op), state(state), b(op->getLoc(), op),
        type(cast<RankedTensorType>(op->getResultTypes().front())) {}

  Step rewrite(arith::ConstantOp constant);
  Step rewrite(linalg::PackOp pack);
  Step rewrite(linalg::SoftmaxOp softmax);
  Step rewrite(linalg::UnPackOp unpack);
  Step rewrite(tensor::BitcastOp bitcast);
  Step rewrite(tensor::ConcatOp concat);
  Step rewrite(tensor::ExtractSliceOp slice);
  Step rewrite(tensor::FromElementsOp list);
  Step rewrite(tensor::GatherOp gather);
  Step rewrite(tensor::GenerateOp generator);
  Step rewrite(tensor::InsertOp insert);
  Step rewrite(tensor::InsertSliceOp insert);
  Step rewrite(tensor::PadOp pad);
  Step rewrite(tensor::ReshapeOp reshape);
  Step rewrite(tensor::SplatOp splat);
  Step rewriteElementwise();

private:
  using Sizes = SmallVector<OpFoldResult>;
  /// Builds with `b` the element at some indices.
  using Element = function_ref<Value(ValueRange)>;

  Value get(OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  }
  Value get(int64_t number) {
    return arith::ConstantIndexOp::create(b, number);
  }
  Sizes getSizes(Value tensor) {
    return tensor::getMixedSizes(b, b.getLoc(), tensor);
  }
  template <typename Op>
  Value make(Value left, Value right) {
    return b.createOrFold<Op>(left, right);
  }
  Value compare(CmpIPredicate predicate, Value left, Value right) {
    return b.createOrFold<arith::CmpIOp>(predicate, left, right);
  }
  Value select(Value condition, Value ifTrue, Value ifFalse) {
    return b.createOrFold<arith::SelectOp>(condition, ifTrue, ifFalse);
  }
  Value getTrue() { return arith::ConstantOp::create(b, b.getBoolAttr(true)); }
  Value extract(Value tensor, ValueRange indices) {
    return tensor::ExtractOp::create(b, tensor, indices);
  }
  Value castTo(Type wanted, Value tensor) {
    return b.createOrFold<tensor::CastOp>(wanted, tensor);
  }
  bool isData(OpFoldResult size) const {
    return isa<Value>(size) && state.data.contains(cast<Value>(size));
  }
  void require(Value condition, const Twine &what);
  void requireEqual(OpFoldResult left, OpFoldResult right, const Twine &what) {
    require(compare(CmpIPredicate::eq, get(left), get(right)), what);
  }
  /// The sizes of `tensor`, which must be those of `other` too.
  Sizes getCommonSizes(Value tensor, Value other);
  Value inlineBody(Region &region, ValueRange indices);

  /// A generic with the op's shape, whose dynamic extents are in `sizes`.
  Value generate(ArrayRef<OpFoldResult> sizes, Type element, Element build);
  Step replaceBy(ArrayRef<OpFoldResult> sizes, Element build) {
    return replace(op, generate(sizes, type.getElementType(), build));
  }
  /// Combines the elements of `source` along `dim`, starting from `initial`.
  template <typename Op>
  Value reduce(Value source, unsigned dim, TypedAttr initial);
  Value regroup(Value source, ArrayRef<OpFoldResult> sizes);

  Operation *op;
  State &state;
  ImplicitLocOpBuilder b;
  RankedTensorType type;
};

} // namespace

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
  unsigned bits = type.getElementType().isIndex()
                      ? IndexType::kInternalStorageBitWidth
                      : type.getElementTypeBitWidth();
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

//===----------------------------------------------------------------------===//
// Joining and cutting
//===----------------------------------------------------------------------===//

Step Decomposition::rewrite(tensor::PadOp pad) {
  Sizes inner = getSizes(pad.getSource()), sizes;
  Sizes lows = pad.getMixedLowPad(), highs = pad.getMixedHighPad();
  for (auto [size, low, high] : llvm::zip(inner, lows, highs))
    sizes.push_back(make<arith::AddIOp>(
        make<arith::AddIOp>(get(size), get(low)), get(high)));
  return replaceBy(sizes, [&](ValueRange indices) {
    SmallVector<Value> at = indices;
    Value isInside = getTrue();
    for (auto [index, size, low, high] : llvm::zip(at, inner, lows, highs)) {
      if (isZeroInteger(low) && isZeroInteger(high))
        continue;
      index = make<arith::SubIOp>(index, get(low));
      isInside = make<arith::AndIOp>(
          compare(CmpIPredicate::ult, index, get(size)), isInside);
    }
    Value element = extract(pad.getSource(), at);
    return select(isInside, element, inlineBody(pad.getRegion(), indices));
  });
}

Step Decomposition::rewrite(tensor::ConcatOp concat) {
  unsigned along = concat.getDim();
  Sizes sizes = getSizes(concat.getInputs().front());
  SmallVector<Value> starts;
  sizes[along] = b.getIndexAttr(0);
  for (Value part : concat.getInputs()) {
    starts.push_back(get(sizes[along]));
    for (auto [dim, size] : llvm::enumerate(getSizes(part))) {
      if (dim == along)
        sizes[dim] = make<arith::AddIOp>(starts.back(), get(size));
      else
        requireEqual(size, sizes[dim], "the other extents must agree");
    }
  }
  return replaceBy(sizes, [&](ValueRange indices) {
    Value result;
    for (auto [part, start] : llvm::zip(concat.getInputs(), starts)) {
      SmallVector<Value> at = indices;
      at[along] = make<arith::SubIOp>(at[along], start);
      Value element = extract(part, at);
      result = result
                   ? select(compare(CmpIPredicate::sge, indices[along], start),
                            element, result)
                   : element;
    }
    return result;
  });
}

Step Decomposition::rewrite(tensor::InsertOp insert) {
  return replaceBy(getSizes(insert.getDest()), [&](ValueRange indices) {
    Value isThere = getTrue();
    for (auto [index, place] : llvm::zip(indices, insert.getIndices()))
      isThere = make<arith::AndIOp>(compare(CmpIPredicate::eq, index, place),
                                    isThere);
    return select(isThere, insert.getScalar(),
                  extract(insert.getDest(), indices));
  });
}

Step Decomposition::rewrite(tensor::InsertSliceOp insert) {
  Sizes whole = getSizes(insert.getDest()), part = getSizes(insert.getSource());
  Sizes offsets = insert.getMixedOffsets(), sizes = insert.getMixedSizes(),
        strides = insert.getMixedStrides();
  if (llvm::any_of(sizes, [&](OpFoldResult size) { return isData(size); }))
    return refuse(op, "its sizes depend on the elements of a tensor");
  llvm::SmallBitVector dropped = insert.getDroppedDims();
  for (unsigned dim = 0, kept = 0; dim < whole.size(); ++dim) {
    if (!dropped[dim])
      requireEqual(part[kept++], sizes[dim],
                   "the source must have the sizes of the slice");
    if (isData(offsets[dim]) || isData(strides[dim]))
      continue;
    Value first = get(offsets[dim]), stride = get(strides[dim]);
    Value steps = make<arith::SubIOp>(get(sizes[dim]), get(1));
    Value last = make<arith::AddIOp>(first, make<arith::MulIOp>(steps, stride));
    Value fits = compare(CmpIPredicate::ult, make<arith::MaxUIOp>(first, last),
                         get(whole[dim]));
    require(compare(CmpIPredicate::ne, stride, get(int64_t(0))),
            "a stride cannot be 0");
    require(make<arith::OrIOp>(
                fits, compare(CmpIPredicate::slt, steps, get(int64_t(0)))),
            "the slice must lie inside the destination");
  }

  llvm::SmallBitVector isWhole(whole.size());
  for (unsigned dim = 0; dim < whole.size(); ++dim)
    isWhole[dim] = isZeroInteger(offsets[dim]) && isOneInteger(strides[dim]) &&
                   state.extents.get(sizes[dim]) ==
                       state.extents.get(insert.getDest(), dim);

  return replaceBy(whole, [&](ValueRange indices) {
    SmallVector<Value> at;
    Value isInside = getTrue();
    auto demand = [&](CmpIPredicate predicate, Value left, Value right) {
      isInside = make<arith::AndIOp>(compare(predicate, left, right), isInside);
    };
    for (auto [dim, index] : llvm::enumerate(indices)) {
      Value distance = make<arith::SubIOp>(index, get(offsets[dim]));
      Value stride = get(strides[dim]);
      Value step = make<arith::DivSIOp>(distance, stride);
      demand(CmpIPredicate::eq, make<arith::MulIOp>(step, stride), distance);
      if (!isWhole[dim])
        demand(CmpIPredicate::ult, step, get(sizes[dim]));
      if (!dropped[dim])
        at.push_back(step);
    }
    Value element = extract(insert.getSource(), at);
    return select(isInside, element, extract(insert.getDest(), indices));
  });
}

/// Only a slice at a place that the host knows is a view.
Step Decomposition::rewrite(tensor::ExtractSliceOp slice) {
  Sizes offsets = slice.getMixedOffsets(), strides = slice.getMixedStrides();
  if (llvm::none_of(llvm::concat<OpFoldResult>(offsets, strides),
                    [&](OpFoldResult size) { return isData(size); }))
    return Step::Kept;
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  return replaceBy(
      getMixedValues(type.getShape(), slice.getSizes(), b),
      [&](ValueRange indices) {
        SmallVector<Value> at;
        for (unsigned dim = 0, kept = 0; dim < offsets.size(); ++dim) {
          Value index = dropped[dim] ? get(int64_t(0)) : indices[kept++];
          Value distance = make<arith::MulIOp>(index, get(strides[dim]));
          at.push_back(make<arith::AddIOp>(distance, get(offsets[dim])));
        }
        return extract(slice.getSource(), at);
      });
}

Step Decomposition::rewrite(tensor::GatherOp gather) {
  ArrayRef<int64_t> gathered = gather.getGatherDims();
  Sizes source = getSizes(gather.getSource());
  Sizes sizes = getSizes(gather.getIndices());
  sizes.pop_back();
  unsigned leading = sizes.size();
  bool keepsDims = leading + source.size() == size_t(type.getRank());
  for (auto [dim, size] : llvm::enumerate(source))
    if (bool isGathered = llvm::is_contained(gathered, dim);
        !isGathered || keepsDims)
      sizes.push_back(isGathered ? OpFoldResult(b.getIndexAttr(1)) : size);

  return replaceBy(sizes, [&](ValueRange indices) {
    SmallVector<Value> at(source.size()), row = indices.take_front(leading);
    for (auto [column, dim] : llvm::enumerate(gathered)) {
      row.push_back(get(int64_t(column)));
      at[dim] = getValueOrCreateCastToIndexLike(
          b, b.getLoc(), b.getIndexType(), extract(gather.getIndices(), row));
      row.pop_back();
    }
    unsigned next = leading;
    for (Value &index : at) {
      if (!index)
        index = indices[next++];
      else if (keepsDims)
        ++next;
    }
    return extract(gather.getSource(), at);
  });
}

//===----------------------------------------------------------------------===//
// Changes of shape
//===----------------------------------------------------------------------===//

Step Decomposition::rewrite(linalg::PackOp pack) {
  Sizes source = getSizes(pack.getSource()), tiles = pack.getMixedTiles();
  ArrayRef<int64_t> order = pack.getOuterDimsPerm();
  return replaceBy(getSizes(pack.getDest()), [&](ValueRange indices) {
    SmallVector<Value> at(source.size());
    for (unsigned outer = 0; outer < at.size(); ++outer)
      at[order.empty() ? outer : order[outer]] = indices[outer];
    Value isInside = getTrue();
    for (auto [dim, tile, inner] : llvm::zip(pack.getInnerDimsPos(), tiles,
                                             indices.drop_front(at.size()))) {
      at[dim] =
          make<arith::AddIOp>(make<arith::MulIOp>(at[dim], get(tile)), inner);
      isInside = make<arith::AndIOp>(
          compare(CmpIPredicate::ult, at[dim], get(source[dim])), isInside);
    }
    Value element = extract(pack.getSource(), at);
    Value padding = pack.getPaddingValue();
    return padding ? select(isInside, element, padding) : element;
  });
}

Step Decomposition::rewrite(linalg::UnPackOp unpack) {
  Sizes tiles = unpack.getMixedTiles();
  return replaceBy(getSizes(unpack.getDest()), [&](ValueRange indices) {
    SmallVector<Value> at = indices, inner;
    for (auto [dim, tile] : llvm::zip(unpack.getInnerDimsPos(), tiles)) {
      at[dim] = make<arith::DivUIOp>(indices[dim], get(tile));
      inner.push_back(make<arith::RemUIOp>(indices[dim], get(tile)));
    }
    if (!unpack.getOuterDimsPerm().empty())
      applyPermutationToVector(at, unpack.getOuterDimsPerm());
    at.append(inner);
    return extract(unpack.getSource(), at);
  });
}

/// Cuts two shapes with as many elements into the most pairs of runs that have
/// equal products. Gives the runs of each.
static std::array<SmallVector<ReassociationIndices>, 2>
matchRuns(ArrayRef<Polynomial> from, ArrayRef<Polynomial> to) {
  std::array<SmallVector<ReassociationIndices>, 2> runs;
  int64_t fromStart = 0, toStart = 0;
  auto cut = [&](int64_t fromEnd, int64_t toEnd) {
    runs[0].push_back(llvm::to_vector<2>(llvm::seq(fromStart, fromEnd)));
    runs[1].push_back(llvm::to_vector<2>(llvm::seq(toStart, toEnd)));
    fromStart = fromEnd;
    toStart = toEnd;
  };
  for (int64_t fromEnd = 1; fromEnd < std::ssize(from); ++fromEnd) {
    auto product =
        Extents::multiply(from.slice(fromStart, fromEnd - fromStart));
    for (int64_t toEnd = toStart + 1; product && toEnd < std::ssize(to);
         ++toEnd) {
      if (product == Extents::multiply(to.slice(toStart, toEnd - toStart))) {
        cut(fromEnd, toEnd);
        break;
      }
    }
  }
  cut(from.size(), to.size());
  return runs;
}

/// A collapse and an expansion, which leave alone what they can. Null if the
/// numbers of elements are sure to differ.
Value Decomposition::regroup(Value source, ArrayRef<OpFoldResult> sizes) {
  auto sourceType = cast<RankedTensorType>(source.getType());
  std::vector<Polynomial> from, to;
  for (int64_t dim = 0; dim < sourceType.getRank(); ++dim)
    from.push_back(state.extents.get(source, dim));
  for (OpFoldResult size : sizes)
    to.push_back(state.extents.get(size));

  std::array<SmallVector<ReassociationIndices>, 2> runs;
  auto ones = [&](size_t rank) {
    return type.clone(SmallVector<int64_t>(rank, 1));
  };
  if (!from.empty() && !to.empty())
    runs = matchRuns(from, to);
  else if (tensor::CastOp::areCastCompatible(sourceType, ones(from.size())) &&
           tensor::CastOp::areCastCompatible(type, ones(to.size())))
    source = castTo(ones(from.size()), source);
  else
    return nullptr;
  if (runs[0].size() != from.size())
    source = tensor::CollapseShapeOp::create(b, source, runs[0]);

  RankedTensorType expanded = from.empty() ? ones(to.size()) : type;
  Type middle = tensor::CollapseShapeOp::inferCollapsedType(expanded, runs[1]);
  if (!tensor::CastOp::areCastCompatible(source.getType(), middle))
    return nullptr;
  source = castTo(middle, source);
  if (runs[1].size() == to.size()) {
    for (auto [size, actual] : llvm::zip(sizes, getSizes(source)))
      requireEqual(size, actual, "the number of elements must stay the same");
    return source;
  }
  Sizes outputShape =
      from.empty() ? Sizes(to.size(), b.getIndexAttr(1)) : Sizes(sizes);
  return castTo(type, tensor::ExpandShapeOp::create(b, expanded, source,
                                                    runs[1], outputShape));
}

Step Decomposition::rewrite(tensor::ReshapeOp reshape) {
  auto list = reshape.getShape().getDefiningOp<tensor::FromElementsOp>();
  DenseIntElementsAttr constants;
  matchPattern(reshape.getShape(), m_Constant(&constants));
  Sizes sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim) {
    if (!type.isDynamicDim(dim)) {
      sizes.push_back(b.getIndexAttr(type.getDimSize(dim)));
    } else if (constants) {
      sizes.push_back(get(constants.getValues<APInt>()[dim].getSExtValue()));
    } else if (list && !isData(list.getElements()[dim])) {
      sizes.push_back(state.extents.castToIndex(b, list.getElements()[dim]));
    } else {
      return refuse(op, "its shape depends on the elements of a tensor");
    }
  }
  Value result = regroup(reshape.getSource(), sizes);
  return result ? replace(op, result)
                : refuse(op, "it changes the number of elements");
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
