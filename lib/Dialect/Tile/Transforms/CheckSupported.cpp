//===- CheckSupported.cpp - What can be lowered ---------------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_CHECKSUPPORTED
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

/// The most dimensions that a tensor map has.
static constexpr int64_t maxMemRefRank = 5;
/// Far more than an SM holds; it keeps sizes in bytes clear of overflow.
static constexpr int64_t maxTileElements = int64_t{1} << 24;

template <typename... Parts>
static InFlightDiagnostic unsupported(Location loc, Parts &&...what) {
  InFlightDiagnostic error = emitError(loc);
  (error << ... << what) << " is not supported yet";
  return error;
}

static bool isStorable(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({8U, 16U, 32U, 64U},
                              type.getIntOrFloatBitWidth());
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

static LogicalResult checkMemRef(Location loc, MemRefType type) {
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (!isStorable(type.getElementType()))
    return unsupported(loc, "a memref of ", type.getElementType());
  if (type.getMemorySpace())
    return emitError(loc, "a memref cannot name a memory space");
  if (failed(type.getStridesAndOffset(strides, offset)))
    return emitError(loc, "a memref must be contiguous or 'strided'");
  if (offset != 0 && ShapedType::isStatic(offset))
    return unsupported(loc, "a memref with a static offset");
  return success();
}

static LogicalResult checkType(Location loc, Type type) {
  if (auto memref = dyn_cast<MemRefType>(type))
    return checkMemRef(loc, memref);
  if (auto tile = dyn_cast<RankedTensorType>(type)) {
    if (!tile.hasStaticShape())
      return emitError(loc)
             << "a tile must have a static shape, unlike " << type;
    if (tile.getEncoding())
      return emitError(loc, "a tile cannot have an encoding");
    int64_t elements = 1;
    for (int64_t extent : tile.getShape())
      if (llvm::MulOverflow(elements, extent, elements) ||
          elements > maxTileElements)
        return emitError(loc) << type << " is too large for a tile";
    if (tile.getElementType().isIndex())
      return unsupported(loc, "a tile of 'index'");
    type = tile.getElementType();
  }
  if (isStorable(type) || type.isSignlessInteger(1) || type.isIndex())
    return success();
  return unsupported(loc, "the type ", type);
}

static LogicalResult checkAccess(Operation *op, RankedTensorType tile,
                                 MemRefType memref) {
  if (memref.getRank() > maxMemRefRank)
    return unsupported(op->getLoc(), "a memref of rank above ", maxMemRefRank);
  std::optional<unsigned> dim = getContiguousDim(memref);
  if (!dim || *dim < memref.getRank() - tile.getRank())
    return unsupported(
        op->getLoc(),
        "a tile with no dimension of stride 1 in its memref's type");
  return success();
}

static LogicalResult checkLoad(LoadOp load) {
  Value padding = load.getPadding();
  if (padding && !matchPattern(padding, m_Zero()) &&
      !matchPattern(padding, m_PosZeroFloat()))
    return unsupported(load.getLoc(), "padding other than zero");
  if (!isTile(load.getType()))
    return unsupported(load.getLoc(), "a scalar load");
  return checkAccess(load, cast<RankedTensorType>(load.getType()),
                     load.getMemref().getType());
}

static LogicalResult checkMma(MmaOp mma) {
  Type a = getElementTypeOrSelf(mma.getA()),
       b = getElementTypeOrSelf(mma.getB());
  Type acc = getElementTypeOrSelf(mma.getAcc());
  if (a == b && isa<Float16Type, BFloat16Type>(a) && acc.isF32())
    return success();
  return unsupported(mma.getLoc(), "an MMA of ", a, " and ", b, " into ", acc)
         << "; the operands must both be 'f16' or 'bf16', and the accumulator "
            "'f32'";
}

static LogicalResult checkArith(Operation *op) {
  // PTX has no exact remainder, and LLVM no rounding modes for it.
  if (isa<arith::RemFOp, arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return unsupported(op->getLoc(), "'", op->getName(), "'");
  if (auto trunc = dyn_cast<arith::TruncFOp>(op);
      trunc && trunc.getRoundingmode())
    return unsupported(op->getLoc(), "a rounding mode");
  if (isa<arith::ConstantOp>(op) && isTile(op->getResultTypes()[0]) &&
      !isSplat(op))
    return unsupported(op->getLoc(), "a constant tile of different elements");
  return success();
}

static LogicalResult checkDeviceOp(Operation *op) {
  for (Type type : op->getResultTypes()) {
    if (isa<MemRefType>(type))
      return unsupported(op->getLoc(), "a memref that comes from '",
                         op->getName(), "'");
    if (failed(checkType(op->getLoc(), type)))
      return failure();
  }
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([](LoadOp load) { return checkLoad(load); })
      .Case([](StoreOp store) -> LogicalResult {
        auto type = dyn_cast<RankedTensorType>(store.getAccessType());
        if (!type)
          return unsupported(store.getLoc(), "a scalar store");
        return checkAccess(store, type, store.getMemref().getType());
      })
      .Case([](MmaOp mma) { return checkMma(mma); })
      .Case([](memref::DimOp dim) -> LogicalResult {
        std::optional<int64_t> index = dim.getConstantIndex();
        if (!index)
          return unsupported(dim.getLoc(),
                             "'memref.dim' of a computed dimension");
        if (*index < 0 ||
            *index >= cast<ShapedType>(dim.getSource().getType()).getRank())
          return emitError(dim.getLoc())
                 << "the memref has no dimension " << *index;
        return success();
      })
      .Case<TransposeOp, tensor::SplatOp, scf::ForOp, scf::IfOp, scf::YieldOp>(
          [](auto) { return success(); })
      .Default([](Operation *other) -> LogicalResult {
        if (isa_and_present<arith::ArithDialect>(other->getDialect()))
          return checkArith(other);
        return unsupported(other->getLoc(), "'", other->getName(), "'");
      });
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (function.getNumResults() != 0)
    return unsupported(function.getLoc(), "a function with results");
  for (BlockArgument argument : function.getArguments()) {
    if (isa<TensorType>(argument.getType()))
      return unsupported(argument.getLoc(), "a tensor as an argument");
    if (failed(checkType(argument.getLoc(), argument.getType())))
      return failure();
  }
  for (auto launch : function.getOps<LaunchOp>()) {
    if (launch.getTileWarps())
      continue;
    if (launch.getRegion()
            .walk<WalkOrder::PreOrder>(
                [](Operation *op) -> WalkResult { return checkDeviceOp(op); })
            .wasInterrupted())
      return failure();
  }
  return success();
}

namespace {
struct CheckSupported : gpuc::tile::impl::CheckSupportedBase<CheckSupported> {
  void runOnOperation() override {
    if (failed(checkFunction(getOperation())))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
