//===- Cost.cpp - What a launch is expected to take -----------------------===//
//
// The model only has to rank ways of computing the same tensors. An array comes
// from memory once, however often it is loaded; loads and MMAs overlap; and
// work that is repeated is counted each time.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;

namespace {

class Estimate {
public:
  explicit Estimate(const Plan &plan)
      : plan(plan), machine(plan.settings.machine) {}
  Cost run();

private:
  double countTiles(AxisSet axes) const;
  double countElements(AxisSet axes) const;
  void addAccess(Expr place, double times);
  void addWork(Expr expr, double times);
  void addLoop(const Loop &loop, double times);

  const Plan &plan;
  const Machine &machine;
  llvm::MapVector<TensorId, double> touched;
  double movedBytes = 0, mmaCycles = 0, operations = 0;
  bool hasExponentials = false;
};

} // namespace

bool fusion::isSpecialFunction(Expr expr) {
  return expr->is<arith::DivFOp>() ||
         (expr->name && isa<math::MathDialect>(expr->name->getDialect()) &&
          !expr->is<math::AbsFOp, math::FmaOp, math::IsNaNOp>());
}

double Estimate::countTiles(AxisSet axes) const {
  double count = 1;
  for (unsigned axis : listAxes(axes))
    count *= std::ceil(plan.guessExtent(axis) / plan.tiling.sizes[axis]);
  return count;
}

/// In an average tile, without its padding.
double Estimate::countElements(AxisSet axes) const {
  double count = 1;
  for (unsigned axis : listAxes(axes & plan.tiling.tiled))
    count *= plan.guessExtent(axis) / std::max(1.0, countTiles(only(axis)));
  return count;
}

void Estimate::addAccess(Expr place, double times) {
  // What an element that is alone in its sector moves.
  constexpr double sectorBytes = 32;
  const Access &access = plan.getAccess(place);
  double count = times * countElements(place->axes),
         bytes = tile::getStorageBits(place->type) / 8.0;
  touched[place->number] += count * bytes;
  std::optional<unsigned> contiguous = getContiguousAxis(plan.pool, place);
  bool isCoalesced = contiguous && (plan.tiling.tiled & only(*contiguous));
  movedBytes += count * (isCoalesced ? bytes : sectorBytes);
  if (access.form == Access::Scattered)
    movedBytes += count * sectorBytes / 4;
}

void Estimate::addWork(Expr expr, double times) {
  if (expr->kind == Kind::Load)
    return addAccess(expr, times);
  double count = times * countElements(expr->axes | expr->bound);
  if (expr->kind == Kind::Dot && suitsTensorCores(expr)) {
    // In a chain, nothing hides a right operand's way through the registers.
    Expr right = expr->operands[!plan.tiling.getMmaAxes(expr)->isSwapped];
    if (plan.tiling.isChain && right->kind != Kind::Load)
      operations +=
          times * countElements(right->axes) * machine.sharedLatency.value;
    unsigned bits = std::max(tile::getStorageBits(expr->operands[0]->type),
                             tile::getStorageBits(expr->operands[1]->type));
    mmaCycles += 2 * count * bits / 16 / machine.mmaFlopsPerCycle16.value;
    return;
  }
  hasExponentials |= expr->is<math::ExpOp, math::Exp2Op>();
  operations += isSpecialFunction(expr) ? count * machine.fmaPerCycle.value /
                                              machine.sfuPerCycle.value
                                        : count;
}

void Estimate::addLoop(const Loop &loop, double times) {
  times *= countTiles(loop.axes) / (loop.begin || loop.end ? 2 : 1);
  for (const Loop::Step &step : loop.steps) {
    if (step.kind == Loop::Step::Run)
      addLoop(*step.loop, times);
    else if (step.kind == Loop::Step::Write)
      addAccess(plan.formulas.stores[step.store].place, times);
    else
      addWork(step.expr, times);
  }
}

Cost Estimate::run() {
  Cost cost{.points = countTiles(plan.tiling.grid)};
  addLoop(plan.body, cost.points);
  cost.mmaCycles = mmaCycles;
  for (auto [tensor, bytes] : touched)
    cost.bytes += std::min(bytes, plan.graph.guessBytes(tensor));

  // Beside asynchronous MMAs, about half of the other work is hidden.
  double others = operations / machine.fmaPerCycle.value /
                  (plan.tiling.usesTensorCores ? 2 : 1);
  double onChip =
      std::max(mmaCycles, movedBytes / machine.sharedBytesPerCycle.value) +
      others;
  cost.work = cost.bytes / machine.memoryBytesPerCycle.value +
              onChip / machine.multiprocessors.value;
  cost.serial = onChip + 2 * cost.bytes / machine.sharedBytesPerCycle.value;
  // A grid of unknown size is taken to be large enough. So is that of weights
  // that stay on chip, whose size would otherwise grow with the square.
  bool isOpen =
      plan.hasDynamicGrid() || (plan.tiling.isChain && hasExponentials);
  cost.cycles = countCycles(machine, cost, isOpen ? HUGE_VAL : cost.points);
  return cost;
}

Cost fusion::estimateCost(const Plan &plan) { return Estimate(plan).run(); }

/// A short grid leaves SMs idle. That counts in full only in a long launch,
/// since a small problem is bound by latencies whichever way it is cut.
double fusion::countCycles(const Machine &machine, const Cost &cost,
                           double points) {
  constexpr double tolerance = 16;
  double each = cost.serial / std::max(1.0, points),
         start = machine.launchLatency.value;
  return start +
         std::max({cost.work, each / tolerance, each - tolerance * start});
}
