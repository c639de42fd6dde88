//===- Module.h - A cubin with its manifest ---------------------*- C++ -*-===//

#ifndef GPUC_RUNTIME_MODULE_H
#define GPUC_RUNTIME_MODULE_H

#include "gpuc/Runtime/Manifest.h"

namespace gpuc::runtime {

/// Immutable, so any number of threads may launch from one module.
class Module {
public:
  /// Verifies both. `cubin` is empty if the manifest describes only PTX.
  static llvm::Expected<Module> create(llvm::StringRef manifestJson,
                                       std::string cubin);

  const Manifest &getManifest() const { return manifest; }
  const std::string &getCubin() const { return cubin; }

  /// An error lists the functions that there are.
  llvm::Expected<const Function &> getFunction(llvm::StringRef name) const;

private:
  Module(Manifest manifest, std::string cubin)
      : manifest(std::move(manifest)), cubin(std::move(cubin)) {}

  Manifest manifest;
  std::string cubin;
};

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_MODULE_H
