//===- SharedTiles.cpp - Operands on their way to shared memory -----------===//

#include "SharedTiles.h"

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Pieces.h"
#include "gpuc/Dialect/Tile/Rounding.h"
#include "gpuc/Dialect/Tile/RowIndices.h"
#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/SharedLayouts.h"
#include "gpuc/Target/TensorCopy.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

static SliceOp getStaticSlice(Value tile) {
  auto slice = tile.getDefiningOp<SliceOp>();
  return slice && slice.getOffsets().empty() ? slice : nullptr;
}

/// Whether the copy engine can do what `op` does, and so spare the registers
/// its tile. The general variant cannot count on that engine.
static bool isRounding(Operation *op) {
  auto cast = dyn_cast_if_present<arith::TruncFOp>(op);
  return cast && getElementTypeOrSelf(cast.getIn()).isF32() &&
         getElementTypeOrSelf(cast).isTF32() &&
         cast.getRoundingmode().value_or(
             arith::RoundingMode::to_nearest_even) ==
             arith::RoundingMode::to_nearest_even &&
         cast.getIn().hasOneUse() &&
         llvm::none_of(cast->getUsers(),
                       OpTrait::hasElementwiseMappableTraits) &&
         !cast->getParentOfType<LaunchOp>().getFallback();
}

bool SharedTiles::canLoad(Value tile, bool isPiece) const {
  Operation *op = tile.getDefiningOp();
  if (isa_and_present<ConcatenateOp, ReshapeOp, TransposeOp>(op) ||
      isRounding(op))
    return llvm::all_of(op->getOperands(), [&](Value source) {
      return canLoad(source, isPiece || isa<ConcatenateOp>(op));
    });
  auto load = dyn_cast_if_present<AccessOpInterface>(op);
  if (!load || !analysis.canStream(load))
    return false;
  // A piece is loaded with the last of them, later than the program says.
  if (isPiece)
    return analysis.isInvariant(load);
  // The role that stores does not see a load end that only the MMAs wait for.
  return machine.tensorMemoryColumns == 0 || !analysis.precedesWrite(load);
}

bool SharedTiles::isLoaded(Value tile) const {
  while (getStaticSlice(tile) || tile.getDefiningOp<TransposeOp>())
    tile = tile.getDefiningOp()->getOperand(0);
  return canLoad(tile, /*isPiece=*/false);
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

unsigned SharedTiles::getNaturalAxis(Value matrix) const {
  Operation *op = matrix.getDefiningOp();
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op))
    return getNaturalAxis(transpose.getSource()) ^
           transpose.getPermutation().front();
  if (isa_and_present<CastOpInterface>(op) ||
      (isa_and_present<ConcatenateOp, SliceOp>(op) && isLoaded(matrix)))
    return getNaturalAxis(op->getOperand(0));
  auto access = dyn_cast_if_present<AccessOpInterface>(op);
  return access ? getContiguousAxis(access).value_or(1) : 1;
}

/// The extents of the source of `slice` that give it the `padded` ones. None if
/// the source has elements where the slice needs zeros.
static std::optional<Coordinates> padSource(SliceOp slice,
                                            ArrayRef<int64_t> padded) {
  Coordinates extents(slice.getSource().getType().getShape());
  for (auto [whole, own, wanted] :
       llvm::zip_equal(extents, slice.getType().getShape(), padded)) {
    if (own == whole)
      whole = wanted;
    else if (own != wanted)
      return std::nullopt;
  }
  return extents;
}

