//===- Indices.cpp - Indices and extents as polynomials -------------------===//

#include "Indices.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

/// A larger product is not multiplied out, and stays one atom.
static constexpr size_t maxTerms = 32, maxDegree = 8;

namespace {
struct Monomial {
  /// Unsigned, since it wraps as indices do.
  uint64_t coefficient = 1;
  /// In the order of their ids.
  SmallVector<Expr, 2> atoms;
};
using Polynomial = SmallVector<Monomial, 4>;
} // namespace

static bool isOlder(Expr left, Expr right) { return left->id < right->id; }

SmallVector<Expr> fusion::listTerms(Expr index) {
  if (index->kind == Kind::Sum)
    return SmallVector<Expr>(index->operands);
  if (getInteger(index) == 0)
    return {};
  return {index};
}

static Polynomial expand(Expr index) {
  Polynomial result;
  for (Expr term : listTerms(index)) {
    if (std::optional<int64_t> value = getInteger(term))
      result.push_back({uint64_t(*value), {}});
    else if (term->kind == Kind::Product)
      result.push_back(
          {uint64_t(term->number), SmallVector<Expr, 2>(term->operands)});
    else
      result.push_back({1, {term}});
  }
  return result;
}

static Expr build(Pool &pool, const Monomial &term) {
  if (term.atoms.empty())
    return pool.index(term.coefficient);
  if (term.coefficient == 1 && term.atoms.size() == 1)
    return term.atoms.front();
  return pool.get({Kind::Product, pool.getIndexType(), term.atoms,
                   int64_t(term.coefficient)});
}

static Expr build(Pool &pool, Polynomial terms) {
  llvm::sort(terms, [](const Monomial &a, const Monomial &b) {
    return std::ranges::lexicographical_compare(b.atoms, a.atoms, isOlder);
  });
  SmallVector<Expr> built;
  for (auto *term = terms.begin(); term != terms.end();) {
    Monomial total = *term;
    for (++term; term != terms.end() && term->atoms == total.atoms; ++term)
      total.coefficient += term->coefficient;
    if (total.coefficient)
      built.push_back(build(pool, total));
  }
  if (built.size() <= 1)
    return built.empty() ? pool.index(0) : built.front();
  return pool.get({Kind::Sum, pool.getIndexType(), built});
}

/// Turns `c * d * (x / d) + c * (x % d)` back into `c * x`.
static Expr rejoin(Pool &pool, Expr index) {
  if (index->kind != Kind::Sum)
    return index;
  for (const Monomial &term : expand(index)) {
    for (auto [position, atom] : llvm::enumerate(term.atoms)) {
      if (atom->kind != Kind::Remainder)
        continue;
      Monomial rest = term;
      rest.atoms.erase(rest.atoms.begin() + position);
      Expr factor = build(pool, rest), x = atom->operands[0],
           d = atom->operands[1];
      Expr high = product(pool, {factor, d, divide(pool, x, d)});
      SmallVector<Expr> terms = listTerms(index);
      if (!llvm::is_contained(terms, high))
        continue;
      llvm::erase(terms, high);
      llvm::erase(terms, build(pool, term));
      terms.push_back(multiply(pool, factor, x));
      return sum(pool, terms);
    }
  }
  return index;
}

Expr fusion::sum(Pool &pool, ArrayRef<Expr> terms) {
  Polynomial all;
  for (Expr term : terms)
    all.append(expand(term));
  return rejoin(pool, build(pool, all));
}

Expr fusion::subtract(Pool &pool, Expr left, Expr right) {
  return sum(pool, {left, multiply(pool, pool.index(-1), right)});
}

Expr fusion::multiply(Pool &pool, Expr left, Expr right) {
  Polynomial lefts = expand(left), rights = expand(right), all;
  bool isLarge = lefts.size() > 1 && rights.size() > 1 &&
                 lefts.size() * rights.size() > maxTerms;
  for (const Monomial &a : lefts) {
    for (const Monomial &b : rights) {
      Monomial &term = all.emplace_back(a);
      term.coefficient *= b.coefficient;
      term.atoms.append(b.atoms);
      llvm::sort(term.atoms, isOlder);
      isLarge |= term.atoms.size() > maxDegree;
    }
  }
  if (!isLarge)
    return build(pool, all);
  return pool.get({.kind = Kind::Apply,
                   .type = left->type,
                   .operands = {left, right},
                   .name = OperationName(arith::MulIOp::getOperationName(),
                                         pool.getContext())});
}

Expr fusion::product(Pool &pool, ArrayRef<Expr> factors) {
  Expr result = pool.index(1);
  for (Expr factor : factors)
    result = multiply(pool, result, factor);
  return result;
}

static std::optional<Monomial> divideTerm(Monomial term, const Monomial &by) {
  auto top = int64_t(term.coefficient), bottom = int64_t(by.coefficient);
  if (bottom <= 0 || top % bottom != 0)
    return std::nullopt;
  term.coefficient = top / bottom;
  for (Expr atom : by.atoms) {
    auto *found = llvm::find(term.atoms, atom);
    if (found == term.atoms.end())
      return std::nullopt;
    term.atoms.erase(found);
  }
  return term;
}

