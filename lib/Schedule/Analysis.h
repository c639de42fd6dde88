//===- Analysis.h - What holds in every schedule of a problem ---*- C++ -*-===//

#ifndef GPUC_LIB_SCHEDULE_ANALYSIS_H
#define GPUC_LIB_SCHEDULE_ANALYSIS_H

#include "Precedence.h"

#include "gpuc/Schedule/Problem.h"

#include "llvm/ADT/SmallVector.h"

namespace gpuc::schedule {

/// Nodes that must share a role.
struct Group {
  llvm::SmallVector<unsigned> nodes;
  /// The roles that can run all of them: fewest warps first, then by number.
  llvm::SmallVector<unsigned> roles;
  std::optional<unsigned> stream;
  int64_t issue = 0;

  /// A stream is one group, and has its role to itself.
  bool excludes(const Group &other) const { return stream != other.stream; }
};

struct NodeFacts {
  unsigned group = 0;
  llvm::SmallVector<Edge, 2> registerUses;
  /// Empty if the node has no buffer.
  llvm::SmallVector<Edge, 2> bufferUses;
  /// More copies of the buffer than this cannot fit or cannot be needed.
  unsigned maxDepth = 0;
  /// Neither the node's issue, its units nor its latencies last longer.
  int64_t reach = 0;
};

struct Analysis {
  /// Fails if `problem` is malformed, or plainly has no schedule.
  static llvm::Expected<Analysis> run(const Problem &problem);

  unsigned size() const { return nodes.size(); }
  const Group &groupOf(unsigned node) const {
    return groups[nodes[node].group];
  }
  int64_t horizon(int64_t interval) const {
    return problem.maxStages * interval;
  }

  const Problem &problem;
  std::vector<NodeFacts> nodes;
  std::vector<Group> groups;
  /// The edges, and the reads of each accumulator before its next update.
  std::vector<Precedence> dependences;
  /// The reuse of each buffer after `maxDepth` iterations.
  std::vector<Precedence> reuses;
  /// The sum of all reaches. Any order of the nodes fits in this interval, so a
  /// problem with no schedule here has none at all.
  int64_t serialInterval = 0;
};

/// With `depth` copies of a buffer, its next writer follows `use`.
Precedence reuseAfter(const Edge &use, unsigned depth);

/// For how long `first` keeps `second` from starting by holding a unit.
int64_t unitConflict(const Node &first, const Node &second);

/// The error for buffers that do not fit, with the bytes of each.
llvm::Error sharedMemoryError(const Problem &problem);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_ANALYSIS_H
