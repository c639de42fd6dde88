//===- PtxFuzzer.cpp - Parses, decodes and briefly runs any text ----------===//

#include "gpuc/Emulator/Emulator.h"

#include "llvm/Support/ErrorHandling.h"

#include <cstring>

using namespace gpuc::emulator;

static constexpr llvm::StringLiteral kFileName = "fuzz.ptx";

/// Any error will do, as long as one about the text says where it is.
static void checkLocated(llvm::Error error) {
  llvm::handleAllErrors(std::move(error), [](const EmulatorError &failure) {
    std::string message = failure.message();
    if (failure.getKind() == ErrorKind::Parse &&
        !llvm::StringRef(message).starts_with(kFileName))
      llvm::report_fatal_error("no location in: " + llvm::Twine(message));
  });
}

/// Runs one warpgroup, with every 64-bit parameter pointing to one array.
static void run(const Module &module, const Entry &entry) {
  alignas(1024) static std::array<std::byte, 16384> array;
  array.fill({});
  void *pointer = array.data();
  std::vector<std::byte> parameters(entry.parameterBytes);
  for (const Parameter &parameter : entry.parameters)
    if (parameter.size == sizeof pointer)
      std::memcpy(&parameters[parameter.offset],
                  static_cast<const void *>(&pointer), sizeof pointer);

  Dim3 cluster = entry.requiredCluster.value_or(Dim3{1, 1, 1});
  Launch launch{.entry = entry.name,
                .grid = cluster,
                .block = entry.requiredBlock.value_or(Dim3{128, 1, 1}),
                .cluster = cluster,
                .dynamicSharedBytes = 16384,
                .parameters = parameters,
                .memory = {{array.data(), array.size()}}};
  Options options{.maxSteps = 400, .print = [](llvm::StringRef) {}};
  checkLocated(module.launch(launch, options).takeError());
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  llvm::Expected<Module> module = Module::parse({data, size}, kFileName);
  if (!module)
    checkLocated(module.takeError());
  else if (!module->getEntries().empty())
    run(*module, module->getEntries().front());
  return 0;
}
