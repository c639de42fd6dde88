//===- Arguments.cpp - Read the C API's arguments -------------------------===//

#include "Arguments.h"

#include "gpuc/Runtime/Device.h"

using namespace gpuc;
using namespace gpuc::runtime;

static std::optional<ScalarType> convert(GpucType type) {
  switch (type) {
  case GPUC_TYPE_I1:
    return ScalarType::I1;
  case GPUC_TYPE_I8:
    return ScalarType::I8;
  case GPUC_TYPE_I16:
    return ScalarType::I16;
  case GPUC_TYPE_I32:
    return ScalarType::I32;
  case GPUC_TYPE_I64:
    return ScalarType::I64;
  case GPUC_TYPE_F8E4M3FN:
    return ScalarType::F8E4M3FN;
  case GPUC_TYPE_F8E5M2:
    return ScalarType::F8E5M2;
  case GPUC_TYPE_F8E8M0FNU:
    return ScalarType::F8E8M0FNU;
  case GPUC_TYPE_F16:
    return ScalarType::F16;
  case GPUC_TYPE_BF16:
    return ScalarType::BF16;
  case GPUC_TYPE_F32:
    return ScalarType::F32;
  case GPUC_TYPE_F64:
    return ScalarType::F64;
  case GPUC_TYPE_OTHER:
    break;
  }
  return std::nullopt;
}

/// In place, since copying a result takes longer than making it.
static bool convert(const GpucArgument &argument, Argument &result) {
  switch (argument.kind) {
  case GPUC_ARGUMENT_ARRAY:
    break;
  case GPUC_ARGUMENT_SIGNED:
    result = argument.signedValue;
    return true;
  case GPUC_ARGUMENT_UNSIGNED:
    result = argument.unsignedValue;
    return true;
  case GPUC_ARGUMENT_FLOAT:
    result = argument.floatValue;
    return true;
  default:
    return false;
  }
  const GpucArray &given = argument.array;
  std::optional<ScalarType> element = convert(given.type);
  if (!element)
    return false;
  Array &array = result.emplace<Array>();
  array.data = given.data;
  array.element = *element;
  array.shape = {given.shape, given.rank};
  array.strides = {given.strides, given.strides ? given.rank : 0};
  if (given.device != GPUC_DEVICE_HOST)
    array.device = given.device;
  array.readOnly = given.readOnly;
  return true;
}

/// Replaces GPUC_DEVICE_FIND. The address of an empty array means nothing.
static llvm::Error findDevices(const Function &function,
                               llvm::MutableArrayRef<Argument> arguments) {
  std::optional<int> known;
  llvm::SmallVector<Array *> empty;
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    auto *array = std::get_if<Array>(&argument);
    if (!array)
      continue;
    if (array->device == GPUC_DEVICE_FIND) {
      if (llvm::is_contained(array->shape, 0)) {
        empty.push_back(array);
        continue;
      }
      if (llvm::Error error = findDevice(array->data).moveInto(array->device))
        return refuseArgument(function, index,
                              "is on no CUDA device: " +
                                  llvm::toString(std::move(error)));
    }
    known = array->device;
  }
  if (!known && !empty.empty()) {
    llvm::Expected<DeviceInfo> current = getDeviceInfo(std::nullopt);
    if (!current)
      return current.takeError();
    known = current->ordinal;
  }
  for (Array *array : empty)
    array->device = known;
  return llvm::Error::success();
}

llvm::Error capi::convertArguments(const Function &function,
                                   llvm::ArrayRef<GpucArgument> given,
                                   llvm::SmallVectorImpl<Argument> &arguments) {
  if (llvm::Error error = checkArgumentCount(function, given.size()))
    return error;
  for (auto [index, next] : llvm::enumerate(given))
    if (!convert(next, arguments.emplace_back()))
      return refuseArgument(function, index,
                            "has a type that gpuc does not support");
  auto lacksDevice = [](const GpucArgument &next) {
    return next.kind == GPUC_ARGUMENT_ARRAY &&
           next.array.device == GPUC_DEVICE_FIND;
  };
  return llvm::any_of(given, lacksDevice) ? findDevices(function, arguments)
                                          : llvm::Error::success();
}
