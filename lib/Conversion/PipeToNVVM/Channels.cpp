//===- Channels.cpp - Channels as mbarriers -------------------------------===//

#include "Channels.h"

#include "Cooperation.h"
#include "InlinePtx.h"
#include "gpuc/Target/Registers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;
using Barrier = Channels::Barrier;

//===----------------------------------------------------------------------===//
// Analysis
//===----------------------------------------------------------------------===//

template <typename Op>
static unsigned countWarps(pipe::ChannelOp channel) {
  SmallPtrSet<Operation *, 2> roles;
  unsigned warps = 0;
  for (Operation *user : channel->getUsers())
    if (auto role = user->getParentOfType<pipe::RoleOp>();
        isa<Op>(user) && roles.insert(role).second)
      warps += role.getWarps();
  // A barrier that nothing arrives on still needs a legal count.
  return std::max(warps, 1U);
}

/// Whether an op of one of these kinds uses `ring` or a view of it.
template <typename... Ops>
static bool isUsedBy(Value ring) {
  return llvm::any_of(ring.getUsers(), [](Operation *user) {
    return isa<pipe::ViewOp>(user) ? isUsedBy<Ops...>(user->getResult(0))
                                   : isa<Ops...>(user);
  });
}

/// The commit that `copy` counts towards.
static Operation *findCommit(pipe::CopyInOp copy) {
  for (Operation *op = copy; op; op = op->getNextNode())
    if (auto commit = dyn_cast<pipe::CommitOp>(op);
        commit && commit.getChannel() == copy.getChannel() &&
        commit.getSlot() == copy.getSlot())
      return commit;
  return nullptr;
}

static LogicalResult checkMulticast(pipe::ChannelOp channel, bool threadsRead) {
  bool hasSuitableRoles =
      llvm::all_of(channel->getUsers(), [](Operation *user) {
        bool consumes = isa<pipe::WaitOp, pipe::ReleaseOp, pipe::SkipOp>(user);
        return consumes ==
               (user->getParentOfType<pipe::RoleOp>().getThreads() > 1);
      });
  if (threadsRead || !hasSuitableRoles)
    return channel.emitOpError("has multicast copies, so it must go from a "
                               "role of one thread to the tensor cores");
  return success();
}

static Barrier getSkippedBarrier(pipe::SkipOp skip) {
  return skip.getProducer() ? Barrier::Empty : Barrier::Full;
}

Channels::CursorKey Channels::getCursorKey(Operation *op, Barrier barrier) {
  return {op->getParentOfType<pipe::RoleOp>(), op->getOperand(0), barrier};
}

