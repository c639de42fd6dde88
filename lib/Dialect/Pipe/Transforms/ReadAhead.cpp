//===- ReadAhead.cpp - Scalars before they are needed ---------------------===//
//
// A copy whose coordinates come from memory, as from a table of pages, cannot
// start until they have arrived. Nor has a role whose tiles come through rings
// another CTA to hide the load of a factor. So each trip reads the scalars of
// the next. The last trip reads for one that does not exist, which is harmless:
// outside its array a load gives padding.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Target/Registers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/SetVector.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_READAHEAD
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using namespace gpuc::pipe;

/// What a value takes, from its load to its last use a trip later.
static constexpr unsigned registersPerLoad = 3;
/// What a role that holds tiles gives to such values.
static constexpr unsigned registersBesideTiles = 4;

namespace {
/// The scalar loads of a loop that can be made for any trip.
struct Reads {
  explicit Reads(scf::ForOp loop);

  /// Makes them for the trip at `index`.
  SmallVector<Value> emit(OpBuilder &b, Value index) const;

  Value inductionVar;
  /// All ops that depend on the trip alone, in order.
  SetVector<Operation *> ops;
  SmallVector<Operation *> loads;
};
} // namespace

Reads::Reads(scf::ForOp loop) : inductionVar(loop.getInductionVar()) {
  auto isKnown = [&](Value value) {
    return value == inductionVar || loop.isDefinedOutsideOfLoop(value) ||
           ops.contains(value.getDefiningOp());
  };
  for (Operation &op : *loop.getBody()) {
    bool isLoad = isa<tile::LoadOp>(op) && op.hasAttr(kInvariantAttr);
    bool isArithmetic =
        isa<arith::ArithDialect>(op.getDialect()) && isPure(&op);
    if (!(isLoad || isArithmetic) ||
        llvm::any_of(op.getResultTypes(), tile::isTile) ||
        !llvm::all_of(op.getOperands(), isKnown))
      continue;
    ops.insert(&op);
    if (isLoad)
      loads.push_back(&op);
  }
}

SmallVector<Value> Reads::emit(OpBuilder &b, Value index) const {
  IRMapping mapping;
  mapping.map(inductionVar, index);
  for (Operation *op : ops)
    // What the program promises holds only for its own trips.
    if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(
            b.clone(*op, mapping)))
      flagged->setAttr(flagged.getIntegerOverflowAttrName(),
                       b.getAttr<arith::IntegerOverflowFlagsAttr>(
                           arith::IntegerOverflowFlags::none));
  return llvm::map_to_vector(loads, [&](Operation *load) {
    return mapping.lookup(load->getResult(0));
  });
}

static void readAhead(scf::ForOp loop, unsigned spareRegisters) {
  Reads reads(loop);
  if (reads.loads.empty() ||
      reads.loads.size() * registersPerLoad > spareRegisters)
    return;
  IRRewriter rewriter(loop);
  SmallVector<Value> first = reads.emit(rewriter, loop.getLowerBound());
  rewriter.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> next = reads.emit(
      rewriter, arith::AddIOp::create(rewriter, loop.getLoc(),
                                      loop.getInductionVar(), loop.getStep()));
  (void)loop.replaceWithAdditionalYields(
      rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        for (auto [load, value] : llvm::zip_equal(reads.loads, carried))
          rewriter.replaceOp(load, value);
        return next;
      });
}

namespace {
struct ReadAhead : pipe::impl::ReadAheadBase<ReadAhead> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      auto role = loop->getParentOfType<RoleOp>();
      // The points of a grid may be handed out in any order.
      if (!role || loop->hasAttr(tile::kIndependentAttr) ||
          !loop.getOps<scf::ForOp>().empty())
        return;
      if (role.getThreads() == 1 && !loop.getOps<CopyInOp>().empty())
        readAhead(loop, std::max(role.getRegisters(), tightTmaRegisters) -
                            tightTmaRegisters);
      else if (!loop.getOps<MmaOp>().empty() || !loop.getOps<ReadOp>().empty())
        readAhead(loop, registersBesideTiles);
    });
  }
};
} // namespace
