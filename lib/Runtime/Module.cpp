//===- Module.cpp - A cubin with its manifest -----------------------------===//

#include "gpuc/Runtime/Module.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/StringExtras.h"

namespace gpuc::runtime {

llvm::Expected<Module> Module::create(llvm::StringRef manifestJson,
                                      std::string cubin) {
  llvm::Expected<Module> module = adopt(manifestJson, std::move(cubin));
  if (module)
    if (llvm::Error error = verifyCubin(module->manifest, module->cubin))
      return error;
  return module;
}

llvm::Expected<Module> Module::adopt(llvm::StringRef manifestJson,
                                     std::string cubin) {
  llvm::Expected<Manifest> manifest = parseManifest(manifestJson);
  if (!manifest)
    return manifest.takeError();
  return Module(std::move(*manifest), std::move(cubin));
}

llvm::Expected<const Function &>
Module::getFunction(llvm::StringRef name) const {
  llvm::SmallVector<llvm::StringRef> names;
  for (const Function &function : manifest.functions) {
    if (function.name == name)
      return function;
    names.push_back(function.name);
  }
  return fail("there is no function '{0}'; the module has {1}", name,
              names.empty() ? "none" : llvm::join(names, ", "));
}

} // namespace gpuc::runtime
