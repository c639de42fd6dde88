//===- Encoding.cpp - A problem at one interval, for Z3 -------------------===//

#include "Encoding.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace gpuc::schedule {

Encoding::Encoding(z3::context &context, const Analysis &analysis,
                   int64_t interval)
    : Formula(context), analysis(analysis), problem(analysis.problem),
      interval(interval), origin(analysis.size()), windows(analysis, interval) {
  for (unsigned node = 0; node <= origin; ++node)
    addTime();

  encodeRoles();
  encodeDependences();
  encodeHandoffIssue();
  // Waits and releases make most pairs, and fit nearly anywhere.
  auto isSlight = [&](unsigned node) {
    return problem.nodes[node].uses.empty() &&
           problem.nodes[node].registers == 0 &&
           analysis.nodes[node].longestIssue < interval / 64;
  };
  for (unsigned second = 0; second < analysis.size(); ++second)
    for (unsigned first = 0; first < second; ++first)
      if (isSlight(first) || isSlight(second))
        deferred.emplace_back(first, second);
      else
        encodeExclusion(first, second);
  encodeUncut();
  encodeMemory();
  encodeRegisters();
}

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

llvm::SmallVector<int64_t> Encoding::findShifts(unsigned first, unsigned second,
                                                Clash clash,
                                                int64_t period) const {
  llvm::SmallVector<int64_t> shifts;
  for (int64_t shift =
           (llvm::divideFloorSigned(windows.least(first, second) - clash.after,
                                    period) +
            1) *
           period;
       shift + clash.before < windows.most(first, second); shift += period)
    shifts.push_back(shift);
  return shifts;
}

z3::expr Encoding::reaches(unsigned node, unsigned role, unsigned trip) {
  auto [known, isNew] = backEdges.try_emplace(role);
  unsigned &backEdge = known->second;
  if (isNew) {
    backEdge = addTime();
    for (unsigned other = 0; other < origin; ++other) {
      z3::expr elsewhere = negate(runsIn(other, role));
      addClause({elsewhere, difference(backEdge, other, 0)});
      addClause({elsewhere,
                 !difference(backEdge, other, analysis.horizon(interval))});
    }
  }
  return difference(backEdge, node, trip * interval);
}

z3::expr Encoding::apart(unsigned from, unsigned to, int64_t gap) {
  if (from > origin)
    return difference(from, to, gap);
  if (windows.least(from, to) >= gap)
    return constant(true);
  if (windows.most(from, to) < gap)
    return constant(false);
  return difference(from, to, gap);
}

z3::expr Encoding::holds(const Precedence &precedence) {
  return apart(precedence.from, precedence.to, precedence.gap(interval));
}

z3::expr Encoding::runsIn(unsigned node, unsigned role) const {
  return choices[analysis.nodes[node].group][role];
}

z3::expr Encoding::sameRole(unsigned first, unsigned second) {
  std::pair<unsigned, unsigned> groups =
      std::minmax(analysis.nodes[first].group, analysis.nodes[second].group);
  if (groups.first == groups.second)
    return constant(true);
  if (analysis.groupOf(first).excludes(analysis.groupOf(second)))
    return constant(false);
  if (auto known = sharing.find(groups); known != sharing.end())
    return known->second;
  std::vector<z3::expr> both;
  for (unsigned role : analysis.groupOf(first).roles)
    both.push_back(all({runsIn(first, role), runsIn(second, role)}));
  return sharing.emplace(groups, any(both)).first->second;
}

//===----------------------------------------------------------------------===//
// Constraints
//===----------------------------------------------------------------------===//

void Encoding::encodeRoles() {
  for (const Group &group : analysis.groups) {
    std::vector<z3::expr> &choice =
        choices.emplace_back(problem.roles.size(), constant(false));
    for (auto [index, role] : llvm::enumerate(group.roles)) {
      choice[role] = group.roles.size() == 1 ? constant(true) : freshBool();
      for (unsigned other : llvm::ArrayRef(group.roles).take_front(index))
        addClause({!choice[role], !choice[other]});
    }
    addClause(choice);
  }

  for (unsigned role = 0; role < problem.roles.size(); ++role) {
    // Exclusion implies that a role's issue fits the interval, but only after a
    // search through every order. Rounding down keeps the weights small.
    constexpr int64_t resolution = 4096;
    int64_t scale = llvm::divideCeilSigned(interval, resolution);
    Sum issue;
    for (auto [group, choice] : llvm::zip(analysis.groups, choices)) {
      issue.emplace_back(choice[role], group.issue / scale);
      for (auto [other, otherChoice] : llvm::zip(analysis.groups, choices))
        if (group.stream && group.excludes(other))
          addClause({negate(choice[role]), negate(otherChoice[role])});
    }
    addClause(atMost(issue, interval / scale));
  }
}

