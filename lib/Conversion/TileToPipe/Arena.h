//===- Arena.h - The buffers of one memory ----------------------*- C++ -*-===//
//
// Buffers that are never live together may share memory. That stops one from
// being filled while the other is in use, so they do so only if the launch does
// not fit otherwise, or if a loop then gets a depth that it lacks.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_ARENA_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_ARENA_H

#include "Lifetimes.h"
#include "gpuc/Dialect/Tile/Packing.h"

namespace gpuc {

/// On a channel whose depth is settled, as by the user's choice.
inline constexpr llvm::StringLiteral kPinnedAttr = "pipe.pinned";
inline constexpr int64_t kBarrierPairBytes = 2 * pipe::ChannelOp::kBarrierBytes;
/// Nothing in tensor memory has a long way to come.
inline constexpr unsigned kMaxTensorDepth = 2;

class Arena {
public:
  /// `limit` is what `buffers`, which are all in `memory`, may take.
  Arena(tile::LaunchOp launch, Memory memory, int64_t limit,
        llvm::SmallVector<Buffer, 0> buffers, bool mayShare);

  bool fits() const { return fitsApart() || fitsPacked(); }
  /// Reports an error unless it does.
  mlir::LogicalResult check() const;

  /// Whether it would with one more buffer that is always live.
  bool hasRoomFor(int64_t bytes) const;

  /// What the channels that `block` acquires may grow by, together.
  int64_t getSpareBytes(mlir::Block &block) const;
  /// Makes the channels at least this deep. If that does not fit, it fails and
  /// changes nothing.
  mlir::LogicalResult
  reserve(llvm::ArrayRef<std::pair<pipe::ChannelOp, unsigned>> depths);
  /// Brings the channels of `loop` as close to `depth` as there is room for.
  void deepen(mlir::Operation *loop, unsigned depth);

  /// The loops whose buffers fit only if the loop is not pipelined.
  llvm::SmallVector<mlir::Operation *> findCrowdedLoops() const;

  /// The most barriers that the channels and their tokens can come to need.
  int64_t countBarrierPairs() const {
    return static_cast<int64_t>(buffers.size() * maxDepth + tokens);
  }

  /// Spends what is left on depth, and makes the buffers that have to share
  /// memory take turns. The ops must have their roles.
  void place();

private:
  int64_t countBytesApart() const;
  bool fitsApart() const { return countBytesApart() <= limit; }
  bool fitsPacked() const {
    return mayShare && packing.getHeight(getSizes()) <= getPackedLimit();
  }
  llvm::SmallVector<int64_t> getSizes() const;
  /// What barriers leave for the buffers.
  int64_t getPackedLimit() const;
  void grow(llvm::function_ref<unsigned(const Buffer &)> wanted);
  void assignAddresses();

  mutable tile::LaunchOp launch;
  Memory memory;
  int64_t limit;
  /// What the barriers of a slot take of this memory.
  int64_t slotBarrierBytes;
  unsigned maxDepth;
  bool mayShare;
  llvm::SmallVector<Buffer, 0> buffers;
  Packing packing;
  /// The most that any choice of addresses needs.
  size_t tokens = 0;
};

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_ARENA_H
