//===- Bytecode.cpp - From MLIR bytecode to text --------------------------===//
//
// MLIR's reader trusts its input: a damaged file makes it crash, recurse or
// take all memory. So it runs in a child process, and only text comes back.
//
//===----------------------------------------------------------------------===//

#include "Bytecode.h"

#include "gpuc/Compiler/Pipeline.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Compiler.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/thread.h"

#include <array>
#include <csignal>
#include <fcntl.h>
#include <optional>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#if LLVM_ADDRESS_SANITIZER_BUILD
#include <sanitizer/common_interface_defs.h>
#endif

using namespace mlir;

/// The child's last byte, so that an answer which was cut short is none.
static constexpr char kTextMark = '\1', kRefusalMark = '\2';

/// Makes this process end quietly when it fails, and gives it time and memory
/// in proportion to a file of `size` bytes.
static void confine(uint64_t size) {
  // The handlers that it inherits would act for the parent.
  for (int number = 1; number < NSIG; ++number)
    std::ignore = std::signal(number, SIG_DFL);
  close(STDERR_FILENO);
#if LLVM_ADDRESS_SANITIZER_BUILD
  __sanitizer_set_report_path("stderr");
#endif
  auto limit = [](auto resource, rlim_t amount) {
    rlimit both = {amount, amount};
    setrlimit(resource, &both);
  };
  limit(RLIMIT_CORE, 0);
  unsigned seconds = 5 + (size >> 20);
  limit(RLIMIT_CPU, seconds);
  // A lock that another thread held at the fork stays locked.
  alarm(20 * seconds);
  auto usage = llvm::MemoryBuffer::getFileAsStream("/proc/self/statm");
  if (uint64_t pages = 0;
      usage && !(*usage)->getBuffer().consumeInteger(10, pages))
    limit(RLIMIT_AS, pages * llvm::sys::Process::getPageSizeEstimate() +
                         (512 << 20) + 1000 * size);
}

static void answer(StringRef bytecode, MLIRContext &context, int descriptor) {
  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/true);
  std::string refusal;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (refusal.empty())
      refusal = diagnostic.str();
  });
  // The reader wants its sections aligned.
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      bytecode.size(), "", llvm::Align(4096));
  llvm::copy(bytecode, buffer->getBufferStart());
  Block block;
  OwningOpRef<ModuleOp> module;
  if (succeeded(readBytecodeFile(
          *buffer, &block, ParserConfig(&context, /*verifyAfterParse=*/false))))
    module = detail::constructContainerOpForParserIfNecessary<ModuleOp>(
        &block, &context, UnknownLoc::get(&context));
  if (module)
    module->print(os, OpPrintingFlags().enableDebugInfo());
  else
    os << refusal;
  os << (module ? kTextMark : kRefusalMark);
}

llvm::Expected<std::string> gpuc::printBytecode(StringRef bytecode) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  // Loading takes locks that all threads share.
  context.loadAllAvailableDialects();
  context.allowUnregisteredDialects();

  auto failToStart = [] {
    return llvm::createStringError("cannot start to read the bytecode: " +
                                   llvm::sys::StrError());
  };
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return failToStart();
  auto [reader, writer] = ends;
  pid_t child = fork();
  if (child == 0) {
    close(reader);
    confine(bytecode.size());
    // On this thread, std::bad_alloc would unwind into the caller's handlers.
    constexpr std::optional<unsigned> stackBytes = 8 << 20;
    llvm::thread(stackBytes, [&] { answer(bytecode, context, writer); }).join();
    _exit(0);
  }
  llvm::Error error = child < 0 ? failToStart() : llvm::Error::success();
  close(writer);
  SmallString<0> text;
  if (!error)
    error = llvm::sys::fs::readNativeFileToEOF(reader, text);
  close(reader);
  if (child > 0)
    llvm::sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);
  if (error)
    return error;

  char mark = text.empty() ? '\0' : text.pop_back_val();
  if (mark == kTextMark)
    return std::string(text);
  return llvm::createStringError(
      "the bytecode is damaged, or is from another version of MLIR" +
      (mark == kRefusalMark ? ": " + std::string(text) : ""));
}
