//===- PairMmas.cpp - One MMA for two CTAs --------------------------------===//
//
// Each CTA of a pair loads half the columns of a right operand, and the tensor
// cores of both read both halves. This pass only changes rings and copies.
// Which barriers span the pair follows, in the lowering, from who waits on
// them.
//
//===----------------------------------------------------------------------===//

#include "Boxes.h"
#include "gpuc/Dialect/Pipe/Pairs.h"
#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Target/TensorCopy.h"

#include "llvm/ADT/MapVector.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_PAIRMMAS
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

/// What the MMAs wait for is signalled in the even CTA alone. So no other role
/// may wait for it, and it must not come from `cp.async`, which cannot signal
/// another CTA.
static StringRef findObstacle(ChannelOp channel) {
  auto users = llvm::to_vector(channel->getUsers());
  for (Operation *take : users) {
    if (!isa<AcquireOp, PeekOp, WaitOp>(take) || !isInStream(take, Stream::Mma))
      continue;
    for (Operation *other : users) {
      if (isInStream(other, Stream::Fetch))
        return "threads copy an operand, and not TMA";
      if (isa<AcquireOp, PeekOp, WaitOp>(other) &&
          isa<WaitOp>(other) == isa<WaitOp>(take) &&
          !isInStream(other, Stream::Mma))
        return "threads read an operand of an MMA too";
    }
  }
  return {};
}

namespace {
/// How a ring of right operands is cut.
struct Halving {
  RingOp ring;
  /// The ring's dimension that is the operand's columns.
  unsigned dim = 1;
  RankedTensorType half;
  /// The ring's dimension for each of its tensor map's.
  std::array<unsigned, 2> order = {};
  TensorCopy copy;
};
} // namespace

static std::optional<Halving> planHalving(Value operand) {
  RankedTensorType type = cast<RingType>(operand.getType()).getTile();
  Halving plan{.ring = getStorage(operand), .half = tile::halveColumns(type)};
  if (!plan.half)
    return std::nullopt;
  if (plan.ring.getType().getTile() != type) {
    plan.dim = 0;
    plan.half = tile::getTransposedType(plan.half, {1, 0});
  }
  unsigned contiguous = tile::getContiguousDim(plan.half);
  plan.order = {contiguous, 1 - contiguous};
  std::optional<TensorCopy> copy = matchTensorCopy(
      *tile::getLayout(plan.half), plan.order, tile::getStorageBits(type));
  if (!copy)
    return std::nullopt;
  plan.copy = *copy;
  return plan;
}

/// A view is a transposition.
static void retype(Value ring, RankedTensorType tile) {
  Type old = ring.getType();
  ring.setType(RingType::get(ring.getContext(), tile));
  for (Operation *user : ring.getUsers())
    if (auto view = dyn_cast<ViewOp>(user))
      retype(view, view.getType() == old
                       ? tile
                       : tile::getTransposedType(tile, {1, 0}));
}

/// Copies the CTA's half of the tile that `first` begins.
static void copyHalf(CopyInOp first, const Halving &plan, BoxMaps &maps) {
  auto launch = first->getParentOfType<tile::LaunchOp>();
  SmallVector<int64_t> box(maps.getMap(first).getBox());
  for (auto [extent, dim] : llvm::zip(box, plan.order))
    extent = plan.copy.box[dim];
  Value map = maps.get(first, box, plan.copy.swizzleBytes);

  ImplicitLocOpBuilder b(first.getLoc(), first);
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, b.getI32Type(), value);
  };
  Value rank = arith::AndIOp::create(
      b,
      arith::IndexCastUIOp::create(b, b.getI32Type(),
                                   launch.getCoordinates().front()),
      number(1));
  SmallVector<Value> start(first.getCoordinates());
  Value &column = start[plan.order[0] != plan.dim];
  column = arith::AddIOp::create(
      b, column,
      arith::MulIOp::create(b, rank, number(plan.half.getDimSize(plan.dim))));

  for (const TensorCopy::Piece &piece : plan.copy.pieces) {
    SmallVector<Value> coordinates = start;
    for (auto [coordinate, dim] : llvm::zip(coordinates, plan.order))
      coordinate =
          b.createOrFold<arith::AddIOp>(coordinate, number(piece.origin[dim]));
    auto copy = cast<CopyInOp>(b.clone(*first));
    copy.getMapMutable().assign(map);
    copy.getCoordinatesMutable().assign(coordinates);
    copy.setOffset(piece.byteOffset);
    copy.setBytes(llvm::product_of(box) * tile::getStorageBits(plan.half) / 8);
  }
}

/// Returns the obstacle, and changes nothing, if there is one.
static StringRef pairMmas(tile::LaunchOp launch) {
  // Every other role takes the slots that these do, whichever path it is on.
  tile::PairDifferences differences(launch);
  if (tile::containsOp(launch, [&](Operation *op) {
        return isInStream(op, Stream::Mma) &&
               (!differences.runsAlike(op) ||
                differences.get(op->getOperands()));
      }))
    return "neighbouring points take different paths";
  for (auto channel : launch.getOps<ChannelOp>())
    if (StringRef obstacle = findObstacle(channel); !obstacle.empty())
      return obstacle;
  llvm::MapVector<RingOp, std::optional<Halving>> plans;
  launch.walk([&](AccumulateOp mma) {
    plans[getStorage(mma.getB())] = planHalving(mma.getB());
  });
  if (plans.empty() ||
      llvm::any_of(plans, [](const auto &entry) { return !entry.second; }))
    return "no boxes give half of a right operand";

  BoxMaps maps(launch);
  for (auto &[ring, plan] : plans) {
    for (Operation *user : llvm::to_vector(ring->getUsers())) {
      auto copy = dyn_cast<CopyInOp>(user);
      if (!copy)
        continue;
      if (copy.getOffset() == 0)
        copyHalf(copy, *plan, maps);
      copy.erase();
    }
    retype(ring, plan->half);
  }
  launch.eraseUnusedParameters();
  launch->setAttr(kPairedAttr, UnitAttr::get(launch.getContext()));
  return {};
}

namespace {
struct PairMmas : pipe::impl::PairMmasBase<PairMmas> {
  void runOnOperation() override {
    Builder b(&getContext());
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      auto found = dyn_cast_if_present<StringAttr>(
          launch->removeAttr(tile::kPairingObstacleAttr));
      if (!found)
        continue;
      StringRef obstacle = found.empty() ? pairMmas(launch) : found.getValue();
      addToReport(launch, "pairs",
                  b.getStringAttr(obstacle.empty()
                                      ? "two CTAs share each MMA"
                                      : "none: " + obstacle.str()));
    }
  }
};
} // namespace
