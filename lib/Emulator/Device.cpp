//===- Device.cpp - Runs the clusters of a grid ---------------------------===//
//
// Few clusters are resident at once, which keeps memory small. More start, up
// to what the device could hold, only when the resident ones wait for them.
//
//===----------------------------------------------------------------------===//

#include "Machine.h"
#include "Report.h"

#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {

static constexpr uint32_t kRegistersPerSm = 65536;

/// ptxas gives a kernel that uses `setmaxnreg` up to as many registers as its
/// launch bounds allow.
static uint32_t getEntryRegisters(const Kernel &kernel,
                                  const Geometry &geometry) {
  constexpr uint32_t kMostRegisters = 256;
  if (kernel.maxRegisters != 0)
    return std::min<uint64_t>(llvm::alignTo(kernel.maxRegisters, 8),
                              kMostRegisters);
  uint64_t threads = geometry.threadsPerCta;
  if (kernel.maxBlock)
    threads = std::max<uint64_t>(threads, (*kernel.maxBlock)[0] *
                                              (*kernel.maxBlock)[1] *
                                              (*kernel.maxBlock)[2]);
  uint64_t share = kRegistersPerSm / llvm::alignTo(threads, kWarpSize) /
                   std::max(kernel.minCtasPerSm, 1U);
  return std::min<uint64_t>(llvm::alignDown(share, 8), kMostRegisters);
}

Device::Device(const Program &program, const Kernel &kernel,
               const Geometry &geometry, const Launch &launch,
               const Options &options)
    : program(program), kernel(kernel), geometry(geometry), options(options),
      entryRegisters(getEntryRegisters(kernel, geometry)),
      memory(program, launch, options.checkRaces),
      executedForms(kernel.forms.size()), generator(options.seed) {}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

void Device::fail(ErrorKind kind, std::optional<uint32_t> pc,
                  const std::string &report) {
  if (hasFailed())
    return;
  if (suspicion && kind != ErrorKind::Race && kind != ErrorKind::Interrupted) {
    error = suspicion;
    return;
  }
  error.set(kind,
            (pc ? program.source.describeLine(kernel.locations[*pc].position)
                : program.source.name) +
                ": " + report);
}

void Device::fail(ErrorKind kind, const Site &site,
                  const llvm::Twine &message) {
  if (!hasFailed())
    fail(kind, site.pc, message.str() + describe(site));
}

void Device::suspect(uint32_t pc, const std::string &report) {
  constexpr uint64_t kStepsToFindRace = 1 << 20;
  if (suspicion)
    return;
  suspicion.set(ErrorKind::Access,
                program.source.describeLine(kernel.locations[pc].position) +
                    ": " + report);
  suspicionDeadline = options.checkRaces ? steps + kStepsToFindRace : 0;
}

void Device::noteModes(const Instruction &instruction, uint32_t key,
                       llvm::function_ref<std::string()> describe) {
  auto [entry, isNew] = modes.try_emplace({instruction.form, key});
  if (isNew)
    entry->second = describe();
}

Statistics Device::getStatistics() const {
  std::vector<uint8_t> isPlain = executedForms;
  std::set<std::string> forms;
  for (const auto &[key, text] : modes) {
    isPlain[key.first] = 0;
    forms.insert(kernel.forms[key.first] + " " + text);
  }
  for (auto [form, listed] : llvm::zip_equal(kernel.forms, isPlain))
    if (listed != 0)
      forms.insert(form);
  return {steps, {forms.begin(), forms.end()}};
}

//===----------------------------------------------------------------------===//
// Residency
//===----------------------------------------------------------------------===//

uint64_t Device::getCtasPerSm(uint32_t registers) const {
  constexpr uint64_t kCtasPerSm = 32;
  constexpr uint64_t kWarpsPerSm = 64;
  uint64_t shared =
      kSharedBase + kernel.dynamicSharedOffset + geometry.dynamicSharedBytes;
  uint64_t warps =
      std::min<uint64_t>(kWarpsPerSm, kRegistersPerSm / kWarpSize / registers);
  return std::min({kCtasPerSm, warps / geometry.warpsPerCta,
                   (kMaxSharedBytes + kSharedBase) / shared});
}

/// An upper bound: registers, which only ptxas knows, may allow fewer.
uint64_t Device::getCapacity() const {
  return std::max<uint64_t>(options.smCount * getCtasPerSm(/*registers=*/1) /
                                geometry.ctasPerCluster,
                            1);
}

