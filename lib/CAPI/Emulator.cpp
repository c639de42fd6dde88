//===- Emulator.cpp - The emulator's C API --------------------------------===//

#include "gpuc-c/Emulator.h"

#include "Emulation.h"
#include "Wrap.h"

#include "gpuc/Emulator/Emulator.h"

#include "llvm/ADT/StringMap.h"

using namespace gpuc;
using namespace gpuc::capi;

struct GpucPtx {
  emulator::Module module;
  llvm::StringMap<std::vector<GpucPtxParameter>> parameters;
};

GpucError *gpucPtxParse(GpucString text, GpucString fileName, GpucPtx **ptx) {
  llvm::Expected<emulator::Module> module =
      emulator::Module::parse(unwrap(text), unwrap(fileName));
  if (!module)
    return wrap(module.takeError(), GPUC_ERROR_PARSE);
  *ptx = new GpucPtx{std::move(*module), {}};
  for (const emulator::Entry &entry : (*ptx)->module.getEntries()) {
    std::vector<GpucPtxParameter> &list = (*ptx)->parameters[entry.name];
    for (const emulator::Parameter &parameter : entry.parameters)
      list.push_back({wrap(parameter.name), parameter.offset, parameter.size,
                      parameter.alignment});
  }
  return nullptr;
}

void gpucPtxDestroy(GpucPtx *ptx) { delete ptx; }

GpucError *gpucPtxGetParameters(const GpucPtx *ptx, GpucString entry,
                                const GpucPtxParameter **parameters,
                                size_t *count) {
  auto found = ptx->parameters.find(unwrap(entry));
  if (found == ptx->parameters.end()) {
    std::string message = "the PTX has no entry '" + unwrap(entry).str() + "'";
    const char *separator = "; it has '";
    for (const emulator::Entry &other : ptx->module.getEntries())
      message += std::exchange(separator, ", '") + other.name + "'";
    return gpucErrorCreate(GPUC_ERROR_LAUNCH, wrap(message));
  }
  *parameters = found->second.data();
  *count = found->second.size();
  return nullptr;
}

GpucError *gpucPtxLaunch(const GpucPtx *ptx, const GpucPtxLaunch *launch,
                         uint64_t *steps) {
  GpucPtxLaunch given;
  if (GpucError *error = readOptions(launch, given, GPUC_ERROR_LAUNCH))
    return error;
  emulator::Launch converted{
      .entry = unwrap(given.entry).str(),
      .grid = std::to_array(given.grid),
      .block = std::to_array(given.block),
      .dynamicSharedBytes = given.dynamicSharedBytes,
      .parameters = {reinterpret_cast<const std::byte *>(given.parameters.data),
                     given.parameters.size}};
  if (std::to_array(given.cluster) != emulator::Dim3{})
    converted.cluster = std::to_array(given.cluster);
  for (const GpucMemoryRange &range :
       llvm::ArrayRef(given.memory, given.memoryCount))
    converted.memory.push_back({range.data, range.size, range.writable});

  auto run = [&](emulator::Options &options) -> llvm::Error {
    options.strict = given.strict;
    if (given.print)
      options.print = [&](llvm::StringRef text) {
        given.print(given.context, wrap(text));
      };
    llvm::Expected<emulator::Statistics> statistics =
        ptx->module.launch(converted, options);
    if (!statistics)
      return statistics.takeError();
    if (steps)
      *steps = statistics->steps;
    if (given.noteForm)
      for (const std::string &form : statistics->forms)
        given.noteForm(given.context, wrap(form));
    return llvm::Error::success();
  };
  return wrap(runEmulation(given, run), GPUC_ERROR_LAUNCH);
}

GpucError *gpucPtxEncodeTensorMap(
    void *map, uint32_t dataType, uint32_t rank, void *globalAddress,
    const uint64_t *globalDim, const uint64_t *globalStrides,
    const uint32_t *boxDim, const uint32_t *elementStrides, uint32_t interleave,
    uint32_t swizzle, uint32_t l2Promotion, uint32_t oobFill) {
  llvm::Expected<emulator::TensorMapBytes> bytes =
      emulator::encodeTensorMap({dataType,
                                 globalAddress,
                                 {globalDim, rank},
                                 {globalStrides, rank == 0 ? 0 : rank - 1},
                                 {boxDim, rank},
                                 {elementStrides, rank},
                                 interleave,
                                 swizzle,
                                 l2Promotion,
                                 oobFill});
  if (!bytes)
    return wrap(bytes.takeError(), GPUC_ERROR_LAUNCH);
  std::memcpy(map, bytes->data(), bytes->size());
  return nullptr;
}
