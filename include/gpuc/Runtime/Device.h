//===- Device.h - Questions about devices and streams -----------*- C++ -*-===//
//
// A device is named by its ordinal. Without one, it is the device of the
// thread's current context, or else device 0.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_DEVICE_H
#define GPUC_RUNTIME_DEVICE_H

#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace gpuc::runtime {

struct DeviceInfo {
  int ordinal = 0;
  std::string name;
  int smCount = 0;
  int l2Bytes = 0;
  /// The compute capability.
  int major = 0;
  int minor = 0;

  /// What to compile for. Instructions for one chip alone came with Hopper.
  std::string getTarget() const {
    return "sm_" + std::to_string(10 * major + minor) + (major >= 9 ? "a" : "");
  }
};

/// This creates no context.
llvm::Expected<DeviceInfo> getDeviceInfo(std::optional<int> device);

/// The device whose memory holds `address`.
llvm::Expected<int> findDevice(const void *address);

/// Makes later work on the stream `waiter` wait for what `signaller` has now.
llvm::Error orderStreams(std::optional<int> device, void *signaller,
                         void *waiter);

/// Whether `stream` records its work into a graph.
llvm::Expected<bool> isCapturing(std::optional<int> device, void *stream);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_DEVICE_H
