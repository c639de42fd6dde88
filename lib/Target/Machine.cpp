//===- Machine.cpp - Capacities, rates and latencies of a GPU -------------===//

#include "gpuc/Target/Machine.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <deque>
#include <mutex>

namespace gpuc {

using enum Provenance;

static constexpr Machine hopper = {
    .name = "sm_90a",
    .ptxVersion = 88,
    .sharedBytesPerCTA = 232448,
    .registersPerSM = 65536,
    .maxRegistersPerThread = 255,
    .maxWarpsPerCTA = 32,
    .multiprocessors = {132, Published},
    .memoryBytesPerCycle = {1900, Estimated},
    .mmaFlopsPerCycle16 = {4096, Published},
    .fmaPerCycle = {128, Published},
    .aluPerCycle = {64, Published},
    .sfuPerCycle = {16, Published},
    .sharedBytesPerCycle = {128, Published},
    .loadBytesPerCycle = {64, Estimated},
    .launchLatency = {4000, Estimated},
    .loadLatency = {450, Estimated},
    .sharedLatency = {29, Published},
    .aluLatency = {4, Estimated},
    .mmaIssue = {8, Estimated},
    .mmaLatency = {64, Estimated},
    .barrierLatency = {40, Estimated},
    .copyIssue = {32, Estimated},
    .queuedMmas = {4, Estimated},
};

static constexpr Machine blackwell = {
    .name = "sm_100a",
    .ptxVersion = 88,
    .sharedBytesPerCTA = 232448,
    .registersPerSM = 65536,
    .maxRegistersPerThread = 255,
    .maxWarpsPerCTA = 32,
    .tensorMemoryColumns = 512,
    .packedF32 = true,
    .cancelsClusters = true,
    .microscalingCasts = true,
    .multiprocessors = {148, Published},
    .memoryBytesPerCycle = {4000, Estimated},
    .mmaFlopsPerCycle16 = {8192, Published},
    .fmaPerCycle = {128, Published},
    .aluPerCycle = {64, Estimated},
    .sfuPerCycle = {16, Published},
    .sharedBytesPerCycle = {128, Published},
    .loadBytesPerCycle = {64, Estimated},
    .tensorMemoryBytesPerCycle = {1024, Estimated},
    .launchLatency = {4000, Estimated},
    .loadLatency = {450, Estimated},
    .sharedLatency = {29, Estimated},
    .aluLatency = {4, Estimated},
    .mmaIssue = {8, Estimated},
    .mmaLatency = {64, Estimated},
    .barrierLatency = {40, Estimated},
    .copyIssue = {32, Estimated},
    .queuedMmas = {4, Estimated},
};

llvm::ArrayRef<Machine> Machine::all() {
  static constexpr std::array machines = {hopper, blackwell};
  return machines;
}

const Machine *Machine::lookup(llvm::StringRef name) {
  for (const Machine &machine : all())
    if (machine.name == name)
      return &machine;
  return nullptr;
}

const Machine *Machine::with(
    llvm::ArrayRef<std::pair<llvm::StringRef, int64_t>> changes) const {
  constexpr int64_t largest = int64_t{1} << 20;
  Machine changed = *this;
  for (auto [key, value] : changes) {
    Figure *figure =
        llvm::StringSwitch<Figure *>(key)
            .Case("mmaFlopsPerCycle16", &changed.mmaFlopsPerCycle16)
            .Case("fmaPerCycle", &changed.fmaPerCycle)
            .Case("aluPerCycle", &changed.aluPerCycle)
            .Case("sfuPerCycle", &changed.sfuPerCycle)
            .Case("sharedBytesPerCycle", &changed.sharedBytesPerCycle)
            .Case("tensorMemoryBytesPerCycle",
                  &changed.tensorMemoryBytesPerCycle)
            .Case("sharedLatency", &changed.sharedLatency)
            .Case("aluLatency", &changed.aluLatency)
            .Case("mmaIssue", &changed.mmaIssue)
            .Case("mmaLatency", &changed.mmaLatency)
            .Case("barrierLatency", &changed.barrierLatency)
            .Case("copyIssue", &changed.copyIssue)
            .Default(nullptr);
    if (figure && value > 0 && value <= largest)
      *figure = {value, Estimated};
    else if (key == "maxRegistersPerThread" && value >= 64 &&
             value <= maxRegistersPerThread)
      changed.maxRegistersPerThread = value;
    else
      return nullptr;
  }

  static std::mutex mutex;
  static std::deque<Machine> known;
  std::scoped_lock lock(mutex);
  auto found = std::ranges::find(known, changed);
  return found != known.end() ? &*found : &known.emplace_back(changed);
}

int64_t Machine::countMmaCycles(int64_t m, int64_t n, int64_t k,
                                unsigned operandBits) const {
  return llvm::divideCeil(2 * m * n * k * operandBits / 16,
                          mmaFlopsPerCycle16.value);
}

} // namespace gpuc
