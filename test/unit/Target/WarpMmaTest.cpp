//===- WarpMmaTest.cpp - Plans for mma.sync and its operands --------------===//

#include "Manual.h"
#include "gpuc/Target/Collectives.h"
#include "gpuc/Target/Wgmma.h"

using namespace gpuc;

namespace {

/// The (k, column) of element `i` of a thread's B fragment.
Coordinates operandBElement(int64_t i, int64_t lane, unsigned bits) {
  int64_t packed = 32 / bits;
  return {packed * (lane % 4) + i % packed + 4 * packed * (i / packed),
          lane / 4};
}

/// The coordinates of a slot, dead or not.
Coordinates locate(const Layout &layout, int64_t reg, int64_t lane,
                   int64_t warp) {
  Coordinates point;
  for (unsigned axis = 0; axis < layout.shape().size(); ++axis)
    point.push_back(evaluate(layout.modes(Input::Register), reg, axis) +
                    evaluate(layout.modes(Input::Lane), lane, axis) +
                    evaluate(layout.modes(Input::Warp), warp, axis));
  return point;
}

/// The point that is `distance` from a corner in the last two axes.
Coordinates step(Coordinates corner, const Coordinates &distance) {
  corner.end()[-2] += distance[0];
  corner.end()[-1] += distance[1];
  return corner;
}

/// Each instruction must get, where the manual says, the rows of A and the
/// columns of B that its fragment of the accumulator needs.
void checkPlan(const Layout &acc, int64_t depth, unsigned bytes) {
  WarpMmaPlan plan = planWarpMma(acc, depth, bytes).value();
  // 64-bit fragments are laid out like 32-bit ones.
  unsigned bits = std::min(bytes, 4U) * 8;
  ASSERT_EQ(plan.k, 256 / bits);
  ASSERT_EQ(std::ssize(plan.instructions) * 4, acc.size(Input::Register));
  ASSERT_TRUE(plan.a.whole.coversExactly() && plan.b.whole.coversExactly());
  int64_t last = (depth - 1) / plan.k;
  int64_t aFirst = last * plan.a.step.size(Input::Register);
  int64_t bFirst = last * plan.b.step.size(Input::Register);

  for (auto [index, first] : llvm::enumerate(plan.instructions)) {
    ASSERT_EQ(first.acc, 4 * index);
    for (int64_t warp = 0; warp < acc.size(Input::Warp); ++warp) {
      Coordinates corner = locate(acc, first.acc, 0, warp);
      Coordinates aCorner = corner, bCorner = corner;
      aCorner.end()[-1] = bCorner.end()[-2] = last * plan.k;
      for (int64_t lane : {0, 1, 6, 19, 31}) {
        for (int64_t i = 0; i < 4; ++i)
          ASSERT_EQ(locate(acc, first.acc + i, lane, warp),
                    step(corner, accumulatorElement(i, lane, 0)));
        for (int64_t i = 0; i < plan.k / 2; ++i)
          ASSERT_EQ(locate(plan.a.whole, aFirst + first.a + i, lane, warp),
                    step(aCorner, operandAElement(i, lane, 0, bits)));
        for (int64_t i = 0; i < plan.k / 4; ++i)
          ASSERT_EQ(locate(plan.b.whole, bFirst + first.b + i, lane, warp),
                    step(bCorner, operandBElement(i, lane, bits)));
      }
    }
  }
}

TEST(WarpMma, FollowsTheManualForAnyShape) {
  Random random;
  for (int trial = 0; trial < 60; ++trial) {
    Coordinates shape;
    for (int64_t batches = random.between(0, 2); batches > 0; --batches)
      shape.push_back(random.between(1, 4));
    shape.append({random.between(1, 70), random.between(1, 50)});
    int64_t warps = random.pick({4, 8, 12});
    Layout acc = warpAccumulatorLayout(shape, warps, random.oneIn(2));
    SCOPED_TRACE(testing::PrintToString(acc));
    ASSERT_TRUE(acc.coversExactly());
    ASSERT_EQ(acc.size(Input::Warp), warps);
    checkPlan(acc, random.between(1, 70), random.pick({1, 2, 4, 8}));
  }
}

TEST(WarpMma, TakesTheAccumulatorsOfWgmmaAndNoOthers) {
  checkPlan(accumulatorLayout(256, 8, 2, 1).value(), 32, 2);
  checkPlan(accumulatorLayout(64, 48, 1, 2).value(), 32, 1);
  EXPECT_FALSE(planWarpMma(blockedLayout({64, 8}, {1, 0}, 2, 4), 16, 2));
}

TEST(WarpMma, SpreadsWarpsWhereTheyReadLeast) {
  auto warpsOf = [](const Coordinates &shape, bool keepsRows) {
    return Modes(warpAccumulatorLayout(shape, 4, keepsRows).modes(Input::Warp));
  };
  EXPECT_EQ(warpsOf({8, 32, 32}, false), (Modes{{4, 1, 0}}));
  EXPECT_EQ(warpsOf({16, 128}, true), (Modes{{4, 32, 1}}));
  EXPECT_EQ(warpsOf({64, 64}, false), (Modes{{2, 32, 0}, {2, 32, 1}}));
  EXPECT_EQ(warpsOf({64, 64}, true), (Modes{{4, 16, 0}}));
}

TEST(WarpMma, ReadsFourMatricesAtOnceHoweverItsOperandsLie) {
  Layout acc = warpAccumulatorLayout({64, 64}, 4, false);
  for (unsigned axis : {0, 1}) {
    Layout operand = blockedLayout({64, 64}, {axis, 1 - axis}, 8, 4);
    ProductPlan plan = planProduct(operand, operand, acc, 2, 2, true);
    for (const Move &move : {plan.a.move, plan.b.move}) {
      Staging staging = planStaging(move, {64, 64});
      EXPECT_TRUE(staging.read.isMatrix());
      EXPECT_EQ(staging.read.size(), 8);
      EXPECT_EQ(staging.write.size(), 8);
    }
  }
}

} // namespace
