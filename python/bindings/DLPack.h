//===- DLPack.h - Read a DLPack capsule -------------------------*- C++ -*-===//
//
// The structs are the stable part of the DLPack ABI. nanobind's own ndarray
// would refuse an array without saying which argument it is, or why.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_PYTHON_BINDINGS_DLPACK_H
#define GPUC_PYTHON_BINDINGS_DLPACK_H

#include "gpuc-c/Runtime.h"

#include <nanobind/nanobind.h>

#include <optional>

namespace gpuc::python::dlpack {

struct Tensor {
  void *data;
  int32_t deviceType;
  int32_t deviceId;
  int32_t rank;
  uint8_t typeCode;
  uint8_t bits;
  uint16_t lanes;
  int64_t *shape;
  int64_t *strides;
  uint64_t byteOffset;
};

struct VersionedTensor {
  uint32_t major;
  uint32_t minor;
  void *owner;
  void (*deleter)(VersionedTensor *);
  uint64_t flags;
  Tensor tensor;
};

enum DeviceType : int32_t { Cuda = 2, CudaManaged = 13 };

enum TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  Bool = 6,
  Float8E4M3FN = 10,
  Float8E5M2 = 12,
  Float8E8M0FNU = 14,
};

enum Flags : uint64_t { ReadOnly = 1, IsCopied = 2 };

inline GpucType getType(const Tensor &tensor) {
  struct Row {
    TypeCode code;
    uint8_t bits;
    GpucType type;
  };
  static constexpr Row kRows[] = {{BFloat, 16, GPUC_TYPE_BF16},
                                  {Float, 16, GPUC_TYPE_F16},
                                  {Float, 32, GPUC_TYPE_F32},
                                  {Float, 64, GPUC_TYPE_F64},
                                  {Bool, 8, GPUC_TYPE_I1},
                                  {Int, 8, GPUC_TYPE_I8},
                                  {Int, 16, GPUC_TYPE_I16},
                                  {Int, 32, GPUC_TYPE_I32},
                                  {Int, 64, GPUC_TYPE_I64},
                                  {Float8E4M3FN, 8, GPUC_TYPE_F8E4M3FN},
                                  {Float8E5M2, 8, GPUC_TYPE_F8E5M2},
                                  {Float8E8M0FNU, 8, GPUC_TYPE_F8E8M0FNU}};
  uint8_t code = tensor.typeCode == UInt ? uint8_t{Int} : tensor.typeCode;
  for (const Row &row : kRows)
    if (row.code == code && row.bits == tensor.bits && tensor.lanes == 1)
      return row.type;
  return GPUC_TYPE_OTHER;
}

inline GpucArray describe(const Tensor &tensor, uint64_t flags) {
  bool onGpu = tensor.deviceType == Cuda || tensor.deviceType == CudaManaged;
  return {.data = static_cast<char *>(tensor.data) + tensor.byteOffset,
          .type = tensor.rank < 0 ? GPUC_TYPE_OTHER : getType(tensor),
          .rank = static_cast<uint32_t>(tensor.rank),
          .shape = tensor.shape,
          .strides = tensor.strides,
          .device = onGpu ? tensor.deviceId : GPUC_DEVICE_HOST,
          // What is written to a copy is lost.
          .readOnly = (flags & (ReadOnly | IsCopied)) != 0};
}

/// Borrows the array in a capsule, whose destructor still frees it.
inline std::optional<GpucArray> borrow(PyObject *capsule) {
  auto open = [&](const char *name) {
    return PyCapsule_IsValid(capsule, name)
               ? PyCapsule_GetPointer(capsule, name)
               : nullptr;
  };
  if (const auto *tensor = static_cast<Tensor *>(open("dltensor")))
    return describe(*tensor, /*flags=*/0);
  const auto *versioned =
      static_cast<VersionedTensor *>(open("dltensor_versioned"));
  if (versioned && versioned->major == 1)
    return describe(versioned->tensor, versioned->flags);
  return std::nullopt;
}

} // namespace gpuc::python::dlpack

#endif // GPUC_PYTHON_BINDINGS_DLPACK_H
