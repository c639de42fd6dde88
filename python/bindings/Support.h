//===- Support.h - What the extension modules share -------------*- C++ -*-===//
//
// The bindings use nothing of gpuc but its C API, so that building them for
// another Python takes seconds.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_PYTHON_BINDINGS_SUPPORT_H
#define GPUC_PYTHON_BINDINGS_SUPPORT_H

#include "gpuc-c/Support.h"

#include <nanobind/nanobind.h>

#include <memory>
#include <string_view>

namespace gpuc::python {

namespace nb = nanobind;

inline GpucString wrap(std::string_view text) {
  return {text.data(), text.size()};
}

/// Diagnostics quote their input, which need not be UTF-8.
inline nb::str decode(std::string_view text) {
  PyObject *result = PyUnicode_DecodeUTF8(
      text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (!result)
    throw nb::python_error();
  return nb::steal<nb::str>(result);
}

/// The name of the class in `gpuc._errors`.
inline const char *getExceptionName(GpucErrorKind kind) {
  switch (kind) {
  case GPUC_ERROR_COMPILE:
    return "CompileError";
  case GPUC_ERROR_LAUNCH:
    return "LaunchError";
  case GPUC_ERROR_PARSE:
    return "ParseError";
  case GPUC_ERROR_UNSUPPORTED:
    return "UnsupportedError";
  case GPUC_ERROR_RACE:
    return "RaceError";
  case GPUC_ERROR_DEADLOCK:
    return "DeadlockError";
  case GPUC_ERROR_ACCESS:
    return "AccessError";
  case GPUC_ERROR_STEP_LIMIT:
    return "StepLimitError";
  case GPUC_ERROR_TRAP:
    return "TrapError";
  case GPUC_ERROR_LOAD:
  case GPUC_ERROR_INTERRUPTED:
    break;
  }
  return "Error";
}

/// Raises and destroys `error`, unless it is null. An exception that a signal
/// handler raised meanwhile comes first. The caller holds the GIL.
inline void check(GpucError *error) {
  std::unique_ptr<GpucError, void (*)(GpucError *)> owner(error,
                                                          gpucErrorDestroy);
  if (error && !PyErr_Occurred()) {
    nb::object type = nb::module_::import_("gpuc._errors")
                          .attr(getExceptionName(gpucErrorGetKind(error)));
    PyErr_SetObject(type.ptr(), decode(gpucErrorGetMessage(error)).ptr());
  }
  if (PyErr_Occurred())
    throw nb::python_error();
}

/// Runs a call of the C API without the GIL, and raises its error.
template <typename Call>
void checkWithoutGil(Call call) {
  GpucError *error = nullptr;
  {
    nb::gil_scoped_release release;
    error = call();
  }
  check(error);
}

/// An `interrupted` callback for use under `checkWithoutGil`. It runs Python's
/// signal handlers, and tells whether one has raised, as Ctrl-C's does.
inline bool pollSignals(void * /*context*/) {
  nb::gil_scoped_acquire acquire;
  return PyErr_Occurred() || PyErr_CheckSignals() != 0;
}

} // namespace gpuc::python

#endif // GPUC_PYTHON_BINDINGS_SUPPORT_H
