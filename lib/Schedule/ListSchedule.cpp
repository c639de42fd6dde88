//===- ListSchedule.cpp - A schedule without search -----------------------===//

#include "ListSchedule.h"

#include "Cost.h"
#include "Retiming.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::schedule {
namespace {

/// Gives each group a role, backtracking a bounded number of times.
class RoleAssigner {
public:
  RoleAssigner(const Analysis &analysis, Schedule &schedule)
      : analysis(analysis), schedule(schedule),
        members(analysis.problem.roles.size()),
        groups(llvm::to_vector(llvm::make_pointer_range(analysis.groups))) {
    schedule.role.assign(analysis.size(), unassigned);
    llvm::sort(groups, [](const Group *a, const Group *b) {
      return std::pair(a->roles.size(), a->nodes.front()) <
             std::pair(b->roles.size(), b->nodes.front());
    });
  }

  bool assignFrom(unsigned position) {
    if (position == groups.size())
      return true;
    const Group &group = *groups[position];
    for (unsigned role : candidates(group)) {
      llvm::SmallVector<unsigned> &nodes = members[role];
      if (!nodes.empty() && group.excludes(analysis.groupOf(nodes.front())))
        continue;
      llvm::append_range(nodes, group.nodes);
      setRole(group, role);
      // Groups that have no choice are judged together.
      bool isForced = position + 1 < groups.size() &&
                      groups[position + 1]->roles.size() == 1;
      if ((isForced || fitsRegisters(analysis.problem,
                                     peakRegisters(analysis, schedule))) &&
          assignFrom(position + 1))
        return true;
      setRole(group, unassigned);
      nodes.pop_back_n(group.nodes.size());
      if (++retreats > retreatLimit)
        break;
    }
    return false;
  }

private:
  static constexpr unsigned retreatLimit = 10000;

  void setRole(const Group &group, unsigned role) {
    for (unsigned node : group.nodes)
      schedule.role[node] = role;
  }

  /// The roles that save the most hand-offs come first, then those in use.
  llvm::SmallVector<unsigned> candidates(const Group &group) const {
    if (group.roles.size() == 1)
      return group.roles;
    std::vector<int> saved(members.size());
    for (const Edge &edge : analysis.problem.edges)
      for (auto [own, other] :
           {std::pair(edge.from, edge.to), std::pair(edge.to, edge.from)})
        if (edge.kind == Edge::Kind::Register &&
            &analysis.groupOf(own) == &group &&
            schedule.role[other] != unassigned)
          ++saved[schedule.role[other]];
    llvm::SmallVector<unsigned> roles = group.roles;
    auto rank = [&](unsigned role) {
      return std::tuple(-saved[role], members[role].empty(),
                        analysis.problem.roles[role].warps, role);
    };
    llvm::sort(roles,
               [&](unsigned a, unsigned b) { return rank(a) < rank(b); });
    return roles;
  }

  const Analysis &analysis;
  Schedule &schedule;
  /// By role.
  std::vector<llvm::SmallVector<unsigned>> members;
  llvm::SmallVector<const Group *> groups;
  unsigned retreats = 0;
};

} // namespace

std::optional<Schedule> listSchedule(const Analysis &analysis) {
  // With one node at a time, any roles fit the same times.
  Schedule serial{analysis.serialInterval};
  int64_t turn = 0;
  for (const NodeFacts &facts : analysis.nodes) {
    serial.start.push_back(turn);
    turn += facts.reach;
  }

  // Copies take turns, and a node that waits for later copies skips theirs.
  std::vector<Precedence> skips;
  skips.reserve(analysis.dependences.size());
  for (const Precedence &edge : analysis.dependences)
    skips.push_back({edge.from, edge.to,
                     llvm::divideCeilSigned(serial.start[edge.from] +
                                                edge.gap(serial.interval) -
                                                serial.start[edge.to],
                                            turn)});
  auto skipped = earliestStarts(skips, 0, std::vector<int64_t>(analysis.size()),
                                analysis.horizon(analysis.step));
  if (!skipped)
    return std::nullopt;
  for (auto [start, turns] : llvm::zip(serial.start, *skipped))
    start += turns * turn;

  if (!RoleAssigner(analysis, serial).assignFrom(0))
    return std::nullopt;
  normalize(analysis, serial);
  if (!isValid(analysis.problem, serial))
    return std::nullopt;
  return retime(analysis, serial);
}

} // namespace gpuc::schedule
