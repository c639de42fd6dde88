//===- Loops.cpp - Problems that the tests share --------------------------===//

#include "Loops.h"

#include <gtest/gtest.h>

namespace gpuc::schedule::test {

Problem machine(unsigned roles) {
  Problem problem{.units = {{"tensor"}, {"sfu"}}, .sharedBytes = 1000};
  for (unsigned role = 0; role < roles; ++role)
    problem.roles.push_back({"r" + std::to_string(role), 1, 100});
  return problem;
}

Problem gemm() {
  return {.units = {{"tensor"}},
          .roles = {{"first", 1, 24}, {"second", 1, 24}, {"math", 8, 200}},
          .nodes =
              {{.name = "load", .issue = 40, .stream = 0, .bufferBytes = 49152},
               {.name = "wait", .issue = 10},
               {.name = "mma",
                .issue = 32,
                .uses = {{0, 1024}},
                .roles = {2},
                .registers = 128},
               {.name = "await"},
               {.name = "release", .issue = 10}},
          .edges = {{Load, Wait},
                    {Wait, Mma, 10, 0, Kind::Local},
                    {Mma, Mma, 1024, 1, Kind::Register},
                    {Mma, Await, 1124, 0, Kind::Local},
                    {Await, Release, 1, 0, Kind::Local},
                    {Load, Release, 0, 0, Kind::Buffer}},
          .sharedBytes = 196608};
}

Problem attention(unsigned tiles, bool pinned) {
  enum : uint8_t { Tensor, Sfu, Alu };
  Problem problem{.units = {{"tensor"}, {"sfu"}, {"alu"}},
                  .roles = {{"first", 1, 24}, {"second", 1, 24}},
                  .sharedBytes = 196608};
  std::vector<unsigned> warpgroups;
  for (unsigned tile = 0; tile < tiles; ++tile) {
    warpgroups.push_back(problem.roles.size());
    problem.roles.push_back({"math" + std::to_string(tile), 4, 210});
  }
  unsigned loadK =
      add(problem,
          {.name = "loadK", .issue = 40, .stream = 0, .bufferBytes = 32768});
  unsigned loadV =
      add(problem,
          {.name = "loadV", .issue = 40, .stream = 0, .bufferBytes = 32768});

  for (unsigned own : warpgroups) {
    auto node = [&](const char *name, int64_t issue,
                    std::vector<UnitUse> uses = {}, unsigned registers = 0) {
      return add(problem, {.name = name,
                           .issue = issue,
                           .uses = std::move(uses),
                           .roles = pinned ? std::vector{own} : warpgroups,
                           .registers = registers});
    };
    unsigned waitK = node("waitK", 10);
    unsigned qk = node("qk", 32, {{Tensor, 512}}, 64);
    unsigned awaitQk = node("awaitQk", 1);
    unsigned releaseK = node("releaseK", 10);
    unsigned max = node("max", 150, {{Alu, 150}}, 2);
    unsigned exp = node("exp", 512, {{Sfu, 512}}, 32);
    unsigned sum = node("sum", 70, {{Alu, 70}}, 2);
    unsigned rescale = node("rescale", 64, {{Alu, 64}});
    unsigned waitV = node("waitV", 10);
    unsigned pv = node("pv", 32, {{Tensor, 512}}, 64);
    unsigned awaitPv = node("awaitPv", 1);
    unsigned releaseV = node("releaseV", 10);
    problem.edges.insert(problem.edges.end(),
                         {{loadK, waitK},
                          {waitK, qk, 10, 0, Kind::Local},
                          {qk, awaitQk, 612, 0, Kind::Local},
                          {awaitQk, releaseK, 1, 0, Kind::Local},
                          {loadK, releaseK, 0, 0, Kind::Buffer},
                          {awaitQk, max, 1},
                          {qk, max, 612, 0, Kind::Register, 300},
                          {max, max, 150, 1, Kind::Register},
                          {qk, exp, 612, 0, Kind::Register, 300},
                          {max, exp, 150, 0, Kind::Register, 60},
                          {exp, sum, 512, 0, Kind::Register, 200},
                          {sum, sum, 70, 1, Kind::Register},
                          {max, rescale, 150, 0, Kind::Register, 60},
                          {awaitPv, rescale, 1, 1, Kind::Local},
                          {loadV, waitV},
                          {waitV, pv, 10, 0, Kind::Local},
                          {rescale, pv, 64, 0, Kind::Local},
                          {exp, pv, 512, 0, Kind::Register, 200},
                          {pv, pv, 512, 1, Kind::Register},
                          {pv, awaitPv, 612, 0, Kind::Local},
                          {exp, awaitPv, 0, 0, Kind::Register, 0},
                          {awaitPv, releaseV, 1, 0, Kind::Local},
                          {loadV, releaseV, 0, 0, Kind::Buffer}});
  }
  return problem;
}

Problem straightLine(unsigned length) {
  Problem problem = gemm();
  problem.nodes = {problem.nodes[Load]};
  problem.edges.clear();
  problem.maxStages = 1;
  for (unsigned node = 1; node < length; ++node) {
    problem.edges.push_back({node - 1, node, problem.nodes.back().issue});
    if (node == length / 2)
      add(problem,
          {.name = "loop", .issue = 100000, .roles = {2}, .registers = 128});
    else
      add(problem, {.name = "step", .issue = 1 + node * 7 % 40});
  }
  problem.edges.push_back({Load, length - 2, 0, 0, Kind::Buffer});
  return problem;
}

Problem unrolled(unsigned length) {
  Problem problem = machine(1);
  for (unsigned step = 0; step < length; ++step) {
    int64_t cycles = 200 + step * 37 % 100;
    unsigned mma = add(
        problem,
        {.name = "mma", .issue = 16, .uses = {{0, cycles}}, .registers = 20});
    unsigned await = add(problem, {"await"});
    unsigned work =
        add(problem,
            {.name = "work", .issue = 100 + step * 53 % 100, .registers = 10});
    problem.edges.push_back({mma, await, cycles + 50});
    problem.edges.push_back({await, work});
    problem.edges.push_back({mma, work, 0, 0, Kind::Register});
    if (step != 0)
      problem.edges.push_back({mma - 1, mma, 0, 0, Kind::Register});
  }
  return problem;
}

Problem randomProblem(std::mt19937 &random, unsigned nodes, unsigned cycles) {
  // The standard distributions differ between libraries; the engine does not.
  auto below = [&](unsigned limit) {
    return static_cast<unsigned>(random() % limit);
  };
  Problem problem = machine(2 + below(2));
  problem.maxStages = 1 + below(3);
  problem.sharedBytes = 1 + below(nodes + 1);
  for (Role &role : problem.roles)
    role.registers = 2 + below(nodes);
  for (unsigned index = 0; index < nodes; ++index) {
    Node node{.name = "n" + std::to_string(index),
              .issue = 1 + below(cycles) / 2,
              .registers = below(3)};
    for (unsigned unit : {0, 1})
      if (below(3) == 0)
        node.uses.push_back({unit, below(cycles + 1)});
    if (below(3) == 0)
      node.roles = {below(2)};
    if (below(4 * nodes) == 0)
      node.stream = below(2);
    if (below(3) == 0)
      node.bufferBytes = 1;
    add(problem, node);
  }
  for (unsigned count = nodes + below(nodes); count != 0; --count) {
    constexpr Kind kinds[] = {Kind::Order,    Kind::Local,    Kind::Register,
                              Kind::Register, Kind::Register, Kind::Buffer,
                              Kind::Buffer};
    Edge edge{below(nodes), below(nodes), below(cycles + 2), 0,
              kinds[below(std::size(kinds))]};
    if (edge.from > edge.to && below(2) == 0)
      std::swap(edge.from, edge.to);
    if (edge.from >= edge.to || below(8) == 0)
      edge.distance = 1 + below(5) / 4;
    if (below(4) != 0)
      edge.handoff = below(cycles);
    problem.edges.push_back(edge);
  }
  return problem;
}

void addCopies(std::mt19937 &random, Problem &problem) {
  for (Role &role : problem.roles)
    role.copies = 1 + random() % 5 / 2;
  for (Node &node : problem.nodes) {
    if (!node.roles.empty())
      continue;
    unsigned copies = problem.roles[random() % 4 == 0].copies;
    for (unsigned role = 0; role < problem.roles.size(); ++role)
      if (problem.roles[role].copies == copies)
        node.roles.push_back(role);
  }
  for (Edge &edge : problem.edges)
    edge.allCopies = random() % 5 == 0;
}

void addLimits(std::mt19937 &random, Problem &problem) {
  unsigned nodes = problem.nodes.size();
  for (unsigned count = random() % 3; count != 0; --count) {
    unsigned node = random() % (nodes - 1);
    problem.uncut.emplace_back(node, node + 1);
  }
  for (Node &node : problem.nodes) {
    node.handoffBytes = random() % 2;
    node.handoffIssue = random() % 2;
  }
  problem.registerGranule = 1 + random() % 2;
}

Solution solved(const Problem &problem, const SolverOptions &options) {
  llvm::Expected<Solution> solution = solve(problem, options);
  if (!solution)
    throw std::runtime_error(llvm::toString(solution.takeError()));
  return *solution;
}

Schedule optimum(const Problem &problem) {
  Solution solution = solved(problem);
  EXPECT_EQ(solution.quality, Solution::Quality::Optimal);
  return solution.schedule;
}

std::string refusal(const Problem &problem, const SolverOptions &options) {
  return llvm::toString(solve(problem, options).takeError());
}

} // namespace gpuc::schedule::test
