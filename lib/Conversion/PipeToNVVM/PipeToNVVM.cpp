//===- PipeToNVVM.cpp - Launches to kernels -------------------------------===//
//
// Two conversions run in turn. The first takes `pipe` ops and tiles to NVVM and
// scalars, and keeps structured control flow; the second is upstream's.
//
//===----------------------------------------------------------------------===//

#include "Arrays.h"
#include "Collectives.h"
#include "Cooperation.h"
#include "Frame.h"
#include "HelperLoops.h"
#include "Mma.h"
#include "PackPairs.h"
#include "Scalars.h"
#include "TensorMemory.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace gpuc {
#define GEN_PASS_DEF_CONVERTPIPETONVVM
#include "gpuc/Conversion/Passes.h.inc"
} // namespace gpuc

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

static LogicalResult checkWidth(tile::AccessOpInterface access) {
  int64_t width = pipe::getMark(access, pipe::kWidthAttr).value_or(1);
  if (width == 1)
    return success();
  Type type = access.getAccessType();
  std::optional<unsigned> axis = tile::getContiguousAxis(access);
  if (axis && tile::isInRegisters(type) && width != 0 &&
      tile::getRunLength(*tile::getLayout(type), *axis) % width == 0 &&
      width * tile::getStorageBits(type) <= 8 * chunkBytes)
    return success();
  return access->emitOpError()
         << "has a '" << pipe::kWidthAttr << "' that its tile does not allow";
}

/// What the patterns take for granted, and hand-written input may lack.
static LogicalResult checkOp(Operation *op) {
  if (auto access = dyn_cast<tile::AccessOpInterface>(op))
    return checkWidth(access);
  if (isa<pipe::RingOp, pipe::ChannelOp>(op) && !op->hasAttr("offset"))
    return op->emitOpError("has no address; run --pipe-allocate first");
  if (auto role = dyn_cast<pipe::RoleOp>(op); role && !role.getFirstWarp())
    return op->emitOpError("has no warps; run --pipe-allocate first");
  if (!isa_and_present<pipe::PipeDialect>(op->getDialect()) ||
      isa<pipe::RingOp, pipe::ChannelOp, pipe::ViewOp, pipe::RoleOp>(op))
    return success();

  auto role = op->getParentOfType<pipe::RoleOp>();
  if (!role)
    return op->emitOpError("must be in a role");
  if (isa<pipe::CancelOp, pipe::CancelledOp>(op) &&
      !tile::getMachine(op)->cancelsClusters)
    return op->emitOpError("needs a machine that can cancel clusters");
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    Type type = value.getType();
    if (isa<pipe::ChannelType>(type) && !value.getDefiningOp<pipe::ChannelOp>())
      return op->emitOpError("must name a 'pipe.channel' directly");
    if (isa<pipe::RingType>(type) && !pipe::getStorage(value))
      return op->emitOpError(
          "must name a 'pipe.ring' or a view of one directly");
    // Each warp of a role that copies has the indices whole.
    if (const Layout *layout = tile::getLayout(type);
        layout && !isa<pipe::FetchOp, pipe::FlushOp>(op) &&
        layout->size(Input::Lane) * layout->size(Input::Warp) !=
            role.getThreads())
      return op->emitOpError(
          "has a tile that does not span the threads of its role");
  }
  return checkTensorMemoryUse(op);
}

static LogicalResult checkLaunch(tile::LaunchOp launch) {
  if (!launch.getPersistent() || launch.getOps<pipe::RoleOp>().empty() ||
      !isa<func::FuncOp>(launch->getParentOp()))
    return launch.emitOpError("must be persistent and have roles");
  for (Type type : launch.getArgs().getTypes())
    if (!getParameterType(type))
      return launch.emitOpError() << "cannot pass " << type << " to a kernel";
  return failure(
      launch.walk([](Operation *op) -> WalkResult { return checkOp(op); })
          .wasInterrupted());
}

