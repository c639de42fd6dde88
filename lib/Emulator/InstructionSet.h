//===- InstructionSet.h - The instructions that can be decoded --*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONSET_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONSET_H

#include "Instruction.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"

namespace gpuc::emulator {

class Decoder;

class InstructionSet {
public:
  using Decode = std::function<Action(Decoder &)>;
  using Filter = bool (*)(const Decoder &);

  struct Rule {
    Decode decode;
    Filter filter = nullptr;
  };

  /// `name` is an opcode, perhaps with leading qualifiers ("cp.async.bulk");
  /// the longest name that matches wins. Families share a name by giving
  /// filters, which are tried before the one rule that may have none.
  void add(llvm::StringRef name, Decode decode, Filter filter = nullptr);

  /// The rules for `name`, in the order to try them.
  llvm::ArrayRef<Rule> lookup(llvm::StringRef name) const;

  static const InstructionSet &get();

private:
  llvm::StringMap<llvm::SmallVector<Rule, 1>> rules;
};

// One for each file in Instructions/.
void addAsyncCopyInstructions(InstructionSet &set);
void addBarrierInstructions(InstructionSet &set);
void addBitFieldInstructions(InstructionSet &set);
void addBulkInstructions(InstructionSet &set);
void addCallInstructions(InstructionSet &set);
void addCollectiveInstructions(InstructionSet &set);
void addCompareInstructions(InstructionSet &set);
void addControlInstructions(InstructionSet &set);
void addConvertInstructions(InstructionSet &set);
void addFloatInstructions(InstructionSet &set);
void addIntegerInstructions(InstructionSet &set);
void addLoadStoreInstructions(InstructionSet &set);
void addLogicInstructions(InstructionSet &set);
void addMatrixMoveInstructions(InstructionSet &set);
void addMBarrierInstructions(InstructionSet &set);
void addMmaSyncInstructions(InstructionSet &set);
void addMoveInstructions(InstructionSet &set);
void addTensorCopyInstructions(InstructionSet &set);
void addVideoInstructions(InstructionSet &set);
void addWarpgroupMmaInstructions(InstructionSet &set);
void addWmmaInstructions(InstructionSet &set);

// The same for Blackwell/.
void addByteMatrixMoveInstructions(InstructionSet &set);
void addLaunchControlInstructions(InstructionSet &set);
void addTensorAllocationInstructions(InstructionSet &set);
void addTensorLoadStoreInstructions(InstructionSet &set);
void addTensorMmaInstructions(InstructionSet &set);
void addTensorMoveInstructions(InstructionSet &set);
void addTensorSynchronizationInstructions(InstructionSet &set);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONSET_H
