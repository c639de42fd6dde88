//===- Interpreter.h - Interpret source text ----------------------*- C -*-===//
//
// This function is in libgpuc-compiler. Any number of threads may call it.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_C_INTERPRETER_H
#define GPUC_C_INTERPRETER_H

#include "gpuc-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Zero or an empty string is the default of every option.
typedef struct GpucInterpretOptions {
  /// `sizeof(GpucInterpretOptions)`, so that later versions can add fields.
  size_t structSize;
  /// The file name that diagnostics give for the source.
  GpucString sourceName;
  /// The most loop trips and calls in one iteration of a launch.
  uint64_t maxSteps;
  /// Polled every few milliseconds; returning true stops the call.
  bool (*interrupted)(void *context);
  void *context;
} GpucInterpretOptions;

/// Runs the function `name` of MLIR text as it is written, on arrays in host
/// memory. Arguments are checked as for a launch. `options` may be null.
GPUC_API GpucError *gpucInterpret(GpucString source, GpucString name,
                                  const GpucArgument *arguments,
                                  size_t argumentCount,
                                  const GpucInterpretOptions *options);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_INTERPRETER_H
