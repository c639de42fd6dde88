//===- PairPoints.cpp - Points in pairs -----------------------------------===//
//
// Two CTAs can share their MMAs if they take the same path and need the same
// right operands. A kernel cannot choose that as it runs, so an odd extent is
// rounded up. The extra points are *phantoms*: each repeats its peer, but
// reaches no memory that the launch writes.
//
//===----------------------------------------------------------------------===//

#include "ChooseOrder.h"
#include "Grids.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/PointOrder.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_PAIRPOINTS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {

class Pairing {
public:
  explicit Pairing(LaunchOp launch);

  /// Empty if there is none.
  StringRef findObstacle();
  void apply();

private:
  StringRef checkMma(MmaOp mma, const PairDifferences &differences);
  StringRef checkPhantoms();
  void addPhantoms();
  void pairCtas();

  LaunchOp launch;
  scf::ForOp points;
  /// The marked ops. Each is null unless there is exactly one.
  Operation *extent = nullptr, *coordinate = nullptr;
  std::optional<int64_t> staticExtent;
  /// The accesses to what the launch writes, and what they read.
  SmallVector<AccessOpInterface> variant;
  SmallVector<Value> variantValues;
  /// The branches that a phantom never takes.
  SmallVector<scf::IfOp> skipped;
};

} // namespace

static Operation *findOnly(LaunchOp launch, StringRef mark) {
  SmallVector<Operation *, 1> found;
  launch.getRegion().walk([&](Operation *op) {
    if (op->hasAttr(mark))
      found.push_back(op);
  });
  return found.size() == 1 ? found.front() : nullptr;
}

Pairing::Pairing(LaunchOp launch)
    : launch(launch), points(dyn_cast_if_present<scf::ForOp>(
                          findOnly(launch, kIndependentAttr))),
      extent(findOnly(launch, kPairedExtentAttr)),
      coordinate(findOnly(launch, kPairedCoordinateAttr)) {
  if (extent)
    staticExtent = getConstantIntValue(extent->getOperand(0));
  LaunchAnalysis analysis(launch);
  launch.walk([&](AccessOpInterface access) {
    // What is outside the points reads the grid, alike in all CTAs.
    if (analysis.isInvariant(access) || !points || !points->isAncestor(access))
      return;
    variant.push_back(access);
    llvm::append_range(variantValues, access->getResults());
  });
}

//===----------------------------------------------------------------------===//
// Obstacles
//===----------------------------------------------------------------------===//

/// Whether all that becomes of `tile` is right operands of one type.
static bool isOnlyRightOperand(Value tile, Type type) {
  return llvm::all_of(tile.getUses(), [&](OpOperand &use) {
    if (auto transpose = dyn_cast<TransposeOp>(use.getOwner()))
      return isOnlyRightOperand(transpose, type);
    auto mma = dyn_cast<MmaOp>(use.getOwner());
    return mma && &use == &mma.getBMutable() && tile.getType() == type;
  });
}

StringRef Pairing::checkMma(MmaOp mma, const PairDifferences &differences) {
  if (!differences.runsAlike(mma))
    return "neighbouring points take different paths";
  // A pair would keep such an accumulator in other lanes.
  if (getLayout(mma.getA().getType())->size(Input::dim(0)) == shortRows)
    return "an MMA has only 64 rows";
  RankedTensorType type = mma.getB().getType();
  Value source = mma.getB();
  while (auto transpose = source.getDefiningOp<TransposeOp>())
    source = transpose->getOperand(0);
  if (!source.getDefiningOp<LoadOp>())
    return "the right operand of an MMA is not loaded directly";
  if (differences.get(source) ||
      (mma.getBScales() && differences.get(mma.getBScales())))
    return "neighbouring points have different right operands";
  if (!isOnlyRightOperand(source, type))
    return "the right operand of an MMA is needed whole elsewhere";
  if (!halveColumns(type))
    return "a right operand is too wide or too narrow to be halved";
  return {};
}

/// A phantom reads padding where its peer reads what the launch writes, and so
/// may compute values that the program never would. They must decide nothing,
/// but for branches that it can simply leave out.
StringRef Pairing::checkPhantoms() {
  Dependences invented(launch, variantValues);
  WalkResult walk = points.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op);
        branch && invented.getPath(op) && !branch.elseBlock()) {
      skipped.push_back(branch);
      return WalkResult::skip();
    }
    bool isUnsafe = isa<PrintOp>(op) || invented.getPath(op) ||
                    (isa<AssertOp, cf::AssertOp, memref::SubViewOp>(op) &&
                     invented.get(op->getOperands()));
    return isUnsafe ? WalkResult::interrupt() : WalkResult::advance();
  });
  llvm::erase_if(variant, [&](Operation *access) {
    return llvm::any_of(
        skipped, [&](Operation *branch) { return branch->isAncestor(access); });
  });
  if (walk.wasInterrupted() ||
      llvm::any_of(variant, [](AccessOpInterface access) {
        return access.getIndices().empty();
      }))
    return "a point cannot be repeated without effect, to fill an odd grid";
  return {};
}

