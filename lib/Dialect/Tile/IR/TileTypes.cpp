//===- TileTypes.cpp - Questions about tile and memref types --------------===//

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;

std::optional<unsigned> tile::getContiguousDim(MemRefType type) {
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (failed(type.getStridesAndOffset(strides, offset)))
    return std::nullopt;
  for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(type.getRank())))
    if (strides[dim] == 1)
      return dim;
  return std::nullopt;
}

bool tile::isElementType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignless() &&
           llvm::is_contained({1U, 4U, 8U, 16U, 32U, 64U}, integer.getWidth());
  return isa<IndexType, Float64Type, Float32Type, FloatTF32Type, Float16Type,
             BFloat16Type, Float8E4M3FNType, Float8E5M2Type, Float4E2M1FNType,
             Float8E8M0FNUType>(type);
}

bool tile::isValidTile(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  if (!tile || !isElementType(tile.getElementType()))
    return false;
  int64_t count = 1;
  return llvm::all_of(tile.getShape(), [&](int64_t extent) {
    return extent > 0 && !llvm::MulOverflow(count, extent, count);
  });
}

ArrayRef<int64_t> tile::getShape(Type scalarOrTile) {
  auto tile = dyn_cast<RankedTensorType>(scalarOrTile);
  return tile ? tile.getShape() : ArrayRef<int64_t>();
}

unsigned tile::getBitWidth(Type elementOrTile) {
  Type element = getElementTypeOrSelf(elementOrTile);
  return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
}

unsigned tile::getStorageBits(Type elementOrTile) {
  return llvm::PowerOf2Ceil(std::max(8U, getBitWidth(elementOrTile)));
}

const Layout *tile::getLayout(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  auto attr =
      tile ? dyn_cast_if_present<LayoutAttr>(tile.getEncoding()) : nullptr;
  return attr ? &attr.getLayout() : nullptr;
}

bool tile::isInRegisters(Type type) {
  const Layout *layout = getLayout(type);
  return layout && !layout->isShared() && !layout->isTensorMemory() &&
         layout->shape() == cast<ShapedType>(type).getShape();
}

/// A layout in memory may be padded.
static bool hasRoomFor(const Layout &layout, Type type) {
  return llvm::equal(layout.inputSizes(), cast<ShapedType>(type).getShape(),
                     std::greater_equal());
}

bool tile::isInSharedMemory(Type type) {
  const Layout *layout = getLayout(type);
  return layout && layout->isShared() && hasRoomFor(*layout, type);
}

bool tile::isInTensorMemory(Type type) {
  const Layout *layout = getLayout(type);
  return layout && layout->isTensorMemory() && hasRoomFor(*layout, type);
}

RankedTensorType tile::withLayout(Type type, const Layout &layout) {
  return cast<RankedTensorType>(type).cloneWithEncoding(
      LayoutAttr::get(type.getContext(), layout));
}

RankedTensorType tile::getTransposedType(RankedTensorType type,
                                         ArrayRef<int64_t> permutation) {
  auto result = RankedTensorType::get(
      applyPermutation(type.getShape(), permutation), type.getElementType());
  auto order = llvm::to_vector_of<unsigned>(permutation);
  if (isInSharedMemory(type))
    return withLayout(result, getLayout(type)->permuteInputs(order));
  if (isInRegisters(type))
    return withLayout(result, getLayout(type)->permuteOutputs(order));
  return result;
}

unsigned tile::countRegisters(Type type) {
  if (!isInRegisters(type))
    return 0;
  return llvm::divideCeil(
      getLayout(type)->size(Input::Register) * getStorageBits(type), 32);
}

bool tile::isSplat(Operation *op) {
  SplatElementsAttr elements;
  return op &&
         (isa<tensor::SplatOp>(op) || matchPattern(op, m_Constant(&elements)));
}
