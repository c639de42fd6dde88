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
/// The rows of a matrix, and the most matrices in one access.
static constexpr int64_t matrixRows = 8, mostMatrices = 4;

int64_t AccessForm::size() const { return domainSize(elements); }

int64_t AccessForm::getBytes(int64_t elementBytes) const {
  return isMatrix() ? widestAccess : size() * elementBytes;
}

MoveSide AccessForm::getAddressSide(MoveSide side) const {
  const Layout &layout = side.layout;
  side.layout = Layout({{Input::Register, Modes(layout.modes(Input::Register))},
                        {Input::Lane, lanes},
                        {Input::Warp, Modes(layout.modes(Input::Warp))}},
                       layout.shape());
  return side;
}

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

Coordinates clipBox(ArrayRef<int64_t> shape, ArrayRef<int64_t> box,
                    ArrayRef<int64_t> start) {
  Coordinates used;
  for (auto [extent, size, first] : zip_equal(shape, box, start))
    used.push_back(std::min(size, extent - first));
  return used;
}

SmallVector<StagedAccess, 0> listAccesses(const MoveSide &side,
                                          const AccessForm &form) {
  SmallVector<StagedAccess, 0> accesses;
  std::map<Coordinates, size_t> known;
  for (int64_t reg : seq(side.layout.size(Input::Register))) {
    Coordinates offsets = side.getOffsets(reg);
    int64_t position = 0;
    for (const Mode &digit : reverse(form.elements)) {
      int64_t part = offsets[digit.axis] & ((digit.extent - 1) * digit.stride);
      offsets[digit.axis] -= part;
      position = position * digit.extent + part / digit.stride;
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

/// The largest power of two, up to `limit`, such that the registers of each
/// thread, or of each warp if `acrossLanes`, fall into aligned runs of that
/// length along `axis`.
static int64_t findRun(const MoveSide &side, unsigned axis, int64_t limit,
                       bool acrossLanes) {
  if (limit == 1 || side.irregular || is_contained(side.dynamicAxes, axis))
    return 1;
  Modes registers(side.layout.modes(Input::Register));
  if (acrossLanes)
    append_range(registers, side.layout.modes(Input::Lane));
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
  if (!acrossLanes)
    for_each(side.layout.modes(Input::Lane), align);
  for_each(side.layout.modes(Input::Warp), align);
  align(side.sweep);
  return std::gcd(vector, run);
}

/// The widest `ldmatrix` or `stmatrix` that serves `side` when `axis` is
/// contiguous. A block must divide `limits`.
static std::optional<AccessForm> findMatrices(const MoveSide &side,
                                              unsigned axis,
                                              ArrayRef<int64_t> limits,
                                              int64_t elementBytes) {
  // Each lane has one word of a matrix, and four lanes have a row of words.
  int64_t word = bankBytes / elementBytes;
  ArrayRef<Mode> lanes = side.layout.modes(Input::Lane);
  if (lanes.size() != 2 || word == 0 || lanes[0].axis == lanes[1].axis)
    return std::nullopt;
  unsigned along = lanes[0].axis, across = lanes[1].axis;
  bool isTransposed = axis == across && elementBytes == 2;
  if (lanes[0] != Mode{4, word, along} ||
      lanes[1] != Mode{matrixRows, 1, across} ||
      (axis != along && !isTransposed))
    return std::nullopt;

  Coordinates block(limits.size(), 1), most(block);
  block[along] = 4 * word;
  block[across] = matrixRows;
  for (unsigned spanned : {along, across}) {
    most[spanned] = findRun(side, spanned, limits[spanned], true);
    if (most[spanned] < block[spanned])
      return std::nullopt;
  }
  AccessForm form{isTransposed ? SharedAccess::Kind::TransposedMatrix
                               : SharedAccess::Kind::Matrix,
                  {{word, 1, along}},
                  {{matrixRows, 1, isTransposed ? along : across}}};
  // Further matrices come in the order of the registers, which is the one in
  // which an MMA needs them side by side.
  for (const Mode &mode : side.layout.modes(Input::Register)) {
    int64_t &extent = block[mode.axis];
    while (form.size() < word * mostMatrices && extent < most[mode.axis] &&
           mode.stride <= extent && extent < mode.stride * mode.extent) {
      form.elements.push_back({2, extent, mode.axis});
      form.lanes.push_back(form.elements.back());
      extent *= 2;
    }
  }
  form.lanes.push_back({lanesPerWarp / domainSize(form.lanes), 0});
  return form;
}

/// The access that moves the most at once, with up to `width` bytes behind an
/// address.
static AccessForm findForm(const Move &move, ArrayRef<int64_t> box,
                           unsigned axis, int64_t width, bool isWrite) {
  const MoveSide &side = isWrite ? move.from : move.to;
  // A read must not run on into padding that nothing wrote, and all lanes must
  // agree whether to take part in a matrix access.
  Coordinates limits;
  for (auto [size, extent] : zip_equal(box, move.shape()))
    limits.push_back(std::gcd(size, extent));
  int64_t limit =
      std::min(width / move.elementBytes, isWrite ? box[axis] : limits[axis]);
  AccessForm vectors{SharedAccess::Kind::Vector,
                     {{findRun(side, axis, limit, false), 1, axis}},
                     Modes(side.layout.modes(Input::Lane))};
  if (width < widestAccess)
    return vectors;
  std::optional<AccessForm> matrices =
      findMatrices(side, axis, limits, move.elementBytes);
  return matrices && matrices->size() > vectors.size() ? *matrices : vectors;
}

namespace {

/// One side's accesses, judged by that of the first warp and register.
class Traffic {
public:
  Traffic(const MoveSide &side, const Staging &staging, const AccessForm &form,
          int64_t elementBytes)
      : bytes(form.getBytes(elementBytes)) {
    for (const Mode &mode : side.layout.modes(Input::Register))
      count *= mode.stride != 0 || side.irregular ? mode.extent : 1;
    count /= form.size();
    Layout addresses = form.getAddressSide(side).layout;
    for (int64_t lane : seq(lanesPerWarp)) {
      Coordinates point = addresses.contribution(Input::Lane, lane);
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
  int64_t unit = std::max({bankBytes, staging.write.getBytes(elementBytes),
                           staging.read.getBytes(elementBytes)});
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
      Staging staging{Coordinates(box),
                      getStrides(box, axis, bytes),
                      {},
                      axis,
                      findForm(move, box, axis, width, /*isWrite=*/true),
                      findForm(move, box, axis, width, /*isWrite=*/false)};
      Traffic writes(move.from, staging, staging.write, bytes);
      Traffic reads(move.to, staging, staging.read, bytes);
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
