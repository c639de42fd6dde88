//===- Summary.cpp - The report as text -----------------------------------===//

#include "Report.h"
#include "Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

#include <map>
#include <set>

using namespace llvm;

namespace gpuc::explain {

static std::string orBlank(std::optional<int64_t> number) {
  return number ? grouped(*number) : "";
}

/// A heading, and below it lines if there are any.
static void printList(const Twine &heading, ArrayRef<std::string> lines,
                      raw_ostream &os) {
  os << '\n' << heading << '\n';
  for (const std::string &line : lines)
    os << "  " << line << '\n';
}

/// Conditions that differ only in their argument or dimension share a line.
static void printRequirements(StringRef heading, ArrayRef<std::string> reasons,
                              raw_ostream &os) {
  if (reasons.empty())
    return;
  MapVector<StringRef, SmallVector<StringRef>> arguments;
  for (StringRef reason : reasons) {
    auto [name, condition] = reason.split("' must ");
    if (!condition.empty() && name.consume_front("argument '"))
      arguments[condition].push_back(name);
    else
      arguments[reason];
  }

  // By the text before and after the number.
  using Frame = std::pair<std::string, StringRef>;
  MapVector<Frame, std::set<StringRef>, std::map<Frame, unsigned>> dimensions;
  for (const auto &[condition, names] : arguments) {
    std::string subject = names.empty() ? "" : join(names, ", ") + " must ";
    auto [before, rest] = condition.split(" dimension ");
    StringRef number = rest.take_while(isDigit);
    if (number.empty())
      dimensions[{subject + condition.str(), ""}];
    else
      dimensions[{subject + before.str(), rest.drop_front(number.size())}]
          .insert(number);
  }

  std::vector<std::string> lines;
  for (const auto &[frame, numbers] : dimensions) {
    std::string &line = lines.emplace_back(frame.first);
    if (!numbers.empty())
      line += (numbers.size() > 1 ? " dimensions " : " dimension ") +
              join(numbers, ", ");
    line += frame.second;
  }
  printList(heading, lines, os);
}

static void printRoles(const Kernel &kernel, raw_ostream &os) {
  os << '\n' << counted(kernel.threads, "thread") << " in a CTA";
  if (kernel.cluster > 1)
    os << ", " << kernel.cluster << " CTAs in a cluster";
  os << '\n';
  if (kernel.roles.empty())
    return;
  Table table("lrrl");
  table.add({"role", "warps", "register limit"});
  for (const Role &role : kernel.roles)
    table.add({role.name, orBlank(role.warps), orBlank(role.registers),
               role.remarks});
  table.print(os, 2);
}

/// Lists the rings of one memory. Returns their total size in its unit, unless
/// some of them overlap.
static std::optional<uint64_t> printRings(ArrayRef<Ring> rings,
                                          const char *unit, raw_ostream &os) {
  Table table("rrrl");
  table.add({unit, "depth", "slot", "ring for"});
  uint64_t total = 0;
  bool isShared = false;
  for (const Ring &ring : rings) {
    int64_t slot = ring.columns.value_or(ring.slotBytes);
    total = SaturatingAdd<uint64_t>(total, ring.depth * slot);
    table.add({grouped(ring.depth * slot), grouped(ring.depth), grouped(slot),
               ring.place.name, ring.place.code, ring.remarks});
    if (!ring.sharers.empty()) {
      isShared = true;
      table.add(
          {"", "", "", "", "takes turns with " + join(ring.sharers, ", ")});
    }
  }
  table.print(os, 2);
  if (!isShared)
    return total;
  os << "  Those that take turns share their memory, so the " << unit
     << " do not add up.\n";
  return std::nullopt;
}

static void printMemory(const Kernel &kernel, raw_ostream &os) {
  std::vector<Ring> shared, tensor;
  for (const Ring &ring : kernel.rings)
    (ring.columns ? tensor : shared).push_back(ring);
  os << "\nShared memory: "
     << (kernel.sharedBytes ? counted(kernel.sharedBytes, "byte") : "none")
     << '\n';
  if (!shared.empty())
    if (std::optional<uint64_t> total = printRings(shared, "bytes", os);
        total && std::cmp_less(*total, kernel.sharedBytes))
      os << "  Barriers and scratch take the other "
         << counted(kernel.sharedBytes - *total, "byte") << ".\n";
  if (!tensor.empty()) {
    os << "\nTensor memory\n";
    printRings(tensor, "columns", os);
  }
}

static void printAssembly(const Kernel &kernel, raw_ostream &os) {
  if (kernel.registers) {
    int64_t spilled = kernel.spillBytes.value_or(0);
    printList(
        formatv("ptxas: {0} a thread at entry, {1}, {2}",
                counted(*kernel.registers, "register"),
                spilled ? counted(spilled, "byte") + " spilled" : "no spills",
                counted(kernel.messages.size(), "message")),
        kernel.messages, os);
  }
  if (!kernel.feedback.empty())
    printList("Changed after what ptxas reported", kernel.feedback, os);
}

static void printFallbacks(const Kernel &kernel, raw_ostream &os) {
  std::vector<std::string> lines;
  for (const auto &[place, reason] : kernel.fallbacks) {
    lines.push_back(place.name + ": " + reason);
    if (!place.code.empty())
      lines.push_back("  " + place.code);
  }
  printList(lines.empty() ? "Fallbacks: none" : "Fallbacks", lines, os);
}

static void printSplits(const Kernel &kernel, raw_ostream &os) {
  if (kernel.splits.empty())
    return;
  os << "\nSplits over warpgroups\n";
  Table table("lrl");
  table.add({"split", "interval (modelled)"});
  for (const Split &split : kernel.splits) {
    std::string verdict = split.chosen ? "chosen" : "";
    if (!split.reason.empty())
      verdict += (split.chosen ? ": " : "") + split.reason;
    table.add({split.warpgroups, orBlank(split.interval), verdict});
  }
  table.print(os, 2);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

static std::string describeQuality(const Loop &loop) {
  if (loop.schedule == "optimal")
    return ", proved optimal";
  if (loop.schedule == "feasible")
    return ", not proved optimal within the solver's budget";
  if (loop.schedule == "fallback")
    return ", from the fallback scheduler, not proved optimal";
  return loop.schedule.empty() ? "" : ", " + loop.schedule;
}

static void printFigures(const Loop &loop, raw_ostream &os) {
  Table table("l");
  std::string cycles = counted(loop.interval, "cycle") + " (modelled)";
  bool usesTensorCores = loop.interval && loop.tensorCycles.value_or(0) > 0;
  if (loop.isPipelined()) {
    table.add({"interval", cycles + describeQuality(loop)});
    if (!loop.reason.empty())
      table.add({"because", loop.reason});
  } else {
    table.add({"not pipelined", loop.reason});
    if (usesTensorCores)
      table.add({"one iteration", cycles});
  }
  if (loop.lowerBound)
    table.add({"lower bound", counted(*loop.lowerBound, "cycle")});
  if (!loop.limit.empty())
    table.add({"limited by", loop.limit});
  if (usesTensorCores)
    table.add({"tensor cores", percent(*loop.tensorCycles, loop.interval) +
                                   " busy (modelled)"});
  if (loop.stages)
    table.add({"stages", grouped(*loop.stages)});
  if (loop.copies > 1)
    table.add(
        {"warpgroups", formatv("{0} take turns, {1} apart", loop.copies,
                               counted(loop.interval / loop.copies, "cycle"))});
  if (loop.registers)
    table.add({"registers",
               grouped(*loop.registers) +
                   (loop.registerBudget ? " of " + grouped(*loop.registerBudget)
                                        : "") +
                   " a thread for tiles (modelled)"});
  for (const Extra &extra : loop.extras)
    for (auto [i, line] : enumerate(extra.lines))
      table.add({i ? "" : extra.name, line});
  table.print(os, 2);
}

static void printNodes(const Loop &loop, raw_ostream &os) {
  Table table("rrl");
  table.add({"start", "stage", "role", "node", "from", "cycles on units"});
  for (const Node &node : loop.nodes) {
    SmallVector<std::string> uses;
    for (const Use &use : node.uses)
      uses.push_back(use.unit + " " + grouped(use.cycles));
    table.add({grouped(node.start), grouped(node.start / loop.interval),
               node.role, node.name, node.place.name, join(uses, ", ")});
  }
  os << '\n';
  table.print(os, 2);
}

/// For each unit, a strip of one interval that shows when it is busy.
static void printUnits(const Loop &loop, raw_ostream &os) {
  constexpr int64_t columns = 64;
  struct Load {
    int64_t cycles = 0;
    /// In cycles times `columns`, so that a column is `interval` wide.
    std::array<int64_t, columns> busy = {};
  };
  MapVector<StringRef, Load> units;
  int64_t width = loop.interval;
  for (const Node &node : loop.nodes) {
    for (const Use &use : node.uses) {
      Load &load = units[use.unit];
      load.cycles += use.cycles * node.copies;
      for (int64_t copy : seq(node.copies)) {
        int64_t from =
            (loop.getStart(node, copy) + use.offset) % width * columns;
        int64_t to = from + std::min(use.cycles, width) * columns;
        for (int64_t column = from / width; column * width < to; ++column)
          load.busy[column % columns] += std::min(to, (column + 1) * width) -
                                         std::max(from, column * width);
      }
    }
  }
  if (units.empty())
    return;
  Table table("lrl");
  table.add({"unit", "busy", "one interval (modelled)"});
  for (const auto &[unit, load] : units) {
    std::string strip;
    for (int64_t busy : load.busy)
      strip += ".+#"[(busy > 0) + (2 * busy > width)];
    table.add({unit.str(), percent(load.cycles, width), strip});
  }
  os << '\n';
  table.print(os, 2);
}

static void printLoop(const Loop &loop, raw_ostream &os) {
  os << "\nLoop at " << loop.place.quote() << '\n';
  printFigures(loop, os);
  if (!loop.isPipelined() || loop.nodes.empty())
    return;
  printNodes(loop, os);
  printUnits(loop, os);
}

static void printKernel(const Kernel &kernel, raw_ostream &os) {
  std::string title = formatv("{0}: launch {1} of @{2}", kernel.name,
                              kernel.launch, kernel.function);
  if (!kernel.variant.empty())
    title += ", " + kernel.variant + " variant";
  os << title << '\n'
     << std::string(std::min(widthOf(title), pageWidth), '=') << '\n';
  printRequirements("To run this variant", kernel.requirements, os);
  printRequirements("To run in clusters", kernel.clusterRequirements, os);
  printRoles(kernel, os);
  printMemory(kernel, os);
  printAssembly(kernel, os);
  printFallbacks(kernel, os);
  for (auto [name, lines] : kernel.extras) {
    if (!name.empty())
      name.front() = toUpper(name.front());
    if (lines.size() == 1)
      printList(name + ": " + lines.front(), {}, os);
    else
      printList(name, lines, os);
  }
  printSplits(kernel, os);
  if (!kernel.sameLoopsAs.empty())
    os << "\nLoops: as in " << kernel.sameLoopsAs << '\n';
  else
    for (const Loop &loop : kernel.loops)
      printLoop(loop, os);
}

void printSummary(ArrayRef<Kernel> kernels, raw_ostream &os) {
  if (kernels.empty())
    os << "No kernel is launched.\n";
  interleave(
      kernels, os, [&](const Kernel &kernel) { printKernel(kernel, os); },
      "\n\n");
}

} // namespace gpuc::explain
