//===- Ptxas.h - From PTX to a cubin ----------------------------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_PTXAS_H
#define GPUC_LIB_COMPILER_PTXAS_H

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace gpuc {

/// What ptxas says about one kernel.
struct KernelStatistics {
  /// Per thread, at entry.
  unsigned registers = 0;
  unsigned spillBytes = 0;
  /// Its C75xx messages, which tell that it serialised MMAs or ignored
  /// `setmaxnreg`. It counts those as a success.
  std::vector<std::string> messages;
};

struct Assembly {
  std::string cubin;
  llvm::StringMap<KernelStatistics> kernels;
};

/// The path `requested` if there is one, else the first of `$GPUC_PTXAS`,
/// `PATH`, `$CUDA_HOME/bin`, `/usr/local/cuda/bin` and `fallback`.
llvm::Expected<std::string> findPtxas(llvm::StringRef requested,
                                      llvm::StringRef fallback);

llvm::Expected<Assembly> assemble(llvm::StringRef ptxas, llvm::StringRef ptx,
                                  llvm::StringRef target);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_PTXAS_H
