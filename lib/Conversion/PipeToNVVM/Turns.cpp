//===- Turns.cpp - Warpgroups that take turns -----------------------------===//
//
// Each warpgroup has a named barrier for each turn. It blocks there, and the
// warpgroup before it only arrives.
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"
#include "gpuc/Target/Registers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// A CTA has 16 named barriers. The lower ones are the roles' own.
static constexpr unsigned firstBarrier = 8, maxGroups = 4;

namespace {

template <typename Op>
struct LowerTurn : KernelPattern<Op> {
  using KernelPattern<Op>::KernelPattern;

  LogicalResult
  matchAndRewrite(Op op, typename Op::Adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    unsigned warps = op->template getParentOfType<pipe::RoleOp>().getAllWarps(),
             groups = warps / warpsPerGroup;
    if (warps % warpsPerGroup != 0 || groups < 2 || groups > maxGroups)
      return op.emitOpError("must be in a role of two to four warpgroups");

    Emitter b(op.getLoc(), rewriter);
    Value group = this->kernel.getRole(op).warpgroup,
          threads = b.i32(int64_t{2} * threadsPerGroup);
    unsigned first = firstBarrier + op.getTurn() * maxGroups;
    if constexpr (std::is_same_v<Op, pipe::TakeTurnOp>) {
      NVVM::BarrierOp::create(b, TypeRange(), b.add(group, first), threads,
                              NVVM::BarrierReductionAttr(), Value());
    } else {
      Value next = arith::RemUIOp::create(b, b.add(group, 1), b.i32(groups));
      // NVVM's op for this has no translation to LLVM.
      LLVM::CallIntrinsicOp::create(
          b, b.getStringAttr("llvm.nvvm.barrier.cta.arrive.aligned.count"),
          ValueRange{b.add(next, first), threads});
    }
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerWarpgroup : KernelPattern<pipe::WarpgroupOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::WarpgroupOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOp(op, kernel.getRole(op).warpgroup);
    return success();
  }
};

} // namespace

void lowering::populateTurnPatterns(const TypeConverter &converter,
                                    RewritePatternSet &patterns,
                                    const Kernel &kernel) {
  patterns.add<LowerTurn<pipe::TakeTurnOp>, LowerTurn<pipe::PassTurnOp>,
               LowerWarpgroup>(converter, patterns.getContext(), kernel);
}