RankedTensorType SharedTiles::chooseType(Value matrix, ArrayRef<int64_t> padded,
                                         unsigned axis, unsigned maxSwizzle) {
  if (auto transpose = matrix.getDefiningOp<TransposeOp>()) {
    ArrayRef<int64_t> order = transpose.getPermutation();
    RankedTensorType source =
        chooseType(transpose.getSource(), applyPermutation(padded, order),
                   order[axis], maxSwizzle);
    return source ? getTransposedType(source, order) : nullptr;
  }

  unsigned bits = getStorageBits(matrix.getType());
  SliceOp slice = getStaticSlice(matrix);
  std::optional<Coordinates> extents =
      slice && isLoaded(slice) ? padSource(slice, padded) : std::nullopt;
  // A narrower swizzle has more places at which a part can start.
  for (unsigned swizzle = maxSwizzle; extents && swizzle >= chunkBytes;
       swizzle /= 2) {
    RankedTensorType whole =
        chooseType(slice.getSource(), *extents, axis, swizzle);
    if (std::optional<Layout> part =
            whole ? sliceShared(*getLayout(whole), slice.getStaticOffsets(),
                                padded, bits)
                  : std::nullopt) {
      RankedTensorType type = withLayout(matrix.getType(), *part);
      wholes[{matrix, type}] = whole;
      return type;
    }
  }
  std::optional<Layout> layout = swizzledLayout(padded, axis, bits, maxSwizzle);
  return layout ? withLayout(matrix.getType(), *layout) : nullptr;
}

std::optional<SharedTiles::Copy> SharedTiles::getViewed(Copy copy) const {
  auto [tile, type] = copy;
  if (auto transpose = tile.getDefiningOp<TransposeOp>())
    return Copy(transpose.getSource(),
                getTransposedType(
                    type, invertPermutationVector(transpose.getPermutation())));
  if (RankedTensorType whole = wholes.lookup(copy))
    return Copy(tile.getDefiningOp()->getOperand(0), whole);
  return std::nullopt;
}

