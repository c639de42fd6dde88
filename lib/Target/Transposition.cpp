//===- Transposition.cpp - Turning a tile round in registers --------------===//

#include "gpuc/Target/Transposition.h"

#include "gpuc/Layout/Distribution.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"

#include "llvm/Support/MathExtras.h"

#include <array>
#include <numeric>

using namespace llvm;

namespace gpuc {

static constexpr int64_t wavefrontBits = 1024;

using Pair = std::array<int64_t, 2>;

/// Threads hold blocks of `runs`, and a warp `lanes` of them, with `fastest`
/// the axis of neighbouring lanes. Warps and then registers repeat that.
static std::optional<Layout> repeatBlocks(ArrayRef<int64_t> shape, Pair runs,
                                          Pair lanes, unsigned fastest,
                                          int64_t warps) {
  Modes inRegisters = {{runs[1], 1, 1}, {runs[0], 1, 0}}, inLanes, inWarps;
  for (unsigned axis : {fastest, 1 - fastest}) {
    int64_t span = runs[axis] * lanes[axis];
    if (shape[axis] % span != 0)
      return std::nullopt;
    int64_t count = std::gcd(shape[axis] / span, warps);
    warps /= count;
    inLanes.push_back({lanes[axis], runs[axis], axis});
    inWarps.push_back({count, span, axis});
    inRegisters.push_back({shape[axis] / span / count, span * count, axis});
  }
  if (warps > 1)
    return std::nullopt;
  return Layout({{Input::Register, inRegisters},
                 {Input::Lane, inLanes},
                 {Input::Warp, inWarps}},
                shape);
}

/// Those of one warp.
static std::optional<int64_t> countWavefronts(const Layout &registers,
                                              const SharedTile &tile) {
  std::optional<SharedAccess> access =
      planSharedAccess(registers, tile.layout, tile.elementBits);
  if (!access)
    return std::nullopt;
  int64_t count = countBankConflicts(*access, tile.layout, tile.elementBits);
  for (const SharedAccess::Instruction &instruction : access->instructions)
    count += divideCeil(instruction.registers.size() * tile.elementBits *
                            lanesPerWarp,
                        wavefrontBits);
  return count;
}

std::optional<Layout> transposingLayout(ArrayRef<int64_t> shape,
                                        const SharedTile &source,
                                        const SharedTile &target,
                                        unsigned warps) {
  unsigned along = getDenseAxis(source.layout);
  int64_t share = shape[0] * shape[1] / (warps * lanesPerWarp);
  auto countIdeal = [&](const SharedTile &tile, int64_t run) {
    return share * lanesPerWarp *
           std::max<int64_t>(tile.elementBits,
                             wavefrontBits / lanesPerWarp / run) /
           wavefrontBits;
  };
  std::optional<Layout> best;
  int64_t fewest = INT64_MAX;
  auto consider = [&](Pair runs) {
    int64_t least =
        countIdeal(source, runs[along]) + countIdeal(target, runs[1 - along]);
    for (int64_t rows = 1; rows <= lanesPerWarp; rows *= 2) {
      for (unsigned fastest : {0, 1}) {
        if (least >= fewest)
          return;
        std::optional<Layout> layout = repeatBlocks(
            shape, runs, {rows, lanesPerWarp / rows}, fastest, warps);
        auto read = layout ? countWavefronts(*layout, source) : std::nullopt;
        auto written = read ? countWavefronts(*layout, target) : std::nullopt;
        if (written && *read + *written < fewest) {
          fewest = *read + *written;
          best = layout;
        }
      }
    }
  };
  // Among equals, the longest runs take the fewest instructions.
  Pair runs;
  for (runs[1 - along] = chunkBytes * 8 / target.elementBits;
       runs[1 - along] > 0; runs[1 - along] /= 2)
    for (runs[along] = chunkBytes * 8 / source.elementBits; runs[along] > 0;
         runs[along] /= 2)
      consider(runs);
  return best;
}

} // namespace gpuc
