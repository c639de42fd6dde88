//===- RuntimeModule.h - The parts of gpuc._runtime -------------*- C++ -*-===//

#ifndef GPUC_PYTHON_BINDINGS_RUNTIMEMODULE_H
#define GPUC_PYTHON_BINDINGS_RUNTIMEMODULE_H

#include <nanobind/nanobind.h>

namespace gpuc::python {

void bindDispatcher(nanobind::module_ &module);
void bindEmulator(nanobind::module_ &module);
void bindFunctions(nanobind::module_ &module);

} // namespace gpuc::python

#endif // GPUC_PYTHON_BINDINGS_RUNTIMEMODULE_H
