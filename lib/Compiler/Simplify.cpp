//===- Simplify.cpp - LLVM's passes, as far as kernels need them ----------===//
//
// Loops and vectors are as the scheduler and the layouts chose them, and there
// are neither calls nor private memory to analyse, so most of -O2 is left out.
//
//===----------------------------------------------------------------------===//

#include "Simplify.h"

#include "IntegerFloats.h"
#include "Outline.h"
#include "Peepholes.h"

#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/IPO/AlwaysInliner.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/ADCE.h"
#include "llvm/Transforms/Scalar/BDCE.h"
#include "llvm/Transforms/Scalar/CorrelatedValuePropagation.h"
#include "llvm/Transforms/Scalar/DivRemPairs.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/GVN.h"
#include "llvm/Transforms/Scalar/IndVarSimplify.h"
#include "llvm/Transforms/Scalar/InferAlignment.h"
#include "llvm/Transforms/Scalar/InstSimplifyPass.h"
#include "llvm/Transforms/Scalar/JumpThreading.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/LoopDeletion.h"
#include "llvm/Transforms/Scalar/LoopRotation.h"
#include "llvm/Transforms/Scalar/LoopSimplifyCFG.h"
#include "llvm/Transforms/Scalar/Reassociate.h"
#include "llvm/Transforms/Scalar/SCCP.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimpleLoopUnswitch.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"
#include "llvm/Transforms/Vectorize/VectorCombine.h"

using namespace llvm;

template <typename Manager, typename... Passes>
static Manager inOrder(Passes... passes) {
  Manager manager;
  (manager.addPass(std::move(passes)), ...);
  return manager;
}

template <typename... Passes>
static auto onFunctions(Passes... passes) {
  return createModuleToFunctionPassAdaptor(
      inOrder<FunctionPassManager>(std::move(passes)...),
      /*EagerlyInvalidate=*/true);
}

template <typename... Passes>
static auto onLoops(Passes... passes) {
  return createFunctionToLoopPassAdaptor(
      inOrder<LoopPassManager>(std::move(passes)...),
      /*UseMemorySSA=*/(std::is_same_v<Passes, LICMPass> || ...));
}

namespace {
struct OutlinePass : PassInfoMixin<OutlinePass> {
  static PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    for (Function *function : to_vector(make_pointer_range(module)))
      gpuc::outlineStretches(*function);
    return PreservedAnalyses::none();
  }
};

struct SmallIntegersPass : PassInfoMixin<SmallIntegersPass> {
  static PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    gpuc::convertSmallIntegers(function);
    return PreservedAnalyses::none();
  }
};
} // namespace

void gpuc::simplify(Module &module, TargetMachine &backend) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassBuilder builder(&backend);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);

  ModulePassManager passes;
  // These settle libdevice's options, and give thread indices their ranges.
  builder.invokePipelineStartEPCallbacks(passes, OptimizationLevel::O2);
  // Outlining needs the blocks as structured control flow left them.
  passes.addPass(onFunctions(SROAPass(SROAOptions::ModifyCFG), EarlyCSEPass(),
                             SmallIntegersPass(), ADCEPass()));
  passes.addPass(AlwaysInlinerPass());
  passes.addPass(GlobalDCEPass());
  passes.addPass(
      onFunctions(SROAPass(SROAOptions::ModifyCFG), InstCombinePass()));
  passes.addPass(OutlinePass());
  passes.addPass(onFunctions(
      SimplifyCFGPass(), ReassociatePass(),
      onLoops(LoopSimplifyCFGPass(), LoopRotatePass(), LICMPass(LICMOptions()),
              SimpleLoopUnswitchPass()),
      SimplifyCFGPass(), onLoops(IndVarSimplifyPass(), LoopDeletionPass()),
      GVNPass(), SCCPPass(), BDCEPass(), JumpThreadingPass(),
      CorrelatedValuePropagationPass(), VectorCombinePass(), InstCombinePass(),
      ADCEPass(), onLoops(LICMPass(LICMOptions())), InferAlignmentPass(),
      InstSimplifyPass(), DivRemPairsPass(), SimplifyCFGPass()));

  for_each(module, keepBytePairs);
  for_each(module, dropReassociation);
  passes.run(module, modules);
  for_each(module, avoidSignedBits);
}