void Encoding::encodeDependences() {
  // These are what the windows assume, so they must not be folded by them.
  for (unsigned node = 0; node < origin; ++node) {
    addClause(difference(origin, node, windows.least(origin, node)));
    addClause(difference(node, origin, windows.least(node, origin)));
  }
  for (const Precedence &edge :
       llvm::concat<const Precedence>(analysis.dependences, analysis.reuses))
    if (edge.from != edge.to)
      addClause(difference(edge.from, edge.to, edge.gap(interval)));

  for (const NodeFacts &facts : analysis.nodes)
    for (const Edge &use : facts.looseUses)
      addClause({sameRole(use.from, use.to), holds(analysis.handoff(use))});
}

void Encoding::encodeHandoffIssue() {
  llvm::append_range(delayed, llvm::seq(origin));
  auto delay = [&](unsigned node, const z3::expr &unless, int64_t cycles) {
    if (cycles == 0 || unless.is_true())
      return;
    unsigned before = std::exchange(delayed[node], addTime());
    addClause(difference(before, delayed[node], 0));
    addClause({unless, difference(before, delayed[node], cycles)});
    addClause(
        difference(delayed[node], node, problem.nodes[node].issue - interval));
  };
  for (auto [value, node] : llvm::enumerate(problem.nodes)) {
    std::vector<z3::expr> stays;
    for (const Edge &use : analysis.nodes[value].looseUses)
      delay(use.to, stays.emplace_back(sameRole(value, use.to)),
            node.handoffIssue);
    delay(value, all(stays), node.handoffIssue);
  }
}

/// Each instance of `second` in reach comes before a clash or after it.
void Encoding::encodeExclusion(unsigned first, unsigned second) {
  const Node &a = problem.nodes[first];
  const Node &b = problem.nodes[second];
  const NodeFacts &aFacts = analysis.nodes[first];
  const NodeFacts &bFacts = analysis.nodes[second];
  Clash issue{-bFacts.longestIssue, aFacts.longestIssue};
  bool isImplied = false;
  for (Clash clash : findClashes(a, b)) {
    isImplied |= clash.before <= issue.before && clash.after >= issue.after;
    for (int64_t shift :
         findShifts(first, second, clash,
                    interval / std::lcm(aFacts.copies, bFacts.copies)))
      addClause({apart(first, second, shift + clash.after),
                 apart(second, first, -shift - clash.before)});
  }
  if (z3::expr separate = negate(sameRole(first, second));
      !isImplied && !separate.is_true())
    for (int64_t shift : findShifts(first, second, issue, interval))
      addClause({separate, apart(delayed[first], second, shift + a.issue),
                 apart(delayed[second], first, b.issue - shift)});
}

void Encoding::encodeUncut() {
  for (auto [a, b] : problem.uncut)
    for (unsigned role : analysis.groupOf(a).roles)
      for (unsigned trip = 1; trip < problem.maxStages; ++trip)
        addClause({negate(runsIn(a, role)),
                   reaches(a, role, trip) == reaches(b, role, trip)});
}

void Encoding::encodeMemory() {
  for (auto [node, facts] : llvm::zip(problem.nodes, analysis.nodes)) {
    memory.emplace_back(constant(true), node.bufferBytes);
    for (unsigned depth = 1; depth < facts.maxDepth; ++depth) {
      std::vector<z3::expr> free;
      for (const Edge &use : facts.bufferUses)
        free.push_back(holds(analysis.reuseAfter(use, depth)));
      memory.emplace_back(negate(all(free)), node.bufferBytes);
    }
    if (node.handoffBytes == 0)
      continue;
    for (unsigned depth = 0; depth < analysis.usefulDepth(facts.looseUses);
         ++depth) {
      std::vector<z3::expr> free;
      for (const Edge &use : facts.looseUses)
        free.push_back(
            any({sameRole(use.from, use.to),
                 depth == 0 ? constant(false)
                            : holds(analysis.reuseAfter(use, depth))}));
      memory.emplace_back(negate(all(free)),
                          std::min(node.handoffBytes, problem.sharedBytes + 1));
    }
  }
  addClause(atMost(memory, problem.sharedBytes));
}

