//===- Arguments.h - Python values as arguments -----------------*- C++ -*-===//

#ifndef GPUC_PYTHON_BINDINGS_ARGUMENTS_H
#define GPUC_PYTHON_BINDINGS_ARGUMENTS_H

#include "DLPack.h"
#include "Support.h"

#include "gpuc-c/Runtime.h"

#include <vector>

namespace gpuc::python {

struct HostArray {
  uintptr_t address;
  GpucType type;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool readOnly;
};

/// What is not understood becomes an array of no known type, which the runtime
/// refuses by the argument's name.
inline GpucArgument convert(nb::handle value) {
  GpucArgument argument{};
  if (std::optional<GpucArray> array = dlpack::borrow(value.ptr())) {
    argument.array = *array;
  } else if (nb::isinstance<HostArray>(value)) {
    const auto &host = nb::cast<const HostArray &>(value);
    argument.array = {.data = reinterpret_cast<void *>(host.address),
                      .type = host.type,
                      .rank = static_cast<uint32_t>(host.shape.size()),
                      .shape = host.shape.data(),
                      .strides = host.strides.data(),
                      .device = GPUC_DEVICE_HOST,
                      .readOnly = host.readOnly};
  } else if (nb::try_cast(value, argument.floatValue, /*convert=*/false)) {
    argument.kind = GPUC_ARGUMENT_FLOAT;
  } else if (nb::try_cast(value, argument.signedValue, /*convert=*/false)) {
    argument.kind = GPUC_ARGUMENT_SIGNED;
  } else if (nb::try_cast(value, argument.unsignedValue, /*convert=*/false)) {
    argument.kind = GPUC_ARGUMENT_UNSIGNED;
  }
  return argument;
}

inline std::vector<GpucArgument> convertAll(const nb::list &values) {
  std::vector<GpucArgument> arguments;
  arguments.reserve(values.size());
  for (nb::handle value : values)
    arguments.push_back(convert(value));
  return arguments;
}

} // namespace gpuc::python

#endif // GPUC_PYTHON_BINDINGS_ARGUMENTS_H
