//===- Arguments.cpp - Read the C API's arguments -------------------------===//

#include "Arguments.h"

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

static std::optional<Argument> convert(const GpucArray &array) {
  std::optional<ScalarType> element = convert(array.type);
  if (!element)
    return std::nullopt;
  return Array{.data = array.data,
               .element = *element,
               .shape = {array.shape, array.rank},
               .strides = {array.strides, array.strides ? array.rank : 0},
               .device = array.device == GPUC_DEVICE_HOST
                             ? std::nullopt
                             : std::optional(array.device),
               .readOnly = array.readOnly};
}

static std::optional<Argument> convert(const GpucArgument &argument) {
  switch (argument.kind) {
  case GPUC_ARGUMENT_ARRAY:
    return convert(argument.array);
  case GPUC_ARGUMENT_SIGNED:
    return argument.signedValue;
  case GPUC_ARGUMENT_UNSIGNED:
    return argument.unsignedValue;
  case GPUC_ARGUMENT_FLOAT:
    return argument.floatValue;
  }
  return std::nullopt;
}

llvm::Error capi::convertArguments(const Function &function,
                                   llvm::ArrayRef<GpucArgument> given,
                                   llvm::SmallVectorImpl<Argument> &arguments) {
  if (llvm::Error error = checkArgumentCount(function, given.size()))
    return error;
  arguments.reserve(given.size());
  for (const GpucArgument &next : given) {
    std::optional<Argument> argument = convert(next);
    if (!argument)
      return refuseArgument(function, arguments.size(),
                            "has a type that gpuc does not support");
    arguments.push_back(*argument);
  }
  return llvm::Error::success();
}
