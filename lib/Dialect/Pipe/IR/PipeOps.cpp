//===- PipeOps.cpp - Verifiers --------------------------------------------===//

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Rounding.h"
#include "gpuc/Dialect/Tile/RowIndices.h"
#include "gpuc/Layout/Distribution.h"
#include "gpuc/Target/Registers.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

/// The types of a copy's indices are spelled only if one is a tile.
static ParseResult
parseIndexTypes(OpAsmParser &parser,
                ArrayRef<OpAsmParser::UnresolvedOperand> indices,
                SmallVectorImpl<Type> &types) {
  if (succeeded(parser.parseOptionalLSquare()))
    return failure(parser.parseTypeList(types) || parser.parseRSquare());
  types.assign(indices.size(), parser.getBuilder().getIndexType());
  return success();
}

static void printIndexTypes(OpAsmPrinter &printer, Operation * /*op*/,
                            ValueRange /*indices*/, TypeRange types) {
  if (llvm::any_of(types, tile::isTile))
    printer << '[' << types << ']';
}

#define GET_OP_CLASSES
#include "gpuc/Dialect/Pipe/PipeOps.cpp.inc"

LogicalResult TensorMapOp::verify() {
  if (getExtents().size() != getBox().size() ||
      getStrides().size() + 1 != getBox().size())
    return emitOpError(
        "needs a box size for each extent, and one stride fewer");
  return success();
}

//===----------------------------------------------------------------------===//
// Declarations
//===----------------------------------------------------------------------===//

RingOp pipe::getStorage(Value ring) {
  while (auto view = ring.getDefiningOp<ViewOp>())
    ring = view.getSource();
  return ring.getDefiningOp<RingOp>();
}

LogicalResult ArrayOp::verify() {
  if (std::ssize(getExtents()) != getType().getRank())
    return emitOpError("needs an extent and a stride for each dimension");
  return success();
}

LogicalResult ViewOp::verify() {
  RingType source = getSource().getType();
  if (source.getSlotBytes() != getType().getSlotBytes() ||
      source.getAlignment() != getType().getAlignment())
    return emitOpError("must keep the size and the alignment of a slot");
  if (getOffset() == 0)
    return success();
  if (source.isInTensorMemory() || getOffset() % source.getAlignment() != 0 ||
      getOffset() +
              getType().getLayout().span(0) * source.getElementBits() / 8 >
          source.getSlotBytes())
    return emitOpError("must be an aligned part of a slot in shared memory");
  return success();
}

LogicalResult ChannelOp::verify() {
  for (Value value : getRings()) {
    auto ring = value.getDefiningOp<RingOp>();
    if (!ring || ring.getDepth() != getDepth())
      return emitOpError("can guard only a 'pipe.ring' of its own depth");
    if (ring.getType().isInTensorMemory() !=
        cast<RingType>(getRings().front().getType()).isInTensorMemory())
      return emitOpError("must have all its rings in one memory");
  }
  return success();
}

static int64_t sumSlotBytes(ChannelOp channel, bool inTensorMemory) {
  int64_t bytes = 0;
  for (Type type : channel.getRings().getTypes())
    if (auto ring = cast<RingType>(type);
        ring.isInTensorMemory() == inTensorMemory)
      bytes += ring.getSlotBytes();
  return bytes;
}

int64_t ChannelOp::getSlotBytes() {
  return 2 * kBarrierBytes + sumSlotBytes(*this, /*inTensorMemory=*/false);
}

int64_t ChannelOp::getTensorSlotBytes() {
  return sumSlotBytes(*this, /*inTensorMemory=*/true);
}

unsigned ChannelOp::getBarrierPairs() {
  return (*this)->hasAttr(kInTurnAttr) ? std::max(getDepth(), 2U) : getDepth();
}

void ChannelOp::resize(unsigned depth) {
  setDepth(depth);
  for (Value ring : getRings())
    getStorage(ring).setDepth(depth);
}

LogicalResult RoleOp::verify() {
  if (getThreads() != 1 && getThreads() % threadsPerWarp != 0)
    return emitOpError("must have one thread, or whole warps");
  if (getInstances() > 1 && getThreads() != threadsPerGroup)
    return emitOpError("must be one warpgroup to have several instances");
  return success();
}

