//===- Paths.cpp - Facts about a recorded path ----------------------------===//

#include "Profile/Paths.h"

#include "Program.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {

/// The steps from one execution of an instruction up to the next.
using Trip = llvm::ArrayRef<Step>;

/// The trips together form a loop, whose header is the first of their
/// instructions that the path reaches. Any that avoid it form an inner loop.
static llvm::BitVector findInnermostTrips(const Path &path,
                                          llvm::ArrayRef<Trip> trips,
                                          size_t numInstructions) {
  llvm::BitVector chosen(trips.size(), true);
  while (true) {
    llvm::BitVector loop(numInstructions);
    for (unsigned trip : chosen.set_bits())
      for (const Step &step : trips[trip])
        loop.set(step.pc);
    uint32_t header = llvm::find_if(path.steps, [&](const Step &step) {
                        return loop.test(step.pc);
                      })->pc;
    llvm::BitVector inner(trips.size());
    for (unsigned trip : chosen.set_bits())
      inner[trip] = llvm::none_of(
          trips[trip], [&](const Step &step) { return step.pc == header; });
    if (inner.none())
      return chosen;
    chosen = std::move(inner);
  }
}

static std::optional<SteadyState>
findBusiestMma(llvm::ArrayRef<Path> paths,
               llvm::ArrayRef<Operation> operations) {
  std::optional<SteadyState> busiest;
  uint64_t mostCycles = 0;
  for (auto [warp, path] : llvm::enumerate(paths)) {
    // An MMA's first execution is no sign of a loop.
    llvm::DenseMap<uint32_t, uint64_t> repeats;
    for (const Step &step : path.steps) {
      const Operation &operation = operations[step.pc];
      bool isTensorMma = operation.kind == Operation::Kind::TensorMma;
      if (step.isSkipped || (operation.kind != Operation::Kind::Mma &&
                             !isTensorMma && operation.unit != Unit::Tensor))
        continue;
      uint64_t cycles =
          repeats[step.pc]++ * (isTensorMma ? step.amount : operation.cycles);
      if (cycles > mostCycles) {
        mostCycles = cycles;
        busiest = {static_cast<unsigned>(warp), step.pc};
      }
    }
  }
  return busiest;
}

std::optional<SteadyState>
findSteadyState(llvm::ArrayRef<Path> paths,
                llvm::ArrayRef<Operation> operations) {
  std::optional<SteadyState> state = findBusiestMma(paths, operations);
  if (!state)
    return std::nullopt;
  const Path &path = paths[state->warp];
  std::vector<Trip> trips;
  const Step *previous = nullptr;
  for (const Step &step : path.steps)
    if (step.pc == state->pc && !step.isSkipped)
      if (const Step *begin = std::exchange(previous, &step))
        trips.emplace_back(begin, &step);

  llvm::BitVector inner = findInnermostTrips(path, trips, operations.size());
  uint64_t longest = 0;
  for (uint64_t end = 1, length = 0; end <= trips.size(); ++end) {
    length = inner[end - 1] ? length + 1 : 0;
    if (length > longest) {
      longest = length;
      state->first = end - length + length / 4;
      state->last = end - length / 4;
    }
  }
  return state;
}

unsigned countLiveRegisters(const Kernel &kernel, const Path &path) {
  llvm::BitVector isLive(kernel.predicateRows.size());
  unsigned most = 0;
  unsigned live = 0;
  auto setLive = [&](RegisterUse use, bool value) {
    if (use.bits == 1 || isLive[use.row] == value)
      return;
    isLive[use.row] = value;
    unsigned words = llvm::divideCeil(use.bits, 32);
    live = value ? live + words : live - words;
  };
  for (const Step &step : llvm::reverse(path.steps)) {
    const Instruction &instruction = kernel.instructions[step.pc];
    for (RegisterUse use : instruction.uses)
      if (use.role == RegisterUse::Role::Destination)
        setLive(use, false);
    for (RegisterUse use : instruction.uses)
      if (use.role != RegisterUse::Role::Destination)
        setLive(use, true);
    most = std::max(most, live);
  }
  return most;
}

} // namespace gpuc::emulator
