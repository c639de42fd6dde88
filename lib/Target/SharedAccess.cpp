//===- SharedAccess.cpp - Between registers and shared memory -------------===//

#include "gpuc/Target/SharedAccess.h"

#include "gpuc/Layout/Algebra.h"
#include "gpuc/Layout/Distribution.h"
#include "gpuc/Target/SharedLayouts.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace gpuc {

/// The rows of a matrix, and the 16-bit elements in each.
static constexpr int64_t matrixExtent = 8;

using Instructions = SmallVector<SharedAccess::Instruction>;

namespace {

/// Each slot's offset, as a thread's part plus a register's.
struct Addresses {
  /// Keeps the shared layout's swizzle.
  Layout threads;
  SmallVector<int64_t> registers;

  /// Whether a run of `width` elements is whole and aligned after the swizzle
  /// wherever a warp puts it.
  bool keepsRuns(int64_t width) const {
    std::optional<Swizzle> swizzle = threads.swizzle();
    return (!swizzle || width <= int64_t{1} << swizzle->base) &&
           stridesAreMultiples(threads.modes(Input::Warp), width);
  }

  Layout withLanes(ArrayRef<Mode> lanes) const {
    return Layout({{Input::Lane, Modes(lanes)},
                   {Input::Warp, Modes(threads.modes(Input::Warp))}},
                  threads.shape());
  }
};

} // namespace

/// The distinct values that `modes` give to the coordinate `axis`.
static SmallVector<int64_t> valuesAlong(ArrayRef<Mode> modes, unsigned axis) {
  Modes along;
  for (const Mode &mode : modes)
    if (mode.axis == axis && mode.stride != 0)
      along.push_back(mode);
  SmallVector<int64_t> values;
  for (int64_t index : seq(domainSize(along)))
    values.push_back(evaluate(along, index, axis));
  return values;
}

static std::optional<Addresses> splitAddresses(const Layout &registers,
                                               const Layout &shared) {
  Modes lanes(registers.modes(Input::Lane));
  Modes warps(registers.modes(Input::Warp));
  std::optional<Layout> threads =
      compose(shared, Layout({{Input::Lane, lanes}, {Input::Warp, warps}},
                             registers.shape()));
  if (!threads)
    return std::nullopt;

  // The registers' offsets are constants, which need not form modes: 88 columns
  // may end part-way through a block of 64. So they are enumerated.
  Addresses addresses{*threads,
                      SmallVector<int64_t>(registers.size(Input::Register))};
  ArrayRef<Mode> registerModes = registers.modes(Input::Register);
  Modes threadModes = lanes;
  threadModes.append(warps);
  for (auto [axis, extent] : enumerate(registers.shape())) {
    ArrayRef<Mode> dim = shared.modes(Input::dim(axis));
    if (extent > domainSize(dim))
      return std::nullopt;
    SmallVector<int64_t> inThreads = valuesAlong(threadModes, axis);
    for (int64_t x : valuesAlong(registerModes, axis))
      for (int64_t y : inThreads)
        if (evaluate(dim, x + y) != evaluate(dim, x) + evaluate(dim, y))
          return std::nullopt;
    for (auto [reg, offset] : enumerate(addresses.registers))
      offset += evaluate(dim, evaluate(registerModes, reg, axis));
  }
  return addresses;
}

/// Partitions the registers into runs whose offsets follow `run`, each from a
/// multiple of `alignment`.
static std::optional<Instructions> groupRegisters(ArrayRef<int64_t> offsets,
                                                  Mode run, int64_t alignment) {
  // The registers not yet taken, lowest last.
  DenseMap<int64_t, SmallVector<unsigned, 2>> pending;
  for (unsigned reg : reverse(seq<unsigned>(offsets.size())))
    pending[offsets[reg]].push_back(reg);

  Instructions runs;
  for (int64_t offset : offsets) {
    if (offset % alignment != 0 || pending[offset].empty())
      continue;
    SharedAccess::Instruction &instruction = runs.emplace_back();
    instruction.offset = offset;
    for (int64_t i : seq(run.extent)) {
      auto &candidates = pending[offset + i * run.stride];
      if (candidates.empty())
        return std::nullopt;
      instruction.registers.push_back(candidates.pop_back_val());
    }
  }
  if (runs.size() * run.extent != offsets.size())
    return std::nullopt;
  return runs;
}

static SharedAccess planVectors(const Addresses &addresses,
                                unsigned elementBits) {
  ArrayRef<Mode> lanes = addresses.threads.modes(Input::Lane);
  // A width of one element always works.
  for (int64_t width = chunkBytes * 8 / elementBits;; width /= 2) {
    if (!addresses.keepsRuns(width) || !stridesAreMultiples(lanes, width))
      continue;
    if (auto vectors = groupRegisters(addresses.registers, {width, 1}, width))
      return {SharedAccess::Kind::Vector, addresses.withLanes(lanes), *vectors};
  }
}

/// How many of the leading `matrices` one instruction can move, when groups of
/// eight lanes are placed by `spacing`.
static size_t countFitting(ArrayRef<SharedAccess::Instruction> matrices,
                           ArrayRef<Mode> spacing) {
  size_t count = 1;
  while (count < std::min<size_t>(matrices.size(), 4) &&
         matrices[count].offset ==
             matrices[0].offset + evaluate(spacing, count))
    ++count;
  return bit_floor(count);
}

