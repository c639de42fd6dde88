//===- WgmmaTest.cpp - MMA plans against the manual -----------------------===//

#include "gpuc/Target/Wgmma.h"

#include "Manual.h"

#include <map>

namespace gpuc {
namespace {

struct Product {
  int64_t m, n, k;
  unsigned groupsM = 1, groupsN = 1, bits = 16;

  Layout acc() const {
    return accumulatorLayout(m, n, groupsM, groupsN).value();
  }
  Layout a(bool mnMajor, unsigned most = 128) const {
    return swizzledLayout({m, k}, mnMajor ? 0 : 1, bits, most).value();
  }
  Layout aRegisters() const {
    return operandALayout(m, k, groupsM, bits, groupsN).value();
  }
  /// By way of a transposition, as a program would write it.
  Layout b(bool mnMajor, unsigned most = 128) const {
    return swizzledLayout({n, k}, mnMajor ? 0 : 1, bits, most)
        .value()
        .permuteInputs({1, 0});
  }
};

/// Checks what one instruction reads of a shared operand. `origin` is (x, k).
void expectReads(const WgmmaPlan::Operand &operand, int64_t group,
                 int64_t byteOffset, const Layout &xByK, Coordinates origin,
                 Coordinates extents, unsigned bits) {
  int64_t base = sharedAlignment(xByK, bits);
  int64_t start = base + operand.groupByteOffsets[group] + byteOffset;
  ASSERT_EQ(start % 16, 0);
  ASSERT_LT(start % base, 128) << "would need a base offset";
  ASSERT_EQ(operand.descriptor & 0x3FFFC000C000FFFF, 0U);
  uint64_t descriptor = operand.descriptor | start >> 4;
  for (int64_t x = 0; x < extents[0]; ++x)
    for (int64_t k = 0; k < extents[1]; ++k)
      ASSERT_EQ(operandAddress(descriptor, operand.mnMajor, x, k, bits),
                base + byteOf(xByK, {origin[0] + x, origin[1] + k}, bits));
}

/// Checks that the registers from `first` hold a warpgroup's fragment at
/// `origin`.
void expectFragment(const Layout &layout, int64_t group, int64_t first,
                    int64_t count, Coordinates origin,
                    llvm::function_ref<Coordinates(Slot)> element) {
  for (int64_t thread = 0; thread < 128; ++thread) {
    for (int64_t i = 0; i < count; ++i) {
      Slot slot{i, thread % 32, 4 * group + thread / 32};
      Coordinates point = element(slot);
      slot.reg += first;
      ASSERT_EQ(slot.in(layout),
                (Coordinates{origin[0] + point[0], origin[1] + point[1]}));
    }
  }
}

/// Checks that every accumulator register sums the right products once each.
void expectMultiplies(const WgmmaPlan &plan, const Layout &acc, const Layout &a,
                      const Layout &b, unsigned bits) {
  SCOPED_TRACE(testing::PrintToString(a) + " times " +
               testing::PrintToString(b));
  ASSERT_TRUE(plan.n % 8 == 0 && plan.n <= 256 && plan.k * bits == 256);
  Layout bTransposed = b.permuteInputs({1, 0});
  for (int64_t group = 0; group < acc.size(Input::Warp) / 4; ++group) {
    std::map<unsigned, int64_t> summed;
    for (const WgmmaPlan::Instruction &op : plan.instructions) {
      ASSERT_EQ(op.firstRegister % (plan.n / 2), 0);
      Coordinates origin = Slot{op.firstRegister, 0, 4 * group}.in(acc).value();
      int64_t &k = summed[op.firstRegister];
      ASSERT_EQ(op.firstOfSum, k == 0);
      if (op.firstOfSum)
        expectFragment(
            acc, group, op.firstRegister, plan.n / 2, origin,
            [](Slot s) { return accumulatorElement(s.reg, s.lane, s.warp); });
      if (plan.aInRegisters)
        expectFragment(a, group, op.aFirstRegister, plan.k / 2, {origin[0], k},
                       [&](Slot s) {
                         return operandAElement(s.reg, s.lane, s.warp, bits);
                       });
      else
        expectReads(plan.a, group, op.aByteOffset, a, {origin[0], k},
                    {64, plan.k}, bits);
      expectReads(plan.b, group, op.bByteOffset, bTransposed, {origin[1], k},
                  {plan.n, plan.k}, bits);
      ASSERT_FALSE(testing::Test::HasFatalFailure());
      k += plan.k;
    }
    ASSERT_EQ(std::ssize(summed) * plan.n / 2, acc.size(Input::Register));
    for (auto [reg, k] : summed)
      ASSERT_EQ(k, b.size(Input::dim(0)));
  }
}

/// The width of the checked plan, or 0 if there is none.
int64_t widthOf(const Product &p, const Layout &a, const Layout &b,
                bool integer = false) {
  std::optional<WgmmaPlan> plan = planWgmma(p.acc(), a, b, p.bits, integer);
  if (!plan)
    return 0;
  expectMultiplies(*plan, p.acc(), a, b, p.bits);
  return plan->n;
}

TEST(Wgmma, CoversCommonAndOddTilesInEveryMajor) {
  for (Product p : std::initializer_list<Product>{{128, 256, 64, 2},
                                                  {128, 128, 64},
                                                  {128, 128, 64, 2, 2},
                                                  {64, 64, 32},
                                                  {128, 176, 64, 2},
                                                  {192, 192, 128, 3},
                                                  {256, 128, 32, 2},
                                                  {64, 8, 16},
                                                  {64, 24, 48},
                                                  {64, 512, 16},
                                                  {64, 512, 16, 1, 2},
                                                  {64, 64, 16, 1, 4},
                                                  {128, 128, 176, 2}}) {
    ASSERT_TRUE(p.acc().coversExactly() && !p.acc().hasDeadSlots());
    for (const Layout &a : {p.a(false), p.a(true), p.aRegisters()})
      for (const Layout &b : {p.b(false), p.b(true)})
        ASSERT_EQ(widthOf(p, a, b), std::min<int64_t>(p.n / p.groupsN, 256));
  }
}

TEST(Wgmma, CoversEveryWidthSwizzleAndType) {
  Random random;
  for (int64_t n = 8; n <= 256; n += 8) {
    for (unsigned bits : {8, 16, 32}) {
      Product p{64, n, random.between(1, 4) * 256 / bits, 1, 1, bits};
      unsigned most = random.pick({0, 32, 64, 128});
      Layout a = random.oneIn(3) ? p.aRegisters()
                                 : p.a(bits == 16 && random.oneIn(2), most);
      ASSERT_EQ(widthOf(p, a, p.b(bits == 16 && random.oneIn(2), most)), n);
    }
  }
}

TEST(Wgmma, NarrowsToWhatOneInstructionCanRead) {
  Product wide{64, 320, 16};
  EXPECT_EQ(widthOf(wide, wide.a(false), wide.b(false)), 160);
  EXPECT_EQ(widthOf(wide, wide.a(false), wide.b(true)), 64)
      << "160 ends inside a block";
  Product bytes{64, 120, 32, 1, 1, 8};
  EXPECT_EQ(widthOf(bytes, bytes.a(false), bytes.b(false), /*integer=*/true),
            24);
  Product split{64, 192, 16, 1, 2};
  EXPECT_EQ(widthOf(split, split.a(false), split.b(true)), 0);
  EXPECT_EQ(widthOf(split, split.a(false), split.b(true, 64)), 96);
}

TEST(Wgmma, EncodesTheManualsExample) {
  // K-major tf32 without a swizzle, with LBO = 64 and SBO = 32 elements.
  Layout b(
      {{Input::dim(0), {{4, 1}, {2, 64}}}, {Input::dim(1), {{8, 4}, {2, 32}}}},
      {128});
  Product p{64, 16, 8, 1, 1, 32};
  EXPECT_EQ(planWgmma(p.acc(), p.a(false), b, 32).value().b.descriptor,
            0x0000000800100000U);
}

TEST(Wgmma, AnAccumulatorIsA16BitOperand) {
  EXPECT_EQ(accumulatorLayout(384, 176, 3, 1), operandALayout(384, 176, 3, 16));
  EXPECT_EQ(
      sliceRegisters(*accumulatorLayout(256, 176, 2, 1), {0, 64}, {256, 48})
          .value()
          .layout,
      accumulatorLayout(256, 48, 2, 1));
}

TEST(Wgmma, RefusesWhatTheHardwareCannotDo) {
  EXPECT_FALSE(accumulatorLayout(128, 64, 3, 1));
  EXPECT_FALSE(accumulatorLayout(64, 24, 1, 2));
  EXPECT_FALSE(accumulatorLayout(64, 64, 0, 1));
  EXPECT_FALSE(accumulatorLayout(0, 64, 1, 1));
  EXPECT_FALSE(accumulatorLayout(64, -8, 1, 1));
  EXPECT_FALSE(operandALayout(64, 24, 1, 16));
  EXPECT_FALSE(operandALayout(64, 64, 1, 64));

  Product p{128, 64, 64, 2};
  Layout rowMajor({{Input::dim(0), {{64, 64}}}, {Input::dim(1), {{64, 1}}}},
                  {4096});
  EXPECT_EQ(widthOf(p, p.a(false), rowMajor), 0);
  EXPECT_EQ(widthOf(p, p.b(false), p.b(false)), 0) << "shapes disagree";
  EXPECT_EQ(widthOf(p, *operandALayout(128, 64, 1, 16, 2), p.b(false)), 0)
      << "rows are in another warpgroup";
  EXPECT_EQ(widthOf(p, *operandALayout(128, 64, 2, 8), p.b(false)), 0);
  EXPECT_FALSE(
      planWgmma(accumulatorLayout(64, 128, 1, 1)->permuteOutputs({1, 0}),
                p.a(false), p.b(false), 16));
  Product bytes{64, 64, 64, 1, 1, 8};
  EXPECT_EQ(widthOf(bytes, bytes.a(false), bytes.b(true)), 0);
  Product shallow{64, 64, 8};
  EXPECT_EQ(widthOf(shallow, shallow.a(false), shallow.b(false)), 0);
}

} // namespace
} // namespace gpuc
