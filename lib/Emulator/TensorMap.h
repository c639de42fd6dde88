//===- TensorMap.h - The emulator's tensor maps -----------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_TENSORMAP_H
#define GPUC_LIB_EMULATOR_TENSORMAP_H

#include "Swizzle.h"

#include "gpuc/Emulator/Emulator.h"

namespace gpuc::emulator {

/// Numbered as cuda.h numbers them.
enum class TensorType : uint8_t {
  U8,
  U16,
  U32,
  S32,
  U64,
  S64,
  F16,
  F32,
  F64,
  BF16,
  F32Ftz,
  TF32,
  TF32Ftz,
  /// Two to a byte everywhere.
  Packed4,
  /// Packed in global memory; in shared memory, 16 elements take 16 bytes.
  Padded4,
  Padded6,
};

llvm::StringRef getSpelling(TensorType type);
/// The bits of an element in global memory, and in shared memory.
unsigned getGlobalBits(TensorType type);
unsigned getSharedBits(TensorType type);

/// The contents of the 128 opaque bytes. A kernel may build them field by field
/// with `tensormap.replace`, so nothing here is trusted until it is checked.
struct TensorMap {
  static constexpr unsigned kMaxRank = 5;

  static TensorMap fromBytes(const TensorMapBytes &bytes);
  TensorMapBytes toBytes() const;

  /// Returns why the driver would not have encoded this map, or nothing. The
  /// methods below need a map without problems.
  std::string findProblem() const;

  TensorType getType() const { return static_cast<TensorType>(type); }
  Swizzle getSwizzle() const;
  /// How many elements a copy moves along the dimension.
  uint32_t getCount(unsigned dimension) const;

  uint64_t address;
  /// Dimension 0 is innermost.
  std::array<uint64_t, kMaxRank> dimensions;
  /// In bytes, from dimension 1.
  std::array<uint64_t, kMaxRank - 1> strides;
  std::array<uint16_t, kMaxRank> box;
  std::array<uint16_t, kMaxRank> elementStrides;
  uint16_t rank;
  uint16_t type;
  uint16_t interleave;
  /// 0 to 3 for none to 128 bytes, and the variant of the 128-byte mode.
  uint16_t swizzleMode;
  uint16_t swizzleAtomicity;
  uint16_t fillsWithNaN;
  std::array<uint8_t, 16> unused;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_TENSORMAP_H