FailureOr<Channels> Channels::analyze(tile::LaunchOp launch,
                                      uint32_t waitLimitMs) {
  Channels result;
  result.waitLimitMs = waitLimitMs;
  for (auto op : launch.getOps<pipe::ChannelOp>()) {
    Channel &channel = result.channels[op];
    channel.depth = op.getDepth();
    channel.offset = *op.getOffset();

    channel.producers = countWarps<pipe::CommitOp>(op);
    channel.consumers = countWarps<pipe::ReleaseOp>(op);
    for (Value ring : op.getRings()) {
      channel.threadsRead |=
          isUsedBy<pipe::ReadOp, pipe::FlushOp, pipe::ClaimedOp>(ring);
      channel.threadsWrite |=
          isUsedBy<pipe::WriteOp, pipe::FetchOp, pipe::ClaimOp>(ring);
      channel.isFetched |= isUsedBy<pipe::FetchOp>(ring);
      channel.enginesRead |= isUsedBy<pipe::MmaOp, pipe::CopyOutOp>(ring);
      channel.enginesWrite |= isUsedBy<pipe::CopyInOp>(ring);
    }
    channel.isMulticast = llvm::any_of(op->getUsers(), [](Operation *user) {
      return user->hasAttr(pipe::kMulticastAttr);
    });
    if (channel.isMulticast && failed(checkMulticast(op, channel.threadsRead)))
      return failure();
    // A token passes on memory that may have been touched in any way.
    if (op.getRings().empty())
      channel.threadsRead = channel.threadsWrite = channel.enginesRead =
          channel.enginesWrite = true;
  }

  WalkResult walk = launch.walk([&](Operation *op) -> WalkResult {
    if (isa<pipe::AcquireOp, pipe::WaitOp>(op))
      result.cursors[getCursorKey(op, isa<pipe::WaitOp>(op) ? Barrier::Full
                                                            : Barrier::Empty)];
    if (auto skip = dyn_cast<pipe::SkipOp>(op))
      result.cursors[getCursorKey(op, getSkippedBarrier(skip))];
    // In a wider role, each copy announces its own bytes.
    if (auto copy = dyn_cast<pipe::CopyInOp>(op);
        copy && op->getParentOfType<pipe::RoleOp>().getThreads() == 1) {
      Operation *commit = findCommit(copy);
      if (!commit)
        return copy.emitOpError("must be followed by the commit of its slot");
      result.expectedBytes[commit] += copy.getBytes();
    }
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  return result;
}

bool Channels::spanCluster() const {
  return llvm::any_of(llvm::make_second_range(channels),
                      std::mem_fn(&Channel::isMulticast));
}

//===----------------------------------------------------------------------===//
// Protocol
//===----------------------------------------------------------------------===//

Value Channels::getBarrierAddress(Emitter &b, Value channel, Value slot,
                                  Barrier barrier) {
  constexpr int64_t bytes = pipe::ChannelOp::kBarrierBytes;
  return b.advance(b.advance(channel, b.mul(slot, 2 * bytes)),
                   barrier == Barrier::Full ? 0 : bytes);
}

void Channels::declareCursors(Emitter &b) {
  auto declare = [&](int64_t initial) {
    Value variable = LLVM::AllocaOp::create(
        b, b.getType<LLVM::LLVMPointerType>(), b.getI32Type(), b.i32(1));
    LLVM::StoreOp::create(b, b.i32(initial), variable);
    return variable;
  };
  // A fresh barrier counts as having completed phase 1, so starting there lets
  // a producer through its first lap.
  for (auto &[key, cursor] : cursors)
    cursor = {declare(0), declare(std::get<Barrier>(key) == Barrier::Empty)};
}

void Channels::initializeBarriers(Emitter &b, const Kernel &kernel) const {
  for (const Channel &channel : llvm::make_second_range(channels)) {
    Value address = b.advance(kernel.shared, channel.offset);
    Value releases = channel.isMulticast
                         ? b.mul(getClusterSize(b), channel.consumers)
                         : b.i32(channel.consumers);
    for (unsigned slot = 0; slot < channel.depth; ++slot)
      for (auto [barrier, count] :
           {std::pair(Barrier::Full, b.i32(channel.producers)),
            std::pair(Barrier::Empty, releases)})
        NVVM::MBarrierInitOp::create(
            b, getBarrierAddress(b, address, b.i32(slot), barrier), count,
            Value());
  }
  if (spanCluster())
    NVVM::FenceMbarrierInitOp::create(b);
  b.fenceSharedProxy();
}

Value Channels::emitTake(Emitter &b, Operation *op, Value address,
                         Barrier barrier) const {
  auto [slot, phase] = emitStep(b, op, barrier);
  emitBarrierWait(b, getBarrierAddress(b, address, slot, barrier), phase,
                  waitLimitMs);
  const Channel &channel = channels.find(op->getOperand(0))->second;
  if (barrier == Barrier::Full && channel.isFetched && channel.enginesRead)
    b.fenceSharedProxy();
  return slot;
}

std::pair<Value, Value> Channels::emitStep(Emitter &b, Operation *op,
                                           Barrier barrier) const {
  const Channel &channel = channels.find(op->getOperand(0))->second;
  Cursor cursor = cursors.lookup(getCursorKey(op, barrier));
  Value slot = LLVM::LoadOp::create(b, b.getI32Type(), cursor.slot);
  // Then a count of the slots taken has the slot and the phase in its bits.
  if (llvm::isPowerOf2_32(channel.depth)) {
    LLVM::StoreOp::create(b, b.add(slot, 1), cursor.slot);
    Value laps = arith::XOrIOp::create(
        b, arith::DivUIOp::create(b, slot, b.i32(channel.depth)),
        b.i32(barrier == Barrier::Empty));
    return {arith::RemUIOp::create(b, slot, b.i32(channel.depth)),
            arith::AndIOp::create(b, laps, b.i32(1))};
  }
  // A role that only copies is shorter of registers than of time, and keeps the
  // phase in the lowest bit.
  if (op->getParentOfType<pipe::RoleOp>().getThreads() < threadsPerGroup) {
    Value lap = arith::AndIOp::create(b, slot, b.i32(1));
    Value other = arith::XOrIOp::create(b, lap, b.i32(1));
    Value index = arith::DivUIOp::create(b, slot, b.i32(2));
    LLVM::StoreOp::create(
        b,
        arith::SelectOp::create(b, b.equals(index, channel.depth - 1), other,
                                b.add(slot, 2)),
        cursor.slot);
    return {index, barrier == Barrier::Empty ? other : lap};
  }
  Value phase = LLVM::LoadOp::create(b, b.getI32Type(), cursor.phase);

  Value next = b.add(slot, 1);
  Value wraps = b.equals(next, channel.depth);
  Value flip = arith::ExtUIOp::create(b, b.getI32Type(), wraps);
  LLVM::StoreOp::create(b, arith::SelectOp::create(b, wraps, b.i32(0), next),
                        cursor.slot);
  LLVM::StoreOp::create(b, arith::XOrIOp::create(b, phase, flip), cursor.phase);
  return {slot, phase};
}

void Channels::emitGive(Emitter &b, Operation *op, const Role &role,
                        Value address, Value slot, Barrier barrier) const {
  const Channel &channel = channels.find(op->getOperand(0))->second;
  bool commits = barrier == Barrier::Full;
  if (channel.isMulticast && !commits)
    return arriveInCluster(b, role,
                           getBarrierAddress(b, address, b.i32(0), barrier),
                           b.mul(slot, 2 * pipe::ChannelOp::kBarrierBytes));
  bool threadsTouched = commits ? channel.threadsWrite : channel.threadsRead;
  bool enginesFollow = commits ? channel.enginesRead : channel.enginesWrite;
  Value target = getBarrierAddress(b, address, slot, barrier);
  // Each thread holds the phase open until its copies end, and goes on to the
  // next slot. That leaves the proxy fence to the consumer.
  if (commits && channel.isFetched)
    NVVM::CpAsyncMBarrierArriveOp::create(b, target, /*noinc=*/false);
  else if (threadsTouched && enginesFollow)
    b.fenceSharedProxy();
  if (role.threads > 1) {
    // One thread arrives for its warp, so the others' accesses must come first.
    if (threadsTouched)
      NVVM::SyncWarpOp::create(b, b.i32(-1));
    emitElectedArrive(b, target);
  } else if (int64_t bytes = expectedBytes.lookup(op)) {
    NVVM::MBarrierArriveExpectTxOp::create(b, TypeRange(), target, b.i32(bytes),
                                           NVVM::MemScopeKind::CTA,
                                           /*relaxed=*/false, Value());
  } else {
    NVVM::MBarrierArriveOp::create(b, TypeRange(), target, Value());
  }
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

namespace {

template <typename Op, Barrier Which>
struct LowerHandshake : KernelPattern<Op> {
  LowerHandshake(const TypeConverter &converter, MLIRContext *context,
                 const Kernel &kernel, const Channels &channels)
      : KernelPattern<Op>(converter, context, kernel), channels(channels) {}

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    if constexpr (std::is_same_v<Op, pipe::SkipOp>) {
      channels.emitStep(b, op, getSkippedBarrier(op));
      rewriter.eraseOp(op);
    } else if constexpr (Op::template hasTrait<OpTrait::OneResult>()) {
      rewriter.replaceOp(op,
                         channels.emitTake(b, op, adaptor.getChannel(), Which));
    } else {
      channels.emitGive(b, op, this->kernel.getRole(op), adaptor.getChannel(),
                        adaptor.getSlot(), Which);
      rewriter.eraseOp(op);
    }
    return success();
  }

  const Channels &channels;
};

} // namespace

void Channels::populatePatterns(const TypeConverter &converter,
                                RewritePatternSet &patterns,
                                const Kernel &kernel) const {
  patterns.add<LowerHandshake<pipe::AcquireOp, Barrier::Empty>,
               LowerHandshake<pipe::CommitOp, Barrier::Full>,
               LowerHandshake<pipe::WaitOp, Barrier::Full>,
               LowerHandshake<pipe::SkipOp, Barrier::Full>,
               LowerHandshake<pipe::ReleaseOp, Barrier::Empty>>(
      converter, patterns.getContext(), kernel, *this);
}
