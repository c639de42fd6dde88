//===- TensorMaps.cpp - Loads and stores as boxes -------------------------===//

#include "TensorMaps.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;

static constexpr int64_t farAway = Requirements::farAway;
static constexpr int64_t maxRank = 5;
static constexpr int64_t maxSpan = int64_t{1} << 39;
/// An empty array may have a null address, which a tensor map may not.
static constexpr int64_t placeholderAddress = 1024;

static Value constant(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

// A tensor map cannot be empty. An empty array gets a map of one element, and
// its accesses are clamped to columns far beyond that, so that loads give zeros
// and stores do nothing.
std::pair<Value, Value> TensorMaps::build(Value memref, const BoxAccess &access,
                                          ArrayRef<int64_t> box) {
  HostArray array = requirements.describe(memref);
  ImplicitLocOpBuilder b(memref.getLoc(), launch);
  auto ifEmpty = [&](int64_t substitute, Value value) -> Value {
    return arith::SelectOp::create(b, array.isEmpty, constant(b, substitute),
                                   value);
  };

  // The engine only moves bits, so any type of the right width will do.
  unsigned bits = tile::getStorageBits(getElementTypeOrSelf(memref));
  SmallVector<Value> extents, strides;
  Value stride = constant(b, bits / 8);
  for (unsigned dim : access.dims) {
    Value extent = ifEmpty(1, array.extents[dim]);
    if (!extents.empty()) {
      // The stride of a unit extent may be anything. A tensor map wants one
      // that is aligned and spans the dimension before.
      Value span = arith::MinUIOp::create(
          b, arith::MulIOp::create(b, stride, extents.back()),
          constant(b, maxSpan));
      span = arith::AndIOp::create(
          b, arith::AddIOp::create(b, span, constant(b, chunkBytes - 1)),
          constant(b, -int64_t{chunkBytes}));
      stride = arith::SelectOp::create(
          b,
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, extent,
                                constant(b, 1)),
          span,
          arith::MulIOp::create(b, array.strides[dim], constant(b, bits / 8)));
      strides.push_back(stride);
    }
    extents.push_back(extent);
  }
  Value map = launch.capture(pipe::TensorMapOp::create(
      b, b.getIntegerType(bits), ifEmpty(placeholderAddress, array.address),
      extents, strides, box, access.copy.swizzleBytes));
  return {map, launch.capture(ifEmpty(farAway, constant(b, -farAway)))};
}

/// Why no tensor map can serve `access`, whatever the call.
static std::optional<std::string> findObstacle(tile::AccessOpInterface access,
                                               pipe::RingType ring) {
  if (access.getMemref().getDefiningOp())
    return "it goes through a view";
  if (access.getMemref().getType().getRank() > maxRank)
    return "the memref has more than 5 dimensions";
  if (!tile::getContiguousAxis(access))
    return "no dimension of the tile has a stride of 1";
  if (ring.isPadded())
    return "the tile is padded for the tensor cores";
  auto load = dyn_cast<tile::LoadOp>(*access);
  if (Value padding = load ? load.getPadding() : Value();
      padding && !matchPattern(padding, m_Zero()) &&
      !matchPattern(padding, m_PosZeroFloat()))
    return "the padding is not zero";
  return std::nullopt;
}

std::optional<BoxAccess> TensorMaps::plan(tile::AccessOpInterface access,
                                          pipe::RingType ring) {
  auto giveUp = [&](const Twine &reason) {
    if (!launch.getFallback())
      tile::recordFallback(access,
                           "threads copy the tile, and not TMA: " + reason);
    return std::nullopt;
  };
  if (std::optional<std::string> obstacle = findObstacle(access, ring))
    return giveUp(*obstacle);

  MemRefType type = access.getMemref().getType();
  BoxAccess result;
  result.dims = {*tile::getContiguousDim(type)};
  for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(type.getRank())))
    if (dim != result.dims.front())
      result.dims.push_back(dim);
  unsigned leading = type.getRank() - ring.getTile().getRank();
  for (unsigned dim : result.dims)
    if (dim >= leading)
      result.order.push_back(dim - leading);

  std::optional<TensorCopy> copy =
      matchTensorCopy(ring.getLayout(), result.order, ring.getElementBits());
  if (!copy)
    return giveUp("no boxes give the layout that it needs");
  if (auto unmet = requirements.ensure(requirements.forTensorMap(access),
                                       /*mayRequire=*/true))
    return giveUp("it is not certain that " + *unmet);
  result.copy = *copy;

  SmallVector<int64_t> box(type.getRank(), 1);
  for (auto [size, dim] : llvm::zip(box, result.order))
    size = copy->box[dim];
  auto &map =
      maps[{access.getMemref(), DenseI64ArrayAttr::get(type.getContext(), box),
            copy->swizzleBytes}];
  if (!map.first)
    map = build(access.getMemref(), result, box);
  std::tie(result.map, result.lowestColumn) = map;
  return result;
}

SmallVector<Value> BoxAccess::getCoordinates(ImplicitLocOpBuilder &b,
                                             ValueRange indices,
                                             const TensorCopy::Piece &piece,
                                             ArrayRef<int64_t> offset) const {
  SmallVector<Value> coordinates;
  for (unsigned dim : dims) {
    Value lowest = dim == dims.front() ? lowestColumn : constant(b, -farAway);
    Value clamped = arith::MaxSIOp::create(
        b, arith::MinSIOp::create(b, indices[dim], constant(b, farAway)),
        lowest);
    coordinates.push_back(
        arith::IndexCastOp::create(b, b.getI32Type(), clamped));
  }
  for (auto [coordinate, dim] : llvm::zip(coordinates, order))
    if (int64_t distance =
            piece.origin[dim] + (offset.empty() ? 0 : offset[dim]))
      coordinate = arith::AddIOp::create(
          b, coordinate,
          arith::ConstantIntOp::create(b, b.getI32Type(), distance));
  return coordinates;
}
