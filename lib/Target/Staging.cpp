//===- Staging.cpp - Moves through shared memory --------------------------===//

#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/Move.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <numeric>

using namespace llvm;

namespace gpuc {

static constexpr int64_t bankBytes = 4;
static constexpr int64_t allBanksBytes = 128;
static constexpr int64_t widestAccess = 16;

int64_t Staging::getStridedOffset(ArrayRef<int64_t> point) const {
  return std::inner_product(point.begin(), point.end(), strides.begin(),
                            int64_t{0});
}

static int64_t getBytes(const Move &move, ArrayRef<int64_t> box) {
  return product_of(box) * move.elementBytes * move.planes;
}

Coordinates chooseBox(const Move &move) {
  Coordinates box;
  for (int64_t extent : move.shape())
    box.push_back(PowerOf2Ceil(extent));
  ThreadReach from(move.from), to(move.to);
  // A register straddles boxes where its threads span more than one.
  auto getSlack = [&](unsigned axis) -> double {
    if (box[axis] == 1)
      return 0;
    int64_t span = is_contained(move.to.dynamicAxes, axis)
                       ? move.shape()[axis]
                       : std::max(from.span(axis), to.span(axis));
    return static_cast<double>(box[axis]) / static_cast<double>(span);
  };
  while (getBytes(move, box) > maxScratchBytes && product_of(box) > 1) {
    unsigned best = 0;
    for (unsigned axis : seq<unsigned>(box.size()))
      if (getSlack(axis) > getSlack(best))
        best = axis;
    box[best] /= 2;
  }
  return box;
}

SmallVector<Coordinates> listBoxes(ArrayRef<int64_t> shape,
                                   ArrayRef<int64_t> box) {
  SmallVector<Coordinates> starts(1);
  for (auto [extent, step] : zip_equal(shape, box)) {
    SmallVector<Coordinates> longer;
    for (const Coordinates &start : starts)
      for (int64_t x = 0; x < extent; x += step)
        longer.emplace_back(start).push_back(x);
    starts = std::move(longer);
  }
  return starts;
}

SmallVector<StagedAccess, 0> listAccesses(const MoveSide &side, unsigned axis,
                                          int64_t vector) {
  SmallVector<StagedAccess, 0> accesses;
  std::map<Coordinates, size_t> known;
  for (int64_t reg : seq(side.layout.size(Input::Register))) {
    Coordinates offsets = side.getOffsets(reg);
    int64_t position = 0;
    if (vector > 1) {
      position = offsets[axis] & (vector - 1);
      offsets[axis] -= position;
    }
    size_t index = accesses.size();
    if (!side.irregular)
      index = known.try_emplace(offsets, index).first->second;
    if (index == accesses.size())
      accesses.push_back({offsets, {}});
    accesses[index].registers.emplace_back(reg, position);
  }
  return accesses;
}

/// The largest power of two, up to `limit`, such that each thread's registers
/// fall into aligned runs of that length along `axis`.
static int64_t findVector(const MoveSide &side, unsigned axis, int64_t limit) {
  if (limit == 1 || side.irregular || is_contained(side.dynamicAxes, axis))
    return 1;
  Modes registers(side.layout.modes(Input::Register));
  sort(registers,
       [](const Mode &a, const Mode &b) { return a.stride < b.stride; });
  int64_t run = 1;
  int64_t vector = std::gcd(limit, side.offsets[axis]);
  auto align = [&](const Mode &mode) {
    if (mode.axis == axis)
      vector = std::gcd(vector, mode.stride);
  };
  for (const Mode &mode : registers) {
    if (mode.axis == axis && mode.stride == run)
      run *= mode.extent;
    else
      align(mode);
  }
  for_each(side.layout.modes(Input::Lane), align);
  for_each(side.layout.modes(Input::Warp), align);
  align(side.sweep);
  return std::gcd(vector, run);
}

namespace {

/// One side's accesses, judged by that of the first warp and register.
class Traffic {
public:
  Traffic(const MoveSide &side, const Staging &staging, int64_t vector,
          int64_t elementBytes)
      : bytes(vector * elementBytes) {
    for (const Mode &mode : side.layout.modes(Input::Register))
      count *= mode.stride != 0 || side.irregular ? mode.extent : 1;
    count /= vector;
    for (int64_t lane : seq(lanesPerWarp)) {
      Coordinates point = side.layout.contribution(Input::Lane, lane);
      // A lane outside the box is idle, which costs as little as a repeat.
      offsets.push_back(all_of_zip(point, staging.box, std::less())
                            ? staging.getStridedOffset(point)
                            : offsets.back());
    }
  }

