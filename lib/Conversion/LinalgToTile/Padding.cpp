//===- Padding.cpp - Where a reduction takes in nothing -------------------===//
//
// The *support* of a term is a list of indices: where any is negative, the term
// has a value that changes no total. A term whose support ends with its axis
// needs no mask, and a loop need not go beyond the support of its terms.
//
//===----------------------------------------------------------------------===//

#include "Indices.h"
#include "Plan.h"
#include "Recurrence.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;
using tile::CombiningKind;

namespace {

class Supports {
public:
  /// Unless `isStrict`, values are taken to be finite, so that one zero factor
  /// makes a product zero.
  Supports(Plan &plan, bool isStrict)
      : plan(plan), pool(plan.pool), isStrict(isStrict) {}

  /// Outside the result, `term` equals `neutral`: zero, one or an infinity.
  SmallVector<Expr> find(Expr term, double neutral);
  SmallVector<Expr> findForProduct(ArrayRef<Expr> factors);

private:
  void addCondition(Expr condition, bool holds, SmallVector<Expr> &support);
  SmallVector<Expr> findInfinite(Expr term, double infinity);

  Plan &plan;
  Pool &pool;
  bool isStrict;
  /// Bounds the work on terms that use one value many times.
  unsigned fuel = 256;
};

} // namespace

static Expr getRoom(Plan &plan, unsigned axis) {
  Expr extent = plan.formulas.extents[axis];
  return subtract(
      plan.pool, extent,
      sum(plan.pool, {plan.pool.axis(axis, extent), plan.pool.index(1)}));
}

static bool hasValue(Expr expr, double value) {
  if (std::optional<APFloat> real = getFloat(expr))
    return real->convertToDouble() == value;
  return value == 0 && getInteger(expr) == 0;
}

/// Brings each term of `index` that may be huge, such as a window of 2^63 - 1,
/// into a range that is beyond all positions and in which sums do not wrap.
static Expr saturate(Pool &pool, Expr index) {
  constexpr int64_t limit = int64_t(1) << 57;
  SmallVector<Expr> terms = listTerms(index);
  for (Expr &term : terms) {
    if (std::optional<int64_t> value = getInteger(term))
      term = pool.index(std::clamp(*value, -limit, limit));
    else if (!isNonNegative(pool, term) &&
             !isNonNegative(pool, subtract(pool, pool.index(0), term)))
      term = pool.make<arith::MaxSIOp>(
          {pool.make<arith::MinSIOp>({term, pool.index(limit)}),
           pool.index(-limit)});
  }
  return sum(pool, terms);
}

void Supports::addCondition(Expr condition, bool holds,
                            SmallVector<Expr> &support) {
  using enum arith::CmpIPredicate;
  if (fuel == 0)
    return;
  --fuel;
  if (holds ? condition->is<arith::AndIOp>() : condition->is<arith::OrIOp>())
    for (Expr operand : condition->operands)
      addCondition(operand, holds, support);
  if (condition->is<arith::XOrIOp>() &&
      getInteger(condition->operands[1]) == -1)
    addCondition(condition->operands[0], !holds, support);
  if (!condition->is<arith::CmpIOp>())
    return;

  arith::CmpIPredicate predicate = getPredicate(condition);
  if (!holds)
    predicate = arith::invertPredicate(predicate);
  Expr low = asIndex(pool, condition->operands[0]),
       high = asIndex(pool, condition->operands[1]);
  if (predicate == eq || predicate == ne ||
      (predicate >= ult &&
       !(isNonNegative(pool, low) && isNonNegative(pool, high))))
    return;
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
    std::swap(low, high);
  bool isProper = llvm::is_contained({slt, sgt, ult, ugt}, predicate);
  support.push_back(
      subtract(pool, saturate(pool, high),
               sum(pool, {saturate(pool, low), pool.index(isProper)})));
}

