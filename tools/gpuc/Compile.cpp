//===- Compile.cpp - gpuc compile -----------------------------------------===//

#include "Commands.h"
#include "Files.h"
#include "Header.h"
#include "Program.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/Support/Path.h"

namespace gpuc::tool {

namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;

cl::SubCommand &getCompileCommand() {
  static cl::SubCommand command("compile", "Compile a program to a cubin");
  return command;
}

namespace {

cl::opt<std::string> inputPath(cl::Positional, cl::Required,
                               cl::desc("<in.mlir>"),
                               cl::sub(getCompileCommand()));
cl::opt<std::string> outputPath(
    "o", cl::value_desc("file"),
    cl::desc("The output (default: <in>.cubin in the current folder, "
             "or standard output for text)"),
    cl::sub(getCompileCommand()));
/// The compiler's levels, and one more.
enum class Product : uint8_t { Header = UINT8_MAX };
cl::opt<Product> product(
    "emit", cl::desc("Where to stop"), cl::init(Product(Emit::Cubin)),
    cl::values(clEnumValN(Emit::Tile, "tile",
                          "Launches of tile ops, after fusion"),
               clEnumValN(Emit::Pipe, "pipe", "Warp roles and channels"),
               clEnumValN(Emit::LLVM, "llvm", "The level of LLVM"),
               clEnumValN(Emit::PTX, "ptx", "PTX"),
               clEnumValN(Emit::Cubin, "cubin",
                          "A cubin, and its manifest as .json (default)"),
               clEnumValN(Product::Header, "header",
                          "A C header with both, and launch functions")),
    cl::sub(getCompileCommand()));
cl::opt<std::string>
    headerName("name", cl::value_desc("identifier"),
               cl::desc("What a header's names start with (default: <in>)"),
               cl::sub(getCompileCommand()));

Expected<std::string> chooseOutputPath(Emit emitLevel) {
  bool isGiven = outputPath.getNumOccurrences() != 0;
  if (emitLevel != Emit::Cubin)
    return isGiven ? outputPath.getValue() : "-";
  if (isGiven ? outputPath == "-" : inputPath == "-")
    return runtime::fail(
        "a cubin comes with a manifest, so -o must name a file");
  if (!isGiven)
    return (llvm::sys::path::stem(inputPath) + ".cubin").str();
  if (getManifestPath(outputPath) == outputPath)
    return failInFile(outputPath, "the manifest takes this name; give the "
                                  "cubin another, such as *.cubin");
  return outputPath.getValue();
}

} // namespace

static Error writeHeader() {
  std::string name = makeIdentifier(
      inputPath == "-" ? "kernels" : llvm::sys::path::stem(inputPath));
  if (headerName.getNumOccurrences() != 0)
    name = headerName;
  if (name != makeIdentifier(name))
    return runtime::fail("--name must be a plain identifier, such as '{0}'",
                         makeIdentifier(name));

  OutputFiles files;
  Expected<ProgramKind> kind = classifyProgram(inputPath, files);
  if (!kind)
    return kind.takeError();
  Expected<runtime::Module> module = loadModule(inputPath, *kind);
  if (!module)
    return module.takeError();
  if (Error error = files.write(
          outputPath.getNumOccurrences() != 0 ? outputPath.getValue() : "-",
          makeHeader(*module, name)))
    return error;
  return files.commit();
}

Error runCompileCommand() {
  if (product == Product::Header)
    return writeHeader();
  if (Error error =
          refuseOptions({&headerName}, "applies only to --emit header"))
    return error;
  auto emitLevel = static_cast<Emit>(product.getValue());
  Expected<std::string> path = chooseOutputPath(emitLevel);
  if (!path)
    return path.takeError();
  Expected<CompileResult> result = compileFile(inputPath, emitLevel);
  if (!result)
    return result.takeError();

  OutputFiles files;
  files.protect(inputPath);
  if (Error error = files.write(*path, result->output))
    return error;
  // Nothing belongs beside /dev/null or a pipe.
  if (emitLevel == Emit::Cubin && !isStream(*path))
    if (Error error = files.write(getManifestPath(*path), result->manifest))
      return error;
  return files.commit();
}

} // namespace gpuc::tool
