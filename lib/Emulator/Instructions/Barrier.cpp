//===- Barrier.cpp - Named and cluster barriers, and fences ---------------===//

#include "InstructionSet.h"
#include "Instructions/Meeting.h"
#include "Instructions/Qualifiers.h"
#include "Profile/Recording.h"
#include "Report.h"

namespace gpuc::emulator {

//===----------------------------------------------------------------------===//
// Named barriers
//===----------------------------------------------------------------------===//

namespace {

enum class Reduction : uint8_t { None, Count, All, Any };

struct BarrierAction {
  void operator()(Context &c) const;
  std::shared_ptr<NamedBarrier::Round> arrive(Context &c, uint64_t index) const;
  bool resume(Context &c, const NamedBarrier::Round &round) const;

  bool waits = true;
  bool isAligned = false;
  Reduction reduction = Reduction::None;
  Operand id;
  Operand count;
};

std::shared_ptr<NamedBarrier::Round>
BarrierAction::arrive(Context &c, uint64_t index) const {
  Warp &warp = c.warp;
  uint64_t expected = count ? c.readUniform(count, "a thread count") : 0;
  if (index >= warp.cta.barriers.size())
    c.fail(ErrorKind::Access, "there is no barrier " + llvm::Twine(index));
  if (expected % kWarpSize != 0 || (expected == 0 && !waits))
    c.fail(ErrorKind::Access, "a barrier cannot count " +
                                  countOf(expected, "thread") +
                                  ": it counts whole warps");
  if (c.failed())
    return nullptr;

  if (expected == 0)
    expected = warp.cta.warps.size() * kWarpSize;
  NamedBarrier &barrier = warp.cta.barriers[index];
  if (!barrier.round)
    barrier.round = std::make_shared<NamedBarrier::Round>(
        NamedBarrier::Round{.expected = static_cast<uint32_t>(expected)});
  std::shared_ptr<NamedBarrier::Round> round = barrier.round;
  std::string name = "barrier " + std::to_string(index);
  if (round->expected != expected)
    c.fail(ErrorKind::Access,
           name + " is given " + countOf(expected, "thread") +
               " while it counts " + llvm::Twine(round->expected));
  if (round->arrived != 0 &&
      (round->voters != 0) != (reduction != Reduction::None))
    c.fail(ErrorKind::Access, name + " mixes .red with other operations");
  if (hasLane(round->warps, warp.index) && warp.device.options.strict)
    c.fail(ErrorKind::Access,
           "a warp arrives again at " + name + " before it has completed");

  if (reduction != Reduction::None) {
    round->voters += std::popcount(c.active);
    for (const Fragment &part : warp.getMeeting(c)) {
      const Instruction &own = warp.device.kernel.instructions[part.pc];
      Context voter(warp, c.registers, own, part.pc, part.lanes);
      voter.checkDefined(own.operands.back(), "a vote");
      round->votes +=
          std::popcount(voter.readPredicate(own.operands.back()) & part.lanes);
    }
  }
  if (Recorder *recorder = warp.cluster.recorder)
    recorder->noteNamedBarrier(index, round->arrived == 0, waits);
  round->arrived += kWarpSize;
  round->warps |= 1U << warp.index;
  warp.order.synchronize(c.active);
  warp.order.release(c.active, round->clock);
  warp.cta.checkBarrier(barrier);
  return round;
}

bool BarrierAction::resume(Context &c, const NamedBarrier::Round &round) const {
  if (!round.isComplete)
    return false;
  c.warp.order.acquire(c.active, round.clock);
  if (reduction == Reduction::None)
    return true;
  const Operand &result = c.instruction.operands.front();
  if (reduction == Reduction::Count) {
    Lanes<uint32_t> counts;
    counts.fill(round.votes);
    c.write(result, counts);
  } else {
    bool holds = reduction == Reduction::All ? round.votes == round.voters
                                             : round.votes != 0;
    c.writePredicate(result, holds ? kAllLanes : 0);
  }
  return true;
}

void BarrierAction::operator()(Context &c) const {
  if (isAligned && c.warp.device.options.strict &&
      llvm::any_of(c.warp.getMeeting(c),
                   [&](const Fragment &part) { return part.pc != c.pc; }))
    return c.fail(ErrorKind::Access,
                  "the lanes of a warp reach different aligned barriers");
  Fragment first = c.warp.getMeeting(c).front();
  Context leader(c.warp, c.registers, c.instruction, c.pc, first.lanes);
  uint64_t index = leader.readUniform(id, "a barrier's number");
  std::shared_ptr<NamedBarrier::Round> round = arrive(c, index);
  if (!round || !waits)
    return;
  c.warp.block(c, {[this, round](Context &own) { return resume(own, *round); },
                   [=] {
                     return "barrier " + std::to_string(index) +
                            ", which has " + std::to_string(round->arrived) +
                            " of " + countOf(round->expected, "thread");
                   }});
}

} // namespace

static Action decodeBarrier(Decoder &d) {
  BarrierAction action;
  d.take("cta");
  action.isAligned = d.getName() == "bar" || d.take("aligned");
  if (d.take("red")) {
    action.reduction = d.requireOneOf<Reduction>({{"popc", Reduction::Count},
                                                  {"and", Reduction::All},
                                                  {"or", Reduction::Any}});
    d.destination(d.takeType(
        action.reduction == Reduction::Count ? Type::U32 : Type::Pred));
  } else {
    action.waits = d.requireOneOf<bool>({{"sync", true}, {"arrive", false}});
  }
  bool reduces = action.reduction != Reduction::None;
  action.id = d.source(Type::U32);
  if (!action.waits || d.getNumOperands() > (reduces ? 1 : 0))
    action.count = d.source(Type::U32);
  if (reduces)
    d.source(Type::Pred);
  d.setConvergence(Convergence::Warp);
  d.meetByForm();
  d.setTaint(Taint::Manual);
  return action;
}

//===----------------------------------------------------------------------===//
// The cluster's barrier
//===----------------------------------------------------------------------===//

static Action decodeClusterArrive(Decoder &d) {
  d.requireArchitecture(90);
  bool releases = d.take("release") || !d.take("relaxed");
  if (d.take("aligned"))
    d.setConvergence(Convergence::Warp);
  return [=](Context &c) {
    Warp &warp = c.warp;
    if ((warp.clusterArrived & c.active) != 0)
      return c.fail(ErrorKind::Access, "a thread arrives at the cluster's "
                                       "barrier twice without waiting");
    Clock &clock = warp.cluster.barrierGathering;
    warp.order.release(c.active, clock,
                       releases ? Conveys::Visibility : Conveys::Execution);
    clock.join(warp.order.fenced);
    warp.clusterArrived |= c.active;
    warp.clusterPending |= c.active;
    warp.cluster.checkBarrier();
  };
}

static Action decodeClusterWait(Decoder &d) {
  d.requireArchitecture(90);
  d.take("acquire");
  if (d.take("aligned"))
    d.setConvergence(Convergence::Warp);
  return [](Context &c) {
    auto resume = [](Context &own) {
      Warp &warp = own.warp;
      if ((own.active & (warp.clusterPending | ~warp.clusterArrived)) != 0)
        return false;
      warp.clusterArrived &= ~own.active;
      warp.order.acquire(own.active, warp.cluster.barrierCompleted);
      return true;
    };
    bool hasArrived = (c.active & ~c.warp.clusterArrived) == 0;
    c.warp.block(c, {resume, [=] {
                       return std::string("the cluster's barrier") +
                              (hasArrived ? "" : ", without having arrived");
                     }});
  };
}

//===----------------------------------------------------------------------===//
// Fences
//===----------------------------------------------------------------------===//

static Action makeFence(Ordering ordering) {
  return [=](Context &c) {
    WarpOrder &order = c.warp.order;
    if (ordering.acquires)
      order.acquire(c.active, order.observed);
    if (!ordering.releases)
      return;
    Clock clock = order.snapshot(c.active);
    order.fenced.join(clock);
    if (ordering.scope == Scope::Device)
      order.fencedForDevice.join(clock);
  };
}

static Action decodeFence(Decoder &d) {
  if (d.take("mbarrier_init")) {
    d.require("release");
    d.require("cluster");
    return [](Context &c) {
      for (MBarrier &barrier : llvm::make_second_range(c.warp.cta.mbarriers))
        barrier.fenceInitialization(getSite(c));
    };
  }
  if (!d.has("cta") && !d.has("cluster") && !d.has("gpu") && !d.has("sys"))
    d.unsupported("expected a scope");
  d.take("sc");
  d.takeAny({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  return makeFence(takeOrdering(d, {true, true, true}));
}

static Action decodeMemoryBarrier(Decoder &d) {
  return makeFence({true, true, true,
                    d.requireOneOf<Scope>({{"gl", Scope::Device},
                                           {"sys", Scope::Device},
                                           {"cta", Scope::Cta}})});
}

static Action decodeProxyFence(Decoder &d) {
  // No two addresses alias in the emulator.
  if (d.take("alias"))
    return [](Context &) {};
  d.requireArchitecture(90);
  Space space = Space::Shared;
  if (d.take("async::generic")) {
    d.require(d.take("acquire") ? "sync_restrict::shared::cluster"
                                : "sync_restrict::shared::cta");
    d.take("release");
    d.require("cluster");
  } else {
    d.require("async");
    space = d.take("global") ? Space::Global : takeSharedSpace(d, true);
  }
  return [=](Context &c) {
    bool coversGlobal = space == Space::Global || space == Space::Generic;
    c.warp.order.fenceProxy(c.active, space != Space::Global, coversGlobal);
    if (coversGlobal)
      c.warp.device.handoffs.noteProxyFence(c.warp.cluster.index);
  };
}

void addBarrierInstructions(InstructionSet &set) {
  set.add("bar", decodeBarrier);
  set.add("barrier", decodeBarrier);
  set.add("barrier.cluster.arrive", decodeClusterArrive);
  set.add("barrier.cluster.wait", decodeClusterWait);
  set.add("fence", decodeFence);
  set.add("membar", decodeMemoryBarrier);
  set.add("fence.proxy", decodeProxyFence);
  set.add("membar.proxy", decodeProxyFence);
}

} // namespace gpuc::emulator
