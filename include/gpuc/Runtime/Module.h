//===- Module.h - A cubin with its manifest ---------------------*- C++ -*-===//

#ifndef GPUC_RUNTIME_MODULE_H
#define GPUC_RUNTIME_MODULE_H

#include "gpuc/Runtime/HostArithmetic.h"

namespace gpuc::runtime {

/// Immutable, so any number of threads may launch from one module.
class Module {
public:
  /// Verifies both. `cubin` is empty if the manifest describes only PTX.
  static llvm::Expected<Module> create(llvm::StringRef manifestJson,
                                       std::string cubin);
  /// Verifies only the manifest, and takes `cubin` to be the one it describes.
  static llvm::Expected<Module> adopt(llvm::StringRef manifestJson,
                                      std::string cubin);

  const Manifest &getManifest() const { return manifest; }
  const std::string &getCubin() const { return cubin; }

  /// An error lists the functions that there are.
  llvm::Expected<const Function &> getFunction(llvm::StringRef name) const;

  /// `function` is one of the manifest's.
  const HostProgram &getProgram(const Function &function) const {
    return programs[&function - manifest.functions.data()];
  }

private:
  Module(Manifest manifest, std::string cubin)
      : manifest(std::move(manifest)), cubin(std::move(cubin)),
        programs(this->manifest.functions.begin(),
                 this->manifest.functions.end()) {}

  Manifest manifest;
  std::string cubin;
  std::vector<HostProgram> programs;
};

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_MODULE_H
