//===- WarpgroupProduct.cpp - The arithmetic of wgmma ---------------------===//

#include "Instructions/WarpgroupProduct.h"

#include "Numerics.h"
#include "Vectorize.h"

#include <cmath>
#include <cstring>

namespace gpuc::emulator {

using Factors = WarpgroupProduct::Factors;
using Tile = WarpgroupProduct::Tile;

GPUC_VECTORIZE static void multiply(const Factors &factors, unsigned tile,
                                    Tile &sums) {
  using Floats = float __attribute__((vector_size(32)));
  constexpr unsigned kVectors = sizeof(Lanes<float>) / sizeof(Floats);
  for (unsigned column = 0; column < 2; ++column) {
    Floats partial[2][kVectors] = {};
    for (unsigned k = 0; k < factors.depth; ++k) {
      const std::array<float, 4> &q = factors.b[tile][column][k];
      Floats b = {q[0], q[1], q[2], q[3], q[0], q[1], q[2], q[3]};
#pragma GCC unroll 8
      for (unsigned i = 0; i < 2 * kVectors; ++i) {
        Floats a;
        std::memcpy(&a, &factors.a[k][i / kVectors][i % kVectors * 8],
                    sizeof a);
        partial[i / kVectors][i % kVectors] += a * b;
      }
    }
    for (unsigned half = 0; half < 2; ++half)
      std::memcpy(sums[2 * half + column].data(), partial[half],
                  sizeof partial[half]);
  }
}

GPUC_VECTORIZE static void addF32(Lanes<uint32_t> &__restrict row,
                                  const Lanes<float> &__restrict sums,
                                  LaneMask keeps) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    row[lane] = encodeF32(
        decodeF32(hasLane(keeps, lane) ? row[lane] : 0x80000000) + sums[lane]);
}

/// Hopper's sum of fp8 products: they and the accumulator are aligned to the
/// greatest exponent among them, and each is cut to the 14 bits from there
/// down. So is the result. `element` is an index into a Tile.
GPUC_VECTORIZE static void addShort(Lanes<uint32_t> &__restrict row,
                                    const Factors &__restrict factors,
                                    unsigned tile, unsigned element,
                                    LaneMask keeps) {
  constexpr uint32_t kFractionBits = 23;
  constexpr uint32_t kDroppedBits = 10;
  constexpr uint32_t kExponentMask = 0xffU << kFractionBits;
  constexpr uint32_t kKeptExponent = (kFractionBits - kDroppedBits)
                                     << kFractionBits;
  std::array<Lanes<float>, WarpgroupProduct::kMaxDepth + 1> terms;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    terms.back()[lane] = decodeF32(hasLane(keeps, lane) ? row[lane] : 0);
  for (unsigned k = 0; k < WarpgroupProduct::kMaxDepth; ++k)
    for (unsigned lane = 0; lane < kWarpSize; lane += 4)
      for (unsigned q = 0; q < 4; ++q)
        terms[k][lane + q] = factors.a[k][element / 2][lane + q] *
                             factors.b[tile][element % 2][k][q];

  // The least exponent whose last kept bit is still a normal number.
  Lanes<uint32_t> exponents;
  exponents.fill(kKeptExponent + (1U << kFractionBits));
  for (const Lanes<float> &term : terms)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      exponents[lane] = std::max(
          exponents[lane], std::bit_cast<uint32_t>(term[lane]) & kExponentMask);

  // Infinities and NaNs pass through the scaling, and the rest is exact.
  Lanes<float> units;
  Lanes<float> sums = {};
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    units[lane] = decodeF32(exponents[lane] - kKeptExponent);
  for (const Lanes<float> &term : terms)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      sums[lane] += std::trunc(term[lane] / units[lane]);
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    row[lane] = encodeF32(sums[lane] * units[lane]) >> kDroppedBits
                                                           << kDroppedBits;
}

void WarpgroupProduct::countCommonBits(unsigned tile, Tile &sums) const {
  for (unsigned element = 0; element < sums.size(); ++element) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const OperandRow &row = a[lane / 4 + 8 * (element / 2)];
      const OperandRow &column = b[8 * tile + lane % 4 * 2 + element % 2];
      unsigned count = 0;
      for (auto [x, y] : llvm::zip_equal(row.bytes, column.bytes))
        count += std::popcount(static_cast<uint8_t>(x & y));
      sums[element][lane] = count;
    }
  }
}

