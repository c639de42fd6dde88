//===- Manual.h - The PTX manual's formulas, spelled out --------*- C++ -*-===//
//
// The plans are judged by these, which use none of the layout algebra.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TEST_UNIT_TARGET_MANUAL_H
#define GPUC_TEST_UNIT_TARGET_MANUAL_H

#include "../Layout/Enumeration.h"
#include "gpuc/Target/SharedLayouts.h"

namespace gpuc {

/// Where the hardware puts the byte `address` under a swizzle of `span` bytes.
inline int64_t swizzled(int64_t address, int64_t span) {
  return span ? address ^ (((address >> 7) & (span / 16 - 1)) << 4) : address;
}

/// The byte at which a shared layout puts an element.
inline int64_t byteOf(const Layout &shared, llvm::ArrayRef<int64_t> point,
                      unsigned bits) {
  llvm::SmallVector<std::pair<Input, int64_t>, 5> indices;
  for (auto [dim, index] : llvm::enumerate(point))
    indices.emplace_back(Input::dim(dim), index);
  return shared.apply(indices).value()[0] * bits / 8;
}

/// The (row, column) of element `i` of a thread's accumulator fragment.
inline Coordinates accumulatorElement(int64_t i, int64_t lane, int64_t warp) {
  return {16 * (warp % 4) + lane / 4 + 8 * (i / 2 % 2),
          8 * (i / 4) + 2 * (lane % 4) + i % 2};
}

/// The (row, k) of element `i` of a thread's A fragment.
inline Coordinates operandAElement(int64_t i, int64_t lane, int64_t warp,
                                   unsigned bits) {
  int64_t packed = 32 / bits, reg = i / packed;
  return {16 * (warp % 4) + lane / 4 + 8 * (reg % 2),
          packed * (lane % 4) + i % packed + 4 * packed * (reg / 2)};
}

/// The byte that `wgmma` reads for element (x, k), where x is m or n.
inline int64_t operandAddress(uint64_t descriptor, bool mnMajor, int64_t x,
                              int64_t k, unsigned bits) {
  int64_t start = (descriptor & 0x3FFF) << 4;
  int64_t lbo = (descriptor >> 16 & 0x3FFF) << 4;
  int64_t sbo = (descriptor >> 32 & 0x3FFF) << 4;
  int64_t span = std::array{0, 128, 64, 32}[descriptor >> 62];
  int64_t e = bits / 8, offset = 0;
  if (!mnMajor && !span)
    offset = x % 8 * 16 + x / 8 * sbo + k * e % 16 + k * e / 16 * lbo;
  else if (!mnMajor)
    offset = x % 8 * span + x / 8 * sbo + k * e;
  else if (!span)
    offset = x * e % 16 + x * e / 16 * sbo + k % 8 * 16 + k / 8 * lbo;
  else
    offset = x * e % span + x * e / span * lbo + k % 8 * span + k / 8 * sbo;
  return swizzled(start + offset, span);
}

} // namespace gpuc

#endif // GPUC_TEST_UNIT_TARGET_MANUAL_H
