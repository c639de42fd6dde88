//===- Alternation.cpp - Two roles that take a loop's trips in turn -------===//

#include "Alternation.h"
#include "Costs.h"
#include "Handoffs.h"
#include "Nodes.h"
#include "Rings.h"
#include "Turns.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Pipe/Slice.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/ADT/MapVector.h"

namespace gpuc {
#define GEN_PASS_DEF_ALTERNATETRIPS
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;

/// Passing on more than this would cost what the second warpgroup gains.
static constexpr unsigned maxCarriedRegisters = 16;
/// One slot for each of the two roles to fill.
static constexpr unsigned carriedDepth = 2;

static bool isComputeOp(Operation *op) {
  return !isFree(op) && !op->hasAttr(pipe::kStreamAttr);
}

//===----------------------------------------------------------------------===//
// Before the schedule
//===----------------------------------------------------------------------===//

/// Whether both roles may run `op`, and nothing else tells which did.
static bool isIndifferent(Operation *op) {
  return !hasEffects(op) && !hasRoleBarrier(op) && !isSharedControlFlow(op);
}

/// Whether the second role can make all that `loop` needs from outside.
static bool canRepeatInputs(scf::ForOp loop) {
  SetVector<Value> inputs;
  for (Operation &op : loop.getBody()->without_terminator())
    if (isComputeOp(&op))
      inputs.insert_range(pipe::getInputs(&op));
  for (size_t next = 0; next < inputs.size(); ++next) {
    Value value = inputs[next];
    if (!loop.isDefinedOutsideOfLoop(value))
      continue;
    Operation *op = value.getDefiningOp();
    if (!op) {
      if (tile::isTile(value.getType()) ||
          value.getParentBlock()->getParentOp()->hasAttr(pipe::kComputeAttr))
        return false;
    } else if (!isFree(op)) {
      if (!isSynchronous(op) || !isIndifferent(op))
        return false;
      inputs.insert_range(pipe::getInputs(op));
    }
  }
  return true;
}

bool gpuc::canAlternate(scf::ForOp loop) {
  for (Operation *op = loop; !isa<tile::LaunchOp>(op); op = op->getParentOp())
    if (op->hasAttr(pipe::kComputeAttr))
      return false;
  unsigned carried = 0;
  for (Type type : loop.getResultTypes())
    carried += tile::countRegisters(type);
  if (carried > maxCarriedRegisters || loop->hasAttr(tile::kIndependentAttr))
    return false;

  // Each role must always meet the same barriers.
  DenseSet<Value> taken;
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (!isComputeOp(&op))
      continue;
    if (!isIndifferent(&op))
      return false;
    if (!isa<pipe::AcquireOp, pipe::WaitOp>(op))
      continue;
    auto channel = op.getOperand(0).getDefiningOp<pipe::ChannelOp>();
    if (!taken.insert(channel).second ||
        (channel.getDepth() > 1 && channel.getDepth() % 2 != 0))
      return false;
  }
  return canRepeatInputs(loop);
}

SmallVector<pipe::ChannelOp> gpuc::findAlternatingChannels(scf::ForOp loop) {
  SetVector<pipe::ChannelOp> channels;
  for (Operation &op : *loop.getBody())
    if (isa<pipe::AcquireOp, pipe::WaitOp>(op) && isComputeOp(&op))
      channels.insert(op.getOperand(0).getDefiningOp<pipe::ChannelOp>());
  return llvm::to_vector(channels);
}

