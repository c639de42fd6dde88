//===- TensorMemory.h - A CTA's tensor memory and tensor core ---*- C++ -*-===//
//
// A tcgen05 instruction is checked when it is issued. Its data moves as late as
// it can: a store when a warp of its quarter waits or loads, and an MMA, copy
// or shift when a commit that follows it is due.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_BLACKWELL_TENSORMEMORY_H
#define GPUC_LIB_EMULATOR_BLACKWELL_TENSORMEMORY_H

#include "Decoder.h"
#include "Machine.h"
#include "TensorOrder.h"

namespace gpuc::emulator {

inline constexpr unsigned kCellBytes = 4;
/// Each warp of a warpgroup can load and store one quarter of the lanes.
inline constexpr unsigned kQuarters = kTensorLanes / kWarpSize;
/// What the high half of a cell holds after its low half is written alone.
inline constexpr uint32_t kPoisonHalf = kPoison << 8 | kPoison;
/// A 4-bit element that has a byte of a cell to itself lies this far up in it.
inline constexpr unsigned kE2M1Shift = 2;

struct TensorMemoryAddress {
  TensorMemoryAddress() = default;
  explicit TensorMemoryAddress(uint32_t bits)
      : lane(bits >> 16), column(bits & 0xffff) {}
  uint32_t getBits() const { return lane << 16 | column; }

  unsigned lane = 0;
  unsigned column = 0;
};

/// Work that is put off, and done in order.
class Backlog {
public:
  void add(llvm::unique_function<void()> work);
  /// How much has been added so far.
  uint64_t getEnd() const { return done + pending.size(); }
  void flush(uint64_t end);
  void flush() { flush(getEnd()); }

private:
  std::deque<llvm::unique_function<void()>> pending;
  uint64_t done = 0;
};

/// What one warp has in flight.
struct TensorWarp {
  /// For the MMAs, copies, shifts and commits of one thread.
  struct Issuer {
    TensorStream stream;
    /// The arrivals of its commits.
    Backlog arrivals;
  };

  TensorStream loads;
  TensorStream stores;
  /// By lane.
  std::map<unsigned, Issuer> issuers;
  /// What the warp knew at its last `tcgen05.fence::after_thread_sync`.
  Clock atFence;
};

class TensorMemory {
public:
  explicit TensorMemory(Cta &cta);

  /// The CTA's tensor memory, which comes into being when first needed.
  static TensorMemory &of(Cta &cta);
  static TensorWarp &of(Warp &warp) { return of(warp.cta).warps[warp.index]; }

  /// The stores to the warp's quarter that have yet to be made.
  static Backlog &getStores(Warp &warp) {
    return of(warp.cta).stores[warp.index % kQuarters];
  }

  /// Those that an instruction with `.cta_group::size` works on, the even CTA's
  /// first. Reports, and returns none, if the site cannot have such a group.
  using Group = llvm::SmallVector<TensorMemory *, 2>;
  static Group getGroup(const Site &site, unsigned size);

  static uint32_t getOffset(unsigned lane, unsigned column) {
    return (lane * kPitch + column) * kCellBytes;
  }
  Place getCell(unsigned lane, unsigned column) {
    return {&cells, getOffset(lane, column)};
  }
  /// Checks that the area is allocated, and the access for races.
  void access(const TensorAccess &access, const Clock &known, TensorArea area);

  /// The first column of each block of `columns` that could be allocated.
  llvm::SmallVector<unsigned> findFreeBlocks(unsigned columns) const;
  void allocate(const Site &site, unsigned column, unsigned columns);
  /// Reports, and returns false, unless the block is one that was allocated.
  bool checkAllocation(const Site &site, TensorMemoryAddress address,
                       unsigned columns) const;
  void deallocate(unsigned column);
  /// A paragraph for each block that is allocated.
  std::string describeAllocations() const;

  Cta &cta;
  /// Absent if no race is looked for.
  std::optional<TensorShadow> shadow;
  /// MMAs, copies and shifts. A pair uses that of its even CTA.
  Backlog operations;
  std::array<Backlog, kQuarters> stores;

  /// The size of the last allocation, which no later one may exceed.
  unsigned lastAllocation = kTensorColumns;
  /// The `tcgen05.relinquish_alloc_permit`, once there has been one.
  std::optional<Site> relinquishment;
  /// Where the CTA's warps wait for those of its peer.
  std::vector<std::shared_ptr<struct PairMeeting>> meetings;

private:
  /// Lanes that lay a power of two apart would contend for the host's cache.
  static constexpr unsigned kPitch = kTensorColumns + 16;

  struct Allocation {
    Site site;
    unsigned columns;
  };

  Region cells;
  /// By first column.
  std::map<unsigned, Allocation> allocations;
  std::vector<TensorWarp> warps;
  /// The `.cta_group` in use; 0 until there is one.
  unsigned groupSize = 0;
};

/// The warp learns that its loads up to this one have completed.
void retireTensorLoads(Warp &warp, uint32_t until);

/// Rejects the instruction unless the target has tensor memory.
void requireTensorMemory(Decoder &d);
/// The same, and takes `.cta_group`.
unsigned takeGroupSize(Decoder &d);

/// Reads an address that all active lanes must agree on.
uint64_t readUniformAddress(Context &context, const Operand &operand);

/// An MMA, copy, shift or commit, as one thread issues it.
class TensorIssue {
public:
  /// Calls `issue` for each active lane, until one fails.
  static void forEachLane(Context &context, unsigned groupSize,
                          llvm::function_ref<void(TensorIssue &)> issue);

  /// The lane's value of an operand, which must not be garbage.
  uint64_t read(const Operand &operand, const char *use) const;
  TensorMemoryAddress readAddress(const Operand &operand) const;
  void fail(const llvm::Twine &message) const;
  bool failed() const { return context.failed(); }

  /// Uses the same area in each CTA of the group.
  void access(TensorUse use, TensorMemoryAddress address, TensorArea area,
              uint32_t shape = 0) const;
  /// An access to shared memory that the thread's next commit covers.
  Accessor getAccessor(unsigned flags) const;
  /// Runs `work` when a commit needs it, and gives up `clock`. `work` is given
  /// the accessor with which to read shared memory.
  void defer(llvm::unique_function<void(const Accessor &)> work);

  Context &context;
  const unsigned lane;
  const Site site;
  const TensorMemory::Group group;
  TensorWarp::Issuer &issuer;
  /// What the thread knows.
  Clock clock;

private:
  TensorIssue(Context &context, unsigned lane, TensorMemory::Group group);
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_BLACKWELL_TENSORMEMORY_H
