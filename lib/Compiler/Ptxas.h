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

/// ptxas refused the PTX that came from a known place in the source.
struct RejectedText : llvm::ErrorInfo<RejectedText, llvm::StringError> {
  static inline char ID;

  RejectedText(const llvm::Twine &text, unsigned line, unsigned column)
      : ErrorInfo(text, llvm::inconvertibleErrorCode()), line(line),
        column(column) {}

  unsigned line, column;
};

/// Where a ptxas may be, in order: on `PATH`, in `$CUDA_HOME/bin`, in
/// `/usr/local/cuda/bin`, and at `fallback`.
std::vector<std::string> getPtxasPlaces(llvm::StringRef fallback);

/// The path `requested` if there is one, else `$GPUC_PTXAS`, else the first of
/// those places that has it.
llvm::Expected<std::string> findPtxas(llvm::StringRef requested,
                                      llvm::StringRef fallback);

llvm::Expected<Assembly> assemble(llvm::StringRef ptxas, llvm::StringRef ptx,
                                  llvm::StringRef target);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_PTXAS_H
