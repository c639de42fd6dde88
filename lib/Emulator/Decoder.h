//===- Decoder.h - From an instruction's text to its action -----*- C++ -*-===//
//
// Each instruction is decoded once, into an Action that runs it for a warp. A
// family of instructions is one file in Instructions/, with one function that
// InstructionSet.h declares and InstructionSet.cpp calls:
//
//   static Action decodePopc(Decoder &d) {
//     Type type = d.takeType({Type::B32, Type::B64});
//     Operand result = d.destination(Type::U32);
//     Operand a = d.source(type);
//     return [=](Context &c) {
//       c.map<uint32_t, uint64_t>(
//           result, [](uint64_t x) { return std::popcount(x); }, a);
//     };
//   }
//
//   void addBitInstructions(InstructionSet &set) {
//     set.add("popc", decodePopc);
//   }
//
// A decoder *takes* qualifiers, in any order, and operands, left to right.
// Whatever it leaves untaken is an error, so nothing is ever ignored. Errors
// are sticky: after the first, every method returns a harmless value (the
// first choice, an absent operand, as many as were asked for) and the action
// is discarded. A decoder therefore needs no error handling of its own.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_DECODER_H
#define GPUC_LIB_EMULATOR_DECODER_H

#include "Instruction.h"
#include "Type.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

#include <initializer_list>
#include <optional>
#include <utility>

namespace gpuc::emulator {

class Linker;
struct CallSite;
namespace syntax {
struct Operand;
struct Statement;
} // namespace syntax

using Operands = llvm::SmallVector<Operand, 4>;

/// How a register's width must relate to the instruction's type.
enum class Fit : uint8_t {
  Exact,
  /// `ld`, `st` and `cvt` also accept wider registers.
  AtLeast,
};

/// `[map, {coordinates}]`
struct TensorAddress {
  Operand map;
  Operands coordinates;
};

/// `-name.selector`, where the sign and the selector are optional.
struct VideoOperand {
  Operand operand;
  llvm::StringRef selector;
  bool negative = false;
};

class Decoder {
public:
  /// Spellings without the leading dot, and what each stands for.
  template <typename T>
  using Choices = std::initializer_list<std::pair<llvm::StringRef, T>>;

  Decoder(Linker &linker, const syntax::Statement &statement,
          Instruction &instruction);

  /// Runs the decoder that the instruction set has for the statement.
  void decode();

  //===--------------------------------------------------------------------===//
  // Qualifiers
  //===--------------------------------------------------------------------===//

  /// The name under which the running decoder was added.
  llvm::StringRef getName() const { return name; }
  /// The qualifiers not yet taken, in order.
  llvm::ArrayRef<llvm::StringRef> getQualifiers() const { return qualifiers; }

  bool has(llvm::StringRef qualifier) const;
  /// Takes the qualifier if it is there.
  bool take(llvm::StringRef qualifier);
  /// Takes the first of these that is there, for hints that change no result.
  bool takeAny(llvm::ArrayRef<llvm::StringRef> choices);
  void require(llvm::StringRef qualifier);

  /// Takes the leftmost qualifier that is among the choices, if there is one.
  template <typename T>
  std::optional<T> takeOneOf(Choices<T> choices) {
    for (llvm::StringRef qualifier : qualifiers)
      for (const auto &[spelling, value] : choices)
        if (spelling == qualifier && take(spelling))
          return value;
    return std::nullopt;
  }
  template <typename T>
  T requireOneOf(Choices<T> choices) {
    if (std::optional<T> value = takeOneOf(choices))
      return *value;
    unsupported("expected a qualifier such as ." + choices.begin()->first);
    return choices.begin()->second;
  }

  /// The leftmost type qualifier not yet taken, after skipping `skip` of them.
  std::optional<Type> peekType(unsigned skip = 0) const;
  /// Takes the leftmost type qualifier, which must be one of `allowed`.
  Type takeType(llvm::ArrayRef<Type> allowed);

  //===--------------------------------------------------------------------===//
  // Operands
  //===--------------------------------------------------------------------===//

  /// How many operands are left. A vector, or `d|p`, counts as one.
  unsigned getNumOperands() const;
  /// The length of the operand `skip` places ahead if it is `{...}`, else 0.
  unsigned peekVectorSize(unsigned skip = 0) const;
  /// The next operand's width if it is a register (1 for a predicate), else 0.
  unsigned peekRegisterBits() const;
  /// Whether the next operand is `[...]`.
  bool peekAddress() const;

  /// A register, or `_`.
  Operand destination(Type type, Fit fit = Fit::Exact);
  /// The `p` of `d|p`, just after taking `d`; absent if there is none.
  Operand pairedPredicate();
  /// A register, special register, address of a variable, or a constant, which
  /// is converted to `type`. A predicate may be negated.
  Operand source(Type type, Fit fit = Fit::Exact);
  /// `{a, b, ...}` with `count` elements. One element needs no braces.
  Operands destinations(Type type, unsigned count, Fit fit = Fit::Exact);
  Operands sources(Type type, unsigned count, Fit fit = Fit::Exact);
  /// A 32-bit operand of a video instruction. Only a `negatable` source may
  /// have a minus sign.
  VideoOperand videoOperand(bool isDestination, bool negatable = false);
  /// An integer constant.
  int64_t immediate();
  /// `[base + offset]`, for Context::readAddress.
  Operand address();
  TensorAddress tensorAddress(unsigned coordinates);
  /// A member mask. The instruction waits for the lanes that it names.
  Operand members();

  /// The index in Kernel::branchTargets of a label or a `.branchtargets` list.
  unsigned branchTarget();
  /// All the operands of `call`.
  CallSite callSite();

  //===--------------------------------------------------------------------===//
  // Properties and errors
  //===--------------------------------------------------------------------===//

  /// The default is Taint::Any.
  void setTaint(Taint taint) { instruction.taint = taint; }
  /// Takes `.sync.aligned`, and makes the instruction wait for the whole warp.
  void requireSyncAligned();
  void setConvergence(Convergence convergence) {
    instruction.convergence = convergence;
  }
  /// See Instruction::meetsByForm.
  void meetByForm() { instruction.meetsByForm = true; }

  /// The number in the module's `.target`: 90 for sm_90a.
  unsigned getArchitecture() const;
  /// Whether the target ends in `a` or `f`, so has its chip's own features.
  bool hasChipFeatures() const;
  /// Rejects `what` on targets before sm_`architecture`.
  void requireArchitecture(unsigned architecture,
                           const llvm::Twine &what = "this");

  /// Rejects a qualifier, a combination of them, or what the target lacks.
  void unsupported(const llvm::Twine &message);
  /// Rejects an operand.
  void malformed(const llvm::Twine &message);
  bool failed() const;

private:
  const syntax::Operand *next();
  Operand resolve(const syntax::Operand &text, Type type, Fit fit,
                  bool isDestination);
  Operands resolveVector(Type type, unsigned count, Fit fit,
                         bool isDestination);
  Operand resolveAddress(const syntax::Operand &text, bool isGeneric);

  Linker &linker;
  const syntax::Statement &statement;
  Instruction &instruction;
  llvm::StringRef name;
  llvm::SmallVector<llvm::StringRef, 8> qualifiers;
  unsigned position = 0;
  const syntax::Operand *paired = nullptr;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_DECODER_H
