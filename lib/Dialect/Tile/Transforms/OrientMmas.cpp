//===- OrientMmas.cpp - The long side of a product as its rows ------------===//
//
// The tensor cores take rows by 64 or 128, and columns by 8 or 16. So a product
// with few rows and many columns is better computed as C' = B' A'. So is one
// whose B is computed, since only the left operand can come from registers.
// Tiles are transposed by their layouts, at no cost.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_ORIENTMMAS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// Even a deep ring of smaller tiles keeps too few bytes on their way.
static constexpr int64_t leastOperandBytes = 4096;

/// The op that makes `tile` before any transpositions, or null.
static Operation *getMaker(Value tile) {
  return skipTransposes(tile).getDefiningOp();
}

/// Whether the right operand is made in registers, and could stay there as the
/// left one.
static bool couldStayInRegisters(MmaOp mma) {
  Operation *maker = getMaker(mma.getB());
  while (isa_and_present<ConcatenateOp, ReshapeOp>(maker))
    maker = getMaker(maker->getOperand(0));
  return maker && maker->hasTrait<OpTrait::Elementwise>() &&
         maker->getBlock() == mma->getBlock() &&
         getStorageBits(mma.getB().getType()) == 16;
}

/// Whether the transposed product spares the tensor cores a quarter of their
/// work, or at no more work spares an operand its trip through shared memory.
static bool isBetterTransposed(MmaOp mma, const Machine &machine) {
  bool isWgmma = machine.tensorMemoryColumns == 0;
  auto countPadded = [&](int64_t rows, int64_t columns) {
    return llvm::alignTo(rows, isWgmma ? shortRows : tensorLanes) *
           llvm::alignTo(columns, isWgmma ? 8 : 16);
  };
  int64_t m = mma.getType().getDimSize(0), n = mma.getType().getDimSize(1);
  return n % shortRows == 0 &&
         4 * countPadded(n, m) <=
             (couldStayInRegisters(mma) ? 4 : 3) * countPadded(m, n);
}

/// Whether `mma` is in a loop that other roles can load ahead for. Rows that
/// are reduced there should stay inside their warps.
static bool isInStreamingLoop(MmaOp mma, const LaunchAnalysis &analysis) {
  auto loop = mma->getParentOfType<scf::ForOp>();
  return loop && !loop.isDefinedOutsideOfLoop(mma.getB()) &&
         countBytes(mma.getB().getType()) >= leastOperandBytes &&
         !containsOp<ReduceOp, ScanOp>(loop) &&
         !containsOp<AccessOpInterface>(loop, [&](AccessOpInterface access) {
           return isTile(access.getAccessType()) && !analysis.canStream(access);
         });
}

static Type transposeType(Type type) {
  return getTransposedType(cast<RankedTensorType>(type), {1, 0});
}

static Value transpose(OpBuilder &b, Value tile) {
  return b.createOrFold<TransposeOp>(tile.getLoc(),
                                     transposeType(tile.getType()), tile,
                                     ArrayRef<int64_t>{1, 0});
}

static void transposeOperand(OpOperand &operand) {
  OpBuilder b(operand.getOwner());
  Operation *old = operand.get().getDefiningOp();
  operand.set(transpose(b, operand.get()));
  if (isa_and_present<TransposeOp>(old) && old->use_empty())
    old->erase();
}

/// Control flow carries the results transposed too, so that an accumulator
/// still passes straight from one MMA to the next.
static void transposeMmas(LaunchOp launch, ArrayRef<MmaOp> mmas) {
  DenseMap<OpOperand *, SmallVector<Value, 2>> targets;
  DenseMap<Value, SmallVector<OpOperand *, 2>> sources;
  auto connect = [&](OpOperand &operand, Value target) {
    targets[&operand].push_back(target);
    sources[target].push_back(&operand);
  };
  launch.walk([&](Operation *op) { forEachForwardedValue(op, connect); });
  SetVector<Value> sums;
  for (MmaOp mma : mmas) {
    connect(mma.getAccMutable(), mma);
    sums.insert(mma);
  }
  SetVector<OpOperand *> links;
  for (size_t next = 0; next < sums.size(); ++next) {
    SmallVector<OpOperand *, 2> operands = sources.lookup(sums[next]);
    for (OpOperand &use : sums[next].getUses())
      if (targets.contains(&use))
        operands.push_back(&use);
    for (OpOperand *operand : operands)
      if (links.insert(operand))
        sums.insert_range(targets[operand]);
  }

  OpBuilder b(launch);
  for (Value sum : sums) {
    auto others = llvm::filter_to_vector(
        llvm::make_pointer_range(sum.getUses()),
        [&](OpOperand *use) { return !links.contains(use); });
    sum.setType(transposeType(sum.getType()));
    b.setInsertionPointAfterValue(sum);
    Value upright = others.empty() ? Value() : transpose(b, sum);
    for (OpOperand *use : others)
      use->set(upright);
  }
  for (OpOperand *link : links)
    if (!sums.contains(link->get()))
      transposeOperand(*link);
  for (MmaOp mma : mmas) {
    Value left = mma.getA();
    bool isLeftUnsigned = mma.getAUnsigned();
    mma.getAMutable().assign(mma.getB());
    mma.getBMutable().assign(left);
    mma.setAUnsigned(mma.getBUnsigned());
    mma.setBUnsigned(isLeftUnsigned);
    transposeOperand(mma.getAMutable());
    transposeOperand(mma.getBMutable());
    recordRewrite(mma, "the product is computed transposed");
  }
}

/// All MMAs of a launch are transposed or none, as they share their warpgroups.
static void orientMmas(LaunchOp launch, const Machine &machine) {
  SmallVector<MmaOp> mmas;
  launch.walk([&](MmaOp mma) { mmas.push_back(mma); });
  if (mmas.empty() || getPinnedSplit(launch))
    return;
  // A left operand that is computed has to leave the registers. That is a small
  // price only for a small one.
  bool mayBeComputed =
      mmas.size() == 1 && mmas.front().getType().getDimSize(0) < shortRows;
  if (!llvm::all_of(mmas, [&](MmaOp mma) {
        return suitsTensorCores(mma) && !mma.isScaled() &&
               isBetterTransposed(mma, machine) &&
               (mayBeComputed || isa_and_present<LoadOp>(getMaker(mma.getA())));
      }))
    return;
  LaunchAnalysis analysis(launch);
  if (llvm::all_of(mmas,
                   [&](MmaOp mma) { return isInStreamingLoop(mma, analysis); }))
    transposeMmas(launch, mmas);
}

namespace {
struct OrientMmas : tile::impl::OrientMmasBase<OrientMmas> {
  void runOnOperation() override {
    if (failed(rewriteSourceLaunches(getOperation(), orientMmas)))
      signalPassFailure();
  }
};
} // namespace
