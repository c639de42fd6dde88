//===- MockCuda.cpp - A stand-in for libcuda ------------------------------===//

#include "MockCuda.h"

#include "MockDriver.h"

#include "gpuc/Emulator/Emulator.h"
#include "gpuc/Runtime/Manifest.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>

using namespace gpuc;
using namespace gpuc::mock;

// NOLINTBEGIN(readability-identifier-naming): cuda.h chose these names.

struct CUfunc_st {
  CUmodule module;
  const emulator::Entry *entry;
  unsigned maxSharedBytes = 48 * 1024;
  bool largeClusters = false;
};

struct CUmod_st {
  unsigned long long contextId;
  emulator::Module ptx;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

constexpr int kDevices = 2;

unsigned long long nextContextId = kDevices;
std::array<CUctx_st, kDevices> primaryContexts = {{{0, 0}, {1, 1}}};
std::deque<CUmod_st> modules;
bool isIdle = false;

/// Prints what the real driver would keep to itself.
CUresult report(llvm::Error error, CUresult result) {
  llvm::errs() << "mock libcuda: " << llvm::toString(std::move(error)) << '\n';
  return result;
}

std::string findPtx(const char *image) {
  if (image[0] != '\x7f')
    return image;
  std::error_code code;
  for (llvm::sys::fs::recursive_directory_iterator
           file(getSetting("GPUC_MOCK_CUDA_MODULES"), code),
       end;
       !code && file != end; file.increment(code)) {
    llvm::StringRef stem = file->path();
    if (!stem.consume_back(".cubin"))
      continue;
    auto cubin = llvm::MemoryBuffer::getFile(file->path());
    auto json = llvm::MemoryBuffer::getFile(stem + ".json");
    // The image has no size, but images of different sizes differ early on.
    if (cubin && json &&
        llvm::all_of((*cubin)->getBuffer(),
                     [next = image](char c) mutable { return c == *next++; }))
      return llvm::cantFail(runtime::parseManifest((*json)->getBuffer())).ptx;
  }
  return "";
}

emulator::Dim3 getCluster(const CUlaunchConfig &config) {
  for (const CUlaunchAttribute &attribute :
       llvm::ArrayRef(config.attrs, config.numAttrs))
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      return {attribute.value.clusterDim.x, attribute.value.clusterDim.y,
              attribute.value.clusterDim.z};
  return {1, 1, 1};
}

bool isDependent(const CUlaunchConfig &config) {
  return llvm::any_of(
      llvm::ArrayRef(config.attrs, config.numAttrs),
      [](const CUlaunchAttribute &attribute) {
        return attribute.id ==
                   CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
               attribute.value.programmaticStreamSerializationAllowed;
      });
}

CUresult run(emulator::Launch launch, CUfunction function, void **parameters,
             CUstream stream) {
  auto [x, y, z] = launch.cluster;
  if (function->module->contextId != contextStack.back()->id)
    return CUDA_ERROR_INVALID_HANDLE;
  if (launch.dynamicSharedBytes > function->maxSharedBytes ||
      (x * y * z > 8 && !function->largeClusters))
    return CUDA_ERROR_INVALID_VALUE;
  std::vector<std::byte> packed(function->entry->parameterBytes);
  for (const emulator::Parameter &parameter : function->entry->parameters)
    std::memcpy(&packed[parameter.offset], *parameters++, parameter.size);

  auto smCount =
      static_cast<uint32_t>(kMockSmCount + contextStack.back()->device);
  return enqueue(stream, [=]() mutable {
    launch.parameters = packed;
    launch.memory.clear();
    for (auto [address, allocation] : allocations)
      launch.memory.push_back(
          {reinterpret_cast<void *>(address), allocation.size});
    if (auto result =
            function->module->ptx.launch(launch, {.smCount = smCount}))
      deviceClock += result->steps;
    else
      pendingFault = report(result.takeError(), CUDA_ERROR_ILLEGAL_ADDRESS);
  });
}

} // namespace

const char *mockCudaTakeLog() {
  static std::string taken;
  std::scoped_lock lock(mutex);
  taken = std::exchange(callLog, "");
  return taken.c_str();
}

void mockCudaSetIdle(bool idle) { isIdle = idle; }

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code)                                                             \
  {                                                                            \
    code, #code                                                                \
  }
  static const std::map<CUresult, const char *> names = {
      NAME(CUDA_ERROR_INVALID_VALUE),   NAME(CUDA_ERROR_OUT_OF_MEMORY),
      NAME(CUDA_ERROR_NO_DEVICE),       NAME(CUDA_ERROR_INVALID_DEVICE),
      NAME(CUDA_ERROR_INVALID_IMAGE),   NAME(CUDA_ERROR_INVALID_CONTEXT),
      NAME(CUDA_ERROR_INVALID_HANDLE),  NAME(CUDA_ERROR_NOT_FOUND),
      NAME(CUDA_ERROR_ILLEGAL_ADDRESS), NAME(CUDA_ERROR_NOT_INITIALIZED)};
