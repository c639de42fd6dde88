//===- RowIndices.cpp - Rows that another role can find -------------------===//

#include "gpuc/Dialect/Tile/RowIndices.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Layout/Distribution.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// A role that copies has few registers, and no time to spare.
static constexpr int64_t maxRows = 256;
static constexpr size_t maxTiles = 32;

bool tile::hasRepeatableRows(
    AccessOpInterface access, function_ref<bool(Value)> isShared,
    function_ref<bool(AccessOpInterface)> isInvariant) {
  ArrayRef<int64_t> rows = access.getIndexShape();
  if (rows.size() != 1 || rows.front() > maxRows ||
      getShape(access.getAccessType()).size() != 2 ||
      getContiguousAxis(access) != 1)
    return false;
  SetVector<Value> tiles;
  auto take = [&](Value value) {
    if (!isTile(value.getType()))
      return isShared(value);
    tiles.insert(value);
    return getShape(value.getType()) == rows && tiles.size() <= maxTiles;
  };
  if (!llvm::all_of(access.getIndices(), take) ||
      (access.getMask() && !take(access.getMask())))
    return false;
  // The list grows meanwhile.
  for (size_t next = 0; next < tiles.size();) {
    Operation *op = tiles[next++].getDefiningOp();
    if (!op || op->getNumResults() != 1 ||
        !llvm::all_of(op->getOperands(), take))
      return false;
    if (isa<LoadOp, GatherOp>(op)
            ? !isInvariant(cast<AccessOpInterface>(op))
            : !isSplat(op) && !isa<IotaOp, ConvertOp>(op) &&
                  !(op->hasTrait<OpTrait::Elementwise>() &&
                    isMemoryEffectFree(op)))
      return false;
  }
  return true;
}

bool tile::canCopyRows(const Layout &shared, unsigned elementBits) {
  ArrayRef<Mode> columns = shared.modes(Input::dim(1));
  int64_t chunk = chunkBytes * 8 / elementBits;
  return shared.modes(Input::dim(0)).size() == 1 && !columns.empty() &&
         columns.front().stride == 1 && columns.front().extent % chunk == 0 &&
         llvm::product_of(shared.inputSizes()) % (chunk * lanesPerWarp) == 0;
}

Layout tile::getRowIndexLayout(int64_t rows) {
  Mode registers{llvm::divideCeilSigned(rows, lanesPerWarp), lanesPerWarp};
  return Layout({{Input::Register, {registers}},
                 {Input::Lane, {{lanesPerWarp, 1}}},
                 {Input::Warp, {}}},
                {rows});
}

namespace {
/// Copies the ops that make a tile, each beside its original.
class Repeater {
public:
  Repeater(int64_t first, int64_t count) : first(first), count(count) {}

  Value repeat(Value value);
  Value splat(ImplicitLocOpBuilder &b, Type element, int64_t number) const {
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(getType(element),
                                  b.getIntegerAttr(element, number)));
  }

private:
  RankedTensorType getType(Type element) const {
    return withLayout(RankedTensorType::get({count}, element),
                      getRowIndexLayout(count));
  }

  int64_t first, count;
  IRMapping copies;
};
} // namespace

Value Repeater::repeat(Value value) {
  if (!isTile(value.getType()) || copies.contains(value))
    return copies.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  if (auto convert = dyn_cast<ConvertOp>(op))
    return repeat(convert.getSource());
  for (Value operand : op->getOperands())
    copies.map(operand, repeat(operand));

  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type element = getElementTypeOrSelf(value);
  Operation *copy = b.clone(*op, copies);
  Value result = copy->getResult(0);
  result.setType(getType(element));
  // What earlier passes have noted is true of the original's role and layout.
  copy->setDiscardableAttrs(b.getDictionaryAttr({}));
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                              .resizeSplat(getType(element)));
  if (first != 0 && isa<IotaOp>(copy))
    result = arith::AddIOp::create(b, result, splat(b, element, first));
  if (auto load = dyn_cast<LoadOp>(copy); load && first != 0) {
    b.setInsertionPoint(load);
    OpOperand &start = load.getIndicesMutable()[load.getIndices().size() - 1];
    start.set(arith::AddIOp::create(b, start.get(),
                                    arith::ConstantIndexOp::create(b, first)));
  }
  copies.map(value, result);
  return result;
}

SmallVector<Value> tile::repeatRowIndices(AccessOpInterface access,
                                          int64_t first, int64_t count) {
  Repeater repeater(first, count);
  auto indices = llvm::map_to_vector(
      access.getIndices(), [&](Value index) { return repeater.repeat(index); });
  if (!access.getMask())
    return indices;
  Value mask = repeater.repeat(access.getMask());
  Value &index = *llvm::find_if(
      indices, [](Value value) { return isTile(value.getType()); });
  ImplicitLocOpBuilder b(access.getLoc(), access);
  index = arith::SelectOp::create(
      b, mask, index, repeater.splat(b, getElementTypeOrSelf(index), -1));
  return indices;
}
