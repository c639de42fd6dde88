//===- CheckerTest.cpp - Each way for a schedule to be wrong --------------===//

#include "Loops.h"

#include "gpuc/Schedule/Checker.h"

#include <gmock/gmock.h>

using namespace gpuc::schedule;
using namespace gpuc::schedule::test;
using testing::HasSubstr;

namespace {

struct Checker : testing::Test {
  std::string verdict() const {
    return llvm::toString(check(problem, schedule));
  }

  Problem problem = gemm();
  Schedule schedule{.interval = 1024,
                    .start = {0, 0, 10, 1134, 1135},
                    .role = {0, 2, 2, 2, 2},
                    .depth = {2, 0, 0, 0, 0},
                    .first = {Load, 0, Wait},
                    .handoffDepth = {0, 0, 0, 0, 0},
                    .registers = {0, 0, 200}};

  /// Two nodes, each in a role of its own.
  void makePair(int64_t interval, int64_t second) {
    problem = machine(2);
    problem.nodes = {{.name = "a", .roles = {0}}, {.name = "b", .roles = {1}}};
    schedule = {interval, {0, second}, {0, 1},  {0, 0},
                {0, 1},   {0, 0},      {96, 96}};
  }
};

TEST_F(Checker, AcceptsAValidScheduleAndDeeperRings) {
  EXPECT_EQ(verdict(), "");
  schedule.depth[Load] = 4;
  EXPECT_EQ(verdict(), "");
}

TEST_F(Checker, RejectsAWrongShape) {
  problem.maxStages = 1;
  EXPECT_THAT(verdict(), HasSubstr("'await' starts after the last"));
  schedule.start[Load] = -1;
  EXPECT_THAT(verdict(), HasSubstr("earliest start"));
  schedule.interval = 0;
  EXPECT_THAT(verdict(), HasSubstr("interval 0"));
  schedule.role.pop_back();
  EXPECT_THAT(verdict(), HasSubstr("one entry"));
  problem.edges[0].to = 9;
  EXPECT_THAT(verdict(), HasSubstr("malformed"));
}

TEST_F(Checker, RejectsAWrongRole) {
  schedule.role[Release] = 1;
  EXPECT_THAT(verdict(), HasSubstr("'await' and 'release' must share a role"));
  schedule.role[Mma] = 1;
  EXPECT_THAT(verdict(), HasSubstr("'mma' cannot run in role 1"));
  schedule.role[Load] = 3;
  EXPECT_THAT(verdict(), HasSubstr("'load' cannot run in role 3"));
}

TEST_F(Checker, RejectsASharedOrSplitStream) {
  schedule.role[Wait] = 0;
  EXPECT_THAT(verdict(), HasSubstr("stream 0"));
  schedule.role[Wait] = 1;
  problem.nodes[Wait].stream = 0;
  EXPECT_THAT(verdict(), HasSubstr("stream 0"));
}

TEST_F(Checker, RejectsAShortLatency) {
  --schedule.start[Await];
  EXPECT_THAT(verdict(), HasSubstr("less than 1124 cycles after 'mma'"));
  --schedule.interval;
  EXPECT_THAT(verdict(), HasSubstr("less than 1024 cycles after 'mma'"));
}

TEST_F(Checker, ChargesHandoffs) {
  problem.edges.push_back({Load, Mma, 4, 0, Kind::Register});
  EXPECT_THAT(verdict(), HasSubstr("must share a role"));
  problem.edges.back().handoff = 7;
  EXPECT_THAT(verdict(), HasSubstr("less than 11 cycles"));
  problem.edges.back().handoff = 6;
  EXPECT_EQ(verdict(), "");
}

TEST_F(Checker, RejectsOverlapModuloTheInterval) {
  problem.nodes[Release].uses = {{0, 1}};
  EXPECT_THAT(verdict(), HasSubstr("'mma' holds unit 'tensor'"));
  problem.nodes[Release].uses.clear();
  problem.nodes[Mma].uses = {{0, 1025}};
  EXPECT_THAT(verdict(), HasSubstr("'mma' starts while 'mma' holds"));
  schedule.start[Release] = 2048 - 9;
  EXPECT_THAT(verdict(), HasSubstr("'wait' starts while 'release' holds role"));
}

TEST_F(Checker, RejectsAWrongDepth) {
  schedule.depth[Load] = 1;
  EXPECT_THAT(verdict(), HasSubstr("overwrites its buffer before 'release'"));
  schedule.depth[Load] = 5;
  EXPECT_THAT(verdict(), HasSubstr("exceed 196608 bytes"));
  schedule.depth[Load] = 0;
  EXPECT_THAT(verdict(), HasSubstr("has depth 0"));
}

TEST_F(Checker, BreaksBufferTiesByIterationThenIndex) {
  makePair(5, 5);
  problem.nodes = {{.name = "write", .bufferBytes = 1}, {.name = "read"}};
  problem.edges = {{0, 1, 0, 0, Kind::Buffer}};
  schedule.depth = {1, 0};
  EXPECT_EQ(verdict(), "");

  // One iteration's write comes before its read of the previous copy.
  problem.edges[0].distance = 1;
  schedule.start = {0, 0};
  EXPECT_THAT(verdict(), HasSubstr("overwrites"));

  std::swap(problem.nodes[0], problem.nodes[1]);
  problem.edges = {{1, 0, 0, 1, Kind::Buffer}};
  schedule.depth = {0, 1};
  EXPECT_EQ(verdict(), "");
}

TEST_F(Checker, CountsEveryLiveCopy) {
  problem.nodes[Wait].registers = 36;
  problem.edges.push_back({Wait, Release, 0, 0, Kind::Register});
  EXPECT_EQ(verdict(), "");
  problem.nodes[Wait].registers = 37;
  EXPECT_THAT(verdict(), HasSubstr("202 registers are live"));
}

TEST_F(Checker, RejectsAReadOfAnOverwrittenAccumulator) {
  problem.edges.push_back({Mma, Release, 0, 0, Kind::Register});
  EXPECT_THAT(verdict(), HasSubstr("updated before 'release' reads it"));
}

TEST_F(Checker, StaggersCopies) {
  makePair(30, 20);
  problem.edges = {{0, 1}};
  problem.roles[0].copies = 3;
  EXPECT_EQ(verdict(), "");
  schedule.start[1] = 19;
  EXPECT_THAT(verdict(), HasSubstr("'b' starts less than 0 cycles after 'a'"));
  problem.roles[1].copies = 3;
  EXPECT_EQ(verdict(), "");
  problem.edges[0].allCopies = true;
  EXPECT_THAT(verdict(), HasSubstr("'b' starts less than"));
  schedule.interval = 31;
  EXPECT_THAT(verdict(), HasSubstr("no multiple of the copies"));
}

TEST_F(Checker, CopiesShareUnitsButNotIssue) {
  makePair(30, 10);
  problem.roles[0].copies = 2;
  problem.nodes[0].issue = 30;
  problem.nodes[0].uses = {{0, 10}};
  problem.nodes[1].uses = {{0, 5}};
  EXPECT_EQ(verdict(), "");
  problem.nodes[1].uses = {{0, 5, 1}};
  EXPECT_THAT(verdict(), HasSubstr("'a' starts while 'b' holds unit"));
}

TEST_F(Checker, KeepsABufferUntilTheLastCopy) {
  makePair(30, 15);
  problem.roles[1].copies = 2;
  problem.nodes[0].bufferBytes = 1;
  problem.edges = {{0, 1, 0, 0, Kind::Buffer}};
  schedule.depth[0] = 1;
  EXPECT_EQ(verdict(), "");
  ++schedule.start[1];
  EXPECT_THAT(verdict(), HasSubstr("overwrites"));
}

TEST_F(Checker, RejectsABadBackEdge) {
  problem.uncut = {{Await, Release}};
  EXPECT_EQ(verdict(), "");
  schedule.first[2] = Release;
  EXPECT_THAT(verdict(),
              HasSubstr("'await' and 'release' are not in one trip"));
  problem.maxStages = 2;
  schedule.first[2] = Mma;
  EXPECT_THAT(verdict(), HasSubstr("spans more than 2 trips"));
  schedule.first[2] = Load;
  EXPECT_THAT(verdict(), HasSubstr("does not start over at one of its nodes"));
}

TEST_F(Checker, AHandoffTakesMemoryAndRegistersOnBothSides) {
  makePair(10, 11);
  problem.nodes[0].registers = 60;
  problem.nodes[0].handoffBytes = 500;
  problem.edges = {{0, 1, 0, 0, Kind::Register, 0}};
  schedule.handoffDepth[0] = 1;
  EXPECT_THAT(verdict(), HasSubstr("depth 1 is too little to hand 'a' off"));
  schedule.handoffDepth[0] = 3;
  EXPECT_THAT(verdict(), HasSubstr("exceed 1000 bytes"));
  schedule.handoffDepth[0] = 2;
  EXPECT_EQ(verdict(), "");
  problem.nodes[1].registers = 37;
  EXPECT_THAT(verdict(), HasSubstr("97 registers are live at cycle 1"));
}

TEST_F(Checker, BudgetsHoldTheValuesInWholeGranules) {
  schedule.registers[2] = 128;
  EXPECT_EQ(verdict(), "");
  schedule.registers[2] = 120;
  EXPECT_THAT(verdict(), HasSubstr("role 'math' has 120"));
  schedule.registers[2] = 129;
  EXPECT_THAT(verdict(), HasSubstr("no multiple of 8"));
}

} // namespace
