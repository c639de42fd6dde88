//===- Capability.h - Which GPUs run a target's code ------------*- C++ -*-===//

#ifndef GPUC_LIB_RUNTIME_CAPABILITY_H
#define GPUC_LIB_RUNTIME_CAPABILITY_H

#include "llvm/ADT/StringRef.h"

#include <optional>

namespace gpuc::runtime {

/// The compute capability that a target such as "sm_90a" asks for.
struct Capability {
  int major = 0;
  int minor = 0;
  /// Code for an "a" target runs on no later GPU.
  bool exact = false;

  static std::optional<Capability> parse(llvm::StringRef target) {
    bool exact = target.consume_back("a");
    if (!exact)
      target.consume_back("f");
    uint16_t number = 0;
    if (!target.consume_front("sm_") || target.getAsInteger(10, number))
      return std::nullopt;
    return Capability{number / 10, number % 10, exact};
  }

  bool runsOn(int deviceMajor, int deviceMinor) const {
    return deviceMajor == major &&
           (exact ? deviceMinor == minor : deviceMinor >= minor);
  }
};

} // namespace gpuc::runtime

#endif // GPUC_LIB_RUNTIME_CAPABILITY_H
