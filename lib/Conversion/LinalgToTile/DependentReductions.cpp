//===- DependentReductions.cpp - Two passes in one ------------------------===//
//
// A sum whose terms g(r, x) use another reduction r over the same axes needs no
// pass of its own if g factors as f(r) * h(x). There are two ways to use that:
//
// - f(r) moves behind the sum, which then adds up h(x) alone.
// - Where h(x) alone would overflow, as exp(x) does, the terms use the r of the
//   trips so far, and each trip first repairs the total by f(new r) / f(old r).
//
//===----------------------------------------------------------------------===//

#include "Indices.h"
#include "Plan.h"
#include "Recurrence.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;
using arith::FastMathFlags;
using tile::CombiningKind;

namespace {

/// An exponent as `x`, scaled by each op of `scales` in turn, plus a rest that
/// is the same for all terms.
struct Slope {
  SmallVector<Expr> scales;
  bool isNegated = false;
  /// Whether the rest does more than to subtract the extremum of `x`.
  bool hasRest = true;
};

class Factoring {
public:
  Factoring(Plan &plan, Expr sum) : plan(plan), pool(plan.pool), sum(sum) {}

  /// The same sum with fewer passes before it, or null.
  Expr run();

  /// What the exponentials are of.
  SmallVector<Expr> exponents;

private:
  bool isInvariant(Expr expr) const { return !(expr->axes & sum->bound); }
  bool isDependent(Expr expr) const { return expr->reduced & sum->bound; }
  bool isOutside(Expr expr) const {
    return isInvariant(expr) && isDependent(expr);
  }
  SmallVector<Expr> findExtrema(Expr expr) const;
  std::optional<Slope> matchSlope(Expr expr, Expr extremum) const;
  Expr exponentiate(Expr like, const Slope &slope, Expr x, Expr shift,
                    bool mayDistribute);
  Expr peelExponential(Expr exponential);
  Expr peelProduct(Expr product);
  Expr peelOperands(Expr op, unsigned count, bool isNarrow);
  Expr peel(Expr term);

  Plan &plan;
  Pool &pool;
  Expr sum, repair = nullptr;
  /// Ops that apply to the total, where they had a term as operand `second`.
  SmallVector<std::pair<Expr, unsigned>> outside;
  /// Bounds the work on terms that use one value many times.
  unsigned fuel = 64;
};

} // namespace

static bool isExtremum(Expr expr) {
  return expr->kind == Kind::Reduce && isa<FloatType>(expr->type) &&
         (isMaximum(expr->getCombiningKind()) ||
          isMinimum(expr->getCombiningKind()));
}

static Expr skipCasts(Expr expr) {
  while (expr->is<arith::ExtFOp, arith::TruncFOp>())
    expr = expr->operands[0];
  return expr;
}

/// Whether `expr` is `extremum` wherever that is a number.
static bool standsFor(Expr expr, Expr extremum) {
  expr = skipCasts(expr);
  if (!expr->is<arith::MaxNumFOp, arith::MinNumFOp>() ||
      expr->operands[1] != extremum)
    return expr == extremum;
  std::optional<APFloat> initial = getFloat(expr->operands[0]);
  return initial && (initial->isNaN() ||
                     (initial->isInfinity() &&
                      initial->isNegative() == expr->is<arith::MaxNumFOp>()));
}

/// Those that `expr` uses other than through a sum.
SmallVector<Expr> Factoring::findExtrema(Expr expr) const {
  llvm::SetVector<Expr> parts;
  parts.insert(expr);
  for (size_t next = 0; next < parts.size(); ++next)
    if (parts[next]->kind == Kind::Apply && isDependent(parts[next]))
      parts.insert_range(parts[next]->operands);
  return llvm::filter_to_vector(parts, [&](Expr part) {
    return isExtremum(part) && part->bound == sum->bound;
  });
}