namespace {
/// A ring for the registers of a tile as they are, a column for each thread.
struct Carrier {
  explicit Carrier(RankedTensorType carried) : carried(carried) {
    int64_t count = tile::getLayout(carried)->size(Input::Register);
    registers = llvm::to_vector(llvm::seq<int32_t>(count));
    auto plain = RankedTensorType::get({count, threadsPerGroup},
                                       carried.getElementType());
    columns = tile::withLayout(
        plain, Layout({{Input::Register, {{count, 1, 0}}},
                       {Input::Lane, {{threadsPerWarp, 1, 1}}},
                       {Input::Warp, {{warpsPerGroup, threadsPerWarp, 1}}}},
                      plain.getShape()));
    type = pipe::RingType::get(
        carried.getContext(),
        tile::withLayout(plain,
                         Layout({{Input::dim(0), {{count, threadsPerGroup}}},
                                 {Input::dim(1), {{threadsPerGroup, 1}}}},
                                {count * threadsPerGroup})));
  }

  RankedTensorType carried, columns;
  SmallVector<int32_t> registers;
  pipe::RingType type;
  Value ring;
};

/// Carried tiles that are ready together, and so share a channel.
struct Parcel {
  Parcel(scf::ForOp loop, ArrayRef<BlockArgument> tiles);

  void send(ImplicitLocOpBuilder &b, ValueRange values) const;
  SmallVector<Value> receive(ImplicitLocOpBuilder &b) const;

  SmallVector<BlockArgument, 2> arguments;
  SmallVector<Carrier, 2> carriers;
  pipe::ChannelOp channel;
};
} // namespace

Parcel::Parcel(scf::ForOp loop, ArrayRef<BlockArgument> tiles)
    : arguments(tiles) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(
      loop.getLoc(), loop->getParentOfType<tile::LaunchOp>().getBody());
  SmallVector<Value, 2> rings;
  for (BlockArgument argument : arguments) {
    b.setLoc(loop.getTiedLoopYieldedValue(argument)->get().getLoc());
    Carrier &carrier =
        carriers.emplace_back(cast<RankedTensorType>(argument.getType()));
    carrier.ring =
        pipe::RingOp::create(b, carrier.type, carriedDepth, IntegerAttr());
    rings.push_back(carrier.ring);
  }
  channel = pipe::ChannelOp::create(b, carriedDepth, rings, IntegerAttr());
  channel->setAttr(kCarriesAttr, b.getUnitAttr());
  channel->setAttr(kPinnedAttr, b.getUnitAttr());
}

void Parcel::send(ImplicitLocOpBuilder &b, ValueRange values) const {
  Value slot = pipe::AcquireOp::create(b, channel->getResult(0));
  for (auto [carrier, value] : llvm::zip_equal(carriers, values))
    pipe::WriteOp::create(
        b, pipe::PickOp::create(b, carrier.columns, value, carrier.registers),
        carrier.ring, slot);
  pipe::CommitOp::create(b, channel->getResult(0), slot);
}

SmallVector<Value> Parcel::receive(ImplicitLocOpBuilder &b) const {
  Value slot = pipe::WaitOp::create(b, channel->getResult(0));
  SmallVector<Value> values;
  for (const Carrier &carrier : carriers)
    values.push_back(
        pipe::ReadOp::create(b, carrier.columns, carrier.ring, slot));
  pipe::ReleaseOp::create(b, channel->getResult(0), slot);
  for (auto [carrier, value] : llvm::zip_equal(carriers, values))
    value = pipe::PickOp::create(b, carrier.carried, value, carrier.registers);
  return values;
}

/// Groups the carried tiles whose next values have only light work between
/// them.
static SmallVector<Parcel, 2> makeParcels(scf::ForOp loop) {
  auto isHeavy = [](Operation &op) {
    return !isFree(&op) &&
           (!isSynchronous(&op) || op.getNumRegions() > 0 ||
            llvm::any_of(op.getResultTypes(), [](Type type) {
              return tile::countRegisters(type) > maxCarriedRegisters;
            }));
  };
  DenseMap<Operation *, unsigned> stretchOf;
  unsigned stretch = 0;
  for (Operation &op : *loop.getBody())
    stretchOf[&op] = stretch += isHeavy(op) ? 1 : 0;

  llvm::MapVector<unsigned, SmallVector<BlockArgument, 2>> groups;
  for (BlockArgument argument : loop.getRegionIterArgs()) {
    if (!tile::isTile(argument.getType()))
      continue;
    Value next = loop.getTiedLoopYieldedValue(argument)->get();
    groups[stretchOf.lookup_or(next.getDefiningOp(), ++stretch)].push_back(
        argument);
  }
  return llvm::map_to_vector<2>(
      groups, [&](const auto &group) { return Parcel(loop, group.second); });
}

