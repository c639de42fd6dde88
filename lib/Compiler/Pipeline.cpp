//===- Pipeline.cpp - The passes, in order --------------------------------===//

#include "gpuc/Compiler/Pipeline.h"

#include "ChooseSplits.h"
#include "gpuc/Conversion/Passes.h"
#include "gpuc/Dialect/Pipe/Passes.h"
#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace gpuc;

void gpuc::registerDialects(DialectRegistry &registry) {
  registry
      .insert<affine::AffineDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
              math::MathDialect, memref::MemRefDialect,
              ml_program::MLProgramDialect, pipe::PipeDialect, scf::SCFDialect,
              tensor::TensorDialect, tile::TileDialect, ub::UBDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

static void addCleanup(OpPassManager &pm) {
  // These patterns change what a program means: two round once where it rounds
  // twice, two forget that an index was truncated, and one drops `tile.zeroed`.
  pm.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal),
      {"(anonymous namespace)::TruncFSIToFPToSIToFP",
       "(anonymous namespace)::TruncFUIToFPToUIToFP",
       "(anonymous namespace)::IndexCastOfIndexCast",
       "(anonymous namespace)::IndexCastUIOfIndexCastUI",
       "(anonymous namespace)::SimplifyAllocConst<mlir::memref::AllocOp>"}));
  pm.addPass(createCSEPass());
}

// The choice of a split tries out the next two on each candidate.

static void addPlacement(OpPassManager &functions) {
  functions.addPass(tile::createAssignLayouts());
  // Each user of a cheap tile was given its own copy.
  functions.addPass(createCSEPass());
  functions.addPass(tile::createFoldExponentials());
  functions.addPass(tile::createDeferReductions());
  functions.addPass(tile::createSplitMaskedLoops());
  functions.addPass(tile::createPairPoints());
}

static void addSolving(OpPassManager &functions) {
  functions.addPass(createConvertTileToPipe());
  functions.addPass(pipe::createPairMmas());
  functions.addPass(createShareChannels());
  functions.addPass(createBalanceExponentials());
  functions.addPass(createScheduleLoops());
}

/// Roles that the pipeline has not made itself may be wrong.
static void addRoleCheck(OpPassManager &pm, const CompileOptions &) {
  pm.addNestedPass<func::FuncOp>(pipe::createVerify());
}

void gpuc::addFusionStage(OpPassManager &pm, const CompileOptions &options,
                          bool report) {
  pm.addPass(tile::createSetTarget({options.target}));
  pm.addPass(createFuseLaunches({report}));
  pm.addPass(createNormalizeLinalg());
  pm.addNestedPass<func::FuncOp>(createConvertLinalgToTile(
      {options.target, options.dependentReductions, report}));
}

void gpuc::addLayoutStage(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(tile::createSetTarget({options.target}));
  pm.addPass(tile::createInlineCalls());
  pm.addPass(createSymbolDCEPass());
  addRoleCheck(pm, options);
  OpPassManager &functions = pm.nest<func::FuncOp>();

  functions.addPass(tile::createOutlineLaunches());
  addCleanup(functions);
  functions.addPass(tile::createCheckSupported());
  functions.addPass(tile::createApplyScales());
  functions.addPass(tile::createWidenMmas());
  functions.addPass(tile::createCutSums());
  functions.addPass(tile::createOrientMmas());
  functions.addPass(tile::createPromoteSums());
  functions.addPass(tile::createOrderPoints());
  functions.addPass(tile::createMapToCtas());
  functions.addPass(tile::createInferNoWrap());
  functions.addPass(tile::createSkipIdleTrips());
  functions.addPass(tile::createLagMaxima());
  functions.addPass(tile::createAddVariants());
  functions.addPass(tile::createFoldScales());
  pm.addPass(createChooseSplits([](OpPassManager &trial) {
    addPlacement(trial);
    addSolving(trial);
  }));
  addPlacement(pm.nest<func::FuncOp>());
}

void gpuc::addScheduleStage(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(tile::createSetTarget({options.target}));
  OpPassManager &functions = pm.nest<func::FuncOp>();
  addSolving(functions);
  functions.addPass(pipe::createSplitRoles());
  functions.addPass(createAlternateTrips());
  functions.addPass(pipe::createMulticastLoads());
  functions.addPass(pipe::createHandOutPoints());
  functions.addPass(pipe::createReadAhead());
  functions.addPass(pipe::createExpandLoops());
  functions.addPass(createInterleavePoints());
  addCleanup(functions);
}

void gpuc::addLoweringStage(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(tile::createSetTarget({options.target}));
  pm.addNestedPass<func::FuncOp>(pipe::createNarrowIndices());
  pm.addNestedPass<func::FuncOp>(pipe::createAllocate());
  pm.addPass(createConvertPipeToNVVM({options.waitLimitMs, options.pdl}));
}

namespace {
struct PipelineFlags : PassPipelineOptions<PipelineFlags> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The machine to compile for"),
                             llvm::cl::init(CompileOptions().target)};
  Option<uint32_t> waitLimitMs{
      *this, "wait-limit-ms",
      llvm::cl::desc("Trap when a barrier wait lasts this long"),
      llvm::cl::init(CompileOptions().waitLimitMs)};
  Option<bool> pdl{
      *this, "pdl",
      llvm::cl::desc(
          "Let each kernel start before the previous one has ended")};
  Option<bool> dependentReductions{
      *this, "dependent-reductions",
      llvm::cl::desc("Fuse reductions that depend on each other"),
      llvm::cl::init(CompileOptions().dependentReductions)};
};
} // namespace

using Stage = void (*)(OpPassManager &, const CompileOptions &);

static void registerStages(StringRef flag, StringRef summary,
                           const SmallVector<Stage> &stages) {
  PassPipelineRegistration<PipelineFlags>(
      flag, summary, [stages](OpPassManager &pm, const PipelineFlags &flags) {
        for (Stage add : stages)
          add(pm, {flags.target, flags.waitLimitMs, flags.pdl,
                   flags.dependentReductions});
      });
}

void gpuc::registerPasses() {
  registerConversionPasses();
  pipe::registerPipePasses();
  tile::registerTilePasses();
  registerCanonicalizer();
  registerCSE();
  registerSymbolDCE();

  Stage addFusion = [](OpPassManager &pm, const CompileOptions &options) {
    addFusionStage(pm, options);
  };
  registerStages("gpuc-fusion", "Fuse and tile functions on tensors",
                 {addFusion});
  registerStages("gpuc-layouts", "Outline launches and assign layouts",
                 {addLayoutStage});
  registerStages("gpuc-scheduling", "Choose roles and pipeline loops",
                 {addScheduleStage});
  registerStages("gpuc-lowering", "Allocate memory and lower to NVVM",
                 {addRoleCheck, addLoweringStage});
  registerStages(
      "gpuc-pipeline", "Compile from source to NVVM",
      {addFusion, addLayoutStage, addScheduleStage, addLoweringStage});
}
