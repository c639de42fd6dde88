//===- Product.h - The arithmetic of tcgen05.mma ----------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_BLACKWELL_PRODUCT_H
#define GPUC_LIB_EMULATOR_BLACKWELL_PRODUCT_H

#include "Descriptors.h"

namespace gpuc::emulator {

/// A row of A or a column of B. A padded element has a byte, laid out as in
/// tensor memory.
struct ScaledRow {
  static constexpr unsigned kMaxScales = 4;

  OperandRow elements;
  std::array<uint8_t, kMaxScales> scales;
};

/// Multiplies rows of A, one at a time, with one CTA's part of B.
class Product {
public:
  static constexpr unsigned kMaxColumns = 256;

  Product(const MmaForm &form, const InstructionDescriptor &mma,
          llvm::ArrayRef<ScaledRow> b);

  /// Sets the cells from `d` on to `a * B + weight * d`. Without a weight, what
  /// they held is not read.
  void accumulate(const ScaledRow &a, Place d,
                  std::optional<float> weight) const;

private:
  static constexpr unsigned kMaxDepth = 2 * kMmaRowBytes;
  using Row = std::array<float, kMaxColumns>;

  /// Returns the depth.
  unsigned decode(const OperandRow &row,
                  const InstructionDescriptor::Multiplicand &operand,
                  float *values) const;
  void multiply(const ScaledRow &a, Row &sums) const;

  const MmaForm &form;
  const InstructionDescriptor &mma;
  const unsigned columns;
  const float *scaleValues;
  /// By k, and by block of k.
  alignas(32) std::array<Row, kMaxDepth> elements;
  std::array<Row, ScaledRow::kMaxScales> scales;
  llvm::SmallVector<unsigned> garbageColumns;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_BLACKWELL_PRODUCT_H
