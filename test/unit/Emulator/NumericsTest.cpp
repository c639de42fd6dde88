//===- NumericsTest.cpp - Formats and arithmetic against APFloat ----------===//

#include "Numerics.h"
#include "NumericsAtomic.h"

#include "llvm/ADT/APFloat.h"
#include "gtest/gtest.h"

#include <array>
#include <cmath>
#include <limits>
#include <random>

using namespace gpuc::emulator;
using llvm::APFloat;

namespace {

struct Format {
  FloatFormat ours;
  const llvm::fltSemantics &theirs;

  unsigned width() const { return APFloat::getSizeInBits(theirs); }
  APFloat value(uint64_t bits) const {
    return {theirs, llvm::APInt(width(), bits)};
  }
  uint64_t expectedBits(const APFloat &result) const {
    return result.isNaN() ? canonicalNaN(ours)
                          : result.bitcastToAPInt().getZExtValue();
  }
};

struct Mode {
  Rounding ours;
  llvm::RoundingMode theirs;
};

constexpr std::array<Mode, 5> modes = {{
    {Rounding::NearestEven, APFloat::rmNearestTiesToEven},
    {Rounding::NearestAway, APFloat::rmNearestTiesToAway},
    {Rounding::Zero, APFloat::rmTowardZero},
    {Rounding::Down, APFloat::rmTowardNegative},
    {Rounding::Up, APFloat::rmTowardPositive},
}};

constexpr double infinity = std::numeric_limits<double>::infinity();

std::array<Format, 7> narrowFormats() {
  return {{{FloatFormat::F16, APFloat::IEEEhalf()},
           {FloatFormat::BF16, APFloat::BFloat()},
           {FloatFormat::E4M3, APFloat::Float8E4M3FN()},
           {FloatFormat::E5M2, APFloat::Float8E5M2()},
           {FloatFormat::E2M3, APFloat::Float6E2M3FN()},
           {FloatFormat::E3M2, APFloat::Float6E3M2FN()},
           {FloatFormat::E2M1, APFloat::Float4E2M1FN()}}};
}

std::array<Format, 3> arithmeticFormats() {
  return {{{FloatFormat::F32, APFloat::IEEEsingle()},
           {FloatFormat::F16, APFloat::IEEEhalf()},
           {FloatFormat::BF16, APFloat::BFloat()}}};
}

TEST(Numerics, DecodesEveryNarrowValue) {
  for (const Format &format : narrowFormats())
    for (uint64_t bits = 0; bits >> format.width() == 0; ++bits) {
      double expected = format.value(bits).convertToDouble();
      double actual = decodeFloat(format.ours, bits);
      if (std::isnan(expected))
        ASSERT_TRUE(std::isnan(actual)) << bits;
      else
        ASSERT_EQ(std::bit_cast<uint64_t>(actual),
                  std::bit_cast<uint64_t>(expected));
    }
}

TEST(Numerics, RoundsAtAndAroundEveryTie) {
  for (const Format &format : narrowFormats()) {
    uint64_t largest = format.expectedBits(APFloat::getLargest(format.theirs));
    for (uint64_t bits = 0; bits < largest; ++bits) {
      double low = decodeFloat(format.ours, bits);
      double tie = (low + decodeFloat(format.ours, bits + 1)) / 2;
      double sign = (bits & 2) != 0 ? -1 : 1;
      for (double value : {low, std::nextafter(low, infinity), tie,
                           std::nextafter(tie, 0), std::nextafter(tie, 1e300)})
        for (Mode mode : modes) {
          APFloat expected(sign * value);
          bool inexact = false;
          expected.convert(format.theirs, mode.theirs, &inexact);
          ASSERT_EQ(encodeFloat(format.ours, sign * value, mode.ours),
                    format.expectedBits(expected))
              << value;
        }
    }
  }
}

TEST(Numerics, OverflowFollowsTheModeAndTheFormat) {
  EXPECT_EQ(encodeFloat(FloatFormat::F16, 65519.99), 0x7bffU);
  EXPECT_EQ(encodeFloat(FloatFormat::F16, 65520), 0x7c00U);
  EXPECT_EQ(encodeFloat(FloatFormat::F16, 1e300, Rounding::Zero), 0x7bffU);
  EXPECT_EQ(encodeFloat(FloatFormat::F16, -1e300, Rounding::Up), 0xfbffU);
  EXPECT_EQ(encodeFloat(FloatFormat::F16, -1e300, Rounding::Down), 0xfc00U);
  EXPECT_EQ(encodeFloat(FloatFormat::F16, infinity, Rounding::Zero), 0x7c00U);
  EXPECT_EQ(encodeFloat(FloatFormat::E5M2, infinity, Rounding::Up, true),
            0x7bU);
  EXPECT_EQ(encodeFloat(FloatFormat::E4M3, -500), 0xfeU);
  EXPECT_EQ(encodeFloat(FloatFormat::E2M1, std::nan("")), 0x7U);
  EXPECT_EQ(encodeFloat(FloatFormat::TF32, infinity, Rounding::Zero, true),
            0x7f7fe000U);
}

TEST(Numerics, ScaleFormats) {
  for (int code = 0; code < 255; ++code) {
    double value = std::ldexp(1.0, code - 127);
    ASSERT_EQ(decodeFloat(FloatFormat::UE8M0, code), value);
    ASSERT_EQ(encodeFloat(FloatFormat::UE8M0, value, Rounding::Up), code + 0U);
    ASSERT_EQ(encodeFloat(FloatFormat::UE8M0, value * 1.9, Rounding::Zero),
              code + 0U);
    ASSERT_EQ(encodeFloat(FloatFormat::UE8M0, value * 1.1, Rounding::Up),
              code + 1U);
  }
  EXPECT_TRUE(std::isnan(decodeFloat(FloatFormat::UE8M0, 0xff)));
  EXPECT_EQ(encodeFloat(FloatFormat::UE8M0, 3e38, Rounding::Up, true), 0xfeU);
  EXPECT_EQ(decodeFloat(FloatFormat::UE4M3, 0x7e), 448);
  EXPECT_TRUE(std::isnan(decodeFloat(FloatFormat::UE4M3, 0x7f)));
}

TEST(Numerics, FastPathsAgreeWithTheGeneralOne) {
  for (uint32_t high = 0; high < 1U << 20; ++high)
    for (uint32_t low : {0U, 1U, 0xfffU}) {
      float value = decodeF32(high << 12 | low);
      ASSERT_EQ(encodeF16(value), encodeFloat(FloatFormat::F16, value));
      ASSERT_EQ(encodeBF16(value), encodeFloat(FloatFormat::BF16, value));
    }
}

TEST(Numerics, IntegersRoundOnce) {
  std::mt19937_64 random(1);
  for (const Format &format : arithmeticFormats())
    for (int trial = 0; trial < 5000; ++trial) {
      uint64_t magnitude = random() >> random() % 64;
      for (Mode mode : modes) {
        APFloat expected(format.theirs);
        expected.convertFromAPInt(llvm::APInt(64, magnitude), false,
                                  mode.theirs);
        ASSERT_EQ(encodeInteger(format.ours, false, magnitude, mode.ours),
                  format.expectedBits(expected));
      }
    }
}

TEST(Numerics, ArithmeticRoundsOnce) {
  std::mt19937_64 random(2);
  for (const Format &format : arithmeticFormats())
    for (int trial = 0; trial < 20000; ++trial) {
      // Sparse bit patterns make ties, zeros and subnormals common.
      auto draw = [&] {
        uint64_t bits = random() >> (64 - format.width());
        return trial % 2 == 0 ? bits : bits & random() & random();
      };
      uint64_t a = draw();
      uint64_t b = draw();
      uint64_t negation = uint64_t{1} << (format.width() - 1);
      uint64_t c = trial % 3 == 0 ? mulFloat(format.ours, a, b) ^ negation //
                                  : draw();
      for (Mode mode : modes) {
        APFloat sum = format.value(a);
        APFloat product = sum;
        APFloat quotient = sum;
        APFloat fused = sum;
        sum.add(format.value(b), mode.theirs);
        product.multiply(format.value(b), mode.theirs);
        quotient.divide(format.value(b), mode.theirs);
        fused.fusedMultiplyAdd(format.value(b), format.value(c), mode.theirs);
        ASSERT_EQ(addFloat(format.ours, a, b, mode.ours),
                  format.expectedBits(sum));
        ASSERT_EQ(mulFloat(format.ours, a, b, mode.ours),
                  format.expectedBits(product));
        ASSERT_EQ(divFloat(format.ours, a, b, mode.ours),
                  format.expectedBits(quotient));
        ASSERT_EQ(fmaFloat(format.ours, a, b, c, mode.ours),
                  format.expectedBits(fused));
      }
    }
}

TEST(Numerics, AtomicFunctions) {
  auto apply = [](AtomicOp op, AtomicType type, uint64_t old, uint64_t value) {
    return atomicFunction(op, type)(old, value);
  };
  EXPECT_EQ(apply(AtomicOp::Add, AtomicType::S32, 0xffffffff, 2), 1U);
  EXPECT_EQ(apply(AtomicOp::Min, AtomicType::S32, 0xffffffff, 2), 0xffffffff);
  EXPECT_EQ(apply(AtomicOp::Min, AtomicType::U32, 0xffffffff, 2), 2U);
  EXPECT_EQ(apply(AtomicOp::Inc, AtomicType::U32, 4, 5), 5U);
  EXPECT_EQ(apply(AtomicOp::Inc, AtomicType::U32, 5, 5), 0U);
  EXPECT_EQ(apply(AtomicOp::Dec, AtomicType::U32, 0, 5), 5U);
  EXPECT_EQ(apply(AtomicOp::Dec, AtomicType::U32, 5, 5), 4U);
  EXPECT_EQ(apply(AtomicOp::Add, AtomicType::F32, 1, 1), 2U);
  EXPECT_EQ(apply(AtomicOp::Add, AtomicType::F32Ftz, 1, 1), 0U);
  EXPECT_EQ(apply(AtomicOp::Add, AtomicType::F16x2, 0x3c000001, 0x3c000001),
            0x40000002U);
  EXPECT_EQ(apply(AtomicOp::Max, AtomicType::BF16x2, 0x7fc08000, 0xbf800000),
            0xbf800000U);
  EXPECT_EQ(atomicFunction(AtomicOp::Xor, AtomicType::F32), nullptr);
}

} // namespace
