//===- Mma.cpp - MMAs as wgmma --------------------------------------------===//

#include "Mma.h"

#include "InlinePtx.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Registers.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

//===----------------------------------------------------------------------===//
// PendingMmas
//===----------------------------------------------------------------------===//

/// Stands for an MMA that has ended, and for a tile that no MMA makes.
static constexpr unsigned ended = UINT_MAX;

/// Fewer instructions are not worth a branch to keep them in place.
static constexpr int64_t leastOverlappedWork = 64;

/// About how many instructions of arithmetic lead up to `end` without a branch
/// or another MMA.
static int64_t countWorkBefore(Operation *end) {
  int64_t work = 0;
  for (Operation *op = end->getPrevNode();
       op && !isa<pipe::MmaOp, pipe::AwaitOp, pipe::WaitOp, pipe::AcquireOp,
                  RegionBranchOpInterface>(op);
       op = op->getPrevNode())
    if (op->hasTrait<OpTrait::Elementwise>())
      work += tile::countRegisters(op->getResultTypes().front());
  return work;
}

/// Whether `mma` can take the registers that the arithmetic before it frees.
/// ptxas would start it sooner, and spill to make room.
static bool reusesRegisters(pipe::MmaOp mma) {
  return countWorkBefore(mma) >= leastOverlappedWork &&
         !tile::isInRegisters(mma.getA().getType()) &&
         tile::isSplat(mma.getAcc().getDefiningOp());
}

PendingMmas::PendingMmas(tile::LaunchOp launch) {
  launch.walk([&](pipe::MmaOp mma) {
    if (reusesRegisters(mma))
      afterWork.insert(mma);
  });
  launch.walk([&](pipe::AwaitOp await) {
    SmallVector<Value> path;
    unsigned count = countSince(await.getSource(), await, ended, path);
    counts[await] = count;
    if (countWorkBefore(await) >= leastOverlappedWork)
      afterWork.insert(await);
  });
}

std::optional<unsigned> PendingMmas::get(pipe::AwaitOp await) const {
  unsigned count = counts.at(await);
  return count == ended ? std::nullopt : std::optional(count);
}

