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
  Schedule schedule{
      1024, {0, 0, 10, 1134, 1135}, {0, 2, 2, 2, 2}, {2, 0, 0, 0, 0}};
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
  problem = machine(2);
  problem.nodes = {{.name = "write", .bufferBytes = 1}, {.name = "read"}};
  problem.edges = {{0, 1, 0, 0, Kind::Buffer}};
  schedule = {5, {0, 5}, {0, 1}, {1, 0}};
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

} // namespace
