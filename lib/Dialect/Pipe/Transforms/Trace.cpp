//===- Trace.cpp - What a role does, step by step -------------------------===//

#include "Trace.h"

#include "gpuc/Dialect/Pipe/Issuers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <random>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;
using Kind = Event::Kind;

/// Enough to go several times round any ring.
static constexpr size_t maxEvents = 1000, maxSteps = 30'000;

namespace {

/// What is known of a value.
struct Datum {
  Attribute constant;
  SlotNumber slot;
  /// For a tile in flight, how many MMAs had started with its own.
  size_t mma = 0;
};

class Tracer {
public:
  Tracer(RoleOp role, unsigned seed)
      : role(role), seed(seed), deferred(findDeferredGives(role)) {}

  FailureOr<Trace> run();

private:
  Attribute invent(Value value, uint64_t origin) const;
  int64_t getInteger(Value value) const;
  SmallVector<Datum> get(ValueRange values) const;
  void set(ValueRange values, ArrayRef<Datum> data);

  /// Fails once the trace has ended, with or without an error.
  LogicalResult run(Block &block);
  LogicalResult step(Operation *op);
  LogicalResult runLoop(scf::ForOp loop);
  LogicalResult runLoop(scf::WhileOp loop);
  void compute(Operation *op);
  void take(Operation *op, Kind kind);
  LogicalResult give(Operation *op, Kind kind);
  LogicalResult access(Operation *op, Value ring, Value slot, Kind kind,
                       SmallVectorImpl<size_t> *pending = nullptr);
  LogicalResult accumulate(AccumulateOp op);
  LogicalResult checkDrained();
  void finish(SmallVectorImpl<size_t> &pending);
  LogicalResult fail(Operation *op, const Twine &message) {
    hasFailed = true;
    return emitError(op->getLoc(), message);
  }

  RoleOp role;
  unsigned seed;
  DenseSet<Operation *> deferred;
  Trace trace;
  size_t steps = 0;
  bool hasFailed = false;
  DenseMap<Value, Datum> values;
  DenseMap<std::pair<Value, Kind>, int64_t> cursors;
  /// The events of each MMA, and how many MMAs have ended.
  SmallVector<SmallVector<size_t, 2>> mmas;
  size_t endedMmas = 0;
  SmallVector<size_t> copies;
};

} // namespace

//===----------------------------------------------------------------------===//
// Scalars and control flow
//===----------------------------------------------------------------------===//

Attribute Tracer::invent(Value value, uint64_t origin) const {
  static constexpr std::array numbers = {0, 1, 2, 3, 7, 64, 130, 1000, 20000};
  Type type = value.getType();
  if (!type.isIntOrIndex())
    return {};
  int64_t number =
      numbers[std::mt19937(seed * 1000 + origin)() % numbers.size()];
  if (llvm::any_of(value.getUsers(), [&](Operation *user) {
        auto loop = dyn_cast<scf::ForOp>(user);
        return loop && loop.getStep() == value;
      }))
    number = 1;
  return IntegerAttr::get(type,
                          APInt(tile::getBitWidth(type), number,
                                /*isSigned=*/false, /*implicitTrunc=*/true));
}

int64_t Tracer::getInteger(Value value) const {
  auto number = dyn_cast_if_present<IntegerAttr>(values.lookup(value).constant);
  return number ? number.getValue().trySExtValue().value_or(0) : 0;
}

SmallVector<Datum> Tracer::get(ValueRange range) const {
  return llvm::map_to_vector(range, [&](Value v) { return values.lookup(v); });
}

void Tracer::set(ValueRange range, ArrayRef<Datum> data) {
  for (auto [value, datum] : llvm::zip(range, data))
    values[value] = datum;
}

void Tracer::compute(Operation *op) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value v) { return values.lookup(v).constant; });
  SmallVector<OpFoldResult> folded;
  if (op->getNumResults() == 1 && op->getResultTypes()[0].isIntOrIndex() &&
      !llvm::is_contained(operands, Attribute()) &&
      succeeded(op->fold(operands, folded)) && folded.size() == 1) {
    auto same = dyn_cast<Value>(folded.front());
    Attribute constant =
        same ? values.lookup(same).constant : cast<Attribute>(folded.front());
    if (isa_and_present<IntegerAttr>(constant)) {
      values[op->getResult(0)] = {constant};
      return;
    }
  }
  for (Value result : op->getResults())
    values[result] = {invent(result, 0)};
}

