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

/// By role: how many of its events are known to have happened.
using Clock = SmallVector<size_t, 4>;

class Replay {
public:
  Replay(ArrayRef<RoleOp> roles, ArrayRef<Trace> traces)
      : roles(roles), traces(traces),
        clocks(roles.size(), Clock(roles.size())) {}

  LogicalResult run();

private:
  /// The roles that have given one slot, and what they knew then.
  struct Arrivals {
    SmallVector<size_t, 2> roles;
    Clock clock;
  };
  using Barrier = std::tuple<Operation *, Kind, int64_t>;

  const Event *getNext(size_t role) const {
    size_t done = clocks[role][role];
    return done < traces[role].events.size() ? &traces[role].events[done]
                                             : nullptr;
  }
  bool tryToTake(size_t role, const Event &event);
  LogicalResult give(size_t role, const Event &event);
  LogicalResult access(size_t role, const Event &event);

  ArrayRef<RoleOp> roles;
  ArrayRef<Trace> traces;
  SmallVector<Clock> clocks;
  DenseMap<Barrier, Arrivals> barriers;
  /// The latest access of each kind by each role to each buffer.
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
  SmallPtrSet<Operation *, 2> givers;
  for (Operation *user : channel->getUsers())
    if (kind == Kind::Commit ? isa<CommitOp>(user) : isa<ReleaseOp>(user))
      givers.insert(user->getParentOfType<RoleOp>());
  return std::max<size_t>(givers.size(), 1);
}

bool Replay::tryToTake(size_t role, const Event &event) {
  auto [channel, number] = event.slot;
  Kind awaited = event.kind == Kind::Wait ? Kind::Commit : Kind::Release;
  if (awaited == Kind::Release)
    number -= channel.getDepth();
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
  if (llvm::is_contained(arrivals.roles, role))
    return emitError(event.op->getLoc(),
                     "this slot has been passed on already");
  arrivals.roles.push_back(role);
  join(arrivals.clock, clocks[role]);
  return success();
}

static int64_t getBuffer(const Event &event) {
  return event.slot.number % RingOp(event.ring).getDepth();
}

/// A ring that has no address yet will lie apart from all others.
static bool touchSameMemory(const Event &a, const Event &b) {
  RingOp x = a.ring, y = b.ring;
  if (!x.getOffset() || !y.getOffset())
    return x == y && getBuffer(a) == getBuffer(b);
  int64_t xBytes = x.getType().getSlotBytes(),
          yBytes = y.getType().getSlotBytes();
  int64_t distance = *y.getOffset() + getBuffer(b) * yBytes -
                     (*x.getOffset() + getBuffer(a) * xBytes);
  return -yBytes < distance && distance < xBytes;
}

LogicalResult Replay::access(size_t role, const Event &event) {
  for (auto [key, earlier] : accesses) {
    if ((event.kind == Kind::Read && earlier->kind == Kind::Read) ||
        earlier->end <= clocks[role][std::get<size_t>(key)] ||
        !touchSameMemory(event, *earlier))
      continue;
    auto name = [](const Event &access) {
      return access.kind == Kind::Read ? "read" : "write";
    };
    InFlightDiagnostic error = emitError(event.op->getLoc())
                               << "this " << name(event)
                               << " of shared memory races with a "
                               << name(*earlier);
    error.attachNote(earlier->op->getLoc())
        << "nothing says that this " << name(*earlier) << " has ended";
    return error;
  }
  accesses[{event.ring, getBuffer(event), role, event.kind}] = &event;
  return success();
}

LogicalResult Replay::run() {
  for (bool hasMoved = true; std::exchange(hasMoved, false);) {
    for (size_t role : llvm::seq(roles.size())) {
      for (; const Event *event = getNext(role); ++clocks[role][role]) {
        if (event->kind == Kind::Acquire || event->kind == Kind::Wait) {
          if (!tryToTake(role, *event))
            break;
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
