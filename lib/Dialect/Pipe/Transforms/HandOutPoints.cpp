//===- HandOutPoints.cpp - Points for whichever CTA is free ---------------===//
//
// The role that runs furthest ahead asks for more work, and a channel brings
// the answer to every role. There are two things to ask:
//
// - The hardware, if it can cancel clusters. The grid then has a CTA for each
//   point, and one that is done takes over from one that has yet to start.
//   Under a limit on SMs the grid is that small, and each CTA has every n-th
//   point.
// - A counter. It is scratch memory of the call, so calls on different streams
//   and replays of a graph each start from zero.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Dialect/Pipe/Pairs.h"
#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Target/Machine.h"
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
/// the request for the next.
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

namespace {

class HandOut {
public:
  /// `loops` has the loop over the points of each role.
  HandOut(tile::LaunchOp launch, SmallVector<scf::ForOp> loops);

  void byCounter();
  /// `points` is the number of points, as a host value.
  void byCancelling(Value points);

private:
  /// Reads the next answer, for which the leader has to `ask` first.
  template <typename Read>
  Read exchange(ImplicitLocOpBuilder &b, scf::ForOp loop,
                function_ref<void(Value slot)> ask);

  tile::LaunchOp launch;
  SmallVector<scf::ForOp> loops;
  scf::ForOp leader;
  Value ring, channel;
};

} // namespace

HandOut::HandOut(tile::LaunchOp launch, SmallVector<scf::ForOp> pointLoops)
    : launch(launch), loops(std::move(pointLoops)) {
  // One thread asks more cheaply than several.
  leader = *llvm::max_element(loops, [](scf::ForOp a, scf::ForOp b) {
    auto rank = [](scf::ForOp loop) {
      return tile::containsOp<CopyInOp, FetchOp>(loop)
                 ? 1 + (loop->getParentOfType<RoleOp>().getThreads() == 1)
                 : 0;
    };
    return rank(a) < rank(b);
  });

  auto b =
      ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), launch.getBody());
  auto answer = RankedTensorType::get({chunkBytes / 8}, b.getI64Type());
  ring = RingOp::create(
      b,
      b.getType<RingType>(tile::withLayout(
          answer, *swizzledLayout(answer.getShape(), 0, 64, chunkBytes))),
      depth, IntegerAttr());
  channel = ChannelOp::create(b, depth, ring, IntegerAttr());
}

template <typename Read>
Read HandOut::exchange(ImplicitLocOpBuilder &b, scf::ForOp loop,
                       function_ref<void(Value slot)> ask) {
  if (loop == leader) {
    Value slot = AcquireOp::create(b, channel);
    ask(slot);
    CommitOp::create(b, channel, slot);
  }
  Value slot = WaitOp::create(b, channel);
  auto answer = Read::create(b, ring, slot);
  ReleaseOp::create(b, channel, slot);
  return answer;
}

static SmallVector<Value> prepend(Value first, ValueRange rest) {
  SmallVector<Value> values = {first};
  llvm::append_range(values, rest);
  return values;
}

void HandOut::byCounter() {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  auto memory = memref::AllocOp::create(b, MemRefType::get({}, b.getI64Type()));
  memory->setAttr(tile::kZeroedAttr, b.getUnitAttr());
  Value counter =
      launch.capture(memref::ExtractAlignedPointerAsIndexOp::create(b, memory));

  for (scf::ForOp loop : loops) {
    b.setInsertionPoint(loop);
    b.setLoc(loop.getLoc());
    SmallVector<Value> initial =
        prepend(loop.getLowerBound(), loop.getInitArgs());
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
    Value drawn = exchange<ClaimedOp>(
        b, loop, [&](Value slot) { ClaimOp::create(b, counter, ring, slot); });
    yield->insertOperands(
        0, arith::AddIOp::create(b, drawn, loop.getStep()).getResult());
    loop->replaceAllUsesWith(repeat.getResults().drop_front());
  }
  for (scf::ForOp loop : loops)
    loop.erase();
}

