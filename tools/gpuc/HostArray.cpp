//===- HostArray.cpp - An array that the tool owns ------------------------===//

#include "HostArray.h"

#include "gpuc/Runtime/Failure.h"
#include "gpuc/Runtime/Overlap.h"

#include "llvm/ADT/STLExtras.h"

namespace gpuc::tool {

using runtime::fail;

llvm::Expected<HostArray> HostArray::create(const runtime::MemRefSpec &spec,
                                            std::vector<int64_t> shape) {
  size_t rank = shape.size();
  if (rank != spec.shape.size())
    return fail("has rank {0}, but must be a {1}", rank, describe(spec));
  HostArray array;
  array.element = spec.element;
  array.shape = std::move(shape);
  array.strides.resize(rank);

  // In elements: all that the dimensions placed so far span, and the part of
  // that which lies before the first element.
  uint64_t span = 1;
  uint64_t before = 0;
  auto place = [&](size_t dimension, int64_t stride) {
    array.strides[dimension] = stride;
    uint64_t reach = llvm::SaturatingMultiply<uint64_t>(
        std::max<int64_t>(array.shape[dimension] - 1, 0),
        llvm::AbsoluteValue(stride));
    span = llvm::SaturatingAdd(span, reach);
    before += stride < 0 ? reach : 0;
  };
  for (size_t i = 0; spec.strides && i < rank; ++i)
    if (runtime::StaticSize stride = (*spec.strides)[i])
      place(i, *stride);
  unsigned size = getByteSize(spec.element);
  uint64_t alignment = std::max(spec.alignment, size);
  constexpr uint64_t kMaxSpan = uint64_t{1} << 48;
  for (size_t i = rank; i-- > 0 && span <= kMaxSpan;) {
    if (spec.strides && (*spec.strides)[i])
      continue;
    bool isPadded = spec.strides && isStrideAligned(spec, i);
    place(i, llvm::alignTo(span, isPadded ? alignment / size : 1));
  }
  if (span > kMaxSpan)
    return fail("is too large");
  if (runtime::provablyOverlapsItself(array.shape, array.strides))
    return fail(
        "is a {0}, whose strides make the elements of this shape overlap",
        describe(spec));

  // As cudaMalloc aligns.
  alignment = std::max<uint64_t>(alignment, 256);
  uint64_t bytes = llvm::is_contained(array.shape, 0) ? 0 : span * size;
  std::error_code code;
  array.memory =
      llvm::sys::OwningMemoryBlock(llvm::sys::Memory::allocateMappedMemory(
          bytes + alignment, nullptr,
          llvm::sys::Memory::MF_READ | llvm::sys::Memory::MF_WRITE, code));
  if (code)
    return fail("needs {0} bytes: {1}", bytes, code.message());
  array.data = reinterpret_cast<char *>(llvm::alignTo(
      reinterpret_cast<uintptr_t>(array.memory.base()) + before * size,
      alignment));
  return array;
}

void HostArray::forEachElement(bool fortranOrder,
                               llvm::function_ref<bool(char *)> visit) const {
  if (llvm::is_contained(shape, 0))
    return;
  int64_t size = getByteSize(element);
  size_t rank = shape.size();
  std::vector<int64_t> index(rank);
  int64_t offset = 0;
  auto advance = [&] {
    for (size_t i = 0; i < rank; ++i) {
      size_t dimension = fortranOrder ? i : rank - 1 - i;
      if (index[dimension] + 1 < shape[dimension]) {
        ++index[dimension];
        offset += strides[dimension];
        return true;
      }
      offset -= std::exchange(index[dimension], 0) * strides[dimension];
    }
    return false;
  };
  while (visit(data + offset * size) && advance()) {
  }
}

} // namespace gpuc::tool
