//===- Recovery.cpp - Survive a crash of the compiler ---------------------===//

#include "Compilation.h"
#include "Wrap.h"

#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/ErrorHandling.h"

#include <atomic>
#include <mutex>

using namespace gpuc;

namespace {

std::atomic<bool> recovers;
thread_local std::string fatalReason;

/// LLVM's handlers are in place only while some thread is in the compiler, so
/// that the process's own see everything else.
class Handlers {
public:
  Handlers() {
    std::scoped_lock lock(mutex);
    if (users++ != 0)
      return;
    llvm::CrashRecoveryContext::Enable();
    llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
      fatalReason = reason;
      std::abort();
    });
  }
  Handlers(const Handlers &) = delete;
  Handlers &operator=(const Handlers &) = delete;
  ~Handlers() {
    std::scoped_lock lock(mutex);
    if (--users != 0)
      return;
    llvm::remove_fatal_error_handler();
    llvm::CrashRecoveryContext::Disable();
  }

private:
  static inline std::mutex mutex;
  static inline unsigned users = 0;
};

} // namespace

void gpucSetCrashRecovery(bool enabled) { recovers = enabled; }

GpucError *capi::runCompiler(llvm::function_ref<llvm::Error()> body) {
  std::optional<std::string> message;
  auto run = [&] {
    if (llvm::Error error = body())
      message = llvm::toString(std::move(error));
  };
  if (!recovers) {
    run();
  } else if (Handlers handlers; !llvm::CrashRecoveryContext().RunSafely(run)) {
    std::string reason = std::exchange(fatalReason, "");
    message = "internal error: the compiler crashed" +
              (reason.empty() ? "" : ": " + reason);
  }
  if (!message)
    return nullptr;
  return gpucErrorCreate(GPUC_ERROR_COMPILE,
                         wrap(llvm::StringRef(*message).rtrim()));
}
