//===- ManifestWriter.cpp - From a manifest to JSON -----------------------===//

#include "HostOps.h"

#include "gpuc/Runtime/Manifest.h"

#include "llvm/Support/raw_ostream.h"

namespace gpuc::runtime {
namespace {

using llvm::json::OStream;

/// JSON holds only UTF-8, but a file name or a source comment may not.
std::string toText(llvm::StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}

/// Writes one value without line breaks, so that lists read as tables.
void onOneLine(OStream &json, llvm::function_ref<void(OStream &)> write) {
  json.rawValue([&](llvm::raw_ostream &os) {
    OStream line(os);
    write(line);
  });
}

template <typename Range>
void writeNumbers(OStream &json, llvm::StringRef key, const Range &numbers) {
  json.attributeBegin(key);
  onOneLine(json,
            [&](OStream &line) { line.value(llvm::json::Array(numbers)); });
  json.attributeEnd();
}

void writeFields(OStream &json, const ArgumentSpec &argument) {
  json.attribute("name", toText(argument.name));
  const auto *memref = std::get_if<MemRefSpec>(&argument.type);
  json.attribute("kind", memref ? "memref" : "scalar");
  if (!memref) {
    json.attribute("type", getName(std::get<ScalarType>(argument.type)));
    return;
  }
  json.attribute("type", getName(memref->element));
  writeNumbers(json, "shape", memref->shape);
  if (memref->strides)
    writeNumbers(json, "strides", *memref->strides);
  else
    json.attribute("strides", "contiguous");
  json.attribute("read", memref->read);
  json.attribute("written", memref->written);
  json.attribute("alignment", memref->alignment);
  json.attribute("may_alias", memref->mayAlias);
}

void writeFields(OStream &json, const HostValue &value) {
  json.attribute("op", getName(value.op));
  if (getOperandCount(value.op) != 0)
    writeNumbers(json, "operands", value.operands);
  if (value.op == HostOp::Constant)
    json.attribute("value", value.constant);
  if (hasArgument(value.op))
    json.attribute("argument", value.argument);
  if (hasDimension(value.op))
    json.attribute("dimension", value.dimension);
  if (hasBits(value.op))
    json.attribute("bits", value.bits);
  if (value.op == HostOp::Scratch)
    json.attribute("buffer", value.buffer);
}

void writeFields(OStream &json, const ScratchBuffer &buffer) {
  json.attribute("type", getName(buffer.element));
  writeNumbers(json, "extents", buffer.extents);
  json.attribute("zeroed", buffer.zeroed);
  json.attribute("location", toText(buffer.location));
}

void writeFields(OStream &json, const Check &check) {
  json.attribute("condition", check.condition);
  json.attribute("message", toText(check.message));
  json.attribute("location", toText(check.location));
}

void writeFields(OStream &json, const Requirement &requirement) {
  json.attribute("condition", requirement.condition);
  json.attribute("reason", toText(requirement.reason));
}

void writeFields(OStream &json, const Parameter &parameter) {
  if (const auto *value = std::get_if<ValueParameter>(&parameter)) {
    json.attribute("kind", "value");
    json.attribute("value", value->value);
    json.attribute("bytes", value->bytes);
    return;
  }
  const auto &map = std::get<TensorMapParameter>(parameter);
  json.attribute("kind", "tensor_map");
  json.attribute("type", getName(map.element));
  json.attribute("address", map.address);
  writeNumbers(json, "extents", map.extents);
  writeNumbers(json, "strides", map.strides);
  writeNumbers(json, "box", map.box);
  json.attribute("swizzle", map.swizzle);
  if (map.rounds)
    json.attribute("rounds", true);
}

template <typename T>
void writeRows(OStream &json, llvm::StringRef key, const std::vector<T> &rows) {
  json.attributeArray(key, [&] {
    for (const T &row : rows)
      onOneLine(json, [&](OStream &line) {
        line.object([&] { writeFields(line, row); });
      });
  });
}

void writeFields(OStream &json, const Variant &variant) {
  json.attribute("kernel", toText(variant.kernel));
  writeRows(json, "requirements", variant.requirements);
  writeNumbers(json, "grid", variant.grid);
  writeNumbers(json, "block", variant.block);
  writeNumbers(json, "cluster", variant.cluster);
  json.attribute("shared_bytes", variant.sharedBytes);
  if (variant.awaitsPriorGrid)
    json.attribute("awaits_prior_grid", true);
  writeRows(json, "parameters", variant.parameters);
}

void writeFields(OStream &json, const Launch &launch) {
  json.attributeArray("variants", [&] {
    for (const Variant &variant : launch.variants)
      json.object([&] { writeFields(json, variant); });
  });
}

void writeFields(OStream &json, const Function &function) {
  json.attribute("name", toText(function.name));
  writeRows(json, "arguments", function.arguments);
  writeRows(json, "values", function.values);
  writeRows(json, "checks", function.checks);
  if (!function.scratch.empty())
    writeRows(json, "scratch", function.scratch);
  json.attributeArray("launches", [&] {
    for (const Launch &launch : function.launches)
      json.object([&] { writeFields(json, launch); });
  });
}

} // namespace

std::string toJSON(const Manifest &manifest) {
  std::string text;
  llvm::raw_string_ostream os(text);
  OStream json(os, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("format", kManifestFormat);
    json.attribute("producer", toText(manifest.producer));
    json.attribute("target", toText(manifest.target));
    if (manifest.cubinSha256)
      json.attribute("cubin_sha256", *manifest.cubinSha256);
    json.attributeArray("functions", [&] {
      for (const Function &function : manifest.functions)
        json.object([&] { writeFields(json, function); });
    });
    json.attribute("report", manifest.report);
    json.attribute("source_name", toText(manifest.sourceName));
    json.attribute("source", toText(manifest.source));
    json.attribute("ptx", toText(manifest.ptx));
  });
  os << '\n';
  return text;
}

} // namespace gpuc::runtime