LogicalResult Tracer::runLoop(scf::ForOp loop) {
  Value index = loop.getInductionVar();
  SmallVector<Datum> carried = get(loop.getInitArgs());
  int64_t end = getInteger(loop.getUpperBound()),
          stride = std::max<int64_t>(getInteger(loop.getStep()), 1);
  for (int64_t at = getInteger(loop.getLowerBound()); at < end;) {
    values[index] = {IntegerAttr::get(index.getType(), at)};
    set(loop.getRegionIterArgs(), carried);
    if (failed(run(*loop.getBody())))
      return failure();
    carried = get(loop.getYieldedValues());
    if (llvm::AddOverflow(at, stride, at))
      break;
  }
  set(loop.getResults(), carried);
  return success();
}

LogicalResult Tracer::runLoop(scf::WhileOp loop) {
  set(loop.getBeforeArguments(), get(loop.getInits()));
  while (succeeded(run(*loop.getBeforeBody()))) {
    scf::ConditionOp condition = loop.getConditionOp();
    if (getInteger(condition.getCondition()) == 0) {
      set(loop.getResults(), get(condition.getArgs()));
      return success();
    }
    set(loop.getAfterArguments(), get(condition.getArgs()));
    if (failed(run(*loop.getAfterBody())))
      break;
    set(loop.getBeforeArguments(), get(loop.getYieldedValues()));
  }
  return failure();
}

