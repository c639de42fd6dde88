//===- SolverTest.cpp - Each constraint, and whole loops ------------------===//

#include "Loops.h"

#include "gpuc/Schedule/Solver.h"

#include <gmock/gmock.h>

#include <set>
#include <thread>

using namespace gpuc::schedule;
using namespace gpuc::schedule::test;
using testing::ElementsAre;
using testing::HasSubstr;
using Quality = Solution::Quality;

namespace {

/// Two nodes of 10 cycles, `a` and `b`.
Problem pair(unsigned roles, std::vector<Edge> edges = {}) {
  Problem problem = machine(roles);
  problem.nodes = {{"a", 10}, {"b", 10}};
  problem.edges = std::move(edges);
  return problem;
}

TEST(Solver, EmptyLoop) { EXPECT_EQ(optimum({}).interval, 1); }

TEST(Solver, RolesIssueOneNodeAtATime) {
  EXPECT_EQ(optimum(pair(2)).interval, 10);
  EXPECT_EQ(optimum(pair(1)).interval, 20);
  EXPECT_EQ(solved(pair(1)).limit, "role 'r0'");
  EXPECT_EQ(optimum(pair(2, {{0, 1, 0, 0, Kind::Local}})).interval, 20);
}

TEST(Solver, RolesShareUnits) {
  Problem problem = pair(2);
  problem.nodes[0].uses = {{1, 30}};
  problem.nodes[1].uses = {{0, 40}, {1, 17}};
  Solution solution = solved(problem);
  EXPECT_EQ(solution.schedule.interval, 47);
  EXPECT_EQ(solution.lowerBound, 47);
  EXPECT_EQ(solution.limit, "unit 'sfu'");
  EXPECT_THAT(solution.schedule.role, ElementsAre(0, 0));
}

TEST(Solver, RecurrencesDivideByDistance) {
  Solution solution = solved(pair(2, {{0, 1, 100}, {1, 0, 51, 2}}));
  EXPECT_EQ(solution.schedule.interval, 76);
  EXPECT_EQ(solution.limit, "the recurrence through 'a', 'b'");
}

TEST(Solver, StagesBoundTheOverlap) {
  Problem problem = pair(2, {{0, 1, 300}});
  EXPECT_EQ(optimum(problem).interval, 101);
  problem.maxStages = 1;
  EXPECT_EQ(optimum(problem).interval, 301);
}

TEST(Solver, HandsOffOnlyWhenItPays) {
  Problem problem = pair(2, {{0, 1, 10, 0, Kind::Register, 5}});
  EXPECT_THAT(optimum(problem).start, ElementsAre(0, 15));
  problem.edges[0].handoff = 50;
  EXPECT_THAT(optimum(problem).role, ElementsAre(0, 0));
  problem.edges[0].handoff.reset();
  EXPECT_EQ(optimum(problem).interval, 20);
}

TEST(Solver, RegistersBoundTheCopiesInFlight) {
  Problem problem = pair(1, {{0, 1, 100, 0, Kind::Register}});
  for (auto [registers, interval] : {std::pair(33, 37), {50, 55}, {51, 110}}) {
    problem.nodes[0].registers = registers;
    EXPECT_EQ(optimum(problem).interval, interval);
  }
}

TEST(Solver, AccumulatorsAreReadBeforeTheirNextUpdate) {
  Problem problem =
      pair(1, {{0, 0, 10, 1, Kind::Register}, {0, 1, 100, 0, Kind::Register}});
  problem.nodes[0].registers = 1;
  EXPECT_EQ(optimum(problem).interval, 110);
}

TEST(Solver, BuffersCompeteForMemory) {
  Problem problem = machine(4);
  problem.nodes = {{.name = "a", .bufferBytes = 300},
                   {.name = "b", .bufferBytes = 300},
                   {"useA"},
                   {"useB"}};
  problem.edges = {{0, 2, 100, 0, Kind::Buffer}, {1, 3, 80, 0, Kind::Buffer}};
  Schedule schedule = optimum(problem);
  EXPECT_EQ(schedule.interval, 80);
  EXPECT_THAT(schedule.depth, ElementsAre(2, 1, 0, 0));
}

TEST(Solver, LeavesProgramOrderToFitRegisters) {
  Problem problem = machine(1);
  problem.nodes = {{.name = "a", .registers = 60},
                   {.name = "b", .registers = 60},
                   {"useA"},
                   {"useB"}};
  problem.edges = {{0, 2, 1, 0, Kind::Register}, {1, 3, 1, 0, Kind::Register}};
  EXPECT_EQ(optimum(problem).interval, 4);
  EXPECT_THAT(refusal(problem, {.budget = 1}), HasSubstr("budget ran out"));
  problem.edges.push_back({1, 2});
  problem.edges.push_back({0, 3});
  EXPECT_THAT(
      refusal(problem),
      HasSubstr("exceed a role's registers ('r0' has 100): 'a' takes 60"));
}

TEST(Solver, ExplainsWhyThereIsNoSchedule) {
  Problem problem = gemm();
  problem.nodes[Mma].registers = 201;
  EXPECT_EQ(refusal(problem),
            "'mma' takes 201 registers, which exceeds the 200 of role 'math'");

  problem = gemm();
  problem.sharedBytes = 49151;
  EXPECT_THAT(refusal(problem), HasSubstr("'load' takes 49152"));
  problem.sharedBytes = 49152;
  problem.edges.back().distance = 1;
  EXPECT_THAT(refusal(problem), HasSubstr("some need several copies"));

  problem = gemm();
  problem.nodes[Load].roles = {2};
  EXPECT_THAT(refusal(problem), HasSubstr("a role of its own"));
  problem.nodes[Wait].roles = {0};
  EXPECT_THAT(refusal(problem), HasSubstr("no role can run both 'mma'"));
  problem.edges[0].kind = Kind::Local;
  EXPECT_THAT(refusal(problem), HasSubstr("share a role with stream 0"));

  problem = pair(2);
  problem.nodes[0].stream = 0;
  problem.nodes[1].stream = 1;
  add(problem, {"c"});
  EXPECT_THAT(refusal(problem), HasSubstr("too few roles"));
}

TEST(Solver, RefusesMalformedProblems) {
  EXPECT_THAT(refusal(pair(0)), HasSubstr("no roles"));
  EXPECT_THAT(refusal(pair(1, {{0, 2}})), HasSubstr("node 2"));
  EXPECT_THAT(refusal(pair(1, {{1, 0}})), HasSubstr("distance 0"));
  EXPECT_THAT(refusal(pair(1, {{0, 1, -1}})), HasSubstr("latency -1"));
  EXPECT_THAT(refusal(pair(1, {{0, 1, INT64_MAX}})), HasSubstr("latency"));
  auto refusalOf = [](Node node) {
    Problem problem = machine(1);
    add(problem, std::move(node));
    return refusal(problem);
  };
  EXPECT_THAT(refusalOf({.issue = 0}), HasSubstr("issue 0"));
  EXPECT_THAT(refusalOf({.uses = {{2, 1}}}), HasSubstr("unit 2"));
  EXPECT_THAT(refusalOf({.uses = {{0, 1}, {0, 1}}}), HasSubstr("twice"));
  EXPECT_THAT(refusalOf({.roles = {1}}), HasSubstr("role 1"));
}

TEST(Solver, CopiesShareUnitsButNotIssue) {
  Problem problem = pair(1);
  problem.roles[0].copies = 3;
  EXPECT_EQ(optimum(problem).interval, 21);
  problem.nodes[0].uses = {{0, 9}};
  EXPECT_EQ(optimum(problem).interval, 27);

  problem.roles.push_back({"single"});
  EXPECT_THAT(refusal(problem), HasSubstr("different numbers of copies"));
}

TEST(Solver, BarriersWaitForTheLastCopy) {
  Problem problem = pair(1, {{0, 1, 30}, {1, 0, 10, 1}});
  problem.roles[0].copies = 2;
  EXPECT_EQ(optimum(problem).interval, 40);
  problem.edges[0].allCopies = true;
  EXPECT_THAT(optimum(problem).start, ElementsAre(0, 40 + 30));
  problem.edges[1].allCopies = true;
  EXPECT_THAT(refusal(problem), HasSubstr("cannot run staggered"));
}

TEST(Solver, UsesMayStartAfterTheirNode) {
  Problem problem = pair(2, {{0, 1}});
  problem.maxStages = 1;
  problem.nodes[0].uses = {{0, 10}, {1, 10, 10}};
  problem.nodes[1].uses = {{0, 10, 10}, {1, 10}};
  Schedule schedule = optimum(problem);
  EXPECT_EQ(schedule.interval, 20);
  EXPECT_THAT(schedule.start, ElementsAre(0, 0));
}

TEST(Solver, TheBackEdgeCutsNoPair) {
  // Each pair spans 50 cycles, and together they cover 80.
  Problem problem = machine(1);
  problem.nodes = {{"a"}, {"b"}, {"awaitA"}, {"awaitB"}};
  problem.edges = {{0, 1, 30}, {0, 2, 50}, {1, 3, 50}, {1, 2}};
  problem.uncut = {{0, 2}};
  EXPECT_EQ(optimum(problem).interval, 51);
  problem.uncut.emplace_back(1, 3);
  problem.maxStages = 1;
  EXPECT_EQ(optimum(problem).interval, 81);

  // With a second trip, the two spans can lie side by side.
  problem.maxStages = 2;
  problem.edges.pop_back();
  Schedule schedule = optimum(problem);
  EXPECT_EQ(schedule.interval, 52);
  for (auto [a, b] : problem.uncut) {
    EXPECT_EQ(schedule.trip(a), a);
    EXPECT_EQ(schedule.trip(b), a);
    EXPECT_LT(schedule.phase(a), schedule.phase(b));
  }
  EXPECT_EQ(schedule.phase(schedule.first[0]), 0);
}

TEST(Solver, HandoffsNeedSharedMemory) {
  Problem problem = pair(2, {{0, 1, 10, 0, Kind::Register, 5}});
  problem.nodes[0].handoffBytes = 500;
  EXPECT_THAT(optimum(problem).handoffDepth, ElementsAre(2, 0));
  problem.nodes[0].handoffBytes = 501;
  EXPECT_EQ(optimum(problem).interval, 15);
  problem.nodes[0].handoffBytes = 1001;
  EXPECT_EQ(optimum(problem).interval, 20);
}

TEST(Solver, HandoffsTakeIssueOnBothSides) {
  Problem problem = pair(2, {{0, 1, 10, 0, Kind::Register, 0}});
  problem.nodes[0].handoffIssue = 4;
  for (unsigned longer : {0, 1}) {
    problem.nodes[longer].issue = 12;
    problem.nodes[1 - longer].issue = 10;
    EXPECT_EQ(optimum(problem).interval, 12 + 4);
  }
  problem.nodes[0].handoffIssue = 10;
  EXPECT_THAT(optimum(problem).role, ElementsAre(0, 0));
}

TEST(Solver, GivesUpOnAnIntervalThatItCannotBeat) {
  EXPECT_THAT(refusal(gemm(), {.beat = 1024}),
              HasSubstr("unit 'tensor' needs 1024"));
  EXPECT_EQ(solved(gemm(), {.beat = 1025}).schedule.interval, 1024);
  Problem problem = attention(1, true);
  int64_t least = optimum(problem).interval;
  EXPECT_THAT(refusal(problem, {.beat = least}),
              HasSubstr("no interval below"));
  EXPECT_EQ(solved(problem, {.beat = least + 1}).schedule.interval, least);
}

TEST(Solver, GemmKeepsTheTensorCoreBusy) {
  Schedule schedule = optimum(gemm());
  EXPECT_EQ(schedule.interval, 1024);
  // The MMA has a lead of three quarters of its own time.
  EXPECT_THAT(schedule.start, ElementsAre(0, 0, 10 + 768, 1902, 1903));
  EXPECT_THAT(schedule.role, ElementsAre(0, 2, 2, 2, 2));
  EXPECT_THAT(schedule.depth, ElementsAre(2, 0, 0, 0, 0));
}

TEST(Solver, GemmWithOneBufferIsSerial) {
  Problem problem = gemm();
  problem.sharedBytes = 2 * 49152 - 1;
  Schedule schedule = optimum(problem);
  EXPECT_EQ(schedule.interval, 10 + 1124 + 1 + 10);
  EXPECT_THAT(schedule.start, ElementsAre(0, 0, 10, 1134, 1135));
}

TEST(Solver, ShortNodesBesideAVeryLongOneLoseNoCycle) {
  Problem problem = straightLine(25);
  Schedule schedule = optimum(problem);
  int64_t time = 0;
  for (unsigned node = 0; node < 25; ++node) {
    EXPECT_EQ(schedule.start[node], time);
    time += problem.nodes[node].issue;
  }
  EXPECT_EQ(schedule.interval, schedule.start.back() + 1);
}

TEST(Solver, AttentionOverlapsSoftmaxWithANeighboursMma) {
  Problem problem = attention(1, true);
  problem.roles.back().registers = 240;
  Schedule schedule = optimum(problem);
  // Between the starts of qk and pv, the role issues qk and the previous
  // iteration's exp, awaitPv and rescale. pv's 512 cycles hide all the rest.
  EXPECT_EQ(schedule.interval, 32 + 512 + 1 + 64 + 512);
  const std::vector<int64_t> &start = schedule.start;
  int64_t nextQk = start[attn::Qk] + schedule.interval;
  EXPECT_LT(nextQk, start[attn::Pv]);
  EXPECT_LT(std::abs(start[attn::Exp] - nextQk), 512);

  // With no room for two score tiles beside P, the cycle qk, rescale, exp, pv,
  // awaitPv sets the pace.
  problem.roles.back().registers = 210;
  EXPECT_EQ(optimum(problem).interval, 32 + 64 + 512 + 612 + 1);
}

TEST(Solver, TwoWarpgroupsOfAttentionShareTheTensorCore) {
  Schedule schedule = optimum(attention(2, false));
  EXPECT_EQ(schedule.interval, 2048);
  for (unsigned node = 0; node < 12; ++node) {
    EXPECT_EQ(schedule.role[2 + node], 2U);
    EXPECT_EQ(schedule.role[14 + node], 3U);
  }
}

TEST(Solver, LoadsAreLateAndReleasesEarly) {
  Schedule schedule = optimum(attention(2, true));
  const std::vector<int64_t> &start = schedule.start;
  for (unsigned tile : {0, 12}) {
    EXPECT_EQ(start[tile + attn::ReleaseK], start[tile + attn::AwaitQk] + 1);
    EXPECT_EQ(start[tile + attn::ReleaseV], start[tile + attn::AwaitPv] + 1);
  }
  // V would cost the loading role a trip by passing the next K, so it may stop
  // there.
  auto firstWait = [&](unsigned wait) {
    return std::min(start[wait], start[12 + wait]);
  };
  EXPECT_EQ(start[attn::LoadK], firstWait(attn::WaitK));
  EXPECT_EQ(start[attn::LoadV],
            std::min(firstWait(attn::WaitV),
                     start[attn::LoadK] + schedule.interval - 40));
}

TEST(Solver, PipelinesWithoutABudget) {
  Problem problem = attention(1, true);
  problem.roles.back().registers = 240;
  int64_t least = optimum(problem).interval;
  for (uint64_t budget : {0, 1, 100}) {
    Solution solution = solved(problem, {budget});
    EXPECT_EQ(solution.quality, Quality::Fallback);
    EXPECT_LT(solution.schedule.interval, least + least / 5);
  }
  problem.maxStages = 1;
  EXPECT_GT(optimum(problem).interval, least + least / 5);
}

TEST(Solver, ClaimsOnlyWhatItsBudgetProves) {
  Problem problem = attention(1, true);
  problem.roles.back().registers = 240;
  int64_t least = optimum(problem).interval;
  std::set<Quality> seen;
  for (uint64_t budget = 1000;
       budget < SolverOptions().budget && !seen.contains(Quality::Optimal);
       budget += budget / 2) {
    Solution solution = solved(problem, {budget});
    seen.insert(solution.quality);
    if (solution.quality == Quality::Optimal)
      EXPECT_EQ(solution.schedule.interval, least);
    else
      EXPECT_GE(solution.schedule.interval, least);
  }
  EXPECT_THAT(seen, ElementsAre(Quality::Optimal, Quality::Feasible,
                                Quality::Fallback));
}

TEST(Solver, VeryLargeProblemsArePipelinedToo) {
  for (unsigned length : {50, 1360}) {
    Solution solution = solved(unrolled(length));
    EXPECT_EQ(solution.quality, Quality::Fallback);
    // Program order takes 1.8 times the bound.
    EXPECT_LT(solution.schedule.interval, solution.lowerBound * 9 / 8);
  }
}

/// Too large for brute force, so the checker judges, and more effort must not
/// hurt.
TEST(Solver, HeuristicsAndZ3AgreeOnLargerProblems) {
  unsigned compared = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Problem problem = randomProblem(random, 8, 40);
    problem.sharedBytes += 10;
    for (Role &role : problem.roles)
      role.registers += 6;
    if (seed % 2 == 0)
      addCopies(random, problem);
    if (seed % 3 == 0)
      addLimits(random, problem);
    // Some nodes are as slight as waits, whose exclusion is encoded lazily.
    for (Node &node : problem.nodes)
      node.issue =
          node.uses.empty() && node.registers == 0 ? 1 : 8 * node.issue;
    llvm::Expected<Solution> quick = solve(problem, {.budget = 0});
    if (!quick) {
      EXPECT_THAT(llvm::toString(quick.takeError()),
                  testing::Not(HasSubstr("invalid")));
      continue;
    }
    Schedule best = optimum(problem);
    EXPECT_LE(best.interval, quick->schedule.interval);
    EXPECT_GE(best.interval, quick->lowerBound);
    ++compared;
  }
  EXPECT_GE(compared, 20U);
}

TEST(Solver, IsDeterministicAcrossThreads) {
  Problem problem = attention(2, true);
  // The small budget ends the search midway, which is the delicate case.
  for (SolverOptions options : {SolverOptions{}, SolverOptions{200000}}) {
    Solution expected = solved(problem, options);
    std::vector<std::jthread> threads(3);
    for (std::jthread &thread : threads)
      thread = std::jthread([&] {
        Solution solution = solved(problem, options);
        EXPECT_EQ(solution.quality, expected.quality);
        EXPECT_EQ(solution.schedule.interval, expected.schedule.interval);
        EXPECT_EQ(solution.schedule.start, expected.schedule.start);
        EXPECT_EQ(solution.schedule.role, expected.schedule.role);
      });
  }
}

} // namespace
