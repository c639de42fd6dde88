//===- Mmas.cpp - MMAs as an issue and an await ---------------------------===//

#include "Mmas.h"
#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;

/// Whether the one use of `value` is as the accumulator of an MMA in `block`.
static bool onlyAccumulates(Value value, Block *block) {
  auto user =
      value.hasOneUse() ? dyn_cast<tile::MmaOp>(*value.user_begin()) : nullptr;
  return user && user.getAcc() == value && user->getBlock() == block &&
         tile::runsOnTensorCores(user);
}

/// The result of the enclosing loop that `mma` is yielded as, if it is the end
/// of a chain that accumulates in place from one iteration to the next.
static OpResult getAccumulatedResult(tile::MmaOp mma) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  if (!loop || !mma->hasOneUse() ||
      *mma->user_begin() != loop.getBody()->getTerminator())
    return {};
  unsigned index = mma->use_begin()->getOperandNumber();
  Value start = mma.getAcc();
  while (auto earlier = start.getDefiningOp<pipe::MmaOp>())
    start = earlier.getAcc();
  return start == loop.getRegionIterArg(index) && start.hasOneUse()
             ? loop->getOpResult(index)
             : OpResult();
}

void gpuc::convertMma(tile::MmaOp mma, const Transfers &transfers) {
  // The tensor core keeps the order of MMAs on one accumulator, so that a chain
  // of them is read only at its end.
  OpResult carried = getAccumulatedResult(mma);
  bool isChained = carried || onlyAccumulates(mma, mma->getBlock());

  // What makes an operand in registers is scheduled apart, so it must be seen.
  while (auto convert = mma.getA().getDefiningOp<tile::ConvertOp>()) {
    if (convert.getSource().getType() != convert.getType())
      break;
    convert.replaceAllUsesWith(convert.getSource());
    convert.erase();
  }
  Value held = tile::isInRegisters(mma.getA().getType()) ? mma.getA() : Value();
  Transfers::Buffer left = held ? Transfers::Buffer{held}
                                : transfers.getBuffer(mma.getA()),
                    right = transfers.getBuffer(mma.getB());
  ImplicitLocOpBuilder b(mma.getLoc(), mma);
  Value inFlight =
      pipe::MmaOp::create(b, left.ring, right.ring, right.slot, mma.getAcc(),
                          left.slot, mma.getAUnsigned(), mma.getBUnsigned());
  Value ended = pipe::AwaitOp::create(b, inFlight, held);
  mma.replaceAllUsesWith(isChained ? inFlight : ended);
  mma.erase();
  if (carried) {
    b.setInsertionPointAfter(carried.getOwner());
    auto await = pipe::AwaitOp::create(b, carried, Value());
    carried.replaceAllUsesExcept(await, await);
  }
}
