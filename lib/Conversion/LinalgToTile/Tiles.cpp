//===- Tiles.cpp - Tiles whose dimensions are axes ------------------------===//

#include "Tiles.h"

#include "Recurrence.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;
using tile::CombiningKind;

Type TileBuilder::getTileType(Type element, ArrayRef<unsigned> axes) const {
  if (axes.empty())
    return element;
  return RankedTensorType::get(
      llvm::map_to_vector(
          axes, [&](unsigned axis) { return plan.tiling.sizes[axis]; }),
      element);
}

Value TileBuilder::align(const Tile &tile, ArrayRef<unsigned> axes) {
  if (ArrayRef(tile.axes) == axes)
    return tile.value;
  Type element = getElementTypeOrSelf(tile.value),
       type = getTileType(element, axes);
  if (Attribute constant;
      tile.axes.empty() && matchPattern(tile.value, m_Constant(&constant)))
    return arith::ConstantOp::create(
        *this, DenseElementsAttr::get(cast<ShapedType>(type), constant));
  if (tile.axes.empty())
    return tensor::SplatOp::create(*this, tile.value, type);

  SmallVector<int64_t> permutation, added;
  SmallVector<unsigned> kept;
  for (auto [dim, axis] : llvm::enumerate(axes)) {
    const auto *found = llvm::find(tile.axes, axis);
    if (found == tile.axes.end()) {
      added.push_back(dim);
      continue;
    }
    permutation.push_back(found - tile.axes.begin());
    kept.push_back(axis);
  }
  Value value = tile.value;
  if (!llvm::is_sorted(permutation))
    value = tile::TransposeOp::create(*this, getTileType(element, kept), value,
                                      permutation);
  return added.empty() ? value
                       : tile::BroadcastOp::create(*this, type, value, added);
}

SmallVector<unsigned, 3> TileBuilder::chooseOrder(AxisSet axes,
                                                  ArrayRef<Expr> operands,
                                                  Lookup get) const {
  Expr best = nullptr;
  for (Expr operand : operands)
    if (!(axes & ~operand->axes & plan.tiling.tiled) &&
        (!best || std::pair(operand->depth, operand->height) >
                      std::pair(best->depth, best->height)))
      best = operand;
  return best ? get(best).axes
              : SmallVector<unsigned, 3>(plan.tiling.getOrder(axes));
}

Value TileBuilder::reshape(Value tile, ArrayRef<int64_t> shape) {
  if (tile::getShape(tile.getType()) == shape)
    return tile;
  return tile::ReshapeOp::create(
      *this, RankedTensorType::get(shape, getElementTypeOrSelf(tile)), tile);
}

Tile TileBuilder::emitPositions(unsigned axis, Value origin) {
  if (!(plan.tiling.tiled & only(axis)))
    return {origin};
  Value offsets =
      tile::IotaOp::create(*this, getTileType(getIndexType(), axis));
  if (matchPattern(origin, m_Zero()))
    return {offsets, {axis}};
  return {arith::AddIOp::create(*this, align({origin}, axis), offsets), {axis}};
}

