//===- Cuda.cpp - Launch on a GPU -----------------------------------------===//

#include "gpuc/Runtime/Cuda.h"

#include "CudaContext.h"

#include "gpuc/Runtime/Driver.h"
#include "gpuc/Runtime/Failure.h"
#include "gpuc/Runtime/Overlap.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc::runtime {
namespace {

using llvm::Error;
using llvm::Expected;

class CudaDriver final : public Driver {
public:
  CudaDriver(cuda::ScopedContext &context, const Module &module,
             const LaunchOptions &options)
      : api(context.getApi()), context(context), module(module),
        options(options) {}
  CudaDriver(const CudaDriver &) = delete;
  CudaDriver &operator=(const CudaDriver &) = delete;
  ~CudaDriver() override {
    if (allocation != 0)
      api.cuMemFreeAsync(allocation, options.stream);
  }

  uint32_t getSmCount() const override { return context.getDevice().smCount; }

  Error encodeTensorMap(const TensorMapEncoding &encoding, void *map) override {
    return api.check(
        api.cuTensorMapEncodeTiled(map, encoding.dataType, encoding.rank,
                                   encoding.address, encoding.extents.data(),
                                   encoding.strides.data(), encoding.box.data(),
                                   encoding.elementStrides.data(),
                                   encoding.interleave, encoding.swizzle,
                                   encoding.l2Promotion, encoding.oobFill),
        "encode a tensor map");
  }

  Expected<uint64_t> provideWorkspace(const WorkspacePlan &plan) override {
    cuda::DevicePointer address =
        reinterpret_cast<uintptr_t>(options.workspace);
    if (address == 0 && options.allocate) {
      address = reinterpret_cast<uintptr_t>(options.allocate(plan.bytes));
      if (address == 0 || address % kScratchAlignment != 0)
        return fail("the allocator gave no {0} bytes of scratch memory that "
                    "are aligned to {1}",
                    plan.bytes, kScratchAlignment);
    } else if (address == 0) {
      if (Error error = api.check(
              api.cuMemAllocAsync(&address, plan.bytes, options.stream),
              "allocate " + llvm::Twine(plan.bytes) +
                  " bytes of scratch memory"))
        return error;
      allocation = address;
    } else if (options.workspaceBytes < plan.bytes) {
      return fail("the workspace has {0} bytes, but this call needs {1}",
                  options.workspaceBytes, plan.bytes);
    }
    if (plan.zeroedBytes != 0)
      if (Error error = api.check(
              api.cuMemsetD8Async(address, 0, plan.zeroedBytes, options.stream),
              "zero scratch memory"))
        return error;
    return address;
  }

