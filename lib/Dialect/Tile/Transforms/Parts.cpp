//===- Parts.cpp - Parts of tiles, taken at their source ------------------===//

#include "Parts.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {
struct Part {
  unsigned axis;
  int64_t first, extent;

  /// The same part along `to`, where `after` steps stand for `before` here.
  std::optional<Part> rescale(unsigned to, int64_t before,
                              int64_t after) const {
    if (first * after % before != 0 || extent * after % before != 0)
      return std::nullopt;
    return Part{to, first * after / before, extent * after / before};
  }
};
} // namespace

/// The part of the source of `op` that becomes `part`, if `op` only rearranges
/// and there is one.
static std::optional<Part> findSource(Operation *op, Part part) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return part.rescale(transpose.getPermutation()[part.axis], 1, 1);
  if (!isa<BitcastOp, ReshapeOp>(op))
    return std::nullopt;
  ArrayRef<int64_t> from = getShape(op->getOperand(0).getType()),
                    to = getShape(op->getResult(0).getType());
  if (isa<BitcastOp>(op))
    return part.rescale(part.axis, to[part.axis], from[part.axis]);
  for (unsigned axis : llvm::seq<unsigned>(from.size()))
    if (from[axis] > 1 && llvm::product_of(from.take_front(axis)) ==
                              llvm::product_of(to.take_front(part.axis)))
      return part.rescale(axis, to[part.axis], from[axis]);
  return std::nullopt;
}

Value tile::takePart(ImplicitLocOpBuilder &b, Value tile, unsigned axis,
                     int64_t first, int64_t extent) {
  auto whole = cast<RankedTensorType>(tile.getType());
  if (extent == whole.getDimSize(axis))
    return tile;
  SmallVector<int64_t> shape(whole.getShape());
  shape[axis] = extent;
  RankedTensorType type = whole.clone(shape);
  auto repeat = [&](OpBuilder &at, OpOperand &changed, Value value) {
    Operation *copy = at.clone(*changed.getOwner());
    copy->setOperand(changed.getOperandNumber(), value);
    copy->getResult(0).setType(type);
    return copy->getResult(0);
  };

  Operation *op = tile.getDefiningOp();
  if (auto load = dyn_cast_if_present<LoadOp>(op)) {
    ImplicitLocOpBuilder at(load.getLoc(), load);
    OpOperand &index = load.getIndicesMutable()[load.getIndices().size() -
                                                shape.size() + axis];
    return repeat(at, index,
                  at.createOrFold<arith::AddIOp>(
                      index.get(), arith::ConstantIndexOp::create(at, first)));
  }
  if (auto part = op ? findSource(op, {axis, first, extent}) : std::nullopt)
    return repeat(
        b, op->getOpOperand(0),
        takePart(b, op->getOperand(0), part->axis, part->first, part->extent));
  SmallVector<OpFoldResult> offsets(shape.size(), b.getIndexAttr(0));
  offsets[axis] = b.getIndexAttr(first);
  return SliceOp::create(b, type, tile, offsets);
}

void tile::eraseUnusedWholes(LaunchOp launch) {
  launch.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<BitcastOp, ConcatenateOp, GatherOp, LoadOp, ReshapeOp, SliceOp,
            TransposeOp>(op) &&
        op->use_empty())
      op->erase();
  });
}
