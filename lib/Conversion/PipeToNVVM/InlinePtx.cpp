//===- InlinePtx.cpp - What the NVVM dialect lacks ------------------------===//

#include "InlinePtx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gpuc;

static Value emitAssembly(ImplicitLocOpBuilder &b, StringRef text,
                          TypeRange results, ValueRange operands,
                          StringRef constraints) {
  return LLVM::InlineAsmOp::create(
             b, results, operands, text, constraints, /*has_side_effects=*/true,
             /*is_align_stack=*/false, LLVM::TailCallKind::None,
             LLVM::AsmDialectAttr(), ArrayAttr())
      .getRes();
}

/// Emits `text`, which writes `count` f32 registers, $0 onwards. They start out
/// as `initial`, if that is given; `wide` are 64-bit inputs that follow them.
static SmallVector<Value> emitOnRegisters(ImplicitLocOpBuilder &b,
                                          StringRef text, int64_t count,
                                          ValueRange initial, ValueRange wide) {
  SmallVector<std::string> constraints(count, "=f");
  constraints.append(wide.size(), "l");
  for (size_t index = 0; index < initial.size(); ++index)
    constraints.push_back(std::to_string(index));
  SmallVector<Value> operands(wide);
  llvm::append_range(operands, initial);

  Type type = b.getF32Type();
  if (count > 1)
    type = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                            SmallVector<Type>(count, type));
  Value all =
      emitAssembly(b, text, type, operands, llvm::join(constraints, ","));
  if (count == 1)
    return {all};
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) -> Value {
    return LLVM::ExtractValueOp::create(b, all, index);
  });
}

SmallVector<Value> lowering::emitWgmma(ImplicitLocOpBuilder &b,
                                       const WgmmaPlan &plan, Type element,
                                       Value aDescriptor, Value bDescriptor,
                                       ValueRange acc) {
  int64_t count = plan.n / 2;
  auto registers = llvm::map_to_vector(llvm::seq(count), [](int64_t index) {
    return "$" + std::to_string(index);
  });
  // The immediates: add to the accumulator, scale A and B by 1, and transpose.
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} {{{3}}, ${4}, "
      "${5}, "
      "{6}, 1, 1, {7}, {8};",
      plan.n, plan.k, element.isBF16() ? "bf16" : "f16",
      llvm::join(registers, ", "), count, count + 1, int{!acc.empty()},
      int{plan.a.mnMajor}, int{plan.b.mnMajor});
  return emitOnRegisters(b, text, count, acc, {aDescriptor, bDescriptor});
}

SmallVector<Value> lowering::pinRegisters(ImplicitLocOpBuilder &b,
                                          ValueRange values) {
  return emitOnRegisters(b, "", std::ssize(values), values, {});
}

void lowering::emitBarrierWait(ImplicitLocOpBuilder &b, Value barrier,
                               Value parity, uint32_t limitMs) {
  std::string text = R"({
  .reg .pred done;
retry:
  mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;
  @!done bra retry;
})";
  if (limitMs != 0)
    text = R"({
  .reg .pred done, late;
  .reg .b64 now, deadline;
  mov.u64 deadline, %globaltimer;
  add.u64 deadline, deadline, )" +
           std::to_string(limitMs * uint64_t{1'000'000}) + R"(;
retry:
  mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;
  @done bra passed;
  mov.u64 now, %globaltimer;
  setp.gt.u64 late, now, deadline;
  @!late bra retry;
  trap;
passed:
})";
  emitAssembly(b, text, {}, {barrier, parity}, "r,r,~{memory}");
}

void lowering::emitElectedArrive(ImplicitLocOpBuilder &b, Value barrier) {
  emitAssembly(b, R"({
  .reg .pred elected;
  elect.sync _|elected, -1;
  @elected mbarrier.arrive.shared::cta.b64 _, [$0];
})",
               {}, barrier, "r,~{memory}");
}

void lowering::emitTensorMapPrefetch(ImplicitLocOpBuilder &b, Value map) {
  emitAssembly(b, "prefetch.tensormap [$0];", {}, map, "l");
}