std::optional<Slope> Factoring::matchSlope(Expr expr, Expr extremum) const {
  Expr x = skipExtensions(extremum->operands[0]);
  if (skipExtensions(expr) == x)
    return Slope();
  if (expr->is<arith::ExtFOp, arith::TruncFOp, arith::NegFOp>()) {
    std::optional<Slope> slope = matchSlope(expr->operands[0], extremum);
    if (slope)
      slope->isNegated ^= expr->is<arith::NegFOp>();
    return slope;
  }
  if (!expr->is<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>())
    return std::nullopt;
  bool isRight = isInvariant(expr->operands[0]);
  Expr varying = expr->operands[isRight], other = expr->operands[!isRight];
  if (!isInvariant(other) || (isRight && expr->is<arith::DivFOp>()))
    return std::nullopt;
  std::optional<Slope> slope = matchSlope(varying, extremum);
  if (slope && expr->is<arith::MulFOp, arith::DivFOp>()) {
    slope->scales.push_back(expr);
  } else if (slope) {
    slope->hasRest = !expr->is<arith::SubFOp>() ||
                     skipExtensions(varying) != x ||
                     !standsFor(other, extremum);
    slope->isNegated ^= isRight && expr->is<arith::SubFOp>();
  }
  return slope;
}

static bool isMaskArm(Expr arm) {
  std::optional<APFloat> value = getFloat(arm);
  return value && (value->isZero() || value->isInfinity());
}

static bool isAddedMask(Expr expr) {
  expr = skipCasts(expr);
  return expr->is<arith::SelectOp>() &&
         llvm::all_of(expr->operands.drop_front(), isMaskArm);
}

/// Whether `x` is a product that is at most scaled, capped and masked with
/// infinities. A finite mask or a bias may be so large that a rounding error in
/// `x * c - r * c` overflows the exponential.
static bool isModerate(Expr x) {
  x = skipCasts(x);
  if (x->kind == Kind::Dot || x->is<math::TanhOp>())
    return true;
  if (!x->is<arith::MulFOp, arith::DivFOp, arith::AddFOp, arith::SelectOp>())
    return false;
  ArrayRef<Expr> sides = x->operands.take_back(2);
  for (unsigned side : {0, 1}) {
    Expr other = sides[1 - side];
    if (x->is<arith::SelectOp>() ? isMaskArm(other)
        : x->is<arith::AddFOp>() ? isAddedMask(other)
                                 : !other->axes)
      return isModerate(sides[side]);
  }
  return false;
}

/// Where the result feeds the tensor cores, it may be approximate.
Expr Factoring::exponentiate(Expr like, const Slope &slope, Expr x, Expr shift,
                             bool mayDistribute) {
  auto allow = [&](Expr op) {
    return plan.tiling.usesTensorCores && mayDistribute
               ? pool.addFlags(op, FastMathFlags::reassoc | FastMathFlags::arcp)
               : op;
  };
  Expr exponent = allow(pool.make<arith::SubFOp>({x, shift}));
  if (slope.isNegated)
    exponent = pool.make<arith::NegFOp>(exponent);
  for (Expr scale : slope.scales) {
    Expr factor = pool.convert(
        scale->operands[!isInvariant(scale->operands[0])], exponent->type);
    exponent = allow(pool.apply(*scale->name, scale->attribute, exponent->type,
                                {exponent, factor}));
  }
  Expr power =
      pool.apply(*like->name, like->attribute, exponent->type, exponent);
  return plan.tiling.usesTensorCores ? pool.addFlags(power, FastMathFlags::afn)
                                     : power;
}

/// With s for the slope, exp(s * x + rest) is exp(s * (x - r)) * exp(s * r +
/// rest).
Expr Factoring::peelExponential(Expr exponential) {
  for (Expr extremum : findExtrema(exponential)) {
    std::optional<Slope> slope = matchSlope(exponential->operands[0], extremum);
    if (!slope)
      continue;
    bool isLargest = isMaximum(extremum->getCombiningKind());
    bool decays = isLargest != slope->isNegated, isSignKnown = true;
    for (Expr scale : slope->scales) {
      std::optional<APFloat> factor =
          getFloat(scale->operands[!isInvariant(scale->operands[0])]);
      isSignKnown &= factor && factor->isNormal();
      decays ^= factor && factor->isNegative();
    }
    if (isSignKnown && !decays)
      continue;

    Type type = extremum->type;
    CombiningKind kind = extremum->getCombiningKind();
    Expr x = extremum->operands[0];
    Expr masked = maskTerm(plan, x, sum->bound, getIdentity(pool, kind, type));
    Expr running = pool.get({.kind = Kind::Running,
                             .type = type,
                             .operands = masked,
                             .number = int64_t(kind),
                             .bound = sum->bound});
    Expr factor =
        exponentiate(exponential, *slope, pool.result(running, 1, type),
                     running, /*mayDistribute=*/false);
    // The first trip multiplies zero by this, which must not be infinite.
    if (!isSignKnown)
      factor = pool.make<arith::MinNumFOp>(
          {factor, pool.constant(FloatAttr::get(
                       type, APFloat::getLargest(
                                 cast<FloatType>(type).getFloatSemantics())))});
    factor = pool.convert(factor, sum->type);
    repair = repair ? pool.make<arith::MulFOp>({repair, factor}) : factor;

    if (slope->hasRest) {
      std::function<Expr(Expr)> atExtremum = [&](Expr expr) {
        if (expr == skipExtensions(x))
          return pool.convert(extremum, expr->type);
        return isInvariant(expr)
                   ? expr
                   : pool.with(expr,
                               llvm::map_to_vector(expr->operands, atExtremum));
      };
      outside.emplace_back(
          pool.make<arith::MulFOp>({exponential, atExtremum(exponential)}), 0);
    }
    exponents.push_back(x);
    return pool.convert(
        exponentiate(exponential, *slope, masked, running, isModerate(x)),
        exponential->type);
  }
  return exponential;
}

