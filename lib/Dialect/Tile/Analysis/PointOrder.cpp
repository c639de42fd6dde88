//===- PointOrder.cpp - What two CTAs can share ---------------------------===//

#include "gpuc/Dialect/Tile/PointOrder.h"

#include "gpuc/Target/SharedLayouts.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// A CTA holds half of each instruction's columns, so one has to span them all.
static constexpr int64_t maxColumns = 256;
/// The copy engine loses speed on shorter rows.
static constexpr unsigned leastRowBytes = 64;

PairDifferences::PairDifferences(LaunchOp launch, ValueRange others)
    : Dependences(launch,
                  llvm::to_vector(llvm::concat<Value>(
                      ValueRange(launch.getCoordinates()), others)),
                  kSameInPairAttr) {}

/// Both CTAs make equally many trips through the loop over points.
bool PairDifferences::runsAlike(Operation *op) const {
  bool isInPoint = false;
  for (op = op->getParentOp(); !isa<LaunchOp>(op); op = op->getParentOp()) {
    if (op->hasAttr(kIndependentAttr))
      isInPoint = true;
    else if (getPath(op))
      return false;
  }
  return isInPoint;
}

Value tile::countPairedCtas(ImplicitLocOpBuilder &b, Value sms) {
  Value two = arith::ConstantIndexOp::create(b, 2);
  return arith::MulIOp::create(
      b, arith::DivUIOp::create(b, arith::MaxUIOp::create(b, sms, two), two),
      two);
}

unsigned tile::getContiguousDim(RankedTensorType matrix) {
  ArrayRef<Mode> columns = getLayout(matrix)->modes(Input::dim(1));
  return !columns.empty() && columns.front().stride == 1;
}

RankedTensorType tile::halveColumns(RankedTensorType operand) {
  const Layout &layout = *getLayout(operand);
  unsigned bits = getStorageBits(operand);
  int64_t columns = layout.size(Input::dim(1));
  std::optional<unsigned> swizzle = matchSwizzleBytes(layout, bits);
  if (!swizzle || columns > maxColumns || columns % (bits == 8 ? 32 : 16) != 0)
    return {};
  std::optional<Layout> half = swizzledLayout(
      {layout.size(Input::dim(0)), columns / 2}, getContiguousDim(operand),
      bits, std::max(*swizzle, chunkBytes));
  if (!half ||
      matchSwizzleBytes(*half, bits) < std::min(*swizzle, leastRowBytes))
    return {};
  return withLayout(RankedTensorType::get({operand.getDimSize(0), columns / 2},
                                          operand.getElementType()),
                    *half);
}
