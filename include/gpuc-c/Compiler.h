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
  /// A ptxas to run if the search finds none.
  GpucString fallbackPtxas;
  /// A barrier wait that lasts this long traps. The default is no limit.
  uint32_t waitLimitMs;
  /// Stops at PTX. The cubin is empty, and the module can only be emulated.
  bool skipPtxas;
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
GPUC_API void gpucCompilationDestroy(GpucCompilation *compilation);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_COMPILER_H
