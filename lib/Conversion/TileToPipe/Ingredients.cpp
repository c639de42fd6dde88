//===- Ingredients.cpp - Loads that make one operand ----------------------===//

#include "Ingredients.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"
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

DenseMap<Operation *, Operation *>
gpuc::gatherIngredients(tile::LaunchOp launch,
                        const tile::LaunchAnalysis &analysis) {
  SmallVector<std::pair<tile::LoadOp, OpOperand *>> loads;
  launch.walk([&](tile::LoadOp load) {
    if (tile::isInSharedMemory(load.getType()) && analysis.isInvariant(load) &&
        llvm::all_of(load->getUsers(), llvm::IsaPred<tile::ConvertOp>))
      if (OpOperand *operand = findOperand(load))
        loads.emplace_back(load, operand);
  });

  IRRewriter rewriter(launch);
  DenseMap<OpOperand *, Operation *> firsts;
  DenseMap<Operation *, Operation *> result;
  for (auto [load, operand] : loads) {
    Operation *first = firsts.try_emplace(operand, load).first->second;
    if (first != load) {
      if (failed(moveOperationDependencies(rewriter, load, first)))
        continue;
      load->moveAfter(first);
    }
    result[load] = first;
  }
  return result;
}
