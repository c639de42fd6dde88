//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//

#include "Npy.h"

#include "gpuc/Runtime/Failure.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"

#include <cstring>

namespace gpuc::tool {
namespace {

using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using runtime::fail;
using runtime::ScalarType;

constexpr llvm::StringLiteral kMagic("\x93NUMPY");

struct NamedType {
  ScalarType type;
  llvm::StringLiteral descriptor;
};

constexpr auto kNamedTypes = std::to_array<NamedType>({
    {ScalarType::I1, "|b1"},
    {ScalarType::I8, "|i1"},
    {ScalarType::I16, "<i2"},
    {ScalarType::I32, "<i4"},
    {ScalarType::I64, "<i8"},
    {ScalarType::Index, "<i8"},
    {ScalarType::F16, "<f2"},
    {ScalarType::F32, "<f4"},
    {ScalarType::F64, "<f8"},
});

/// Empty for a type that NumPy lacks.
StringRef getDescriptor(ScalarType type) {
  for (const NamedType &named : kNamedTypes)
    if (named.type == type)
      return named.descriptor;
  return "";
}

/// Reads the Python dictionary that is a file's header.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : text(text) {}

  bool parse(NpyFile &file) {
    bool hasOrder = false;
    bool hasShape = false;
    auto parseEntry = [&] {
      StringRef key;
      if (!parseString(key) || !consume(":"))
        return false;
      if (key == "descr")
        return parseDescriptor(file.descriptor);
      if (key == "shape" && !std::exchange(hasShape, true))
        return parseList("(", ")", [&] { return parseExtent(file.shape); });
      hasOrder = true;
      return key == "fortran_order" &&
             ((file.fortranOrder = consume("True")) || consume("False"));
    };
    return parseList("{", "}", parseEntry) && hasOrder && hasShape &&
           !file.descriptor.empty() && text.trim().empty();
  }

  bool isStructured() const { return structured; }

private:
  bool consume(StringRef token) {
    text = text.ltrim();
    return text.consume_front(token);
  }

  bool parseList(StringRef open, StringRef close,
                 llvm::function_ref<bool()> parseItem) {
    if (!consume(open))
      return false;
    while (!consume(close)) {
      if (!parseItem())
        return false;
      if (!consume(","))
        return consume(close);
    }
    return true;
  }

  bool parseString(StringRef &value) {
    for (StringRef quote : {"'", "\""})
      if (consume(quote)) {
        std::tie(value, text) = text.split(quote);
        return true;
      }
    return false;
  }

  bool parseDescriptor(StringRef &value) {
    structured = consume("[");
    return !structured && parseString(value);
  }

  bool parseExtent(std::vector<int64_t> &shape) {
    text = text.ltrim();
    int64_t extent = 0;
    constexpr size_t kMaxRank = 64; // As in NumPy.
    if (text.consumeInteger(10, extent) || extent < 0 ||
        shape.size() == kMaxRank)
      return false;
    // Python 2 marked long integers.
    text.consume_front("L");
    shape.push_back(extent);
    return true;
  }

  StringRef text;
  bool structured = false;
};

Error decodeDescriptor(NpyFile &file) {
  StringRef text = file.descriptor;
  file.bigEndian = text.starts_with(">");
  text = text.ltrim("<>|=");
  file.kind = text.empty() ? '\0' : text.front();
  if (!StringRef("biufV").contains(file.kind) ||
      text.drop_front().getAsInteger(10, file.itemBytes) ||
      !llvm::is_contained({1U, 2U, 4U, 8U}, file.itemBytes) ||
      (file.kind == 'b' && file.itemBytes != 1))
    return fail("has dtype '{0}', but only booleans, integers and real floats "
                "of up to 64 bits can be read",
                file.descriptor);
  return Error::success();
}

/// Fails where the file's values have no one meaning as a `type`.
Error checkConversion(const NpyFile &file, ScalarType type) {
  bool isFloat = getFloatSemantics(type) != nullptr;
  bool isSameSize = file.itemBytes == getByteSize(type);
  bool couldBeBits = getDescriptor(type).empty() && isSameSize;
  if (file.kind == 'V' && !couldBeBits)
    return fail("holds raw {0}-byte items, which cannot be {1}", file.itemBytes,
                getName(type));
  if (file.kind == 'f' && !isFloat)
    return fail("holds floats, but must hold integers ({0})", getName(type));
  if (StringRef("iu").contains(file.kind) && couldBeBits)
    return fail("holds integers ('{0}'), which could be the values or the bits "
                "of {1}; save values with .astype('float32'), or bits with "
                ".view('V{2}')",
                file.descriptor, getName(type), file.itemBytes);
  return Error::success();
}

runtime::Argument decodeItem(char kind, ScalarType type, uint64_t bits) {
  if (kind == 'i')
    return llvm::SignExtend64(bits, getBitWidth(type));
  if (kind != 'f')
    return kind == 'b' ? uint64_t{bits != 0} : bits;
  return decodeFloat(bits, type);
}

} // namespace

