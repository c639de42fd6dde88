//===- Slice.cpp - The part of a program that some ops need ---------------===//

#include "gpuc/Dialect/Pipe/Slice.h"

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace gpuc;

SetVector<Value> pipe::getInputs(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

SmallVector<Operation *> pipe::getIssueOrder(Block &body) {
  auto ops =
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
  llvm::sort(ops, [](Operation *a, Operation *b) {
    std::optional<unsigned> x = getMark(a, kOrderAttr),
                            y = getMark(b, kOrderAttr);
    return x != y ? x < y : a->isBeforeInBlock(b);
  });
  return ops;
}

static SetVector<Operation *>
findNeededOps(Block &block, function_ref<bool(Operation *)> isRoot) {
  DenseMap<Value, SmallVector<Value, 2>> sources;
  DenseSet<OpOperand *> forwarded;
  SetVector<Operation *> ops;
  block.walk([&](Operation *op) {
    tile::forEachForwardedValue(op, [&](OpOperand &operand, Value target) {
      sources[target].push_back(operand.get());
      forwarded.insert(&operand);
    });
    if (isRoot(op) ||
        (op->getBlock() == &block && op->hasTrait<OpTrait::IsTerminator>()))
      ops.insert(op);
  });

  SetVector<Value> values;
  for (size_t nextOp = 0, nextValue = 0; nextOp < ops.size();) {
    Operation *op = ops[nextOp++];
    if (!block.findAncestorOpInBlock(*op))
      continue;
    ops.insert(op->getParentOp());
    for (Region &region : op->getRegions())
      for (Block &nested : region)
        ops.insert(nested.getTerminator());
    for (OpOperand &operand : op->getOpOperands())
      if (!forwarded.contains(&operand))
        values.insert(operand.get());
    while (nextValue < values.size()) {
      Value value = values[nextValue++];
      if (Operation *definition = value.getDefiningOp())
        ops.insert(definition);
      values.insert_range(sources.lookup(value));
    }
  }
  return ops;
}

void pipe::slice(Block &block, function_ref<bool(Operation *)> isRoot) {
  SetVector<Operation *> kept = findNeededOps(block, isRoot);
  SmallVector<Operation *> dead;
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (kept.contains(op))
      return WalkResult::advance();
    dead.push_back(op);
    return WalkResult::skip();
  });
  for (Operation *op : llvm::reverse(dead)) {
    OpBuilder b(op);
    for (Value result : op->getResults())
      if (!result.use_empty())
        result.replaceAllUsesWith(
            ub::PoisonOp::create(b, op->getLoc(), result.getType()));
    op->erase();
  }
}
