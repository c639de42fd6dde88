//===- Cooperation.cpp - Working with other CTAs --------------------------===//

#include "Cooperation.h"

#include "Channels.h"
#include "InlinePtx.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static Type getClusterPointerType(Emitter &b) {
  return b.getType<LLVM::LLVMPointerType>(
      static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
}

Value lowering::getClusterSize(Emitter &b) {
  return NVVM::ClusterDim::create(b, b.getI32Type());
}

/// An address in the CTA's own memory is one in the cluster's too.
static Value inCluster(Emitter &b, Value address) {
  return LLVM::IntToPtrOp::create(
      b, getClusterPointerType(b),
      LLVM::PtrToIntOp::create(b, b.getI32Type(), address).getResult());
}

void lowering::arriveInCluster(Emitter &b, const Role &role, Value base,
                               Value offset) {
  // Lane n serves CTA n. The mapping is the same for all slots, and so leaves
  // the loop.
  Value size = getClusterSize(b);
  Value rank = arith::AndIOp::create(b, role.lane, b.add(size, -1));
  Value remote = LLVM::PtrToIntOp::create(
      b, b.getI32Type(),
      NVVM::MapaOp::create(b, getClusterPointerType(b), base, rank));
  emitRemoteArrive(b, b.add(remote, offset), role.lane, size);
}

void lowering::syncCluster(Emitter &b) {
  NVVM::SyncWarpOp::create(b, b.i32(-1));
  NVVM::ClusterArriveRelaxedOp::create(b, /*aligned=*/UnitAttr());
  NVVM::ClusterWaitOp::create(b, /*aligned=*/UnitAttr());
}

void lowering::drainMulticastChannels(tile::LaunchOp launch) {
  for (auto role : launch.getOps<pipe::RoleOp>()) {
    SetVector<pipe::ChannelOp> channels;
    role.walk([&](pipe::CopyInOp copy) {
      if (copy->hasAttr(pipe::kMulticastAttr))
        channels.insert(copy.getChannel().getDefiningOp<pipe::ChannelOp>());
    });
    auto b = OpBuilder::atBlockEnd(role.getBody());
    for (pipe::ChannelOp channel : channels)
      for (unsigned slot = 0; slot < channel.getDepth(); ++slot)
        pipe::AcquireOp::create(b, channel.getLoc(), channel);
  }
}

namespace {

struct LowerMulticast : OpConversionPattern<pipe::CopyInOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(pipe::CopyInOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    std::optional<unsigned> issuer = pipe::getMark(op, pipe::kMulticastAttr);
    if (!issuer)
      return failure();
    Emitter b(op.getLoc(), rewriter);
    Value box =
        b.advance(b.getSlotAddress(op.getRing().getType(), adaptor.getRing(),
                                   adaptor.getSlot()),
                  op.getOffset());
    Value barrier = Channels::getBarrierAddress(
        b, adaptor.getChannel(), adaptor.getSlot(), Channels::Barrier::Full);
    auto copy = [&](Value target, Value receivers) {
      NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
          b, target, adaptor.getMap(), adaptor.getCoordinates(), barrier,
          /*im2colOffsets=*/ValueRange(), receivers, /*l2CacheHint=*/Value(),
          NVVM::TMALoadMode::TILE, /*isCTAOnly=*/!receivers,
          NVVM::CTAGroupKindAttr(), /*predicate=*/Value());
    };
    Value size = getClusterSize(b),
          rank = NVVM::ClusterId::create(b, b.getI32Type());
    b.when(b.equals(size, 1), [&] { copy(box, Value()); });
    b.when(b.both(b.equals(size, 2), b.equals(rank, *issuer != 0)), [&] {
      copy(inCluster(b, box),
           arith::ConstantIntOp::create(b, b.getI16Type(), 0b11));
    });
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerClaim : KernelPattern<pipe::ClaimOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::ClaimOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Role &role = kernel.getRole(op);
    Value draws = role.threads == 1 ? b.boolean(true)
                                    : b.equals(b.add(role.warp, role.lane), 0);
    b.when(draws, [&] {
      Value counter = LLVM::IntToPtrOp::create(
          b,
          b.getType<LLVM::LLVMPointerType>(
              static_cast<unsigned>(NVVM::NVVMMemorySpace::Global)),
          arith::IndexCastOp::create(b, b.getI64Type(), adaptor.getCounter())
              .getResult());
      Value number =
          LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, counter,
                                    b.i64(1), LLVM::AtomicOrdering::monotonic);
      LLVM::StoreOp::create(b, number,
                            b.getSlotAddress(op.getRing().getType(),
                                             adaptor.getRing(),
                                             adaptor.getSlot()));
    });
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerClaimed : KernelPattern<pipe::ClaimedOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::ClaimedOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    Value number = LLVM::LoadOp::create(b, b.getI64Type(),
                                        b.getSlotAddress(op.getRing().getType(),
                                                         adaptor.getRing(),
                                                         adaptor.getSlot()));
    rewriter.replaceOpWithNewOp<arith::IndexCastOp>(op, op.getType(), number);
    return success();
  }
};

} // namespace

void lowering::populateCooperationPatterns(const TypeConverter &converter,
                                           RewritePatternSet &patterns,
                                           const Kernel &kernel) {
  // It goes before the pattern for any copy.
  patterns.add<LowerMulticast>(converter, patterns.getContext(), /*benefit=*/2);
  patterns.add<LowerClaim, LowerClaimed>(converter, patterns.getContext(),
                                         kernel);
}
