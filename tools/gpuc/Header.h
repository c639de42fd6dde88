//===- Header.h - A module as a C header ------------------------*- C++ -*-===//

#ifndef GPUC_TOOLS_GPUC_HEADER_H
#define GPUC_TOOLS_GPUC_HEADER_H

#include "gpuc/Runtime/Module.h"

namespace gpuc::tool {

/// `name` with only letters, digits and single underscores between them. It
/// starts with a letter.
std::string makeIdentifier(llvm::StringRef name);

/// A header for C99 and C++ that holds `module`, with typed functions that
/// launch it. Their names start with the identifier `prefix`.
std::string makeHeader(const runtime::Module &module, llvm::StringRef prefix);

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_HEADER_H
