//===- Commands.h - The subcommands of gpuc ---------------------*- C++ -*-===//
//
// Each subcommand has a file of its own, with its options.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TOOLS_GPUC_COMMANDS_H
#define GPUC_TOOLS_GPUC_COMMANDS_H

#include "gpuc/Compiler/Compiler.h"
#include "gpuc/Runtime/Module.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

namespace gpuc::tool {

// Functions, since options in other files need them during start-up.
llvm::cl::SubCommand &getCompileCommand();
llvm::cl::SubCommand &getExplainCommand();
llvm::cl::SubCommand &getRunCommand();

llvm::Error runCompileCommand();
llvm::Error runExplainCommand();
llvm::Error runRunCommand();

/// Compiles a file, or standard input for "-", with the compiler options of the
/// command line. Prints the warnings.
llvm::Expected<CompileResult> compileFile(llvm::StringRef path, Emit emit,
                                          bool reportLayouts = false);

/// Unless --target is given, `compileFile` then compiles for the current GPU,
/// if there is one that gpuc supports.
void takeTargetFromDevice();

/// Reads a cubin and the manifest beside it. Fails if a compiler option was
/// given.
llvm::Expected<runtime::Module> loadCubin(llvm::StringRef path);

/// Fails if one of the compiler options was given.
llvm::Error refuseCompilerOptions();

/// Fails with "--option `reason`" if one of `options` was given.
llvm::Error refuseOptions(llvm::ArrayRef<const llvm::cl::Option *> options,
                          llvm::StringRef reason);

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_COMMANDS_H
