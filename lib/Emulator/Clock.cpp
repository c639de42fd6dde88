//===- Clock.cpp - Vector clocks for happens-before -----------------------===//

#include "Clock.h"

#include "Vectorize.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

namespace gpuc::emulator {

/// `visibleMask` is all ones to join `visible` too, or zero.
GPUC_VECTORIZE static void joinEntries(Knowledge *__restrict into,
                                       const Knowledge *__restrict from,
                                       size_t count, uint32_t visibleMask) {
  using Pair = uint32_t __attribute__((vector_size(2 * sizeof(Knowledge))));
  const Pair mask = {~0U, visibleMask, ~0U, ~0U, ~0U, visibleMask, ~0U, ~0U};
  for (size_t i = 0; i < count; i += 2) {
    Pair mine;
    Pair theirs;
    std::memcpy(&mine, into + i, sizeof mine);
    std::memcpy(&theirs, from + i, sizeof theirs);
    theirs &= mask;
    mine = mine < theirs ? theirs : mine;
    std::memcpy(static_cast<void *>(into + i), &mine, sizeof mine);
  }
}

Knowledge *Clock::getBlock(unsigned block) {
  if (block >= getNumBlocks())
    entries.resize((size_t{block} + 1) * kWarpSize);
  return &entries[size_t{block} * kWarpSize];
}

uint32_t Clock::getLatest(Actors actors) const {
  uint32_t latest = 0;
  for (unsigned lane : lanesOf(actors.lanes))
    latest = std::max(latest, get(actors.block, lane).executed);
  return latest;
}

void Clock::advance(Actors actors, uint32_t time, Conveys conveys) {
  Knowledge *block = getBlock(actors.block);
  for (unsigned lane : lanesOf(actors.lanes)) {
    block[lane].executed = std::max(block[lane].executed, time);
    if (conveys == Conveys::Visibility)
      block[lane].visible = std::max(block[lane].visible, time);
  }
}

void Clock::join(const Clock &other, Conveys conveys) {
  if (entries.empty() && conveys == Conveys::Visibility) {
    entries = other.entries;
    return;
  }
  if (entries.size() < other.entries.size())
    entries.resize(other.entries.size());
  joinEntries(entries.data(), other.entries.data(), other.entries.size(),
              conveys == Conveys::Visibility ? ~0U : 0);
}

void Clock::meet(const Clock &other) {
  entries.resize(std::min(entries.size(), other.entries.size()));
  for (auto [mine, theirs] : llvm::zip_first(entries, other.entries))
    mine = {std::min(mine.executed, theirs.executed),
            std::min(mine.visible, theirs.visible),
            std::min(mine.sharedFenced, theirs.sharedFenced),
            std::min(mine.globalFenced, theirs.globalFenced)};
}

void Clock::fenceProxy(const Clock &also, bool shared, bool global) {
  if (entries.size() < also.entries.size())
    entries.resize(also.entries.size());
  for (auto [index, entry] : llvm::enumerate(entries)) {
    uint32_t until = entry.executed;
    if (index < also.entries.size())
      until = std::max(until, also.entries[index].executed);
    entry.sharedFenced = std::max(entry.sharedFenced, shared ? until : 0);
    entry.globalFenced = std::max(entry.globalFenced, global ? until : 0);
  }
}

//===----------------------------------------------------------------------===//
// WarpOrder
//===----------------------------------------------------------------------===//

template <typename Change>
void WarpOrder::update(LaneMask lanes, Change change) {
  if (!enabled)
    return;
  // Backwards, so that the groups that a split adds are not visited.
  for (size_t i = groups.size(); i-- != 0;) {
    if ((groups[i].lanes & lanes) == 0)
      continue;
    if (LaneMask others = groups[i].lanes & ~lanes) {
      groups.push_back({others, groups[i].clock});
      groups[i].lanes &= lanes;
    }
    change(groups[i]);
  }
}

const Clock &WarpOrder::getClock(unsigned lane) const {
  return llvm::find_if(
             groups,
             [&](const Group &group) { return hasLane(group.lanes, lane); })
      ->clock;
}

const Clock &WarpOrder::getJointClock(Clock &scratch) const {
  if (groups.size() == 1)
    return groups.front().clock;
  for (const Group &group : groups)
    scratch.join(group.clock);
  return scratch;
}

uint32_t WarpOrder::getLatest(LaneMask lanes, Actors actors) const {
  uint32_t latest = 0;
  for (const Group &group : groups)
    if ((group.lanes & lanes) != 0)
      latest = std::max(latest, group.clock.getLatest(actors));
  return latest;
}

/// Adds what each of the lanes alone knows.
void WarpOrder::addOwn(LaneMask lanes, Clock &into, Conveys conveys) const {
  into.advance({block, lanes}, time, conveys);
  if (ownBlock != 0)
    forEachValue(ownTimes, lanes, [&](uint32_t until, LaneMask alike) {
      into.advance({ownBlock, alike}, until, conveys);
    });
}

void WarpOrder::release(LaneMask lanes, Clock &into, Conveys conveys) {
  if (!enabled)
    return;
  for (const Group &group : groups)
    if ((group.lanes & lanes) != 0)
      into.join(group.clock, conveys);
  addOwn(lanes, into, conveys);
  // Much code lets one lane signal that the whole warp has finished reading,
  // and relies on the lanes running together. Strict mode wants proof of that.
  into.advance({block, ~lanes}, strict ? convergedAt - 1 : time,
               Conveys::Execution);
  ++time;
}

Clock WarpOrder::snapshot(LaneMask lanes) {
  Clock clock;
  release(lanes, clock);
  return clock;
}

void WarpOrder::acquire(LaneMask lanes, const Clock &from, Conveys conveys) {
  if (!from.empty())
    update(lanes, [&](Group &group) { group.clock.join(from, conveys); });
}

void WarpOrder::learn(LaneMask lanes, Actors actors, uint32_t until,
                      Conveys conveys) {
  update(lanes,
         [&](Group &group) { group.clock.advance(actors, until, conveys); });
}

void WarpOrder::learnOwn(Actors agents, uint32_t until) {
  ownBlock = agents.block;
  for (unsigned lane : lanesOf(agents.lanes))
    ownTimes[lane] = std::max(ownTimes[lane], until);
}

LaneMask WarpOrder::getOwnKnown(uint16_t agentBlock, uint32_t until) const {
  LaneMask lanes = 0;
  for (unsigned lane = 0; agentBlock == ownBlock && lane < kWarpSize; ++lane)
    lanes |= ownTimes[lane] >= until ? laneBit(lane) : 0;
  return lanes;
}

void WarpOrder::synchronize(LaneMask lanes) {
  if (!enabled)
    return;
  if (groups.size() == 1 && lanes == kAllLanes) {
    addOwn(lanes, groups.front().clock, Conveys::Visibility);
    ++time;
    return;
  }
  assign(lanes, snapshot(lanes));
}

void WarpOrder::share(LaneMask lanes) {
  if (groups.size() == 1)
    return;
  Clock merged;
  for (const Group &group : groups)
    if ((group.lanes & lanes) != 0)
      merged.join(group.clock);
  assign(lanes, std::move(merged));
}

void WarpOrder::assign(LaneMask lanes, Clock clock) {
  for (Group &group : groups)
    group.lanes &= ~lanes;
  llvm::erase_if(groups, [](const Group &group) { return group.lanes == 0; });
  groups.push_back({lanes, std::move(clock)});
}

void WarpOrder::fenceProxy(LaneMask lanes, bool shared, bool global) {
  update(lanes, [&](Group &group) {
    Clock own;
    addOwn(group.lanes, own, Conveys::Execution);
    group.clock.fenceProxy(own, shared, global);
  });
  ++time;
}

} // namespace gpuc::emulator
