//===- Manifest.h - All that a launch needs ---------------------*- C++ -*-===//
//
// The compiler fills in a manifest and the runtime follows it, so a saved
// kernel runs without the compiler. docs/manifest.md describes the JSON form.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_RUNTIME_MANIFEST_H
#define GPUC_RUNTIME_MANIFEST_H

#include "gpuc/Runtime/ScalarType.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <array>
#include <string>
#include <variant>
#include <vector>

namespace gpuc::runtime {

inline constexpr int64_t kManifestFormat = 1;

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

/// An extent or a stride that the type fixes, or nothing if it is dynamic.
using StaticSize = std::optional<int64_t>;

struct MemRefSpec {
  ScalarType element = ScalarType::F32;
  std::vector<StaticSize> shape;
  /// In elements, one per dimension. Absent for a contiguous memref.
  std::optional<std::vector<StaticSize>> strides;
  bool read = false;
  bool written = false;
  /// The promised alignment in bytes, a power of two. It covers the address and
  /// the strides, except those that the type fixes at 1 (the last, if it fixes
  /// none) and those of unit extents. An empty array always keeps the promise.
  /// Alignment to the element's size is required regardless.
  uint32_t alignment = 1;
  /// Two arguments that both have this may share written elements.
  bool mayAlias = false;
};

struct ArgumentSpec {
  std::string name;
  std::variant<ScalarType, MemRefSpec> type;
};

//===----------------------------------------------------------------------===//
// Host arithmetic
//===----------------------------------------------------------------------===//

/// An index into `Function::values`.
using ValueId = uint32_t;

/// All values are 64-bit integers and all arithmetic wraps. A condition holds
/// if it is not zero. Dividing by zero fails the call once a check or a launch
/// needs the result; the operand that `Select` passes over is not needed.
enum class HostOp : uint8_t {
  // No operands.
  Constant, ///< `constant`.
  Scalar,   ///< The bits of scalar `argument`, sign-extended (so true is -1).
  Address,  ///< Of the first element of memref `argument`.
  Extent,   ///< Of `dimension` of memref `argument`.
  Stride,   ///< Likewise, in elements. Agrees with the type wherever it is set.
  SmCount,  ///< The SMs that the call may use; at least 1.
  SmLimit,  ///< The same if the call has fewer than all; else 2^31 - 1.
  Scratch,  ///< The address of scratch `buffer`.
  // One operand, of which the low `bits` count.
  ExtS,
  ExtU,
  // Two operands.
  Add,
  Sub,
  Mul,
  DivS,
  DivU,
  RemS,
  RemU,
  CeilDivS,
  CeilDivU,
  FloorDivS,
  MinS,
  MinU,
  MaxS,
  MaxU,
  And,
  Or,
  Xor,
  Shl, ///< A shift by 64 or more, taken as unsigned, shifts all bits out.
  ShrS,
  ShrU,
  // Two operands; the result is 0 or 1. Swap the operands for > and >=.
  Eq,
  Ne,
  LtS,
  LeS,
  LtU,
  LeU,
  // A condition, the value if it holds, and the value if not.
  Select,
};

struct HostValue {
  HostOp op = HostOp::Constant;
  /// Earlier values only.
  std::vector<ValueId> operands;
  int64_t constant = 0;
  unsigned argument = 0;
  unsigned dimension = 0;
  unsigned bits = 0;
  unsigned buffer = 0;
};

/// A `cf.assert`. All checks are made before the first launch.
struct Check {
  ValueId condition = 0;
  std::string message;
  /// As `file:line:col`; may be empty.
  std::string location;
};

/// A `memref.alloc`: contiguous memory that lasts for one call.
struct ScratchBuffer {
  ScalarType element = ScalarType::I8;
  std::vector<ValueId> extents;
  bool zeroed = false;
  std::string location;
};

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

/// The low 1, 2, 4 or 8 bytes of a host value.
struct ValueParameter {
  ValueId value = 0;
  unsigned bytes = 8;
};

/// A tiled tensor map of 128 bytes, which fills with zeros out of bounds. All
/// lists go from the innermost dimension outwards.
struct TensorMapParameter {
  ScalarType element = ScalarType::F32;
  ValueId address = 0;
  std::vector<ValueId> extents;
  /// In bytes. The innermost dimension is dense and has no entry, so there is
  /// one stride fewer than there are extents.
  std::vector<ValueId> strides;
  std::vector<uint32_t> box;
  /// The swizzle's span in bytes: 0, 32, 64 or 128.
  uint32_t swizzle = 0;
  /// Whether loads round `f32` to the nearest `tf32`.
  bool rounds = false;
};

using Parameter = std::variant<ValueParameter, TensorMapParameter>;

struct Requirement {
  ValueId condition = 0;
  /// What the user is told if the condition does not hold.
  std::string reason;
};

/// One kernel that can serve a launch.
struct Variant {
  std::string kernel;
  std::vector<Requirement> requirements;
  /// In CTAs. If one is zero, nothing is launched and nothing is required.
  std::array<ValueId, 3> grid = {};
  std::array<uint32_t, 3> block = {1, 1, 1};
  std::array<uint32_t, 3> cluster = {1, 1, 1};
  /// Dynamic shared memory.
  uint32_t sharedBytes = 0;
  std::vector<Parameter> parameters;
  /// Whether every thread executes `griddepcontrol.wait` before it touches
  /// global memory, which makes the kernel a programmatic dependent launch.
  bool awaitsPriorGrid = false;
};

struct Launch {
  /// The first whose requirements all hold is taken.
  std::vector<Variant> variants;
};

struct Function {
  std::string name;
  std::vector<ArgumentSpec> arguments;
  std::vector<HostValue> values;
  std::vector<Check> checks;
  std::vector<Launch> launches;
  std::vector<ScratchBuffer> scratch;
};

struct Manifest {
  /// The compiler and its version.
  std::string producer;
  /// Such as "sm_90a".
  std::string target;
  /// See `hashCubin`. Absent if compilation stopped at PTX.
  std::optional<std::string> cubinSha256;
  /// Empty if stripped, like `source`.
  std::string ptx;
  std::string source;
  std::string sourceName;
  llvm::json::Value report = nullptr;
  std::vector<Function> functions;
};

/// The SHA-256 of `cubin` in lower-case hexadecimal.
std::string hashCubin(llvm::StringRef cubin);

/// Equal manifests give equal text.
std::string toJSON(const Manifest &manifest);

/// Reads a manifest and verifies it.
llvm::Expected<Manifest> parseManifest(llvm::StringRef json);

/// Checks every index, count and size, so that the runtime need not.
llvm::Error verify(const Manifest &manifest);
/// Likewise for one variant of a function that has `valueCount` values.
llvm::Error verify(const Variant &variant, size_t valueCount);

/// Fails unless `cubin` is the one that `manifest` describes.
llvm::Error verifyCubin(const Manifest &manifest, llvm::StringRef cubin);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_MANIFEST_H
