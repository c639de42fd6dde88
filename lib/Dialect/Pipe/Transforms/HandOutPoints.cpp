//===- HandOutPoints.cpp - Points for whichever CTA is free ---------------===//
//
// A CTA starts with the point of its own number. For each further one, the role
// that runs furthest ahead draws from a counter, and a channel brings the
// number to every role. The counter is scratch memory of the call, so calls on
// different streams and replays of a graph each start from zero.
//
//===----------------------------------------------------------------------===//

#include "Reporting.h"
#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_HANDOUTPOINTS
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

/// With two slots, a role that stores the last point's tiles does not hold up
/// the draw for the next.
static constexpr unsigned depth = 2;

/// The loop of `role` over the points, if its trips run one after another.
static scf::ForOp getPointLoop(RoleOp role) {
  auto loops = llvm::filter_to_vector(role.getOps<scf::ForOp>(), [](auto loop) {
    return loop->hasAttr(tile::kIndependentAttr);
  });
  if (loops.size() != 1 || role.getInstances() > 1 ||
      llvm::any_of(*loops.front().getBody(),
                   [](Operation &op) { return op.hasAttr(kStageAttr); }))
    return nullptr;
  return loops.front();
}

static bool loads(scf::ForOp loop) {
  return loop
      .walk([](Operation *op) {
        return isa<CopyInOp, FetchOp>(op) ? WalkResult::interrupt()
                                          : WalkResult::advance();
      })
      .wasInterrupted();
}

/// With a `counter`, this role draws for all.
static void followChannel(scf::ForOp loop, Value ring, Value channel,
                          Value counter) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto initial = llvm::to_vector(llvm::concat<Value>(
      ValueRange(loop->getOperands().take_front()), loop.getInitArgs()));
  auto repeat = scf::WhileOp::create(
      b, TypeRange(ValueRange(initial)), initial,
      [&](OpBuilder &inner, Location loc, ValueRange state) {
        Value exists =
            arith::CmpIOp::create(inner, loc, arith::CmpIPredicate::slt,
                                  state.front(), loop.getUpperBound());
        scf::ConditionOp::create(inner, loc, exists, state);
      },
      nullptr);
  repeat.getAfter().takeBody(loop.getRegion());

  scf::YieldOp yield = repeat.getYieldOp();
  b.setInsertionPoint(yield);
  if (counter) {
    Value slot = AcquireOp::create(b, channel);
    ClaimOp::create(b, counter, ring, slot);
    CommitOp::create(b, channel, slot);
  }
  Value slot = WaitOp::create(b, channel);
  Value drawn = ClaimedOp::create(b, ring, slot);
  ReleaseOp::create(b, channel, slot);
  yield->insertOperands(
      0, arith::AddIOp::create(b, drawn, loop.getStep()).getResult());
  loop->replaceAllUsesWith(repeat.getResults().drop_front());
  loop.erase();
}

static LogicalResult handOut(tile::LaunchOp launch) {
  auto loops = llvm::map_to_vector(launch.getOps<RoleOp>(), getPointLoop);
  // A launch of one role has several CTAs on an SM, which even each other out.
  if (!launch->hasAttr(tile::kUnevenAttr) || loops.size() < 2 ||
      llvm::is_contained(loops, nullptr))
    return failure();

  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  auto memory = memref::AllocOp::create(b, MemRefType::get({}, b.getI64Type()));
  memory->setAttr(tile::kZeroedAttr, b.getUnitAttr());
  Value counter =
      launch.capture(memref::ExtractAlignedPointerAsIndexOp::create(b, memory));

  b.setInsertionPointToStart(launch.getBody());
  auto number = RankedTensorType::get({chunkBytes / 8}, b.getI64Type());
  Value ring = RingOp::create(
      b,
      b.getType<RingType>(tile::withLayout(
          number, *swizzledLayout(number.getShape(), 0, 64, chunkBytes))),
      depth, IntegerAttr());
  Value channel = ChannelOp::create(b, depth, ring, IntegerAttr());

  scf::ForOp *leader = llvm::find_if(loops, loads);
  if (leader == loops.end())
    leader = loops.begin();
  for (scf::ForOp &loop : loops)
    followChannel(loop, ring, channel, &loop == leader ? counter : Value());
  return success();
}

namespace {
struct HandOutPoints : pipe::impl::HandOutPointsBase<HandOutPoints> {
  void runOnOperation() override {
    Builder b(&getContext());
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      if (Attribute order = launch->removeAttr(tile::kPointOrderAttr))
        addToReport(launch, "tile_order", order);
      if (succeeded(handOut(launch)))
        addToReport(launch, "tiles_handed_out", b.getStringAttr("on demand"));
    }
  }
};
} // namespace