LogicalResult pipe::emitSharedMemoryError(tile::LaunchOp launch, int64_t bytes,
                                          int64_t limit) {
  InFlightDiagnostic error = emitError(launch.getLoc())
                             << "the tiles of this launch take " << bytes
                             << " bytes of shared memory, and a CTA has "
                             << limit << "; use smaller tiles";
  for (auto ring : launch.getOps<RingOp>())
    if (!ring.getType().isInTensorMemory())
      error.attachNote(ring.getLoc())
          << ring.getDepth() * ring.getType().getSlotBytes() << " bytes for "
          << Type(ring.getType().getTile().dropEncoding());
  return error;
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

static LogicalResult verifySameTile(Operation *op, RingType ring,
                                    RankedTensorType tile) {
  if (ring.getTile().dropEncoding() != tile.dropEncoding())
    return op->emitOpError(
        "needs the same shape and element type on both sides");
  return success();
}

template <typename Op>
static LogicalResult verifyThreadCopy(Op op) {
  MemRefType memref = op.getMemref().getType();
  RankedTensorType tile = op.getRing().getType().getTile();
  if (std::ssize(op.getIndices()) != memref.getRank() ||
      tile.getRank() > memref.getRank() ||
      (tile.getElementType() != memref.getElementType() &&
       !(isa<FetchOp>(op) && tile::isRoundedByCopy(memref, tile))))
    return op.emitOpError("needs a tile and indices that suit its memref");
  for (auto [dim, type] : llvm::enumerate(op.getIndices().getTypes()))
    if (tile::isTile(type) &&
        (tile.getRank() != 2 || dim + 1 == op.getIndices().size() ||
         !getElementTypeOrSelf(type).isIntOrIndex() ||
         !tile::canCopyRows(op.getRing().getType().getLayout(),
                            tile::getStorageBits(tile)) ||
         *tile::getLayout(type) != tile::getRowIndexLayout(tile.getDimSize(0))))
      return op.emitOpError("needs an index tile to have an integer for each "
                            "row of a matrix, in every warp");
  return success();
}

LogicalResult FetchOp::verify() { return verifyThreadCopy(*this); }

LogicalResult FlushOp::verify() { return verifyThreadCopy(*this); }

int64_t pipe::getAtomicScratchBytes(Operation *op) {
  if (!isa<tile::AtomicOp>(op) || op->getNumResults() == 0)
    return 0;
  Type type = op->getResultTypes().front();
  const Layout *layout = tile::getLayout(type);
  bool hasReplicas =
      !layout || llvm::any_of(layout->inputs(), [&](Input input) {
        return layout->isReplicated(input);
      });
  return hasReplicas ? tile::countBytes(type) : 0;
}

LogicalResult ReadOp::verify() {
  return verifySameTile(*this, getRing().getType(), getType());
}

LogicalResult WriteOp::verify() {
  return verifySameTile(*this, getRing().getType(), getValue().getType());
}

LogicalResult PickOp::verify() {
  RankedTensorType source = getSource().getType();
  int64_t available = tile::getLayout(source)->size(Input::Register);
  if (source.getElementType() != getType().getElementType())
    return emitOpError("must keep the element type");
  if (std::cmp_not_equal(getRegisters().size(),
                         tile::getLayout(getType())->size(Input::Register)) ||
      llvm::any_of(getRegisters(),
                   [&](int32_t r) { return r < 0 || r >= available; }))
    return emitOpError("must name a source register for each of the result's");
  return success();
}

RankedTensorType MmaOp::getATile() {
  auto ring = dyn_cast<RingType>(getA().getType());
  return ring ? ring.getTile() : cast<RankedTensorType>(getA().getType());
}

LogicalResult MmaOp::verify() {
  if (isa<RingType>(getA().getType()) != static_cast<bool>(getASlot()))
    return emitOpError("needs a slot with a ring, and none with registers");
  if (!tile::areTensorCoreTypes(getATile(), getBTile(), getType()))
    return emitOpError("has types that the tensor cores do not take");
  return success();
}

LogicalResult AccumulateOp::verify() {
  if (getB().getType().isInTensorMemory() ||
      !getAcc().getType().isInTensorMemory())
    return emitOpError(
        "needs `b` in shared memory, and its accumulator in tensor memory");
  if (!getScales().empty() &&
      !llvm::equal(
          llvm::map_range(getScales().getTypes(),
                          [](Type ring) {
                            return cast<RingType>(ring).isInTensorMemory();
                          }),
          ArrayRef{false, false, true}))
    return emitOpError("needs the scales of both operands in shared memory, "
                       "and then room for them in tensor memory");
  if (getScales().empty() &&
      !tile::areTensorCoreTypes(getA().getType().getTile(),
                                getB().getType().getTile(),
                                getAcc().getType().getTile()))
    return emitOpError("has types that the tensor cores do not take");
  return success();
}

LogicalResult RescaleOp::verify() {
  RingType ring = getRing().getType();
  if (!ring.isInTensorMemory() || !ring.getTile().getElementType().isF32() ||
      !tile::isInRegisters(getRows()) || ring.getTile().getRank() != 2)
    return emitOpError("needs a matrix of f32 in tensor memory");
  auto rows = cast<RankedTensorType>(getRows());
  if (failed(verifySameTile(*this, ring, rows)))
    return failure();
  if (!getFactors().getType().getElementType().isF32() ||
      *tile::getLayout(getFactors().getType()) !=
          dropAxes(*tile::getLayout(rows), {1}))
    return emitOpError("needs each row's factor in the thread of that row");
  return success();
}
