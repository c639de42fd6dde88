//===- MatrixMove.cpp - ldmatrix and stmatrix -----------------------------===//
//
// Lane 8i + p gives the address of row p of the 8x8 matrix i, which is held in
// register i: lane 4g + q has elements 2q and 2q + 1 of row g, or of column g
// under `.trans`.
//
//===----------------------------------------------------------------------===//

#include "Instructions/MatrixMove.h"

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"

namespace gpuc::emulator {
namespace {

constexpr unsigned kRows = 8;
constexpr unsigned kRowBytes = 16;

struct MatrixMove {
  /// The row and column of the `half`th element of a lane's register.
  std::pair<unsigned, unsigned> getElement(unsigned lane, unsigned half) const {
    unsigned g = lane / 4;
    unsigned other = lane % 4 * 2 + half;
    return transposes ? std::pair(other, g) : std::pair(g, other);
  }
  void load(Context &c) const;
  void store(Context &c) const;

  Space space = Space::Generic;
  bool transposes = false;
  Operand address;
  Operands registers;
};

void MatrixMove::load(Context &c) const {
  MatrixRows rows = locateMatrixRows(c, space, address, registers.size());
  if (rows.empty())
    return;
  Clock scratch;
  Accessor reader =
      Accessor::forWarp(c.warp, c.pc, c.warp.order.getJointClock(scratch), 0);
  c.setOrigin(c.pc);
  for (auto [matrix, result] : llvm::enumerate(registers)) {
    const Place *own = &rows[matrix * kRows];
    std::array<std::array<uint16_t, kRows>, kRows> elements;
    bool hasGarbage = false;
    for (unsigned row = 0; row < kRows; ++row) {
      emulator::load(reader, own[row], elements[row].data(), kRowBytes);
      hasGarbage |= own[row].hasGarbage(kRowBytes);
    }

    Lanes<uint32_t> values = {};
    LaneMask undefined = hasGarbage ? kAllLanes : 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      for (unsigned half : {0, 1}) {
        auto [row, column] = getElement(lane, half);
        values[lane] |= uint32_t{elements[row][column]} << 16 * half;
        if (hasGarbage && !(own[row] + 2 * column).isGarbage(2))
          undefined &= ~laneBit(lane);
      }
    }
    c.setUndefined(undefined);
    c.write(result, values);
  }
}

void MatrixMove::store(Context &c) const {
  MatrixRows rows = locateMatrixRows(c, space, address, registers.size());
  if (rows.empty())
    return;
  Clock scratch;
  Accessor writer = Accessor::forWarp(
      c.warp, c.pc, c.warp.order.getJointClock(scratch), Access::Write);
  for (auto [matrix, source] : llvm::enumerate(registers)) {
    const Place *own = &rows[matrix * kRows];
    Lanes<uint32_t> values = c.read<uint32_t>(source);
    std::array<std::array<uint16_t, kRows>, kRows> elements;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      for (unsigned half : {0, 1}) {
        auto [row, column] = getElement(lane, half);
        elements[row][column] = values[lane] >> 16 * half;
      }
    }
    for (unsigned row = 0; row < kRows; ++row)
      emulator::store(writer, own[row], elements[row].data(), kRowBytes);

    for (unsigned lane : lanesOf(c.getUndefined(source))) {
      for (unsigned half : {0, 1}) {
        auto [row, column] = getElement(lane, half);
        (own[row] + 2 * column).setGarbage(2, true);
      }
    }
  }
}

} // namespace

MatrixRows locateMatrixRows(Context &c, Space space, const Operand &address,
                            unsigned numRegisters) {
  c.checkWholeWarp();
  LaneMask giving = kAllLanes >> (kWarpSize - kRows * numRegisters);
  Lanes<uint64_t> addresses =
      Context(c.warp, c.registers, c.instruction, c.pc, giving)
          .readAddress(address);
  MatrixRows rows;
  for (unsigned lane : lanesOf(giving))
    if (!c.failed())
      rows.push_back(locateShared(getSite(c, lane), space, addresses[lane],
                                  kRowBytes, kRowBytes, /*mayBeRemote=*/false));
  if (c.failed())
    rows.clear();
  return rows;
}

static Action decodeMatrixMove(Decoder &d) {
  MatrixMove move;
  d.requireSyncAligned();
  d.require("m8n8");
  unsigned count = d.requireOneOf<unsigned>({{"x1", 1}, {"x2", 2}, {"x4", 4}});
  move.transposes = d.take("trans");
  move.space = takeSharedSpace(d, /*mayBeRemote=*/false);
  d.takeType(Type::B16);
  d.setTaint(Taint::Manual);
  if (d.getName() == "ldmatrix") {
    move.registers = d.destinations(Type::B32, count);
    move.address = d.address();
    return [move](Context &c) { move.load(c); };
  }
  d.requireArchitecture(90);
  move.address = d.address();
  move.registers = d.sources(Type::B32, count);
  return [move](Context &c) { move.store(c); };
}

void addMatrixMoveInstructions(InstructionSet &set) {
  set.add("ldmatrix", decodeMatrixMove);
  set.add("stmatrix", decodeMatrixMove);
}

} // namespace gpuc::emulator