std::optional<uint32_t> Device::claimCluster() {
  if (nextCluster == geometry.numClusters)
    return std::nullopt;
  return nextCluster++;
}

bool Device::admitCluster() {
  stepsAtLastAdmission = steps;
  if (resident.size() >= getCapacity())
    return false;
  std::optional<uint32_t> index = claimCluster();
  if (index)
    resident.push_back(std::make_unique<Cluster>(*this, *index));
  return index.has_value();
}

void Device::retireClusters() {
  std::erase_if(resident, [&](const std::unique_ptr<Cluster> &cluster) {
    if (cluster->isFinished())
      handoffs.noteFinished(cluster->index);
    return cluster->isFinished();
  });
}

void Device::reportDeadlock(llvm::ArrayRef<std::unique_ptr<Cluster>> clusters) {
  constexpr size_t kMaxClusters = 4;
  std::string text = "deadlock: no warp can make progress";
  for (const std::unique_ptr<Cluster> &cluster :
       clusters.take_front(kMaxClusters))
    text += cluster->describeState();
  if (clusters.size() > kMaxClusters)
    text +=
        "\n  and " + countOf(clusters.size() - kMaxClusters, "more cluster");
  if (clusters.front()->waitsOnGlobalMemory() &&
      nextCluster != geometry.numClusters)
    text += "\n  The rest of the grid cannot start, as " +
            countOf(options.smCount, "SM") + " cannot hold more CTAs at once.";
  fail(ErrorKind::Deadlock, std::nullopt, text);
}

void Device::handleIdleness() {
  // A wait that changes memory as it goes does not look idle.
  constexpr uint64_t kLongestWithoutAdmission = 1 << 23;
  constexpr size_t kMostWhileSuspicious = 8;
  bool allIdle = true;
  bool allStuck = true;
  for (const std::unique_ptr<Cluster> &cluster : resident) {
    allIdle &= cluster->isIdle();
    allStuck &= cluster->isStuck();
    if (cluster->isStuck() && !cluster->waitsOnGlobalMemory() && !suspicion)
      return reportDeadlock(cluster);
  }
  bool wantsMore = suspicion ? resident.size() < kMostWhileSuspicious
                             : llvm::any_of(
                                   resident,
                                   [](const auto &cluster) {
                                     return cluster->waitsOnGlobalMemory();
                                   });
  if (wantsMore &&
      (allIdle || steps - stepsAtLastAdmission > kLongestWithoutAdmission)) {
    // Doubling keeps the polling linear in the size of the grid.
    size_t before = resident.size();
    while (resident.size() < 2 * before && admitCluster()) {
    }
    if (resident.size() != before)
      return;
  }
  if (allStuck)
    return reportDeadlock(resident);

  // Each of many CTAs could otherwise spin up to the limit by itself.
  if (!allIdle)
    return;
  if (std::exchange(progressWhenIdle, progress) != progress)
    stepsWhenIdle = steps;
  if (wantsMore && steps - stepsWhenIdle > options.maxSteps)
    fail(ErrorKind::StepLimit, std::nullopt,
         "the CTAs have polled for more than the step limit of " +
             countOf(options.maxSteps, "warp instruction") +
             resident.front()->describeState());
}

void Device::checkInterrupt() {
  constexpr std::chrono::milliseconds kInterval(10);
  auto now = std::chrono::steady_clock::now();
  if (!options.interrupted || now < nextInterruptCheck)
    return;
  nextInterruptCheck = now + kInterval;
  if (options.interrupted())
    fail(ErrorKind::Interrupted, std::nullopt, "interrupted");
}

llvm::Expected<Statistics> Device::run() {
  // Two, so that the accesses of neighbouring clusters interleave.
  constexpr size_t kUsuallyResident = 2;
  while (!hasFailed() && steps < suspicionDeadline) {
    while (resident.size() < kUsuallyResident && admitCluster()) {
    }
    if (resident.empty())
      break;
    size_t first = random(resident.size());
    for (size_t i = 0; i < resident.size() && !hasFailed(); ++i) {
      resident[(first + i) % resident.size()]->runRound();
      checkInterrupt();
    }
    if (!hasFailed() && llvm::none_of(resident, [](const auto &cluster) {
          return cluster->isFinished();
        }))
      handleIdleness();
    retireClusters();
  }
  if (error || suspicion)
    return (error ? error : suspicion).toError();
  return getStatistics();
}

} // namespace gpuc::emulator
