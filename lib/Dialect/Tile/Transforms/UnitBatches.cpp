//===- UnitBatches.cpp - MMAs with a batch of one -------------------------===//

#include "UnitBatches.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// The last two dimensions of `tile`. Loads and transpositions are made anew,
/// so that an operand can still go straight to shared memory.
static Value getMatrix(Value tile) {
  auto whole = cast<RankedTensorType>(tile.getType());
  RankedTensorType type = whole.clone(whole.getShape().take_back(2));
  ImplicitLocOpBuilder b(tile.getLoc(), tile.getContext());
  b.setInsertionPointAfterValue(tile);
  if (auto load = tile.getDefiningOp<LoadOp>()) {
    Value matrix = b.clone(*load)->getResult(0);
    matrix.setType(type);
    return matrix;
  }
  if (auto bitcast = tile.getDefiningOp<BitcastOp>())
    return BitcastOp::create(b, type, getMatrix(bitcast.getSource()));
  int64_t rows = whole.getRank() - 2;
  if (auto transpose = tile.getDefiningOp<TransposeOp>();
      transpose && transpose.getPermutation().take_back(2) ==
                       ArrayRef<int64_t>{rows + 1, rows})
    return TransposeOp::create(b, type, getMatrix(transpose.getSource()),
                               ArrayRef<int64_t>{1, 0});
  return b.createOrFold<ReshapeOp>(type, tile);
}

/// Leaves no load that is made for nothing.
static void eraseIfUnused(Operation *op) {
  while (isa_and_present<BitcastOp, LoadOp, TransposeOp, ReshapeOp>(op) &&
         op->use_empty()) {
    Operation *source = op->getOperand(0).getDefiningOp();
    op->erase();
    op = source;
  }
}

void tile::dropUnitBatch(MmaOp mma) {
  RankedTensorType type = mma.getType();
  ArrayRef<int64_t> batch = type.getShape().drop_back(2);
  if (batch.empty() || llvm::product_of(batch) != 1)
    return;
  for (OpOperand &operand : mma->getOpOperands()) {
    Value old = operand.get();
    operand.set(getMatrix(old));
    eraseIfUnused(old.getDefiningOp());
  }
  mma.getResult().setType(mma.getAcc().getType());
  ImplicitLocOpBuilder b(mma.getLoc(), mma->getNextNode());
  auto result = ReshapeOp::create(b, type, mma);
  mma.getResult().replaceAllUsesExcept(result, result);
}
