//===- MockStreams.cpp - The stand-in's memory, streams and graphs --------===//

#include "MockDriver.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>
#include <deque>
#include <utility>

using namespace gpuc::mock;

// NOLINTBEGIN(readability-identifier-naming): cuda.h chose these names.

struct CUevent_st {
  uint64_t clock = 0;
};

namespace {

CUresult allocate(CUdeviceptr *address, size_t size) {
  if (size == 0)
    return CUDA_ERROR_INVALID_VALUE;
  void *data = std::aligned_alloc(256, llvm::alignTo(size, 256));
  if (!data)
    return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(data, 0xff, size);
  allocations[reinterpret_cast<CUdeviceptr>(data)] = {
      size, contextStack.back()->device};
  return give(address, reinterpret_cast<CUdeviceptr>(data));
}

CUresult release(CUdeviceptr address) {
  if (allocations.erase(address) == 0)
    return CUDA_ERROR_INVALID_VALUE;
  std::free(reinterpret_cast<void *>(address));
  return CUDA_SUCCESS;
}

bool isAllocated(CUdeviceptr address, size_t size) {
  return llvm::any_of(allocations, [&](auto allocation) {
    return address >= allocation.first &&
           address + size <= allocation.first + allocation.second.size;
  });
}

} // namespace

CUresult cuStreamSynchronize(CUstream) {
  return call(__func__, Needs::NoCapture,
              [] { return std::exchange(pendingFault, CUDA_SUCCESS); });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return call(__func__, Needs::NoCapture,
              [&] { return allocate(address, size); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call(__func__, Needs::NoCapture, [&] { return release(address); });
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
  return call(
      __func__, Needs::Context, [&] { return allocate(address, size); },
      describe(stream) + " bytes=" + std::to_string(size));
}

// A graph keeps the addresses that were allocated while it was captured.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return call(
      __func__, Needs::Context,
      [&] {
        return captures.contains(stream) ? CUDA_SUCCESS : release(address);
      },
      describe(stream));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size,
                         CUstream stream) {
  return call(
      __func__, Needs::Context,
      [&] {
        if (!isAllocated(to, size))
          return CUDA_ERROR_INVALID_VALUE;
        return enqueue(stream, [=] {
          std::memset(reinterpret_cast<void *>(to), byte, size);
        });
      },
      describe(stream) + " bytes=" + std::to_string(size));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
  return call(__func__, Needs::Context, [&] {
    if (!isAllocated(to, size))
      return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(reinterpret_cast<void *>(to), from, size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
  return call(__func__, Needs::Context, [&] {
    if (!isAllocated(from, size))
      return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(to, reinterpret_cast<void *>(from), size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                           CUstream stream) {
  return call(__func__, Needs::Context, [&] {
    if (!isAllocated(to, size) || !isAllocated(from, size))
      return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] {
      std::memcpy(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from),
                  size);
    });
  });
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  return call(__func__, Needs::Init, [&] {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ||
        !isAllocated(address, 1))
      return CUDA_ERROR_INVALID_VALUE;
    return give(static_cast<int *>(value),
                std::prev(allocations.upper_bound(address))->second.device);
  });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  return call(__func__, Needs::Context,
              [&] { return give(event, new CUevent_st); });
}

CUresult cuEventDestroy(CUevent event) {
  return call(__func__, Needs::Context, [&] {
    delete event;
    return CUDA_SUCCESS;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call(
      __func__, Needs::Context,
      [&] { return give(&event->clock, deviceClock); }, describe(stream));
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return call(__func__, Needs::NoCapture, [&] {
    return give(milliseconds, static_cast<float>(end->clock - start->clock));
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent, unsigned) {
  return call(
      __func__, Needs::Context, [] { return CUDA_SUCCESS; }, describe(stream));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  std::swap(*mode, captureMode);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return call(__func__, Needs::Context, [&] {
    return give(status, captures.contains(stream)
                            ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                            : CU_STREAM_CAPTURE_STATUS_NONE);
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return call(__func__, Needs::Init, [&] {
    static std::deque<CUgraph_st> graphs;
    return give(&captures[stream], &graphs.emplace_back());
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return call(__func__, Needs::Init,
              [&] { return give(graph, captures.extract(stream).mapped()); });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
  return call(__func__, Needs::Init, [&] {
    for (const auto &work : reinterpret_cast<CUgraph>(graph)->work)
      work();
    return CUDA_SUCCESS;
  });
}

// NOLINTEND(readability-identifier-naming)
