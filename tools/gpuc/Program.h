//===- Program.h - The program that a command is given ----------*- C++ -*-===//
//
// All commands read it alike, and share the compiler's options.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TOOLS_GPUC_PROGRAM_H
#define GPUC_TOOLS_GPUC_PROGRAM_H

#include "Files.h"

#include "gpuc/Compiler/Compiler.h"
#include "gpuc/Runtime/Module.h"

namespace gpuc::tool {

enum class ProgramKind : uint8_t { Source, Cubin, Ptx };

/// Goes by the suffix, and keeps `outputs` from replacing the program's files.
llvm::Expected<ProgramKind> classifyProgram(llvm::StringRef path,
                                            OutputFiles &outputs);

/// Compiles a file, or standard input for "-", with the compiler options of the
/// command line. Prints the warnings.
llvm::Expected<CompileResult> compileFile(llvm::StringRef path, Emit emit,
                                          bool reportLayouts = false);

/// Reads a cubin and the manifest beside it, or compiles a source to PTX or to
/// a cubin.
llvm::Expected<runtime::Module> loadModule(llvm::StringRef path,
                                           ProgramKind kind,
                                           Emit emit = Emit::Cubin,
                                           bool reportLayouts = false);

/// Unless --target is given, a source is then compiled for the current GPU, if
/// there is one that gpuc supports.
void takeTargetFromDevice();

/// Fails if one of the compiler options was given.
llvm::Error refuseCompilerOptions();

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_PROGRAM_H
