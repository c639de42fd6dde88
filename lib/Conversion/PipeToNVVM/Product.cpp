//===- Product.cpp - Matrix products without tensor cores -----------------===//

#include "Collectives.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// Converts to a type that is at least as wide.
static Value extend(Emitter &b, Value value, Type type, bool isUnsigned) {
  if (value.getType() == type)
    return value;
  if (isa<FloatType>(type))
    return arith::ExtFOp::create(b, type, value);
  if (value.getType().isIndex())
    return b.toBits(value);
  if (isUnsigned)
    return arith::ExtUIOp::create(b, type, value);
  return arith::ExtSIOp::create(b, type, value);
}

static Value multiplyAdd(Emitter &b, Value x, Value y, Value sum) {
  if (!isa<FloatType>(sum.getType()))
    return b.add(sum, arith::MulIOp::create(b, x, y));
  constexpr arith::FastMathFlags contract = arith::FastMathFlags::contract;
  return arith::AddFOp::create(b, sum, arith::MulFOp::create(b, x, y, contract),
                               contract);
}

namespace {

/// An operand on its way through shared memory.
class Operand {
public:
  Operand(Collective &c, const Move &move, ArrayRef<int64_t> box,
          int64_t offset, ValueRange tile, bool isUnsigned)
      : c(c), move(move), staging(planStaging(move, box)),
        base(c.b.advance(c.scratch, offset)),
        writer(c.b, c.role, move.from, staging, staging.writeVector, base),
        element(tile.front().getType()), isUnsigned(isUnsigned) {
    for (Value value : tile)
      bits.push_back(c.b.toBits(value));
  }

  void write(ArrayRef<int64_t> start) { writer.write(start, {bits}); }

  /// What one of `trips` trips through the box at `start` needs, as `type`.
  TileRegisters read(ArrayRef<int64_t> start, int64_t trips, Value trip,
                     Type type) {
    MoveSide side = move.to;
    side.sweep.extent = trips;
    side.offsets[side.sweep.axis] = start[side.sweep.axis];
    TileRegisters values(side.layout.size(Input::Register),
                         resize(c.b, c.b.i32(0), move.elementBytes * 8));
    StagedSide(c.b, c.role, side, staging, staging.readVector, base,
               {.counter = trip})
        .read(start, values);
    DenseMap<Value, Value> extended;
    for (Value &value : values) {
      Value &known = extended[value];
      if (!known)
        known = extend(c.b, c.b.fromBits(value, element), type, isUnsigned);
      value = known;
    }
    return values;
  }

private:
  Collective &c;
  const Move &move;
  Staging staging;
  Value base;
  StagedSide writer;
  Type element;
  bool isUnsigned;
  TileRegisters bits;
};

} // namespace

/// The type in which the sums of `element`s are kept.
static Type getSumType(Builder &b, Type element) {
  if (element.isIndex())
    return b.getI64Type();
  bool isNarrow = isa<FloatType>(element) && !element.isF64();
  return isNarrow ? b.getF32Type() : element;
}

TileRegisters lowering::lowerProduct(tile::MmaOp op, Collective &c) {
  Emitter &b = c.b;
  assert(c.plan.product);
  const ProductPlan &plan = *c.plan.product;
  Type element = op.getType().getElementType();
  Type type = getSumType(b, element);
  const Move &accumulators = c.plan.operands.front();
  TileRegisters sums = c.mover.move(accumulators, c.operands[2]);
  for (Value &sum : sums)
    sum = extend(b, sum, type, false);

  Operand lhs(c, plan.a, ProductPlan::selectA(plan.box), 0, c.operands[0],
              op.getAUnsigned());
  Operand rhs(c, plan.b, ProductPlan::selectB(plan.box), plan.getOffsetOfB(),
              c.operands[1], op.getBUnsigned());
  ThreadOrigin origin(b, c.role, accumulators.to);
  ArrayRef<int64_t> box = ArrayRef(plan.box).drop_back();
  SmallVector<unsigned> cutAxes;
  for (auto [axis, extent] : llvm::enumerate(box))
    if (extent < plan.shape[axis])
      cutAxes.push_back(axis);

  for (const Coordinates &start : listBoxes(plan.shape, plan.box)) {
    Coordinates startA = ProductPlan::selectA(start);
    Coordinates startB = ProductPlan::selectB(start);
    b.syncRole(c.role);
    lhs.write(startA);
    rhs.write(startB);
    b.syncRole(c.role);

    // The accumulators that some thread has in this box.
    SmallVector<size_t> active;
    TileRegisters initial, inside;
    for (auto [reg, sum] : llvm::enumerate(sums)) {
      Coordinates point = accumulators.to.getOffsets(reg);
      for (auto [coordinate, first] : llvm::zip(point, start))
        coordinate -= first;
      if (!origin.getReach().anyInside(point, box))
        continue;
      active.push_back(reg);
      initial.push_back(sum);
      inside.push_back(origin.isInside(point, box, cutAxes));
    }

    int64_t trips =
        std::min(plan.box.back(), plan.shape.back() - start.back()) /
        plan.unroll;
    auto loop =
        scf::ForOp::create(b, b.i32(0), b.i32(trips), b.i32(1), initial);
    for (auto [reg, condition, sum] :
         llvm::zip_equal(active, inside, loop.getResults()))
      sums[reg] = choose(b, condition, sum, sums[reg]);

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(loop.getBody());
    TileRegisters x = lhs.read(startA, trips, loop.getInductionVar(), type);
    TileRegisters y = rhs.read(startB, trips, loop.getInductionVar(), type);
    TileRegisters next(loop.getRegionIterArgs());
    for (size_t first = 0; first < x.size(); first += sums.size())
      for (auto [reg, sum] : llvm::zip_equal(active, next))
        sum = multiplyAdd(b, x[first + reg], y[first + reg], sum);
    scf::YieldOp::create(b, next);
  }

  if (type != element)
    for (Value &sum : sums)
      sum = element.isIndex() ? b.fromBits(sum, element)
                              : arith::TruncFOp::create(b, element, sum);
  return sums;
}