/// In a matrix, each thread has a pair of elements. Four lanes hold a row of
/// pairs, and eight such quads make the matrix. Memory is contiguous along
/// a quad, or, if `transposed`, across the quads.
static std::optional<SharedAccess> planMatrices(const Addresses &addresses,
                                                bool transposed) {
  ArrayRef<int64_t> offsets = addresses.registers;
  if (addresses.threads.size(Input::Lane) != lanesPerWarp ||
      offsets.size() < 2 || !addresses.keepsRuns(matrixExtent))
    return std::nullopt;
  Tiling quads = *logicalDivide(addresses.threads.modes(Input::Lane), {{4, 1}});
  Mode pair{2, transposed ? offsets[1] : 1};
  Modes columns = {pair};
  columns.append(quads.tile);
  Modes rows = quads.rest;
  if (transposed)
    std::swap(rows, columns);
  if (coalesce(columns) != Modes{{matrixExtent, 1}} ||
      !stridesAreMultiples(rows, matrixExtent))
    return std::nullopt;
  std::optional<Instructions> matrices =
      groupRegisters(offsets, pair, matrixExtent);
  if (!matrices)
    return std::nullopt;

  // All instructions share the lanes' addresses, so the first sets the spacing.
  // Lanes that even it does not use repeat the others.
  ArrayRef<SharedAccess::Instruction> left = *matrices;
  auto offsetOf = [&](size_t i) {
    return i < left.size() ? left[i].offset : 0;
  };
  Modes spacing = {{2, offsetOf(1)}, {2, offsetOf(2)}};
  if (countFitting(left, spacing) < 4)
    spacing.back().stride = 0;
  rows.append(spacing);

  SharedAccess access{transposed ? SharedAccess::Kind::TransposedMatrix
                                 : SharedAccess::Kind::Matrix,
                      addresses.withLanes(rows)};
  while (!left.empty()) {
    size_t count = countFitting(left, spacing);
    SharedAccess::Instruction &instruction = access.instructions.emplace_back();
    instruction.offset = left.front().offset;
    for (const SharedAccess::Instruction &matrix : left.take_front(count))
      instruction.registers.append(matrix.registers);
    left = left.drop_front(count);
  }
  return access;
}

/// The instructions in pairs that are `distance` apart, if all have a partner.
static std::optional<Instructions>
pairUp(ArrayRef<SharedAccess::Instruction> instructions, int64_t distance) {
  DenseMap<int64_t, const SharedAccess::Instruction *> byOffset;
  for (const SharedAccess::Instruction &instruction : instructions)
    byOffset[instruction.offset] = &instruction;
  Instructions pairs;
  for (const SharedAccess::Instruction &first : instructions)
    if (const auto *second = byOffset.lookup(first.offset + distance);
        second && (first.offset & distance) == 0)
      pairs.append({first, *second});
  if (pairs.size() != instructions.size() || pairs.size() != byOffset.size())
    return std::nullopt;
  return pairs;
}

/// A swizzle moves 16 bytes at a time. Where the lanes of a row cover two such
/// chunks, as those of a 32-bit accumulator do, two rows meet in the same banks
/// unless one of them takes its columns in another order.
static SharedAccess avoidConflicts(SharedAccess access, const Layout &shared,
                                   unsigned elementBits) {
  constexpr int64_t allBanksBits = 1024;
  if (countBankConflicts(access, shared, elementBits) == 0)
    return access;
  for (int64_t distance = chunkBytes * 8 / elementBits;
       distance * elementBits < allBanksBits; distance *= 2) {
    std::optional<Instructions> pairs = pairUp(access.instructions, distance);
    if (!pairs)
      continue;
    SharedAccess swapped{access.kind, access.address, std::move(*pairs), 1};
    for (; swapped.swappingLanes < lanesPerWarp; swapped.swappingLanes *= 2)
      if (countBankConflicts(swapped, shared, elementBits) == 0)
        return swapped;
  }
  return access;
}

std::optional<SharedAccess> planSharedAccess(const Layout &registers,
                                             const Layout &shared,
                                             unsigned elementBits) {
  if (!isElementWidth(elementBits) || !shared.isShared() ||
      shared.hasDeadSlots() || registers.isShared() ||
      registers.hasDeadSlots() || registers.swizzle() ||
      registers.size(Input::CTA) > 1)
    return std::nullopt;
  std::optional<Addresses> addresses = splitAddresses(registers, shared);
  if (!addresses)
    return std::nullopt;

  SharedAccess best = planVectors(*addresses, elementBits);
  if (elementBits > 16)
    return avoidConflicts(std::move(best), shared, elementBits);
  if (elementBits < 16)
    return best;
  for (bool transposed : {false, true}) {
    std::optional<SharedAccess> access = planMatrices(*addresses, transposed);
    if (access && access->instructions.size() < best.instructions.size())
      best = std::move(*access);
  }
  return best;
}

unsigned countBankConflicts(const SharedAccess &access, const Layout &shared,
                            unsigned elementBits) {
  Swizzle swizzle = shared.swizzle().value_or(Swizzle());
  ArrayRef<Mode> lanes = access.address.modes(Input::Lane);
  bool isVector = access.kind == SharedAccess::Kind::Vector;
  unsigned bytes = elementBits / 8;
  SmallVector<int64_t, lanesPerWarp> starts;
  for (int64_t lane : seq(domainSize(lanes)))
    starts.push_back(evaluate(lanes, lane));
  unsigned conflicts = 0;
  for (auto [index, instruction] : enumerate(access.instructions)) {
    int64_t count = instruction.registers.size();
    SmallVector<int64_t, lanesPerWarp> addresses;
    for (int64_t lane :
         seq(isVector ? domainSize(lanes) : count / 2 * matrixExtent)) {
      size_t taken = lane & access.swappingLanes ? index ^ 1 : index;
      addresses.push_back(
          swizzle.apply(starts[lane] + access.instructions[taken].offset) *
          bytes);
    }
    conflicts +=
        countBankConflicts(addresses, isVector ? count * bytes : chunkBytes);
  }
  return conflicts;
}

} // namespace gpuc
