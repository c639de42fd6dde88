//===- CudaTest.cpp - Launching, through the mock libcuda -----------------===//

#include "Helpers.h"
#include "MockCuda.h"

#include "gpuc/Runtime/Cuda.h"

#include <cuda.h>

#include <thread>

using namespace gpuc::runtime;
using namespace gpuc::runtime::test;
using testing::HasSubstr;
using testing::Not;

namespace {

/// Each block writes `value` to its own element.
constexpr const char *kFill = R"(
.version 8.8
.target sm_90a
.address_size 64
.visible .entry fill(.param .u64 out, .param .u32 value) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<1>;
  ld.param.u64 %rd0, [out];
  ld.param.u32 %r0, [value];
  mov.u32 %r1, %ctaid.x;
  mad.wide.u32 %rd0, %r1, 4, %rd0;
  st.global.u32 [%rd0], %r0;
  ret;
})";

size_t countOf(llvm::StringRef log, llvm::StringRef call) {
  return log.count(call);
}

class Cuda : public testing::Test {
protected:
  void SetUp() override {
    setenv("GPUC_LIBCUDA", MOCK_CUDA_PATH, 1);
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    CUcontext context = nullptr;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent(context);
    CUdeviceptr address = 0;
    cuMemAlloc(&address, 1024);
    out = reinterpret_cast<int32_t *>(address);
    cuCtxPopCurrent(&context);
    mockCudaTakeLog();
  }

  void TearDown() override {
    unsetenv("GPUC_MOCK_CUDA_FAIL");
    unsetenv("GPUC_MOCK_CUDA_CAPABILITY");
    EXPECT_EQ(getCurrent(), nullptr) << "a context was left current";
    CUcontext context = nullptr;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent(context);
    EXPECT_EQ(cuMemFree(reinterpret_cast<CUdeviceptr>(out)), CUDA_SUCCESS);
    cuCtxPopCurrent(&context);
  }

  static CUcontext getCurrent() {
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    return context;
  }

  /// fill(out: memref<?xi32>, value: i32). The driver takes PTX for a cubin,
  /// and each test has its own, since loaded cubins are shared.
  Module load() const {
    std::string image =
        std::string("// ") +
        testing::UnitTest::GetInstance()->current_test_info()->name() + kFill;
    Function function{
        .name = "fill",
        .arguments = {{"out", MemRefSpec{.element = ScalarType::I32,
                                         .shape = {kDynamic},
                                         .written = true}},
                      {"value", ScalarType::I32}},
        .values = {{.constant = 1},
                   {.op = gridOp},
                   {.op = HostOp::Address},
                   {.op = HostOp::Scalar, .argument = 1}},
        .launches = {{{variant}}}};
    return llvm::cantFail(
        Module::create(toJSON({.target = target,
                               .cubinSha256 = hashCubin(image),
                               .functions = {function}}),
                       image));
  }

  static std::string fill(const Module &module, int32_t *data, int64_t size,
                          int64_t value, int device = 0,
                          LaunchOptions options = {}) {
    return messageOf(launch(
        module, module.getManifest().functions[0],
        {Array{data, ScalarType::I32, size, {}, device}, value}, options));
  }

  std::string target = "sm_90a";
  HostOp gridOp = HostOp::Extent;
  Variant variant{.kernel = "fill",
                  .grid = {1, 0, 0},
                  .parameters = {ValueParameter{2, 8}, ValueParameter{3, 4}}};
  int32_t *out = nullptr;
};

TEST_F(Cuda, LoadsOnceAndNeverWaits) {
  variant.sharedBytes = 200000;
  EXPECT_EQ(fill(load(), out, 3, 7, 0, {.stream = fakeAddress(42)}), "");
  EXPECT_THAT(std::vector(out, out + 3), testing::Each(7));
  std::string log = mockCudaTakeLog();
  EXPECT_THAT(log, HasSubstr("cuLaunchKernelEx fill grid=3,1,1 block=1,1,1 "
                             "cluster=1,1,1 shared=200000 stream=42"));
  EXPECT_THAT(log, Not(testing::ContainsRegex("Synchronize|cuMem")));

  EXPECT_EQ(fill(load(), out, 3, 8), "");
  EXPECT_EQ(out[2], 8);
  EXPECT_THAT(mockCudaTakeLog(),
              Not(testing::ContainsRegex("cuModule|Attribute|Retain|cuInit")));
}

TEST_F(Cuda, RaisesLimitsAsVariantsNeed) {
  variant.sharedBytes = 60000;
  Module small = load();
  EXPECT_EQ(fill(small, out, 16, 1), "");
  variant.sharedBytes = 70000;
  variant.cluster = {16, 1, 1};
  EXPECT_EQ(fill(load(), out, 16, 2), "");
  EXPECT_THAT(mockCudaTakeLog(), HasSubstr("cluster=16,1,1 shared=70000"));
  EXPECT_EQ(fill(small, out, 16, 3), "");
  variant.sharedBytes = 300000;
  EXPECT_THAT(fill(load(), out, 16, 4),
              HasSubstr("cannot give 'fill' 300000 bytes of shared memory"));
}

