//===- DistributionTest.cpp - Register layouts for tile ops ---------------===//

#include "gpuc/Layout/Distribution.h"
#include "Enumeration.h"

#include <numeric>
#include <set>

using namespace gpuc;

namespace {

/// The row-major index of the element in a slot; -1 if it is dead.
int64_t indexOf(const Slot &slot, const Layout &layout) {
  std::optional<Coordinates> point = slot.in(layout);
  if (!point)
    return -1;
  int64_t index = 0;
  for (auto [x, extent] : llvm::zip_equal(*point, layout.shape()))
    index = index * extent + x;
  return index;
}

/// The elements of each thread.
std::vector<std::set<int64_t>> holdings(const Layout &layout) {
  int64_t lanes = layout.size(Input::Lane);
  std::vector<std::set<int64_t>> held(lanes * layout.size(Input::Warp));
  for (const Slot &slot : slotsOf(layout))
    if (int64_t index = indexOf(slot, layout); index >= 0)
      held[slot.warp * lanes + slot.lane].insert(index);
  return held;
}

Coordinates randomFactors(Random &random, int64_t size) {
  Coordinates factors;
  for (int64_t rank = random.between(0, 3); rank > 0; --rank) {
    int64_t factor = std::gcd(size, random.pick({1, 2, 3, 4, 6, 10, 12, 60}));
    factors.push_back(factor);
    size /= factor;
  }
  factors.push_back(size);
  random.shuffle(factors);
  return factors;
}

TEST(BlockedLayout, CoversAnyShapeInCoalescedRuns) {
  Random random;
  for (int trial = 0; trial < 500; ++trial) {
    Coordinates shape;
    llvm::SmallVector<unsigned> order;
    for (int64_t rank = random.between(0, 4); rank > 0; --rank) {
      order.push_back(shape.size());
      shape.push_back(random.between(1, random.pick({4, 20, 300})));
    }
    random.shuffle(order);
    int64_t vector = random.pick({1, 2, 4, 8, 16});
    int64_t warps = random.pick({4, 8, 12, 16, 32});
    Layout layout = blockedLayout(shape, order, vector, warps);
    SCOPED_TRACE(testing::PrintToString(layout));
    ASSERT_FALSE(layout.isShared());
    ASSERT_TRUE(layout.coversExactly());
    ASSERT_EQ(layout.size(Input::Lane), lanesPerWarp);
    ASSERT_EQ(layout.size(Input::Warp), warps);
    ASSERT_FALSE(layout.isReplicated(Input::Register));
    if (shape.empty())
      continue;
    unsigned fastest = order.front();
    for (int64_t reg = 0; reg < std::min(vector, shape[fastest]); ++reg)
      ASSERT_EQ(layout.contribution(Input::Register, reg)[fastest], reg);
    for (int64_t lane = 0; lane < 8 && lane * vector < shape[fastest]; ++lane)
      ASSERT_EQ(layout.contribution(Input::Lane, lane)[fastest], lane * vector);
  }
}

TEST(BlockedLayout, WastesFewRegisters) {
  auto registers = [](llvm::ArrayRef<int64_t> shape,
                      llvm::ArrayRef<unsigned> order, int64_t vector) {
    return blockedLayout(shape, order, vector, 4).size(Input::Register);
  };
  EXPECT_EQ(registers({4, 96}, {1, 0}, 1), 3);
  EXPECT_EQ(registers({257}, {0}, 1), 3);
  EXPECT_EQ(registers({3, 5, 7}, {2, 1, 0}, 1), 2);
  EXPECT_EQ(registers({300, 300}, {1, 0}, 4), 760);
}

TEST(BlockedLayout, KeepsARowInOneWarpWhereThatIsFree) {
  EXPECT_FALSE(dropAxes(blockedLayout({4, 1024}, {1, 0}, 4, 4), 1)
                   .isReplicated(Input::Warp));
  EXPECT_TRUE(dropAxes(blockedLayout({1, 1024}, {1, 0}, 4, 4), 1)
                  .isReplicated(Input::Warp));
}

TEST(RankZero, RegistersAndSharedMemoryDiffer) {
  EXPECT_FALSE(blockedLayout({}, {}, 1, 4).isShared());
  EXPECT_TRUE(Layout({}, {1}).isShared());
}

TEST(DropAxes, GivesEachThreadTheRowsOfItsElements) {
  Random random;
  for (int trial = 0; trial < 200; ++trial) {
    Layout layout = random.distribution(2, /*ragged=*/false);
    Layout rows = dropAxes(layout, 1);
    ASSERT_TRUE(rows.coversExactly());
    for (auto [whole, dropped] :
         llvm::zip_equal(holdings(layout), holdings(rows))) {
      std::set<int64_t> expected;
      for (int64_t index : whole)
        expected.insert(index / layout.shape()[1]);
      ASSERT_EQ(dropped, expected);
    }
  }
}

TEST(ReshapeLayout, LeavesEachElementInItsSlot) {
  Random random;
  int found = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Layout layout = random.distribution(random.between(0, 2), random.oneIn(2));
    Coordinates shape = randomFactors(random, llvm::product_of(layout.shape()));
    std::optional<Layout> reshaped = reshapeLayout(layout, shape);
    if (!reshaped)
      continue;
    ++found;
    ASSERT_EQ(reshaped->shape(), llvm::ArrayRef(shape));
    for (const Slot &slot : slotsOf(layout))
      ASSERT_EQ(indexOf(slot, *reshaped), indexOf(slot, layout));
  }
  EXPECT_GT(found, 400);
}

TEST(ReshapeLayout, KeepsDeadSlotsOnTheSlowestAxisOfAGroup) {
  Layout rows = blockedLayout({4, 96}, {1, 0}, 4, 4);
  EXPECT_TRUE(reshapeLayout(rows, {4, 48, 2}));
  EXPECT_TRUE(reshapeLayout(rows, {2, 2, 1, 96}));
  EXPECT_FALSE(reshapeLayout(rows, {384}));
}

TEST(RegroupLayout, LeavesEachBitInItsThread) {
  Random random;
  int widened = 0;
  for (int trial = 0; trial < 500; ++trial) {
    Layout narrow = random.distribution(random.between(1, 2), random.oneIn(2));
    int64_t ratio = random.pick({2, 4});
    ASSERT_EQ(regroupLayout(splitElements(narrow, ratio), 8, 8 * ratio),
              narrow);
    std::optional<Layout> wide = regroupLayout(narrow, 8, 8 * ratio);
    if (!wide)
      continue;
    ++widened;
    for (auto [parts, wholes] :
         llvm::zip_equal(holdings(narrow), holdings(*wide))) {
      std::set<int64_t> expected;
      for (int64_t index : wholes)
        for (int64_t part = 0; part < ratio; ++part)
          expected.insert(index * ratio + part);
      ASSERT_EQ(parts, expected);
    }
  }
  EXPECT_GT(widened, 30);
}

} // namespace
