//===- Libdevice.h - CUDA's library of mathematical functions ---*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_LIBDEVICE_H
#define GPUC_LIB_COMPILER_LIBDEVICE_H

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace gpuc {

inline bool isInLibdevice(llvm::StringRef function) {
  return function.starts_with("__nv_");
}

/// `$GPUC_LIBDEVICE` if that is set, else the first that is installed with one
/// of the places where ptxas is looked for (see `findPtxas`).
llvm::Expected<std::string> findLibdevice(llvm::StringRef ptxas,
                                          llvm::StringRef fallbackPtxas);

/// Gives `module` its own copy of each function of the library that it needs.
llvm::Error linkLibdevice(llvm::Module &module, llvm::StringRef path);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_LIBDEVICE_H
