//===- Handoff.cpp - Synchronisation through memory -----------------------===//

#include "Handoff.h"

#include "Machine.h"

namespace gpuc::emulator {

unsigned Ordering::getFlags() const {
  if (!isStrong)
    return 0;
  return Access::Strong | (scope == Scope::Cta ? Access::CtaScope : 0) |
         (scope == Scope::Cluster ? Access::ClusterScope : 0);
}

const Clock *LocalHandoffs::find(uint64_t address) const {
  auto found = clocks.find(address);
  return found != clocks.end() ? &found->second : &overflow;
}

Clock &LocalHandoffs::getOrAdd(uint64_t address) {
  constexpr unsigned kMaxAddresses = 128;
  if (clocks.contains(address) ||
      (overflow.empty() && clocks.size() < kMaxAddresses))
    return clocks[address];
  return overflow;
}

Handoffs::Serials Handoffs::publish(uint32_t cluster, const Clock &clock) {
  uint32_t serial = ++lastSerial;
  Log &log = getLog(cluster);
  if (log.blocks.size() < clock.getNumBlocks())
    log.blocks.resize(clock.getNumBlocks());
  for (unsigned block = 1; block < clock.getNumBlocks(); ++block) {
    std::vector<Publication> &list = log.blocks[block];
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      uint32_t time = clock.get(block, lane).visible;
      if (time <= log.published.get(block, lane).visible)
        continue;
      if (list.empty() || list.back().serial != serial ||
          list.back().time != time)
        list.push_back({serial, 0, time,
                        std::max(time, list.empty() ? 0 : list.back().latest)});
      list.back().lanes |= laneBit(lane);
    }
  }
  log.published.join(clock);

  Serials serials;
  for (unsigned slot = 0; slot < kWarpSize; ++slot)
    serials[slot] = clock.get(0, slot).visible;
  serials[cluster % kWarpSize] = serial;
  return serials;
}

Hazard Handoffs::findHazard(const Access &earlier, const Clock &clock,
                            bool needsProxyFence) const {
  auto log = logs.find(earlier.cluster);
  if (log == logs.end() || earlier.block >= log->second.blocks.size())
    return Hazard::Unordered;
  Knowledge known = clock.get(0, earlier.cluster % kWarpSize);

  const std::vector<Publication> &list = log->second.blocks[earlier.block];
  auto next = llvm::partition_point(list, [&](const Publication &publication) {
    return publication.latest < earlier.time;
  });
  LaneMask missing = earlier.lanes;
  for (; next != list.end() && next->serial <= known.visible; ++next) {
    if (next->time < earlier.time || (next->lanes & missing) == 0)
      continue;
    missing &= ~next->lanes;
    if (missing != 0 && !earlier.is(Access::Collective | Access::Duplicate))
      continue;
    bool isFenced =
        log->second.hasProxyFence || next->serial <= known.globalFenced;
    return needsProxyFence && !isFenced ? Hazard::MissingProxyFence
                                        : Hazard::None;
  }
  return Hazard::Unordered;
}

void Handoffs::noteFinished(uint32_t cluster) {
  auto log = logs.find(cluster);
  if (log != logs.end() && !log->second.blocks.empty()) {
    log->second.published = {};
    return;
  }
  logs.erase(cluster);
  if (cluster >= sealed.size())
    sealed.resize(size_t{cluster} + 1);
  sealed[cluster] = true;
}

void Handoffs::acquire(Context &context, const Lanes<uint64_t> &addresses,
                       Ordering ordering) {
  Warp &warp = context.warp;
  Clock incoming;
  const Clock *lastClock = nullptr;
  const Serials *lastSerials = nullptr;
  for (unsigned lane : lanesOf(context.active)) {
    const Clock *clock = warp.cluster.handoffs.find(addresses[lane]);
    if (std::exchange(lastClock, clock) != clock)
      incoming.join(*clock);
    auto found = released.find(addresses[lane]);
    if (found == released.end() ||
        std::exchange(lastSerials, found->second.get()) == found->second.get())
      continue;
    for (unsigned slot = 0; slot < kWarpSize; ++slot)
      incoming.advance({0, laneBit(slot)}, (*found->second)[slot]);
  }
  // The usual "last block" idiom has no fence on the reading side.
  if (ordering.acquires || !warp.device.options.strict)
    warp.order.acquire(context.active, incoming);
  else
    warp.order.observed.join(incoming);
}

void Handoffs::release(Context &context, const Lanes<uint64_t> &addresses,
                       Ordering ordering) {
  Warp &warp = context.warp;
  Clock own;
  if (ordering.releases)
    own = warp.order.snapshot(context.active);
  const Clock &local = ordering.releases ? own : warp.order.fenced;
  if (local.empty())
    return;

  const Clock *lastClock = nullptr;
  for (unsigned lane : lanesOf(context.active)) {
    Clock &clock = warp.cluster.handoffs.getOrAdd(addresses[lane]);
    if (std::exchange(lastClock, &clock) != &clock || clock.empty())
      clock.join(local);
  }

  const Clock &wide = ordering.releases ? own : warp.order.fencedForDevice;
  if (ordering.scope != Scope::Device || wide.empty() ||
      classify(addresses[firstLane(context.active)]) != Space::Global)
    return;
  Serials serials = publish(warp.cluster.index, wide);
  std::shared_ptr<const Serials> before;
  std::shared_ptr<const Serials> after;
  for (unsigned lane : lanesOf(context.active)) {
    std::shared_ptr<const Serials> &current = released[addresses[lane]];
    if (!after || (current != before && current != after)) {
      before = current;
      Serials joined = serials;
      for (unsigned slot = 0; before && slot < kWarpSize; ++slot)
        joined[slot] = std::max(joined[slot], (*before)[slot]);
      after = std::make_shared<Serials>(joined);
    }
    current = after;
  }
}

void Handoffs::synchronize(Context &context, const Lanes<uint64_t> &addresses,
                           Kind kind, Ordering ordering) {
  Warp &warp = context.warp;
  if (!warp.device.options.checkRaces || context.failed())
    return;
  bool anyReleased = !released.empty() || !warp.cluster.handoffs.empty();
  if (anyReleased && (kind == Kind::Load || kind == Kind::Atomic))
    acquire(context, addresses, ordering);
  // A store starts a new release sequence; the others continue the last.
  if (anyReleased && kind == Kind::Store) {
    for (unsigned lane : lanesOf(context.active)) {
      warp.cluster.handoffs.clear(addresses[lane]);
      released.erase(addresses[lane]);
    }
  }
  if (kind != Kind::Load)
    release(context, addresses, ordering);
}

} // namespace gpuc::emulator