/// The fewest MMAs on any path from the one that makes `tile` to `point`. Those
/// in regions on the way may not run, and are not counted. Of the MMAs before
/// `point`, later waits have left only the last `unfinished` running.
///
/// A wait that an earlier one implies must not be emitted: ptxas takes it to
/// leave more MMAs running, and serialises them all if one of those is read.
unsigned PendingMmas::countSince(Value tile, Operation *point,
                                 unsigned unfinished,
                                 SmallVectorImpl<Value> &path) const {
  Operation *definition = tile.getDefiningOp();
  unsigned count = 0;
  for (Operation *op = point; !definition || op->getPrevNode() != definition;) {
    if (!op->getPrevNode()) {
      if (op->getBlock() == tile.getParentBlock())
        break;
      op = op->getParentOp();
      continue;
    }
    op = op->getPrevNode();
    count += isa<pipe::MmaOp>(op);
    unfinished = std::min(
        unfinished, llvm::SaturatingAdd(count, counts.lookup_or(op, ended)));
    if (count >= unfinished)
      return ended;
  }
  if (isa_and_present<pipe::MmaOp>(definition))
    return count;

  // Going round a loop again can only count more.
  if (llvm::is_contained(path, tile))
    return ended;
  SmallVector<OpOperand *> sources;
  tile::forEachForwardedValue(definition ? definition
                                         : tile.getParentBlock()->getParentOp(),
                              [&](OpOperand &source, Value target) {
                                if (target == tile)
                                  sources.push_back(&source);
                              });
  path.push_back(tile);
  unsigned earlier = ended;
  for (OpOperand *source : sources)
    earlier = std::min(earlier, countSince(source->get(), source->getOwner(),
                                           unfinished - count, path));
  path.pop_back();
  return llvm::SaturatingAdd(count, earlier);
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

Value lowering::describeSlot(Emitter &b, uint64_t descriptor, Value ring,
                             Value address, Value slot) {
  constexpr int64_t addressMask = 0x3FFFF;
  Value field = arith::DivUIOp::create(
      b, arith::AndIOp::create(b, address, b.i32(addressMask)),
      b.i32(descriptorUnit));
  int64_t bytes = cast<pipe::RingType>(ring.getType()).getSlotBytes();
  return b.add(b.add(field, descriptor),
               b.mul(b.getBuffer(ring, slot), bytes / descriptorUnit));
}

namespace {

/// The low word of the descriptor of a slot's tile, for this warpgroup.
Value describe(Emitter &b, const Role &role, const WgmmaPlan::Operand &operand,
               Value ring, Value address, Value slot) {
  Value group = arith::DivUIOp::create(b, role.warp, b.i32(warpsPerGroup));
  Value groupOffset = b.i32(operand.groupByteOffsets.front());
  for (auto [index, bytes] :
       llvm::drop_begin(llvm::enumerate(operand.groupByteOffsets)))
    groupOffset = arith::SelectOp::create(b, b.equals(group, index),
                                          b.i32(bytes), groupOffset);
  return describeSlot(
      b, operand.descriptor, ring,
      b.add(LLVM::PtrToIntOp::create(b, b.getI32Type(), address), groupOffset),
      slot);
}

struct LowerMma : KernelPattern<pipe::MmaOp> {
  LowerMma(const TypeConverter &converter, MLIRContext *context,
           const Kernel &kernel, const PendingMmas &pending)
      : KernelPattern(converter, context, kernel), pending(pending) {}

  LogicalResult
  matchAndRewrite(pipe::MmaOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    RankedTensorType left = op.getATile(), right = op.getBTile();
    std::optional<WgmmaPlan> plan = tile::planMma(op.getType(), left, right);
    if (!plan)
      return op.emitOpError("has layouts that the tensor cores cannot take");

    Emitter b(op.getLoc(), rewriter);
    if (pending.followsWork(op))
      emitBlockEnd(b);
    const Role &role = kernel.getRole(op);
    SmallVector<Value> a;
    if (plan->aInRegisters) {
      a = b.packWords(adaptor.getA());
      touchRegisters(b, a);
    } else {
      a = {describe(b, role, plan->a, op.getA(), adaptor.getA().front(),
                    adaptor.getASlot().front())};
    }
    Value bDescriptor =
        describe(b, role, plan->b, op.getB(), adaptor.getB().front(),
                 adaptor.getBSlot().front());

    bool startsAtZero = matchPattern(op.getAcc(), m_AnyZeroFloat()) ||
                        matchPattern(op.getAcc(), m_Zero());
    WgmmaTypes types{left.getElementType(), right.getElementType(),
                     op.getAUnsigned(), op.getBUnsigned()};
    SmallVector<Value> acc = adaptor.getAcc();
    if (!startsAtZero)
      acc = pinRegisters(b, acc);
    NVVM::WgmmaFenceAlignedOp::create(b);
    for (ArrayRef rest = plan->instructions; !rest.empty();) {
      const WgmmaPlan::Instruction &first = rest.front();
      ArrayRef steps = rest.take_while([&](const WgmmaPlan::Instruction &step) {
        return step.firstRegister == first.firstRegister;
      });
      rest = rest.drop_front(steps.size());
      auto part = MutableArrayRef(acc).slice(first.firstRegister, plan->n / 2);
      llvm::copy(emitWgmmas(b, *plan, steps, types, a, bDescriptor,
                            startsAtZero && first.firstOfSum
                                ? ValueRange()
                                : ValueRange(part)),
                 part.begin());
    }
    NVVM::WgmmaGroupSyncAlignedOp::create(b);
    rewriter.replaceOpWithMultiple(op, {acc});
    return success();
  }

  const PendingMmas &pending;
};

struct LowerAwait : OpConversionPattern<pipe::AwaitOp> {
  LowerAwait(const TypeConverter &converter, MLIRContext *context,
             const PendingMmas &pending)
      : OpConversionPattern(converter, context), pending(pending) {}

  LogicalResult
  matchAndRewrite(pipe::AwaitOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    if (std::optional<unsigned> count = pending.get(op)) {
      if (pending.followsWork(op))
        emitBlockEnd(b);
      NVVM::WgmmaWaitGroupSyncOp::create(b, *count);
    }
    if (op.getHeld())
      touchRegisters(b, b.packWords(adaptor.getHeld()));
    if (op->use_empty())
      rewriter.eraseOp(op);
    else
      rewriter.replaceOpWithMultiple(op,
                                     {pinRegisters(b, adaptor.getSource())});
    return success();
  }

  const PendingMmas &pending;
};

} // namespace

void lowering::populateMmaPatterns(const TypeConverter &converter,
                                   RewritePatternSet &patterns,
                                   const Kernel &kernel,
                                   const PendingMmas &pending) {
  patterns.add<LowerMma>(converter, patterns.getContext(), kernel, pending);
  patterns.add<LowerAwait>(converter, patterns.getContext(), pending);
}
