//===- PackPairs.cpp - 16-bit values across branches ----------------------===//

#include "PackPairs.h"

#include "Kernel.h"

using namespace mlir;
using namespace gpuc::lowering;

/// The first of each pair among the arguments of `block`.
static SmallVector<unsigned> findPairs(Block &block) {
  SmallVector<unsigned> pairs;
  for (unsigned index = 0; index + 1 < block.getNumArguments(); ++index) {
    Type type = block.getArgument(index).getType();
    if (isa<Float16Type, BFloat16Type>(type) &&
        type == block.getArgument(index + 1).getType())
      pairs.push_back(index++);
  }
  return pairs;
}

static void packPair(Block &block, unsigned first) {
  Location loc = block.getArgument(first).getLoc();
  for (BlockOperand &edge : block.getUses()) {
    Emitter b(loc, edge.getOwner());
    SuccessorOperands operands =
        cast<BranchOpInterface>(edge.getOwner())
            .getSuccessorOperands(edge.getOperandNumber());
    Value pair = b.pack({operands[first], operands[first + 1]});
    operands.erase(first, 2);
    operands.append(pair);
  }
  Emitter b(loc, &block, block.begin());
  Value pair = block.addArgument(
      VectorType::get(2, block.getArgument(first).getType()), loc);
  for (auto [offset, element] : llvm::enumerate(b.unpack(pair)))
    block.getArgument(first + offset).replaceAllUsesWith(element);
  block.eraseArguments(first, 2);
}

void gpuc::lowering::packCarriedPairs(LLVM::LLVMFuncOp function) {
  for (Block &block : llvm::drop_begin(function.getBody())) {
    SmallVector<unsigned> pairs = findPairs(block);
    for (unsigned first : llvm::reverse(pairs))
      packPair(block, first);
  }
}
