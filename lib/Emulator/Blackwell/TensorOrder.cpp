//===- TensorOrder.cpp - Races on tensor memory ---------------------------===//

#include "TensorOrder.h"

#include "Machine.h"
#include "Report.h"

namespace gpuc::emulator {

using enum TensorUse;

static bool isByWholeWarp(TensorUse use) { return use == Load || use == Store; }

/// The pairs of PTX ISA 9.4. It says "metadata" where this says scales.
static bool isPipelined(const TensorAccess &first, const TensorAccess &second) {
  bool readsOperand = second.use == ReadA || second.use == ReadScales;
  switch (first.use) {
  case Load:
  case Store:
    return isByWholeWarp(second.use);
  case ReadA:
  case ReadScales:
    return second.use != Store && second.use != Free;
  case Accumulate:
    return second.use == Accumulate && first.address == second.address &&
           first.shape == second.shape;
  case Copy:
    return second.use == ReadScales ||
           (second.use == ReadA && first.address == second.address);
  case Refresh:
    return readsOperand;
  case Shift:
    return readsOperand || second.use == Refresh;
  case Free:
    break;
  }
  return false;
}

/// The further pairs of earlier manuals; a copy that replaces scales which no
/// MMA has read; and freeing under a load whose result is never used.
static bool isPipelinedInPractice(TensorUse first, TensorUse second) {
  if (first == Load)
    return second == Free;
  if (first == Copy)
    return second == ReadA || second == Accumulate || second == Copy;
  return (first == Accumulate && second == Shift) ||
         (second == Accumulate && (first == Refresh || first == Shift));
}

static bool isOneInstruction(const TensorAccess &a, const TensorAccess &b) {
  return a.site.warp == b.site.warp && a.site.lanes == b.site.lanes &&
         a.site.pc == b.site.pc && a.stream.time == b.stream.time;
}

static bool followsInPipeline(const TensorAccess &earlier,
                              const TensorAccess &later, const Clock &known) {
  const Warp &warp = *earlier.site.warp;
  bool strict = warp.device.options.strict;
  bool isSameWarp = &warp == later.site.warp;
  bool isIssuedLater =
      (isSameWarp && earlier.site.lanes == later.site.lanes) ||
      known.getLatest({warp.order.getBlock(), earlier.site.lanes}) >=
          earlier.issuedAt;
  if (strict)
    return isIssuedLater && isSameWarp && isPipelined(earlier, later);
  // Earlier manuals let MMAs and copies be pipelined across warps, and
  // CUTLASS's attention relies on the same for stores and loads.
  return isIssuedLater && (isPipelined(earlier, later) ||
                           isPipelinedInPractice(earlier.use, later.use));
}

/// Why `later` does not safely follow `earlier`; null if it does.
static const char *findProblem(const TensorAccess &earlier,
                               const TensorAccess &later,
                               TensorKnowledge known) {
  if (isOneInstruction(earlier, later))
    return earlier.use == later.use ? nullptr
                                    : "the accumulator overlaps an operand";
  if (followsInPipeline(earlier, later, known.now))
    return nullptr;

  const TensorStream &stream = earlier.stream;
  if (known.now.getLatest(stream.agent) < stream.time) {
    if (earlier.use == Load)
      return "the load may still be in flight: the second access does not "
             "follow its tcgen05.wait::ld";
    if (earlier.use == Store)
      return "the store may still be in flight: the second access does not "
             "follow its tcgen05.wait::st";
    return "the first access may still be in flight: the second does not "
           "follow a wait for its tcgen05.commit";
  }

  if (!later.site.warp->device.options.strict ||
      (isByWholeWarp(earlier.use) && earlier.site.warp == later.site.warp))
    return nullptr;
  if (stream.fence && known.now.getLatest(stream.fence) < stream.time)
    return "tcgen05.fence::before_thread_sync is missing after the first "
           "access";
  // Freeing is synchronous, so it cannot overtake the wait before it.
  if (later.use != Free && known.atFence.getLatest(stream.agent) < stream.time)
    return "tcgen05.fence::after_thread_sync is missing before the second "
           "access";
  return nullptr;
}

static std::string describe(const TensorAccess &access) {
  static constexpr std::array kActivities = {
      " loads it",     " reads it as A",     " reads it as scales",
      " stores to it", " accumulates in it", " copies to it",
      " copies to it", " shifts it",         " frees it"};
  return describe(access.site, kActivities[static_cast<size_t>(access.use)]);
}

TensorShadow::Columns TensorShadow::getColumns(TensorArea area) {
  return Columns().set() >> (kTensorColumns - area.columns) << area.column;
}

void TensorShadow::check(const TensorAccess &access, TensorKnowledge known,
                         TensorArea area) const {
  for (unsigned band : lanesOf(area.bands)) {
    Columns open = getColumns(area);
    Columns read;
    // Records are in order of issue. An access that follows a read follows the
    // write before it too.
    for (const Record &record : llvm::reverse(records[band])) {
      bool isWrite = record.access.isWrite();
      if (!isWrite && !access.isWrite())
        continue;
      Columns common = record.columns & (isWrite ? open & ~read : open);
      if (common.none())
        continue;
      if (!isWrite)
        read |= common;
      const char *problem = findProblem(record.access, access, known);
      if (!problem)
        continue;

      unsigned column = area.column;
      while (!common[column])
        ++column;
      return cta.cluster.device.fail(
          ErrorKind::Race, access.site.pc,
          "race on tensor memory of CTA " + describe(cta.id) + " at lane " +
              std::to_string(band * kBandLanes) + ", column " +
              std::to_string(column) + ": " + problem +
              describe(record.access) + describe(access));
    }
  }
}

void TensorShadow::record(const TensorAccess &access, TensorArea area) {
  Columns columns = getColumns(area);
  auto isSuperseded = [&](const TensorAccess &other) {
    return access.isWrite() ||
           (other.use == access.use && other.site.warp == access.site.warp &&
            other.site.lanes == access.site.lanes);
  };
  for (unsigned band : lanesOf(area.bands)) {
    std::vector<Record> &list = records[band];
    for (Record &other : list)
      if (isSuperseded(other.access))
        other.columns &= ~columns;
    std::erase_if(list, [](const Record &r) { return r.columns.none(); });
    if (access.use != Free)
      list.push_back({access, columns});
  }
}

} // namespace gpuc::emulator
