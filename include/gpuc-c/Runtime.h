//===- Runtime.h - Load, launch and emulate -----------------------*- C -*-===//
//
// These functions are in libgpuc-runtime. Any number of threads may call them
// at once, also on one module.
//
// Zero is the default of every option. An options struct starts with its own
// size, so that later versions can add fields; null options are all defaults.
// A size that is not set, or an option from a later header that is, is refused.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_C_RUNTIME_H
#define GPUC_C_RUNTIME_H

#include "gpuc-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GpucModule GpucModule;
/// It belongs to its module.
typedef struct GpucFunction GpucFunction;

/// Verifies and copies a manifest's JSON and its cubin. The cubin is empty if
/// compilation stopped at PTX. This needs no GPU.
GPUC_API GpucError *gpucModuleCreate(GpucString manifest, GpucString cubin,
                                     GpucModule **module);
/// Kernels that are still in flight, or in a captured graph, stay valid.
GPUC_API void gpucModuleDestroy(GpucModule *module);
GPUC_API GpucError *gpucModuleGetFunction(const GpucModule *module,
                                          GpucString name,
                                          const GpucFunction **function);

/// Integers are signless, and `index` is GPUC_TYPE_I64.
typedef enum GpucType {
  /// No function takes this type; it is refused by argument name.
  GPUC_TYPE_OTHER = 0,
  GPUC_TYPE_I1 = 1,
  GPUC_TYPE_I8 = 2,
  GPUC_TYPE_I16 = 3,
  GPUC_TYPE_I32 = 4,
  GPUC_TYPE_I64 = 5,
  GPUC_TYPE_F8E4M3FN = 6,
  GPUC_TYPE_F8E5M2 = 7,
  GPUC_TYPE_F8E8M0FNU = 8,
  GPUC_TYPE_F16 = 9,
  GPUC_TYPE_BF16 = 10,
  GPUC_TYPE_F32 = 11,
  GPUC_TYPE_F64 = 12,
} GpucType;

#define GPUC_DEVICE_HOST (-1)
/// Asks the driver. An empty array is taken to be where the others are.
#define GPUC_DEVICE_FIND (-3)

typedef struct GpucArray {
  /// The element whose indices are all zero.
  void *data;
  GpucType type;
  uint32_t rank;
  const int64_t *shape;
  /// In elements. Null for a contiguous array.
  const int64_t *strides;
  /// The ordinal of a CUDA device, GPUC_DEVICE_HOST or GPUC_DEVICE_FIND.
  int32_t device;
  bool readOnly;
} GpucArray;

typedef enum GpucArgumentKind {
  GPUC_ARGUMENT_ARRAY = 0,
  GPUC_ARGUMENT_SIGNED = 1,
  GPUC_ARGUMENT_UNSIGNED = 2,
  GPUC_ARGUMENT_FLOAT = 3,
} GpucArgumentKind;

/// A number is converted to the type in the function's signature, if it fits.
typedef struct GpucArgument {
  GpucArgumentKind kind;
  __extension__ union {
    GpucArray array;
    int64_t signedValue;
    uint64_t unsignedValue;
    double floatValue;
  };
} GpucArgument;

typedef struct GpucLaunchOptions {
  size_t structSize;
  /// A CUstream or a cudaStream_t. The default is the legacy default stream.
  void *stream;
  /// The most SMs that the call may plan for. The default is all of them.
  uint32_t smLimit;
  /// Memory on the arrays' device for the call's scratch buffers, aligned to
  /// 256 bytes, which nothing else uses until the call has run. By default the
  /// call allocates and frees them in the order of its stream.
  void *workspace;
  size_t workspaceBytes;
  /// If set, and `workspace` is not, this is called at most once for such
  /// memory. It returns null to fail the call.
  void *(*allocate)(void *context, size_t bytes);
  void *context;
} GpucLaunchOptions;

/// The least `workspaceBytes` for a launch with these arguments and options.
GPUC_API GpucError *gpucFunctionGetWorkspaceSize(
    const GpucFunction *function, const GpucArgument *arguments,
    size_t argumentCount, const GpucLaunchOptions *options, size_t *bytes);

/// Enqueues a call on the device that holds the arrays, and does not wait.
GPUC_API GpucError *gpucFunctionLaunch(const GpucFunction *function,
                                       const GpucArgument *arguments,
                                       size_t argumentCount,
                                       const GpucLaunchOptions *options);

typedef struct GpucMeasureOptions {
  size_t structSize;
  /// The timed runs. The default is as many as take 25 ms, from 5 to 100.
  uint32_t runs;
  /// If set, this receives what one call leaves in each written array, in host
  /// memory that lasts until it returns.
  void (*noteResult)(void *context, size_t argument, const GpucArray *result);
  void *context;
} GpucMeasureOptions;

/// The median time of a call on the device, each run starting with a cold L2.
/// It runs on copies of the written arrays, so no argument changes. This waits
/// for the stream, which must not be capturing.
GPUC_API GpucError *gpucFunctionMeasure(const GpucFunction *function,
                                        const GpucArgument *arguments,
                                        size_t argumentCount,
                                        const GpucLaunchOptions *launchOptions,
                                        const GpucMeasureOptions *options,
                                        double *seconds);

typedef struct GpucEmulateOptions {
  size_t structSize;
  /// Picks the order of warps and of asynchronous completions.
  uint64_t seed;
  /// The most warp instructions that one block may execute.
  uint64_t maxSteps;
  /// The SMs of the emulated GPU, and the most that the call may plan for.
  uint32_t smCount;
  uint32_t smLimit;
  bool skipRaceChecks;
  /// Polled every few milliseconds; returning true stops the call.
  bool (*interrupted)(void *context);
  void *context;
  /// If set, the run is profiled. After a successful one, this receives the
  /// JSON that docs/emulator-timing.md describes.
  void (*noteProfile)(void *context, GpucString json);
} GpucEmulateOptions;

/// Runs a call's PTX on arrays in host memory, in the emulator's strict mode.
GPUC_API GpucError *gpucFunctionEmulate(const GpucFunction *function,
                                        const GpucArgument *arguments,
                                        size_t argumentCount,
                                        const GpucEmulateOptions *options);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_RUNTIME_H