int64_t gpuc::countCarriedBytes(scf::ForOp loop) {
  int64_t bytes = 0;
  for (Type type : llvm::make_filter_range(loop.getResultTypes(), tile::isTile))
    bytes += carriedDepth *
             (Carrier(cast<RankedTensorType>(type)).type.getSlotBytes() +
              2 * pipe::ChannelOp::kBarrierBytes);
  return bytes;
}

void gpuc::carryThroughRings(scf::ForOp loop) {
  Block *body = loop.getBody();
  SmallVector<Parcel, 2> parcels = makeParcels(loop);
  SmallVector<Operation *, 2> receipts;
  for (const Parcel &parcel : parcels) {
    ImplicitLocOpBuilder b(parcel.channel->getLoc(), loop);
    parcel.send(
        b, llvm::map_to_vector(parcel.arguments, [&](BlockArgument argument) {
          return loop.getTiedLoopInit(argument)->get();
        }));
    b.setInsertionPointAfter(loop);
    for (auto [argument, value] :
         llvm::zip_equal(parcel.arguments, parcel.receive(b)))
      loop.getTiedLoopResult(argument).replaceAllUsesWith(value);

    Operation *first = body->getTerminator();
    for (BlockArgument argument : parcel.arguments)
      for (Operation *user : argument.getUsers())
        if (user = body->findAncestorOpInBlock(*user);
            user->isBeforeInBlock(first))
          first = user;
    b.setInsertionPoint(getTransferStart(first));
    SmallVector<Value> received = parcel.receive(b);
    for (auto [argument, value] : llvm::zip_equal(parcel.arguments, received))
      BlockArgument(argument).replaceAllUsesWith(value);
    receipts.push_back(received.back().getDefiningOp());
  }

  for (auto [parcel, last] : llvm::zip_equal(parcels, receipts)) {
    SmallVector<Value> values;
    for (BlockArgument argument : parcel.arguments) {
      OpOperand *yielded = loop.getTiedLoopYieldedValue(argument);
      values.push_back(yielded->get());
      yielded->set(argument);
      if (Operation *maker = values.back().getDefiningOp();
          maker && maker->getBlock() == body && last->isBeforeInBlock(maker))
        last = maker;
    }
    while (isa<pipe::ReleaseOp>(last->getNextNode()))
      last = last->getNextNode();
    ImplicitLocOpBuilder b(parcel.channel->getLoc(), last->getNextNode());
    parcel.send(b, values);
  }
}

//===----------------------------------------------------------------------===//
// After roles are split
//===----------------------------------------------------------------------===//

// A barrier tells only two phases apart, so a role may wait for a slot only if
// the last one on that barrier has come. Within the loop, that was its own. A
// token on the way in and one on the way out make sure of the rest.

namespace {
struct Tokens {
  Value start, end;
};
} // namespace

