//===- Memory.h - Checked access to every state space -----------*- C++ -*-===//
//
// An access takes two steps. `locate` turns an address into a Place, checking
// its space, bounds and alignment. `load`, `store` and `copy` then move bytes,
// check for races and keep track of which bytes are garbage. An asynchronous
// operation locates when it is issued and moves when it completes.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_MEMORY_H
#define GPUC_LIB_EMULATOR_MEMORY_H

#include "Shadow.h"

namespace gpuc::emulator {

struct Cta;

/// What unwritten memory holds: a NaN in every format that has one.
inline constexpr uint8_t kPoison = 0xff;

/// A contiguous stretch of one state space.
struct Region {
  Region() = default;
  /// Owns `size` bytes, poisoned or zero.
  Region(Space space, uint64_t base, uint64_t size, bool initialized);

  bool contains(uint64_t address, uint64_t bytes) const {
    return address - base <= size && bytes <= size - (address - base);
  }
  bool isWritable(uint64_t offset, uint64_t bytes) const;

  Space space = Space::Global;
  /// The address of `data[0]`.
  uint64_t base = 0;
  uint64_t size = 0;
  uint8_t *data = nullptr;
  std::vector<uint8_t> storage;
  /// Non-zero for each byte that is garbage; empty if none can be.
  std::vector<uint8_t> garbage;
  /// Sorted, disjoint ranges of offsets.
  llvm::SmallVector<std::pair<uint64_t, uint64_t>, 1> writable;
  /// Null where no race is possible, or none is looked for.
  std::unique_ptr<Shadow> shadow;
  /// The owner of shared or tensor memory.
  Cta *cta = nullptr;
};

/// A byte in a region; false if locating it failed.
struct Place {
  Region *region = nullptr;
  uint64_t offset = 0;

  explicit operator bool() const { return region != nullptr; }
  uint8_t *getData() const { return region->data + offset; }
  uint64_t getAddress() const { return region->base + offset; }
  uint64_t getGenericAddress() const;
  Place operator+(uint64_t bytes) const { return {region, offset + bytes}; }

  bool equals(Place other, uint64_t size) const;
  /// Whether all, or any, of the next `size` bytes are garbage.
  bool isGarbage(uint64_t size) const;
  bool hasGarbage(uint64_t size) const;
  void setGarbage(uint64_t size, bool isGarbage) const;
};

/// An instruction, and the threads that executed it.
struct Site {
  Warp *warp = nullptr;
  uint32_t pc = 0;
  LaneMask lanes = 0;
};

enum class Intent : uint8_t { Read, Write };

/// The regions that a launch shares: its arrays, variables and parameters.
class DeviceMemory {
public:
  DeviceMemory(const Program &program, const Launch &launch, bool checkRaces);

  /// The last region of the space that starts at or before the address.
  Region *findNearest(Space space, uint64_t address);

private:
  void addRanges(std::vector<MemoryRange> ranges);

  std::vector<Region> global;
  std::vector<Region> constant;
  Region parameters;
};

/// Reports, and returns no place, unless the access is valid. `alignment` is a
/// power of two. Local memory is that of the site's first lane.
Place locate(const Site &site, Space space, uint64_t address, uint64_t size,
             uint64_t alignment, Intent intent);
/// The same in shared memory, where a generic address must point too. `space`
/// says how the address is written, and `mayBeRemote` whether another CTA may
/// own it.
Place locateShared(const Site &site, Space space, uint64_t address,
                   uint64_t size, uint64_t alignment, bool mayBeRemote);
/// The same offset in the shared memory of another CTA of the cluster.
Place mapToRank(const Site &site, Place place, unsigned rank);

/// Checks an access for races, and for the life of the CTA that it touches.
void checkAccess(const Accessor &accessor, Place place, uint64_t size);

void load(const Accessor &accessor, Place place, void *bytes, uint64_t size);
/// Leaves the bytes marked as not garbage.
void store(Accessor accessor, Place place, const void *bytes, uint64_t size);
/// Moves bytes with their garbage marks, without checking for races. `writer`
/// is blamed if garbage reaches memory that the caller will see.
void transfer(const Accessor &writer, Place from, Place to, uint64_t size);
void copy(const Accessor &reader, Place from, Accessor writer, Place to,
          uint64_t size);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_MEMORY_H
