//===- Memory.cpp - Views and accesses ------------------------------------===//

#include "Execution.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SmallBitVector.h"

#include <bit>
#include <cstring>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::interpreter;

/// What a bit vector can track.
constexpr int64_t kMaxScratchElements = INT32_MAX;

namespace {

/// The elements of a view, by their offset from its base.
class Memory {
public:
  Memory(const View &view, Type type)
      : base(view.base), bytes(tile::getStorageBits(type) / 8),
        isBool(getElementTypeOrSelf(type).isInteger(1)) {
    if (view.scratch && !view.scratch->isWritten.empty())
      isWritten = &view.scratch->isWritten;
  }

  bool isInitialised(int64_t offset) const {
    return !isWritten || isWritten->test(offset);
  }

  Bits read(int64_t offset) const {
    Bits bits = 0;
    std::memcpy(&bits, base + offset * bytes, bytes);
    return isBool ? bits != 0 : bits;
  }

  void write(int64_t offset, Bits bits) {
    std::memcpy(base + offset * bytes, &bits, bytes);
    if (isWritten)
      isWritten->set(offset);
  }

private:
  static_assert(std::endian::native == std::endian::little);

  char *base;
  int64_t bytes;
  bool isBool;
  llvm::BitVector *isWritten = nullptr;
};

} // namespace

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

/// The offset of the element `within` the block at `origin`, where `within`
/// covers the trailing dimensions; none if it is outside the view.
static std::optional<int64_t> locate(const View &view, ArrayRef<int64_t> origin,
                                     ArrayRef<int64_t> within) {
  size_t leading = origin.size() - within.size();
  uint64_t offset = view.offset;
  for (size_t dim = 0; dim < origin.size(); ++dim) {
    int64_t index = origin[dim];
    if ((dim >= leading &&
         llvm::AddOverflow(index, within[dim - leading], index)) ||
        index < 0 || index >= view.shape[dim])
      return std::nullopt;
    // The strides of an empty view are arbitrary, so this may wrap.
    offset += static_cast<uint64_t>(index) * view.strides[dim];
  }
  return offset;
}

LogicalResult
Execution::forEachAccess(tile::AccessOpInterface op,
                         function_ref<LogicalResult(int64_t, int64_t)> visit) {
  const View &view = *get(op.getMemref()).view;
  ArrayRef<int64_t> points = op.getIndexShape(),
                    block = tile::getShape(op.getAccessType())
                                .drop_front(points.size());
  int64_t blockSize = ShapedType::getNumElements(block);
  if (failed(countWork(op, countElements(op.getAccessType()))))
    return failure();
  Point origin(op.getIndices().size()), within(block.size(), 0);
  for (int64_t point : llvm::seq(ShapedType::getNumElements(points))) {
    if (op.getMask() && !getElements(op.getMask())[point])
      continue;
    for (auto [start, index] : llvm::zip(origin, op.getIndices())) {
      Type type = index.getType();
      start = Format(type).toSigned(
          getElements(index)[tile::isTile(type) ? point : 0]);
    }
    for (int64_t i = 0; i < blockSize; ++i, advance(within, block))
      if (std::optional<int64_t> offset = locate(view, origin, within))
        if (failed(visit(point * blockSize + i, *offset)))
          return failure();
  }
  return success();
}

LogicalResult Execution::failUninitialised(tile::AccessOpInterface op,
                                           int64_t position) {
  ArrayRef<int64_t> shape = tile::getShape(op.getAccessType());
  return fail(op, Fault::Access)
         << (shape.empty() ? "this" : "element " + formatPoint(position, shape))
         << " reads scratch memory that nothing has written";
}

LogicalResult Execution::runRead(tile::AccessOpInterface op, Value padding) {
  Memory memory(*get(op.getMemref()).view, op.getAccessType());
  Elements result(countElements(op.getAccessType()),
                  padding ? getElements(padding).front() : 0);
  if (failed(forEachAccess(op, [&](int64_t position, int64_t offset) {
        if (!memory.isInitialised(offset))
          return failUninitialised(op, position);
        result[position] = memory.read(offset);
        return success();
      })))
    return failure();
  return set(op->getResult(0), std::move(result));
}

LogicalResult Execution::runWrite(tile::AccessOpInterface op, Value value) {
  Memory memory(*get(op.getMemref()).view, op.getAccessType());
  const Elements &elements = getElements(value);
  return forEachAccess(op, [&](int64_t position, int64_t offset) {
    memory.write(offset, elements[position]);
    return success();
  });
}

/// The new value, from the old one, the operand and what a `cas` compares with.
static ElementFunction getUpdate(tile::AtomicOp op) {
  if (op.getKind() == tile::AtomicKind::Exchange)
    return [](Bits, Bits value, Bits) { return value; };
  if (op.getKind() == tile::AtomicKind::Cas)
    return [](Bits old, Bits value, Bits expected) {
      return old == expected ? value : old;
    };
  return getCombiner(*tile::symbolizeCombiningKind(stringifyEnum(op.getKind())),
                     Format(op.getAccessType()));
}

