//===- Accumulate.cpp - MMAs as tcgen05.mma -------------------------------===//

#include "InlinePtx.h"
#include "Mma.h"
#include "TensorMemory.h"
#include "gpuc/Target/BlockScales.h"
#include "gpuc/Target/Tcgen05.h"
#include "gpuc/Target/TensorMemory.h"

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

namespace {
/// The block scales of an MMA. They go from shared memory to a *staging* tile
/// in tensor memory, those of the left operand first.
struct Scaling {
  /// None if no instruction takes the scales of `op`.
  static std::optional<Scaling> match(pipe::AccumulateOp op,
                                      const Tcgen05Plan &plan);

  StringRef getKind() const {
    return perStep == 1   ? "mxf8f6f4.block_scale.scale_vec::1X"
           : perStep == 2 ? "mxf4.block_scale.scale_vec::2X"
                          : "mxf4nvf4.block_scale.scale_vec::4X";
  }
  /// Within the staging tile, for the left operand (0) or the right one (1).
  int64_t getColumn(unsigned side, int64_t row, int64_t index) const {
    return side * countScaleColumns(layouts[0]) +
           getScaleColumn(layouts[side], row, index);
  }

  /// With K last.
  std::array<Layout, 2> layouts;
  /// The scales of a row that one instruction reads.
  int64_t perStep = 1;
  bool arePowers = true;
};
} // namespace

std::optional<Scaling> Scaling::match(pipe::AccumulateOp op,
                                      const Tcgen05Plan &plan) {
  auto rings = llvm::map_to_vector(op.getScales().getTypes(),
                                   llvm::CastTo<pipe::RingType>);
  RankedTensorType a = op.getA().getType().getTile(),
                   scales = rings[0].getTile();
  if (scales.getRank() != 2 || plan.aInTensorMemory)
    return std::nullopt;
  Coordinates sum = op.getAcc().getType().getLayout().inputSizes();
  int64_t perStep = plan.k * scales.getDimSize(1) / a.getDimSize(1),
          count = op.getB().getType().getLayout().size(Input::dim(0)) / plan.k *
                  perStep;
  bool arePowers = isa<Float8E8M0FNUType>(scales.getElementType());
  if (a.getElementType().isInteger()
          ? perStep != 4 && (perStep != 2 || !arePowers)
          : perStep != 1 || !arePowers)
    return std::nullopt;
  Scaling scaling{{scaleLayout(sum[0], count), scaleLayout(sum[1], count)},
                  perStep,
                  arePowers};
  auto &[left, right] = scaling.layouts;
  if (rings[0].getLayout() != left ||
      rings[1].getLayout() != right.permuteInputs({1, 0}) ||
      rings[2].getSlotBytes() <
          (countScaleColumns(left) + countScaleColumns(right)) *
              tensorColumnBytes)
    return std::nullopt;
  return scaling;
}

/// Bytes that hold two e2m1s have the number of signed ones.
static uint32_t describeInstruction(pipe::AccumulateOp op,
                                    const Tcgen05Plan &plan,
                                    const std::optional<Scaling> &scaling,
                                    int64_t step) {
  uint32_t sum = getElement(op.getAcc()).isInteger() ? 2 : 1, own = sum << 4;
  if (scaling) {
    uint32_t byte = step / plan.k * scaling->perStep % scalesPerCell;
    own = byte << 4 | uint32_t{scaling->arePowers} << 23 | byte << 29;
  }
  return own | encodeType(getElement(op.getA()), op.getAUnsigned()) << 7 |
         encodeType(getElement(op.getB()), op.getBUnsigned()) << 10 |
         uint32_t{plan.a.mnMajor} << 15 | uint32_t{plan.b.mnMajor} << 16 |
         plan.n / 8 << 17 | plan.ctas * plan.m / 16 << 24;
}

/// The tensor cores run these copies in order with the MMAs around them, so one
/// staging tile serves all, and nothing waits.
static void writeScaleCopies(llvm::raw_ostream &os, const Scaling &scaling,
                             unsigned ctas) {
  for (auto [side, layout] : llvm::enumerate(scaling.layouts)) {
    os << llvm::formatv(
        "  add.s32 high, zero, {1};\n  mov.b64 b, {{${0}, high};\n", 4 + side,
        scaleDescriptor >> 32);
    Coordinates sizes = layout.inputSizes();
    for (int64_t index = 0; index < sizes[1]; index += scalesPerCell) {
      for (int64_t row = 0; row < sizes[0]; row += scaleGroupRows) {
        int64_t offset =
            layout.apply({{Input::dim(0), row}, {Input::dim(1), index}})
                ->front();
        os << llvm::formatv(
            "  add.s64 a, b, {0};\n  add.s32 t, $6, {1};\n"
            "  tcgen05.cp.cta_group::{2}.32x128b.warpx4 [t], a;\n",
            offset / descriptorUnit, scaling.getColumn(side, row, index), ctas);
      }
    }
  }
}

