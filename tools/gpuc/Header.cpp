//===- Header.cpp - A module as a C header --------------------------------===//
//
// Names from the source are never whole identifiers in the header. A function's
// gets a prefix and an argument's a suffix, so none can be a keyword, a macro
// of the C library or a name that the header itself uses.
//
//===----------------------------------------------------------------------===//

#include "Header.h"

#include "gpuc/Runtime/Arguments.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace gpuc::runtime;
using llvm::formatv;
using llvm::raw_ostream;
using llvm::StringRef;

static std::string joinWords(StringRef name) {
  std::string text;
  while (!(name = name.drop_until(llvm::isAlnum)).empty()) {
    StringRef word = name.take_while(llvm::isAlnum);
    text += ((text.empty() ? "" : "_") + word).str();
    name = name.drop_front(word.size());
  }
  return text;
}

std::string gpuc::tool::makeIdentifier(StringRef name) {
  std::string text = joinWords(name);
  return !text.empty() && llvm::isAlpha(text.front()) ? text : "x" + text;
}

namespace {

/// Distinct identifiers. A name that is one already keeps its spelling.
template <typename Named>
std::vector<std::string> makeIdentifiers(const std::vector<Named> &items) {
  std::vector<std::string> identifiers(items.size());
  llvm::StringSet<> taken;
  for (auto [item, identifier] : llvm::zip_equal(items, identifiers))
    if (item.name == gpuc::tool::makeIdentifier(item.name) &&
        taken.insert(item.name).second)
      identifier = item.name;
  for (auto [item, identifier] : llvm::zip_equal(items, identifiers)) {
    if (!identifier.empty())
      continue;
    std::string stem = gpuc::tool::makeIdentifier(item.name);
    identifier = stem;
    for (unsigned number = 2; !taken.insert(identifier).second; ++number)
      identifier = stem + "_" + std::to_string(number);
  }
  return identifiers;
}

/// A string literal, which is also safe in a line comment.
std::string quote(StringRef text) {
  std::string literal = "\"";
  for (unsigned char c : text) {
    if (llvm::isPrint(c) && !StringRef("\"\\?").contains(c))
      literal += c;
    else
      literal += {'\\', char('0' + (c >> 6)), char('0' + (c >> 3 & 7)),
                  char('0' + (c & 7))};
  }
  return literal + '"';
}

/// Numbers, since C promises only short string literals.
void printBytes(raw_ostream &os, StringRef name, StringRef bytes) {
  constexpr size_t perLine = 32;
  os << "  static const unsigned char " << name << "[] = {";
  for (auto [index, byte] : llvm::enumerate(bytes.bytes()))
    os << (index % perLine == 0 ? "\n" : "") << unsigned(byte) << ',';
  os << "\n  };\n";
}

/// Empty if C has no such type.
std::string getCType(ScalarType type) {
  if (type == ScalarType::I1)
    return "bool";
  if (!getFloatSemantics(type))
    return formatv("int{0}_t", getBitWidth(type));
  if (type == ScalarType::F64)
    return "double";
  return type == ScalarType::F32 ? "float" : "";
}

/// The parameters that stand for a function's arguments, and the statements
/// that fill the array `arguments` from them.
class Signature {
public:
  explicit Signature(const Function &function) {
    for (auto [index, argument, stem] : llvm::enumerate(
             function.arguments, makeIdentifiers(function.arguments))) {
      std::string slot = formatv("  arguments[{0}].", index);
      parameters += "\n   ";
      comment += "//   " + quote(argument.name) + ": ";
      if (const auto *memref = std::get_if<MemRefSpec>(&argument.type))
        addArray(*memref, stem, slot);
      else
        addScalar(std::get<ScalarType>(argument.type), stem, slot);
    }
  }

  std::string comment, parameters, names, locals, statements;

private:
  std::string addParameter(StringRef type, const llvm::Twine &name) {
    parameters += (" " + type + name + ",").str();
    names += (name + ", ").str();
    return name.str();
  }

  void addScalar(ScalarType type, StringRef stem, StringRef slot) {
    std::string cType = getCType(type);
    std::string name =
        addParameter(cType.empty() ? "float " : cType + " ", stem + "Value");
    StringRef kind = getFloatSemantics(type) ? "float" : "signed";
    comment += (getName(type) + "\n").str();
    statements += formatv("{0}kind = GPUC_ARGUMENT_{1};\n{0}{2}Value = {3};\n",
                          slot, kind.upper(), kind, name);
  }

  /// Returns the name of the list. What the type leaves open is a parameter.
  std::string addSizes(llvm::ArrayRef<StaticSize> sizes,
                       const std::string &stem) {
    if (sizes.empty())
      return "NULL";
    std::vector<std::string> items;
    for (auto [index, size] : llvm::enumerate(sizes))
      items.push_back(
          size ? std::to_string(*size)
               : addParameter("int64_t ", stem + llvm::Twine(index)));
    locals += formatv("  const int64_t {0}s[] = {{{1}};\n", stem,
                      llvm::join(items, ", "));
    return stem + "s";
  }

