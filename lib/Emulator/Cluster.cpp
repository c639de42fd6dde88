//===- Cluster.cpp - Interleaves the warps of a cluster -------------------===//

#include "Machine.h"
#include "Profile/Profiler.h"
#include "Report.h"

namespace gpuc::emulator {

/// A warp of pace p runs in one round of 2^p.
static constexpr unsigned kSlowestPace = 3;

Cluster::Cluster(Device &device, uint32_t index)
    : device(device), index(index), liveCtas(device.geometry.ctasPerCluster),
      nextBlock(1 + liveCtas * device.geometry.warpsPerCta) {
  if (device.profiler)
    recorder = device.profiler->addRecorder(index);
  for (unsigned rank = 0; rank < liveCtas; ++rank) {
    ctas.push_back(std::make_unique<Cta>(*this, rank));
    for (const std::unique_ptr<Warp> &warp : ctas.back()->warps)
      turns.push_back({warp.get(), 0});
  }
}

uint16_t Cluster::addAgentBlock(const Site &site) {
  if (nextBlock == UINT16_MAX) {
    device.fail(ErrorKind::Unsupported, site, "too many asynchronous streams");
    return nextBlock;
  }
  return nextBlock++;
}

Actors Cluster::addAgent(const Site &site) {
  lastAgent.lanes <<= 1;
  if (!lastAgent)
    lastAgent = {addAgentBlock(site), 1};
  return lastAgent;
}

void Cluster::checkBarrier() {
  bool anyPending = false;
  for (const Turn &turn : turns) {
    if ((turn.warp->live & ~turn.warp->clusterPending) != 0)
      return;
    anyPending |= turn.warp->clusterPending != 0;
  }
  if (!anyPending)
    return;
  for (const Turn &turn : turns)
    turn.warp->clusterPending = 0;
  barrierCompleted = barrierGathering;
  if (!device.options.strict)
    for (const std::unique_ptr<Cta> &cta : ctas)
      barrierCompleted.join(cta->exited);
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

void Cluster::defer(llvm::unique_function<void()> complete) {
  constexpr unsigned kShortDelay = 8;
  constexpr unsigned kLongDelay = 256;
  unsigned longest = device.random(4) == 0 ? kShortDelay : kLongDelay;
  if (recorder)
    complete = recorder->bind(std::move(complete));
  deferred.push_back({round + 1 + device.random(longest), std::move(complete)});
}

void Cluster::completeDeferred(size_t which) {
  std::swap(deferred[which], deferred.back());
  llvm::unique_function<void()> complete = std::move(deferred.back().complete);
  deferred.pop_back();
  complete();
}

/// Returns whether the warp did anything but poll.
bool Cluster::runTurn(const Turn &turn) {
  constexpr unsigned kLongestTurnLog2 = 10;
  Warp &warp = *turn.warp;
  unsigned steps = warp.run(2U << device.random(kLongestTurnLog2));
  device.steps += steps;
  warp.cta.steps += steps;
  if (warp.cta.steps > device.options.maxSteps && !device.hasFailed())
    device.fail(ErrorKind::StepLimit, std::nullopt,
                "CTA " + describe(warp.cta.id) +
                    " exceeded the step limit of " +
                    countOf(device.options.maxSteps, "warp instruction") +
                    "; raise it if the kernel is not in an endless loop" +
                    describeState());
  return !warp.isIdle();
}

void Cluster::runRound() {
  // Now and then, change which warps get ahead of which.
  constexpr unsigned kRoundsPerShuffle = 64;
  if (round++ % kRoundsPerShuffle == 0) {
    for (size_t i = 0; i < turns.size(); ++i) {
      turns[i].pace = device.random(2) * device.random(kSlowestPace + 1);
      std::swap(turns[i], turns[device.random(i + 1)]);
    }
  }

  bool anyBusy = false;
  for (const Turn &turn : turns)
    if (turn.warp->live != 0 && (!wasBusy || round % (1U << turn.pace) == 0))
      anyBusy |= runTurn(turn);
  wasBusy = anyBusy;

  if (!anyBusy && areWarpsIdle()) {
    if (!deferred.empty()) {
      completeDeferred(device.random(deferred.size()));
    } else {
      idleAt = getProgress();
      if (llvm::all_of(turns, [](const Turn &t) { return t.warp->isStuck(); }))
        stuckAt = idleAt;
    }
  }
  for (size_t i = deferred.size(); i-- != 0 && !device.hasFailed();)
    if (deferred[i].dueRound <= round)
      completeDeferred(i);
}

bool Cluster::areWarpsIdle() {
  // A blocked warp may have been released since its turn.
  return llvm::all_of(turns, [](const Turn &turn) {
    turn.warp->resumeWaiters();
    return turn.warp->isIdle();
  });
}

uint64_t Cluster::getProgress() const {
  return progress + (waitsOnGlobalMemory() ? device.progress : 0);
}

bool Cluster::waitsOnGlobalMemory() const {
  return llvm::any_of(
      turns, [](const Turn &turn) { return turn.warp->waitsOnGlobalMemory(); });
}

std::string Cluster::describeState() const {
  constexpr unsigned kMaxWarps = 64;
  std::string text;
  unsigned count = 0;
  for (const std::unique_ptr<Cta> &cta : ctas)
    for (const std::unique_ptr<Warp> &warp : cta->warps)
      if (warp->live != 0 && ++count <= kMaxWarps)
        text += warp->describeState();
  if (count > kMaxWarps)
    text += "\n  and " + countOf(count - kMaxWarps, "more warp");
  return text;
}

} // namespace gpuc::emulator
