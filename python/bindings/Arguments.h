//===- Arguments.h - Python values as arguments -----------------*- C++ -*-===//

#ifndef GPUC_PYTHON_BINDINGS_ARGUMENTS_H
#define GPUC_PYTHON_BINDINGS_ARGUMENTS_H

#include "DLPack.h"
#include "Support.h"

#include "gpuc-c/Runtime.h"

#include <optional>
#include <vector>

namespace gpuc::python {

/// An argument, and what a kernel is specialised on although a launch is not.
struct Value {
  GpucArgument argument{};
  /// Of an array of integers.
  bool isUnsigned = false;
  /// Of an integer.
  bool isBool = false;
};

/// An array that Python code has described.
struct ArrayView {
  uintptr_t address;
  GpucType type;
  bool isUnsigned;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool readOnly;
  int32_t device;
};

inline Value describe(const dlpack::Tensor &tensor, uint64_t flags) {
  bool onGpu = tensor.deviceType == dlpack::Cuda ||
               tensor.deviceType == dlpack::CudaManaged;
  GpucArray array{
      .data = static_cast<char *>(tensor.data) + tensor.byteOffset,
      .type = tensor.rank < 0 ? GPUC_TYPE_OTHER : dlpack::getType(tensor),
      .rank = static_cast<uint32_t>(std::max(tensor.rank, 0)),
      .shape = tensor.shape,
      .strides = tensor.strides,
      .device = onGpu ? tensor.deviceId : GPUC_DEVICE_HOST,
      // What is written to a copy is lost.
      .readOnly = (flags & (dlpack::ReadOnly | dlpack::IsCopied)) != 0};
  return {.argument = {.kind = GPUC_ARGUMENT_ARRAY, .array = array},
          .isUnsigned = tensor.typeCode == dlpack::UInt};
}

/// Borrows the array in a DLPack capsule, whose destructor still frees it.
inline std::optional<Value> readCapsule(nb::handle capsule) {
  auto open = [&](const char *name) {
    return PyCapsule_IsValid(capsule.ptr(), name)
               ? PyCapsule_GetPointer(capsule.ptr(), name)
               : nullptr;
  };
  const auto *versioned =
      static_cast<dlpack::VersionedTensor *>(open("dltensor_versioned"));
  if (versioned && versioned->major == 1)
    return describe(versioned->tensor, versioned->flags);
  if (const auto *tensor = static_cast<dlpack::Tensor *>(open("dltensor")))
    return describe(*tensor, /*flags=*/0);
  return std::nullopt;
}

/// A `float`, a `bool`, or an `int` of 64 bits.
inline std::optional<Value> readNumber(nb::handle object) {
  Value value;
  GpucArgument &argument = value.argument;
  if (PyFloat_CheckExact(object.ptr())) {
    argument = {.kind = GPUC_ARGUMENT_FLOAT,
                .floatValue = PyFloat_AS_DOUBLE(object.ptr())};
  } else if (PyBool_Check(object.ptr())) {
    argument = {.kind = GPUC_ARGUMENT_SIGNED,
                .signedValue = object.is(Py_True)};
    value.isBool = true;
  } else if (!PyLong_CheckExact(object.ptr())) {
    return std::nullopt;
  } else if (nb::try_cast(object, argument.signedValue, /*convert=*/false)) {
    argument.kind = GPUC_ARGUMENT_SIGNED;
  } else if (nb::try_cast(object, argument.unsignedValue, /*convert=*/false)) {
    argument.kind = GPUC_ARGUMENT_UNSIGNED;
  } else {
    return std::nullopt;
  }
  return value;
}

/// Reads a number, a capsule or an `ArrayView`. Anything else becomes an array
/// of no known type, which the runtime refuses by the argument's name.
inline Value convert(nb::handle object) {
  if (std::optional<Value> number = readNumber(object))
    return *number;
  if (!nb::isinstance<ArrayView>(object))
    return readCapsule(object).value_or(Value());
  const auto &view = nb::cast<const ArrayView &>(object);
  GpucArray array{.data = reinterpret_cast<void *>(view.address),
                  .type = view.type,
                  .rank = static_cast<uint32_t>(view.shape.size()),
                  .shape = view.shape.data(),
                  .strides =
                      view.strides.empty() ? nullptr : view.strides.data(),
                  .device = view.device,
                  .readOnly = view.readOnly};
  return {.argument = {.kind = GPUC_ARGUMENT_ARRAY, .array = array},
          .isUnsigned = view.isUnsigned};
}

inline std::vector<GpucArgument> convertAll(const nb::list &objects) {
  std::vector<GpucArgument> arguments;
  arguments.reserve(objects.size());
  for (nb::handle object : objects)
    arguments.push_back(convert(object).argument);
  return arguments;
}

/// Raises the `LaunchError` "`label` `problem`".
[[noreturn]] inline void refuse(nb::handle label, const char *problem) {
  nb::object type = nb::module_::import_("gpuc._errors").attr("LaunchError");
  PyErr_Format(type.ptr(), "%S %s", label.ptr(), problem);
  throw nb::python_error();
}

} // namespace gpuc::python

#endif // GPUC_PYTHON_BINDINGS_ARGUMENTS_H
