//===- IndexFacts.cpp - Facts about indices -------------------------------===//

#include "IndexFacts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace gpuc;

/// A proof that looks at more values than this is given up.
static constexpr unsigned maxSteps = 256;
/// Likewise one that needs a larger divisor.
static constexpr int64_t maxDivisor = int64_t{1} << 30;

static bool dividesUnsigned(Operation *op) {
  return isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op);
}

bool IndexFacts::isInvariant(Value value, unsigned depth) {
  if (launch.getHostValue(value))
    return isa<IntegerType, IndexType, MemRefType>(value.getType());
  if (auto known = invariant.find(value); known != invariant.end())
    return known->second;
  // A signed division that might trap has to stay behind the conditions that
  // guard it.
  Operation *op = value.getDefiningOp();
  bool result = op && depth < maxSteps && value.getType().isIntOrIndex() &&
                op->getNumResults() == 1 &&
                (isa<memref::DimOp>(op) || dividesUnsigned(op) ||
                 (isa<arith::ArithDialect>(op->getDialect()) && isPure(op))) &&
                llvm::all_of(
                    op->getOperands(),
                    [&](Value v) { return isInvariant(v, depth + 1); });
  return invariant[value] = result;
}

Value IndexFacts::hoist(Value value) {
  if (Value host = launch.getHostValue(value))
    return host;
  if (!hoisted.contains(value)) {
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      hoisted.map(operand, hoist(operand));
    Operation *copy = OpBuilder(launch).clone(*op, hoisted);
    // Where the divisor is zero, the device does not get to the division.
    if (dividesUnsigned(op)) {
      ImplicitLocOpBuilder b(op->getLoc(), copy);
      Value one =
          arith::ConstantOp::create(b, b.getIntegerAttr(value.getType(), 1));
      copy->setOperand(
          1, b.createOrFold<arith::MaxUIOp>(copy->getOperand(1), one));
    }
  }
  return hoisted.lookup(value);
}

/// The values that control flow can pass to `value`, or nothing if it is not a
/// result or an iteration argument of a region.
static SmallVector<Value> getIncoming(Value value) {
  if (auto choice = value.getDefiningOp<scf::IfOp>()) {
    unsigned index = cast<OpResult>(value).getResultNumber();
    return {choice.thenYield().getOperand(index),
            choice.elseYield().getOperand(index)};
  }
  if (auto loop = value.getDefiningOp<scf::ForOp>())
    return {loop.getTiedLoopRegionIterArg(cast<OpResult>(value))};
  if (auto loop = value.getDefiningOp<scf::WhileOp>())
    return {loop.getAfterArguments()[cast<OpResult>(value).getResultNumber()]};
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return {};
  Operation *owner = argument.getOwner()->getParentOp();
  if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
    unsigned index = argument.getArgNumber();
    if (argument.getOwner() == loop.getAfterBody())
      return {loop.getConditionOp().getArgs()[index]};
    return {loop.getInits()[index], loop.getYieldOp().getOperand(index)};
  }
  auto loop = dyn_cast<scf::ForOp>(owner);
  if (!loop)
    return {};
  if (value == loop.getInductionVar())
    return {loop.getLowerBound(), loop.getStep()};
  return {loop.getTiedLoopInit(argument)->get(),
          loop.getTiedLoopYieldedValue(argument)->get()};
}

/// An index that wraps in 64 bits is taken to lie far outside its array.
static bool mayWrap(Operation *op) {
  auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
  return flags && !flags.hasNoSignedWrap() &&
         tile::getBitWidth(op->getResult(0).getType()) < 64;
}

