//===- Recurrence.cpp - What the body of a reduction does -----------------===//

#include "Recurrence.h"

#include "Indices.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;
using tile::CombiningKind;
using enum tile::CombiningKind;

OperationName fusion::getCombiningOp(CombiningKind kind, Type type) {
  std::string name = ("arith." + tile::stringifyCombiningKind(kind)).str();
  if (kind == Add || kind == Mul || kind == And || kind == Or || kind == Xor)
    name += isa<FloatType>(type) ? 'f' : 'i';
  return {name, type.getContext()};
}

bool fusion::isMaximum(CombiningKind kind) {
  return kind == MaxUI || kind == MaxSI || kind == MaxNumF || kind == MaximumF;
}

bool fusion::isMinimum(CombiningKind kind) {
  return kind == MinUI || kind == MinSI || kind == MinNumF || kind == MinimumF;
}

Expr fusion::getIdentity(Pool &pool, CombiningKind kind, Type type) {
  if (isa<FloatType>(type))
    return pool.real(type, isMaximum(kind)   ? -HUGE_VAL
                           : isMinimum(kind) ? HUGE_VAL
                                             : double(kind == Mul));
  if (kind == MinSI)
    return pool.integer(type, llvm::maxIntN(getBitWidth(type)));
  if (kind == MaxSI)
    return pool.integer(type, llvm::minIntN(getBitWidth(type)));
  return pool.integer(type, kind == And || kind == MinUI ? -1 : kind == Mul);
}

Expr fusion::getNoPayload(Pool &pool, Expr choice) {
  return getIdentity(
      pool, cast<BoolAttr>(choice->attribute).getValue() ? MaxSI : MinSI,
      choice->operands.back()->type);
}

namespace {

/// How a new element compares with the carried one.
enum Order : uint8_t { Less, Equal, Greater, Unordered };

/// A candidate for a carried value, and how the two compare.
struct Rival {
  Expr carried = nullptr, term = nullptr;
  Order order = Equal;
  bool isUnsigned = false;
};

struct Step {
  CombiningKind kind;
  Expr term;
  /// Whether a carried NaN stays, although `kind` passes over NaN.
  bool keepsNaN = false;
};

class Solver {
public:
  Solver(Pool &pool, const Recurrence &recurrence)
      : pool(pool), recurrence(recurrence) {
    for (Expr expr : listExprs(recurrence.updates))
      if (llvm::is_contained(recurrence.carried, expr) ||
          llvm::any_of(expr->operands, [&](Expr e) { return isCarried(e); }))
        dependent.insert(expr);
  }

  Expr solveAlone(unsigned state);
  Expr solveChoice(unsigned state, unsigned keyState, unsigned payloadState);

private:
  bool isCarried(Expr expr) const { return dependent.contains(expr); }
  Expr combine(CombiningKind kind, Expr left, Expr right) {
    return pool.apply(getCombiningOp(kind, left->type), {}, left->type,
                      {left, right});
  }
  std::optional<Step> matchStep(Expr update, Expr carried);
  std::optional<Step> matchSelection(Expr update, Expr carried);
  std::optional<bool> decide(Expr condition, MutableArrayRef<Rival> rivals);
  std::optional<bool> replaces(Expr update, const Rival &rival,
                               MutableArrayRef<Rival> rivals);
  Expr matchDot(Expr term, Type type);

  Pool &pool;
  const Recurrence &recurrence;
  DenseSet<Expr> dependent;
};

} // namespace

static std::optional<CombiningKind> matchKind(Expr op) {
  for (uint32_t value = 0; value <= tile::getMaxEnumValForCombiningKind();
       ++value)
    if (op->name == getCombiningOp(CombiningKind(value), op->type))
      return CombiningKind(value);
  return std::nullopt;
}

/// Narrow floats are combined in f32, which also has every identity.
static Type getWorkingType(Type type) {
  return isa<FloatType>(type) && getBitWidth(type) < 32
             ? Float32Type::get(type.getContext())
             : type;
}

