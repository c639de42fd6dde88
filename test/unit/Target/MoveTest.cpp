//===- MoveTest.cpp - Plans that move elements between threads ------------===//

#include "../Layout/Enumeration.h"
#include "gpuc/Target/Collectives.h"
#include "gpuc/Target/Wgmma.h"
#include "llvm/Support/MathExtras.h"

#include <map>

using namespace gpuc;

namespace {

constexpr int64_t warps = 4;

/// Any layout of `shape` over whole warps, with its digits in random order.
Layout randomLayout(Random &random, llvm::ArrayRef<int64_t> shape) {
  llvm::SmallVector<Input> digits(5, Input::Lane);
  digits.append(2, Input::Warp);
  digits.append(random.between(0, 3), Input::Register);
  random.shuffle(digits);
  Coordinates covered(shape.size(), 1);
  std::map<Input, Modes> modes;
  auto add = [&](Input input, int64_t extent, unsigned axis) {
    bool replicates = covered[axis] >= shape[axis] && !random.oneIn(4);
    modes[input].push_back({extent, replicates ? 0 : covered[axis], axis});
    covered[axis] *= replicates ? 1 : extent;
  };
  for (Input input : digits)
    add(input, input == Input::Register ? random.between(2, 3) : 2,
        random.between(0, shape.size() - 1));
  for (auto [axis, extent] : llvm::enumerate(shape))
    add(Input::Register, llvm::divideCeilSigned(extent, covered[axis]), axis);
  return {std::vector<Layout::InputModes>(modes.begin(), modes.end()), shape};
}

/// The coordinates of a slot, if they are in the space.
std::optional<Coordinates> locate(const MoveSide &side, const Slot &slot) {
  Coordinates point = side.getOffsets(slot.reg);
  for (auto [axis, x] : llvm::enumerate(point)) {
    x += evaluate(side.layout.modes(Input::Lane), slot.lane, axis) +
         evaluate(side.layout.modes(Input::Warp), slot.warp, axis);
    if (x < 0 || x >= side.layout.shape()[axis])
      return std::nullopt;
  }
  return point;
}

int64_t countShuffles(const Route &route) {
  int64_t count = 0;
  for (llvm::ArrayRef<RoutePiece> pieces : route)
    count += llvm::count_if(
        pieces, [](const RoutePiece &p) { return p.source != LaneMap(); });
  return count;
}

/// The conflicts of every instruction of every warp.
unsigned countConflicts(const MoveSide &side, const Staging &staging,
                        const AccessForm &form, unsigned elementBytes) {
  unsigned conflicts = 0;
  MoveSide givers = form.getAddressSide(side);
  for (const StagedAccess &access : listAccesses(side, form)) {
    for (int64_t warp = 0; warp < warps; ++warp) {
      Coordinates addresses;
      for (int64_t lane = 0; lane < lanesPerWarp; ++lane) {
        Slot slot{access.registers.front().first, lane, warp};
        addresses.push_back(staging.swizzle(
            staging.getStridedOffset(locate(givers, slot).value())));
      }
      conflicts += countBankConflicts(addresses, form.getBytes(elementBytes));
    }
  }
  return conflicts;
}

TEST(Route, BringsEachSlotItsElement) {
  Random random;
  int routed = 0, shuffled = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    Coordinates shape = {random.between(1, 9), random.between(1, 12)};
    Layout from = randomLayout(random, shape);
    // Keep the warps, and often the lanes, of a random window of the source.
    Modes lanes(from.modes(Input::Lane)), regs(from.modes(Input::Register));
    if (random.oneIn(2))
      random.shuffle(lanes);
    random.shuffle(regs);
    Move move{MoveSide(from),
              MoveSide(Layout({{Input::Register, regs},
                               {Input::Lane, lanes},
                               {Input::Warp, Modes(from.modes(Input::Warp))}},
                              shape))};
    if (random.oneIn(3))
      move.to = MoveSide(randomLayout(random, shape));
    if (random.oneIn(2))
      move.to.offsets[1] = random.between(-3, 3);
    std::optional<Route> route = planRoute(move);
    if (!route)
      continue;
    ++routed;
    shuffled += countShuffles(*route) > 0;
    for (const Slot &slot : slotsOf(move.to.layout)) {
      std::optional<Coordinates> wanted = locate(move.to, slot), got;
      for (const RoutePiece &piece : (*route)[slot.reg])
        if ((piece.lanes >> slot.lane) & 1)
          got = locate(move.from,
                       {piece.reg, piece.source.apply(slot.lane), slot.warp});
      ASSERT_TRUE(!wanted || got == wanted);
    }
  }
  EXPECT_GT(routed, 500);
  EXPECT_GT(shuffled, 100);
}

