//===- Emulation.cpp - Launch in the emulator -----------------------------===//

#include "gpuc/Runtime/Emulation.h"

#include "gpuc/Runtime/Driver.h"
#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"

#include <cstdlib>
#include <cstring>

namespace gpuc::runtime {
namespace {

using llvm::Error;
using llvm::Expected;

class EmulatorDriver final : public Driver {
public:
  EmulatorDriver(const emulator::Module &ptx, const BoundCall &call,
                 const emulator::Options &options)
      : ptx(ptx), options(options) {
    for (auto [spec, array] :
         llvm::zip_equal(call.function->arguments, call.arguments))
      if (!array.isEmpty())
        memory.push_back({.data = reinterpret_cast<void *>(array.begin),
                          .size = array.end - array.begin,
                          .writable = std::get<MemRefSpec>(spec.type).written});
  }

  uint32_t getSmCount() const override { return options.smCount; }

  Error encodeTensorMap(const TensorMapEncoding &encoding, void *map) override {
    size_t rank = encoding.rank;
    Expected<emulator::TensorMapBytes> bytes = emulator::encodeTensorMap(
        {.dataType = encoding.dataType,
         .globalAddress = encoding.address,
         .globalDim = {encoding.extents.data(), rank},
         .globalStrides = {encoding.strides.data(), rank - 1},
         .boxDim = {encoding.box.data(), rank},
         .elementStrides = {encoding.elementStrides.data(), rank},
         .interleave = encoding.interleave,
         .swizzle = encoding.swizzle,
         .l2Promotion = encoding.l2Promotion,
         .oobFill = encoding.oobFill});
    if (!bytes)
      return bytes.takeError();
    std::memcpy(map, bytes->data(), kTensorMapBytes);
    return Error::success();
  }

  Expected<uint64_t> provideWorkspace(const WorkspacePlan &plan) override {
    workspace.reset(static_cast<std::byte *>(
        std::aligned_alloc(kScratchAlignment, plan.bytes)));
    if (!workspace)
      return fail("cannot allocate {0} bytes of scratch memory", plan.bytes);
    std::memset(workspace.get(), 0, plan.zeroedBytes);
    for (auto [offset, bytes] : plan.buffers)
      memory.push_back({.data = workspace.get() + offset,
                        .size = bytes,
                        .initialized = offset < plan.zeroedBytes});
    return reinterpret_cast<uintptr_t>(workspace.get());
  }

  Error launch(const Variant &variant, std::array<uint32_t, 3> grid,
               llvm::MutableArrayRef<void *> parameters) override {
    const emulator::Entry *entry = ptx.findEntry(variant.kernel);
    if (!entry)
      return fail("the PTX has no kernel '{0}'", variant.kernel);
    if (entry->parameters.size() != parameters.size())
      return fail("kernel '{0}' takes {1} parameters, but got {2}", entry->name,
                  entry->parameters.size(), parameters.size());

    std::vector<std::byte> packed(entry->parameterBytes);
    for (auto [declared, given, data] :
         llvm::zip_equal(entry->parameters, variant.parameters, parameters)) {
      if (declared.size != getByteSize(given))
        return fail("parameter '{0}' of kernel '{1}' takes {2} bytes, but got "
                    "{3}",
                    declared.name, entry->name, declared.size,
                    getByteSize(given));
      std::memcpy(&packed[declared.offset], data, declared.size);
    }
    // The first launch poisons scratch memory. Later ones find what it left.
    std::vector<emulator::MemoryRange> ranges = memory;
    for (emulator::MemoryRange &range : memory)
      range.initialized = true;
    return ptx
        .launch({.entry = variant.kernel,
                 .grid = grid,
                 .block = variant.block,
                 .cluster = variant.cluster,
                 .dynamicSharedBytes = variant.sharedBytes,
                 .parameters = packed,
                 .memory = std::move(ranges)},
                options)
        .takeError();
  }

private:
  const emulator::Module &ptx;
  const emulator::Options &options;
  std::vector<emulator::MemoryRange> memory;
  std::unique_ptr<std::byte, llvm::FreeDeleter> workspace;
};

} // namespace

Expected<emulator::Module> parsePtx(const Manifest &manifest) {
  if (manifest.ptx.empty())
    return fail("the manifest carries no PTX, so it cannot be emulated");
  return emulator::Module::parse(manifest.ptx);
}

Error emulate(const emulator::Module &ptx, const Function &function,
              llvm::ArrayRef<Argument> arguments,
              const emulator::Options &options, uint32_t smLimit) {
  if (options.smCount == 0)
    return fail("the SM count must be at least 1");
  Expected<BoundCall> call = bindArguments(function, arguments, Memory::Host);
  if (!call)
    return call.takeError();
  EmulatorDriver driver(ptx, *call, options);
  return runCall(*call, HostProgram(function), driver, smLimit);
}

} // namespace gpuc::runtime