/// The value of a condition that only compares rivals, if it is one.
std::optional<bool> Solver::decide(Expr condition,
                                   MutableArrayRef<Rival> rivals) {
  if (std::optional<int64_t> value = getInteger(condition))
    return *value != 0;
  if (condition
          ->is<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>()) {
    SmallVector<bool> values;
    for (Expr operand : condition->operands) {
      std::optional<bool> value = isCarried(operand) || getInteger(operand)
                                      ? decide(operand, rivals)
                                      : std::nullopt;
      if (!value)
        return std::nullopt;
      values.push_back(*value);
    }
    return condition->is<arith::AndIOp>()   ? values[0] && values[1]
           : condition->is<arith::OrIOp>()  ? values[0] || values[1]
           : condition->is<arith::XOrIOp>() ? values[0] != values[1]
                                            : values[values[0] ? 1 : 2];
  }
  if (!condition->is<arith::CmpIOp, arith::CmpFOp>())
    return std::nullopt;
  for (Rival &rival : rivals) {
    bool isSwapped = condition->operands == ArrayRef{rival.carried, rival.term};
    if (!isSwapped &&
        condition->operands != ArrayRef{rival.term, rival.carried})
      continue;
    std::array<double, 2> sides = {
        rival.order == Unordered ? NAN : double(rival.order), double(Equal)};
    double left = sides[isSwapped], right = sides[!isSwapped];
    if (condition->is<arith::CmpFOp>())
      return arith::applyCmpPredicate(
          cast<DictionaryAttr>(condition->attribute)
              .getAs<arith::CmpFPredicateAttr>("predicate")
              .getValue(),
          APFloat(left), APFloat(right));
    rival.isUnsigned |= getPredicate(condition) >= arith::CmpIPredicate::ult;
    return arith::applyCmpPredicate(getPredicate(condition), APInt(8, left),
                                    APInt(8, right));
  }
  return std::nullopt;
}

/// The new element that `update` may choose instead of `carried`.
static Expr getCandidate(Expr update, Expr carried) {
  std::optional<CombiningKind> kind = matchKind(update);
  if (!update->is<arith::SelectOp>() &&
      !(kind && (isMaximum(*kind) || isMinimum(*kind))))
    return nullptr;
  ArrayRef<Expr> sides = update->operands.take_back(2);
  return sides[0] == carried   ? sides[1]
         : sides[1] == carried ? sides[0]
                               : nullptr;
}

std::optional<bool> Solver::replaces(Expr update, const Rival &rival,
                                     MutableArrayRef<Rival> rivals) {
  if (!update->is<arith::SelectOp>())
    return std::nullopt;
  std::optional<bool> holds = decide(update->operands[0], rivals);
  if (!holds)
    return std::nullopt;
  return *holds == (update->operands[1] == rival.term);
}

static CombiningKind getExtremum(const Rival &rival, bool isLargest) {
  if (isa<FloatType>(rival.term->type))
    return isLargest ? MaxNumF : MinNumF;
  if (rival.isUnsigned)
    return isLargest ? MaxUI : MinUI;
  return isLargest ? MaxSI : MinSI;
}

/// An extremum that is spelled as a comparison, and passes over NaN.
std::optional<Step> Solver::matchSelection(Expr update, Expr carried) {
  Rival rival{carried, getCandidate(update, carried)};
  if (!rival.term || isCarried(rival.term))
    return std::nullopt;
  auto takes = [&](Order order) {
    rival.order = order;
    return replaces(update, rival, rival);
  };
  std::optional<bool> less = takes(Less), greater = takes(Greater);
  if (!less || !greater || less == greater ||
      (isa<FloatType>(carried->type) && takes(Unordered) != false))
    return std::nullopt;
  return Step{getExtremum(rival, *greater), rival.term,
              isa<FloatType>(carried->type)};
}

