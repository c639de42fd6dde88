//===- Region.h - Straight-line code as ptxas orders it ---------*- C++ -*-===//
//
// PTX is not what runs. ptxas renames registers, folds copies away, and
// interleaves independent instructions so that the units work side by side. A
// warp then issues the result in order.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_REGION_H
#define GPUC_LIB_EMULATOR_PROFILE_REGION_H

#include "Profile/Operation.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace gpuc::emulator {

/// Consecutive instructions, of which only the last may be a boundary.
struct CodeRegion {
  /// A register as the region found it, or the result of one of its nodes.
  struct Value {
    uint32_t index = 0;
    bool isRegister = false;

    bool operator==(const Value &) const = default;
  };
  using Values = llvm::SmallVector<Value, 3>;

  /// An instruction that is not folded.
  struct Node {
    /// Its place in the PTX, from the start of the region.
    uint32_t offset = 0;
    Values inputs;
  };

  std::vector<Node> nodes;
  /// The nodes, in the order of issue.
  std::vector<uint32_t> order;
  /// Each register row that the region writes, and what it is made of.
  std::vector<std::pair<uint32_t, Values>> outputs;
};

CodeRegion scheduleRegion(const Kernel &kernel,
                          llvm::ArrayRef<Operation> operations,
                          uint32_t firstPc, uint32_t length);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_REGION_H
