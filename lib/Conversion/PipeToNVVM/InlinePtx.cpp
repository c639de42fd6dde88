//===- InlinePtx.cpp - What the NVVM dialect lacks ------------------------===//

#include "InlinePtx.h"

#include "gpuc/Conversion/InlineText.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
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

static std::string getConstraint(Type type) {
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return "b";
  case 16:
    return "h";
  case 32:
    return type.isF32() ? "f" : "r";
  default:
    return "l";
  }
}

/// Emits `text`, which writes `count` registers of `type`, $0 onwards. They
/// start out as `initial`, if that is given; `inputs` follow them.
static SmallVector<Value> emitOnRegisters(ImplicitLocOpBuilder &b,
                                          StringRef text, Type type,
                                          int64_t count, ValueRange initial,
                                          ValueRange inputs,
                                          bool touchesMemory = false) {
  SmallVector<std::string> constraints;
  for (int64_t index = 0; index < count; ++index)
    constraints.push_back("=" + getConstraint(type));
  for (Type input : inputs.getTypes())
    constraints.push_back(getConstraint(input));
  for (size_t index = 0; index < initial.size(); ++index)
    constraints.push_back(std::to_string(index));
  if (touchesMemory)
    constraints.push_back("~{memory}");
  SmallVector<Value> operands(inputs);
  llvm::append_range(operands, initial);

  SmallVector<Type> results(count, type);
  if (count > 1)
    results = {LLVM::LLVMStructType::getLiteral(b.getContext(), results)};
  Value all =
      emitAssembly(b, text, results, operands, llvm::join(constraints, ","));
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) -> Value {
    return count == 1 ? all : LLVM::ExtractValueOp::create(b, all, index);
  });
}

/// `count` operands from $`first`, separated by commas.
static std::string listOperands(int64_t first, int64_t count) {
  return llvm::join(llvm::map_range(llvm::seq(first, first + count),
                                    [](int64_t index) {
                                      return "$" + std::to_string(index);
                                    }),
                    ", ");
}

SmallVector<Value> lowering::emitWgmma(ImplicitLocOpBuilder &b,
                                       const WgmmaPlan &plan,
                                       const WgmmaTypes &types,
                                       Value aDescriptor, Value bDescriptor,
                                       ValueRange acc) {
  // Float forms take factors for A and B, and 16-bit forms also transpositions.
  std::string suffix, immediates;
  if (types.element.isInteger()) {
    suffix = llvm::formatv("s32.{0}8.{1}8", types.aUnsigned ? "u" : "s",
                           types.bUnsigned ? "u" : "s");
  } else if (types.element.isTF32()) {
    suffix = "f32.tf32.tf32";
    immediates = ", 1, 1";
  } else {
    suffix = types.element.isBF16() ? "f32.bf16.bf16" : "f32.f16.f16";
    immediates = llvm::formatv(", 1, 1, {0}, {1}", int{plan.a.mnMajor},
                               int{plan.b.mnMajor});
  }
  int64_t count = plan.n / 2;
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} {{{3}}, {4}, {5}{6};",
      plan.n, plan.k, suffix, listOperands(0, count), listOperands(count, 2),
      int{!acc.empty()}, immediates);
  Type type = types.element.isInteger() ? Type(b.getI32Type()) : b.getF32Type();
  return emitOnRegisters(b, text, type, count, acc, {aDescriptor, bDescriptor});
}

SmallVector<Value> lowering::pinRegisters(ImplicitLocOpBuilder &b,
                                          ValueRange values) {
  return emitOnRegisters(b, "", values.front().getType(), std::ssize(values),
                         values, {});
}

/// The type of a load or store of `bytes`, and its data operand, from $`first`.
static std::pair<std::string, std::string> describeData(unsigned bytes,
                                                        int64_t first) {
  if (bytes <= 4)
    return {"b" + std::to_string(8 * bytes), listOperands(first, 1)};
  return {"v" + std::to_string(bytes / 4) + ".b32",
          "{" + listOperands(first, bytes / 4) + "}"};
}

