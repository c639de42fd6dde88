//===- RunningMaximum.cpp - How a loop depends on its maximum -------------===//

#include "RunningMaximum.h"

#include "Rewriting.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using arith::FastMathFlags;

static constexpr unsigned maxDepth = 6;

namespace {

/// How a value depends on the shifts. Here x stands for what does not.
enum class Form : uint8_t {
  Before,   // c * shift
  After,    // c * next
  Drop,     // c * (shift - next)
  Gap,      // x - c * next
  Decay,    // exp(c * (shift - next))
  Weighted, // x * exp(-c * next)
  IsEmpty,  // whether a shift is -inf
  IsFilled, // whether it is not
};

/// For each axis of a value, the axis of the shift along which it runs.
using Axes = SmallVector<int64_t, 3>;
constexpr int64_t noAxis = -1;

struct Dependence {
  Form form = Form::Before;
  Axes axes;
  /// The c of the first four forms, or null for 1.
  OpFoldResult scale = nullptr;
  /// Whether a gap is at most 0, or a weight at most 1, under the true maximum.
  bool isBounded = false;
};
using MaybeDependence = std::optional<Dependence>;

class Matcher {
public:
  Matcher(scf::ForOp loop, BlockArgument shift) : loop(loop), shift(shift) {}

  std::optional<RunningMaximum> run();

private:
  const Dependence *find(Value value) const {
    auto entry = known.find(value);
    return entry == known.end() ? nullptr : &entry->second;
  }
  const Dependence *find(Value value, Form form) const {
    const Dependence *found = find(value);
    return found && found->form == form ? found : nullptr;
  }
  OpFoldResult getInvariantScalar(Value value) const;
  std::pair<Value, OpFoldResult> splitScale(Value value) const;
  bool isCovered(Value x, const Dependence &after);

  /// None if the result of `op`, which uses a known value, has no form.
  MaybeDependence infer(Operation *op);
  MaybeDependence inferShape(Operation *op) const;
  MaybeDependence inferSum(Operation *op);
  MaybeDependence inferProduct(Operation *op);
  MaybeDependence inferPower(Operation *op);
  MaybeDependence inferGuard(arith::CmpFOp comparison) const;
  MaybeDependence inferSelect(arith::SelectOp select) const;
  MaybeDependence inferMma(MmaOp mma) const;
  MaybeDependence join(const MaybeDependence &weighted, Value other) const;
  bool reserveHeadroom(Value value, const Dependence &dependence);

  scf::ForOp loop;
  BlockArgument shift;
  DenseMap<Value, Dependence> known;
  RunningMaximum result;
  bool hasPower = false;
};

} // namespace

//===----------------------------------------------------------------------===//
// Factors and bounds
//===----------------------------------------------------------------------===//

static bool isInvariant(scf::ForOp loop, Value value, unsigned depth = 0) {
  if (loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  return op && depth < maxDepth && isPure(op) && op->getNumRegions() == 0 &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) {
               return isInvariant(loop, operand, depth + 1);
             });
}

/// The one scalar that `value` is or repeats in all trips, or else null.
OpFoldResult Matcher::getInvariantScalar(Value value) const {
  if (SplatElementsAttr elements; matchPattern(value, m_Constant(&elements)))
    return elements.getSplatValue<Attribute>();
  if (auto splat = value.getDefiningOp<tensor::SplatOp>())
    value = splat.getInput();
  return !isTile(value.getType()) && isInvariant(loop, value)
             ? getAsOpFoldResult(value)
             : nullptr;
}

/// Writes `value` as y * c, where c is invariant, or null for 1.
std::pair<Value, OpFoldResult> Matcher::splitScale(Value value) const {
  if (auto product = value.getDefiningOp<arith::MulFOp>())
    for (unsigned side : {1, 0})
      if (OpFoldResult scale = getInvariantScalar(product->getOperand(side)))
        return {product->getOperand(1 - side), scale};
  return {value, nullptr};
}

