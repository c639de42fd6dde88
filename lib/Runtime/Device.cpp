//===- Device.cpp - Questions about devices and streams -------------------===//

#include "gpuc/Runtime/Device.h"

#include "CudaContext.h"

#include "llvm/ADT/ScopeExit.h"

namespace gpuc::runtime {

using llvm::Error;
using llvm::Expected;

Expected<DeviceInfo> getDeviceInfo(std::optional<int> device) {
  Expected<const cuda::Api &> api = cuda::Api::get();
  if (!api)
    return api.takeError();
  cuda::Device handle = 0;
  if (device || api->cuCtxGetDevice(&handle) != cuda::kSuccess)
    if (Error error =
            api->check(api->cuDeviceGet(&handle, device.value_or(0)),
                       "find CUDA device " + llvm::Twine(device.value_or(0))))
      return error;
  return cuda::queryDevice(*api, handle);
}

Expected<int> findDevice(const void *address) {
  Expected<const cuda::Api &> api = cuda::Api::get();
  if (!api)
    return api.takeError();
  int ordinal = 0;
  if (Error error = api->check(
          api->cuPointerGetAttribute(&ordinal, cuda::kPointerAttributeDevice,
                                     reinterpret_cast<uintptr_t>(address)),
          "find the device of an address"))
    return error;
  return ordinal;
}

Error orderStreams(std::optional<int> device, void *signaller, void *waiter) {
  return cuda::inContext(device, [&](cuda::ScopedContext &context) {
    const cuda::Api &api = context.getApi();
    cuda::Event event = nullptr;
    if (Error error =
            api.check(api.cuEventCreate(&event, cuda::kEventDisableTiming),
                      "create an event"))
      return error;
    llvm::scope_exit destroy([&] { api.cuEventDestroy(event); });
    if (Error error =
            api.check(api.cuEventRecord(event, signaller), "record an event"))
      return error;
    return api.check(api.cuStreamWaitEvent(waiter, event, 0),
                     "make one stream wait for another");
  });
}

Expected<bool> isCapturing(std::optional<int> device, void *stream) {
  uint32_t status = 0;
  if (Error error = cuda::inContext(device, [&](cuda::ScopedContext &context) {
        const cuda::Api &api = context.getApi();
        return api.check(api.cuStreamIsCapturing(stream, &status),
                         "query the stream");
      }))
    return error;
  return status != 0;
}

} // namespace gpuc::runtime
