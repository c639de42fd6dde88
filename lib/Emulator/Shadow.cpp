//===- Shadow.cpp - Who last touched each byte ----------------------------===//

#include "Shadow.h"

#include "Machine.h"

namespace gpuc::emulator {

static Accessor makeAccessor(Warp &warp, uint32_t pc, const Clock &clock,
                             Actors actors, uint32_t time, unsigned flags) {
  return {.access = {.cluster = warp.cluster.index,
                     .time = time,
                     .lanes = actors.lanes,
                     .pc = pc,
                     .flags = flags,
                     .block = actors.block,
                     .warp = warp.indexInCluster},
          .clock = &clock,
          .warp = &warp};
}

Accessor Accessor::forThread(Warp &warp, uint32_t pc, unsigned lane,
                             unsigned flags) {
  return makeAccessor(warp, pc, warp.order.getClock(lane),
                      {warp.order.getBlock(), laneBit(lane)},
                      warp.order.getTime(), flags);
}

Accessor Accessor::forWarp(Warp &warp, uint32_t pc, const Clock &clock,
                           unsigned flags) {
  return makeAccessor(warp, pc, clock, {warp.order.getBlock(), warp.live},
                      warp.order.getTime(), flags | Access::Collective);
}

Accessor Accessor::forAgent(Warp &warp, uint32_t pc, const Clock &clock,
                            Actors agent, uint32_t time, unsigned flags) {
  return makeAccessor(warp, pc, clock, agent, time, flags | Access::Agent);
}

//===----------------------------------------------------------------------===//
// Pairs of accesses
//===----------------------------------------------------------------------===//

Hazard findHazard(const Access &earlier, const Accessor &later, Space space,
                  bool needsProxyFence) {
  if (earlier.cluster != later.access.cluster)
    return later.warp->device.handoffs.findHazard(earlier, *later.clock,
                                                  needsProxyFence);

  bool isWrite = earlier.is(Access::Write);
  bool anyLaneWillDo = earlier.is(Access::Collective | Access::Duplicate);
  LaneMask lanes = earlier.lanes;
  if (earlier.block == later.access.block && !later.access.is(Access::Agent)) {
    lanes &= ~later.access.lanes;
    if (lanes == 0 || (anyLaneWillDo && lanes != earlier.lanes) ||
        (!isWrite && earlier.time < later.warp->order.getConvergenceTime()))
      return Hazard::None;
  }

  if (earlier.is(Access::Agent) && !later.access.is(Access::Agent)) {
    lanes &= ~(later.access.lanes &
               later.warp->order.getOwnKnown(earlier.block, earlier.time));
    if (anyLaneWillDo && lanes != earlier.lanes)
      return Hazard::None;
  }

  // An asynchronous write that has completed can be overwritten from anywhere.
  bool mustBeVisible =
      isWrite && !(earlier.is(Access::Agent) && later.access.is(Access::Write));
  Hazard best = Hazard::Unordered;
  for (unsigned lane : lanesOf(lanes)) {
    Knowledge known = later.clock->get(earlier.block, lane);
    uint32_t fenced =
        space == Space::Global ? known.globalFenced : known.sharedFenced;
    Hazard hazard = Hazard::None;
    if (mustBeVisible && known.visible < earlier.time)
      hazard = known.executed < earlier.time ? Hazard::Unordered
                                             : Hazard::NotVisible;
    else if (known.executed < earlier.time)
      hazard = Hazard::Unordered;
    else if (needsProxyFence && fenced < earlier.time)
      hazard = Hazard::MissingProxyFence;
    if ((hazard == Hazard::None) == anyLaneWillDo)
      return hazard;
    best = std::max(best, hazard);
  }
  return anyLaneWillDo ? best : Hazard::None;
}

static bool areInSameCta(const Access &a, const Accessor &b) {
  unsigned warps = b.warp->device.geometry.warpsPerCta;
  return a.cluster == b.access.cluster &&
         a.warp / warps == b.access.warp / warps;
}

/// Whether the two may touch one location in either order.
static bool areCompatible(const Access &earlier, const Accessor &later) {
  const Access &self = later.access;
  unsigned either = earlier.flags | self.flags;
  if ((either & Access::Write) == 0)
    return true;
  if (earlier.is(Access::Strong) && self.is(Access::Strong)) {
    if ((either & Access::CtaScope) != 0)
      return areInSameCta(earlier, later);
    return (either & Access::ClusterScope) == 0 ||
           earlier.cluster == self.cluster;
  }
  // A compare-and-swap loop starts with a plain read, which may be stale.
  return (either & Access::CompareAndSwap) != 0 &&
         earlier.is(Access::Write) != self.is(Access::Write) &&
         !later.warp->device.options.strict;
}

Hazard Shadow::check(const Cell &cell, const Access &earlier,
                     const Accessor &later) const {
  bool needsProxyFence =
      later.access.is(Access::AsyncProxy) && !earlier.is(Access::AsyncProxy);
  // Working kernels omit the fence after `cp.async`, and before overwriting
  // what threads have already read.
  if (needsProxyFence && !later.warp->device.options.strict)
    needsProxyFence = earlier.is(Access::Write) && !earlier.is(Access::Agent) &&
                      (!later.access.is(Access::Write) || cell.others.empty());
  return findHazard(earlier, later, space, needsProxyFence);
}

//===----------------------------------------------------------------------===//
// Cells
//===----------------------------------------------------------------------===//

void Shadow::record(Cell &cell, const Access &access,
                    const Accessor &accessor) {
  // Any number of clusters may read a location. Remembering a few bounds the
  // memory, and one that can never be synchronised with is enough by itself.
  constexpr unsigned kMaxFromOtherClusters = 4;
  unsigned fromOtherClusters = 0;
  bool isRecorded = false;
  auto isSuperseded = [&](Access &other) {
    if (other.flags != access.flags &&
        (!other.is(Access::Strong) || !other.is(Access::Write)))
      return false;
    if (other.is(Access::Strong) && other.is(Access::Write) &&
        accessor.observes)
      return true;
    if (other.flags != access.flags)
      return false;
    if (other.cluster != access.cluster) {
      isRecorded |= accessor.warp->device.handoffs.isSealed(other.cluster);
      return ++fromOtherClusters > kMaxFromOtherClusters;
    }
    if (other.block != access.block || other.time > access.time)
      return false;
    if (other.time == access.time && other.pc == access.pc &&
        other.warp == access.warp) {
      other.lanes |= access.lanes;
      isRecorded = true;
      return false;
    }
    other.lanes &= ~access.lanes;
    return other.lanes == 0;
  };

  Access *kept = cell.others.begin();
  for (Access &other : cell.others)
    if (!isSuperseded(other))
      *kept++ = other;
  cell.others.erase(kept, cell.others.end());
  if (!isRecorded)
    cell.others.push_back(access);
}

Conflict Shadow::checkOthers(const Cell &cell, const Accessor &accessor) const {
  bool isWrite = accessor.access.is(Access::Write);
  for (Access other : cell.others) {
    if ((!isWrite && other.is(Access::Duplicate)) ||
        areCompatible(other, accessor))
      continue;
    // A new value must follow every writer of the old one.
    other.flags &= ~Access::Duplicate;
    if (Hazard hazard = check(cell, other, accessor); hazard != Hazard::None)
      return {hazard, other};
  }
  return {};
}

Conflict Shadow::read(Cell &cell, const Accessor &accessor) const {
  if (!accessor.access.is(Access::Barrier)) {
    Hazard hazard =
        cell.write ? check(cell, cell.write, accessor) : Hazard::None;
    auto suppliesValue = [&](const Access &other) {
      return other.is(Access::Duplicate) &&
             check(cell, other, accessor) == Hazard::None;
    };
    if (hazard != Hazard::None && llvm::none_of(cell.others, suppliesValue))
      return {hazard, cell.write};
    if (Conflict conflict = checkOthers(cell, accessor))
      return conflict;
  }
  record(cell, accessor.access, accessor);
  return {};
}

/// Threads that hold copies of one value often all store it, which is harmless.
bool Shadow::isDuplicate(const Cell &cell, const Accessor &accessor) const {
  const Access &self = accessor.access;
  if (!accessor.keepsValue || self.is(Access::Strong) || !cell.write ||
      !areInSameCta(cell.write, accessor))
    return false;
  bool isSameInstruction = cell.write.pc == self.pc;
  bool isSameIssue = isSameInstruction && cell.write.warp == self.warp &&
                     cell.write.time == self.time;
  // CUTLASS has all 32 lanes of a warp issue the same tensor store.
  if (accessor.warp->device.options.strict ||
      ((cell.write.flags | self.flags) & Access::AsyncProxy) != 0)
    return isSameIssue;
  return isSameInstruction || space != Space::Global;
}

Conflict Shadow::write(Cell &cell, const Accessor &accessor) const {
  Conflict conflict;
  if (cell.write)
    conflict = {check(cell, cell.write, accessor), cell.write};
  if (!conflict)
    conflict = checkOthers(cell, accessor);

  if (conflict) {
    if (!conflict.earlier.is(Access::Write) ||
        conflict.earlier.is(Access::Strong) || !isDuplicate(cell, accessor))
      return conflict;
    Access duplicate = accessor.access;
    duplicate.flags |= Access::Duplicate;
    record(cell, duplicate, accessor);
  } else if (accessor.access.is(Access::Strong)) {
    record(cell, accessor.access, accessor);
  } else {
    cell.write = accessor.access;
    cell.others.clear();
  }
  return {};
}

//===----------------------------------------------------------------------===//
// Pages
//===----------------------------------------------------------------------===//

Conflict Shadow::access(const Accessor &accessor, uint64_t address,
                        uint64_t size) {
  bool isWrite = accessor.access.is(Access::Write);
  for (uint64_t end = address + size; address < end;) {
    uint64_t pageEnd = std::min(end, (address | (kPageSize - 1)) + 1);
    Page &page =
        getPage(address, std::countr_zero(address | pageEnd | kPageSize));
    Cell *cell = &page.cells[(address & (kPageSize - 1)) >> page.cellShift];
    for (; address < pageEnd; address += uint64_t{1} << page.cellShift, ++cell)
      if (Conflict conflict =
              isWrite ? write(*cell, accessor) : read(*cell, accessor))
        return {conflict.hazard, conflict.earlier, address};
  }
  return {};
}

Access Shadow::getLastWrite(uint64_t address) {
  const Page &page = getPage(address, kPageShift);
  return page.cells[address % kPageSize >> page.cellShift].write;
}

} // namespace gpuc::emulator
