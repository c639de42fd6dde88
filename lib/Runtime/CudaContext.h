//===- CudaContext.h - Contexts, and what is loaded in them -----*- C++ -*-===//

#ifndef GPUC_LIB_RUNTIME_CUDACONTEXT_H
#define GPUC_LIB_RUNTIME_CUDACONTEXT_H

#include "CudaApi.h"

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
  uint32_t getSmCount() const;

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

} // namespace gpuc::runtime::cuda

#endif // GPUC_LIB_RUNTIME_CUDACONTEXT_H
