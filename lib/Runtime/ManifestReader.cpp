//===- ManifestReader.cpp - From JSON to a manifest -----------------------===//

#include "HostOps.h"

#include "gpuc/Runtime/Encoding.h"
#include "gpuc/Runtime/Failure.h"
#include "gpuc/Runtime/Manifest.h"

#include <utility>

namespace gpuc::runtime {
namespace {

/// A place in the document. The first mistake is recorded with its path and
/// reading goes on with default values, so callers check only once.
class Node {
public:
  Node(const llvm::json::Value &root, std::string &mistake)
      : value(&root), mistake(mistake) {}

  bool isAbsent() const { return !value || value->getAsNull(); }
  bool is(llvm::StringRef text) const {
    return value && value->getAsString() == text;
  }

  void expected(const llvm::Twine &what) const {
    if (!mistake.empty())
      return;
    mistake = parent ? getPath() : "the document";
    mistake += value ? (" must be " + what).str() : " is missing";
  }

  Node operator[](llvm::StringRef key) const {
    const llvm::json::Object *object = value ? value->getAsObject() : nullptr;
    if (!object)
      expected("an object");
    return {object ? object->get(key) : nullptr, *this, key};
  }

  template <typename T>
  T integer() const {
    std::optional<int64_t> number =
        value ? value->getAsInteger() : std::nullopt;
    if (number && std::in_range<T>(*number))
      return static_cast<T>(*number);
    expected(std::is_signed_v<T> ? "an integer" : "an unsigned 32-bit integer");
    return 0;
  }

  /// For a flag that may be left out.
  bool isSet() const { return !isAbsent() && boolean(); }

  bool boolean() const {
    std::optional<bool> flag = value ? value->getAsBoolean() : std::nullopt;
    if (!flag)
      expected("true or false");
    return flag.value_or(false);
  }

  std::string string() const {
    std::optional<llvm::StringRef> text =
        value ? value->getAsString() : std::nullopt;
    if (!text)
      expected("a string");
    return text.value_or("").str();
  }

  std::string stringOrEmpty() const { return isAbsent() ? "" : string(); }

  template <typename T>
  std::vector<T> list(T (*read)(const Node &)) const {
    const llvm::json::Array *array = value ? value->getAsArray() : nullptr;
    std::vector<T> items;
    if (!array) {
      expected("a list");
      return items;
    }
    items.reserve(array->size());
    for (const llvm::json::Value &item : *array)
      items.push_back(read(Node(&item, *this, "")));
    return items;
  }

private:
  Node(const llvm::json::Value *value, const Node &parent, llvm::StringRef key)
      : value(value), parent(&parent), key(key), mistake(parent.mistake) {}

  std::string getPath() const {
    if (!parent)
      return "";
    std::string path = parent->getPath();
    if (key.empty())
      return path + "[" +
             std::to_string(value - parent->value->getAsArray()->data()) + "]";
    return (path + (path.empty() ? "" : ".") + key).str();
  }

