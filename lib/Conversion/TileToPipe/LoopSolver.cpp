//===- LoopSolver.cpp - The best schedule of one loop ---------------------===//

#include "LoopSolver.h"
#include "Costs.h"
#include "LoadLatency.h"
#include "Roles.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/Registers.h"

#include "mlir/IR/BuiltinDialect.h"

#include <deque>
#include <mutex>

using namespace mlir;
using namespace gpuc;
using schedule::Solution;

namespace {

/// An interface only so that the context owns it.
class Answers : public DialectInterface::Base<Answers> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Answers)

  explicit Answers(Dialect *dialect) : Base(dialect) {}

  llvm::Expected<Solution> solve(const schedule::Problem &problem,
                                 std::optional<int64_t> beat);

private:
  struct Answer {
    schedule::Problem problem;
    std::optional<int64_t> beat;
    std::optional<Solution> solution;
    std::string obstacle;
  };
  std::mutex mutex;
  std::deque<Answer> answers;
};

} // namespace

llvm::Expected<Solution> Answers::solve(const schedule::Problem &problem,
                                        std::optional<int64_t> beat) {
  constexpr size_t mostAnswers = 32;
  std::scoped_lock lock(mutex);
  auto known = llvm::find_if(answers, [&](const Answer &answer) {
    return answer.beat == beat && answer.problem == problem;
  });
  if (known == answers.end()) {
    Answer answer{problem, beat};
    if (llvm::Error error =
            schedule::solve(problem, {.beat = beat}).moveInto(answer.solution))
      answer.obstacle = llvm::toString(std::move(error));
    answers.resize(std::min(answers.size(), mostAnswers));
    known = answers.insert(answers.begin(), std::move(answer));
  }
  if (!known->solution)
    return llvm::createStringError(known->obstacle);
  return *known->solution;
}

void gpuc::rememberSolutions(MLIRContext *context) {
  if (auto *dialect = context->getLoadedDialect<BuiltinDialect>();
      !dialect->getRegisteredInterface<Answers>())
    dialect->addInterface<Answers>();
}

/// Lets no role start a node `trips` trips before another of the same one.
static void limitSpan(schedule::Problem &problem, unsigned role,
                      unsigned trips) {
  auto nodes = llvm::filter_to_vector(
      llvm::seq<unsigned>(problem.nodes.size()),
      [&](unsigned node) { return problem.nodes[node].roles.front() == role; });
  for (unsigned from : nodes)
    for (unsigned to : nodes)
      if (from != to)
        problem.edges.push_back({from, to, problem.nodes[from].issue, trips});
}

/// Makes an interval hold two trips, as two copies of every role. The second
/// copy's trip is the one before the first's next, so an edge over an odd
/// number of trips goes from the last copy to the first.
static void pairTrips(schedule::Problem &problem) {
  for (unsigned role : llvm::seq<unsigned>(problem.roles.size())) {
    problem.roles[role].copies = 2;
    limitSpan(problem, role, role == kComputeRole ? 2 : pipe::kMaxStages);
  }
  for (schedule::Edge &edge : problem.edges) {
    edge.allCopies = edge.distance % 2 != 0;
    edge.distance = llvm::divideCeil(edge.distance, 2);
  }
}

/// Roles have the numbers of their marks. `reserve` registers stay unused.
static schedule::Problem pose(const LoopGraph &graph,
                              const LoopResources &resources, unsigned copies,
                              unsigned reserve) {
  schedule::Problem problem = graph.getProblem(copies);
  problem.sharedBytes = resources.spareBytes;
  for (auto [node, ops] : llvm::zip(problem.nodes, graph.getNodes())) {
    if (node.bufferBytes > 0)
      problem.sharedBytes +=
          node.bufferBytes * ops.front()
                                 ->getOperand(0)
                                 .getDefiningOp<pipe::ChannelOp>()
                                 .getDepth();
    llvm::append_range(node.roles,
                       llvm::seq<unsigned>(resources.registers.size()));
    for (Operation *op : ops)
      if (std::optional<unsigned> role = pipe::getMark(op, pipe::kRoleAttr))
        node.roles = {*role};
    if (node.stream)
      node.roles = {getStreamRole(*node.stream)};
    while (problem.roles.size() <= node.roles.back())
      problem.roles.push_back({getRoleName(problem.roles.size()).str()});
  }
  for (auto [role, registers] : llvm::zip(problem.roles, resources.registers))
    role = {role.name, resources.warps / copies,
            registers -
                std::min(registers, graph.countResidentRegisters() + reserve),
            copies};
  if (resources.turns > 1)
    pairTrips(problem);
  else if (resources.keepsTripsWhole)
    limitSpan(problem, kComputeRole, 1);
  return problem;
}