/// Writes `update` as `carried` combined with a term that is not carried.
std::optional<Step> Solver::matchStep(Expr update, Expr carried) {
  ArrayRef<Expr> operands = update->operands;
  auto extend = [&](CombiningKind kind, Expr rest,
                    Expr term) -> std::optional<Step> {
    if (isCarried(term))
      return std::nullopt;
    if (skipExtensions(rest) == carried)
      return Step{kind, term};
    std::optional<Step> inner = matchStep(rest, carried);
    if (!inner || inner->kind != kind)
      return std::nullopt;
    return Step{kind,
                combine(kind, pool.convert(inner->term, term->type), term)};
  };

  if (std::optional<CombiningKind> kind = matchKind(update)) {
    bool isRight = isCarried(operands[1]);
    return extend(*kind, operands[isRight], operands[!isRight]);
  }
  if (update->is<arith::SubFOp>() && !isCarried(operands[1]))
    return extend(Add, operands[0], pool.make<arith::NegFOp>(operands[1]));
  if (update->is<arith::SubIOp>() && !isCarried(operands[1]))
    return extend(
        Add, operands[0],
        pool.make<arith::SubIOp>({pool.integer(update->type, 0), operands[1]}));
  if (update->is<math::FmaOp>() && !isCarried(operands[0]) &&
      !isCarried(operands[1]))
    return extend(Add, operands[2],
                  pool.make<arith::MulFOp>(operands.take_front(2)));
  if (update->is<arith::TruncFOp>() && update->type == carried->type)
    return matchStep(operands[0], carried);
  if (!update->is<arith::SelectOp>())
    return std::nullopt;
  if (isCarried(operands[0]))
    return matchSelection(update, carried);

  bool skipsIfTrue = operands[1] == carried;
  std::optional<Step> step;
  if (skipsIfTrue || operands[2] == carried)
    step = matchStep(operands[skipsIfTrue ? 2 : 1], carried);
  if (step) {
    Expr term = pool.convert(step->term, getWorkingType(step->term->type));
    Expr identity = getIdentity(pool, step->kind, term->type);
    step->term = skipsIfTrue ? pool.select(operands[0], identity, term)
                             : pool.select(operands[0], term, identity);
  }
  return step;
}

/// A sum of products is a `Dot` if each factor has an axis of its own.
Expr Solver::matchDot(Expr term, Type type) {
  term = skipExtensions(term);
  if (!term->is<arith::MulFOp, arith::MulIOp>() || type.isIndex() ||
      getBitWidth(type) < 8)
    return nullptr;
  SmallVector<Expr> factors;
  int64_t flags = 0;
  for (auto [factor, flag] :
       llvm::zip(term->operands, std::array{LeftUnsigned, RightUnsigned})) {
    bool isExtended = factor->is<arith::ExtSIOp, arith::ExtUIOp>() &&
                      getBitWidth(factor->operands[0]->type) >= 8;
    // The type of scales has no zero to pad with.
    bool isScale = isa<Float8E8M0FNUType>(skipExtensions(factor)->type);
    factors.push_back(isExtended ? factor->operands[0]
                      : isScale  ? factor
                                 : skipExtensions(factor));
    if (isExtended && factor->is<arith::ExtUIOp>())
      flags |= flag;
  }
  // A small integer that was converted is exact in the other factor's 16 bits.
  for (unsigned side : {0, 1}) {
    Expr &factor = factors[side];
    Type other = factors[1 - side]->type;
    if (factor->is<arith::SIToFPOp, arith::UIToFPOp>() &&
        getBitWidth(factor->type) >= 16 &&
        getBitWidth(factor->operands[0]->type) <= 8 && getBitWidth(other) == 16)
      factor =
          pool.apply(*factor->name, factor->attribute, other, factor->operands);
  }
  AxisSet left = factors[0]->axes, right = factors[1]->axes,
          bound = recurrence.bound;
  if (!(left & right & bound) || !(left & ~right & ~bound) ||
      !(right & ~left & ~bound))
    return nullptr;
  return pool.get({.kind = Kind::Dot,
                   .type = type,
                   .operands = factors,
                   .number = flags,
                   .bound = bound});
}

Expr Solver::solveAlone(unsigned state) {
  Expr carried = recurrence.carried[state];
  std::optional<Step> step = matchStep(recurrence.updates[state], carried);
  if (!step)
    return nullptr;
  Type type = getWorkingType(step->term->type);
  Expr total = step->kind == Add ? matchDot(step->term, type) : nullptr;
  if (!total)
    total = pool.get({.kind = Kind::Reduce,
                      .type = type,
                      .operands = pool.convert(step->term, type),
                      .number = int64_t(step->kind),
                      .bound = recurrence.bound});
  Expr initial = pool.convert(recurrence.initial[state], type);
  // An infinity is not neutral where all terms are NaN.
  if (initial != getIdentity(pool, step->kind, type) || step->kind == MaxNumF ||
      step->kind == MinNumF)
    total = combine(step->kind, initial, total);
  if (std::optional<APFloat> known = getFloat(initial);
      step->keepsNaN && (!known || known->isNaN()))
    total = pool.select(pool.make<math::IsNaNOp>(
                            initial, IntegerType::get(pool.getContext(), 1)),
                        initial, total);
  return pool.convert(total, carried->type);
}