SmallVector<Expr> Supports::findForProduct(ArrayRef<Expr> factors) {
  SmallVector<Expr> support = find(factors[0], 0), other = find(factors[1], 0);
  if (isStrict)
    llvm::erase_if(
        support, [&](Expr index) { return !llvm::is_contained(other, index); });
  else
    support.append(other);
  return support;
}

SmallVector<Expr> Supports::findInfinite(Expr term, double infinity) {
  ArrayRef<Expr> operands = term->operands;
  if (term->is<arith::SubFOp>() && operands[1]->kind == Kind::Running)
    return find(operands[0], infinity);
  if (!isStrict && term->is<arith::AddFOp>())
    return llvm::to_vector(llvm::concat<Expr>(find(operands[0], infinity),
                                              find(operands[1], infinity)));
  return {};
}

SmallVector<Expr> Supports::find(Expr term, double neutral) {
  if (fuel == 0)
    return {};
  --fuel;
  ArrayRef<Expr> operands = term->operands;
  SmallVector<Expr> support;
  if (term->kind == Kind::Load && neutral == 0 &&
      !isa<Float8E8M0FNUType>(term->type)) {
    for (unsigned axis : listAxes(analyzeAccess(plan, term, false).clipped))
      support.push_back(getRoom(plan, axis));
  } else if (term->is<arith::SelectOp>()) {
    for (unsigned kept : {1, 2}) {
      if (hasValue(operands[3 - kept], neutral)) {
        support = find(operands[kept], neutral);
        addCondition(operands[0], kept == 1, support);
      }
    }
  } else if (term->is<arith::ExtFOp>() ||
             (term->is<arith::TruncFOp>() &&
              (getBitWidth(term->type) >= 16 || neutral == 0) &&
              !isa<Float8E8M0FNUType>(term->type)) ||
             (neutral == 0 &&
              term->is<arith::ExtSIOp, arith::ExtUIOp, arith::SIToFPOp,
                       arith::UIToFPOp, math::AbsFOp>())) {
    support = find(operands[0], neutral);
  } else if (term->is<arith::NegFOp>()) {
    support = find(operands[0], -neutral);
  } else if (term->is<math::ExpOp, math::Exp2Op>() && neutral == 0) {
    support = find(operands[0], -HUGE_VAL);
  } else if (term->is<arith::MulFOp, arith::DivFOp>() && neutral != 1 &&
             getFloat(operands[1]) && getFloat(operands[1])->isNormal()) {
    support = find(operands[0],
                   getFloat(operands[1])->isNegative() ? -neutral : neutral);
  } else if (term->is<arith::MulFOp, arith::MulIOp>() && neutral == 0) {
    support = findForProduct(operands);
  } else if (std::isinf(neutral)) {
    support = findInfinite(term, neutral);
  }
  return support;
}

static std::optional<double> getNumber(Expr identity) {
  if (std::optional<APFloat> value = getFloat(identity))
    return value->convertToDouble();
  return getInteger(identity) == 0 ? std::optional(0.0) : std::nullopt;
}

Expr fusion::maskTerm(Plan &plan, Expr term, AxisSet axes, Expr identity) {
  axes &= plan.tiling.ragged;
  SmallVector<Expr> support;
  if (std::optional<double> neutral = getNumber(identity); neutral && axes)
    support = Supports(plan, /*isStrict=*/true).find(term, *neutral);
  for (unsigned axis : listAxes(axes))
    if (!llvm::is_contained(support, getRoom(plan, axis)))
      term = plan.pool.select(plan.formulas.isInside(plan.pool, axis), term,
                              identity);
  return term;
}

SmallVector<Expr> fusion::findSupport(Plan &plan, Expr reduction) {
  Supports supports(plan, !plan.settings.fuseDependentReductions);
  if (reduction->kind == Kind::Dot)
    return supports.findForProduct(reduction->getTerms());
  if (reduction->kind != Kind::Reduce && reduction->kind != Kind::Running)
    return {};
  std::optional<double> neutral = getNumber(
      getIdentity(plan.pool, reduction->getCombiningKind(), reduction->type));
  return neutral ? supports.find(reduction->operands[0], *neutral)
                 : SmallVector<Expr>();
}