#undef NAME
  *name = names.contains(error) ? names.at(error) : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return give(text, "the mock driver failed");
}

CUresult cuInit(unsigned flags) {
  return call(__func__, Needs::Nothing, [&] {
    return flags == 0 ? give(&isInitialized, true) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  if (isIdle)
    return give(device, ordinal);
  return call(__func__, Needs::Init, [&] {
    return ordinal >= 0 && ordinal < kDevices ? give(device, ordinal)
                                              : CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    int capability = 90;
    getSetting("GPUC_MOCK_CUDA_CAPABILITY").getAsInteger(10, capability);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return give(value, kMockSmCount + device);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return give(value, 4096);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return give(value, capability / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return give(value, capability % 10);
    default:
      return CUDA_ERROR_INVALID_VALUE;
    }
  });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    std::snprintf(name, size, "Mock GPU with %d SMs", kMockSmCount + device);
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return call(__func__, Needs::Init,
              [&] { return give(context, &primaryContexts.at(device)); });
}

// Every context made here has one address, as a real allocator may arrange.
CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *, unsigned,
                     CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    static CUctx_st created;
    created = {device, nextContextId++};
    contextStack.push_back(&created);
    return give(context, &created);
  });
}

CUresult cuCtxDestroy(CUcontext context) {
  return call(__func__, Needs::Init, [&] {
    std::erase(contextStack, context);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  if (isIdle)
    return give(context, primaryContexts.data());
  return call(__func__, Needs::Init, [&] {
    return give(context, contextStack.empty() ? nullptr : contextStack.back());
  });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  if (isIdle)
    return give(device, 0);
  return call(__func__, Needs::Context,
              [&] { return give(device, contextStack.back()->device); });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  if (isIdle)
    return give(id, context->id);
  return call(__func__, Needs::Init, [&] { return give(id, context->id); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, Needs::Init, [&] {
    contextStack.push_back(context);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return call(__func__, Needs::Context, [&] {
    *context = contextStack.back();
    contextStack.pop_back();
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return call(__func__, Needs::NoCapture, [&] {
    auto ptx =
        emulator::Module::parse(findPtx(static_cast<const char *>(image)));
    if (!ptx)
      return report(ptx.takeError(), CUDA_ERROR_INVALID_IMAGE);
    modules.push_back({contextStack.back()->id, std::move(*ptx)});
    return give(module, &modules.back());
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return call(__func__, Needs::Context, [&] {
    const emulator::Entry *entry = module->ptx.findEntry(name);
    if (!entry)
      return CUDA_ERROR_NOT_FOUND;
    auto found =
        module->functions.emplace(name, CUfunc_st{module, entry}).first;
    return give(function, &found->second);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  return call(__func__, Needs::Context, [&] {
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
      return give(&function->largeClusters, value != 0);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
        value <= 227 * 1024)
      return give(&function->maxSharedBytes, value);
    return CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *elementStrides, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion l2Promotion,
    CUtensorMapFloatOOBfill oobFill) {
  if (isIdle)
    return CUDA_SUCCESS;
  return call(__func__, Needs::Context, [&] {
    if (reinterpret_cast<uintptr_t>(map) % alignof(CUtensorMap) != 0 ||
        !strides)
      return CUDA_ERROR_INVALID_VALUE;
    auto bytes = emulator::encodeTensorMap({type,
                                            address,
                                            {extents, rank},
                                            {strides, rank - 1},
                                            {box, rank},
                                            {elementStrides, rank},
                                            interleave,
                                            swizzle,
                                            l2Promotion,
                                            oobFill});
    if (!bytes)
      return report(bytes.takeError(), CUDA_ERROR_INVALID_VALUE);
    std::memcpy(map, bytes->data(), sizeof(CUtensorMap));
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **extra) {
  if (isIdle)
    return CUDA_SUCCESS;
  emulator::Launch launch{
      .entry = function->entry->name,
      .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
      .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
      .cluster = getCluster(*config),
      .dynamicSharedBytes = config->sharedMemBytes};
  auto print = [](const emulator::Dim3 &extents) {
    return llvm::make_range(extents.begin(), extents.end());
  };
  return call(
      __func__, Needs::Context,
      [&] {
        return extra ? CUDA_ERROR_INVALID_VALUE
                     : run(launch, function, parameters, config->hStream);
      },
      llvm::formatv("{0} grid={1:$[,]} block={2:$[,]} cluster={3:$[,]} "
                    "shared={4} stream={5}{6}",
                    launch.entry, print(launch.grid), print(launch.block),
                    print(launch.cluster), launch.dynamicSharedBytes,
                    reinterpret_cast<uintptr_t>(config->hStream),
                    isDependent(*config) ? " dependent" : ""));
}

// NOLINTEND(readability-identifier-naming)
