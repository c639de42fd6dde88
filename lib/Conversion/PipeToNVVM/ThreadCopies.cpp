//===- ThreadCopies.cpp - Copies without TMA ------------------------------===//
//
// A role's threads share a slot in chunks, in a loop, so that the code stays
// small. Each chunk takes the widest path that its address allows. Bounds are
// brought down to 32 bits before the loop, which saves registers too.
//
//===----------------------------------------------------------------------===//

#include "Arrays.h"
#include "Conversions.h"
#include "HelperLoops.h"
#include "RowCopies.h"
#include "gpuc/Dialect/Pipe/Copies.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>
#include <optional>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;
using Predicate = arith::CmpIPredicate;

/// The narrowest `cp.async`.
static constexpr int64_t wordBytes = 4;

namespace {

/// The chunk that a thread has in one trip of the loop.
class Chunk {
public:
  /// Starts the loop, and moves `b` into it.
  template <typename Op, typename Adaptor>
  Chunk(Emitter &b, const Kernel &kernel, Op op, Adaptor adaptor,
        int64_t maxBytes)
      : Chunk(b, kernel.getRole(op),
              Array(b, op.getMemref().getType(), adaptor.getMemref()),
              op.getIndices().getTypes(),
              llvm::to_vector_of<ValueRange>(adaptor.getIndices()),
              op.getRing().getType(),
              b.getSlotAddress(op.getRing(), adaptor.getRing().front(),
                               adaptor.getSlot().front()),
              maxBytes) {}

  int64_t size() const { return elements; }
  int64_t getBytes() const { return elements * ring.getElementBits() / 8; }
  Value getSharedAddress() const { return shared; }
  Value getGlobalAddress(int64_t element = 0) const {
    return b.add(global, array.getDistance(dim, b.index(element)));
  }
  /// Whether the element is not part of the padding for the tensor cores.
  Value isInTile(int64_t element) const;
  /// Whether it is, besides, inside the array.
  Value isInArray(int64_t element) const {
    return arith::CmpIOp::create(b, Predicate::ult, b.add(position, element),
                                 rowLength);
  }
  /// Whether the chunk is all there in global memory, dense and so aligned.
  Value isWhole(int64_t alignment) const;

private:
  Chunk(Emitter &b, const Role &role, const Array &array, TypeRange types,
        ArrayRef<ValueRange> indices, pipe::RingType ring, Value slot,
        int64_t maxBytes);

  Emitter &b;
  Array array;
  pipe::RingType ring;
  int64_t elements = 1;
  /// The tile's axis and the memref's dimension along which a chunk runs.
  unsigned dense, dim = 0;
  SmallVector<Value> coordinates;
  Value shared, global;
  /// The chunk's place in the part of its row that is inside the array, and the
  /// length of that part.
  Value position, rowLength;
};

} // namespace

