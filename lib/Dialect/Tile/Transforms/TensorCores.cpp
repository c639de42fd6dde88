//===- TensorCores.cpp - Placing MMAs and their operands ------------------===//

#include "TensorCores.h"
#include "ColumnBudget.h"
#include "Parts.h"
#include "Scales.h"
#include "SharedTiles.h"

#include "gpuc/Dialect/Tile/Chains.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Splits.h"
#include "gpuc/Dialect/Tile/Timeline.h"
#include "gpuc/Target/BlockScales.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"
#include "gpuc/Target/Tcgen05.h"
#include "gpuc/Target/TensorMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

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
      : launch(launch), machine(machine), analysis(launch),
        shared(analysis, machine), timeline(launch), columns(timeline, machine),
        sharedBytes(sharedBytes) {}

  MmaPlacement run();

private:
  bool hasTensorMemory() const { return machine.tensorMemoryColumns > 0; }
  void placeChains(const SplitOption &option);
  /// Returns why it cannot, if so.
  std::optional<StringRef> plan(MmaOp mma, const SplitOption &option);
  /// The type of the left operand in registers, or null if it is better not
  /// there.
  RankedTensorType getHeldType(MmaOp mma, const SplitOption &option);
  void hold(OpOperand &operand, RankedTensorType type);
  /// The same for tensor memory, in which it then has room.
  RankedTensorType getTensorMemoryType(MmaOp mma, Split split);
  void moveToTensorMemory(OpOperand &operand, RankedTensorType type,
                          Split split);
  /// The operand's type in shared memory, or null if it has none.
  RankedTensorType getOperandType(Value operand, ArrayRef<int64_t> padded,
                                  unsigned kAxis, unsigned maxSwizzle,
                                  bool isPacked);

  LaunchOp launch;
  const Machine &machine;
  LaunchAnalysis analysis;
  SharedTiles shared;
  Timeline timeline;
  ColumnBudget columns;
  int64_t sharedBytes;
  SmallVector<SharedUse> uses;
  SmallVector<std::pair<OpOperand *, RankedTensorType>> operands, scales;
  llvm::MapVector<Value, Layout> accumulators;
  /// The copies in tensor memory of a tile, by their type.
  DenseMap<std::pair<Value, Type>, Value> buffers;
  MmaPlacement result;
};

} // namespace

RankedTensorType Placement::getOperandType(Value operand,
                                           ArrayRef<int64_t> padded,
                                           unsigned kAxis, unsigned maxSwizzle,
                                           bool isPacked) {
  // Some operands can lie either way round, and so keep their source's.
  unsigned bits = getStorageBits(operand.getType()), axis = kAxis;
  if (bits == 16 || (bits == 8 && hasTensorMemory() && !isPacked))
    axis = shared.getNaturalAxis(operand);
  return shared.chooseType(operand, padded, axis, maxSwizzle);
}

/// Whether `operand` would have to change threads to be a left operand. It is
/// made in any layout as easily, unless it comes from a product.
static bool isTransposedProduct(Value operand) {
  Source source(operand);
  if (!source.isTransposed)
    return false;
  SetVector<Value> tiles;
  tiles.insert(source.tile);
  for (size_t next = 0; next < tiles.size(); ++next) {
    Operation *op = tiles[next].getDefiningOp();
    if (!op || isa<MmaOp>(op) || op->getNumRegions() > 0)
      return true;
    for (Value input : op->getOperands())
      if (isTile(input.getType()))
        tiles.insert(input);
  }
  return false;
}

