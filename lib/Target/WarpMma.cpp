//===- WarpMma.cpp - The MMA of a single warp -----------------------------===//

#include "gpuc/Target/WarpMma.h"

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace gpuc {

static constexpr int64_t instructionM = 16, instructionN = 8;

/// Every fragment is made of matrices of eight rows. Four neighbouring lanes
/// share a row, in runs of `run` elements.
static Modes getLanes(int64_t run, unsigned alongRow, unsigned acrossRows) {
  return {{4, run, alongRow}, {8, 1, acrossRows}};
}

static Modes getAccumulatorRegisters(unsigned m, unsigned n) {
  return {{2, 1, n}, {2, 8, m}};
}

/// Calls `visit` with each way to put up to `warps` warps on the axes that
/// `chosen` lacks, of `fragments[axis]` each.
static void forEachSpread(ArrayRef<int64_t> fragments, int64_t warps,
                          Coordinates &chosen,
                          function_ref<void(const Coordinates &)> visit) {
  if (chosen.size() == fragments.size())
    return visit(chosen);
  int64_t most = std::min(warps, 2 * fragments[chosen.size()] - 1);
  for (int64_t along = most; along > 0; --along) {
    if (warps % along != 0)
      continue;
    chosen.push_back(along);
    forEachSpread(fragments, warps / along, chosen, visit);
    chosen.pop_back();
  }
}

Layout warpAccumulatorLayout(ArrayRef<int64_t> shape, unsigned warps,
                             bool keepsRows) {
  unsigned n = shape.size() - 1, m = n - 1;
  Coordinates fragments(shape);
  fragments[m] = divideCeilSigned(shape[m], instructionM);
  fragments[n] = divideCeilSigned(shape[n], instructionN);
  auto getShares = [&](const Coordinates &spread) {
    Coordinates shares;
    for (auto [count, along] : zip_equal(fragments, spread))
      shares.push_back(divideCeilSigned(count, along));
    return shares;
  };
  auto getCost = [&](const Coordinates &spread) {
    Coordinates shares = getShares(spread);
    int64_t work = product_of(shares);
    // A fragment of A is twice the size of one of B.
    int64_t reads = 2 * work / shares[n] + work / shares[m];
    return std::tuple(work, keepsRows ? spread[n] : 0, reads, spread[n],
                      spread[m]);
  };
  Coordinates chosen, best(shape.size(), 1);
  forEachSpread(fragments, warps, chosen, [&](const Coordinates &spread) {
    if (getCost(spread) < getCost(best))
      best = spread;
  });

  // A warp's part of a matrix is one rectangle, so that `ldmatrix` reads
  // several fragments at once. Warps take turns over the batch, so that all
  // have work in any part of it.
  Coordinates shares = getShares(best);
  Modes registers = getAccumulatorRegisters(m, n);
  registers.append(
      {{shares[n], instructionN, n}, {shares[m], instructionM, m}});
  Modes warpModes = {{best[m], shares[m] * instructionM, m},
                     {best[n], shares[n] * instructionN, n}};
  for (unsigned axis : reverse(seq(m))) {
    warpModes.push_back({best[axis], 1, axis});
    registers.push_back({shares[axis], best[axis], axis});
  }
  warpModes.push_back({warps / product_of(best), 0});
  return Layout({{Input::Register, registers},
                 {Input::Lane, getLanes(2, n, m)},
                 {Input::Warp, warpModes}},
                shape);
}

static bool isAlong(const Mode &mode, unsigned axis) {
  return mode.stride != 0 && mode.axis == axis;
}

/// The index that is left of `index` without its digits along `axis`.
static unsigned dropDigits(ArrayRef<Mode> modes, int64_t index, unsigned axis) {
  int64_t result = 0, weight = 1;
  for (const Mode &mode : modes) {
    if (!isAlong(mode, axis)) {
      result += index % mode.extent * weight;
      weight *= mode.extent;
    }
    index /= mode.extent;
  }
  return result;
}

std::optional<WarpMmaPlan> planWarpMma(const Layout &acc, int64_t depth,
                                       unsigned elementBytes) {
  constexpr int64_t elements = WarpMmaPlan::accumulatorElements;
  unsigned n = acc.shape().size() - 1, m = n - 1;
  std::optional<Tiling> fragments =
      logicalDivide(acc.modes(Input::Register), {{elements, 1}});
  if (!fragments || fragments->tile != getAccumulatorRegisters(m, n) ||
      acc.modes(Input::Lane) != ArrayRef<Mode>(getLanes(2, n, m)))
    return std::nullopt;

  WarpMmaPlan plan;
  int64_t run = std::max(1U, 4 / elementBytes);
  plan.k = 8 * run;
  // In an operand, k takes the place of one axis of the accumulator. Fragments
  // that differ only along that axis need the same elements.
  auto derive = [&](Modes registers, unsigned kAxis, unsigned keptAxis) {
    WarpMmaPlan::Operand operand;
    operand.kAxis = kAxis;
    operand.elements = domainSize(registers);
    for (const Mode &mode : fragments->rest)
      if (!isAlong(mode, kAxis))
        registers.push_back(mode);
    Modes warps;
    for (const Mode &mode : acc.modes(Input::Warp))
      warps.push_back(isAlong(mode, kAxis) ? Mode{mode.extent, 0} : mode);
    Coordinates shape(acc.shape());
    shape[kAxis] = depth;
    auto getLayout = [&] {
      return Layout({{Input::Register, registers},
                     {Input::Lane, getLanes(run, kAxis, keptAxis)},
                     {Input::Warp, warps}},
                    shape);
    };
    operand.step = getLayout();
    registers.push_back({divideCeilSigned(depth, plan.k), plan.k, kAxis});
    operand.whole = getLayout();
    return operand;
  };
  plan.a = derive({{run, 1, n}, {2, 8, m}, {2, 4 * run, n}}, n, m);
  plan.b = derive({{run, 1, m}, {2, 4 * run, m}}, m, n);

  for (int64_t index : seq(domainSize(fragments->rest)))
    plan.instructions.push_back(
        {static_cast<unsigned>(index * elements),
         dropDigits(fragments->rest, index, n) * plan.a.elements,
         dropDigits(fragments->rest, index, m) * plan.b.elements});
  return plan;
}

} // namespace gpuc
