//===- PlaceScales.cpp - Scaled operands in shared memory -----------------===//

#include "Parts.h"
#include "Scales.h"
#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/BlockScales.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// What is made of a tile stays outside the loops that the tile is outside.
static ImplicitLocOpBuilder after(Value tile) {
  ImplicitLocOpBuilder b(tile.getLoc(), tile.getContext());
  b.setInsertionPointAfterValue(tile);
  return b;
}

static Value flip(ImplicitLocOpBuilder &b, Value matrix) {
  return b.createOrFold<TransposeOp>(
      getTransposedType(cast<RankedTensorType>(matrix.getType()), {1, 0}),
      matrix, ArrayRef<int64_t>{1, 0});
}

static Value packRows(ImplicitLocOpBuilder &b, Value matrix) {
  ArrayRef<int64_t> shape = getShape(matrix.getType());
  return b.createOrFold<BitcastOp>(
      RankedTensorType::get({shape[0], shape[1] / 2}, b.getI8Type()), matrix);
}

void tile::packOperands(LaunchOp launch) {
  bool hasPacked = false;
  launch.walk([&](MmaOp mma) {
    if (!mma.isScaled() ||
        !isa<Float4E2M1FNType>(getElementTypeOrSelf(mma.getA())))
      return;
    ImplicitLocOpBuilder left = after(mma.getA());
    mma.getAMutable().set(packRows(left, mma.getA()));
    ImplicitLocOpBuilder right = after(mma.getB());
    mma.getBMutable().set(
        flip(right, packRows(right, flip(right, mma.getB()))));
    hasPacked = true;
  });
  if (hasPacked)
    eraseUnusedWholes(launch);
}

std::array<Layout, 2> tile::getScaleLayouts(MmaOp mma,
                                            const PaddedShape &shape) {
  int64_t count = shape.k * mma.getAScales().getType().getDimSize(1) /
                  mma.getA().getType().getDimSize(1);
  return {scaleLayout(shape.m, count), scaleLayout(shape.n, count)};
}

/// The layout in which a tile of `shape` has its elements where `layout` has
/// those of its reshaping, if there is one.
static std::optional<Layout> reshapeShared(const Layout &layout,
                                           ArrayRef<int64_t> shape) {
  Modes flat;
  for (Input input : llvm::reverse(layout.inputs()))
    llvm::append_range(flat, layout.modes(input));
  if (domainSize(flat) != llvm::product_of(shape))
    return std::nullopt;
  SmallVector<Layout::InputModes> inputs;
  for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(shape.size()))) {
    std::optional<Tiling> tiling = logicalDivide(flat, {{shape[dim], 1}});
    if (!tiling)
      return std::nullopt;
    inputs.emplace_back(Input::dim(dim), tiling->tile);
    flat = tiling->rest;
  }
  return Layout(inputs, layout.shape(), layout.swizzle());
}

/// Null, and nothing has changed, if `tile` is not such a load.
static Value loadInLayout(Value tile, const Layout &layout,
                          function_ref<bool(LoadOp)> canStream) {
  Operation *op = tile.getDefiningOp();
  Value source;
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op)) {
    auto order = llvm::to_vector_of<unsigned>(
        invertPermutationVector(transpose.getPermutation()));
    source = loadInLayout(transpose.getSource(), layout.permuteInputs(order),
                          canStream);
  } else if (auto reshape = dyn_cast_if_present<ReshapeOp>(op)) {
    if (auto inner =
            reshapeShared(layout, reshape.getSource().getType().getShape()))
      source = loadInLayout(reshape.getSource(), *inner, canStream);
  } else if (auto load = dyn_cast_if_present<LoadOp>(op);
             load && canStream(load)) {
    source = load.getMemref();
  }
  if (!source)
    return {};
  Operation *copy = after(tile).clone(*op);
  copy->setOperand(0, source);
  copy->getResult(0).setType(withLayout(tile.getType(), layout));
  return copy->getResult(0);
}

Value tile::placeInShared(Value tile, const Layout &layout,
                          function_ref<bool(LoadOp)> canStream) {
  if (Value loaded = loadInLayout(tile, layout, canStream))
    return loaded;
  ImplicitLocOpBuilder b = after(tile);
  return ConvertOp::create(b, withLayout(tile.getType(), layout), tile);
}
