//===- Device.cpp - Devices and streams -----------------------------------===//

#include "gpuc-c/Device.h"

#include "Wrap.h"

#include "gpuc/Runtime/Device.h"

using namespace gpuc::capi;
using namespace gpuc::runtime;

static std::optional<int> readOrdinal(int32_t device) {
  return device == GPUC_DEVICE_CURRENT ? std::nullopt : std::optional(device);
}

GpucError *gpucDeviceGetInfo(int32_t device, GpucDeviceInfo *info) {
  if (info->structSize < sizeof(info->structSize))
    return gpucErrorCreate(
        GPUC_ERROR_LAUNCH,
        gpuc::capi::wrap("the info's structSize is not set"));
  llvm::Expected<DeviceInfo> found = getDeviceInfo(readOrdinal(device));
  if (!found)
    return wrap(found.takeError(), GPUC_ERROR_LAUNCH);
  GpucDeviceInfo whole{.structSize = info->structSize,
                       .ordinal = found->ordinal,
                       .smCount = static_cast<uint32_t>(found->smCount)};
  found->getTarget().copy(whole.target, sizeof(whole.target) - 1);
  found->name.copy(whole.name, sizeof(whole.name) - 1);
  std::memcpy(info, &whole, std::min(info->structSize, sizeof(whole)));
  return nullptr;
}

GpucError *gpucDeviceFind(const void *address, int32_t *device) {
  return wrap(findDevice(address).moveInto(*device), GPUC_ERROR_LAUNCH);
}

GpucError *gpucStreamOrder(int32_t device, void *signaller, void *waiter) {
  return wrap(orderStreams(readOrdinal(device), signaller, waiter),
              GPUC_ERROR_LAUNCH);
}

GpucError *gpucStreamIsCapturing(int32_t device, void *stream,
                                 bool *capturing) {
  return wrap(isCapturing(readOrdinal(device), stream).moveInto(*capturing),
              GPUC_ERROR_LAUNCH);
}