namespace {
struct PipeTypeConverter : TypeConverter {
  explicit PipeTypeConverter(MLIRContext *context) {
    Type shared = LLVM::LLVMPointerType::get(
        context, static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
    addConversion([](Type type) { return type; });
    addConversion([=](pipe::RingType type) {
      return type.isInTensorMemory() ? IntegerType::get(context, 32) : shared;
    });
    addConversion([=](pipe::ChannelType) { return shared; });
    addConversion(
        [=](pipe::SlotType) { return IntegerType::get(context, 32); });
    addConversion(
        [](pipe::TensorMapType type) { return getParameterType(type); });
    addConversion([](MemRefType type, SmallVectorImpl<Type> &parts) {
      parts.append(Array::countParts(type), IndexType::get(type.getContext()));
      return success();
    });
    addConversion([](RankedTensorType type, SmallVectorImpl<Type> &scalars) {
      if (!tile::isInRegisters(type))
        return failure();
      scalars.append(tile::getLayout(type)->size(Input::Register),
                     type.getElementType());
      return success();
    });
  }
};
} // namespace

/// Casts between the two conversions cancel out, and LLVM does the folding.
static LogicalResult convert(Operation *op, const ConversionTarget &target,
                             RewritePatternSet &&patterns) {
  ConversionConfig config;
  config.buildMaterializations = false;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyFullConversion(op, target, std::move(patterns), config);
}

static LogicalResult lowerPipeOps(LLVM::LLVMFuncOp function,
                                  const Kernel &kernel,
                                  const Channels &channels,
                                  const PendingMmas &pending) {
  MLIRContext *context = function.getContext();
  PipeTypeConverter converter(context);
  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  target.addLegalOp<pipe::RoleOp, UnrealizedConversionCastOp>();
  target.addDynamicallyLegalDialect<arith::ArithDialect, math::MathDialect,
                                    ub::UBDialect>(
      [&](Operation *op) { return converter.isLegal(op); });

  RewritePatternSet patterns(context);
  scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                       target);
  populateTilePatterns(converter, patterns);
  populateElementPatterns(converter, patterns, kernel);
  populateDebuggingPatterns(converter, patterns, kernel);
  populateCollectivePatterns(converter, patterns, kernel);
  populateArrayPatterns(converter, patterns);
  populateAccessPatterns(converter, patterns, kernel);
  populateTensorCopyPatterns(converter, patterns, kernel, channels);
  populateThreadCopyPatterns(converter, patterns, kernel);
  populateMemoryPatterns(converter, patterns, kernel);
  populateTensorMemoryPatterns(converter, patterns, kernel);
  populateAccumulatePatterns(converter, patterns, kernel);
  populateCooperationPatterns(converter, patterns, kernel);
  populateTurnPatterns(converter, patterns, kernel);
  populateMmaPatterns(converter, patterns, kernel, pending);
  channels.populatePatterns(converter, patterns, kernel);
  if (failed(convert(function, target, std::move(patterns))))
    return failure();

  IRRewriter rewriter(context);
  function.walk([&](pipe::RoleOp role) {
    shareBaseInWarp(role, kernel);
    rewriter.inlineBlockBefore(role.getBody(), role);
    role.erase();
  });
  return success();
}

namespace {
struct ConvertPipeToNVVM
    : gpuc::impl::ConvertPipeToNVVMBase<ConvertPipeToNVVM> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                    LLVM::LLVMDialect, math::MathDialect, NVVM::NVVMDialect,
                    pipe::PipeDialect, scf::SCFDialect, ub::UBDialect>();
  }

  LogicalResult lower(tile::LaunchOp launch, ModuleOp kernels) {
    const Machine *machine = tile::getMachine(launch);
    if (!machine || failed(checkLaunch(launch)))
      return failure();
    drainMulticastChannels(launch);
    FailureOr<Channels> channels = Channels::analyze(launch, waitLimitMs);
    if (failed(channels))
      return failure();
    keepHelperLoopsLean(launch);
    PendingMmas pending(launch);
    Kernel kernel;
    LLVM::LLVMFuncOp function =
        buildFrame(launch, kernels, *machine, *channels, kernel, pdl);
    if (failed(lowerPipeOps(function, kernel, *channels, pending)) ||
        failed(lowerScalarOps(function)))
      return failure();
    packCarriedPairs(function);
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<tile::LaunchOp> launches;
    module.walk([&](tile::LaunchOp launch) { launches.push_back(launch); });
    auto kernels = module.lookupSymbol<ModuleOp>(kKernelModuleName);
    if (!kernels) {
      auto b = OpBuilder::atBlockEnd(module.getBody());
      kernels = ModuleOp::create(b, module.getLoc(), kKernelModuleName);
    }
    for (tile::LaunchOp launch : launches)
      if (failed(lower(launch, kernels)))
        return signalPassFailure();
  }
};
} // namespace
