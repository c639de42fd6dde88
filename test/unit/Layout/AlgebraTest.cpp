//===- AlgebraTest.cpp - The algebra against brute force ------------------===//

#include "Enumeration.h"

#include <numeric>
#include <set>

namespace gpuc {
namespace {

constexpr int trials = 3000;

Modes concat(Modes first, const Modes &second) {
  first.append(second);
  return first;
}

bool reachesEachOffsetOnce(const Modes &modes) {
  std::vector<int64_t> values = valuesOf(modes);
  llvm::sort(values);
  return values == valuesOf({{domainSize(modes), 1}});
}

/// Splits `modes` at random into two lists that keep their order.
std::pair<Modes, Modes> deal(Random &random, const Modes &modes) {
  std::pair<Modes, Modes> hands;
  for (const Mode &mode : modes)
    (random.oneIn(2) ? hands.first : hands.second).push_back(mode);
  return hands;
}

TEST(Algebra, ExamplesInTheHeader) {
  EXPECT_EQ(coalesce({{2, 1}, {1, 7}, {3, 2}}), (Modes{{6, 1}}));
  EXPECT_EQ(inferModes({{0}, {4}, {8}, {1}, {5}, {9}}),
            (Modes{{3, 4}, {2, 1}}));
  EXPECT_EQ(compose(Modes{{6, 8}, {2, 2}}, Modes{{4, 3}, {3, 1}}),
            (Modes{{2, 24}, {2, 2}, {3, 8}}));
  EXPECT_EQ(complement({{4, 2}}, 24), (Modes{{2, 1}, {3, 8}}));
  EXPECT_EQ(rightInverse({{3, 4}, {2, 1}}), (Modes{{2, 3}}));
  EXPECT_EQ(leftInverse({{3, 4}, {2, 1}}), (Modes{{4, 3}, {3, 1}}));
  Tiling divided = logicalDivide({{12, 5}}, {{3, 2}}).value();
  EXPECT_EQ(divided.tile, (Modes{{3, 10}}));
  EXPECT_EQ(divided.rest, (Modes{{2, 5}, {2, 30}}));
  EXPECT_EQ(logicalProduct({{2, 2}}, {{4, 1}}).value().rest,
            (Modes{{2, 1}, {2, 4}}));
}

TEST(Algebra, PartialOperationsFail) {
  Modes blocks = {{4, 1}, {3, 100}};
  EXPECT_FALSE(compose(blocks, Modes{{6, 1}})) << "ends inside a block";
  EXPECT_FALSE(compose(blocks, Modes{{2, 12}})) << "leaves the domain";
  EXPECT_FALSE(compose(blocks, Modes{{3, 1}, {2, 3}})) << "carries";
  EXPECT_FALSE(compose(Modes{{2, 1, 0}, {2, 1, 1}}, Modes{{2, 3}}))
      << "diagonal";
  EXPECT_FALSE(complement({{2, 2}, {2, 3}}, 24));
  EXPECT_FALSE(complement({{4, 2}}, 12));
  EXPECT_FALSE(leftInverse({{2, 0}}));
  EXPECT_FALSE(leftInverse({{3, 1}, {2, 2}}));
  EXPECT_FALSE(logicalDivide(blocks, {{5, 1}}));
  EXPECT_FALSE(inferModes({}));
  EXPECT_FALSE(inferModes({{1}, {2}}));
  EXPECT_FALSE(inferModes({{0}, {-1}}));
  EXPECT_FALSE(inferModes({{0}, {1}, {4}}));
  EXPECT_FALSE(inferModes({{0}, {1}, {4}, {6}}));
}

TEST(Algebra, CoalescedFormDependsOnlyOnTheFunction) {
  Random random;
  for (int trial = 0; trial < trials; ++trial) {
    Modes modes = random.anyModes(2);
    std::vector<Coordinates> points = pointsOf(modes, 2);
    ASSERT_EQ(pointsOf(coalesce(modes), 2), points);
    ASSERT_EQ(inferModes(points), coalesce(modes));
    for (auto [index, point] : llvm::enumerate(points))
      ASSERT_EQ(evaluate(modes, index, 1), point[1]);
  }
}

TEST(Algebra, ComposeIsExactOrFails) {
  Random random;
  int composed = 0;
  for (int trial = 0; trial < trials; ++trial) {
    Modes outer = concat(random.anyModes(2), random.anyModes(2));
    Modes inner = random.anyModes();
    std::optional<Modes> result = compose(outer, inner);
    if (!result)
      continue;
    composed += domainSize(inner) > 1;
    std::vector<Coordinates> table = pointsOf(outer, 2), expected;
    for (int64_t index : valuesOf(inner))
      expected.push_back(table.at(index));
    ASSERT_EQ(pointsOf(*result, 2), expected);
  }
  EXPECT_GT(composed, trials / 10);
}

TEST(Algebra, ComposesAddressesOfSlots) {
  Random random;
  int composed = 0;
  for (int trial = 0; trial < 300; ++trial) {
    Layout registers = random.distribution(2, trial % 4 == 0);
    int64_t rows = registers.shape()[0], width = random.pick({2, 4, 6, 32});
    Layout shared({{Input::dim(0), {{rows, width}}},
                   {Input::dim(1), {{width, 1}, {16, rows * width}}}},
                  {16 * rows * width}, Swizzle{1, 1, 2});
    std::optional<Layout> addresses = compose(shared, registers);
    if (width == 32)
      ASSERT_EQ(addresses.has_value(), !registers.hasDeadSlots());
    if (!addresses)
      continue;
    ++composed;
    for (Slot slot : slotsOf(registers)) {
      Coordinates point = slot.in(registers).value();
      ASSERT_EQ(slot.in(*addresses), shared.apply({{Input::dim(0), point[0]},
                                                   {Input::dim(1), point[1]}}));
    }
  }
  EXPECT_GT(composed, 80);
}

TEST(Algebra, ComplementFillsTheGaps) {
  Random random;
  for (int trial = 0; trial < trials; ++trial) {
    Modes whole = random.bijection(random.between(0, 4));
    Modes part = deal(random, whole).first;
    Modes rest = complement(concat(part, {{3, 0}}), domainSize(whole)).value();
    ASSERT_TRUE(reachesEachOffsetOnce(concat(part, rest)));
    ASSERT_EQ(domainSize(part) * domainSize(rest), domainSize(whole));
    ASSERT_TRUE(llvm::is_sorted(valuesOf(rest)));

    Modes any = random.anyModes();
    llvm::erase_if(any, [](const Mode &mode) { return mode.stride == 0; });
    if (std::optional<Modes> gaps = complement(any, 240))
      ASSERT_TRUE(reachesEachOffsetOnce(concat(any, *gaps)));
  }
}

TEST(Algebra, InversesInvert) {
  Random random;
  for (int trial = 0; trial < trials; ++trial) {
    Modes whole = random.bijection(random.between(0, 4));
    Modes part = deal(random, whole).first;
    ASSERT_EQ(domainSize(rightInverse(whole)), domainSize(whole));
    ASSERT_TRUE(leftInverse(part));
    for (const Modes &modes : {whole, part, random.anyModes()}) {
      std::vector<int64_t> values = valuesOf(modes);
      for (auto [offset, index] :
           llvm::enumerate(valuesOf(rightInverse(modes))))
        ASSERT_EQ(values.at(index), static_cast<int64_t>(offset));
      if (std::optional<Modes> left = leftInverse(modes)) {
        std::vector<int64_t> indices = valuesOf(*left);
        for (auto [index, offset] : llvm::enumerate(values))
          ASSERT_EQ(indices.at(offset), static_cast<int64_t>(index));
      }
    }
  }
}

TEST(Algebra, DivideRegroupsTheDomain) {
  Random random;
  int divided = 0;
  for (int trial = 0; trial < trials; ++trial) {
    Modes modes = concat(random.anyModes(2), random.anyModes(2));
    Modes tiler = deal(random, random.bijection(2)).first;
    std::optional<Tiling> tiling = logicalDivide(modes, tiler);
    if (!tiling)
      continue;
    divided += !tiler.empty();
    std::vector<Coordinates> table = pointsOf(modes, 2), expected;
    for (int64_t index :
         valuesOf(concat(tiler, complement(tiler, table.size()).value())))
      expected.push_back(table.at(index));
    ASSERT_EQ(pointsOf(concat(tiling->tile, tiling->rest), 2), expected);
  }
  EXPECT_GT(divided, trials / 20);
}

TEST(Algebra, ProductPlacesDisjointCopies) {
  Random random;
  int placed = 0;
  for (int trial = 0; trial < trials / 3; ++trial) {
    Modes tile = deal(random, random.bijection(3)).first;
    Modes repeats = deal(random, random.bijection(2)).first;
    std::optional<Tiling> tiling = logicalProduct(tile, repeats);
    if (!tiling)
      continue;
    ++placed;
    // Copy i of the tile goes at the lowest offset that earlier copies left
    // free.
    std::vector<int64_t> origins, expected;
    std::set<int64_t> taken;
    for (int64_t origin = 0; std::ssize(origins) <= valuesOf(repeats).back();
         ++origin) {
      if (taken.contains(origin))
        continue;
      origins.push_back(origin);
      for (int64_t offset : valuesOf(tile))
        ASSERT_TRUE(taken.insert(origin + offset).second);
    }
    for (int64_t copy : valuesOf(repeats))
      expected.push_back(origins[copy]);
    ASSERT_EQ(valuesOf(tiling->tile), valuesOf(tile));
    ASSERT_EQ(valuesOf(tiling->rest), expected);
  }
  EXPECT_GT(placed, trials / 6);
}

TEST(BankConflicts, StridedWordsConflictByTheirCommonFactor) {
  for (int64_t stride = 1; stride <= 66; ++stride)
    EXPECT_EQ(countBankConflicts(valuesOf({{32, 4 * stride}}), 4),
              std::gcd(stride, 32) - 1);
}

TEST(BankConflicts, DependOnTheWidth) {
  EXPECT_EQ(countBankConflicts(valuesOf({{32, 0}}), 4), 0U) << "broadcast";
  for (unsigned bytes : {1, 2, 4, 8, 16})
    EXPECT_EQ(countBankConflicts(valuesOf({{32, bytes}}), bytes), 0U);
  EXPECT_EQ(countBankConflicts(valuesOf({{32, 16}}), 8), 2U);
  EXPECT_EQ(countBankConflicts(valuesOf({{32, 128}}), 16), 4 * 7U);
}

} // namespace
} // namespace gpuc
