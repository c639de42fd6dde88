//===- Problem.cpp - Well-formedness of a problem -------------------------===//

#include "gpuc/Schedule/Problem.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using namespace gpuc::schedule;
using llvm::Error;

// Within these limits no sum of times overflows 64 bits, and no coefficient
// overflows the 32 bits that Z3 gives it.
constexpr size_t nodeLimit = 4096;
constexpr size_t edgeLimit = 32768;
constexpr int64_t cycleLimit = int64_t{1} << 30;
constexpr int64_t handoffLimit = 1 << 24;
constexpr int64_t bufferLimit = int64_t{1} << 48;
constexpr int64_t sharedLimit = int64_t{1} << 30;
constexpr int64_t registerLimit = 1 << 20;
constexpr int64_t warpLimit = 1024;
constexpr int64_t copyLimit = 8;
constexpr int64_t stageLimit = 16;
constexpr int64_t distanceLimit = 64;

namespace {

/// Keeps the first fault that it is told of.
class Verifier {
public:
  explicit Verifier(const Problem &problem) : problem(problem) {}

  Error run() {
    inRange("the problem", "node count", problem.nodes.size(), 0, nodeLimit);
    inRange("the problem", "edge count", problem.edges.size(), 0, edgeLimit);
    inRange("the problem", "maxStages", problem.maxStages, 1, stageLimit);
    inRange("the problem", "sharedBytes", problem.sharedBytes, 0, sharedLimit);
    inRange("the problem", "uncut count", problem.uncut.size(), 0, nodeLimit);
    inRange("the problem", "registerGranule", problem.registerGranule, 1,
            registerLimit);
    if (problem.roles.empty() && !problem.nodes.empty())
      fail("the problem has no roles");
    for (const Role &role : problem.roles)
      visit(role);
    for (const Node &node : problem.nodes)
      visit(node);
    for (const Edge &edge : problem.edges)
      visit(edge);
    for (auto [a, b] : problem.uncut)
      inRange("an uncut pair", "node", std::max(a, b), 0,
              std::ssize(problem.nodes) - 1);
    if (fault.empty())
      return Error::success();
    return llvm::createStringError("malformed scheduling problem: " + fault);
  }

private:
  void visit(const Role &role) {
    std::string owner = "role '" + role.name + "'";
    inRange(owner, "warps", role.warps, 0, warpLimit);
    inRange(owner, "registers", role.registers, 0, registerLimit);
    inRange(owner, "copies", role.copies, 1, copyLimit);
  }

  void visit(const Node &node) {
    std::string owner = "node '" + node.name + "'";
    inRange(owner, "issue", node.issue, 1, cycleLimit);
    inRange(owner, "registers", node.registers, 0, registerLimit);
    inRange(owner, "bufferBytes", node.bufferBytes, 0, bufferLimit);
    for (unsigned role : node.roles)
      inRange(owner, "role", role, 0, std::ssize(problem.roles) - 1);
    inRange(owner, "handoffBytes", node.handoffBytes, 0, bufferLimit);
    inRange(owner, "handoffIssue", node.handoffIssue, 0, handoffLimit);
    llvm::SmallSet<unsigned, 2> copies;
    for (auto [index, role] : llvm::enumerate(problem.roles))
      if (node.roles.empty() || llvm::is_contained(node.roles, index))
        copies.insert(role.copies);
    if (copies.size() > 1)
      fail(owner + " allows roles with different numbers of copies");
    llvm::SmallSet<unsigned, 4> units;
    for (const UnitUse &use : node.uses) {
      inRange(owner, "unit", use.unit, 0, std::ssize(problem.units) - 1);
      inRange(owner, "unit cycles", use.cycles, 0, cycleLimit);
      inRange(owner, "unit offset", use.offset, 0, cycleLimit);
      if (!units.insert(use.unit).second)
        fail(owner + " lists a unit twice");
    }
  }

  void visit(const Edge &edge) {
    for (unsigned node : {edge.from, edge.to})
      inRange("an edge", "node", node, 0, std::ssize(problem.nodes) - 1);
    if (!fault.empty())
      return;
    std::string owner = "edge '" + problem.nodes[edge.from].name + "' -> '" +
                        problem.nodes[edge.to].name + "'";
    inRange(owner, "latency", edge.latency, 0, cycleLimit);
    inRange(owner, "handoff", edge.handoff.value_or(0), 0, cycleLimit);
    inRange(owner, "distance", edge.distance, 0, distanceLimit);
    if (edge.distance == 0 && edge.from >= edge.to)
      fail(owner + " has distance 0 but does not lead to a later node");
  }

  void inRange(llvm::StringRef owner, llvm::StringRef field, int64_t value,
               int64_t low, int64_t high) {
    if (value < low || value > high)
      fail(llvm::formatv("{0} has {1} {2}, outside [{3}, {4}]", owner, field,
                         value, low, high));
  }

  void fail(std::string message) {
    if (fault.empty())
      fault = std::move(message);
  }

  const Problem &problem;
  std::string fault;
};

} // namespace

Error gpuc::schedule::verify(const Problem &problem) {
  return Verifier(problem).run();
}

int64_t Schedule::phase(unsigned node) const {
  return llvm::mod(start[node] - start[first[role[node]]], interval);
}

unsigned Schedule::trip(unsigned node) const {
  unsigned earliest = node;
  for (unsigned other = 0; other < start.size(); ++other)
    if (role[other] == role[node] && start[other] < start[earliest])
      earliest = other;
  return (start[node] - start[earliest] + phase(earliest)) / interval;
}
