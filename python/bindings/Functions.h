//===- Functions.h - Modules and their functions ----------------*- C++ -*-===//

#ifndef GPUC_PYTHON_BINDINGS_FUNCTIONS_H
#define GPUC_PYTHON_BINDINGS_FUNCTIONS_H

#include "Call.h"

namespace gpuc::python {

struct Module {
  std::shared_ptr<GpucModule> module;
};

/// The base of `gpuc.Function`.
struct Function {
  Function(const Module &module, const nb::str &name,
           const nb::tuple &parameters);

  std::shared_ptr<GpucModule> module;
  const GpucFunction *function = nullptr;
  Signature signature;
};

} // namespace gpuc::python

#endif // GPUC_PYTHON_BINDINGS_FUNCTIONS_H
