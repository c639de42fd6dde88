//===- Wgmma.cpp - Hopper's warpgroup MMA ---------------------------------===//

#include "gpuc/Target/Wgmma.h"

#include "Descriptors.h"
#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace gpuc {

static constexpr int64_t instructionM = 64;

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
// Plans
//===----------------------------------------------------------------------===//

static std::optional<WgmmaPlan::Operand>
matchGroupOperand(const Layout &shared, const Windows &mn, const Windows &k,
                  unsigned elementBits) {
  std::optional<SharedOperand> match = matchOperand(shared, mn, k, elementBits);
  if (!match || (match->mnMajor && elementBits != 16))
    return std::nullopt;
  WgmmaPlan::Operand operand{match->mnMajor, match->descriptor};
  for (int64_t origin : mn.groups)
    operand.groupByteOffsets.push_back(evaluate(mn.modes, origin) *
                                       elementBits / 8);
  return operand;
}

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
                        : matchGroupOperand(a, m, aK, elementBits);
  std::optional<WgmmaPlan::Operand> bOperand =
      matchGroupOperand(b, n, bK, elementBits);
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

  // ptxas fits an instruction into the registers with which a kernel starts,
  // whatever `setmaxnreg` adds: 128 beside three warpgroups, and 96 beside
  // four.
  int64_t groups = acc.size(Input::Warp) / 4;
  int64_t widest = groups <= 2 ? maxInstructionN : groups == 3 ? 192 : 128;
  for (int64_t n = widest; n > 0; n -= coreRows) {
    if (columns % n != 0 || (integer && n > 32 && n % 16 != 0))
      continue;
    if (std::optional<WgmmaPlan> plan =
            planWithWidth(n, acc, a, b, elementBits))
      return plan;
  }
  return std::nullopt;
}

} // namespace gpuc
