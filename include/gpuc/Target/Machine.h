//===- Machine.h - Capacities, rates and latencies of a GPU -----*- C++ -*-===//
//
// All that the compiler knows about a chip's size and speed. Supporting another
// chip starts with one more description in Machine.cpp.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TARGET_MACHINE_H
#define GPUC_TARGET_MACHINE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace gpuc {

enum class Provenance : uint8_t { Published, Estimated, Measured };

/// A rate or a latency. It steers the schedule and never affects correctness.
struct Figure {
  int64_t value = 0;
  Provenance provenance = Provenance::Estimated;
  bool operator==(const Figure &) const = default;
};

struct Machine {
  /// Null if no machine has that name.
  static const Machine *lookup(llvm::StringRef name);
  static llvm::ArrayRef<Machine> all();

  /// This machine with other values for some figures or capacities, which are
  /// named as the members are. Null if a name is unknown or a value is absurd.
  /// The result lives as long as the process.
  const Machine *
  with(llvm::ArrayRef<std::pair<llvm::StringRef, int64_t>> changes) const;

  /// What the tensor cores need for an m x k by k x n product.
  int64_t countMmaCycles(int64_t m, int64_t n, int64_t k,
                         unsigned operandBits) const;

  bool operator==(const Machine &) const = default;

  /// As ptxas spells it.
  llvm::StringRef name;
  /// Ten times the PTX ISA version to emit.
  unsigned ptxVersion = 0;

  int64_t sharedBytesPerCTA = 0;
  int64_t registersPerSM = 0;
  int64_t maxRegistersPerThread = 0;
  int64_t maxWarpsPerCTA = 0;
  /// Of 128 cells of 32 bits each. With any, MMAs are `tcgen05` and keep their
  /// accumulators there; without, they are `wgmma`.
  int64_t tensorMemoryColumns = 0;
  /// Whether one instruction adds or multiplies two pairs of f32, or takes the
  /// minimum or maximum of three.
  bool packedF32 = false;
  /// Whether a CTA can take over the work of one that has yet to start.
  bool cancelsClusters = false;
  /// Whether instructions convert to and from e2m1, and to e8m0.
  bool microscalingCasts = false;

  Figure multiprocessors;
  /// Between global memory and all SMs together.
  Figure memoryBytesPerCycle;

  // Other rates are per SM.

  /// Dense, on 16-bit operands. 8-bit operands double it and tf32 halves it.
  Figure mmaFlopsPerCycle16;
  /// f32 additions, multiplications and fused multiply-adds.
  Figure fmaPerCycle;
  /// Minimum, maximum, logic and integer operations.
  Figure aluPerCycle;
  /// Special functions, such as exp2.
  Figure sfuPerCycle;
  Figure sharedBytesPerCycle;
  /// From L2 into shared memory.
  Figure loadBytesPerCycle;
  /// Between tensor memory and registers.
  Figure tensorMemoryBytesPerCycle;

  // Times are in cycles.

  /// What a kernel adds to the time of a stream if it has nothing to do.
  Figure launchLatency;
  /// Until the first byte of a copy from L2 has arrived.
  Figure loadLatency;
  Figure sharedLatency;
  Figure aluLatency;
  /// How long one MMA instruction holds the warp that issues it.
  Figure mmaIssue;
  /// From the tensor core finishing to a wait on it returning.
  Figure mmaLatency;
  /// From the last arrival on a barrier to a wait on it returning.
  Figure barrierLatency;
  /// How long one bulk copy holds the warp that issues it.
  Figure copyIssue;

  /// The instructions that a warp can be ahead of the tensor cores.
  Figure queuedMmas;
};

} // namespace gpuc

#endif // GPUC_TARGET_MACHINE_H
