//===- Encoding.cpp - A problem at one interval, for Z3 -------------------===//

#include "Encoding.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <limits>

namespace gpuc::schedule {

static z3::expr negate(const z3::expr &term) {
  if (term.is_true() || term.is_false())
    return term.ctx().bool_val(term.is_false());
  return !term;
}

Encoding::Encoding(z3::context &context, const Analysis &analysis,
                   int64_t interval)
    : context(context), analysis(analysis), problem(analysis.problem),
      interval(interval), origin(analysis.size()),
      solver(context, z3::solver::simple()) {
  // Z3's dense difference logic keeps all longest paths, and so propagates
  // every implied order. Its general arithmetic does not, and is far slower
  // here.
  constexpr unsigned denseDifferenceLogic = 3;
  z3::params params(context);
  params.set("auto_config", false);
  params.set("arith.solver", denseDifferenceLogic);
  params.set("relevancy", 0U);
  // Signal handlers belong to the program that embeds the compiler.
  params.set("ctrl_c", false);
  solver.set(params);

  for (unsigned node = 0; node <= origin; ++node)
    starts.push_back(
        context.constant(context.int_symbol(variables++), context.int_sort()));
  computeWindows();
  encodeRoles();
  encodeDependences();
  for (unsigned second = 0; second < analysis.size(); ++second)
    for (unsigned first = 0; first < second; ++first)
      encodeExclusion(first, second);
  encodeMemory();
  encodeRegisters();
}

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

z3::expr Encoding::freshBool() {
  return context.constant(context.int_symbol(variables++), context.bool_sort());
}

z3::expr Encoding::any(llvm::ArrayRef<z3::expr> terms) {
  z3::expr_vector open(context);
  for (const z3::expr &term : terms) {
    if (term.is_true())
      return term;
    if (!term.is_false())
      open.push_back(term);
  }
  if (open.empty())
    return context.bool_val(false);
  return open.size() == 1 ? open[0] : z3::mk_or(open);
}

z3::expr Encoding::all(llvm::ArrayRef<z3::expr> terms) {
  return negate(any(llvm::to_vector(llvm::map_range(terms, negate))));
}

void Encoding::addClause(llvm::ArrayRef<z3::expr> terms) {
  if (z3::expr clause = any(terms); !clause.is_true())
    solver.add(clause);
}

z3::expr Encoding::atMost(const Sum &sum, int64_t bound) {
  z3::expr_vector conditions(context);
  std::vector<int> weights;
  int64_t most = 0;
  for (const auto &[condition, weight] : sum) {
    if (condition.is_true()) {
      bound -= weight;
    } else if (!condition.is_false() && weight != 0) {
      conditions.push_back(condition);
      weights.push_back(static_cast<int>(weight));
      most += weight;
    }
  }
  if (bound < 0 || most <= bound)
    return context.bool_val(bound >= 0);
  return z3::pble(conditions, weights.data(), static_cast<int>(bound));
}

z3::expr Encoding::difference(unsigned from, unsigned to, int64_t gap) {
  // One direction for each pair lets an atom and its negation be one variable.
  if (from > to)
    return !difference(to, from, 1 - gap);
  return starts[from] - starts[to] <= context.int_val(-gap);
}

z3::expr Encoding::apart(unsigned from, unsigned to, int64_t gap) {
  if (least[from][to] >= gap)
    return context.bool_val(true);
  if (-least[to][from] < gap)
    return context.bool_val(false);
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
    return context.bool_val(true);
  if (analysis.groupOf(first).excludes(analysis.groupOf(second)))
    return context.bool_val(false);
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

void Encoding::computeWindows() {
  least.assign(origin + 1, std::vector<int64_t>(
                               origin + 1, 1 - analysis.horizon(interval)));
  for (unsigned node = 0; node <= origin; ++node)
    least[node][node] = least[origin][node] = 0;
  for (const Precedence &edge :
       llvm::concat<const Precedence>(analysis.dependences, analysis.reuses))
    least[edge.from][edge.to] =
        std::max(least[edge.from][edge.to], edge.gap(interval));
  for (unsigned via = 0; via <= origin; ++via)
    for (std::vector<int64_t> &row : least)
      for (unsigned to = 0; to <= origin; ++to)
        row[to] = std::max(row[to], row[via] + least[via][to]);
}

void Encoding::encodeRoles() {
  for (const Group &group : analysis.groups) {
    std::vector<z3::expr> &choice =
        choices.emplace_back(problem.roles.size(), context.bool_val(false));
    for (auto [index, role] : llvm::enumerate(group.roles)) {
      choice[role] =
          group.roles.size() == 1 ? context.bool_val(true) : freshBool();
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
    solver.add(difference(origin, node, least[origin][node]));
    solver.add(difference(node, origin, least[node][origin]));
  }
  for (const Precedence &edge :
       llvm::concat<const Precedence>(analysis.dependences, analysis.reuses))
    if (edge.from != edge.to)
      solver.add(difference(edge.from, edge.to, edge.gap(interval)));

  for (const Edge &edge : problem.edges)
    if (edge.kind == Edge::Kind::Register && edge.handoff)
      addClause({sameRole(edge.from, edge.to),
                 holds({edge.from, edge.to, edge.latency + *edge.handoff,
                        edge.distance})});
}

void Encoding::encodeExclusion(unsigned first, unsigned second) {
  // Each instance of `second` in reach ends before `first` or starts after it.
  auto separate = [&](const z3::expr &unless, int64_t firstCycles,
                      int64_t secondCycles) {
    if (unless.is_true())
      return;
    int64_t low =
        llvm::divideFloorSigned(least[first][second] - firstCycles, interval) +
        1;
    for (int64_t shift = low * interval;
         shift - secondCycles < -least[second][first]; shift += interval)
      addClause({unless, apart(first, second, shift + firstCycles),
                 apart(second, first, secondCycles - shift)});
  };
  const Node &a = problem.nodes[first];
  const Node &b = problem.nodes[second];
  int64_t aUnits = unitConflict(a, b);
  int64_t bUnits = unitConflict(b, a);
  if (aUnits != 0)
    separate(context.bool_val(false), aUnits, bUnits);
  if (a.issue > aUnits || b.issue > bUnits)
    separate(negate(sameRole(first, second)), std::max(a.issue, aUnits),
             std::max(b.issue, bUnits));
}

void Encoding::encodeMemory() {
  for (auto [node, facts] : llvm::zip(problem.nodes, analysis.nodes)) {
    memory.emplace_back(context.bool_val(true), node.bufferBytes);
    for (unsigned depth = 1; depth < facts.maxDepth; ++depth) {
      std::vector<z3::expr> free;
      for (const Edge &use : facts.bufferUses)
        free.push_back(holds(reuseAfter(use, depth)));
      memory.emplace_back(negate(all(free)), node.bufferBytes);
    }
  }
  addClause(atMost(memory, problem.sharedBytes));
}

Encoding::Sum Encoding::pressureAt(unsigned at) {
  Sum pressure;
  for (auto [value, facts] : llvm::enumerate(analysis.nodes)) {
    unsigned registers = problem.nodes[value].registers;
    if (registers == 0)
      continue;
    z3::expr together = sameRole(value, at);
    // The newest copy of a value that a later iteration reads is always live.
    bool alwaysLive =
        value == at || llvm::any_of(facts.registerUses, [](const Edge &use) {
          return use.to == use.from;
        });
    if (alwaysLive)
      pressure.emplace_back(together, registers);

    // The copy of `value` that is `age` iterations younger than `at`.
    for (int64_t age =
             llvm::divideFloorSigned(-least[at][value], interval) - alwaysLive;
         ; --age) {
      std::vector<z3::expr> pending;
      for (const Edge &use : facts.registerUses)
        if (use.to != value || use.distance > 1)
          pending.push_back(
              apart(at, use.to, 1 - (age + use.distance) * interval));
      z3::expr awaited = any(pending);
      if (awaited.is_false())
        break;
      z3::expr born = apart(value, at, (age + alwaysLive) * interval);
      pressure.emplace_back(all({together, born, awaited}), registers);
    }
  }
  return pressure;
}

void Encoding::encodeRegisters() {
  // Pressure peaks where a value is born.
  for (auto [at, node] : llvm::enumerate(problem.nodes)) {
    if (node.registers == 0)
      continue;
    const Sum &pressure = pressures.emplace_back(pressureAt(at));
    for (unsigned role : analysis.groupOf(at).roles)
      addClause({negate(runsIn(at, role)),
                 atMost(pressure, problem.roles[role].registers)});
  }
}

//===----------------------------------------------------------------------===//
// Objectives
//===----------------------------------------------------------------------===//

Encoding::Sum Encoding::stageSpans() {
  // Stages are counted from the earliest start.
  std::vector<z3::expr> first;
  first.reserve(origin);
  for (unsigned node = 0; node < origin; ++node)
    first.push_back(apart(node, origin, 0));
  addClause(first);

  // A role's span is the number of stage boundaries with nodes on both sides.
  Sum spans;
  for (unsigned role = 0; role < problem.roles.size(); ++role) {
    for (unsigned stage = 1; stage < problem.maxStages; ++stage) {
      std::vector<z3::expr> before;
      std::vector<z3::expr> after;
      for (unsigned node = 0; node < origin; ++node) {
        z3::expr reached = apart(origin, node, stage * interval);
        before.push_back(all({runsIn(node, role), negate(reached)}));
        after.push_back(all({runsIn(node, role), reached}));
      }
      spans.emplace_back(all({any(before), any(after)}), 1);
    }
  }
  return spans;
}

z3::expr Encoding::within(Objective objective, int64_t bound) {
  Sum sum;
  std::vector<z3::expr> terms;
  switch (objective) {
  case Objective::Handoffs:
    for (const Edge &edge : problem.edges)
      if (edge.kind == Edge::Kind::Register)
        sum.emplace_back(negate(sameRole(edge.from, edge.to)), 1);
    return atMost(sum, bound);
  case Objective::Roles:
    for (unsigned role = 0; role < problem.roles.size(); ++role) {
      terms.clear();
      for (const std::vector<z3::expr> &choice : choices)
        terms.push_back(choice[role]);
      sum.emplace_back(any(terms), 1);
    }
    return atMost(sum, bound);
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

static uint64_t workDone(const z3::solver &solver) {
  z3::stats statistics = solver.statistics();
  for (unsigned i = 0; i < statistics.size(); ++i)
    if (statistics.key(i) == "rlimit count")
      return statistics.is_uint(i)
                 ? statistics.uint_value(i)
                 : static_cast<uint64_t>(statistics.double_value(i));
  return 0;
}

Schedule Encoding::decode(const z3::model &model) const {
  Schedule schedule{interval};
  for (unsigned node = 0; node < origin; ++node) {
    schedule.start.push_back(
        model.eval(starts[node], true).get_numeral_int64());
    schedule.role.push_back(
        *llvm::find_if(analysis.groupOf(node).roles, [&](unsigned role) {
          return model.eval(runsIn(node, role), true).is_true();
        }));
  }
  normalize(analysis, schedule);
  return schedule;
}

Answer Encoding::run(const z3::expr_vector &assumptions, uint64_t limit,
                     uint64_t &budget) {
  limit = std::min<uint64_t>({limit, budget, std::numeric_limits<int>::max()});
  // To Z3, a limit of 0 is none.
  if (limit == 0)
    return {};
  context.set("rlimit", static_cast<int>(limit));
  uint64_t before = workDone(solver);
  z3::check_result result = solver.check(assumptions);
  budget -= std::min(budget, std::max<uint64_t>(workDone(solver) - before, 1));
  interrupted = result == z3::unknown;
  if (result == z3::sat)
    return {decode(solver.get_model())};
  return {std::nullopt, result == z3::unsat};
}

Answer Encoding::solve(uint64_t limit, uint64_t &budget) {
  return run(z3::expr_vector(context), limit, budget);
}

Answer Encoding::solveWithin(Objective objective, int64_t bound, uint64_t limit,
                             uint64_t &budget) {
  z3::expr goal = within(objective, bound);
  if (goal.is_false())
    return {std::nullopt, true};
  z3::expr_vector assumptions(context);
  assumptions.push_back(freshBool());
  addClause({!assumptions[0], goal});
  return run(assumptions, limit, budget);
}

} // namespace gpuc::schedule