static SmallVector<LoopSchedule::Place>
findPlaces(const schedule::Schedule &schedule, const LoopResources &resources) {
  DenseMap<unsigned, int64_t> earliest;
  for (auto [role, start] : llvm::zip(schedule.role, schedule.start)) {
    int64_t &first = earliest.try_emplace(role, start).first->second;
    first = std::min(first, start);
  }
  SmallVector<LoopSchedule::Place> places;
  for (auto [node, role] : llvm::enumerate(schedule.role)) {
    int64_t time = schedule.start[node] - earliest[role],
            period = schedule.interval / resources.turns;
    if (role == kComputeRole && resources.keepsTripsWhole)
      places.push_back({0, time});
    else if (resources.turns > 1)
      places.push_back({static_cast<unsigned>(time / period), time % period});
    else
      places.push_back({schedule.trip(node), schedule.phase(node)});
  }
  return places;
}

/// The numbers of copies to try, the more promising first. A tie goes to that.
static SmallVector<unsigned, 2>
listCopies(const LoopGraph &graph, const LoopResources &resources,
           std::optional<tile::Overlap> overlap) {
  unsigned groups = resources.warps / warpsPerGroup;
  bool computes = false;
  for (const Node &node : graph.getNodes()) {
    for (Operation *op : node) {
      if (hasRoleBarrier(op))
        return {1};
      computes |= isSynchronous(op);
    }
  }
  if (groups == 1 || resources.registers.size() > 1 ||
      graph.getMachine().tensorMemoryColumns > 0 ||
      overlap == tile::Overlap::Pipelined)
    return {1};
  if (computes || overlap == tile::Overlap::Alternating)
    return {groups, 1};
  return {1, groups};
}

/// Makes the copies of the compute role follow each other by one MMA, and not
/// by their share of the interval. The first then stands for all, and holds a
/// unit for the others too. Fails unless the loop has several equal MMAs.
static LogicalResult followClosely(schedule::Problem &problem,
                                   const LoopGraph &graph) {
  SmallVector<int64_t> mmas;
  schedule::Role &role = problem.roles[kComputeRole];
  for (auto [node, ops] : llvm::zip(problem.nodes, graph.getNodes())) {
    if (isa<pipe::MmaOp>(ops.back()))
      mmas.push_back(node.uses.front().cycles);
    for (schedule::UnitUse &use : node.uses)
      use.cycles *= node.stream ? 1 : role.copies;
  }
  role.warps *= std::exchange(role.copies, 1);
  return success(mmas.size() > 1 && llvm::all_equal(mmas));
}

/// An MMA writes the same registers in every trip, so a result that is used
/// after the next trip's issue has to be moved out of the way first. Adds edges
/// that forbid this, and returns the registers that `schedule` moves.
static int64_t forbidMoves(schedule::Problem &problem, const LoopGraph &graph,
                           const schedule::Schedule &schedule) {
  DenseMap<Operation *, unsigned> nodeOf;
  for (auto [node, ops] : llvm::enumerate(graph.getNodes()))
    for (Operation *op : ops)
      nodeOf[op] = node;
  int64_t moved = 0;
  for (auto await : graph.getLoop().getOps<pipe::AwaitOp>()) {
    auto mma = await.getSource().getDefiningOp<pipe::MmaOp>();
    if (!nodeOf.contains(mma))
      continue;
    bool isMoved = false;
    for (Operation *user : await->getUsers()) {
      if (!nodeOf.contains(user) || !isSynchronous(user))
        continue;
      unsigned from = nodeOf[user], to = nodeOf[mma];
      isMoved |= schedule.start[from] > schedule.start[to] + schedule.interval;
      problem.edges.push_back({from, to, problem.nodes[from].issue, 1});
    }
    moved += isMoved ? tile::countRegisters(mma.getType()) : 0;
  }
  return moved;
}

/// The model does not price those moves. So a schedule that has them gives way
/// to one without, unless it is faster even with them.
static void avoidMoves(LoopSchedule &result, const LoopGraph &graph,
                       const LoopResources &resources, Answers &answers) {
  const schedule::Schedule &schedule = result.solution.schedule;
  schedule::Problem problem = result.problem;
  int64_t busy =
      forbidMoves(problem, graph, schedule) * resources.warps / warpsPerGroup;
  if (busy == 0)
    return;
  for (auto [node, role] : llvm::zip(problem.nodes, schedule.role))
    busy += role == kComputeRole ? node.issue : 0;
  int64_t interval = std::max(busy, schedule.interval);
  if (auto solution = llvm::expectedToOptional(
          answers.solve(problem, interval + interval / 32))) {
    result.problem = std::move(problem);
    result.solution = std::move(*solution);
  }
}

