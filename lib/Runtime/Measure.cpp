//===- Measure.cpp - Time a call on a GPU ---------------------------------===//

#include "gpuc/Runtime/Measure.h"

#include "CudaContext.h"

#include "gpuc/Runtime/Cuda.h"
#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc::runtime {
namespace {

using llvm::Error;
using llvm::Expected;

const MemRefSpec *getMemRef(const BoundCall &call, size_t index) {
  return std::get_if<MemRefSpec>(&call.function->arguments[index].type);
}

/// Addresses that some arrays span together. They move as one, so that arrays
/// that alias still do.
struct Region {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t alignment = 256;
  bool written = false;
  llvm::SmallVector<size_t, 2> arguments;
  uint64_t copy = 0;
};

std::vector<Region> findWrittenRegions(const BoundCall &call) {
  llvm::SmallVector<std::pair<uint64_t, size_t>> starts;
  for (auto [index, array] : llvm::enumerate(call.arguments))
    if (!array.isEmpty())
      starts.emplace_back(array.begin, index);
  llvm::sort(starts);
  std::vector<Region> regions;
  for (auto [begin, index] : starts) {
    if (regions.empty() || regions.back().end <= begin)
      regions.push_back({.begin = begin});
    Region &region = regions.back();
    const MemRefSpec &spec = *getMemRef(call, index);
    region.end = std::max(region.end, call.arguments[index].end);
    region.alignment = std::max<uint64_t>(region.alignment, spec.alignment);
    region.written |= spec.written;
    region.arguments.push_back(index);
  }
  std::erase_if(regions, [](const Region &region) { return !region.written; });
  return regions;
}

class Trial {
public:
  Trial(cuda::ScopedContext &context, const Module &module,
        const BoundCall &call, llvm::ArrayRef<Argument> arguments,
        const MeasureOptions &options)
      : api(context.getApi()), module(module), call(call), options(options),
        arguments(arguments), regions(findWrittenRegions(call)), memory(api),
        flushBytes(2 * static_cast<uint64_t>(context.getDevice().l2Bytes)),
        launchOptions{.stream = options.stream, .smLimit = options.smLimit} {}
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;
  ~Trial() {
    for (cuda::Event event : events)
      api.cuEventDestroy(event);
  }

  Error allocate();
  /// The median seconds of `runs` calls.
  Expected<double> time(uint32_t runs);
  Error noteResults();

private:
  Error record();
  Error enqueueRun();

  const cuda::Api &api;
  const Module &module;
  const BoundCall &call;
  const MeasureOptions &options;
  llvm::SmallVector<Argument, 8> arguments;
  std::vector<Region> regions;
  cuda::DeviceMemory memory;
  uint64_t flushBytes;
  uint64_t flush = 0;
  LaunchOptions launchOptions;
  /// The start and the end of each run so far.
  std::vector<cuda::Event> events;
};

Error Trial::allocate() {
  for (Region &region : regions) {
    if (Error error = memory
                          .allocate(region.end - region.begin, region.begin,
                                    region.alignment)
                          .moveInto(region.copy))
      return error;
    for (size_t index : region.arguments)
      std::get<Array>(arguments[index]).data = reinterpret_cast<void *>(
          call.arguments[index].bits - region.begin + region.copy);
  }
  uint64_t &bytes = launchOptions.workspaceBytes;
  if (Error error =
          getWorkspaceBytes(module, *call.function, arguments, launchOptions)
              .moveInto(bytes))
    return error;
  Expected<cuda::DevicePointer> workspace = memory.allocate(bytes);
  if (!workspace)
    return workspace.takeError();
  launchOptions.workspace = reinterpret_cast<void *>(*workspace);
  return memory.allocate(flushBytes).moveInto(flush);
}

Error Trial::record() {
  cuda::Event event = nullptr;
  if (Error error = api.check(api.cuEventCreate(&event, 0), "create an event"))
    return error;
  events.push_back(event);
  return api.check(api.cuEventRecord(event, options.stream), "record an event");
}

Error Trial::enqueueRun() {
  for (const Region &region : regions)
    if (Error error = api.check(api.cuMemcpyDtoDAsync(region.copy, region.begin,
                                                      region.end - region.begin,
                                                      options.stream),
                                "copy an argument"))
      return error;
  // This also lets the host run ahead, which keeps its time out of the result.
  if (Error error =
          api.check(api.cuMemsetD8Async(flush, 0, flushBytes, options.stream),
                    "flush L2"))
    return error;
  if (Error error = record())
    return error;
  if (Error error = launch(module, *call.function, arguments, launchOptions))
    return error;
  return record();
}

Expected<double> Trial::time(uint32_t runs) {
  size_t first = events.size();
  for (uint32_t run = 0; run < runs; ++run)
    if (Error error = enqueueRun())
      return error;
  if (Error error = api.check(api.cuStreamSynchronize(options.stream),
                              "finish '" + call.function->name + "'"))
    return error;
  std::vector<float> milliseconds;
  for (size_t i = first; i < events.size(); i += 2)
    if (Error error =
            api.check(api.cuEventElapsedTime(&milliseconds.emplace_back(),
                                             events[i], events[i + 1]),
                      "read a time"))
      return error;
  llvm::sort(milliseconds);
  return milliseconds[runs / 2] * 1e-3;
}

Error Trial::noteResults() {
  for (auto [index, array] : llvm::enumerate(call.arguments)) {
    if (array.isEmpty() || !getMemRef(call, index)->written)
      continue;
    uint64_t offset = array.bits - array.begin;
    auto copy =
        reinterpret_cast<uintptr_t>(std::get<Array>(arguments[index]).data);
    std::vector<std::byte> host(array.end - array.begin);
    if (Error error =
            api.check(api.cuMemcpyDtoH(host.data(), copy - offset, host.size()),
                      "copy from the device"))
      return error;
    options.noteResult(index, &host[offset]);
  }
  return Error::success();
}

Expected<double> runTrial(Trial &trial, const MeasureOptions &options) {
  if (Error error = trial.allocate())
    return error;
  // The first run loads the kernel, so its time says nothing.
  if (Error error = trial.time(1).takeError())
    return error;
  if (options.noteResult)
    if (Error error = trial.noteResults())
      return error;
  if (options.runs != 0)
    return trial.time(options.runs);
  Expected<double> once = trial.time(1);
  if (!once)
    return once;
  constexpr double kBudget = 25e-3;
  return trial.time(static_cast<uint32_t>(
      std::clamp(kBudget / std::max(*once, 1e-6), 5.0, 100.0)));
}

} // namespace

Expected<double> measure(const Module &module, const Function &function,
                         llvm::ArrayRef<Argument> arguments,
                         const MeasureOptions &options) {
  Expected<BoundCall> call = bindArguments(function, arguments, Memory::Device);
  if (!call)
    return call.takeError();
  Expected<bool> capturing = isCapturing(call->device, options.stream);
  if (!capturing)
    return capturing.takeError();
  if (*capturing)
    return fail("{0}: a call cannot be timed on a stream that is capturing",
                function.name);
  double seconds = 0;
  if (Error error =
          cuda::inContext(call->device, [&](cuda::ScopedContext &context) {
            if (!context.getApi().cuEventElapsedTime)
              return fail("timing needs the driver of CUDA 12.8 or later");
            Trial trial(context, module, *call, arguments, options);
            return runTrial(trial, options).moveInto(seconds);
          }))
    return error;
  return seconds;
}

} // namespace gpuc::runtime
