//===- Verify.cpp - Races and deadlocks among roles -----------------------===//
//
// Roles affect each other only by blocking, so one interleaving of their traces
// deadlocks if any does, and vector clocks find the races of all of them.
//
//===----------------------------------------------------------------------===//

#include "Trace.h"
#include "gpuc/Dialect/Pipe/Passes.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_VERIFY
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;
using Kind = Event::Kind;

/// How many sets of values for a launch's parameters are tried.
static constexpr unsigned trials = 24;

namespace {

/// By role: how many of its events are known to have happened. Then the same
/// for the events that it defers.
using Clock = SmallVector<size_t, 4>;

class Replay {
public:
  Replay(ArrayRef<RoleOp> roles, ArrayRef<Trace> traces)
      : roles(roles), traces(traces),
        clocks(roles.size(), Clock(2 * roles.size())) {}

  LogicalResult run();

private:
  /// The roles that have given one slot, and what they knew then.
  struct Arrivals {
    SmallVector<size_t, 2> roles;
    Clock clock;
    /// The last of them, and the index of its event.
    size_t actor = 0, index = 0;
  };
  using Barrier = std::tuple<Operation *, Kind, int64_t>;

  const Event *getNext(size_t role) const {
    size_t done = clocks[role][role];
    return done < traces[role].events.size() ? &traces[role].events[done]
                                             : nullptr;
  }
  /// Where a clock counts `event`.
  size_t getActor(size_t role, const Event &event) const {
    return event.isDeferred ? roles.size() + role : role;
  }
  LogicalResult checkPhase(const Clock &known, const Event &event);
  bool tryToTake(size_t role, const Event &event);
  LogicalResult give(size_t role, const Event &event);
  LogicalResult access(size_t role, const Event &event);

  ArrayRef<RoleOp> roles;
  ArrayRef<Trace> traces;
  SmallVector<Clock> clocks;
  DenseMap<Barrier, Arrivals> barriers;
  /// The latest access of each kind by each actor to each buffer.
  llvm::MapVector<std::tuple<Operation *, int64_t, size_t, Kind>, const Event *>
      accesses;
};

} // namespace

static void join(Clock &clock, const Clock &other) {
  clock.resize(other.size());
  for (auto [own, theirs] : llvm::zip(clock, other))
    own = std::max(own, theirs);
}

/// The number of roles whose arrivals a barrier of `channel` counts.
static size_t countGivers(ChannelOp channel, Kind kind) {
  if (channel->hasAttr(kInTurnAttr))
    return 1;
  SmallPtrSet<Operation *, 2> givers;
  for (Operation *user : channel->getUsers())
    if (kind == Kind::Commit ? isa<CommitOp>(user) : isa<ReleaseOp>(user))
      givers.insert(user->getParentOfType<RoleOp>());
  return std::max<size_t>(givers.size(), 1);
}

/// The commit or release that a take waits for. A negative number needs none.
static std::pair<Kind, int64_t> getAwaited(const Event &event) {
  auto [channel, number] = event.slot;
  if (event.kind == Kind::Wait)
    return {Kind::Commit, number};
  return {Kind::Release, number - channel.getDepth()};
}

/// A role that skips slots could find a barrier two phases behind, and pass.
LogicalResult Replay::checkPhase(const Clock &known, const Event &event) {
  ChannelOp channel = event.slot.channel;
  auto [awaited, number] = getAwaited(event);
  number -= channel.getBarrierPairs();
  if (number < 0 || !channel->hasAttr(kInTurnAttr))
    return success();
  const Arrivals &before = barriers[{channel, awaited, number}];
  if (!before.roles.empty() && known[before.actor] > before.index)
    return success();
  return emitError(event.op->getLoc(),
                   "this may take an earlier slot for its own, as nothing says "
                   "that the one a lap before has been passed on");
}

bool Replay::tryToTake(size_t role, const Event &event) {
  ChannelOp channel = event.slot.channel;
  auto [awaited, number] = getAwaited(event);
  if (number < 0)
    return true;
  const Arrivals &arrivals = barriers[{channel, awaited, number}];
  if (arrivals.roles.size() < countGivers(channel, awaited))
    return false;
  join(clocks[role], arrivals.clock);
  return true;
}

LogicalResult Replay::give(size_t role, const Event &event) {
  auto [channel, number] = event.slot;
  Arrivals &arrivals = barriers[{channel, event.kind, number}];
  if (llvm::is_contained(arrivals.roles, role) ||
      arrivals.roles.size() == countGivers(channel, event.kind))
    return emitError(event.op->getLoc(),
                     "this slot has been passed on already");
  arrivals.roles.push_back(role);
  join(arrivals.clock, clocks[role]);
  arrivals.actor = getActor(role, event);
  arrivals.index = clocks[role][role];
  arrivals.clock[arrivals.actor] = arrivals.index + 1;
  return success();
}

