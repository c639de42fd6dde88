//===- Loops.h - Problems that the tests share ------------------*- C++ -*-===//

#ifndef GPUC_TEST_UNIT_SCHEDULE_LOOPS_H
#define GPUC_TEST_UNIT_SCHEDULE_LOOPS_H

#include "gpuc/Schedule/Solver.h"

#include <random>

namespace gpuc::schedule::test {

using Kind = Edge::Kind;

inline unsigned add(Problem &problem, Node node) {
  problem.nodes.push_back(std::move(node));
  return problem.nodes.size() - 1;
}

/// Two units, and `roles` roles of one warp and 100 registers.
Problem machine(unsigned roles);

/// The nodes of `gemm`.
enum GemmNode : uint8_t { Load, Wait, Mma, Await, Release };
Problem gemm();

namespace attn {
/// The nodes of `attention`. Each further sub-tile repeats those from `WaitK`.
enum : uint8_t {
  LoadK,
  LoadV,
  WaitK,
  Qk,
  AwaitQk,
  ReleaseK,
  Max,
  Exp,
  Sum,
  Rescale,
  WaitV,
  Pv,
  AwaitPv,
  ReleaseV
};
} // namespace attn

/// Hopper's attention forward. Each of `tiles` sub-tiles has a role to itself
/// if `pinned`, and may otherwise spread over all the warpgroups.
Problem attention(unsigned tiles, bool pinned);

/// A chain of `length` nodes in one stage, with a nested loop in the middle.
Problem straightLine(unsigned length);

/// `length` steps in one role, each an MMA, its await and some arithmetic that
/// the next step reads.
Problem unrolled(unsigned length);

/// A problem with every kind of constraint, whose costs are at most `cycles`.
Problem randomProblem(std::mt19937 &random, unsigned nodes, unsigned cycles);

/// Gives the roles of `problem` copies, and adds barriers among them.
void addCopies(std::mt19937 &random, Problem &problem);

/// Adds uncut pairs, costs of hand-offs and a granule of registers.
void addLimits(std::mt19937 &random, Problem &problem);

/// Solves `problem`, or throws the reason why it cannot.
Solution solved(const Problem &problem, const SolverOptions &options = {});

/// Expects the schedule to be proved optimal.
Schedule optimum(const Problem &problem);

std::string refusal(const Problem &problem, const SolverOptions &options = {});

} // namespace gpuc::schedule::test

#endif // GPUC_TEST_UNIT_SCHEDULE_LOOPS_H
