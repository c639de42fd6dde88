//===- Wgmma.cpp - Hopper's warpgroup MMA ---------------------------------===//

#include "gpuc/Target/Wgmma.h"

#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/SharedLayouts.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace gpuc {

static constexpr int64_t instructionM = 64;
static constexpr int64_t instructionKBits = 256;
static constexpr int64_t maxInstructionN = 256;
/// Operands are built from core matrices of eight rows.
static constexpr int64_t coreRows = 8;
/// The bytes that a descriptor can address.
static constexpr int64_t descriptorReach = int64_t{1} << 18;

static bool isOperandWidth(unsigned elementBits) {
  return is_contained({8U, 16U, 32U}, elementBits);
}

//===----------------------------------------------------------------------===//
// Fragments
//===----------------------------------------------------------------------===//

/// The accumulator and A are the same pattern but for `run`, the number of
/// adjacent columns that a thread holds.
static std::optional<Layout> fragmentLayout(int64_t rows, int64_t columns,
                                            int64_t run, Mode groupsM,
                                            Mode groupsN) {
  int64_t groupColumns = groupsN.stride ? groupsN.stride : columns;
  return expectedToOptional(
      Layout::create({{Input::Register,
                       {{run, 1, 1},
                        {2, 8, 0},
                        {groupColumns / (4 * run), 4 * run, 1},
                        {groupsM.stride / instructionM, instructionM, 0}}},
                      {Input::Lane, {{4, run, 1}, {8, 1, 0}}},
                      {Input::Warp, {{4, 16, 0}, groupsM, groupsN}}},
                     {rows, columns}));
}

/// Whether `extent` is `groups` equal parts, each a multiple of `unit`.
static bool dividesInto(int64_t extent, unsigned groups, int64_t unit) {
  return groups > 0 && extent % (groups * unit) == 0;
}

std::optional<Layout> accumulatorLayout(int64_t rows, int64_t columns,
                                        unsigned groupsM, unsigned groupsN) {
  if (!dividesInto(rows, groupsM, instructionM) ||
      !dividesInto(columns, groupsN, coreRows))
    return std::nullopt;
  return fragmentLayout(rows, columns, 2, {groupsM, rows / groupsM, 0},
                        {groupsN, columns / groupsN, 1});
}

std::optional<Layout> operandALayout(int64_t rows, int64_t k, unsigned groupsM,
                                     unsigned elementBits, unsigned groupsN) {
  if (!isOperandWidth(elementBits) ||
      !dividesInto(rows, groupsM, instructionM) ||
      !dividesInto(k, 1, instructionKBits / elementBits))
    return std::nullopt;
  return fragmentLayout(rows, k, 32 / elementBits, {groupsM, rows / groupsM, 0},
                        {groupsN, 0, 0});
}

namespace {

/// A register layout as copies of one instruction's fragment. The modes give
/// the coordinates at which each copy starts.
struct Fragments {
  /// Within a thread, in the order of its registers.
  Modes local;
  /// By warpgroup.
  Modes groups;
};

} // namespace

static std::optional<Fragments> matchFragments(const Layout &layout,
                                               const Layout &fragment) {
  auto repeats = [&](Input input) -> std::optional<Modes> {
    std::optional<Tiling> tiling =
        logicalDivide(layout.modes(input), {{fragment.size(input), 1}});
    if (!tiling || ArrayRef(tiling->tile) != fragment.modes(input))
      return std::nullopt;
    return tiling->rest;
  };
  std::optional<Modes> local = repeats(Input::Register);
  std::optional<Modes> groups = repeats(Input::Warp);
  if (!local || !groups || layout.hasDeadSlots() ||
      layout.size(Input::CTA) > 1 ||
      layout.modes(Input::Lane) != fragment.modes(Input::Lane))
    return std::nullopt;
  return Fragments{*local, *groups};
}

/// The coordinate `axis` of each index.
static SmallVector<int64_t> tabulate(ArrayRef<Mode> modes, unsigned axis) {
  SmallVector<int64_t> values;
  for (int64_t index : seq(domainSize(modes)))
    values.push_back(evaluate(modes, index, axis));
  return values;
}

//===----------------------------------------------------------------------===//
// Descriptors
//===----------------------------------------------------------------------===//