void WarpgroupProduct::expandA() {
  for (auto [row, operand] : llvm::enumerate(a)) {
    std::array<float, kMaxDepth> values;
    factors.depth = decodeRow(operand, form.typeA, values.data());
    for (unsigned k = 0; k < factors.depth; ++k)
      std::fill_n(&factors.a[k][row / 8][row % 8 * 4], 4,
                  form.negates ? -values[k] : values[k]);
  }
}

void WarpgroupProduct::expandB() {
  if (form.typeB == Type::B1)
    return;
  for (unsigned column = 0; column < form.columns; ++column) {
    std::array<float, kMaxDepth> values;
    unsigned depth = decodeRow(b[column], form.typeB, values.data());
    for (unsigned k = 0; k < depth; ++k)
      factors.b[column / 8][column % 2][k][column % 8 / 2] = values[k];
  }
}

void WarpgroupProduct::addTile(Context &c, llvm::ArrayRef<Operand> d,
                               unsigned tile, const Tile &sums,
                               LaneMask keeps) const {
  for (auto [element, sum] : llvm::enumerate(sums)) {
    unsigned index = 4 * tile + element;
    Lanes<uint32_t> &row =
        c.registers.rows[d[form.typeD == Type::F16 ? index / 2 : index].index];
    if (form.typeD == Type::F32) {
      addF32(row, sum, keeps);
      continue;
    }
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      uint32_t old = hasLane(keeps, lane) ? row[lane] : 0;
      if (form.typeD == Type::F16) {
        unsigned shift = 16 * (element % 2);
        uint32_t half = encodeF16(decodeF16(old >> shift) + sum[lane]);
        row[lane] = (row[lane] & ~(0xffffU << shift)) | half << shift;
      } else {
        // The sum of one instruction's integer products is below 2^24.
        int64_t total =
            static_cast<int32_t>(old) + static_cast<int64_t>(sum[lane]);
        row[lane] = form.saturates
                        ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX)
                        : total;
      }
    }
  }
}

void WarpgroupProduct::trackGarbage(Context &c, llvm::ArrayRef<Operand> d,
                                    LaneMask keeps) const {
  constexpr LaneMask kOneRow = 0xf;
  constexpr LaneMask kOneColumn = 0x11111111;
  std::array<LaneMask, 2> fromA = {};
  for (auto [row, operand] : llvm::enumerate(a))
    fromA[row / 8] |= operand.hasGarbage ? kOneRow << row % 8 * 4 : 0;
  auto fromB = [&](unsigned index) {
    LaneMask lanes = 0;
    for (unsigned q = 0; q < 4; ++q)
      if (b[index / 4 * 8 + 2 * q + index % 2].hasGarbage)
        lanes |= kOneColumn << q;
    return lanes;
  };
  for (auto [r, operand] : llvm::enumerate(d)) {
    LaneMask lanes = form.typeD == Type::F16
                         ? fromA[r % 2] | (fromB(2 * r) & fromB(2 * r + 1))
                         : fromA[r / 2 % 2] | fromB(r);
    RegisterState &state = c.registers.states[operand.index];
    state.undefined = (state.undefined & keeps) | lanes;
    if (lanes != 0)
      state.origin = c.pc;
  }
}

void WarpgroupProduct::accumulate(Context &c, llvm::ArrayRef<Operand> d,
                                  LaneMask keeps) {
  if (form.typeA != Type::B1)
    expandA();
  bool isShort = form.typeD == Type::F32 && getBits(form.typeA) == 8;
  for (unsigned tile = 0; tile < form.columns / 8; ++tile) {
    if (isShort) {
      for (unsigned element = 0; element < 4; ++element)
        addShort(c.registers.rows[d[4 * tile + element].index], factors, tile,
                 element, keeps);
      continue;
    }
    Tile sums;
    if (form.typeA == Type::B1)
      countCommonBits(tile, sums);
    else
      multiply(factors, tile, sums);
    addTile(c, d, tile, sums, keeps);
  }
  trackGarbage(c, d, keeps);
}

} // namespace gpuc::emulator