  void addArray(const MemRefSpec &spec, const std::string &stem,
                StringRef slot) {
    std::string element = getCType(spec.element);
    std::string data =
        addParameter((spec.written ? "" : "const ") +
                         (element.empty() ? "void" : element) + " *",
                     stem + "Data");
    auto set = [&](StringRef field, const llvm::Twine &value) {
      statements += formatv("{0}array.{1} = {2};\n", slot, field, value);
    };
    comment += describe(spec) + "\n";
    statements += formatv("{0}kind = GPUC_ARGUMENT_ARRAY;\n", slot);
    set("data", "(void *)(uintptr_t)" + data);
    set("type", "GPUC_TYPE_" + getName(spec.element == ScalarType::Index
                                           ? ScalarType::I64
                                           : spec.element)
                                   .upper());
    set("rank", llvm::Twine(spec.shape.size()));
    set("shape", addSizes(spec.shape, stem + "Size"));
    set("strides",
        spec.strides ? addSizes(*spec.strides, stem + "Stride") : "NULL");
    set("device", "GPUC_DEVICE_FIND");
    set("readOnly", spec.written ? "false" : "true");
  }
};

constexpr const char *kPrologue =
    R"(// Generated by {0} for {1}. Link with libgpuc-runtime.

#ifndef {2}
#define {2}

#include <gpuc-c/Runtime.h>

// Needs no GPU. gpucModuleDestroy releases the module.
static inline GpucError *{3}_load(GpucModule **module);
)";

constexpr const char *kDeclarations = R"(
// Enqueues {2} and does not wait. The options may be null.
{3}static inline GpucError *{0}_launch_{1}(
    const GpucModule *module,{4}
    const GpucLaunchOptions *options);

// The workspace that this call needs, if the options give it one.
static inline GpucError *{0}_workspace_{1}(
    const GpucModule *module,{4}
    const GpucLaunchOptions *options, size_t *bytes);
)";

constexpr const char *kDefinitions = R"(
static inline GpucError *{0}_internal_{1}(
    const GpucModule *module,{4}
    const GpucLaunchOptions *options, size_t *bytes) {{
  const GpucString name = {{{2}, {3}};
{6}  const GpucFunction *function = NULL;
  GpucArgument arguments[{9}];
  GpucError *error = gpucModuleGetFunction(module, name, &function);
  if (error)
    return error;
{7}  return bytes ? gpucFunctionGetWorkspaceSize(function, {10}, {8}, options, bytes)
               : gpucFunctionLaunch(function, {10}, {8}, options);
}

static inline GpucError *{0}_launch_{1}(
    const GpucModule *module,{4}
    const GpucLaunchOptions *options) {{
  return {0}_internal_{1}(module, {5}options, NULL);
}

static inline GpucError *{0}_workspace_{1}(
    const GpucModule *module,{4}
    const GpucLaunchOptions *options, size_t *bytes) {{
  return {0}_internal_{1}(module, {5}options, bytes);
}
)";

constexpr const char *kEpilogue =
    R"(  const GpucString json = {(const char *)manifest, sizeof(manifest)};
  const GpucString code = {(const char *)cubin, sizeof(cubin)};
  return gpucModuleCreate(json, code, module);
}

#endif
)";

/// A launch needs neither the source nor the PTX, which its owner may not want
/// to ship.
std::string strip(Manifest manifest) {
  manifest.ptx = manifest.source = manifest.sourceName = "";
  manifest.report = nullptr;
  return toJSON(manifest);
}

} // namespace

std::string gpuc::tool::makeHeader(const Module &module, StringRef prefix) {
  const Manifest &manifest = module.getManifest();
  std::string json = strip(manifest), text, definitions;
  llvm::raw_string_ostream os(text);
  // Two modules with one prefix must clash, not hide each other.
  os << formatv(kPrologue, quote(manifest.producer), quote(manifest.target),
                formatv("GPUC_{0}_{1:X-}", prefix, llvm::xxh3_64bits(json)),
                prefix);
  for (auto [function, name] : llvm::zip_equal(
           manifest.functions, makeIdentifiers(manifest.functions))) {
    Signature signature(function);
    os << formatv(kDeclarations, prefix, name, quote(function.name),
                  signature.comment, signature.parameters);
    // C has no empty arrays.
    size_t count = function.arguments.size();
    definitions += formatv(
        kDefinitions, prefix, name, quote(function.name), function.name.size(),
        signature.parameters, signature.names, signature.locals,
        count ? signature.statements : "  (void)arguments;\n", count,
        std::max<size_t>(count, 1), count ? "arguments" : "NULL");
  }
  os << "\n// The rest is internal.\n"
     << definitions << "\nstatic inline GpucError *" << prefix
     << "_load(GpucModule **module) {\n";
  printBytes(os, "manifest", json);
  printBytes(os, "cubin", module.getCubin());
  os << kEpilogue;
  return text;
}
