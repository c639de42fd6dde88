//===- Formula.cpp - Clauses over times and sums, in Z3 -------------------===//

#include "Formula.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <limits>

namespace gpuc::schedule {

Formula::Formula(z3::context &context)
    : context(context), solver(context, z3::solver::simple()), model(context) {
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
  // Z3 can resume a search that stopped at this limit, but not one that ran
  // out of resource units.
  params.set("max_conflicts", 100U);
  solver.set(params);
}

z3::expr Formula::negate(const z3::expr &term) {
  if (term.is_true() || term.is_false())
    return term.ctx().bool_val(term.is_false());
  return !term;
}

z3::expr Formula::freshBool() {
  return context.constant(context.int_symbol(variables++), context.bool_sort());
}

z3::expr Formula::any(llvm::ArrayRef<z3::expr> terms) {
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

z3::expr Formula::all(llvm::ArrayRef<z3::expr> terms) {
  return negate(any(llvm::to_vector(llvm::map_range(terms, negate))));
}

void Formula::addClause(llvm::ArrayRef<z3::expr> terms) {
  if (z3::expr clause = any(terms); !clause.is_true())
    solver.add(clause);
}

z3::expr Formula::atMost(const Sum &sum, int64_t bound) {
  z3::expr_vector conditions(context);
  std::vector<int> weights;
  int64_t most = 0;
  for (const auto &[condition, weight] : sum) {
    if (condition.is_true()) {
      bound -= weight;
    } else if (!condition.is_false() && weight != 0) {
      conditions.push_back(condition);
      // Any weight above the bound does the same, and Z3 takes 32 bits.
      weights.push_back(static_cast<int>(std::min(weight, bound + 1)));
      most += weights.back();
    }
  }
  if (bound < 0 || most <= bound)
    return context.bool_val(bound >= 0);
  return z3::pble(conditions, weights.data(), static_cast<int>(bound));
}

unsigned Formula::addTime() {
  times.push_back(
      context.constant(context.int_symbol(variables++), context.int_sort()));
  return times.size() - 1;
}

z3::expr Formula::difference(unsigned from, unsigned to, int64_t gap) {
  // One direction for each pair lets an atom and its negation be one variable.
  if (from > to)
    return !difference(to, from, 1 - gap);
  return times[from] - times[to] <= context.int_val(-gap);
}

static uint64_t workDone(const z3::solver &solver) {
  z3::stats statistics = solver.statistics();
  for (unsigned i = 0; i < statistics.size(); ++i)
    if (statistics.key(i) == "rlimit count")
      return statistics.is_uint(i)
                 ? statistics.uint_value(i)
                 : static_cast<uint64_t>(statistics.double_value(i));
  return 0;
}

z3::check_result Formula::decide(const z3::expr &goal, uint64_t &limit,
                                 uint64_t &budget) {
  if (goal.is_false())
    return z3::unsat;
  z3::expr_vector assumptions(context);
  if (!goal.is_true()) {
    assumptions.push_back(freshBool());
    addClause({!assumptions[0], goal});
  }

  z3::check_result result = z3::unknown;
  while (result == z3::unknown && budget != 0 && limit != 0) {
    context.set("rlimit", static_cast<int>(std::min<uint64_t>(
                              budget, std::numeric_limits<int>::max())));
    uint64_t before = workDone(solver);
    result = solver.check(assumptions);
    uint64_t work = std::max<uint64_t>(workDone(solver) - before, 1);
    budget -= std::min(budget, work);
    // Most of the first round goes on taking in the clauses.
    if (std::exchange(hasRun, true))
      limit -= std::min(limit, work);
  }
  if (result == z3::sat)
    model = solver.get_model();
  return result;
}

bool Formula::isTrue(const z3::expr &term) const {
  return model.eval(term, true).is_true();
}

int64_t Formula::valueOf(unsigned time) const {
  return model.eval(times[time], true).get_numeral_int64();
}

} // namespace gpuc::schedule
