//===- MockDriver.h - The state of the stand-in for libcuda -----*- C++ -*-===//

#ifndef GPUC_TEST_UNIT_RUNTIME_MOCKDRIVER_H
#define GPUC_TEST_UNIT_RUNTIME_MOCKDRIVER_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): cuda.h chose these names.

struct CUctx_st {
  CUdevice device;
  unsigned long long id;
};

/// Also serves as its own executable.
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

// NOLINTEND(readability-identifier-naming)

namespace gpuc::mock {

inline std::mutex mutex;
inline std::string callLog;
inline bool isInitialized = false;
struct Allocation {
  size_t size;
  CUdevice device;
};
inline std::map<CUdeviceptr, Allocation> allocations;
/// The streams that are capturing.
inline std::map<CUstream, CUgraph> captures;
inline thread_local CUstreamCaptureMode captureMode =
    CU_STREAM_CAPTURE_MODE_GLOBAL;
/// The warp instructions executed so far.
inline uint64_t deviceClock = 0;
/// A kernel's fault, which the next synchronisation reports.
inline CUresult pendingFault = CUDA_SUCCESS;
inline thread_local std::vector<CUcontext> contextStack;

inline llvm::StringRef getSetting(const char *name) {
  return std::getenv(name);
}

/// Each includes those before it.
enum class Needs : uint8_t { Nothing, Init, Context, NoCapture };

/// Records a call, and runs `body` unless the call has to fail.
inline CUresult call(llvm::StringRef name, Needs needs,
                     llvm::function_ref<CUresult()> body,
                     const std::string &details = "") {
  std::scoped_lock lock(mutex);
  name.consume_back("_v2");
  callLog += name.str() + (details.empty() ? "" : " ") + details + "\n";
  auto [failing, codeText] = getSetting("GPUC_MOCK_CUDA_FAIL").split(':');
  if (int code = 0; failing == name && !codeText.getAsInteger(10, code))
    return static_cast<CUresult>(code);
  if (needs != Needs::Nothing && !isInitialized)
    return CUDA_ERROR_NOT_INITIALIZED;
  if (needs >= Needs::Context && contextStack.empty())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (needs == Needs::NoCapture && !captures.empty() &&
      captureMode != CU_STREAM_CAPTURE_MODE_RELAXED)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return body();
}

/// Does `work` at once, unless the stream is capturing.
inline CUresult enqueue(CUstream stream, std::function<void()> work) {
  if (auto capture = captures.find(stream); capture != captures.end())
    capture->second->work.push_back(std::move(work));
  else if (!stream && !captures.empty())
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  else
    work();
  return CUDA_SUCCESS;
}

template <typename T, typename U>
CUresult give(T *result, U value) {
  *result = value;
  return CUDA_SUCCESS;
}

inline std::string describe(CUstream stream) {
  return "stream=" + std::to_string(reinterpret_cast<uintptr_t>(stream));
}

} // namespace gpuc::mock

#endif // GPUC_TEST_UNIT_RUNTIME_MOCKDRIVER_H
