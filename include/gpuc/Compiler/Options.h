//===- Options.h - Everything that affects generated code -------*- C++ -*-===//

#ifndef GPUC_COMPILER_OPTIONS_H
#define GPUC_COMPILER_OPTIONS_H

#include <cstdint>
#include <string>

namespace gpuc {

/// Equal options, source and ptxas give equal output, byte for byte.
struct CompileOptions {
  std::string target = "sm_90a";
  /// If not zero, a barrier wait that lasts this many milliseconds traps, so
  /// that a deadlock on hardware ends in an error and not in a hung device.
  uint32_t waitLimitMs = 0;
  /// Whether kernels are programmatic dependent launches, whose prologue may
  /// overlap the previous kernel of their stream.
  bool pdl = false;
  /// Whether a sum in a function on tensors may share one pass with the
  /// reductions that its terms use, which changes rounding.
  bool dependentReductions = true;
};

} // namespace gpuc

#endif // GPUC_COMPILER_OPTIONS_H
