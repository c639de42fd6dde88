//===- CudaApi.h - What gpuc uses of cuda.h ---------------------*- C++ -*-===//
//
// Declared here so that gpuc builds without the CUDA Toolkit. A unit test
// checks every name, number, layout and signature against the real header.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_RUNTIME_CUDAAPI_H
#define GPUC_LIB_RUNTIME_CUDAAPI_H

#include "llvm/Support/Error.h"

#include <array>
#include <cstddef>
#include <cstdint>

namespace gpuc::runtime::cuda {

using Result = int;
using Device = int;
using DevicePointer = unsigned long long;
using Context = struct OpaqueContext *;
using ModuleHandle = struct OpaqueModule *;
using FunctionHandle = struct OpaqueFunction *;
using Event = struct OpaqueEvent *;
using Stream = void *;

inline constexpr Result kSuccess = 0;

enum DeviceAttribute : uint32_t {
  MultiprocessorCount = 16,
  L2CacheSize = 38,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
};

enum FunctionAttribute : uint32_t {
  MaxDynamicSharedBytes = 8,
  NonPortableClusterSizeAllowed = 14,
};

enum TensorMapType : uint32_t {
  UInt8 = 0,
  UInt16 = 1,
  Int32 = 3,
  Int64 = 5,
  Float16 = 6,
  Float32 = 7,
  Float64 = 8,
  BFloat16 = 9,
  TFloat32 = 11,
};

enum TensorMapSwizzle : uint32_t {
  SwizzleNone = 0,
  Swizzle32 = 1,
  Swizzle64 = 2,
  Swizzle128 = 3,
};

inline constexpr uint32_t kL2Promotion128 = 2;
inline constexpr uint32_t kLaunchAttributeCluster = 4;
inline constexpr uint32_t kLaunchAttributeDependent = 6;
inline constexpr uint32_t kPointerAttributeDevice = 9;
inline constexpr uint32_t kCaptureModeRelaxed = 2;
inline constexpr uint32_t kEventDisableTiming = 2;

struct LaunchAttribute {
  uint32_t id;
  /// A union, whose members all start with 32-bit words.
  alignas(8) std::array<uint32_t, 16> value;
};

struct LaunchConfig {
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t sharedBytes;
  Stream stream;
  LaunchAttribute *attributes;
  uint32_t attributeCount;
};

// X(name, version of the exported symbol, parameters)
// clang-format off
#define GPUC_CUDA_FUNCTIONS(X)                                                 \
  X(cuInit, "", (unsigned))                                                    \
  X(cuGetErrorName, "", (Result, const char **))                               \
  X(cuGetErrorString, "", (Result, const char **))                             \
  X(cuDeviceGet, "", (Device *, int))                                          \
  X(cuDeviceGetAttribute, "", (int *, DeviceAttribute, Device))                \
  X(cuDeviceGetName, "", (char *, int, Device))                                \
  X(cuDevicePrimaryCtxRetain, "", (Context *, Device))                         \
  X(cuCtxGetCurrent, "", (Context *))                                          \
  X(cuCtxGetDevice, "", (Device *))                                            \
  X(cuCtxGetId, "", (Context, unsigned long long *))                           \
  X(cuCtxPushCurrent, "_v2", (Context))                                        \
  X(cuCtxPopCurrent, "_v2", (Context *))                                       \
  X(cuModuleLoadData, "", (ModuleHandle *, const void *))                      \
  X(cuModuleGetFunction, "", (FunctionHandle *, ModuleHandle, const char *))   \
  X(cuFuncSetAttribute, "", (FunctionHandle, FunctionAttribute, int))          \
  X(cuTensorMapEncodeTiled, "",                                                \
    (void *, uint32_t, uint32_t, void *, const uint64_t *, const uint64_t *,   \
     const uint32_t *, const uint32_t *, uint32_t, uint32_t, uint32_t,         \
     uint32_t))                                                                \
  X(cuLaunchKernelEx, "",                                                      \
    (const LaunchConfig *, FunctionHandle, void **, void **))                  \
  X(cuStreamSynchronize, "", (Stream))                                         \
  X(cuStreamIsCapturing, "", (Stream, uint32_t *))                             \
  X(cuStreamWaitEvent, "", (Stream, Event, unsigned))                          \
  X(cuThreadExchangeStreamCaptureMode, "", (uint32_t *))                       \
  X(cuEventCreate, "", (Event *, unsigned))                                    \
  X(cuEventRecord, "", (Event, Stream))                                        \
  X(cuEventDestroy, "_v2", (Event))                                            \
  X(cuPointerGetAttribute, "", (void *, uint32_t, DevicePointer))              \
  X(cuMemAlloc, "_v2", (DevicePointer *, size_t))                              \
  X(cuMemFree, "_v2", (DevicePointer))                                         \
  X(cuMemAllocAsync, "", (DevicePointer *, size_t, Stream))                    \
  X(cuMemFreeAsync, "", (DevicePointer, Stream))                               \
  X(cuMemsetD8Async, "", (DevicePointer, unsigned char, size_t, Stream))       \
  X(cuMemcpyDtoDAsync, "_v2", (DevicePointer, DevicePointer, size_t, Stream))  \
  X(cuMemcpyHtoD, "_v2", (DevicePointer, const void *, size_t))                \
  X(cuMemcpyDtoH, "_v2", (void *, DevicePointer, size_t))

// These came with CUDA 12.8. They are null if the driver is older.
#define GPUC_CUDA_LATER_FUNCTIONS(X)                                           \
  X(cuEventElapsedTime, "_v2", (float *, Event, Event))
// clang-format on

/// The entry points of an initialised driver.
struct Api {
#define GPUC_DECLARE(name, version, parameters) Result(*name) parameters;
  GPUC_CUDA_FUNCTIONS(GPUC_DECLARE)
  GPUC_CUDA_LATER_FUNCTIONS(GPUC_DECLARE)
#undef GPUC_DECLARE

  /// Opens $GPUC_LIBCUDA, or else libcuda.so.1, on the first successful call.
  static llvm::Expected<const Api &> get();

  /// Success, or the error "cannot `action`: " with the driver's reason.
  llvm::Error check(Result result, const llvm::Twine &action) const {
    return result == kSuccess ? llvm::Error::success()
                              : explain(result, action);
  }

private:
  llvm::Error explain(Result result, const llvm::Twine &action) const;
};

} // namespace gpuc::runtime::cuda

#endif // GPUC_LIB_RUNTIME_CUDAAPI_H
