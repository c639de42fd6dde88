//===- Compilation.h - What the compiler's functions share ------*- C++ -*-===//

#ifndef GPUC_LIB_CAPI_COMPILATION_H
#define GPUC_LIB_CAPI_COMPILATION_H

#include "gpuc-c/Compiler.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <string>

struct GpucCompilation {
  std::string cubin;
  std::string text;
  std::string manifest;
  std::string warnings;
};

namespace gpuc::capi {

/// Runs `body`, and gives its error the kind GPUC_ERROR_COMPILE. A crash in it
/// is such an error too, if the caller has asked for that.
GpucError *runCompiler(llvm::function_ref<llvm::Error()> body);

} // namespace gpuc::capi

#endif // GPUC_LIB_CAPI_COMPILATION_H
