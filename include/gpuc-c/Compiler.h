//===- Compiler.h - Compile source text ---------------------------*- C -*-===//
//
// These functions are in libgpuc-compiler, which needs libgpuc-runtime. Any
// number of threads may compile at once.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_C_COMPILER_H
#define GPUC_C_COMPILER_H

#include "gpuc-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Where a compilation stops.
typedef enum GpucEmit {
  GPUC_EMIT_CUBIN = 0,
  /// The cubin is empty, and the module can only be emulated.
  GPUC_EMIT_PTX = 1,
  /// The text is LLVM IR. There is no cubin or manifest.
  GPUC_EMIT_LLVM = 2,
} GpucEmit;

/// Zero or an empty string is the default of every option.
typedef struct GpucCompileOptions {
  /// `sizeof(GpucCompileOptions)`, so that later versions can add fields.
  size_t structSize;
  /// The default is "sm_90a".
  GpucString target;
  /// The file name that diagnostics give for the source.
  GpucString sourceName;
  /// The ptxas to run. The default is to search as `gpuc compile` does.
  GpucString ptxas;
  /// A barrier wait that lasts this long traps. The default is no limit.
  uint32_t waitLimitMs;
  GpucEmit emit;
  /// Programmatic dependent launch: a kernel may start, and run its prologue,
  /// before the previous kernel of its stream has ended. No result changes.
  bool pdl;
  /// Puts the layout of every tile in the report, for `gpucExplain`.
  bool reportLayouts;
  /// Keeps a sum in a function on tensors out of the pass of the reductions
  /// that its terms use. Sharing that pass is faster, but changes rounding.
  bool noDependentReductions;
} GpucCompileOptions;

/// It owns the strings that its getters return.
typedef struct GpucCompilation GpucCompilation;

/// Compiles MLIR text to a cubin. `options` may be null. This needs no GPU.
GPUC_API GpucError *gpucCompile(GpucString source,
                                const GpucCompileOptions *options,
                                GpucCompilation **compilation);
GPUC_API GpucString gpucCompilationGetCubin(const GpucCompilation *compilation);
GPUC_API GpucString
gpucCompilationGetManifest(const GpucCompilation *compilation);
GPUC_API GpucString
gpucCompilationGetWarnings(const GpucCompilation *compilation);
/// Empty unless the function that made it says otherwise.
GPUC_API GpucString gpucCompilationGetText(const GpucCompilation *compilation);
GPUC_API void gpucCompilationDestroy(GpucCompilation *compilation);

/// Whether a crash in this library becomes an error, and leaks what the call
/// had allocated. That takes over the process's handlers of fatal signals while
/// a call runs, so it is off by default.
GPUC_API void gpucSetCrashRecovery(bool enabled);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_COMPILER_H
