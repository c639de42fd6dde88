//===- Emulation.h - A C caller's run in the emulator -----------*- C++ -*-===//

#ifndef GPUC_LIB_CAPI_EMULATION_H
#define GPUC_LIB_CAPI_EMULATION_H

#include "Wrap.h"

#include "gpuc/Emulator/Emulator.h"
#include "gpuc/Emulator/Profile.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace gpuc::capi {

/// Calls `run` with what GpucPtxLaunch and GpucEmulateOptions both say. If it
/// succeeds, the caller gets the profiles of its launches.
template <typename Given>
llvm::Error
runEmulation(const Given &given,
             llvm::function_ref<llvm::Error(emulator::Options &)> run) {
  std::vector<emulator::Profile> profiles;
  emulator::Options options{.checkRaces = !given.skipRaceChecks,
                            .seed = given.seed,
                            .profiles =
                                given.noteProfile ? &profiles : nullptr};
  if (given.maxSteps != 0)
    options.maxSteps = given.maxSteps;
  if (given.smCount != 0)
    options.smCount = given.smCount;
  if (given.interrupted)
    options.interrupted = [&] { return given.interrupted(given.context); };
  if (llvm::Error error = run(options))
    return error;
  if (given.noteProfile) {
    std::string json;
    llvm::raw_string_ostream stream(json);
    emulator::writeProfiles(profiles, stream);
    given.noteProfile(given.context, wrap(json));
  }
  return llvm::Error::success();
}

} // namespace gpuc::capi

#endif // GPUC_LIB_CAPI_EMULATION_H
