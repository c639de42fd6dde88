//===- Issuers.cpp - Roles that use tensor memory -------------------------===//

#include "gpuc/Dialect/Pipe/Issuers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

bool pipe::touchesTensorMemory(RoleOp role) {
  return role
      .walk([](Operation *op) {
        for (Type type : op->getOperandTypes())
          if (auto ring = dyn_cast<RingType>(type);
              ring && ring.isInTensorMemory())
            return WalkResult::interrupt();
        return WalkResult::advance();
      })
      .wasInterrupted();
}

bool pipe::issuesMmas(RoleOp role) {
  return role.walk([](AccumulateOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static bool passesClaims(Value value) {
  auto channel = value.getDefiningOp<ChannelOp>();
  return channel && llvm::any_of(channel.getRings(), [](Value ring) {
           return llvm::any_of(ring.getUsers(),
                               llvm::IsaPred<CancelledOp, ClaimedOp>);
         });
}

DenseSet<Operation *> pipe::findDeferredGives(RoleOp role) {
  DenseSet<Operation *> gives;
  if (issuesMmas(role))
    role.walk([&](Operation *op) {
      if (isa<CommitOp, ReleaseOp>(op) && !passesClaims(op->getOperand(0)))
        gives.insert(op);
    });
  return gives;
}
