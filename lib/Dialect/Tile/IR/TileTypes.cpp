//===- TileTypes.cpp - Questions about tile and memref types --------------===//

#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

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

const Layout *tile::getLayout(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  auto attr =
      tile ? dyn_cast_if_present<LayoutAttr>(tile.getEncoding()) : nullptr;
  return attr ? &attr.getLayout() : nullptr;
}

bool tile::isInRegisters(Type type) {
  const Layout *layout = getLayout(type);
  return layout && !layout->isShared() &&
         layout->shape() == cast<ShapedType>(type).getShape();
}

bool tile::isInSharedMemory(Type type) {
  const Layout *layout = getLayout(type);
  return layout && layout->isShared() &&
         llvm::equal(layout->inputSizes(), cast<ShapedType>(type).getShape());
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
  return llvm::divideCeil(getLayout(type)->size(Input::Register) *
                              cast<ShapedType>(type).getElementTypeBitWidth(),
                          32);
}

bool tile::isSplat(Operation *op) {
  SplatElementsAttr elements;
  return op &&
         (isa<tensor::SplatOp>(op) || matchPattern(op, m_Constant(&elements)));
}
