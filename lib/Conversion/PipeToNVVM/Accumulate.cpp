//===- Accumulate.cpp - MMAs as tcgen05.mma -------------------------------===//

#include "InlinePtx.h"
#include "Mma.h"
#include "TensorMemory.h"
#include "gpuc/Target/Tcgen05.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static StringRef getKind(Type operand) {
  if (operand.isInteger())
    return "i8";
  if (operand.isTF32())
    return "tf32";
  return operand.getIntOrFloatBitWidth() == 16 ? "f16" : "f8f6f4";
}

/// The number of a type within its kind.
static uint32_t encodeType(Type operand, bool isUnsigned) {
  if (operand.isInteger())
    return !isUnsigned;
  return operand.isTF32() ? 2 : isa<BFloat16Type, Float8E5M2Type>(operand);
}

static Type getElement(TypedValue<pipe::RingType> ring) {
  return ring.getType().getTile().getElementType();
}

static uint32_t describeInstruction(pipe::AccumulateOp op,
                                    const Tcgen05Plan &plan) {
  uint32_t sum = getElement(op.getAcc()).isInteger() ? 2 : 1;
  return sum << 4 | encodeType(getElement(op.getA()), op.getAUnsigned()) << 7 |
         encodeType(getElement(op.getB()), op.getBUnsigned()) << 10 |
         uint32_t{plan.a.mnMajor} << 15 | uint32_t{plan.b.mnMajor} << 16 |
         plan.n / 8 << 17 | plan.ctas * plan.m / 16 << 24;
}

/// All of `plan`, as one statement, so that LLVM hoists none of its addresses.
/// $0 to $2 are the accumulator and the operands, each an address in tensor
/// memory or the low word of a descriptor, and $3 is `keep`.
static std::string writeMmas(pipe::AccumulateOp op, const Tcgen05Plan &plan) {
  std::string text = "{\n  .reg .b32 low, d, t;\n  .reg .b64 a, b;\n";
  llvm::raw_string_ostream os(text);
  auto point = [&](char name, int input, const Tcgen05Plan::Operand &operand,
                   int64_t bytes) {
    os << llvm::formatv(
        "  add.s32 low, ${1}, {2};\n  mov.b64 {0}, {{low, {3}};\n", name, input,
        bytes / descriptorUnit, static_cast<int32_t>(operand.descriptor >> 32));
  };
  for (const Tcgen05Plan::Instruction &instruction : plan.instructions) {
    if (instruction.step == 0)
      os << "  add.s32 d, $0, " << instruction.accOffset << ";\n";
    if (plan.aInTensorMemory)
      os << "  add.s32 t, $1, " << instruction.aOffset << ";\n";
    else
      point('a', 1, plan.a, instruction.aOffset);
    point('b', 2, plan.b, instruction.bOffset);
    os << llvm::formatv(
        "  tcgen05.mma.cta_group::{4}.kind::{0} [d], {1}, b, {2}, {3};\n",
        getKind(getElement(op.getA())), plan.aInTensorMemory ? "[t]" : "a",
        describeInstruction(op, plan), instruction.step == 0 ? "$3" : "1",
        plan.ctas);
  }
  os << "}";
  return text;
}

namespace {
struct LowerAccumulate : KernelPattern<pipe::AccumulateOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::AccumulateOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op.getScales().empty())
      return failure();
    pipe::RingType left = op.getA().getType();
    std::optional<Tcgen05Plan> plan =
        planTcgen05(op.getAcc().getType().getLayout(), left.getLayout(),
                    op.getB().getType().getLayout(), left.getElementBits(),
                    kernel.isPaired ? 2 : 1);
    if (!plan)
      return op.emitOpError("has layouts that the tensor cores cannot take");

    Emitter b(op.getLoc(), rewriter);
    auto find = [&](TypedValue<pipe::RingType> ring, Value address, Value slot,
                    uint64_t descriptor) {
      if (ring.getType().isInTensorMemory())
        return b.getSlotAddress(ring, address, slot);
      return describeSlot(b, descriptor, ring,
                          LLVM::PtrToIntOp::create(b, b.getI32Type(), address),
                          slot);
    };
    emitAssembly(
        b, writeMmas(op, *plan), {},
        {b.getSlotAddress(op.getAcc(), adaptor.getAcc(), adaptor.getAccSlot()),
         find(op.getA(), adaptor.getA(), adaptor.getASlot(),
              plan->a.descriptor),
         find(op.getB(), adaptor.getB(), adaptor.getBSlot(),
              plan->b.descriptor),
         adaptor.getKeep()},
        "r,r,r,b,~{memory}");
    rewriter.eraseOp(op);
    return success();
  }
};
} // namespace

void lowering::populateAccumulatePatterns(const TypeConverter &converter,
                                          RewritePatternSet &patterns,
                                          const Kernel &kernel) {
  patterns.add<LowerAccumulate>(converter, patterns.getContext(), kernel);
}
