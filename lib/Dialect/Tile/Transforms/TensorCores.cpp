//===- TensorCores.cpp - Placing MMAs and their operands ------------------===//

#include "TensorCores.h"

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Splits.h"
#include "gpuc/Dialect/Tile/Timeline.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {

/// An operand as it is before any transpositions.
struct Source {
  explicit Source(Value operand) : tile(operand) {
    while (auto transpose = tile.getDefiningOp<TransposeOp>()) {
      isTransposed ^= transpose.getPermutation().front() == 1;
      tile = transpose.getSource();
    }
  }

  Value tile;
  bool isTransposed = false;
};

class Placement {
public:
  Placement(LaunchOp launch, const Machine &machine, int64_t sharedBytes)
      : launch(launch), machine(machine), analysis(launch), timeline(launch),
        sharedBytes(sharedBytes) {}

  MmaPlacement run();

private:
  /// Returns why it cannot, if so.
  std::optional<StringRef> plan(MmaOp mma, const SplitOption &option);
  /// The type of the left operand in registers, or null if it is better not
  /// there.
  RankedTensorType getHeldType(MmaOp mma, const SplitOption &option);
  void hold(OpOperand &operand, RankedTensorType type);
  LoadOp getStreamedLoad(Value tile);
  /// The operand's type in shared memory, or null if it has none.
  RankedTensorType getOperandType(Value operand, ArrayRef<int64_t> padded,
                                  unsigned kAxis, unsigned maxSwizzle);
  Type getSourceType(Value operand, RankedTensorType type) {
    return Source(operand).isTransposed ? getTransposedType(type, {1, 0})
                                        : type;
  }
  void moveToShared(OpOperand &operand, RankedTensorType type);

  LaunchOp launch;
  const Machine &machine;
  LaunchAnalysis analysis;
  Timeline timeline;
  int64_t sharedBytes;
  SmallVector<SharedUse> uses;
  SmallVector<std::pair<OpOperand *, RankedTensorType>> operands;
  llvm::MapVector<Value, Layout> accumulators;
  /// The copies in shared memory of a tile, by their type.
  DenseMap<std::pair<Value, Type>, Value> buffers;
  MmaPlacement result;
};

} // namespace

LoadOp Placement::getStreamedLoad(Value tile) {
  auto load = tile.getDefiningOp<LoadOp>();
  return load && analysis.canStream(load) ? load : nullptr;
}

RankedTensorType Placement::getOperandType(Value operand,
                                           ArrayRef<int64_t> padded,
                                           unsigned kAxis,
                                           unsigned maxSwizzle) {
  // Only 16-bit operands can lie either way round, and so keep their source's.
  unsigned bits = getStorageBits(operand.getType()), axis = kAxis;
  if (bits == 16) {
    Source source(operand);
    auto access = source.tile.getDefiningOp<AccessOpInterface>();
    axis = (access ? getContiguousAxis(access).value_or(1) : 1) ^
           source.isTransposed;
  }
  std::optional<Layout> layout = swizzledLayout(padded, axis, bits, maxSwizzle);
  return layout ? withLayout(operand.getType(), *layout) : nullptr;
}

void Placement::moveToShared(OpOperand &operand, RankedTensorType type) {
  Source source(operand.get());
  Type sourceType = getSourceType(operand.get(), type);
  ImplicitLocOpBuilder b(source.tile.getLoc(), launch.getContext());
  Value &buffer = buffers[{source.tile, sourceType}];
  if (!buffer) {
    // At the definition, which may be outside the loop that the MMA is in.
    b.setInsertionPointAfterValue(source.tile);
    if (LoadOp load = getStreamedLoad(source.tile)) {
      buffer = b.clone(*load)->getResult(0);
      buffer.setType(sourceType);
    } else {
      buffer = ConvertOp::create(b, sourceType, source.tile);
    }
  }
  b.setInsertionPoint(operand.getOwner());
  operand.set(source.isTransposed ? TransposeOp::create(b, type, buffer,
                                                        ArrayRef<int64_t>{1, 0})
                                  : buffer);
}

