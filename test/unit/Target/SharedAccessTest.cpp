//===- SharedAccessTest.cpp - Access plans against the manual -------------===//

#include "gpuc/Target/SharedAccess.h"

#include "Manual.h"
#include "gpuc/Target/Wgmma.h"

#include <set>

namespace gpuc {
namespace {

using Kind = SharedAccess::Kind;

/// Runs a plan as the hardware would, and compares each slot with the layouts.
void expectMoves(const SharedAccess &access, const Layout &registers,
                 const Layout &shared, unsigned bits) {
  SCOPED_TRACE(testing::PrintToString(registers) + " and " +
               testing::PrintToString(shared));
  int64_t bytes = bits / 8;
  std::set<unsigned> seen;
  for (const SharedAccess::Instruction &op : access.instructions) {
    int64_t count = op.registers.size();
    bool isVector = access.kind == Kind::Vector;
    ASSERT_TRUE(llvm::has_single_bit(op.registers.size()) &&
                count * bytes <= 16);
    ASSERT_TRUE(isVector || (bits == 16 && count >= 2));
    for (auto [i, reg] : llvm::enumerate(op.registers)) {
      ASSERT_TRUE(seen.insert(reg).second);
      for (int64_t warp = 0; warp < registers.size(Input::Warp); ++warp) {
        for (int64_t lane = 0; lane < registers.size(Input::Lane); ++lane) {
          // Which lane supplies the address, and which element from there.
          int64_t supplier = lane, element = i;
          if (!isVector) {
            int64_t row = lane / 4;
            element = 2 * (lane % 4) + i % 2;
            if (access.kind == Kind::TransposedMatrix)
              std::swap(row, element);
            supplier = 8 * (i / 2) + row;
          }
          int64_t offset =
              Slot{0, supplier, warp}.in(access.address).value()[0] + op.offset;
          int64_t address =
              shared.swizzle().value_or(Swizzle()).apply(offset) * bytes;
          ASSERT_EQ(address % (isVector ? count * bytes : 16), 0);
          ASSERT_EQ(address + element * bytes,
                    byteOf(shared, Slot{reg, lane, warp}.in(registers).value(),
                           bits));
        }
      }
    }
  }
  ASSERT_EQ(std::ssize(seen), registers.size(Input::Register));
}

SharedAccess plan(const Layout &registers, const Layout &shared,
                  unsigned bits) {
  SharedAccess access = planSharedAccess(registers, shared, bits).value();
  expectMoves(access, registers, shared, bits);
  return access;
}

std::vector<size_t> widthsOf(const SharedAccess &access) {
  std::vector<size_t> widths;
  for (const SharedAccess::Instruction &op : access.instructions)
    widths.push_back(op.registers.size());
  return widths;
}

/// Plans a fragment layout, whose pairs lie along `pairDim`, both ways round.
void expectFragmentsMove(const Layout &registers, unsigned pairDim,
                         unsigned bits) {
  for (unsigned dim : {0, 1}) {
    std::optional<Layout> shared = swizzledLayout(registers.shape(), dim, bits);
    if (!shared)
      continue;
    SharedAccess access = plan(registers, *shared, bits);
    if (bits == 16) {
      EXPECT_EQ(access.kind,
                dim == pairDim ? Kind::Matrix : Kind::TransposedMatrix);
      EXPECT_EQ(countBankConflicts(access, *shared, bits), 0U);
    } else {
      EXPECT_EQ(widthsOf(access).front(), dim == pairDim ? 2U : 1U);
    }
  }
}

TEST(SharedAccess, SwapsColumnsToMove32BitAccumulatorsWithoutConflicts) {
  for (int64_t columns : {8, 16, 32, 48, 128}) {
    Layout shared = swizzledLayout({64, columns}, 1, 32).value();
    SharedAccess access =
        plan(*accumulatorLayout(64, columns, 1, 1), shared, 32);
    EXPECT_EQ(countBankConflicts(access, shared, 32), 0U) << columns;
    EXPECT_EQ(access.swappingLanes != 0, columns > 8);
  }
}

TEST(SharedAccess, MovesAccumulatorsOfEveryWidth) {
  for (int64_t columns = 8; columns <= 256; columns += 8)
    expectFragmentsMove(*accumulatorLayout(64, columns, 1, 1), 1, 16);
}

TEST(SharedAccess, MovesAccumulatorsTheirSlicesAndTransposes) {
  for (auto [rows, columns, groupsM, groupsN] :
       std::initializer_list<std::array<unsigned, 4>>{{128, 176, 2, 1},
                                                      {192, 48, 3, 1},
                                                      {256, 24, 2, 1},
                                                      {384, 16, 3, 1},
                                                      {128, 128, 2, 2},
                                                      {64, 96, 1, 3}}) {
    Layout acc = accumulatorLayout(rows, columns, groupsM, groupsN).value();
    for (unsigned bits : {8, 16, 32, 64}) {
      expectFragmentsMove(acc, 1, bits);
      expectFragmentsMove(acc.permuteOutputs({1, 0}), 0, bits);
      if (groupsN == 1)
        expectFragmentsMove(
            sliceRegisters(acc, {0, 8}, {rows, columns - 8}).value().layout, 1,
            bits);
    }
  }
}

TEST(SharedAccess, UsesTheWidestMatrixInstructions) {
  auto widths = [](int64_t rows, int64_t columns, int64_t sharedColumns) {
    return widthsOf(plan(*accumulatorLayout(rows, columns, 1, 1),
                         *swizzledLayout({rows, sharedColumns}, 1, 16), 16));
  };
  EXPECT_EQ(widths(64, 256, 256), std::vector<size_t>(16, 8));
  EXPECT_EQ(widths(64, 24, 24), (std::vector<size_t>{8, 4}));
  EXPECT_EQ(widths(128, 8, 8), std::vector<size_t>{8});
  EXPECT_EQ(widths(64, 88, 128), (std::vector<size_t>{8, 8, 8, 8, 8, 4}));
}

TEST(SharedAccess, UsesTheWidestVectors) {
  // Each thread has eight adjacent columns, in registers that are not adjacent.
  Layout registers({{Input::Register, {{2, 4, 0}, {8, 1, 1}}},
                    {Input::Lane, {{8, 8, 1}, {4, 1, 0}}},
                    {Input::Warp, {{3, 0}}}},
                   {8, 64});
  for (unsigned bits : {8, 16, 32, 64}) {
    SharedAccess access =
        plan(registers, *swizzledLayout({8, 64}, 1, bits), bits);
    EXPECT_EQ(access.kind, Kind::Vector);
    EXPECT_EQ(widthsOf(access).front(), std::min(8U, 128 / bits));
  }
  Layout padded({{Input::dim(0), {{8, 66}}}, {Input::dim(1), {{64, 1}}}},
                {528});
  EXPECT_EQ(widthsOf(plan(registers, padded, 16)).front(), 2U);
  Layout finelySwizzled(
      {{Input::dim(0), {{8, 64}}}, {Input::dim(1), {{64, 1}}}}, {512},
      Swizzle{3, 2, 4});
  EXPECT_EQ(widthsOf(plan(registers, finelySwizzled, 16)).front(), 4U);
}

TEST(SharedAccess, CountsTheConflictsThatASwizzleRemoves) {
  Layout rowMajor({{Input::dim(0), {{64, 64}}}, {Input::dim(1), {{64, 1}}}},
                  {4096});
  SharedAccess access = plan(*accumulatorLayout(64, 64, 1, 1), rowMajor, 16);
  EXPECT_EQ(countBankConflicts(access, rowMajor, 16), 16 * 7U);
}

TEST(SharedAccess, AlwaysReachesAStridedLayout) {
  Random random;
  for (int trial = 0; trial < 300; ++trial) {
    Layout registers = random.distribution(2, false);
    int64_t rows = registers.shape()[0], columns = registers.shape()[1];
    int64_t pitch = columns + random.pick({0, 0, 1, 4});
    Layout shared(
        {{Input::dim(0), {{rows, pitch}}}, {Input::dim(1), {{columns, 1}}}},
        {1024}, random.oneIn(2) ? Swizzle() : Swizzle{2, 1, 3});
    plan(registers, shared, random.pick({8, 16, 32, 64}));
  }
}

TEST(SharedAccess, MovesFragmentsWhoseOtherModesAreShuffled) {
  Random random;
  int matrices = 0;
  for (int trial = 0; trial < 200; ++trial) {
    Modes rest = {{2, 1, 0}, {2, 2, 0},  {2, 4, 0}, {2, 8, 0},
                  {2, 8, 1}, {2, 16, 1}, {2, 0}};
    if (random.oneIn(2))
      random.shuffle(rest);
    Modes lanes = {{4, 2, 1}, rest[0], rest[1], rest[2]};
    Modes local = {{2, 1, 1}, rest[3], rest[4], rest[5], {3, 16, 0}};
    random.shuffle(local);
    Layout registers({{Input::Register, local},
                      {Input::Lane, lanes},
                      {Input::Warp, {rest[6]}}},
                     {48, 32});
    matrices +=
        plan(registers, *swizzledLayout({48, 32}, random.between(0, 1), 16), 16)
            .kind != Kind::Vector;
  }
  EXPECT_GT(matrices, 50);
}

TEST(SharedAccess, FailsWithoutAnAdditiveAddress) {
  Layout halves = *accumulatorLayout(64, 192, 1, 2);
  EXPECT_FALSE(planSharedAccess(halves, *swizzledLayout({64, 192}, 1, 16), 16));
  EXPECT_EQ(plan(halves, *swizzledLayout({64, 192}, 1, 16, 64), 16).kind,
            Kind::Matrix);

  Layout ragged({{Input::Lane, {{32, 1}}}}, {24});
  EXPECT_FALSE(planSharedAccess(ragged, *swizzledLayout({24}, 0, 16), 16))
      << "dead slots";
  EXPECT_FALSE(planSharedAccess(halves, *swizzledLayout({64, 96}, 1, 16), 16))
      << "too small";
  EXPECT_FALSE(planSharedAccess(halves, *swizzledLayout({192}, 0, 16), 16))
      << "wrong rank";
}

} // namespace
} // namespace gpuc
