//===- CheapTiles.cpp - Tiles that are made anew for each use -------------===//

#include "CheapTiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// The most ops that are repeated to spare one use a change of layout.
static constexpr unsigned maxRecomputedOps = 24;

static Value copyTree(OpBuilder &b, Value tile) {
  Operation *copy = tile.getDefiningOp()->clone();
  for (OpOperand &operand : copy->getOpOperands())
    if (isTile(operand.get().getType()))
      operand.set(copyTree(b, operand.get()));
  return b.insert(copy)->getResult(0);
}

void tile::copyCheapTiles(LaunchOp launch) {
  DenseMap<Value, unsigned> costs;
  SmallVector<OpOperand *> uses;
  launch.walk([&](Operation *op) {
    bool isCheap =
        op->getNumResults() == 1 && isTile(op->getResultTypes()[0]) &&
        (isSplat(op) ||
         isa<arith::ConstantOp, IotaOp, BroadcastOp, ReshapeOp, TransposeOp>(
             op) ||
         (op->hasTrait<OpTrait::Elementwise>() && !isa<InlinePtxOp>(op)));
    unsigned cost = 1;
    for (Value operand : op->getOperands())
      cost += isTile(operand.getType())
                  ? costs.lookup_or(operand, maxRecomputedOps)
                  : 0;
    if (isCheap && cost <= maxRecomputedOps) {
      costs[op->getResult(0)] = cost;
      return;
    }
    for (OpOperand &operand : op->getOpOperands())
      if (costs.contains(operand.get()))
        uses.push_back(&operand);
  });

  for (OpOperand *use : uses) {
    OpBuilder b(use->getOwner());
    use->set(copyTree(b, use->get()));
  }
  launch.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getNumResults() == 1 && costs.contains(op->getResult(0)) &&
        op->use_empty())
      op->erase();
  });
}
