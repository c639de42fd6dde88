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
  std::map<unsigned, std::vector<unsigned>> stages;
  for (unsigned node = 0; node < problem.nodes.size(); ++node)
    stages[schedule.role[node]].push_back(schedule.stage(node));
  unsigned spans = 0;
  for (const auto &role : llvm::make_second_range(stages))
    spans += *llvm::max_element(role) - *llvm::min_element(role);
  return {handoffs, stages.size(), spans};
}

/// The depths that running all nodes one by one turns out to need.
std::vector<unsigned> simulateDepths(const Problem &problem,
                                     const Schedule &schedule) {
  std::vector<unsigned> depths;
  depths.reserve(problem.nodes.size());
  for (const Node &node : problem.nodes)
    depths.push_back(node.bufferBytes != 0);
  auto event = [&](unsigned node, unsigned iteration) {
    return std::tuple(schedule.start[node] + iteration * schedule.interval,
                      iteration, node);
  };
  for (const Edge &edge : problem.edges)
    if (unsigned &depth = depths[edge.from];
        edge.kind == Kind::Buffer && depth != 0)
      while (event(edge.from, depth) <= event(edge.to, edge.distance))
        ++depth;
  return depths;
}

/// Tries every start and role of every node at one interval.
class BruteForce {
public:
  BruteForce(const Problem &problem, int64_t interval)
      : problem(problem), schedule{interval} {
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

  void place(unsigned node) {
    if (node == problem.nodes.size()) {
      if (!llvm::is_contained(schedule.start, 0) ||
          (best && costOf(problem, schedule) >= *best))
        return;
      schedule.depth = simulateDepths(problem, schedule);
      if (!llvm::errorToBool(check(problem, schedule)))
        best = costOf(problem, schedule);
      return;
    }
    const std::vector<unsigned> &allowed = problem.nodes[node].roles;
    for (unsigned role = 0; role < problem.roles.size(); ++role) {
      if (!allowed.empty() && !llvm::is_contained(allowed, role))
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
    if (llvm::errorToBool(check(problem, schedule)))
      return problem;
  }
  return std::nullopt;
}

TEST(Exhaustive, SmallProblemsAreSolvedOptimally) {
  unsigned aboveBound = 0;
  unsigned infeasible = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Problem problem = randomProblem(random, 3 + seed % 2, 3);
    llvm::Expected<Solution> solution = solve(problem);
    if (!solution) {
      EXPECT_THAT(
          llvm::toString(solution.takeError()),
          testing::Not(testing::ContainsRegex("invalid|malformed|Z3|budget")));
      EXPECT_FALSE(BruteForce(problem, 5).best);
      ++infeasible;
      continue;
    }
    const Schedule &schedule = solution->schedule;
    EXPECT_EQ(solution->quality, Solution::Quality::Optimal);
    EXPECT_LE(solution->lowerBound, schedule.interval);
    EXPECT_EQ(schedule.depth, simulateDepths(problem, schedule));
    EXPECT_EQ(BruteForce(problem, schedule.interval).best,
              costOf(problem, schedule));
    for (int64_t interval = 1; interval < schedule.interval; ++interval)
      EXPECT_FALSE(BruteForce(problem, interval).best) << interval;
    if (std::optional<Problem> starved = starve(problem, schedule))
      EXPECT_NE(BruteForce(*starved, schedule.interval).best,
                costOf(problem, schedule));
    aboveBound += schedule.interval > solution->lowerBound;
  }
  EXPECT_GE(aboveBound, 10U);
  EXPECT_GE(infeasible, 10U);
}

} // namespace
