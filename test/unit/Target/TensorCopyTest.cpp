//===- TensorCopyTest.cpp - Shared layouts, and TMA boxes for them --------===//

#include "gpuc/Target/TensorCopy.h"

#include "Manual.h"

#include <gmock/gmock.h>

namespace gpuc {
namespace {

using testing::ElementsAre;

/// Places each box as the hardware does, and compares with the layout.
void expectCopies(const TensorCopy &copy, const Layout &shared,
                  llvm::ArrayRef<unsigned> order, unsigned bits) {
  SCOPED_TRACE(testing::PrintToString(shared));
  int64_t bytes = bits / 8, span = copy.swizzleBytes;
  ASSERT_LE(*llvm::max_element(copy.box), 256);
  ASSERT_EQ(copy.box[order[0]] * bytes % 16, 0);
  ASSERT_TRUE(!span || copy.box[order[0]] * bytes == span);
  int64_t base = sharedAlignment(shared, bits);
  int64_t volume = llvm::product_of(copy.box);
  ASSERT_EQ(volume * std::ssize(copy.pieces),
            llvm::product_of(shared.inputSizes()));

  std::vector<bool> written(sharedBytes(shared, bits));
  for (const TensorCopy::Piece &piece : copy.pieces) {
    int64_t start = base + piece.byteOffset;
    ASSERT_EQ(start % std::max<int64_t>(128, 8 * span), 0);
    ASSERT_EQ(piece.origin[order[0]] * bytes % 16, 0);
    for (int64_t i = 0; i < volume; ++i) {
      llvm::SmallVector<int64_t> point = piece.origin;
      int64_t rest = i;
      for (unsigned dim : order) {
        point[dim] += rest % copy.box[dim];
        rest /= copy.box[dim];
      }
      int64_t byte = swizzled(start + i * bytes, span) - base;
      ASSERT_EQ(byte, byteOf(shared, point, bits));
      ASSERT_FALSE(written.at(byte));
      written[byte] = true;
    }
  }
}

TensorCopy copyOf(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<unsigned> order,
                  unsigned bits) {
  Layout shared = swizzledLayout(shape, order[0], bits).value();
  TensorCopy copy = matchTensorCopy(shared, order, bits).value();
  expectCopies(copy, shared, order, bits);
  return copy;
}

TEST(SharedLayouts, UseTheWidestSwizzleThatDivides) {
  auto swizzleOf = [](int64_t columns, unsigned bits, unsigned most = 128) {
    return matchSwizzleBytes(
        swizzledLayout({8, columns}, 1, bits, most).value(), bits);
  };
  EXPECT_EQ(swizzleOf(192, 16), 128U);
  EXPECT_EQ(swizzleOf(192, 8), 64U);
  EXPECT_EQ(swizzleOf(176, 16), 32U);
  EXPECT_EQ(swizzleOf(24, 16), 0U);
  EXPECT_EQ(swizzleOf(192, 16, 64), 64U);
  EXPECT_EQ(swizzleOf(192, 16, 0), 0U);
}

TEST(SharedLayouts, PadOnlyBetweenBlocks) {
  EXPECT_EQ(sharedBytes(*swizzledLayout({128, 176}, 1, 16), 16), 128 * 176 * 2);
  EXPECT_EQ(sharedBytes(*swizzledLayout({3, 128}, 1, 16), 16), 1024 + 3 * 128);
  EXPECT_EQ(sharedBytes(*swizzledLayout({1, 1024}, 1, 32), 32), 4096);
  EXPECT_EQ(sharedAlignment(*swizzledLayout({64, 64}, 1, 16), 16), 1024);
  EXPECT_EQ(sharedAlignment(*swizzledLayout({64, 8}, 1, 16), 16), 128);
}

TEST(SharedLayouts, RefuseWhatTheHardwareCannotHold) {
  EXPECT_FALSE(swizzledLayout({8, 12}, 1, 16));
  EXPECT_FALSE(swizzledLayout({8, 64}, 2, 16));
  EXPECT_FALSE(swizzledLayout({8, 64}, 1, 4));
  EXPECT_FALSE(swizzledLayout({0, 64}, 1, 16));
  EXPECT_FALSE(swizzledLayout({}, 0, 16));
  EXPECT_FALSE(swizzledLayout({2, 2, 2, 2, 2, 64}, 5, 16));
  EXPECT_FALSE(swizzledLayout({int64_t{1} << 40, int64_t{1} << 40}, 1, 16));
}

TEST(TensorCopy, TakesTheFewestBoxes) {
  EXPECT_THAT(copyOf({128, 64}, {1, 0}, 16).box, ElementsAre(128, 64));
  EXPECT_THAT(copyOf({64, 256}, {1, 0}, 16).box, ElementsAre(64, 64));
  EXPECT_THAT(copyOf({176, 64}, {0, 1}, 16).box, ElementsAre(16, 64));
  EXPECT_THAT(copyOf({512, 32}, {1, 0}, 32).box, ElementsAre(256, 32));
  EXPECT_THAT(copyOf({264, 64}, {1, 0}, 16).box, ElementsAre(88, 64));
  EXPECT_THAT(copyOf({1024}, {0}, 32).box, ElementsAre(256));
  EXPECT_THAT(copyOf({3, 5, 64}, {2, 1, 0}, 16).box, ElementsAre(3, 5, 64));
  EXPECT_THAT(copyOf({3, 8, 64}, {2, 0, 1}, 16).box, ElementsAre(1, 8, 64));
}

TEST(TensorCopy, MovesAnyTileUpToTheBoxLimit) {
  Random random;
  for (int trial = 0; trial < 300; ++trial) {
    unsigned bits = random.pick({8, 16, 32, 64}), rank = random.between(1, 5);
    llvm::SmallVector<unsigned> order = {
        static_cast<unsigned>(random.between(0, rank - 1))};
    Coordinates shape(rank);
    shape[order[0]] = random.between(1, 16) * 128 / bits;
    for (unsigned dim = rank; dim-- > 0;) {
      if (dim == order[0])
        continue;
      order.push_back(dim);
      shape[dim] = random.between(1, rank == 2 ? 256 : 10 - rank);
    }
    copyOf(shape, order, bits);
  }
}

TEST(TensorCopy, MatchesOtherLayoutsExactlyOrNotAtAll) {
  Random random;
  int matched = 0;
  for (int trial = 0; trial < 300; ++trial) {
    int64_t rows = random.between(1, 12), columns = 4 * random.between(1, 16);
    int64_t pitch = columns + random.pick({0, 0, 4, 8, 32});
    Swizzle swizzle = random.oneIn(2) ? Swizzle() : Swizzle{1, 3, 3};
    Layout shared(
        {{Input::dim(0), {{rows, pitch}}}, {Input::dim(1), {{columns, 1}}}},
        {2048}, swizzle);
    if (std::optional<TensorCopy> copy = matchTensorCopy(shared, {1, 0}, 16)) {
      expectCopies(*copy, shared, {1, 0}, 16);
      ++matched;
    }
  }
  EXPECT_GT(matched, 20);
}

TEST(TensorCopy, RefusesWhatNoBoxProduces) {
  Layout shared = *swizzledLayout({64, 64}, 1, 16);
  EXPECT_FALSE(matchTensorCopy(shared, {0, 1}, 16)) << "a transposition";
  EXPECT_FALSE(matchTensorCopy(shared, {1, 0}, 32)) << "a foreign swizzle";
  EXPECT_FALSE(matchTensorCopy(shared, {1, 1}, 16));
  EXPECT_FALSE(matchTensorCopy(shared, {1}, 16));
  EXPECT_FALSE(matchTensorCopy(*swizzledLayout({257, 64}, 1, 16), {1, 0}, 16));
}

} // namespace
} // namespace gpuc
