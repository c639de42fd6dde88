//===- TensorCopies.cpp - Copies by TMA -----------------------------------===//

#include "Arrays.h"
#include "Channels.h"
#include "Cooperation.h"
#include "gpuc/Dialect/Pipe/Copies.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

template <typename Op>
static Value getBoxAddress(Emitter &b, Op op, typename Op::Adaptor adaptor) {
  return b.advance(
      b.getSlotAddress(op.getRing(), adaptor.getRing(), adaptor.getSlot()),
      op.getOffset());
}

/// The tensor map has the type, and with it the sign.
static std::optional<NVVM::TMAReduxKind> getReduction(tile::AtomicKind kind) {
  switch (kind) {
    using enum tile::AtomicKind;
  case Add:
    return NVVM::TMAReduxKind::ADD;
  case MinSI:
    return NVVM::TMAReduxKind::MIN;
  case MaxSI:
    return NVVM::TMAReduxKind::MAX;
  default:
    return std::nullopt;
  }
}

namespace {

struct LowerCopyIn : KernelPattern<pipe::CopyInOp> {
  LowerCopyIn(const TypeConverter &converter, MLIRContext *context,
              const Kernel &kernel, const Channels &channels)
      : KernelPattern(converter, context, kernel), channels(channels) {}

  const Channels &channels;

  LogicalResult
  matchAndRewrite(pipe::CopyInOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Role &role = kernel.getRole(op);
    inDriver(b, role, [&] {
      Value barrier = channels.getCopyBarrier(
          b, op.getChannel(), adaptor.getChannel(), adaptor.getSlot());
      bool isJoint = channels.isJoint(op.getChannel(), Barrier::Full);
      Value box = getBoxAddress(b, op, adaptor);
      // A role of one thread announces all its bytes as it commits.
      if (role.threads > 1)
        NVVM::MBarrierExpectTxOp::create(b, barrier, b.i32(op.getBytes()));
      NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
          b, isJoint ? inCluster(b, box) : box, adaptor.getMap(),
          adaptor.getCoordinates(), barrier,
          /*im2colOffsets=*/ValueRange(), /*multicastMask=*/Value(),
          /*l2CacheHint=*/Value(), NVVM::TMALoadMode::TILE,
          /*isCTAOnly=*/!isJoint,
          isJoint ? b.getAttr<NVVM::CTAGroupKindAttr>(getCtaGroup(true))
                  : nullptr,
          /*predicate=*/Value());
    });
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerCopyOut : KernelPattern<pipe::CopyOutOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::CopyOutOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    std::optional<NVVM::TMAReduxKind> reduction;
    if (std::optional<tile::AtomicKind> kind = op.getReduction()) {
      reduction = getReduction(*kind);
      if (!reduction)
        return op.emitOpError("has a reduction that the copy engine lacks");
    }
    Emitter b(op.getLoc(), rewriter);
    inDriver(b, kernel.getRole(op), [&] {
      if (op->hasAttr(pipe::kAfterReadsAttr))
        NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async_global,
                                   NVVM::SharedSpaceAttr());
      Value box = getBoxAddress(b, op, adaptor);
      if (reduction)
        NVVM::CpAsyncBulkTensorReduceOp::create(
            b, adaptor.getMap(), box, *reduction, NVVM::TMAStoreMode::TILE,
            adaptor.getCoordinates(), /*l2CacheHint=*/Value());
      else
        NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
            b, adaptor.getMap(), box, adaptor.getCoordinates(),
            /*l2CacheHint=*/Value(), NVVM::TMAStoreMode::TILE,
            /*predicate=*/Value());
    });
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerAwaitCopies : KernelPattern<pipe::AwaitCopiesOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::AwaitCopiesOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    inDriver(b, kernel.getRole(op), [&] {
      NVVM::CpAsyncBulkCommitGroupOp::create(b);
      NVVM::CpAsyncBulkWaitGroupOp::create(
          b, 0, op.getWritten() ? UnitAttr() : b.getUnitAttr());
    });
    rewriter.eraseOp(op);
    return success();
  }
};

} // namespace

void lowering::populateTensorCopyPatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns,
                                          const Kernel &kernel,
                                          const Channels &channels) {
  patterns.add<LowerCopyIn>(converter, patterns.getContext(), kernel, channels);
  patterns.add<LowerCopyOut, LowerAwaitCopies>(converter, patterns.getContext(),
                                               kernel);
}
