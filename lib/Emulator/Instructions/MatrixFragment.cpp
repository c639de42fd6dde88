//===- MatrixFragment.cpp - Matrices in a warp's registers ----------------===//

#include "Instructions/MatrixFragment.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLExtras.h"

namespace gpuc::emulator {

static unsigned getElementsPerRegister(Type type) {
  return type == Type::F64 ? 1 : 32 / getBits(type);
}

static Type getRegisterType(Type type) {
  return type == Type::F64 || type == Type::F32 ? type : Type::B32;
}

MatrixFragment::MatrixFragment(
    Type type, unsigned elementsPerLane,
    llvm::function_ref<unsigned(unsigned, unsigned)> locate)
    : type(type), elementsPerRegister(getElementsPerRegister(type)),
      numRegisters(elementsPerLane / elementsPerRegister) {
  for (unsigned element = 0; element < elementsPerLane; ++element)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      indices.push_back(locate(lane, element));
}

MatrixFragment MatrixFragment::tiled(Type type, unsigned rows, unsigned columns,
                                     unsigned run, unsigned copies) {
  unsigned distinct = rows * columns / kWarpSize;
  return {type, distinct * copies, [&](unsigned lane, unsigned element) {
            unsigned tile = element % distinct / run;
            unsigned row = tile % (rows / 8) * 8 + lane / 4;
            unsigned group = tile / (rows / 8) * 4 + lane % 4;
            return row * columns + group * run + element % run;
          }};
}

MatrixFragment MatrixFragment::multiplicand(Type type, unsigned rows,
                                            unsigned columns, unsigned copies) {
  return tiled(type, rows, columns, getElementsPerRegister(type), copies);
}

MatrixFragment MatrixFragment::accumulator(Type type, MatrixShape shape) {
  return tiled(type, shape.m, shape.n, /*run=*/2);
}

void MatrixFragment::takeSources(Decoder &d) {
  registers = d.sources(getRegisterType(type), numRegisters);
}

void MatrixFragment::takeDestinations(Decoder &d) {
  registers = d.destinations(getRegisterType(type), numRegisters);
}

static bool accumulatesInto(Type a, Type sum) {
  if (!isFloat(a))
    return sum == Type::S32;
  if (a == Type::F64)
    return sum == Type::F64;
  return sum == Type::F32 ||
         (sum == Type::F16 && a != Type::BF16 && a != Type::TF32);
}

void checkAccumulates(Decoder &d, Type a, Type sum) {
  if (!accumulatesInto(a, sum))
    d.unsupported("." + getSpelling(a) + " cannot accumulate into ." +
                  getSpelling(sum));
}

ProductMode::ProductMode(Decoder &d, Type a) {
  if (a == Type::F64) {
    rounding = takeRounding(d).value_or(Rounding::NearestEven);
  } else if (a == Type::B1) {
    countsDifferences = d.requireOneOf<bool>({{"and", false}, {"xor", true}});
    d.require("popc");
  } else if (!isFloat(a)) {
    saturates = d.take("satfinite");
  }
}

namespace {

/// A double holds every element exactly, and every sum of integer products.
using Matrix = llvm::SmallVector<double, 256>;

Matrix gather(Context &c, const MatrixFragment &fragment) {
  Matrix matrix(fragment.indices.size());
  unsigned width = getBits(fragment.type);
  bool sign = isSigned(fragment.type);
  bool floating = isFloat(fragment.type);
  FloatFormat format = getElements(fragment.type).format;
  const uint16_t *index = fragment.indices.data();
  for (const Operand &operand : fragment.registers) {
    Lanes<uint64_t> values = c.read<uint64_t>(operand);
    for (unsigned part = 0; part < fragment.elementsPerRegister; ++part)
      for (uint64_t value : values) {
        value >>= part * width;
        matrix[*index++] =
            floating ? decodeFloat(format, value)
                     : static_cast<double>(extend(value, width, sign));
      }
  }
  return matrix;
}

/// Which runs of `group` consecutive elements contain garbage.
llvm::BitVector findGarbage(const Context &c, const MatrixFragment &fragment,
                            unsigned group) {
  llvm::BitVector garbage(fragment.indices.size() / group);
  for (auto [number, operand] : llvm::enumerate(fragment.registers))
    for (unsigned lane : lanesOf(c.getUndefined(operand)))
      for (unsigned part = 0; part < fragment.elementsPerRegister; ++part)
        garbage.set(fragment.getIndex(
                        lane, number * fragment.elementsPerRegister + part) /
                    group);
  return garbage;
}

struct MatrixProduct {
  MatrixShape shape;
  unsigned batch;
  ProductMode mode;
  MatrixFragment result, a, b, addend;

