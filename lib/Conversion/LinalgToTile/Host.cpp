//===- Host.cpp - Checks, scratch memory and grids ------------------------===//

#include "Emitter.h"
#include "Indices.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

Value fusion::emitArithmetic(OpBuilder &b, Pool &pool, Expr expr,
                             ValueRange operands,
                             function_ref<Value(int64_t)> getConstant) {
  Location loc = expr->source->getLoc();
  if (expr->kind == Kind::Apply) {
    OperationState state(loc, *expr->name);
    state.addOperands(operands);
    if (expr->attribute)
      state.addAttributes(cast<DictionaryAttr>(expr->attribute).getValue());
    bool hasSeveral = expr->source->getName() == expr->name &&
                      expr->source->getNumResults() > 1;
    auto shape = dyn_cast<ShapedType>(operands.back().getType());
    for (Type type : hasSeveral ? TypeRange(expr->source->getResults())
                                : TypeRange(expr->type))
      state.addTypes(shape ? shape.clone(type) : type);
    return b.create(state)->getResult(expr->number);
  }
  if (expr->kind == Kind::Sum || expr->kind == Kind::Product) {
    Value total = operands.front();
    for (Value operand : operands.drop_front())
      total = expr->kind == Kind::Sum
                  ? arith::AddIOp::create(b, loc, total, operand).getResult()
                  : arith::MulIOp::create(b, loc, total, operand);
    if (expr->kind == Kind::Product && expr->number != 1)
      total = arith::MulIOp::create(b, loc, total, getConstant(expr->number));
    return total;
  }

  // A divisor is zero only for an empty tensor.
  Value dividend = operands[0], divisor = operands[1];
  if (getInteger(expr->operands[1]) <= 0)
    divisor = arith::MaxSIOp::create(b, loc, divisor, getConstant(1));
  bool isQuotient = expr->kind == Kind::Quotient;
  if (isNonNegative(pool, expr->operands[0]))
    return isQuotient
               ? arith::DivUIOp::create(b, loc, dividend, divisor).getResult()
               : arith::RemUIOp::create(b, loc, dividend, divisor);
  Value quotient = arith::FloorDivSIOp::create(b, loc, dividend, divisor);
  return isQuotient ? quotient
                    : arith::SubIOp::create(
                          b, loc, dividend,
                          arith::MulIOp::create(b, loc, quotient, divisor));
}

Value Host::get(Expr expr) {
  if (Value known = values.lookup(expr))
    return known;
  Location loc = expr->source->getLoc();
  Value value;
  if (expr->kind == Kind::Constant)
    value = arith::ConstantOp::create(b, loc, cast<TypedAttr>(expr->attribute));
  else if (expr->kind == Kind::Argument)
    value = body.getArgument(expr->number);
  else if (expr->kind == Kind::Extent)
    value = memref::DimOp::create(
        b, loc, body.getArgument(expr->number),
        getIndex(cast<IntegerAttr>(expr->attribute).getInt()));
  else
    value = emitArithmetic(
        b, graph.pool, expr,
        llvm::map_to_vector(expr->operands, [&](Expr e) { return get(e); }),
        [&](int64_t number) { return getIndex(number); });
  return values[expr] = value;
}

void Host::emitChecks() {
  DenseSet<Expr> checked;
  for (const Check &check : graph.checks)
    if (checked.insert(check.holds).second)
      cf::AssertOp::create(b, check.loc, get(check.holds), check.message);
}

Value Host::allocate(Location loc, ArrayRef<Expr> extents, Type element) {
  SmallVector<int64_t> shape;
  SmallVector<Value> sizes;
  for (Expr extent : extents) {
    shape.push_back(getInteger(extent) >= 0 ? *getInteger(extent)
                                            : ShapedType::kDynamic);
    if (ShapedType::isDynamic(shape.back()))
      sizes.push_back(get(extent));
  }
  return memref::AllocOp::create(b, loc, MemRefType::get(shape, element),
                                 sizes);
}

/// A constant that is too large for a tile is written by a launch of its own.
void Host::fill(Value memref, const Tensor &tensor) {
  Location loc = tensor.value.getLoc();
  auto elements = cast<DenseElementsAttr>(
      tensor.value.getDefiningOp<arith::ConstantOp>().getValue());
  auto all = llvm::to_vector(elements.getValues<Attribute>());
  auto forall =
      scf::ForallOp::create(b, loc, ArrayRef<OpFoldResult>(b.getIndexAttr(1)),
                            ValueRange(), std::nullopt);
  OpBuilder inner(forall.getTerminator());
  for (size_t start = 0; start < all.size(); start += kMaxTableSize) {
    ArrayRef<Attribute> part =
        ArrayRef(all).drop_front(start).take_front(kMaxTableSize);
    auto type = elements.getType().clone(int64_t(part.size()));
    Value tile = arith::ConstantOp::create(inner, loc,
                                           DenseElementsAttr::get(type, part));
    Type wide = type.clone(tensor.getStoredType());
    if (wide != type)
      tile = tensor.getStoredType().isF32()
                 ? arith::ExtFOp::create(inner, loc, wide, tile).getResult()
                 : arith::ExtSIOp::create(inner, loc, wide, tile);
    tile::StoreOp::create(
        inner, loc, tile, memref,
        arith::ConstantIndexOp::create(inner, loc, start).getResult());
  }
}

