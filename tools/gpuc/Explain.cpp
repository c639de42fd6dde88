//===- Explain.cpp - gpuc explain -----------------------------------------===//

#include "Commands.h"
#include "Files.h"
#include "Program.h"

#include "gpuc/Explain/Explain.h"
#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

namespace gpuc::tool {

namespace cl = llvm::cl;
using explain::Format;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using runtime::fail;

cl::SubCommand &getExplainCommand() {
  static cl::SubCommand command(
      "explain", "Show schedules, resources, fallbacks and layouts");
  return command;
}

namespace {

cl::opt<std::string> programPath(cl::Positional, cl::desc("[in.mlir|in.cubin]"),
                                 cl::sub(getExplainCommand()));
cl::opt<std::string>
    outputPath("o", cl::value_desc("file"), cl::init("-"),
               cl::desc("The output (default: standard output)"),
               cl::sub(getExplainCommand()));
cl::opt<Format> format(
    "format",
    cl::desc("The form of the output (default: by the suffix of -o, or text)"),
    cl::values(clEnumValN(Format::Text, "text", "For reading"),
               clEnumValN(Format::JSON, "json", "For tools"),
               clEnumValN(Format::SVG, "svg",
                          "A timeline of each loop, or a layout in colour")),
    cl::sub(getExplainCommand()));
cl::opt<std::string> entryName("entry", cl::value_desc("name"),
                               cl::desc("The one function or kernel to show"),
                               cl::sub(getExplainCommand()));
cl::opt<std::string> layoutText(
    "layout", cl::value_desc("line|layout"),
    cl::desc(
        "Draw the tiles of a source line, or a layout that is written out"),
    cl::sub(getExplainCommand()));
cl::opt<unsigned> elementBits(
    "element-bits", cl::value_desc("n"),
    cl::desc("For a layout in memory that is written out: 8, 16, 32 or 64"),
    cl::sub(getExplainCommand()));
cl::list<std::string> accessTexts(
    "access", cl::value_desc("layout"),
    cl::desc("Likewise: a register layout whose bank conflicts are counted"),
    cl::sub(getExplainCommand()));

Format chooseFormat() {
  if (format.getNumOccurrences() != 0)
    return format;
  std::string suffix = llvm::sys::path::extension(outputPath).lower();
  if (suffix == ".svg")
    return Format::SVG;
  return suffix == ".json" ? Format::JSON : Format::Text;
}

Error explainWrittenLayout(llvm::raw_ostream &os) {
  if (Error error = refuseCompilerOptions())
    return error;
  if (Error error = refuseOptions({&entryName}, "needs a program"))
    return error;
  Expected<Layout> layout = explain::parseLayout(layoutText);
  if (!layout)
    return runtime::withContext("--layout", layout.takeError());
  if ((layout->isShared() || layout->isTensorMemory()) &&
      elementBits.getNumOccurrences() == 0)
    return fail("a layout in shared or tensor memory needs --element-bits");
  llvm::SmallVector<Layout, 0> accesses;
  for (const std::string &text : accessTexts)
    if (Error error =
            explain::parseLayout(text).moveInto(accesses.emplace_back()))
      return runtime::withContext("--access", std::move(error));
  return explain::explainLayout(*layout, elementBits, accesses, chooseFormat(),
                                os);
}

Error explainProgram(OutputFiles &files, llvm::raw_ostream &os) {
  if (Error error =
          refuseOptions({&elementBits, std::addressof(accessTexts)},
                        "applies only to a layout that is written out"))
    return error;
  unsigned line = 0;
  if (layoutText.getNumOccurrences() != 0 &&
      (StringRef(layoutText).getAsInteger(10, line) || line == 0))
    return fail("with a program, --layout takes the number of a line");
  Expected<ProgramKind> kind = classifyProgram(programPath, files);
  if (!kind)
    return kind.takeError();
  if (*kind == ProgramKind::Cubin && line != 0)
    return failInFile(programPath,
                      "a manifest lists no layouts; name the source");
  Expected<runtime::Module> module =
      loadModule(programPath, *kind, Emit::Cubin, /*reportLayouts=*/line != 0);
  if (!module)
    return module.takeError();
  const runtime::Manifest &manifest = module->getManifest();
  if (Error error = line != 0 ? explain::explainLine(manifest, entryName, line,
                                                     chooseFormat(), os)
                              : explain::explainKernels(manifest, entryName,
                                                        chooseFormat(), os))
    return failInFile(getInputName(programPath),
                      llvm::toString(std::move(error)));
  return Error::success();
}

} // namespace

Error runExplainCommand() {
  bool hasProgram = programPath.getNumOccurrences() != 0;
  if (!hasProgram && llvm::all_of(layoutText.getValue(), llvm::isDigit))
    return fail("name a program, or write out a layout after --layout");
  OutputFiles files;
  std::string text;
  llvm::raw_string_ostream os(text);
  if (Error error =
          hasProgram ? explainProgram(files, os) : explainWrittenLayout(os))
    return error;
  if (Error error = files.write(outputPath, text))
    return error;
  return files.commit();
}

} // namespace gpuc::tool