/// Whether `x` is at most `after` under the true maximum. This may add to the
/// factors that must be positive.
bool Matcher::isCovered(Value x, const Dependence &after) {
  Operation *update = result.update;
  auto [top, outer] =
      splitScale(update->getOperand(update->getOperand(0) == shift));
  if (auto extract = top.getDefiningOp<tensor::ExtractOp>();
      extract && extract.getIndices().empty())
    top = extract.getTensor();
  auto reduce = top.getDefiningOp<ReduceOp>();
  if (!reduce || (outer && after.scale) ||
      (reduce.getKind() != CombiningKind::MaxNumF &&
       reduce.getKind() != CombiningKind::MaximumF))
    return false;
  Axes axes = known.at(shift).axes;
  for (int64_t dim : reduce.getDims())
    axes.insert(axes.begin() + dim, noAxis);

  Value source = reduce.getSources().front();
  OpFoldResult scale = outer ? outer : after.scale;
  if (axes != after.axes ||
      (scale ? splitScale(x) != std::pair(source, scale) : x != source))
    return false;
  if (scale && !llvm::is_contained(result.positive, scale))
    result.positive.push_back(scale);
  return true;
}

/// A type with less range than f32 has room only for weights of a known size.
bool Matcher::reserveHeadroom(Value value, const Dependence &dependence) {
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
  if (dependence.form != Form::Weighted)
    return !type || type.isF32();
  if (!type || isa<Float8E8M0FNUType>(type))
    return false;
  int largest = APFloat::semanticsMaxExponent(type.getFloatSemantics());
  if (largest >= APFloat::semanticsMaxExponent(APFloat::IEEEsingle()))
    return true;
  result.headroom = std::min(result.headroom, largest);
  return dependence.isBounded;
}

//===----------------------------------------------------------------------===//
// The rule for each op
//===----------------------------------------------------------------------===//

MaybeDependence Matcher::inferShape(Operation *op) const {
  const Dependence *source = find(op->getOperand(0));
  if (!source || op->getNumOperands() != 1)
    return std::nullopt;
  Dependence own = *source;
  if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    for (int64_t dim : broadcast.getDims())
      own.axes.insert(own.axes.begin() + dim, noAxis);
  } else if (auto transpose = dyn_cast<TransposeOp>(op)) {
    own.axes = applyPermutation(source->axes, transpose.getPermutation());
  } else {
    // Axes of extent 1 may come and go, and a splat adds any.
    ArrayRef<int64_t> from = getShape(op->getOperand(0).getType()),
                      to = getShape(op->getResult(0).getType());
    own.axes.assign(to.size(), noAxis);
    const int64_t *next = to.begin();
    for (auto [extent, axis] : llvm::zip_equal(from, source->axes)) {
      if (extent == 1)
        continue;
      next = std::find_if(next, to.end(), [](int64_t n) { return n != 1; });
      if (next == to.end() || *next != extent)
        return std::nullopt;
      own.axes[next++ - to.begin()] = axis;
    }
  }
  return own;
}

/// The sum of, or a choice between, `weighted` and `other`.
MaybeDependence Matcher::join(const MaybeDependence &weighted,
                              Value other) const {
  if (!weighted || weighted->form != Form::Weighted)
    return std::nullopt;
  if (matchPattern(other, m_AnyZeroFloat()))
    return weighted;
  const Dependence *second = find(other, Form::Weighted);
  if (!second || second->axes != weighted->axes)
    return std::nullopt;
  return Dependence{Form::Weighted, second->axes};
}

MaybeDependence Matcher::inferSum(Operation *op) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  bool subtracts = isa<arith::SubFOp>(op);
  if (const Dependence *after = find(rhs, Form::After); after && subtracts) {
    if (!find(lhs) && allows(op, FastMathFlags::reassoc))
      return Dependence{Form::Gap, after->axes, after->scale,
                        isCovered(lhs, *after)};
    const Dependence *before = find(lhs, Form::Before);
    if (!before || before->axes != after->axes || before->scale != after->scale)
      return std::nullopt;
    return Dependence{Form::Drop, after->axes, after->scale};
  }
  if (!find(lhs) && !subtracts)
    std::swap(lhs, rhs);
  const Dependence *first = find(lhs);
  if (first && first->form == Form::Gap && !find(rhs))
    return Dependence{Form::Gap, first->axes, first->scale};
  return first ? join(*first, rhs) : std::nullopt;
}

