//===- ScheduleLoops.cpp - Roles, order and depths ------------------------===//
//
// Loops are solved from the inside out, since inner ones matter most. Each
// takes the shared memory that the others leave, and what is left in the end
// deepens the rings. Code outside pipelined loops keeps its order.
//
//===----------------------------------------------------------------------===//

#include "Accumulators.h"
#include "Alternation.h"
#include "Costs.h"
#include "Handoffs.h"
#include "LoopSolver.h"
#include "Rings.h"
#include "Roles.h"
#include "Turns.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Ranges.h"
#include "gpuc/Dialect/Tile/Rewrites.h"

#include "mlir/Analysis/Liveness.h"

namespace gpuc {
#define GEN_PASS_DEF_SCHEDULELOOPS
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using tile::Overlap;

/// In cycles of the ALU, for one iteration.
static constexpr int64_t mostGeneralArithmetic = 512;

namespace {

class LaunchScheduler {
public:
  LaunchScheduler(tile::LaunchOp launch, const Machine &machine)
      : launch(launch), machine(machine),
        overlap(tile::getPinnedOverlap(launch)) {}

  LogicalResult run();

private:
  bool hasIssuer() const { return machine.tensorMemoryColumns > 0; }
  void chooseInstances();
  LogicalResult chooseRoles();
  void chooseTurns();
  /// Returns whether the assistant got work.
  bool divideLoop(scf::ForOp loop, bool isPinned);
  LoopResources getResources(scf::ForOp loop, unsigned roles);
  llvm::Expected<NamedAttrList> pipeline(Operation *op, int64_t arithmetic);
  void widenBusyChannels(scf::ForOp loop);
  void settleDepths(scf::ForOp loop);
  Attribute scheduleLoop(Operation *loop);