LogicalResult Execution::run(tile::AtomicOp op) {
  Memory memory(*get(op.getMemref()).view, op.getAccessType());
  ElementFunction update = getUpdate(op);
  const Elements &values = getElements(op.getValue()),
                 &expected =
                     op.getCompare() ? getElements(op.getCompare()) : values;
  bool reads = op.getResult() || op.getKind() != tile::AtomicKind::Exchange;
  Elements old(values.size(), 0);
  if (failed(forEachAccess(op, [&](int64_t i, int64_t offset) {
        if (reads && !memory.isInitialised(offset))
          return failUninitialised(op, i);
        old[i] = memory.read(offset);
        memory.write(offset, update(old[i], values[i], expected[i]));
        return success();
      })))
    return failure();
  return op.getResult() ? set(op.getResult(), std::move(old)) : success();
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

LogicalResult Execution::run(memref::AllocOp op) {
  MemRefType type = op.getType();
  if (launch || !type.getLayout().isIdentity())
    return fail(op, Fault::Unsupported)
           << "scratch memory must be contiguous, and allocated in host code";
  View view{.shape = getSigned(op.getMixedSizes())};
  uint64_t count = 1;
  view.strides.resize(view.shape.size());
  for (size_t dim : llvm::reverse(llvm::seq(view.shape.size()))) {
    if (view.shape[dim] < 0)
      return fail(op, Fault::Host)
             << "scratch memory cannot have the extent " << view.shape[dim];
    view.strides[dim] = static_cast<int64_t>(count);
    count = llvm::SaturatingMultiply<uint64_t>(count, view.shape[dim]);
  }
  view.scratch = std::make_shared<Scratch>();
  if (count <= kMaxScratchElements)
    view.scratch->bytes.reset(static_cast<char *>(
        std::calloc(std::max<uint64_t>(count, 1),
                    tile::getStorageBits(type.getElementType()) / 8)));
  view.base = view.scratch->bytes.get();
  if (!view.base)
    return fail(op, Fault::Host) << "cannot allocate scratch memory of shape "
                                 << formatPoint(view.shape);
  if (!op->hasAttr(tile::kZeroedAttr))
    view.scratch->isWritten.resize(count);
  return set(op.getResult(), std::move(view));
}

LogicalResult Execution::run(memref::CastOp op) {
  const View &view = *get(op.getSource()).view;
  auto type = cast<MemRefType>(op.getType());
  bool fits = succeeded(verifyCompatibleShape(view.shape, type.getShape()));
  if (fits && type.isStrided() && !llvm::is_contained(view.shape, 0)) {
    SmallVector<int64_t> strides = type.getLayout().isIdentity()
                                       ? computeStrides(view.shape)
                                       : type.getStridesAndOffset().first;
    for (auto [extent, actual, claimed] :
         llvm::zip(view.shape, view.strides, strides))
      fits &=
          extent == 1 || ShapedType::isDynamic(claimed) || actual == claimed;
  }
  if (!fits)
    return fail(op, Fault::Access)
           << "a memref of shape " << formatPoint(view.shape) << " and strides "
           << formatPoint(view.strides) << " is not a " << type;
  return set(op.getResult(), get(op.getSource()));
}

LogicalResult Execution::run(memref::DimOp op) {
  ArrayRef<int64_t> shape = get(op.getSource()).view->shape;
  int64_t dim = getSigned(Value(op.getIndex()));
  if (dim < 0 || std::cmp_greater_equal(dim, shape.size()))
    return fail(op, Fault::Access) << "a memref of rank " << shape.size()
                                   << " has no dimension " << dim;
  return set(op.getResult(), Elements{static_cast<Bits>(shape[dim])});
}

static bool liesInside(int64_t offset, int64_t size, int64_t stride,
                       int64_t extent) {
  if (offset < 0 || size < 0)
    return false;
  if (size == 0)
    return offset <= extent;
  int64_t last = 0;
  return offset < extent && !llvm::MulOverflow(size - 1, stride, last) &&
         !llvm::AddOverflow(last, offset, last) && last >= 0 && last < extent;
}

LogicalResult Execution::run(memref::SubViewOp op) {
  const View &parent = *get(op.getSource()).view;
  Point offsets = getSigned(op.getMixedOffsets()),
        sizes = getSigned(op.getMixedSizes()),
        strides = getSigned(op.getMixedStrides());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  View view{
      .base = parent.base, .offset = parent.offset, .scratch = parent.scratch};
  bool isEmpty = llvm::is_contained(sizes, 0);
  for (auto [dim, extent] : llvm::enumerate(parent.shape)) {
    // Else no view could drop an empty dimension.
    bool isVacuous = isEmpty && dropped.test(dim) && offsets[dim] == 0;
    if (!isVacuous &&
        !liesInside(offsets[dim], sizes[dim], strides[dim], extent))
      return fail(op, Fault::Access)
             << "a subview of size " << sizes[dim] << " at offset "
             << offsets[dim]
             << (strides[dim] == 1
                     ? ""
                     : " with stride " + std::to_string(strides[dim]))
             << " lies outside dimension " << dim << " of extent " << extent;
    auto step = static_cast<uint64_t>(parent.strides[dim]);
    view.offset += step * offsets[dim];
    if (dropped.test(dim))
      continue;
    view.shape.push_back(sizes[dim]);
    view.strides.push_back(step * strides[dim]);
  }
  return set(op.getResult(), std::move(view));
}