/// Returns the ops that the role must keep.
static SmallVector<Operation *> takeEveryOther(scf::ForOp old, bool isFirstRole,
                                               Tokens tokens) {
  SmallVector<Operation *> ops = pipe::getIssueOrder(*old.getBody());
  ImplicitLocOpBuilder b(old.getLoc(), old);
  SmallVector<Operation *> kept;
  auto pass = [&](Value token, bool produces) {
    if (produces)
      kept.push_back(
          pipe::CommitOp::create(b, token, pipe::AcquireOp::create(b, token)));
    else
      kept.push_back(
          pipe::ReleaseOp::create(b, token, pipe::WaitOp::create(b, token)));
  };
  pass(tokens.start, isFirstRole);
  SmallVector<Value> initial = old.getInitArgs();
  initial.push_back(
      arith::ConstantIntOp::create(b, b.getI1Type(), isFirstRole));
  auto loop =
      scf::ForOp::create(b, old.getLowerBound(), old.getUpperBound(),
                         old.getStep(), initial, nullptr, old.getUnsignedCmp());
  pass(tokens.end, !isFirstRole);

  b.setInsertionPointToStart(loop.getBody());
  Value isOwn = loop.getRegionIterArgs().back();
  auto branch = scf::IfOp::create(b, old.getResultTypes(), isOwn,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  SmallVector<Value> next = branch.getResults();
  next.push_back(arith::XOrIOp::create(
      b, isOwn, arith::ConstantIntOp::create(b, b.getI1Type(), 1)));
  scf::YieldOp::create(b, next);
  for (Block *side : {branch.thenBlock(), branch.elseBlock()}) {
    IRMapping mapping;
    mapping.map(old.getBody()->getArguments(), loop.getBody()->getArguments());
    b.setInsertionPointToStart(side);
    for (Operation *op : ops) {
      Operation *copy = b.clone(*op, mapping);
      copy->removeAttr(pipe::kStageAttr);
      copy->removeAttr(pipe::kOrderAttr);
    }
    b.clone(*old.getBody()->getTerminator(), mapping);
  }
  reduceToSkips(*branch.elseBlock());
  old.replaceAllUsesWith(loop.getResults().drop_back());
  old.erase();
  branch.walk([&](Operation *op) {
    if (isa<pipe::PipeDialect>(op->getDialect()))
      kept.push_back(op);
  });
  return kept;
}

static DenseSet<Operation *> takeEveryOther(pipe::RoleOp role, bool isFirst,
                                            Tokens tokens) {
  DenseSet<Operation *> kept;
  role.walk([&](scf::ForOp loop) {
    if (loop->hasAttr(pipe::kInTurnAttr))
      kept.insert_range(takeEveryOther(loop, isFirst, tokens));
  });
  return kept;
}

static void alternate(pipe::RoleOp first, pipe::RoleOp second) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(first.getLoc(), first->getBlock());
  auto declareToken = [&] {
    return pipe::ChannelOp::create(b, /*depth=*/1, ValueRange(), IntegerAttr());
  };
  Tokens tokens{declareToken(), declareToken()};
  second.getRegion().getBlocks().clear();
  IRMapping mapping;
  first.getRegion().cloneInto(&second.getRegion(), mapping);

  takeEveryOther(first, /*isFirst=*/true, tokens);
  DenseSet<Operation *> kept =
      takeEveryOther(second, /*isFirst=*/false, tokens);
  second.walk([&](Operation *op) {
    if (!isa<pipe::AcquireOp, pipe::WaitOp>(op) || kept.contains(op) ||
        !op->getOperand(0).getDefiningOp()->hasAttr(pipe::kInTurnAttr))
      return;
    b.setInsertionPoint(op);
    kept.insert(pipe::SkipOp::create(b, op->getLoc(), op->getOperand(0),
                                     isa<pipe::AcquireOp>(op)));
  });
  pipe::slice(*second.getBody(),
              [&](Operation *op) { return kept.contains(op); });
}

namespace {
struct AlternateTrips : gpuc::impl::AlternateTripsBase<AlternateTrips> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>()) {
      auto roles = llvm::to_vector(launch.getOps<pipe::RoleOp>());
      bool hasTurns = false;
      if (roles.size() > 1)
        roles.front().walk([&](scf::ForOp loop) {
          hasTurns |= loop->hasAttr(pipe::kInTurnAttr);
        });
      if (hasTurns)
        alternate(roles[0], roles[1]);
      launch.walk([](scf::ForOp loop) { loop->removeAttr(pipe::kInTurnAttr); });
    }
  }
};
} // namespace
