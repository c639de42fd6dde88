//===- TensorMaps.cpp - Loads and stores as boxes -------------------------===//

#include "TensorMaps.h"

#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace gpuc;
using Predicate = arith::CmpIPredicate;

/// Coordinates have 32 bits. Indices are clamped to this distance from zero,
/// which is outside every array, is aligned, and leaves room to add any offset
/// within a tile.
static constexpr int64_t farAway = (int64_t{1} << 31) - (int64_t{1} << 20);
static constexpr int64_t strideLimit = int64_t{1} << 40;
/// An empty array may have a null address, which a tensor map may not.
static constexpr int64_t placeholderAddress = 1024;

static Value constant(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

static Value compare(ImplicitLocOpBuilder &b, Value value, Predicate predicate,
                     int64_t bound) {
  return arith::CmpIOp::create(b, predicate, value, constant(b, bound));
}

static Value isAligned(ImplicitLocOpBuilder &b, Value bytes) {
  return compare(b,
                 arith::AndIOp::create(b, bytes, constant(b, chunkBytes - 1)),
                 Predicate::eq, 0);
}

void TensorMaps::require(Location loc, const Array &array, Value condition,
                         const Twine &reason) {
  ImplicitLocOpBuilder b(loc, launch);
  pipe::RequireOp::create(b, arith::OrIOp::create(b, array.isEmpty, condition),
                          ("argument '" + array.name + "' " + reason).str());
}

// A tensor map cannot be empty. An empty array gets a map of one element, and
// its accesses are clamped to columns far beyond that, so that loads give zeros
// and stores do nothing.
const TensorMaps::Array &TensorMaps::describe(Location loc,
                                              BlockArgument memref) {
  auto [entry, isNew] = arrays.try_emplace(memref);
  Array &array = entry->second;
  if (!isNew)
    return array;

  auto type = cast<MemRefType>(memref.getType());
  array.name = tile::getArgumentName(memref);
  array.dims = {*tile::getContiguousDim(type)};
  for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(type.getRank())))
    if (dim != array.dims.front())
      array.dims.push_back(dim);

  ImplicitLocOpBuilder b(loc, launch);
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memref);
  array.isEmpty = arith::ConstantOp::create(b, b.getBoolAttr(false));
  for (Value extent : metadata.getSizes())
    array.isEmpty = arith::OrIOp::create(b, array.isEmpty,
                                         compare(b, extent, Predicate::eq, 0));
  auto ifEmpty = [&](int64_t substitute, Value value) -> Value {
    return arith::SelectOp::create(b, array.isEmpty, constant(b, substitute),
                                   value);
  };

  Value address = memref::ExtractAlignedPointerAsIndexOp::create(b, memref);
  require(loc, array, isAligned(b, address),
          "must start at a multiple of 16 bytes");
  array.address = ifEmpty(placeholderAddress, address);
  array.lowestColumn = ifEmpty(farAway, constant(b, -farAway));

  Value elementBytes = constant(b, type.getElementTypeBitWidth() / 8);
  for (unsigned dim : array.dims) {
    Value extent = ifEmpty(1, metadata.getSizes()[dim]);
    require(loc, array, compare(b, extent, Predicate::sle, farAway),
            "must have at most " + Twine(farAway) +
                " elements along dimension " + Twine(dim));
    array.extents.push_back(extent);
    if (dim == array.dims.front()) {
      array.rowBytes = arith::MulIOp::create(b, extent, elementBytes);
      continue;
    }
    // The stride of a unit extent is never used, so it need not be aligned.
    Value stride = arith::SelectOp::create(
        b, compare(b, extent, Predicate::eq, 1), constant(b, chunkBytes),
        arith::MulIOp::create(b, metadata.getStrides()[dim], elementBytes));
    Value inRange =
        arith::AndIOp::create(b, compare(b, stride, Predicate::sgt, 0),
                              compare(b, stride, Predicate::slt, strideLimit));
    require(loc, array, arith::AndIOp::create(b, isAligned(b, stride), inRange),
            "must have a stride along dimension " + Twine(dim) +
                " that is a positive multiple of 16 bytes");
    array.strides.push_back(stride);
  }
  return array;
}

Value TensorMaps::getMap(Location loc, Value memref, const Array &array,
                         const BoxAccess &access) {
  SmallVector<int64_t> box(array.dims.size(), 1);
  for (auto [size, dim] : llvm::zip(box, access.order))
    size = access.copy.box[dim];

  ImplicitLocOpBuilder b(loc, launch);
  Value &map =
      maps[{memref, b.getDenseI64ArrayAttr(box), access.copy.swizzleBytes}];
  if (!map)
    map = launch.capture(pipe::TensorMapOp::create(
        b, cast<MemRefType>(memref.getType()).getElementType(), array.address,
        array.extents, array.strides, box, access.copy.swizzleBytes));
  return map;
}

FailureOr<BoxAccess> TensorMaps::getAccess(ImplicitLocOpBuilder &b,
                                           Direction direction, Value memref,
                                           ValueRange indices,
                                           pipe::RingType ring) {
  Location loc = b.getLoc();
  auto argument =
      dyn_cast_if_present<BlockArgument>(launch.getHostValue(memref));
  if (!argument)
    return emitError(loc, "the memref must be an argument of the function");
  const Array &array = describe(loc, argument);

  BoxAccess access;
  unsigned leading = indices.size() - ring.getTile().getRank();
  for (unsigned dim : array.dims)
    if (dim >= leading)
      access.order.push_back(dim - leading);
  std::optional<TensorCopy> copy =
      matchTensorCopy(ring.getLayout(), access.order, ring.getElementBits());
  if (!copy)
    return emitError(loc) << "copying " << Type(ring.getTile().dropEncoding())
                          << " is not supported yet; it does not divide into "
                             "boxes that TMA can move";
  access.copy = *copy;
  access.map = getMap(loc, argument, array, access);

  unsigned columnDim = array.dims.front();
  int64_t alignment = chunkBytes * 8 / ring.getElementBits();
  Value aligned = facts.proveMultiple(indices[columnDim], alignment);
  if (!aligned)
    return emitError(loc)
           << "an unaligned access is not supported yet; cannot prove "
              "that the index along dimension "
           << columnDim << " is a multiple of " << alignment;
  require(loc, array, aligned,
          "must be accessed at multiples of " + Twine(alignment) +
              " along dimension " + Twine(columnDim));

  if (direction == Direction::Store) {
    // The engine clips a store to whole 16-byte units.
    ImplicitLocOpBuilder host(loc, launch);
    require(loc, array, isAligned(host, array.rowBytes),
            "is written, so its extent along dimension " + Twine(columnDim) +
                " must be a multiple of 16 bytes");
    for (auto [dim, index] : llvm::enumerate(indices)) {
      Value inside = facts.proveNonNegative(index);
      if (!inside)
        return emitError(loc)
               << "a store at a negative index is not supported yet; "
                  "cannot prove that the index along dimension "
               << dim << " is not negative";
      require(loc, array, inside,
              "must not be written at a negative index along dimension " +
                  Twine(dim));
    }
  }

  for (unsigned dim : array.dims) {
    Value lowest = dim == columnDim ? launch.capture(array.lowestColumn)
                                    : constant(b, -farAway);
    Value clamped = arith::MaxSIOp::create(
        b, arith::MinSIOp::create(b, indices[dim], constant(b, farAway)),
        lowest);
    access.start.push_back(
        arith::IndexCastOp::create(b, b.getI32Type(), clamped));
  }
  return access;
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
