//===- CudaContext.h - Contexts, and what is loaded in them -----*- C++ -*-===//

#ifndef GPUC_LIB_RUNTIME_CUDACONTEXT_H
#define GPUC_LIB_RUNTIME_CUDACONTEXT_H

#include "CudaApi.h"

#include "gpuc/Runtime/Device.h"
#include "gpuc/Runtime/Module.h"

namespace gpuc::runtime::cuda {

struct ContextState;

/// Makes a context current for its lifetime, if a fitting one is not already.
class ScopedContext {
public:
  explicit ScopedContext(const Api &api) : api(api) {}
  ScopedContext(const ScopedContext &) = delete;
  ScopedContext &operator=(const ScopedContext &) = delete;
  ~ScopedContext();

  /// Call this once, first. Without an `ordinal`, any current context fits, and
  /// the fallback is device 0.
  llvm::Error enter(std::optional<int> ordinal);

  const Api &getApi() const { return api; }
  const DeviceInfo &getDevice() const;

  /// Fails unless the device can run code for `target`.
  llvm::Error checkTarget(llvm::StringRef target) const;

  /// The variant's kernel, ready to launch. Loads it if need be.
  llvm::Expected<FunctionHandle> getKernel(const Module &module,
                                           const Variant &variant);

private:
  const Api &api;
  ContextState *state = nullptr;
  bool pushed = false;
};

/// Runs `body` in a context, as `ScopedContext::enter` picks it.
llvm::Error inContext(std::optional<int> ordinal,
                      llvm::function_ref<llvm::Error(ScopedContext &)> body);

llvm::Expected<DeviceInfo> queryDevice(const Api &api, Device device);

/// Allocations in the current context, which end with this object.
class DeviceMemory {
public:
  explicit DeviceMemory(const Api &api) : api(api) {}
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;
  ~DeviceMemory();

  /// The result equals `like` modulo `alignment`. A copy of an array is placed
  /// so, because the same variant then serves both.
  llvm::Expected<DevicePointer> allocate(uint64_t bytes, uint64_t like = 0,
                                         uint64_t alignment = 256);

private:
  const Api &api;
  std::vector<DevicePointer> allocations;
};

} // namespace gpuc::runtime::cuda

#endif // GPUC_LIB_RUNTIME_CUDACONTEXT_H
