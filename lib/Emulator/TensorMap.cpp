//===- TensorMap.cpp - The emulator's tensor maps -------------------------===//

#include "TensorMap.h"

#include "Report.h"

#include "llvm/Support/MathExtras.h"

namespace gpuc::emulator {
namespace {

struct TypeInfo {
  llvm::StringLiteral spelling;
  unsigned bits;
  bool isFloat;
};

constexpr TypeInfo kTypes[] = {
    {"u8", 8, false},       {"u16", 16, false},    {"u32", 32, false},
    {"s32", 32, false},     {"u64", 64, false},    {"s64", 64, false},
    {"f16", 16, true},      {"f32", 32, true},     {"f64", 64, true},
    {"bf16", 16, true},     {"f32.ftz", 32, true}, {"tf32", 32, true},
    {"tf32.ftz", 32, true}, {"b4x16", 4, false},   {"b4x16_p64", 4, false},
    {"b6x16_p32", 6, false}};

constexpr unsigned kInterleave32 = 2;
constexpr auto kWidestMode = static_cast<uint16_t>(Swizzle::Bytes128);

} // namespace

llvm::StringRef getSpelling(TensorType type) {
  return kTypes[static_cast<size_t>(type)].spelling;
}

unsigned getGlobalBits(TensorType type) {
  return kTypes[static_cast<size_t>(type)].bits;
}

unsigned getSharedBits(TensorType type) {
  return type >= TensorType::Padded4 ? 8 : getGlobalBits(type);
}

TensorMap TensorMap::fromBytes(const TensorMapBytes &bytes) {
  return std::bit_cast<TensorMap>(bytes);
}

TensorMapBytes TensorMap::toBytes() const {
  return std::bit_cast<TensorMapBytes>(*this);
}

Swizzle TensorMap::getSwizzle() const {
  return static_cast<Swizzle>(swizzleMode + swizzleAtomicity);
}

uint32_t TensorMap::getCount(unsigned dimension) const {
  if (dimension == 0 && interleave == 0)
    return box[0];
  return llvm::divideCeil(box[dimension], elementStrides[dimension]);
}

static std::string findProblemWithModes(const TensorMap &map) {
  if (map.rank == 0 || map.rank > TensorMap::kMaxRank)
    return "its rank must be 1 to 5";
  if (map.type >= std::size(kTypes))
    return "its element type is unknown";
  if (map.interleave > kInterleave32 || map.fillsWithNaN > 1)
    return "its interleave or fill mode is unknown";
  if (map.swizzleMode > kWidestMode ||
      map.swizzleAtomicity > (map.swizzleMode == kWidestMode ? 3 : 0))
    return "its swizzle mode is unknown";
  if (map.interleave != 0 && map.rank < 3)
    return "interleaving needs a rank of 3 or more";
  if (map.interleave == kInterleave32 && map.getSwizzle() != Swizzle::Bytes32)
    return "32-byte interleaving needs the 32-byte swizzle";
  if (map.fillsWithNaN != 0 && !kTypes[map.type].isFloat)
    return "only floating-point types can be filled with NaN";
  return "";
}

static std::string findProblemWithSubByteType(const TensorMap &map) {
  TensorType type = map.getType();
  if (type == TensorType::Packed4 && map.dimensions[0] % 2 != 0)
    return "packed 4-bit elements need an even inner dimension";
  if (type < TensorType::Padded4)
    return "";
  if (map.dimensions[0] % 128 != 0 || map.box[0] != 128)
    return "padded elements need an inner box of 128, which divides the inner "
           "dimension";
  if (type == TensorType::Padded6 && map.interleave != 0)
    return "6-bit elements cannot be interleaved";
  Swizzle swizzle = map.getSwizzle();
  if (swizzle != Swizzle::None && swizzle != Swizzle::Bytes128 &&
      swizzle != Swizzle::Bytes128Atom32 &&
      (swizzle != Swizzle::Bytes128Atom64 || type != TensorType::Padded6))
    return "padded elements do not allow this swizzle";
  return "";
}

std::string TensorMap::findProblem() const {
  if (std::string problem = findProblemWithModes(*this); !problem.empty())
    return problem;

  unsigned alignment =
      interleave == kInterleave32 || getType() >= TensorType::Padded4 ? 32 : 16;
  std::string multiple = "a multiple of " + std::to_string(alignment);
  if (address % alignment != 0)
    return "its address " + toHex(address) + " is not " + multiple;
  for (unsigned i = 0; i < rank; ++i) {
    auto at = [&](const char *what, uint64_t value) {
      return std::string("the ") + what + " of dimension " + std::to_string(i) +
             " (0 is innermost) is " + std::to_string(value) + ", not ";
    };
    if (dimensions[i] == 0 || dimensions[i] > uint64_t{1} << 32)
      return at("extent", dimensions[i]) + "1 to 2^32";
    if (i != 0 &&
        (strides[i - 1] % alignment != 0 || strides[i - 1] >> 40 != 0))
      return at("byte stride", strides[i - 1]) + multiple + " below 2^40";
    if (box[i] == 0 || box[i] > 256)
      return at("box", box[i]) + "1 to 256";
    if (elementStrides[i] == 0 || elementStrides[i] > 8)
      return at("element stride", elementStrides[i]) + "1 to 8";
  }

  unsigned rowBits = box[0] * getSharedBits(getType());
  std::string row = "a row of its box takes " + countOf(rowBits / 8, "byte");
  if (interleave == 0 && rowBits % 128 != 0)
    return row + ", not a multiple of 16";
  if (interleave == 0 && getSwizzle() != Swizzle::None &&
      rowBits / 8 > getSpan(getSwizzle()))
    return row + ", more than the swizzle's " +
           std::to_string(getSpan(getSwizzle()));
  return findProblemWithSubByteType(*this);
}

llvm::Expected<TensorMapBytes>
encodeTensorMap(const TensorMapArguments &arguments) {
  auto refuse = [](const std::string &problem) {
    return llvm::make_error<EmulatorError>(ErrorKind::InvalidLaunch,
                                           "illegal tensor map: " + problem);
  };
  size_t rank = arguments.globalDim.size();
  if (rank == 0 || rank > TensorMap::kMaxRank)
    return refuse("its rank must be 1 to 5");
  if (arguments.globalStrides.size() < rank - 1 ||
      arguments.boxDim.size() != rank ||
      arguments.elementStrides.size() != rank)
    return refuse("its box and strides do not match its rank");
  if (!arguments.globalAddress)
    return refuse("its address is null");
  if (arguments.l2Promotion > 3)
    return refuse("its L2 promotion is unknown");

  // Whatever saturates is far outside the legal range.
  auto narrow = [](uint32_t value) {
    return static_cast<uint16_t>(std::min<uint32_t>(value, UINT16_MAX));
  };
  TensorMap map{};
  map.address = reinterpret_cast<uintptr_t>(arguments.globalAddress);
  llvm::copy(arguments.globalDim, map.dimensions.begin());
  llvm::copy(arguments.globalStrides.take_front(rank - 1), map.strides.begin());
  llvm::transform(arguments.boxDim, map.box.begin(), narrow);
  llvm::transform(arguments.elementStrides, map.elementStrides.begin(), narrow);
  map.rank = rank;
  map.type = narrow(arguments.dataType);
  map.interleave = narrow(arguments.interleave);
  map.swizzleMode = std::min(narrow(arguments.swizzle), kWidestMode);
  map.swizzleAtomicity = narrow(arguments.swizzle) - map.swizzleMode;
  map.fillsWithNaN = narrow(arguments.oobFill);
  if (std::string problem = map.findProblem(); !problem.empty())
    return refuse(problem);
  return map.toBytes();
}

} // namespace gpuc::emulator