/// A tile that is computed anew for each MMA need not go through shared memory.
/// With 16 bits, it has the layout of an accumulator.
RankedTensorType Placement::getHeldType(MmaOp mma, const SplitOption &option) {
  RankedTensorType type = mma.getA().getType();
  PaddedShape shape(mma, option.split, machine);
  Source source(mma.getA());
  Operation *maker = source.tile.getDefiningOp();
  if (auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
      loop && llvm::is_contained(loop.getRegionIterArgs(), source.tile))
    maker = loop.getTiedLoopYieldedValue(cast<BlockArgument>(source.tile))
                ->get()
                .getDefiningOp();
  if (getStorageBits(type) != 16 || isTransposedProduct(mma.getA()) || !maker ||
      isa<AccessOpInterface>(maker) || shared.isLoaded(source.tile) ||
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

RankedTensorType Placement::getTensorMemoryType(MmaOp mma, Split split) {
  Value a = mma.getA();
  Operation *maker = a.getDefiningOp();
  PaddedShape shape(mma, split, machine);
  // A tf32 that lies across K passes through registers anyway.
  bool isCopied = shared.isLoaded(a) && (getStorageBits(a.getType()) < 32 ||
                                         shared.getNaturalAxis(a) == 1);
  if (mma.isScaled() || isTransposedProduct(a) ||
      Source(a).tile.getDefiningOp<AccessOpInterface>() || isCopied ||
      isFolded(shape.m, shape.n) ||
      shape.k != mma.getA().getType().getDimSize(1) ||
      !rowLayout(shape.m, shape.k, split.rows, split.columns))
    return {};
  Block *block = a.getParentBlock();
  Layout layout = tensorMemoryLayout(shape.m, shape.k);
  if (failed(columns.take(maker ? maker : &block->front(),
                          block->findAncestorOpInBlock(*mma),
                          tensorBytes(layout, getStorageBits(a.getType())),
                          /*isOptional=*/true)))
    return {};
  return withLayout(a.getType(), layout);
}

void Placement::moveToTensorMemory(OpOperand &operand, RankedTensorType type,
                                   Split split) {
  Value tile = operand.get();
  Value &buffer = buffers[{tile, type}];
  if (!buffer) {
    ImplicitLocOpBuilder b(tile.getLoc(), launch.getContext());
    b.setInsertionPointAfterValue(tile);
    auto write = ConvertOp::create(b, type, tile);
    Coordinates padded = getLayout(type)->inputSizes();
    hold(write.getSourceMutable(),
         withLayout(type, withShape(*rowLayout(padded[0], padded[1], split.rows,
                                               split.columns),
                                    type.getShape())));
    buffer = write;
  }
  operand.set(buffer);
}

/// Finds the MMAs that a role of their own cannot run, or whose accumulators
/// have no room.
void Placement::placeChains(const SplitOption &option) {
  auto isEligible = [&](MmaOp mma) {
    if (!suitsTensorCores(mma))
      return false;
    for (Operation *op = mma->getParentOp(); op != launch;
         op = op->getParentOp())
      if (analysis.needsComputeRole(op))
        result.obstacles[mma] = "whether it runs depends on a tile";
    return !result.obstacles.contains(mma);
  };
  for (const Chain &chain : findChains(launch, isEligible)) {
    SmallVector<MmaOp> mmas;
    chain.walk([&](const Chain::Step &step) {
      if (auto mma = dyn_cast<MmaOp>(step.op))
        mmas.push_back(mma);
    });
    PaddedShape shape(mmas.front(), option.split, machine);
    // The scales of each MMA pass through columns beside the accumulator.
    int64_t scaleColumns = 0;
    for (MmaOp mma :
         llvm::make_filter_range(mmas, std::mem_fn(&MmaOp::isScaled))) {
      auto [left, right] =
          getScaleLayouts(mma, PaddedShape(mma, option.split, machine));
      scaleColumns = std::max(scaleColumns, countScaleColumns(left) +
                                                countScaleColumns(right));
    }
    if (failed(columns.take(
            chain.steps.front().op, chain.getReader(),
            tensorBytes(tensorAccumulatorLayout(shape.m, shape.n), 32) +
                scaleColumns * tensorColumnBytes,
            /*isOptional=*/false)))
      for (MmaOp mma : mmas)
        result.obstacles[mma] =
            "tensor memory has no room left for its accumulator";
  }
}

std::optional<StringRef> Placement::plan(MmaOp mma, const SplitOption &option) {
  Split split = option.split;
  PaddedShape shape(mma, split, machine);
  if (!hasTensorMemory() && shape.registers > option.registers)
    return "its accumulator does not fit in the registers";
  Layout layout =
      withShape(*(hasTensorMemory() ? rowLayout : accumulatorLayout)(
                    shape.m, shape.n, split.rows, split.columns),
                mma.getType().getShape());

  auto hasPlan = [&](RankedTensorType a, RankedTensorType b) {
    return hasTensorMemory()
               ? planTcgen05(tensorAccumulatorLayout(shape.m, shape.n),
                             *getLayout(a), *getLayout(b), getStorageBits(b))
                     .has_value()
               : planMma(withLayout(mma.getType(), layout), a, b).has_value();
  };
  RankedTensorType a = hasTensorMemory() ? getTensorMemoryType(mma, split)
                                         : getHeldType(mma, option),
                   b;
  bool isPacked =
      mma.isScaled() && mma.getA().getType().getElementType().isInteger();
  if (!a)
    a = getOperandType(mma.getA(), {shape.m, shape.k}, 1, 128, isPacked);
  // Warpgroups that split the columns need blocks that they can each start on.
  for (unsigned swizzle = 128; a && !b && swizzle >= chunkBytes; swizzle /= 2)
    if (auto type = getOperandType(mma.getB(), {shape.k, shape.n}, 0, swizzle,
                                   isPacked);
        type && hasPlan(a, type))
      b = type;
  if (!b)
    return "no instruction has its shape";

  std::array placed = {std::pair(&mma.getAMutable(), a),
                       std::pair(&mma.getBMutable(), b)};
  size_t earlier = uses.size();
  for (auto [operand, type] : placed)
    if (isInSharedMemory(type)) {
      auto [tile, stored] = shared.getStored({operand->get(), type});
      uses.push_back(
          {tile, stored, mma,
           gpuc::sharedBytes(*getLayout(stored), getStorageBits(stored))});
    }
  SmallVector<std::pair<OpOperand *, RankedTensorType>, 2> scaling;
  if (mma.isScaled()) {
    auto [left, right] = getScaleLayouts(mma, shape);
    for (const auto &[operand, layout] :
         {std::pair(&mma.getAScalesMutable()[0], left),
          std::pair(&mma.getBScalesMutable()[0],
                    right.permuteInputs({1, 0}))}) {
      scaling.emplace_back(operand,
                           withLayout(operand->get().getType(), layout));
      uses.push_back({operand->get(), scaling.back().second, mma,
                      gpuc::sharedBytes(layout, 8)});
    }
  }
  int64_t bytes = countPeakBytes(timeline, uses);
  if (bytes > sharedBytes) {
    uses.truncate(earlier);
    return "shared memory has no room left for its operands";
  }

  llvm::append_range(operands, placed);
  llvm::append_range(scales, scaling);
  accumulators.insert({mma, layout});
  result.operandBytes = bytes;
  result.warps = split.groups() * warpsPerGroup;
  return std::nullopt;
}

MmaPlacement Placement::run() {
  SplitOption option = getUntriedChoice(listSplits(launch, machine));
  if (hasTensorMemory())
    placeChains(option);
  launch.walk([&](MmaOp mma) {
    if (suitsTensorCores(mma) && !result.obstacles.contains(mma))
      if (std::optional<StringRef> obstacle = plan(mma, option))
        result.obstacles[mma] = *obstacle;
  });
  for (auto [operand, type] : operands) {
    if (isInSharedMemory(type))
      operand->set(shared.place({operand->get(), type}, operand->getOwner()));
    else if (isInTensorMemory(type))
      moveToTensorMemory(*operand, type, option.split);
    else
      hold(*operand, type);
  }
  for (auto [operand, type] : scales)
    operand->set(shared.place({operand->get(), type}, operand->getOwner()));
  // Later layouts overrule earlier ones.
  for (const auto &accumulator : accumulators)
    result.accumulators.insert(accumulator);

  eraseUnusedWholes(launch);
  return std::move(result);
}

MmaPlacement tile::placeMmas(LaunchOp launch, const Machine &machine,
                             int64_t sharedBytes) {
  return Placement(launch, machine, sharedBytes).run();
}
