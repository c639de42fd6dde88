//===- HostArray.h - An array that the tool owns ----------------*- C++ -*-===//

#ifndef GPUC_TOOLS_GPUC_HOSTARRAY_H
#define GPUC_TOOLS_GPUC_HOSTARRAY_H

#include "gpuc/Runtime/Arguments.h"

#include "llvm/Support/Memory.h"

namespace gpuc::tool {

class HostArray {
public:
  /// Zeros of the given shape, laid out as `spec` asks: with its static
  /// strides, and its dynamic ones as small as its alignment allows.
  static llvm::Expected<HostArray> create(const runtime::MemRefSpec &spec,
                                          std::vector<int64_t> shape);

  runtime::ScalarType getElementType() const { return element; }
  llvm::ArrayRef<int64_t> getShape() const { return shape; }
  llvm::ArrayRef<int64_t> getStrides() const { return strides; }
  runtime::Array getView() const { return {data, element, shape, strides}; }

  /// Visits the elements in C's order or Fortran's, while `visit` returns true.
  void forEachElement(bool fortranOrder,
                      llvm::function_ref<bool(char *)> visit) const;

private:
  runtime::ScalarType element = runtime::ScalarType::I8;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  llvm::sys::OwningMemoryBlock memory;
  char *data = nullptr;
};

} // namespace gpuc::tool

#endif // GPUC_TOOLS_GPUC_HOSTARRAY_H
