//===- Machine.cpp - Capacities, rates and latencies of a GPU -------------===//

#include "gpuc/Target/Machine.h"

#include <array>

namespace gpuc {

using enum Provenance;

static constexpr Machine hopper = {
    .name = "sm_90a",
    .ptxVersion = 88,
    .sharedBytesPerCTA = 232448,
    .registersPerSM = 65536,
    .maxRegistersPerThread = 255,
    .maxWarpsPerCTA = 32,
    .mmaFlopsPerCycle16 = {4096, Published},
    .fmaPerCycle = {128, Published},
    .aluPerCycle = {64, Published},
    .sfuPerCycle = {16, Published},
    .sharedBytesPerCycle = {128, Published},
    .sharedLatency = {29, Published},
    .aluLatency = {4, Estimated},
    .mmaIssue = {8, Estimated},
    .mmaLatency = {64, Estimated},
    .barrierLatency = {40, Estimated},
    .copyIssue = {32, Estimated},
};

llvm::ArrayRef<Machine> Machine::all() {
  static constexpr std::array machines = {hopper};
  return machines;
}

const Machine *Machine::lookup(llvm::StringRef name) {
  for (const Machine &machine : all())
    if (machine.name == name)
      return &machine;
  return nullptr;
}

} // namespace gpuc
