//===- LayoutTest.cpp - The layout type and its slices --------------------===//

#include "Enumeration.h"

#include <gmock/gmock.h>

#include <map>
#include <set>

namespace gpuc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Layout fragment() {
  return Layout({{Input::Register, {{2, 1, 1}, {2, 8, 0}, {3, 8, 1}}},
                 {Input::Lane, {{4, 2, 1}, {8, 1, 0}}}},
                {16, 24});
}

Layout twoBlocks() {
  return Layout(
      {{Input::dim(0), {{16, 64}}}, {Input::dim(1), {{64, 1}, {2, 1024}}}},
      {2048}, Swizzle{3, 3, 3});
}

Layout ragged() {
  return Layout({{Input::Register, {{9, 32}}},
                 {Input::Lane, {{32, 1}}},
                 {Input::Warp, {{4, 0}}}},
                {257});
}

TEST(Layout, ExamplesInTheHeader) {
  EXPECT_EQ((Slot{11, 6, 0}.in(fragment())), (Coordinates{9, 21}));
  EXPECT_EQ((Slot{8, 0, 3}.in(ragged())), Coordinates{256});
  EXPECT_FALSE((Slot{8, 1, 0}.in(ragged())));
  EXPECT_TRUE(ragged().isReplicated(Input::Warp));
  EXPECT_FALSE(ragged().isReplicated(Input::Lane));
  EXPECT_EQ(twoBlocks().apply({{Input::dim(0), 2}, {Input::dim(1), 70}}),
            Coordinates{1174});
}

TEST(Layout, IndicesOutOfRangeHaveNoCoordinates) {
  EXPECT_FALSE((Slot{12, 0, 0}.in(fragment())));
  EXPECT_FALSE((Slot{0, -1, 0}.in(fragment())));
  EXPECT_FALSE((Slot{0, 0, 1}.in(fragment())));
}

TEST(Layout, AScalarCanBeReplicated) {
  Layout scalar({{Input::Lane, {{32, 0}}}}, {});
  EXPECT_EQ((Slot{0, 31, 0}.in(scalar)), Coordinates());
  EXPECT_TRUE(scalar.coversExactly());
  EXPECT_EQ(scalar.permuteOutputs({}), scalar);
}

TEST(Layout, SpellingDoesNotAffectEquality) {
  Layout plain({{Input::Lane, {{6, 1, 1}}}, {Input::Warp, {{4, 0}}}}, {1, 6});
  Layout fussy({{Input::Warp, {{2, 0, 1}, {2, 0, 0}}},
                {Input::Register, {{1, 5}}},
                {Input::Lane, {{2, 1, 1}, {1, 9}, {3, 2, 1}}}},
               {1, 6}, Swizzle());
  EXPECT_EQ(plain, fussy);
  EXPECT_EQ(hash_value(plain), hash_value(fussy));
  EXPECT_THAT(fussy.inputs(), ElementsAre(Input::Lane, Input::Warp));
  EXPECT_NE(plain, plain.permuteOutputs({1, 0}));
}

TEST(Layout, Prints) {
  EXPECT_EQ(testing::PrintToString(twoBlocks()),
            "dim0 = [(16, 64, 0)], dim1 = [(64, 1, 0), (2, 1024, 0)] -> [2048] "
            "swizzle(3, 3, 3)");
  EXPECT_EQ(testing::PrintToString(Layout()), "-> []");
}

TEST(Layout, InputNamesParse) {
  for (Input input : {Input::Register, Input::Lane, Input::Warp, Input::CTA,
                      Input::dim(0), Input::dim(12)})
    EXPECT_EQ(Input::parse(input.name()), input);
  for (const char *name :
       {"", "dim", "dim01", "dim-1", "dim1x", "Lane", "dim4294967295"})
    EXPECT_FALSE(Input::parse(name)) << name;
}

TEST(Layout, CreateSaysWhatIsWrong) {
  auto error = [](llvm::ArrayRef<Layout::InputModes> inputs,
                  llvm::ArrayRef<int64_t> shape, Swizzle swizzle = {}) {
    return toString(Layout::create(inputs, shape, swizzle).takeError());
  };
  auto laneError = [&](const Modes &modes) {
    return error({{Input::Lane, modes}}, {8});
  };
  constexpr int64_t big = Layout::maxExtent;
  EXPECT_EQ(laneError({{8, 1}}), "");
  EXPECT_THAT(laneError({{0, 1}}), HasSubstr("'lane' has extent 0"));
  EXPECT_THAT(laneError({{INT64_MAX, INT64_MAX}}), HasSubstr("has extent"));
  EXPECT_THAT(laneError({{2, -1}}), HasSubstr("has stride -1"));
  EXPECT_THAT(laneError({{2, 1, 1}}), HasSubstr("adds to axis 1"));
  EXPECT_THAT(laneError({{big, 0}, {big, 0}, {big, 0}}),
              HasSubstr("more than 2^31 values"));
  EXPECT_THAT(laneError({{big, big}}), HasSubstr("takes axis 0 beyond"));
  EXPECT_THAT(error({}, {4, 0}), HasSubstr("shape has extent 0"));
  EXPECT_THAT(error({{Input::Warp, {}}, {Input::Warp, {}}}, {1}),
              HasSubstr("twice"));
  EXPECT_THAT(error({{Input::Warp, {}}, {Input::dim(0), {}}}, {1}),
              HasSubstr("both"));
  EXPECT_THAT(error({{Input::dim(1), {}}}, {1}), HasSubstr("skip"));
  EXPECT_THAT(error({}, {64, 64}, {3, 3, 3}), HasSubstr("one output"));
  EXPECT_THAT(error({}, {64}, {3, 3, 2}), HasSubstr("shift"));
  EXPECT_THAT(error({}, {64}, {1, ~0U, 1}), HasSubstr("period"));
  EXPECT_THAT(error({}, {96}, {3, 3, 3}), HasSubstr("runs of 64"));
}

