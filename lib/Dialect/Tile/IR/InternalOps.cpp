//===- InternalOps.cpp - Ops that only passes create ----------------------===//

#include "gpuc/Dialect/Tile/Tile.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

OpFoldResult ConvertOp::fold(FoldAdaptor) {
  return getSource().getType() == getType() ? getSource() : Value();
}

LogicalResult ConvertOp::verify() {
  Type source = getSource().getType();
  if ((isInRegisters(source) &&
       (isInSharedMemory(getType()) || isInTensorMemory(getType()))) ||
      (isInRegisters(getType()) &&
       (isInRegisters(source) || isInSharedMemory(source))))
    return success();
  return emitOpError("needs two tiles with layouts, one of them in registers");
}

LogicalResult LaunchOp::verify() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()))
    return emitOpError(
        "needs a block argument for each grid dimension and each "
        "argument, of the same type");
  if (getPersistent() && getGrid().size() != 1)
    return emitOpError("is persistent, so its grid must have one dimension");
  if (getOperation()->getParentOfType<LaunchOp>())
    return emitOpError("cannot be nested");
  return success();
}

Value LaunchOp::getHostValue(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != getBody() ||
      argument.getArgNumber() < getGrid().size())
    return {};
  return getOperand(argument.getArgNumber());
}

Value LaunchOp::capture(Value hostValue) {
  for (auto [argument, parameter] : llvm::zip(getArgs(), getParameters()))
    if (argument == hostValue)
      return parameter;
  getArgsMutable().append(hostValue);
  return getBody()->addArgument(hostValue.getType(), hostValue.getLoc());
}

void LaunchOp::eraseUnusedParameters() {
  for (unsigned index : llvm::reverse(llvm::seq<unsigned>(getArgs().size()))) {
    BlockArgument parameter = getParameters()[index];
    if (!parameter.use_empty())
      continue;
    getBody()->eraseArgument(parameter.getArgNumber());
    getArgsMutable().erase(index);
  }
}
