//===- Trace.h - What a role does, step by step -----------------*- C++ -*-===//

#ifndef GPUC_LIB_DIALECT_PIPE_TRANSFORMS_TRACE_H
#define GPUC_LIB_DIALECT_PIPE_TRANSFORMS_TRACE_H

#include "gpuc/Dialect/Pipe/Pipe.h"

namespace gpuc::pipe {

/// The n-th slot that a role takes from a channel.
struct SlotNumber {
  ChannelOp channel;
  int64_t number = 0;
};

struct Event {
  enum class Kind : uint8_t { Acquire, Commit, Wait, Release, Read, Write };

  Kind kind = Kind::Read;
  mlir::Operation *op = nullptr;
  SlotNumber slot;
  /// What is read or written.
  RingOp ring;
  /// For an access, the index of the first event that comes after its end.
  size_t end = 0;
  /// Whether the tensor cores do it, later and in order. The role itself learns
  /// of that only as others do.
  bool isDeferred = false;
};

struct Trace {
  llvm::SmallVector<Event, 0> events;
  /// Whether the role goes on beyond them.
  bool isCut = false;
};

/// Runs the control flow of `role` alone. Each integer that comes from outside
/// gets a value that depends only on `seed` and on where it comes from, so all
/// roles agree. Reports an error if the role misuses an MMA or a slot.
mlir::FailureOr<Trace> traceRole(RoleOp role, unsigned seed);

} // namespace gpuc::pipe

#endif // GPUC_LIB_DIALECT_PIPE_TRANSFORMS_TRACE_H
