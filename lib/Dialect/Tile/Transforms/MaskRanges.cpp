//===- MaskRanges.cpp - Where a loop's masks are constant -----------------===//

#include "MaskRanges.h"

#include "Rewriting.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace gpuc::tile;
using Predicate = arith::CmpIPredicate;

/// A scalar beyond this empties the range. With static limits on all else, the
/// arithmetic on bounds then stays far from overflow.
static constexpr int64_t scalarLimit = int64_t{1} << 40;
static constexpr double magnitudeLimit = 0x1p60;
/// The most values that are looked at for one comparison.
static constexpr unsigned maxSteps = 256;

static unsigned getWidth(Value value) {
  return ConstantIntRanges::getStorageBitwidth(value.getType());
}

static std::optional<int64_t> matchConstant(Value value) {
  APInt known;
  return matchPattern(value, m_ConstantInt(&known)) ? known.trySExtValue()
                                                    : std::nullopt;
}

MaskRanges::MaskRanges(scf::ForOp loop, const LaunchAnalysis &analysis)
    : loop(loop), analysis(analysis), b(loop.getLoc(), loop),
      isValid(arith::ConstantOp::create(b, b.getBoolAttr(true))) {
  lower = boundScalar(loop.getLowerBound()).low;
  upper = boundScalar(loop.getUpperBound()).low;
}