  tile::LaunchOp launch;
  const Machine &machine;
  std::optional<Overlap> overlap;
  /// Of the compute role.
  unsigned instances = 1;
  /// The roles that hold tiles.
  unsigned holders = 1;
  /// The warpgroups that take the trips of some loops in turn.
  unsigned turns = 1;
  std::optional<RingBudget> rings;
  std::optional<Liveness> liveness;
  /// The registers for tiles, by the sets of warps that hold some.
  llvm::SmallDenseMap<unsigned, unsigned> budgets;
};

} // namespace

/// Adds the ops that a trip of a loop may run, but for those of inner loops.
static void listTripOps(Operation *parent, SmallVectorImpl<Operation *> &ops) {
  for (Region &region : parent->getRegions()) {
    for (Operation &op : region.getOps()) {
      if (!isSharedControlFlow(&op))
        ops.push_back(&op);
      else if (!isa<LoopLikeOpInterface>(op))
        listTripOps(&op, ops);
    }
  }
}

/// The loops that have copies or MMAs of their own, innermost first.
static SmallVector<Operation *> findLoops(tile::LaunchOp launch) {
  SmallVector<Operation *> loops;
  launch.walk([&](LoopLikeOpInterface loop) {
    SmallVector<Operation *> ops;
    listTripOps(loop, ops);
    if (!llvm::all_of(ops, isSynchronous) && !loop->hasAttr(pipe::kStreamAttr))
      loops.push_back(loop);
  });
  return loops;
}

/// Gives the ops that have no role yet their stream's, or the compute role.
/// Control flow belongs to all the roles that have ops in it.
static void assignRoles(Region &region) {
  for (Operation &op : region.getOps()) {
    if (op.hasAttr(pipe::kRoleAttr) || isFree(&op))
      continue;
    if (isSharedControlFlow(&op)) {
      llvm::for_each(op.getRegions(), assignRoles);
      continue;
    }
    std::optional<unsigned> stream = pipe::getMark(&op, pipe::kStreamAttr);
    if (!op.hasTrait<OpTrait::IsTerminator>())
      pipe::setMark(&op, pipe::kRoleAttr,
                    stream ? getStreamRole(*stream) : kComputeRole);
  }
}

LoopResources LaunchScheduler::getResources(scf::ForOp loop, unsigned roles) {
  // Tiles that outlive an iteration untouched take registers all the time.
  DenseSet<Value> outside;
  for (Operation *op = loop; op != launch; op = op->getParentOp())
    for (Value value :
         liveness->getLiveness(op->getBlock())->currentlyLiveValues(op))
      if (tile::isInRegisters(value.getType()) && value.getDefiningOp() != op &&
          !tile::isSplat(value.getDefiningOp()) &&
          (!liveness->isDeadAfter(value, op) ||
           (op == loop && liveness->getLiveIn(loop.getBody()).contains(value))))
        outside.insert(value);

  auto [budget, isNew] = budgets.try_emplace(roles * instances * turns);
  if (isNew)
    budget->second = chooseBudget(launch, machine, budget->first).tiles;
  SmallVector<int64_t, 2> left(roles, budget->second);
  for (Value value : outside) {
    Operation *source = value.getDefiningOp();
    left[source && pipe::getMark(source, pipe::kRoleAttr) == kAssistantRole] -=
        tile::countRegisters(value.getType());
  }
  LoopResources resources{.warps = *launch.getTileWarps(),
                          .spareBytes =
                              rings->shared.getSpareBytes(*loop.getBody())};
  for (int64_t registers : left)
    resources.registers.push_back(std::max<int64_t>(registers, 0));
  if (auto withheld =
          launch->getAttrOfType<DenseI64ArrayAttr>(tile::kWithheldAttr);
      withheld && withheld.size() == 2)
    resources.withheld =
        std::clamp<int64_t>(withheld[launch.getFallback()], 0, 255);
  return resources;
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

void LaunchScheduler::chooseInstances() {
  // Two accumulators in tensor memory do as much.
  if (overlap != Overlap::Interleaved || hasIssuer())
    return;
  std::optional<StringRef> obstacle = findInterleavingObstacle(launch);
  if (!obstacle && !RingBudget(launch, machine, /*mayShare=*/false).fits())
    obstacle = "its buffers have to share memory";
  if (!obstacle && holders > 1)
    obstacle = "an op is pinned to role 1";
  if (obstacle)
    tile::recordFallback(&launch.getBody()->front(),
                         "warpgroups do not interleave: " + *obstacle);
  else
    instances = 2;
}

bool LaunchScheduler::divideLoop(scf::ForOp loop, bool isPinned) {
  auto graph = llvm::expectedToOptional(LoopGraph::create(loop, machine));
  if (!graph)
    return false;
  // One role needs the sum of its nodes. Hand-offs have to beat that clearly.
  std::optional<int64_t> beat;
  if (!isPinned) {
    int64_t alone = 0;
    for (const schedule::Node &node : graph->getProblem(1).nodes)
      alone += node.stream ? 0 : node.issue;
    beat = alone * 4 / 5;
  }
  auto result = llvm::expectedToOptional(
      solveLoop(*graph, getResources(loop, 2), overlap, beat));
  if (!result)
    return false;

  const std::vector<unsigned> &roles = result->solution.schedule.role;
  for (auto [node, role] : llvm::zip(graph->getNodes(), roles))
    for (Operation *op : node)
      pipe::setMark(op, pipe::kRoleAttr, role);
  return llvm::is_contained(roles, kAssistantRole);
}

/// A lone warpgroup has no other to hide its latencies, and leaves the
/// registers for an assistant. With more, only a pin asks for one.
LogicalResult LaunchScheduler::chooseRoles() {
  bool isPinned = holders > 1;
  if (isPinned && *launch.getTileWarps() > 2 * warpsPerGroup)
    return emitError(launch.getLoc(),
                     "role 1 needs tiles that span at most two warpgroups");
  SmallVector<Operation *> loops = findLoops(launch);
  if (isPinned ||
      (*launch.getTileWarps() == warpsPerGroup && instances == 1 && !overlap &&
       !hasIssuer() && !launch.getFallback() && !loops.empty())) {
    if (failed(bindOpsToRoles(launch)))
      return failure();
    rings.emplace(launch, machine);
    liveness.emplace(launch);
    for (Operation *op : loops)
      if (auto loop = dyn_cast<scf::ForOp>(op);
          loop && (isPinned || !loop->hasAttr(tile::kShortAttr)) &&
          divideLoop(loop, isPinned))
        holders = 2;
  }
  if (holders == 1)
    chooseTurns();
  assignRoles(launch.getRegion());
  if (holders > 1)
    insertHandoffs(launch);
  return success();
}

/// A second warpgroup takes every other trip of the loops in which one alone
/// would be busy for more than half of the tensor cores' time.
void LaunchScheduler::chooseTurns() {
  if (!hasIssuer() || *launch.getTileWarps() != warpsPerGroup ||
      (overlap ? overlap != Overlap::Alternating : launch.getFallback()))
    return;
  for (Operation *op : findLoops(launch)) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || loop->hasAttr(tile::kShortAttr) || !canAlternate(loop))
      continue;
    auto graph = llvm::expectedToOptional(LoopGraph::create(loop, machine));
    if (!graph)
      continue;
    int64_t arithmetic = 0, tensor = 0;
    for (const Node &node : graph->getNodes()) {
      Cost cost = estimateCost(node, machine);
      tensor += cost.tensor;
      arithmetic += node.front()->hasAttr(pipe::kStreamAttr) ? 0 : cost.issue;
    }
    if (tensor == 0 || arithmetic <= (overlap ? 0 : tensor / 2) ||
        !RingBudget(launch, machine).shared.hasRoomFor(countCarriedBytes(loop)))
      continue;
    carryThroughRings(loop);
    loop->setAttr(pipe::kInTurnAttr, UnitAttr::get(loop.getContext()));
    turns = 2;
  }
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

/// A channel that an iteration uses several times gets a slot for each, if that
/// leaves most memory to the others.
void LaunchScheduler::widenBusyChannels(scf::ForOp loop) {
  llvm::SmallMapVector<Value, unsigned, 4> uses;
  for (auto acquire : loop.getOps<pipe::AcquireOp>())
    ++uses[acquire.getChannel()];
  for (auto [value, count] : uses)
    if (auto channel = value.getDefiningOp<pipe::ChannelOp>();
        count > 1 && !channel->hasAttr(kPinnedAttr) &&
        int64_t{2} * (count - 1) * channel.getSlotBytes() <=
            rings->shared.getSpareBytes(*loop.getBody()))
      (void)rings->shared.reserve({{channel, count}});
}

/// Gives the rings of `loop` a slot for each stage, as far as there is room.
/// Those that two roles use in turn get one or two.
void LaunchScheduler::settleDepths(scf::ForOp loop) {
  rings->tensor.deepen(loop, pipe::kMaxStages);
  if (loop->hasAttr(pipe::kInTurnAttr)) {
    rings->shared.deepen(loop, 2);
    for (pipe::ChannelOp channel : findAlternatingChannels(loop))
      channel->setAttr(kPinnedAttr, UnitAttr::get(loop.getContext()));
  }
  rings->shared.deepen(loop, pipe::kMaxStages);
}

/// Leaves a free number of the order on both sides of each node.
static void markOrder(const LoopGraph &graph, const LoopSchedule &result) {
  auto order = llvm::to_vector(llvm::seq<unsigned>(graph.getNodes().size()));
  auto rank = [&](unsigned node) {
    return std::tuple(result.places[node].phase,
                      -result.solution.schedule.start[node], node);
  };
  llvm::sort(order, [&](unsigned a, unsigned b) { return rank(a) < rank(b); });
  for (auto [position, node] : llvm::enumerate(order)) {
    for (Operation *op : graph.getNodes()[node]) {
      pipe::setMark(op, pipe::kStageAttr, result.places[node].stage);
      pipe::setMark(op, pipe::kOrderAttr, 2 * position + 1);
    }
  }
}

/// Whether a steady state would run at most once. LLVM then dissolves it, and
/// ptxas serialises MMAs whose accumulators start as copies of one value.
static bool hasFewTrips(tile::LaunchOp launch, scf::ForOp loop) {
  tile::Ranges ranges;
  launch.walk<WalkOrder::PreOrder>([&](Operation *op) { ranges.visit(op); });
  std::optional<APInt> step = loop.getConstantStep();
  return step && !ranges.get(loop.getInductionVar())
                      .isSizeLargerThan(2 * step->getLimitedValue(UINT32_MAX));
}

llvm::Expected<NamedAttrList> LaunchScheduler::pipeline(Operation *op,
                                                        int64_t arithmetic) {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return llvm::createStringError(
        "its number of trips is not known before it ends");
  if (overlap == Overlap::Serial)
    return llvm::createStringError("the launch is pinned to be serial");
  // A prologue repeats the body's arithmetic, and so ptxas's time for it.
  if (!overlap && loop->hasAttr(tile::kShortAttr))
    return llvm::createStringError("it only runs where a mask has its edge");
  bool isKeptSmall =
      !overlap && launch.getFallback() && arithmetic > mostGeneralArithmetic;
  if (isKeptSmall && !hasIssuer())
    return llvm::createStringError("the general variant is kept small");
  llvm::Expected<LoopGraph> graph = LoopGraph::create(loop, machine);
  if (!graph)
    return graph.takeError();
  widenBusyChannels(loop);
  if (hasIssuer())
    settleDepths(loop);
  LoopResources resources = getResources(loop, holders);
  resources.turns = loop->hasAttr(pipe::kInTurnAttr) ? turns : 1;
  resources.keepsTripsWhole = isKeptSmall || resources.turns > 1 ||
                              (!hasIssuer() && hasFewTrips(launch, loop));
  llvm::Expected<LoopSchedule> result = solveLoop(*graph, resources, overlap);
  if (!result)
    return result.takeError();

  const schedule::Schedule &schedule = result->solution.schedule;
  SmallVector<std::pair<pipe::ChannelOp, unsigned>> depths;
  for (auto [node, depth] : llvm::zip(graph->getNodes(), schedule.depth))
    if (auto acquire = dyn_cast<pipe::AcquireOp>(node.front());
        acquire && depth > 0)
      depths.emplace_back(acquire.getChannel().getDefiningOp<pipe::ChannelOp>(),
                          depth);
  if (failed(rings->shared.reserve(depths)))
    return llvm::createStringError(
        "shared memory has no room for the depths that its schedule needs");

  markOrder(*graph, *result);
  if (result->copies > 1)
    takeTurns(*graph, result->problem, schedule, result->copies);
  return result->describe(*graph);
}

/// Returns the loop's entry in the report.
Attribute LaunchScheduler::scheduleLoop(Operation *loop) {
  SmallVector<Operation *> ops;
  listTripOps(loop, ops);
  // Reading its operands can hold up a role that only issues MMAs.
  int64_t tensorCycles = 0, issuerCycles = 0;
  for (Operation *op : ops) {
    tensorCycles += countTensorCycles(op, machine);
    issuerCycles += isIssuerOp(op) ? estimateCost(op, machine).tensor : 0;
  }
  llvm::erase_if(ops, [](Operation *op) {
    return pipe::getMark(op, pipe::kRoleAttr) != kComputeRole;
  });
  Cost cost = estimateCost(ops, machine);

  Builder b(launch);
  NamedAttrList entry;
  if (llvm::Error error = pipeline(loop, cost.alu).moveInto(entry)) {
    entry.append("schedule", b.getStringAttr("sequential"));
    entry.append("reason", b.getStringAttr(llvm::toString(std::move(error))));
    entry.append("interval",
                 b.getI64IntegerAttr(cost.issue + cost.tensor + issuerCycles));
    loop->removeAttr(pipe::kInTurnAttr);
  }
  int64_t trips = 1;
  if (loop->hasAttr(pipe::kInTurnAttr)) {
    trips = turns;
    entry.append("trips_in_turn", b.getI64IntegerAttr(trips));
    for (pipe::ChannelOp channel :
         findAlternatingChannels(cast<scf::ForOp>(loop)))
      channel->setAttr(pipe::kInTurnAttr, b.getUnitAttr());
  }
  int64_t nesting = 0;
  for (Operation *op = loop; (op = op->getParentOfType<LoopLikeOpInterface>());)
    ++nesting;
  entry.append("location", LocationAttr(loop->getLoc()));
  entry.append("nesting", b.getI64IntegerAttr(nesting));
  if (loop->hasAttr(tile::kShortAttr))
    entry.append("short", b.getBoolAttr(true));
  entry.append("tensor_cycles", b.getI64IntegerAttr(trips * tensorCycles));
  entry.append("busiest_unit_cycles",
               b.getI64IntegerAttr(
                   trips * std::max({tensorCycles, issuerCycles, cost.alu,
                                     cost.special, cost.shared})));
  return entry.getDictionary(launch.getContext());
}

LogicalResult LaunchScheduler::run() {
  launch.walk([&](Operation *op) {
    if (pipe::getMark(op, tile::kRoleAttr) == kAssistantRole && !isFree(op))
      holders = 2;
  });
  // Operands are padded further than for wgmma, for which a pin may be meant.
  if (hasIssuer())
    lowerPinnedDepths(launch, machine);
  chooseInstances();
  if (failed(chooseRoles()))
    return failure();

  // A token between buffers would be taken by whichever instance came first.
  bool mayShare = instances == 1;
  rings.emplace(launch, machine, mayShare);
  if (failed(rings->check()))
    return failure();
  SmallVector<Operation *> loops = findLoops(launch);
  if (!loops.empty())
    liveness.emplace(launch);
  auto reports = llvm::map_to_vector(
      loops, [&](Operation *loop) { return scheduleLoop(loop); });
  if (failed(placeRings(launch, machine, mayShare)))
    return failure();
  openTurns(launch, *launch.getTileWarps() / warpsPerGroup);

  Builder b(launch);
  NamedAttrList report(
      launch->getAttrOfType<DictionaryAttr>(pipe::kReportAttr));
  Attribute fallbacks = launch->removeAttr(tile::kFallbacksAttr);
  report.set("variant",
             b.getStringAttr(launch.getFallback() ? "general" : "fast"));
  report.set("fallbacks", fallbacks ? fallbacks : b.getArrayAttr({}));
  if (Attribute rewrites = launch->removeAttr(tile::kRewritesAttr))
    report.set("rewrites", rewrites);
  report.set("loops", b.getArrayAttr(reports));
  report.set("rings", describeRings(launch));
  report.set("roles", createRoles(launch, machine, instances));
  if (instances > 1)
    report.set("points_in_flight", b.getI64IntegerAttr(instances));
  launch->setAttr(pipe::kReportAttr, report.getDictionary(b.getContext()));
  return success();
}

namespace {
struct ScheduleLoops : gpuc::impl::ScheduleLoopsBase<ScheduleLoops> {
  LogicalResult initialize(MLIRContext *context) override {
    rememberSolutions(context);
    return success();
  }

  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      if (!launch.getTileWarps() || !launch.getOps<pipe::RoleOp>().empty())
        continue;
      const Machine *machine = tile::getMachine(launch);
      if (!machine || failed(LaunchScheduler(launch, *machine).run()))
        return signalPassFailure();
    }
  }
};
} // namespace
