//===- Libdevice.cpp - CUDA's library of mathematical functions -----------===//

#include "Libdevice.h"

#include "Ptxas.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

using namespace gpuc;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
namespace sys = llvm::sys;

Expected<std::string> gpuc::findLibdevice(StringRef ptxas,
                                          StringRef fallbackPtxas) {
  if (std::string named = sys::Process::GetEnv("GPUC_LIBDEVICE").value_or("");
      !named.empty())
    return named;
  std::vector<std::string> places = getPtxasPlaces(fallbackPtxas);
  if (auto chosen = llvm::expectedToOptional(findPtxas(ptxas, fallbackPtxas)))
    places.insert(places.begin(), *chosen);
  for (const std::string &place : places) {
    llvm::SmallString<128> program;
    if (sys::fs::real_path(place, program))
      program = place;
    StringRef prefix = sys::path::parent_path(sys::path::parent_path(program));
    // NVIDIA's own packages use the first folder, and Debian's the second.
    for (StringRef folder : {"/nvvm", "/lib/nvidia-cuda-toolkit"})
      if (std::string path =
              (prefix + folder + "/libdevice/libdevice.10.bc").str();
          sys::fs::exists(path))
        return path;
  }
  return llvm::createStringError(
      "this op needs libdevice, which cannot be found; install the CUDA "
      "Toolkit "
      "or the Python package nvidia-nvvm, or set GPUC_LIBDEVICE to the path of "
      "libdevice.10.bc");
}

Error gpuc::linkLibdevice(llvm::Module &module, StringRef path) {
  auto refuse = [&](const llvm::Twine &reason) {
    return llvm::createStringError("this op needs libdevice, but '" + path +
                                   "' cannot be used: " + reason);
  };
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return refuse(buffer.getError().message());
  auto library =
      llvm::getOwningLazyBitcodeModule(std::move(*buffer), module.getContext());
  if (!library)
    return refuse(llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());

  auto internalize = [](llvm::Module &linked, const llvm::StringSet<> &names) {
    for (StringRef name : names.keys())
      if (llvm::GlobalValue *value = linked.getNamedValue(name);
          value && !value->isDeclaration())
        value->setLinkage(llvm::GlobalValue::InternalLinkage);
  };
  if (llvm::Linker::linkModules(module, std::move(*library),
                                llvm::Linker::LinkOnlyNeeded, internalize))
    return refuse("it does not link");
  for (const llvm::Function &function : module)
    if (function.isDeclaration() && isInLibdevice(function.getName()) &&
        !function.use_empty())
      return refuse("it lacks " + function.getName());
  return Error::success();
}
