//===- Problem.h - One loop to pipeline and specialise ----------*- C++ -*-===//
//
// A problem is a loop's dependence graph and the machine it runs on. A schedule
// gives the loop an initiation interval (II), and each node a start time and a
// warp role: iteration i runs a node at `start + i * II`. Times are in cycles.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_SCHEDULE_PROBLEM_H
#define GPUC_SCHEDULE_PROBLEM_H

#include "llvm/Support/Error.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gpuc::schedule {

/// A functional unit of the SM. All roles share it; it serves one node at once.
struct Unit {
  std::string name;

  bool operator==(const Unit &) const = default;
};

/// A set of warps that run one instruction stream. A role may stay unused.
struct Role {
  std::string name;
  unsigned warps = 1;
  /// Registers per thread that the role's live values may take together.
  unsigned registers = 0;
  /// The role stands for this many sets of `warps`, which run the same nodes on
  /// their own parts of the tile. Copy k runs `k * II / copies` later than the
  /// schedule says. A node's issue, unit cycles and registers are those of one
  /// copy; its bytes are those of all.
  unsigned copies = 1;

  bool operator==(const Role &) const = default;
};

/// The unit is busy for `cycles`, from `offset` after the node's start.
struct UnitUse {
  unsigned unit = 0;
  int64_t cycles = 0;
  int64_t offset = 0;

  bool operator==(const UnitUse &) const = default;
};

struct Node {
  std::string name;
  /// The role starts no other node for this long from the start; at least 1.
  int64_t issue = 1;
  std::vector<UnitUse> uses;
  /// The roles that can run the node, which must have equal copies. Empty
  /// allows all.
  std::vector<unsigned> roles;
  /// Set on transfers of unpredictable latency. The nodes of one stream share a
  /// role, and that role runs nothing else.
  std::optional<unsigned> stream;
  /// Registers per thread that the result takes in the node's role, from the
  /// node's start to the start of its last `Register` use there. In any other
  /// role it takes them from its first use through its last. A `Register` edge
  /// to itself at distance 1 makes the result an accumulator, updated in place:
  /// it takes its registers once, and a use that precedes the next update in
  /// program order also precedes it in the schedule.
  unsigned registers = 0;
  /// Bytes of shared memory that the result takes, from the node's start to the
  /// start of its last `Buffer` use. Each iteration in flight needs a copy.
  int64_t bufferBytes = 0;
  /// The same for a result that is handed off, until its last `Register` use in
  /// another role.
  int64_t handoffBytes = 0;
  /// What writing or reading that buffer adds to a node's issue: once to this
  /// node's if the result is handed off, and to a user's for each such edge.
  int64_t handoffIssue = 0;

  bool operator==(const Node &) const = default;
};

/// `to`, `distance` iterations later, starts at least `latency` after `from`.
/// Between nodes with equal copies this holds for each copy on its own.
/// Otherwise it holds for every pair of copies: the first copy of `to` follows
/// the last of `from`, and a buffer is occupied until the last copy of `to`.
struct Edge {
  enum class Kind : uint8_t {
    /// Only orders the nodes.
    Order,
    /// Orders the nodes and keeps them in one role.
    Local,
    /// `to` reads the registers of `from`. Between two roles this is a
    /// hand-off, which takes `handoff` more cycles and is refused without it.
    Register,
    /// The buffer of `from` is occupied until `to` starts.
    Buffer,
  };
  unsigned from = 0;
  unsigned to = 0;
  int64_t latency = 0;
  unsigned distance = 0;
  Kind kind = Kind::Order;
  std::optional<int64_t> handoff;
  /// Holds for every pair of copies even if both nodes have equally many, as
  /// for a barrier or for a buffer that all copies fill.
  bool allCopies = false;

  bool operator==(const Edge &) const = default;
};

/// Edges of distance 0 go from a lower node index to a higher one, so the nodes
/// are listed in an order in which one iteration can run.
struct Problem {
  std::vector<Unit> units;
  std::vector<Role> roles;
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  /// Shared memory for all buffers.
  int64_t sharedBytes = 0;
  /// Every node starts before `maxStages * II`.
  unsigned maxStages = 3;
  /// Pairs of nodes that share a role, and that the back edge of its loop must
  /// not separate: both run in the same trip.
  std::vector<std::pair<unsigned, unsigned>> uncut;
  /// Budgets are multiples of this.
  unsigned registerGranule = 8;

  bool operator==(const Problem &) const = default;
};

/// Says what makes `problem` malformed, if anything. A well-formed problem may
/// still have no schedule.
llvm::Error verify(const Problem &problem);

/// Nodes that start in the same cycle modulo II run oldest iteration first,
/// then by index.
struct Schedule {
  int64_t interval = 0;
  /// By node. The earliest start is 0.
  std::vector<int64_t> start;
  std::vector<unsigned> role;
  /// By node: the copies of its buffer that the schedule needs, or 0.
  std::vector<unsigned> depth;
  /// By role: the node at which its loop starts over, or 0 if it has no nodes.
  std::vector<unsigned> first;
  /// By node: the copies of its hand-off buffer that the schedule needs, or 0.
  std::vector<unsigned> handoffDepth;
  /// By role: the least budget per thread that holds its live values.
  std::vector<unsigned> registers;

  /// How many trips of its role's loop `node` runs after the role's earliest
  /// node of the same iteration. It is less than `maxStages`.
  unsigned trip(unsigned node) const;
  /// The cycles from the start of a trip to `node`. Its role runs in this
  /// order.
  int64_t phase(unsigned node) const;
};

} // namespace gpuc::schedule

#endif // GPUC_SCHEDULE_PROBLEM_H
