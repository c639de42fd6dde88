//===- CutSums.cpp - Products that are added a part at a time -------------===//
//
// A loop that scales or promotes a product before it adds it to a sum needs
// registers for both. Where they do not fit, the sum is carried in parts, and
// the products of the parts can take turns in the same registers.
//
//===----------------------------------------------------------------------===//

#include "Parts.h"
#include "PromoteSums.h"
#include "Rewriting.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_CUTSUMS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// Each part reads the other operand again, and is awaited by itself.
static constexpr int64_t maxParts = 4;
/// Narrower instructions spend more time on their operands than on products.
static constexpr int64_t leastColumns = 64;
/// A longer chain of ops is not repeated for each part.
static constexpr unsigned maxDepth = 32;

/// The ops that `sum` goes through on its way to the next trip, and the MMAs
/// that are added to it, in their order. Empty unless each element's path stays
/// apart from the others', and nothing else needs what is on the way.
static SmallVector<Operation *> findUpdate(scf::ForOp loop, BlockArgument sum) {
  OpOperand *yielded = loop.getTiedLoopYieldedValue(sum);
  DenseSet<Value> needed = {yielded->get()};
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator())) {
    if (op.getNumResults() != 1 || !needed.contains(op.getResult(0)))
      continue;
    if (auto mma = dyn_cast<MmaOp>(op))
      needed.insert(mma.getAcc());
    else if (op.hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(&op))
      needed.insert_range(op.getOperands());
  }

  SetVector<Value> values;
  values.insert(sum);
  for (auto mma : loop.getOps<MmaOp>())
    if (needed.contains(mma))
      values.insert(mma);
  for (size_t next = 0; next < values.size(); ++next) {
    for (OpOperand &use : values[next].getUses()) {
      if (&use == yielded)
        continue;
      Operation *user = use.getOwner();
      auto mma = dyn_cast<MmaOp>(user);
      if (user->getNumResults() != 1 || !needed.contains(user->getResult(0)) ||
          !(mma ? &use == &mma.getAccMutable()
                : user->hasTrait<OpTrait::Elementwise>() &&
                      isMemoryEffectFree(user)))
        return {};
      values.insert(user->getResult(0));
    }
  }
  SmallVector<Operation *> ops;
  for (Operation &op : *loop.getBody())
    if (op.getNumResults() == 1 && values.contains(op.getResult(0)))
      ops.push_back(&op);
  return values.contains(yielded->get()) ? ops : SmallVector<Operation *>();
}

namespace {
/// Makes one part of tiles, where its builder is.
class PartMaker {
public:
  PartMaker(ImplicitLocOpBuilder &b, bool isRows, int64_t first, int64_t extent)
      : b(b), home(b.getInsertionBlock()), isRows(isRows), first(first),
        extent(extent) {}

  void bind(Value tile, unsigned axis, Value part) {
    parts[{tile, axis}] = part;
  }
  Value get(Value tile, unsigned axis);

private:
  Value make(Value tile, unsigned axis);

  ImplicitLocOpBuilder &b;
  Block *home;
  /// Whether the sum is cut into parts of its rows.
  bool isRows;
  int64_t first, extent;
  unsigned depth = 0;
  DenseMap<std::pair<Value, unsigned>, Value> parts;
};
} // namespace

Value PartMaker::get(Value tile, unsigned axis) {
  if (Value known = parts.lookup({tile, axis}))
    return known;
  // What is made outside the loop stays there, where all its users see it.
  OpBuilder::InsertionGuard guard(b);
  if (tile.getParentBlock() != home)
    b.setInsertionPointAfterValue(tile);
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Value part = depth > maxDepth ? takePart(b, tile, axis, first, extent)
                                : make(tile, axis);
  bind(tile, axis, part);
  return part;
}

/// What is computed element by element is computed for the part, so that it can
/// have the part's layout.
Value PartMaker::make(Value tile, unsigned axis) {
  SmallVector<int64_t> shape(getShape(tile.getType()));
  shape[axis] = extent;
  auto type = RankedTensorType::get(shape, getElementTypeOrSelf(tile));
  Operation *op = tile.getDefiningOp();
  if (auto constant = dyn_cast_if_present<arith::ConstantOp>(op);
      constant && isSplat(op))
    return arith::ConstantOp::create(
        b, cast<DenseElementsAttr>(constant.getValue()).resizeSplat(type));

  IRMapping operands;
  if (auto broadcast = dyn_cast_if_present<BroadcastOp>(op)) {
    ArrayRef<int64_t> added = broadcast.getDims();
    if (!llvm::is_contained(added, axis))
      operands.map(broadcast.getSource(),
                   get(broadcast.getSource(),
                       axis - llvm::count_if(added, [&](int64_t dim) {
                         return dim < int64_t{axis};
                       })));
  } else if (op && op->getNumResults() == 1 && isMemoryEffectFree(op) &&
             (isSplat(op) || op->hasTrait<OpTrait::Elementwise>())) {
    for (Value operand : op->getOperands())
      if (isTile(operand.getType()))
        operands.map(operand, get(operand, axis));
  } else if (auto mma = dyn_cast_if_present<MmaOp>(op);
             mma && suitsTensorCores(mma) && !mma.isScaled()) {
    // One tile may be both operands.
    Value operand = get(axis == 0 ? mma.getA() : mma.getB(), axis),
          acc = get(mma.getAcc(), axis);
    auto copy = cast<MmaOp>(b.clone(*mma));
    (axis == 0 ? copy.getAMutable() : copy.getBMutable()).assign(operand);
    copy.getAccMutable().assign(acc);
    copy.getResult().setType(type);
    return copy;
  } else if (shape.size() == 1 && isRows) {
    // A thread has few factors of rows, and one load serves all parts.
    return SliceOp::create(b, type, tile, OpFoldResult(b.getIndexAttr(first)));
  } else {
    return takePart(b, tile, axis, first, extent);
  }
  Value part = b.clone(*op, operands)->getResult(0);
  part.setType(type);
  return part;
}

