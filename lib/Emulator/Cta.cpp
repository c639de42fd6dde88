//===- Cta.cpp - The life of a CTA ----------------------------------------===//

#include "Machine.h"
#include "Report.h"

namespace gpuc::emulator {

Dim3 delinearize(uint64_t index, const Dim3 &extents) {
  return {static_cast<uint32_t>(index % extents[0]),
          static_cast<uint32_t>(index / extents[0] % extents[1]),
          static_cast<uint32_t>(index / extents[0] / extents[1])};
}

Dim3 Geometry::getClusterId(uint64_t index) const {
  return delinearize(index, {grid[0] / cluster[0], grid[1] / cluster[1],
                             grid[2] / cluster[2]});
}

Dim3 Geometry::getCtaId(uint64_t index, unsigned rank) const {
  Dim3 outer = getClusterId(index);
  Dim3 id = delinearize(rank, cluster);
  for (unsigned axis = 0; axis < id.size(); ++axis)
    id[axis] += outer[axis] * cluster[axis];
  return id;
}

/// Strict mode aligns shared memory as it is declared, and no better.
static uint32_t getSharedBase(const Device &device) {
  uint32_t alignment = std::max(device.kernel.sharedAlignment, 16U);
  if (alignment >= kSharedBase)
    return alignment;
  return kSharedBase + (device.options.strict ? alignment : 0);
}

Cta::Cta(Cluster &cluster, unsigned rank)
    : cluster(cluster), rank(rank),
      id(cluster.device.geometry.getCtaId(cluster.index, rank)),
      liveWarps(cluster.device.geometry.warpsPerCta),
      shared(Space::Shared, getSharedBase(cluster.device),
             cluster.device.kernel.dynamicSharedOffset +
                 cluster.device.geometry.dynamicSharedBytes,
             /*initialized=*/false) {
  shared.cta = this;
  if (cluster.device.options.checkRaces)
    shared.shadow = std::make_unique<Shadow>(Space::Shared, shared.base);
  for (unsigned index = 0; index < liveWarps; ++index)
    warps.push_back(std::make_unique<Warp>(*this, index));
  warpgroups.resize(llvm::divideCeil(liveWarps, kWarpsPerWarpgroup));
}

void Cta::checkBarrier(NamedBarrier &barrier) {
  if (!barrier.round)
    return;
  NamedBarrier::Round &round = *barrier.round;
  uint32_t everyone = warps.size() * kWarpSize;
  uint32_t expected = round.expected;
  // Only a barrier for the whole CTA stops waiting for warps that have exited.
  if (round.arrived < expected) {
    if (expected != everyone || llvm::any_of(warps, [&](const auto &warp) {
          return warp->live != 0 && !hasLane(round.warps, warp->index);
        }))
      return;
  }
  if (expected == everyone && !cluster.device.options.strict)
    round.clock.join(exited);
  round.isComplete = true;
  barrier.round = nullptr;
}

void Cta::noteVisit(const Accessor &accessor) {
  const Access &access = accessor.access;
  if (access.block == lastVisit.block && access.lanes == lastVisit.lanes &&
      access.time == lastVisit.time && liveWarps != 0)
    return;
  lastVisit = access;
  Access &latest = visits[{access.block, access.lanes}];
  if (latest.time <= access.time)
    latest = access;

  auto isKnown = [&](const std::unique_ptr<Warp> &warp) {
    return accessor.clock->getLatest({warp->order.getBlock(), kAllLanes}) != 0;
  };
  const char *problem = nullptr;
  if (liveWarps == 0)
    problem = "after it has exited";
  else if (&accessor.warp->cta != this && llvm::none_of(warps, isKnown))
    problem = "when it may not have started";
  if (problem)
    reportAccesses(cluster.device, ErrorKind::Access,
                   "the memory of CTA " + describe(id) + " is used " + problem,
                   access);
}

void Cta::finish(const Site &site) {
  Device &device = cluster.device;
  for (const Access &visit : llvm::make_second_range(visits)) {
    // The hardware itself waits for a thread's `cp.async`.
    bool isOwnCopy = llvm::any_of(warps, [&](const auto &warp) {
      return warp->copies.block == visit.block;
    });
    if ((isOwnCopy && !device.options.strict) ||
        exited.getLatest({visit.block, visit.lanes}) >= visit.time)
      continue;
    device.fail(ErrorKind::Access, visit.pc,
                "CTA " + describe(id) +
                    " may exit while its memory is still in use" +
                    describe(device, visit) + describe(site, " exits last"));
  }
  for (const auto &check : exitChecks)
    check(site);
  std::erase_if(device.editedTensorMaps,
                [&](const auto &edit) { return edit.second == this; });
  --cluster.liveCtas;
}

void Cta::noteExit(const Site &site) {
  Warp &warp = *site.warp;
  warp.order.release(site.lanes, exited);
  warp.copies.flush(site.lanes, warp.copies.time);
  if (warp.live == 0) {
    for (const std::unique_ptr<BulkGroups> &groups : warp.bulkGroups)
      if (groups) {
        groups->flush(groups->time);
        // CUTLASS's Blackwell epilogue exits with its last stores in flight.
        if (groups->leavesPending && tensorMemory &&
            !cluster.device.options.strict)
          exited.advance(groups->reader, groups->time);
      }
    --liveWarps;
    for (NamedBarrier &barrier : barriers)
      checkBarrier(barrier);
  }
  cluster.checkBarrier();
  if (liveWarps == 0)
    finish(site);
}

} // namespace gpuc::emulator
