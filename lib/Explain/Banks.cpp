//===- Banks.cpp - The banks of a shared layout ---------------------------===//

#include "Picture.h"
#include "Text.h"
#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace llvm;

namespace gpuc::explain {

static constexpr int64_t bankBytes = 4, banks = 32, lanes = 32;
/// The most cells that are drawn along an axis, and the fewest where there are
/// as many.
static constexpr int64_t maxCells = 32, minCells = 8;

namespace {

/// A shared layout as rows of *chunks*: the longest runs of elements, up to 16
/// bytes, that are all contiguous and aligned.
class ChunkGrid {
public:
  ChunkGrid(const Layout &layout, unsigned elementBits);
  Picture draw() const;

private:
  int64_t getAddress(int64_t row, int64_t column) const {
    return swizzle.apply(evaluate(rows, row) +
                         evaluate(columns, column * chunk)) *
           elementBytes;
  }
  int64_t chooseCount(ArrayRef<Mode> modes, int64_t unit, unsigned dim,
                      std::vector<std::string> &notes) const;
  std::string probe(bool isDown) const;

  const Layout &layout;
  Swizzle swizzle;
  int64_t elementBytes, chunk = 1;
  std::optional<unsigned> down, across;
  ArrayRef<Mode> rows, columns;
};

} // namespace

ChunkGrid::ChunkGrid(const Layout &layout, unsigned elementBits)
    : layout(layout), swizzle(layout.swizzle().value_or(Swizzle())),
      elementBytes(elementBits / 8) {
  // The two dimensions of the smallest strides; a unit dimension has no mode.
  auto dims = filter_to_vector(
      seq<unsigned>(layout.inputs().size()),
      [&](unsigned dim) { return layout.size(Input::dim(dim)) > 1; });
  sort(dims, [&](unsigned a, unsigned b) {
    return std::pair(layout.modes(Input::dim(a)).front().stride, b) <
           std::pair(layout.modes(Input::dim(b)).front().stride, a);
  });
  if (dims.empty())
    return;
  across = dims[0];
  columns = layout.modes(Input::dim(*across));
  if (dims.size() > 1) {
    down = dims[1];
    rows = layout.modes(Input::dim(*down));
  }
  auto isWhole = [&](int64_t run) {
    return columns.front().stride == 1 && columns.front().extent % run == 0 &&
           (!swizzle.bits || run <= int64_t{1} << swizzle.base) &&
           stridesAreMultiples(columns.drop_front(), run) &&
           all_of(drop_begin(dims), [&](unsigned dim) {
             return stridesAreMultiples(layout.modes(Input::dim(dim)), run);
           });
  };
  while (2 * chunk * elementBytes <= chunkBytes && isWhole(2 * chunk))
    chunk *= 2;
}

/// How many cells of `unit` elements to draw along a dimension. Notes how the
/// rest follows from them.
int64_t ChunkGrid::chooseCount(ArrayRef<Mode> modes, int64_t unit, unsigned dim,
                               std::vector<std::string> &notes) const {
  int64_t cells = domainSize(modes) / unit;
  if (cells <= minCells)
    return cells;
  // Offsets that differ by this much are in the same bank, after the swizzle
  // too.
  int64_t modulus =
      std::max(banks * bankBytes / elementBytes, swizzle.period());
  for (int64_t period = 1; period <= maxCells && period < cells; ++period) {
    if (all_of(seq(cells - period), [&](int64_t cell) {
          return (evaluate(modes, (cell + period) * unit) -
                  evaluate(modes, cell * unit)) %
                     modulus ==
                 0;
        })) {
      notes.push_back(
          formatv("Along dim{0} the banks repeat every {1}, up to {2}.", dim,
                  period * unit, cells * unit));
      return std::max(period, minCells);
    }
  }
  if (cells > maxCells)
    notes.push_back(formatv("Along dim{0} only the first {1} of {2} are drawn.",
                            dim, maxCells * unit, cells * unit));
  return std::min(cells, maxCells);
}

/// Describes a warp's access to the first 32 chunks in one direction.
std::string ChunkGrid::probe(bool isDown) const {
  int64_t height = domainSize(rows);
  int64_t width = domainSize(columns) / chunk;
  SmallVector<int64_t> addresses;
  for (int64_t lane : seq(std::min(lanes, height * width)))
    addresses.push_back(isDown ? getAddress(lane % height, lane / height)
                               : getAddress(lane / width, lane % width));
  return formatv("A warp whose lanes take consecutive cells {0} has {1}.",
                 isDown ? "downwards" : "across",
                 counted(countBankConflicts(addresses, chunk * elementBytes),
                         "bank conflict"));
}

Picture ChunkGrid::draw() const {
  int64_t bytes = chunk * elementBytes;
  Picture picture{
      .legend = formatv("The banks of each {0}, of the 32 banks of 4 bytes",
                        counted(bytes, "byte"))};
  int64_t height = chooseCount(rows, 1, down.value_or(0), picture.notes);
  int64_t width =
      chooseCount(columns, chunk, across.value_or(0), picture.notes);
  if (down)
    picture.corner = formatv("dim{0}\\{1}", *down, *across);
  else if (across)
    picture.corner = formatv("dim{0}", *across);
  for (int64_t column : seq(width))
    picture.columnNames.push_back(nameRange(column * chunk, chunk));
  int64_t words = divideCeil(bytes, bankBytes);
  for (int64_t row : seq(height)) {
    picture.rowNames.push_back(down ? std::to_string(row) : "");
    for (int64_t column : seq(width)) {
      int64_t address = getAddress(row, column);
      int64_t bank = address / bankBytes % banks;
      picture.cells.push_back({nameRange(bank, words), bank / words,
                               "byte " + nameRange(address, bytes)});
    }
  }
  for (auto [dim, extent] : enumerate(layout.inputSizes()))
    if (extent > 1 && dim != down && dim != across)
      picture.notes.push_back(
          formatv("This is index 0 of the {0} along dim{1}.", extent, dim));
  picture.notes.push_back(probe(/*isDown=*/false));
  if (down)
    picture.notes.push_back(probe(/*isDown=*/true));
  return picture;
}

Picture drawBanks(const Layout &shared, unsigned elementBits) {
  return ChunkGrid(shared, elementBits).draw();
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

/// The offset that a slot of the first warp has in shared memory, unless it is
/// dead.
static std::optional<int64_t> getOffset(const Layout &registers,
                                        const Layout &shared, int64_t reg,
                                        int64_t lane) {
  std::optional<Coordinates> point =
      registers.apply({{Input::Register, reg}, {Input::Lane, lane}});
  if (!point)
    return std::nullopt;
  int64_t offset = 0;
  for (auto [dim, coordinate] : enumerate(*point))
    offset += evaluate(shared.modes(Input::dim(dim)), coordinate);
  return shared.swizzle().value_or(Swizzle()).apply(offset);
}

/// The cost if each `run` of registers finds its own address. None unless every
/// run is contiguous and aligned, or else dead.
static std::optional<AccessCost> measureRuns(const Layout &registers,
                                             const Layout &shared, int64_t run,
                                             int64_t elementBytes) {
  AccessCost cost{formatv("{0}-byte vectors", run * elementBytes)};
  for (int64_t reg = 0; reg < registers.size(Input::Register); reg += run) {
    // The hardware serves this many lanes at once, whether or not they are
    // live.
    int64_t together =
        std::min(lanes, banks * bankBytes / (run * elementBytes));
    bool isLive = false;
    for (int64_t first = 0; first < lanes; first += together) {
      SmallVector<int64_t> addresses;
      for (int64_t lane : seq(first, first + together)) {
        std::optional<int64_t> start = getOffset(registers, shared, reg, lane);
        if (!start)
          continue;
        if (*start % run != 0 || any_of(seq(run), [&](int64_t i) {
              return getOffset(registers, shared, reg + i, lane) != *start + i;
            }))
          return std::nullopt;
        addresses.push_back(*start * elementBytes);
      }
      isLive |= !addresses.empty();
      cost.conflicts += countBankConflicts(addresses, run * elementBytes);
    }
    cost.instructions += isLive;
  }
  return cost;
}

AccessCost measureAccess(const Layout &registers, const Layout &shared,
                         unsigned elementBits) {
  int64_t elementBytes = elementBits / 8;
  if (std::optional<SharedAccess> plan =
          planSharedAccess(registers, shared, elementBits)) {
    std::string way = "8x8 matrices";
    if (plan->kind == SharedAccess::Kind::TransposedMatrix)
      way = "transposed 8x8 matrices";
    else if (plan->kind == SharedAccess::Kind::Vector)
      way = formatv("{0}-byte vectors",
                    plan->instructions.front().registers.size() * elementBytes);
    return {way, std::ssize(plan->instructions),
            countBankConflicts(*plan, shared, elementBits)};
  }
  // A run of one element always works.
  for (int64_t run = chunkBytes / elementBytes;; run /= 2)
    if (std::optional<AccessCost> cost =
            measureRuns(registers, shared, run, elementBytes))
      return *cost;
}

} // namespace gpuc::explain
