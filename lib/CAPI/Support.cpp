//===- Support.cpp - Errors of the C API ----------------------------------===//

#include "gpuc-c/Support.h"

#include "Wrap.h"

#include "gpuc/Emulator/Emulator.h"

#include "llvm/Support/ErrorHandling.h"

#include <string>

using gpuc::emulator::EmulatorError;
using gpuc::emulator::ErrorKind;

struct GpucError {
  GpucErrorKind kind;
  std::string message;
};

static GpucErrorKind convert(ErrorKind kind) {
  switch (kind) {
  case ErrorKind::Parse:
    return GPUC_ERROR_PARSE;
  case ErrorKind::Unsupported:
    return GPUC_ERROR_UNSUPPORTED;
  case ErrorKind::Race:
    return GPUC_ERROR_RACE;
  case ErrorKind::Deadlock:
    return GPUC_ERROR_DEADLOCK;
  case ErrorKind::Access:
    return GPUC_ERROR_ACCESS;
  case ErrorKind::StepLimit:
    return GPUC_ERROR_STEP_LIMIT;
  case ErrorKind::Trap:
    return GPUC_ERROR_TRAP;
  case ErrorKind::InvalidLaunch:
    return GPUC_ERROR_LAUNCH;
  case ErrorKind::Interrupted:
    return GPUC_ERROR_INTERRUPTED;
  }
  llvm_unreachable("unknown kind of emulator error");
}

GpucError *gpuc::capi::wrap(llvm::Error error, GpucErrorKind kind) {
  if (!error)
    return nullptr;
  llvm::visitErrors(error, [&](const llvm::ErrorInfoBase &info) {
    if (info.isA<EmulatorError>())
      kind = convert(static_cast<const EmulatorError &>(info).getKind());
  });
  return new GpucError{kind, llvm::toString(std::move(error))};
}

const char *gpucGetVersion() { return GPUC_VERSION; }

GpucError *gpucErrorCreate(GpucErrorKind kind, GpucString message) {
  return new GpucError{kind, gpuc::capi::unwrap(message).str()};
}

GpucErrorKind gpucErrorGetKind(const GpucError *error) { return error->kind; }

const char *gpucErrorGetMessage(const GpucError *error) {
  return error->message.c_str();
}

void gpucErrorDestroy(GpucError *error) { delete error; }