/// The q and r of `q * divisor + r`, with as many terms as can be in q.
static std::pair<Expr, Expr> separate(Pool &pool, Expr dividend, Expr divisor) {
  if (dividend == divisor)
    return {pool.index(1), pool.index(0)};
  Polynomial by = expand(divisor), multiples, rest;
  for (const Monomial &term : expand(dividend)) {
    std::optional<Monomial> quotient;
    if (by.size() == 1)
      quotient = divideTerm(term, by.front());
    if (quotient)
      multiples.push_back(*quotient);
    else
      rest.push_back(term);
  }
  return {build(pool, multiples), build(pool, rest)};
}

Expr fusion::divideExactly(Pool &pool, Expr dividend, Expr divisor) {
  auto [quotient, rest] = separate(pool, dividend, divisor);
  return getInteger(rest) == 0 ? quotient : nullptr;
}

/// Finds the quotient and the remainder together.
static std::pair<Expr, Expr> divideWithRest(Pool &pool, Expr dividend,
                                            Expr divisor) {
  auto [whole, rest] = separate(pool, dividend, divisor);
  if (getInteger(rest) == 0 || isWithin(pool, rest, divisor))
    return {whole, rest};
  std::optional<int64_t> top = getInteger(rest), bottom = getInteger(divisor);
  if (top && bottom > 0)
    return {
        sum(pool, {whole, pool.index(llvm::divideFloorSigned(*top, *bottom))}),
        pool.index(llvm::mod(*top, *bottom))};

  // With 0 <= y < c, the quotient of x * c + y by d * c is that of x by d.
  for (Expr term : listTerms(rest)) {
    std::optional<LinearTerm> linear = matchLinearTerm(pool, term);
    if (!linear || getInteger(linear->stride) == 1)
      continue;
    Expr smaller = divideExactly(pool, divisor, linear->stride);
    auto [high, low] = separate(pool, rest, linear->stride);
    if (!smaller || !isWithin(pool, low, linear->stride))
      continue;
    auto [quotient, left] = divideWithRest(pool, high, smaller);
    return {sum(pool, {whole, quotient}),
            sum(pool, {multiply(pool, left, linear->stride), low})};
  }
  Type type = pool.getIndexType();
  return {sum(pool, {whole, pool.get({Kind::Quotient, type, {rest, divisor}})}),
          pool.get({Kind::Remainder, type, {rest, divisor}})};
}

Expr fusion::divide(Pool &pool, Expr dividend, Expr divisor) {
  return divideWithRest(pool, dividend, divisor).first;
}

Expr fusion::remainder(Pool &pool, Expr dividend, Expr divisor) {
  return divideWithRest(pool, dividend, divisor).second;
}

std::optional<LinearTerm> fusion::matchLinearTerm(Pool &pool, Expr term) {
  if (term->kind == Kind::Axis)
    return LinearTerm{unsigned(term->number), pool.index(1)};
  if (term->kind != Kind::Product)
    return std::nullopt;
  Monomial stride{uint64_t(term->number), {}};
  SmallVector<Expr> varying;
  for (Expr atom : term->operands) {
    if (atom->isHost)
      stride.atoms.push_back(atom);
    else
      varying.push_back(atom);
  }
  if (varying.size() != 1 || varying.front()->kind != Kind::Axis)
    return std::nullopt;
  return LinearTerm{unsigned(varying.front()->number), build(pool, stride)};
}

/// Deeper quotients are not worth the time that their bounds would take.
static constexpr unsigned maxBoundedHeight = 12;

/// Larger factors and moduli belong to hashes, whose products may wrap.
static constexpr int64_t maxFactor = int64_t(1) << 32, maxModulus = int64_t(1)
                                                                    << 31;

static bool isNonNegativeAtom(Pool &pool, Expr atom) {
  if (atom->kind == Kind::Quotient)
    return isNonNegative(pool, atom->operands[0]);
  if (atom->kind == Kind::Remainder)
    return getInteger(atom->operands[1]) <= maxModulus;
  return atom->kind == Kind::Axis || atom->kind == Kind::Origin ||
         atom->kind == Kind::Extent;
}

static Expr getBound(Pool &pool, Expr index, bool isUpper);

static Expr getLargestValue(Pool &pool, Expr atom) {
  if (atom->kind == Kind::Axis || atom->kind == Kind::Remainder)
    return sum(pool, {atom->operands.back(), pool.index(-1)});
  if (atom->kind != Kind::Quotient)
    return nullptr;
  Expr top = getBound(pool, atom->operands[0], true),
       divisor = atom->operands[1];
  if (!top || !divisor->isHost)
    return nullptr;
  if (Expr count =
          divideExactly(pool, sum(pool, {top, pool.index(1)}), divisor))
    return sum(pool, {count, pool.index(-1)});
  return divide(pool, top, divisor);
}

