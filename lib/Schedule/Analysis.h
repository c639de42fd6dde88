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
  unsigned copies = 1;
  llvm::SmallVector<Edge, 2> registerUses;
  /// The register uses that may be in another role.
  llvm::SmallVector<Edge, 0> looseUses;
  /// Empty if the node has no buffer.
  llvm::SmallVector<Edge, 2> bufferUses;
  /// More copies of the buffer than this cannot fit or cannot be needed.
  unsigned maxDepth = 0;
  /// Its issue if all that may be handed off is.
  int64_t longestIssue = 0;
  /// Neither the node's issue, its units nor its latencies last longer.
  int64_t reach = 0;
  /// Whether it is one of `Analysis::feeders`.
  bool feeds = false;
  /// Whether a later iteration of the node itself reads its registers.
  bool isAlwaysLive = false;
};

/// A feeder's lead is for how long before its start its role runs nothing but
/// feeders. Other work may overrun by that much before the unit goes idle. Lead
/// is counted in steps, up to this many.
constexpr unsigned leadLevels = 3;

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

  /// What `edge` asks of the first copies of its nodes.
  Precedence order(const Edge &edge) const;
  /// The same, if `use` is in another role than its value.
  Precedence handoff(const Edge &use) const;
  /// With `depth` copies of a buffer, its next writer follows `use`.
  Precedence reuseAfter(const Edge &use, unsigned depth) const;
  /// No schedule needs more copies of a buffer with these uses.
  unsigned usefulDepth(llvm::ArrayRef<Edge> uses) const;
  /// By node: its issue with these roles, hand-offs included.
  std::vector<int64_t> issues(llvm::ArrayRef<unsigned> roles) const;
  /// The feeders, if their unit has little idle time in `interval`.
  llvm::ArrayRef<unsigned> feedersAt(int64_t interval) const;

  const Problem &problem;
  std::vector<NodeFacts> nodes;
  std::vector<Group> groups;
  /// The edges, and the reads of each accumulator before its next update.
  std::vector<Precedence> dependences;
  /// The reuse of each buffer after `maxDepth` iterations.
  std::vector<Precedence> reuses;
  /// By unit: for how long all nodes and their copies hold it.
  std::vector<int64_t> unitCycles;
  /// The nodes that leave the busiest unit at work after their issue.
  std::vector<unsigned> feeders;
  int64_t leadStep = 0;
  /// Every interval is a multiple of this, so that copies are evenly spaced.
  int64_t step = 1;
  /// The sum of all reaches, times `step`. Any order of the nodes fits in this
  /// interval, so a problem with no schedule here has none at all.
  int64_t serialInterval = 0;
  /// Whether a valid schedule stays valid with idle cycles put in at `step`
  /// even places. That keeps every order and shortens no gap, but it does not
  /// lengthen the offset of a use.
  bool stretches = true;
};

/// Two nodes want the same thing at once if the second starts more than
/// `before` and less than `after` cycles after the first.
struct Clash {
  int64_t before = 0;
  int64_t after = 0;
};

/// One clash for each unit that both nodes use.
llvm::SmallVector<Clash, 2> findClashes(const Node &first, const Node &second);

/// The error for buffers that do not fit, with the bytes of each.
llvm::Error sharedMemoryError(const Problem &problem);

} // namespace gpuc::schedule

#endif // GPUC_LIB_SCHEDULE_ANALYSIS_H
