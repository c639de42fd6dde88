//===- ExhaustiveTest.cpp - The solver against brute force ----------------===//

#include "Loops.h"

#include "gpuc/Schedule/Checker.h"
#include "gpuc/Schedule/Solver.h"

#include "llvm/ADT/STLExtras.h"

#include <gmock/gmock.h>

#include <map>

using namespace gpuc::schedule;
using namespace gpuc::schedule::test;

namespace {

/// Hand-offs, roles and stages, in the order in which they break ties.
using Cost = std::tuple<int, size_t, unsigned>;

Cost costOf(const Problem &problem, const Schedule &schedule) {
  int handoffs = 0;
  for (const Edge &edge : problem.edges)
    handoffs += edge.kind == Kind::Register &&
                schedule.role[edge.from] != schedule.role[edge.to];
  std::map<unsigned, unsigned> lastTrips;
  for (auto [node, role] : llvm::enumerate(schedule.role))
    lastTrips[role] = std::max(lastTrips[role], schedule.trip(node));
  return {handoffs, lastTrips.size(),
          llvm::sum_of(llvm::make_second_range(lastTrips), 0U)};
}

/// Sets the depths that running all copies of all nodes turns out to need.
Schedule simulateDepths(const Problem &problem, Schedule schedule) {
  schedule.depth.clear();
  for (const Node &node : problem.nodes)
    schedule.depth.push_back(node.bufferBytes != 0);
  schedule.handoffDepth.assign(problem.nodes.size(), 0);
  auto copies = [&](unsigned node) {
    return problem.roles[schedule.role[node]].copies;
  };
  auto event = [&](unsigned node, unsigned iteration, unsigned copy) {
    return std::tuple(schedule.start[node] + iteration * schedule.interval +
                          copy * schedule.interval / copies(node),
                      iteration, node);
  };
  auto deepen = [&](const Edge &edge, unsigned &depth) {
    bool paired = !edge.allCopies && copies(edge.from) == copies(edge.to);
    while (depth == 0 ||
           event(edge.from, depth, 0) <=
               event(edge.to, edge.distance, paired ? 0 : copies(edge.to) - 1))
      ++depth;
  };
  for (const Edge &edge : problem.edges) {
    const Node &node = problem.nodes[edge.from];
    if (edge.kind == Kind::Buffer && node.bufferBytes != 0)
      deepen(edge, schedule.depth[edge.from]);
    if (edge.kind == Kind::Register && node.handoffBytes != 0 &&
        schedule.role[edge.from] != schedule.role[edge.to])
      deepen(edge, schedule.handoffDepth[edge.from]);
  }
  return schedule;
}

bool isValid(const Problem &problem, const Schedule &schedule) {
  return !llvm::errorToBool(check(problem, schedule));
}

/// Tries every start and role of every node at one interval.
class BruteForce {
public:
  BruteForce(const Problem &problem, int64_t interval)
      : problem(problem), schedule{interval} {
    schedule.first.resize(problem.roles.size());
    schedule.start.resize(problem.nodes.size());
    schedule.role.resize(problem.nodes.size());
    place(0);
  }

  std::optional<Cost> best;

private:
  /// Saves the checker the plainest failures among the nodes up to `node`.
  bool isPlausible(unsigned node) const {
    return llvm::all_of(problem.edges, [&](const Edge &edge) {
      return std::max(edge.from, edge.to) != node ||
             (schedule.start[edge.to] + edge.distance * schedule.interval >=
                  schedule.start[edge.from] + edge.latency &&
              (edge.kind != Kind::Local ||
               schedule.role[edge.from] == schedule.role[edge.to]));
    });
  }

  bool fits() {
    schedule = simulateDepths(problem, schedule);
    schedule.registers.assign(problem.roles.size(), 8);
    return isValid(problem, schedule);
  }

  void chooseFirst(unsigned role) {
    if (role == problem.roles.size()) {
      if ((!best || costOf(problem, schedule) < *best) && fits())
        best = costOf(problem, schedule);
      return;
    }
    if (!llvm::is_contained(schedule.role, role))
      return chooseFirst(role + 1);
    // Without pairs, starting over in a later trip gains nothing.
    for (unsigned node = 0; node < problem.nodes.size(); ++node) {
      schedule.first[role] = node;
      if (schedule.role[node] == role &&
          (!problem.uncut.empty() || schedule.trip(node) == 0))
        chooseFirst(role + 1);
    }
  }