Value Host::getMemRef(TensorId id) {
  const Tensor &tensor = graph[id];
  if (tensor.result)
    return body.getArgument(firstOutput + *tensor.result);
  if (tensor.role == Tensor::Argument)
    return body.getArgument(cast<BlockArgument>(tensor.value).getArgNumber());
  if (!memrefs.contains(id)) {
    memrefs[id] = allocate(tensor.value.getLoc(), tensor.getExtents(),
                           tensor.getStoredType());
    if (tensor.role == Tensor::Constant)
      fill(memrefs[id], tensor);
  }
  return memrefs[id];
}

void fusion::findOrigins(OpBuilder &b, Host &host, const Plan &plan,
                         ArrayRef<unsigned> axes, Value number,
                         DenseMap<unsigned, Value> &origins) {
  Location loc = number.getLoc();
  SmallVector<Expr> counts = countTiles(plan, axes);
  for (auto [axis, count] : llvm::reverse(llvm::zip(axes, counts))) {
    Value own = number;
    if (axis != axes.front()) {
      own = arith::RemUIOp::create(b, loc, number, host.get(count));
      number = arith::DivUIOp::create(b, loc, number, host.get(count));
    }
    origins[axis] = b.createOrFold<arith::MulIOp>(
        loc, own, host.getIndex(plan.tiling.sizes[axis]));
  }
}

static SmallVector<unsigned> getGridAxes(const Plan &plan) {
  return llvm::filter_to_vector(plan.tiling.order, [&](unsigned axis) {
    return plan.tiling.grid & only(axis);
  });
}

OpBuilder Host::beginLaunch(scf::ForallOp forall) {
  b.setInsertionPoint(forall);
  return OpBuilder(forall.getTerminator());
}

/// Each part takes a range of the points.
void Host::emitParts(const Launch &launch, Location loc) {
  Pool &pool = graph.pool;
  SmallVector<Expr> starts = {pool.index(0)};
  for (const std::unique_ptr<Plan> &plan : launch)
    starts.push_back(
        sum(pool, {starts.back(),
                   product(pool, countTiles(*plan, getGridAxes(*plan)))}));
  auto forall = scf::ForallOp::create(
      b, loc, ArrayRef(getAsOpFoldResult(get(starts.back()))), ValueRange(),
      std::nullopt);
  OpBuilder inner = beginLaunch(forall);
  Value point = forall.getInductionVar(0);
  for (auto [number, plan] : llvm::enumerate(launch)) {
    OpBuilder own = inner;
    if (plan != launch.back()) {
      Value isOwn = arith::CmpIOp::create(inner, loc, arith::CmpIPredicate::slt,
                                          point, get(starts[number + 1]));
      auto branch =
          scf::IfOp::create(inner, loc, isOwn, /*withElseRegion=*/true);
      own.setInsertionPoint(branch.thenYield());
      inner.setInsertionPoint(branch.elseYield());
    }
    // The maximum lets later passes see that no index is negative.
    Value rank = point;
    if (number > 0)
      rank = arith::MaxSIOp::create(
          own, loc, arith::SubIOp::create(own, loc, point, get(starts[number])),
          getIndex(0));
    DenseMap<unsigned, Value> origins;
    findOrigins(own, *this, *plan, getGridAxes(*plan), rank, origins);
    emitPoint(own, *this, *plan, origins);
  }
}

void Host::emit(const Launch &launch) {
  const Plan &plan = *launch.front();
  Location loc =
      graph[plan.formulas.stores.front().place->number].value.getLoc();
  if (launch.size() > 1) {
    emitParts(launch, loc);
    return b.setInsertionPointToEnd(&body);
  }
  SmallVector<unsigned> axes = getGridAxes(plan);
  SmallVector<OpFoldResult> ends, steps;
  for (unsigned axis : axes) {
    ends.push_back(getAsOpFoldResult(get(plan.formulas.extents[axis])));
    steps.push_back(b.getIndexAttr(plan.tiling.sizes[axis]));
  }
  if (axes.empty())
    ends = steps = {b.getIndexAttr(1)};
  auto forall = scf::ForallOp::create(
      b, loc, SmallVector<OpFoldResult>(ends.size(), b.getIndexAttr(0)), ends,
      steps, ValueRange(), std::nullopt);
  OpBuilder inner = beginLaunch(forall);
  DenseMap<unsigned, Value> origins;
  for (auto [axis, origin] : llvm::zip(axes, forall.getInductionVars()))
    origins[axis] = origin;
  emitPoint(inner, *this, plan, origins);
  b.setInsertionPointToEnd(&body);
}
