//===- Analysis.cpp - What holds in every schedule of a problem -----------===//

#include "Analysis.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using llvm::Error;

namespace gpuc::schedule {

Precedence reuseAfter(const Edge &use, unsigned depth) {
  // Within one cycle the use must win the tie; otherwise it needs its own.
  bool winsTie = std::pair(use.distance, use.to) < std::pair(depth, use.from);
  return {use.to, use.from, winsTie ? 0 : 1, int64_t{depth} - use.distance};
}

int64_t unitConflict(const Node &first, const Node &second) {
  int64_t cycles = 0;
  for (const UnitUse &held : first.uses)
    for (const UnitUse &wanted : second.uses)
      if (held.unit == wanted.unit && wanted.cycles > 0)
        cycles = std::max(cycles, held.cycles);
  return cycles;
}

Error sharedMemoryError(const Problem &problem) {
  std::vector<std::string> buffers;
  int64_t total = 0;
  for (const Node &node : problem.nodes) {
    total += node.bufferBytes;
    if (node.bufferBytes != 0)
      buffers.push_back(
          llvm::formatv("'{0}' takes {1}", node.name, node.bufferBytes));
  }
  return llvm::createStringError(
      llvm::formatv(
          "the buffers exceed the {0} bytes of shared memory{1}: one copy of "
          "each takes {2} bytes ({3})",
          problem.sharedBytes,
          total > problem.sharedBytes ? "" : ", since some need several copies",
          total, llvm::join(buffers, ", "))
          .str());
}

static void formGroups(Analysis &analysis) {
  const Problem &problem = analysis.problem;
  llvm::IntEqClasses classes(analysis.size());
  for (const Edge &edge : problem.edges)
    if (edge.kind == Edge::Kind::Local ||
        (edge.kind == Edge::Kind::Register && !edge.handoff))
      classes.join(edge.from, edge.to);
  std::map<unsigned, unsigned> streams;
  for (auto [index, node] : llvm::enumerate(problem.nodes))
    if (node.stream)
      classes.join(index,
                   streams.try_emplace(*node.stream, index).first->second);
  classes.compress();

  analysis.groups.resize(classes.getNumClasses());
  for (auto [index, node] : llvm::enumerate(problem.nodes)) {
    analysis.nodes[index].group = classes[index];
    Group &group = analysis.groups[classes[index]];
    group.nodes.push_back(index);
    group.issue += node.issue;
    if (node.stream)
      group.stream = node.stream;
  }
}

static Error findRoles(const Problem &problem, Group &group) {
  group.roles = llvm::to_vector(llvm::seq<unsigned>(problem.roles.size()));
  llvm::sort(group.roles, [&](unsigned a, unsigned b) {
    return std::pair(problem.roles[a].warps, a) <
           std::pair(problem.roles[b].warps, b);
  });
  const Node *largest = &problem.nodes[group.nodes.front()];
  for (unsigned index : group.nodes) {
    const Node &node = problem.nodes[index];
    if (node.stream != group.stream)
      return llvm::createStringError(
          llvm::formatv(
              "'{0}' must share a role with stream {1}, but is not part of it",
              node.name, group.stream.value_or(0))
              .str());
    llvm::erase_if(group.roles, [&](unsigned role) {
      return !node.roles.empty() && !llvm::is_contained(node.roles, role);
    });
    if (group.roles.empty())
      return llvm::createStringError(
          "no role can run both '" + node.name +
          "' and the nodes that must share its role");
    if (node.registers > largest->registers)
      largest = &node;
  }

  const Role &roomiest =
      problem
          .roles[*llvm::max_element(group.roles, [&](unsigned a, unsigned b) {
            return problem.roles[a].registers < problem.roles[b].registers;
          })];
  if (largest->registers > roomiest.registers)
    return llvm::createStringError(
        llvm::formatv(
            "'{0}' takes {1} registers, which exceeds the {2} of role '{3}'",
            largest->name, largest->registers, roomiest.registers,
            roomiest.name)
            .str());
  llvm::erase_if(group.roles, [&](unsigned role) {
    return problem.roles[role].registers < largest->registers;
  });
  return Error::success();
}

/// Takes each role that a group is bound to away from the groups it excludes.
static Error reserveRoles(Analysis &analysis) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const Group &owner : analysis.groups) {
      if (owner.roles.size() != 1)
        continue;
      for (Group &other : analysis.groups) {
        if (!owner.excludes(other) ||
            !llvm::is_contained(other.roles, owner.roles.front()))
          continue;
        llvm::erase(other.roles, owner.roles.front());
        changed = true;
        if (other.roles.empty())
          return llvm::createStringError(
              "no role is left for '" +
              analysis.problem.nodes[other.nodes.front()].name +
              "': each stream needs a role of its own");
      }
    }
  }
  return Error::success();
}

