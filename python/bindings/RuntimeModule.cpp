//===- RuntimeModule.cpp - The module gpuc._runtime -----------------------===//

#include "RuntimeModule.h"

NB_MODULE(_runtime, module) {
  module.doc() = "Internal: the binding of libgpuc-runtime.";
}
