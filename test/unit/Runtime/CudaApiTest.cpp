//===- CudaApiTest.cpp - Our declarations against cuda.h ------------------===//

#include "../../../lib/Runtime/CudaApi.h"

#include <cuda.h>
#include <gtest/gtest.h>

using namespace gpuc::runtime::cuda;

namespace {

template <typename A, typename B>
constexpr bool isEqual(A a, B b) {
  return static_cast<int64_t>(a) == static_cast<int64_t>(b);
}

static_assert(isEqual(kSuccess, CUDA_SUCCESS));
static_assert(isEqual(MultiprocessorCount,
                      CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(isEqual(CapabilityMajor,
                      CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(isEqual(CapabilityMinor,
                      CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(isEqual(MaxDynamicSharedBytes,
                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(isEqual(NonPortableClusterSizeAllowed,
                      CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED));
static_assert(isEqual(UInt8, CU_TENSOR_MAP_DATA_TYPE_UINT8));
static_assert(isEqual(TFloat32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32));
static_assert(isEqual(UInt16, CU_TENSOR_MAP_DATA_TYPE_UINT16));
static_assert(isEqual(Int32, CU_TENSOR_MAP_DATA_TYPE_INT32));
static_assert(isEqual(Int64, CU_TENSOR_MAP_DATA_TYPE_INT64));
static_assert(isEqual(Float16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16));
static_assert(isEqual(Float32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32));
static_assert(isEqual(Float64, CU_TENSOR_MAP_DATA_TYPE_FLOAT64));
static_assert(isEqual(BFloat16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16));
static_assert(isEqual(SwizzleNone, CU_TENSOR_MAP_SWIZZLE_NONE));
static_assert(isEqual(Swizzle32, CU_TENSOR_MAP_SWIZZLE_32B));
static_assert(isEqual(Swizzle64, CU_TENSOR_MAP_SWIZZLE_64B));
static_assert(isEqual(Swizzle128, CU_TENSOR_MAP_SWIZZLE_128B));
static_assert(isEqual(kL2Promotion128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B));
static_assert(isEqual(kLaunchAttributeCluster,
                      CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION));

static_assert(isEqual(kLaunchAttributeDependent,
                      CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));
static_assert(isEqual(L2CacheSize, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
static_assert(isEqual(kPointerAttributeDevice,
                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL));
static_assert(isEqual(kCaptureModeRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(isEqual(kEventDisableTiming, CU_EVENT_DISABLE_TIMING));
static_assert(isEqual(0, CU_STREAM_CAPTURE_STATUS_NONE));

static_assert(offsetof(LaunchAttribute, value) ==
              offsetof(CUlaunchAttribute,
                       value.programmaticStreamSerializationAllowed));
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(alignof(LaunchAttribute) == alignof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) ==
              offsetof(CUlaunchAttribute, value.clusterDim.x));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, block) ==
              offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, sharedBytes) ==
              offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) ==
              offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) ==
              offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attributeCount) ==
              offsetof(CUlaunchConfig, numAttrs));

/// What the calling convention sees of a type, and of what it points to.
template <typename T>
std::string describeType() {
  if constexpr (std::is_pointer_v<T>)
    return describeType<std::remove_pointer_t<T>>() + "*";
  else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
    return "int" + std::to_string(sizeof(T));
  else
    return "opaque";
}

template <typename R, typename... Parameters>
std::vector<std::string> describeSignature(R (*)(Parameters...)) {
  return {describeType<R>(), describeType<Parameters>()...};
}

TEST(CudaApi, FunctionsMatchTheHeader) {
  // cuda.h defines a name as a macro for its current version.
#define SPELL(name) #name
#define CHECK(name, version, parameters)                                       \
  EXPECT_STREQ(SPELL(name), #name version);                                    \
  EXPECT_EQ(describeSignature(decltype(&::name){}),                            \
            describeSignature(std::add_pointer_t<Result parameters>{}))        \
      << #name;
  GPUC_CUDA_FUNCTIONS(CHECK)
  GPUC_CUDA_LATER_FUNCTIONS(CHECK)
}

} // namespace
