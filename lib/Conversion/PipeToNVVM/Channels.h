//===- Channels.h - Channels as mbarriers -----------------------*- C++ -*-===//
//
// Each slot has a `full` barrier, on which commits arrive, and an `empty` one
// for releases. Every arrival count, byte count, phase and fence of a kernel is
// derived here, from who uses a channel and how they touch its rings.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_CHANNELS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_CHANNELS_H

#include "Kernel.h"

#include "llvm/ADT/MapVector.h"

namespace gpuc::lowering {

class Channels {
public:
  /// Reports an error if a channel is used in a way that barriers cannot serve.
  static mlir::FailureOr<Channels> analyze(tile::LaunchOp launch,
                                           uint32_t waitLimitMs);

  bool empty() const { return channels.empty(); }
  /// Whether the CTAs of a cluster touch each other's shared memory.
  bool spanCluster() const;

  /// Emits, in the kernel's entry block, each role's positions in its rings.
  void declareCursors(Emitter &b);
  /// Emits what one thread must do before any role starts.
  void initializeBarriers(Emitter &b, const Kernel &kernel) const;
  void populatePatterns(const mlir::TypeConverter &converter,
                        mlir::RewritePatternSet &patterns,
                        const Kernel &kernel) const;

  enum class Barrier : uint8_t { Full, Empty };

  /// Blocks until the next slot's `barrier` lets the role of `op` in.
  mlir::Value emitTake(Emitter &b, mlir::Operation *op, mlir::Value address,
                       Barrier barrier) const;
  /// Moves the role of `op` on by one slot. Returns that slot and its phase.
  std::pair<mlir::Value, mlir::Value> emitStep(Emitter &b, mlir::Operation *op,
                                               Barrier barrier) const;
  /// Arrives on `barrier` of `slot`, once for each warp of the role of `op`.
  void emitGive(Emitter &b, mlir::Operation *op, const Role &role,
                mlir::Value address, mlir::Value slot, Barrier barrier) const;

  static mlir::Value getBarrierAddress(Emitter &b, mlir::Value channel,
                                       mlir::Value slot, Barrier barrier);

private:
  struct Channel {
    unsigned depth = 0, offset = 0;
    /// Whether threads fill the rings with copies that they have yet to await.
    bool isFetched = false;
    /// Whether any CTA of the cluster may fill the rings, once all have
    /// released.
    bool isMulticast = false;
    /// The warps that commit and that release.
    unsigned producers = 0, consumers = 0;
    /// How the rings are touched: by threads, or by the copy engine and the
    /// tensor cores, which go through another proxy.
    bool threadsRead = false, threadsWrite = false;
    bool enginesRead = false, enginesWrite = false;
  };

  /// Where a role stands on one side of a channel.
  struct Cursor {
    mlir::Value slot, phase;
  };
  /// A role, a channel, and the barrier that the role waits on.
  using CursorKey = std::tuple<mlir::Operation *, mlir::Value, Barrier>;
  static CursorKey getCursorKey(mlir::Operation *op, Barrier barrier);

  uint32_t waitLimitMs = 0;
  llvm::MapVector<mlir::Value, Channel> channels;
  llvm::MapVector<CursorKey, Cursor> cursors;
  /// For each commit, the bytes that copies bring to its slot.
  llvm::DenseMap<mlir::Operation *, int64_t> expectedBytes;
};

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_CHANNELS_H