/// Of the first two operands.
MaybeDependence Matcher::inferProduct(Operation *op) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  if (!find(lhs))
    std::swap(lhs, rhs);
  const Dependence *first = find(lhs);
  if (!first || find(rhs))
    return std::nullopt;
  if (first->form == Form::Weighted)
    return Dependence{Form::Weighted, first->axes};

  if (first->form == Form::Decay) {
    auto sum = dyn_cast<BlockArgument>(rhs);
    if (!llvm::is_contained(loop.getRegionIterArgs(), sum) || !sum.hasOneUse())
      return std::nullopt;
    RunningMaximum::Sum &own = result.sums.emplace_back();
    own.index = sum.getArgNumber() - loop.getNumInductionVars();
    own.rescaling = op;
    for (Operation *step = lhs.getDefiningOp();
         !llvm::is_contained(result.decays, step); step = lhs.getDefiningOp()) {
      bool isGuard = isa<arith::SelectOp>(step);
      if (!isGuard)
        own.spreading.insert(own.spreading.begin(), step);
      lhs = step->getOperand(
          isGuard ? (find(step->getOperand(0), Form::IsFilled) ? 1 : 2) : 0);
    }
    return Dependence{Form::Weighted, first->axes};
  }

  Dependence own = *first;
  own.scale = getInvariantScalar(rhs);
  if (first->scale || !own.scale)
    return std::nullopt;
  if (own.isBounded && !llvm::is_contained(result.positive, own.scale))
    result.positive.push_back(own.scale);
  return own;
}

MaybeDependence Matcher::inferPower(Operation *op) {
  const Dependence &exponent = known.at(op->getOperand(0));
  bool isNatural = isa<math::ExpOp>(op);
  if (!std::exchange(hasPower, true)) {
    result.scale = exponent.scale;
    result.isNatural = isNatural;
  }
  if (!allows(op, FastMathFlags::afn) || exponent.scale != result.scale ||
      isNatural != result.isNatural)
    return std::nullopt;
  if (exponent.form == Form::Gap)
    return Dependence{Form::Weighted, exponent.axes, nullptr,
                      exponent.isBounded};
  if (exponent.form != Form::Drop || exponent.axes != known.at(shift).axes ||
      op->getResult(0).getType() != shift.getType())
    return std::nullopt;
  result.decays.push_back(op);
  return Dependence{Form::Decay, exponent.axes};
}

/// A shift is -inf exactly where the maximum is.
MaybeDependence Matcher::inferGuard(arith::CmpFOp comparison) const {
  using enum arith::CmpFPredicate;
  const Dependence *tested = find(comparison.getLhs());
  if (!tested || tested->scale ||
      (tested->form != Form::Before && tested->form != Form::After) ||
      !matchPattern(comparison.getRhs(), m_NegInfFloat()))
    return std::nullopt;
  if (llvm::is_contained({OEQ, UEQ, OLE, ULE}, comparison.getPredicate()))
    return Dependence{Form::IsEmpty, tested->axes};
  if (llvm::is_contained({ONE, UNE, OGT, UGT}, comparison.getPredicate()))
    return Dependence{Form::IsFilled, tested->axes};
  return std::nullopt;
}

MaybeDependence Matcher::inferSelect(arith::SelectOp select) const {
  Value first = select.getTrueValue(), second = select.getFalseValue();
  const Dependence *guard = find(select.getCondition());
  if (guard ? guard->form == Form::IsEmpty : !find(first))
    std::swap(first, second);
  const Dependence *chosen = find(first);
  if (!chosen)
    return std::nullopt;
  if (!guard)
    return join(*chosen, second);
  // In a trip that takes the other side, both shifts are the true maxima.
  return guard->axes == chosen->axes ? MaybeDependence(*chosen) : std::nullopt;
}

MaybeDependence Matcher::inferMma(MmaOp mma) const {
  const Dependence *a = find(mma.getA()), *b = find(mma.getB());
  if ((a != nullptr) == (b != nullptr) ||
      llvm::any_of(mma->getOperands().drop_front(3),
                   [&](Value scales) { return find(scales); }))
    return std::nullopt;
  const Dependence &weighted = a ? *a : *b;
  // Once K is free of the shift, the result has the operand's axes.
  if (weighted.axes.end()[a ? -1 : -2] != noAxis)
    return std::nullopt;
  return join(Dependence{weighted.form, weighted.axes}, mma.getAcc());
}

