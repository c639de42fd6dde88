//===- Inspect.h - Look into a program ----------------------------*- C -*-===//
//
// These functions are in libgpuc-compiler. Any number of threads may call them
// at once. Zero or an empty string is the default of every option, and options
// may be null.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_C_INSPECT_H
#define GPUC_C_INSPECT_H

#include "gpuc-c/Compiler.h"
#include "gpuc-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GpucTransformOptions {
  size_t structSize;
  /// The file name that diagnostics give for the source.
  GpucString sourceName;
  /// As for `gpuc-opt --pass-pipeline`, where `builtin.module(...)` is implied.
  /// So is `func.func(...)`. The default is only to verify and print.
  GpucString pipeline;
  bool printLocations;
  bool printGeneric;
} GpucTransformOptions;

/// Runs passes on MLIR text of any level. The result has a text and warnings.
GPUC_API GpucError *gpucTransform(GpucString source,
                                  const GpucTransformOptions *options,
                                  GpucCompilation **result);

typedef enum GpucExplainFormat {
  GPUC_EXPLAIN_TEXT = 0,
  GPUC_EXPLAIN_JSON = 1,
  GPUC_EXPLAIN_SVG = 2,
} GpucExplainFormat;

typedef struct GpucExplainOptions {
  size_t structSize;
  /// The one function or kernel to show.
  GpucString entry;
  /// Shows the layouts of the tiles on this line, in place of the report. The
  /// manifest must have been compiled with `reportLayouts`.
  uint32_t line;
  GpucExplainFormat format;
} GpucExplainOptions;

/// The result has the text that `gpuc explain` prints.
GPUC_API GpucError *gpucExplain(GpucString manifest,
                                const GpucExplainOptions *options,
                                GpucCompilation **result);

/// The modelled cycles of a call of the function `name` on `smCount` SMs. They
/// serve to rank versions of one program, and are no measurement. Of an array
/// only the shape counts, so it may be anywhere.
GPUC_API GpucError *gpucEstimate(GpucString manifest, GpucString name,
                                 const GpucArgument *arguments,
                                 size_t argumentCount, uint32_t smCount,
                                 double *cycles);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_INSPECT_H