namespace {

/// One dimension of a shared operand, and the windows of it that instructions
/// read. A window starts at the sum of a local and a warpgroup's origin.
struct Windows {
  /// From a coordinate to an offset in elements.
  ArrayRef<Mode> modes;
  int64_t extent;
  SmallVector<int64_t> local;
  SmallVector<int64_t> groups = {0};
};

/// The layouts that descriptors express are grids of atoms: eight rows as wide
/// as the swizzle. All is in elements.
struct Atom {
  /// What a start address is a multiple of.
  int64_t chunk;
  int64_t width;
  /// The swizzle's period, or just `width` if there is none.
  int64_t period;
};

} // namespace

/// If all windows cross atoms along their rows (`contiguous`) or down them in
/// the same way, the distance from one atom to the next: 0 if a window stays
/// within one.
static std::optional<int64_t> matchAtomStride(const Windows &windows, Atom atom,
                                              bool contiguous) {
  Mode inner = contiguous ? Mode{atom.width, 1} : Mode{coreRows, atom.width};
  auto offsetOf = [&](int64_t x) { return evaluate(windows.modes, x); };
  bool crosses = windows.extent > inner.extent;
  int64_t stride = crosses ? offsetOf(inner.extent) : 0;
  if (crosses && (stride == 0 || stride % atom.period != 0))
    return std::nullopt;
  Modes walk = {inner, {windows.extent, stride}};
  // A window may start part-way along an atom's first row, if it ends there.
  int64_t slack =
      contiguous ? std::max<int64_t>(atom.width - windows.extent, 0) : 0;

  for (int64_t group : windows.groups) {
    for (int64_t local : windows.local) {
      int64_t start = offsetOf(group) + offsetOf(local);
      if (start % atom.chunk != 0 || start % atom.period > slack)
        return std::nullopt;
      for (int64_t x : seq(windows.extent))
        if (offsetOf(group + local + x) != start + evaluate(walk, x))
          return std::nullopt;
    }
  }
  return stride;
}

static uint64_t encodeDescriptor(int64_t leadingBytes, int64_t strideBytes,
                                 unsigned swizzleBytes) {
  // The manual asks for 1 in a field that is not used.
  auto encode = [](int64_t bytes) { return std::max<uint64_t>(bytes >> 4, 1); };
  uint64_t mode = swizzleBytes ? 1 + Log2_32(128 / swizzleBytes) : 0;
  return encode(leadingBytes) << 16 | encode(strideBytes) << 32 | mode << 62;
}

static std::optional<WgmmaPlan::Operand> matchOperand(const Layout &shared,
                                                      const Windows &mn,
                                                      const Windows &k,
                                                      unsigned elementBits) {
  std::optional<unsigned> swizzleBytes = matchSwizzleBytes(shared, elementBits);
  if (!swizzleBytes || shared.hasDeadSlots() ||
      sharedBytes(shared, elementBits) > descriptorReach)
    return std::nullopt;
  int64_t bytes = elementBits / 8;
  int64_t width = std::max(*swizzleBytes, chunkBytes) / bytes;
  Atom atom{chunkBytes / bytes, width,
            shared.swizzle() ? shared.swizzle()->period() : width};

  bool mnMajor = evaluate(k.modes, 1) != 1;
  std::optional<int64_t> mnStride = matchAtomStride(mn, atom, mnMajor);
  std::optional<int64_t> kStride = matchAtomStride(k, atom, !mnMajor);
  if (!mnStride || !kStride || (mnMajor && elementBits != 16))
    return std::nullopt;

  // The "leading" field steps along k, except in a swizzled MN-major operand.
  int64_t leading = *kStride;
  int64_t stride = *mnStride;
  if (mnMajor && *swizzleBytes)
    std::swap(leading, stride);
  WgmmaPlan::Operand operand{
      mnMajor,
      encodeDescriptor(leading * bytes, stride * bytes, *swizzleBytes)};
  for (int64_t origin : mn.groups)
    operand.groupByteOffsets.push_back(evaluate(mn.modes, origin) * bytes);
  return operand;
}

//===----------------------------------------------------------------------===//
// Plans
//===----------------------------------------------------------------------===//

