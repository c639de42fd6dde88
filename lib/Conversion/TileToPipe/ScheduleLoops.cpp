//===- ScheduleLoops.cpp - Roles, order and depths ------------------------===//
//
// Blocks are solved from the inside out, since inner loops matter most. Each
// takes the roles that its streams already have, and the shared memory that the
// other blocks leave. What is left in the end deepens the rings.
//
//===----------------------------------------------------------------------===//

#include "BlockGraph.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Schedule/Solver.h"
#include "gpuc/Target/Registers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

namespace gpuc {
#define GEN_PASS_DEF_SCHEDULELOOPS
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using schedule::Solution;

/// Deeper rings hide no more of the latency of memory.
static constexpr unsigned maxDepth = 8;

/// What Z3 may spend on one loop, which comes to about a second, and on a block
/// whose order is fixed.
static constexpr uint64_t loopBudget = 2'000'000, blockBudget = 100'000;

namespace {

class LaunchScheduler {
public:
  LaunchScheduler(tile::LaunchOp launch, const Machine &machine);

  LogicalResult run();

private:
  LogicalResult scheduleBlock(Block &block);
  llvm::Expected<Solution> solve(schedule::Problem problem,
                                 const BlockGraph &graph, Block &block);
  void pipeline(Block &block, const BlockGraph &graph,
                const Solution &solution);
  void deepenRings();
  void createRoles();
  int64_t countSharedBytes();
  void report(Block &block, ArrayRef<NamedAttribute> fields);