/// Adds the copies of `value` that its own role holds when `at` starts there.
void Encoding::addOwnPressure(unsigned value, unsigned at, Sum &pressure) {
  llvm::ArrayRef<Edge> uses = analysis.nodes[value].registerUses;
  unsigned registers = problem.nodes[value].registers;
  z3::expr together = sameRole(value, at);
  if (together.is_false())
    return;
  // The newest copy of a value that a later iteration reads is always live.
  bool alwaysLive = value == at || analysis.nodes[value].isAlwaysLive;
  if (alwaysLive)
    pressure.emplace_back(together, registers);

  // The copy of `value` that is `age` iterations younger than `at`.
  for (int64_t age =
           llvm::divideFloorSigned(windows.most(value, at), interval) -
           alwaysLive;
       ; --age) {
    std::vector<z3::expr> pending;
    for (const Edge &use : uses)
      if (use.to != value || use.distance > 1)
        pending.push_back(
            all({sameRole(value, use.to),
                 apart(at, use.to, 1 - (age + use.distance) * interval)}));
    z3::expr awaited = any(pending);
    if (awaited.is_false())
      break;
    z3::expr born = apart(value, at, (age + alwaysLive) * interval);
    pressure.emplace_back(all({together, born, awaited}), registers);
  }
}

/// Adds the copies of `value` that the role of `at` has been handed.
void Encoding::addHandedPressure(unsigned value, unsigned at, Sum &pressure) {
  llvm::ArrayRef<Edge> uses = analysis.nodes[value].looseUses;
  z3::expr foreign = negate(sameRole(value, at));
  if (foreign.is_false())
    return;
  for (int64_t age = llvm::divideFloorSigned(windows.most(value, at), interval);
       ; --age) {
    std::vector<z3::expr> begun;
    std::vector<z3::expr> pending;
    for (const Edge &use : uses) {
      int64_t shift = (age + use.distance) * interval;
      begun.push_back(all({sameRole(use.to, at), apart(use.to, at, shift)}));
      pending.push_back(all({sameRole(use.to, at), apart(at, use.to, -shift)}));
    }
    z3::expr awaited = any(pending);
    if (awaited.is_false())
      break;
    pressure.emplace_back(all({foreign, any(begun), awaited}),
                          problem.nodes[value].registers);
  }
}

void Encoding::encodeRegisters() {
  // Pressure peaks where a value is born or arrives.
  llvm::SmallVector<unsigned> values;
  llvm::BitVector peaks(analysis.size());
  for (auto [value, facts] : llvm::enumerate(analysis.nodes)) {
    if (problem.nodes[value].registers == 0)
      continue;
    values.push_back(value);
    peaks.set(value);
    for (const Edge &use : facts.looseUses)
      peaks.set(use.to);
  }
  for (unsigned at : peaks.set_bits()) {
    Sum &pressure = pressures.emplace_back();
    for (unsigned value : values) {
      addOwnPressure(value, at, pressure);
      addHandedPressure(value, at, pressure);
    }
    for (unsigned role : analysis.groupOf(at).roles)
      addClause({negate(runsIn(at, role)),
                 atMost(pressure, problem.roles[role].registers)});
  }
}

//===----------------------------------------------------------------------===//
// Objectives
//===----------------------------------------------------------------------===//

Encoding::Sum Encoding::stageSpans() {
  Sum spans;
  for (unsigned role = 0; role < problem.roles.size(); ++role) {
    for (unsigned trip = 1; trip < problem.maxStages; ++trip) {
      std::vector<z3::expr> later;
      for (unsigned node = 0; node < origin; ++node)
        if (!runsIn(node, role).is_false())
          later.push_back(all({runsIn(node, role), reaches(node, role, trip)}));
      spans.emplace_back(any(later), 1);
    }
  }
  return spans;
}

