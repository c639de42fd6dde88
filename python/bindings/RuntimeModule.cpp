//===- RuntimeModule.cpp - The module gpuc._runtime -----------------------===//

#include "RuntimeModule.h"

#include "gpuc-c/Support.h"

NB_MODULE(_runtime, module) {
  module.doc() = "Internal: the binding of libgpuc-runtime.";
  module.attr("VERSION") = gpucGetVersion();
  gpuc::python::bindEmulator(module);
  gpuc::python::bindFunctions(module);
}