Tile TileBuilder::emitElementwise(Expr expr, Lookup get) {
  SmallVector<unsigned, 3> axes = chooseOrder(expr->axes, expr->operands, get);
  auto operands = llvm::map_to_vector(
      expr->operands, [&](Expr operand) { return align(get(operand), axes); });
  return {emitArithmetic(*this, plan.pool, expr, operands,
                         [&](int64_t value) {
                           return align({host.getIndex(value)}, axes);
                         }),
          axes};
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

std::tuple<Value, SmallVector<Value>, SmallVector<int64_t>>
TileBuilder::locateBlock(Expr place, Lookup get) {
  const Access &access = plan.getAccess(place);
  bool isView = access.form == Access::View;
  Value memref = host.getMemRef(place->number);
  SmallVector<Value> indices;
  SmallVector<int64_t> shape;
  for (const Access::Dim &dim : access.dims) {
    if (!isView || !dim.axes.empty())
      indices.push_back(get(dim.index).value);
    if (!dim.axes.empty() || (!isView && !shape.empty()))
      shape.push_back(
          llvm::product_of(tile::getShape(getTileType(place->type, dim.axes))));
  }
  if (!isView)
    return {memref, indices, shape};

  SmallVector<OpFoldResult> offsets, sizes, steps;
  for (const Access::Dim &dim : access.dims) {
    offsets.push_back(getAsOpFoldResult(get(dim.offset).value));
    sizes.push_back(getAsOpFoldResult(get(dim.size).value));
    steps.push_back(getIndexAttr(dim.stride));
  }
  MemRefType full = memref::SubViewOp::inferResultType(
      cast<MemRefType>(memref.getType()), offsets, sizes, steps);
  auto [allStrides, offset] = full.getStridesAndOffset();
  SmallVector<int64_t> extents, strides;
  for (auto [dim, extent, stride] :
       llvm::zip(access.dims, full.getShape(), allStrides)) {
    if (dim.axes.empty())
      continue;
    extents.push_back(extent);
    strides.push_back(stride);
  }
  auto type =
      MemRefType::get(extents, place->type,
                      StridedLayoutAttr::get(getContext(), offset, strides));
  return {memref::SubViewOp::create(*this, type, memref, offsets, sizes, steps),
          indices, shape};
}

SmallVector<Value> TileBuilder::alignIndices(const Access &access, Lookup get) {
  ArrayRef<unsigned> axes =
      ArrayRef(access.axes).drop_back(access.dims.back().axes.size());
  return llvm::map_to_vector(access.dims, [&](const Access::Dim &dim) {
    Tile index = get(dim.index);
    return index.axes.empty() ? index.value : align(index, axes);
  });
}

Tile TileBuilder::lookUp(Expr place, Lookup get) {
  const Tensor &tensor = plan.graph[place->number];
  Value table = arith::ConstantOp::create(
      *this, tensor.value.getDefiningOp<arith::ConstantOp>().getValue());
  Expr position = place->operands.front();
  Tile index = get(position);
  ArrayRef<int64_t> shape = tile::getShape(index.value.getType());
  if (position->kind == Kind::Axis &&
      shape == tile::getShape(table.getType()) &&
      !(position->axes & (plan.tiling.grid | plan.tiling.looped)))
    return {table, index.axes};

  int64_t count = llvm::product_of(shape);
  Value indices =
      shape.empty()
          ? tensor::SplatOp::create(*this, index.value,
                                    RankedTensorType::get(1, getIndexType()))
          : reshape(index.value, count);
  Value taken = reshape(
      tile::TakeOp::create(*this, RankedTensorType::get(count, place->type),
                           table, indices, 0),
      shape);
  return {shape.empty() ? tensor::ExtractOp::create(*this, taken, ValueRange())
                        : taken,
          index.axes};
}

Tile TileBuilder::emitLoad(Expr place, Lookup get) {
  if (isTable(plan.graph[place->number]))
    return lookUp(place, get);
  const Access &access = plan.getAccess(place);
  SmallVector<unsigned, 3> axes(access.axes.begin(), access.axes.end());
  Type type = getTileType(place->type, axes);
  if (access.form == Access::Scattered)
    return {tile::GatherOp::create(*this, type, host.getMemRef(place->number),
                                   alignIndices(access, get), Value(), Value()),
            axes};
  auto [memref, indices, shape] = locateBlock(place, get);
  Type blockType =
      shape.empty() ? type : RankedTensorType::get(shape, place->type);
  return {reshape(tile::LoadOp::create(*this, blockType, memref, indices),
                  tile::getShape(type)),
          axes};
}

void TileBuilder::emitStore(const Store &store, Lookup get) {
  const Access &access = plan.getAccess(store.place);
  Value value = align(get(store.value), access.axes);
  if (access.form == Access::Scattered) {
    Value mask = access.mask ? align(get(access.mask), access.axes) : nullptr;
    tile::ScatterOp::create(*this, value, host.getMemRef(store.place->number),
                            alignIndices(access, get), mask);
    return;
  }
  auto [memref, indices, shape] = locateBlock(store.place, get);
  tile::StoreOp::create(*this, reshape(value, shape), memref, indices);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// The total so far may be kept in parts, as `tile.reduce` keeps its own.
Value TileBuilder::combine(CombiningKind kind, Value left, Value right) {
  Type element = getElementTypeOrSelf(left);
  OperationState state(getLoc(), getCombiningOp(kind, element), {left, right},
                       left.getType());
  if (isa<FloatType>(element) &&
      (kind == CombiningKind::Add || kind == CombiningKind::Mul))
    state.addAttribute("fastmath",
                       arith::FastMathFlagsAttr::get(
                           getContext(), arith::FastMathFlags::reassoc));
  return OpBuilder::create(state)->getResult(0);
}

Value TileBuilder::emitEqual(Value left, Value right) {
  if (isa<FloatType>(getElementTypeOrSelf(left)))
    return arith::CmpFOp::create(*this, arith::CmpFPredicate::OEQ, left, right);
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, left, right);
}

/// The right one stays unless the left one is better.
SmallVector<Value> TileBuilder::choose(Expr choice, ValueRange left,
                                       ValueRange right) {
  using enum arith::CmpIPredicate;
  CombiningKind kind = choice->getCombiningKind();
  Value high = isMaximum(kind) ? left[0] : right[0],
        low = isMaximum(kind) ? right[0] : left[0];
  bool isUnsigned =
      kind == CombiningKind::MaxUI || kind == CombiningKind::MinUI;
  Value isBetter =
      isa<FloatType>(choice->type)
          ? arith::CmpFOp::create(*this, arith::CmpFPredicate::OGT, high, low)
                .getResult()
          : arith::CmpIOp::create(*this, isUnsigned ? ugt : sgt, high, low);
  Value isEqual = emitEqual(high, low);
  Value winsTie = arith::CmpIOp::create(
      *this, cast<BoolAttr>(choice->attribute).getValue() ? sgt : slt, left[1],
      right[1]);
  Value wins = arith::OrIOp::create(
      *this, isBetter, arith::AndIOp::create(*this, isEqual, winsTie));
  return {arith::SelectOp::create(*this, wins, left[0], right[0]),
          arith::SelectOp::create(*this, wins, left[1], right[1])};
}

SmallVector<Tile> TileBuilder::emitStart(Expr reduction, Lookup get) {
  Pool &pool = plan.pool;
  Type type = reduction->type;
  SmallVector<unsigned> axes = plan.tiling.getOrder(reduction->axes);
  SmallVector<Expr> starts;
  if (reduction->kind == Kind::Fold) {
    llvm::append_range(
        starts, reduction->operands.take_front(reduction->getTerms().size()));
  } else if (reduction->kind == Kind::Dot) {
    MmaAxes mma = *plan.tiling.getMmaAxes(reduction);
    axes = {mma.m, mma.n};
    starts = {getIdentity(pool, CombiningKind::Add, type)};
  } else if (reduction->kind == Kind::Running) {
    // With an infinite start, a first tile that is all masked would give NaN.
    starts = {pool.constant(FloatAttr::get(
        type, APFloat::getLargest(cast<FloatType>(type).getFloatSemantics(),
                                  isMaximum(reduction->getCombiningKind()))))};
  } else {
    starts = {getIdentity(pool, reduction->getCombiningKind(), type)};
    if (reduction->kind == Kind::Choice)
      starts.push_back(getNoPayload(pool, reduction));
  }
  return llvm::map_to_vector(starts, [&](Expr start) {
    return Tile{align(get(start), axes), {axes.begin(), axes.end()}};
  });
}

/// Combines the terms within one tile.
SmallVector<Tile> TileBuilder::reduceTerms(Expr reduction, Lookup get) {
  ArrayRef<Expr> terms = reduction->getTerms();
  AxisSet varying = reduction->bound;
  for (Expr term : terms)
    varying |= term->axes;
  SmallVector<unsigned, 3> axes = chooseOrder(varying, terms, get), kept;
  auto values = llvm::map_to_vector(
      terms, [&](Expr term) { return align(get(term), axes); });
  SmallVector<int64_t> dims;
  for (auto [dim, axis] : llvm::enumerate(axes)) {
    if (reduction->bound & only(axis))
      dims.push_back(dim);
    else
      kept.push_back(axis);
  }

  auto reduce = [&](CombiningKind kind, Value value) -> Tile {
    if (dims.empty())
      return {value, kept};
    value = tile::ReduceOp::create(*this, kind, value, dims).getResult(0);
    return {kept.empty() ? tensor::ExtractOp::create(*this, value, ValueRange())
                         : value,
            kept};
  };
  Tile best = reduce(reduction->getCombiningKind(), values[0]);
  if (reduction->kind != Kind::Choice)
    return {best};

  CombiningKind byPayload = cast<BoolAttr>(reduction->attribute).getValue()
                                ? CombiningKind::MaxSI
                                : CombiningKind::MinSI;
  Tile none = get(getIdentity(plan.pool, byPayload, terms[1]->type));
  Value isBest = emitEqual(values[0], align(best, axes));
  Tile payload =
      reduce(byPayload, arith::SelectOp::create(*this, isBest, values[1],
                                                align(none, axes)));
  if (reduction->operands.size() > terms.size()) {
    Value first = align(get(reduction->operands.back()), kept),
          offset = payload.value;
    if (getElementTypeOrSelf(first).isIndex())
      offset = arith::IndexCastOp::create(*this, first.getType(), offset);
    else if (offset.getType() != first.getType())
      offset = arith::ExtSIOp::create(*this, first.getType(), offset);
    Value isNone = emitEqual(payload.value, align(none, kept)),
          found = arith::AddIOp::create(*this, first, offset);
    payload.value = arith::SelectOp::create(
        *this, isNone, align(get(getNoPayload(plan.pool, reduction)), kept),
        found);
  }
  return {best, payload};
}

SmallVector<Tile> TileBuilder::emitUpdate(Expr reduction, ArrayRef<Tile> state,
                                          Lookup get) {
  if (state.empty() && reduction->kind != Kind::Dot)
    return reduceTerms(reduction, get);
  SmallVector<Tile> next =
      state.empty() ? emitStart(reduction, get) : SmallVector<Tile>(state);
  ArrayRef<unsigned> axes = next.front().axes;
  ArrayRef<Expr> terms = reduction->getTerms();
  Value &total = next.front().value;
  if (Expr repair = reduction->getRepair())
    total = combine(CombiningKind::Mul, total, align(get(repair), axes));

  if (reduction->kind == Kind::Fold) {
    for (auto [tile, term] : llvm::zip(next, terms))
      tile.value = align(get(term), axes);
  } else if (reduction->kind == Kind::Dot) {
    auto [m, n, k, isSwapped] = *plan.tiling.getMmaAxes(reduction);
    std::array<bool, 2> isUnsigned = {(reduction->number & LeftUnsigned) != 0,
                                      (reduction->number & RightUnsigned) != 0};
    Value left = align(get(terms[isSwapped]), {m, k}),
          right = align(get(terms[!isSwapped]), {k, n});
    total = tile::MmaOp::create(*this, total.getType(), left, right, total,
                                isUnsigned[isSwapped], isUnsigned[!isSwapped]);
  } else {
    auto own =
        llvm::map_to_vector(reduceTerms(reduction, get), [&](const Tile &tile) {
          return align(tile, axes);
        });
    if (reduction->kind != Kind::Choice)
      total = combine(reduction->getCombiningKind(), total, own[0]);
    else
      for (auto [tile, value] :
           llvm::zip(next, choose(reduction, own, {total, next[1].value})))
        tile.value = value;
  }
  return next;
}