static int64_t getBuffer(const Event &event) {
  return event.slot.number % RingOp(event.ring).getDepth();
}

/// A ring that has no address yet will lie apart from all others.
static bool touchSameMemory(const Event &a, const Event &b) {
  RingOp x = a.ring, y = b.ring;
  if (x.getType().isInTensorMemory() != y.getType().isInTensorMemory())
    return false;
  if (!x.getOffset() || !y.getOffset())
    return x == y && getBuffer(a) == getBuffer(b);
  int64_t xBytes = x.getType().getSlotBytes(),
          yBytes = y.getType().getSlotBytes();
  int64_t distance = *y.getOffset() + getBuffer(b) * yBytes -
                     (*x.getOffset() + getBuffer(a) * xBytes);
  return -yBytes < distance && distance < xBytes;
}

/// Whether the tensor cores keep these accesses of one issuer in order.
static bool arePipelined(const Event &earlier, const Event &later) {
  return earlier.isDeferred &&
         (earlier.kind == Kind::Read ||
          (later.kind == Kind::Write && earlier.ring == later.ring));
}

LogicalResult Replay::access(size_t role, const Event &event) {
  size_t actor = getActor(role, event);
  for (auto [key, earlier] : accesses) {
    size_t other = std::get<size_t>(key);
    if ((event.kind == Kind::Read && earlier->kind == Kind::Read) ||
        earlier->end <= clocks[role][other] ||
        (other == actor && arePipelined(*earlier, event)) ||
        !touchSameMemory(event, *earlier))
      continue;
    auto name = [](const Event &access) {
      return access.kind == Kind::Read ? "read" : "write";
    };
    InFlightDiagnostic error =
        emitError(event.op->getLoc())
        << "this " << name(event)
        << (RingOp(event.ring).getType().isInTensorMemory() ? " of tensor"
                                                            : " of shared")
        << " memory races with a " << name(*earlier);
    error.attachNote(earlier->op->getLoc())
        << "nothing says that this " << name(*earlier) << " has ended";
    return error;
  }
  accesses[{event.ring, getBuffer(event), actor, event.kind}] = &event;
  return success();
}

LogicalResult Replay::run() {
  for (bool hasMoved = true; std::exchange(hasMoved, false);) {
    for (size_t role : llvm::seq(roles.size())) {
      for (; const Event *event = getNext(role); ++clocks[role][role]) {
        if (event->kind == Kind::Acquire || event->kind == Kind::Wait) {
          Clock known = clocks[role];
          if (!tryToTake(role, *event))
            break;
          if (failed(checkPhase(known, *event)))
            return failure();
        } else if (failed(event->ring ? access(role, *event)
                                      : give(role, *event))) {
          return failure();
        }
        hasMoved = true;
      }
    }
  }

  SmallVector<Operation *> blocked;
  for (size_t role : llvm::seq(roles.size())) {
    if (const Event *event = getNext(role))
      blocked.push_back(event->op);
    else if (traces[role].isCut)
      return success();
  }
  if (blocked.empty())
    return success();
  InFlightDiagnostic error =
      emitError(blocked.front()->getLoc(), "this can block for ever");
  for (Operation *other : llvm::drop_begin(blocked))
    error.attachNote(other->getLoc()) << "while another role blocks here";
  return error;
}

static LogicalResult verifyRoles(tile::LaunchOp original) {
  auto isTraced = [](RoleOp role) { return role.getInstances() == 1; };
  if (original.getOps<RoleOp>().empty() ||
      !llvm::all_of(original.getOps<RoleOp>(), isTraced))
    return success();

  // Folding may change ops.
  OwningOpRef<tile::LaunchOp> launch = original.clone();
  auto roles = llvm::to_vector(launch->getOps<RoleOp>());
  for (unsigned seed : llvm::seq(trials)) {
    SmallVector<Trace> traces;
    for (RoleOp role : roles) {
      FailureOr<Trace> trace = traceRole(role, seed);
      if (failed(trace))
        return failure();
      traces.push_back(std::move(*trace));
    }
    if (failed(Replay(roles, traces).run()))
      return failure();
  }
  return success();
}

namespace {
struct Verify : pipe::impl::VerifyBase<Verify> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>())
      if (failed(verifyRoles(launch)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