Expr Factoring::peelProduct(Expr product) {
  bool isQuotient = product->is<arith::DivFOp>();
  unsigned kept = !isQuotient && isOutside(product->operands[0]);
  Expr other = product->operands[1 - kept];
  // A program that scales by an extremum does so to keep its terms in range.
  if (isOutside(other) && findExtrema(other).empty()) {
    Expr term = peel(product->operands[kept]);
    outside.emplace_back(product, kept);
    return term;
  }
  bool isNarrow = getBitWidth(product->type) <= 16 && !product->type.isBF16();
  return peelOperands(product, isQuotient ? 1 : 2, isNarrow);
}

/// Peels the first `count` operands of `op`. Without its factors, only a weight
/// of at most 1 suits a narrow range.
Expr Factoring::peelOperands(Expr op, unsigned count, bool isNarrow) {
  size_t weights = exponents.size(), moved = outside.size();
  SmallVector<Expr> operands(op->operands);
  for (Expr &operand : MutableArrayRef(operands).take_front(count))
    operand = peel(operand);
  if (!isNarrow || exponents.size() > weights)
    return pool.with(op, operands);
  outside.truncate(moved);
  return op;
}

/// `term` without the factors that have gone to `outside`.
Expr Factoring::peel(Expr term) {
  if (!isDependent(term) || isInvariant(term) || fuel == 0)
    return term;
  --fuel;
  if (term->is<math::ExpOp, math::Exp2Op>())
    return peelExponential(term);
  if (term->is<arith::MulFOp, arith::DivFOp>())
    return peelProduct(term);
  if (term->is<arith::NegFOp, arith::ExtFOp, arith::TruncFOp>())
    return peelOperands(term, 1,
                        term->is<arith::TruncFOp>() && !term->type.isBF16() &&
                            !term->type.isTF32());
  if (!term->is<arith::SelectOp>())
    return term;
  for (unsigned kept : {1, 2}) {
    std::optional<APFloat> other = getFloat(term->operands[3 - kept]);
    if (!other || !other->isZero())
      continue;
    SmallVector<Expr> operands(term->operands);
    operands[kept] = peel(operands[kept]);
    if (!isOutside(operands[0]))
      return pool.with(term, operands);
    outside.emplace_back(term, kept);
    return operands[kept];
  }
  return term;
}

