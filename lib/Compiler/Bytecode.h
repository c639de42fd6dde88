//===- Bytecode.h - From MLIR bytecode to text ------------------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_BYTECODE_H
#define GPUC_LIB_COMPILER_BYTECODE_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace gpuc {

/// The text of `bytecode`, with its locations. It has not been verified.
llvm::Expected<std::string> printBytecode(llvm::StringRef bytecode);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_BYTECODE_H
