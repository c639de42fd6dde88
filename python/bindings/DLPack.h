//===- DLPack.h - The ABI of DLPack -----------------------------*- C++ -*-===//
//
// The structs are the stable part of the DLPack ABI. nanobind's own ndarray
// would refuse an array without saying which argument it is, or why.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_PYTHON_BINDINGS_DLPACK_H
#define GPUC_PYTHON_BINDINGS_DLPACK_H

#include "gpuc-c/Runtime.h"

#include <nanobind/nanobind.h>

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

/// The C interface that an array type offers as `__dlpack_c_exchange_api__`. No
/// function of it orders streams, and each returns zero on success.
struct ExchangeApi {
  uint32_t major;
  uint32_t minor;
  const ExchangeApi *older;
  int (*allocate)(Tensor *prototype, VersionedTensor **result, void *context,
                  void (*setError)(void *, const char *, const char *));
  int (*share)(void *object, VersionedTensor **result);
  int (*adopt)(VersionedTensor *tensor, void **object);
  /// Optional. The result lasts only until Python code runs again.
  int (*view)(void *object, Tensor *result);
  int (*getCurrentStream)(int32_t deviceType, int32_t device, void **stream);
};

/// Null unless the capsule offers version 1.
inline const ExchangeApi *openExchange(PyObject *capsule) {
  static constexpr const char *kName = "dlpack_exchange_api";
  if (!PyCapsule_IsValid(capsule, kName))
    return nullptr;
  const auto *api =
      static_cast<const ExchangeApi *>(PyCapsule_GetPointer(capsule, kName));
  while (api && api->major != 1)
    api = api->older;
  return api;
}

} // namespace gpuc::python::dlpack

#endif // GPUC_PYTHON_BINDINGS_DLPACK_H
