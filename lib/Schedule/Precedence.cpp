//===- Precedence.cpp - Periodic difference constraints -------------------===//

#include "Precedence.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc::schedule {

std::optional<std::vector<int64_t>>
earliestStarts(llvm::ArrayRef<Precedence> precedences, int64_t interval,
               std::vector<int64_t> start, int64_t horizon) {
  for (size_t round = 0; round <= start.size(); ++round) {
    bool changed = false;
    for (const Precedence &precedence : precedences) {
      int64_t ready = start[precedence.from] + precedence.gap(interval);
      if (ready <= start[precedence.to])
        continue;
      if (ready >= horizon)
        return std::nullopt;
      start[precedence.to] = ready;
      changed = true;
    }
    if (!changed)
      return start;
  }
  return std::nullopt;
}

std::vector<unsigned> findRecurrence(llvm::ArrayRef<Precedence> precedences,
                                     unsigned nodes, int64_t interval) {
  std::vector<int64_t> start(nodes);
  std::vector<unsigned> cause(nodes);
  unsigned last = 0;
  for (unsigned round = 0; round <= nodes; ++round) {
    bool changed = false;
    for (const Precedence &precedence : precedences) {
      int64_t ready = start[precedence.from] + precedence.gap(interval);
      if (ready <= start[precedence.to])
        continue;
      start[precedence.to] = ready;
      cause[precedence.to] = precedence.from;
      last = precedence.to;
      changed = true;
    }
    if (!changed)
      return {};
  }
  // A node that still moves lies on a cycle or downstream of one.
  for (unsigned step = 0; step < nodes; ++step)
    last = cause[last];
  std::vector<unsigned> cycle{last};
  for (unsigned node = cause[last]; node != last; node = cause[node])
    cycle.push_back(node);
  llvm::sort(cycle);
  return cycle;
}

int64_t leastInterval(int64_t low, int64_t high,
                      llvm::function_ref<bool(int64_t)> fits) {
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (fits(middle))
      high = middle;
    else
      low = middle + 1;
  }
  return high;
}

} // namespace gpuc::schedule
