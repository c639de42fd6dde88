//===- Profiler.h - Watches a launch ----------------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_PROFILER_H
#define GPUC_LIB_EMULATOR_PROFILE_PROFILER_H

#include "Profile/Banks.h"
#include "Profile/Recording.h"

namespace gpuc::emulator {

class Context;
struct Device;

ProfiledLine getProfiledLine(const Device &device, uint32_t pc);

/// Counts the bank conflicts of every cluster, and records for the timing model
/// those that the first SM would run.
class Profiler {
public:
  explicit Profiler(const Device &device);

  /// Null unless the cluster is one of the first SM's.
  Recorder *addRecorder(uint32_t cluster);

  /// Runs the context's instruction.
  void execute(Context &context);
  /// The site, which is part of that instruction, touches memory.
  void noteAccess(const Site &site, Place place, uint64_t size);
  /// The instruction is a tcgen05 MMA, whose shape spans `ctas`.
  void noteTensorMma(unsigned m, unsigned n, unsigned ctas, bool hasSharedA);

  Profile finish();

private:
  const Device &device;
  const std::vector<Operation> operations;
  std::vector<std::unique_ptr<Recorder>> recorders;
  /// By instruction.
  std::vector<Wavefronts> wavefronts;

  /// These describe the instruction being executed.
  SharedAccess shared;
  llvm::SmallVector<uint64_t, kWarpSize> sectors;
  uint64_t bulkBytes = 0;
  Operation mma;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_PROFILER_H
