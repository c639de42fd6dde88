//===- Memory.cpp - Rings, reads and writes -------------------------------===//

#include "Moves.h"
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
// Declarations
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
    Value address = adaptor.getSource();
    if (op.getOffset() != 0)
      address = Emitter(op.getLoc(), rewriter).advance(address, op.getOffset());
    rewriter.replaceOp(op, address);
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
  void write(ValueRange values);

private:
  Value getAddress(size_t instruction);
  /// Swaps the registers of each pair of instructions in the lanes that swap.
  void swapPairs(MutableArrayRef<Value> tile);
  Value pack(ValueRange tile, ArrayRef<unsigned> registers);
  void unpack(Value vector, ArrayRef<unsigned> registers,
              MutableArrayRef<Value> tile);

  bool isMatrix() const { return plan.kind != SharedAccess::Kind::Vector; }

  Emitter &b;
  SharedAccess plan;
  Type element;
  int64_t elementBytes;
  pipe::RingType ring;
  Value slot;
  /// This thread's offset, in elements and before the swizzle.
  Value threadOffset;
  Value isSwapping;
  DenseMap<std::pair<int64_t, int64_t>, Value> addresses;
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
  isSwapping = arith::CmpIOp::create(
      b, arith::CmpIPredicate::ne,
      arith::AndIOp::create(b, role.lane, b.i32(plan.swappingLanes)), b.i32(0));
}

void SlotAccess::swapPairs(MutableArrayRef<Value> tile) {
  for (size_t i = 0; plan.swappingLanes && i < plan.instructions.size();
       i += 2) {
    for (auto [x, y] : llvm::zip_equal(plan.instructions[i].registers,
                                       plan.instructions[i + 1].registers)) {
      Value first = choose(b, isSwapping, tile[y], tile[x]);
      tile[y] = choose(b, isSwapping, tile[x], tile[y]);
      tile[x] = first;
    }
  }
}

/// Whole periods pass through the swizzle unchanged and end up as immediates,
/// so a thread needs only one address for each distinct remainder.
Value SlotAccess::getAddress(size_t instruction) {
  auto getOffset = [&](size_t index) {
    return plan.instructions[index].offset;
  };
  size_t partner = plan.swappingLanes ? instruction ^ 1 : instruction;
  int64_t offset = std::min(getOffset(instruction), getOffset(partner));
  int64_t remainder =
      offset % ring.getLayout().swizzle().value_or(Swizzle()).period();
  int64_t own = remainder + getOffset(instruction) - offset;
  int64_t other = remainder + getOffset(partner) - offset;
  Value &address = addresses[{own, other}];
  if (!address)
    address = b.getSwizzledAddress(
        ring, slot,
        b.add(threadOffset, choose(b, isSwapping, b.i32(other), b.i32(own))));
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
  for (auto [index, instruction] : llvm::enumerate(plan.instructions)) {
    ArrayRef<unsigned> registers = instruction.registers;
    Value address = getAddress(index);
    if (!isMatrix()) {
      unpack(LLVM::LoadOp::create(
                 b, b.getStoredVectorType(element, std::ssize(registers)),
                 address, registers.size() * elementBytes),
             registers, tile);
      continue;
    }
    for (auto [matrix, word] : llvm::enumerate(
             loadMatrices(b, plan.kind, address, std::ssize(registers) / 2)))
      unpack(
          LLVM::BitcastOp::create(b, b.getStoredVectorType(element, 2), word),
          registers.slice(2 * matrix, 2), tile);
  }
  swapPairs(tile);
  return tile;
}

void SlotAccess::write(ValueRange values) {
  SmallVector<Value> tile(values);
  swapPairs(tile);
  for (auto [index, instruction] : llvm::enumerate(plan.instructions)) {
    ArrayRef<unsigned> registers = instruction.registers;
    Value address = getAddress(index);
    if (!isMatrix()) {
      LLVM::StoreOp::create(b, pack(tile, registers), address,
                            registers.size() * elementBytes);
      continue;
    }
    SmallVector<Value> words;
    for (; !registers.empty(); registers = registers.drop_front(2))
      words.push_back(LLVM::BitcastOp::create(
          b, b.getI32Type(), pack(tile, registers.take_front(2))));
    storeMatrices(b, plan.kind, address, words);
  }
}

struct LowerRead : KernelPattern<pipe::ReadOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::ReadOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    pipe::RingType ring = op.getRing().getType();
    if (ring.isInTensorMemory())
      return failure();
    const Layout &registers = *tile::getLayout(op.getType());
    auto plan =
        planSharedAccess(registers, ring.getLayout(), ring.getElementBits());
    if (!plan)
      return op.emitOpError("has layouts that no shared-memory access joins");

    Emitter b(op.getLoc(), rewriter);
    SlotAccess access(
        b, kernel.getRole(op), std::move(*plan), ring,
        b.getSlotAddress(op.getRing(), adaptor.getRing(), adaptor.getSlot()));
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
    pipe::RingType ring = op.getRing().getType();
    if (ring.isInTensorMemory())
      return failure();
    Emitter b(op.getLoc(), rewriter);
    const Role &role = kernel.getRole(op);
    Value slot = b.getSlotAddress(op.getRing(), adaptor.getRing().front(),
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
  patterns
      .add<LowerDeclaration<pipe::RingOp>, LowerDeclaration<pipe::ChannelOp>,
           LowerView, LowerRead, LowerWrite>(converter, patterns.getContext(),
                                             kernel);
}
