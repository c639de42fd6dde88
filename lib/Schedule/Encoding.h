//===- Encoding.h - A problem at one interval, for Z3 -----------*- C++ -*-===//
//
// With the interval fixed, every constraint is a Boolean combination of role
// choices and of atoms `start[b] - start[a] >= c`. Nothing is rounded, so both
// a schedule and the lack of one are exact.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_SCHEDULE_ENCODING_H
#define GPUC_LIB_SCHEDULE_ENCODING_H

#include "Formula.h"
#include "Windows.h"

#include <map>

namespace gpuc::schedule {

struct Answer {
  std::optional<Schedule> schedule;
  /// It is proved that there is none. Neither is set if the work ran out.
  bool refuted = false;
};

class Encoding : Formula {
public:
  /// `interval` must be at least the lower bound.
  Encoding(z3::context &context, const Analysis &analysis, int64_t interval);

  /// Looks for a schedule. `limit` and `budget` are those of `Formula::decide`.
  Answer solve(uint64_t &limit, uint64_t &budget);
  /// The same, for a schedule whose `objective` is at most `bound`.
  Answer solveWithin(Objective objective, int64_t bound, uint64_t &limit,
                     uint64_t &budget);

  int64_t getInterval() const { return interval; }

  /// Holds `objective` to at most `bound` from now on.
  void require(Objective objective, int64_t bound);

private:
  void encodeRoles();
  void encodeDependences();
  void encodeHandoffIssue();
  void encodeExclusion(unsigned first, unsigned second);
  void encodeUncut();
  void encodeMemory();
  void encodeRegisters();

  /// start[to] - start[from] >= gap, as a constant if the windows decide it.
  z3::expr apart(unsigned from, unsigned to, int64_t gap);
  z3::expr holds(const Precedence &precedence);
  z3::expr runsIn(unsigned node, unsigned role) const;
  z3::expr sameRole(unsigned first, unsigned second);
  z3::expr within(Objective objective, int64_t bound);
  /// The multiples of `period` at which the windows allow `clash`.
  llvm::SmallVector<int64_t> findShifts(unsigned first, unsigned second,
                                        Clash clash, int64_t period) const;
  /// Whether `node` runs in trip `trip` of `role` or later, if it runs there.
  z3::expr reaches(unsigned node, unsigned role, unsigned trip);
  void addOwnPressure(unsigned value, unsigned at, Sum &pressure);
  void addHandedPressure(unsigned value, unsigned at, Sum &pressure);
  Sum stageSpans();
  const Sum &exposure();

  Schedule decode() const;
  /// Encodes the deferred pairs that overlap in `schedule`. False if none does.
  bool refine(const Schedule &schedule);
  Answer run(const z3::expr &goal, uint64_t &limit, uint64_t &budget);

  const Analysis &analysis;
  const Problem &problem;
  int64_t interval;
  /// Each node's start is the time of its number. The next stands for time 0.
  unsigned origin;

  Windows windows;
  /// By node: a time that hand-offs put off from its start. Its issue ends that
  /// much later.
  std::vector<unsigned> delayed;
  /// Pairs of nodes whose exclusion is left out until a schedule breaks it.
  std::vector<std::pair<unsigned, unsigned>> deferred;
  /// By group and role.
  std::vector<std::vector<z3::expr>> choices;
  /// By pair of groups.
  std::map<std::pair<unsigned, unsigned>, z3::expr> sharing;
  /// By role: the time at which its first trip begins.
  std::map<unsigned, unsigned> backEdges;
  /// At each node where a value may be born.
  std::vector<Sum> pressures;
  /// The bytes of all buffers.
  Sum memory;
  /// The steps of lead that the feeders lack, once they are asked for.
  Sum missingLeads;
};

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_ENCODING_H
