//===- Profiler.cpp - Watches a launch ------------------------------------===//

#include "Profile/Profiler.h"

#include "Machine.h"
#include "Profile/Replay.h"
#include "Report.h"

namespace gpuc::emulator {

using Kind = Operation::Kind;

ProfiledLine getProfiledLine(const Device &device, uint32_t pc) {
  const Location &location = device.kernel.locations[pc];
  const Source &text = device.program.source;
  return {text.getLine(location.position),
          describeSourceLine(device.program, location),
          text.quote(location.position)};
}

Profiler::Profiler(const Device &device)
    : device(device), operations(getOperations(device.kernel)),
      wavefronts(operations.size()) {}

Recorder *Profiler::addRecorder(uint32_t cluster) {
  const Geometry &geometry = device.geometry;
  uint32_t clustersPerWave =
      std::max(device.options.smCount / geometry.ctasPerCluster, 1U);
  if (cluster % clustersPerWave != 0)
    return nullptr;
  recorders.push_back(std::make_unique<Recorder>(
      operations, geometry.ctasPerCluster * geometry.warpsPerCta));
  return recorders.back().get();
}

void Profiler::execute(Context &context) {
  Recorder *recorder = context.warp.cluster.recorder;
  Step unrecorded;
  Step &step = recorder
                   ? recorder->addStep(context.warp, context.pc, context.active)
                   : unrecorded;
  shared.lanes = 0;
  shared.isAtomic = operations[context.pc].kind == Kind::Atomic;
  sectors.clear();
  bulkBytes = 0;
  mma = {};
  context.instruction.action(context);
  if (operations[context.pc].kind == Kind::TensorMma) {
    step.amount = mma.cycles;
    step.wavefronts = mma.wavefronts;
    return;
  }

  step.amount = bulkBytes + sectors.size() * h100::kSectorBytes;
  if (shared.lanes == 0)
    return;
  Wavefronts counted = countWavefronts(shared);
  wavefronts[context.pc] += counted;
  step.wavefronts = counted.needed;
}

void Profiler::noteAccess(const Site &site, Place place, uint64_t size) {
  const Operation &operation = operations[site.pc];
  Space space = place.region->space;
  if (operation.kind == Kind::BulkLoad || operation.kind == Kind::BulkStore) {
    // The mbarrier's few bytes are in shared memory too, but change no time.
    if (space == Space::Shared)
      bulkBytes += size;
  } else if (operation.accessesMemory() && space == Space::Shared) {
    shared.lanes |= site.lanes;
    shared.bytes = size;
    shared.places[firstLane(site.lanes)] = place;
  } else if (operation.accessesMemory() && space == Space::Global) {
    uint64_t sector = place.getAddress() / h100::kSectorBytes;
    if (site.warp->cluster.recorder && !llvm::is_contained(sectors, sector))
      sectors.push_back(sector);
  }
}

void Profiler::noteTensorMma(unsigned m, unsigned n, unsigned ctas,
                             bool hasSharedA) {
  constexpr unsigned kRowBytes = 32, kLanes = 128;
  // One CTA's 64 rows leave half the lanes idle.
  mma.cycles = std::max(m, kLanes) * n / ctas / b200::kSumsPerCycle;
  mma.wavefronts = (n + (hasSharedA ? m : 0)) / ctas * kRowBytes /
                   h100::kSharedBytesPerCycle;
}

Profile Profiler::finish() {
  const Program &program = device.program;
  Profile profile{
      .kernel = program.entries[&device.kernel - program.kernels.data()].name,
      .ptxName = program.source.name};
  for (auto [pc, counted] : llvm::enumerate(wavefronts)) {
    profile.wavefronts += counted;
    if (counted.getExcess() != 0)
      profile.bankConflicts.push_back({getProfiledLine(device, pc), counted});
  }
  llvm::sort(profile.bankConflicts,
             [](const BankConflict &a, const BankConflict &b) {
               return std::pair(b.wavefronts.getExcess(), a.line.ptxLine) <
                      std::pair(a.wavefronts.getExcess(), b.line.ptxLine);
             });
  std::vector<Recording> clusters;
  clusters.reserve(recorders.size());
  for (const std::unique_ptr<Recorder> &recorder : recorders)
    clusters.push_back(recorder->finish());
  profile.timing = replay(device, operations, clusters);
  return profile;
}

} // namespace gpuc::emulator
