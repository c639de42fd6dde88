//===- Product.cpp - The arithmetic of tcgen05.mma ------------------------===//

#include "Product.h"

#include "Numerics.h"
#include "TensorMemory.h"
#include "Vectorize.h"

namespace gpuc::emulator {

/// Columns are summed this many at a time.
static constexpr unsigned kStrip = 32;

/// `b` has `depth` rows of Product::kMaxColumns.
GPUC_VECTORIZE static void sumProducts(const float *a, const float *b,
                                       size_t depth, size_t columns,
                                       float *sums) {
  using Floats = float __attribute__((vector_size(32)));
  constexpr size_t kWidth = sizeof(Floats) / sizeof(float);
  for (size_t first = 0; first < columns; first += kStrip) {
    std::array<Floats, kStrip / kWidth> partial = {};
    for (size_t k = 0; k < depth; ++k) {
      for (size_t i = 0; i < partial.size(); ++i) {
        Floats row;
        std::memcpy(&row, b + k * Product::kMaxColumns + first + i * kWidth,
                    sizeof row);
        partial[i] += a[k] * row;
      }
    }
    std::memcpy(sums + first, partial.data(), sizeof partial);
  }
}

/// Two scales may each be beyond a float's range where their product is not.
GPUC_VECTORIZE static void addScaled(float *__restrict sums,
                                     const float *__restrict block,
                                     const float *__restrict scales,
                                     double scale, size_t columns) {
  for (size_t n = 0; n < columns; ++n)
    sums[n] = static_cast<float>(sums[n] + scale * scales[n] * block[n]);
}

GPUC_VECTORIZE static void addF32(uint32_t *__restrict cells,
                                  const float *__restrict sums, float weight,
                                  size_t columns) {
  for (size_t n = 0; n < columns; ++n)
    cells[n] = encodeF32(decodeF32(cells[n]) * weight + sums[n]);
}

unsigned Product::decode(const OperandRow &row,
                         const InstructionDescriptor::Multiplicand &operand,
                         float *values) const {
  unsigned depth = 0;
  if (operand.getElementBits() >= 8) {
    depth = decodeRow(row, operand.type, values);
  } else if (operand.type != Type::E2M1) {
    const float *table = byteValues(
        operand.type == Type::E2M3 ? FloatFormat::E2M3 : FloatFormat::E3M2);
    for (uint8_t byte : row.bytes)
      values[depth++] = table[byte];
  } else {
    const float *table = byteValues(FloatFormat::E2M1);
    for (uint8_t byte : row.bytes) {
      if (form.isDense4Bit())
        values[depth++] = table[byte];
      values[depth++] = table[byte >> (form.isDense4Bit() ? 4 : kE2M1Shift)];
    }
  }
  if (operand.isNegated)
    std::transform(values, values + depth, values, std::negate());
  return depth;
}

Product::Product(const MmaForm &form, const InstructionDescriptor &mma,
                 llvm::ArrayRef<ScaledRow> b)
    : form(form), mma(mma), columns(b.size()),
      scaleValues(byteValues(mma.scale == Type::UE8M0 ? FloatFormat::UE8M0
                                                      : FloatFormat::UE4M3)) {
  unsigned depth = 0;
  for (auto [n, column] : llvm::enumerate(b)) {
    std::array<float, kMaxDepth> values;
    depth = decode(column.elements, mma.b, values.data());
    for (unsigned k = 0; k < depth; ++k)
      elements[k][n] = values[k];
    for (unsigned block = 0; block < form.scalesPerRow; ++block)
      scales[block][n] = scaleValues[column.scales[block]];
    if (column.elements.hasGarbage)
      garbageColumns.push_back(n);
  }
  for (unsigned k = 0; k < depth; ++k)
    std::fill_n(elements[k].begin() + columns, -columns % kStrip, 0);
}

void Product::multiply(const ScaledRow &a, Row &sums) const {
  std::array<float, kMaxDepth> values;
  size_t depth = decode(a.elements, mma.a, values.data());
  if (form.scalesPerRow == 0)
    return sumProducts(values.data(), elements.front().data(), depth, columns,
                       sums.data());
  depth /= form.scalesPerRow;
  sums.fill(0);
  for (size_t block = 0; block < form.scalesPerRow; ++block) {
    Row partial;
    sumProducts(&values[block * depth], elements[block * depth].data(), depth,
                columns, partial.data());
    addScaled(sums.data(), partial.data(), scales[block].data(),
              scaleValues[a.scales[block]], columns);
  }
}

void Product::accumulate(const ScaledRow &a, Place d,
                         std::optional<float> weight) const {
  Row sums;
  multiply(a, sums);
  size_t bytes = size_t{columns} * kCellBytes;
  std::array<uint32_t, kMaxColumns> cells;
  if (weight)
    std::memcpy(cells.data(), d.getData(), bytes);
  else
    std::memset(cells.data(), 0, bytes);

  if (mma.result == Type::F32) {
    addF32(cells.data(), sums.data(), weight.value_or(0), columns);
  } else if (mma.result == Type::F16) {
    for (unsigned n = 0; n < columns; ++n)
      cells[n] = encodeF16(decodeF16(cells[n]) * weight.value_or(0) + sums[n]) |
                 kPoisonHalf << 16;
  } else {
    // The sum of one instruction's integer products is below 2^24.
    for (unsigned n = 0; n < columns; ++n) {
      int64_t total =
          static_cast<int32_t>(cells[n]) + static_cast<int64_t>(sums[n]);
      cells[n] = mma.saturates
                     ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX)
                     : total;
    }
  }
  std::memcpy(d.getData(), cells.data(), bytes);

  if (!weight || a.elements.hasGarbage)
    d.setGarbage(bytes, a.elements.hasGarbage);
  for (size_t n : garbageColumns)
    (d + n * kCellBytes).setGarbage(kCellBytes, true);
}

} // namespace gpuc::emulator
