//===- ThreadCopies.cpp - Copies without TMA ------------------------------===//
//
// A role's threads share a slot in chunks of 16 bytes, in a loop, so that the
// code stays small. Each chunk takes the widest path that its address allows.
//
//===----------------------------------------------------------------------===//

#include "Arrays.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

namespace {

/// The chunk that a thread has in one trip of the loop.
class Chunk {
public:
  /// Starts the loop, and moves `b` into it.
  template <typename Op, typename Adaptor>
  Chunk(Emitter &b, const Kernel &kernel, Op op, Adaptor adaptor)
      : Chunk(b, kernel.getRole(op),
              Array(b, op.getMemref().getType(), adaptor.getMemref()),
              llvm::map_to_vector(adaptor.getIndices(),
                                  std::mem_fn(&ValueRange::front)),
              op.getRing().getType(),
              b.getSlotAddress(op.getRing().getType(),
                               adaptor.getRing().front(),
                               adaptor.getSlot().front())) {}

  int64_t size() const { return elements; }
  Value getSharedAddress() const { return shared; }
  Value getGlobalAddress(int64_t element = 0) const {
    return b.add(global, array.getDistance(dim, b.index(element)));
  }
  /// Whether the element is not part of the padding for the tensor cores.
  Value isInTile(int64_t element) const {
    return b.both(isRowInTile,
                  arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                                        b.i32(element), leftInTile));
  }
  Value isInArray(int64_t element) const {
    return b.both(b.both(isInTile(element), isRowInArray),
                  array.contains(dim, b.add(column, b.index(element))));
  }
  /// Whether the chunk is all there in global memory, dense and so aligned.
  Value isWhole(int64_t alignment) const;

private:
  Chunk(Emitter &b, const Role &role, const Array &array, ValueRange indices,
        pipe::RingType ring, Value slot);

  Emitter &b;
  Array array;
  int64_t elements;
  /// The memref's dimension along which a chunk runs.
  unsigned dim = 0;
  Value shared, global, column, leftInTile, isRowInTile, isRowInArray;
};

} // namespace

/// The axis along which a shared layout has neighbours.
static unsigned getDenseAxis(const Layout &layout) {
  for (auto [axis, input] : llvm::enumerate(layout.inputs()))
    if (ArrayRef<Mode> modes = layout.modes(input);
        !modes.empty() && modes.front().stride == 1)
      return axis;
  return 0;
}

Chunk::Chunk(Emitter &b, const Role &role, const Array &array,
             ValueRange indices, pipe::RingType ring, Value slot)
    : b(b), array(array), elements(chunkBytes * 8 / ring.getElementBits()) {
  const Layout &layout = ring.getLayout();
  Coordinates sizes = layout.inputSizes();
  unsigned dense = getDenseAxis(layout),
           leading = indices.size() - sizes.size();
  dim = leading + dense;
  sizes[dense] /= elements;

  auto loop =
      scf::ForOp::create(b, b.add(b.mul(role.warp, threadsPerWarp), role.lane),
                         b.i32(llvm::product_of(sizes)), b.i32(role.threads));
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> coordinates(sizes.size());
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

  ArrayRef<int64_t> shape = ring.getTile().getShape();
  leftInTile =
      arith::SubIOp::create(b, b.i32(shape[dense]), coordinates[dense]);
  global = array.getAddress();
  isRowInTile = isRowInArray = b.boolean(true);
  for (auto [other, start] : llvm::enumerate(indices)) {
    Value index = start;
    if (other >= leading) {
      Value coordinate = coordinates[other - leading];
      index = b.add(
          index, arith::IndexCastUIOp::create(b, b.getIndexType(), coordinate));
      isRowInTile =
          b.both(isRowInTile,
                 arith::CmpIOp::create(b, arith::CmpIPredicate::ult, coordinate,
                                       b.i32(shape[other - leading])));
    }
    global = b.add(global, array.getDistance(other, index));
    if (other == dim)
      column = index;
    else
      isRowInArray = b.both(isRowInArray, array.contains(other, index));
  }
}

Value Chunk::isWhole(int64_t alignment) const {
  auto is = [&](Value value, int64_t expected) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, value,
                                 b.index(expected));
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

namespace {

struct LowerFetch : KernelPattern<pipe::FetchOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::FetchOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    Type element = op.getMemref().getType().getElementType();
    Value padding = getPadding(b, adaptor.getPadding(), element),
          zero = getPadding(b, {}, element);
    Chunk chunk(b, kernel, op, adaptor);

    for (int64_t bytes : {16, 4}) {
      tryFirst(b, chunk.isWhole(bytes), [&] {
        Type global = b.getType<LLVM::LLVMPointerType>(
            static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));
        Value source = LLVM::IntToPtrOp::create(
            b, global, b.toBits(chunk.getGlobalAddress()));
        for (int64_t offset = 0; offset < chunkBytes; offset += bytes)
          NVVM::CpAsyncOp::create(b,
                                  b.advance(chunk.getSharedAddress(), offset),
                                  b.advance(source, offset), bytes,
                                  bytes == 16 ? NVVM::LoadCacheModifierKind::CG
                                              : NVVM::LoadCacheModifierKind::CA,
                                  Value());
      });
    }
    SmallVector<Value> values;
    for (int64_t index = 0; index < chunk.size(); ++index) {
      Value outside =
          arith::SelectOp::create(b, chunk.isInTile(index), padding, zero);
      values.append(loadGlobal(b, chunk.getGlobalAddress(index),
                               chunk.isInArray(index), outside,
                               /*isInvariant=*/false));
    }
    LLVM::StoreOp::create(b, b.packStored(values), chunk.getSharedAddress(),
                          chunkBytes);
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
    Type element = op.getMemref().getType().getElementType();
    Chunk chunk(b, kernel, op, adaptor);

    SmallVector<Value> values = b.unpackStored(
        LLVM::LoadOp::create(b, b.getStoredVectorType(element, chunk.size()),
                             chunk.getSharedAddress(), chunkBytes),
        element);
    tryFirst(b, chunk.isWhole(chunkBytes), [&] {
      storeGlobal(b, chunk.getGlobalAddress(), b.boolean(true), values);
    });
    for (auto [index, value] : llvm::enumerate(values))
      storeGlobal(b, chunk.getGlobalAddress(index), chunk.isInArray(index),
                  value);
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
