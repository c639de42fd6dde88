//===- LaunchAnalysis.cpp - What may run asynchronously -------------------===//

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

void tile::forEachForwardedValue(Operation *op,
                                 function_ref<void(OpOperand &, Value)> visit) {
  auto connect = [&](MutableArrayRef<OpOperand> operands, ValueRange targets) {
    for (auto [operand, target] : llvm::zip_equal(operands, targets))
      visit(operand, target);
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (ValueRange targets : {ValueRange(loop.getRegionIterArgs()),
                               ValueRange(loop.getResults())}) {
      connect(loop.getInitsMutable(), targets);
      connect(loop.getBody()->getTerminator()->getOpOperands(), targets);
    }
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    connect(loop->getOpOperands(), loop.getBeforeArguments());
    connect(loop.getYieldOp()->getOpOperands(), loop.getBeforeArguments());
    connect(loop.getConditionOp()->getOpOperands().drop_front(),
            loop.getAfterArguments());
    connect(loop.getConditionOp()->getOpOperands().drop_front(),
            loop.getResults());
  } else if (isa<scf::IfOp>(op)) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        connect(block.getTerminator()->getOpOperands(), op->getResults());
  }
}

Value tile::getRootMemRef(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  return memref;
}

std::optional<unsigned> tile::getContiguousAxis(AccessOpInterface access) {
  MemRefType memref = access.getMemref().getType();
  std::optional<unsigned> dim = getContiguousDim(memref);
  int64_t rank = std::ssize(getShape(access.getAccessType()));
  int64_t axis = dim ? *dim + rank - memref.getRank() : -1;
  return axis >= std::ssize(access.getIndexShape())
             ? std::optional<unsigned>(axis)
             : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Order of accesses
//===----------------------------------------------------------------------===//

LaunchAnalysis::LaunchAnalysis(LaunchOp launch) : launch(launch) {
  auto function = launch->getParentOfType<func::FuncOp>();
  for (auto [argument, parameter] :
       llvm::zip(launch.getArgs(), launch.getParameters()))
    if (auto formal = dyn_cast<BlockArgument>(argument);
        formal && function &&
        function.getArgAttr(formal.getArgNumber(), kMayAliasAttr))
      mayAlias.insert(parameter);

  unsigned position = 0;
  findSpans(launch.getRegion(), position);
  launch.walk([&](AccessOpInterface access) {
    Memory &memory = memories[getAliasClass(access.getMemref())];
    if (!isa<StoreOp, ScatterOp>(access))
      memory.reads.include(spans[access]);
    if (!isa<LoadOp, GatherOp>(access)) {
      memory.writes.include(spans[access]);
      ++memory.writers;
    }
    if (auto atomic = dyn_cast<AtomicOp>(*access)) {
      releases |= atomic.releases();
      acquiresFromSystem |=
          atomic.acquires() && atomic.getScope() == AtomicScope::System;
    }
  });
  findComputeOps();
}

void LaunchAnalysis::findSpans(Region &region, unsigned &position) {
  for (Operation &op : region.getOps()) {
    if (isa<scf::ForOp, scf::WhileOp>(op) && !op.hasAttr(kIndependentAttr)) {
      op.walk([&](AccessOpInterface access) {
        spans[access] = {position, position + 1};
      });
      position += 2;
    } else if (isa<AccessOpInterface>(op)) {
      spans[&op] = {position, position};
      ++position;
    } else {
      for (Region &nested : op.getRegions())
        findSpans(nested, position);
    }
  }
}

Value LaunchAnalysis::getAliasClass(Value memref) const {
  Value root = getRootMemRef(memref);
  return mayAlias.contains(root) ? Value() : root;
}

bool LaunchAnalysis::followsRead(AccessOpInterface access) const {
  return getMemory(access).reads.begin < spans.at(access).end;
}

bool LaunchAnalysis::followsWrite(AccessOpInterface access) const {
  return getMemory(access).writes.begin < spans.at(access).end;
}

bool LaunchAnalysis::precedesRead(AccessOpInterface access) const {
  return spans.at(access).begin < getMemory(access).reads.end;
}

bool LaunchAnalysis::precedesWrite(AccessOpInterface access) const {
  return spans.at(access).begin < getMemory(access).writes.end;
}

bool LaunchAnalysis::isInvariant(AccessOpInterface access) const {
  return getMemory(access).writers == 0 && !acquiresFromSystem;
}

bool LaunchAnalysis::canStream(AccessOpInterface access) const {
  if (!isa<LoadOp, StoreOp>(access) || getShape(access.getAccessType()).empty())
    return false;
  auto isComputed = [&](Value value) { return computeValues.contains(value); };
  if (llvm::any_of(access->getOperands(), isComputed))
    return false;
  for (Operation *parent = access->getParentOp(); parent != launch;
       parent = parent->getParentOp())
    if (needsComputeRole(parent))
      return false;

  if (isa<StoreOp>(access))
    return !releases && !precedesRead(access) && getMemory(access).writers == 1;
  // Where iterations communicate, another's store may come first.
  return isInvariant(access) ||
         (!followsWrite(access) && !releases && !acquiresFromSystem);
}

//===----------------------------------------------------------------------===//
// What depends on tiles
//===----------------------------------------------------------------------===//

static bool isControlFlow(Operation *op) {
  return isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op);
}

bool LaunchAnalysis::involvesComputeRole(Operation *op) const {
  bool involves = needsComputeRole(op);
  forEachForwardedValue(op, [&](OpOperand &operand, Value) {
    involves |= computeValues.contains(operand.get());
  });
  return involves;
}

void LaunchAnalysis::findComputeOps() {
  SmallVector<Value> pending;
  auto markValue = [&](Value value) {
    if (!isTile(value.getType()) && computeValues.insert(value).second)
      pending.push_back(value);
  };
  // Control flow is marked if the path that it takes is.
  auto markOp = [&](Operation *op) {
    if (!computeOps.insert(op).second)
      return;
    llvm::for_each(op->getResults(), markValue);
    if (isControlFlow(op))
      for (Region &region : op->getRegions())
        llvm::for_each(region.getArguments(), markValue);
  };

  DenseMap<OpOperand *, SmallVector<Value, 2>> forwarded;
  launch.getRegion().walk<WalkOrder::PreOrder>([&](Operation *op) {
    forEachForwardedValue(op, [&](OpOperand &operand, Value target) {
      forwarded[&operand].push_back(target);
    });
    if (isControlFlow(op) || op->hasTrait<OpTrait::IsTerminator>() ||
        isSplat(op))
      return WalkResult::advance();
    auto access = dyn_cast<AccessOpInterface>(op);
    if (llvm::any_of(op->getOperandTypes(), isTile) ||
        llvm::any_of(op->getResultTypes(), isTile) ||
        !(access ? isInvariant(access) : isMemoryEffectFree(op)))
      markOp(op);
    return WalkResult::skip();
  });

  while (!pending.empty()) {
    for (OpOperand &use : pending.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      if (auto targets = forwarded.find(&use); targets != forwarded.end())
        llvm::for_each(targets->second, markValue);
      else
        markOp(user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp()
                                                       : user);
    }
  }
}
