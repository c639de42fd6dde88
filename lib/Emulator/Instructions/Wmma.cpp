//===- Wmma.cpp - wmma.load, wmma.mma and wmma.store ----------------------===//
//
// The manual leaves the contents of these fragments open. Here they are tiled
// as those of `mma.sync` are, whichever layout they were loaded from.
//
//===----------------------------------------------------------------------===//

#include "Instructions/MatrixFragment.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"

namespace gpuc::emulator {
namespace {

enum class Role : uint8_t { A, B, Accumulator };

MatrixShape requireShape(Decoder &d) {
  return d.requireOneOf<MatrixShape>({{"m16n16k16", {16, 16, 16}},
                                      {"m8n32k16", {8, 32, 16}},
                                      {"m32n8k16", {32, 8, 16}},
                                      {"m16n16k8", {16, 16, 8}},
                                      {"m8n8k4", {8, 8, 4}},
                                      {"m8n8k32", {8, 8, 32}},
                                      {"m8n8k128", {8, 8, 128}}});
}

Type takeMultiplicandType(Decoder &d, MatrixShape shape) {
  switch (shape.k) {
  case 4:
    return d.takeType({Type::F64});
  case 8:
    return d.takeType({Type::TF32});
  case 16:
    return d.takeType({Type::F16, Type::BF16, Type::S8, Type::U8});
  case 32:
    return d.takeType({Type::S4, Type::U4});
  default:
    return d.takeType({Type::B1});
  }
}

Type takeAccumulatorType(Decoder &d, MatrixShape shape) {
  switch (shape.k) {
  case 4:
    return d.takeType({Type::F64});
  case 8:
    return d.takeType({Type::F32});
  case 16:
    return d.takeType({Type::F32, Type::F16, Type::S32});
  default:
    return d.takeType({Type::S32});
  }
}

MatrixFragment getMultiplicand(Type type, unsigned rows, unsigned k) {
  // Halves fill eight registers in every shape.
  return MatrixFragment::multiplicand(type, rows, k,
                                      type == Type::F16 ? 32 / rows : 1);
}

/// Takes the layout of A or B; sub-byte elements must run along K.
bool requireAlongK(Decoder &d, Role role, MatrixShape shape) {
  bool alongK = requireRowOrColumn(d) == (role == Role::A);
  if (!alongK && shape.k > 16)
    d.unsupported("sub-byte types need a row-major A and a column-major B");
  return alongK;
}

Action decodeProduct(Decoder &d) {
  d.requireSyncAligned();
  MatrixShape shape = requireShape(d);
  requireAlongK(d, Role::A, shape);
  requireAlongK(d, Role::B, shape);
  bool impliesHalves = shape.k == 16 && !d.peekType(2);
  Type result = takeAccumulatorType(d, shape);
  Type type = impliesHalves ? Type::F16 : takeMultiplicandType(d, shape);
  Type addend = impliesHalves ? d.takeType({Type::F32, Type::F16}) : result;
  if (!impliesHalves) {
    d.takeType({type});
    d.takeType({addend});
  }
  checkAccumulates(d, type, result);
  if (d.failed())
    return {};
  return decodeMatrixProduct(d, shape, ProductMode(d, type),
                             MatrixFragment::accumulator(result, shape),
                             getMultiplicand(type, shape.m, shape.k),
                             getMultiplicand(type, shape.n, shape.k),
                             MatrixFragment::accumulator(addend, shape));
}

/// A fragment's matrix in memory, as lines that are a stride apart.
struct Transfer {
  MatrixFragment fragment;
  unsigned rows;
  unsigned columns;
  /// Whether a line is one of the fragment's rows.
  bool byRows;
  Space space;
  Operand address;
  Operand stride;

  unsigned getLineLength() const { return byRows ? columns : rows; }
  unsigned getLineBytes() const {
    return getLineLength() * getBits(fragment.type) / 8;
  }

  /// Empty after an error.
  llvm::SmallVector<Place, 32> locateLines(Context &c, Intent intent) const {
    Lanes<uint64_t> bases = c.readAddress(address);
    uint64_t elements = stride ? c.readUniform(stride, "a stride") & 0xffffffff
                               : getLineLength();
    if (!llvm::all_equal(bases))
      c.fail(ErrorKind::Access, "all lanes must give the same address");
    if (elements * getBits(fragment.type) % 8 != 0)
      c.fail(ErrorKind::Access, "the stride is not a whole number of bytes");
    // The manual asks for the fragment's size, but CUDA allows 16 bytes.
    unsigned alignment =
        std::min(16U, fragment.numRegisters * fragment.elementsPerRegister *
                          getBits(fragment.type) / 8);
    llvm::SmallVector<Place, 32> lines;
    for (unsigned line = 0; line < (byRows ? rows : columns); ++line)
      if (!c.failed())
        lines.push_back(
            locate(getSite(c), space,
                   bases[0] + line * elements * getBits(fragment.type) / 8,
                   getLineBytes(), alignment, intent));
    if (c.failed())
      lines.clear();
    return lines;
  }