const Encoding::Sum &Encoding::exposure() {
  if (!missingLeads.empty())
    return missingLeads;
  for (unsigned feeder : analysis.feedersAt(interval)) {
    // Whatever the role starts before the feeder has ended by this time.
    unsigned ready = addTime();
    addClause(difference(ready, feeder, 0));
    for (unsigned level = 1; level <= leadLevels; ++level)
      missingLeads.emplace_back(
          !difference(ready, feeder, level * analysis.leadStep), 1);
    for (auto [other, node] : llvm::enumerate(problem.nodes)) {
      z3::expr elsewhere = negate(sameRole(other, feeder));
      if (analysis.nodes[other].feeds || elsewhere.is_true())
        continue;
      Clash clash{-problem.nodes[feeder].issue,
                  analysis.nodes[other].longestIssue +
                      leadLevels * analysis.leadStep};
      for (int64_t shift : findShifts(other, feeder, clash, interval))
        addClause({elsewhere, apart(feeder, other, -shift - clash.before),
                   difference(delayed[other], ready, shift + node.issue)});
    }
  }
  return missingLeads;
}

z3::expr Encoding::within(Objective objective, int64_t bound) {
  Sum sum;
  std::vector<z3::expr> terms;
  switch (objective) {
  case Objective::Handoffs:
    for (const NodeFacts &facts : analysis.nodes)
      for (const Edge &use : facts.looseUses)
        sum.emplace_back(negate(sameRole(use.from, use.to)), 1);
    return atMost(sum, bound);
  case Objective::Roles:
    for (unsigned role = 0; role < problem.roles.size(); ++role) {
      terms.clear();
      for (const std::vector<z3::expr> &choice : choices)
        terms.push_back(choice[role]);
      sum.emplace_back(any(terms), 1);
    }
    return atMost(sum, bound);
  case Objective::Exposure:
    return atMost(exposure(), bound);
  case Objective::Stages:
    return atMost(stageSpans(), bound);
  case Objective::Registers:
    for (const Sum &pressure : pressures)
      terms.push_back(atMost(pressure, bound));
    return all(terms);
  case Objective::Memory:
    return atMost(memory, bound);
  }
  llvm_unreachable("unknown objective");
}

void Encoding::require(Objective objective, int64_t bound) {
  addClause(within(objective, bound));
}

//===----------------------------------------------------------------------===//
// Solving
//===----------------------------------------------------------------------===//

Schedule Encoding::decode() const {
  Schedule schedule{interval};
  for (unsigned node = 0; node < origin; ++node) {
    schedule.start.push_back(valueOf(node));
    schedule.role.push_back(
        *llvm::find_if(analysis.groupOf(node).roles, [&](unsigned role) {
          return isTrue(runsIn(node, role));
        }));
  }
  return schedule;
}

bool Encoding::refine(const Schedule &schedule) {
  std::vector<int64_t> issues = analysis.issues(schedule.role);
  size_t before = deferred.size();
  llvm::erase_if(deferred, [&](std::pair<unsigned, unsigned> pair) {
    auto [a, b] = pair;
    int64_t lag = llvm::mod(schedule.start[b] - schedule.start[a], interval);
    if (schedule.role[a] != schedule.role[b] ||
        (lag >= issues[a] && lag + issues[b] <= interval))
      return false;
    encodeExclusion(a, b);
    return true;
  });
  return deferred.size() != before;
}

Answer Encoding::run(const z3::expr &goal, uint64_t &limit, uint64_t &budget) {
  Schedule schedule;
  do {
    if (z3::check_result result = decide(goal, limit, budget);
        result != z3::sat)
      return {std::nullopt, result == z3::unsat};
    schedule = decode();
  } while (refine(schedule));
  normalize(analysis, schedule);
  return {std::move(schedule)};
}

Answer Encoding::solve(uint64_t &limit, uint64_t &budget) {
  return run(constant(true), limit, budget);
}

Answer Encoding::solveWithin(Objective objective, int64_t bound,
                             uint64_t &limit, uint64_t &budget) {
  return run(within(objective, bound), limit, budget);
}

} // namespace gpuc::schedule
