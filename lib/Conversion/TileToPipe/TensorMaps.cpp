//===- TensorMaps.cpp - Loads and stores as boxes -------------------------===//

#include "TensorMaps.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Rounding.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using Predicate = arith::CmpIPredicate;

static constexpr int64_t farAway = Requirements::farAway;
static constexpr int64_t maxSpan = int64_t{1} << 39;
/// An empty array may have a null address, which a tensor map may not.
static constexpr int64_t placeholderAddress = 1024;
/// They take half of the room for a kernel's parameters.
static constexpr size_t maxMaps = 128;

/// The two digits of an offset, by the bit at which each starts.
static constexpr std::array<int64_t, 2> digitShifts = {4, 34};
static constexpr int64_t digitRadix = int64_t{1} << 30;

static Value constant(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

template <typename Op>
static Value apply(ImplicitLocOpBuilder &b, Value left, int64_t right) {
  return b.createOrFold<Op>(left, constant(b, right));
}

static Value materialize(ImplicitLocOpBuilder &b, OpFoldResult number) {
  auto value = dyn_cast<Value>(number);
  return value ? value : constant(b, *getConstantIntValue(number));
}

TensorMaps::End TensorMaps::getEnd(tile::AccessOpInterface access,
                                   const View &view, pipe::RingType ring,
                                   unsigned dim) {
  int64_t axis = dim + ring.getTile().getRank() - std::ssize(view.axes);
  if (axis < 0 || ring.getLayout().size(Input::dim(axis)) ==
                      ring.getTile().getDimSize(axis))
    return {view.extents[dim]};
  return {view.extents[dim], access.getIndices()[dim],
          ring.getTile().getDimSize(axis)};
}

Value TensorMaps::evaluate(ImplicitLocOpBuilder &b, const End &end,
                           Value rootExtent,
                           function_ref<Value(Value)> convert) {
  Value extent = rootExtent;
  if (end.extent)
    extent = isa<Value>(end.extent) ? convert(cast<Value>(end.extent))
                                    : materialize(b, end.extent);
  if (!end.index)
    return extent;
  Value start = apply<arith::MinSIOp>(b, convert(end.index), farAway);
  return b.createOrFold<arith::MinSIOp>(
      extent, apply<arith::AddIOp>(b, start, end.size));
}

//===----------------------------------------------------------------------===//
// On the host
//===----------------------------------------------------------------------===//

// A tensor map cannot be empty. An empty array gets a map of one short row, and
// its accesses are clamped to places far beyond that, so that loads give zeros
// and stores do nothing.
TensorMaps::Map TensorMaps::build(const Shape &shape) {
  HostArray array = requirements.describe(shape.root);
  ImplicitLocOpBuilder b(shape.root.getLoc(), launch);
  Map result{shape};
  Value isEmpty = array.isEmpty;
  auto emptyIf = [&](Predicate predicate, Value left, Value right) {
    isEmpty = b.createOrFold<arith::OrIOp>(
        isEmpty, b.createOrFold<arith::CmpIOp>(predicate, left, right));
  };
  auto ifEmpty = [&](int64_t substitute, Value value) -> Value {
    return arith::SelectOp::create(b, isEmpty, constant(b, substitute), value);
  };
  if (shape.guard)
    emptyIf(Predicate::eq, shape.guard,
            arith::ConstantOp::create(b, b.getBoolAttr(false)));

  SmallVector<Value> extents;
  for (const Dimension &dimension : shape.dimensions) {
    Value extent = constant(b, farAway);
    if (dimension.end) {
      extent = evaluate(
          b, *dimension.end, array.extents[dimension.axis.rootDim],
          [&](Value value) { return requirements.getFacts().hoist(value); });
      emptyIf(Predicate::sle, extent, constant(b, 0));
    }
    // The size of a view may be anything if control never reaches it.
    extents.push_back(apply<arith::MinSIOp>(b, extent, farAway));
  }
  int64_t bytes = tile::getStorageBits(shape.element) / 8;
  for (Value &extent : extents)
    extent =
        ifEmpty(&extent == extents.begin() ? chunkBytes / bytes : 1, extent);
  result.strides = {constant(b, bytes)};
  for (auto [dimension, inner] :
       llvm::zip(llvm::drop_begin(shape.dimensions), extents)) {
    // The stride of a unit extent may be anything. A tensor map wants one that
    // is aligned and spans the dimension before.
    auto [dim, step] = dimension.axis;
    Value span = apply<arith::MinUIOp>(
        b, arith::MulIOp::create(b, result.strides.back(), inner), maxSpan);
    span = apply<arith::AndIOp>(
        b, apply<arith::AddIOp>(b, span, chunkBytes - 1), -int64_t{chunkBytes});
    Value isUnit = arith::CmpIOp::create(
        b, Predicate::eq, ifEmpty(1, array.extents[dim]), constant(b, 1));
    result.strides.push_back(arith::SelectOp::create(
        b, isUnit, span,
        apply<arith::MulIOp>(b, array.strides[dim], step * bytes)));
  }

  SmallVector<Value> strides(llvm::drop_begin(result.strides));
  auto box =
      llvm::map_to_vector(shape.dimensions, std::mem_fn(&Dimension::box));
  if (shape.hasOffset) {
    for (int64_t shift : digitShifts) {
      extents.push_back(constant(b, digitRadix));
      strides.push_back(constant(b, int64_t{1} << shift));
      box.push_back(1);
    }
  }
  result.map = pipe::TensorMapOp::create(
      b, shape.element, ifEmpty(placeholderAddress, array.address), extents,
      strides, box, shape.swizzleBytes);
  result.lowest = arith::IndexCastOp::create(
      b, b.getI32Type(), ifEmpty(farAway, constant(b, -farAway)));
  return result;
}

//===----------------------------------------------------------------------===//
// On the device
//===----------------------------------------------------------------------===//

SmallVector<Value> TensorMaps::locate(tile::AccessOpInterface access,
                                      const View &view, pipe::RingType ring,
                                      ArrayRef<unsigned> dims, const Map &map) {
  HostArray array = requirements.describe(view.root);
  ImplicitLocOpBuilder b(access.getLoc(), access);
  auto getLimit = [&](unsigned dim) {
    return evaluate(
        b, getEnd(access, view, ring, dim),
        requirements.capture(b, array.extents[view.axes[dim].rootDim]),
        std::identity());
  };
  Value offset = constant(b, 0);
  auto advance = [&](Value count, Value hostStride) {
    offset = b.createOrFold<arith::AddIOp>(
        offset, b.createOrFold<arith::MulIOp>(
                    count, requirements.capture(b, hostStride)));
  };

  // The engine cannot write at a negative coordinate. Such an index has
  // wrapped, or is one of an empty array, so all of the tile lies outside.
  auto clamp = [&](Value index) {
    if (!isa<tile::LoadOp>(access))
      return apply<arith::MinUIOp>(b, index, farAway);
    return apply<arith::MaxSIOp>(b, apply<arith::MinSIOp>(b, index, farAway),
                                 -farAway);
  };
  SmallVector<Value> coordinates;
  for (auto [dim, dimension, stride] :
       llvm::zip(dims, map.shape.dimensions, map.strides)) {
    Value index = access.getIndices()[dim];
    if (dimension.end) {
      coordinates.push_back(clamp(index));
      continue;
    }
    Value limit = getLimit(dim);
    Value shift = apply<arith::SubIOp>(b, limit, farAway);
    advance(shift, stride);
    coordinates.push_back(arith::SubIOp::create(
        b, arith::MinUIOp::create(b, index, limit), shift));
  }

  Value isOutside = arith::ConstantOp::create(b, b.getBoolAttr(false));
  if (map.shape.hasOffset) {
    ImplicitLocOpBuilder host(access.getLoc(), launch);
    auto advanceAlong = [&](View::Axis axis, Value count) {
      Value &stride = byteStrides[{view.root, axis.rootDim}];
      if (!stride)
        stride = apply<arith::MulIOp>(host, array.strides[axis.rootDim],
                                      ring.getElementBits() / 8);
      advance(apply<arith::MulIOp>(b, count, axis.step), stride);
    };
    for (auto [axis, count] : view.origin)
      advanceAlong(axis, materialize(b, count));
    for (unsigned dim : llvm::seq<unsigned>(view.axes.size() - dims.size())) {
      Value index = access.getIndices()[dim];
      advanceAlong(view.axes[dim], index);
      isOutside = b.createOrFold<arith::OrIOp>(
          isOutside,
          b.createOrFold<arith::CmpIOp>(Predicate::uge, index, getLimit(dim)));
    }
    for (int64_t shift : digitShifts)
      coordinates.push_back(apply<arith::AndIOp>(
          b, apply<arith::ShRUIOp>(b, offset, shift), digitRadix - 1));
  }

  auto narrow = [&](Value value) {
    return b.createOrFold<arith::IndexCastOp>(b.getI32Type(), value);
  };
  for (Value &coordinate : coordinates)
    coordinate = narrow(coordinate);
  coordinates.back() = b.createOrFold<arith::SelectOp>(
      isOutside, narrow(constant(b, farAway)), coordinates.back());
  // For an empty array one coordinate goes outside: the column, as that also
  // aligns it, unless it is a constant and would then cost registers.
  Value *escape = llvm::find_if(
      coordinates, [](Value value) { return !getConstantIntValue(value); });
  if (escape == coordinates.end())
    escape = coordinates.begin();
  *escape = arith::MaxSIOp::create(b, *escape, launch.capture(map.lowest));
  return coordinates;
}

Value TensorMaps::isInterior(tile::AccessOpInterface access, const View &view) {
  HostArray array = requirements.describe(view.root);
  ImplicitLocOpBuilder b(access.getLoc(), access);
  SmallVector<int64_t> sizes(tile::getShape(access.getAccessType()));
  sizes.insert(sizes.begin(), view.axes.size() - sizes.size(), 1);
  Value result = arith::ConstantOp::create(b, b.getBoolAttr(true));
  for (auto [index, size, axis, own] :
       llvm::zip(access.getIndices(), sizes, view.axes, view.extents)) {
    Value extent = own ? materialize(b, own)
                       : requirements.capture(b, array.extents[axis.rootDim]);
    for (Value end : {index, apply<arith::AddIOp>(b, index, size - 1)})
      result = b.createOrFold<arith::AndIOp>(
          result, arith::CmpIOp::create(b, Predicate::ult, end, extent));
  }
  return result;
}

SmallVector<Value> BoxAccess::getCoordinates(ImplicitLocOpBuilder &b,
                                             const TensorCopy::Piece &piece,
                                             ArrayRef<int64_t> offset) const {
  SmallVector<Value> coordinates = start;
  for (auto [coordinate, dim] : llvm::zip(coordinates, order))
    if (int64_t distance =
            piece.origin[dim] + (offset.empty() ? 0 : offset[dim]))
      coordinate = arith::AddIOp::create(
          b, coordinate,
          arith::ConstantIntOp::create(b, b.getI32Type(), distance));
  return coordinates;
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

static bool padsWithZeros(Operation *access) {
  auto load = dyn_cast<tile::LoadOp>(access);
  Value padding = load ? load.getPadding() : Value();
  return !padding || matchPattern(padding, m_Zero()) ||
         matchPattern(padding, m_PosZeroFloat());
}

std::optional<BoxAccess> TensorMaps::plan(tile::AccessOpInterface access,
                                          pipe::RingType ring, Doubts doubts) {
  auto report = [&](const Twine &text) {
    if (!launch.getFallback() && doubts != Doubts::Avoid)
      tile::recordFallback(access, text);
  };
  auto giveUp = [&](const Twine &reason) {
    report("threads copy the tile, and not TMA: " + reason);
    return std::nullopt;
  };
  std::optional<View> view = View::trace(access.getMemref());
  if (!view)
    return giveUp("a step of its view is not a positive constant");
  if (!tile::getContiguousAxis(access))
    return giveUp("no dimension of the tile has a stride of 1");
  BoxAccess result;
  MemRefType type = access.getMemref().getType();
  unsigned leading = type.getRank() - ring.getTile().getRank();
  SmallVector<unsigned> dims = {*tile::getContiguousDim(type)};
  for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(type.getRank())))
    if (dim != dims.front())
      dims.push_back(dim);
  for (unsigned dim : ArrayRef(dims).drop_back(leading))
    result.order.push_back(dim - leading);
  std::optional<TensorCopy> copy =
      matchTensorCopy(ring.getLayout(), result.order, ring.getElementBits());
  if (!copy)
    return giveUp("no boxes give the layout that it needs");
  result.copy = *copy;

  // Unless it reduces or rounds, the engine only moves bits.
  Shape shape{.root = view->root,
              .element =
                  isa<tile::AtomicOp>(access) ||
                          tile::isRoundedByCopy(type, ring.getTile())
                      ? ring.getTile().getElementType()
                      : Builder(launch).getIntegerType(ring.getElementBits()),
              .swizzleBytes = copy->swizzleBytes,
              .hasOffset = !view->origin.empty() || dims.size() > maxCopyRank};
  SmallVector<Requirements::BoxDim> needs;
  auto isKnown = [&](Value value) {
    return !value || requirements.getFacts().isInvariant(value);
  };
  for (unsigned dim : dims) {
    if (dim < leading && shape.hasOffset)
      break;
    End end = getEnd(access, *view, ring, dim);
    bool slides =
        !isKnown(dyn_cast_if_present<Value>(end.extent)) || !isKnown(end.index);
    if (slides && dim == dims.front() &&
        end.size * ring.getElementBits() / 8 % chunkBytes != 0)
      return giveUp("it is padded for the tensor cores, and its rows are not "
                    "multiples of 16 bytes");
    shape.hasOffset |= slides;
    shape.dimensions.push_back({view->axes[dim],
                                dim < leading ? 1 : copy->box[dim - leading],
                                slides ? std::nullopt : std::optional(end)});
    needs.push_back({dim, view->axes[dim], slides});
  }
  dims.truncate(needs.size());
  if (shape.hasOffset && dims.size() + digitShifts.size() > maxCopyRank)
    return giveUp("its tensor map would have more than 5 dimensions");
  if (maps.size() == maxMaps)
    return giveUp("the launch has too many tensor maps");

  Requirements::Conditions conditions =
      requirements.forTensorMap(access, needs);
  std::optional<std::string> doubt;
  if (!padsWithZeros(access))
    doubt = "the padding is not zero";
  else if (auto unmet =
               requirements.ensure(conditions, doubts != Doubts::Avoid))
    doubt = *unmet + ", which is not certain";
  if (doubt) {
    ImplicitLocOpBuilder b(access.getLoc(), access);
    if (doubts == Doubts::RequireOrGuard)
      std::tie(shape.guard, result.guard) = requirements.test(b, conditions);
    if (!result.guard)
      return giveUp(*doubt);
    if (!padsWithZeros(access))
      result.guard =
          arith::AndIOp::create(b, result.guard, isInterior(access, *view));
    report("threads stand by to copy what TMA cannot: " + *doubt);
  }

  const Map *map = llvm::find_if(
      maps, [&](const Map &other) { return other.shape == shape; });
  if (map == maps.end())
    map = &maps.emplace_back(build(shape));
  result.map = launch.capture(map->map);
  result.start = locate(access, *view, ring, dims, *map);
  return result;
}
