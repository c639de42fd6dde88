//===- AttentionTest.cpp - Attention on equal warpgroups ------------------===//

#include "Loops.h"

#include "llvm/ADT/STLExtras.h"

#include <gmock/gmock.h>

#include <map>

using namespace gpuc::schedule;
using namespace gpuc::schedule::test;
using testing::ElementsAre;

namespace {

enum : uint8_t { Tensor, Sfu, Alu, Shared };
enum : uint8_t { Compute, Loader, Storer };

/// Builds a Hopper loop node by node. Nodes are known by their names.
class Loop {
public:
  Loop(unsigned copies, unsigned registers)
      : problem{
            .units = {{"tensor"}, {"sfu"}, {"alu"}, {"shared"}},
            .roles = {{"compute", 4, registers, copies}, {"load"}, {"store"}},
            .sharedBytes = 196608} {}

  unsigned operator[](const std::string &name) const {
    return numbers.at(name);
  }

  void edge(const std::string &from, const std::string &to, Kind kind,
            unsigned distance = 0) {
    const Node &node = problem.nodes[numbers.at(from)];
    problem.edges.push_back(
        {numbers.at(from), numbers.at(to), node.issue, distance, kind});
  }

  void node(Node node, const std::vector<std::string> &operands = {}) {
    if (node.roles.empty())
      node.roles = {Compute};
    numbers[node.name] = add(problem, node);
    for (const std::string &operand : operands)
      edge(operand, node.name, Kind::Register);
  }

  void load(const std::string &tile, int64_t bytes) {
    node({.name = "load " + tile,
          .issue = 40,
          .roles = {Loader},
          .stream = 0,
          .bufferBytes = bytes});
    node({"wait " + tile, 10});
    edge("load " + tile, "wait " + tile, Kind::Order);
  }

  void release(const std::string &tile, const std::string &after) {
    node({"release " + tile, 10});
    edge(after, "release " + tile, Kind::Local);
    edge("load " + tile, "release " + tile, Kind::Buffer);
  }

  void alu(const std::string &name, int64_t cycles, unsigned registers,
           const std::vector<std::string> &operands) {
    node({.name = name,
          .issue = cycles,
          .uses = {{Alu, cycles}},
          .registers = registers},
         operands);
  }

  /// An MMA and its await, which holds the operands that are in registers. An
  /// MMA that `accumulates` has a result that nothing else reads.
  void mma(const std::string &name, int64_t cycles, unsigned registers,
           const std::string &after, const std::vector<std::string> &held = {},
           bool accumulates = false) {
    std::string await = "await " + name;
    node({.name = name,
          .issue = 64,
          .uses = {{Tensor, cycles}},
          .registers = registers},
         held);
    edge(after, name, Kind::Local);
    node({.name = await, .registers = accumulates ? 0 : registers}, held);
    edge(name, await, accumulates ? Kind::Local : Kind::Register);
    problem.edges.back().latency = cycles + 100;
    if (accumulates) {
      edge(name, name, Kind::Register, 1);
      return;
    }
    edge(await, name, Kind::Local, 1);
    problem.uncut.emplace_back(numbers.at(name), numbers.at(await));
  }

  /// Those of `names` in the order of a trip, each with its trip if not the
  /// first.
  std::vector<std::string> order(const Schedule &schedule,
                                 std::vector<std::string> names) const {
    llvm::sort(names, [&](const std::string &a, const std::string &b) {
      return schedule.phase(numbers.at(a)) < schedule.phase(numbers.at(b));
    });
    unsigned least = problem.maxStages;
    for (const std::string &name : names)
      least = std::min(least, schedule.trip(numbers.at(name)));
    for (std::string &name : names)
      if (unsigned trip = schedule.trip(numbers.at(name)) - least)
        name += "-" + std::to_string(trip);
    return names;
  }