  void place(unsigned node) {
    if (node == problem.nodes.size()) {
      if (llvm::is_contained(schedule.start, 0))
        chooseFirst(0);
      return;
    }
    const std::vector<unsigned> &allowed = problem.nodes[node].roles;
    for (unsigned role = 0; role < problem.roles.size(); ++role) {
      if ((!allowed.empty() && !llvm::is_contained(allowed, role)) ||
          schedule.interval % problem.roles[role].copies != 0)
        continue;
      for (int64_t start = 0; start < problem.maxStages * schedule.interval;
           ++start) {
        schedule.role[node] = role;
        schedule.start[node] = start;
        if (isPlausible(node))
          place(node + 1);
      }
    }
  }

  const Problem &problem;
  Schedule schedule;
};

/// `problem`, with just too few registers for `schedule` if it uses any.
std::optional<Problem> starve(Problem problem, const Schedule &schedule) {
  for (unsigned limit = 8; limit-- != 0;) {
    for (Role &role : problem.roles)
      role.registers = std::min(role.registers, limit);
    if (!isValid(problem, schedule))
      return problem;
  }
  return std::nullopt;
}

using Generator = llvm::function_ref<Problem(std::mt19937 &, unsigned seed)>;

void compare(unsigned seeds, Generator generate) {
  unsigned aboveBound = 0;
  unsigned infeasible = 0;
  unsigned proved = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Problem problem = generate(random, seed);
    llvm::Expected<Solution> solution = solve(problem);
    if (!solution) {
      EXPECT_THAT(
          llvm::toString(solution.takeError()),
          testing::Not(testing::ContainsRegex("invalid|malformed|Z3|budget")));
      EXPECT_FALSE(BruteForce(problem, problem.nodes.size() > 3 ? 5 : 12).best);
      ++infeasible;
      continue;
    }
    const Schedule &schedule = solution->schedule;
    Schedule simulated = simulateDepths(problem, schedule);
    EXPECT_EQ(schedule.depth, simulated.depth);
    EXPECT_EQ(schedule.handoffDepth, simulated.handoffDepth);
    EXPECT_EQ(BruteForce(problem, schedule.interval).best,
              costOf(problem, schedule));
    if (std::optional<Problem> starved = starve(problem, schedule))
      EXPECT_NE(BruteForce(*starved, schedule.interval).best,
                costOf(problem, schedule));

    bool isOptimal = solution->quality == Solution::Quality::Optimal;
    EXPECT_LE(solution->lowerBound, schedule.interval);
    for (int64_t interval = 1;
         interval < (isOptimal ? schedule.interval : solution->lowerBound);
         ++interval)
      EXPECT_FALSE(BruteForce(problem, interval).best) << interval;
    proved += isOptimal;
    aboveBound += schedule.interval > solution->lowerBound;
    // Only offsets keep a small problem's optimum from being proved.
    EXPECT_TRUE(isOptimal || llvm::any_of(problem.nodes, [](const Node &node) {
                  return llvm::any_of(
                      node.uses, [](UnitUse use) { return use.offset != 0; });
                }));
  }
  EXPECT_GE(aboveBound, seeds / 20);
  EXPECT_GE(infeasible, seeds / 20);
  EXPECT_GE(proved, seeds / 4);
}

TEST(Exhaustive, SmallProblemsAreSolvedOptimally) {
  compare(100, [](std::mt19937 &random, unsigned seed) {
    return randomProblem(random, 3 + seed % 2, 3);
  });
}

TEST(Exhaustive, WithCopies) {
  compare(150, [](std::mt19937 &random, unsigned) {
    Problem problem = randomProblem(random, 3, 3);
    addCopies(random, problem);
    return problem;
  });
}

TEST(Exhaustive, WithBackEdgesAndHandoffBuffers) {
  compare(120, [](std::mt19937 &random, unsigned seed) {
    Problem problem = randomProblem(random, seed % 4 == 0 ? 4 : 3, 3);
    if (seed % 4 == 1)
      addCopies(random, problem);
    addLimits(random, problem);
    return problem;
  });
}

TEST(Exhaustive, WithOffsets) {
  compare(100, [](std::mt19937 &random, unsigned seed) {
    Problem problem = randomProblem(random, 3, 3);
    if (seed % 2 == 1)
      addCopies(random, problem);
    for (Node &node : problem.nodes)
      for (UnitUse &use : node.uses)
        use.offset = random() % 4;
    return problem;
  });
}

} // namespace