StringRef Pairing::findObstacle() {
  if (!mayPair(launch))
    return "the launch is pinned";
  if (launch.getFallback())
    return "the general variant has none";
  if (!points || !extent || !coordinate)
    return "no dimension of the grid keeps both the trip counts and the right "
           "operands";
  if (staticExtent && !suitsPairs(*staticExtent))
    return "the grid is odd and small";
  if (launch->hasAttr(kUnevenAttr) && !isa<CastOpInterface>(extent))
    return "the points are drawn from a counter, one at a time";

  PairDifferences differences(launch, variantValues);
  StringRef obstacle;
  launch.walk([&](MmaOp mma) {
    if (obstacle.empty() && runsOnTensorCores(mma))
      obstacle = checkMma(mma, differences);
  });
  return obstacle.empty() && staticExtent.value_or(1) % 2 != 0 ? checkPhantoms()
                                                               : obstacle;
}

//===----------------------------------------------------------------------===//
// The grid
//===----------------------------------------------------------------------===//

static Value roundUpToEven(ImplicitLocOpBuilder &b, Value number) {
  Value two = arith::ConstantIndexOp::create(b, 2);
  return b.createOrFold<arith::MulIOp>(
      b.createOrFold<arith::CeilDivUIOp>(number, two), two);
}

/// An index outside the array does what a branch would, and leaves the
/// structure of the program, and so its schedule, as it is.
static void sendNowhere(AccessOpInterface access, Value condition) {
  ImplicitLocOpBuilder b(access.getLoc(), access);
  OpOperand &index =
      access->getOpOperand(access.getIndices().getBeginOperandIndex());
  Type type = index.get().getType();
  Value outside = arith::ConstantOp::create(
      b, b.getIntegerAttr(getElementTypeOrSelf(type),
                          isTile(type) ? -1 : kNowhere));
  if (isTile(type))
    outside = tensor::SplatOp::create(b, outside, type);
  index.set(arith::SelectOp::create(b, condition, outside, index.get()));
}

void Pairing::addPhantoms() {
  Value real = extent->getOperand(0), along = coordinate->getResult(0);
  ImplicitLocOpBuilder b(launch.getLoc(), extent);
  extent->setOperand(0, roundUpToEven(b, real));

  b.setInsertionPointAfter(coordinate);
  auto uses = llvm::to_vector(llvm::make_pointer_range(along.getUses()));
  Value last =
      b.createOrFold<arith::SubIOp>(real, arith::ConstantIndexOp::create(b, 1));
  // The maximum changes nothing, and tells later passes so.
  Value repeated =
      arith::MaxSIOp::create(b, arith::MinUIOp::create(b, along, last),
                             arith::ConstantIndexOp::create(b, 0));
  for (OpOperand *use : uses)
    use->set(repeated);

  Value isPhantom =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, along, real);
  for (AccessOpInterface access : variant)
    sendNowhere(access, isPhantom);
  for (scf::IfOp branch : skipped) {
    b.setInsertionPoint(branch);
    Value isReal =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ne, along, real);
    branch.getConditionMutable().assign(
        arith::AndIOp::create(b, branch.getCondition(), isReal));
  }
}

/// Makes the number of CTAs even, and counts the phantoms of a grid that the
/// host knows. Those of any other are counted by the loop's own bound.
void Pairing::pairCtas() {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  auto onHost = [&](Value value) -> Value {
    std::optional<int64_t> constant = getConstantIntValue(value);
    return constant ? arith::ConstantIndexOp::create(b, *constant)
                    : launch.getHostValue(value);
  };
  Value ctas = countPairedCtas(b, SmCountOp::create(b, b.getIndexType()));
  if (isa<CastOpInterface>(extent)) {
    Value real = onHost(extent->getOperand(0));
    Value rest = b.createOrFold<arith::DivUIOp>(
        onHost(points.getUpperBound()),
        b.createOrFold<arith::MaxUIOp>(real,
                                       arith::ConstantIndexOp::create(b, 1)));
    Value count = countAndCheckPoints(b, {rest, roundUpToEven(b, real)});
    ctas = arith::MinUIOp::create(b, count, ctas);
    ImplicitLocOpBuilder inside(b.getLoc(), points);
    points.setUpperBound(captureIndex(inside, launch, count));
  } else {
    // The host may know that there are no points.
    ctas = arith::MulIOp::create(
        b, ctas,
        arith::MinUIOp::create(b, launch.getGrid().front(),
                               arith::ConstantIndexOp::create(b, 1)));
  }
  launch.getGridMutable().assign(ctas);
  points.setStep(launch.capture(ctas));
}

void Pairing::apply() {
  pairCtas();
  if (staticExtent.value_or(1) % 2 != 0)
    addPhantoms();
  launch.eraseUnusedParameters();
}

namespace {
struct PairPoints : gpuc::tile::impl::PairPointsBase<PairPoints> {
  void runOnOperation() override {
    for (auto launch : getOperation().getOps<LaunchOp>()) {
      if (launch->hasAttr(kPairingObstacleAttr) ||
          !containsOp(launch, runsOnTensorCores))
        continue;
      const Machine *machine = getMachine(launch);
      if (!machine)
        return signalPassFailure();
      if (!pairsMmas(*machine))
        return;
      Pairing pairing(launch);
      StringRef obstacle = pairing.findObstacle();
      if (obstacle.empty())
        pairing.apply();
      launch->setAttr(kPairingObstacleAttr,
                      StringAttr::get(&getContext(), obstacle));
    }
  }
};
} // namespace
