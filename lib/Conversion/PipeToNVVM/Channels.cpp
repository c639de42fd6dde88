//===- Channels.cpp - Channels as mbarriers -------------------------------===//

#include "Channels.h"

#include "Cooperation.h"
#include "InlinePtx.h"
#include "TensorMemory.h"
#include "gpuc/Dialect/Pipe/Issuers.h"
#include "gpuc/Dialect/Pipe/Pairs.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

//===----------------------------------------------------------------------===//
// Analysis
//===----------------------------------------------------------------------===//

/// The roles that have one of `Ops` on `channel`.
template <typename... Ops>
static SetVector<pipe::RoleOp> findRoles(pipe::ChannelOp channel) {
  SetVector<pipe::RoleOp> roles;
  for (Operation *user : channel->getUsers())
    if (isa<Ops...>(user))
      roles.insert(user->getParentOfType<pipe::RoleOp>());
  return roles;
}

/// Whether both CTAs of a pair get the answers to one's requests.
static bool sharesAnswers(pipe::ChannelOp channel) {
  return pipe::isPaired(channel) && !findRoles<pipe::CancelOp>(channel).empty();
}

template <typename Give, typename... Takes>
FailureOr<Channels::Side> Channels::analyzeSide(pipe::ChannelOp channel) {
  auto servesPair = [](pipe::RoleOp role) {
    return pipe::isPaired(role) && pipe::issuesMmas(role);
  };
  Side side;
  for (pipe::RoleOp role : findRoles<Give>(channel)) {
    unsigned &count = servesPair(role) ? side.issuers : side.warps;
    // One count must serve whichever role has its turn.
    if (!channel->hasAttr(pipe::kInTurnAttr) || count == 0)
      count += role.getWarps();
    else if (count != role.getWarps())
      return channel.emitOpError("is used in turn by roles of different sizes");
  }
  // A barrier that nothing arrives on still needs a legal count.
  if (side.warps + side.issuers == 0)
    side.warps = 1;

  SetVector<pipe::RoleOp> takers = findRoles<Takes...>(channel);
  if (sharesAnswers(channel)) {
    side.isJoint = std::is_same_v<Give, pipe::ReleaseOp>;
    return side;
  }
  side.isJoint = llvm::any_of(takers, servesPair);
  if (side.isJoint && !llvm::all_of(takers, servesPair))
    return channel.emitOpError("cannot give its slots both to the role that "
                               "issues for a pair and to another");
  return side;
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
template <typename Op>
static Operation *findCommit(Op copy) {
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
        auto role = user->getParentOfType<pipe::RoleOp>();
        return consumes == (role.getThreads() > 1 || pipe::issuesMmas(role));
      });
  if (threadsRead || !hasSuitableRoles)
    return channel.emitOpError("has multicast copies, so it must go from a "
                               "role of one thread to the tensor cores");
  return success();
}