/// A bound that depends on no axis, or null.
static Expr getBound(Pool &pool, Expr index, bool isUpper) {
  if (index->height > maxBoundedHeight && !index->isHost)
    return nullptr;
  SmallVector<Expr> bounds;
  for (const Monomial &term : expand(index)) {
    if (!term.atoms.empty() &&
        llvm::AbsoluteValue(int64_t(term.coefficient)) > uint64_t(maxFactor))
      return nullptr;
    Expr bound = build(pool, term);
    if (!bound->isHost) {
      bool takesLargest = isUpper == (int64_t(term.coefficient) > 0);
      bound = pool.index(takesLargest ? term.coefficient : 0);
      for (Expr atom : term.atoms) {
        Expr largest =
            atom->isHost || !takesLargest ? atom : getLargestValue(pool, atom);
        if (!largest || !isNonNegativeAtom(pool, atom))
          return nullptr;
        bound = multiply(pool, bound, largest);
      }
    }
    bounds.push_back(bound);
  }
  return sum(pool, bounds);
}

bool fusion::isNonNegative(Pool &pool, Expr index) {
  Expr least = getBound(pool, index, false);
  return least && least->height <= maxBoundedHeight &&
         llvm::all_of(expand(least), [&](const Monomial &term) {
           return int64_t(term.coefficient) > 0 &&
                  llvm::all_of(term.atoms, [&](Expr atom) {
                    return isNonNegativeAtom(pool, atom);
                  });
         });
}

bool fusion::isWithin(Pool &pool, Expr index, Expr extent) {
  return isNonNegative(pool, index) &&
         isNonNegative(
             pool, subtract(pool, extent, sum(pool, {index, pool.index(1)})));
}

/// Front ends do index arithmetic in `i64`, which wraps in the same way.
static Expr matchIndex(Pool &pool, Expr value) {
  if (value->type.isIndex())
    return value;
  if (!value->type.isInteger(64))
    return nullptr;
  if (std::optional<int64_t> number = getInteger(value))
    return pool.index(*number);
  return value->is<arith::IndexCastOp>() ? value->operands[0] : nullptr;
}

Expr fusion::asIndex(Pool &pool, Expr integer) {
  if (std::optional<int64_t> number = getInteger(integer))
    return pool.index(*number);
  if (integer->is<arith::AddIOp, arith::SubIOp>() &&
      integer->type.isInteger(64) && integer->height <= maxBoundedHeight) {
    Expr left = asIndex(pool, integer->operands[0]),
         right = asIndex(pool, integer->operands[1]);
    return integer->is<arith::AddIOp>() ? sum(pool, {left, right})
                                        : subtract(pool, left, right);
  }
  // A program that counts positions in 32 bits has fewer than 2^31 of them.
  if (integer->is<arith::IndexCastOp>() && integer->type.isInteger(32) &&
      integer->operands[0]->kind == Kind::Axis)
    return integer->operands[0];
  return pool.convert(integer, pool.getIndexType());
}

Expr fusion::simplifyIndexArithmetic(Pool &pool, const ExprNode &op) {
  if (op.is<arith::IndexCastOp>()) {
    if (std::optional<int64_t> number = getInteger(op.operands[0]))
      return pool.integer(op.type, *number);
    return op.type.isIndex() ? matchIndex(pool, op.operands[0]) : nullptr;
  }
  bool isQuotient =
      op.is<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp>();
  if (!isQuotient && !op.is<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                            arith::RemSIOp, arith::RemUIOp>())
    return nullptr;
  Expr left = matchIndex(pool, op.operands[0]),
       right = matchIndex(pool, op.operands[1]);
  if (!left || !right)
    return nullptr;

  Expr result = nullptr;
  if (op.is<arith::AddIOp>())
    result = sum(pool, {left, right});
  else if (op.is<arith::SubIOp>())
    result = subtract(pool, left, right);
  else if (op.is<arith::MulIOp>())
    result = multiply(pool, left, right);
  else if (isNonNegative(pool, left) && right->isHost &&
           isNonNegative(pool, right))
    result =
        isQuotient ? divide(pool, left, right) : remainder(pool, left, right);
  return result ? pool.convert(result, op.type) : nullptr;
}

Expr fusion::evaluateAffine(Pool &pool, AffineExpr expr, ArrayRef<Expr> loops) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return loops[dim.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return pool.index(constant.getValue());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Expr left = evaluateAffine(pool, binary.getLHS(), loops),
       right = evaluateAffine(pool, binary.getRHS(), loops);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return sum(pool, {left, right});
  case AffineExprKind::Mul:
    return multiply(pool, left, right);
  case AffineExprKind::Mod:
    return remainder(pool, left, right);
  case AffineExprKind::CeilDiv:
    return divide(pool, sum(pool, {left, right, pool.index(-1)}), right);
  default:
    return divide(pool, left, right);
  }
}
