//===- Chains.cpp - Accumulators that stay in place -----------------------===//

#include "gpuc/Dialect/Tile/Chains.h"

#include "gpuc/Layout/Distribution.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;
using Step = Chain::Step;
using Steps = std::vector<Step>;

static bool hasRescale(const Step &step) {
  return step.rescale || step.rescalesInside();
}

bool Step::rescalesInside() const {
  return llvm::any_of(regions, [](const Steps &steps) {
    return llvm::any_of(steps, hasRescale);
  });
}

bool Chain::rescales() const { return llvm::any_of(steps, hasRescale); }

static void walk(const Steps &steps, function_ref<void(const Step &)> visit) {
  for (const Step &step : steps) {
    visit(step);
    for (const Steps &inner : step.regions)
      walk(inner, visit);
  }
}

void Chain::walk(function_ref<void(const Step &)> visit) const {
  ::walk(steps, visit);
}

Operation *Chain::getReader() const {
  Operation *last = steps.back().op, *reader = nullptr;
  for (Operation *user : getResult().getUsers()) {
    user = last->getBlock()->findAncestorOpInBlock(*user);
    if (!reader || user->isBeforeInBlock(reader))
      reader = user;
  }
  return reader ? reader : last;
}

bool Chain::isOnlyStored() const {
  SetVector<Operation *> users;
  users.insert_range(getResult().getUsers());
  unsigned stores = 0;
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *op = users[next];
    if (op->getBlock() != getResult().getParentBlock() ||
        !(isa<StoreOp>(op) || op->hasTrait<OpTrait::Elementwise>()))
      return false;
    stores += isa<StoreOp>(op);
    users.insert_range(op->getUsers());
  }
  return stores == 1 && isa<scf::ForOp>(steps.back().op);
}

Value tile::getRowFactors(Operation *rescale, Value accumulator) {
  if (!isa<arith::MulFOp>(rescale))
    return {};
  Value other = rescale->getOperand(rescale->getOperand(0) == accumulator);
  if (isSplat(other.getDefiningOp()))
    return other;
  auto broadcast = other.getDefiningOp<BroadcastOp>();
  if (!broadcast || broadcast.getDims() != ArrayRef<int64_t>{1})
    return {};
  const Layout *rows = getLayout(broadcast.getSource().getType());
  return !rows || *rows == dropAxes(*getLayout(other.getType()), {1})
             ? broadcast.getSource()
             : Value();
}

namespace {
class ChainFinder {
public:
  explicit ChainFinder(function_ref<bool(MmaOp)> isEligible)
      : isEligible(isEligible) {}

  /// The step that takes the accumulator through `use`.
  std::optional<Step> enter(OpOperand &use, bool isInLoop);
  /// Adds the steps that `value` goes on to in its block.
  void extend(Steps &steps, Value value, bool isInLoop);

private:
  /// The steps from `use` to the end of its block, which must yield the
  /// accumulator as operand `index`.
  std::optional<Steps> traverse(OpOperand &use, bool isInLoop, unsigned &index);
  std::optional<Step> enterBranch(Value value, bool isInLoop);

  function_ref<bool(MmaOp)> isEligible;
};
} // namespace

std::optional<Step> ChainFinder::enter(OpOperand &use, bool isInLoop) {
  Operation *op = use.getOwner();
  if (auto mma = dyn_cast<MmaOp>(op))
    return &use == &mma.getAccMutable() && isEligible(mma)
               ? std::optional(Step{op})
               : std::nullopt;

  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    BlockArgument carried = loop.getTiedLoopRegionIterArg(&use);
    if (!carried)
      return std::nullopt;
    Steps body;
    extend(body, carried, /*isInLoop=*/true);
    OpOperand *yielded = loop.getTiedLoopYieldedValue(carried);
    if (body.empty() || yielded->get() != body.back().getResult() ||
        !yielded->get().hasOneUse())
      return std::nullopt;
    return Step{op, nullptr, yielded->getOperandNumber(), {std::move(body)}};
  }

  if (!isInLoop || !getRowFactors(op, use.get()) || !op->hasOneUse() ||
      op->user_begin()->getBlock() != op->getBlock())
    return std::nullopt;
  std::optional<Step> step = enter(*op->use_begin(), isInLoop);
  if (!step || hasRescale(*step))
    return std::nullopt;
  step->rescale = op;
  return step;
}

std::optional<Steps> ChainFinder::traverse(OpOperand &use, bool isInLoop,
                                           unsigned &index) {
  Steps steps;
  OpOperand *end = &use;
  if (std::optional<Step> first = enter(use, isInLoop)) {
    steps.push_back(std::move(*first));
    extend(steps, steps.back().getResult(), isInLoop);
    if (!steps.back().getResult().hasOneUse())
      return std::nullopt;
    end = &*steps.back().getResult().use_begin();
  }
  if (end->getOwner() != use.getOwner()->getBlock()->getTerminator())
    return std::nullopt;
  index = end->getOperandNumber();
  return steps;
}

/// Each side of the branch has one of the two uses of `value`.
std::optional<Step> ChainFinder::enterBranch(Value value, bool isInLoop) {
  auto branch = dyn_cast<scf::IfOp>(value.user_begin()->getParentOp());
  if (!branch || branch->getBlock() != value.getParentBlock())
    return std::nullopt;
  Step step{branch, nullptr, 0, {{}, {}}};
  std::array<std::optional<unsigned>, 2> indices;
  for (OpOperand &use : value.getUses()) {
    if (use.getOwner()->getParentOp() != branch)
      return std::nullopt;
    unsigned side = use.getOwner()->getParentRegion()->getRegionNumber();
    std::optional<Steps> steps = traverse(use, isInLoop, step.index);
    if (!steps)
      return std::nullopt;
    step.regions[side] = std::move(*steps);
    indices[side] = step.index;
  }
  if (indices[0] != indices[1] ||
      llvm::all_of(step.regions, std::mem_fn(&Steps::empty)))
    return std::nullopt;
  return step;
}

void ChainFinder::extend(Steps &steps, Value value, bool isInLoop) {
  while (true) {
    std::optional<Step> step;
    if (value.hasNUses(2))
      step = enterBranch(value, isInLoop);
    else if (value.hasOneUse() &&
             value.user_begin()->getBlock() == value.getParentBlock())
      step = enter(*value.use_begin(), isInLoop);
    if (!step)
      return;
    value = step->getResult();
    steps.push_back(std::move(*step));
  }
}

SmallVector<Chain, 0> tile::findChains(LaunchOp launch,
                                       function_ref<bool(MmaOp)> isEligible) {
  ChainFinder finder(isEligible);
  SmallVector<Chain, 0> chains;
  DenseSet<Value> taken;
  launch.walk<WalkOrder::PreOrder>([&](Operation *op) {
    // A point must not leave its accumulator to the next.
    if (!isa<MmaOp, scf::ForOp>(op) || op->hasAttr(kIndependentAttr))
      return;
    for (OpOperand &use : op->getOpOperands()) {
      std::optional<Step> first = finder.enter(use, /*isInLoop=*/false);
      if (!first || taken.contains(first->getResult()))
        continue;
      Chain &chain = chains.emplace_back(Chain{&use, {std::move(*first)}});
      finder.extend(chain.steps, chain.getResult(), /*isInLoop=*/false);
      chain.walk([&](const Step &step) { taken.insert(step.getResult()); });
    }
  });
  return chains;
}
