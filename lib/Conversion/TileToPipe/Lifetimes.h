//===- Lifetimes.h - When shared memory is in use ---------------*- C++ -*-===//
//
// A *buffer* is the rings of one channel, or the scratch region. It is live
// during its *tenures*, and holds nothing between them. Lifetimes are those of
// the sequential program, but in a loop that may be pipelined everything is
// live at once.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_LIFETIMES_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_LIFETIMES_H

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/Timeline.h"

namespace gpuc {

/// Equal for ops that one role runs, also before roles are chosen.
using Runner = std::pair<mlir::Attribute, mlir::Attribute>;
inline Runner getRunner(mlir::Operation *op) {
  return {op->getAttr(pipe::kRoleAttr), op->getAttr(pipe::kStreamAttr)};
}

struct Tenure {
  /// Ops of one block: an acquire and a release, or two that use the scratch.
  mlir::Operation *first = nullptr, *last = nullptr;
  /// The loop around them that may be pipelined, if any.
  mlir::Operation *pipelined = nullptr;
  tile::Timeline::Span span;
};

enum class Memory : uint8_t { Shared, Tensor };

struct Buffer {
  /// Null for the scratch region.
  mutable pipe::ChannelOp channel;
  llvm::SmallVector<Tenure, 2> tenures;
  /// Without barriers.
  int64_t slotBytes = 0;
  Memory memory = Memory::Shared;
  /// The most loops around any of its tenures.
  unsigned nesting = 0;
  /// Whether it is held while a whole loop runs.
  bool spansLoop = false;
  /// Whether its memory must stay its own.
  bool isExclusive = false;

  unsigned getDepth() const { return channel ? channel.getDepth() : 1; }
  bool isLiveWith(const Buffer &other) const;
};

/// The channels of a sequential launch in the order of their declarations, and
/// then its scratch region if it has one.
llvm::SmallVector<Buffer, 0> findBuffers(tile::LaunchOp launch);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_LIFETIMES_H