/// Returns the new loop. It carries the first part in place of the whole, and
/// the others after all else.
static scf::ForOp cut(scf::ForOp loop, unsigned index,
                      ArrayRef<Operation *> update, unsigned axis,
                      int64_t count) {
  Type whole = loop.getResult(index).getType();
  int64_t extent = getShape(whole)[axis] / count;
  ImplicitLocOpBuilder b(update.back()->getLoc(), loop);
  SmallVector<Value> inits;
  for (int64_t part : llvm::seq(count))
    inits.push_back(PartMaker(b, axis == 0, part * extent, extent)
                        .get(loop.getInits()[index], axis));

  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(**loop.replaceWithAdditionalIterOperands(
      rewriter, ValueRange(inits).drop_front(),
      /*replaceInitOperandUsesInLoop=*/false));
  Operation *yield = loop.getBody()->getTerminator();
  Value sum = loop.getRegionIterArg(index), next = yield->getOperand(index);
  b.setInsertionPoint(yield);
  SmallVector<Value> results;
  for (int64_t part : llvm::seq(count)) {
    unsigned place = part == 0 ? index : loop.getNumResults() - count + part;
    PartMaker maker(b, axis == 0, part * extent, extent);
    maker.bind(sum, axis, loop.getRegionIterArg(place));
    for (Operation *op : update)
      maker.get(op->getResult(0), axis);
    yield->setOperand(place, maker.get(next, axis));
    results.push_back(loop.getResult(place));
  }
  for (Operation *op : llvm::reverse(update))
    op->erase();
  loop.getInitsMutable()[index].set(inits.front());
  for (Value first : {sum, results.front()})
    first.setType(inits.front().getType());
  b.setInsertionPointAfter(loop);
  auto joined = ConcatenateOp::create(b, whole, results, axis);
  results.front().replaceAllUsesExcept(joined, joined);
  return loop;
}

/// Returns whether it cut any.
static bool cutSums(scf::ForOp loop, const Machine &machine) {
  unsigned sums = loop.getNumResults();
  int64_t room = countTileRegisters(machine);
  for (Type type : llvm::make_filter_range(loop.getResultTypes(), isTile))
    room -= countBytes(type) / 4;

  for (unsigned index : llvm::seq(sums)) {
    ArrayRef<int64_t> shape = getShape(loop.getResult(index).getType());
    if (shape.size() != 2 || shape[0] * shape[1] <= room)
      continue;
    SmallVector<Operation *> update =
        findUpdate(loop, loop.getRegionIterArg(index));
    auto mmas = llvm::map_to_vector(
        llvm::make_filter_range(update, llvm::IsaPred<MmaOp>),
        llvm::CastTo<MmaOp>);
    auto isFresh = [&](MmaOp mma) {
      return isSplat(mma.getAcc().getDefiningOp()) ||
             wantsPromotion(mma, machine);
    };
    if (llvm::none_of(mmas, isFresh) || !llvm::all_of(mmas, [](MmaOp mma) {
          return suitsTensorCores(mma) && !mma.isScaled();
        }))
      continue;

    for (int64_t count = 2; count <= maxParts; ++count) {
      // Parts of the rows keep the instructions as wide as they were. On either
      // chip, 128 rows keep two warpgroups busy.
      unsigned axis = shape[0] % (count * tensorLanes) == 0 ? 0 : 1;
      if (shape[0] * shape[1] > count * room ||
          (axis == 1 &&
           (shape[1] % (count * 16) != 0 || shape[1] < count * leastColumns)))
        continue;
      recordRewrite(mmas.front(),
                    "the product is added to its sum a part at a time, since "
                    "the registers do not hold both whole");
      loop = cut(loop, index, update, axis, count);
      break;
    }
  }
  return loop.getNumResults() > sums;
}

static void cutLoops(LaunchOp launch, const Machine &machine) {
  if (!isWorthWgmma(launch))
    return;
  bool hasCut = false;
  launch.walk([&](scf::ForOp loop) { hasCut |= cutSums(loop, machine); });
  if (hasCut)
    eraseDeadOps(launch);
}

namespace {
struct CutSums : tile::impl::CutSumsBase<CutSums> {
  void runOnOperation() override {
    if (failed(rewriteSourceLaunches(getOperation(), cutLoops)))
      signalPassFailure();
  }
};
} // namespace
