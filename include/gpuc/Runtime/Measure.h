//===- Measure.h - Time a call on a GPU -------------------------*- C++ -*-===//

#ifndef GPUC_RUNTIME_MEASURE_H
#define GPUC_RUNTIME_MEASURE_H

#include "gpuc/Runtime/Arguments.h"
#include "gpuc/Runtime/Module.h"

namespace gpuc::runtime {

struct MeasureOptions {
  void *stream = nullptr;
  uint32_t smLimit = 0;
  /// The timed runs. Zero is as many as take 25 ms, from 5 to 100.
  uint32_t runs = 0;
  /// Receives what one call leaves in each written array: a host copy with the
  /// same strides, by its element whose indices are all zero.
  llvm::function_ref<void(size_t argument, void *data)> noteResult;
};

/// The median seconds of a call on the device, from a cold L2. Every run starts
/// from fresh copies of the written arrays, so no argument ever changes.
llvm::Expected<double> measure(const Module &module, const Function &function,
                               llvm::ArrayRef<Argument> arguments,
                               const MeasureOptions &options);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_MEASURE_H