SharedTiles::Copy SharedTiles::getStored(Copy copy) const {
  while (std::optional<Copy> viewed = getViewed(copy))
    copy = *viewed;
  return copy;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

/// The layout in which a tile of `shape` has its elements where `layout` has
/// those of its reshaping, if there is one.
static std::optional<Layout> reshapeShared(const Layout &layout,
                                           ArrayRef<int64_t> shape) {
  Modes flat;
  for (auto inputs = layout.inputs(); Input input : llvm::reverse(inputs))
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

/// The same for a reshaping that only adds and drops extents of 1, which keeps
/// any padding of the others.
static std::optional<Layout> reshapeUnits(const Layout &layout,
                                          ArrayRef<int64_t> from,
                                          ArrayRef<int64_t> shape) {
  auto isWide = [](int64_t extent) { return extent > 1; };
  auto wide = llvm::filter_to_vector(
      layout.inputs(), [&](Input input) { return isWide(layout.size(input)); });
  if (!llvm::equal(llvm::make_filter_range(from, isWide),
                   llvm::make_filter_range(shape, isWide)) ||
      std::ssize(wide) != llvm::count_if(from, isWide))
    return std::nullopt;
  SmallVector<Layout::InputModes> inputs;
  const Input *next = wide.begin();
  for (auto [dim, extent] : llvm::enumerate(shape))
    inputs.emplace_back(Input::dim(dim), isWide(extent)
                                             ? Modes(layout.modes(*next++))
                                             : Modes());
  return Layout(inputs, layout.shape(), layout.swizzle());
}

/// The layout that `source` of a rearrangement needs for the result to have
/// `layout`, if there is one.
static std::optional<Layout> pullBack(OpOperand &source, const Layout &layout) {
  Operation *op = source.getOwner();
  ArrayRef<int64_t> shape = getShape(source.get().getType());
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return layout.permuteInputs(llvm::to_vector_of<unsigned>(
        invertPermutationVector(transpose.getPermutation())));
  if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    std::optional<Layout> inner =
        reshapeUnits(layout, reshape.getType().getShape(), shape);
    return inner ? inner : reshapeShared(layout, shape);
  }
  auto concatenate = cast<ConcatenateOp>(op);
  // The last piece has the padding.
  unsigned dim = concatenate.getDim();
  Coordinates origin = getPieceOrigin(source), sizes = layout.inputSizes();
  sizes[dim] = &source == &op->getOpOperands().back() ? sizes[dim] - origin[dim]
                                                      : shape[dim];
  return sliceShared(layout, origin, sizes,
                     getStorageBits(concatenate.getType()));
}

static Value repeat(OpBuilder b, Operation *op, ValueRange sources,
                    RankedTensorType type) {
  Operation *copy = b.clone(*op);
  copy->setOperands(0, sources.size(), sources);
  copy->getResult(0).setType(type);
  return copy->getResult(0);
}

/// Whether `load` has its tile the wrong way round for `type`, and could bring
/// it into a slot as it lies. Element by element, a copy would be far slower
/// than a trip from there through registers.
static bool liesAcross(AccessOpInterface load, RankedTensorType type) {
  std::optional<unsigned> axis = getContiguousAxis(load);
  return axis && *axis != getDenseAxis(*getLayout(type)) &&
         swizzledLayout(type.getShape(), *axis, getStorageBits(type));
}

/// Whether boxes of the copy engine can fill a slot of `type` for `load`.
static bool suitsEngine(AccessOpInterface load, RankedTensorType type) {
  std::optional<unsigned> axis = getContiguousAxis(load);
  unsigned bits = getStorageBits(type);
  if (!isa<LoadOp>(load) || !axis ||
      type.getDimSize(*axis) * bits % (chunkBytes * 8) != 0)
    return false;
  auto order =
      llvm::to_vector(llvm::reverse(llvm::seq<unsigned>(type.getRank())));
  auto *innermost = llvm::find(order, *axis);
  std::rotate(order.begin(), innermost, innermost + 1);
  return matchTensorCopy(*getLayout(type), order, bits).has_value();
}

static bool canCopy(AccessOpInterface access, RankedTensorType type) {
  if (isa<LoadOp>(access) && liesAcross(access, type)) {
    if (!access->getParentOfType<LaunchOp>().getFallback())
      recordFallback(
          access,
          "the tile is transposed in registers: it is not contiguous along K");
    return false;
  }
  if (isRoundedByCopy(access.getMemref().getType(), type))
    return suitsEngine(access, type);
  return !isa<GatherOp>(access) ||
         canCopyRows(*getLayout(type), getStorageBits(type));
}

Value SharedTiles::load(Value tile, Type element, const Layout &layout) const {
  Operation *op = tile.getDefiningOp();
  RankedTensorType type =
      withLayout(cast<ShapedType>(tile.getType()).clone(element), layout);
  SmallVector<Value> sources;
  if (auto access = dyn_cast<AccessOpInterface>(op)) {
    if (!canCopy(access, type))
      return {};
  } else if (isRounding(op)) {
    return load(op->getOperand(0), element, layout);
  } else {
    for (OpOperand &source : op->getOpOperands()) {
      std::optional<Layout> inner = pullBack(source, layout);
      sources.push_back(inner ? load(source.get(), element, *inner) : Value());
      if (!sources.back())
        return {};
    }
  }
  return repeat(OpBuilder(op->getNextNode()), op, sources, type);
}

Value SharedTiles::place(Copy copy, Operation *user) {
  auto [tile, type] = copy;
  if (std::optional<Copy> viewed = getViewed(copy))
    return repeat(OpBuilder(user), tile.getDefiningOp(), place(*viewed, user),
                  type);
  Value &buffer = stored[copy];
  if (!buffer && canLoad(tile, /*isPiece=*/false))
    buffer = load(tile, type.getElementType(), *getLayout(type));
  if (!buffer) {
    // At the definition, which may be outside the loop that the user is in.
    ImplicitLocOpBuilder b(tile.getLoc(), tile.getContext());
    b.setInsertionPointAfterValue(tile);
    buffer = ConvertOp::create(b, type, tile);
  }
  return buffer;
}
