//===- Analysis.cpp - What holds in every schedule of a problem -----------===//

#include "Analysis.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <numeric>

using llvm::Error;

namespace gpuc::schedule {

Precedence Analysis::order(const Edge &edge) const {
  unsigned copies = nodes[edge.from].copies;
  if (!edge.allCopies && copies == nodes[edge.to].copies)
    return {edge.from, edge.to, edge.latency, edge.distance};
  return {edge.from, edge.to, edge.latency,
          int64_t{edge.distance} * copies - (copies - 1), copies};
}

Precedence Analysis::handoff(const Edge &use) const {
  Precedence precedence = order(use);
  precedence.latency += use.handoff.value_or(0);
  return precedence;
}

Precedence Analysis::reuseAfter(const Edge &use, unsigned depth) const {
  // Within one cycle the use must win the tie; otherwise it needs its own.
  bool winsTie = std::pair(use.distance, use.to) < std::pair(depth, use.from);
  Precedence precedence = order({.from = use.to,
                                 .to = use.from,
                                 .latency = winsTie ? 0 : 1,
                                 .allCopies = use.allCopies});
  precedence.distance += (int64_t{depth} - use.distance) * precedence.parts;
  return precedence;
}

unsigned Analysis::usefulDepth(llvm::ArrayRef<Edge> uses) const {
  unsigned depth = 1;
  for (const Edge &use : uses)
    depth = std::max(depth, use.distance + problem.maxStages +
                                (reuseAfter(use, 0).parts > 1));
  return depth;
}

std::vector<int64_t> Analysis::issues(llvm::ArrayRef<unsigned> roles) const {
  std::vector<int64_t> cycles(size());
  for (auto [index, node] : llvm::enumerate(problem.nodes)) {
    bool isHandedOff = false;
    for (const Edge &use : nodes[index].looseUses) {
      if (roles[use.to] == roles[index])
        continue;
      isHandedOff = true;
      cycles[use.to] += node.handoffIssue;
    }
    cycles[index] += node.issue + (isHandedOff ? node.handoffIssue : 0);
  }
  return cycles;
}

llvm::SmallVector<Clash, 2> findClashes(const Node &first, const Node &second) {
  llvm::SmallVector<Clash, 2> clashes;
  for (const UnitUse &a : first.uses)
    for (const UnitUse &b : second.uses)
      if (a.unit == b.unit && a.cycles > 0 && b.cycles > 0)
        clashes.push_back(
            {a.offset - b.offset - b.cycles, a.offset + a.cycles - b.offset});
  return clashes;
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
  for (auto [a, b] : problem.uncut)
    classes.join(a, b);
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

static void measureNodes(Analysis &analysis) {
  const Problem &problem = analysis.problem;
  analysis.unitCycles.resize(problem.units.size());
  for (auto [node, facts] : llvm::zip(problem.nodes, analysis.nodes)) {
    facts.copies =
        problem.roles[analysis.groups[facts.group].roles.front()].copies;
    analysis.step = std::lcm(analysis.step, facts.copies);

    for (const UnitUse &use : node.uses) {
      facts.reach = std::max(facts.reach, use.offset + use.cycles);
      analysis.unitCycles[use.unit] += use.cycles * facts.copies;
      analysis.stretches &= use.offset == 0;
    }
  }
  for (const Edge &edge : problem.edges) {
    NodeFacts &facts = analysis.nodes[edge.from];
    facts.reach =
        std::max(facts.reach, edge.latency + edge.handoff.value_or(0));
    if (edge.kind == Edge::Kind::Register) {
      facts.registerUses.push_back(edge);
      facts.isAlwaysLive |= edge.to == edge.from;
      if (facts.group != analysis.nodes[edge.to].group)
        facts.looseUses.push_back(edge);
    }
    if (edge.kind == Edge::Kind::Buffer &&
        problem.nodes[edge.from].bufferBytes != 0)
      facts.bufferUses.push_back(edge);
  }
  // Issue is longest if each group has a role to itself.
  std::vector<int64_t> issues = analysis.issues(llvm::map_to_vector(
      analysis.nodes, [](const NodeFacts &facts) { return facts.group; }));
  for (auto [facts, issue] : llvm::zip(analysis.nodes, issues)) {
    facts.longestIssue = issue;
    facts.reach = std::max(facts.reach, issue);
    analysis.serialInterval += facts.reach * analysis.step;
  }
}

static void collectDependences(Analysis &analysis) {
  const Problem &problem = analysis.problem;
  auto add = [&](const Edge &edge) {
    // The later node also waits for whatever the two are sure to share.
    Precedence precedence = analysis.order(edge);
    const Node &from = problem.nodes[edge.from];
    if (precedence.parts == 1 &&
        analysis.nodes[edge.from].group == analysis.nodes[edge.to].group)
      precedence.latency = std::max(precedence.latency, from.issue);
    for (Clash clash : findClashes(from, problem.nodes[edge.to]))
      if (precedence.latency > clash.before)
        precedence.latency = std::max(precedence.latency, clash.after);
    analysis.dependences.push_back(precedence);
  };

  for (const Edge &edge : problem.edges)
    add(edge);
  for (const NodeFacts &facts : analysis.nodes) {
    if (llvm::none_of(facts.registerUses, [](const Edge &use) {
          return use.to == use.from && use.distance == 1;
        }))
      continue;
    for (const Edge &use : facts.registerUses)
      if (use.distance == 0 || (use.distance == 1 && use.to < use.from))
        add({.from = use.to,
             .to = use.from,
             .distance = 1 - use.distance,
             .allCopies = use.allCopies});
  }
  // Nodes of one trip are less than an interval apart.
  for (auto [a, b] : problem.uncut) {
    add({.from = a, .to = b, .distance = 1});
    add({.from = b, .to = a, .distance = 1});
  }
  sortForSweeps(analysis.dependences);
}

static void findFeeders(Analysis &analysis) {
  if (analysis.unitCycles.empty())
    return;
  unsigned busiest =
      llvm::max_element(analysis.unitCycles) - analysis.unitCycles.begin();
  int64_t cycles = 0;
  for (auto [index, node] : llvm::enumerate(analysis.problem.nodes)) {
    for (const UnitUse &use : node.uses) {
      if (use.unit != busiest || use.cycles <= node.issue)
        continue;
      analysis.feeders.push_back(index);
      analysis.nodes[index].feeds = true;
      cycles += use.cycles;
    }
  }
  if (cycles != 0)
    analysis.leadStep =
        cycles / std::ssize(analysis.feeders) / (leadLevels + 1);
}

llvm::ArrayRef<unsigned> Analysis::feedersAt(int64_t interval) const {
  if (leadStep == 0 || *llvm::max_element(unitCycles) < interval - interval / 8)
    return {};
  return feeders;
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
    facts.maxDepth = std::min<int64_t>(analysis.usefulDepth(facts.bufferUses),
                                       1 + spareBytes / node.bufferBytes);
    for (const Edge &use : facts.bufferUses)
      analysis.reuses.push_back(analysis.reuseAfter(use, facts.maxDepth));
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
  measureNodes(analysis);
  collectDependences(analysis);
  findFeeders(analysis);
  if (Error error = boundDepths(analysis))
    return error;
  return analysis;
}

} // namespace gpuc::schedule
