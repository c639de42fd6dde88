//===- Address.h - State spaces and their addresses -------------*- C++ -*-===//
//
// A global address is a host address, or lies in the window of the module's
// variables. Every other state space has 32-bit addresses, and a window in the
// generic space that no host address can fall into.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_ADDRESS_H
#define GPUC_LIB_EMULATOR_ADDRESS_H

#include <cstdint>

namespace gpuc::emulator {

enum class Space : uint8_t {
  Generic,
  Global,
  /// `.shared::cta`
  Shared,
  SharedCluster,
  Local,
  Param,
  Const,
  /// Tensor memory, which has no generic addresses.
  Tensor,
};

inline constexpr uint64_t kWindowSize = uint64_t{1} << 32;
inline constexpr uint64_t kSharedWindow = uint64_t{0x71} << 56;
inline constexpr uint64_t kLocalWindow = uint64_t{0x72} << 56;
inline constexpr uint64_t kParamWindow = uint64_t{0x73} << 56;
inline constexpr uint64_t kConstWindow = uint64_t{0x74} << 56;
inline constexpr uint64_t kVariableWindow = uint64_t{0x75} << 56;
inline constexpr uint64_t kFunctionWindow = uint64_t{0x76} << 56;
/// The global memory in which `grid.sync()` counts, as in a cooperative launch.
inline constexpr uint64_t kGridWorkspace = uint64_t{0x77} << 56;
inline constexpr uint64_t kGridWorkspaceBytes = 8;

/// As on the hardware, a shared address carries its CTA's rank in the cluster
/// from this bit up, and the first kilobyte is reserved.
inline constexpr unsigned kRankShift = 24;
inline constexpr uint32_t kSharedOffsetMask = (1U << kRankShift) - 1;
inline constexpr uint32_t kSharedBase = 1024;
inline constexpr uint32_t kMaxSharedBytes = 227 * 1024;

inline constexpr uint32_t kLocalBase = 1024;
inline constexpr uint32_t kMaxLocalBytes = 512 * 1024;
inline constexpr uint32_t kConstBase = 1024;
/// The parameters of a `.func` are in local memory, all of which lies below a
/// kernel's parameters. An address thus tells `ld.param` which it is given.
inline constexpr uint32_t kParamBase = 1U << 24;

/// The generic address of address 0 in `space`.
constexpr uint64_t getWindow(Space space) {
  switch (space) {
  case Space::Shared:
  case Space::SharedCluster:
    return kSharedWindow;
  case Space::Local:
    return kLocalWindow;
  case Space::Param:
    return kParamWindow;
  case Space::Const:
    return kConstWindow;
  default:
    return 0;
  }
}

/// The space that a generic address lies in.
constexpr Space classify(uint64_t address) {
  switch (address & ~(kWindowSize - 1)) {
  case kSharedWindow:
    return Space::SharedCluster;
  case kLocalWindow:
    return Space::Local;
  case kParamWindow:
    return Space::Param;
  case kConstWindow:
    return Space::Const;
  default:
    return Space::Global;
  }
}

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_ADDRESS_H