/// All of `plan`, as one statement, so that LLVM hoists none of its addresses.
/// $0 to $2 are the accumulator and the operands, each an address in tensor
/// memory or the low word of a descriptor, and $3 is `keep`. With scales, $4 to
/// $6 are those of both operands and their staging tile.
static std::string writeMmas(pipe::AccumulateOp op, const Tcgen05Plan &plan,
                             const std::optional<Scaling> &scaling) {
  std::string text =
      "{\n  .reg .b32 zero, high, d, t, u;\n  .reg .b64 a, b, a0, b0;\n";
  llvm::raw_string_ostream os(text);
  // The top bit of a low word is zero, but ptxas cannot tell. It would make a
  // constant high word or accumulator address anew for each instruction.
  os << "  shr.u32 zero, $2, 31;\n";
  auto describe = [&](char name, int input,
                      const Tcgen05Plan::Operand &operand) {
    os << llvm::formatv(
        "  add.s32 high, zero, {2};\n  mov.b64 {0}0, {{${1}, high};\n", name,
        input, static_cast<int32_t>(operand.descriptor >> 32));
  };
  auto point = [&](char name, int64_t bytes) {
    os << llvm::formatv("  add.s64 {0}, {0}0, {1};\n", name,
                        bytes / descriptorUnit);
  };
  if (!plan.aInTensorMemory)
    describe('a', 1, plan.a);
  describe('b', 2, plan.b);
  if (scaling)
    writeScaleCopies(os, *scaling, plan.ctas);
  for (const Tcgen05Plan::Instruction &instruction : plan.instructions) {
    if (instruction.step == 0)
      os << "  add.s32 d, $0, " << instruction.accOffset
         << ";\n  add.s32 d, d, zero;\n";
    if (plan.aInTensorMemory)
      os << "  add.s32 t, $1, " << instruction.aOffset << ";\n";
    else
      point('a', instruction.aOffset);
    point('b', instruction.bOffset);
    if (scaling) {
      int64_t index = instruction.step / plan.k * scaling->perStep;
      os << llvm::formatv("  add.s32 t, $6, {0};\n  add.s32 u, $6, {1};\n",
                          scaling->getColumn(0, instruction.row, index),
                          scaling->getColumn(1, instruction.column, index));
    }
    os << llvm::formatv(
        "  tcgen05.mma.cta_group::{4}.kind::{0} [d], {1}, b, {2}, {5}{3};\n",
        scaling ? scaling->getKind() : getKind(getElement(op.getA())),
        plan.aInTensorMemory ? "[t]" : "a",
        describeInstruction(op, plan, scaling, instruction.step),
        instruction.step == 0 ? "$3" : "1", plan.ctas,
        scaling ? "[t], [u], " : "");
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
    pipe::RingType left = op.getA().getType();
    std::optional<Tcgen05Plan> plan =
        planTcgen05(op.getAcc().getType().getLayout(), left.getLayout(),
                    op.getB().getType().getLayout(), left.getElementBits(),
                    kernel.isPaired ? 2 : 1);
    std::optional<Scaling> scaling;
    if (plan && !op.getScales().empty())
      scaling = Scaling::match(op, *plan);
    if (!plan || (!scaling && !op.getScales().empty()))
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
    SmallVector<Value> inputs = {
        b.getSlotAddress(op.getAcc(), adaptor.getAcc(), adaptor.getAccSlot()),
        find(op.getA(), adaptor.getA(), adaptor.getASlot(), plan->a.descriptor),
        find(op.getB(), adaptor.getB(), adaptor.getBSlot(), plan->b.descriptor),
        adaptor.getKeep()};
    for (auto [ring, address, slot] : llvm::zip(
             op.getScales(), adaptor.getScales(), adaptor.getScaleSlots()))
      inputs.push_back(find(cast<TypedValue<pipe::RingType>>(ring), address,
                            slot, scaleDescriptor));
    emitAssembly(b, writeMmas(op, *plan, scaling), {}, inputs,
                 scaling ? "r,r,r,b,r,r,r,~{memory}" : "r,r,r,b,~{memory}");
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