LogicalResult Tracer::run(Block &block) {
  for (Operation &op : block) {
    trace.isCut = ++steps > maxSteps || trace.events.size() > maxEvents;
    if (trace.isCut || failed(step(&op)))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Slots
//===----------------------------------------------------------------------===//

void Tracer::take(Operation *op, Kind kind) {
  Value channel = op->getOperand(0);
  int64_t &cursor = cursors[{channel, kind}];
  SlotNumber slot{channel.getDefiningOp<ChannelOp>(), cursor};
  cursor += !isa<PeekOp>(op);
  if (!slot.channel || isa<SkipOp>(op))
    return;
  values[op->getResult(0)] = {.slot = slot};
  trace.events.push_back({kind, op, slot});
}

LogicalResult Tracer::give(Operation *op, Kind kind) {
  SlotNumber slot = values.lookup(op->getOperand(1)).slot;
  if (!slot.channel || slot.channel.getResult() != op->getOperand(0))
    return fail(op, "this slot was not taken from this channel");
  trace.events.push_back({.kind = kind,
                          .op = op,
                          .slot = slot,
                          .isDeferred = deferred.contains(op)});
  return success();
}

LogicalResult Tracer::access(Operation *op, Value ring, Value slot, Kind kind,
                             SmallVectorImpl<size_t> *pending) {
  Event event{kind,
              op,
              values.lookup(slot).slot,
              getStorage(ring),
              pending ? SIZE_MAX : trace.events.size() + 1,
              isa<AccumulateOp>(op)};
  if (!event.slot.channel || !event.ring ||
      !llvm::is_contained(event.slot.channel.getRings(),
                          event.ring.getResult()))
    return fail(op, "the channel of this slot does not guard this ring");
  if (pending)
    pending->push_back(trace.events.size());
  trace.events.push_back(event);
  return success();
}

LogicalResult Tracer::accumulate(AccumulateOp op) {
  for (auto [ring, slot] : llvm::zip(op.getScales(), op.getScaleSlots()))
    if (failed(access(op, ring, slot, Kind::Read)))
      return failure();
  return success(
      succeeded(access(op, op.getA(), op.getASlot(), Kind::Read)) &&
      succeeded(access(op, op.getB(), op.getBSlot(), Kind::Read)) &&
      succeeded(access(op, op.getAcc(), op.getAccSlot(), Kind::Write)));
}

/// An issuer learns that its MMAs have ended from the slots that it passes on.
LogicalResult Tracer::checkDrained() {
  DenseSet<std::tuple<Operation *, int64_t, int>> given;
  for (const Event &event : llvm::reverse(trace.events)) {
    std::tuple<Operation *, int64_t, int> slot(
        event.slot.channel, event.slot.number,
        event.kind == Kind::Acquire || event.kind == Kind::Commit);
    if (event.kind == Kind::Commit || event.kind == Kind::Release)
      given.insert(slot);
    else if (event.ring ? given.empty() : !given.contains(slot))
      return fail(event.op, "a role that issues MMAs must pass on every slot, "
                            "after its last use");
  }
  return success();
}

void Tracer::finish(SmallVectorImpl<size_t> &pending) {
  for (size_t index : pending)
    trace.events[index].end = trace.events.size();
  pending.clear();
}

LogicalResult Tracer::step(Operation *op) {
  if (!isa<scf::SCFDialect>(op->getDialect()))
    for (Value operand : op->getOperands())
      if (values.lookup(operand).mma > endedMmas && !isa<MmaOp, AwaitOp>(op))
        return fail(op, "this uses the result of an MMA that is not awaited");

  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<scf::ForOp, scf::WhileOp>([&](auto loop) { return runLoop(loop); })
      .Case([&](scf::IfOp branch) {
        Block *side = getInteger(branch.getCondition()) != 0
                          ? branch.thenBlock()
                          : branch.elseBlock();
        if (side && failed(run(*side)))
          return failure();
        if (side)
          set(op->getResults(), get(side->getTerminator()->getOperands()));
        return success();
      })
      .Case([&](SkipOp skip) {
        take(op, skip.getProducer() ? Kind::Acquire : Kind::Wait);
        return success();
      })
      .Case<AcquireOp, PeekOp, WaitOp>([&](auto) {
        take(op, isa<WaitOp>(op) ? Kind::Wait : Kind::Acquire);
        return success();
      })
      .Case([&](CommitOp) { return give(op, Kind::Commit); })
      .Case([&](ReleaseOp) { return give(op, Kind::Release); })
      .Case<ReadOp, FlushOp>([&](auto read) {
        compute(op);
        return access(op, read.getRing(), read.getSlot(), Kind::Read);
      })
      .Case([&](AccumulateOp mma) { return accumulate(mma); })
      .Case<WriteOp, RescaleOp, FetchOp, CopyInOp>([&](auto write) {
        return access(op, write.getRing(), write.getSlot(), Kind::Write);
      })
      .Case([&](CopyOutOp copy) {
        return access(op, copy.getRing(), copy.getSlot(), Kind::Read, &copies);
      })
      .Case([&](AwaitCopiesOp) {
        finish(copies);
        return success();
      })
      .Case([&](MmaOp mma) {
        SmallVector<size_t, 2> &reads = mmas.emplace_back();
        values[mma] = {.mma = mmas.size()};
        if (mma.getASlot() &&
            failed(access(op, mma.getA(), mma.getASlot(), Kind::Read, &reads)))
          return failure();
        return access(op, mma.getB(), mma.getBSlot(), Kind::Read, &reads);
      })
      .Case([&](AwaitOp await) {
        while (endedMmas < values.lookup(await.getSource()).mma)
          finish(mmas[endedMmas++]);
        return success();
      })
      .Default([&](Operation *) {
        compute(op);
        return success();
      });
}

FailureOr<Trace> Tracer::run() {
  auto launch = cast<tile::LaunchOp>(role->getParentOp());
  for (BlockArgument parameter : launch.getParameters())
    values[parameter] = {invent(parameter, 1 + parameter.getArgNumber())};
  for (BlockArgument coordinate : launch.getCoordinates())
    values[coordinate] = {IntegerAttr::get(coordinate.getType(), 0)};
  for (Operation &op : *launch.getBody())
    compute(&op);
  if (failed(run(*role.getBody())) && hasFailed)
    return failure();
  if (!trace.isCut && issuesMmas(role) && failed(checkDrained()))
    return failure();
  return std::move(trace);
}

FailureOr<Trace> pipe::traceRole(RoleOp role, unsigned seed) {
  return Tracer(role, seed).run();
}
