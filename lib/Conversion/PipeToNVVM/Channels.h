//===- Channels.h - Channels as mbarriers -----------------------*- C++ -*-===//
//
// Each slot has a `full` barrier, on which commits arrive, and an `empty` one
// for releases. Every arrival count, byte count, phase and fence of a kernel is
// derived here, from who uses a channel and how they touch its rings.
//
// The n-th slot that is taken has the pair of barriers n % pairs. Its acquire
// waits for the release of slot n - depth, which has the same pair unless there
// are two pairs for one buffer.
//
// Where two CTAs share their MMAs, only the even one runs the roles that issue
// them. A barrier on which such a role waits is *joint*: both CTAs arrive, and
// count their bytes, on the even one's. What that role gives reaches both.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_PIPETONVVM_CHANNELS_H
#define GPUC_LIB_CONVERSION_PIPETONVVM_CHANNELS_H

#include "Cursors.h"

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
  void declareCursors(Emitter &b) { cursors.declare(b); }
  /// Emits what one thread must do before any role starts.
  void initializeBarriers(Emitter &b, const Kernel &kernel) const;
  void populatePatterns(const mlir::TypeConverter &converter,
                        mlir::RewritePatternSet &patterns,
                        const Kernel &kernel) const;

  /// Blocks until the next slot lets the role of `op` in.
  mlir::Value emitTake(Emitter &b, mlir::Operation *op,
                       mlir::Value address) const;
  /// Moves the role of `op` on by one slot.
  void emitSkip(Emitter &b, pipe::SkipOp op) const;
  /// Commits or releases `slot`, once for each warp of the role of `op`.
  void emitGive(Emitter &b, mlir::Operation *op, const Role &role,
                mlir::Value address, mlir::Value slot) const;

  /// Blocks an issuer that has ended until its commits and releases have
  /// arrived, and so its MMAs have ended. The CTA's memory must last until
  /// then.
  void emitDrain(Emitter &b, pipe::RoleOp role, const Kernel &kernel) const;

  /// Blocks a producer until the releases that are multicast to it have all
  /// arrived. It must follow a barrier of the pair, so that no phase is missed.
  void awaitPairReleases(Emitter &b, pipe::RoleOp role,
                         const Kernel &kernel) const;

  static mlir::Value getBarrierAddress(Emitter &b, mlir::Value channel,
                                       mlir::Value slot, Barrier barrier);
  /// The barrier on which a copy into `slot` of `channel` counts its bytes.
  mlir::Value getCopyBarrier(Emitter &b, mlir::Value channel,
                             mlir::Value address, mlir::Value slot) const;
  bool isJoint(mlir::Value channel, Barrier barrier) const {
    return channels.find(channel)->second.getSide(barrier).isJoint;
  }

private:
  /// Who arrives on one kind of barrier.
  struct Side {
    /// The warps of each CTA that do, and the roles that do so for a pair.
    unsigned warps = 0, issuers = 0;
    bool isJoint = false;
  };
  template <typename Give, typename... Takes>
  static mlir::FailureOr<Side> analyzeSide(pipe::ChannelOp channel);
  struct Channel {
    unsigned depth = 0, pairs = 0, offset = 0;
    /// Whether threads fill the rings with copies that they have yet to await.
    bool isFetched = false;
    /// Whether any CTA of the cluster may fill the rings, once all have
    /// released.
    bool isMulticast = false;
    /// Whether the even CTA of a pair alone asks for more points, and so is the
    /// producer for both.
    bool sharesAnswers = false;
    Side commits, releases;
    /// How the rings are touched: by threads, or by the copy engine and the
    /// tensor cores, which go through another proxy.
    bool threadsRead = false, threadsWrite = false;
    bool enginesRead = false, enginesWrite = false;
    /// Whether it may pass on tensor memory, which has fences of its own.
    bool passesTensorMemory = false;

    const Side &getSide(Barrier barrier) const {
      return barrier == Barrier::Full ? commits : releases;
    }
    /// Whether a joint barrier has to publish what threads wrote to the rings.
    bool publishes(Barrier barrier) const {
      return barrier == Barrier::Full && commits.isJoint && threadsWrite &&
             !passesTensorMemory;
    }
  };

  explicit Channels(tile::LaunchOp launch) : cursors(launch) {}

  /// Blocks until the cursor's slot is free or filled, and returns it.
  mlir::Value awaitSlot(Emitter &b, const Cursors::Key &key,
                        mlir::Value address, bool moves = true) const;

  /// Whether the handshake `op` orders accesses of its role to tensor memory.
  bool needsTensorFence(mlir::Operation *op) const;

  uint32_t waitLimitMs = 0;
  bool isPaired = false;
  llvm::MapVector<mlir::Value, Channel> channels;
  Cursors cursors;
  /// For each commit, the bytes that copies bring to its slot.
  llvm::DenseMap<mlir::Operation *, int64_t> expectedBytes;
  /// The roles that touch tensor memory, and the commits and releases that
  /// arrive when MMAs end.
  llvm::DenseSet<mlir::Operation *> tensorRoles, deferred;
};

} // namespace gpuc::lowering

#endif // GPUC_LIB_CONVERSION_PIPETONVVM_CHANNELS_H
