//===- LaunchAnalysis.cpp - What may run asynchronously -------------------===//

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

#include "Footprint.h"
#include "gpuc/Dialect/Tile/RowIndices.h"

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

/// Whether `root` is an argument with `tile.may_alias`.
static bool isMarked(Value root) {
  auto argument = dyn_cast<BlockArgument>(root);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  return function &&
         function.getArgAttr(argument.getArgNumber(), kMayAliasAttr);
}

bool tile::mayAlias(Value first, Value second) {
  first = getRootMemRef(first);
  second = getRootMemRef(second);
  return first == second || (isMarked(first) && isMarked(second));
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

/// Beyond this many pairs, accesses to one memory are all taken to conflict.
static constexpr int64_t maxPairs = 1 << 17;

/// The kind of an atomic that only combines, and orders nothing.
static std::optional<AtomicKind> getReduction(Operation *access) {
  auto atomic = dyn_cast<AtomicOp>(access);
  if (!atomic || !atomic->use_empty() ||
      atomic.getOrder() != AtomicOrder::Relaxed ||
      atomic.getKind() == AtomicKind::Exchange ||
      atomic.getKind() == AtomicKind::Cas)
    return std::nullopt;
  return atomic.getKind();
}

static bool commute(AccessOpInterface a, AccessOpInterface b) {
  return getReduction(a) && getReduction(a) == getReduction(b) &&
         a.getMemref().getType().getElementType() ==
             b.getMemref().getType().getElementType();
}

LaunchAnalysis::LaunchAnalysis(LaunchOp launch) : launch(launch) {
  for (auto [argument, parameter] :
       llvm::zip(launch.getArgs(), launch.getParameters()))
    if (isMarked(argument))
      marked.insert(parameter);

  DenseMap<Value, SmallVector<AccessOpInterface>> memories;
  launch.walk([&](AccessOpInterface access) {
    Value memory = getAliasClass(access.getMemref());
    memories[memory].push_back(access);
    if (writes(access))
      written.insert(memory);
    if (auto atomic = dyn_cast<AtomicOp>(*access)) {
      releases |= atomic.releases();
      acquiresFromSystem |=
          atomic.acquires() && atomic.getScope() == AtomicScope::System;
    }
  });
  for (ArrayRef<AccessOpInterface> accesses : llvm::make_second_range(memories))
    findConflicts(accesses);
  findComputeOps();
}

/// The loops around `op` whose trips are ordered, outermost first.
static SmallVector<Operation *> getLoops(Operation *op) {
  SmallVector<Operation *> loops;
  while ((op = op->getParentOp()))
    if (isa<scf::ForOp, scf::WhileOp>(op) && !op->hasAttr(kIndependentAttr))
      loops.push_back(op);
  std::ranges::reverse(loops);
  return loops;
}

void LaunchAnalysis::findConflicts(ArrayRef<AccessOpInterface> accesses) {
  int64_t writers = llvm::count_if(accesses, writes);
  bool areTooMany = writers * std::ssize(accesses) > maxPairs;
  for (AccessOpInterface access : accesses)
    conflicts[access] =
        areTooMany ? Conflicts{true, true, true, true, true} : Conflicts();
  if (writers == 0 || areTooMany)
    return;

  auto order = [&](Operation *first, Operation *second) {
    Conflicts &earlier = conflicts[first], &later = conflicts[second];
    earlier.precedesRead |= reads(second);
    earlier.precedesWrite |= writes(second);
    earlier.meetsOtherWrite |= writes(second) && first != second;
    later.followsRead |= reads(first);
    later.followsWrite |= writes(first);
    later.meetsOtherWrite |= writes(first) && first != second;
  };
  SmallVector<Footprint, 0> footprints(accesses.begin(), accesses.end());
  auto loops = llvm::map_to_vector<0>(accesses, getLoops);
  auto compare = [&](size_t i, size_t j) {
    if (commute(accesses[i], accesses[j]))
      return;
    bool meetAcrossTrips =
        llvm::any_of(llvm::zip(loops[i], loops[j]), [&](auto pair) {
          auto [loop, other] = pair;
          return loop == other &&
                 !footprints[i].isApartFrom(footprints[j], loop);
        });
    if (meetAcrossTrips)
      order(accesses[j], accesses[i]);
    if (meetAcrossTrips ||
        (i != j && !footprints[i].isApartFrom(footprints[j])))
      order(accesses[i], accesses[j]);
  };
  for (size_t writer : llvm::seq(accesses.size()))
    if (writes(accesses[writer]))
      for (size_t other : llvm::seq(accesses.size()))
        if (other <= writer || !writes(accesses[other]))
          compare(std::min(writer, other), std::max(writer, other));
}

Value LaunchAnalysis::getAliasClass(Value memref) const {
  Value root = getRootMemRef(memref);
  return marked.contains(root) ? Value() : root;
}

bool LaunchAnalysis::isInvariant(AccessOpInterface access) const {
  return !written.contains(getAliasClass(access.getMemref())) &&
         !acquiresFromSystem;
}

bool LaunchAnalysis::canStream(AccessOpInterface access) const {
  auto isShared = [&](Value value) { return !computeValues.contains(value); };
  if ((isa<AtomicOp>(access) && !getReduction(access)) ||
      getShape(access.getAccessType()).empty() ||
      !llvm::all_of(access->getOperands(), isShared))
    return false;
  bool isBlock = isa<LoadOp, StoreOp, AtomicOp>(access) && !access.getMask() &&
                 access.getIndexShape().empty();
  if (!isBlock &&
      !hasRepeatableRows(access, isShared, [&](AccessOpInterface read) {
        return isInvariant(read);
      }))
    return false;
  for (Operation *parent = access->getParentOp(); parent != launch;
       parent = parent->getParentOp())
    if (needsComputeRole(parent))
      return false;

  // A release covers all earlier stores, which only their own role can await.
  if (writes(access))
    return !releases && !conflicts.at(access).precedesRead &&
           !conflicts.at(access).meetsOtherWrite;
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
