//===- Shapes.cpp - Ops that rearrange elements ---------------------------===//

#include "Execution.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::interpreter;

SmallVector<int64_t> interpreter::getPositions(ArrayRef<int64_t> shape,
                                               ArrayRef<int64_t> strides,
                                               int64_t start) {
  SmallVector<int64_t> positions;
  positions.reserve(ShapedType::getNumElements(shape));
  Point point(shape.size(), 0);
  do
    positions.push_back(
        std::inner_product(point.begin(), point.end(), strides.begin(), start));
  while (advance(point, shape));
  return positions;
}

static SmallVector<int64_t> getStrides(Type type) {
  return computeStrides(tile::getShape(type));
}

/// The positions in `whole` of the block at `offsets`.
static SmallVector<int64_t> getWindow(ArrayRef<int64_t> offsets, Type block,
                                      Type whole) {
  SmallVector<int64_t> strides = getStrides(whole);
  return getPositions(tile::getShape(block), strides,
                      std::inner_product(offsets.begin(), offsets.end(),
                                         strides.begin(), int64_t{0}));
}

static Elements pick(const Elements &source, ArrayRef<int64_t> positions) {
  Elements result;
  result.reserve(positions.size());
  for (int64_t position : positions)
    result.push_back(source[position]);
  return result;
}

static void place(const Elements &source, ArrayRef<int64_t> positions,
                  Elements &result) {
  for (auto [position, element] : llvm::zip_equal(positions, source))
    result[position] = element;
}

LogicalResult Execution::checkInside(Operation *op, ArrayRef<int64_t> offsets,
                                     Type block, Type whole) {
  for (auto [dim, extent] : llvm::enumerate(tile::getShape(whole))) {
    int64_t size = tile::isTile(block) ? tile::getShape(block)[dim] : 1;
    if (offsets[dim] < 0 || offsets[dim] > extent - size)
      return fail(op, Fault::Access)
             << (tile::isTile(block) ? "the block at " : "the element at ")
             << formatPoint(offsets) << " lies outside dimension " << dim
             << " of extent " << extent;
  }
  return success();
}

LogicalResult Execution::runExtract(Operation *op) {
  Value source = op->getOperand(0), result = op->getResult(0);
  Point point = getSigned(
      llvm::to_vector_of<OpFoldResult>(op->getOperands().drop_front()));
  if (failed(checkInside(op, point, result.getType(), source.getType())))
    return failure();
  return set(result,
             pick(getElements(source),
                  getWindow(point, result.getType(), source.getType())));
}

LogicalResult Execution::run(tile::IotaOp op) {
  Elements result(countElements(op.getType()));
  std::iota(result.begin(), result.end(), 0);
  return set(op.getResult(), std::move(result));
}

LogicalResult Execution::run(tile::BroadcastOp op) {
  SmallVector<int64_t> strides = getStrides(op.getSource().getType());
  for (int64_t dim : op.getDims())
    strides.insert(strides.begin() + dim, 0);
  return set(op.getResult(),
             pick(getElements(op.getSource()),
                  getPositions(op.getType().getShape(), strides)));
}

LogicalResult Execution::run(tile::TransposeOp op) {
  SmallVector<int64_t> strides = applyPermutation(
      getStrides(op.getSource().getType()), op.getPermutation());
  return set(op.getResult(),
             pick(getElements(op.getSource()),
                  getPositions(op.getType().getShape(), strides)));
}

LogicalResult Execution::run(tile::SliceOp op) {
  Point offsets = getSigned(op.getMixedOffsets());
  Type whole = op.getSource().getType();
  if (failed(checkInside(op, offsets, op.getType(), whole)))
    return failure();
  return set(op.getResult(), pick(getElements(op.getSource()),
                                  getWindow(offsets, op.getType(), whole)));
}

LogicalResult Execution::run(tile::InsertOp op) {
  Point offsets = getSigned(op.getMixedOffsets());
  Type block = op.getSource().getType();
  if (failed(checkInside(op, offsets, block, op.getType())))
    return failure();
  Elements result = getElements(op.getDest());
  place(getElements(op.getSource()), getWindow(offsets, block, op.getType()),
        result);
  return set(op.getResult(), std::move(result));
}

LogicalResult Execution::run(tile::ConcatenateOp op) {
  Elements result(countElements(op.getType()));
  Point offsets(op.getType().getRank(), 0);
  for (Value source : op.getSources()) {
    place(getElements(source),
          getWindow(offsets, source.getType(), op.getType()), result);
    offsets[op.getDim()] += tile::getShape(source.getType())[op.getDim()];
  }
  return set(op.getResult(), std::move(result));
}

LogicalResult Execution::run(tile::TakeOp op) {
  RankedTensorType type = op.getSource().getType();
  SmallVector<int64_t> strides = getStrides(type);
  int64_t stride = std::exchange(strides[op.getDim()], 0);
  const Elements &source = getElements(op.getSource());
  Format format(op.getIndices().getType());
  Elements result;
  for (auto [start, bits] :
       llvm::zip_equal(getPositions(op.getType().getShape(), strides),
                       getElements(op.getIndices()))) {
    int64_t index = format.toSigned(bits);
    bool isInside = index >= 0 && index < type.getDimSize(op.getDim());
    result.push_back(isInside ? source[start + index * stride] : 0);
  }
  return set(op.getResult(), std::move(result));
}

LogicalResult Execution::run(tile::BitcastOp op) {
  // Rows hold whole elements of both types, so the tile is one string of bits.
  unsigned from = Format(op.getSource().getType()).getWidth(),
           to = Format(op.getType()).getWidth(), piece = std::min(from, to);
  const Elements &source = getElements(op.getSource());
  Elements result(countElements(op.getType()), 0);
  for (size_t bit = 0; bit < source.size() * from; bit += piece)
    result[bit / to] |= ((source[bit / from] >> (bit % from)) &
                         llvm::maskTrailingOnes<Bits>(piece))
                        << (bit % to);
  return set(op.getResult(), std::move(result));
}