Expected<NpyFile> NpyFile::parse(StringRef bytes) {
  if (bytes.starts_with("PK"))
    return fail("is an .npz archive; save each array with numpy.save");
  if (!bytes.consume_front(kMagic))
    return fail("is not an .npy file");
  if (bytes.size() < 6)
    return fail("is truncated in its header");
  unsigned version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3)
    return fail("has .npy version {0}, but only 1 to 3 are known", version);
  size_t length = version == 1
                      ? llvm::support::endian::read16le(bytes.data() + 2)
                      : llvm::support::endian::read32le(bytes.data() + 2);
  bytes = bytes.drop_front(version == 1 ? 4 : 6);
  if (bytes.size() < length)
    return fail("is truncated in its header");

  NpyFile file{.data = bytes.drop_front(length)};
  HeaderParser parser(bytes.take_front(length));
  if (!parser.parse(file))
    return parser.isStructured()
               ? fail("holds records; save one field as a plain array")
               : fail("has a damaged header");
  if (Error error = decodeDescriptor(file))
    return error;
  uint64_t size = file.itemBytes;
  for (int64_t extent : file.shape)
    size = llvm::SaturatingMultiply<uint64_t>(size, extent);
  if (file.data.size() != size)
    return fail("{0}: it has {1} bytes of data, but its header describes {2}",
                file.data.size() < size ? "is truncated"
                                        : "holds more than one array",
                file.data.size(), size);
  return file;
}

std::optional<ScalarType> NpyFile::getType() const {
  // Of ml_dtypes' types, only this one calls itself a float.
  if (kind == 'f' && itemBytes == 1)
    return ScalarType::F8E5M2;
  for (const NamedType &named : kNamedTypes)
    if (named.descriptor[1] == (kind == 'u' ? 'i' : kind) &&
        getByteSize(named.type) == itemBytes)
      return named.type;
  return std::nullopt;
}

Error NpyFile::copyTo(HostArray &array) const {
  ScalarType type = array.getElementType();
  if (Error error = checkConversion(*this, type))
    return error;
  ScalarType fileType = getType().value_or(type);
  bool keepsBits = fileType == type && kind != 'b';
  unsigned size = getByteSize(type);
  const char *item = data.data();
  std::string problem;
  array.forEachElement(fortranOrder, [&](char *element) {
    uint64_t bits = 0;
    std::memcpy(&bits, item, itemBytes);
    if (bigEndian)
      bits = llvm::byteswap(bits) >> (64 - 8 * itemBytes);
    if (!keepsBits)
      if (Error error =
              runtime::encodeScalar(decodeItem(kind, fileType, bits), type)
                  .moveInto(bits)) {
        problem = llvm::toString(std::move(error));
        return false;
      }
    std::memcpy(element, &bits, size);
    item += itemBytes;
    return true;
  });
  if (problem.empty())
    return Error::success();
  return fail("cannot be converted: its item {0} {1}",
              (item - data.data()) / itemBytes, problem);
}

void writeNpy(const HostArray &array, llvm::raw_ostream &os) {
  ScalarType type = array.getElementType();
  bool widens = getDescriptor(type).empty();
  std::string extents;
  for (int64_t extent : array.getShape())
    extents += std::to_string(extent) + ", ";
  std::string header =
      llvm::formatv("{{'descr': '{0}', 'fortran_order': False, 'shape': ({1})}",
                    getDescriptor(widens ? ScalarType::F32 : type), extents);
  // The data starts at a multiple of 64 bytes.
  constexpr size_t kPrefixBytes = kMagic.size() + 4;
  header.resize(
      llvm::alignTo(kPrefixBytes + header.size() + 1, 64) - kPrefixBytes, ' ');
  header.back() = '\n';
  llvm::support::endian::Writer writer(os, llvm::endianness::little);
  os << kMagic << '\1' << '\0';
  writer.write<uint16_t>(header.size());
  os << header;

  unsigned size = getByteSize(type);
  array.forEachElement(/*fortranOrder=*/false, [&](char *element) {
    uint64_t bits = 0;
    std::memcpy(&bits, element, size);
    if (widens)
      writer.write(static_cast<float>(decodeFloat(bits, type)));
    else
      os.write(element, size);
    return true;
  });
}

} // namespace gpuc::tool
