//===- Arguments.cpp - A call's arguments ---------------------------------===//

#include "gpuc/Runtime/Arguments.h"

#include "gpuc/Runtime/Failure.h"
#include "gpuc/Runtime/Overlap.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <charconv>

namespace gpuc::runtime {
namespace {

using llvm::Error;
using llvm::Expected;

/// More than any address space, and small enough that sums do not overflow.
constexpr uint64_t kMaxArrayBytes = uint64_t{1} << 60;

std::string toString(StaticSize size) {
  return size ? std::to_string(*size) : "?";
}

template <typename Range>
std::string describeSizes(const Range &sizes) {
  std::string text;
  for (StaticSize size : sizes)
    text += (text.empty() ? "" : ", ") + toString(size);
  return "[" + text + "]";
}

ScalarType getStorageType(ScalarType type) {
  return type == ScalarType::Index ? ScalarType::I64 : type;
}

llvm::SmallVector<int64_t, 5> getDenseStrides(llvm::ArrayRef<int64_t> shape) {
  llvm::SmallVector<int64_t, 5> strides(shape.size());
  uint64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i])
    strides[i] = static_cast<int64_t>(stride);
  return strides;
}

Error checkType(const MemRefSpec &spec, const Array &array) {
  if (getStorageType(array.element) != getStorageType(spec.element))
    return fail("has element type {0}, but must be a {1}",
                getName(array.element), describe(spec));
  if (array.shape.size() != spec.shape.size())
    return fail("has rank {0}, but must be a {1}", array.shape.size(),
                describe(spec));
  for (auto [extent, fixed] : llvm::zip_equal(array.shape, spec.shape))
    if (extent < 0 || extent != fixed.value_or(extent))
      return fail("has shape {0}, but must be a {1}",
                  describeSizes(array.shape), describe(spec));
  // Only an empty or a broadcast array can have one. Kernels rely on it.
  if (llvm::any_of(array.shape, [](int64_t extent) { return extent >> 56; }))
    return fail("has shape {0}, but an extent must be less than 2^56",
                describeSizes(array.shape));
  if (spec.written && array.readOnly)
    return fail("is read-only, but the function writes it");
  return Error::success();
}

/// The strides that host arithmetic sees. Frameworks report arbitrary strides
/// where they cannot matter, so there the type's own are taken.
Error bindStrides(const MemRefSpec &spec, const Array &array,
                  BoundArgument &bound) {
  bound.strides.resize_for_overwrite(array.shape.size());
  bool isEmpty = llvm::is_contained(array.shape, 0), matches = true;
  uint64_t dense = 1;
  for (size_t i = array.shape.size(); i-- > 0; dense *= array.shape[i]) {
    auto own = static_cast<int64_t>(dense);
    int64_t given = array.strides.empty() ? own : array.strides[i];
    bound.strides[i] = spec.strides ? (*spec.strides)[i].value_or(given) : own;
    matches &= isEmpty || array.shape[i] <= 1 || given == bound.strides[i];
  }
  if (!matches)
    return fail("has shape {0} and strides {1}, but must be a {2}{3}",
                describeSizes(array.shape),
                array.strides.empty()
                    ? describeSizes(getDenseStrides(array.shape))
                    : describeSizes(array.strides),
                spec.strides ? "" : "contiguous ", describe(spec));
  return Error::success();
}

Error bindSpan(BoundArgument &bound) {
  bound.begin = bound.end = bound.bits;
  if (llvm::is_contained(bound.shape, 0))
    return Error::success();
  uint64_t below = 0;
  uint64_t above = bound.elementBytes;
  for (auto [extent, stride] : llvm::zip_equal(bound.shape, bound.strides)) {
    uint64_t &side = stride < 0 ? below : above;
    side = llvm::SaturatingMultiplyAdd<uint64_t>(
        llvm::SaturatingMultiply<uint64_t>(extent - 1, bound.elementBytes),
        llvm::AbsoluteValue(stride), side);
  }
  if (bound.bits == 0)
    return fail("is a null pointer");
  if (below > bound.bits || std::max(below, above) > kMaxArrayBytes ||
      bound.bits + above < above)
    return fail("does not fit in the address space");
  bound.begin -= below;
  bound.end += above;
  return Error::success();
}

Error checkAlignment(const MemRefSpec &spec, const BoundArgument &bound) {
  if (bound.isEmpty())
    return Error::success();
  uint64_t alignment = std::max(spec.alignment, bound.elementBytes);
  // Both are powers of two, and a division would be slow.
  uint64_t mask = alignment - 1;
  if (bound.bits & mask)
    return fail("must be aligned to {0} bytes, but its address is {1:x}",
                alignment, bound.bits);
  if (alignment == bound.elementBytes)
    return Error::success();
  for (auto [i, extent, stride] : llvm::enumerate(bound.shape, bound.strides))
    if (extent > 1 && isStrideAligned(spec, i) &&
        (llvm::AbsoluteValue(stride) * bound.elementBytes & mask))
      return fail("must be aligned to {0} bytes, but the stride of its "
                  "dimension {1} is {2} bytes",
                  alignment, i, stride * bound.elementBytes);
  return Error::success();
}

Error bindDevice(const Array &array, Memory memory, BoundCall &call) {
  if (memory == Memory::Device && !array.device)
    return fail("is in host memory, but a launch needs a CUDA device array");
  if (memory == Memory::Host && array.device)
    return fail("is on a CUDA device, but the emulator needs host memory");
  if (call.device && array.device != call.device)
    return fail("is on device {0}, but the arrays before it are on device {1}",
                *array.device, *call.device);
  call.device = array.device;
  return Error::success();
}

