//===- Main.cpp - The gpuc tool -------------------------------------------===//

#include "../Programs.h"
#include "Commands.h"
#include "Files.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/StringSaver.h"
#include "llvm/Support/raw_ostream.h"

using namespace gpuc::tool;
namespace cl = llvm::cl;

llvm::Error
gpuc::tool::refuseOptions(llvm::ArrayRef<const cl::Option *> options,
                          llvm::StringRef reason) {
  for (const cl::Option *option : options)
    if (option->getNumOccurrences() != 0)
      return runtime::fail("--{0} {1}", option->ArgStr, reason);
  return llvm::Error::success();
}

static llvm::Error dispatch() {
  if (getCompileCommand())
    return runCompileCommand();
  if (getExplainCommand())
    return runExplainCommand();
  if (getRunCommand())
    return runRunCommand();
  return gpuc::runtime::fail(
      "name a subcommand, compile, explain or run; see --help");
}

static void hideLibraryOptions() {
  cl::HideUnrelatedOptions(llvm::ArrayRef<const cl::OptionCategory *>());
}

void gpuc::tool::withdrawSubcommands() {
  struct Access : cl::SubCommand {
    using SubCommand::unregisterSubCommand;
  };
  for (cl::SubCommand *command :
       {&getCompileCommand(), &getExplainCommand(), &getRunCommand()})
    (command->*&Access::unregisterSubCommand)();
  hideLibraryOptions();
}

int gpucInternalToolMain(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  ignoreFileSizeSignal();
  llvm::setBugReportMsg("gpuc crashed. Please report this, with the input.\n");
  hideLibraryOptions();
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << "gpuc " GPUC_VERSION "\n"; });

  // The parser would take a negative number for an option, but not behind a
  // space, which the reader of scalars skips.
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  llvm::SmallVector<const char *> words(argv, argv + argc);
  for (const char *&word : words)
    if (double number = 0; word[0] == '-' && llvm::to_float(word, number))
      word = saver.save(" " + llvm::Twine(word)).data();
  cl::ParseCommandLineOptions(
      argc, words.data(),
      "Compiles tile programs for NVIDIA GPUs, and runs them\n");

  return getExitStatus(dispatch(), "gpuc");
}
