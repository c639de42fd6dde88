//===- Windows.cpp - What longest paths decide at one interval ------------===//

#include "Windows.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc::schedule {

Windows::Windows(const Analysis &analysis, int64_t interval)
    : analysis(analysis), interval(interval) {
  unsigned origin = analysis.size();
  gaps.assign(origin + 1,
              std::vector<int64_t>(origin + 1, 1 - analysis.horizon(interval)));
  for (unsigned node = 0; node <= origin; ++node)
    gaps[node][node] = gaps[origin][node] = 0;
  for (const Precedence &edge :
       llvm::concat<const Precedence>(analysis.dependences, analysis.reuses))
    gaps[edge.from][edge.to] =
        std::max(gaps[edge.from][edge.to], edge.gap(interval));
  for (unsigned via = 0; via <= origin; ++via)
    for (std::vector<int64_t> &row : gaps)
      for (unsigned to = 0; to <= origin; ++to)
        row[to] = std::max(row[to], row[via] + gaps[via][to]);
}

/// Sets of nodes that each fill one role, and no two the same.
static std::vector<llvm::SmallVector<unsigned>>
findFixedRoles(const Analysis &analysis) {
  std::vector<llvm::SmallVector<unsigned>> sets(analysis.problem.roles.size());
  for (const Group &group : analysis.groups) {
    if (group.stream)
      sets.push_back(group.nodes);
    else if (group.roles.size() == 1)
      llvm::append_range(sets[group.roles.front()], group.nodes);
  }
  llvm::erase_if(sets, [](const auto &nodes) { return nodes.empty(); });
  return sets;
}

/// Each value is born while all the accumulators of its group are live.
static int64_t leastRegisters(const Analysis &analysis) {
  int64_t least = 0;
  for (const Group &group : analysis.groups) {
    int64_t carried = 0;
    int64_t largest = 0;
    for (unsigned node : group.nodes) {
      int64_t registers = analysis.problem.nodes[node].registers;
      if (analysis.nodes[node].isAlwaysLive)
        carried += registers;
      else
        largest = std::max(largest, registers);
    }
    least = std::max(least, carried + largest);
  }
  return least;
}

int64_t Windows::leastStages() const {
  int64_t trips = 0;
  for (llvm::ArrayRef<unsigned> nodes : findFixedRoles(analysis)) {
    int64_t span = 0;
    for (unsigned from : nodes)
      for (unsigned to : nodes)
        span = std::max(span, least(from, to));
    trips += span / interval;
  }
  return trips;
}

int64_t Windows::leastMemory() const {
  int64_t bytes = 0;
  for (auto [node, facts] : llvm::zip(analysis.problem.nodes, analysis.nodes)) {
    unsigned depth = 1;
    for (const Edge &use : facts.bufferUses)
      while (most(use.to, use.from) <
             analysis.reuseAfter(use, depth).gap(interval))
        ++depth;
    bytes += depth * node.bufferBytes;
  }
  return bytes;
}

int64_t Windows::floor(Objective objective) const {
  switch (objective) {
  case Objective::Handoffs:
  case Objective::Exposure:
    return 0;
  case Objective::Roles:
    return std::ssize(findFixedRoles(analysis));
  case Objective::Stages:
    return leastStages();
  case Objective::Registers:
    return leastRegisters(analysis);
  case Objective::Memory:
    return leastMemory();
  }
  llvm_unreachable("unknown objective");
}

} // namespace gpuc::schedule
