//===- Registers.cpp - Which thread holds each element --------------------===//
//
// A mode moves along one axis, so the slot of an element is the sum of one part
// for each of its coordinates, and the axes can be studied one by one. Along an
// axis, the modes of small stride make the block that is drawn, and the others
// repeat it.
//
//===----------------------------------------------------------------------===//

#include "Picture.h"
#include "Text.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace llvm;

namespace gpuc::explain {

/// A block has at most this many cells along an axis, in order to show all
/// lanes. Once it has, it grows no further than to `enoughCells`.
static constexpr int64_t maxCells = 64, enoughCells = 8;

namespace {

/// A mode, with what each of its steps adds to the index of its input.
struct Digit {
  int64_t extent, stride;
  Input input;
  int64_t weight;
};

using Slot = std::map<Input, int64_t>;

/// The part of one axis that is drawn.
struct Block {
  int64_t extent = 1;
  /// The elements of one cell, which are in consecutive registers.
  int64_t run = 1;
  SmallVector<Digit> inside, repeats;
};

} // namespace

/// The digits that satisfy `filter`, by stride.
static SmallVector<Digit> listDigits(const Layout &layout,
                                     function_ref<bool(Mode)> filter) {
  SmallVector<Digit> digits;
  for (Input input : layout.inputs()) {
    int64_t weight = 1;
    for (Mode mode : layout.modes(input)) {
      if (filter(mode))
        digits.push_back({mode.extent, mode.stride, input, weight});
      weight *= mode.extent;
    }
  }
  sort(digits, [](const Digit &a, const Digit &b) {
    return std::tie(a.stride, a.input, a.weight) <
           std::tie(b.stride, b.input, b.weight);
  });
  return digits;
}

/// With `limit` 1, the block is one element and every digit repeats it.
static Block chooseBlock(const Layout &layout, unsigned axis, int64_t limit) {
  int64_t extent = layout.shape()[axis];
  SmallVector<Digit> digits = listDigits(layout, [&](Mode mode) {
    return mode.axis == axis && mode.stride > 0 && mode.stride < extent;
  });
  if (!layout.coversExactly())
    return {.extent = std::min(extent, limit), .inside = digits};

  Block block;
  ArrayRef<Digit> left = digits;
  if (limit > 1 && !left.empty() && left.front().input == Input::Register &&
      left.front().weight == 1)
    block.extent = block.run = left.consume_front().extent;
  while (!left.empty()) {
    bool leadsToLanes = any_of(
        left, [](const Digit &digit) { return digit.input == Input::Lane; });
    Digit digit = left.consume_front();
    int64_t room = 1;
    if (block.repeats.empty() &&
        (leadsToLanes || digit.input == Input::Register))
      room = std::min(limit, leadsToLanes ? maxCells : enoughCells) *
             block.run / block.extent;
    int64_t taken = std::clamp<int64_t>(room, 1, digit.extent);
    while (digit.extent % taken != 0)
      --taken;
    block.extent *= taken;
    if (taken > 1)
      block.inside.push_back({taken, digit.stride, digit.input, digit.weight});
    if (taken < digit.extent)
      block.repeats.push_back({digit.extent / taken, digit.stride * taken,
                               digit.input, digit.weight * taken});
  }
  block.extent = std::min(block.extent, extent);
  return block;
}

/// What each cell of a block adds to the slot; none if no slot reaches it.
static std::vector<std::optional<Slot>> findHolders(const Block &block) {
  std::vector<std::optional<Slot>> holders(divideCeil(block.extent, block.run));
  holders.front().emplace();
  int64_t cells = std::ssize(holders);
  for (const Digit &digit : block.inside) {
    int64_t step = digit.stride / block.run;
    // Backwards, so that no slot takes two values of one digit.
    for (int64_t from : reverse(seq(cells))) {
      for (int64_t value = 1;
           holders[from] && value < digit.extent && from + value * step < cells;
           ++value) {
        std::optional<Slot> &holder = holders[from + value * step];
        if (holder)
          continue;
        holder = holders[from];
        (*holder)[digit.input] += value * digit.weight;
      }
    }
  }
  return holders;
}

static std::string describeStep(const Digit &digit) {
  return formatv("{0} + {1}", digit.input.name(), digit.weight);
}

static void addNotes(const Layout &layout, ArrayRef<Block> blocks,
                     std::vector<std::string> &notes) {
  if (!layout.coversExactly())
    notes.emplace_back(
        "Some elements have no slot (-), or several of which one is shown. "
        "Only the tile's first corner is drawn.");
  for (auto [axis, block] : enumerate(blocks))
    for (const Digit &digit : block.repeats)
      notes.push_back(formatv(
          "Along dim{0} it repeats every {1}, {2} times: {3} each time.", axis,
          digit.stride, digit.extent, describeStep(digit)));
  for (const Digit &digit :
       listDigits(layout, [](Mode mode) { return mode.stride == 0; }))
    notes.push_back(formatv("Each element has {0} copies: {1} for each.",
                            digit.extent, describeStep(digit)));
  for (auto [axis, extent] : enumerate(layout.shape()))
    if (layout.span(axis) > extent)
      notes.push_back(formatv(
          "Slots from {0} to {1} along dim{2} are beyond the tile, and dead.",
          extent, layout.span(axis) - 1, axis));
}

static std::vector<std::string> nameCells(const Block &block) {
  std::vector<std::string> names;
  for (int64_t first = 0; first < block.extent; first += block.run)
    names.push_back(
        nameRange(first, std::min(block.run, block.extent - first)));
  return names;
}

Picture drawRegisters(const Layout &layout) {
  // The last two axes run down and across.
  size_t rank = layout.shape().size();
  SmallVector<Block> blocks;
  for (unsigned axis : seq<unsigned>(rank))
    blocks.push_back(
        chooseBlock(layout, axis, axis + 2 >= rank ? maxCells : 1));
  Block down = rank >= 2 ? blocks[rank - 2] : Block();
  Block across = rank >= 1 ? blocks.back() : Block();

  Picture picture{.rowNames = nameCells(down),
                  .columnNames = nameCells(across)};
  if (rank >= 2)
    picture.corner = formatv("dim{0}\\{1}", rank - 2, rank - 1);
  else
    picture.rowNames = {""};
  if (rank == 1)
    picture.corner = "dim0";
  auto isInBlock = [&](Input input) {
    return any_of(concat<Digit>(down.inside, across.inside),
                  [&](const Digit &digit) { return digit.input == input; });
  };
  bool showsWarps = isInBlock(Input::Warp);
  bool showsCtas = isInBlock(Input::CTA);
  picture.legend = formatv(
      "{0}{1}t = lane, r = register{2}", showsCtas ? "c = CTA, " : "",
      showsWarps ? "w = warp, " : "", showsWarps ? "" : ", all in warp 0");

  std::vector<std::optional<Slot>> columns = findHolders(across);
  for (auto [i, row] : enumerate(findHolders(down))) {
    for (auto [j, column] : enumerate(columns)) {
      if (!row || !column) {
        picture.cells.push_back({.label = "-", .hint = "no slot"});
        continue;
      }
      Slot slot = *row;
      for (auto [input, index] : *column)
        slot[input] += index;
      // Only one axis can have the first digit of the registers.
      int64_t run =
          std::min<int64_t>(down.run, down.extent - i * down.run) *
          std::min<int64_t>(across.run, across.extent - j * across.run);
      std::string registers = nameRange(slot[Input::Register], run);
      std::string label;
      if (showsCtas)
        label += formatv("c{0}:", slot[Input::CTA]);
      if (showsWarps)
        label += formatv("w{0}:", slot[Input::Warp]);
      label += formatv("t{0}:r{1}", slot[Input::Lane], registers);
      picture.cells.push_back(
          {label, slot[Input::Lane],
           formatv("warp {0}, lane {1}, register {2}", slot[Input::Warp],
                   slot[Input::Lane], registers)});
    }
  }
  addNotes(layout, blocks, picture.notes);
  return picture;
}

} // namespace gpuc::explain
