//===- Support.h - Errors and strings of the C API ----------------*- C -*-===//
//
// A function that can fail returns a `GpucError *`: null on success, and else
// an error that the caller destroys.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_C_SUPPORT_H
#define GPUC_C_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GPUC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// Such as "0.1.0".
GPUC_API const char *gpucGetVersion(void);

/// Bytes that someone else owns. They need not end in a null character.
typedef struct GpucString {
  const char *data;
  size_t size;
} GpucString;

typedef enum GpucErrorKind {
  /// The source is invalid or unsupported, or ptxas is missing or failed.
  GPUC_ERROR_COMPILE = 1,
  /// A manifest or a cubin is damaged, or has a newer format.
  GPUC_ERROR_LOAD = 2,
  /// The arguments or the launch were refused, or the driver failed.
  GPUC_ERROR_LAUNCH = 3,
  // The rest come from the emulator; docs/emulator.md describes them.
  GPUC_ERROR_PARSE = 4,
  GPUC_ERROR_UNSUPPORTED = 5,
  GPUC_ERROR_RACE = 6,
  GPUC_ERROR_DEADLOCK = 7,
  GPUC_ERROR_ACCESS = 8,
  GPUC_ERROR_STEP_LIMIT = 9,
  GPUC_ERROR_TRAP = 10,
  GPUC_ERROR_INTERRUPTED = 11,
} GpucErrorKind;

typedef struct GpucError GpucError;

GPUC_API GpucError *gpucErrorCreate(GpucErrorKind kind, GpucString message);
GPUC_API GpucErrorKind gpucErrorGetKind(const GpucError *error);
/// Null-terminated, and valid until the error is destroyed.
GPUC_API const char *gpucErrorGetMessage(const GpucError *error);
/// Accepts null, as all `Destroy` functions do.
GPUC_API void gpucErrorDestroy(GpucError *error);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_SUPPORT_H
