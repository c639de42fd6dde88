//===- AssignLayouts.cpp - Place every tile -------------------------------===//
//
// Loads and MMAs anchor layouts, which then flow forwards: a transposition
// relabels its operand, and an elementwise op follows its first operand in
// registers. What has no anchor takes the layout of an accumulator. Splats are
// remade in whichever layout is wanted.
//
// Each way of sharing tiles among warpgroups is tried on a copy of the launch,
// and the first that the hardware can run is kept.
//
//===----------------------------------------------------------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"
#include "gpuc/Target/Registers.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"
#include "gpuc/Target/Wgmma.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

namespace {

/// How many warpgroups share a tile's rows and columns.
struct Split {
  unsigned rows, columns;
  unsigned groups() const { return rows * columns; }
};

/// In order of preference. A second or third warpgroup hides the latencies of
/// the first; more leave too few registers. Splitting columns comes last, as it
/// makes each warpgroup read all of the left operand.
constexpr Split splits[] = {{2, 1}, {3, 1}, {1, 1}, {4, 1},
                            {1, 2}, {2, 2}, {1, 3}, {1, 4}};

class Assignment {
public:
  Assignment(const Machine &machine, Split split)
      : split(split), budget(splitRegisters(machine, split.groups()).tiles) {}

  LogicalResult run(LaunchOp launch);

  /// Why `run` failed.
  std::optional<Diagnostic> obstacle;

private:
  LogicalResult assign(Block &block);
  LogicalResult assign(Operation *op);
  LogicalResult assignLoad(LoadOp load);
  LogicalResult assignMma(MmaOp mma);
  LogicalResult assignTranspose(TransposeOp transpose);
  LogicalResult assignElementwise(Operation *op);
  LogicalResult assignControlFlow(Operation *op);

  /// Makes `operand` have `layout`, remaking or converting its value.
  LogicalResult coerce(OpOperand &operand, const Layout &layout);
  LogicalResult coerceToShared(OpOperand &operand, unsigned contiguousDim);
  LogicalResult coerceToRegisters(OpOperand &operand);

  std::optional<Layout> getRegisterLayout(Operation *op, Type type);
  std::optional<Layout> getSharedLayout(Operation *op, Type type,
                                        unsigned contiguousDim);
  LogicalResult checkRegisters(Operation *op);

  Diagnostic &fail(Operation *op) {
    return obstacle.emplace(op->getLoc(), DiagnosticSeverity::Error);
  }

  Split split;
  unsigned budget;
};

} // namespace

static Type withoutLayout(Type type) {
  return cast<RankedTensorType>(type).dropEncoding();
}

std::optional<Layout> Assignment::getRegisterLayout(Operation *op, Type type) {
  ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
  if (shape.size() == 2) {
    if (auto layout =
            accumulatorLayout(shape[0], shape[1], split.rows, split.columns))
      return layout;
    if (auto layout =
            accumulatorLayout(shape[1], shape[0], split.rows, split.columns))
      return layout->permuteOutputs({1, 0});
  }
  fail(op) << "computing on " << withoutLayout(type)
           << " is not supported yet; the shape must be a multiple of 64x8";
  return std::nullopt;
}

std::optional<Layout> Assignment::getSharedLayout(Operation *op, Type type,
                                                  unsigned contiguousDim) {
  auto tile = cast<ShapedType>(type);
  unsigned bits = tile.getElementTypeBitWidth();
  if (bits < 8) {
    fail(op) << "moving " << withoutLayout(type)
             << " between threads is not supported yet";
    return std::nullopt;
  }
  // Warpgroups that share the contiguous dimension must each start on a block
  // of
  // it.
  int64_t part = tile.getDimSize(contiguousDim) * bits / 8 / split.columns;
  unsigned maxSwizzle = split.columns == 1 ? 128 : std::gcd<int64_t>(part, 128);
  auto layout =
      swizzledLayout(tile.getShape(), contiguousDim, bits, maxSwizzle);
  if (!layout)
    fail(op)
        << withoutLayout(type)
        << " is not supported yet; its rows must be a multiple of 16 bytes";
  return layout;
}

