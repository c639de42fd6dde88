//===- Encoding.h - A problem at one interval, for Z3 -----------*- C++ -*-===//
//
// With the interval fixed, every constraint is a Boolean combination of role
// choices and of atoms `start[b] - start[a] >= c`. Nothing is rounded, so both
// a schedule and the lack of one are exact.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_SCHEDULE_ENCODING_H
#define GPUC_LIB_SCHEDULE_ENCODING_H

#include "Cost.h"

#include <z3++.h>

#include <map>

namespace gpuc::schedule {

struct Answer {
  std::optional<Schedule> schedule;
  /// It is proved that there is none. Neither is set if the work ran out.
  bool refuted = false;
};

class Encoding {
public:
  /// `interval` must be at least the lower bound.
  Encoding(z3::context &context, const Analysis &analysis, int64_t interval);

  /// Looks for a schedule with at most `limit` work, and takes the work done
  /// out of `budget`.
  Answer solve(uint64_t limit, uint64_t &budget);
  /// The same, for a schedule whose `objective` is at most `bound`.
  Answer solveWithin(Objective objective, int64_t bound, uint64_t limit,
                     uint64_t &budget);

  /// Whether it can answer for `wanted`. Z3's state after an interrupted search
  /// is not to be trusted.
  bool serves(int64_t wanted) const {
    return wanted == interval && !interrupted;
  }

  /// Holds `objective` to at most `bound` from now on.
  void require(Objective objective, int64_t bound);

private:
  /// The sum of the weights whose conditions hold.
  using Sum = std::vector<std::pair<z3::expr, int64_t>>;

  void computeWindows();
  void encodeRoles();
  void encodeDependences();
  void encodeExclusion(unsigned first, unsigned second);
  void encodeMemory();
  void encodeRegisters();

  /// start[to] - start[from] >= gap, as a constant if the windows decide it.
  z3::expr apart(unsigned from, unsigned to, int64_t gap);
  z3::expr difference(unsigned from, unsigned to, int64_t gap);
  z3::expr holds(const Precedence &precedence);
  z3::expr runsIn(unsigned node, unsigned role) const;
  z3::expr sameRole(unsigned first, unsigned second);
  z3::expr atMost(const Sum &sum, int64_t bound);
  z3::expr within(Objective objective, int64_t bound);
  Sum pressureAt(unsigned at);
  Sum stageSpans();

  z3::expr freshBool();
  z3::expr any(llvm::ArrayRef<z3::expr> terms);
  z3::expr all(llvm::ArrayRef<z3::expr> terms);
  void addClause(llvm::ArrayRef<z3::expr> terms);
  Answer run(const z3::expr_vector &assumptions, uint64_t limit,
             uint64_t &budget);
  Schedule decode(const z3::model &model) const;

  z3::context &context;
  const Analysis &analysis;
  const Problem &problem;
  int64_t interval;
  /// A node after the real ones, which stands for time 0.
  unsigned origin;
  z3::solver solver;
  bool interrupted = false;
  int variables = 0;
  /// start[b] - start[a] >= least[a][b] in every schedule.
  std::vector<std::vector<int64_t>> least;
  std::vector<z3::expr> starts;
  /// By group and role.
  std::vector<std::vector<z3::expr>> choices;
  /// By pair of groups.
  std::map<std::pair<unsigned, unsigned>, z3::expr> sharing;
  /// At each node that has registers.
  std::vector<Sum> pressures;
  /// The bytes of all buffers.
  Sum memory;
};

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_ENCODING_H
