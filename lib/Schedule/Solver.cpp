//===- Solver.cpp - The search for the best schedule ----------------------===//

#include "gpuc/Schedule/Solver.h"

#include "Bounds.h"
#include "Encoding.h"
#include "ListSchedule.h"
#include "ModuloSchedule.h"
#include "Retiming.h"
#include "Settling.h"

#include "gpuc/Schedule/Checker.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <limits>

using llvm::Error;

namespace gpuc::schedule {
namespace {

class Search {
public:
  Search(const Analysis &analysis, Bound bound, const SolverOptions &options)
      : analysis(analysis), bound(std::move(bound)),
        proved(this->bound.interval),
        budget(analysis.size() <= largestEncoding ? options.budget : 0),
        share(budget / 8),
        beat(options.beat.value_or(std::numeric_limits<int64_t>::max())) {}

  llvm::Expected<Solution> run() {
    if (proved >= beat)
      return notBeaten();
    if (std::optional<Schedule> list = listSchedule(analysis))
      best = std::move(*list);
    else if (Error error = findAnySchedule())
      return error;
    best = tighten(analysis, overlapIterations(analysis, best, proved), proved);
    shortenInterval();
    if (best.interval >= beat)
      return notBeaten();
    // Settling often leaves no tie for Z3 to break.
    best = settle(analysis, best);
    if (budget != 0 && breakTies())
      best = settle(analysis, best);

    Solution solution{best, bound.interval, bound.limit};
    if (best.interval == proved)
      solution.quality = Solution::Quality::Optimal;
    else if (searched)
      solution.quality = Solution::Quality::Feasible;
    return solution;
  }

private:
  /// The budget does not count the encoding, which grows quadratically.
  static constexpr unsigned largestEncoding = 128;

  Error notBeaten() const {
    return llvm::createStringError(
        llvm::formatv("no interval below {0} was found; {1} needs {2}", beat,
                      bound.limit, bound.interval)
            .str());
  }

  /// Reuses the last encoding, and what Z3 has learnt of it, if it can.
  Encoding &encodingAt(int64_t interval) {
    if (!context)
      context = std::make_unique<z3::context>();
    if (!encoding || encoding->getInterval() != interval) {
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
    if (answer.refuted && (analysis.stretches || interval == proved))
      proved = interval + analysis.step;
    if (answer.schedule) {
      best = tighten(analysis, retime(analysis, *answer.schedule), proved);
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

  /// Drops registers, buffers and uncut pairs in turn, to see which are to
  /// blame.
  Error explainInfeasible() {
    Problem relaxed = analysis.problem;
    auto isRefuted = [&] {
      // Fewer constraints cannot make the analysis fail.
      Analysis facts = llvm::cantFail(Analysis::run(relaxed));
      uint64_t limit = budget;
      return !listSchedule(facts) &&
             Encoding(*context, facts, facts.serialInterval)
                 .solve(limit, budget)
                 .refuted;
    };
    for (Node &node : relaxed.nodes)
      node.registers = 0;
    if (!isRefuted())
      return registerError();
    for (Node &node : relaxed.nodes)
      node.bufferBytes = node.handoffBytes = 0;
    if (!isRefuted())
      return sharedMemoryError(analysis.problem);
    relaxed.uncut.clear();
    if (!isRefuted())
      return llvm::createStringError("no order lets the loop start over "
                                     "outside the spans that must not be cut");
    return llvm::createStringError(
        analysis.step == 1
            ? "there are too few roles: each stream needs a role of its own"
            : "there are too few roles for the streams, or the copies of a "
              "role cannot run staggered");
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

  /// Tries the lower bound, where most loops end, and then bisects. Every third
  /// probe, and each once the range is narrow, is one step below the best,
  /// which ends the search if refuted. The rest of the budget is left for the
  /// ties.
  void shortenInterval() {
    int64_t step = analysis.step;
    int64_t low = proved;
    bool exact = true;
    for (unsigned round = 0; budget > 3 * share; ++round) {
      int64_t high = (std::min(best.interval, beat) - 1) / step * step;
      // Once a probe has gone unanswered, the last percent is not worth more.
      if (low > high || (!exact && high - low < high / 100))
        break;
      int64_t interval = low + (high - low) / step / 2 * step;
      if (round == 0)
        interval = low;
      else if (exact && (round % 3 == 2 || high - low < high / 32))
        interval = high;
      if (Answer answer = probe(interval, share); !answer.schedule) {
        low = interval + step;
        exact &= answer.refuted;
      }
    }
  }

  /// Returns whether it found a better schedule.
  bool breakTies() {
    bool improved = false;
    Windows windows(analysis, best.interval);
    for (Objective objective : objectives) {
      improved |= minimize(objective, windows.floor(objective));
      decided.push_back(measure(analysis, best, objective));
      if (encoding && encoding->getInterval() == best.interval)
        encoding->require(objective, decided.back());
    }
    return improved;
  }

  /// Tries `floor` first, which is often met and quickly decided, and then
  /// descends.
  bool minimize(Objective objective, int64_t floor) {
    // Spare registers and memory gain no time, so they get little effort.
    uint64_t limit = objective < Objective::Registers ? budget / 4 : share / 4;
    auto reaches = [&](int64_t value, uint64_t &effort) {
      if (value < floor || budget == 0 || effort == 0)
        return false;
      Answer answer = encodingAt(best.interval)
                          .solveWithin(objective, value, effort, budget);
      if (answer.refuted)
        floor = value + 1;
      if (answer.schedule)
        best = *answer.schedule;
      return answer.schedule.has_value();
    };
    if (uint64_t effort = limit / 2;
        measure(analysis, best, objective) > floor + 1 &&
        reaches(floor, effort))
      return true;
    bool improved = false;
    while (reaches(measure(analysis, best, objective) - 1, limit))
      improved = true;
    return improved;
  }

  const Analysis &analysis;
  Bound bound;
  /// No schedule has a shorter interval than this.
  int64_t proved;
  uint64_t budget;
  /// The most that the search at one interval may take of the budget.
  uint64_t share;
  int64_t beat;
  Schedule best;
  /// Whether Z3 has shortened the interval.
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
  if (problem.nodes.empty()) {
    Schedule empty{.interval = 1};
    empty.first = empty.registers = std::vector<unsigned>(problem.roles.size());
    return Solution{empty, 1, "nothing", Solution::Quality::Optimal};
  }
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
