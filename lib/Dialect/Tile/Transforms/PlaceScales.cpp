//===- PlaceScales.cpp - Scaled operands in shared memory -----------------===//

#include "Parts.h"
#include "Scales.h"
#include "gpuc/Target/BlockScales.h"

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