TEST(Route, StaysInRegistersForDerivedLayouts) {
  Layout acc = accumulatorLayout(64, 176, 1, 1).value();
  Move broadcast{MoveSide(dropAxes(acc, 1)),
                 MoveSide(mapAxes(acc, {{1, 1, 0}, {1, 0, 0}}, {64}))};
  EXPECT_EQ(countShuffles(planRoute(broadcast).value()), 0);

  Layout part = sliceRegisters(acc, {0, 16}, {50, 61}).value().layout;
  MoveSide window(mapAxes(acc, {{1, 1, 0}, {1, 1, 1}}, part.shape()));
  window.offsets[1] = -16;
  EXPECT_EQ(countShuffles(planRoute({window, MoveSide(part)}).value()), 0);
  EXPECT_EQ(countShuffles(planRoute({MoveSide(part), window}).value()), 0);
}

TEST(Staging, GivesEachElementItsOwnAlignedPlace) {
  Random random;
  for (int trial = 0; trial < 150; ++trial) {
    Coordinates shape = {random.between(1, 100), random.between(1, 100)};
    Move move{MoveSide(randomLayout(random, shape)),
              MoveSide(randomLayout(random, shape)),
              static_cast<unsigned>(random.pick({1, 2, 4, 8}))};
    Staging staging = planStaging(move, chooseBox(move));
    int64_t elements = llvm::product_of(staging.box);
    ASSERT_LE(elements * move.elementBytes, maxScratchBytes);

    int64_t vector = std::max(staging.read.getBytes(move.elementBytes),
                              staging.write.getBytes(move.elementBytes)) /
                     move.elementBytes;
    std::vector<bool> taken(elements);
    for (const Coordinates &point : listBoxes(staging.box, {1, 1})) {
      int64_t index =
          staging.swizzle(staging.getStridedOffset(point)) / move.elementBytes;
      ASSERT_FALSE(taken.at(index));
      taken[index] = true;
      ASSERT_EQ(index % vector, point[staging.axis] % vector);
    }
    for (const StagedAccess &access : listAccesses(move.from, staging.write)) {
      uint32_t positions = 0;
      for (auto [reg, position] : access.registers)
        positions |= 1U << position;
      ASSERT_EQ(positions, (1U << staging.write.size()) - 1);
    }
  }
}

TEST(Staging, HasNoBankConflictsBetweenBlockedAndAccumulatorLayouts) {
  std::vector<Layout> layouts = {accumulatorLayout(64, 64, 1, 1).value()};
  for (int64_t vector : {1, 2, 4, 8}) {
    layouts.push_back(blockedLayout({64, 64}, {1, 0}, vector, warps));
    layouts.push_back(blockedLayout({64, 64}, {0, 1}, vector, warps));
  }
  for (unsigned bytes : {1, 2, 4, 8}) {
    for (const Layout &from : layouts) {
      for (const Layout &to : layouts) {
        Move move{MoveSide(from), MoveSide(to), bytes};
        Staging staging = planStaging(move, chooseBox(move));
        ASSERT_EQ(countConflicts(move.from, staging, staging.write, bytes) +
                      countConflicts(move.to, staging, staging.read, bytes),
                  0)
            << testing::PrintToString(from) << " to "
            << testing::PrintToString(to) << ", " << bytes << " bytes";
      }
    }
  }
}

TEST(Staging, UsesWideAccessesWhereBothSidesHaveRuns) {
  Move move{MoveSide(accumulatorLayout(64, 64, 1, 1).value()),
            MoveSide(blockedLayout({64, 64}, {1, 0}, 4, warps))};
  Staging staging = planStaging(move, chooseBox(move));
  EXPECT_EQ(staging.write.size(), 2);
  EXPECT_EQ(staging.read.size(), 4);
}

TEST(Collectives, ScratchIsBoundedForAnyShape) {
  for (const Coordinates &mnk :
       {Coordinates{300, 300, 300}, {1, 100000, 1}, {16, 16, 4096}}) {
    auto blocked = [](int64_t rows, int64_t columns) {
      return blockedLayout({rows, columns}, {1, 0}, 2, warps);
    };
    EXPECT_LE(planProduct(blocked(mnk[0], mnk[2]), blocked(mnk[2], mnk[1]),
                          blocked(mnk[0], mnk[1]), 8, 8, false)
                  .getScratchBytes(),
              maxScratchBytes);
  }
}

} // namespace