FailureOr<Channels> Channels::analyze(tile::LaunchOp launch,
                                      uint32_t waitLimitMs) {
  Channels result(launch);
  result.waitLimitMs = waitLimitMs;
  result.isPaired = pipe::isPaired(launch);
  for (auto op : launch.getOps<pipe::ChannelOp>()) {
    Channel &channel = result.channels[op];
    channel.depth = op.getDepth();
    channel.pairs = op.getBarrierPairs();
    channel.offset = *op.getOffset();
    FailureOr<Side> commits = analyzeSide<pipe::CommitOp, pipe::WaitOp>(op);
    FailureOr<Side> releases =
        analyzeSide<pipe::ReleaseOp, pipe::AcquireOp, pipe::PeekOp>(op);
    if (failed(commits) || failed(releases))
      return failure();
    channel.commits = *commits;
    channel.releases = *releases;

    channel.passesTensorMemory = op.getRings().empty();
    for (Value ring : op.getRings()) {
      if (cast<pipe::RingType>(ring.getType()).isInTensorMemory()) {
        channel.passesTensorMemory = true;
        continue;
      }
      channel.threadsRead |= isUsedBy<pipe::ReadOp, pipe::FlushOp,
                                      pipe::ClaimedOp, pipe::CancelledOp>(ring);
      channel.threadsWrite |=
          isUsedBy<pipe::WriteOp, pipe::FetchOp, pipe::ClaimOp>(ring);
      channel.isFetched |= isUsedBy<pipe::FetchOp>(ring);
      channel.enginesRead |=
          isUsedBy<pipe::MmaOp, pipe::AccumulateOp, pipe::CopyOutOp>(ring);
      channel.enginesWrite |= isUsedBy<pipe::CopyInOp, pipe::CancelOp>(ring);
    }
    channel.isMulticast = llvm::any_of(op->getUsers(), [](Operation *user) {
      return user->hasAttr(pipe::kMulticastAttr);
    });
    if (channel.isMulticast && failed(checkMulticast(op, channel.threadsRead)))
      return failure();
    channel.sharesAnswers = sharesAnswers(op);
    if (channel.sharesAnswers && commits->warps != 1)
      return op.emitOpError(
          "brings answers to a pair, so it must come from one warp");
    if (commits->isJoint &&
        (channel.isFetched || channel.isMulticast ||
         llvm::any_of(findRoles<pipe::CopyInOp>(op),
                      [](pipe::RoleOp role) { return role.getThreads() > 1; })))
      return op.emitOpError("feeds the MMAs of a pair, so its copies must be "
                            "plain ones by TMA, from a role of one thread");
    // A token passes on memory that may have been touched in any way.
    if (op.getRings().empty())
      channel.threadsRead = channel.threadsWrite = channel.enginesRead =
          channel.enginesWrite = true;
  }

  for (auto role : launch.getOps<pipe::RoleOp>()) {
    if (pipe::touchesTensorMemory(role))
      result.tensorRoles.insert(role);
    result.deferred.insert_range(pipe::findDeferredGives(role));
  }

  auto expect = [&](auto copy, int64_t bytes) -> LogicalResult {
    // In a wider role, each copy announces its own bytes.
    if (copy->template getParentOfType<pipe::RoleOp>().getThreads() > 1)
      return success();
    Operation *commit = findCommit(copy);
    if (!commit)
      return copy.emitOpError("must be followed by the commit of its slot");
    if (result.deferred.contains(commit))
      return copy.emitOpError("cannot be in a role that issues MMAs");
    result.expectedBytes[commit] += bytes;
    return success();
  };
  WalkResult walk = launch.walk([&](Operation *op) -> WalkResult {
    if (auto copy = dyn_cast<pipe::CopyInOp>(op))
      return expect(copy, copy.getBytes());
    if (auto cancel = dyn_cast<pipe::CancelOp>(op))
      return expect(cancel, pipe::CancelOp::kAnswerBytes);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  return result;
}

bool Channels::needsTensorFence(Operation *op) const {
  return channels.find(op->getOperand(0))->second.passesTensorMemory &&
         tensorRoles.contains(op->getParentOfType<pipe::RoleOp>());
}

bool Channels::spanCluster() const {
  return isPaired || llvm::any_of(llvm::make_second_range(channels),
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

Value Channels::getCopyBarrier(Emitter &b, Value channel, Value address,
                               Value slot) const {
  return getBarrierAddress(
      b, isJoint(channel, Barrier::Full) ? inCta(b, 0, address) : address, slot,
      Barrier::Full);
}

void Channels::initializeBarriers(Emitter &b, const Kernel &kernel) const {
  for (const Channel &channel : llvm::make_second_range(channels)) {
    Value address = b.advance(kernel.shared, channel.offset);
    for (Barrier barrier : {Barrier::Full, Barrier::Empty}) {
      const Side &side = channel.getSide(barrier);
      Value ctas = channel.isMulticast && barrier == Barrier::Empty
                       ? getClusterSize(b)
                       : b.i32(side.isJoint ? 2 : 1);
      Value count = b.add(b.mul(ctas, side.warps), side.issuers);
      for (unsigned slot = 0; slot < channel.pairs; ++slot)
        NVVM::MBarrierInitOp::create(
            b, getBarrierAddress(b, address, b.i32(slot), barrier), count,
            Value());
    }
  }
  if (spanCluster())
    NVVM::FenceMbarrierInitOp::create(b);
  b.fenceSharedProxy();
}

Value Channels::awaitSlot(Emitter &b, const Cursors::Key &key, Value address,
                          bool moves) const {
  auto [slot, phase] = cursors.emitStep(b, key, moves);
  const Channel &channel = channels.find(std::get<Value>(key))->second;
  Barrier barrier = std::get<Barrier>(key);
  Value awaited = slot;
  // The slot before has the other pair, which is in this lap if it is pair 0.
  if (barrier == Barrier::Empty && channel.pairs != channel.depth) {
    awaited = arith::XOrIOp::create(b, slot, b.i32(1));
    phase = arith::XOrIOp::create(b, phase, slot);
  }
  auto wait = [&] {
    emitBarrierWait(b, getBarrierAddress(b, address, awaited, barrier), phase,
                    waitLimitMs, channel.publishes(barrier));
  };
  if (channel.sharesAnswers && barrier == Barrier::Empty)
    onlyInEvenCta(b, wait);
  else
    wait();
  return slot;
}

Value Channels::emitTake(Emitter &b, Operation *op, Value address) const {
  Cursors::Key key = *Cursors::getKey(op);
  Value slot = awaitSlot(b, key, address, !isa<pipe::PeekOp>(op));
  const Channel &channel = channels.find(op->getOperand(0))->second;
  if (needsTensorFence(op))
    fenceAfterSync(b);
  if (isa<pipe::WaitOp>(op) && channel.isFetched && channel.enginesRead)
    b.fenceSharedProxy();
  return slot;
}

void Channels::emitSkip(Emitter &b, pipe::SkipOp op) const {
  cursors.emitStep(b, *Cursors::getKey(op));
}

void Channels::emitDrain(Emitter &b, pipe::RoleOp role,
                         const Kernel &kernel) const {
  bool hasWaited = false;
  for (const Cursors::Key &key : cursors.getKeys()) {
    auto [owner, value, taken] = key;
    bool isProducer = taken == Barrier::Empty;
    if (owner != role || llvm::none_of(value.getUsers(), [&](Operation *user) {
          return deferred.contains(user) && role->isAncestor(user) &&
                 isa<pipe::CommitOp>(user) == isProducer;
        }))
      continue;
    // It has given every slot that it took, so another lap meets the last ones.
    const Channel &channel = channels.find(value)->second;
    Value address = b.advance(kernel.shared, channel.offset);
    for (unsigned pair = 0; pair < channel.pairs; ++pair) {
      auto [slot, phase] = cursors.emitStep(b, key);
      emitBarrierWait(
          b,
          getBarrierAddress(b, address, slot,
                            isProducer ? Barrier::Full : Barrier::Empty),
          arith::XOrIOp::create(b, phase, b.i32(!isProducer)), waitLimitMs);
    }
    hasWaited = true;
  }
  if (hasWaited)
    fenceAfterSync(b);
}

void Channels::awaitPairReleases(Emitter &b, pipe::RoleOp role,
                                 const Kernel &kernel) const {
  for (const Cursors::Key &key : cursors.getKeys()) {
    auto [owner, value, taken] = key;
    const Channel &channel = channels.find(value)->second;
    if (owner == role && taken == Barrier::Empty &&
        channel.releases.issuers > 0 && !channel.releases.isJoint)
      for (unsigned slot = 0; slot < channel.depth; ++slot)
        awaitSlot(b, key, b.advance(kernel.shared, channel.offset));
  }
}

void Channels::emitGive(Emitter &b, Operation *op, const Role &role,
                        Value address, Value slot) const {
  const Channel &channel = channels.find(op->getOperand(0))->second;
  bool commits = isa<pipe::CommitOp>(op);
  Barrier barrier = commits ? Barrier::Full : Barrier::Empty;
  bool isJoint = channel.getSide(barrier).isJoint;
  if (deferred.contains(op)) {
    Value receivers;
    if (isPaired && !isJoint)
      receivers = getPairMask(b);
    else if (channel.isMulticast)
      receivers = arith::TruncIOp::create(
          b, b.getI16Type(),
          b.add(arith::ShLIOp::create(b, b.i32(1), getClusterSize(b)), -1));
    NVVM::Tcgen05CommitOp::create(b,
                                  getBarrierAddress(b, address, slot, barrier),
                                  receivers, getCtaGroup(isPaired));
    return;
  }
  bool threadsTouched = commits ? channel.threadsWrite : channel.threadsRead;
  bool enginesFollow = commits ? channel.enginesRead : channel.enginesWrite;
  Value target = getBarrierAddress(b, isJoint ? inCta(b, 0, address) : address,
                                   slot, barrier);
  // Each thread holds the phase open until its copies end, and goes on to the
  // next slot. That leaves the proxy fence to the consumer.
  if (commits && channel.isFetched)
    NVVM::CpAsyncMBarrierArriveOp::create(b, target, /*noinc=*/false);
  else if (threadsTouched && enginesFollow)
    b.fenceSharedProxy();
  if (needsTensorFence(op))
    fenceBeforeSync(b);
  // One thread arrives for its warp, so the others' accesses must come first.
  if (role.threads > 1 && (threadsTouched || needsTensorFence(op)))
    NVVM::SyncWarpOp::create(b, b.i32(-1));
  int64_t bytes = expectedBytes.lookup(op);
  if (channel.isMulticast && !commits) {
    arriveInCluster(b, role, getBarrierAddress(b, address, b.i32(0), barrier),
                    b.mul(slot, 2 * pipe::ChannelOp::kBarrierBytes));
  } else if (channel.sharesAnswers && commits) {
    onlyInEvenCta(b, [&] {
      for (unsigned rank : {0, 1})
        arriveForPair(b, role, inCta(b, rank, target),
                      pipe::CancelOp::kAnswerBytes, /*publishes=*/false);
    });
  } else if (isJoint) {
    arriveForPair(b, role, target, bytes, channel.publishes(barrier));
  } else if (role.threads > 1) {
    emitElectedArrive(b, target);
  } else if (bytes != 0) {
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

template <typename Op>
struct LowerHandshake : KernelPattern<Op> {
  LowerHandshake(const TypeConverter &converter, MLIRContext *context,
                 const Kernel &kernel, const Channels &channels)
      : KernelPattern<Op>(converter, context, kernel), channels(channels) {}

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    if constexpr (std::is_same_v<Op, pipe::SkipOp>) {
      channels.emitSkip(b, op);
      rewriter.eraseOp(op);
    } else if constexpr (Op::template hasTrait<OpTrait::OneResult>()) {
      rewriter.replaceOp(op, channels.emitTake(b, op, adaptor.getChannel()));
    } else {
      channels.emitGive(b, op, this->kernel.getRole(op), adaptor.getChannel(),
                        adaptor.getSlot());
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
  patterns.add<LowerHandshake<pipe::AcquireOp>, LowerHandshake<pipe::PeekOp>,
               LowerHandshake<pipe::CommitOp>, LowerHandshake<pipe::WaitOp>,
               LowerHandshake<pipe::SkipOp>, LowerHandshake<pipe::ReleaseOp>>(
      converter, patterns.getContext(), kernel, *this);
}
