//===- Profiles.h - Hand profiles to a C caller -----------------*- C++ -*-===//

#ifndef GPUC_LIB_CAPI_PROFILES_H
#define GPUC_LIB_CAPI_PROFILES_H

#include "Wrap.h"

#include "gpuc/Emulator/Profile.h"

namespace gpuc::capi {

/// Gathers the profiles of a call's launches, if there is a callback for them.
class Profiles {
public:
  using Callback = void (*)(void *context, GpucString json);

  Profiles(Callback callback, void *context)
      : callback(callback), context(context) {}

  /// The value for emulator::Options::profiles.
  std::vector<emulator::Profile> *getList() {
    return callback ? &launches : nullptr;
  }

  void deliver() const {
    if (!callback)
      return;
    std::string json;
    llvm::raw_string_ostream stream(json);
    emulator::writeProfiles(launches, stream);
    callback(context, wrap(json));
  }

private:
  Callback callback;
  void *context;
  std::vector<emulator::Profile> launches;
};

} // namespace gpuc::capi

#endif // GPUC_LIB_CAPI_PROFILES_H
