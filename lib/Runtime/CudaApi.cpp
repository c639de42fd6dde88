//===- CudaApi.cpp - Open the NVIDIA driver -------------------------------===//

#include "CudaApi.h"

#include "gpuc/Runtime/Failure.h"

#include <atomic>
#include <cstdlib>
#include <dlfcn.h>
#include <mutex>

namespace gpuc::runtime::cuda {

static llvm::Error open(Api &api) {
  const char *path = std::getenv("GPUC_LIBCUDA");
  if (!path || !*path)
    path = "libcuda.so.1";
  // Never closed: the driver keeps threads and exit handlers of its own.
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return fail("no NVIDIA CUDA driver was found ({0}); without a GPU, emulate "
                "the function instead",
                dlerror());

#define GPUC_RESOLVE(name, version, parameters)                                \
  api.name =                                                                   \
      reinterpret_cast<decltype(api.name)>(dlsym(library, #name version));
#define GPUC_REQUIRE(name, version, parameters)                                \
  if (!api.name)                                                               \
    return fail("the NVIDIA driver '{0}' is too old: it has no {1}", path,     \
                #name version);
  GPUC_CUDA_FUNCTIONS(GPUC_RESOLVE)
  GPUC_CUDA_LATER_FUNCTIONS(GPUC_RESOLVE)
  GPUC_CUDA_FUNCTIONS(GPUC_REQUIRE)
#undef GPUC_REQUIRE
#undef GPUC_RESOLVE

  return api.check(api.cuInit(0), "start the NVIDIA CUDA driver");
}

llvm::Expected<const Api &> Api::get() {
  static Api api;
  static std::atomic<bool> isOpen;
  static std::mutex mutex;
  if (isOpen)
    return api;
  std::scoped_lock lock(mutex);
  if (!isOpen) {
    if (llvm::Error error = open(api))
      return error;
    isOpen = true;
  }
  return api;
}

llvm::Error Api::explain(Result result, const llvm::Twine &action) const {
  const char *name = nullptr;
  const char *reason = nullptr;
  if (cuGetErrorName(result, &name) != kSuccess ||
      cuGetErrorString(result, &reason) != kSuccess)
    return fail("cannot {0}: CUDA error {1}", action, result);
  return fail("cannot {0}: {1} ({2})", action, reason, name);
}

} // namespace gpuc::runtime::cuda