void HandOut::byCancelling(Value points) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  Value limit = tile::SmCountOp::create(b, b.getIndexType());
  limit.getDefiningOp()->setAttr(tile::kLimitOnlyAttr, b.getUnitAttr());
  Value ctas = arith::MinUIOp::create(
      b, points, isPaired(launch) ? tile::countPairedCtas(b, limit) : limit);
  launch.getGridMutable().assign(ctas);

  for (scf::ForOp loop : loops) {
    b.setInsertionPoint(loop);
    b.setLoc(loop.getLoc());
    loop.setStep(launch.capture(ctas));
    SmallVector<Value> initial = prepend(
        arith::IndexCastUIOp::create(b, b.getI32Type(), loop.getLowerBound()),
        loop.getInitArgs());
    auto repeat = scf::WhileOp::create(
        b, TypeRange(ValueRange(initial)), initial, nullptr,
        [](OpBuilder &inner, Location loc, ValueRange state) {
          scf::YieldOp::create(inner, loc, state);
        });
    loop->replaceAllUsesWith(repeat.getResults().drop_front());

    Block *body = repeat.getBeforeBody();
    loop->moveBefore(body, body->end());
    b.setInsertionPoint(loop);
    loop.setLowerBound(arith::IndexCastUIOp::create(b, b.getIndexType(),
                                                    body->getArgument(0)));
    loop.getInitArgsMutable().assign(body->getArguments().drop_front());
    b.setInsertionPointAfter(loop);
    auto answer = exchange<CancelledOp>(
        b, loop, [&](Value slot) { CancelOp::create(b, ring, slot, channel); });
    scf::ConditionOp::create(b, answer.getAny(),
                             prepend(answer.getCta(), loop.getResults()));
  }
  launch.eraseUnusedParameters();
}

/// The bound of `loop` as a host value, or null if only the device knows it.
static Value getHostBound(tile::LaunchOp launch, scf::ForOp loop) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  std::optional<int64_t> constant = getConstantIntValue(loop.getUpperBound());
  return constant ? arith::ConstantIndexOp::create(b, *constant)
                  : launch.getHostValue(loop.getUpperBound());
}

/// Returns how, for the report; empty if each CTA keeps every n-th point.
static StringRef handOut(tile::LaunchOp launch, const Machine &machine) {
  auto loops = llvm::map_to_vector(launch.getOps<RoleOp>(), getPointLoop);
  // A launch of one role has several CTAs on an SM, which even each other out.
  if (loops.size() < 2 || llvm::is_contained(loops, nullptr))
    return {};
  // The size of its clusters is not known, and its points are even.
  if (tile::containsOp<CopyInOp>(
          launch, [](CopyInOp copy) { return copy->hasAttr(kMulticastAttr); }))
    return {};
  if (Value points = machine.cancelsClusters
                         ? getHostBound(launch, loops.front())
                         : Value()) {
    HandOut(launch, loops).byCancelling(points);
    return "by cluster launch control";
  }
  if (!launch->hasAttr(tile::kUnevenAttr) || isPaired(launch))
    return {};
  HandOut(launch, loops).byCounter();
  return "on demand";
}

namespace {
struct HandOutPoints : pipe::impl::HandOutPointsBase<HandOutPoints> {
  void runOnOperation() override {
    Builder b(&getContext());
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      const Machine *machine = tile::getMachine(launch);
      if (!machine)
        return signalPassFailure();
      // Only a launch that was ordered has left room for the channel.
      Attribute order = launch->removeAttr(tile::kPointOrderAttr);
      if (!order)
        continue;
      addToReport(launch, "tile_order", order);
      if (StringRef way = handOut(launch, *machine); !way.empty())
        addToReport(launch, "tiles_handed_out", b.getStringAttr(way));
    }
  }
};
} // namespace
