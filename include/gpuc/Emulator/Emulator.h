//===- Emulator.h - Run PTX on the CPU, and check it ------------*- C++ -*-===//
//
// The emulator executes PTX text for Hopper and Blackwell and reports races,
// deadlocks and bad accesses. Global memory is the caller's own memory: a
// device address is a host address inside one of the ranges given to a launch.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_EMULATOR_EMULATOR_H
#define GPUC_EMULATOR_EMULATOR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gpuc::emulator {

enum class ErrorKind : uint8_t {
  /// The text is not well-formed PTX.
  Parse,
  /// An instruction, qualifier or mode that the emulator does not know.
  Unsupported,
  /// Two conflicting accesses that nothing orders.
  Race,
  /// No warp can make progress, or a waiter missed its barrier's phase.
  Deadlock,
  /// Out-of-bounds, misaligned or uninitialised use, or any other operation
  /// that the PTX manual leaves undefined.
  Access,
  StepLimit,
  /// The kernel executed `trap` or failed an assertion.
  Trap,
  /// The driver would refuse this launch or tensor map.
  InvalidLaunch,
  Interrupted,
};

/// Every error that this library returns.
class EmulatorError : public llvm::ErrorInfo<EmulatorError> {
public:
  static char ID;

  EmulatorError(ErrorKind kind, std::string text)
      : kind(kind), text(std::move(text)) {}

  ErrorKind getKind() const { return kind; }
  void log(llvm::raw_ostream &os) const override;
  std::error_code convertToErrorCode() const override;

private:
  ErrorKind kind;
  std::string text;
};

/// Extents along x, y and z.
using Dim3 = std::array<uint32_t, 3>;

struct Parameter {
  std::string name;
  /// Where the parameter lies in `Launch::parameters`.
  uint32_t offset = 0;
  uint32_t size = 0;
  uint32_t alignment = 1;
};

/// The signature of a `.entry`.
struct Entry {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0;
  /// From `.reqntid`.
  std::optional<Dim3> requiredBlock;
  /// From `.reqnctapercluster`.
  std::optional<Dim3> requiredCluster;
};

/// Host memory that a kernel may use as global memory. Ranges may overlap; a
/// byte is writable if any range that holds it is.
struct MemoryRange {
  void *data = nullptr;
  size_t size = 0;
  bool writable = true;
  /// If false, the launch first fills the range with poison, and reports a
  /// use of a byte that it has not written.
  bool initialized = true;
};

struct Profile;

/// The default of `Options::maxSteps`.
inline constexpr uint64_t kDefaultMaxSteps = 50'000'000;

struct Options {
  bool checkRaces = true;
  /// Also report departures from the manual that work on today's hardware.
  bool strict = false;
  /// Picks the order of warps and of asynchronous completions.
  uint64_t seed = 0;
  /// The most warp instructions that one CTA may execute.
  uint64_t maxSteps = kDefaultMaxSteps;
  /// The value of %nsmid. It bounds how many CTAs are resident at once.
  uint32_t smCount = 132;
  /// Polled every few milliseconds; returning true stops the launch.
  std::function<bool()> interrupted;
  /// Receives the output of `printf`; standard output if unset.
  std::function<void(llvm::StringRef)> print;
  /// If set, a launch that succeeds appends its profile.
  std::vector<Profile> *profiles = nullptr;
};

struct Launch {
  std::string entry;
  /// In CTAs, as for cuLaunchKernelEx.
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  /// {1, 1, 1} leaves the choice to the entry's `.reqnctapercluster`.
  Dim3 cluster = {1, 1, 1};
  uint32_t dynamicSharedBytes = 0;
  /// `Entry::parameterBytes` bytes, laid out as `Entry::parameters` says.
  llvm::ArrayRef<std::byte> parameters;
  std::vector<MemoryRange> memory;
};

struct Statistics {
  /// Warp instructions executed, over all CTAs.
  uint64_t steps = 0;
  /// The instruction forms executed, sorted. A form is an opcode with its
  /// qualifiers, followed by the modes decoded from its descriptors, if any.
  std::vector<std::string> forms;
};

struct Program;

/// A parsed PTX module. It is immutable, so launches may run concurrently.
/// Each launch starts with the module's variables at their initial values.
class Module {
public:
  /// `fileName` labels the PTX lines that errors name.
  static llvm::Expected<Module> parse(llvm::StringRef ptx,
                                      llvm::StringRef fileName = "<ptx>");

  llvm::ArrayRef<Entry> getEntries() const;
  /// Returns null if there is no such entry.
  const Entry *findEntry(llvm::StringRef name) const;

  /// Runs one kernel to its end, or to the first fault.
  llvm::Expected<Statistics> launch(const Launch &launch,
                                    const Options &options = {}) const;

private:
  explicit Module(std::shared_ptr<const Program> program)
      : program(std::move(program)) {}

  std::shared_ptr<const Program> program;
};

/// The arguments of cuTensorMapEncodeTiled. Dimension 0 is innermost, and the
/// enumerations have the values that cuda.h gives them.
struct TensorMapArguments {
  uint32_t dataType = 0;
  void *globalAddress = nullptr;
  /// Its length is the rank.
  llvm::ArrayRef<uint64_t> globalDim;
  /// In bytes, for dimensions 1 and up.
  llvm::ArrayRef<uint64_t> globalStrides;
  llvm::ArrayRef<uint32_t> boxDim;
  llvm::ArrayRef<uint32_t> elementStrides;
  uint32_t interleave = 0;
  uint32_t swizzle = 0;
  uint32_t l2Promotion = 0;
  uint32_t oobFill = 0;
};

/// The emulator's CUtensorMap. Its bits differ from the driver's.
using TensorMapBytes = std::array<std::byte, 128>;

/// Fails with ErrorKind::InvalidLaunch where cuda.h forbids the arguments.
llvm::Expected<TensorMapBytes>
encodeTensorMap(const TensorMapArguments &arguments);

} // namespace gpuc::emulator

#endif // GPUC_EMULATOR_EMULATOR_H
