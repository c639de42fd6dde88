//===- Report.cpp - The compiler's report, read from a manifest -----------===//

#include "Report.h"

#include "Text.h"
#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace llvm;

namespace gpuc::explain {

Source::Source(const runtime::Manifest &manifest) : name(manifest.sourceName) {
  StringRef(manifest.source).split(lines, '\n');
}

Place Source::find(StringRef location) const {
  Place place{.name =
                  location.empty() ? "an unknown line" : printable(location)};
  auto [file, line] = location.rsplit(':').first.rsplit(':');
  if (line.getAsInteger(10, place.line) || file != name)
    return place;
  place.name = formatv("line {0}", place.line);
  if (place.line >= 1 && place.line <= lines.size()) {
    StringRef code = lines[place.line - 1];
    for (StringRef tail : {" : ", " iter_args", " //"})
      code = code.split(tail).first;
    place.code = shorten(printable(code.trim().rtrim(" {")), 56);
  }
  return place;
}

//===----------------------------------------------------------------------===//
// Fields
//===----------------------------------------------------------------------===//

const json::Value &Fields::get(StringRef key) {
  static const json::Value absent = nullptr;
  seen.insert(key);
  const json::Value *value = object ? object->get(key) : nullptr;
  return value ? *value : absent;
}

std::optional<int64_t> Fields::number(StringRef key) {
  std::optional<int64_t> value = get(key).getAsInteger();
  return value && isUInt<31>(*value) ? value : std::nullopt;
}

std::string Fields::text(StringRef key) {
  return printable(get(key).getAsString().value_or(""));
}

std::vector<std::string> Fields::texts(StringRef key) {
  std::vector<std::string> result;
  if (const json::Array *array = get(key).getAsArray())
    for (const json::Value &item : *array)
      result.push_back(describe(item));
  else if (!get(key).getAsNull())
    result.push_back(describe(get(key)));
  return result;
}

std::vector<Fields> Fields::objects(StringRef key) {
  std::vector<Fields> result;
  if (const json::Array *array = get(key).getAsArray())
    for (const json::Value &item : *array)
      if (item.getAsObject())
        result.emplace_back(item, source);
  return result;
}

Place Fields::place() {
  return source.find(get("location").getAsString().value_or(""));
}

std::vector<std::string> Fields::places(StringRef key) {
  std::vector<std::string> names;
  if (const json::Array *array = get(key).getAsArray())
    for (const json::Value &item : *array)
      names.push_back(source.find(item.getAsString().value_or("")).name);
  return names;
}

std::vector<Extra> Fields::rest() {
  std::vector<Extra> extras;
  if (!object)
    return extras;
  SmallVector<StringRef> keys;
  for (const auto &field : *object)
    if (!seen.contains(field.first))
      keys.push_back(field.first);
  sort(keys);
  for (StringRef key : keys) {
    Extra extra{printable(key), texts(key)};
    replace(extra.name, '_', ' ');
    if (!extra.lines.empty())
      extras.push_back(std::move(extra));
  }
  return extras;
}

static std::string inOneLine(ArrayRef<Extra> extras) {
  SmallVector<std::string> parts;
  for (const Extra &extra : extras)
    parts.push_back(extra.name + " " + join(extra.lines, ", "));
  return join(parts, "; ");
}

std::string Fields::restAsText() { return inOneLine(rest()); }

std::string Fields::describe(const json::Value &value) const {
  if (std::optional<StringRef> text = value.getAsString()) {
    Place place = source.find(*text);
    return place.code.empty() ? printable(*text) : place.quote();
  }
  if (!value.getAsObject())
    return printable(formatv("{0}", value).str());
  Fields fields(value, source);
  if (!fields.get("location").getAsString())
    return fields.restAsText();
  // A sentence about a place needs no label.
  std::vector<Extra> others = fields.rest();
  bool isSentence = others.size() == 1 && others.front().lines.size() == 1 &&
                    StringRef(others.front().lines.front()).contains(' ');
  return fields.place().name + ": " +
         (isSentence ? others.front().lines.front() : inOneLine(others));
}

//===----------------------------------------------------------------------===//
// Selecting
//===----------------------------------------------------------------------===//

/// Adds the figures that follow from a loop's schedule.
static void complete(json::Object &loop) {
  int64_t interval = loop.getInteger("interval").value_or(0);
  if (interval <= 0)
    return;
  if (std::optional<int64_t> cycles = loop.getInteger("tensor_cycles"))
    loop["modelled_tensor_occupancy"] = static_cast<double>(*cycles) / interval;
  if (json::Array *nodes = loop.getArray("nodes"))
    for (json::Value &item : *nodes)
      if (json::Object *node = item.getAsObject())
        (*node)["stage"] = node->getInteger("start").value_or(0) / interval;
}

static void complete(json::Object &kernel, const runtime::Variant &variant) {
  auto volume = [](std::array<uint32_t, 3> extents) {
    return uint64_t{extents[0]} * extents[1] * extents[2];
  };
  json::Array reasons;
  for (const runtime::Requirement &requirement : variant.requirements)
    reasons.push_back(requirement.reason);
  kernel["name"] = variant.kernel;
  kernel["requires"] = std::move(reasons);
  kernel["threads"] = volume(variant.block);
  kernel["cluster_size"] = volume(variant.cluster);
  kernel["shared_bytes"] = variant.sharedBytes;
  if (json::Array *loops = kernel.getArray("loops"))
    for (json::Value &item : *loops)
      if (json::Object *loop = item.getAsObject())
        complete(*loop);
}

Expected<json::Array> selectKernels(const runtime::Manifest &manifest,
                                    StringRef entry) {
  const json::Object *report = manifest.report.getAsObject();
  const json::Array *listed = report ? report->getArray("kernels") : nullptr;
  if (!listed)
    return runtime::fail("the manifest holds no report");
  std::map<StringRef, json::Object> reports;
  for (const json::Value &item : *listed)
    if (const json::Object *kernel = item.getAsObject())
      reports[kernel->getString("name").value_or("")] = *kernel;

  json::Array kernels;
  SmallVector<std::string> names;
  bool isFound = entry.empty();
  for (const runtime::Function &function : manifest.functions) {
    names.push_back(printable(function.name));
    isFound |= function.name == entry;
    for (auto [number, launch] : enumerate(function.launches)) {
      for (const runtime::Variant &variant : launch.variants) {
        if (!entry.empty() && entry != function.name && entry != variant.kernel)
          continue;
        json::Object kernel = reports[variant.kernel];
        kernel["function"] = function.name;
        kernel["launch"] = number + 1;
        complete(kernel, variant);
        kernels.push_back(std::move(kernel));
      }
    }
  }
  if (!isFound && kernels.empty())
    return runtime::fail(
        "there is no function or kernel '{0}'; the functions are: {1}",
        printable(entry), names.empty() ? "none" : join(names, ", "));
  return kernels;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

/// A CTA has no more warpgroups than 8.
static int64_t readCopies(Fields &fields) {
  return std::clamp<int64_t>(fields.number("copies").value_or(1), 1, 8);
}

static Node readNode(Fields &fields) {
  Node node{.name = fields.text("name"),
            .role = fields.text("role"),
            .place = fields.place(),
            .copies = readCopies(fields),
            .start = fields.number("start").value_or(0),
            .issue = fields.number("issue").value_or(0)};
  for (Fields &use : fields.objects("uses"))
    node.uses.push_back({use.text("unit"), use.number("offset").value_or(0),
                         use.number("cycles").value_or(0)});
  return node;
}

static Loop readLoop(Fields &fields) {
  Loop loop{.place = fields.place(),
            .schedule = fields.text("schedule"),
            .limit = fields.text("limit"),
            .reason = fields.text("reason"),
            .interval = fields.number("interval").value_or(0),
            .copies = readCopies(fields),
            .lowerBound = fields.number("lower_bound"),
            .tensorCycles = fields.number("tensor_cycles"),
            .stages = fields.number("stages"),
            .registers = fields.number("registers"),
            .registerBudget = fields.number("register_budget")};
  std::multimap<int64_t, Node> byStart;
  for (Fields &node : fields.objects("nodes"))
    byStart.emplace(node.number("start").value_or(0), readNode(node));
  append_range(loop.nodes, make_second_range(byStart));
  // These follow from the others, or serve only the compiler's own choices.
  for (StringRef key :
       {"busiest_unit_cycles", "modelled_tensor_occupancy", "nesting", "short"})
    fields.get(key);
  loop.extras = fields.rest();
  return loop;
}

static Kernel readKernel(Fields &fields) {
  Kernel kernel{.name = fields.text("name"),
                .function = fields.text("function"),
                .variant = fields.text("variant"),
                .launch = fields.number("launch").value_or(1),
                .threads = fields.number("threads").value_or(0),
                .cluster = fields.number("cluster_size").value_or(1),
                .sharedBytes = fields.number("shared_bytes").value_or(0),
                .registers = fields.number("entry_registers"),
                .spillBytes = fields.number("spill_bytes"),
                .requirements = fields.texts("requires"),
                .messages = fields.texts("ptxas_messages"),
                .feedback = fields.texts("register_feedback")};
  for (Fields &role : fields.objects("roles"))
    kernel.roles.push_back({role.text("name"), role.number("warps"),
                            role.number("registers"), role.restAsText()});
  for (Fields &ring : fields.objects("rings")) {
    // The columns say as much.
    ring.get("memory");
    kernel.rings.push_back({ring.place(), ring.number("depth").value_or(0),
                            ring.number("slot_bytes").value_or(0),
                            ring.places("shares_memory_with"),
                            ring.number("columns"), ring.restAsText()});
  }
  for (Fields &split : fields.objects("splits"))
    kernel.splits.push_back(
        {split.text("warpgroups"), split.text("reason"),
         split.number("interval"),
         split.get("chosen").getAsBoolean().value_or(false)});
  for (Fields &fallback : fields.objects("fallbacks"))
    kernel.fallbacks.push_back({fallback.place(), fallback.text("reason")});
  for (Fields &loop : fields.objects("loops"))
    kernel.loops.push_back(readLoop(loop));
  kernel.extras = fields.rest();
  return kernel;
}

std::vector<Kernel> readKernels(const json::Array &kernels,
                                const Source &source) {
  std::vector<Kernel> result;
  const json::Value *previousLoops = nullptr;
  for (const json::Value &item : kernels) {
    Fields fields(item, source);
    Kernel kernel = readKernel(fields);
    const json::Value &loops = fields.get("loops");
    if (previousLoops && result.back().function == kernel.function &&
        result.back().launch == kernel.launch) {
      Kernel &before = result.back();
      // A kernel with two variants runs in clusters if it can, and else alone.
      if (before.name == kernel.name) {
        before.clusterRequirements =
            std::exchange(before.requirements, kernel.requirements);
        erase_if(before.clusterRequirements, [&](const std::string &reason) {
          return is_contained(kernel.requirements, reason);
        });
        continue;
      }
      if (*previousLoops == loops && !kernel.loops.empty())
        kernel.sameLoopsAs = before.name;
    }
    previousLoops = &loops;
    result.push_back(std::move(kernel));
  }
  return result;
}

} // namespace gpuc::explain
