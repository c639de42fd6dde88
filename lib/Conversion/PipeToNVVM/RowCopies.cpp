//===- RowCopies.cpp - Gathers and scatters by a role that copies ---------===//
//
// No engine moves such rows, so a few warps must keep up with the tensor cores.
// Where alignment is certain, their code has no loop and no branch: a chunk
// takes two shuffles, a sum, a test and its copy.
//
//===----------------------------------------------------------------------===//

#include "RowCopies.h"

#include "InlinePtx.h"
#include "Moves.h"
#include "gpuc/Dialect/Pipe/Copies.h"
#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

#include <cstdint>
#include <numeric>
#include <utility>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;
using Predicate = arith::CmpIPredicate;

/// Stands for the address of a row that does not exist. It is aligned.
static constexpr int64_t nowhere = -(int64_t{1} << 32);

static Value isBelow(Emitter &b, Value value, int64_t limit) {
  return arith::CmpIOp::create(b, Predicate::slt, value, b.i32(limit));
}

RowStarts::RowStarts(Emitter &b, const Role &role, const Array &array,
                     TypeRange types, ArrayRef<ValueRange> indices)
    : b(b), role(role) {
  ThreadSlots slots(b, role,
                    *tile::getLayout(*llvm::find_if(types, tile::isTile)));
  for (int64_t reg : llvm::seq(slots.size())) {
    Value address = array.getAddress(), exists = slots.isLive(reg);
    for (auto [dim, values] : llvm::enumerate(indices.drop_back())) {
      Value index = values[tile::isTile(types[dim]) ? reg : 0];
      if (!index.getType().isIndex())
        index = arith::IndexCastOp::create(b, b.getIndexType(), index);
      address = b.add(address, array.getDistance(dim, index));
      exists = choose(b, exists, array.contains(dim, index), b.boolean(false));
    }
    addresses.push_back(choose(b, exists, address, b.index(nowhere)));
  }
}

RowStarts::Start RowStarts::get(int64_t first, Value row, int64_t count) const {
  auto getGroup = [&](int64_t group) {
    return group < std::ssize(addresses) ? addresses[group] : b.index(nowhere);
  };
  int64_t group = first / threadsPerWarp;
  Value own = getGroup(group);
  while (++group * threadsPerWarp < first + count)
    own = choose(b, isBelow(b, row, group * threadsPerWarp - first), own,
                 getGroup(group));

  // A shuffle reads only the low five bits of the lane.
  Value lane = b.add(row, first % threadsPerWarp);
  SmallVector<Value> words = b.unpack(LLVM::BitcastOp::create(
      b, VectorType::get(2, b.getI32Type()), b.toBits(own)));
  for (Value &word : words)
    word = Mover(b, role, {}).shuffle(word, NVVM::ShflKind::idx, lane);
  // LLVM would join the words with arithmetic.
  Value address =
      emitPureText(b, "mov.b64 $0, {$1, $2};", b.getI64Type(), words).front();
  return {b.fromBits(address, b.getIndexType()), words.back()};
}

namespace {
/// A chunk of one thread.
struct Chunk {
  Value shared, global;
  /// Whether it is inside both the tile and the array.
  Value exists;
};
} // namespace

/// Visits the chunks of the running thread, a few rows at a time. Neighbouring
/// lanes share up to a cache line of one row.
template <typename Op, typename Adaptor>
static void forEachChunk(Emitter &b, const Role &role, Op op, Adaptor adaptor,
                         function_ref<void(ArrayRef<Chunk>)> visit) {
  constexpr int64_t lineChunks = 8;
  constexpr size_t batchChunks = 8;
  pipe::RingType ring = op.getRing().getType();
  const Layout &layout = ring.getLayout();
  int64_t bytes = ring.getElementBits() / 8, chunk = chunkBytes / bytes;
  int64_t lanes =
      std::gcd(layout.modes(Input::dim(1)).front().extent / chunk, lineChunks);
  Value thread = b.add(b.mul(role.warp, threadsPerWarp), role.lane);
  Value ownRow = arith::DivUIOp::create(b, thread, b.i32(lanes));
  Value ownColumn =
      b.mul(arith::RemUIOp::create(b, role.lane, b.i32(lanes)), chunk);

  // Whole periods pass through the swizzle unchanged, and become immediates.
  Value slot = b.getSlotAddress(op.getRing(), adaptor.getRing().front(),
                                adaptor.getSlot().front());
  Value ownOffset = b.add(
      b.mul(ownRow, layout.modes(Input::dim(0)).front().stride), ownColumn);
  auto getSharedAddress = [&](int64_t row, int64_t column) {
    int64_t offset = evaluate(layout.modes(Input::dim(0)), row) +
                     evaluate(layout.modes(Input::dim(1)), column);
    int64_t rest = offset % layout.swizzle().value_or(Swizzle()).period();
    return b.advance(b.getSwizzledAddress(ring, slot, b.add(ownOffset, rest)),
                     (offset - rest) * bytes);
  };

  auto indices = llvm::to_vector_of<ValueRange>(adaptor.getIndices());
  Array array(b, op.getMemref().getType(), adaptor.getMemref());
  RowStarts starts(b, role, array, op.getIndices().getTypes(), indices);
  unsigned dim = indices.size() - 1;

  SmallVector<Chunk> batch;
  int64_t rows = layout.size(Input::dim(0)), step = role.threads / lanes;
  for (int64_t row = 0; row < rows; row += step) {
    RowStarts::Start start = starts.get(row, ownRow, step);
    for (int64_t column = 0; column < layout.size(Input::dim(1));
         column += lanes * chunk) {
      Value index = b.add(indices.back().front(),
                          arith::IndexCastUIOp::create(
                              b, b.getIndexType(), b.add(ownColumn, column)));
      Value isInRow =
          b.both(array.contains(dim, index),
                 isBelow(b, ownColumn, ring.getTile().getDimSize(1) - column));
      // One comparison then tests both the row and the column.
      Value bound = choose(b, isInRow, b.i32(-1), b.i32(INT32_MAX));
      batch.push_back(
          {getSharedAddress(row, column),
           b.add(start.address, array.getDistance(dim, index)),
           arith::CmpIOp::create(b, Predicate::sgt, start.upper, bound)});
    }
    // The last step may have no rows left for some threads.
    int64_t left = rows - row;
    if (left < step)
      b.when(isBelow(b, ownRow, left), [&] { visit(batch); });
    else if (left < 2 * step || batch.size() >= batchChunks)
      visit(std::exchange(batch, {}));
  }
}

