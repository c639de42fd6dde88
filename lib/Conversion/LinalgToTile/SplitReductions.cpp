//===- SplitReductions.cpp - One long loop on many CTAs -------------------===//
//
// A grid of few points leaves most SMs idle, however long its loop is. So the
// loop is cut into parts, which are points of their own. Each stores its totals
// and counts itself in. The last to arrive combines all parts in their own
// order, and does whatever follows the loop.
//
//===----------------------------------------------------------------------===//

#include "Indices.h"
#include "Plan.h"
#include "Recurrence.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::fusion;
using tile::CombiningKind;

/// Whether parts of `state` can meet in memory, and be combined there.
static bool hasParts(Expr state) {
  auto isNibble = [](Expr part) { return tile::getBitWidth(part->type) == 4; };
  return state->kind != Kind::Fold && !isNibble(state) &&
         !(state->kind == Kind::Choice && isNibble(state->operands.back()));
}

/// The last loop of the body, if its trips may run in any order. Each part
/// repeats the loops before it, so those must be slight beside it.
static Loop *findLoop(Plan &plan) {
  SmallVector<Loop *> loops;
  for (Loop::Step &step : plan.body.steps)
    if (step.loop)
      loops.push_back(step.loop.get());
  if (loops.empty())
    return nullptr;
  Loop *last = loops.pop_back_val();
  bool isFree = !last->states.empty() && !last->begin && !last->end &&
                llvm::all_of(last->states, hasParts);
  auto isSlight = [&](Loop *loop) {
    return plan.tiling.rows && !(loop->axes & last->axes) &&
           llvm::none_of(loop->steps,
                         [](const Loop::Step &step) {
                           return step.kind == Loop::Step::Write;
                         }) &&
           llvm::all_of(loop->states, [](Expr state) {
             return state->kind == Kind::Reduce && state->depth == 1;
           });
  };
  return isFree && llvm::all_of(loops, isSlight) ? last : nullptr;
}

static int64_t countElements(const Plan &plan, Expr state) {
  int64_t count = 1;
  for (unsigned axis : listAxes(state->axes))
    count *= plan.tiling.sizes[axis];
  return count;
}

static unsigned addAxis(Plan &plan, Expr extent, int64_t size) {
  unsigned axis = plan.formulas.extents.size();
  plan.formulas.extents.push_back(extent);
  plan.tiling.sizes.push_back(size);
  return axis;
}

/// The number of parts, or null if one will do. `guess` is what the cost model
/// takes it to be.
static Expr chooseParts(Plan &plan, const Loop &loop, double &guess) {
  Pool &pool = plan.pool;
  const Machine &machine = plan.settings.machine;
  const Cost &cost = plan.cost;
  // Without MMAs, an SM needs several CTAs to hide the latency of memory.
  int64_t wanted =
      machine.multiprocessors.value * (plan.tiling.usesTensorCores ? 1 : 4);
  constexpr double leastParts = 4;
  if (cost.points * leastParts > machine.multiprocessors.value ||
      cost.work <= 0)
    return nullptr;

  // A part must outlast its meeting with the others, and read much more than it
  // hands over.
  double trips = 1, handed = 0;
  for (unsigned axis : listAxes(loop.axes))
    trips *= std::ceil(plan.guessExtent(axis) / plan.tiling.sizes[axis]);
  for (Expr state : loop.states)
    handed +=
        countElements(plan, state) * tile::getStorageBits(state->type) / 8.0;
  double most = std::min(2 * cost.serial / machine.launchLatency.value,
                         cost.bytes / (8 * handed)) /
                cost.points;
  auto shortest = int64_t(std::clamp(std::ceil(trips / most), 1.0, 1e9));
  guess = std::clamp(std::floor(trips / shortest), 1.0,
                     std::floor(wanted / cost.points));

  Expr allTrips = product(pool, countTiles(plan, listAxes(loop.axes)));
  Expr points = product(pool, countTiles(plan, listAxes(plan.tiling.grid)));
  if (getInteger(allTrips) && getInteger(points))
    return guess < leastParts ? nullptr : pool.index(guess);
  // One part may be all that a call wants, and must then cost next to nothing.
  bool hasAccumulator = llvm::any_of(
      loop.states, [](Expr state) { return state->kind == Kind::Dot; });
  if ((hasAccumulator && !getInteger(points)) ||
      ((hasAccumulator || getInteger(allTrips)) && guess < leastParts))
    return nullptr;
  return pool.make<arith::MaxSIOp>(
      {pool.make<arith::MinSIOp>({divide(pool, allTrips, pool.index(shortest)),
                                  divide(pool, pool.index(wanted), points)}),
       pool.index(1)});
}