/// Points the instructions of `plan` at the fragments of a register operand.
static bool assignARegisters(WgmmaPlan &plan, const Layout &a, const Windows &m,
                             const Windows &k, unsigned elementBits) {
  Layout fragment = *operandALayout(instructionM, plan.k, 1, elementBits);
  std::optional<Fragments> fragments = matchFragments(a, fragment);
  if (!fragments || tabulate(fragments->groups, 0) != m.groups ||
      any_of(fragments->groups,
             [](const Mode &mode) { return mode.axis == 1; }))
    return false;

  auto indices = seq(domainSize(fragments->local));
  for (auto [i, instruction] : enumerate(plan.instructions)) {
    auto found = find_if(indices, [&](int64_t index) {
      return evaluate(fragments->local, index, 0) ==
                 m.local[i % m.local.size()] &&
             evaluate(fragments->local, index, 1) ==
                 k.local[i / m.local.size()];
    });
    if (found == indices.end())
      return false;
    instruction.aFirstRegister = *found * fragment.size(Input::Register);
  }
  return true;
}

static std::optional<WgmmaPlan> planWithWidth(int64_t width, const Layout &acc,
                                              const Layout &a, const Layout &b,
                                              unsigned elementBits) {
  Layout fragment = *accumulatorLayout(instructionM, width, 1, 1);
  std::optional<Fragments> fragments = matchFragments(acc, fragment);
  if (!fragments)
    return std::nullopt;
  WgmmaPlan plan{.n = width,
                 .k = instructionKBits / elementBits,
                 .aInRegisters = !a.isShared()};

  auto windowsAlong = [&](const Layout &operand, unsigned axis,
                          int64_t extent) {
    return Windows{operand.modes(Input::dim(axis)), extent,
                   tabulate(fragments->local, axis),
                   tabulate(fragments->groups, axis)};
  };
  Windows m = windowsAlong(a, 0, instructionM);
  Windows n = windowsAlong(b, 1, plan.n);
  SmallVector<int64_t> steps =
      tabulate({{b.size(Input::dim(0)) / plan.k, plan.k}}, 0);
  Windows aK{a.modes(Input::dim(1)), plan.k, steps};
  Windows bK{b.modes(Input::dim(0)), plan.k, steps};

  std::optional<WgmmaPlan::Operand> aOperand =
      plan.aInRegisters ? WgmmaPlan::Operand()
                        : matchOperand(a, m, aK, elementBits);
  std::optional<WgmmaPlan::Operand> bOperand =
      matchOperand(b, n, bK, elementBits);
  if (!aOperand || !bOperand)
    return std::nullopt;
  plan.a = *aOperand;
  plan.b = *bOperand;

  // With k outermost, neighbouring instructions use different registers.
  int64_t bytes = elementBits / 8;
  for (int64_t step : steps)
    for (auto [i, row, column] : enumerate(m.local, n.local))
      plan.instructions.push_back(
          {.firstRegister =
               static_cast<unsigned>(i * fragment.size(Input::Register)),
           .firstOfSum = step == 0,
           .aByteOffset =
               (evaluate(m.modes, row) + evaluate(aK.modes, step)) * bytes,
           .bByteOffset =
               (evaluate(n.modes, column) + evaluate(bK.modes, step)) * bytes});
  if (plan.aInRegisters && !assignARegisters(plan, a, m, aK, elementBits))
    return std::nullopt;
  return plan;
}

std::optional<WgmmaPlan> planWgmma(const Layout &acc, const Layout &a,
                                   const Layout &b, unsigned elementBits,
                                   bool integer) {
  if (!isOperandWidth(elementBits) || acc.shape().size() != 2 || !b.isShared())
    return std::nullopt;
  int64_t rows = acc.shape()[0];
  int64_t columns = acc.shape()[1];
  int64_t k = b.size(Input::dim(0));
  Coordinates aShape = a.isShared() ? a.inputSizes() : Coordinates(a.shape());
  if (aShape != Coordinates{rows, k} ||
      b.inputSizes() != Coordinates{k, columns} ||
      !dividesInto(k, 1, instructionKBits / elementBits))
    return std::nullopt;

  for (int64_t n = maxInstructionN; n > 0; n -= coreRows) {
    if (columns % n != 0 || (integer && n > 32 && n % 16 != 0))
      continue;
    if (std::optional<WgmmaPlan> plan =
            planWithWidth(n, acc, a, b, elementBits))
      return plan;
  }
  return std::nullopt;
}

} // namespace gpuc
