//===- Fusion.cpp - What was fused, and what was not ----------------------===//

#include "Report.h"
#include "Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

#include <set>

using namespace llvm;

namespace gpuc::explain {

json::Object selectFusion(const runtime::Manifest &manifest, StringRef entry) {
  const json::Object *report = manifest.report.getAsObject();
  const json::Object *all = report ? report->getObject("fusion") : nullptr;
  json::Object selected;
  if (all)
    for (const auto &[function, groups] : *all)
      if (entry.empty() || entry == StringRef(function))
        selected[function] = groups;
  return selected;
}

static std::string describeBytes(const json::Value &value) {
  return counted(std::max<int64_t>(0, value.getAsInteger().value_or(0)),
                 "byte");
}

static void printWrapped(StringRef text, unsigned indent, raw_ostream &os) {
  for (unsigned margin = indent; !text.empty(); margin = indent + 2) {
    size_t room = pageWidth - margin;
    size_t end = text.size() <= room ? text.size() : text.rfind(' ', room + 1);
    if (end == StringRef::npos)
      end = std::min(text.find(' '), text.size());
    os.indent(margin) << text.take_front(end) << '\n';
    text = text.drop_front(end).ltrim();
  }
}

/// "2 ops, at lines 4, 9", or all their locations if they are not all lines.
static std::string describeOps(const std::vector<std::string> &places) {
  std::set<unsigned> lines;
  for (StringRef place : places) {
    unsigned line = 0;
    if (!place.consume_front("line ") || place.getAsInteger(10, line))
      return counted(places.size(), "op") + ", at " + join(places, ", ");
    lines.insert(line);
  }
  return formatv("{0}, at {1} {2}", counted(places.size(), "op"),
                 lines.size() == 1 ? "line" : "lines", interleaved(lines));
}

static std::string describeSaving(Fields &group) {
  return describeBytes(group.get("bytes_saved")) +
         (group.get("extents_guessed").getAsBoolean() == true
              ? ", with guesses for the dynamic extents."
              : ".");
}

/// Launches that were written by hand.
static void printLaunches(Fields &group, size_t number, raw_ostream &os) {
  std::vector<std::string> places = group.places("launches");
  printWrapped(formatv("Group {0}: the launch{1} at {2}", number,
                       places.size() == 1 ? "" : "es", join(places, ", "))
                   .str(),
               0, os);
  if (places.size() > 1)
    printWrapped("It saves " + describeSaving(group), 2, os);
  if (std::string reason = group.text("boundary"); !reason.empty())
    printWrapped("It is not joined to the group before: " + reason + ".", 2,
                 os);
}

static void printGroup(Fields &group, size_t number, const Source &source,
                       raw_ostream &os) {
  printWrapped(
      formatv("Group {0}: {1}", number, describeOps(group.places("ops"))).str(),
      0, os);
  printWrapped("It moves " + describeBytes(group.get("bytes_moved")) +
                   " and saves " + describeSaving(group),
               2, os);
  printWrapped("Tile sizes along its axes: " +
                   join(group.texts("tiles"), " and "),
               2, os);
  for (auto [key, text] :
       {std::pair("dependent_reductions",
                  "In one pass with the reductions that they use: "),
        std::pair("split_reductions", "Spread over several CTAs: ")})
    if (std::vector<std::string> places = group.places(key); !places.empty())
      printWrapped(text + describeOps(places), 2, os);
  for (Fields &boundary : group.objects("boundaries"))
    printWrapped(
        formatv("It reads the result of {0} ({1}) from memory: {2}.",
                source.find(boundary.get("op").getAsString().value_or("")).name,
                describeBytes(boundary.get("bytes")), boundary.text("reason"))
            .str(),
        2, os);
}

void printFusion(const runtime::Manifest &manifest, StringRef entry,
                 raw_ostream &os) {
  json::Value selected = selectFusion(manifest, entry);
  Source source(manifest);
  Fields functions(selected, source);
  for (const runtime::Function &function : manifest.functions) {
    std::vector<Fields> groups = functions.objects(function.name);
    if (groups.empty())
      continue;
    std::string title = "Fusion of @" + printable(function.name);
    os << title << '\n'
       << std::string(std::min(widthOf(title), pageWidth), '=') << '\n';
    for (auto [index, group] : enumerate(groups)) {
      if (group.get("launches").getAsArray())
        printLaunches(group, index + 1, os);
      else
        printGroup(group, index + 1, source, os);
      os << '\n';
    }
    os << '\n';
  }
}

} // namespace gpuc::explain