LogicalResult Assignment::coerce(OpOperand &operand, const Layout &layout) {
  Value value = operand.get();
  RankedTensorType type = withLayout(value.getType(), layout);
  if (value.getType() == type)
    return success();
  Operation *user = operand.getOwner();
  OpBuilder b(user);

  if (Operation *op = value.getDefiningOp();
      isSplat(op) && !layout.isShared()) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      operand.set(arith::ConstantOp::create(
          b, op->getLoc(),
          cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type)));
    else
      operand.set(
          tensor::SplatOp::create(b, op->getLoc(), op->getOperand(0), type));
    return success();
  }

  // Registers and shared memory alternate.
  if (failed(layout.isShared() ? coerceToRegisters(operand)
                               : coerceToShared(operand, type.getRank() - 1)))
    return failure();
  const Layout *registers = getLayout(operand.get().getType()),
               *shared = &layout;
  if (!layout.isShared())
    std::swap(registers, shared);
  if (!planSharedAccess(*registers, *shared, type.getElementTypeBitWidth())) {
    fail(user) << "moving " << withoutLayout(type)
               << " through shared memory is not supported yet";
    return failure();
  }
  operand.set(ConvertOp::create(b, user->getLoc(), type, operand.get()));
  return success();
}

LogicalResult Assignment::coerceToShared(OpOperand &operand,
                                         unsigned contiguousDim) {
  Type type = operand.get().getType();
  if (isInSharedMemory(type))
    return success();
  auto layout = getSharedLayout(operand.getOwner(), type, contiguousDim);
  return layout ? coerce(operand, *layout) : failure();
}

LogicalResult Assignment::coerceToRegisters(OpOperand &operand) {
  Type type = operand.get().getType();
  if (isInRegisters(type))
    return success();
  auto layout = getRegisterLayout(operand.getOwner(), type);
  return layout ? coerce(operand, *layout) : failure();
}

LogicalResult Assignment::assignLoad(LoadOp load) {
  MemRefType memref = load.getMemref().getType();
  auto type = cast<RankedTensorType>(load.getType());
  unsigned leading = memref.getRank() - type.getRank();
  auto layout = getSharedLayout(load, type, *getContiguousDim(memref) - leading);
  if (layout)
    load.getResult().setType(withLayout(load.getType(), *layout));
  return success(layout.has_value());
}

LogicalResult Assignment::assignMma(MmaOp mma) {
  RankedTensorType type = mma.getType(), a = mma.getA().getType();
  auto failOnShape = [&] {
    fail(mma)
        << "an MMA of " << type.getDimSize(0) << "x" << type.getDimSize(1)
        << "x" << a.getDimSize(1)
        << " is not supported yet; the shape must be a multiple of 64x8x16";
    return failure();
  };
  auto layout = accumulatorLayout(type.getDimSize(0), type.getDimSize(1),
                                  split.rows, split.columns);
  if (!layout)
    return failOnShape();
  mma.getResult().setType(withLayout(type, *layout));
  if (failed(checkRegisters(mma)) ||
      failed(coerceToShared(mma.getAMutable(), 1)) ||
      failed(coerceToShared(mma.getBMutable(), 0)) ||
      failed(coerce(mma.getAccMutable(), *layout)))
    return failure();
  if (!planWgmma(*layout, *getLayout(mma.getA().getType()),
                 *getLayout(mma.getB().getType()), a.getElementTypeBitWidth()))
    return failOnShape();
  return success();
}

LogicalResult Assignment::assignTranspose(TransposeOp transpose) {
  if (isSplat(transpose.getSource().getDefiningOp()) &&
      failed(coerceToRegisters(transpose.getSourceMutable())))
    return failure();
  transpose.getResult().setType(getTransposedType(
      transpose.getSource().getType(), transpose.getPermutation()));
  return success();
}

