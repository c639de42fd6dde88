//===- Memory.cpp - Checked access to every state space -------------------===//

#include "Memory.h"

#include "Machine.h"
#include "Profile/Profiler.h"
#include "Report.h"

namespace gpuc::emulator {

Region::Region(Space space, uint64_t base, uint64_t size, bool initialized)
    : space(space), base(base), size(size),
      storage(size, initialized ? 0 : kPoison),
      garbage(initialized ? 0 : size, 1) {
  data = storage.data();
  if (space != Space::Const && space != Space::Param)
    writable.emplace_back(0, UINT64_MAX);
}

bool Region::isWritable(uint64_t offset, uint64_t bytes) const {
  const auto *range = llvm::partition_point(
      writable, [&](const auto &span) { return span.second < offset + bytes; });
  return range != writable.end() && range->first <= offset;
}

uint64_t Place::getGenericAddress() const {
  uint64_t rank = region->cta ? region->cta->rank : 0;
  return getWindow(region->space) + (rank << kRankShift) + getAddress();
}

bool Place::equals(Place other, uint64_t size) const {
  return std::memcmp(getData(), other.getData(), size) == 0;
}

bool Place::isGarbage(uint64_t size) const {
  if (region->garbage.empty())
    return false;
  const uint8_t *marks = region->garbage.data() + offset;
  return std::all_of(marks, marks + size, std::identity());
}

bool Place::hasGarbage(uint64_t size) const {
  return !region->garbage.empty() &&
         std::memchr(region->garbage.data() + offset, 1, size) != nullptr;
}

void Place::setGarbage(uint64_t size, bool isGarbage) const {
  if (!region->garbage.empty())
    std::memset(region->garbage.data() + offset, isGarbage, size);
}

//===----------------------------------------------------------------------===//
// DeviceMemory
//===----------------------------------------------------------------------===//

/// Ranges that touch or overlap become one region, with one shadow.
void DeviceMemory::addRanges(std::vector<MemoryRange> ranges) {
  llvm::erase_if(ranges, [](const MemoryRange &r) { return r.size == 0; });
  llvm::sort(ranges, [](const MemoryRange &a, const MemoryRange &b) {
    return std::less()(a.data, b.data);
  });
  for (const MemoryRange &range : ranges) {
    auto address = reinterpret_cast<uintptr_t>(range.data);
    if (global.empty() || address > global.back().base + global.back().size) {
      global.emplace_back().base = address;
      global.back().data = static_cast<uint8_t *>(range.data);
    }
    Region &region = global.back();
    uint64_t begin = address - region.base;
    uint64_t end = begin + range.size;
    region.size = std::max(region.size, end);
    if (!range.initialized || !region.garbage.empty())
      region.garbage.resize(region.size);
    if (!range.writable)
      continue;

    if (region.writable.empty() || region.writable.back().second < begin)
      region.writable.emplace_back(begin, end);
    region.writable.back().second =
        std::max(region.writable.back().second, end);
    if (!range.initialized) {
      std::memset(range.data, kPoison, range.size);
      Place{&region, begin}.setGarbage(range.size, true);
    }
  }
}

DeviceMemory::DeviceMemory(const Program &program, const Launch &launch,
                           bool checkRaces)
    : parameters(Space::Param, kParamBase, launch.parameters.size(), true) {
  llvm::transform(launch.parameters, parameters.data,
                  [](std::byte byte) { return static_cast<uint8_t>(byte); });
  addRanges(launch.memory);
  for (const Variable &variable : program.variables) {
    Region &region = (variable.space == Space::Global ? global : constant)
                         .emplace_back(variable.space, variable.address,
                                       variable.bytes, true);
    for (const Variable::Scalar &scalar : variable.initialValues)
      std::memcpy(region.data + scalar.offset, &scalar.bits,
                  variable.scalarBytes);
  }
  global.emplace_back(Space::Global, kGridWorkspace, kGridWorkspaceBytes, true);
  for (Region &region : global)
    if (checkRaces && !region.writable.empty())
      region.shadow = std::make_unique<Shadow>(Space::Global, region.base);
}

Region *DeviceMemory::findNearest(Space space, uint64_t address) {
  if (space == Space::Param)
    return &parameters;
  std::vector<Region> &regions = space == Space::Global ? global : constant;
  auto after = llvm::partition_point(
      regions, [&](const Region &region) { return region.base <= address; });
  if (after == regions.begin())
    return regions.empty() ? nullptr : &regions.front();
  return &*std::prev(after);
}

//===----------------------------------------------------------------------===//
// Locating
//===----------------------------------------------------------------------===//

static Place reject(const Site &site, const llvm::Twine &message) {
  site.warp->device.fail(ErrorKind::Access, site, message);
  return {};
}

static Place rejectOutOfBounds(const Site &site, Space space,
                               const Region *nearest, uint64_t address,
                               uint64_t size, Intent intent) {
  constexpr uint64_t kNear = 1 << 20;
  std::string message = std::string("out-of-bounds ") +
                        (intent == Intent::Read ? "read" : "write") + " of " +
                        countOf(size, "byte") + " at " + toHex(address) +
                        " in " + describe(space);
  if (nearest && space != Space::Global)
    message += ", which spans [" + toHex(nearest->base) + ", " +
               toHex(nearest->base + nearest->size) + ")";
  else if (nearest &&
           address - nearest->base + kNear < nearest->size + 2 * kNear)
    message += ", at offset " +
               std::to_string(static_cast<int64_t>(address - nearest->base)) +
               " of an array of " + countOf(nearest->size, "byte");
  return reject(site, message);
}

Place locate(const Site &site, Space space, uint64_t address, uint64_t size,
             uint64_t alignment, Intent intent) {
  Warp &warp = *site.warp;
  if (space == Space::Generic)
    space = classify(address);
  // Only the low 32 bits address a window; the others are ignored.
  if (space != Space::Global)
    address %= kWindowSize;
  if (space == Space::Param && address < kParamBase)
    space = Space::Local;

  Region *region = nullptr;
  if (space == Space::Shared || space == Space::SharedCluster) {
    uint64_t rank = address >> kRankShift;
    // `.shared::cta` needs no rank, so code may have masked it off.
    if (space == Space::Shared && rank == 0)
      rank = warp.cta.rank;
    if (rank >= warp.cluster.ctas.size())
      return rejectOutOfBounds(site, space, &warp.cta.shared, address, size,
                               intent);
    if (space == Space::Shared && rank != warp.cta.rank)
      return reject(site, "the .shared::cta address " + toHex(address) +
                              " belongs to another CTA");
    Cta &owner = *warp.cluster.ctas[rank];
    address &= kSharedOffsetMask;
    region =
        owner.reserved.contains(address, 1) ? &owner.reserved : &owner.shared;
  } else if (space == Space::Local) {
    region = &warp.getThread(firstLane(site.lanes)).stack;
  } else {
    region = warp.device.memory.findNearest(space, address);
  }

  if (!region || !region->contains(address, size))
    return rejectOutOfBounds(site, space, region, address, size, intent);
  if ((address & (alignment - 1)) != 0)
    return reject(site, "misaligned address " + toHex(address) + " in " +
                            describe(space) + ": it must be a multiple of " +
                            llvm::Twine(alignment));
  Place place{region, address - region->base};
  if (intent == Intent::Write && !region->isWritable(place.offset, size))
    return reject(site, "write to read-only " + describe(space) + " at " +
                            toHex(address));
  if (warp.device.profiler) [[unlikely]]
    warp.device.profiler->noteAccess(site, place, size);
  return place;
}

Place locateShared(const Site &site, Space space, uint64_t address,
                   uint64_t size, uint64_t alignment, bool mayBeRemote) {
  if (space == Space::Generic && classify(address) != Space::SharedCluster)
    return reject(site, "the generic address " + toHex(address) +
                            " is not in shared memory");
  Place place = locate(site, space, address, size, alignment, Intent::Write);
  if (place && !mayBeRemote && place.region->cta != &site.warp->cta)
    return reject(site, "the address " + toHex(address) +
                            " must be in this CTA's own shared memory");
  return place;
}

Place mapToRank(const Site &site, Place place, unsigned rank) {
  const auto &ctas = site.warp->cluster.ctas;
  if (rank >= ctas.size())
    return reject(site, "there is no CTA of rank " + llvm::Twine(rank) +
                            " in a cluster of " + llvm::Twine(ctas.size()));
  const Cta &owner = *place.region->cta;
  if (rank == owner.rank)
    return place;
  if (place.region != &owner.shared)
    return reject(site, "reserved shared memory cannot be multicast to");
  return {&ctas[rank]->shared, place.offset};
}

//===----------------------------------------------------------------------===//
// Accessing
//===----------------------------------------------------------------------===//

void checkAccess(const Accessor &accessor, Place place, uint64_t size) {
  Region &region = *place.region;
  if (!region.shadow)
    return;
  if (region.cta &&
      (region.cta != &accessor.warp->cta || accessor.access.is(Access::Agent)))
    region.cta->noteVisit(accessor);
  if (Conflict conflict =
          region.shadow->access(accessor, place.getAddress(), size))
    reportRace(accessor, region, conflict);
}

void load(const Accessor &accessor, Place place, void *bytes, uint64_t size) {
  checkAccess(accessor, place, size);
  std::memcpy(bytes, place.getData(), size);
}

void store(Accessor accessor, Place place, const void *bytes, uint64_t size) {
  accessor.keepsValue = std::memcmp(place.getData(), bytes, size) == 0;
  checkAccess(accessor, place, size);
  if (!accessor.keepsValue) {
    std::memcpy(place.getData(), bytes, size);
    accessor.warp->noteProgress(place.region->space);
  }
  place.setGarbage(size, false);
}

void transfer(const Accessor &writer, Place from, Place to, uint64_t size) {
  std::memmove(to.getData(), from.getData(), size);
  writer.warp->noteProgress(to.region->space);
  if (!from.hasGarbage(size))
    to.setGarbage(size, false);
  else if (!to.region->garbage.empty())
    std::memmove(&to.region->garbage[to.offset],
                 &from.region->garbage[from.offset], size);
  else
    reportGarbageCopy(writer, from);
}

void copy(const Accessor &reader, Place from, Accessor writer, Place to,
          uint64_t size) {
  writer.keepsValue = from.equals(to, size);
  checkAccess(reader, from, size);
  checkAccess(writer, to, size);
  transfer(writer, from, to, size);
}

} // namespace gpuc::emulator
