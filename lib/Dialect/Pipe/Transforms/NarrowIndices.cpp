//===- NarrowIndices.cpp - Indices in 32 bits -----------------------------===//
//
// An index takes two registers, and two instructions for each step. Where its
// range allows, an op or a loop is given 32-bit operands and its result is
// widened again. LLVM then cancels the casts between such ops.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/Ranges.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gpuc::pipe {
#define GEN_PASS_DEF_NARROWINDICES
#include "gpuc/Dialect/Pipe/Passes.h.inc"
} // namespace gpuc::pipe

using namespace mlir;
using namespace gpuc;
using llvm::ConstantRange;
using tile::LaunchOp;
using tile::Ranges;

static constexpr unsigned narrowBits = 32;
/// The largest extent of a fast variant leaves room below 2^31 for the step of
/// a loop. With TMA it leaves room for sums of a few extents too: registers are
/// scarcer there, and the general variant is hardly slower.
static constexpr int64_t maxExtent = (int64_t{1} << 31) - (int64_t{1} << 20),
                         maxTmaExtent = int64_t{1} << 28;

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

/// The host values from which `values` are computed, in program order.
static SmallVector<OpResult> findHostValues(LaunchOp launch,
                                            SetVector<Value> values) {
  SmallVector<OpResult> found;
  for (unsigned next = 0; next < values.size(); ++next) {
    Value value = values[next];
    Operation *op = value.getDefiningOp();
    if (Value host = launch.getHostValue(value))
      values.insert(host);
    else if (scf::ForOp loop = scf::getForInductionVarOwner(value))
      values.insert_range(loop->getOperands().take_front(2));
    else if (op && isa_and_present<arith::ArithDialect>(op->getDialect()))
      values.insert_range(op->getOperands());
    if (op && op->getBlock() == launch->getBlock())
      found.push_back(cast<OpResult>(value));
  }
  llvm::sort(found, [](OpResult a, OpResult b) {
    return a.getOwner() == b.getOwner()
               ? a.getResultNumber() < b.getResultNumber()
               : a.getOwner()->isBeforeInBlock(b.getOwner());
  });
  return found;
}

static bool isExtent(OpResult value) {
  if (auto metadata =
          dyn_cast<memref::ExtractStridedMetadataOp>(value.getOwner()))
    return llvm::is_contained(metadata.getSizes(), value);
  return isa<memref::DimOp>(value.getOwner());
}

/// Leaves calls with huge extents behind a loop's bounds to the next variant.
static void requireSmallExtents(LaunchOp launch, Ranges &ranges) {
  SetVector<Value> bounds;
  launch.walk([&](scf::ForOp loop) {
    bounds.insert_range(
        loop->getOperands().take_front(loop.getNumControlOperands()));
  });
  int64_t most = llvm::any_of(launch.getArgs().getTypes(),
                              llvm::IsaPred<pipe::TensorMapType>)
                     ? maxTmaExtent
                     : maxExtent;
  for (OpResult extent : findHostValues(launch, bounds)) {
    if (!isExtent(extent))
      continue;
    ImplicitLocOpBuilder b(extent.getLoc(), launch);
    Value limit = arith::ConstantIndexOp::create(b, most);
    pipe::RequireOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::ule, extent, limit),
        "an extent that bounds a loop must be at most " + std::to_string(most));
    ranges.assume(extent, {APInt(64, 0), APInt(64, most + 1)});
  }
}

static Ranges findRanges(LaunchOp launch, bool mayRequire) {
  Ranges ranges;
  if (mayRequire)
    requireSmallExtents(launch, ranges);
  for (OpResult value :
       findHostValues(launch, {launch->operand_begin(), launch->operand_end()}))
    ranges.visit(value.getOwner());
  for (auto [coordinate, extent] :
       llvm::zip(launch.getCoordinates(), launch.getGrid()))
    ranges.assume(coordinate,
                  ConstantRange::getNonEmpty(
                      APInt(64, 0), ranges.get(extent).getUnsignedMax()));
  for (auto [parameter, host] :
       llvm::zip(launch.getParameters(), launch.getArgs()))
    if (host.getType().isIntOrIndex())
      ranges.assume(parameter, ranges.get(host));
  launch.walk<WalkOrder::PreOrder>([&](Operation *op) { ranges.visit(op); });
  return ranges;
}

