//===- Handoffs.cpp - Tiles that change roles -----------------------------===//

#include "Handoffs.h"
#include "Costs.h"
#include "Nodes.h"
#include "Roles.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace gpuc;

/// Null if no ring can take tiles of `type` and give them back.
static pipe::RingType getHandoffRing(Type type) {
  if (!tile::isInRegisters(type) || tile::getShape(type).empty())
    return {};
  ArrayRef<int64_t> shape = tile::getShape(type);
  unsigned bits = tile::getStorageBits(type);
  std::optional<Layout> shared = swizzledLayout(shape, shape.size() - 1, bits);
  if (!shared || !planSharedAccess(*tile::getLayout(type), *shared, bits))
    return {};
  return pipe::RingType::get(type.getContext(),
                             tile::withLayout(type, *shared));
}

std::optional<int64_t> gpuc::estimateHandoff(Type type,
                                             const Machine &machine) {
  pipe::RingType ring = getHandoffRing(type);
  if (!ring)
    return std::nullopt;
  return 2 * (ring.getTileBytes() / machine.sharedBytesPerCycle.value +
              machine.sharedLatency.value) +
         machine.barrierLatency.value;
}

/// Calls `visit` with each op that one role that holds tiles runs as a whole.
static void forEachComputeOp(Region &region,
                             function_ref<void(Operation *)> visit) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    if (isSharedControlFlow(&op))
      for (Region &nested : op.getRegions())
        forEachComputeOp(nested, visit);
    else if (!isFree(&op) && !op.hasAttr(pipe::kStreamAttr))
      visit(&op);
  }
}

static bool isSplat(Value value) {
  return tile::isSplat(value.getDefiningOp());
}

//===----------------------------------------------------------------------===//
// Ops that must share a role
//===----------------------------------------------------------------------===//

/// The compute role alone has the scratch memory, keeps memory accesses in
/// order, and knows the scalars that come from tiles.
static bool needsComputeRole(Operation *op) {
  if (hasEffects(op) || hasRoleBarrier(op) || op->getNumRegions() > 1)
    return true;
  for (Operation *parent = op->getParentOp(); !isa<tile::LaunchOp>(parent);
       parent = parent->getParentOp())
    if (parent->hasAttr(pipe::kComputeAttr))
      return true;
  auto isScalar = [](Value value) {
    return value.getType().isIntOrIndexOrFloat();
  };
  return llvm::any_of(op->getResults(), isScalar) ||
         llvm::any_of(pipe::getInputs(op), [&](Value input) {
           Operation *source = input.getDefiningOp();
           return isScalar(input) &&
                  (source ? source : input.getParentBlock()->getParentOp())
                      ->hasAttr(pipe::kComputeAttr);
         });
}