Chunk::Chunk(Emitter &b, const Role &role, const Array &array, TypeRange types,
             ArrayRef<ValueRange> indices, pipe::RingType ring, Value slot,
             int64_t maxBytes)
    : b(b), array(array), ring(ring), dense(getDenseAxis(ring.getLayout())) {
  Coordinates sizes = ring.getLayout().inputSizes();
  unsigned leading = indices.size() - sizes.size();
  dim = leading + dense;
  ArrayRef<Mode> modes = ring.getLayout().modes(Input::dim(dense));
  elements =
      std::gcd(modes.empty() ? 1 : modes.front().extent,
               std::max<int64_t>(maxBytes * 8 / ring.getElementBits(), 1));
  sizes[dense] /= elements;

  // Rows that are gathered or scattered have all but the last index covered.
  std::optional<RowStarts> rows;
  if (llvm::any_of(types, tile::isTile))
    rows.emplace(b, role, array, types, indices);
  global = rows ? b.index(0) : array.getAddress();
  Value isInside = b.boolean(true);
  SmallVector<Array::Interval> intervals(sizes.size());
  for (size_t other : llvm::seq<size_t>(rows ? dim : 0, indices.size())) {
    Value start = indices[other].front();
    global = b.add(global, array.getDistance(other, start));
    if (other < leading)
      isInside = b.both(isInside, array.contains(other, start));
    else
      intervals[other - leading] =
          array.clip(other, start, ring.getTile().getDimSize(other - leading));
  }

  auto loop =
      scf::ForOp::create(b, b.add(b.mul(role.warp, threadsPerWarp), role.lane),
                         b.i32(llvm::product_of(sizes)), b.i32(role.threads));
  keepLean(loop, /*mayHoist=*/true);
  b.setInsertionPointToStart(loop.getBody());
  // Lanes that took different paths should not drift into different trips.
  if (role.threads > 1 && llvm::product_of(sizes) % threadsPerWarp == 0)
    b.setInsertionPoint(NVVM::SyncWarpOp::create(b, b.i32(-1)));
  coordinates.resize(sizes.size());
  Value rest = loop.getInductionVar();
  auto take = [&](unsigned axis) {
    coordinates[axis] = arith::RemUIOp::create(b, rest, b.i32(sizes[axis]));
    rest = arith::DivUIOp::create(b, rest, b.i32(sizes[axis]));
  };
  take(dense);
  for (unsigned axis : llvm::reverse(llvm::seq<unsigned>(sizes.size())))
    if (axis != dense)
      take(axis);
  coordinates[dense] = b.mul(coordinates[dense], elements);
  shared = b.getElementAddress(ring, slot, coordinates);

  for (auto [axis, coordinate, interval] :
       llvm::enumerate(coordinates, intervals)) {
    if (rows && axis != dense) {
      RowStarts::Start start = rows->get(0, coordinate, sizes[axis]);
      global = b.add(global, start.address);
      isInside =
          arith::CmpIOp::create(b, Predicate::sge, start.upper, b.i32(0));
      continue;
    }
    global =
        b.add(global, array.getDistance(leading + axis,
                                        arith::IndexCastUIOp::create(
                                            b, b.getIndexType(), coordinate)));
    Value place = arith::SubIOp::create(b, coordinate, interval.first);
    if (axis == dense)
      position = place;
    else
      isInside = b.both(isInside, arith::CmpIOp::create(b, Predicate::ult,
                                                        place, interval.count));
  }
  rowLength =
      arith::SelectOp::create(b, isInside, intervals[dense].count, b.i32(0));
}

Value Chunk::isInTile(int64_t element) const {
  Value result = b.boolean(true);
  for (auto [axis, coordinate, extent] :
       llvm::enumerate(coordinates, ring.getTile().getShape()))
    if (extent != ring.getLayout().size(Input::dim(axis)))
      result = b.both(
          result,
          arith::CmpIOp::create(b, Predicate::slt, coordinate,
                                b.i32(extent - (axis == dense ? element : 0))));
  return result;
}

Value Chunk::isWhole(int64_t alignment) const {
  if (elements == 1)
    return isInArray(0);
  auto is = [&](Value value, int64_t expected) -> Value {
    return arith::CmpIOp::create(b, Predicate::eq, value, b.index(expected));
  };
  return b.both(
      b.both(isInArray(0), isInArray(elements - 1)),
      b.both(is(array.getStride(dim), 1),
             is(arith::AndIOp::create(b, global, b.index(alignment - 1)), 0)));
}

/// Emits `fast` under a condition, and moves `b` to where that fails.
static void tryFirst(Emitter &b, Value condition, function_ref<void()> fast) {
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/true);
  b.setInsertionPoint(branch.thenYield());
  fast();
  b.setInsertionPoint(branch.elseYield());
}

