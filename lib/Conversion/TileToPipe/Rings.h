//===- Rings.h - The depths and addresses of rings --------------*- C++ -*-===//
//
// Buffers that are never live together may share memory. That stops one from
// being filled while the other is in use, so they do so only if the launch does
// not fit otherwise, or if a loop then gets a depth that it lacks.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_CONVERSION_TILETOPIPE_RINGS_H
#define GPUC_LIB_CONVERSION_TILETOPIPE_RINGS_H

#include "Lifetimes.h"
#include "Packing.h"
#include "gpuc/Target/Machine.h"

namespace gpuc {

/// On a channel whose depth is the user's choice.
inline constexpr llvm::StringLiteral kPinnedAttr = "pipe.pinned";

/// The shared memory that `launch` takes if all its buffers lie apart.
int64_t countSharedBytes(tile::LaunchOp launch);

/// Says how deep the rings of a sequential launch can get.
class RingBudget {
public:
  RingBudget(tile::LaunchOp launch, const Machine &machine,
             bool mayShare = true)
      : RingBudget(launch, machine, findBuffers(launch), mayShare) {}
  /// For the launch as it would be with these `buffers`.
  RingBudget(tile::LaunchOp launch, const Machine &machine,
             llvm::SmallVector<Buffer, 0> buffers, bool mayShare = true);

  bool fits() const { return fitsApart() || fitsPacked(); }
  /// Reports an error unless it does.
  mlir::LogicalResult check() const;

  /// What the channels that `block` acquires may grow by, together.
  int64_t getSpareBytes(mlir::Block &block) const;
  /// Makes the channels at least this deep. If that does not fit, it fails and
  /// changes nothing.
  mlir::LogicalResult
  reserve(llvm::ArrayRef<std::pair<pipe::ChannelOp, unsigned>> depths);

  /// The loops whose buffers fit only if the loop is not pipelined.
  llvm::SmallVector<mlir::Operation *> findCrowdedLoops() const;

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
  int64_t limit;
  bool mayShare;
  llvm::SmallVector<Buffer, 0> buffers;
  Packing packing;
  /// The most that any choice of addresses needs.
  size_t tokens = 0;
};

/// `RingBudget::place`, for the launch as the schedule has left it.
mlir::LogicalResult placeRings(tile::LaunchOp launch, const Machine &machine,
                               bool mayShare = true);

/// The report's entry for each ring.
mlir::ArrayAttr describeRings(tile::LaunchOp launch);

} // namespace gpuc

#endif // GPUC_LIB_CONVERSION_TILETOPIPE_RINGS_H