TEST_F(Cuda, UsesTheCurrentContextIfItIsOnTheDevice) {
  gridOp = HostOp::SmCount;
  Module module = load();
  // The second context has the first one's address, but none of its modules.
  for (int round = 0; round < 2; ++round) {
    CUcontext own = nullptr;
    cuCtxCreate(&own, nullptr, 0, 0);
    mockCudaTakeLog();
    EXPECT_EQ(fill(module, out, 8, 1), "");
    std::string log = mockCudaTakeLog();
    EXPECT_EQ(countOf(log, "cuModuleLoadData"), 1U);
    EXPECT_EQ(countOf(log, "cuCtxPushCurrent"), 0U);
    EXPECT_THAT(log, HasSubstr("grid=" + std::to_string(kMockSmCount)));

    EXPECT_EQ(fill(module, out, 8, 1, /*device=*/1), "");
    EXPECT_THAT(mockCudaTakeLog(),
                HasSubstr("grid=" + std::to_string(kMockSmCount + 1)));
    EXPECT_EQ(getCurrent(), own);
    cuCtxDestroy(own);
  }
  EXPECT_THAT(fill(module, out, 8, 1, /*device=*/2),
              HasSubstr("cannot find CUDA device 2"));
}

TEST_F(Cuda, ChecksTheCapability) {
  struct Case {
    const char *target, *capability;
    bool runs;
  };
  for (auto [name, capability, runs] :
       std::initializer_list<Case>{{"sm_90a", "86", false},
                                   {"sm_90a", "100", false},
                                   {"sm_100a", "100", true},
                                   {"sm_100a", "103", false},
                                   {"sm_100f", "103", true},
                                   {"sm_86", "80", false}}) {
    target = name;
    setenv("GPUC_MOCK_CUDA_CAPABILITY", capability, 1);
    CUcontext own = nullptr;
    cuCtxCreate(&own, nullptr, 0, 0);
    if (runs)
      EXPECT_EQ(fill(load(), out, 1, 1), "");
    else
      EXPECT_THAT(fill(load(), out, 1, 1),
                  HasSubstr("does not run on this GPU"));
    cuCtxDestroy(own);
  }
}

TEST_F(Cuda, ReportsDriverErrorsAndRecovers) {
  Module module = load();
  for (auto [failure, message] :
       {std::pair("cuCtxPushCurrent:201", "CUDA_ERROR_INVALID_CONTEXT"),
        std::pair("cuCtxGetId:998", "CUDA error 998"),
        std::pair("cuModuleLoadData:200", "cannot load the cubin"),
        std::pair("cuModuleGetFunction:500", "cannot load kernel 'fill'"),
        std::pair("cuLaunchKernelEx:400", "cannot launch 'fill'")}) {
    setenv("GPUC_MOCK_CUDA_FAIL", failure, 1);
    EXPECT_THAT(fill(module, out, 1, 5), HasSubstr(message));
    EXPECT_EQ(getCurrent(), nullptr);
  }
  unsetenv("GPUC_MOCK_CUDA_FAIL");
  EXPECT_EQ(fill(module, out, 1, 5), "");
  EXPECT_EQ(out[0], 5);
}

TEST_F(Cuda, ThreadsShareOneLoad) {
  Module module = load();
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i)
    threads.emplace_back(
        [&, i] { EXPECT_EQ(fill(module, out + i, 1, i, i % 2), ""); });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_THAT(std::vector(out, out + 8),
              testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_EQ(countOf(mockCudaTakeLog(), "cuModuleLoadData"), 2U);
}

TEST_F(Cuda, RunsOnCopies) {
  Module module = load();
  std::vector<int32_t> host(4, -1);
  auto run = [&](int64_t size) {
    return messageOf(
        runOnCopies(module, module.getManifest().functions[0],
                    {Array{&host[1], ScalarType::I32, size}, int64_t{9}}));
  };
  EXPECT_EQ(run(0), "");
  EXPECT_EQ(run(2), "");
  EXPECT_THAT(host, testing::ElementsAre(-1, 9, 9, -1));
  setenv("GPUC_MOCK_CUDA_FAIL", "cuStreamSynchronize:700", 1);
  EXPECT_THAT(run(3), HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_EQ(host[3], -1);
  std::string log = mockCudaTakeLog();
  EXPECT_EQ(countOf(log, "cuMemFree"), countOf(log, "cuMemAlloc"));
}

} // namespace
