//===- Recording.cpp - What the warps of a cluster did --------------------===//

#include "Profile/Recording.h"

#include "Machine.h"

namespace gpuc::emulator {

using Kind = Operation::Kind;

Recorder::Recorder(llvm::ArrayRef<Operation> operations, unsigned numWarps)
    : operations(operations), warps(numWarps) {
  recording.paths.resize(numWarps);
}

Step &Recorder::addStep(const Warp &warp, uint32_t pc, LaneMask active) {
  std::vector<Step> &steps = recording.paths[warp.indexInCluster].steps;
  WarpState &state = warps[warp.indexInCluster];
  Kind kind = operations[pc].kind;
  // How often a wait is retried is an accident of the emulator's schedule.
  if (state.failedWait && steps[*state.failedWait].pc == pc) {
    steps.resize(*state.failedWait);
    state.failedWait.reset();
  } else if (kind > Kind::Synchronize || operations[pc].accessesMemory()) {
    state.failedWait.reset();
  }
  current = {warp.indexInCluster, warp.cta.rank,
             static_cast<uint32_t>(steps.size())};
  steps.push_back({.pc = pc, .isSkipped = active == 0});

  if (kind == Kind::ClusterArrive)
    for (unsigned lane : lanesOf(active))
      ++state.clusterArrivals[lane];
  if (active != 0 && (kind == Kind::ClusterArrive || kind == Kind::ClusterWait))
    link(getEvent(nullptr, state.clusterArrivals[firstLane(active)]),
         current.rank, kind == Kind::ClusterWait);
  return steps.back();
}

uint32_t Recorder::getEvent(const void *barrier, uint32_t phase) {
  auto [entry, isNew] =
      events.try_emplace({barrier, phase}, recording.numEvents);
  if (isNew)
    ++recording.numEvents;
  return entry->second;
}

void Recorder::link(uint32_t event, unsigned rank, bool waits) {
  // A step that something refers to must stay.
  std::optional<uint32_t> &failedWait = warps[current.warp].failedWait;
  if (failedWait && *failedWait <= current.step)
    failedWait.reset();
  std::vector<Link> &links = recording.paths[current.warp].links;
  Link added{current.step, event, static_cast<uint16_t>(rank), waits};
  if (links.empty() || links.back() != added)
    links.push_back(added);
}

void Recorder::noteSignal(const MBarrier &barrier, uint32_t time,
                          unsigned rank) {
  link(getEvent(&barrier, time), rank, /*waits=*/false);
}

void Recorder::noteWait(const MBarrier &barrier, uint32_t time) {
  link(getEvent(&barrier, time), current.rank, /*waits=*/true);
}

void Recorder::noteFailedWait() {
  const std::vector<Link> &links = recording.paths[current.warp].links;
  // Other lanes may have passed, at another barrier.
  if (links.empty() || links.back().step != current.step)
    warps[current.warp].failedWait = current.step;
}

void Recorder::noteNamedBarrier(unsigned index, bool isFirst, bool waits) {
  uint32_t &event = namedEvents[{current.rank, index}];
  if (isFirst)
    event = recording.numEvents++;
  link(event, current.rank, /*waits=*/false);
  if (waits)
    link(event, current.rank, /*waits=*/true);
}

llvm::unique_function<void()>
Recorder::bind(llvm::unique_function<void()> complete) {
  warps[current.warp].failedWait.reset();
  return [this, issuer = current, complete = std::move(complete)]() mutable {
    current = issuer;
    complete();
  };
}

Recording Recorder::finish() {
  for (Path &path : recording.paths) {
    llvm::sort(path.links);
    path.links.erase(llvm::unique(path.links), path.links.end());
  }
  return std::move(recording);
}

} // namespace gpuc::emulator
