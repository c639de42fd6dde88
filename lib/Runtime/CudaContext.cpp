//===- CudaContext.cpp - Contexts, and what is loaded in them -------------===//

#include "CudaContext.h"

#include "Capability.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/StringMap.h"

#include <map>
#include <mutex>

namespace gpuc::runtime::cuda {

using llvm::Error;
using llvm::Expected;

namespace {

struct Kernel {
  FunctionHandle handle = nullptr;
  // What the driver has been asked to allow so far.
  uint32_t sharedBytes = 0;
  bool largeClusters = false;
};

struct LoadedCubin {
  ModuleHandle handle = nullptr;
  llvm::StringMap<Kernel> kernels;
};

/// Loading allocates, which by default ends a capture on any thread, although
/// it enqueues nothing.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const Api &api) : api(api) {
    api.cuThreadExchangeStreamCaptureMode(&mode);
  }
  RelaxedCapture(const RelaxedCapture &) = delete;
  RelaxedCapture &operator=(const RelaxedCapture &) = delete;
  ~RelaxedCapture() { api.cuThreadExchangeStreamCaptureMode(&mode); }

private:
  const Api &api;
  uint32_t mode = kCaptureModeRelaxed;
};

} // namespace

struct ContextState {
  explicit ContextState(DeviceInfo device) : device(std::move(device)) {}

  const DeviceInfo device;
  std::mutex mutex;
  /// By SHA-256, so that loading one file again and again costs nothing.
  llvm::StringMap<LoadedCubin> cubins;
};

namespace {

/// What the process has of the driver's. Entries are never removed.
class Registry {
public:
  /// Never destroyed, as other threads may launch while the process exits.
  static Registry &get() {
    static auto *registry = new Registry;
    return *registry;
  }

  Expected<Context> getPrimaryContext(const Api &api, Device device) {
    std::scoped_lock lock(mutex);
    if (auto known = primaryContexts.find(device);
        known != primaryContexts.end())
      return known->second;
    Context context = nullptr;
    if (Error error = api.check(api.cuDevicePrimaryCtxRetain(&context, device),
                                "get the device's primary context"))
      return error;
    return primaryContexts[device] = context;
  }

  Expected<ContextState *> getState(const Api &api, Context context,
                                    Device device) {
    // A new context may get the address of a destroyed one, but not its ID.
    unsigned long long id = 0;
    if (Error error =
            api.check(api.cuCtxGetId(context, &id), "use the context"))
      return error;
    std::scoped_lock lock(mutex);
    if (auto known = states.find(id); known != states.end())
      return &known->second;
    Expected<DeviceInfo> info = queryDevice(api, device);
    if (!info)
      return info.takeError();
    return &states.try_emplace(id, std::move(*info)).first->second;
  }

private:
  std::mutex mutex;
  std::map<Device, Context> primaryContexts;
  std::map<unsigned long long, ContextState> states;
};

/// Opts in to whatever the variant needs beyond the portable limits.
Error raiseLimits(const Api &api, Kernel &kernel, const Variant &variant) {
  // Even below 48 KiB, since static shared memory counts towards that too.
  if (variant.sharedBytes > kernel.sharedBytes) {
    if (Error error = api.check(
            api.cuFuncSetAttribute(kernel.handle, MaxDynamicSharedBytes,
                                   static_cast<int>(variant.sharedBytes)),
            "give '" + llvm::Twine(variant.kernel) + "' " +
                llvm::Twine(variant.sharedBytes) + " bytes of shared memory"))
      return error;
    kernel.sharedBytes = variant.sharedBytes;
  }
  constexpr uint32_t kMaxPortableCluster = 8;
  auto [x, y, z] = variant.cluster;
  if (x * y * z > kMaxPortableCluster && !kernel.largeClusters) {
    if (Error error =
            api.check(api.cuFuncSetAttribute(kernel.handle,
                                             NonPortableClusterSizeAllowed, 1),
                      "allow clusters of more than 8 blocks"))
      return error;
    kernel.largeClusters = true;
  }
  return Error::success();
}

} // namespace