  Problem problem;

private:
  std::map<std::string, unsigned> numbers;
};

/// Each copy has 64 rows, and a step 176 keys of 128 elements.
Loop forward(unsigned copies, unsigned registers, int64_t exp = 704) {
  Loop loop(copies, registers);
  loop.load("K", 45056);
  loop.mma("QK", 704, 88, "wait K");
  loop.release("K", "await QK");
  loop.alu("max", 176, 4, {"await QK"});
  loop.edge("max", "max", Kind::Register, 1);
  loop.node({.name = "exp",
             .issue = exp,
             .uses = {{Sfu, exp}, {Alu, 200}},
             .registers = 88},
            {"await QK", "max"});
  loop.alu("convert", 88, 44, {"exp"});
  loop.alu("rescale", 64, 64, {"max"});
  loop.load("V", 45056);
  loop.mma("PV", 704, 64, "wait V", {"convert"});
  loop.edge("rescale", "PV", Kind::Register);
  loop.edge("await PV", "rescale", Kind::Register, 1);
  loop.release("V", "await PV");
  return loop;
}

/// Each copy has 64 keys, and a step 80 rows of 128 elements. dQ needs the dS
/// of all copies if `exchanges`.
Loop backward(unsigned copies, unsigned registers, bool exchanges) {
  Loop loop(copies, registers);
  for (const char *tile : {"Q", "dO"})
    loop.load(tile, 20480);
  loop.mma("S", 320, 40, "wait Q");
  loop.mma("dP", 320, 40, "wait dO");
  for (std::string row : {"L", "D"}) {
    loop.load(row, 320);
    loop.node(
        {.name = row, .issue = 30, .uses = {{Shared, 20}}, .registers = 4});
    loop.edge("wait " + row, row, Kind::Local);
    loop.release(row, row);
  }
  loop.node({.name = "exp",
             .issue = 320,
             .uses = {{Sfu, 320}, {Alu, 40}},
             .registers = 40},
            {"await S", "L"});
  loop.alu("dS", 120, 20, {"exp", "await dP", "D"});
  loop.alu("P", 40, 20, {"exp"});
  loop.mma("dV", 320, 64, "wait dO", {"P"}, true);
  loop.node({.name = "load dS",
             .issue = 80,
             .uses = {{Shared, 80}},
             .bufferBytes = 20480},
            {"dS"});
  loop.mma("dK", 320, 64, "wait Q", {"dS"}, true);
  loop.node({"wait dS", 10});
  loop.edge("load dS", "wait dS", Kind::Local);
  loop.problem.edges.back().allCopies = exchanges;
  loop.mma("dQ", 320, 40, "wait dS");
  loop.release("dS", "await dQ");
  loop.problem.edges.back().allCopies = exchanges;
  loop.release("dO", "await dV");
  loop.edge("await dP", "release dO", Kind::Local);
  loop.release("Q", "await dK");
  loop.edge("await S", "release Q", Kind::Local);
  loop.node({.name = "write",
             .issue = 160,
             .uses = {{Shared, 160}},
             .bufferBytes = 40960},
            {"await dQ"});
  loop.node({.name = "store", .issue = 40, .roles = {Storer}, .stream = 1});
  loop.edge("write", "store", Kind::Buffer);
  return loop;
}

const std::vector<std::string> forwardWork{"QK", "PV", "await QK", "exp",
                                           "await PV"};

TEST(Attention, ForwardFindsTheOrderOfFlashAttention3) {
  Loop loop = forward(2, 214);
  Schedule schedule = optimum(loop.problem);
  EXPECT_EQ(schedule.interval, 4 * 704);
  EXPECT_THAT(loop.order(schedule, forwardWork),
              ElementsAre("QK", "PV-1", "await QK", "exp", "await PV-1"));
}

TEST(Attention, FewerRegistersLeaveTheOverlapToTheOtherCopies) {
  // P must be gone before the next scores come, so two copies fall short.
  EXPECT_GT(optimum(forward(2, 160).problem).interval, 4 * 704);
  Loop loop = forward(3, 160);
  Schedule schedule = optimum(loop.problem);
  EXPECT_EQ(schedule.interval, 6 * 704);
  EXPECT_THAT(loop.order(schedule, forwardWork),
              ElementsAre("QK", "await QK", "exp", "PV", "await PV"));
}

TEST(Attention, ASlowerSpecialFunctionUnitSetsThePace) {
  // At half the rate it is as busy as the tensor core, and the copies still
  // hide both.
  EXPECT_EQ(optimum(forward(2, 214, 1408).problem).interval, 4 * 704);
  EXPECT_EQ(optimum(forward(1, 214, 1408).problem).interval,
            optimum(forward(1, 214).problem).interval + 704);
  Solution solution = solved(forward(2, 214, 1500).problem);
  EXPECT_EQ(solution.quality, Solution::Quality::Optimal);
  EXPECT_EQ(solution.schedule.interval, 2 * 1500);
  EXPECT_EQ(solution.limit, "unit 'sfu'");
}

TEST(Attention, OneWarpgroupOverlapsItsOwnWork) {
  Loop loop = forward(1, 214);
  Schedule schedule = optimum(loop.problem);
  EXPECT_THAT(loop.order(schedule, forwardWork),
              ElementsAre("QK", "PV-1", "await QK", "exp", "await PV-1"));
}

TEST(Attention, BackwardKeepsTheTensorCoreBusy) {
  for (bool exchanges : {false, true})
    EXPECT_EQ(optimum(backward(2, 232, exchanges).problem).interval,
              2 * 5 * 320);
}

TEST(Attention, TheHeuristicsAloneMeetTheBound) {
  for (const Loop &loop : {forward(2, 214), forward(3, 160),
                           backward(2, 232, false), backward(2, 232, true)}) {
    Solution solution = solved(loop.problem, {.budget = 0});
    EXPECT_EQ(solution.schedule.interval, solution.lowerBound);
  }
}

} // namespace