/// Finds what the body does by trying each way in which keys and payloads can
/// compare, so that any spelling of an argmin or an argmax is understood.
Expr Solver::solveChoice(unsigned state, unsigned keyState,
                         unsigned payloadState) {
  std::array<Rival, 2> rivals;
  for (auto [rival, number] :
       llvm::zip(rivals, std::array{keyState, payloadState})) {
    rival.carried = recurrence.carried[number];
    rival.term = getCandidate(recurrence.updates[number], rival.carried);
    if (!rival.term || isCarried(rival.term))
      return nullptr;
  }
  Rival &key = rivals[0], &payload = rivals[1];
  Expr keyUpdate = recurrence.updates[keyState];
  bool isUnderstood = payload.term->type.isIntOrIndex() &&
                      getBitWidth(payload.term->type) >= 32;
  auto takes = [&](Order byKey, Order byPayload) {
    key.order = byKey;
    payload.order = byPayload;
    std::optional<bool> taken =
        replaces(recurrence.updates[payloadState], payload, rivals);
    isUnderstood &=
        taken && (byKey == Equal || !keyUpdate->is<arith::SelectOp>() ||
                  replaces(keyUpdate, key, rivals) == taken);
    return taken.value_or(false);
  };
  bool isLargest = takes(Greater, Less);
  bool takesLarger = takes(Equal, Greater), takesSmaller = takes(Equal, Less);
  bool isOrdered = takes(Greater, Greater) == isLargest;
  for (Order order : {Less, Greater})
    isOrdered &= takes(Less, order) != isLargest &&
                 !(isa<FloatType>(key.term->type) && takes(Unordered, order));
  CombiningKind kind = getExtremum(key, isLargest);
  if (std::optional<CombiningKind> own = matchKind(keyUpdate))
    isOrdered &= isa<FloatType>(key.term->type) ? isMaximum(*own) == isLargest
                                                : own == kind;
  if (!isUnderstood || !isOrdered || payload.isUnsigned)
    return nullptr;

  // If the order of the loop settles ties, the payload must grow with it.
  bool goesByPosition = takesLarger == takesSmaller;
  if (goesByPosition && !getInteger(subtract(pool, asIndex(pool, payload.term),
                                             recurrence.position)))
    return nullptr;

  Type type = getWorkingType(key.term->type);
  Expr choice =
      pool.get({.kind = Kind::Choice,
                .type = type,
                .operands = {pool.convert(key.term, type), payload.term},
                .number = int64_t(kind),
                .attribute = BoolAttr::get(pool.getContext(), takesLarger),
                .bound = recurrence.bound});
  Expr bestKey = pool.convert(pool.result(choice, 0, type), key.term->type);
  Expr bestPayload = pool.result(choice, 1, payload.term->type);

  // The body itself sets the best element against the initial values.
  DenseMap<Expr, Expr> last = {
      {key.term, bestKey},
      {payload.term, bestPayload},
      {key.carried, recurrence.initial[keyState]},
      {payload.carried, recurrence.initial[payloadState]}};
  Expr result = Rewriter(pool, [&](Expr old, Expr rebuilt) {
    return last.lookup_or(old, rebuilt);
  })(recurrence.updates[state]);
  Expr isEmpty = pool.compare(arith::CmpIPredicate::eq, bestPayload,
                              getNoPayload(pool, choice));
  return goesByPosition
             ? pool.select(isEmpty, recurrence.initial[state], result)
             : result;
}

Expr fusion::solve(Pool &pool, const Recurrence &recurrence, unsigned number,
                   bool mayFold) {
  if (mayFold) {
    auto operands = llvm::to_vector(llvm::concat<const Expr>(
        recurrence.initial, recurrence.carried, recurrence.updates));
    Type type = recurrence.carried[number]->type;
    return pool.result(pool.get({.kind = Kind::Fold,
                                 .type = recurrence.carried.front()->type,
                                 .operands = operands,
                                 .bound = recurrence.bound}),
                       number, type);
  }
  Solver solver(pool, recurrence);
  if (Expr result = solver.solveAlone(number))
    return result;
  for (unsigned other : llvm::seq<unsigned>(recurrence.carried.size())) {
    if (other == number)
      continue;
    if (Expr result = solver.solveChoice(number, other, number))
      return result;
    if (Expr result = solver.solveChoice(number, number, other))
      return result;
  }
  return nullptr;
}
