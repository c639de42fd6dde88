//===- Explain.cpp - Show what the compiler decided -----------------------===//

#include "gpuc/Explain/Explain.h"

#include "Picture.h"
#include "Report.h"
#include "Text.h"
#include "gpuc/Runtime/Failure.h"
#include "gpuc/Target/SharedLayouts.h"
#include "gpuc/Target/Tcgen05.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

#include <set>

using namespace llvm;
using gpuc::runtime::fail;

namespace gpuc::explain {

static void printJSON(json::Object object, raw_ostream &os) {
  os << formatv("{0:2}\n", json::Value(std::move(object)));
}

Error explainKernels(const runtime::Manifest &manifest, StringRef entry,
                     Format format, raw_ostream &os) {
  Expected<json::Array> kernels = selectKernels(manifest, entry);
  if (!kernels)
    return kernels.takeError();
  if (format == Format::JSON) {
    json::Object all{{"producer", manifest.producer},
                     {"target", manifest.target},
                     {"kernels", std::move(*kernels)}};
    if (json::Object fusion = selectFusion(manifest, entry); !fusion.empty())
      all["fusion"] = std::move(fusion);
    printJSON(std::move(all), os);
  } else if (format == Format::SVG) {
    drawTimelines(readKernels(*kernels, Source(manifest)), os);
  } else {
    printFusion(manifest, entry, os);
    printSummary(readKernels(*kernels, Source(manifest)), os);
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

namespace {

/// A use of a tile in shared or tensor memory.
struct Access {
  std::string description;
  /// Absent unless the tile moves to or from registers.
  std::optional<Layout> registers;

  bool operator==(const Access &) const = default;
};

struct Tile {
  std::string title;
  Layout layout;
  unsigned elementBits = 0;
  int64_t scratchBytes = 0;
  std::vector<Access> accesses;
  /// Those that hold it in this way.
  std::vector<std::string> kernels;
};

} // namespace

static std::string toText(const Layout &layout) {
  return formatv("{0}", layout);
}

/// Banks are found by visiting every element, so there is a limit, far beyond
/// what shared memory holds.
static Error checkSize(const Layout &layout, StringRef what) {
  uint64_t slots = 1;
  for (int64_t size : layout.inputSizes())
    slots = SaturatingMultiply<uint64_t>(slots, size);
  return slots > 1 << 20 ? fail("{0} has more than 2^20 slots", what)
                         : Error::success();
}

static StringRef getMemory(const Layout &layout) {
  if (layout.isTensorMemory())
    return "tensor";
  return layout.isShared() ? "shared" : "registers";
}

static Error verifyTensor(const Tile &tile) {
  if (tile.layout.inputs().size() != 2)
    return fail("a shared layout must have one output, and one in tensor "
                "memory two dimensions");
  if (!is_contained({8U, 16U, 32U}, tile.elementBits))
    return fail("a layout in tensor memory needs elements of 8, 16 or 32 bits");
  if (tile.layout.hasDeadSlots())
    return fail("the layout reaches beyond its lanes or its places");
  for (const auto &[description, registers] : tile.accesses)
    if (registers)
      if (Error error = checkSize(*registers, description))
        return error;
  return tile.accesses.empty() ? Error::success()
                               : checkSize(tile.layout, "the layout");
}

static AccessCost measure(const Tile &tile, const Layout &registers) {
  if (tile.layout.isShared())
    return measureAccess(registers, tile.layout, tile.elementBits);
  std::optional<TensorAccess> plan =
      planTensorAccess(registers, tile.layout, tile.elementBits);
  if (!plan)
    return {.way = "cells that its threads cannot reach"};
  return {.way = "runs of cells",
          .instructions = std::ssize(plan->instructions)};
}

static Error verify(const Tile &tile) {
  const Layout &layout = tile.layout;
  if (!layout.isShared()) {
    if (layout.swizzle())
      return fail("only a shared layout can have a swizzle");
    if (layout.isTensorMemory())
      return verifyTensor(tile);
    if (any_of(layout.inputs(), [](Input input) { return input.isDim(); }))
      return fail("a shared layout must have one output, the offset");
    return Error::success();
  }
  if (!isElementWidth(tile.elementBits))
    return fail("a shared layout needs elements of 8, 16, 32 or 64 bits");
  if (layout.hasDeadSlots())
    return fail("the layout's offsets reach {0}, but its size is {1}",
                layout.span(0) - 1, layout.shape().front());
  for (const auto &[description, registers] : tile.accesses) {
    if (!registers)
      continue;
    if (registers->swizzle() || registers->size(Input::Lane) > 32 ||
        any_of(registers->inputs(), [](Input input) { return input.isDim(); }))
      return fail("{0} must be a register layout of at most 32 lanes",
                  description);
    if (!equal(registers->shape(), layout.inputSizes(), std::less_equal<>()))
      return fail("{0} has the shape {1}, which does not fit in {2}",
                  description, interleaved(registers->shape(), "x"),
                  interleaved(layout.inputSizes(), "x"));
    if (Error error = checkSize(*registers, description))
      return error;
  }
  return checkSize(layout, "the layout");
}

static Picture draw(const Tile &tile) {
  bool isShared = tile.layout.isShared();
  if (!isShared && !tile.layout.isTensorMemory()) {
    Picture picture = drawRegisters(tile.layout);
    if (tile.scratchBytes)
      picture.notes.push_back(
          formatv("The op moves elements through {0} of shared memory.",
                  counted(tile.scratchBytes, "byte")));
    return picture;
  }
  Picture picture =
      (isShared ? drawBanks : drawCells)(tile.layout, tile.elementBits);
  for (const auto &[description, registers] : tile.accesses) {
    std::string &note = picture.notes.emplace_back(description);
    if (registers) {
      AccessCost cost = measure(tile, *registers);
      note += formatv(", as {0}: {1} in a warp", cost.way,
                      counted(cost.instructions, "instruction"));
      if (isShared)
        note += ", " + counted(cost.conflicts, "bank conflict");
    }
    note.front() = toUpper(note.front());
    note += '.';
  }
  return picture;
}

static json::Value toJSON(const Tile &tile) {
  json::Object result{{"title", tile.title},
                      {"kernels", tile.kernels},
                      {"layout", toText(tile.layout)},
                      {"memory", getMemory(tile.layout)}};
  if (tile.elementBits)
    result["element_bits"] = tile.elementBits;
  if (tile.scratchBytes)
    result["scratch_bytes"] = tile.scratchBytes;
  json::Array accesses;
  for (const auto &[description, registers] : tile.accesses) {
    json::Object access{{"description", description}};
    if (registers) {
      AccessCost cost = measure(tile, *registers);
      access["registers"] = toText(*registers);
      access["way"] = cost.way;
      access["instructions"] = cost.instructions;
      access["bank_conflicts"] = cost.conflicts;
    }
    accesses.push_back(std::move(access));
  }
  result["accesses"] = std::move(accesses);
  return result;
}

static Error render(ArrayRef<Tile> tiles, Format format, raw_ostream &os) {
  for (const Tile &tile : tiles)
    if (Error error = verify(tile))
      return error;
  if (format == Format::JSON) {
    printJSON(
        json::Object{{"layouts", json::Array(map_to_vector(tiles, toJSON))}},
        os);
    return Error::success();
  }
  Svg svg;
  ListSeparator gap("\n");
  for (const Tile &tile : tiles) {
    StringRef memory = getMemory(tile.layout);
    std::string title = formatv("{0} in {1}{2}", tile.title, memory,
                                memory == "registers" ? "" : " memory");
    if (!tile.kernels.empty())
      title += " (" + join(tile.kernels, ", ") + ")";
    if (format == Format::SVG) {
      svg.addHeading(title);
      svg.addLine(toText(tile.layout));
      draw(tile).draw(svg);
    } else {
      os << gap << title << "\n  " << tile.layout << '\n';
      draw(tile).print(os);
    }
  }
  if (format == Format::SVG)
    svg.print(os);
  return Error::success();
}

Error explainLayout(const Layout &layout, unsigned elementBits,
                    ArrayRef<Layout> accesses, Format format, raw_ostream &os) {
  bool isStored = layout.isShared() || layout.isTensorMemory();
  Coordinates shape =
      isStored ? layout.inputSizes() : Coordinates(layout.shape());
  Tile tile{.title =
                shape.empty()
                    ? "A scalar"
                    : formatv("A tile of {0}", interleaved(shape, "x")).str(),
            .layout = layout,
            .elementBits = elementBits};
  if (!accesses.empty() && !isStored)
    return fail("only a layout in shared or tensor memory has accesses");
  for (auto [i, registers] : enumerate(accesses))
    tile.accesses.push_back({formatv("access {0}", i + 1), registers});
  return render(tile, format, os);
}

static Expected<Tile> readTile(Fields &fields) {
  Expected<Layout> layout = parseLayout(fields.text("layout"));
  if (!layout)
    return layout.takeError();
  Tile tile{.title = formatv("{0}: {1} {2}", fields.place().name,
                             fields.text("op"), fields.text("type")),
            .layout = *layout,
            .elementBits = static_cast<unsigned>(
                fields.number("element_bits").value_or(0)),
            .scratchBytes = fields.number("scratch_bytes").value_or(0)};
  for (Fields &use : fields.objects("accesses")) {
    Access &access = tile.accesses.emplace_back();
    access.description = use.text("by") + " at " + use.place().name;
    if (std::string text = use.text("registers"); !text.empty())
      if (Error error = parseLayout(text).moveInto(access.registers))
        return error;
  }
  return tile;
}

/// Adds `tile` unless an equal one is there, and notes that `kernel` has it.
static void merge(std::vector<Tile> &tiles, Tile tile,
                  const std::string &kernel) {
  auto key = [](const Tile &t) {
    return std::tie(t.title, t.layout, t.scratchBytes, t.accesses);
  };
  auto found = find_if(
      tiles, [&](const Tile &other) { return key(other) == key(tile); });
  Tile &kept =
      found == tiles.end() ? tiles.emplace_back(std::move(tile)) : *found;
  if (!is_contained(kept.kernels, kernel))
    kept.kernels.push_back(kernel);
}

/// The few of `lines` that are closest to `line`.
static std::string listNearest(const std::set<unsigned> &lines, unsigned line) {
  constexpr size_t eachSide = 5;
  SmallVector<unsigned> sorted(lines.begin(), lines.end());
  size_t after = lower_bound(sorted, line) - sorted.begin();
  ArrayRef<unsigned> nearest = ArrayRef(sorted).take_front(after + eachSide);
  return interleaved(nearest.take_back(2 * eachSide)).str();
}

Error explainLine(const runtime::Manifest &manifest, StringRef entry,
                  unsigned line, Format format, raw_ostream &os) {
  Expected<json::Array> kernels = selectKernels(manifest, entry);
  if (!kernels)
    return kernels.takeError();
  Source source(manifest);
  std::vector<Tile> tiles;
  std::set<unsigned> lines;
  for (const json::Value &item : *kernels) {
    Fields kernel(item, source);
    for (Fields &fields : kernel.objects("layouts")) {
      unsigned own = fields.place().line;
      if (own != 0)
        lines.insert(own);
      // A line that only uses a tile in shared memory shows it too.
      std::vector<Fields> uses = fields.objects("accesses");
      if (own != line &&
          none_of(uses, [&](Fields &use) { return use.place().line == line; }))
        continue;
      Expected<Tile> tile = readTile(fields);
      if (!tile)
        return tile.takeError();
      merge(tiles, std::move(*tile), kernel.text("name"));
    }
  }
  if (lines.empty())
    return fail("no kernel holds a tile");
  if (tiles.empty())
    return fail("no tile is left of line {0} once it is compiled; the nearest "
                "lines with one are {1}",
                line, listNearest(lines, line));
  return render(tiles, format, os);
}

} // namespace gpuc::explain
