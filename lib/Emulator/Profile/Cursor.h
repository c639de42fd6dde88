//===- Cursor.h - A warp's place in its path --------------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_PROFILE_CURSOR_H
#define GPUC_LIB_EMULATOR_PROFILE_CURSOR_H

#include "Profile/Recording.h"
#include "Profile/Region.h"
#include "Profile/Sm.h"

#include <map>

namespace gpuc::emulator {

/// A kernel's operations, and the schedules of the regions that have run.
class Code {
public:
  Code(const Kernel &kernel, llvm::ArrayRef<Operation> operations)
      : kernel(kernel), operations(operations) {}

  const CodeRegion &getRegion(uint32_t firstPc, uint32_t length);

  const Kernel &kernel;
  const llvm::ArrayRef<Operation> operations;

private:
  std::map<std::pair<uint32_t, uint32_t>, CodeRegion> regions;
};

/// Walks a path in the order of issue, and keeps the warp's scoreboard.
class Cursor {
public:
  Cursor(Code &code, const Path &path);

  bool isAtEnd() const { return region == nullptr; }
  /// These four describe the next instruction.
  const Step &getStep() const { return path->steps[getStepIndex()]; }
  llvm::ArrayRef<Link> getLinks() const;
  Cycle getInputsTime() const { return inputsTime; }
  /// Whether the path goes on at another place than the following instruction.
  bool jumps() const;

  /// Moves past an instruction whose results can be used from `resultTime`.
  void advance(Cycle resultTime);

private:
  uint32_t getStepIndex() const {
    return begin + region->nodes[region->order[position]].offset;
  }
  Cycle getTime(const CodeRegion::Values &values) const;
  void enterRegion();
  void leaveRegion();
  void settle();

  Code *code;
  const Path *path;
  /// The region, its steps, and how many of its nodes have issued.
  const CodeRegion *region = nullptr;
  uint32_t begin = 0;
  uint32_t end = 0;
  uint32_t position = 0;

  /// By row, as the region found them.
  std::vector<Cycle> registerTimes;
  std::vector<Cycle> nodeTimes;
  Cycle inputsTime = 0;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_PROFILE_CURSOR_H
