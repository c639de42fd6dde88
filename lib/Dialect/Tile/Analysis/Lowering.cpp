//===- Lowering.cpp - Choices that several passes share -------------------===//

#include "gpuc/Dialect/Tile/Lowering.h"

#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Layout/Distribution.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace gpuc;

/// Adds to the `list` of the launch around `op` an entry with its location.
static void record(Operation *op, StringRef list, StringRef key,
                   const Twine &text) {
  auto launch = op->getParentOfType<tile::LaunchOp>();
  Builder b(op);
  SmallVector<Attribute> entries;
  if (auto old = launch->getAttrOfType<ArrayAttr>(list))
    llvm::append_range(entries, old);
  entries.push_back(b.getDictionaryAttr(
      {b.getNamedAttr("location", LocationAttr(op->getLoc())),
       b.getNamedAttr(key, b.getStringAttr(text))}));
  launch->setAttr(list, b.getArrayAttr(entries));
}

void tile::recordFallback(Operation *op, const Twine &reason) {
  record(op, kFallbacksAttr, "reason", reason);
}

void tile::recordRewrite(Operation *op, StringRef effect) {
  record(op, kRewritesAttr, "effect", effect);
}

/// The types that both wgmma and `mma.sync` take.
static bool areCommonTypes(Type a, Type b, Type acc) {
  if (a != b)
    return false;
  if (a.isInteger(8))
    return acc.isInteger(32);
  return acc.isF32() && isa<Float16Type, BFloat16Type, FloatTF32Type>(a);
}

static bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

bool tile::areTensorCoreTypes(ShapedType a, ShapedType b, ShapedType acc) {
  Type x = a.getElementType(), y = b.getElementType(),
       sum = acc.getElementType();
  return acc.getRank() == 2 &&
         (areCommonTypes(x, y, sum) || (isFp8(x) && isFp8(y) && sum.isF32()));
}

bool tile::isNativeFp8(MmaOp mma) {
  return suitsTensorCores(mma) && !mma.isScaled() &&
         isFp8(getElementTypeOrSelf(mma.getA()));
}

bool tile::hasWarpMmaTypes(MmaOp mma) {
  Type a = getElementTypeOrSelf(mma.getA()),
       b = getElementTypeOrSelf(mma.getB());
  return (a.isF64() && b.isF64()) ||
         areCommonTypes(a, b, mma.getType().getElementType());
}

/// Whether `tile` is made of nothing but what `loop` loads.
static bool isLoadedIn(Operation *loop, Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!op || !loop->isAncestor(op))
    return false;
  if (isa<tile::SliceOp, tile::TransposeOp>(op))
    return isLoadedIn(loop, op->getOperand(0));
  return isa<tile::LoadOp>(op) ||
         (isa<tile::ConcatenateOp>(op) &&
          llvm::all_of(op->getOperands(),
                       [&](Value part) { return isLoadedIn(loop, part); }));
}

/// Whether memory bounds the loop of `mma`, so that padding costs nothing and a
/// ring of TMA loads gains much.
static bool streamsOperand(tile::MmaOp mma) {
  // With more columns, a padded accumulator would not fit.
  constexpr int64_t leastBytes = 16 * 1024, mostColumns = 512;
  auto loop = mma->getParentOfType<scf::ForOp>();
  return loop && !loop->hasAttr(tile::kIndependentAttr) &&
         mma.getType().getDimSize(1) <= mostColumns &&
         tile::countBytes(mma.getB().getType()) >= leastBytes &&
         isLoadedIn(loop, mma.getB());
}

bool tile::isWorthWgmma(LaunchOp launch) {
  constexpr int64_t mostLightRows = 32;
  return containsOp<MmaOp>(launch, [&](MmaOp mma) {
    return suitsTensorCores(mma) &&
           (mma.getType().getDimSize(0) > mostLightRows || mma.isScaled() ||
            streamsOperand(mma));
  });
}

bool tile::runsOnTensorCores(Operation *op) {
  auto mma = dyn_cast<MmaOp>(op);
  return mma && isInSharedMemory(mma.getB().getType());
}

Layout tile::withShape(const Layout &layout, ArrayRef<int64_t> shape) {
  SmallVector<Layout::InputModes> inputs;
  for (Input input : layout.inputs())
    inputs.emplace_back(input, Modes(layout.modes(input)));
  return {inputs, shape};
}

std::optional<WgmmaPlan> tile::planMma(RankedTensorType acc, RankedTensorType a,
                                       RankedTensorType b) {
  if (acc.getRank() != 2 || a.getRank() != 2 || b.getRank() != 2)
    return std::nullopt;
  const Layout &left = *getLayout(a), &right = *getLayout(b);
  int64_t rows = left.isShared() ? left.size(Input::dim(0)) : left.span(0);
  Layout padded = withShape(*getLayout(acc), {rows, right.size(Input::dim(1))});
  return planWgmma(
      padded, left.isShared() ? left : withShape(left, {rows, a.getDimSize(1)}),
      right, getStorageBits(a), a.getElementType().isInteger());
}

int64_t tile::getRunLength(const Layout &registers, unsigned axis) {
  ArrayRef<Mode> modes = registers.modes(Input::Register);
  if (modes.empty() || modes.front().axis != axis || modes.front().stride != 1)
    return 1;
  int64_t length = std::gcd(modes.front().extent, registers.shape()[axis]);
  for (Input input : registers.inputs())
    for (Mode mode :
         registers.modes(input).drop_front(input == Input::Register))
      if (mode.axis == axis)
        length = std::gcd(length, mode.stride);
  return length & -length;
}

Layout tile::getIndexLayout(const Layout &accessed, unsigned indexRank) {
  return dropAxes(accessed, llvm::to_vector(llvm::seq<unsigned>(
                                indexRank, accessed.shape().size())));
}

int64_t tile::countBytes(Type tile) {
  return ShapedType::getNumElements(getShape(tile)) * getStorageBits(tile) / 8;
}
