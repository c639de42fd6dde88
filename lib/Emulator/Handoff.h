//===- Handoff.h - Synchronisation through memory ---------------*- C++ -*-===//
//
// A release store or atomic leaves the releaser's clock at its address, and an
// acquire of that address joins it. Within a cluster this is exact.
//
// A clock over the whole grid would grow with the grid. Instead, each release
// at device scope gets a serial number, and its cluster logs what it has
// published by then. Block 0 of a clock holds the latest known serial number
// of the clusters whose index is 0, 1, ... modulo 32. Clusters that share a
// slot are confused in one direction only: a race between them may be missed,
// but none is invented.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_HANDOFF_H
#define GPUC_LIB_EMULATOR_HANDOFF_H

#include "Shadow.h"

#include "llvm/ADT/DenseMap.h"

namespace gpuc::emulator {

class Context;

enum class Scope : uint8_t { Cta, Cluster, Device };

/// The `.sem` and `.scope` of a memory operation.
struct Ordering {
  bool isStrong = false;
  bool acquires = false;
  bool releases = false;
  Scope scope = Scope::Device;

  /// The Access flags that say so.
  unsigned getFlags() const;
};

/// What a cluster's own releases have left at each generic address.
class LocalHandoffs {
public:
  const Clock *find(uint64_t address) const;
  Clock &getOrAdd(uint64_t address);
  void clear(uint64_t address) { clocks.erase(address); }
  bool empty() const { return clocks.empty() && overflow.empty(); }

private:
  llvm::DenseMap<uint64_t, Clock> clocks;
  /// Shared by all further addresses, once `clocks` is full.
  Clock overflow;
};

class Handoffs {
public:
  enum class Kind : uint8_t { Load, Store, Reduction, Atomic };

  /// Applies the ordering effects of a strong operation, after its accesses.
  /// `addresses` are generic.
  void synchronize(Context &context, const Lanes<uint64_t> &addresses,
                   Kind kind, Ordering ordering);

  /// For an access that another cluster made.
  Hazard findHazard(const Access &earlier, const Clock &clock,
                    bool needsProxyFence) const;

  void noteProxyFence(uint32_t cluster) {
    getLog(cluster).hasProxyFence = true;
  }
  void noteFinished(uint32_t cluster);
  /// Whether the cluster has finished without publishing anything.
  bool isSealed(uint32_t cluster) const {
    return cluster < sealed.size() && sealed[cluster];
  }

private:
  /// The latest serial number of each slot.
  using Serials = Lanes<uint32_t>;

  struct Publication {
    uint32_t serial;
    LaneMask lanes;
    uint32_t time;
    /// The latest `time` of this and all earlier publications of the block.
    uint32_t latest;
  };
  struct Log {
    /// For each block of actors, in order of serial number.
    std::vector<std::vector<Publication>> blocks;
    /// The join of all publications; dropped when the cluster finishes.
    Clock published;
    bool hasProxyFence = false;
  };

  Log &getLog(uint32_t cluster) { return logs[cluster]; }
  Serials publish(uint32_t cluster, const Clock &clock);
  void acquire(Context &context, const Lanes<uint64_t> &addresses,
               Ordering ordering);
  void release(Context &context, const Lanes<uint64_t> &addresses,
               Ordering ordering);

  uint32_t lastSerial = 0;
  llvm::DenseMap<uint64_t, Log> logs;
  std::vector<bool> sealed;
  /// Addresses that have seen the same releases share one value.
  llvm::DenseMap<uint64_t, std::shared_ptr<const Serials>> released;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_HANDOFF_H
