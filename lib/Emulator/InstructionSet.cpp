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
    addBitFieldInstructions(set);
    addCompareInstructions(set);
    addConvertInstructions(set);
    addFloatInstructions(set);
    addIntegerInstructions(set);
    addLogicInstructions(set);
    addMmaSyncInstructions(set);
    return set;
  }();
  return instance;
}

} // namespace gpuc::emulator