llvm::Expected<LoopSchedule>
gpuc::solveLoop(const LoopGraph &graph, const LoopResources &offered,
                std::optional<tile::Overlap> overlap,
                std::optional<int64_t> beat) {
  auto *answers = graph.getLoop()
                      .getContext()
                      ->getLoadedDialect<BuiltinDialect>()
                      ->getRegisteredInterface<Answers>();
  LoopResources resources = offered;
  std::optional<LoopSchedule> best;
  std::string obstacle;
  auto consider = [&](schedule::Problem problem, unsigned copies) {
    llvm::Expected<Solution> solution = answers->solve(problem, beat);
    if (!solution) {
      obstacle = llvm::toString(solution.takeError());
      return;
    }
    // Rounding alone must not decide.
    beat = solution->schedule.interval - solution->schedule.interval / 100;
    best = {std::move(problem), std::move(*solution), copies, resources.turns};
  };
  auto attempt = [&](unsigned reserve, unsigned stages) {
    auto poseFor = [&](unsigned copies) {
      schedule::Problem problem = pose(graph, resources, copies, reserve);
      problem.maxStages = stages;
      return problem;
    };
    SmallVector<unsigned, 2> counts = listCopies(graph, resources, overlap);
    for (unsigned copies : counts)
      if (!best || overlap != tile::Overlap::Alternating)
        consider(poseFor(copies), copies);
    if (!best || counts.size() == 1)
      return;
    // This model is the rougher one, so it has to win clearly.
    beat = *beat - *beat / 10;
    unsigned groups = *llvm::max_element(counts);
    if (schedule::Problem close = poseFor(groups);
        succeeded(followClosely(close, graph)))
      consider(std::move(close), groups);
  };
  // Without registers to spare, an iteration still overlaps with itself, and
  // with those of other warpgroups.
  unsigned reserve = graph.countTemporaryRegisters() + resources.withheld;
  attempt(reserve, pipe::kMaxStages);
  if (!best && reserve > 0 && !beat) {
    // A role that only issues MMAs runs ahead without taking any registers.
    resources.keepsTripsWhole |= graph.getMachine().tensorMemoryColumns > 0;
    attempt(0, resources.keepsTripsWhole ? pipe::kMaxStages : 1);
  }
  if (!best)
    return llvm::createStringError(obstacle);
  if (std::optional<schedule::Problem> slow =
          poseSlowLoads(*best, graph, resources)) {
    beat.reset();
    consider(std::move(*slow), best->copies);
  }
  avoidMoves(*best, graph, resources, *answers);
  best->places = findPlaces(best->solution.schedule, resources);
  return std::move(*best);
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

NamedAttrList LoopSchedule::describe(const LoopGraph &graph) const {
  Builder b(graph.getLoop());
  auto number = [&](StringRef key, int64_t value) {
    return b.getNamedAttr(key, b.getI64IntegerAttr(value));
  };
  auto text = [&](StringRef key, StringRef value) {
    return b.getNamedAttr(key, b.getStringAttr(value));
  };

  const schedule::Schedule &schedule = solution.schedule;
  SmallVector<Attribute> nodes;
  unsigned stages = 0;
  for (auto [index, node] : llvm::enumerate(problem.nodes)) {
    stages = std::max(stages, places[index].stage + 1);
    SmallVector<Attribute> uses;
    for (const schedule::UnitUse &use : node.uses)
      uses.push_back(b.getDictionaryAttr(
          {text("unit", problem.units[use.unit].name),
           number("offset", use.offset), number("cycles", use.cycles)}));
    const schedule::Role &role = problem.roles[schedule.role[index]];
    nodes.push_back(b.getDictionaryAttr(
        {text("name", node.name),
         b.getNamedAttr("location",
                        LocationAttr(graph.getMainOp(index)->getLoc())),
         text("role", role.name), number("copies", role.copies),
         number("start", schedule.start[index]), number("issue", node.issue),
         b.getNamedAttr("uses", b.getArrayAttr(uses))}));
  }
  return NamedAttrList(
      {number("interval", schedule.interval),
       number("lower_bound", solution.lowerBound),
       text("limit", solution.limit),
       text("schedule", getName(solution.quality)),
       number("copies", copies * turns), number("stages", stages),
       number("registers", schedule.registers[kComputeRole]),
       number("register_budget", problem.roles[kComputeRole].registers),
       b.getNamedAttr("nodes", b.getArrayAttr(nodes))});
}
