//===- Arguments.h - A call's arguments -------------------------*- C++ -*-===//
//
// Every launch, real or emulated, starts by binding the caller's arguments to
// the function's signature. That is where they are checked.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_ARGUMENTS_H
#define GPUC_RUNTIME_ARGUMENTS_H

#include "gpuc/Runtime/Manifest.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace gpuc::runtime {

/// A view of the caller's memory.
struct Array {
  /// The element whose indices are all zero.
  void *data = nullptr;
  ScalarType element = ScalarType::F32;
  llvm::ArrayRef<int64_t> shape;
  /// In elements. Empty for a contiguous array.
  llvm::ArrayRef<int64_t> strides;
  /// The ordinal of a CUDA device, or nothing for host memory.
  std::optional<int> device;
  bool readOnly = false;
};

using Argument = std::variant<Array, int64_t, uint64_t, double>;

/// An argument that fits its type.
struct BoundArgument {
  /// An array's address, or a scalar's bits, sign-extended.
  uint64_t bits = 0;
  // The rest describe an array.
  unsigned elementBytes = 0;
  llvm::ArrayRef<int64_t> shape;
  llvm::SmallVector<int64_t, 5> strides;
  /// The addresses of all its bytes lie in [begin, end).
  uint64_t begin = 0;
  uint64_t end = 0;

  bool isEmpty() const { return begin == end; }
};

struct BoundCall {
  const Function *function = nullptr;
  llvm::SmallVector<BoundArgument, 8> arguments;
  /// The device that holds the arrays, if there are any and it is a GPU.
  std::optional<int> device;
};

enum class Memory : uint8_t { Host, Device };

/// Checks `arguments`, whose arrays must be in `memory`. Errors name the
/// function and the argument. The result refers to the arrays' shapes.
llvm::Expected<BoundCall> bindArguments(const Function &function,
                                        llvm::ArrayRef<Argument> arguments,
                                        Memory memory);

llvm::Error checkArgumentCount(const Function &function, size_t count);

/// The error "f: argument 'a' `problem`".
llvm::Error refuseArgument(const Function &function, size_t index,
                           const llvm::Twine &problem);

/// The bits of a number as a `type`. An integer may lie in the signed or the
/// unsigned range. An error's message continues a sentence about the number.
llvm::Expected<uint64_t> encodeScalar(const Argument &number, ScalarType type);

/// Whether the promised alignment covers the stride of `dimension`.
bool isStrideAligned(const MemRefSpec &spec, size_t dimension);

/// The type much as MLIR prints it.
std::string describe(const MemRefSpec &spec);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_ARGUMENTS_H
