//===- TensorCores.cpp - Placing MMAs and their operands ------------------===//

#include "TensorCores.h"

#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {

/// How many warpgroups share an accumulator's rows and columns.
struct Split {
  unsigned rows, columns;
  unsigned groups() const { return rows * columns; }
};

/// In order of preference. A second or third warpgroup hides the latencies of
/// the first; more leave too few registers. Splitting columns comes last, as it
/// makes each warpgroup read all of the left operand.
constexpr Split splits[] = {{2, 1}, {3, 1}, {1, 1}, {4, 1},
                            {1, 2}, {2, 2}, {1, 3}, {1, 4}};

/// The shape of an MMA, rounded up to whole instructions.
struct PaddedShape {
  PaddedShape(MmaOp mma, Split split) {
    ArrayRef<int64_t> a = mma.getA().getType().getShape();
    m = llvm::alignTo(a[0], 64 * split.rows);
    k = llvm::alignTo(a[1], 256 / getStorageBits(mma.getA().getType()));
    // Beyond the widest instruction, a warpgroup's columns must halve evenly.
    int64_t columns =
        llvm::divideCeil(mma.getType().getDimSize(1), split.columns);
    n = llvm::alignTo(columns, columns > 256 ? 16 : 8) * split.columns;
    registers = m * n / (split.groups() * threadsPerGroup);
  }

  int64_t m, n, k;
  /// Of the accumulator, per thread.
  int64_t registers;
};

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
        sharedBytes(sharedBytes) {}

  MmaPlacement run();

private:
  Split chooseSplit(ArrayRef<MmaOp> mmas);
  /// Returns why it cannot, if so.
  std::optional<StringRef> place(MmaOp mma, Split split);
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
  int64_t sharedBytes;
  /// The copies in shared memory of a tile, by their type.
  DenseMap<std::pair<Value, Type>, Value> buffers;
  MmaPlacement result;
};

} // namespace

/// A split must hold the accumulators, and should hold what loops carry. Then
/// the least padding wins.
Split Placement::chooseSplit(ArrayRef<MmaOp> mmas) {
  int64_t carriedBytes = 0;
  launch.walk([&](scf::ForOp loop) {
    int64_t bytes = 0;
    for (Type type : llvm::make_filter_range(loop.getResultTypes(), isTile))
      bytes += countBytes(type);
    carriedBytes = std::max(carriedBytes, bytes);
  });

  auto cost = [&](Split split) {
    int64_t budget = splitRegisters(machine, split.groups()).tiles, misfits = 0,
            work = 0;
    for (MmaOp mma : mmas) {
      PaddedShape shape(mma, split);
      misfits += shape.registers > budget;
      work += shape.m * shape.n * shape.k;
    }
    int64_t excess =
        carriedBytes / (4 * split.groups() * threadsPerGroup) - budget;
    return std::tuple(misfits, std::max<int64_t>(excess, 0), work);
  };
  return *llvm::min_element(
      splits, [&](Split a, Split b) { return cost(a) < cost(b); });
}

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

std::optional<StringRef> Placement::place(MmaOp mma, Split split) {
  PaddedShape shape(mma, split);
  if (shape.registers > splitRegisters(machine, split.groups()).tiles)
    return "its accumulator does not fit in the registers";
  Layout layout =
      withShape(*accumulatorLayout(shape.m, shape.n, split.rows, split.columns),
                mma.getType().getShape());

  // Warpgroups that split the columns need blocks that they can each start on.
  RankedTensorType a = getOperandType(mma.getA(), {shape.m, shape.k}, 1, 128),
                   b;
  for (unsigned swizzle = 128; a && !b && swizzle >= chunkBytes; swizzle /= 2)
    if (auto type = getOperandType(mma.getB(), {shape.k, shape.n}, 0, swizzle);
        type && planMma(withLayout(mma.getType(), layout), a, type))
      b = type;
  if (!b)
    return "no instruction has its shape";

  int64_t bytes = 0;
  for (auto [operand, type] :
       {std::pair(mma.getA(), a), std::pair(mma.getB(), b)})
    if (!buffers.contains({Source(operand).tile, getSourceType(operand, type)}))
      bytes += gpuc::sharedBytes(*getLayout(type), getStorageBits(type));
  // Operands that do not fit even alone are the user's to shrink, and an error.
  if (result.operandBytes + bytes > sharedBytes &&
      bytes <= machine.sharedBytesPerCTA)
    return "shared memory has no room left for its operands";

  moveToShared(mma.getAMutable(), a);
  moveToShared(mma.getBMutable(), b);
  result.operandBytes += bytes;
  result.accumulators.insert({mma, layout});
  result.warps = split.groups() * warpsPerGroup;
  return std::nullopt;
}

MmaPlacement Placement::run() {
  SmallVector<MmaOp> mmas;
  launch.walk([&](MmaOp mma) {
    if (suitsTensorCores(mma))
      mmas.push_back(mma);
    else
      recordFallback(mma, "the MMA runs as FMAs: the tensor cores take neither "
                          "batches nor its types");
  });
  if (mmas.empty())
    return {};

  Split split = chooseSplit(mmas);
  for (MmaOp mma : mmas) {
    if (std::optional<StringRef> obstacle = place(mma, split)) {
      recordFallback(mma, "the MMA runs as FMAs: " + *obstacle);
      if (!launch.getFallback())
        emitWarning(mma.getLoc())
            << "this MMA does not use the tensor cores: " << *obstacle;
    }
  }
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
