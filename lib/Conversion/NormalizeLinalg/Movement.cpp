//===- Movement.cpp - Ops that move elements, as generics -----------------===//
//
// Each generic computes where its element comes from. It may extract outside a
// tensor, and then selects something else.
//
//===----------------------------------------------------------------------===//

#include "Decomposition.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::normalize;
using arith::CmpIPredicate;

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

template <typename Op>
void Decomposition::requirePacked(Op packing, Value plain, Value packed) {
  Sizes sizes = getSizes(plain), tiles = packing.getMixedTiles();
  for (auto [dim, tile] : llvm::zip(packing.getInnerDimsPos(), tiles)) {
    require(compare(CmpIPredicate::sgt, get(tile), get(int64_t(0))),
            "a tile size must be positive");
    sizes[dim] = make<arith::CeilDivSIOp>(get(sizes[dim]), get(tile));
  }
  if (!packing.getOuterDimsPerm().empty())
    applyPermutationToVector(sizes, packing.getOuterDimsPerm());
  sizes.append(tiles);
  for (auto [size, actual] : llvm::zip(sizes, getSizes(packed)))
    requireEqual(size, actual, "the tiles must just cover the unpacked tensor");
}

Step Decomposition::rewrite(linalg::PackOp pack) {
  requirePacked(pack, pack.getSource(), pack.getDest());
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
  requirePacked(unpack, unpack.getDest(), unpack.getSource());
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
