//===- Driver.h - The driver calls that a launch makes ----------*- C++ -*-===//
//
// `runCall` turns a bound call into driver calls. libcuda and the emulator both
// implement the table, so an emulated launch tests the very code that chooses
// variants, packs parameters and describes tensor maps for a real one.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_DRIVER_H
#define GPUC_RUNTIME_DRIVER_H

#include "gpuc/Runtime/Arguments.h"
#include "gpuc/Runtime/Parameters.h"
#include "gpuc/Runtime/Scratch.h"

namespace gpuc::runtime {

/// The arguments of cuTensorMapEncodeTiled, with cuda.h's enumerators. Only the
/// first `rank` entries of each list count.
struct TensorMapEncoding {
  uint32_t dataType = 0;
  uint32_t rank = 0;
  void *address = nullptr;
  std::array<uint64_t, kMaxTensorMapRank> extents = {};
  std::array<uint64_t, kMaxTensorMapRank - 1> strides = {};
  std::array<uint32_t, kMaxTensorMapRank> box = {};
  std::array<uint32_t, kMaxTensorMapRank> elementStrides = {1, 1, 1, 1, 1};
  uint32_t interleave = 0;
  uint32_t swizzle = 0;
  uint32_t l2Promotion = 0;
  uint32_t oobFill = 0;
};

class Driver {
public:
  virtual ~Driver() = default;

  virtual uint32_t getSmCount() const = 0;

  /// Writes `kTensorMapBytes` bytes to `map`, which is aligned to that size.
  virtual llvm::Error encodeTensorMap(const TensorMapEncoding &encoding,
                                      void *map) = 0;

  /// The address of memory as `plan` describes it, which is not empty. It lasts
  /// for the launches that follow on this driver, which serves one call.
  virtual llvm::Expected<uint64_t>
  provideWorkspace(const WorkspacePlan &plan) = 0;

  /// `parameters` has a pointer to each of the variant's parameters.
  virtual llvm::Error launch(const Variant &variant,
                             std::array<uint32_t, 3> grid,
                             llvm::MutableArrayRef<void *> parameters) = 0;
};

/// Makes the function's checks, chooses a variant for each of its launches, and
/// only then launches them in order. Host arithmetic sees at most `smLimit`
/// SMs, unless that is zero.
llvm::Error runCall(const BoundCall &call, const HostProgram &program,
                    Driver &driver, uint32_t smLimit = 0);

/// The workspace that `runCall` would ask a driver with `smCount` SMs for.
llvm::Expected<uint64_t> getWorkspaceBytes(const BoundCall &call,
                                           const HostProgram &program,
                                           uint32_t smCount,
                                           uint32_t smLimit = 0);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_DRIVER_H