  const llvm::json::Value *value;
  /// It outlives this node.
  const Node *parent = nullptr;
  /// Empty for an item of a list.
  llvm::StringRef key;
  std::string &mistake;
};

uint32_t readUnsigned(const Node &node) { return node.integer<uint32_t>(); }

StaticSize readSize(const Node &node) {
  return node.isAbsent() ? StaticSize() : node.integer<int64_t>();
}

std::array<uint32_t, 3> readTriple(const Node &node) {
  std::vector<uint32_t> items = node.list(readUnsigned);
  if (items.size() == 3)
    return {items[0], items[1], items[2]};
  node.expected("a list of three integers");
  return {};
}

ScalarType readType(const Node &node) {
  std::optional<ScalarType> type = parseScalarType(node.string());
  if (!type)
    node.expected("a known type, not '" + node.string() + "'");
  return type.value_or(ScalarType::I8);
}

ArgumentSpec readArgument(const Node &node) {
  std::string name = node["name"].string();
  ScalarType type = readType(node["type"]);
  if (node["kind"].is("scalar"))
    return {name, type};
  if (!node["kind"].is("memref"))
    node["kind"].expected("'scalar' or 'memref'");
  MemRefSpec memref{.element = type,
                    .shape = node["shape"].list(readSize),
                    .read = node["read"].boolean(),
                    .written = node["written"].boolean(),
                    .alignment = readUnsigned(node["alignment"]),
                    .mayAlias = node["may_alias"].boolean()};
  if (!node["strides"].is("contiguous"))
    memref.strides = node["strides"].list(readSize);
  return {name, std::move(memref)};
}

HostValue readValue(const Node &node) {
  std::string name = node["op"].string();
  const auto *known = llvm::find(kHostOpNames, name);
  if (known == kHostOpNames.end()) {
    node["op"].expected("a known operation, not '" + name + "'");
    return {};
  }
  HostValue value{.op = static_cast<HostOp>(known - kHostOpNames.begin())};
  if (getOperandCount(value.op) != 0)
    value.operands = node["operands"].list(readUnsigned);
  if (value.op == HostOp::Constant)
    value.constant = node["value"].integer<int64_t>();
  if (hasArgument(value.op))
    value.argument = readUnsigned(node["argument"]);
  if (hasDimension(value.op))
    value.dimension = readUnsigned(node["dimension"]);
  if (hasBits(value.op))
    value.bits = readUnsigned(node["bits"]);
  if (value.op == HostOp::Scratch)
    value.buffer = readUnsigned(node["buffer"]);
  return value;
}

ScratchBuffer readScratch(const Node &node) {
  return {readType(node["type"]), node["extents"].list(readUnsigned),
          node["zeroed"].boolean(), node["location"].string()};
}

Check readCheck(const Node &node) {
  return {readUnsigned(node["condition"]), node["message"].string(),
          node["location"].string()};
}

Requirement readRequirement(const Node &node) {
  return {readUnsigned(node["condition"]), node["reason"].string()};
}

Parameter readParameter(const Node &node) {
  if (node["kind"].is("value"))
    return ValueParameter{readUnsigned(node["value"]),
                          readUnsigned(node["bytes"])};
  if (!node["kind"].is("tensor_map"))
    node["kind"].expected("'value' or 'tensor_map'");
  return TensorMapParameter{.element = readType(node["type"]),
                            .address = readUnsigned(node["address"]),
                            .extents = node["extents"].list(readUnsigned),
                            .strides = node["strides"].list(readUnsigned),
                            .box = node["box"].list(readUnsigned),
                            .swizzle = readUnsigned(node["swizzle"]),
                            .rounds = node["rounds"].isSet()};
}

Variant readVariant(const Node &node) {
  return {.kernel = node["kernel"].string(),
          .requirements = node["requirements"].list(readRequirement),
          .grid = readTriple(node["grid"]),
          .block = readTriple(node["block"]),
          .cluster = readTriple(node["cluster"]),
          .sharedBytes = readUnsigned(node["shared_bytes"]),
          .parameters = node["parameters"].list(readParameter),
          .awaitsPriorGrid = node["awaits_prior_grid"].isSet()};
}

Launch readLaunch(const Node &node) {
  return {node["variants"].list(readVariant)};
}

Function readFunction(const Node &node) {
  return {.name = node["name"].string(),
          .arguments = node["arguments"].list(readArgument),
          .values = node["values"].list(readValue),
          .checks = node["checks"].list(readCheck),
          .launches = node["launches"].list(readLaunch),
          .scratch = node["scratch"].isAbsent()
                         ? std::vector<ScratchBuffer>()
                         : node["scratch"].list(readScratch)};
}

Manifest readManifest(const Node &node) {
  Manifest manifest{.producer = node["producer"].string(),
                    .target = node["target"].string(),
                    .ptx = node["ptx"].stringOrEmpty(),
                    .source = node["source"].stringOrEmpty(),
                    .sourceName = node["source_name"].stringOrEmpty(),
                    .functions = node["functions"].list(readFunction)};
  if (!node["cubin_sha256"].isAbsent())
    manifest.cubinSha256 = node["cubin_sha256"].string();
  return manifest;
}

/// LLVM's parser recurses without a limit.
bool isNestedTooDeeply(llvm::StringRef text) {
  constexpr int64_t kMaxDepth = 100;
  int64_t depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxDepth; ++i) {
    char c = text[i];
    if (c == '"')
      inString = !inString;
    else if (inString)
      i += c == '\\' ? 1 : 0;
    else if (c == '[' || c == '{')
      ++depth;
    else if (c == ']' || c == '}')
      --depth;
  }
  return depth > kMaxDepth;
}

} // namespace

llvm::Expected<Manifest> parseManifest(llvm::StringRef json) {
  std::string text = decodeText(json);
  if (isNestedTooDeeply(text))
    return fail("the manifest is damaged: it is nested too deeply");
  llvm::Expected<llvm::json::Value> document = llvm::json::parse(text);
  if (!document)
    return withContext("the manifest is damaged or truncated",
                       document.takeError());

  std::string mistake;
  Node root(*document, mistake);
  auto format = root["format"].integer<int64_t>();
  if (!mistake.empty())
    return fail("this is not a gpuc manifest: {0}", mistake);
  if (format != kManifestFormat)
    return fail("the manifest has format {0}, but this gpuc reads format {1}; "
                "{2}compile the source again",
                format, kManifestFormat,
                format > kManifestFormat ? "use a newer gpuc or " : "");

  Manifest manifest = readManifest(root);
  if (!mistake.empty())
    return fail("the manifest is damaged: {0}", mistake);
  manifest.report = std::move((*document->getAsObject())["report"]);
  if (llvm::Error error = verify(manifest))
    return withContext("the manifest is damaged", std::move(error));
  return manifest;
}

} // namespace gpuc::runtime
