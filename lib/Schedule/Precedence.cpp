//===- Precedence.cpp - Periodic difference constraints -------------------===//

#include "Precedence.h"

#include "llvm/ADT/STLExtras.h"

#include <limits>

namespace gpuc::schedule {

constexpr unsigned noCause = ~0U;

void sortForSweeps(std::vector<Precedence> &precedences,
                   llvm::ArrayRef<int64_t> time) {
  auto rank = [&](const Precedence &edge) {
    return std::tuple(time.empty() ? 0 : time[edge.from], edge.from, edge.to,
                      edge.latency, edge.distance, edge.parts);
  };
  llvm::sort(precedences, [&](const Precedence &a, const Precedence &b) {
    return rank(a) < rank(b);
  });
}

/// A cycle among nodes that each name the one that last delayed them, or none.
static std::vector<unsigned> findCycle(llvm::ArrayRef<unsigned> cause) {
  std::vector<unsigned> reachedFrom(cause.size(), noCause);
  for (unsigned root = 0; root < cause.size(); ++root) {
    unsigned node = root;
    for (; node != noCause && reachedFrom[node] == noCause; node = cause[node])
      reachedFrom[node] = root;
    if (node == noCause || reachedFrom[node] != root)
      continue;
    std::vector<unsigned> cycle{node};
    while (cause[cycle.back()] != node)
      cycle.push_back(cause[cycle.back()]);
    return cycle;
  }
  return {};
}

/// Raises `start` until it satisfies `precedences`. Fails at `horizon`, or with
/// a `cycle` that would raise it for ever.
static bool raise(llvm::ArrayRef<Precedence> precedences, int64_t interval,
                  llvm::MutableArrayRef<int64_t> start, int64_t horizon,
                  std::vector<unsigned> &cycle) {
  std::vector<unsigned> cause(start.size(), noCause);
  for (; cycle.empty(); cycle = findCycle(cause)) {
    bool changed = false;
    for (const Precedence &precedence : precedences) {
      int64_t ready = start[precedence.from] + precedence.gap(interval);
      if (ready <= start[precedence.to])
        continue;
      if (ready >= horizon)
        return false;
      start[precedence.to] = ready;
      cause[precedence.to] = precedence.from;
      changed = true;
    }
    if (!changed)
      return true;
  }
  return false;
}

std::optional<std::vector<int64_t>>
earliestStarts(llvm::ArrayRef<Precedence> precedences, int64_t interval,
               std::vector<int64_t> start, int64_t horizon) {
  std::vector<unsigned> cycle;
  if (!raise(precedences, interval, start, horizon, cycle))
    return std::nullopt;
  return start;
}

std::vector<unsigned> findRecurrence(llvm::ArrayRef<Precedence> precedences,
                                     unsigned nodes, int64_t interval) {
  std::vector<int64_t> start(nodes);
  std::vector<unsigned> cycle;
  raise(precedences, interval, start, std::numeric_limits<int64_t>::max() / 2,
        cycle);
  llvm::sort(cycle);
  return cycle;
}

int64_t leastInterval(int64_t low, int64_t high, int64_t step,
                      llvm::function_ref<bool(int64_t)> fits) {
  while (low < high) {
    int64_t middle = low + (high - low) / step / 2 * step;
    if (fits(middle))
      high = middle;
    else
      low = middle + step;
  }
  return high;
}

} // namespace gpuc::schedule