static void takePart(Plan &plan, Loop &loop, Expr part, Expr parts) {
  Pool &pool = plan.pool;
  SmallVector<unsigned> axes = listAxes(loop.axes);
  Expr end = product(pool, countTiles(plan, axes));
  Expr length = divide(pool, sum(pool, {end, parts, pool.index(-1)}), parts);
  if (axes.size() == 1) {
    end = plan.formulas.extents[axes.front()];
    length =
        multiply(pool, length, pool.index(plan.tiling.sizes[axes.front()]));
  }
  loop.begin = multiply(pool, part, length);
  loop.end = pool.make<arith::MinSIOp>({sum(pool, {loop.begin, length}), end});
}

/// Replaces each reduction of `loop` by one over what the parts have stored.
static void combineParts(Plan &plan, const Loop &loop) {
  Pool &pool = plan.pool;
  Split &split = *plan.split;
  auto getPartial = [&](Expr state, unsigned number) {
    SmallVector<Expr> positions;
    for (unsigned axis : listAxes(state->axes | only(split.parts)))
      positions.push_back(pool.axis(axis, plan.formulas.extents[axis]));
    split.partials.emplace_back(state, number);
    return pool.get({Kind::Partial,
                     number ? state->operands.back()->type : state->type,
                     positions, int64_t(split.partials.size() - 1)});
  };
  auto mask = [&](Expr term, Expr identity) {
    return maskTerm(plan, term, only(split.parts), identity);
  };

  DenseMap<Expr, Expr> totals;
  for (Expr state : loop.states) {
    CombiningKind kind = state->kind == Kind::Dot ? CombiningKind::Add
                                                  : state->getCombiningKind();
    SmallVector<Expr> terms = {getPartial(state, 0)};
    if (state->kind == Kind::Running)
      totals[pool.result(state, 1, state->type)] = terms[0];
    // A part's sum is repaired as if all other parts had been its last trip.
    if (Expr repair = state->getRepair())
      terms[0] = pool.make<arith::MulFOp>(
          {terms[0], Rewriter(pool, [&](Expr old, Expr same) {
             return totals.lookup_or(old, same);
           })(repair)});
    terms[0] = mask(terms[0], getIdentity(pool, kind, state->type));
    bool isChoice = state->kind == Kind::Choice;
    if (isChoice)
      terms.push_back(mask(getPartial(state, 1), getNoPayload(pool, state)));
    totals[state] = pool.get({.kind = isChoice ? Kind::Choice : Kind::Reduce,
                              .type = state->type,
                              .operands = terms,
                              .number = int64_t(kind),
                              .attribute = state->attribute,
                              .bound = only(split.parts),
                              .source = state->source});
  }
  plan.formulas.rewrite(
      pool, [&](Expr old, Expr same) { return totals.lookup_or(old, same); });
}

void fusion::splitReductions(Plan &plan) {
  Loop *loop = findLoop(plan);
  double guess = 1;
  Expr parts = loop && plan.formulas.extents.size() + 2 <= kMaxAxes
                   ? chooseParts(plan, *loop, guess)
                   : nullptr;
  if (!parts)
    return;
  Pool &pool = plan.pool;
  Tiling &tiling = plan.tiling;

  // The parts are combined in tiles too.
  int64_t size = llvm::bit_ceil(uint64_t(
      getInteger(parts).value_or(plan.settings.machine.multiprocessors.value)));
  for (Expr state : loop->states)
    while (size > 1 && size * countElements(plan, state) >
                           plan.settings.machine.registersPerSM / 16)
      size /= 2;
  plan.split = Split{.part = addAxis(plan, parts, 1),
                     .parts = addAxis(plan, parts, size)};
  tiling.order.push_back(plan.split->part);
  tiling.order.insert(tiling.order.begin(), plan.split->parts);
  tiling.grid |= only(plan.split->part);
  tiling.classify(plan.split->parts, parts, /*isIndependent=*/false);
  takePart(plan, *loop, pool.origin(plan.split->part), parts);
  combineParts(plan, *loop);
  resumeAfter(plan, *loop);

  // A few short rows are grouped as if they were not split, since to cut their
  // passes apart would gain no more than the error of the model.
  const Machine &machine = plan.settings.machine;
  plan.cost.points *= guess;
  if (tiling.rows || plan.cost.cycles > 8 * machine.launchLatency.value)
    plan.cost.cycles = std::min(
        plan.cost.cycles, countCycles(machine, plan.cost, plan.cost.points) +
                              machine.launchLatency.value / 4.0);
}
