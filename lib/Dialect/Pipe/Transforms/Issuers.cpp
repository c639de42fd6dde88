//===- Issuers.cpp - Roles that use tensor memory -------------------------===//

#include "gpuc/Dialect/Pipe/Issuers.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

bool pipe::touchesTensorMemory(RoleOp role) {
  return tile::containsOp(role, [](Operation *op) {
    return llvm::any_of(op->getOperandTypes(), [](Type type) {
      auto ring = dyn_cast<RingType>(type);
      return ring && ring.isInTensorMemory();
    });
  });
}

bool pipe::issuesMmas(RoleOp role) {
  return tile::containsOp<AccumulateOp>(role);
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
