//===- Handovers.cpp - Passing memory from buffer to buffer ---------------===//

#include "Handovers.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace gpuc;

/// The handover in the innermost op that holds both tenures.
static Handover connect(const Tenure &taking, const Tenure &giving) {
  for (Operation *op = taking.first;; op = op->getParentOp())
    if (op->getParentOp()->isAncestor(giving.last))
      return {taking.first, giving.last, op,
              op->getBlock()->findAncestorOpInBlock(*giving.last)};
}

/// Of two handovers to one place, whether the giver is done with `a` later. In
/// time, the rest of the block's last run comes first, then other blocks of the
/// same op, and then the start of this run.
static bool isLater(const Handover &a, const Handover &b) {
  auto getPeriod = [](const Handover &handover) {
    if (!handover.doneAfter)
      return 1;
    return handover.doneAfter->isBeforeInBlock(handover.waitsAt) ? 2 : 0;
  };
  if (getPeriod(a) != getPeriod(b))
    return getPeriod(a) > getPeriod(b);
  return a.doneAfter && b.doneAfter->isBeforeInBlock(a.doneAfter);
}

SmallVector<Handover>
gpuc::findHandovers(ArrayRef<Buffer> buffers,
                    function_ref<bool(unsigned, unsigned)> overlap) {
  // By where the taker waits, and by the roles of both.
  llvm::MapVector<std::tuple<Operation *, Runner, Runner>, Handover> last;
  auto add = [&](const Handover &handover) {
    auto [known, isNew] =
        last.try_emplace({handover.waitsAt, getRunner(handover.taker),
                          getRunner(handover.giver)},
                         handover);
    if (!isNew && isLater(handover, known->second))
      known->second = handover;
  };
  for (auto [taker, to] : llvm::enumerate(buffers))
    for (auto [giver, from] : llvm::enumerate(buffers))
      if (taker != giver && overlap(taker, giver))
        for (const Tenure &taking : to.tenures)
          for (const Tenure &giving : from.tenures)
            add(connect(taking, giving));
  return llvm::to_vector(llvm::make_second_range(last));
}

/// Takes a slot of `token` and gives it on, in the role of `peer`.
template <typename Take, typename Give>
static void pass(ImplicitLocOpBuilder &b, Value token, Operation *peer) {
  auto take = Take::create(b, token);
  auto give = Give::create(b, token, take);
  for (StringRef mark : {pipe::kRoleAttr, pipe::kStreamAttr})
    if (Attribute value = peer->getAttr(mark))
      for (Operation *op : {take.getOperation(), give.getOperation()})
        op->setAttr(mark, value);
}

void gpuc::insertToken(tile::LaunchOp launch, const Handover &handover) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(handover.taker->getLoc(),
                                              launch.getBody());
  Value token =
      pipe::ChannelOp::create(b, /*depth=*/1, ValueRange(), IntegerAttr());
  auto produce = pass<pipe::AcquireOp, pipe::CommitOp>,
       consume = pass<pipe::WaitOp, pipe::ReleaseOp>;
  // A producer's first acquire passes, and each later one waits for the
  // consumer's release in the run before.
  bool isForNextRun = handover.doneAfter &&
                      handover.waitsAt->isBeforeInBlock(handover.doneAfter);
  if (handover.doneAfter)
    b.setInsertionPointAfter(handover.doneAfter);
  else
    b.setInsertionPointToStart(handover.waitsAt->getBlock());
  (isForNextRun ? consume : produce)(b, token, handover.giver);
  b.setInsertionPoint(handover.waitsAt);
  (isForNextRun ? produce : consume)(b, token, handover.taker);
}