MaybeDependence Matcher::infer(Operation *op) {
  const Dependence *first = find(op->getOperand(0));
  const Dependence *weighted = find(op->getOperand(0), Form::Weighted);
  return TypeSwitch<Operation *, MaybeDependence>(op)
      .Case<BroadcastOp, TransposeOp, ReshapeOp, tensor::SplatOp,
            tensor::ExtractOp>([&](auto) { return inferShape(op); })
      .Case<arith::AddFOp, arith::SubFOp>([&](auto) { return inferSum(op); })
      .Case([&](arith::MulFOp) { return inferProduct(op); })
      .Case([&](math::FmaOp fma) { return join(inferProduct(op), fma.getC()); })
      .Case<math::ExpOp, math::Exp2Op>([&](auto) { return inferPower(op); })
      .Case([&](arith::CmpFOp comparison) { return inferGuard(comparison); })
      .Case([&](arith::SelectOp select) { return inferSelect(select); })
      .Case([&](MmaOp mma) { return inferMma(mma); })
      .Case<arith::ExtFOp, arith::TruncFOp, arith::NegFOp, CastOp>(
          [&](auto) -> MaybeDependence {
            if (!weighted ||
                !isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
              return std::nullopt;
            return *first;
          })
      .Case([&](arith::DivFOp division) -> MaybeDependence {
        if (!weighted || find(division.getRhs()))
          return std::nullopt;
        return Dependence{Form::Weighted, weighted->axes};
      })
      .Case([&](ReduceOp reduce) -> MaybeDependence {
        if (!weighted || reduce.getKind() != CombiningKind::Add)
          return std::nullopt;
        Axes axes = weighted->axes;
        for (int64_t dim : llvm::reverse(reduce.getDims())) {
          if (axes[dim] != noAxis)
            return std::nullopt;
          axes.erase(axes.begin() + dim);
        }
        return Dependence{Form::Weighted, axes};
      })
      .Default(std::nullopt);
}

//===----------------------------------------------------------------------===//
// The loop
//===----------------------------------------------------------------------===//

std::optional<RunningMaximum> Matcher::run() {
  Block *body = loop.getBody();
  OpOperand *yielded = loop.getTiedLoopYieldedValue(shift);
  Operation *update = result.update = yielded->get().getDefiningOp();
  if (!getElementTypeOrSelf(shift).isF32() ||
      !isa_and_present<arith::MaxNumFOp, arith::MaximumFOp>(update) ||
      llvm::count(update->getOperands(), shift) != 1)
    return std::nullopt;
  Axes axes;
  for (auto [axis, extent] : llvm::enumerate(getShape(shift.getType())))
    axes.push_back(extent == 1 ? noAxis : static_cast<int64_t>(axis));
  known[shift] = {Form::Before, axes};

  for (Operation &op : body->without_terminator()) {
    auto count = llvm::count_if(op.getOperands(),
                                [&](Value operand) { return find(operand); });
    if (count == 0)
      continue;
    MaybeDependence own = &op == update && count == 1
                              ? Dependence{Form::After, axes}
                              : infer(&op);
    if (!own || !reserveHeadroom(op.getResult(0), *own))
      return std::nullopt;
    known[op.getResult(0)] = std::move(*own);
  }
  for (Value value : known.keys())
    for (Operation *user : value.getUsers())
      if (user->getBlock() != body)
        return std::nullopt;

  // What is carried on has the form that the next trip takes it to have.
  for (OpOperand &operand : body->getTerminator()->getOpOperands()) {
    const auto *sum = llvm::find_if(result.sums, [&](const auto &own) {
      return own.index == operand.getOperandNumber();
    });
    const Dependence *own = find(operand.get());
    if (sum == result.sums.end()
            ? own && &operand != yielded
            : !own || own->form != Form::Weighted ||
                  own->axes != known.at(sum->rescaling->getResult(0)).axes)
      return std::nullopt;
  }
  // Types with the range of f32 take weights of any size.
  if (result.headroom == std::numeric_limits<int>::max())
    result.positive.clear();
  return result;
}

std::optional<RunningMaximum> RunningMaximum::match(scf::ForOp loop,
                                                    BlockArgument argument) {
  return Matcher(loop, argument).run();
}
