//===- SplitRoles.cpp - One program per role ------------------------------===//

#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Pipe/Slice.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_SPLITROLES
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

/// Erases the ops of other roles. Their results can still be carried by control
/// flow, which gets poison in their place until canonicalisation drops it.
static LogicalResult keepOwnOps(RoleOp role, unsigned index) {
  WalkResult result =
      role.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
        std::optional<unsigned> owner = getMark(op, kRoleAttr);
        if (owner.value_or(index) == index) {
          for (StringRef mark :
               {kComputeAttr, kInOrderAttr, kRoleAttr, kStreamAttr})
            op->removeAttr(mark);
          return WalkResult::advance();
        }
        OpBuilder b(op);
        for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
          if (!isa<scf::SCFDialect>(use.getOwner()->getDialect())) {
            op->emitError("the result is used in another role");
            return WalkResult::interrupt();
          }
          use.set(ub::PoisonOp::create(b, op->getLoc(), use.get().getType()));
        }
        op->erase();
        return WalkResult::advance();
      });
  return failure(result.wasInterrupted());
}

static LogicalResult splitRoles(tile::LaunchOp launch) {
  auto roles = llvm::to_vector(launch.getOps<RoleOp>());
  if (roles.empty() || !roles.front().getBody()->empty())
    return success();

  SmallVector<Operation *> program;
  for (Operation &op : *launch.getBody())
    if (!isa<RingOp, ViewOp, ChannelOp, RoleOp>(op))
      program.push_back(&op);
  for (auto [index, role] : llvm::enumerate(roles)) {
    auto b = OpBuilder::atBlockBegin(role.getBody());
    IRMapping mapping;
    for (Operation *op : program)
      b.clone(*op, mapping);
    if (failed(keepOwnOps(role, index)))
      return failure();
    // Scalars that a loop carries for other roles keep themselves alive.
    slice(*role.getBody(), [](Operation *op) {
      return !isa<scf::SCFDialect>(op->getDialect()) &&
             !op->hasTrait<OpTrait::IsTerminator>() &&
             !wouldOpBeTriviallyDead(op);
    });
  }
  for (Operation *op : llvm::reverse(program))
    op->erase();
  return success();
}

namespace {
struct SplitRoles : pipe::impl::SplitRolesBase<SplitRoles> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<tile::LaunchOp>())
      if (failed(splitRoles(launch)))
        return signalPassFailure();
  }
};
} // namespace