/// A `Dot` that gets no MMA, as a plain sum of products.
static Expr expandDot(Pool &pool, Expr dot) {
  SmallVector<Expr> operands = {pool.apply(
      getCombiningOp(CombiningKind::Mul, dot->type), {}, dot->type,
      {pool.convert(dot->operands[0], dot->type, dot->number & LeftUnsigned),
       pool.convert(dot->operands[1], dot->type,
                    dot->number & RightUnsigned)})};
  llvm::append_range(operands, dot->operands.drop_front(2));
  return pool.get({.kind = Kind::Reduce,
                   .type = dot->type,
                   .operands = operands,
                   .number = int64_t(CombiningKind::Add),
                   .bound = dot->bound});
}

static Expr maskChoice(Plan &plan, Expr choice) {
  Pool &pool = plan.pool;
  Expr key = choice->operands[0], payload = choice->operands[1];
  if (!isa<FloatType>(key->type))
    return pool.with(
        choice,
        {maskTerm(plan, key, choice->bound,
                  getIdentity(pool, choice->getCombiningKind(), key->type)),
         maskTerm(plan, payload, choice->bound, getNoPayload(pool, choice))});

  // NaN never wins. Within a tile, a payload that counts needs only 32 bits.
  key = maskTerm(plan, key, choice->bound, pool.real(key->type, NAN));
  if (AxisSet tiled = choice->bound & plan.tiling.tiled;
      llvm::has_single_bit(tiled)) {
    unsigned axis = llvm::countr_zero(tiled);
    Expr rest = subtract(pool, asIndex(pool, payload),
                         pool.axis(axis, plan.formulas.extents[axis]));
    if (!(rest->axes & plan.tiling.tiled))
      return pool.with(
          choice,
          {key,
           pool.get({Kind::Offset,
                     IntegerType::get(pool.getContext(), 32),
                     {},
                     axis}),
           pool.convert(sum(pool, {rest, pool.origin(axis)}), payload->type)});
  }
  return pool.with(choice, {key, payload});
}

static Expr maskReduction(Plan &plan, Expr expr) {
  if (expr->kind == Kind::Choice)
    return maskChoice(plan, expr);
  Pool &pool = plan.pool;
  SmallVector<Expr> operands(expr->operands);
  CombiningKind kind =
      expr->kind == Kind::Dot ? CombiningKind::Add : expr->getCombiningKind();
  for (Expr &term :
       MutableArrayRef(operands).take_front(expr->getTerms().size()))
    term =
        maskTerm(plan, term, expr->bound, getIdentity(pool, kind, term->type));
  return pool.with(expr, operands);
}

void fusion::maskPadding(Plan &plan) {
  Pool &pool = plan.pool;
  plan.formulas.rewrite(pool, [&](Expr, Expr expr) {
    if (expr->is<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
                 arith::CeilDivSIOp, arith::CeilDivUIOp,
                 arith::FloorDivSIOp>() &&
        !expr->operands[1]->isHost) {
      // Padding would divide by zero.
      Expr divisor = expr->operands[1];
      Expr isZero = pool.compare(arith::CmpIPredicate::eq, divisor,
                                 pool.integer(expr->type, 0));
      return pool.with(
          expr, {expr->operands[0],
                 pool.select(isZero, pool.integer(expr->type, 1), divisor)});
    }
    if (expr->kind == Kind::Dot && !plan.tiling.getMmaAxes(expr))
      expr = expandDot(pool, expr);
    return expr->isReduction() && expr->kind != Kind::Fold
               ? maskReduction(plan, expr)
               : expr;
  });
}
