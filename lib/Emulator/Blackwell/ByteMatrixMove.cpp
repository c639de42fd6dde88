//===- ByteMatrixMove.cpp - ldmatrix and stmatrix of bytes ----------------===//

#include "InstructionSet.h"
#include "Instructions/MatrixMove.h"
#include "Instructions/Qualifiers.h"
#include "Padding.h"
#include "TensorMemory.h"

namespace gpuc::emulator {
namespace {

enum class ByteShape : uint8_t { M8N16, M16N16, M16N8 };

struct ByteMatrixMove {
  /// The row, and the element in it, of byte `j` of a lane's register `r`.
  std::pair<unsigned, unsigned> getElement(unsigned r, unsigned lane,
                                           unsigned j) const;
  MatrixRows locateRows(Context &c) const {
    return locateMatrixRows(c, space, address, registers.size());
  }
  void load(Context &c) const;
  void store(Context &c) const;

  ByteShape shape = ByteShape::M8N16;
  Space space = Space::Generic;
  unsigned bits = 8;
  Operand address;
  Operands registers;
};

} // namespace

std::pair<unsigned, unsigned>
ByteMatrixMove::getElement(unsigned r, unsigned lane, unsigned j) const {
  unsigned g = lane / 4;
  unsigned q = lane % 4;
  if (shape == ByteShape::M8N16)
    return {8 * r + g, 4 * q + j};
  if (shape == ByteShape::M16N16)
    return {16 * (r / 2) + 4 * q + j, g + 8 * (r % 2)};
  return {8 * r + 2 * q + j % 2, g + 8 * (j / 2)};
}

void ByteMatrixMove::load(Context &c) const {
  Clock scratch;
  Accessor reader =
      Accessor::forWarp(c.warp, c.pc, c.warp.order.getJointClock(scratch), 0);
  llvm::SmallVector<Chunk, kWarpSize> rows;
  for (Place place : locateRows(c)) {
    checkAccess(reader, place, kChunkBytes);
    rows.push_back(Chunk::unpack(place, bits));
  }
  if (rows.empty())
    return;
  c.setOrigin(c.pc);
  for (auto [r, result] : llvm::enumerate(registers)) {
    Lanes<uint32_t> values = {};
    LaneMask defined = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      for (unsigned j = 0; j < sizeof(uint32_t); ++j) {
        auto [row, element] = getElement(r, lane, j);
        values[lane] |= uint32_t{rows[row].elements[element]} << 8 * j;
        defined |= rows[row].garbage[element] == 0 ? laneBit(lane) : 0;
      }
    }
    c.setUndefined(~defined);
    c.write(result, values);
  }
}

void ByteMatrixMove::store(Context &c) const {
  std::array<Chunk, kWarpSize> rows;
  for (auto [r, source] : llvm::enumerate(registers)) {
    Lanes<uint32_t> values = c.read<uint32_t>(source);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      for (unsigned j = 0; j < sizeof(uint32_t); ++j) {
        auto [row, element] = getElement(r, lane, j);
        rows[row].elements[element] = values[lane] >> 8 * j;
        rows[row].garbage[element] = c.getUndefined(source) >> lane & 1;
      }
    }
  }
  Clock scratch;
  Accessor writer = Accessor::forWarp(
      c.warp, c.pc, c.warp.order.getJointClock(scratch), Access::Write);
  for (auto [place, row] : llvm::zip(locateRows(c), rows)) {
    emulator::store(writer, place, row.elements.data(), kChunkBytes);
    llvm::copy(row.garbage, &place.region->garbage[place.offset]);
  }
}

static Action decodeByteMatrixMove(Decoder &d) {
  d.requireArchitecture(100);
  d.requireSyncAligned();
  ByteMatrixMove move;
  bool loads = d.getName() == "ldmatrix";
  move.shape = loads ? d.requireOneOf<ByteShape>({{"m16n16", ByteShape::M16N16},
                                                  {"m8n16", ByteShape::M8N16}})
                     : d.requireOneOf<ByteShape>({{"m16n8", ByteShape::M16N8}});
  unsigned count =
      move.shape == ByteShape::M16N16
          ? d.requireOneOf<unsigned>({{"x1", 2}, {"x2", 4}})
          : d.requireOneOf<unsigned>({{"x1", 1}, {"x2", 2}, {"x4", 4}});
  if (move.shape != ByteShape::M8N16)
    d.require("trans");
  move.space = takeSharedSpace(d, /*mayBeRemote=*/false);
  move.bits = loads ? takePackedBits(d) : 8;
  if (move.bits == 8 && move.shape == ByteShape::M8N16)
    d.require("b8x16");
  else if (move.bits == 8)
    d.takeType(Type::B8);
  d.setTaint(Taint::Manual);
  if (loads) {
    move.registers = d.destinations(Type::B32, count);
    move.address = d.address();
    return [move](Context &c) { move.load(c); };
  }
  move.address = d.address();
  move.registers = d.sources(Type::B32, count);
  return [move](Context &c) { move.store(c); };
}

void addByteMatrixMoveInstructions(InstructionSet &set) {
  for (const char *name : {"ldmatrix", "stmatrix"})
    set.add(name, decodeByteMatrixMove,
            [](const Decoder &d) { return !d.has("m8n8"); });
}

} // namespace gpuc::emulator
