//===- Ingredients.cpp - Loads that are needed together -------------------===//

#include "Ingredients.h"

#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/PointerUnion.h"
#include "llvm/ADT/SetVector.h"

#include <utility>

using namespace mlir;
using namespace gpuc;

/// The one operand of an MMA that all uses of `load` lead to, or null. No other
/// MMA stands between them, which would keep the slot waiting.
static OpOperand *findOperand(tile::LoadOp load) {
  OpOperand *operand = nullptr;
  SetVector<Operation *> ops;
  ops.insert(load);
  for (size_t next = 0; next < ops.size(); ++next) {
    for (OpOperand &use : ops[next]->getUses()) {
      Operation *user = use.getOwner();
      auto mma = dyn_cast<tile::MmaOp>(user);
      if (user->getBlock() != load->getBlock() || !isMemoryEffectFree(user) ||
          user->getNumResults() == 0 ||
          (mma && (operand || &use == &mma.getAccMutable())))
        return nullptr;
      if (mma)
        operand = &use;
      else
        ops.insert(user);
    }
  }
  auto standsBetween = [&](tile::MmaOp other) {
    return load->isBeforeInBlock(other) &&
           other->isBeforeInBlock(operand->getOwner());
  };
  return operand && llvm::none_of(load->getBlock()->getOps<tile::MmaOp>(),
                                  standsBetween)
             ? operand
             : nullptr;
}

static bool isInOrderedLoop(Operation *op) {
  return isa<scf::ForOp>(op->getParentOp()) &&
         !op->getParentOp()->hasAttr(tile::kIndependentAttr);
}

/// The load beside `mma` that is its `operand`, or null.
static Operation *getLoad(tile::MmaOp mma, Value operand) {
  auto load = tile::skipTransposes(operand).getDefiningOp<tile::LoadOp>();
  return load && load->getBlock() == mma->getBlock() ? load : nullptr;
}

/// Whether all that use `op` are MMAs of two loads, which wait for nothing
/// else.
static bool feedsPlainMmas(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    auto mma = dyn_cast<tile::MmaOp>(user);
    return mma ? !mma.isScaled() && getLoad(mma, mma.getA()) &&
                     getLoad(mma, mma.getB())
               : isa<tile::TransposeOp>(user) && feedsPlainMmas(user);
  });
}

/// For the operands of such MMAs in a loop that share some: one of them.
static DenseMap<Operation *, Operation *>
findSharedOperands(tile::LaunchOp launch) {
  // Beyond this, rings gain more from being given back one by one.
  constexpr int64_t mostBytes = 64 * 1024;
  llvm::EquivalenceClasses<Operation *> classes;
  launch.walk([&](tile::MmaOp mma) {
    Operation *a = getLoad(mma, mma.getA()), *b = getLoad(mma, mma.getB());
    if (a && b && isInOrderedLoop(mma))
      classes.unionSets(a, b);
  });
  DenseMap<Operation *, Operation *> leaders;
  for (const auto *entry : classes) {
    if (!entry->isLeader())
      continue;
    auto loads = llvm::to_vector(classes.members(*entry));
    int64_t bytes = 0;
    for (Operation *load : loads)
      bytes += tile::countBytes(load->getResultTypes().front());
    if (loads.size() > 2 && bytes <= mostBytes &&
        llvm::all_of(loads, feedsPlainMmas))
      for (Operation *load : loads)
        leaders[load] = loads.front();
  }
  return leaders;
}

DenseMap<Operation *, Operation *>
gpuc::gatherIngredients(tile::LaunchOp launch,
                        const tile::LaunchAnalysis &analysis) {
  // Each load with what it serves: an operand, some MMAs, or a loop's body.
  using Purpose = llvm::PointerUnion<OpOperand *, Operation *, Block *>;
  SmallVector<std::pair<tile::LoadOp, Purpose>> loads;
  DenseMap<Operation *, Operation *> leaders = findSharedOperands(launch);
  launch.walk([&](tile::LoadOp load) {
    if (!tile::isInSharedMemory(load.getType()) || !analysis.isInvariant(load))
      return;
    if (Operation *leader = leaders.lookup(load))
      loads.emplace_back(load, leader);
    if (!llvm::all_of(load->getUsers(), llvm::IsaPred<tile::ConvertOp>))
      return;
    if (OpOperand *operand = findOperand(load))
      loads.emplace_back(load, operand);
    else if (isInOrderedLoop(load) &&
             tile::countBytes(load.getType()) < tile::kMinStreamedBytes)
      loads.emplace_back(load, load->getBlock());
  });

  IRRewriter rewriter(launch);
  DenseMap<Purpose, Operation *> firsts;
  DenseMap<Operation *, Operation *> result;
  for (auto [load, purpose] : loads) {
    Operation *first = firsts.try_emplace(purpose, load).first->second;
    if (first != load) {
      if (failed(moveOperationDependencies(rewriter, load, first)))
        continue;
      load->moveAfter(first);
    }
    result[load] = first;
  }
  return result;
}