  int64_t getInstructions() const { return count; }
  bool usesBit(unsigned bit) const {
    return any_of(offsets, [&](int64_t offset) { return (offset >> bit) & 1; });
  }
  int64_t countConflicts(const Staging &staging) const {
    SmallVector<int64_t, lanesPerWarp> addresses;
    for (int64_t offset : offsets)
      addresses.push_back(staging.swizzle(offset));
    return count * countBankConflicts(addresses, bytes);
  }

private:
  int64_t bytes;
  int64_t count = 1;
  SmallVector<int64_t, lanesPerWarp> offsets;
};

} // namespace

/// Chooses the swizzle, and returns the conflicts that are left. For lanes with
/// strides that are powers of two, each bit needs a flip outside what the
/// writers' other bits span and outside what the readers' do. Two proper
/// subspaces never cover a space, so a greedy choice finds one if it exists.
static int64_t chooseFlips(Staging &staging, const Traffic &writes,
                           const Traffic &reads, int64_t elementBytes) {
  auto countConflicts = [&] {
    return writes.countConflicts(staging) + reads.countConflicts(staging);
  };
  int64_t unit = std::max({bankBytes, staging.writeVector * elementBytes,
                           staging.readVector * elementBytes});
  staging.flips.assign(Log2_64(product_of(staging.box) * elementBytes), 0);
  int64_t fewest = countConflicts();
  for (unsigned bit = Log2_64(allBanksBytes); bit < staging.flips.size();
       ++bit) {
    if (!writes.usesBit(bit) && !reads.usesBit(bit))
      continue;
    int64_t best = 0;
    for (int64_t flip = unit; flip < allBanksBytes && fewest > 0;
         flip += unit) {
      staging.flips[bit] = flip;
      if (int64_t conflicts = countConflicts(); conflicts < fewest) {
        fewest = conflicts;
        best = flip;
      }
    }
    staging.flips[bit] = best;
  }
  while (!staging.flips.empty() && staging.flips.back() == 0)
    staging.flips.pop_back();
  return fewest;
}

/// Row-major, but with `axis` contiguous.
static Coordinates getStrides(ArrayRef<int64_t> box, unsigned axis,
                              int64_t elementBytes) {
  Coordinates strides(box.size(), elementBytes);
  int64_t stride = box[axis] * elementBytes;
  for (unsigned other : reverse(seq<unsigned>(box.size()))) {
    if (other == axis)
      continue;
    strides[other] = stride;
    stride *= box[other];
  }
  return strides;
}

Staging planStaging(const Move &move, ArrayRef<int64_t> box) {
  int64_t bytes = move.elementBytes;
  Staging best;
  // Conflicts, then instructions.
  std::optional<std::pair<int64_t, int64_t>> lowest;
  for (unsigned axis : reverse(seq<unsigned>(box.size()))) {
    // Narrower accesses leave the swizzle more bits to flip.
    for (int64_t width = widestAccess; width >= std::max(bytes, bankBytes);
         width /= 2) {
      int64_t limit = std::min(width / bytes, box[axis]);
      // A read must not run on into padding that nothing wrote.
      int64_t readLimit = std::gcd(limit, move.shape()[axis]);
      Staging staging{Coordinates(box),
                      getStrides(box, axis, bytes),
                      {},
                      axis,
                      findVector(move.from, axis, limit),
                      findVector(move.to, axis, readLimit)};
      Traffic writes(move.from, staging, staging.writeVector, bytes);
      Traffic reads(move.to, staging, staging.readVector, bytes);
      std::pair cost(int64_t{0},
                     writes.getInstructions() + reads.getInstructions());
      if (lowest && *lowest <= cost)
        continue;
      cost.first = chooseFlips(staging, writes, reads, bytes);
      if (!lowest || cost < *lowest) {
        lowest = cost;
        best = std::move(staging);
      }
    }
  }
  return best;
}

int64_t getScratchBytes(const Move &move) {
  return move.from == move.to || planRoute(move)
             ? 0
             : getBytes(move, chooseBox(move));
}

} // namespace gpuc
