//===- Emulator.h - Run any PTX on the CPU ------------------------*- C -*-===//
//
// These functions are in libgpuc-runtime; docs/emulator.md says what is
// checked. Any number of threads may launch from one GpucPtx at once. Options
// follow the conventions of Runtime.h.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_C_EMULATOR_H
#define GPUC_C_EMULATOR_H

#include "gpuc-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A parsed PTX module.
typedef struct GpucPtx GpucPtx;

/// `fileName` labels the lines that errors name.
GPUC_API GpucError *gpucPtxParse(GpucString text, GpucString fileName,
                                 GpucPtx **ptx);
GPUC_API void gpucPtxDestroy(GpucPtx *ptx);

typedef struct GpucPtxParameter {
  GpucString name;
  /// Its place in GpucPtxLaunch::parameters.
  uint32_t offset;
  uint32_t size;
  uint32_t alignment;
} GpucPtxParameter;

/// The array belongs to `ptx`.
GPUC_API GpucError *gpucPtxGetParameters(const GpucPtx *ptx, GpucString entry,
                                         const GpucPtxParameter **parameters,
                                         size_t *count);

/// Host memory that a kernel may use as global memory, at the same addresses.
typedef struct GpucMemoryRange {
  void *data;
  size_t size;
  bool writable;
} GpucMemoryRange;

typedef struct GpucPtxLaunch {
  size_t structSize;
  GpucString entry;
  /// In blocks.
  uint32_t grid[3];
  uint32_t block[3];
  /// All zero or all one leaves the choice to the entry.
  uint32_t cluster[3];
  uint32_t dynamicSharedBytes;
  GpucString parameters;
  const GpucMemoryRange *memory;
  size_t memoryCount;

  /// Picks the order of warps and of asynchronous completions.
  uint64_t seed;
  /// The most warp instructions that one block may execute.
  uint64_t maxSteps;
  /// It bounds how many blocks are resident at once.
  uint32_t smCount;
  bool skipRaceChecks;
  /// Also report departures from the PTX manual that work on today's hardware.
  bool strict;

  /// Passed to the callbacks, each of which may be null.
  void *context;
  /// Polled every few milliseconds; returning true stops the launch.
  bool (*interrupted)(void *context);
  /// Receives the output of `printf`, which otherwise goes to standard output.
  void (*print)(void *context, GpucString text);
  /// After a successful launch, receives each instruction form that ran.
  void (*noteForm)(void *context, GpucString form);
  /// If set, the run is profiled. After a successful one, this receives the
  /// JSON that docs/emulator-timing.md describes.
  void (*noteProfile)(void *context, GpucString json);
} GpucPtxLaunch;

/// Runs one kernel to its end. `steps`, if not null, gets the number of warp
/// instructions executed.
GPUC_API GpucError *gpucPtxLaunch(const GpucPtx *ptx,
                                  const GpucPtxLaunch *launch, uint64_t *steps);

/// The arguments of cuTensorMapEncodeTiled, in its order and with its values.
/// The 128 bytes written to `map` mean something to the emulator only.
GPUC_API GpucError *gpucPtxEncodeTensorMap(
    void *map, uint32_t dataType, uint32_t rank, void *globalAddress,
    const uint64_t *globalDim, const uint64_t *globalStrides,
    const uint32_t *boxDim, const uint32_t *elementStrides, uint32_t interleave,
    uint32_t swizzle, uint32_t l2Promotion, uint32_t oobFill);

#ifdef __cplusplus
}
#endif

#endif // GPUC_C_EMULATOR_H
