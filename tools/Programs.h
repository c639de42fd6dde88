//===- Programs.h - The programs' entry points ------------------*- C++ -*-===//
//
// The programs are in libgpuc-compiler, so that an installation holds MLIR
// once. Each executable only calls its entry point, which is not public.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TOOLS_PROGRAMS_H
#define GPUC_TOOLS_PROGRAMS_H

#include "gpuc-c/Support.h"

extern "C" {
GPUC_API int gpucInternalToolMain(int argc, char **argv);
GPUC_API int gpucInternalOptMain(int argc, char **argv);
GPUC_API int gpucInternalLspMain(int argc, char **argv);
}

namespace gpuc::tool {

/// The programs share one parser of command lines. This takes the subcommands
/// of `gpuc` out of it, and hides the options of LLVM's libraries.
void withdrawSubcommands();

} // namespace gpuc::tool

#endif // GPUC_TOOLS_PROGRAMS_H