static bool fits(const ConstantRange &range) {
  return range.getMinSignedBits() <= narrowBits;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

static void narrowOperand(OpOperand &operand) {
  ImplicitLocOpBuilder b(operand.getOwner()->getLoc(), operand.getOwner());
  operand.set(b.createOrFold<arith::IndexCastOp>(b.getIntegerType(narrowBits),
                                                 operand.get()));
}

/// Changes the type of `value`, whose users get an index as before.
static void narrowDefinition(Value value, Ranges &ranges) {
  ConstantRange range = ranges.get(value);
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  value.setType(b.getIntegerType(narrowBits));
  Operation *wide =
      range.isAllNonNegative()
          ? arith::IndexCastUIOp::create(b, b.getIndexType(), value)
          : arith::IndexCastOp::create(b, b.getIndexType(), value)
                .getOperation();
  value.replaceAllUsesExcept(wide->getResult(0), wide);
  ranges.assume(wide->getResult(0), range);
}

/// The result of a comparison or a clamp, if the ranges of its operands decide.
static Value decide(Operation *op, const Ranges &ranges) {
  using namespace arith;
  if (!isa<MinSIOp, MaxSIOp, MinUIOp, CmpIOp>(op) ||
      !op->getOperand(0).getType().isIndex())
    return {};
  Value left = op->getOperand(0), right = op->getOperand(1);
  ConstantRange x = ranges.get(left), y = ranges.get(right);
  bool isAtMost = x.getSignedMax().sle(y.getSignedMin()),
       isAtLeast = x.getSignedMin().sge(y.getSignedMax());
  if (auto compare = dyn_cast<CmpIOp>(op)) {
    OpBuilder b(op);
    if ((compare.getPredicate() == CmpIPredicate::sle && isAtMost) ||
        (compare.getPredicate() == CmpIPredicate::sge && isAtLeast))
      return ConstantOp::create(b, op->getLoc(), b.getBoolAttr(true));
    return {};
  }
  if ((!isAtMost && !isAtLeast) ||
      (isa<MinUIOp>(op) && !(x.isAllNonNegative() && y.isAllNonNegative())))
    return {};
  return isAtMost == isa<MaxSIOp>(op) ? right : left;
}

static void narrowOp(Operation *op, Ranges &ranges) {
  using namespace arith;
  // Sign extension keeps both orders, but not unsigned quotients.
  bool needsZeros = isa<DivUIOp, RemUIOp, CeilDivUIOp>(op);
  if (!needsZeros &&
      !isa<AddIOp, SubIOp, MulIOp, DivSIOp, CeilDivSIOp, FloorDivSIOp, MinSIOp,
           MaxSIOp, MinUIOp, MaxUIOp, SelectOp, CmpIOp>(op))
    return;
  MutableArrayRef<OpOperand> operands = op->getOpOperands().take_back(2);
  for (OpOperand &operand : operands) {
    if (!operand.get().getType().isIndex())
      return;
    ConstantRange range = ranges.get(operand.get());
    if (!fits(range) || (needsZeros && !range.isAllNonNegative()))
      return;
  }
  if (Value result = op->getResult(0); !isa<CmpIOp>(op)) {
    if (!fits(ranges.get(result)))
      return;
    narrowDefinition(result, ranges);
  }
  llvm::for_each(operands, narrowOperand);
  llvm::TypeSwitch<Operation *>(op).Case<AddIOp, SubIOp, MulIOp>(
      [](auto typed) { typed.setOverflowFlags(IntegerOverflowFlags::nsw); });
}

/// Makes a loop from `start` to `start + length` count from zero, if only the
/// length is small.
static void rebase(scf::ForOp loop, Ranges &ranges) {
  Value start = loop.getLowerBound();
  auto end = loop.getUpperBound().getDefiningOp<arith::AddIOp>();
  if (!end || fits(ranges.get(end)) ||
      !llvm::is_contained(end->getOperands(), start))
    return;
  Value length = end.getLhs() == start ? end.getRhs() : end.getLhs();
  if (!fits(ranges.get(length)) ||
      ranges.get(start).signedAddMayOverflow(ranges.get(length)) !=
          ConstantRange::OverflowResult::NeverOverflows)
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value count = loop.getInductionVar();
  loop.setLowerBound(arith::ConstantIndexOp::create(b, 0));
  loop.setUpperBound(length);
  b.setInsertionPointToStart(loop.getBody());
  auto index = arith::AddIOp::create(b, start, count);
  count.replaceAllUsesExcept(index, index);
  ranges.assume(index, ranges.get(count));
  ranges.forget(count);
  ranges.visit(loop.getLowerBound().getDefiningOp());
  ranges.visit(loop);
}

/// A loop that starts beyond a small end may as well start at that end.
static void clampStart(scf::ForOp loop, Ranges &ranges) {
  ConstantRange start = ranges.get(loop.getLowerBound()),
                end = ranges.get(loop.getUpperBound());
  if (fits(start) || !fits(start.smin(end)))
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto clamped =
      arith::MinSIOp::create(b, loop.getLowerBound(), loop.getUpperBound());
  ranges.visit(clamped);
  loop.setLowerBound(clamped);
}

static void narrowLoop(scf::ForOp loop, Ranges &ranges) {
  if (!loop.getStep().getType().isIndex() || loop.getUnsignedCmp() ||
      !ranges.get(loop.getStep()).isAllNonNegative())
    return;
  rebase(loop, ranges);
  clampStart(loop, ranges);
  ConstantRange start = ranges.get(loop.getLowerBound()),
                end = ranges.get(loop.getUpperBound()),
                step = ranges.get(loop.getStep()),
                index = ranges.get(loop.getInductionVar());
  // The counter must also hold the value that ends the loop.
  std::array held = {start, end, step, index, index.add(step)};
  if (!llvm::all_of(held, fits)) {
    if (llvm::any_of(held, [](const ConstantRange &range) {
          return range.getActiveBits() > narrowBits;
        }))
      return;
    loop.setUnsignedCmp(true);
  }
  llvm::for_each(loop->getOpOperands().take_front(loop.getNumControlOperands()),
                 narrowOperand);
  narrowDefinition(loop.getInductionVar(), ranges);
}

namespace {
struct NarrowIndices : pipe::impl::NarrowIndicesBase<NarrowIndices> {
  void runOnOperation() override {
    auto launches = llvm::to_vector(getOperation().getOps<LaunchOp>());
    bool hasFallback = false;
    for (LaunchOp launch : llvm::reverse(launches)) {
      Ranges ranges = findRanges(launch, hasFallback && !launch.getFallback());
      hasFallback = launch.getFallback();
      launch.walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (auto loop = dyn_cast<scf::ForOp>(op))
          narrowLoop(loop, ranges);
        else if (Value known = decide(op, ranges))
          op->getResult(0).replaceAllUsesWith(known);
        else
          narrowOp(op, ranges);
      });
    }
  }
};
} // namespace