static void collectDependences(Analysis &analysis) {
  const Problem &problem = analysis.problem;
  auto add = [&](unsigned from, unsigned to, int64_t latency,
                 int64_t distance) {
    // The later node also waits for whatever the two are sure to share.
    latency =
        std::max(latency, unitConflict(problem.nodes[from], problem.nodes[to]));
    if (analysis.nodes[from].group == analysis.nodes[to].group)
      latency = std::max(latency, problem.nodes[from].issue);
    analysis.dependences.push_back({from, to, latency, distance});
  };

  for (auto [node, facts] : llvm::zip(problem.nodes, analysis.nodes))
    facts.reach = std::max(node.issue, unitConflict(node, node));
  for (const Edge &edge : problem.edges) {
    add(edge.from, edge.to, edge.latency, edge.distance);
    NodeFacts &facts = analysis.nodes[edge.from];
    facts.reach =
        std::max(facts.reach, edge.latency + edge.handoff.value_or(0));
    if (edge.kind == Edge::Kind::Register)
      facts.registerUses.push_back(edge);
    if (edge.kind == Edge::Kind::Buffer &&
        problem.nodes[edge.from].bufferBytes != 0)
      facts.bufferUses.push_back(edge);
  }

  for (const NodeFacts &facts : analysis.nodes) {
    analysis.serialInterval += facts.reach;
    if (llvm::none_of(facts.registerUses, [](const Edge &use) {
          return use.to == use.from && use.distance == 1;
        }))
      continue;
    for (const Edge &use : facts.registerUses)
      if (use.distance == 0 || (use.distance == 1 && use.to < use.from))
        add(use.to, use.from, 0, 1 - use.distance);
  }
}

static Error boundDepths(Analysis &analysis) {
  const Problem &problem = analysis.problem;
  int64_t spareBytes = problem.sharedBytes;
  for (const Node &node : problem.nodes)
    spareBytes -= node.bufferBytes;
  if (spareBytes < 0)
    return sharedMemoryError(problem);

  for (auto [node, facts] : llvm::zip(problem.nodes, analysis.nodes)) {
    if (node.bufferBytes == 0)
      continue;
    int64_t useful = 1;
    for (const Edge &use : facts.bufferUses)
      useful = std::max<int64_t>(useful, use.distance + problem.maxStages);
    facts.maxDepth = std::min(useful, 1 + spareBytes / node.bufferBytes);
    for (const Edge &use : facts.bufferUses)
      analysis.reuses.push_back(reuseAfter(use, facts.maxDepth));
  }
  return Error::success();
}

llvm::Expected<Analysis> Analysis::run(const Problem &problem) {
  if (Error error = verify(problem))
    return error;
  Analysis analysis{problem};
  analysis.nodes.resize(problem.nodes.size());
  formGroups(analysis);
  for (Group &group : analysis.groups)
    if (Error error = findRoles(problem, group))
      return error;
  if (Error error = reserveRoles(analysis))
    return error;
  collectDependences(analysis);
  if (Error error = boundDepths(analysis))
    return error;
  return analysis;
}

} // namespace gpuc::schedule
