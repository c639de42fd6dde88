//===- Interpreter.cpp - Interpret source text ----------------------------===//

#include "gpuc-c/Interpreter.h"

#include "Arguments.h"
#include "Wrap.h"

#include "gpuc/Compiler/SourceProgram.h"
#include "gpuc/Runtime/Failure.h"

#include <cstdio>

using namespace gpuc;
using namespace gpuc::capi;
using interpreter::Fault;

/// A fault has the kind that it has when the function is emulated.
static GpucErrorKind convert(Fault fault) {
  switch (fault) {
  case Fault::Unsupported:
    return GPUC_ERROR_UNSUPPORTED;
  case Fault::Host:
    return GPUC_ERROR_LAUNCH;
  case Fault::Access:
    return GPUC_ERROR_ACCESS;
  case Fault::Trap:
    return GPUC_ERROR_TRAP;
  case Fault::StepLimit:
    return GPUC_ERROR_STEP_LIMIT;
  case Fault::Interrupted:
    return GPUC_ERROR_INTERRUPTED;
  }
  llvm_unreachable("unknown fault");
}

static GpucError *report(llvm::Error error, GpucErrorKind kind) {
  if (!error)
    return nullptr;
  llvm::visitErrors(error, [&](const llvm::ErrorInfoBase &info) {
    if (info.isA<InterpreterError>())
      kind = convert(static_cast<const InterpreterError &>(info).getFault());
  });
  return gpucErrorCreate(kind, wrap(llvm::toString(std::move(error))));
}

GpucError *gpucInterpret(GpucString source, GpucString name,
                         const GpucArgument *arguments, size_t argumentCount,
                         const GpucInterpretOptions *options) {
  GpucInterpretOptions given;
  if (GpucError *error = readOptions(options, given, GPUC_ERROR_LAUNCH))
    return error;
  llvm::Expected<SourceProgram> program = SourceProgram::parse(
      unwrap(source),
      given.sourceName.size != 0 ? unwrap(given.sourceName) : "<source>");
  if (!program)
    return report(program.takeError(), GPUC_ERROR_COMPILE);
  const runtime::Function *function =
      llvm::find_if(program->getFunctions(), [&](const runtime::Function &f) {
        return f.name == unwrap(name);
      });
  if (function == program->getFunctions().end())
    return report(runtime::fail("there is no function '{0}'", unwrap(name)),
                  GPUC_ERROR_LOAD);

  llvm::SmallVector<runtime::Argument, 8> converted;
  if (llvm::Error error =
          convertArguments(*function, {arguments, argumentCount}, converted))
    return report(std::move(error), GPUC_ERROR_LAUNCH);
  interpreter::Options chosen;
  if (given.maxSteps != 0)
    chosen.maxSteps = given.maxSteps;
  if (given.interrupted)
    chosen.interrupted = [&] { return given.interrupted(given.context); };
  // Threads cannot share a stream, and a closed one must not end the process.
  llvm::raw_fd_ostream output(fileno(stdout), /*shouldClose=*/false);
  chosen.output = &output;
  llvm::Error error = program->interpret(*function, converted, chosen);
  output.clear_error();
  return report(std::move(error), GPUC_ERROR_LAUNCH);
}