/// Starts to copy a whole chunk, in units of `bytes` if it is so aligned.
static void tryAsync(Emitter &b, const Role &role, const Chunk &chunk,
                     int64_t bytes) {
  tryFirst(b, chunk.isWhole(bytes), [&] {
    Type global = b.getType<LLVM::LLVMPointerType>(
        static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));
    Value source =
        LLVM::IntToPtrOp::create(b, global, b.toBits(chunk.getGlobalAddress()));
    Value offset = b.i32(0);
    if (int64_t units = chunk.getBytes() / bytes; units > 1) {
      auto loop = scf::ForOp::create(b, b.i32(0), b.i32(units), b.i32(1));
      keepLean(loop, /*mayHoist=*/true);
      b.setInsertionPointToStart(loop.getBody());
      // Lanes whose chunks lie in the same banks start on different units.
      Value first =
          arith::DivUIOp::create(b, role.lane, b.i32(threadsPerWarp / units));
      offset =
          b.mul(arith::XOrIOp::create(b, first, loop.getInductionVar()), bytes);
    }
    NVVM::CpAsyncOp::create(b, b.advance(chunk.getSharedAddress(), offset),
                            b.advance(source, offset), bytes,
                            bytes == chunkBytes
                                ? NVVM::LoadCacheModifierKind::CG
                                : NVVM::LoadCacheModifierKind::CA,
                            Value());
  });
}

namespace {
struct LowerFetch : KernelPattern<pipe::FetchOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::FetchOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    if (succeeded(copyAlignedRows(b, kernel.getRole(op), op, adaptor))) {
      rewriter.eraseOp(op);
      return success();
    }
    Type element = op.getMemref().getType().getElementType();
    Value padding = getPadding(b, adaptor.getPadding(), element),
          zero = getPadding(b, {}, element);
    // Words take few registers, and keep a small tile's copy asynchronous
    // whatever its alignment and strides.
    bool isSmall =
        op.getRing().getType().getTileBytes() < tile::kMinStreamedBytes;
    Chunk chunk(b, kernel, op, adaptor, isSmall ? wordBytes : chunkBytes);

    Type held = op.getRing().getType().getTile().getElementType();
    if (held == element && chunk.getBytes() > wordBytes)
      tryAsync(b, kernel.getRole(op), chunk, chunk.getBytes());
    if (held == element && chunk.getBytes() >= wordBytes)
      tryAsync(b, kernel.getRole(op), chunk, wordBytes);
    SmallVector<Value> values;
    for (int64_t index = 0; index < chunk.size(); ++index) {
      Value outside =
          arith::SelectOp::create(b, chunk.isInTile(index), padding, zero);
      values.append(loadGlobal(b, chunk.getGlobalAddress(index),
                               chunk.isInArray(index), outside,
                               /*isInvariant=*/false));
    }
    if (held != element)
      values = convertFloats(b, values, held);
    LLVM::StoreOp::create(b, b.packStored(values), chunk.getSharedAddress(),
                          chunk.getBytes());
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerFlush : KernelPattern<pipe::FlushOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::FlushOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    if (succeeded(copyAlignedRows(b, kernel.getRole(op), op, adaptor))) {
      rewriter.eraseOp(op);
      return success();
    }
    Type element = op.getMemref().getType().getElementType();
    auto reduction =
        op->getAttrOfType<tile::AtomicKindAttr>(pipe::kReductionAttr);
    // Atomics take single elements, which neighbouring lanes should have.
    Chunk chunk(b, kernel, op, adaptor, reduction ? 1 : chunkBytes);

    SmallVector<Value> values = b.unpackStored(
        LLVM::LoadOp::create(b, b.getStoredVectorType(element, chunk.size()),
                             chunk.getSharedAddress(), chunk.getBytes()),
        element);
    if (reduction) {
      if (failed(reduceGlobal(b, reduction.getValue(), chunk.getGlobalAddress(),
                              chunk.isInArray(0), values.front())))
        return op.emitOpError("has a reduction that takes no one instruction");
    } else {
      tryFirst(b, chunk.isWhole(chunk.getBytes()), [&] {
        storeGlobal(b, chunk.getGlobalAddress(), b.boolean(true), values,
                    copiesRows(op));
      });
      for (auto [index, value] : llvm::enumerate(values))
        storeGlobal(b, chunk.getGlobalAddress(index), chunk.isInArray(index),
                    value, copiesRows(op));
    }
    rewriter.eraseOp(op);
    return success();
  }
};

} // namespace

void lowering::populateThreadCopyPatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns,
                                          const Kernel &kernel) {
  patterns.add<LowerFetch, LowerFlush>(converter, patterns.getContext(),
                                       kernel);
}
