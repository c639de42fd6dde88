//===- PtxFuzzer.cpp - Parses, decodes and briefly runs any text ----------===//

#include "gpuc/Emulator/Emulator.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ErrorHandling.h"

#include <cstring>
#include <random>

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

/// The qualifiers, registers and numbers of the text.
static std::vector<llvm::StringRef> findWords(llvm::StringRef text) {
  std::vector<llvm::StringRef> words;
  auto continues = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = std::min(text.find_if_not(continues, at + 1), text.size());
    if (text[at] == '.' || text[at] == '%')
      words.push_back(text.slice(at, end));
    else if (at + 1 < end && llvm::isDigit(text[at + 1]))
      words.push_back(text.slice(at + 1, end));
  }
  return words;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

/// Random bytes seldom get past the parser, so most mutations replace a word
/// with another of its kind, and a number with one at or near a power of two.
extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<llvm::StringRef> words = findWords({data, size});
  if (words.empty() || random() % 3 == 0)
    return LLVMFuzzerMutate(data, size, maxSize);
  llvm::StringRef old = words[random() % words.size()];
  llvm::erase_if(words,
                 [&](llvm::StringRef word) { return word[0] != old[0]; });
  std::string replacement = words[random() % words.size()].str();
  if (llvm::isDigit(old[0])) {
    uint64_t power = uint64_t{2} << random() % (random() % 2 == 0 ? 10 : 64);
    replacement = std::to_string(power - random() % 3);
  }
  std::string text(data, size);
  text.replace(old.data() - data, old.size(), replacement);
  return text.copy(data, maxSize);
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  llvm::Expected<Module> module = Module::parse({data, size}, kFileName);
  if (!module)
    checkLocated(module.takeError());
  else if (!module->getEntries().empty())
    run(*module, module->getEntries().front());
  return 0;
}
// NOLINTEND(readability-identifier-naming)
