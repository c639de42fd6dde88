//===- Operation.cpp - What the model knows of a form ---------------------===//

#include "Profile/Operation.h"

#include "Program.h"
#include "Type.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/StringExtras.h"

namespace gpuc::emulator {

using Kind = Operation::Kind;
using Role = RegisterUse::Role;

llvm::StringRef getName(Unit unit) {
  constexpr std::array<const char *, kNumUnits> kNames = {
      "issue",         "fma",    "alu",    "sfu",         "fp64",
      "tensor_memory", "tensor", "shared", "global_load", "global_store"};
  return kNames[static_cast<unsigned>(unit)];
}

namespace {

/// An opcode with its qualifiers.
class Form {
public:
  explicit Form(llvm::StringRef text) : text(text) {
    text.split(words, '.');
    for (llvm::StringRef &word : llvm::drop_begin(words)) {
      word = word.split("::").first;
      if (std::optional<Type> type = parseType(word))
        types.push_back(*type);
    }
  }

  bool is(std::initializer_list<llvm::StringRef> opcodes) const {
    return llvm::is_contained(opcodes, words.front());
  }
  bool has(llvm::StringRef qualifier) const {
    return llvm::is_contained(llvm::drop_begin(words), qualifier);
  }
  bool isPaired() const { return text.contains("cta_group::2"); }
  /// The type qualifiers in order; `.b32` beyond the last.
  Type getType(unsigned index = 0) const {
    return index < types.size() ? types[index] : Type::B32;
  }
  /// M, N and K of an MMA.
  std::array<unsigned, 3> getShape() const {
    for (llvm::StringRef word : words) {
      std::array<unsigned, 3> shape = {};
      if (llvm::all_of(llvm::zip_equal(std::array{"m", "n", "k"}, shape),
                       [&](auto axis) {
                         return word.consume_front(std::get<0>(axis)) &&
                                !word.consumeInteger(10, std::get<1>(axis));
                       }))
        return shape;
    }
    return {};
  }

private:
  llvm::StringRef text;
  llvm::SmallVector<llvm::StringRef, 8> words;
  llvm::SmallVector<Type, 4> types;
};

} // namespace

static constexpr Operation kFolded = {.kind = Kind::Folded};

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// `count` dependent instructions on a pipe that takes a warp in `cycles`.
static Operation chain(Unit unit, unsigned cycles, unsigned latency,
                       unsigned count) {
  return {.unit = unit,
          .slots = static_cast<uint16_t>(count),
          .cycles = static_cast<uint16_t>(count * cycles),
          .latency = static_cast<uint16_t>(count * latency)};
}
static Operation onFma(unsigned count = 1) {
  return chain(Unit::Fma, 1, 4, count);
}
static Operation onMultiplier(unsigned count = 1) {
  return chain(Unit::Fma, 2, 4, count);
}
static Operation onAlu(unsigned count = 1) {
  return chain(Unit::Alu, 2, 4, count);
}
static Operation onFp64(unsigned count = 1) {
  return chain(Unit::Fp64, 2, 8, count);
}
/// `count` special functions, and `others` that scale or refine them.
static Operation onSfu(unsigned count = 1, unsigned others = 0) {
  Operation operation = chain(Unit::Sfu, 8, 18, count);
  operation.slots += others;
  operation.latency += others * onFma().latency;
  return operation;
}

static Operation classifyConversion(const Form &form) {
  Type to = form.getType(0);
  Type from = form.getType(1);
  if (!isFloat(to) && !isFloat(from))
    return std::min(getBits(to), getBits(from)) >= 32 && !form.has("sat")
               ? kFolded
               : onAlu();
  if (isFloat(to) != isFloat(from) || to == from || to == Type::F64 ||
      from == Type::F64)
    return onSfu();
  return from == Type::F16 ? onFma() : onAlu();
}

static Operation classifyFloat(const Form &form) {
  Type type = form.getType();
  bool isIterated = form.is({"div", "rcp", "sqrt", "rsqrt"});
  if (form.is({"neg", "abs"}))
    return kFolded;
  if (type == Type::F64)
    return onFp64(isIterated ? 12 : 1);
  if (form.is({"add", "sub", "mul", "mad", "fma"}))
    return type == Type::F32x2 ? onMultiplier() : onFma();
  if (!isIterated && !form.is({"ex2", "lg2", "sin", "cos", "tanh"}))
    return onAlu();
  if (!form.has("approx") && !form.has("full"))
    return onSfu(1, 8);
  if (type != Type::F32)
    return onSfu(getBits(type) / 16);
  // Without `.ftz`, a test and two multiplications handle subnormals.
  bool scales = !form.has("ftz") && !form.is({"sin", "cos", "tanh"});
  return onSfu(1, (scales ? 3 : 0) + (form.is({"div", "sin", "cos"}) ? 1 : 0));
}

static Operation classifyInteger(const Form &form) {
  bool isWide = getBits(form.getType()) == 64;
  if (form.is({"div", "rem"}))
    return onSfu(3, isWide ? 60 : 16);
  if (form.is({"mul", "mad", "mul24", "mad24", "dp2a", "dp4a"}))
    return onMultiplier(isWide ? 3 : 1);
  if (form.is({"popc", "clz", "bfind", "brev"}))
    return onSfu(isWide ? 2 : 1);
  return onAlu(isWide ? 2 : 1);
}

//===----------------------------------------------------------------------===//
// MMAs
//===----------------------------------------------------------------------===//

static Operation classifyWarpMma(const Form &form) {
  // A sub-core does 512 products of 16-bit operands in a cycle.
  constexpr unsigned kBitsPerCycle = 512 * 16;
  constexpr unsigned kDrainCycles = 28;
  auto [m, n, k] = form.getShape();
  unsigned cycles =
      std::max(m * n * k * getBits(form.getType(1)) / kBitsPerCycle, 1U);
  return chain(Unit::Tensor, cycles, cycles + kDrainCycles, 1);
}

static Operation classifyWarpgroupMma(const Form &form,
                                      const Instruction &instruction) {
  constexpr unsigned kRowBytes = 32;
  constexpr unsigned kRegistersOfA = 4;
  if (form.has("commit_group"))
    return {.kind = Kind::MmaCommit};
  if (form.has("wait_group"))
    return {.kind = Kind::MmaWait};
  if (form.has("fence"))
    return {.kind = Kind::Synchronize};
  auto [m, n, k] = form.getShape();
  bool readsA = llvm::count_if(instruction.uses, [](RegisterUse use) {
                  return use.role == Role::Source && use.bits == 32;
                }) < kRegistersOfA;
  return {.kind = Kind::Mma,
          .cycles = static_cast<uint16_t>(n / 2),
          .wavefronts = static_cast<uint16_t>(
              (n + (readsA ? m : 0)) * kRowBytes / h100::kSharedBytesPerCycle)};
}

/// Only the run tells the shape of an MMA.
static Operation classifyTensor(const Form &form,
                                const Instruction &instruction) {
  constexpr unsigned kCopyCycles = 8;
  if (form.has("mma"))
    return {.kind = Kind::TensorMma, .isPaired = form.isPaired()};
  if (form.has("cp") || form.has("shift"))
    return {.kind = Kind::TensorCopy,
            .cycles = kCopyCycles,
            .isPaired = form.isPaired()};
  if (form.has("commit"))
    return {.kind = Kind::TensorCommit};
  if (form.has("wait"))
    return {.kind = Kind::TensorWait};
  if (!form.has("ld") && !form.has("st"))
    return {.kind = Kind::Synchronize, .latency = h100::kBarrierLatency};
  unsigned registers = llvm::count_if(instruction.uses, [](RegisterUse use) {
    return use.role != Role::Address;
  });
  auto cycles = static_cast<uint16_t>(std::max(
      registers * kWarpSize * 4 / b200::kTensorMemoryBytesPerCycle, 1U));
  return {.unit = Unit::TensorMemory,
          .cycles = cycles,
          .latency =
              static_cast<uint16_t>(cycles + b200::kTensorMemoryLatency)};
}

//===----------------------------------------------------------------------===//
// Memory and synchronisation
//===----------------------------------------------------------------------===//

static Operation classifyAccess(const Form &form, Kind kind) {
  // A constant bank is an operand of any instruction.
  if (form.has("param") || form.has("const"))
    return kFolded;
  bool isShared = form.has("shared") || form.is({"ldmatrix", "stmatrix"});
  bool isGeneric = !isShared && !form.has("global");
  return {.kind = kind,
          .unit = Unit::Shared,
          .latency = static_cast<uint16_t>(isShared ? h100::kSharedLatency
                                                    : h100::kGlobalLatency),
          .mayAliasShared = isShared || isGeneric,
          .mayAliasGlobal = !isShared && !form.has("nc")};
}

static Operation classifyCopy(const Form &form) {
  bool isBulk = form.has("bulk");
  if (form.has("prefetch"))
    return {};
  if (form.has("commit_group"))
    return {.kind = isBulk ? Kind::BulkCommit : Kind::CopyCommit};
  if (form.has("wait_all"))
    return {.kind = Kind::CopyWaitAll};
  if (form.has("wait_group") && isBulk)
    return {.kind = form.has("read") ? Kind::BulkWaitRead : Kind::BulkWait};
  if (form.has("wait_group"))
    return {.kind = Kind::CopyWait};
  if (isBulk)
    return {.kind = form.has("bulk_group") ? Kind::BulkStore : Kind::BulkLoad,
            .slots = 8,
            .isPaired = form.isPaired() && !form.has("multicast")};
  if (form.has("arrive"))
    return {.kind = Kind::CopyArrive};
  return classifyAccess(form, Kind::Copy);
}

static Operation classify(const Form &form, const Instruction &instruction) {
  if (form.is({"mov", "cvta"}) ||
      (form.is({"not"}) && form.getType() == Type::Pred))
    return kFolded;
  if (form.is({"bra", "brx", "call", "ret", "exit"}))
    return {.kind = Kind::Branch};
  if (form.is({"barrier"}) && form.has("cluster"))
    return {.kind = form.has("wait") ? Kind::ClusterWait : Kind::ClusterArrive};
  if (form.is({"bar", "barrier", "mbarrier", "fence", "membar", "setmaxnreg",
               "nanosleep", "griddepcontrol"}))
    return {.kind = Kind::Synchronize, .latency = h100::kBarrierLatency};
  if (form.is({"cp"}))
    return classifyCopy(form);
  if (form.is({"tcgen05"}))
    return classifyTensor(form, instruction);
  if ((form.is({"st", "red"}) && form.has("async")) || form.has("try_cancel"))
    return {.kind = Kind::BulkLoad};
  if (form.is({"ld", "ldu", "ldmatrix"}))
    return classifyAccess(form, Kind::Load);
  if (form.is({"st", "stmatrix"}) && !form.has("bulk"))
    return classifyAccess(form, Kind::Store);
  if (form.is({"atom", "red"}))
    return classifyAccess(form, Kind::Atomic);
  if (form.is({"wgmma"}))
    return classifyWarpgroupMma(form, instruction);
  if (form.is({"mma"}) || (form.is({"wmma"}) && form.has("mma")))
    return classifyWarpMma(form);
  if (form.is({"shfl", "match", "redux", "movmatrix"}))
    return chain(Unit::Shared, 1, 24, 1);
  if (form.is({"cvt"}))
    return classifyConversion(form);
  return isFloat(form.getType()) ? classifyFloat(form) : classifyInteger(form);
}

/// A sum of a register and a constant that serves only as an address becomes
/// the offset of the accesses.
static void foldOffsets(const Kernel &kernel,
                        std::vector<Operation> &operations) {
  llvm::BitVector isData(kernel.predicateRows.size());
  for (const Instruction &instruction : kernel.instructions)
    for (RegisterUse use : instruction.uses)
      if (use.role == Role::Source)
        isData.set(use.row);
  for (auto [instruction, operation] :
       llvm::zip_equal(kernel.instructions, operations)) {
    Form form(kernel.forms[instruction.form]);
    if (form.is({"add"}) && !isFloat(form.getType()) &&
        instruction.uses.size() == 2 && !isData[instruction.uses.front().row])
      operation = kFolded;
  }
}

std::vector<Operation> getOperations(const Kernel &kernel) {
  std::vector<Operation> operations;
  operations.reserve(kernel.instructions.size());
  for (const Instruction &instruction : kernel.instructions)
    operations.push_back(
        classify(Form(kernel.forms[instruction.form]), instruction));
  foldOffsets(kernel, operations);
  return operations;
}

} // namespace gpuc::emulator
