//===- InlinePtx.cpp - What the NVVM dialect lacks ------------------------===//

#include "InlinePtx.h"

#include "gpuc/Conversion/InlineText.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gpuc;
using lowering::emitAssembly;

Value lowering::emitAssembly(ImplicitLocOpBuilder &b, StringRef text,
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

static StringRef getWgmmaName(Type type, bool isUnsigned) {
  if (type.isInteger())
    return isUnsigned ? "u8" : "s8";
  if (type.getIntOrFloatBitWidth() == 8)
    return isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3";
  if (type.isTF32())
    return "tf32";
  return type.isBF16() ? "bf16" : "f16";
}

SmallVector<Value> lowering::emitWgmmas(ImplicitLocOpBuilder &b,
                                        const WgmmaPlan &plan,
                                        ArrayRef<WgmmaPlan::Instruction> steps,
                                        const WgmmaTypes &types, ValueRange a,
                                        Value bDescriptor, ValueRange acc) {
  // Float forms take factors for A and B, and 16-bit forms also transpositions.
  bool isInteger = types.a.isInteger();
  std::string immediates = isInteger ? "" : ", 1, 1";
  if (types.a.getIntOrFloatBitWidth() == 16) {
    if (!plan.aInRegisters)
      immediates += plan.a.mnMajor ? ", 1" : ", 0";
    immediates += plan.b.mnMajor ? ", 1" : ", 0";
  }

  int64_t count = plan.n / 2;
  std::string text = "{\n  .reg .b32 low, ahigh, bhigh;\n  .reg .b64 a, b;\n";
  llvm::raw_string_ostream os(text);
  // The top bit of a low word is zero. As ptxas cannot tell, it sets the high
  // word once, and not again for each step.
  auto setHigh = [&](char name, int64_t input,
                     const WgmmaPlan::Operand &operand) {
    os << llvm::formatv(
        "  shr.u32 {0}high, ${1}, 31;\n  add.s32 {0}high, {0}high, {2};\n",
        name, input, static_cast<int32_t>(operand.descriptor >> 32));
  };
  // The address is a descriptor's low bits, and cannot overflow into the rest.
  auto point = [&](char name, int64_t input, int64_t byteOffset) {
    os << llvm::formatv(
        "  add.s32 low, ${1}, {2};\n  mov.b64 {0}, {{low, {0}high};\n", name,
        input, byteOffset / descriptorUnit);
  };
  if (!plan.aInRegisters)
    setHigh('a', count + 1, plan.a);
  setHigh('b', count, plan.b);
  for (const WgmmaPlan::Instruction &step : steps) {
    std::string left = "a";
    if (plan.aInRegisters)
      left = "{" +
             listOperands(count + 1 + step.aFirstRegister * 8 / plan.k, 4) +
             "}";
    else
      point('a', count + 1, step.aByteOffset);
    point('b', count, step.bByteOffset);
    os << llvm::formatv(
        "  wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {{{5}}, {6}, "
        "b, {7}{8};\n",
        plan.n, plan.k, isInteger ? "s32" : "f32",
        getWgmmaName(types.a, types.aUnsigned),
        getWgmmaName(types.b, types.bUnsigned), listOperands(0, count), left,
        int{!acc.empty() || &step != steps.begin()}, immediates);
  }
  os << "}";
  SmallVector<Value> inputs = {bDescriptor};
  llvm::append_range(inputs, a);
  Type type = isInteger ? Type(b.getI32Type()) : b.getF32Type();
  return emitOnRegisters(b, text, type, count, acc, inputs);
}

void lowering::emitBlockEnd(ImplicitLocOpBuilder &b) {
  // ptxas cannot rule out an empty grid, nor drop a loop that sleeps.
  emitAssembly(b, R"({
  .reg .b32 rows;
  .reg .pred always;
  mov.u32 rows, %nctaid.y;
  setp.ne.u32 always, rows, 0;
again:
  @always bra.uni done;
  nanosleep.u32 1;
  bra.uni again;
done:
})",
               {}, {}, "");
}

void lowering::touchRegisters(ImplicitLocOpBuilder &b, ValueRange values) {
  emitOnRegisters(b, "", {}, 0, {}, values);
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
                               Value parity, uint32_t limitMs, bool inCluster) {
  std::string test = llvm::formatv(
      "mbarrier.try_wait.parity{0}.shared::cta.b64 done, [$0], $1;",
      inCluster ? ".acquire.cluster" : "");
  std::string text = R"({
  .reg .pred done;
retry:
  )" + test + R"(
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
  )" + test +
           R"(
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

void lowering::emitRemoteArrive(ImplicitLocOpBuilder &b, Value barrier,
                                Value lane, Value count) {
  emitAssembly(b, R"({
  .reg .pred chosen;
  setp.lt.u32 chosen, $1, $2;
  @chosen mbarrier.arrive.shared::cluster.b64 _, [$0];
})",
               {}, {barrier, lane, count}, "r,r,r,~{memory}");
}

void lowering::emitTensorMapPrefetch(ImplicitLocOpBuilder &b, Value map) {
  emitAssembly(b, "prefetch.tensormap [$0];", {}, map, "l");
}

void lowering::emitGridHandover(ImplicitLocOpBuilder &b) {
  emitAssembly(b, "griddepcontrol.wait;", {}, {}, "~{memory}");
  emitAssembly(b, "griddepcontrol.launch_dependents;", {}, {}, "");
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
