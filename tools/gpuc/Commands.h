//===- Commands.h - The subcommands of gpuc ---------------------*- C++ -*-===//
//
// Each subcommand has a file of its own, with its options.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TOOLS_GPUC_COMMANDS_H
#define GPUC_TOOLS_GPUC_COMMANDS_H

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

/// Fails with "--option `reason`" if one of `options` was given.
llvm::Error refuseOptions(llvm::ArrayRef<const llvm::cl::Option *> options,
                          llvm::StringRef reason);

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_COMMANDS_H
