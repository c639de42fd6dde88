//===- Copy.cpp - tcgen05.cp and tcgen05.shift ----------------------------===//

#include "Descriptors.h"
#include "InstructionSet.h"
#include "Padding.h"
#include "TensorMemory.h"

namespace gpuc::emulator {
namespace {

struct Copy {
  /// The row of the source that a lane receives, if it receives one.
  std::optional<unsigned> getRow(unsigned lane) const;
  void perform(const Accessor &reader, const SharedMatrix &source,
               TensorMemory &memory, unsigned column) const;
  void issue(TensorIssue &issue) const;

  unsigned rows = kTensorLanes;
  unsigned rowBytes = kMmaRowBytes;
  /// `.warpx2::01_23`, where neighbouring quarters get the same rows.
  bool pairsNeighbours = false;
  unsigned bits = 8;
  Operand address;
  Operand descriptor;
};

} // namespace

std::optional<unsigned> Copy::getRow(unsigned lane) const {
  unsigned quarter = lane / kWarpSize;
  if (rows == kQuarters)
    return lane % kWarpSize == 0 ? std::optional(quarter) : std::nullopt;
  if (pairsNeighbours)
    return quarter / 2 * kWarpSize + lane % kWarpSize;
  return lane % rows;
}

void Copy::perform(const Accessor &reader, const SharedMatrix &source,
                   TensorMemory &memory, unsigned column) const {
  for (unsigned lane = 0; lane < kTensorLanes; ++lane) {
    std::optional<unsigned> row = getRow(lane);
    for (unsigned byte = 0; row && byte < rowBytes; byte += kChunkBytes) {
      Place from = source.readChunk(reader, memory.cta, *row, byte);
      if (!from)
        return;
      Chunk chunk = Chunk::unpack(from, bits);
      Place to = memory.getCell(lane, column) + byte;
      llvm::transform(chunk.elements, to.getData(), [&](uint8_t element) {
        return element << (bits == 4 ? kE2M1Shift : 0);
      });
      llvm::copy(chunk.garbage, &to.region->garbage[to.offset]);
    }
  }
}

void Copy::issue(TensorIssue &issue) const {
  TensorMemoryAddress target = issue.readAddress(address);
  SharedMatrix source = readSharedDescriptor(issue, descriptor);
  if (target.lane != 0)
    issue.fail("a copy cannot begin at lane " + llvm::Twine(target.lane));
  bool isRefresh = rows == kQuarters;
  issue.access(isRefresh ? TensorUse::Refresh : TensorUse::Copy, target,
               {isRefresh ? TensorArea::kEvenBands : TensorArea::kAllBands,
                target.column, rowBytes / kCellBytes});
  issue.context.warp.device.noteModes(
      issue.context.instruction,
      static_cast<uint32_t>(source.swizzle) << 3 | source.baseOffset,
      [&] { return "source=" + source.describeModes(); });
  issue.defer([this, source, target, group = issue.group](auto &reader) {
    for (TensorMemory *memory : group)
      perform(reader, source, *memory, target.column);
  });
}

static Action decodeCopy(Decoder &d) {
  Copy copy;
  unsigned groupSize = takeGroupSize(d);
  std::tie(copy.rows, copy.rowBytes) =
      d.requireOneOf<std::pair<unsigned, unsigned>>({{"128x256b", {128, 32}},
                                                     {"128x128b", {128, 16}},
                                                     {"64x128b", {64, 16}},
                                                     {"32x128b", {32, 16}},
                                                     {"4x256b", {4, 32}}});
  if (copy.rows == 2 * kWarpSize)
    copy.pairsNeighbours = d.requireOneOf<bool>(
        {{"warpx2::02_13", false}, {"warpx2::01_23", true}});
  else if (copy.rows == kWarpSize)
    d.require("warpx4");
  copy.bits = takePackedBits(d);
  copy.address = d.address();
  copy.descriptor = d.source(Type::B64);
  return [=](Context &c) {
    TensorIssue::forEachLane(c, groupSize,
                             [&](TensorIssue &issue) { copy.issue(issue); });
  };
}

/// In every quarter, each lane but the last takes 32 bytes from the next.
static void shift(TensorIssue &issue, const Operand &address) {
  TensorMemoryAddress target = issue.readAddress(address);
  if (target.lane % kWarpSize != 0 || target.lane >= kTensorLanes)
    issue.fail("a shift cannot begin at lane " + llvm::Twine(target.lane));
  issue.access(TensorUse::Shift, target,
               {.column = target.column, .columns = kMmaRowBytes / kCellBytes});
  issue.defer([target, group = issue.group](const Accessor &accessor) {
    for (TensorMemory *memory : group)
      for (unsigned lane = 0; lane < kTensorLanes; ++lane)
        if ((lane + 1) % kWarpSize != 0)
          transfer(accessor, memory->getCell(lane + 1, target.column),
                   memory->getCell(lane, target.column), kMmaRowBytes);
  });
}

static Action decodeShift(Decoder &d) {
  unsigned groupSize = takeGroupSize(d);
  d.require("down");
  Operand address = d.address();
  return [=](Context &c) {
    TensorIssue::forEachLane(
        c, groupSize, [&](TensorIssue &issue) { shift(issue, address); });
  };
}

void addTensorMoveInstructions(InstructionSet &set) {
  set.add("tcgen05.cp", decodeCopy);
  set.add("tcgen05.shift", decodeShift);
}

} // namespace gpuc::emulator
