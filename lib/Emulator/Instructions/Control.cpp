//===- Control.cpp - Branches and the control of warps --------------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"
#include "Report.h"

namespace gpuc::emulator {

static Action decodeBranch(Decoder &d) {
  bool isUniform = d.take("uni");
  unsigned target = d.branchTarget();
  return [=](Context &c) {
    if (isUniform && c.warp.device.options.strict &&
        c.active != c.warp.getRunning())
      return c.fail(ErrorKind::Access,
                    "the lanes disagree at a uniform branch");
    c.warp.jump(c.active, c.warp.device.kernel.branchTargets[target].front());
  };
}

static Action decodeIndexedBranch(Decoder &d) {
  d.take("uni");
  Operand index = d.source(Type::U32);
  unsigned list = d.branchTarget();
  return [=](Context &c) {
    llvm::ArrayRef<uint32_t> targets = c.warp.device.kernel.branchTargets[list];
    Lanes<uint32_t> indices = c.readDefined<uint32_t>(index, "a branch index");
    forEachValue(indices, c.active, [&](uint32_t chosen, LaneMask lanes) {
      if (chosen >= targets.size())
        c.fail(ErrorKind::Access, "branch to target " + llvm::Twine(chosen) +
                                      " of " + llvm::Twine(targets.size()));
      if (!c.failed())
        c.warp.jump(lanes, targets[chosen]);
    });
  };
}

static Action decodeSleep(Decoder &d) {
  constexpr uint32_t kLongest = 1'000'000;
  Operand duration = d.source(d.takeType(Type::U32));
  return [=](Context &c) {
    c.warp.device.nanosecondsSlept +=
        std::min(c.read<uint32_t>(duration)[firstLane(c.active)], kLongest);
    c.warp.yield();
  };
}

/// Launches run one after another, so the earlier grid has always finished.
static Action decodeGridDependency(Decoder &d) {
  d.requireArchitecture(90);
  if (!d.take("wait"))
    d.require("launch_dependents");
  return [](Context &) {};
}

static Action decodePerformanceEvent(Decoder &d) {
  d.take("mask");
  d.immediate();
  return [](Context &) {};
}

//===----------------------------------------------------------------------===//
// setmaxnreg
//===----------------------------------------------------------------------===//

/// Checks that the warps of each warpgroup execute the same instructions.
static void checkWarpgroupAgrees(Context &c) {
  Warp &warp = c.warp;
  unsigned group = warp.index / kWarpsPerWarpgroup;
  std::vector<uint32_t> &changes = warp.cta.warpgroups[group].registerChanges;
  if (changes.empty()) {
    warp.cta.exitChecks.emplace_back(
        [&cta = warp.cta, &changes, group](const Site &) {
          for (const std::unique_ptr<Warp> &member : cta.warps)
            if (member->index / kWarpsPerWarpgroup == group &&
                member->registerChanges < changes.size())
              member->device.fail(
                  ErrorKind::Access,
                  {member.get(), changes[member->registerChanges], kAllLanes},
                  "a warp skips its warpgroup's setmaxnreg");
        });
  }
  if (warp.registerChanges == changes.size())
    changes.push_back(c.pc);
  if (changes[warp.registerChanges++] != c.pc)
    c.fail(ErrorKind::Access, "the warps of a warpgroup execute different "
                              "setmaxnreg instructions");
}

static Action decodeSetMaxRegisters(Decoder &d) {
  d.requireArchitecture(90);
  if (!d.hasChipFeatures())
    d.unsupported("needs a target such as sm_90a");
  bool increases = d.requireOneOf<bool>({{"inc", true}, {"dec", false}});
  d.requireSyncAligned();
  d.takeType(Type::U32);
  int64_t count = d.immediate();
  if (count < 24 || count > 256 || count % 8 != 0)
    d.malformed("the count must be a multiple of 8 from 24 to 256");

  return [=](Context &c) {
    Warp &warp = c.warp;
    const Kernel &kernel = warp.device.kernel;
    bool strict = warp.device.options.strict;
    bool isBounded = kernel.maxRegisters != 0 || kernel.minCtasPerSm != 0;
    if (strict)
      checkWarpgroupAgrees(c);
    if (strict && !isBounded)
      return c.fail(
          ErrorKind::Access,
          "ptxas ignores setmaxnreg without .maxnreg or .minnctapersm");
    int64_t change = count - warp.registerLimit;
    // ptxas may have started the kernel with fewer registers than its bound.
    if (increases ? change < 0 && strict : change > 0 && isBounded)
      return c.fail(ErrorKind::Access,
                    "setmaxnreg goes the wrong way, from " +
                        countOf(warp.registerLimit, "register") + " to " +
                        llvm::Twine(count));
    warp.block(c, {[=, &warp](Context &) {
                     if (change > warp.cta.freeRegisters)
                       return false;
                     warp.cta.freeRegisters -= change;
                     warp.registerLimit = count;
                     return true;
                   },
                   [=, &warp] {
                     return countOf(change, "more register") +
                            " a thread, but the CTA's register pool has " +
                            std::to_string(warp.cta.freeRegisters) +
                            " to give: it is oversubscribed unless another "
                            "warp returns some";
                   }});
  };
}

void addControlInstructions(InstructionSet &set) {
  set.add("bra", decodeBranch);
  set.add("brx.idx", decodeIndexedBranch);
  set.add("exit", [](Decoder &) -> Action {
    return [](Context &c) { c.warp.exit(c.active); };
  });
  for (const char *name : {"trap", "brkpt"})
    set.add(name, [](Decoder &) -> Action {
      return [](Context &c) { c.fail(ErrorKind::Trap, "the kernel trapped"); };
    });
  set.add("nanosleep", decodeSleep);
  set.add("griddepcontrol", decodeGridDependency);
  set.add("pmevent", decodePerformanceEvent);
  set.add("setmaxnreg", decodeSetMaxRegisters);
}

} // namespace gpuc::emulator
