//===- Accumulators.cpp - MMAs into tensor memory -------------------------===//
//
// Control flow that carried an accumulator carries an `i1` in its place:
// whether the slot holds a value yet.
//
//===----------------------------------------------------------------------===//

#include "Accumulators.h"
#include "Rings.h"
#include "gpuc/Dialect/Tile/Chains.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/Rewrites.h"
#include "gpuc/Layout/Distribution.h"
#include "gpuc/Target/BlockScales.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gpuc;
using Step = tile::Chain::Step;

template <typename Op>
static Op inIssuer(Op op) {
  pipe::setMark(op, pipe::kStreamAttr, llvm::to_underlying(pipe::Stream::Mma));
  return op;
}

namespace {
class ChainConversion {
public:
  ChainConversion(const tile::Chain &chain, Transfers &transfers);

  void run();

private:
  /// Converts `steps`, which the issuer runs while it holds `slot`. Without a
  /// slot, the compute role hands it one for each stretch between rescales.
  /// Takes and returns whether the accumulator has a value.
  Value convert(ArrayRef<Step> steps, Value slot, Value isSet);
  Value convert(const Step &step, Value slot, Value isSet);
  Value convertControlFlow(const Step &step, Value slot, Value isSet);
  Value handToIssuer(const Step &step);
  Value accumulateFromZero();
  Value accumulateInPlace();

  Value getBool(bool value) {
    return arith::ConstantIntOp::create(b, b.getI1Type(), value);
  }

  const tile::Chain &chain;
  Transfers &transfers;
  ImplicitLocOpBuilder b;
  RankedTensorType type;
  Value initial, ring, channel;
  /// The columns beside each accumulator that scales pass through, if any do.
  Value staging;
  /// What each rescale multiplies by.
  DenseMap<Operation *, Value> factors;
  /// In program order.
  SmallVector<Operation *> replaced;
};
} // namespace

ChainConversion::ChainConversion(const tile::Chain &chain, Transfers &transfers)
    : chain(chain), transfers(transfers),
      b(chain.steps.front().op->getLoc(), chain.steps.front().op),
      type(cast<RankedTensorType>(chain.getResult().getType())),
      initial(chain.start->get()) {
  DenseSet<Value> accumulators;
  int64_t scaleColumns = 0;
  chain.walk([&](const Step &step) {
    if (auto mma = dyn_cast<tile::MmaOp>(step.op); mma && mma.isScaled())
      scaleColumns = std::max(
          scaleColumns,
          countScaleColumns(*tile::getLayout(mma.getAScales().getType())) +
              countScaleColumns(*tile::getLayout(mma.getBScales().getType())));
    if (isa<tile::MmaOp>(step.op))
      b.setLoc(step.op->getLoc());
    if (Operation *rescale = step.rescale)
      factors[rescale] = tile::getRowFactors(
          rescale,
          rescale->getOperand(accumulators.contains(rescale->getOperand(1))));
    accumulators.insert(step.getResult());
    if (auto loop = dyn_cast<scf::ForOp>(step.op))
      accumulators.insert(loop.getRegionIterArg(step.index));
  });
  const Layout &rows = *tile::getLayout(type);
  ring = transfers.declareRing(
      b.getLoc(),
      b.getType<pipe::RingType>(tile::withLayout(
          type, tensorAccumulatorLayout(rows.span(0), rows.span(1)))));
  SmallVector<Value, 2> rings = {ring};
  if (scaleColumns > 0)
    rings.push_back(
        staging = transfers.declareRing(
            b.getLoc(), b.getType<pipe::RingType>(tile::withLayout(
                            RankedTensorType::get({tensorLanes, scaleColumns},
                                                  b.getI32Type()),
                            tensorMemoryLayout(tensorLanes, scaleColumns)))));
  channel = transfers.declareChannel(b.getLoc(), b.getInsertionBlock(), rings);
}

/// Returns the issuer's slot.
Value ChainConversion::handToIssuer(const Step &step) {
  b.setInsertionPoint(step.op);
  Value rows = factors.lookup(step.rescale);
  if (rows && rows.getType() == type) {
    auto vector = tile::withLayout(type.clone(type.getShape().take_front()),
                                   dropAxes(*tile::getLayout(type), {1}));
    SplatElementsAttr constant;
    rows =
        matchPattern(rows, m_Constant(&constant))
            ? Value(arith::ConstantOp::create(b, constant.resizeSplat(vector)))
            : tensor::SplatOp::create(b, rows.getDefiningOp()->getOperand(0),
                                      vector);
  }
  Value slot = pipe::AcquireOp::create(b, channel);
  if (rows) {
    pipe::RescaleOp::create(b, step.rescale->getLoc(), rows, ring, slot, type,
                            step.rescale->hasAttr(tile::kMostlyIdentityAttr));
    replaced.push_back(step.rescale);
  }
  pipe::CommitOp::create(b, channel, slot);
  return inIssuer(pipe::WaitOp::create(b, channel));
}