/// A tile that is computed anew for each MMA need not go through shared memory.
/// With 16 bits, it has the layout of an accumulator.
RankedTensorType Placement::getHeldType(MmaOp mma, const SplitOption &option) {
  RankedTensorType type = mma.getA().getType();
  PaddedShape shape(mma, option.split);
  Source source(mma.getA());
  Operation *maker = source.tile.getDefiningOp();
  if (auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
      loop && llvm::is_contained(loop.getRegionIterArgs(), source.tile))
    maker = loop.getTiedLoopYieldedValue(cast<BlockArgument>(source.tile))
                ->get()
                .getDefiningOp();
  if (getStorageBits(type) != 16 || source.isTransposed || !maker ||
      isa<AccessOpInterface>(maker) ||
      source.tile.getParentBlock() != mma->getBlock() ||
      option.split.columns > 1 || shape.k != type.getDimSize(1))
    return {};
  type = withLayout(
      type, withShape(*operandALayout(shape.m, shape.k, option.split.rows, 16),
                      type.getShape()));
  return shape.registers + countRegisters(type) <= option.registers ? type
                                                                    : nullptr;
}

/// The first conversion suggests the layout to whatever makes the operand, and
/// the second insists on it. Mostly neither moves anything.
void Placement::hold(OpOperand &operand, RankedTensorType type) {
  ImplicitLocOpBuilder b(operand.get().getLoc(), operand.getOwner());
  Value suggested =
      ConvertOp::create(b, operand.get().getType(), operand.get());
  result.accumulators.insert({suggested, *getLayout(type)});
  operand.set(ConvertOp::create(b, type, suggested));
}

std::optional<StringRef> Placement::plan(MmaOp mma, const SplitOption &option) {
  Split split = option.split;
  PaddedShape shape(mma, split);
  if (shape.registers > option.registers)
    return "its accumulator does not fit in the registers";
  Layout layout =
      withShape(*accumulatorLayout(shape.m, shape.n, split.rows, split.columns),
                mma.getType().getShape());

  RankedTensorType a = getHeldType(mma, option), b;
  if (!a)
    a = getOperandType(mma.getA(), {shape.m, shape.k}, 1, 128);
  // Warpgroups that split the columns need blocks that they can each start on.
  for (unsigned swizzle = 128; a && !b && swizzle >= chunkBytes; swizzle /= 2)
    if (auto type = getOperandType(mma.getB(), {shape.k, shape.n}, 0, swizzle);
        type && planMma(withLayout(mma.getType(), layout), a, type))
      b = type;
  if (!b)
    return "no instruction has its shape";

  std::array placed = {std::pair(&mma.getAMutable(), a),
                       std::pair(&mma.getBMutable(), b)};
  size_t earlier = uses.size();
  for (auto [operand, type] : placed)
    if (isInSharedMemory(type))
      uses.push_back(
          {Source(operand->get()).tile, getSourceType(operand->get(), type),
           mma, gpuc::sharedBytes(*getLayout(type), getStorageBits(type))});
  int64_t bytes = countPeakBytes(timeline, uses);
  if (bytes > sharedBytes) {
    uses.truncate(earlier);
    return "shared memory has no room left for its operands";
  }

  llvm::append_range(operands, placed);
  accumulators.insert({mma, layout});
  result.operandBytes = bytes;
  result.warps = split.groups() * warpsPerGroup;
  return std::nullopt;
}

MmaPlacement Placement::run() {
  SplitOption option = getUntriedChoice(listSplits(launch, machine));
  launch.walk([&](MmaOp mma) {
    if (suitsTensorCores(mma))
      if (std::optional<StringRef> obstacle = plan(mma, option))
        result.obstacles[mma] = *obstacle;
  });
  for (auto [operand, type] : operands) {
    if (isInSharedMemory(type))
      moveToShared(*operand, type);
    else
      hold(*operand, type);
  }
  // Later layouts overrule earlier ones.
  for (const auto &accumulator : accumulators)
    result.accumulators.insert(accumulator);

  launch.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isa<LoadOp, TransposeOp>(op) && op->use_empty())
      op->erase();
  });
  return std::move(result);
}

MmaPlacement tile::placeMmas(LaunchOp launch, const Machine &machine,
                             int64_t sharedBytes) {
  return Placement(launch, machine, sharedBytes).run();
}
