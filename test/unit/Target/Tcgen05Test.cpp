//===- Tcgen05Test.cpp - Blackwell's plans against the manual -------------===//

#include "gpuc/Target/Tcgen05.h"

#include "Manual.h"
#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/TensorMemory.h"
#include "gpuc/Target/Wgmma.h"

#include <bit>
#include <set>

namespace gpuc {
namespace {

/// An (x, k) tile in shared memory.
Layout shared(int64_t x, int64_t k, bool mnMajor, unsigned bits,
              unsigned most = 128) {
  return swizzledLayout({x, k}, mnMajor ? 0 : 1, bits, most).value();
}

/// The lane and the bit within it at which an element lies.
Coordinates bitOf(const Layout &tensor, int64_t row, int64_t column,
                  unsigned bits) {
  Coordinates place =
      tensor.apply({{Input::dim(0), row}, {Input::dim(1), column}}).value();
  return {place[0], place[1] * bits};
}

/// The lane of row `x` of an instruction with `m` rows.
int64_t laneOf(int64_t x, int64_t m) {
  return m == 64 ? x % 16 + 32 * (x / 16) : x;
}

/// Checks the elements from `origin` that an instruction finds at `offset`.
void expectFinds(const Tcgen05Plan::Operand &operand, int64_t offset,
                 const Layout &tile, Coordinates origin, Coordinates extents,
                 unsigned bits) {
  int64_t base = tile.isShared() ? sharedAlignment(tile, bits) : 0;
  if (tile.isShared()) {
    ASSERT_EQ(offset % 16, 0);
    ASSERT_LT(offset % base, 128) << "would need a base offset";
    ASSERT_EQ(operand.descriptor & 0x3FFFC000C000FFFF, uint64_t{1} << 46);
  }
  uint64_t descriptor = operand.descriptor | (base + offset) >> 4;
  for (int64_t x = 0; x < extents[0]; ++x) {
    for (int64_t y = 0; y < extents[1]; ++y) {
      if (tile.isShared())
        ASSERT_EQ(operandAddress(descriptor, operand.mnMajor, x, y, bits),
                  base + byteOf(tile, {origin[0] + x, origin[1] + y}, bits));
      else
        ASSERT_EQ(bitOf(tile, origin[0] + x, origin[1] + y, bits),
                  (Coordinates{laneOf(x, extents[0]), offset * 32 + y * bits}));
    }
  }
}

/// The width of the plan for an (m, k) and an (n, k) tile, or 0 if there is
/// none. Checks that it sums every product once.
int64_t widthOf(const Layout &a, const Layout &b, unsigned bits) {
  SCOPED_TRACE(testing::PrintToString(a) + " times " +
               testing::PrintToString(b));
  int64_t m = a.size(Input::dim(0)), n = b.size(Input::dim(0)),
          k = b.size(Input::dim(1));
  Layout acc = tensorMemoryLayout(m, n);
  std::optional<Tcgen05Plan> plan =
      planTcgen05(acc, a, b.permuteInputs({1, 0}), bits);
  if (!plan)
    return 0;
  EXPECT_TRUE(plan->m == std::min<int64_t>(m, 128) && plan->n % 16 == 0 &&
              plan->n <= 256 && plan->k * bits == 256);
  const Tcgen05Plan::Instruction *op = plan->instructions.begin();
  if (std::ssize(plan->instructions) * plan->m * plan->n * plan->k != m * n * k)
    return -1;
  for (int64_t row = 0; row < m; row += plan->m) {
    for (int64_t column = 0; column < n; column += plan->n) {
      expectFinds({}, op->accOffset, acc, {row, column}, {plan->m, plan->n},
                  32);
      for (int64_t step = 0, start = op->accOffset; step < k;
           step += plan->k, ++op) {
        EXPECT_EQ((Coordinates{op->row, op->column, op->step, op->accOffset}),
                  (Coordinates{row, column, step, start}));
        expectFinds(plan->a, op->aOffset, a, {row, step}, {plan->m, plan->k},
                    bits);
        expectFinds(plan->b, op->bOffset, b, {column, step}, {plan->n, plan->k},
                    bits);
      }
    }
  }
  return plan->n;
}

TEST(Tcgen05, CoversEveryWidthSwizzleMajorAndType) {
  Random random;
  for (int64_t n = 16; n <= 256; n += 16) {
    for (unsigned bits : {8, 16, 32}) {
      int64_t m = random.pick({64, 128, 256}),
              k = random.between(1, 4) * 256 / bits;
      auto make = [&](int64_t x) {
        bool mnMajor = bits < 32 && random.oneIn(2);
        return shared(x, k, mnMajor, bits, random.pick({0, 32, 64, 128}));
      };
      Layout a = random.oneIn(3) ? tensorMemoryLayout(m, k) : make(m);
      ASSERT_EQ(widthOf(a, make(n), bits), n);
    }
  }
}

TEST(Tcgen05, NarrowsToWhatOneInstructionCanRead) {
  Layout a = shared(128, 16, false, 16);
  EXPECT_EQ(widthOf(a, shared(512, 16, true, 16), 16), 256);
  EXPECT_EQ(widthOf(a, shared(320, 16, false, 16), 16), 160);
  EXPECT_EQ(widthOf(a, shared(320, 16, true, 16), 16), 64)
      << "160 ends inside a block";
}

TEST(Tcgen05, RefusesWhatTheHardwareCannotDo) {
  Layout a = shared(128, 32, false, 16), b = shared(64, 32, false, 16);
  EXPECT_EQ(widthOf(a, shared(24, 32, false, 16), 16), 0);
  EXPECT_EQ(widthOf(a, shared(64, 16, false, 16), 16), 0) << "shapes disagree";
  EXPECT_EQ(widthOf(shared(128, 8, false, 16), shared(64, 8, false, 16), 16),
            0);
  EXPECT_EQ(widthOf(shared(128, 32, true, 32), shared(64, 32, false, 32), 32),
            0);
  Layout sparse({{Input::dim(0), {{128, 1, 0}}}, {Input::dim(1), {{32, 2, 1}}}},
                {128, 64});
  EXPECT_EQ(widthOf(sparse, b, 16), 0);
  EXPECT_FALSE(planTcgen05(tensorMemoryLayout(128, 128),
                           shared(128, 128, false, 16),
                           tensorMemoryLayout(128, 128), 16));
}

/// In the shape 32x32b, register r of lane t is column r of the warp's lane t.
/// In 16x32bx2 it is of lane t % 16, and from t = 16 an offset further.
void expectMoves(const Layout &registers, const Layout &tensor, unsigned bits) {
  TensorAccess access = planTensorAccess(registers, tensor, bits).value();
  int64_t lanes = access.halfOffset ? 16 : 32;
  std::set<unsigned> moved;
  for (const TensorAccess::Instruction &instruction : access.instructions) {
    size_t total = instruction.registers.size() * bits;
    ASSERT_TRUE(total >= 32 && std::has_single_bit(total));
    for (auto [i, reg] : llvm::enumerate(instruction.registers)) {
      ASSERT_TRUE(moved.insert(reg).second);
      for (int64_t warp = 0; warp < registers.size(Input::Warp); ++warp) {
        int64_t column =
            instruction.column + evaluate(access.warpColumns, warp);
        for (int64_t lane : {0, 13, 31}) {
          Coordinates point = Slot{reg, lane, warp}.in(registers).value();
          ASSERT_EQ(
              bitOf(tensor, point[0], point[1], bits),
              (Coordinates{
                  warp % 4 * 32 + lane % lanes,
                  (column + lane / lanes * access.halfOffset.value_or(0)) * 32 +
                      static_cast<int64_t>(i) * bits}));
        }
      }
    }
  }
  ASSERT_EQ(std::ssize(moved), registers.size(Input::Register));
}

TEST(Tcgen05, MovesEveryLayoutOfRows) {
  for (int64_t rows : {64, 128, 256})
    for (int64_t columns = 16; columns <= 256; columns += 16)
      for (unsigned groupsM : {1, 2})
        for (unsigned groupsN : {1, 2, 3})
          if (auto registers = rowLayout(rows, columns, groupsM, groupsN))
            for (unsigned bits : {8, 16, 32})
              expectMoves(*registers, tensorMemoryLayout(rows, columns), bits);
}

TEST(Tcgen05, AThreadReachesOnlyWholeCellsOfItsLane) {
  Layout tensor = tensorMemoryLayout(128, 32);
  auto withModes = [](Modes registers, Modes warps) {
    return Layout({{Input::Register, registers},
                   {Input::Lane, {{32, 1, 0}}},
                   {Input::Warp, warps}},
                  {128, 32});
  };
  EXPECT_FALSE(planTensorAccess(*accumulatorLayout(128, 32, 1, 1), tensor, 32));
  EXPECT_FALSE(planTensorAccess(
      withModes({{32, 1, 1}}, {{2, 64, 0}, {2, 32, 0}}), tensor, 32));
  Layout alternate = withModes({{16, 2, 1}}, {{4, 32, 0}, {2, 1, 1}});
  expectMoves(alternate, tensor, 32);
  EXPECT_FALSE(planTensorAccess(alternate, tensor, 16));
}

} // namespace
} // namespace gpuc
