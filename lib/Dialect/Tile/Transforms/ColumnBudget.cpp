//===- ColumnBudget.cpp - What fits in tensor memory ----------------------===//

#include "ColumnBudget.h"

#include "gpuc/Dialect/Tile/Packing.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

ColumnBudget::ColumnBudget(const Timeline &timeline, const Machine &machine)
    : timeline(timeline),
      capacity(machine.tensorMemoryColumns * tensorColumnBytes) {}

/// The loop around `op`, if it has no other inside.
static Operation *getInnermostLoop(Operation *op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  return loop && !enclosesOp<LoopLikeOpInterface>(loop) ? loop : nullptr;
}

/// A tile needs adjacent columns, so enough of them in all may not do.
static bool fit(ArrayRef<Occupancy> tiles, int64_t capacity) {
  if (countPeakBytes(tiles) > capacity)
    return false;
  SmallVector<int64_t> sizes, lengths;
  for (auto [span, bytes] : tiles) {
    sizes.push_back(bytes);
    lengths.push_back(span.end - span.begin);
  }
  auto overlap = [&](unsigned a, unsigned b) {
    return tiles[a].span.overlaps(tiles[b].span);
  };
  return Packing::choose(sizes, lengths, overlap, capacity).getHeight(sizes) <=
         capacity;
}

LogicalResult ColumnBudget::take(Operation *first, Operation *last,
                                 int64_t bytes, bool isOptional) {
  bytes = llvm::alignTo(bytes, tensorAlignment);
  Operation *loop = getInnermostLoop(first);
  inOrder.push_back({timeline.getSpan(first, last), bytes});
  pipelined.push_back(
      {loop ? timeline.getSpan(loop, loop) : inOrder.back().span, bytes});
  if (fit(isOptional ? pipelined : inOrder, capacity))
    return success();
  inOrder.pop_back();
  pipelined.pop_back();
  return failure();
}