LogicalResult IndexFacts::reduce(Fact fact, SetVector<Fact> &premises) {
  auto [value, divisor] = fact;
  auto sameFor = [&](ValueRange values) {
    for (Value premise : values)
      premises.insert({premise, fact.second});
    return success();
  };
  if (SmallVector<Value> incoming = getIncoming(value); !incoming.empty())
    return sameFor(incoming);
  Operation *op = value.getDefiningOp();
  if (!op)
    return success(divisor == 0 &&
                   llvm::is_contained(launch.getCoordinates(), value));

  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::IndexCastOp,
          arith::IndexCastUIOp, arith::TruncIOp>(op)) {
    // Casts keep the low bits. The sign is another bit once the top ones are
    // cut.
    unsigned from = tile::getBitWidth(op->getOperand(0).getType()),
             to = tile::getBitWidth(value.getType());
    if (divisor == 0 && to > from &&
        isa<arith::ExtUIOp, arith::IndexCastUIOp>(op))
      return success();
    return divisor == 0 && to < from ? failure() : sameFor(op->getOperands());
  }
  if (divisor == 0 && mayWrap(op))
    return failure();
  if (isa<memref::DimOp>(op))
    return success(divisor == 0);
  if (isa<arith::SelectOp>(op))
    return sameFor(op->getOperands().drop_front());
  if (isa<arith::AddIOp, arith::MinSIOp, arith::MinUIOp, arith::MaxUIOp,
          arith::OrIOp, arith::XOrIOp>(op))
    return sameFor(op->getOperands());

  // Canonical form puts a constant operand last.
  std::optional<int64_t> constant = op->getNumOperands() == 2
                                        ? getConstantIntValue(op->getOperand(1))
                                        : std::nullopt;
  if (divisor == 0) {
    if (isa<arith::MaxSIOp, arith::AndIOp>(op) && constant.value_or(-1) >= 0)
      return success();
    if (isa<arith::DivUIOp, arith::RemUIOp, arith::RemSIOp, arith::CeilDivUIOp,
            arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp, arith::AndIOp,
            arith::MaxSIOp>(op))
      return sameFor(op->getOperand(0));
    if (isa<arith::MulIOp, arith::DivSIOp, arith::CeilDivSIOp,
            arith::FloorDivSIOp>(op))
      return sameFor(op->getOperands());
    return failure();
  }

  if (isa<arith::SubIOp, arith::MaxSIOp, arith::RemSIOp, arith::RemUIOp>(op))
    return sameFor(op->getOperands());
  if (isa<arith::ShLIOp>(op)) {
    int64_t shift =
        std::clamp<int64_t>(constant.value_or(0), 0, llvm::Log2_64(divisor));
    premises.insert({op->getOperand(0), divisor >> shift});
    return success();
  }
  // An exact division by a power of two takes away that many zero bits.
  int64_t scale = constant.value_or(0);
  bool shifts = isa<arith::ShRSIOp, arith::ShRUIOp>(op);
  if (shifts)
    scale = constant && scale >= 0 && scale < 32 ? int64_t{1} << scale : 0;
  if ((shifts || isa<arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp,
                     arith::CeilDivUIOp, arith::FloorDivSIOp>(op)) &&
      scale > 0 && llvm::isPowerOf2_64(scale) &&
      scale <= maxDivisor / divisor) {
    premises.insert({op->getOperand(0), divisor * scale});
    return success();
  }
  if (isa<arith::MulIOp>(op) && constant) {
    premises.insert(
        {op->getOperand(0), divisor / std::gcd(*constant % divisor, divisor)});
    return success();
  }
  if (isa<arith::MulIOp, arith::AndIOp>(op))
    return sameFor(op->getOperand(isInvariant(op->getOperand(1)) ? 1 : 0));
  return failure();
}

Value IndexFacts::prove(Fact goal) {
  ImplicitLocOpBuilder b(goal.first.getLoc(), launch);
  Value condition = arith::ConstantOp::create(b, b.getBoolAttr(true));
  // A fact that is met again is a loop's inductive hypothesis.
  SetVector<Fact> facts;
  facts.insert(goal);
  for (unsigned next = 0; next < facts.size(); ++next) {
    auto [value, divisor] = facts[next];
    if (divisor == 1)
      continue;
    if (!isInvariant(value)) {
      if (next > maxSteps || failed(reduce(facts[next], facts)))
        return {};
      continue;
    }
    condition = b.createOrFold<arith::AndIOp>(condition,
                                              test(b, {hoist(value), divisor}));
  }
  return condition;
}

Value IndexFacts::test(ImplicitLocOpBuilder &b, Fact fact) {
  auto [value, divisor] = fact;
  auto constant = [&](int64_t number) -> Value {
    APInt bits =
        APInt(64, number).trunc(tile::getBitWidth(fact.first.getType()));
    return arith::ConstantOp::create(
        b, b.getIntegerAttr(fact.first.getType(), bits));
  };
  if (divisor == 0)
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sge, value,
                                         constant(0));
  return b.createOrFold<arith::CmpIOp>(
      arith::CmpIPredicate::eq,
      b.createOrFold<arith::AndIOp>(value, constant(divisor - 1)), constant(0));
}
