//===- InferNoWrap.cpp - Prove that sums do not overflow ------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Ranges.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "llvm/ADT/TypeSwitch.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_INFERNOWRAP
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;
using llvm::ConstantRange;

static bool cannotWrap(Operation *op, const Ranges &ranges) {
  // Twice the width holds any sum or product.
  unsigned width = ranges.get(op->getResult(0)).getBitWidth();
  ConstantRange x = ranges.get(op->getOperand(0)).signExtend(2 * width);
  ConstantRange y = ranges.get(op->getOperand(1)).signExtend(2 * width);
  ConstantRange exact = isa<arith::AddIOp>(op)   ? x.add(y)
                        : isa<arith::SubIOp>(op) ? x.sub(y)
                                                 : x.multiply(y);
  return exact.getMinSignedBits() <= width;
}

static void markOps(LaunchOp launch) {
  Ranges ranges;
  launch.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ranges.visit(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp>([&](auto typed) {
          if (isTile(typed.getType()) && cannotWrap(op, ranges))
            typed.setOverflowFlags(typed.getOverflowFlags() |
                                   arith::IntegerOverflowFlags::nsw);
        });
  });
}

namespace {
struct InferNoWrap : gpuc::tile::impl::InferNoWrapBase<InferNoWrap> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>())
      if (!launch.getTileWarps())
        markOps(launch);
  }
};
} // namespace
