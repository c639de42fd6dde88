//===- Registers.cpp - Sharing the register file --------------------------===//

#include "gpuc/Target/Registers.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace gpuc;

/// Registers are allocated in steps of this many per thread.
static constexpr unsigned granule = 8;
/// What ptxas needs beside the accumulator of one MMA.
static constexpr unsigned scalarRegisters = 26;

/// What the hardware gives a thread at most.
static constexpr unsigned mostRegisters = 255;

unsigned gpuc::entryRegisters(const Machine &machine, unsigned groups) {
  return std::min<int64_t>(
      mostRegisters, llvm::alignDown(machine.registersPerSM /
                                         (int64_t{groups} * threadsPerGroup),
                                     granule));
}

RegisterBudget gpuc::splitRegisters(const Machine &machine,
                                    unsigned computeGroups,
                                    unsigned leastHelper) {
  unsigned entry = entryRegisters(machine, computeGroups + 1);
  RegisterBudget budget = {entry, entry};
  if (entry < mostRegisters) {
    unsigned pool = entry * (computeGroups + 1);

    budget.compute =
        llvm::alignDown((pool - leastHelper) / computeGroups, granule);
    budget.helper = pool - budget.compute * computeGroups;
  }
  budget.tiles =
      std::min<int64_t>(budget.compute, machine.maxRegistersPerThread) -
      scalarRegisters;
  return budget;
}
