//===- Solver.cpp - The search for the best schedule ----------------------===//

#include "gpuc/Schedule/Solver.h"

#include "Bounds.h"
#include "Encoding.h"
#include "ListSchedule.h"
#include "Retiming.h"
#include "Settling.h"

#include "gpuc/Schedule/Checker.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::Error;

namespace gpuc::schedule {
namespace {

class Search {
public:
  Search(const Analysis &analysis, Bound bound, const SolverOptions &options)
      : analysis(analysis), bound(std::move(bound)),
        proved(this->bound.interval),
        budget(analysis.size() <= largestEncoding ? options.budget : 0),
        share(budget / 8) {}

  llvm::Expected<Solution> run() {
    if (std::optional<Schedule> list = listSchedule(analysis))
      best = std::move(*list);
    else if (Error error = findAnySchedule())
      return error;
    shortenInterval();
    breakTies();

    Solution solution{settle(analysis, best), bound.interval, bound.limit};
    if (best.interval == proved)
      solution.quality = Solution::Quality::Optimal;
    else if (searched)
      solution.quality = Solution::Quality::Feasible;
    return solution;
  }

private:
  /// The budget does not count the encoding, which grows quadratically.
  static constexpr unsigned largestEncoding = 128;

  /// Reuses the last encoding, and what Z3 has learnt of it, if it can.
  Encoding &encodingAt(int64_t interval) {
    if (!context)
      context = std::make_unique<z3::context>();
    if (!encoding || !encoding->serves(interval)) {
      encoding = std::make_unique<Encoding>(*context, analysis, interval);
      for (auto [objective, value] : llvm::zip(objectives, decided))
        encoding->require(objective, value);
    }
    return *encoding;
  }

  /// Looks for a schedule at `interval`, and records what it learns.
  Answer probe(int64_t interval, uint64_t limit) {
    if (budget == 0)
      return {};
    Answer answer = encodingAt(interval).solve(limit, budget);
    if (answer.refuted)
      proved = interval + 1;
    if (answer.schedule) {
      best = retime(analysis, *answer.schedule);
      searched = true;
    }
    return answer;
  }

  Error findAnySchedule() {
    Answer answer = probe(analysis.serialInterval, budget);
    if (answer.schedule)
      return Error::success();
    if (!answer.refuted)
      return llvm::createStringError(
          "program order does not fit the roles, their registers and shared "
          "memory, and the solver's budget ran out before it found another "
          "order");
    return explainInfeasible();
  }

  /// Drops registers, then buffers, to see which of them are to blame.
  Error explainInfeasible() {
    Problem relaxed = analysis.problem;
    auto isRefuted = [&] {
      // Fewer constraints cannot make the analysis fail.
      Analysis facts = llvm::cantFail(Analysis::run(relaxed));
      return !listSchedule(facts) &&
             Encoding(*context, facts, facts.serialInterval)
                 .solve(budget, budget)
                 .refuted;
    };
    for (Node &node : relaxed.nodes)
      node.registers = 0;
    if (!isRefuted())
      return registerError();
    for (Node &node : relaxed.nodes)
      node.bufferBytes = 0;
    if (!isRefuted())
      return sharedMemoryError(analysis.problem);
    return llvm::createStringError(
        "there are too few roles: each stream needs a role of its own");
  }

  Error registerError() const {
    auto list = [](const auto &items, llvm::StringRef verb) {
      std::vector<std::string> parts;
      for (const auto &item : items)
        if (item.registers != 0)
          parts.push_back(
              llvm::formatv("'{0}' {1} {2}", item.name, verb, item.registers));
      return llvm::join(parts, ", ");
    };
    return llvm::createStringError(
        "in every order, the live values exceed a role's registers (" +
        list(analysis.problem.roles, "has") +
        "): " + list(analysis.problem.nodes, "takes"));
  }

  /// Tries the lower bound, where most loops end. Then it alternates between
  /// one cycle below the best, which ends the search if refuted, and bisection.
  void shortenInterval() {
    int64_t low = proved;
    for (unsigned step = 0; low < best.interval && budget > 2 * share; ++step) {
      // Once a probe has gone unanswered, the last percent is not worth more.
      bool exact = low == proved;
      if (!exact && best.interval - low <= best.interval / 100)
        break;
      int64_t interval = low + (best.interval - 1 - low) / 2;
      if (step == 0)
        interval = low;
      else if (exact && step % 2 == 1)
        interval = best.interval - 1;
      if (!probe(interval, share).schedule)
        low = interval + 1;
    }
  }

  void breakTies() {
    for (Objective objective : objectives) {
      int64_t value = measure(analysis, best, objective);
      while (value > 0 && budget != 0) {
        Answer answer =
            encodingAt(best.interval)
                .solveWithin(objective, value - 1, share / 2, budget);
        if (!answer.schedule)
          break;
        best = std::move(*answer.schedule);
        searched = true;
        value = measure(analysis, best, objective);
      }
      decided.push_back(value);
      if (encoding && encoding->serves(best.interval))
        encoding->require(objective, value);
    }
  }

  const Analysis &analysis;
  Bound bound;
  /// No schedule has a shorter interval than this.
  int64_t proved;
  uint64_t budget;
  /// The most that one interval may take of the budget.
  uint64_t share;
  Schedule best;
  /// Whether `best` comes from Z3.
  bool searched = false;
  /// The values of the objectives that are minimised already.
  llvm::SmallVector<int64_t> decided;
  std::unique_ptr<z3::context> context;
  std::unique_ptr<Encoding> encoding;
};

} // namespace

llvm::Expected<Solution> solve(const Problem &problem,
                               const SolverOptions &options) {
  llvm::Expected<Analysis> analysis = Analysis::run(problem);
  if (!analysis)
    return analysis.takeError();
  if (problem.nodes.empty())
    return Solution{{1}, 1, "nothing", Solution::Quality::Optimal};
  llvm::Expected<Bound> bound = findLowerBound(*analysis);
  if (!bound)
    return bound.takeError();

  try {
    llvm::Expected<Solution> solution =
        Search(*analysis, std::move(*bound), options).run();
    if (solution)
      if (Error error = check(problem, solution->schedule))
        return error;
    return solution;
  } catch (const z3::exception &exception) {
    return llvm::createStringError(llvm::Twine("Z3 failed: ") +
                                   exception.msg());
  }
}

} // namespace gpuc::schedule
