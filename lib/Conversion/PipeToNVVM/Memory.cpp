//===- Memory.cpp - Rings, copies, reads and writes -----------------------===//

#include "Channels.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

namespace {

//===----------------------------------------------------------------------===//
// Declarations and copies
//===----------------------------------------------------------------------===//

template <typename Op>
struct LowerDeclaration : KernelPattern<Op> {
  using KernelPattern<Op>::KernelPattern;

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, b.advance(this->kernel.shared, *op.getOffset()));
    return success();
  }
};

struct LowerView : KernelPattern<pipe::ViewOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::ViewOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOp(op, adaptor.getSource());
    return success();
  }
};

template <typename Op>
Value getBoxAddress(Emitter &b, Op op, typename Op::Adaptor adaptor) {
  return b.advance(b.getSlotAddress(op.getRing().getType(), adaptor.getRing(),
                                    adaptor.getSlot()),
                   op.getOffset());
}

struct LowerCopyIn : KernelPattern<pipe::CopyInOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::CopyInOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    Value barrier = Channels::getBarrierAddress(
        b, adaptor.getChannel(), adaptor.getSlot(), Channels::Barrier::Full);
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
        op, getBoxAddress(b, op, adaptor), adaptor.getMap(),
        adaptor.getCoordinates(), barrier,
        /*im2colOffsets=*/ValueRange(), /*multicastMask=*/Value(),
        /*l2CacheHint=*/Value(), NVVM::TMALoadMode::TILE, /*isCTAOnly=*/true,
        NVVM::CTAGroupKindAttr(),
        /*predicate=*/Value());
    return success();
  }
};

struct LowerCopyOut : KernelPattern<pipe::CopyOutOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::CopyOutOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(
        op, adaptor.getMap(), getBoxAddress(b, op, adaptor),
        adaptor.getCoordinates(),
        /*l2CacheHint=*/Value(), NVVM::TMAStoreMode::TILE,
        /*predicate=*/Value());
    return success();
  }
};

struct LowerAwaitCopies : KernelPattern<pipe::AwaitCopiesOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::AwaitCopiesOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    NVVM::CpAsyncBulkCommitGroupOp::create(rewriter, op.getLoc());
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkWaitGroupOp>(
        op, 0, op.getWritten() ? UnitAttr() : rewriter.getUnitAttr());
    return success();
  }
};

//===----------------------------------------------------------------------===//
// Between registers and shared memory
//===----------------------------------------------------------------------===//

/// The instructions that move one tile between registers and a slot.
class SlotAccess {
public:
  SlotAccess(Emitter &b, const Role &role, SharedAccess plan,
             pipe::RingType ring, Value slot);

  SmallVector<Value> read(int64_t registers);
  void write(ValueRange tile);

private:
  Value getAddress(int64_t offset);
  Value pack(ValueRange tile, ArrayRef<unsigned> registers);
  void unpack(Value vector, ArrayRef<unsigned> registers,
              MutableArrayRef<Value> tile);

  bool isMatrix() const { return plan.kind != SharedAccess::Kind::Vector; }
  NVVM::MMALayout getMatrixLayout() const {
    return plan.kind == SharedAccess::Kind::Matrix ? NVVM::MMALayout::row
                                                   : NVVM::MMALayout::col;
  }
  NVVM::LdStMatrixShapeAttr getMatrixShape() const {
    return NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8);
  }

  Emitter &b;
  SharedAccess plan;
  Type element;
  int64_t elementBytes;
  pipe::RingType ring;
  Value slot;
  /// This thread's offset, in elements and before the swizzle.
  Value threadOffset;
  DenseMap<int64_t, Value> addresses;
};

SlotAccess::SlotAccess(Emitter &b, const Role &role, SharedAccess access,
                       pipe::RingType ring, Value slot)
    : b(b), plan(std::move(access)), element(ring.getTile().getElementType()),
      elementBytes(ring.getElementBits() / 8), ring(ring), slot(slot),
      threadOffset(b.i32(0)) {
  for (auto [input, index] :
       {std::pair(Input::Lane, role.lane), std::pair(Input::Warp, role.warp)}) {
    for (Mode mode : plan.address.modes(input)) {
      Value digit = arith::RemUIOp::create(b, index, b.i32(mode.extent));
      index = arith::DivUIOp::create(b, index, b.i32(mode.extent));
      threadOffset = b.add(threadOffset, b.mul(digit, mode.stride));
    }
  }
}

/// Whole periods pass through the swizzle unchanged and end up as immediates,
/// so a thread needs only one address for each distinct remainder.
Value SlotAccess::getAddress(int64_t offset) {
  int64_t remainder =
      offset % ring.getLayout().swizzle().value_or(Swizzle()).period();
  Value &address = addresses[remainder];
  if (!address)
    address = b.getSwizzledAddress(ring, slot, b.add(threadOffset, remainder));
  return b.advance(address, (offset - remainder) * elementBytes);
}

Value SlotAccess::pack(ValueRange tile, ArrayRef<unsigned> registers) {
  return b.packStored(llvm::map_to_vector(
      registers, [&](unsigned index) { return tile[index]; }));
}

void SlotAccess::unpack(Value vector, ArrayRef<unsigned> registers,
                        MutableArrayRef<Value> tile) {
  for (auto [index, scalar] :
       llvm::zip(registers, b.unpackStored(vector, element)))
    tile[index] = scalar;
}

