//===- Pipeline.h - The passes, in order ------------------------*- C++ -*-===//
//
// The one definition of the pipeline. Each stage leaves alone what is already
// past it, so the input may be at any level.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_COMPILER_PIPELINE_H
#define GPUC_COMPILER_PIPELINE_H

#include "gpuc/Compiler/Options.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace gpuc {

void registerDialects(mlir::DialectRegistry &registry);

/// From source to launches of tile ops. With `report`, functions that were on
/// tensors get an attribute that says what was fused.
void addFusionStage(mlir::OpPassManager &pm, const CompileOptions &options,
                    bool report = false);
/// From there to persistent launches whose tiles have layouts.
void addLayoutStage(mlir::OpPassManager &pm, const CompileOptions &options);
/// From there to `pipe`, with roles and pipelined loops.
void addScheduleStage(mlir::OpPassManager &pm, const CompileOptions &options);
/// From there to NVVM.
void addLoweringStage(mlir::OpPassManager &pm, const CompileOptions &options);

/// Gives every pass, each stage and the whole pipeline a command-line flag.
void registerPasses();

} // namespace gpuc

#endif // GPUC_COMPILER_PIPELINE_H
