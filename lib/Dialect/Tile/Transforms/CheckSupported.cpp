//===- CheckSupported.cpp - What can be lowered ---------------------------===//

#include "gpuc/Dialect/Tile/Passes.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace gpuc::tile {
#define GEN_PASS_DEF_CHECKSUPPORTED
#include "gpuc/Dialect/Tile/Passes.h.inc"
} // namespace gpuc::tile

using namespace mlir;
using namespace gpuc::tile;

static LogicalResult checkMemRef(Location loc, MemRefType type) {
  Type element = type.getElementType();
  if (!isElementType(element) || element.isTF32() ||
      (element.isIntOrFloat() && element.getIntOrFloatBitWidth() == 4))
    return emitError(loc) << "a memref cannot hold " << element;
  if (type.getMemorySpace())
    return emitError(loc, "a memref cannot name a memory space");
  if (!type.isStrided())
    return emitError(loc, "a memref must be contiguous or 'strided'");
  return success();
}

static LogicalResult checkType(Location loc, Type type) {
  if (auto memref = dyn_cast<MemRefType>(type))
    return checkMemRef(loc, memref);
  if (!isTile(type))
    return isElementType(type)
               ? success()
               : emitError(loc) << "the type " << type << " is not supported";
  if (!isValidTile(type))
    return emitError(loc) << "a tile has static, positive extents and a "
                             "supported element type, unlike "
                          << type;
  if (cast<RankedTensorType>(type).getEncoding())
    return emitError(loc, "a tile cannot have an encoding");
  return success();
}

static bool isSupported(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<IntegerAttr, FloatAttr, DenseElementsAttr>(constant.getValue());
  return isa_and_present<arith::ArithDialect, math::MathDialect, TileDialect>(
             op->getDialect()) ||
         isa<cf::AssertOp, memref::CastOp, memref::DimOp, memref::SubViewOp,
             scf::ConditionOp, scf::ForallOp, scf::ForOp, scf::IfOp,
             scf::InParallelOp, scf::WhileOp, scf::YieldOp, tensor::ExtractOp,
             tensor::SplatOp, ub::PoisonOp>(op);
}

static LogicalResult checkDeviceOp(Operation *op) {
  if (!isSupported(op) || isa<SmCountOp, ConvertOp>(op))
    return emitError(op->getLoc())
           << "'" << op->getName() << "' is not supported in a launch";
  // A constant loses its place when it is hoisted.
  Operation *blamed = isa<UnknownLoc>(op->getLoc()) && !op->use_empty()
                          ? *op->user_begin()
                          : op;
  for (Type type : op->getResultTypes())
    if (failed(checkType(blamed->getLoc(), type)))
      return failure();

  if (!isa<memref::CastOp, memref::SubViewOp>(op) &&
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<MemRefType>))
    return emitError(op->getLoc()) << "a memref that comes from '"
                                   << op->getName() << "' is not supported";
  if (auto dim = dyn_cast<memref::DimOp>(op)) {
    std::optional<int64_t> index = dim.getConstantIndex();
    if (!index)
      return emitError(dim.getLoc(),
                       "the dimension of 'memref.dim' must be a constant");
    if (*index < 0 ||
        *index >= cast<ShapedType>(dim.getSource().getType()).getRank())
      return emitError(dim.getLoc())
             << "the memref has no dimension " << *index;
  }
  return success();
}

static LogicalResult checkArgument(BlockArgument argument) {
  if (isa<TensorType>(argument.getType()))
    return emitError(argument.getLoc(),
                     "a tensor as an argument is not supported yet");
  if (failed(checkType(argument.getLoc(), argument.getType())))
    return failure();
  auto memref = dyn_cast<MemRefType>(argument.getType());
  if (int64_t offset = memref ? memref.getStridesAndOffset().second : 0;
      offset != 0 && ShapedType::isStatic(offset))
    return emitError(argument.getLoc(),
                     "an argument cannot have a static offset");
  return success();
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (function.getNumResults() != 0)
    return emitError(function.getLoc(),
                     "a function with results is not supported yet");
  for (BlockArgument argument : function.getArguments())
    if (failed(checkArgument(argument)))
      return failure();
  for (auto launch : function.getOps<LaunchOp>())
    if (!launch.getTileWarps() &&
        launch.getRegion()
            .walk<WalkOrder::PreOrder>(
                [](Operation *op) -> WalkResult { return checkDeviceOp(op); })
            .wasInterrupted())
      return failure();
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