Value MaskRanges::constant(int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

Value MaskRanges::widen(Value scalar) {
  return scalar.getType().isIndex()
             ? scalar
             : b.createOrFold<arith::IndexCastOp>(b.getIndexType(), scalar);
}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

Value MaskRanges::hoist(Value scalar) {
  if (hoisted.contains(scalar))
    return hoisted.lookup(scalar);
  Operation *op = scalar.getDefiningOp(),
            *owner = op ? op : scalar.getParentBlock()->getParentOp();
  // A loop whose bounds depend on a tile cannot have its loads made ahead.
  if (!isa<LaunchOp>(owner) && analysis.involvesComputeRole(owner))
    return {};
  if (loop.isDefinedOutsideOfLoop(scalar))
    return scalar;
  if (!op || stepsLeft == 0 || op->getNumRegions() != 0 || !isPure(op))
    return {};
  --stepsLeft;
  for (Value operand : op->getOperands())
    if (!hoist(operand))
      return {};
  b.clone(*op, hoisted);
  return hoisted.lookup(scalar);
}

void MaskRanges::assumeWithin(const Bounds &bounds, int64_t least,
                              int64_t most) {
  auto check = [&](Predicate predicate, bool atEnd, Value offset,
                   int64_t limit) {
    if (bounds.slope != 0) {
      Value i = atEnd ? emit<arith::SubIOp>(upper, constant(1)) : lower;
      offset = emit<arith::AddIOp>(
          emit<arith::MulIOp>(i, constant(bounds.slope)), offset);
    }
    isValid = emit<arith::AndIOp>(
        b.createOrFold<arith::CmpIOp>(predicate, offset, constant(limit)),
        isValid);
  };
  if (static_cast<double>(least) > -bounds.magnitude)
    check(Predicate::sge, bounds.slope < 0, bounds.low, least);
  if (static_cast<double>(most) < bounds.magnitude)
    check(Predicate::sle, bounds.slope > 0, bounds.high, most);
}

MaskRanges::Bounds MaskRanges::boundConstants(int64_t low, int64_t high) {
  return {0, constant(low), constant(high),
          std::max(std::abs(static_cast<double>(low)),
                   std::abs(static_cast<double>(high)))};
}

MaskRanges::Bounds MaskRanges::boundScalar(Value scalar) {
  Value wide = widen(scalar);
  Bounds bounds{0, wide, wide, std::exp2(getWidth(scalar) - 1)};
  assumeWithin(bounds, -scalarLimit, scalarLimit);
  bounds.magnitude = std::min<double>(bounds.magnitude, scalarLimit);
  return bounds;
}

MaskRanges::Bounds MaskRanges::add(const Bounds &lhs, const Bounds &rhs) {
  return {lhs.slope + rhs.slope, emit<arith::AddIOp>(lhs.low, rhs.low),
          emit<arith::AddIOp>(lhs.high, rhs.high),
          lhs.magnitude + rhs.magnitude};
}

std::optional<MaskRanges::Bounds> MaskRanges::scale(const Bounds &bounds,
                                                    int64_t factor) {
  double magnitude = bounds.magnitude * std::abs(static_cast<double>(factor));
  if (magnitude > magnitudeLimit)
    return std::nullopt;
  Value low = emit<arith::MulIOp>(bounds.low, constant(factor));
  Value high = emit<arith::MulIOp>(bounds.high, constant(factor));
  if (factor < 0)
    std::swap(low, high);
  return Bounds{bounds.slope * factor, low, high, magnitude};
}

std::optional<MaskRanges::Bounds> MaskRanges::boundExact(Value value,
                                                         bool isUnsigned) {
  std::optional<Bounds> bounds = boundWrapped(value);
  unsigned width = getWidth(value);
  if (bounds && isUnsigned)
    assumeWithin(*bounds, 0, llvm::maxIntN(std::min(width + 1, 64U)));
  else if (bounds)
    assumeWithin(*bounds, llvm::minIntN(width), llvm::maxIntN(width));
  return bounds;
}

std::optional<MaskRanges::Bounds> MaskRanges::boundWrapped(Value value) {
  if (stepsLeft == 0)
    return std::nullopt;
  --stepsLeft;
  std::optional<Bounds> bounds;
  if (std::optional<int64_t> known = matchConstant(value))
    bounds = boundConstants(*known, *known);
  else if (value == loop.getInductionVar())
    bounds = Bounds{1, constant(0), constant(0), scalarLimit};
  else if (Value scalar = isTile(value.getType()) ? Value() : hoist(value))
    bounds = boundScalar(scalar);
  else if (Operation *op = value.getDefiningOp())
    bounds = boundResult(op);
  return bounds && bounds->magnitude <= magnitudeLimit ? bounds : std::nullopt;
}

std::optional<MaskRanges::Bounds> MaskRanges::boundResult(Operation *op) {
  if (auto iota = dyn_cast<IotaOp>(op))
    return boundConstants(0, iota.getType().getNumElements() - 1);
  if (isa<tensor::SplatOp, BroadcastOp, ReshapeOp, TransposeOp, ConvertOp>(op))
    return boundWrapped(op->getOperand(0));
  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, arith::IndexCastOp,
          arith::IndexCastUIOp>(op)) {
    Value source = op->getOperand(0);
    if (getWidth(source) >= getWidth(op->getResult(0)))
      return boundWrapped(source);
    return boundExact(source, isa<arith::ExtUIOp, arith::IndexCastUIOp>(op));
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp>(op))
    return boundMonotonic(op);

  std::optional<Bounds> lhs = boundWrapped(op->getOperand(0));
  if (!lhs)
    return std::nullopt;
  if (isa<arith::AddIOp, arith::SubIOp>(op)) {
    std::optional<Bounds> rhs = boundWrapped(op->getOperand(1));
    if (rhs && isa<arith::SubIOp>(op))
      rhs = scale(*rhs, -1);
    return rhs ? std::optional(add(*lhs, *rhs)) : std::nullopt;
  }
  // Canonical form puts a constant operand last.
  std::optional<int64_t> known = matchConstant(op->getOperand(1));
  if (known && isa<arith::MulIOp>(op))
    return scale(*lhs, *known);
  if (known && *known >= 0 && *known < 32)
    return scale(*lhs, int64_t{1} << *known);
  return std::nullopt;
}

/// Ops that keep the order of operands that do not change in the loop.
std::optional<MaskRanges::Bounds> MaskRanges::boundMonotonic(Operation *op) {
  bool divides = isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp>(op);
  if (divides ? matchConstant(op->getOperand(1)).value_or(0) <= 0
              : !isa<arith::MinSIOp, arith::MaxSIOp>(op))
    return std::nullopt;
  bool isUnsigned = isa<arith::DivUIOp>(op);
  std::optional<Bounds> lhs = boundExact(op->getOperand(0), isUnsigned);
  std::optional<Bounds> rhs = boundExact(op->getOperand(1), isUnsigned);
  if (!lhs || !rhs || lhs->slope != 0 || rhs->slope != 0)
    return std::nullopt;
  auto apply = [&](Value x, Value y) {
    return b
        .OpBuilder::create(b.getLoc(), op->getName().getIdentifier(), {x, y},
                           x.getType())
        ->getResult(0);
  };
  return Bounds{0, apply(lhs->low, rhs->low), apply(lhs->high, rhs->high),
                std::max(lhs->magnitude, rhs->magnitude)};
}