LogicalResult Assignment::assignElementwise(Operation *op) {
  auto anchor = llvm::find_if(op->getOperandTypes(), isInRegisters);
  std::optional<Layout> layout =
      anchor != op->getOperandTypes().end()
          ? *getLayout(*anchor)
          : getRegisterLayout(op, op->getResultTypes()[0]);
  if (!layout)
    return failure();
  for (OpResult result : op->getResults())
    result.setType(withLayout(result.getType(), *layout));
  if (failed(checkRegisters(op)))
    return failure();
  for (OpOperand &operand : op->getOpOperands())
    if (isTile(operand.get().getType()) && failed(coerce(operand, *layout)))
      return failure();
  return success();
}

LogicalResult Assignment::assignControlFlow(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  for (OpResult result : op->getResults()) {
    if (!isTile(result.getType()))
      continue;
    auto layout = getRegisterLayout(op, result.getType());
    if (!layout)
      return failure();
    result.setType(withLayout(result.getType(), *layout));
    if (!loop)
      continue;
    loop.getRegionIterArg(result.getResultNumber()).setType(result.getType());
    if (failed(coerce(loop.getInitArgsMutable()[result.getResultNumber()],
                      *layout)))
      return failure();
  }
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      if (failed(assign(block)))
        return failure();
      for (auto [yielded, type] : llvm::zip(
               block.getTerminator()->getOpOperands(), op->getResultTypes()))
        if (isTile(type) && failed(coerce(yielded, *getLayout(type))))
          return failure();
    }
  }
  return checkRegisters(op);
}

/// The results of one op are live together, whatever the schedule.
LogicalResult Assignment::checkRegisters(Operation *op) {
  int64_t registers = 0, bytes = 0;
  for (Type type :
       llvm::make_filter_range(op->getResultTypes(), isInRegisters)) {
    auto tile = cast<ShapedType>(type);
    registers += countRegisters(tile);
    bytes += tile.getNumElements() * tile.getElementTypeBitWidth() / 8;
  }
  if (registers <= budget)
    return success();
  fail(op) << "the results of '" << op->getName().getStringRef() << "' take "
           << bytes
           << " bytes, which do not fit in registers; use smaller tiles";
  return failure();
}

LogicalResult Assignment::assign(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](LoadOp load) { return assignLoad(load); })
      .Case([&](StoreOp store) {
        return coerceToRegisters(store.getValueMutable());
      })
      .Case([&](MmaOp mma) { return assignMma(mma); })
      .Case([&](TransposeOp transpose) { return assignTranspose(transpose); })
      .Case<scf::ForOp, scf::IfOp>([&](auto) { return assignControlFlow(op); })
      .Default([&](auto) {
        if (isSplat(op) || llvm::none_of(op->getResultTypes(), isTile))
          return success();
        return assignElementwise(op);
      });
}

LogicalResult Assignment::assign(Block &block) {
  return success(llvm::all_of(
      block, [&](Operation &op) { return succeeded(assign(&op)); }));
}

LogicalResult Assignment::run(LaunchOp launch) {
  if (failed(assign(*launch.getBody())))
    return failure();
  launch.walk([](Operation *op) {
    if (isSplat(op) && op->use_empty())
      op->erase();
  });
  launch.setTileWarps(split.groups() * warpsPerGroup);
  return success();
}

static LogicalResult assignLayouts(LaunchOp launch) {
  const Machine *machine = getMachine(launch);
  if (!machine)
    return failure();
  // One warpgroup asks the least of shapes, so its obstacle is the real one.
  std::optional<Diagnostic> obstacle;
  for (Split split : splits) {
    OwningOpRef<LaunchOp> copy = launch.clone();
    Assignment assignment(*machine, split);
    if (succeeded(assignment.run(*copy))) {
      OpBuilder(launch).insert(copy.release());
      launch.erase();
      return success();
    }
    if (split.groups() == 1)
      obstacle = std::move(assignment.obstacle);
  }
  launch.getContext()->getDiagEngine().emit(std::move(*obstacle));
  return failure();
}

namespace {
struct AssignLayouts : tile::impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    for (auto launch :
         llvm::make_early_inc_range(getOperation().getOps<LaunchOp>()))
      if (!launch.getTileWarps() && failed(assignLayouts(launch)))
        return signalPassFailure();
  }
};
} // namespace
