//===- Operation.h - What the model knows of a form -------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_OPERATION_H
#define GPUC_LIB_EMULATOR_PROFILE_OPERATION_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <vector>

namespace gpuc::emulator {

struct Kernel;

enum class Unit : uint8_t {
  /// Each sub-core has its own of these.
  Issue,
  Fma,
  Alu,
  Sfu,
  Fp64,
  /// The path between tensor memory and registers.
  TensorMemory,
  Tensor,
  /// The SM has one of these.
  Shared,
  Inbound,
  Outbound,
};
inline constexpr unsigned kNumUnits = 10;
inline constexpr unsigned kSubcores = 4;

constexpr bool isPerSubcore(Unit unit) { return unit <= Unit::Tensor; }
llvm::StringRef getName(Unit unit);

/// One instruction, as the model sees it.
struct Operation {
  enum class Kind : uint8_t {
    /// ptxas makes it part of its users, so it takes no time.
    Folded,
    Compute,
    Load,
    Store,
    Atomic,
    /// `cp.async`
    Copy,

    /// Nothing moves across these.
    Branch,
    /// A fence, or an operation on a barrier of any kind.
    Synchronize,
    ClusterArrive,
    ClusterWait,
    CopyCommit,
    CopyWait,
    CopyWaitAll,
    /// `cp.async.mbarrier.arrive`
    CopyArrive,
    /// A bulk copy or an asynchronous store that signals an mbarrier.
    BulkLoad,
    BulkStore,
    BulkCommit,
    BulkWait,
    BulkWaitRead,
    Mma,
    MmaCommit,
    MmaWait,
    /// `tcgen05.mma`, `cp` and `shift`, which run in one queue.
    TensorMma,
    TensorCopy,
    TensorCommit,
    /// For the warp's loads and stores of tensor memory.
    TensorWait,
  };

  bool isBoundary() const { return kind >= Kind::Branch; }
  bool accessesMemory() const { return kind >= Kind::Load && !isBoundary(); }

  Kind kind = Kind::Compute;
  /// Unit::Issue if it needs no other.
  Unit unit = Unit::Issue;
  /// The machine instructions that it becomes.
  uint16_t slots = 1;
  /// For how long it keeps its unit, and when its results can be used. Both
  /// are guesses for an access to memory, which costs what its addresses say.
  uint16_t cycles = 1;
  uint16_t latency = 1;
  /// For a wgmma, the wavefronts of its operands.
  uint16_t wavefronts = 0;
  /// For an access, whether it may touch memory that the launch writes.
  bool mayAliasShared = false;
  bool mayAliasGlobal = false;
  /// Whether an MMA runs on both SMs of a pair, or a copy for this SM may
  /// signal the other.
  bool isPaired = false;
};

/// One for each of the kernel's instructions.
std::vector<Operation> getOperations(const Kernel &kernel);

/// The figures of an H100 that belong to no one instruction, in cycles.
/// docs/emulator-timing.md says which are published and which are estimated.
namespace h100 {
inline constexpr unsigned kSharedLatency = 29;
inline constexpr unsigned kGlobalLatency = 263;
inline constexpr unsigned kBulkLatency = kGlobalLatency + 170;
inline constexpr unsigned kRemoteLatency = 180;
/// From the last arrival until a waiter goes on.
inline constexpr unsigned kBarrierLatency = 20;
/// From a wgmma's last cycle on the tensor core until a wait sees it.
inline constexpr unsigned kMmaLatency = 32;
/// A warp stands at the wgmma that gives it this many unfinished ones.
inline constexpr unsigned kMmaQueueDepth = 4;
inline constexpr unsigned kTakenBranchCycles = 8;
inline constexpr unsigned kSharedBytesPerCycle = 128;
/// Between an SM and L2, in each direction.
inline constexpr unsigned kGlobalBytesPerCycle = 64;
inline constexpr unsigned kSectorBytes = 32;
} // namespace h100

/// What a B200 adds. In all else it counts as an H100.
namespace b200 {
/// The products of 32 bytes along k that the tensor cores sum in a cycle.
inline constexpr unsigned kSumsPerCycle = 256;
/// Between a sub-core's registers and its lanes of tensor memory.
inline constexpr unsigned kTensorMemoryBytesPerCycle = 256;
inline constexpr unsigned kTensorMemoryLatency = 32;
} // namespace b200

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_OPERATION_H