TEST(Swizzle, IsAPeriodicInvolution) {
  for (Swizzle swizzle :
       {Swizzle(), Swizzle{1, 4, 3}, Swizzle{3, 3, 3}, Swizzle{2, 0, 5}}) {
    for (int64_t x = 0; x < 1024; ++x) {
      ASSERT_EQ(swizzle.apply(swizzle.apply(x)), x);
      ASSERT_EQ(swizzle.apply(x + swizzle.period()),
                swizzle.apply(x) + swizzle.period());
    }
  }
  EXPECT_EQ((Swizzle{3, 4, 3}.period()), 1024);
}

TEST(Layout, QueriesAgreeWithEnumeration) {
  Random random;
  int exact = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Modes registers = random.anyModes(2);
    Modes lanes = random.anyModes(2);
    Coordinates shape = {random.between(1, 4), random.between(1, 4)};
    Layout layout({{Input::Register, registers}, {Input::Lane, lanes}}, shape);

    Modes all = registers;
    all.append(lanes);
    std::vector<Coordinates> points = pointsOf(all, 2);
    std::map<Coordinates, int64_t> holders;
    bool dead = false;
    for (auto [slot, point] : llvm::zip_equal(slotsOf(layout), points)) {
      bool live = point[0] < shape[0] && point[1] < shape[1];
      ASSERT_EQ(slot.in(layout), live ? std::optional(point) : std::nullopt);
      dead |= !live;
      if (live)
        ++holders[point];
    }
    ASSERT_EQ(layout.hasDeadSlots(), dead);

    int64_t replicas = holders.begin()->second;
    bool covers = std::ssize(holders) == shape[0] * shape[1] &&
                  llvm::all_of(holders, [&](auto &entry) {
                    return entry.second == replicas;
                  });
    ASSERT_EQ(layout.coversExactly(), covers) << testing::PrintToString(layout);
    exact += covers;
  }
  EXPECT_GT(exact, 100);
}

TEST(Layout, PermutationsTranspose) {
  Random random;
  for (int trial = 0; trial < 20; ++trial) {
    Layout layout = random.distribution(3, true);
    Layout rotated = layout.permuteOutputs({1, 2, 0});
    for (Slot slot : slotsOf(layout)) {
      std::optional<Coordinates> point = slot.in(layout);
      if (point)
        std::rotate(point->begin(), point->begin() + 1, point->end());
      ASSERT_EQ(slot.in(rotated), point);
    }
  }
  Layout dense({{Input::dim(0), {{2, 15}}},
                {Input::dim(1), {{3, 5}}},
                {Input::dim(2), {{5, 1}}}},
               {30});
  Layout rotated = dense.permuteInputs({1, 2, 0});
  EXPECT_THAT(rotated.inputSizes(), ElementsAre(3, 5, 2));
  EXPECT_EQ(rotated.apply(
                {{Input::dim(0), 2}, {Input::dim(1), 4}, {Input::dim(2), 1}}),
            Coordinates{29});
}

TEST(Slice, Examples) {
  std::optional<RegisterSlice> lower =
      sliceRegisters(fragment(), {8, 8}, {8, 16});
  ASSERT_TRUE(lower);
  EXPECT_THAT(lower->registers, ElementsAre(6, 7, 10, 11));
  EXPECT_FALSE(lower->layout.hasDeadSlots());

  std::optional<RegisterSlice> tail = sliceRegisters(ragged(), {224}, {33});
  ASSERT_TRUE(tail);
  EXPECT_THAT(tail->registers, ElementsAre(7, 8));
  EXPECT_TRUE(tail->layout.hasDeadSlots());

  EXPECT_FALSE(sliceRegisters(fragment(), {0, 4}, {16, 8}))
      << "moves between lanes";
  EXPECT_FALSE(sliceRegisters(fragment(), {0, 16}, {16, 16}))
      << "out of bounds";
  EXPECT_FALSE(sliceRegisters(fragment(), {0, 0}, {16, 0})) << "empty";
  EXPECT_FALSE(sliceRegisters(fragment(), {0}, {16})) << "wrong rank";
}

TEST(Slice, KeepsEachElementInItsSlot) {
  Random random;
  int matched = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    Layout layout = random.distribution(random.between(1, 2), true);
    Coordinates offsets, sizes;
    for (int64_t extent : layout.shape()) {
      offsets.push_back(random.oneIn(2) ? 0 : random.between(0, extent - 1));
      sizes.push_back(random.between(1, extent - offsets.back()));
    }
    std::optional<RegisterSlice> slice = sliceRegisters(layout, offsets, sizes);
    if (!slice)
      continue;
    ++matched;
    ASSERT_EQ(slice->layout.size(Input::Register),
              std::ssize(slice->registers));
    std::set<Coordinates> held;
    for (Slot slot : slotsOf(slice->layout)) {
      std::optional<Coordinates> point = slot.in(slice->layout);
      if (!point)
        continue;
      for (auto [coordinate, offset] : llvm::zip_equal(*point, offsets))
        coordinate += offset;
      slot.reg = slice->registers[slot.reg];
      ASSERT_EQ(slot.in(layout), point);
      held.insert(*point);
    }
    ASSERT_EQ(std::ssize(held), llvm::product_of(sizes));
    ASSERT_TRUE(slice->layout.coversExactly())
        << testing::PrintToString(slice->layout);
  }
  EXPECT_GT(matched, 500);
}

} // namespace
} // namespace gpuc