  Error launch(const Variant &variant, std::array<uint32_t, 3> grid,
               llvm::MutableArrayRef<void *> parameters) override {
    Expected<cuda::FunctionHandle> kernel = context.getKernel(module, variant);
    if (!kernel)
      return kernel.takeError();
    auto [x, y, z] = variant.cluster;
    llvm::SmallVector<cuda::LaunchAttribute, 2> attributes;
    if (x * y * z > 1)
      attributes.push_back({cuda::kLaunchAttributeCluster, {x, y, z}});
    if (variant.awaitsPriorGrid)
      attributes.push_back({cuda::kLaunchAttributeDependent, {1}});
    cuda::LaunchConfig config{
        .grid = grid,
        .block = variant.block,
        .sharedBytes = variant.sharedBytes,
        .stream = options.stream,
        .attributes = attributes.empty() ? nullptr : attributes.data(),
        .attributeCount = static_cast<uint32_t>(attributes.size())};
    return api.check(
        api.cuLaunchKernelEx(&config, *kernel,
                             parameters.empty() ? nullptr : parameters.data(),
                             /*extra=*/nullptr),
        "launch '" + llvm::Twine(variant.kernel) + "'");
  }

private:
  const cuda::Api &api;
  cuda::ScopedContext &context;
  const Module &module;
  LaunchOptions options;
  cuda::DevicePointer allocation = 0;
};

/// Copies `array` to the device and makes it refer to the copy.
Error upload(const cuda::Api &api, cuda::DeviceMemory &memory,
             BoundArgument &array, uint64_t alignment) {
  size_t size = array.end - array.begin;
  uint64_t copy = 0;
  if (Error error =
          memory.allocate(size, array.begin, std::max<uint64_t>(alignment, 256))
              .moveInto(copy))
    return error;
  const auto *host = reinterpret_cast<const void *>(array.begin);
  array.bits += copy - array.begin;
  array.begin = copy;
  array.end = copy + size;
  if (size == 0)
    return Error::success();
  return api.check(api.cuMemcpyHtoD(copy, host, size), "copy to the device");
}

Error download(const cuda::Api &api, const BoundArgument &copy,
               const BoundArgument &host) {
  if (host.isEmpty())
    return Error::success();
  return api.check(api.cuMemcpyDtoH(reinterpret_cast<void *>(host.begin),
                                    copy.begin, host.end - host.begin),
                   "copy from the device");
}

/// Runs `body` in a context that can run `module`.
Error inContext(const Module &module, std::optional<int> device,
                llvm::function_ref<Error(cuda::ScopedContext &)> body) {
  if (!module.getManifest().cubinSha256)
    return fail("the module has PTX but no cubin, so it can only be emulated");
  return cuda::inContext(device, [&](cuda::ScopedContext &context) {
    if (Error error = context.checkTarget(module.getManifest().target))
      return error;
    return body(context);
  });
}

Error runOnCopies(cuda::ScopedContext &context, const Module &module,
                  const BoundCall &hostCall) {
  const cuda::Api &api = context.getApi();
  const Function &function = *hostCall.function;
  BoundCall call = hostCall;
  cuda::DeviceMemory memory(api);
  for (auto [spec, array] : llvm::zip_equal(function.arguments, call.arguments))
    if (const auto *memref = std::get_if<MemRefSpec>(&spec.type))
      if (Error error = upload(api, memory, array, memref->alignment))
        return error;

  CudaDriver driver(context, module, LaunchOptions());
  if (Error error = runCall(call, module.getProgram(function), driver))
    return error;
  if (Error error = api.check(api.cuStreamSynchronize(nullptr),
                              "finish '" + function.name + "'"))
    return error;

  for (auto [spec, copy, host] :
       llvm::zip_equal(function.arguments, call.arguments, hostCall.arguments))
    if (const auto *memref = std::get_if<MemRefSpec>(&spec.type);
        memref && memref->written)
      if (Error error = download(api, copy, host))
        return error;
  return Error::success();
}

Error checkWorkspace(const BoundCall &call, const LaunchOptions &options) {
  const Function &function = *call.function;
  if (!options.workspace || function.scratch.empty())
    return Error::success();
  uint64_t begin = reinterpret_cast<uintptr_t>(options.workspace);
  if (begin % kScratchAlignment != 0)
    return fail("{0}: the workspace must be aligned to {1} bytes, but its "
                "address is {2:x}",
                function.name, kScratchAlignment, begin);
  auto size = static_cast<int64_t>(options.workspaceBytes);
  BoundArgument workspace{.bits = begin,
                          .elementBytes = 1,
                          .shape = size,
                          .strides = {1},
                          .begin = begin,
                          .end = begin + size};
  for (auto [index, argument] : llvm::enumerate(call.arguments))
    if (provablyOverlap(workspace, argument))
      return refuseArgument(function, index, "overlaps the workspace");
  return Error::success();
}

} // namespace

Error launch(const Module &module, const Function &function,
             llvm::ArrayRef<Argument> arguments, const LaunchOptions &options) {
  Expected<BoundCall> call = bindArguments(function, arguments, Memory::Device);
  if (!call)
    return call.takeError();
  if (Error error = checkWorkspace(*call, options))
    return error;
  return inContext(module, call->device, [&](cuda::ScopedContext &context) {
    CudaDriver driver(context, module, options);
    return runCall(*call, module.getProgram(function), driver, options.smLimit);
  });
}

Expected<uint64_t> getWorkspaceBytes(const Module &module,
                                     const Function &function,
                                     llvm::ArrayRef<Argument> arguments,
                                     const LaunchOptions &options) {
  Expected<BoundCall> call = bindArguments(function, arguments, Memory::Device);
  if (!call)
    return call.takeError();
  uint64_t bytes = 0;
  if (Error error =
          inContext(module, call->device, [&](cuda::ScopedContext &context) {
            return getWorkspaceBytes(*call, module.getProgram(function),
                                     context.getDevice().smCount,
                                     options.smLimit)
                .moveInto(bytes);
          }))
    return error;
  return bytes;
}

Error runOnCopies(const Module &module, const Function &function,
                  llvm::ArrayRef<Argument> arguments) {
  Expected<BoundCall> call = bindArguments(function, arguments, Memory::Host);
  if (!call)
    return call.takeError();
  return inContext(module, std::nullopt, [&](cuda::ScopedContext &context) {
    return runOnCopies(context, module, *call);
  });
}

} // namespace gpuc::runtime
