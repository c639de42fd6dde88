//===- Device.h - Devices and streams -----------------------------*- C -*-===//
//
// These functions are in libgpuc-runtime, and need the NVIDIA driver. They
// serve callers that do not use CUDA's own API. A stream is a CUstream.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_C_DEVICE_H
#define GPUC_C_DEVICE_H

#include "gpuc-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

/// In place of an ordinal: the device of the thread's current context, or else
/// device 0.
#define GPUC_DEVICE_CURRENT (-2)

typedef struct GpucDeviceInfo {
  /// The caller sets this to `sizeof(GpucDeviceInfo)`.
  size_t structSize;
  int32_t ordinal;
  uint32_t smCount;
  /// What to compile for, such as "sm_90a". The compiler may not support it.
  char target[16];
  char name[256];
} GpucDeviceInfo;

/// This creates no context.
GPUC_API GpucError *gpucDeviceGetInfo(int32_t device, GpucDeviceInfo *info);

/// The ordinal of the device whose memory holds `address`.
GPUC_API GpucError *gpucDeviceFind(const void *address, int32_t *device);

/// Makes later work on `waiter` wait for the work that `signaller` has now.
GPUC_API GpucError *gpucStreamOrder(int32_t device, void *signaller,
                                    void *waiter);

/// Whether `stream` records its work into a CUDA graph.
GPUC_API GpucError *gpucStreamIsCapturing(int32_t device, void *stream,
                                          bool *capturing);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_DEVICE_H
