//===- LoadStore.cpp - tcgen05.ld and tcgen05.st --------------------------===//

#include "InstructionSet.h"
#include "TensorMemory.h"

#include "llvm/Support/Endian.h"

namespace gpuc::emulator {
namespace {

enum class Shape : uint8_t { S32x32, S16x64, S16x128, S16x256, S16x32x2 };

/// Which cells the registers of a load or a store stand for.
struct Pattern {
  /// Takes the qualifiers. `packing` is the one that halves the cells.
  Pattern(Decoder &d, llvm::StringRef packing);
  void takeSplit(Decoder &d);
  /// Finds each thread's cells, once all operands are known.
  void tabulate();

  /// Checks an access at the address. Returns its first cell, if it is valid.
  Place access(Context &c, const Operand &operand, TensorUse use) const;

  Shape shape;
  unsigned numRegisters;
  /// A register holds the low halves of two neighbouring cells.
  bool isPacked;
  /// How far the columns of the upper 16 threads lie from the others'.
  unsigned split = 0;
  unsigned lanes = 0;
  unsigned columns = 0;
  /// In bytes from the first cell, for each register and thread.
  std::vector<Lanes<uint32_t>> offsets;
};

} // namespace

Pattern::Pattern(Decoder &d, llvm::StringRef packing) {
  constexpr unsigned kMaxRegisters = 128;
  requireTensorMemory(d);
  d.requireSyncAligned();
  shape = d.requireOneOf<Shape>({{"32x32b", Shape::S32x32},
                                 {"16x64b", Shape::S16x64},
                                 {"16x128b", Shape::S16x128},
                                 {"16x256b", Shape::S16x256},
                                 {"16x32bx2", Shape::S16x32x2}});
  numRegisters = d.requireOneOf<unsigned>({{"x1", 1},
                                           {"x2", 2},
                                           {"x4", 4},
                                           {"x8", 8},
                                           {"x16", 16},
                                           {"x32", 32},
                                           {"x64", 64},
                                           {"x128", 128}});
  if (shape == Shape::S16x128 || shape == Shape::S16x256)
    numRegisters *= shape == Shape::S16x128 ? 2 : 4;
  if (numRegisters > kMaxRegisters)
    d.malformed("more than 128 registers");
  isPacked = d.take(packing);
  d.takeType({Type::B32});
}

void Pattern::takeSplit(Decoder &d) {
  if (shape != Shape::S16x32x2)
    return;
  int64_t value = d.immediate();
  if (value < 0 || value >= kTensorColumns)
    d.malformed("the second half must start within 512 columns of the first");
  else
    split = value;
}

void Pattern::tabulate() {
  auto locate = [&](unsigned r, unsigned t) -> std::pair<unsigned, unsigned> {
    switch (shape) {
    case Shape::S32x32:
      return {t, r};
    case Shape::S16x64:
      return {t / 4 + 8 * (t % 2), t / 2 % 2 + 2 * r};
    case Shape::S16x128:
      return {t / 4 + 8 * (r % 2), t % 4 + 4 * (r / 2)};
    case Shape::S16x256:
      return {t / 4 + 8 * (r / 2 % 2), 2 * (t % 4) + r % 2 + 8 * (r / 4)};
    case Shape::S16x32x2:
      break;
    }
    return {t % kBandLanes, r};
  };
  unsigned cells = isPacked ? 2 : 1;
  offsets.resize(numRegisters);
  for (unsigned r = 0; r < numRegisters; ++r) {
    for (unsigned t = 0; t < kWarpSize; ++t) {
      auto [lane, column] = locate(r, t);
      lanes = std::max(lanes, lane + 1);
      columns = std::max(columns, (column + 1) * cells);
      offsets[r][t] = TensorMemory::getOffset(lane, column * cells +
                                                        t / kBandLanes * split);
    }
  }
}

Place Pattern::access(Context &c, const Operand &operand, TensorUse use) const {
  TensorMemoryAddress address(readUniformAddress(c, operand));
  if (!c.checkWholeWarp() || c.failed())
    return {};
  Warp &warp = c.warp;
  unsigned first = warp.index % kWarpsPerWarpgroup * kWarpSize;
  if (address.lane < first || address.lane + lanes > first + kWarpSize) {
    c.fail(ErrorKind::Access,
           "lanes " + llvm::Twine(address.lane) + "-" +
               llvm::Twine(address.lane + lanes - 1) +
               " of tensor memory are outside this warp's quarter, lanes " +
               llvm::Twine(first) + "-" + llvm::Twine(first + kWarpSize - 1));
    return {};
  }
  if (address.lane % kBandLanes != 0) {
    c.fail(ErrorKind::Access, "the first lane, " + llvm::Twine(address.lane) +
                                  ", must be a multiple of 16");
    return {};
  }

  TensorWarp &state = TensorMemory::of(warp);
  TensorStream &stream = use == TensorUse::Load ? state.loads : state.stores;
  if (stream.time++ == 0) {
    stream.agent = warp.cluster.addAgent(getSite(c));
    if (warp.device.options.strict)
      stream.fence = warp.cluster.addAgent(getSite(c));
  }
  Clock clock = warp.order.snapshot(c.active);
  TensorAccess access{getSite(c), stream, warp.order.getTime(), use};
  TensorArea area{(lanes == kWarpSize ? 3U : 1U) << address.lane / kBandLanes,
                  address.column, columns};
  TensorMemory &memory = TensorMemory::of(warp.cta);
  memory.access(access, clock, area);
  area.column += split;
  if (split != 0 && !c.failed())
    memory.access(access, clock, area);
  return c.failed() ? Place() : memory.getCell(address.lane, address.column);
}

/// The word at `cell`, or the low halves of that and the next.
static uint32_t readCells(const uint8_t *cell, bool isPacked) {
  uint32_t word = llvm::support::endian::read32le(cell);
  if (!isPacked)
    return word;
  return (word & 0xffff) | llvm::support::endian::read32le(cell + kCellBytes)
                               << 16;
}

/// The reverse, where `filler` is what the high halves get.
static void writeCells(uint8_t *cell, uint32_t word, bool isPacked,
                       uint32_t filler) {
  if (!isPacked)
    return llvm::support::endian::write32le(cell, word);
  llvm::support::endian::write32le(cell, (word & 0xffff) | filler << 16);
  llvm::support::endian::write32le(cell + kCellBytes,
                                   word >> 16 | filler << 16);
}

/// The garbage marks of four bytes.
static constexpr uint32_t kAllGarbage = 0x01010101;

static Action decodeLoad(Decoder &d) {
  if (d.has("red"))
    d.unsupported("loads that reduce are not emulated");
  Pattern pattern(d, "pack::16b");
  Operands registers = d.destinations(Type::B32, pattern.numRegisters);
  Operand address = d.address();
  pattern.takeSplit(d);
  pattern.tabulate();
  d.setTaint(Taint::Manual);
  return [=](Context &c) {
    Place place = pattern.access(c, address, TensorUse::Load);
    if (!place)
      return;
    TensorWarp &state = TensorMemory::of(c.warp);
    TensorMemory::getStores(c.warp).flush();
    const uint8_t *marks = &place.region->garbage[place.offset];
    c.setOrigin(c.pc);
    for (auto [result, offsets] : llvm::zip(registers, pattern.offsets)) {
      Lanes<uint32_t> values;
      LaneMask undefined = 0;
      for (unsigned t = 0; t < kWarpSize; ++t) {
        values[t] = readCells(place.getData() + offsets[t], pattern.isPacked);
        if (readCells(marks + offsets[t], pattern.isPacked) == kAllGarbage)
          undefined |= laneBit(t);
      }
      c.setUndefined(undefined);
      c.write(result, values);
      // The manual says that a use orders nothing else, but CuTe relies on it.
      if (result && !c.warp.device.options.strict)
        c.registers.states[result.index].tensorLoad = state.loads.time;
    }
  };
}

static Action decodeStore(Decoder &d) {
  auto pattern = std::make_shared<Pattern>(d, "unpack::16b");
  Operand address = d.address();
  pattern->takeSplit(d);
  Operands registers = d.sources(Type::B32, pattern->numRegisters);
  pattern->tabulate();
  return [=](Context &c) {
    struct Source {
      Lanes<uint32_t> values;
      LaneMask undefined;
    };
    std::vector<Source> sources;
    sources.reserve(registers.size());
    for (const Operand &source : registers)
      sources.push_back({c.read<uint32_t>(source), c.getUndefined(source)});
    Place place = pattern->access(c, address, TensorUse::Store);
    if (!place)
      return;
    TensorMemory::getStores(c.warp).add(
        [pattern, place, sources = std::move(sources)] {
          uint8_t *marks = &place.region->garbage[place.offset];
          for (auto [source, offsets] : llvm::zip(sources, pattern->offsets)) {
            for (unsigned t = 0; t < kWarpSize; ++t) {
              writeCells(place.getData() + offsets[t], source.values[t],
                         pattern->isPacked, kPoisonHalf);
              writeCells(marks + offsets[t],
                         hasLane(source.undefined, t) ? kAllGarbage : 0,
                         pattern->isPacked, kAllGarbage);
            }
          }
        });
  };
}

void addTensorLoadStoreInstructions(InstructionSet &set) {
  set.add("tcgen05.ld", decodeLoad);
  set.add("tcgen05.st", decodeStore);
}

} // namespace gpuc::emulator
