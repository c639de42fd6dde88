//===- HostArithmetic.h - Evaluate host values ------------------*- C++ -*-===//

#ifndef GPUC_RUNTIME_HOSTARITHMETIC_H
#define GPUC_RUNTIME_HOSTARITHMETIC_H

#include "gpuc/Runtime/Arguments.h"

namespace gpuc::runtime {

/// A value's bits, or nothing if it depends on a division by zero. Failing only
/// on use lets a check or a select guard a division.
using HostResult = std::optional<uint64_t>;

/// The SMs that a call may use.
struct Sms {
  uint32_t count = 1;
  /// Whether the device has more.
  bool areLimited = false;
};

/// A function's host values in the form that is quickest to evaluate. There are
/// hundreds, and they take most of a launch's time on the host.
class HostProgram {
public:
  /// The function has been verified.
  explicit HostProgram(const Function &function);

private:
  friend class HostResults;

  /// Equal values share one.
  using Slot = uint32_t;
  /// Slots; or else what `HostValue` has in their place, in its order.
  using Step = std::array<uint32_t, 3>;
  /// Consecutive steps that have one op. Dispatching costs several times as
  /// much as a step.
  struct Batch {
    HostOp op;
    uint32_t size;
  };

  /// The first slots hold these, and each of the rest the result of a step.
  std::vector<uint64_t> constants;
  std::vector<Step> steps;
  std::vector<Batch> batches;
  /// The batches from here on need an address of scratch memory.
  size_t firstScratchBatch = 0;
  /// For each of the function's values.
  std::vector<Slot> slots;
};

/// The host values of one call.
class HostResults {
public:
  /// What depends on scratch memory has no result until `addScratch`.
  HostResults(const HostProgram &program, const BoundCall &call, Sms sms);

  /// Takes the address of each scratch buffer. Call it at most once.
  void addScratch(llvm::ArrayRef<uint64_t> addresses);

  HostResult operator[](ValueId id) const {
    HostProgram::Slot slot = program.slots[id];
    if (slot >= bits.size() || (!undefined.empty() && undefined[slot]))
      return std::nullopt;
    return bits[slot];
  }

  bool areAllDefined() const {
    return undefined.empty() &&
           bits.size() == program.constants.size() + program.steps.size();
  }

private:
  void run(llvm::ArrayRef<HostProgram::Batch> batches,
           llvm::ArrayRef<uint64_t> scratch);
  void findUndefined();

  const HostProgram &program;
  const BoundCall &call;
  Sms sms;
  llvm::SmallVector<uint64_t, 1024> bits;
  /// Empty unless there has been a division by zero.
  std::vector<bool> undefined;
};

/// An error at `location` in the source of `function`, which may be empty.
llvm::Error failAt(const Function &function, llvm::StringRef location,
                   llvm::StringRef message);

} // namespace gpuc::runtime

#endif // GPUC_RUNTIME_HOSTARITHMETIC_H