  tile::LaunchOp launch;
  const Machine &machine;
  RegisterBudget budget;
  /// On offer: one that spans the register layouts, and a warp for each stream.
  std::vector<schedule::Role> roles;
  /// The role of each stream that has been given one.
  llvm::SmallMapVector<unsigned, unsigned, 2> streamRoles;
  SmallVector<Attribute> loopReports;
};

constexpr unsigned computeRole = 0;

} // namespace

/// Threads that copy get the registers they need, if the tiles can spare them.
static RegisterBudget chooseBudget(tile::LaunchOp launch,
                                   const Machine &machine) {
  bool threadsCopy = false;
  unsigned needed = 0;
  launch.walk([&](Operation *op) {
    threadsCopy |= isa<pipe::FetchOp, pipe::FlushOp>(op);
    needed =
        std::max(needed, llvm::sum_of(llvm::map_range(op->getResultTypes(),
                                                      tile::countRegisters),
                                      0U));
  });
  unsigned groups = *launch.getTileWarps() / warpsPerGroup;
  RegisterBudget budget = splitRegisters(machine, groups, threadsCopy);
  return needed <= budget.tiles ? budget : splitRegisters(machine, groups);
}

LaunchScheduler::LaunchScheduler(tile::LaunchOp launch, const Machine &machine)
    : launch(launch), machine(machine), budget(chooseBudget(launch, machine)) {
  roles.push_back({"compute", *launch.getTileWarps(), budget.tiles});
  llvm::SmallDenseSet<unsigned> streams;
  launch.walk([&](Operation *op) {
    if (auto stream = pipe::getMark(op, pipe::kStreamAttr);
        stream && streams.insert(*stream).second)
      roles.push_back({"helper", 1, 0});
  });
}

int64_t LaunchScheduler::countSharedBytes() {
  int64_t bytes = pipe::getMark(launch, pipe::kScratchBytesAttr).value_or(0);
  for (auto channel : launch.getOps<pipe::ChannelOp>())
    bytes += channel.getDepth() * channel.getSlotBytes();
  return bytes;
}

/// Control flow belongs to all the roles that have ops in it.
static void assignRole(ArrayRef<Operation *> ops, unsigned role) {
  for (Operation *op : ops)
    if (!isa<RegionBranchOpInterface>(op))
      pipe::setMark(op, pipe::kRoleAttr, role);
}

/// The registers of the tiles that stay live throughout a block.
static unsigned countLiveIn(Block &block) {
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(*block.getParent(), inputs);
  unsigned registers = 0;
  for (Value input : inputs)
    if (!tile::isSplat(input.getDefiningOp()))
      registers += tile::countRegisters(input.getType());
  return registers;
}

llvm::Expected<Solution> LaunchScheduler::solve(schedule::Problem problem,
                                                const BlockGraph &graph,
                                                Block &block) {
  problem.roles = roles;
  problem.roles[computeRole].registers -=
      std::min(budget.tiles, countLiveIn(block));
  problem.sharedBytes = machine.sharedBytesPerCTA - countSharedBytes();
  for (schedule::Node &node : problem.nodes) {
    // Its one slot is already counted.
    problem.sharedBytes += node.bufferBytes;
    if (!node.stream)
      node.roles = {computeRole};
    else if (streamRoles.contains(*node.stream))
      node.roles = {streamRoles[*node.stream]};
    else
      for (unsigned role : llvm::seq<unsigned>(computeRole + 1, roles.size()))
        if (!llvm::is_contained(llvm::make_second_range(streamRoles), role))
          node.roles.push_back(role);
  }

  llvm::Expected<Solution> solution = schedule::solve(
      problem, {problem.maxStages > 1 ? loopBudget : blockBudget});
  if (!solution)
    return solution;
  for (auto [node, ops, role] :
       llvm::zip(problem.nodes, graph.getNodes(), solution->schedule.role)) {
    if (node.stream)
      streamRoles[*node.stream] = role;
    assignRole(ops, role);
  }
  return solution;
}

void LaunchScheduler::report(Block &block, ArrayRef<NamedAttribute> fields) {
  NamedAttrList entry(fields);
  entry.append("location", LocationAttr(block.getParentOp()->getLoc()));
  loopReports.push_back(entry.getDictionary(launch.getContext()));
}

static StringRef getName(Solution::Quality quality) {
  switch (quality) {
  case Solution::Quality::Optimal:
    return "optimal";
  case Solution::Quality::Feasible:
    return "feasible";
  case Solution::Quality::Fallback:
    return "fallback";
  }
  llvm_unreachable("unknown quality");
}

/// Moves the point at which the compute role's loop starts over, which changes
/// no order in time. ptxas serialises all MMAs if one whose result is read is
/// in flight there. Fails if every point has one.
static LogicalResult chooseBackEdge(const BlockGraph &graph,
                                    schedule::Schedule &schedule) {
  auto nodes = llvm::filter_to_vector(
      llvm::seq<unsigned>(schedule.start.size()),
      [&](unsigned node) { return schedule.role[node] == computeRole; });
  std::optional<schedule::Schedule> best;
  unsigned fewestStages = pipe::kMaxStages + 1;
  for (unsigned first : nodes) {
    schedule::Schedule shifted = schedule;
    for (unsigned node : nodes)
      shifted.start[node] +=
          schedule.interval - schedule.start[first] % schedule.interval;
    auto stages = llvm::map_to_vector(
        nodes, [&](unsigned node) { return shifted.stage(node); });
    unsigned count =
        *llvm::max_element(stages) - *llvm::min_element(stages) + 1;
    if (count < fewestStages && llvm::all_of(
                                    graph.getReadMmas(),
                                    [&](auto pair) {
                                      return shifted.stage(pair.first) ==
                                             shifted.stage(pair.second);
                                    })) {
      best = std::move(shifted);
      fewestStages = count;
    }
  }
  if (best)
    schedule = std::move(*best);
  return success(best || nodes.empty());
}

void LaunchScheduler::pipeline(Block &block, const BlockGraph &graph,
                               const Solution &solution) {
  const schedule::Schedule &schedule = solution.schedule;
  auto order = llvm::to_vector(llvm::seq<unsigned>(graph.getNodes().size()));
  auto rank = [&](unsigned node) {
    return std::tuple(schedule.start[node] % schedule.interval,
                      -schedule.start[node], node);
  };
  llvm::sort(order, [&](unsigned a, unsigned b) { return rank(a) < rank(b); });
  for (auto [position, node] : llvm::enumerate(order)) {
    for (Operation *op : graph.getNodes()[node]) {
      pipe::setMark(op, pipe::kStageAttr, schedule.stage(node));
      pipe::setMark(op, pipe::kOrderAttr, position);
      if (auto acquire = dyn_cast<pipe::AcquireOp>(op);
          acquire && schedule.depth[node] > 0)
        acquire.getChannel().getDefiningOp<pipe::ChannelOp>().resize(
            schedule.depth[node]);
    }
  }

  Builder b(launch);
  report(
      block,
      {b.getNamedAttr("interval", b.getI64IntegerAttr(schedule.interval)),
       b.getNamedAttr("lower_bound", b.getI64IntegerAttr(solution.lowerBound)),
       b.getNamedAttr("limit", b.getStringAttr(solution.limit)),
       b.getNamedAttr("schedule", b.getStringAttr(getName(solution.quality)))});
}

LogicalResult LaunchScheduler::scheduleBlock(Block &block) {
  BlockGraph graph(block, machine);
  if (!graph.isAsynchronous()) {
    for (const BlockGraph::Node &node : graph.getNodes())
      assignRole(node, computeRole);
    return success();
  }

  std::string obstacle =
      "it holds control flow, or accesses whose order matters";
  if (graph.canPipeline()) {
    llvm::Expected<Solution> solution =
        solve(graph.getPipelinedProblem(), graph, block);
    if (solution && succeeded(chooseBackEdge(graph, solution->schedule))) {
      pipeline(block, graph, *solution);
      return success();
    }
    obstacle =
        solution
            ? "its schedule always has an MMA in flight whose result is read"
            : llvm::toString(solution.takeError());
  }
  if (isa<scf::ForOp>(block.getParentOp())) {
    Builder b(launch);
    report(block, {b.getNamedAttr("schedule", b.getStringAttr("sequential")),
                   b.getNamedAttr("reason", b.getStringAttr(obstacle))});
  }
  if (llvm::Error error =
          solve(graph.getSequentialProblem(), graph, block).takeError())
    return emitError(block.getParentOp()->getLoc())
           << "cannot be scheduled: " << llvm::toString(std::move(error));
  return success();
}

/// The schedule counts a transfer as instant, so it is depth that hides its
/// latency. Deeper rings only relax the schedule, and cannot deadlock it.
void LaunchScheduler::deepenRings() {
  struct Demand {
    pipe::ChannelOp channel;
    unsigned nesting = 0, uses = 0;
    bool isStreamed = false;
  };
  SmallVector<Demand> demands;
  unsigned innermost = 0;
  for (auto channel : launch.getOps<pipe::ChannelOp>()) {
    Demand demand{channel};
    for (Operation *user : channel->getUsers()) {
      demand.isStreamed |= user->hasAttr(pipe::kStreamAttr);
      demand.uses += isa<pipe::AcquireOp>(user);
      demand.nesting = 0;
      for (Operation *loop = user;
           (loop = loop->getParentOfType<scf::ForOp>());)
        ++demand.nesting;
    }
    if (demand.isStreamed) {
      innermost = std::max(innermost, demand.nesting);
      demands.push_back(demand);
    }
  }

  int64_t spare = machine.sharedBytesPerCTA - countSharedBytes();
  auto grow = [&](function_ref<unsigned(const Demand &)> wanted) {
    for (unsigned depth = 2; depth <= maxDepth; ++depth) {
      for (Demand &demand : demands) {
        pipe::ChannelOp channel = demand.channel;
        if (channel.getDepth() + 1 != depth || depth > wanted(demand) ||
            channel.getSlotBytes() > spare)
          continue;
        channel.resize(depth);
        spare -= channel.getSlotBytes();
      }
    }
  };
  // In order of worth: one slot in flight beside two that an overlapped loop
  // holds, double buffers elsewhere, the inner loop, and whole stored tiles.
  grow([&](const Demand &demand) {
    return demand.nesting == innermost ? 3 : 1;
  });
  grow([&](const Demand &demand) { return demand.uses > 1 ? 2 : 1; });
  grow([&](const Demand &demand) {
    return demand.nesting == innermost ? maxDepth : 1;
  });
  grow([&](const Demand &demand) { return std::max(demand.uses, 2U); });
}

static StringRef getName(pipe::Stream stream) {
  switch (stream) {
  case pipe::Stream::Load:
    return "load";
  case pipe::Stream::Store:
    return "store";
  case pipe::Stream::Fetch:
    return "fetch";
  case pipe::Stream::Flush:
    return "flush";
  }
  llvm_unreachable("unknown stream");
}

void LaunchScheduler::createRoles() {
  auto b = ImplicitLocOpBuilder::atBlockEnd(launch.getLoc(), launch.getBody());
  auto create = [&](StringRef name, unsigned threads, unsigned registers) {
    pipe::RoleOp::create(b, name, threads, registers, IntegerAttr())
        .getRegion()
        .emplaceBlock();
  };
  unsigned warps = roles[computeRole].warps;
  create("compute", warps * threadsPerWarp,
         streamRoles.empty() ? entryRegisters(machine, warps / warpsPerGroup)
                             : budget.compute);

  auto streams = llvm::to_vector(streamRoles);
  llvm::sort(streams, llvm::less_second());
  for (auto [number, role] : streams) {
    // TMA takes one thread. Fetching gets the warps of the group that are left.
    auto stream = static_cast<pipe::Stream>(number);
    unsigned threads = 1;
    if (stream == pipe::Stream::Flush)
      threads = threadsPerWarp;
    else if (stream == pipe::Stream::Fetch)
      threads = threadsPerWarp * (warpsPerGroup + 1 - streams.size());
    create(getName(stream), threads, budget.helper);
  }
}

LogicalResult LaunchScheduler::run() {
  if (int64_t bytes = countSharedBytes(); bytes > machine.sharedBytesPerCTA)
    return pipe::emitSharedMemoryError(launch, bytes,
                                       machine.sharedBytesPerCTA);
  if (launch
          .walk([&](Block *block) -> WalkResult {
            bool isCombiner =
                isa<tile::ReduceOp, tile::ScanOp>(block->getParentOp());
            return isCombiner ? success() : scheduleBlock(*block);
          })
          .wasInterrupted())
    return failure();
  deepenRings();
  createRoles();

  Builder b(launch);
  SmallVector<Attribute> rings;
  for (auto ring : launch.getOps<pipe::RingOp>())
    rings.push_back(b.getDictionaryAttr(
        {b.getNamedAttr("location", LocationAttr(ring.getLoc())),
         b.getNamedAttr("depth", b.getI64IntegerAttr(ring.getDepth())),
         b.getNamedAttr("slot_bytes",
                        b.getI64IntegerAttr(ring.getType().getSlotBytes()))}));
  Attribute fallbacks = launch->removeAttr(tile::kFallbacksAttr);
  launch->setAttr(
      pipe::kReportAttr,
      b.getDictionaryAttr(
          {b.getNamedAttr(
               "variant",
               b.getStringAttr(launch.getFallback() ? "general" : "fast")),
           b.getNamedAttr("fallbacks",
                          fallbacks ? fallbacks : b.getArrayAttr({})),
           b.getNamedAttr("loops", b.getArrayAttr(loopReports)),
           b.getNamedAttr("rings", b.getArrayAttr(rings))}));
  return success();
}

namespace {
struct ScheduleLoops : gpuc::impl::ScheduleLoopsBase<ScheduleLoops> {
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