Error bindArray(const MemRefSpec &spec, const Array &array,
                BoundArgument &bound) {
  bound.bits = reinterpret_cast<uintptr_t>(array.data);
  bound.elementBytes = getByteSize(spec.element);
  bound.shape = array.shape;
  if (Error error = checkType(spec, array))
    return error;
  if (Error error = bindStrides(spec, array, bound))
    return error;
  if (Error error = bindSpan(bound))
    return error;
  if (spec.written && !spec.mayAlias &&
      provablyOverlapsItself(bound.shape, bound.strides))
    return fail("is written, but its strides {0} make its elements overlap",
                describeSizes(bound.strides));
  return checkAlignment(spec, bound);
}

Error bindNext(const ArgumentSpec &spec, const Argument &argument,
               Memory memory, BoundCall &call) {
  BoundArgument &bound = call.arguments.emplace_back();
  if (const auto *type = std::get_if<ScalarType>(&spec.type)) {
    Expected<uint64_t> bits = encodeScalar(argument, *type);
    if (!bits)
      return bits.takeError();
    bound.bits = llvm::SignExtend64(*bits, getBitWidth(*type));
    return Error::success();
  }
  const auto &memref = std::get<MemRefSpec>(spec.type);
  const auto *array = std::get_if<Array>(&argument);
  if (!array)
    return fail("is a number, but must be a {0}", describe(memref));
  if (Error error = bindDevice(*array, memory, call))
    return error;
  return bindArray(memref, *array, bound);
}

Error checkOverlaps(const BoundCall &call) {
  const Function &function = *call.function;
  for (auto [i, writer] : llvm::enumerate(function.arguments)) {
    const auto *written = std::get_if<MemRefSpec>(&writer.type);
    if (!written || !written->written)
      continue;
    for (auto [j, other] : llvm::enumerate(function.arguments)) {
      const auto *memref = std::get_if<MemRefSpec>(&other.type);
      if (i == j || !memref || !(memref->read || memref->written) ||
          (written->mayAlias && memref->mayAlias))
        continue;
      if (provablyOverlap(call.arguments[i], call.arguments[j]))
        return refuseArgument(function, i,
                              "is written, but overlaps argument '" +
                                  other.name +
                                  "'; to allow that, mark both tile.may_alias");
    }
  }
  return Error::success();
}

Error bindAll(llvm::ArrayRef<Argument> arguments, Memory memory,
              BoundCall &call) {
  const Function &function = *call.function;
  if (Error error = checkArgumentCount(function, arguments.size()))
    return error;
  for (auto [i, spec, argument] :
       llvm::enumerate(function.arguments, arguments))
    if (Error error = bindNext(spec, argument, memory, call))
      return refuseArgument(function, i, llvm::toString(std::move(error)));
  return checkOverlaps(call);
}

template <typename T>
Expected<uint64_t> encodeNumber(T value, ScalarType type) {
  if (getFloatSemantics(type)) {
    if (auto bits = encodeFloat(static_cast<double>(value), type))
      return *bits;
  } else if constexpr (std::is_integral_v<T>) {
    unsigned width = getBitWidth(type);
    // An index is signed, unlike the other integers.
    unsigned positiveWidth = type == ScalarType::Index ? width - 1 : width;
    auto bits = static_cast<uint64_t>(value);
    if (value >= 0 ? llvm::isUIntN(positiveWidth, bits)
                   : llvm::isIntN(width, static_cast<int64_t>(value)))
      return bits & llvm::maxUIntN(width);
  } else {
    return fail("is a float, but must be an integer ({0})", getName(type));
  }
  std::array<char, 32> text = {};
  std::to_chars(text.data(), &text.back(), value);
  return fail("is {0}, which does not fit in {1}", text.data(), getName(type));
}

} // namespace

Expected<uint64_t> encodeScalar(const Argument &number, ScalarType type) {
  if (const auto *value = std::get_if<int64_t>(&number))
    return encodeNumber(*value, type);
  if (const auto *value = std::get_if<uint64_t>(&number))
    return encodeNumber(*value, type);
  if (const auto *value = std::get_if<double>(&number))
    return encodeNumber(*value, type);
  return fail("is an array, but must be a scalar ({0})", getName(type));
}

bool isStrideAligned(const MemRefSpec &spec, size_t dimension) {
  if (spec.strides && llvm::is_contained(*spec.strides, StaticSize(1)))
    return (*spec.strides)[dimension] != 1;
  return dimension + 1 != spec.shape.size();
}

std::string describe(const MemRefSpec &spec) {
  std::string text = "memref<";
  for (StaticSize extent : spec.shape)
    text += toString(extent) + "x";
  text += getName(spec.element);
  if (spec.strides)
    text += ", strided<" + describeSizes(*spec.strides) + ">";
  return text + ">";
}

Error refuseArgument(const Function &function, size_t index,
                     const llvm::Twine &problem) {
  return fail("{0}: argument '{1}' {2}", function.name,
              function.arguments[index].name, problem);
}

Error checkArgumentCount(const Function &function, size_t count) {
  size_t wanted = function.arguments.size();
  if (count == wanted)
    return Error::success();
  auto names =
      llvm::map_range(function.arguments, [](const ArgumentSpec &spec) {
        return llvm::StringRef(spec.name);
      });
  return fail("{0}({1}) takes {2} argument{3}, but got {4}", function.name,
              llvm::make_range(names.begin(), names.end()), wanted,
              wanted == 1 ? "" : "s", count);
}

Expected<BoundCall> bindArguments(const Function &function,
                                  llvm::ArrayRef<Argument> arguments,
                                  Memory memory) {
  // With one `return`, it is built in the caller's memory and never moved.
  Expected<BoundCall> call = BoundCall{.function = &function};
  if (call)
    if (Error error = bindAll(arguments, memory, *call))
      call = std::move(error);
  return call;
}

} // namespace gpuc::runtime
