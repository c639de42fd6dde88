//===- MmaSync.cpp - mma.sync and movmatrix -------------------------------===//

#include "Instructions/MatrixFragment.h"

namespace gpuc::emulator {
namespace {

/// `.m8n8k4` on halves: four products, each on two quads of lanes 16 apart.
Action decodeQuadPairProduct(Decoder &d, ProductMode mode, Type resultType,
                             Type addendType, bool aByRows, bool bByRows) {
  // A lane's position among the eight of its product.
  auto getRank = [](unsigned lane) { return lane % 4 + lane / 16 * 4; };
  auto getProduct = [](unsigned lane) { return lane / 4 % 4; };
  auto multiplicand = [&](bool alongK) {
    return MatrixFragment(Type::F16, 4, [&](unsigned lane, unsigned element) {
      return getProduct(lane) * 32 +
             (alongK ? getRank(lane) * 4 + element
                     : (lane / 16 * 4 + element) * 4 + lane % 4);
    });
  };
  auto accumulator = [&](Type type) {
    return MatrixFragment(type, 8, [&](unsigned lane, unsigned element) {
      unsigned row = getRank(lane);
      unsigned column = element;
      if (type == Type::F32) {
        row = (row & 5) | (element & 2);
        column = (element & 5) | (lane & 2);
      }
      return getProduct(lane) * 64 + row * 8 + column;
    });
  };
  if (addendType == Type::F32 && resultType != Type::F32)
    d.unsupported("an .f32 addend needs an .f32 result");
  return decodeMatrixProduct(d, {8, 8, 4}, mode, accumulator(resultType),
                             multiplicand(aByRows), multiplicand(!bByRows),
                             accumulator(addendType), /*batch=*/4);
}

bool hasShape(Type type, MatrixShape shape) {
  if (type == Type::F64)
    return shape.m == 16 ? shape.k <= 16 : shape.k == 4;
  unsigned rowBits = shape.k * getBits(type);
  if (shape.m == 16)
    return rowBits == 128 || rowBits == 256;
  return isFloat(type) ? type == Type::F16 && shape.k == 4 : rowBits == 128;
}

/// Takes B's type, which may differ from A's in signedness or fp8 format.
Type takePartnerType(Decoder &d, Type a) {
  switch (a) {
  case Type::E4M3:
  case Type::E5M2:
    return d.takeType({Type::E4M3, Type::E5M2});
  case Type::U8:
  case Type::S8:
    return d.takeType({Type::U8, Type::S8});
  case Type::U4:
  case Type::S4:
    return d.takeType({Type::U4, Type::S4});
  default:
    return d.takeType({a});
  }
}

Action decodeMma(Decoder &d) {
  if (d.has("sp") || d.has("sp::ordered_metadata"))
    d.unsupported("sparse matrix products are not emulated");
  d.requireSyncAligned();
  auto shape = d.requireOneOf<MatrixShape>({{"m16n8k16", {16, 8, 16}},
                                            {"m16n8k4", {16, 8, 4}},
                                            {"m16n8k8", {16, 8, 8}},
                                            {"m16n8k32", {16, 8, 32}},
                                            {"m16n8k64", {16, 8, 64}},
                                            {"m16n8k128", {16, 8, 128}},
                                            {"m16n8k256", {16, 8, 256}},
                                            {"m8n8k4", {8, 8, 4}},
                                            {"m8n8k16", {8, 8, 16}},
                                            {"m8n8k32", {8, 8, 32}},
                                            {"m8n8k128", {8, 8, 128}}});
  bool aByRows = requireRowOrColumn(d);
  bool bByRows = requireRowOrColumn(d);
  Type result = d.takeType({Type::F32, Type::F16, Type::F64, Type::S32});
  Type a = d.takeType({Type::F16, Type::BF16, Type::TF32, Type::F64, Type::E4M3,
                       Type::E5M2, Type::U8, Type::S8, Type::U4, Type::S4,
                       Type::B1});
  Type b = takePartnerType(d, a);
  ProductMode mode(d, a);
  if (isFloat(a) && shape.k == 32 && d.take("kind::f8f6f4"))
    d.requireArchitecture(100, ".kind::f8f6f4");
  if (!hasShape(a, shape))
    d.unsupported("this shape does not take ." + getSpelling(a));
  checkAccumulates(d, a, result);
  if (d.failed())
    return {};
  if (a == Type::F16 && shape.m == 8)
    return decodeQuadPairProduct(
        d, mode, result, d.takeType({Type::F32, Type::F16}), aByRows, bByRows);
  if (!aByRows || bByRows)
    d.unsupported("this shape has only the layouts .row.col");
  MatrixFragment accumulator =
      MatrixFragment::accumulator(d.takeType({result}), shape);
  return decodeMatrixProduct(d, shape, mode, accumulator,
                             MatrixFragment::multiplicand(a, shape.m, shape.k),
                             MatrixFragment::multiplicand(b, shape.n, shape.k),
                             accumulator);
}

Action decodeMovmatrix(Decoder &d) {
  d.requireSyncAligned();
  d.require("m8n8");
  d.require("trans");
  d.takeType({Type::B16});
  d.setTaint(Taint::Manual);
  Operand result = d.destination(Type::B32);
  Operand source = d.source(Type::B32);
  return [=](Context &c) {
    Lanes<uint32_t> rows = c.read<uint32_t>(source);
    Lanes<uint32_t> columns;
    LaneMask garbage = c.getUndefined(source);
    LaneMask undefined = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      // The lanes that hold column `lane / 4` of two neighbouring rows.
      unsigned low = lane % 4 * 8 + lane / 8;
      unsigned high = low + 4;
      unsigned shift = lane / 4 % 2 * 16;
      columns[lane] = (rows[low] >> shift & 0xffff) | rows[high] >> shift << 16;
      if (hasLane(garbage, low) && hasLane(garbage, high))
        undefined |= laneBit(lane);
    }
    c.setUndefined(undefined);
    c.write(result, columns);
  };
}

} // namespace

void addMmaSyncInstructions(InstructionSet &set) {
  set.add("mma", decodeMma);
  set.add("movmatrix", decodeMovmatrix);
}

} // namespace gpuc::emulator