SmallVector<Value> lowering::emitGuardedLoad(ImplicitLocOpBuilder &b,
                                             Value address, Value guard,
                                             ValueRange words, unsigned bytes,
                                             bool isInvariant) {
  auto [type, data] = describeData(bytes, 0);
  int64_t count = std::ssize(words);
  std::string text =
      llvm::formatv("@${0} ld.global{1}.{2} {3}, [${4}];", count,
                    isInvariant ? ".nc" : "", type, data, count + 1);
  return emitOnRegisters(b, text, words.front().getType(), count, words,
                         {guard, address}, !isInvariant);
}

void lowering::emitGuardedStore(ImplicitLocOpBuilder &b, Value address,
                                Value guard, ValueRange words, unsigned bytes,
                                bool mayCollide) {
  auto [type, data] = describeData(bytes, 2);
  SmallVector<Value> inputs = {guard, address};
  llvm::append_range(inputs, words);
  emitOnRegisters(
      b,
      (mayCollide ? "@$0 st.relaxed.gpu.global." : "@$0 st.global.") + type +
          " [$1], " + data + ";",
      {}, 0, {}, inputs, /*touchesMemory=*/true);
}

Value lowering::emitGuardedAtomic(ImplicitLocOpBuilder &b, StringRef scope,
                                  StringRef suffix, Value address, Value guard,
                                  ValueRange operands, bool returnsOld) {
  SmallVector<Value> inputs = {guard, address};
  llvm::append_range(inputs, operands);
  Type type = operands.front().getType();
  int64_t count = returnsOld;
  SmallVector<Value> zeros(count, arith::ConstantIntOp::create(b, type, 0));
  std::string text = llvm::formatv(
      "@${0} {1}.relaxed.{2}.global.{3} {4}[${5}], {6};", count,
      returnsOld ? "atom" : "red", scope, suffix, returnsOld ? "$0, " : "",
      count + 1, listOperands(count + 2, std::ssize(operands)));
  SmallVector<Value> old = emitOnRegisters(b, text, type, count, zeros, inputs,
                                           /*touchesMemory=*/true);
  return returnsOld ? old.front() : Value();
}

void lowering::emitFence(ImplicitLocOpBuilder &b, StringRef scope) {
  emitAssembly(b, ("fence.acq_rel." + scope + ";").str(), {}, {}, "~{memory}");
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

SmallVector<Value> lowering::emitPureText(ImplicitLocOpBuilder &b,
                                          StringRef text, TypeRange results,
                                          ValueRange operands) {
  SmallVector<std::string> constraints;
  for (auto [prefix, types] :
       {std::pair("=", results), std::pair("", TypeRange(operands))})
    for (Type type : types)
      constraints.push_back(std::string(prefix) + (type.isInteger(16)   ? "h"
                                                   : type.isInteger(32) ? "r"
                                                                        : "l"));
  Type type = results.size() == 1
                  ? results.front()
                  : LLVM::LLVMStructType::getLiteral(b.getContext(),
                                                     llvm::to_vector(results));
  // The braces keep the text's labels and registers to each copy of it.
  Value all = LLVM::InlineAsmOp::create(
                  b, type, operands,
                  ("{ " + kInlineTextMark + "\n\t" + text + "\n\t}").str(),
                  llvm::join(constraints, ","), /*has_side_effects=*/false,
                  /*is_align_stack=*/false, LLVM::TailCallKind::None,
                  LLVM::AsmDialectAttr(), ArrayAttr())
                  .getRes();
  if (results.size() == 1)
    return {all};
  return llvm::map_to_vector(
      llvm::seq(std::ssize(results)), [&](int64_t index) -> Value {
        return LLVM::ExtractValueOp::create(b, all, index);
      });
}
