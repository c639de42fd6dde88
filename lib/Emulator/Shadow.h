//===- Shadow.h - Who last touched each byte --------------------*- C++ -*-===//
//
// Shadow memory keeps, for each piece of memory, the last ordinary write and
// the accesses since. A new access races with one of those if the two conflict
// and the new one's clock does not cover the old one. So a race is found in
// whichever order the two happened to run.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_SHADOW_H
#define GPUC_LIB_EMULATOR_SHADOW_H

#include "Clock.h"
#include "Program.h"

#include <memory>

namespace gpuc::emulator {

struct Warp;

/// One access by some actors, as shadow memory remembers it.
struct Access {
  enum Flag : uint16_t {
    Write = 1 << 0,
    /// Atomic, volatile, relaxed, acquire or release; by default at the scope
    /// of the device.
    Strong = 1 << 1,
    CtaScope = 1 << 2,
    ClusterScope = 1 << 3,
    /// By an agent, not a thread.
    Agent = 1 << 4,
    AsyncProxy = 1 << 5,
    /// By the warp as a whole, so any one lane can vouch for it.
    Collective = 1 << 6,
    CompareAndSwap = 1 << 7,
    /// Wrote the value that a concurrent write had already put there.
    Duplicate = 1 << 8,
    /// An operation on an mbarrier. Only overwriting the barrier conflicts.
    Barrier = 1 << 9,
  };

  /// The cluster's place in the grid.
  uint32_t cluster = 0;
  uint32_t time = 0;
  LaneMask lanes = 0;
  uint32_t pc : kPcBits = 0;
  uint32_t flags : 32 - kPcBits = 0;
  uint16_t block = 0;
  /// The warp that made or issued it, counted through the cluster.
  uint16_t warp = 0;

  explicit operator bool() const { return lanes != 0; }
  bool operator==(const Access &) const = default;
  /// Whether it has any of the flags.
  bool is(unsigned any) const { return (flags & any) != 0; }
};

/// An access being made.
struct Accessor {
  Access access;
  /// What is known to have happened before it.
  const Clock *clock = nullptr;
  /// The warp that makes it or issued it.
  Warp *warp = nullptr;
  /// A write that stores what memory already holds.
  bool keepsValue = false;
  /// A strong access that returns the value, so follows the writes it sees.
  bool observes = false;

  /// The access of one thread, now.
  static Accessor forThread(Warp &warp, uint32_t pc, unsigned lane,
                            unsigned flags);
  /// The access of a converged warp, now. `clock` is what its lanes know.
  static Accessor forWarp(Warp &warp, uint32_t pc, const Clock &clock,
                          unsigned flags);
  /// The access of an asynchronous operation. It follows what `clock` knows,
  /// and precedes whoever learns that `agent` has reached `time`.
  static Accessor forAgent(Warp &warp, uint32_t pc, const Clock &clock,
                           Actors agent, uint32_t time, unsigned flags);
};

/// Why an earlier access is not safely before a later one.
enum class Hazard : uint8_t {
  None,
  Unordered,
  /// Ordered only by synchronisation that is relaxed or of too small a scope.
  NotVisible,
  MissingProxyFence,
};

/// `needsProxyFence` asks for a proxy fence on `space` between the two.
Hazard findHazard(const Access &earlier, const Accessor &later,
                  Space space = Space::Shared, bool needsProxyFence = false);

struct Conflict {
  Hazard hazard = Hazard::None;
  Access earlier;
  uint64_t address = 0;

  explicit operator bool() const { return hazard != Hazard::None; }
};

/// The shadow of one region of memory. Pages appear when first touched, and
/// each has cells as large as the accesses to it have allowed so far.
class Shadow {
public:
  Shadow(Space space, uint64_t base) : space(space), base(base) {}

  /// Checks an access and records it. Stops at the first conflict.
  Conflict access(const Accessor &accessor, uint64_t address, uint64_t size);
  /// The last ordinary write to the byte; false if there was none.
  Access getLastWrite(uint64_t address);

private:
  static constexpr unsigned kPageShift = 10;
  static constexpr uint64_t kPageSize = uint64_t{1} << kPageShift;

  struct Cell {
    Access write;
    /// The reads, strong writes and duplicate writes since `write`.
    llvm::SmallVector<Access, 1> others;
  };
  struct Page {
    void refine(unsigned shift);
    /// Trades the cells for a far smaller form that says the same.
    void pack();
    void unpack();

    unsigned cellShift = kPageShift;
    unsigned timesPacked = 0;
    std::vector<Cell> cells;
    /// Empty unless the page is packed.
    std::vector<Access> listed;
    std::vector<uint8_t> codes;
  };

  /// The page, with cells of at most 2^`cellShift` bytes. It may pack others.
  Page &getPage(uint64_t address, unsigned cellShift);

  Hazard check(const Cell &cell, const Access &earlier,
               const Accessor &later) const;
  Conflict read(Cell &cell, const Accessor &accessor) const;
  Conflict write(Cell &cell, const Accessor &accessor) const;
  Conflict checkOthers(const Cell &cell, const Accessor &accessor) const;
  bool isDuplicate(const Cell &cell, const Accessor &accessor) const;
  static void record(Cell &cell, const Access &access,
                     const Accessor &accessor);

  Space space;
  uint64_t base;
  std::vector<Page> pages;
  /// How many cells have been made since pages were last packed.
  size_t newCells = 0;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_SHADOW_H