Expected<DeviceInfo> queryDevice(const Api &api, Device device) {
  DeviceInfo info{.ordinal = device};
  for (auto [value, attribute] : {std::pair(&info.smCount, MultiprocessorCount),
                                  std::pair(&info.l2Bytes, L2CacheSize),
                                  std::pair(&info.major, CapabilityMajor),
                                  std::pair(&info.minor, CapabilityMinor)})
    if (Error error =
            api.check(api.cuDeviceGetAttribute(value, attribute, device),
                      "query the device"))
      return error;
  std::array<char, 256> name = {};
  if (Error error =
          api.check(api.cuDeviceGetName(name.data(), name.size() - 1, device),
                    "query the device"))
    return error;
  info.name = name.data();
  return info;
}

Error inContext(std::optional<int> ordinal,
                llvm::function_ref<Error(ScopedContext &)> body) {
  Expected<const Api &> api = Api::get();
  if (!api)
    return api.takeError();
  ScopedContext context(*api);
  if (Error error = context.enter(ordinal))
    return error;
  return body(context);
}

DeviceMemory::~DeviceMemory() {
  for (DevicePointer allocation : allocations)
    api.cuMemFree(allocation);
}

Expected<DevicePointer> DeviceMemory::allocate(uint64_t bytes, uint64_t like,
                                               uint64_t alignment) {
  DevicePointer allocation = 0;
  if (Error error = api.check(api.cuMemAlloc(&allocation, bytes + alignment),
                              "allocate " + llvm::Twine(bytes) + " bytes"))
    return error;
  allocations.push_back(allocation);
  return allocation + (like - allocation) % alignment;
}

ScopedContext::~ScopedContext() {
  Context popped = nullptr;
  if (pushed)
    api.cuCtxPopCurrent(&popped);
}

Error ScopedContext::enter(std::optional<int> ordinal) {
  Context context = nullptr;
  if (Error error =
          api.check(api.cuCtxGetCurrent(&context), "get the current context"))
    return error;
  Device current = 0;
  if (context)
    if (Error error =
            api.check(api.cuCtxGetDevice(&current), "use the current context"))
      return error;
  Device device = current;
  if (ordinal || !context)
    if (Error error =
            api.check(api.cuDeviceGet(&device, ordinal.value_or(0)),
                      "find CUDA device " + llvm::Twine(ordinal.value_or(0))))
      return error;

  if (!context || device != current) {
    if (Error error =
            Registry::get().getPrimaryContext(api, device).moveInto(context))
      return error;
    if (Error error = api.check(api.cuCtxPushCurrent(context),
                                "enter the device's primary context"))
      return error;
    pushed = true;
  }
  return Registry::get().getState(api, context, device).moveInto(state);
}

const DeviceInfo &ScopedContext::getDevice() const { return state->device; }

Error ScopedContext::checkTarget(llvm::StringRef target) const {
  const DeviceInfo &device = state->device;
  if (Capability::parse(target)->runsOn(device.major, device.minor))
    return Error::success();
  return fail("the module was compiled for {0}, which does not run on this "
              "GPU of compute capability {1}.{2}",
              target, device.major, device.minor);
}

Expected<FunctionHandle> ScopedContext::getKernel(const Module &module,
                                                  const Variant &variant) {
  std::scoped_lock lock(state->mutex);
  LoadedCubin &cubin = state->cubins[*module.getManifest().cubinSha256];
  if (!cubin.handle) {
    RelaxedCapture relaxed(api);
    ModuleHandle handle = nullptr;
    if (Error error =
            api.check(api.cuModuleLoadData(&handle, module.getCubin().c_str()),
                      "load the cubin"))
      return error;
    cubin.handle = handle;
  }
  Kernel &kernel = cubin.kernels[variant.kernel];
  if (!kernel.handle) {
    RelaxedCapture relaxed(api);
    FunctionHandle handle = nullptr;
    if (Error error =
            api.check(api.cuModuleGetFunction(&handle, cubin.handle,
                                              variant.kernel.c_str()),
                      "load kernel '" + llvm::Twine(variant.kernel) + "'"))
      return error;
    kernel.handle = handle;
  }
  if (Error error = raiseLimits(api, kernel, variant))
    return error;
  return kernel.handle;
}

} // namespace gpuc::runtime::cuda
