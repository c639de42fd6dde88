//===- InstructionSet.cpp - The instructions that can be decoded ----------===//

#include "InstructionSet.h"

namespace gpuc::emulator {

void InstructionSet::add(llvm::StringRef name, Decode decode, Filter filter) {
  auto &list = rules[name];
  list.insert(filter ? list.begin() : list.end(), {std::move(decode), filter});
}

llvm::ArrayRef<InstructionSet::Rule>
InstructionSet::lookup(llvm::StringRef name) const {
  auto found = rules.find(name);
  if (found == rules.end())
    return {};
  return found->second;
}

const InstructionSet &InstructionSet::get() {
  static const InstructionSet instance = [] {
    InstructionSet set;
    addAsyncCopyInstructions(set);
    addBarrierInstructions(set);
    addBitFieldInstructions(set);
    addBulkInstructions(set);
    addCallInstructions(set);
    addCollectiveInstructions(set);
    addCompareInstructions(set);
    addControlInstructions(set);
    addConvertInstructions(set);
    addFloatInstructions(set);
    addIntegerInstructions(set);
    addLoadStoreInstructions(set);
    addLogicInstructions(set);
    addMatrixMoveInstructions(set);
    addMBarrierInstructions(set);
    addMmaSyncInstructions(set);
    addMoveInstructions(set);
    addTensorCopyInstructions(set);
    addVideoInstructions(set);
    addWarpgroupMmaInstructions(set);
    addWmmaInstructions(set);

    addByteMatrixMoveInstructions(set);
    addLaunchControlInstructions(set);
    addTensorAllocationInstructions(set);
    addTensorLoadStoreInstructions(set);
    addTensorMmaInstructions(set);
    addTensorMoveInstructions(set);
    addTensorSynchronizationInstructions(set);
    return set;
  }();
  return instance;
}

} // namespace gpuc::emulator
