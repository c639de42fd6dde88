//===- Bulk.h - What bulk and tensor copies share ---------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_BULK_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_BULK_H

#include "Instructions/Qualifiers.h"
#include "Machine.h"

namespace gpuc::emulator {

/// Moves the data of a copy into shared memory at `to`.
using Deliver = std::function<void(const Accessor &reader,
                                   const Accessor &writer, Place to)>;

/// The operands that say where a copy into shared memory goes, and which
/// mbarriers hear of it.
struct Delivery {
  /// Takes the qualifiers, given the space of the destination.
  void takeQualifiers(Decoder &d, Space destinationSpace);
  /// Takes `[mbar]` and, if there is one, the mask of CTAs.
  void takeBarrier(Decoder &d);

  /// Issues one lane's copy of `bytes` transaction bytes. It completes in each
  /// destination separately, at some later time.
  void issue(Context &c, unsigned lane, Place to, uint32_t bytes,
             const Deliver &deliver, unsigned flags = Access::AsyncProxy) const;

  Space space = Space::SharedCluster;
  bool multicasts = false;
  /// `.cta_group::2`: the mbarrier may be in the destination's peer.
  bool signalsPair = false;
  Operand barrier;
  Operand mask;
};

using Send =
    llvm::unique_function<void(const Accessor &reader, const Accessor &writer)>;

/// Adds a copy out of shared memory to the open bulk group of the site's lane.
void issueToBulkGroup(const Site &site, Send send);

/// Combines `size` bytes of `operands` into memory, an element at a time.
void reduce(Accessor writer, Place to, const uint8_t *operands, uint64_t size,
            AtomicFunction function, unsigned elementBytes);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_BULK_H