Value ChainConversion::convertControlFlow(const Step &step, Value slot,
                                          Value isSet) {
  Value result = step.getResult();
  result.setType(b.getI1Type());
  auto loop = dyn_cast<scf::ForOp>(step.op);
  Value entering = isSet, leaving;
  if (loop) {
    loop.getInitsMutable()[step.index].set(isSet);
    entering = loop.getRegionIterArg(step.index);
    entering.setType(b.getI1Type());
  }
  for (auto [region, steps] : llvm::zip(step.op->getRegions(), step.regions)) {
    leaving = convert(steps, slot, entering);
    region.front().getTerminator()->setOperand(step.index, leaving);
  }
  if (matchPattern(isSet, m_One()))
    return isSet;
  if (!loop || !matchPattern(leaving, m_One()))
    return result;
  // The compute role then has no need to run the loop.
  b.setInsertionPoint(loop);
  return b.createOrFold<arith::OrIOp>(
      isSet, b.createOrFold<arith::CmpIOp>(
                 loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                       : arith::CmpIPredicate::slt,
                 loop.getLowerBound(), loop.getUpperBound()));
}

Value ChainConversion::convert(const Step &step, Value slot, Value isSet) {
  auto mma = dyn_cast<tile::MmaOp>(step.op);
  if (!mma)
    return convertControlFlow(step, slot, isSet);
  b.setInsertionPoint(mma);
  Transfers::Buffer left = transfers.getBuffer(mma.getA()),
                    right = transfers.getBuffer(mma.getB());
  SmallVector<Value, 3> scales, slots;
  if (mma.isScaled()) {
    for (auto [held, at] : {transfers.getBuffer(mma.getAScales()),
                            transfers.getBuffer(mma.getBScales()),
                            Transfers::Buffer{staging, slot}}) {
      scales.push_back(held);
      slots.push_back(at);
    }
  }
  inIssuer(pipe::AccumulateOp::create(
      b, mma.getLoc(), left.ring, left.slot, right.ring, right.slot, ring, slot,
      isSet, scales, slots, mma.getAUnsigned(), mma.getBUnsigned()));
  replaced.push_back(mma);
  return getBool(true);
}

Value ChainConversion::convert(ArrayRef<Step> steps, Value slot, Value isSet) {
  Value handed;
  for (auto [index, step] : llvm::enumerate(steps)) {
    if (!slot && !handed && !step.rescalesInside())
      handed = handToIssuer(step);
    isSet = convert(step, slot ? slot : handed, isSet);
    if (const Step *next = index + 1 < steps.size() ? &step + 1 : nullptr;
        handed && (!next || next->rescale || next->rescalesInside())) {
      b.setInsertionPointAfter(step.op);
      inIssuer(pipe::ReleaseOp::create(b, channel, std::exchange(handed, {})));
    }
  }
  return isSet;
}

/// Leaves `b` where `reader` needs the result.
static void moveToReader(OpBuilder &b, Operation *reader, Operation *last) {
  if (reader == last)
    b.setInsertionPointAfter(last->getNextNode());
  else
    b.setInsertionPoint(reader);
}

Value ChainConversion::accumulateFromZero() {
  Operation *reader = chain.getReader(), *last = chain.steps.back().op;
  Value slot = inIssuer(pipe::AcquireOp::create(b, channel));
  Value isSet = convert(chain.steps, slot, getBool(false));
  b.setInsertionPointAfter(last);
  inIssuer(pipe::CommitOp::create(b, channel, slot));

  moveToReader(b, reader, last);
  slot = pipe::WaitOp::create(b, channel);
  if (!matchPattern(isSet, m_One())) {
    auto branch =
        scf::IfOp::create(b, arith::XOrIOp::create(b, isSet, getBool(true)));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(branch.thenYield());
    pipe::WriteOp::create(b, arith::ConstantOp::create(b, b.getZeroAttr(type)),
                          ring, slot);
  }
  Value sum = pipe::ReadOp::create(b, type, ring, slot);
  pipe::ReleaseOp::create(b, channel, slot);
  if (matchPattern(initial, m_AnyZeroFloat()) ||
      matchPattern(initial, m_Zero()))
    return sum;
  Operation *add = type.getElementType().isInteger()
                       ? arith::AddIOp::create(b, initial, sum).getOperation()
                       : arith::AddFOp::create(b, initial, sum).getOperation();
  add->setAttr(pipe::kComputeAttr, b.getUnitAttr());
  return add->getResult(0);
}

Value ChainConversion::accumulateInPlace() {
  Operation *reader = chain.getReader(), *last = chain.steps.back().op;
  channel.getDefiningOp()->setAttr(kPinnedAttr, b.getUnitAttr());
  pipe::WriteOp::create(b, initial, ring, pipe::PeekOp::create(b, channel));
  convert(chain.steps, Value(), getBool(true));
  moveToReader(b, reader, last);
  return pipe::ReadOp::create(b, type, ring, pipe::PeekOp::create(b, channel));
}

void ChainConversion::run() {
  // The flag that takes the result's place has uses of its own.
  auto uses =
      llvm::to_vector(llvm::make_pointer_range(chain.getResult().getUses()));
  Value result = chain.rescales() ? accumulateInPlace() : accumulateFromZero();
  for (OpOperand *use : uses)
    use->set(result);
  for (Operation *op : llvm::reverse(replaced)) {
    if (Attribute role = op->getAttr(tile::kRoleAttr))
      result.getDefiningOp()->setAttr(tile::kRoleAttr, role);
    auto broadcasts =
        llvm::filter_to_vector(op->getOperands(), [](Value value) {
          return value.getDefiningOp<tile::BroadcastOp>() && value.hasOneUse();
        });
    op->erase();
    for (Value broadcast : broadcasts)
      broadcast.getDefiningOp()->erase();
  }
}

void gpuc::convertChains(tile::LaunchOp launch, Transfers &transfers) {
  for (const tile::Chain &chain :
       tile::findChains(launch, tile::runsOnTensorCores))
    ChainConversion(chain, transfers).run();
}
