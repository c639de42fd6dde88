//===- MockCuda.h - A stand-in for libcuda ----------------------*- C++ -*-===//
//
// build/mock-cuda/libcuda.so.1 is compiled against the real cuda.h. It has two
// devices, enforces the driver's rules on contexts and shared memory, records
// its calls, and runs kernels in the emulator. Device memory comes from
// cuMemAlloc and can also be read by the host. Streams can be captured into
// graphs. Between two events, a warp instruction takes a millisecond.
//
// A module image is PTX, or a cubin that lies with its manifest in the folder
// $GPUC_MOCK_CUDA_MODULES. These variables are read on every call too:
//
//   GPUC_MOCK_CUDA_FAIL=cuInit:100   that function fails with that code
//   GPUC_MOCK_CUDA_CAPABILITY=86     the compute capability, 90 by default
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_TEST_UNIT_RUNTIME_MOCKCUDA_H
#define GPUC_TEST_UNIT_RUNTIME_MOCKCUDA_H

/// The multiprocessors of device 0. Device 1 has one more.
inline constexpr int kMockSmCount = 4;

/// One line for each call since the last time. Valid until the next time.
extern "C" __attribute__((visibility("default"))) const char *mockCudaTakeLog();

/// While this is set, the calls of a warm launch succeed at once and do
/// nothing, so that a benchmark sees only the time of their caller.
extern "C" __attribute__((visibility("default"))) void
mockCudaSetIdle(bool idle);

#endif // GPUC_TEST_UNIT_RUNTIME_MOCKCUDA_H
