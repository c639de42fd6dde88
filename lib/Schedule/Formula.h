//===- Formula.h - Clauses over times and sums, in Z3 -----------*- C++ -*-===//
//
// All that depends on how Z3 is set up and asked. Terms fold their constants,
// so that what is known beforehand never reaches the solver.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_SCHEDULE_FORMULA_H
#define GPUC_LIB_SCHEDULE_FORMULA_H

#include "llvm/ADT/ArrayRef.h"

#include <z3++.h>

#include <vector>

namespace gpuc::schedule {

class Formula {
public:
  /// The sum of the weights whose conditions hold.
  using Sum = std::vector<std::pair<z3::expr, int64_t>>;

  explicit Formula(z3::context &context);

  z3::expr constant(bool value) { return context.bool_val(value); }
  z3::expr freshBool();
  static z3::expr negate(const z3::expr &term);
  z3::expr any(llvm::ArrayRef<z3::expr> terms);
  z3::expr all(llvm::ArrayRef<z3::expr> terms);
  z3::expr atMost(const Sum &sum, int64_t bound);

  /// Times are numbered from 0.
  unsigned addTime();
  /// time[to] - time[from] >= gap.
  z3::expr difference(unsigned from, unsigned to, int64_t gap);

  void addClause(llvm::ArrayRef<z3::expr> terms);

  /// Decides whether the clauses and `goal` can all hold. Work comes out of
  /// `budget`, which it never exceeds. That on the search also comes out of
  /// `limit`, which ends the search at the next convenient point.
  z3::check_result decide(const z3::expr &goal, uint64_t &limit,
                          uint64_t &budget);

  /// Values, after `decide` has found some.
  bool isTrue(const z3::expr &term) const;
  int64_t valueOf(unsigned time) const;

private:
  z3::context &context;
  z3::solver solver;
  z3::model model;
  int variables = 0;
  bool hasRun = false;
  std::vector<z3::expr> times;
};

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_FORMULA_H
