//===- Cooperation.cpp - Working with other CTAs --------------------------===//

#include "Cooperation.h"

#include "Channels.h"
#include "InlinePtx.h"

#include "llvm/Support/FormatVariadic.h"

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

static Value getClusterRank(Emitter &b) {
  return NVVM::ClusterId::create(b, b.getI32Type());
}

Value lowering::getPairMask(Emitter &b) {
  return arith::ConstantIntOp::create(b, b.getI16Type(), 0b11);
}

/// As an i32.
static Value mapToCta(Emitter &b, Value address, Value rank) {
  return LLVM::PtrToIntOp::create(
      b, b.getI32Type(),
      NVVM::MapaOp::create(b, getClusterPointerType(b), address, rank));
}

void lowering::onlyInEvenCta(Emitter &b, function_ref<void()> body) {
  b.when(b.equals(getClusterRank(b), 0), body);
}

Value lowering::inCta(Emitter &b, unsigned rank, Value address) {
  return LLVM::IntToPtrOp::create(b, address.getType(),
                                  mapToCta(b, address, b.i32(rank)));
}

void lowering::arriveForPair(Emitter &b, const Role &role, Value barrier,
                             int64_t bytes, bool publishes) {
  std::string text = llvm::formatv(
      "mbarrier.arrive{0}{1}.shared::cluster.b64 _, [$0]{2};",
      bytes ? ".expect_tx" : "", publishes ? ".release.cluster" : "",
      bytes ? ", " + std::to_string(bytes) : "");
  if (role.threads > 1)
    text =
        "{\n  .reg .pred elected;\n  elect.sync _|elected, -1;\n  @elected " +
        text + "\n}";
  emitAssembly(b, text, {}, barrier, "r,~{memory}");
}

Value lowering::inCluster(Emitter &b, Value address) {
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
  emitRemoteArrive(b, b.add(mapToCta(b, base, rank), offset), role.lane, size);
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
    Value box = b.advance(
        b.getSlotAddress(op.getRing(), adaptor.getRing(), adaptor.getSlot()),
        op.getOffset());
    Value barrier = Channels::getBarrierAddress(
        b, adaptor.getChannel(), adaptor.getSlot(), Barrier::Full);
    auto copy = [&](Value target, Value receivers) {
      NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
          b, target, adaptor.getMap(), adaptor.getCoordinates(), barrier,
          /*im2colOffsets=*/ValueRange(), receivers, /*l2CacheHint=*/Value(),
          NVVM::TMALoadMode::TILE, /*isCTAOnly=*/!receivers,
          NVVM::CTAGroupKindAttr(), /*predicate=*/Value());
    };
    Value size = getClusterSize(b), rank = getClusterRank(b);
    b.when(b.equals(size, 1), [&] { copy(box, Value()); });
    b.when(b.both(b.equals(size, 2), b.equals(rank, *issuer != 0)),
           [&] { copy(inCluster(b, box), getPairMask(b)); });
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
    inDriver(b, kernel.getRole(op), [&] {
      Value counter = LLVM::IntToPtrOp::create(
          b,
          b.getType<LLVM::LLVMPointerType>(
              static_cast<unsigned>(NVVM::NVVMMemorySpace::Global)),
          arith::IndexCastOp::create(b, b.getI64Type(), adaptor.getCounter())
              .getResult());
      Value number =
          LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, counter,
                                    b.i64(1), LLVM::AtomicOrdering::monotonic);
      LLVM::StoreOp::create(
          b, number,
          b.getSlotAddress(op.getRing(), adaptor.getRing(), adaptor.getSlot()));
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
    Value number = LLVM::LoadOp::create(
        b, b.getI64Type(),
        b.getSlotAddress(op.getRing(), adaptor.getRing(), adaptor.getSlot()));
    rewriter.replaceOpWithNewOp<arith::IndexCastOp>(op, op.getType(), number);
    return success();
  }
};

struct LowerCancel : KernelPattern<pipe::CancelOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::CancelOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Role &role = kernel.getRole(op);
    Value barrier = Channels::getBarrierAddress(
        b, adaptor.getChannel(), adaptor.getSlot(), Barrier::Full);
    auto ask = [&] {
      NVVM::ClusterLaunchControlTryCancelOp::create(
          b, /*multicast=*/kernel.isPaired,
          b.getSlotAddress(op.getRing(), adaptor.getRing(), adaptor.getSlot()),
          barrier);
    };
    inDriver(b, role, [&] {
      if (kernel.isPaired)
        return onlyInEvenCta(b, ask);
      if (role.threads > 1)
        NVVM::MBarrierExpectTxOp::create(b, barrier,
                                         b.i32(pipe::CancelOp::kAnswerBytes));
      ask();
    });
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerCancelled : KernelPattern<pipe::CancelledOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::CancelledOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    // LLVM would ask a refusal for its CTA too, which is undefined.
    Value cta = emitAssembly(
        b, R"({
  .reg .b64 low, high;
  .reg .b128 answer;
  .reg .pred any;
  ld.shared.v2.b64 {low, high}, [$1];
  mov.b128 answer, {low, high};
  clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 any, answer;
  mov.b32 $0, -1;
  @any clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 $0, answer;
})",
        b.getI32Type(),
        b.getSlotAddress(op.getRing(), adaptor.getRing(), adaptor.getSlot()),
        "=r,r,~{memory}");
    if (kernel.getRole(op).threads > 1)
      cta = b.makeUniform(cta);
    Value any =
        arith::CmpIOp::create(b, arith::CmpIPredicate::sge, cta, b.i32(0));
    rewriter.replaceOp(
        op, {any, kernel.isPaired ? b.add(cta, getClusterRank(b)) : cta});
    return success();
  }
};

} // namespace

void lowering::populateCooperationPatterns(const TypeConverter &converter,
                                           RewritePatternSet &patterns,
                                           const Kernel &kernel) {
  // It goes before the pattern for any copy.
  patterns.add<LowerMulticast>(converter, patterns.getContext(), /*benefit=*/2);
  patterns.add<LowerCancel, LowerCancelled, LowerClaim, LowerClaimed>(
      converter, patterns.getContext(), kernel);
}
