//===- ListSchedule.cpp - A schedule without search -----------------------===//

#include "ListSchedule.h"

#include "Cost.h"
#include "Retiming.h"

#include "llvm/ADT/STLExtras.h"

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
      if (fitsRegisters(role) && assignFrom(position + 1))
        return true;
      setRole(group, unassigned);
      nodes.pop_back_n(group.nodes.size());
      if (++retreats > retreatLimit)
        break;
    }
    return false;
  }

private:
  static constexpr unsigned unassigned = ~0U;
  static constexpr unsigned retreatLimit = 10000;

  void setRole(const Group &group, unsigned role) {
    for (unsigned node : group.nodes)
      schedule.role[node] = role;
  }

  /// The roles that save the most hand-offs come first, then those in use.
  llvm::SmallVector<unsigned> candidates(const Group &group) const {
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

  bool fitsRegisters(unsigned role) const {
    auto values = llvm::make_filter_range(members[role], [&](unsigned node) {
      return analysis.problem.nodes[node].registers != 0;
    });
    return llvm::all_of(values, [&](unsigned at) {
      int64_t live = 0;
      for (unsigned value : values)
        live += liveRegisters(analysis, schedule, value, at);
      return live <= analysis.problem.roles[role].registers;
    });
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
  // With one node at a time, lifetimes do not depend on the roles.
  Schedule serial;
  for (const NodeFacts &facts : analysis.nodes) {
    serial.start.push_back(serial.interval);
    serial.interval += facts.reach;
  }
  normalize(analysis, serial);
  if (!RoleAssigner(analysis, serial).assignFrom(0) ||
      !isValid(analysis.problem, serial))
    return std::nullopt;
  return retime(analysis, serial);
}

} // namespace gpuc::schedule
