//===- Report.cpp - The wording of reports --------------------------------===//

#include "Report.h"

#include "Machine.h"

#include "llvm/ADT/StringExtras.h"

namespace gpuc::emulator {

std::string toHex(uint64_t value) {
  return "0x" + llvm::utohexstr(value, /*LowerCase=*/true);
}

std::string countOf(uint64_t count, llvm::StringRef noun) {
  return (llvm::Twine(count) + " " + noun + (count == 1 ? "" : "s")).str();
}

std::string describe(Space space) {
  switch (space) {
  case Space::Shared:
  case Space::SharedCluster:
    return "shared memory";
  case Space::Local:
    return "local memory";
  case Space::Param:
    return "parameter memory";
  case Space::Const:
    return "constant memory";
  case Space::Tensor:
    return "tensor memory";
  default:
    return "global memory";
  }
}

std::string describe(const Dim3 &coordinates) {
  return "(" + std::to_string(coordinates[0]) + ", " +
         std::to_string(coordinates[1]) + ", " +
         std::to_string(coordinates[2]) + ")";
}

std::string describeLanes(LaneMask lanes) {
  std::string text = std::has_single_bit(lanes) ? "lane " : "lanes ";
  for (llvm::ListSeparator separator; lanes != 0;) {
    unsigned first = firstLane(lanes);
    unsigned last = first + std::countr_one(lanes >> first) - 1;
    text += llvm::StringRef(separator).str() + std::to_string(first);
    if (last != first)
      text += "-" + std::to_string(last);
    lanes &= ~(kAllLanes >> (kWarpSize - 1 - last));
  }
  return text;
}

std::string describe(Place place) {
  const Region &region = *place.region;
  std::string text = describe(region.space);
  if (region.cta)
    text += " of CTA " + describe(region.cta->id);
  text += " at " + toHex(place.getAddress());
  if (region.space == Space::Global)
    text += " (offset " + std::to_string(place.offset) + " of an array of " +
            countOf(region.size, "byte") + ")";
  return text;
}

std::string describeSourceLine(const Program &program,
                               const Location &location) {
  if (location.line == 0)
    return "";
  return program.files[location.file] + ":" + std::to_string(location.line) +
         ":" + std::to_string(location.column);
}

std::string describeInstruction(const Device &device, uint32_t pc) {
  const Location &location = device.kernel.locations[pc];
  const Program &program = device.program;
  std::string text = program.source.describeLine(location.position);
  if (location.line != 0)
    text += " (" + describeSourceLine(program, location) + ")";
  return text + ": " + program.source.quote(location.position);
}

static std::string describeThreads(const Device &device, uint32_t cluster,
                                   unsigned warpInCluster, LaneMask lanes) {
  unsigned warps = device.geometry.warpsPerCta;
  std::string text = "warp " + std::to_string(warpInCluster % warps);
  if (lanes != kAllLanes && lanes != 0)
    text += " (" + describeLanes(lanes) + ")";
  return text + " of CTA " +
         describe(device.geometry.getCtaId(cluster, warpInCluster / warps));
}

std::string describe(const Site &site, const llvm::Twine &activity) {
  const Warp &warp = *site.warp;
  return "\n  " +
         describeThreads(warp.device, warp.cluster.index, warp.indexInCluster,
                         site.lanes) +
         activity.str() + "\n    " + describeInstruction(warp.device, site.pc);
}

std::string describe(const Device &device, const Access &access) {
  std::string kind = access.is(Access::Write) ? "write" : "read";
  if (access.is(Access::Barrier))
    kind = "mbarrier operation";
  bool isAgent = access.is(Access::Agent);
  return "\n  " +
         (isAgent ? "asynchronous " + kind + " issued by " : kind + " by ") +
         describeThreads(device, access.cluster, access.warp,
                         isAgent ? 0 : access.lanes) +
         "\n    " + describeInstruction(device, access.pc);
}

void reportAccesses(Device &device, ErrorKind kind, const llvm::Twine &message,
                    llvm::ArrayRef<Access> accesses) {
  if (device.hasFailed())
    return;
  std::string text = message.str();
  for (const Access &access : accesses)
    text += describe(device, access);
  device.fail(kind, accesses.back().pc, text);
}

void reportRace(const Accessor &accessor, Region &region,
                const Conflict &conflict) {
  const char *reason = "nothing orders these accesses";
  if (conflict.hazard != Hazard::MissingProxyFence &&
      conflict.earlier.cluster == accessor.access.cluster &&
      conflict.earlier.warp == accessor.access.warp &&
      !conflict.earlier.is(Access::Agent) && !accessor.access.is(Access::Agent))
    reason = "nothing, such as bar.warp.sync, orders the lanes of the warp";
  else if (conflict.hazard == Hazard::NotVisible)
    reason = "no release and acquire of sufficient scope orders these accesses";
  else if (conflict.hazard == Hazard::MissingProxyFence)
    reason = "a proxy fence (fence.proxy.async) is missing between these "
             "accesses";
  else if (conflict.earlier.is(Access::Agent))
    reason = "the first access may still be in flight during the second";
  reportAccesses(accessor.warp->device, ErrorKind::Race,
                 "race on " +
                     describe(Place{&region, conflict.address - region.base}) +
                     ": " + reason,
                 {conflict.earlier, accessor.access});
}

void reportInFlight(const Site &site, uint32_t mma, const char *what) {
  Warp &warp = *site.warp;
  if (!warp.device.options.checkRaces || warp.device.hasFailed())
    return;
  std::string text =
      std::string(what) + " while its wgmma may be in flight" + describe(site);
  for (const MmaGroups::Issue &issue : warp.mmas.pending)
    if (issue.time == mma)
      text += describe(Site{&warp, issue.pc, kAllLanes}, " has not waited for");
  warp.device.fail(ErrorKind::Race, site.pc, text);
}

void reportGarbageCopy(const Accessor &writer, Place from) {
  Device &device = writer.warp->device;
  if (!device.options.checkRaces || device.isSuspicious())
    return;
  while (!from.hasGarbage(1))
    from = from + 1;
  std::string text = "uninitialised " + describe(from) +
                     " is copied to global memory" +
                     describe(device, writer.access);
  if (Access last = from.region->shadow
                        ? from.region->shadow->getLastWrite(from.getAddress())
                        : Access())
    text += "\n  It got there by this" + describe(device, last);
  device.suspect(writer.access.pc, text);
}

} // namespace gpuc::emulator