//===----------------------------------------------------------------------===//
// The range
//===----------------------------------------------------------------------===//

LogicalResult MaskRanges::require(arith::CmpIOp comparison, bool wanted) {
  using enum arith::CmpIPredicate;
  Predicate predicate = comparison.getPredicate();
  if (!wanted)
    predicate = arith::invertPredicate(predicate);
  auto isOneOf = [&](std::initializer_list<Predicate> predicates) {
    return llvm::is_contained(predicates, predicate);
  };
  if (isOneOf({eq, ne}))
    return failure();

  stepsLeft = maxSteps;
  Value wasValid = isValid;
  bool isUnsigned = isOneOf({ult, ule, ugt, uge});
  std::optional<Bounds> small = boundExact(comparison.getLhs(), isUnsigned);
  std::optional<Bounds> large = boundExact(comparison.getRhs(), isUnsigned);
  if (!small || !large) {
    isValid = wasValid;
    return failure();
  }
  if (isOneOf({sgt, sge, ugt, uge}))
    std::swap(small, large);
  Value gap = emit<arith::SubIOp>(large->low, small->high);
  if (isOneOf({slt, sgt, ult, ugt}))
    gap = emit<arith::SubIOp>(gap, constant(1));
  // Such a mask hides something in every iteration.
  if (large->slope == small->slope && matchConstant(gap).value_or(0) < 0) {
    isValid = wasValid;
    return failure();
  }
  inequalities.push_back({large->slope - small->slope, gap});
  return success();
}

bool MaskRanges::limitsStart() const {
  return llvm::any_of(inequalities,
                      [](const Inequality &own) { return own.slope > 0; });
}

bool MaskRanges::limitsEnd() const {
  return llvm::any_of(inequalities,
                      [](const Inequality &own) { return own.slope < 0; });
}

std::array<MaskRanges::Interval, 3> MaskRanges::emitIntervals() {
  Value step = boundScalar(loop.getStep()).low;
  Value begin = lower, end = upper;
  for (auto [slope, offset] : inequalities) {
    if (slope == 0) {
      assumeWithin({0, offset, offset, 2 * magnitudeLimit}, 0, INT64_MAX);
      continue;
    }
    Value size = constant(std::abs(slope));
    Value room = slope == 1 || slope == -1
                     ? offset
                     : emit<arith::FloorDivSIOp>(offset, size);
    if (slope > 0)
      begin =
          emit<arith::MaxSIOp>(begin, emit<arith::SubIOp>(constant(0), room));
    else
      end = emit<arith::MinSIOp>(end, emit<arith::AddIOp>(room, constant(1)));
  }

  begin = emit<arith::MinSIOp>(begin, upper);
  end = emit<arith::MaxSIOp>(begin, end);

  // A copy must start at a value that the induction variable takes, or would
  // take next. Written as a number of steps, that is seen to be as aligned.
  Value first = loop.getLowerBound(), last = loop.getUpperBound();
  Value beyond = emit<arith::AddIOp>(upper, step);
  assumeWithin({0, beyond, beyond, 2 * scalarLimit}, INT64_MIN,
               llvm::maxIntN(getWidth(first)));
  auto roundUp = [&](Value i) {
    Value distance =
        emit<arith::MaxSIOp>(emit<arith::SubIOp>(i, lower), constant(0));
    Value trips = emit<arith::CeilDivUIOp>(distance, step);
    if (!first.getType().isIndex())
      trips = b.createOrFold<arith::IndexCastOp>(first.getType(), trips);
    return emit<arith::AddIOp>(emit<arith::MulIOp>(trips, loop.getStep()),
                               first);
  };
  auto ifValid = [&](Value value, Value otherwise) {
    return b.createOrFold<arith::SelectOp>(isValid, value, otherwise);
  };
  begin = limitsStart() ? roundUp(begin) : first;
  if (!limitsEnd())
    return {{{first, ifValid(begin, last)},
             {begin, ifValid(last, begin)},
             {last, last}}};
  begin = ifValid(begin, first);
  end = ifValid(roundUp(end), first);
  return {{{first, begin}, {begin, end}, {end, last}}};
}
