//===- Descriptors.cpp - The descriptors of tcgen05 -----------------------===//

#include "Descriptors.h"

#include "Report.h"
#include "TensorMemory.h"

namespace gpuc::emulator {

unsigned InstructionDescriptor::Multiplicand::getElementBits() const {
  return type == Type::E2M3 || type == Type::E3M2 ? 6 : getBits(type);
}

static std::optional<Type> getInputType(MmaKind kind, unsigned code) {
  using Codes = std::array<std::optional<Type>, 8>;
  switch (kind) {
  case MmaKind::F16:
    return Codes{Type::F16, Type::BF16}[code];
  case MmaKind::TF32:
    return Codes{std::nullopt, std::nullopt, Type::TF32}[code];
  case MmaKind::I8:
    return Codes{Type::U8, Type::S8}[code];
  case MmaKind::F8F6F4:
  case MmaKind::MXF8F6F4:
    return Codes{Type::E4M3, Type::E5M2, std::nullopt,
                 Type::E2M3, Type::E3M2, Type::E2M1}[code];
  case MmaKind::MXF4:
  case MmaKind::MXF4NVF4:
    break;
  }
  return Codes{std::nullopt, Type::E2M1}[code];
}

static std::optional<Type> getResultType(const InstructionDescriptor &mma,
                                         MmaKind kind, unsigned code) {
  bool mayBeHalf = kind == MmaKind::F8F6F4 ||
                   (mma.a.type == Type::F16 && mma.b.type == Type::F16);
  if (code == 0 && mayBeHalf)
    return Type::F16;
  if (kind == MmaKind::I8)
    return code == 2 ? std::optional(Type::S32) : std::nullopt;
  return code == 1 ? std::optional(Type::F32) : std::nullopt;
}

static uint32_t getReservedBits(const MmaForm &form) {
  if (form.scalesPerRow != 0)
    return 0x8000'004b;
  // Only integers saturate, and only floats are negated.
  return 0x2080'0040 | (form.kind == MmaKind::I8 ? 0x6000 : 0x8);
}

/// These return what is wrong, or nothing.
static std::string checkShape(const InstructionDescriptor &mma,
                              const MmaForm &form) {
  bool isPair = form.groupSize == 2;
  bool mayHalveM = isPair || form.scalesPerRow == 0;
  unsigned rows = mma.m / form.groupSize;
  if (rows != kTensorLanes && (rows != kTensorLanes / 2 || !mayHalveM))
    return "M cannot be " + std::to_string(mma.m);

  constexpr unsigned kMaxN = 256;
  bool needsWholeChunks = mma.b.isTransposed && getBits(mma.b.type) <= 8;
  bool isCoarse = form.kind == MmaKind::I8 && (isPair || mma.n > 32);
  unsigned step = form.groupSize * (needsWholeChunks || isCoarse ? 16 : 8);
  if (mma.n == 0 || mma.n > kMaxN || mma.n % step != 0)
    return "N is " + std::to_string(mma.n) + ", not a multiple of " +
           std::to_string(step) + " up to 256";
  return {};
}

static std::string checkOperands(const InstructionDescriptor &mma,
                                 const MmaForm &form, bool strict) {
  if (mma.a.isTransposed && form.hasTensorA)
    return "an A in tensor memory cannot be transposed";
  for (const auto &operand : {mma.a, mma.b}) {
    // CUTLASS transposes padded types, which the manual does not list.
    bool isNarrow = operand.getElementBits() < 8;
    if (operand.isTransposed && (form.isDense4Bit() || (strict && isNarrow)))
      return "." + getSpelling(operand.type).str() + " cannot be transposed";
    if (form.scalesPerRow != 0 && operand.scaleByte % form.scalesPerRow != 0)
      return countOf(form.scalesPerRow, "scale") + " cannot begin at byte " +
             std::to_string(operand.scaleByte) + " of a cell";
  }
  if (mma.scale == Type::UE4M3 && form.scalesPerRow != 4)
    return ".ue4m3 scales need blocks of 16";
  return {};
}

std::optional<InstructionDescriptor>
InstructionDescriptor::decode(const TensorIssue &issue, const MmaForm &form,
                              uint32_t bits) {
  auto field = [&](unsigned first, unsigned width = 1) {
    return bits >> first & ((1U << width) - 1);
  };
  auto reject = [&](const llvm::Twine &problem) {
    issue.fail("illegal instruction descriptor " + toHex(bits) + ": " +
               problem);
    return std::nullopt;
  };
  Device &device = issue.site.warp->device;
  if (form.isDense4Bit() && field(31) != 0 &&
      llvm::StringRef(device.program.target).starts_with("sm_103")) {
    device.fail(ErrorKind::Unsupported, issue.site, "K = 96 is not emulated");
    return std::nullopt;
  }
  if (field(2) != 0)
    return reject("it says sparse, but the instruction is dense");
  if (uint32_t reserved = bits & getReservedBits(form))
    return reject("bit " + llvm::Twine(std::countr_zero(reserved)) +
                  " must be zero");

  std::optional<Type> a = getInputType(form.kind, field(7, 3));
  std::optional<Type> b = getInputType(form.kind, field(10, 3));
  if (!a || !b)
    return reject(llvm::Twine("the type of ") + (a ? "B" : "A") +
                  " does not belong to this kind");
  InstructionDescriptor mma{.m = field(24, 5) * 16,
                            .n = field(17, 6) * 8,
                            .a = {*a, field(13) != 0, field(15) != 0},
                            .b = {*b, field(14) != 0, field(16) != 0},
                            .saturates = field(3) != 0};
  if (form.scalesPerRow != 0) {
    mma.a.scaleByte = field(29, 2);
    mma.b.scaleByte = field(4, 2);
    mma.scale = field(23) != 0 ? Type::UE8M0 : Type::UE4M3;
  } else if (auto result = getResultType(mma, form.kind, field(4, 2))) {
    mma.result = *result;
  } else {
    return reject("the type of D does not suit those of A and B");
  }

  std::string problem = checkShape(mma, form);
  if (problem.empty())
    problem = checkOperands(mma, form, device.options.strict);
  if (!problem.empty())
    return reject(problem);
  return mma;
}

SharedMatrix readSharedDescriptor(const TensorIssue &issue,
                                  const Operand &operand, bool isMnMajor,
                                  unsigned elementBytes) {
  constexpr uint64_t kUsedBits = 0xe01f'ffff'3fff'3fff;
  constexpr std::array<std::optional<Swizzle>, 8> kSwizzles = {
      Swizzle::None,     Swizzle::Bytes128Atom32,
      Swizzle::Bytes128, {},
      Swizzle::Bytes64,  {},
      Swizzle::Bytes32,  {}};
  uint64_t bits = issue.read(operand, "a matrix descriptor");
  std::optional<Swizzle> swizzle = kSwizzles[bits >> 61];
  bool hasWideAtom = swizzle == Swizzle::Bytes128Atom32;
  bool needsWideAtom = isMnMajor && elementBytes == sizeof(float);
  Device &device = issue.site.warp->device;

  const char *problem = nullptr;
  ErrorKind kind = ErrorKind::Access;
  if ((bits >> 46 & 7) != 1) {
    problem = "bits 46-48 must hold 1";
  } else if (!swizzle) {
    problem = "there is no such swizzle";
  } else if ((bits & ~kUsedBits) != 0 && device.options.strict) {
    problem = "reserved bits are set";
  } else if ((bits >> 52 & 1) != 0) {
    kind = ErrorKind::Unsupported;
    problem = "the absolute leading address of sm_103a is not emulated";
  } else if (hasWideAtom && !isMnMajor) {
    kind = ErrorKind::Unsupported;
    problem = "the manual gives the 32-byte atom no K-major layout";
  } else if (hasWideAtom != needsWideAtom) {
    problem = "transposed .tf32, and nothing else, needs the swizzle with "
              "32-byte atoms";
  }
  if (problem && !issue.failed())
    device.fail(kind, issue.site,
                "illegal matrix descriptor " + toHex(bits) + ": " + problem);
  return SharedMatrix::fromDescriptor(bits, swizzle.value_or(Swizzle::None),
                                      isMnMajor, elementBytes);
}

} // namespace gpuc::emulator