Expr Factoring::run() {
  SmallVector<Expr> operands;
  for (Expr term : sum->getTerms())
    operands.push_back(peel(term));
  if (repair)
    operands.push_back(repair);
  Expr total = pool.with(sum, operands);
  if (total->depth >= sum->depth)
    return nullptr;

  // A sum of no terms stays zero, whatever the factors come to.
  Expr count = pool.index(1);
  for (unsigned axis : listAxes(sum->bound))
    count = multiply(pool, count, plan.formulas.extents[axis]);
  for (auto [op, kept] : outside) {
    Expr other = pool.convert(
        op->operands[op->is<arith::SelectOp>() ? 3 - kept : 1 - kept],
        sum->type);
    if (op->is<arith::SelectOp>()) {
      total = kept == 1 ? pool.select(op->operands[0], total, other)
                        : pool.select(op->operands[0], other, total);
      continue;
    }
    if (getInteger(count).value_or(0) == 0)
      other = pool.select(
          pool.compare(arith::CmpIPredicate::eq, count, pool.index(0)),
          pool.real(sum->type, 1), other);
    total = pool.apply(*op->name, op->attribute, sum->type, {total, other});
    if (op->is<arith::DivFOp>() && plan.tiling.usesTensorCores)
      total = pool.addFlags(total, FastMathFlags::arcp | FastMathFlags::afn);
    // The factor is then the term at the extremum. If that is infinite, so is
    // the sum, although the extremum less itself may be NaN.
    if (sum->kind == Kind::Reduce &&
        op->operands[0] == skipExtensions(sum->operands[0]))
      total = pool.select(pool.make<math::IsInfOp>(
                              other, IntegerType::get(pool.getContext(), 1)),
                          other, total);
  }
  return total;
}

/// A sum with a mask of zeros and infinities, as a `select`.
static Expr matchAddedMask(Pool &pool, Expr addition) {
  for (unsigned side : {0, 1}) {
    if (!isAddedMask(addition->operands[side]))
      continue;
    ArrayRef<Expr> mask = skipCasts(addition->operands[side])->operands;
    auto getSum = [&](Expr arm) {
      return getFloat(arm)->isZero() ? addition->operands[1 - side]
                                     : pool.convert(arm, addition->type);
    };
    return pool.select(mask[0], getSum(mask[1]), getSum(mask[2]));
  }
  return addition;
}

/// Takes the steps from a product to an exponent in f32, without rounding to 16
/// bits between them, and in the form that the rewrites look for.
static Expr relax(Pool &pool, Expr step, DenseMap<Expr, Expr> &done) {
  Type f32 = Float32Type::get(pool.getContext());
  if (!isa<FloatType>(step->type))
    return step;
  if (!step->depth || !(step->type.isF32() || getBitWidth(step->type) == 16) ||
      !step->is<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
                arith::SelectOp, arith::ExtFOp, arith::TruncFOp,
                math::TanhOp>())
    return pool.convert(step, f32);
  if (Expr known = done.lookup(step))
    return known;
  auto operands = llvm::map_to_vector(
      step->operands, [&](Expr e) { return relax(pool, e, done); });
  pool.source = step->source;
  Expr result = step->is<arith::ExtFOp, arith::TruncFOp>()
                    ? operands[0]
                    : pool.apply(*step->name, step->attribute, f32, operands);
  if (step->is<arith::AddFOp>())
    result = matchAddedMask(pool, result);
  if (step->is<arith::MulFOp, arith::DivFOp>() &&
      (operands[0]->isHost || operands[1]->isHost))
    result =
        pool.addFlags(result, FastMathFlags::reassoc | FastMathFlags::arcp);
  return done[step] = result;
}

void fusion::fuseDependentReductions(Plan &plan) {
  DenseSet<Expr> exponents;
  plan.formulas.rewrite(plan.pool, [&](Expr, Expr expr) {
    bool isSum = expr->kind == Kind::Dot ||
                 (expr->kind == Kind::Reduce &&
                  expr->getCombiningKind() == CombiningKind::Add);
    if (!isSum || !isa<FloatType>(expr->type) ||
        !(expr->bound & plan.tiling.looped))
      return expr;
    Factoring factoring(plan, expr);
    Expr fused = factoring.run();
    if (!fused)
      return expr;
    plan.fusedReductions.push_back(expr->source);
    exponents.insert_range(factoring.exponents);
    return fused;
  });
  if (!plan.tiling.usesTensorCores || exponents.empty())
    return;

  // An exponent changes only if all its users see that.
  for (Expr expr : plan.formulas.listAll())
    if (!expr->is<arith::ExtFOp>())
      for (Expr operand : expr->operands)
        if (isa<FloatType>(operand->type) && getBitWidth(operand->type) < 32)
          exponents.erase(plan.pool.convert(
              operand, Float32Type::get(plan.pool.getContext())));
  DenseMap<Expr, Expr> done;
  plan.formulas.rewrite(plan.pool, [&](Expr old, Expr expr) {
    return exponents.contains(old) && old->type.isF32()
               ? relax(plan.pool, expr, done)
               : expr;
  });
}