SmallVector<Value> SlotAccess::read(int64_t count) {
  SmallVector<Value> tile(count);
  for (const SharedAccess::Instruction &instruction : plan.instructions) {
    ArrayRef<unsigned> registers = instruction.registers;
    Value address = getAddress(instruction.offset);
    if (!isMatrix()) {
      unpack(LLVM::LoadOp::create(
                 b, b.getStoredVectorType(element, std::ssize(registers)),
                 address, registers.size() * elementBytes),
             registers, tile);
      continue;
    }
    int64_t matrices = registers.size() / 2;
    Type type = b.getI32Type();
    if (matrices > 1)
      type = LLVM::LLVMStructType::getLiteral(
          b.getContext(), SmallVector<Type>(matrices, type));
    Value words = NVVM::LdMatrixOp::create(b, type, address, matrices,
                                           getMatrixLayout(), getMatrixShape(),
                                           NVVM::LdStMatrixEltType::B16);
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
      Value word =
          matrices > 1 ? LLVM::ExtractValueOp::create(b, words, matrix) : words;
      unpack(
          LLVM::BitcastOp::create(b, b.getStoredVectorType(element, 2), word),
          registers.slice(2 * matrix, 2), tile);
    }
  }
  return tile;
}

void SlotAccess::write(ValueRange tile) {
  for (const SharedAccess::Instruction &instruction : plan.instructions) {
    ArrayRef<unsigned> registers = instruction.registers;
    Value address = getAddress(instruction.offset);
    if (!isMatrix()) {
      LLVM::StoreOp::create(b, pack(tile, registers), address,
                            registers.size() * elementBytes);
      continue;
    }
    SmallVector<Value> words;
    for (; !registers.empty(); registers = registers.drop_front(2))
      words.push_back(LLVM::BitcastOp::create(
          b, b.getI32Type(), pack(tile, registers.take_front(2))));
    NVVM::StMatrixOp::create(b, address, words, getMatrixLayout(),
                             getMatrixShape(), NVVM::LdStMatrixEltType::B16);
  }
}

struct LowerRead : KernelPattern<pipe::ReadOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::ReadOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    pipe::RingType ring = op.getRing().getType();
    const Layout &registers = *tile::getLayout(op.getType());
    auto plan =
        planSharedAccess(registers, ring.getLayout(), ring.getElementBits());
    if (!plan)
      return op.emitOpError("has layouts that no shared-memory access joins");

    Emitter b(op.getLoc(), rewriter);
    SlotAccess access(
        b, kernel.getRole(op), std::move(*plan), ring,
        b.getSlotAddress(ring, adaptor.getRing(), adaptor.getSlot()));
    rewriter.replaceOpWithMultiple(
        op, {access.read(registers.size(Input::Register))});
    return success();
  }
};

/// Every warp of the role has to be done with this before any writes the tile.
void clearSlot(Emitter &b, const Role &role, pipe::RingType ring, Value slot) {
  auto loop = scf::ForOp::create(
      b, b.add(b.mul(role.warp, threadsPerWarp), role.lane),
      b.i32(ring.getSlotBytes() / chunkBytes), b.i32(role.threads));
  b.setInsertionPointToStart(loop.getBody());
  Value zeros = b.pack(SmallVector<Value>(chunkBytes / 4, b.i32(0)));
  LLVM::StoreOp::create(
      b, zeros, b.advance(slot, b.mul(loop.getInductionVar(), chunkBytes)),
      chunkBytes);
  b.setInsertionPointAfter(loop);
  b.syncRole(role);
}

/// For any two layouts: each run of neighbours finds its own address.
void writeByElement(Emitter &b, const Role &role, const Layout &registers,
                    ValueRange tile, pipe::RingType ring, Value slot) {
  unsigned rank = registers.shape().size();
  int64_t run = 1;
  for (unsigned axis = 0; axis < rank; ++axis)
    if (ArrayRef<Mode> modes = ring.getLayout().modes(Input::dim(axis));
        !modes.empty() && modes.front().stride == 1)
      run = std::min<int64_t>(tile::getRunLength(registers, axis),
                              chunkBytes * 8 / ring.getElementBits());

  ThreadSlots slots(b, role, registers);
  for (int64_t reg = 0; reg < slots.size(); reg += run) {
    b.when(slots.isOwner(reg), [&] {
      auto coordinates =
          llvm::map_to_vector(llvm::seq(rank), [&](unsigned axis) {
            return slots.getCoordinate(reg, axis);
          });
      LLVM::StoreOp::create(b, b.packStored(tile.slice(reg, run)),
                            b.getElementAddress(ring, slot, coordinates),
                            run * ring.getElementBits() / 8);
    });
  }
}

struct LowerWrite : KernelPattern<pipe::WriteOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::WriteOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Role &role = kernel.getRole(op);
    pipe::RingType ring = op.getRing().getType();
    Value slot = b.getSlotAddress(ring, adaptor.getRing().front(),
                                  adaptor.getSlot().front());
    const Layout &registers = *tile::getLayout(op.getValue().getType());
    std::optional<SharedAccess> plan;
    if (ring.isPadded())
      clearSlot(b, role, ring, slot);
    else if (llvm::none_of(registers.inputs(), [&](Input input) {
               return registers.isReplicated(input);
             }))
      plan =
          planSharedAccess(registers, ring.getLayout(), ring.getElementBits());

    if (plan)
      SlotAccess(b, role, std::move(*plan), ring, slot)
          .write(adaptor.getValue());
    else
      writeByElement(b, role, registers, adaptor.getValue(), ring, slot);
    rewriter.eraseOp(op);
    return success();
  }
};

} // namespace

void lowering::populateMemoryPatterns(const TypeConverter &converter,
                                      RewritePatternSet &patterns,
                                      const Kernel &kernel) {
  patterns.add<LowerDeclaration<pipe::RingOp>,
               LowerDeclaration<pipe::ChannelOp>, LowerView, LowerCopyIn,
               LowerCopyOut, LowerAwaitCopies, LowerRead, LowerWrite>(
      converter, patterns.getContext(), kernel);
}