  /// The line of an element, and the bit in it at which the element starts.
  std::pair<unsigned, unsigned> find(unsigned lane, unsigned number,
                                     unsigned part) const {
    unsigned index =
        fragment.getIndex(lane, number * fragment.elementsPerRegister + part);
    unsigned row = index / columns;
    unsigned column = index % columns;
    return {byRows ? row : column,
            (byRows ? column : row) * getBits(fragment.type)};
  }

  void load(Context &c) const {
    auto lines = locateLines(c, Intent::Read);
    if (lines.empty())
      return;
    Clock scratch;
    Accessor reader =
        Accessor::forWarp(c.warp, c.pc, c.warp.order.getJointClock(scratch), 0);
    for (Place line : lines)
      checkAccess(reader, line, getLineBytes());
    unsigned width = getBits(fragment.type);
    unsigned bytes = (width + 7) / 8;
    c.setOrigin(c.pc);
    for (auto [number, operand] : llvm::enumerate(fragment.registers)) {
      Lanes<uint64_t> values{};
      LaneMask undefined = kAllLanes;
      for (unsigned part = 0; part < fragment.elementsPerRegister; ++part)
        for (unsigned lane = 0; lane < kWarpSize; ++lane) {
          auto [line, bit] = find(lane, number, part);
          Place place = lines[line] + bit / 8;
          uint64_t bits = 0;
          std::memcpy(&bits, place.getData(), bytes);
          values[lane] |= (bits >> bit % 8 & lowBits(width)) << part * width;
          undefined &= place.isGarbage(bytes) ? kAllLanes : ~laneBit(lane);
        }
      c.setUndefined(undefined);
      c.write(operand, values);
    }
  }

  void store(Context &c) const {
    auto lines = locateLines(c, Intent::Write);
    if (lines.empty())
      return;
    Clock scratch;
    Accessor writer = Accessor::forWarp(
        c.warp, c.pc, c.warp.order.getJointClock(scratch), Access::Write);
    unsigned width = getBits(fragment.type);
    for (auto [number, operand] : llvm::enumerate(fragment.registers)) {
      if (lines.front().region->garbage.empty() &&
          c.warp.device.options.checkRaces)
        c.checkDefined(operand, "data for global memory");
      Lanes<uint64_t> values = c.read<uint64_t>(operand);
      for (unsigned part = 0; part < fragment.elementsPerRegister; ++part)
        for (unsigned lane = 0; lane < kWarpSize && !c.failed(); ++lane) {
          auto [line, bit] = find(lane, number, part);
          Place place = lines[line] + bit / 8;
          uint64_t bits = values[lane] >> part * width;
          emulator::store(writer, place, &bits, width / 8);
          place.setGarbage(width / 8, hasLane(c.getUndefined(operand), lane));
        }
    }
  }
};

Transfer takeTransfer(Decoder &d, Role role) {
  d.requireSyncAligned();
  d.setTaint(Taint::Manual);
  MatrixShape shape = requireShape(d);
  Space space = takeSpace(d);
  if (space != Space::Generic && space != Space::Global &&
      space != Space::Shared)
    d.unsupported("the matrix must be in global or shared memory");
  if (role == Role::Accumulator)
    return {MatrixFragment::accumulator(takeAccumulatorType(d, shape), shape),
            shape.m, shape.n, requireRowOrColumn(d), space};
  unsigned rows = role == Role::A ? shape.m : shape.n;
  return {getMultiplicand(takeMultiplicandType(d, shape), rows, shape.k), rows,
          shape.k, requireAlongK(d, role, shape), space};
}

Operand takeStride(Decoder &d) {
  return d.getNumOperands() != 0 ? d.source(Type::U32) : Operand();
}

Action decodeLoad(Decoder &d) {
  Transfer transfer = takeTransfer(
      d, d.requireOneOf<Role>(
             {{"a", Role::A}, {"b", Role::B}, {"c", Role::Accumulator}}));
  transfer.fragment.takeDestinations(d);
  transfer.address = d.address();
  transfer.stride = takeStride(d);
  return [transfer](Context &c) { transfer.load(c); };
}

Action decodeStore(Decoder &d) {
  d.require("d");
  Transfer transfer = takeTransfer(d, Role::Accumulator);
  transfer.address = d.address();
  transfer.fragment.takeSources(d);
  transfer.stride = takeStride(d);
  return [transfer](Context &c) { transfer.store(c); };
}

} // namespace

void addWmmaInstructions(InstructionSet &set) {
  set.add("wmma.load", decodeLoad);
  set.add("wmma.mma", decodeProduct);
  set.add("wmma.store", decodeStore);
}

} // namespace gpuc::emulator