static void copyChunks(Emitter &b, pipe::FetchOp, ArrayRef<Chunk> chunks) {
  Type global = b.getType<LLVM::LLVMPointerType>(
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));
  // What the copy does not read, it fills with zeros.
  for (const Chunk &chunk : chunks)
    NVVM::CpAsyncOp::create(
        b, chunk.shared,
        LLVM::IntToPtrOp::create(b, global, b.toBits(chunk.global)), chunkBytes,
        NVVM::LoadCacheModifierKind::CG,
        choose(b, chunk.exists, b.i32(chunkBytes), b.i32(0)));
}

/// Adds floats of type `element`, in four `words`, to those in memory.
static void addToGlobal(Emitter &b, const Chunk &chunk, Type element,
                        ValueRange words) {
  StringRef type = element.isF32()   ? "v4.f32"
                   : element.isF16() ? "noftz.v4.f16x2"
                                     : "noftz.v4.bf16x2";
  SmallVector<Value> operands = {chunk.exists, b.toBits(chunk.global)};
  llvm::append_range(operands, words);
  emitAssembly(
      b,
      ("@$0 red.relaxed.gpu.global.add." + type + " [$1], {$2, $3, $4, $5};")
          .str(),
      {}, operands, "b,l,r,r,r,r,~{memory}");
}

static void copyChunks(Emitter &b, pipe::FlushOp op, ArrayRef<Chunk> chunks) {
  Type words = VectorType::get(chunkBytes / 4, b.getI32Type());
  auto contents = llvm::map_to_vector(chunks, [&](const Chunk &chunk) {
    return b.unpack(LLVM::LoadOp::create(b, words, chunk.shared, chunkBytes));
  });
  for (auto [chunk, content] : llvm::zip_equal(chunks, contents)) {
    if (op->hasAttr(pipe::kReductionAttr))
      addToGlobal(b, chunk, op.getMemref().getType().getElementType(), content);
    else
      storeGlobal(b, chunk.global, chunk.exists, content, /*mayCollide=*/true);
  }
}

static bool hasVectorInstruction(pipe::FetchOp op) { return !op.getPadding(); }

static bool hasVectorInstruction(pipe::FlushOp op) {
  auto kind = op->getAttrOfType<tile::AtomicKindAttr>(pipe::kReductionAttr);
  return !kind || (kind.getValue() == tile::AtomicKind::Add &&
                   isa<Float32Type, Float16Type, BFloat16Type>(
                       op.getMemref().getType().getElementType()));
}

template <typename Op>
LogicalResult lowering::copyAlignedRows(Emitter &b, const Role &role, Op op,
                                        OneToNAdaptor<Op> adaptor) {
  if (!copiesRows(op) || !op->hasAttr(pipe::kWidthAttr) ||
      !hasVectorInstruction(op))
    return failure();
  forEachChunk(b, role, op, adaptor,
               [&](ArrayRef<Chunk> chunks) { copyChunks(b, op, chunks); });
  return success();
}

template LogicalResult lowering::copyAlignedRows(Emitter &, const Role &,
                                                 pipe::FetchOp,
                                                 OneToNAdaptor<pipe::FetchOp>);
template LogicalResult lowering::copyAlignedRows(Emitter &, const Role &,
                                                 pipe::FlushOp,
                                                 OneToNAdaptor<pipe::FlushOp>);
