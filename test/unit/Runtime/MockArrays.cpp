//===- MockArrays.cpp - A stand-in for a framework's C interface ----------===//
//
// DLPack's exchange API, for the arrays of test/python/runtime/mock_cuda.py. It
// declares the ABI anew, so that it does not share a mistake with the bindings.
// It needs no Python headers, and is used only in a Python process.
//
//===----------------------------------------------------------------------===//

#include <array>
#include <cstdint>
#include <cstring>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

// NOLINTBEGIN(readability-identifier-naming): Python chose this name.
extern "C" __attribute__((weak, visibility("default"))) char *
PyByteArray_AsString(void *object);
// NOLINTEND(readability-identifier-naming)

namespace {

struct Tensor {
  CUdeviceptr data;
  int32_t deviceType, deviceId, rank;
  uint32_t type;
  int64_t *shape, *strides;
  uint64_t byteOffset;
};

struct Managed {
  uint32_t major = 1, minor = 3;
  void *context = nullptr;
  void (*deleter)(Managed *) = nullptr;
  uint64_t flags = 0;
  Tensor tensor = {};
};

struct Api {
  uint32_t major, minor;
  const Api *older;
  int (*allocate)(Tensor *, Managed **, void *,
                  void (*)(void *, const char *, const char *));
  int (*share)(void *, Managed **);
  int (*adopt)(Managed *, void **);
  int (*view)(void *, Tensor *);
  int (*getCurrentStream)(int32_t, int32_t, void **);
};

/// Python reads and writes this through ctypes.
struct State {
  /// Of each device.
  std::array<void *, 2> currentStreams;
  /// The exports and allocations that have not been deleted.
  int64_t alive;
  int64_t allocations;
  /// If set, this reads the objects, which may then be PyTorch's CPU tensors.
  const Api *inner;
};

} // namespace

extern "C" {
__attribute__((visibility("default"))) State mockArraysState;
}

/// An array is a bytearray that holds a `Tensor`, and then its flags.
static int view(void *object, Tensor *tensor) {
  if (!mockArraysState.inner) {
    std::memcpy(tensor, PyByteArray_AsString(object), sizeof(Tensor));
    return 0;
  }
  int status = mockArraysState.inner->view(object, tensor);
  tensor->deviceType = 2;
  return status;
}

static int share(void *object, Managed **result) {
  *result = new Managed{.deleter = [](Managed *self) {
    --mockArraysState.alive;
    delete self;
  }};
  ++mockArraysState.alive;
  std::memcpy(&(*result)->flags, PyByteArray_AsString(object) + sizeof(Tensor),
              sizeof(uint64_t));
  return view(object, &(*result)->tensor);
}

static int allocate(Tensor *prototype, Managed **result, void *context,
                    void (*setError)(void *, const char *, const char *)) {
  Tensor tensor = *prototype;
  if (cuMemAlloc(&tensor.data, tensor.shape[0]) != CUDA_SUCCESS) {
    setError(context, "MemoryError", "out of memory");
    return -1;
  }
  *result = new Managed{.deleter =
                            [](Managed *self) {
                              --mockArraysState.alive;
                              delete self;
                            },
                        .tensor = tensor};
  ++mockArraysState.alive;
  ++mockArraysState.allocations;
  return 0;
}

static int getCurrentStream(int32_t, int32_t device, void **stream) {
  *stream = mockArraysState.currentStreams.at(device);
  return 0;
}

extern "C" {
__attribute__((visibility("default"))) Api mockArraysApi = {
    1, 3, nullptr, allocate, share, nullptr, view, getCurrentStream};
}