LogicalResult gpuc::bindOpsToRoles(tile::LaunchOp launch) {
  // Ops, the values that they hold, and the two sides of each channel.
  using Member = std::pair<const void *, unsigned>;
  llvm::EquivalenceClasses<Member> classes;
  auto ofValue = [](Value value) { return Member(value.getImpl(), false); };
  auto ofOp = [](Operation *op) { return Member(op, true); };

  SmallVector<Operation *> ops;
  Operation *transfer = nullptr;
  forEachComputeOp(launch.getRegion(), [&](Operation *op) {
    ops.push_back(op);
    classes.insert(ofOp(op));
    if (isa<pipe::AcquireOp>(op))
      transfer = op;
    if (transfer)
      classes.unionSets(ofOp(op), ofOp(transfer));
    if (isa<pipe::CommitOp>(op))
      transfer = nullptr;
    for (Value result : op->getResults())
      classes.unionSets(ofOp(op), ofValue(result));
    for (Value input : pipe::getInputs(op)) {
      Type type = input.getType();
      bool isInFlight = input.getDefiningOp<pipe::MmaOp>() ||
                        (isa<pipe::AwaitOp>(op) && input == op->getOperand(0));
      if (isa<pipe::ChannelType>(type))
        classes.unionSets(
            ofOp(op), {input.getImpl(),
                       isa<pipe::AcquireOp, pipe::PeekOp, pipe::CommitOp>(op)});
      else if (isa<pipe::SlotType>(type) ||
               (tile::isTile(type) && !isSplat(input) &&
                (isInFlight || !getHandoffRing(type))))
        classes.unionSets(ofOp(op), ofValue(input));
    }
    // An accumulator may be in flight from one iteration to the next.
    if (auto mma = dyn_cast<pipe::MmaOp>(op);
        mma && isa<BlockArgument>(mma.getAcc()))
      classes.unionSets(ofOp(op), ofValue(mma.getAcc()));
  });
  launch.walk([&](Operation *op) {
    tile::forEachForwardedValue(op, [&](OpOperand &operand, Value target) {
      if (tile::isTile(target.getType()) && !isSplat(operand.get()))
        classes.unionSets(ofValue(operand.get()), ofValue(target));
    });
  });

  struct Binding {
    Operation *pinned = nullptr, *fixed = nullptr;
    Block *block = nullptr;
    unsigned takes = 0;
    bool isLocal = true;
  };
  DenseMap<Member, Binding> bindings;
  for (Operation *op : ops) {
    Binding &binding = bindings[classes.getLeaderValue(ofOp(op))];
    std::optional<unsigned> pin = pipe::getMark(op, tile::kRoleAttr);
    if (pin == kAssistantRole)
      binding.pinned = op;
    if (pin == kComputeRole || needsComputeRole(op))
      binding.fixed = op;
    binding.takes += isa<pipe::AcquireOp, pipe::WaitOp>(op);
    binding.isLocal &= binding.takes <= 1 &&
                       (!binding.block || binding.block == op->getBlock());
    binding.block = op->getBlock();
  }
  for (Operation *op : ops) {
    const Binding &binding = bindings[classes.getLeaderValue(ofOp(op))];
    if (binding.pinned && binding.fixed) {
      InFlightDiagnostic error =
          emitError(binding.pinned->getLoc(), "this op cannot have role 1");
      error.attachNote(binding.fixed->getLoc())
          << (binding.pinned == binding.fixed
                  ? "only role 0 can write memory, exchange elements between "
                    "warps, and use scalars that come from tiles"
                  : "it must share a role with this op, which has role 0");
      return error;
    }
    if (binding.pinned || binding.fixed || !binding.isLocal)
      pipe::setMark(op, pipe::kRoleAttr,
                    binding.pinned ? kAssistantRole : kComputeRole);
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Hand-offs
//===----------------------------------------------------------------------===//

/// The role of each tile that is not a splat.
static llvm::MapVector<Value, unsigned> findOwners(tile::LaunchOp launch) {
  llvm::MapVector<Value, unsigned> owners;
  DenseMap<Value, SmallVector<Value, 2>> targets;
  forEachComputeOp(launch.getRegion(), [&](Operation *op) {
    for (Value result : op->getResults())
      if (tile::isTile(result.getType()))
        owners[result] = *pipe::getMark(op, pipe::kRoleAttr);
  });
  launch.walk([&](Operation *op) {
    if (isSharedControlFlow(op))
      tile::forEachForwardedValue(op, [&](OpOperand &operand, Value target) {
        targets[operand.get()].push_back(target);
      });
  });
  for (size_t next = 0; next < owners.size(); ++next) {
    auto [value, role] = *(owners.begin() + next);
    for (Value target : targets.lookup(value))
      owners.try_emplace(target, role);
  }
  return owners;
}

Operation *gpuc::getTransferStart(Operation *op) {
  for (Operation *at = op; at && !isa<pipe::CommitOp>(at);
       at = at->getPrevNode())
    if (isa<pipe::AcquireOp>(at) && !at->hasAttr(pipe::kStreamAttr))
      return at;
  return op;
}

static void handOff(tile::LaunchOp launch, Value value, unsigned owner,
                    ArrayRef<OpOperand *> uses) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(value.getLoc(), launch.getBody());
  Value ring = pipe::RingOp::create(b, getHandoffRing(value.getType()),
                                    /*depth=*/1, IntegerAttr());
  Value channel = pipe::ChannelOp::create(b, /*depth=*/1, ring, IntegerAttr());
  auto in = [](unsigned role, auto op) {
    pipe::setMark(op, pipe::kRoleAttr, role);
    return op;
  };

  b.setInsertionPointAfterValue(value);
  Value slot = in(owner, pipe::AcquireOp::create(b, channel));
  in(owner, pipe::WriteOp::create(b, value, ring, slot));
  in(owner, pipe::CommitOp::create(b, channel, slot));

  auto users = llvm::map_to_vector(uses, [&](OpOperand *use) {
    return value.getParentBlock()->findAncestorOpInBlock(*use->getOwner());
  });
  b.setInsertionPoint(getTransferStart(
      *llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock))));
  unsigned other = kComputeRole + kAssistantRole - owner;
  slot = in(other, pipe::WaitOp::create(b, channel));
  Value copy = in(other, pipe::ReadOp::create(b, value.getType(), ring, slot));
  in(other, pipe::ReleaseOp::create(b, channel, slot));
  for (OpOperand *use : uses)
    use->set(copy);
}

void gpuc::insertHandoffs(tile::LaunchOp launch) {
  for (auto [value, owner] : findOwners(launch)) {
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      while (user && !user->hasAttr(pipe::kRoleAttr))
        user = user->getParentOp();
      if (user && pipe::getMark(user, pipe::kRoleAttr) != owner)
        uses.push_back(&use);
    }
    if (!uses.empty())
      handOff(launch, value, owner, uses);
  }
}