  void operator()(Context &c) const {
    Matrix x = gather(c, a);
    Matrix y = gather(c, b);
    Matrix sums = gather(c, addend);
    for (unsigned row = 0; row < batch * shape.m; ++row)
      for (unsigned column = 0; column < shape.n; ++column) {
        double &sum = sums[row * shape.n + column];
        sum = dot(&x[row * shape.k], &y[getRowOfB(row, column) * shape.k], sum);
      }
    scatter(c, sums, findResultGarbage(c));
  }

  unsigned getRowOfB(unsigned row, unsigned column) const {
    return row / shape.m * shape.n + column;
  }

  double dot(const double *x, const double *y, double sum) const {
    if (a.type == Type::F64) {
      auto bits = std::bit_cast<uint64_t>(sum);
      for (unsigned i = 0; i < shape.k; ++i)
        bits = fmaFloat(FloatFormat::F64, std::bit_cast<uint64_t>(x[i]),
                        std::bit_cast<uint64_t>(y[i]), bits, mode.rounding);
      return std::bit_cast<double>(bits);
    }
    for (unsigned i = 0; i < shape.k; ++i)
      sum += mode.countsDifferences ? (x[i] != y[i] ? 1 : 0) : x[i] * y[i];
    return sum;
  }

  /// Garbage spoils the row or column that it is multiplied into. Integer
  /// garbage is harmless against a zero, so it is not followed.
  llvm::BitVector findResultGarbage(const Context &c) const {
    llvm::BitVector garbage = findGarbage(c, addend, 1);
    llvm::BitVector rows = findGarbage(c, a, shape.k);
    llvm::BitVector columns = findGarbage(c, b, shape.k);
    if (isFloat(a.type) && (rows.any() || columns.any()))
      for (unsigned row = 0; row < batch * shape.m; ++row)
        for (unsigned column = 0; column < shape.n; ++column)
          if (rows[row] || columns[getRowOfB(row, column)])
            garbage.set(row * shape.n + column);
    return garbage;
  }

  uint64_t encode(double sum) const {
    switch (result.type) {
    case Type::F64:
      return std::bit_cast<uint64_t>(sum);
    case Type::F32:
      return encodeF32(static_cast<float>(sum));
    case Type::F16:
      return encodeFloat(FloatFormat::F16, sum);
    default:
      auto integer = static_cast<int64_t>(sum);
      return mode.saturates ? clampInteger(integer, 32, true) : integer;
    }
  }

  void scatter(Context &c, const Matrix &sums,
               const llvm::BitVector &garbage) const {
    unsigned width = getBits(result.type);
    const uint16_t *index = result.indices.data();
    for (const Operand &operand : result.registers) {
      Lanes<uint64_t> values{};
      LaneMask undefined = kAllLanes;
      for (unsigned part = 0; part < result.elementsPerRegister; ++part)
        for (unsigned lane = 0; lane < kWarpSize; ++lane, ++index) {
          values[lane] |= encode(sums[*index]) << part * width;
          undefined &= garbage[*index] ? kAllLanes : ~laneBit(lane);
        }
      c.setUndefined(undefined);
      c.write(operand, values);
    }
  }
};

} // namespace

Action decodeMatrixProduct(Decoder &d, MatrixShape shape, ProductMode mode,
                           MatrixFragment result, MatrixFragment a,
                           MatrixFragment b, MatrixFragment c, unsigned batch) {
  d.setTaint(Taint::Manual);
  result.takeDestinations(d);
  a.takeSources(d);
  b.takeSources(d);
  c.takeSources(d);
  return MatrixProduct{
      shape,        batch,        mode,        std::move(result),
      std::move(a), std::move(b), std::move(c)};
}

} // namespace gpuc::emulator
