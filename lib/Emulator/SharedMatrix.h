//===- SharedMatrix.h - An MMA operand in shared memory ---------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_SHAREDMATRIX_H
#define GPUC_LIB_EMULATOR_SHAREDMATRIX_H

#include "Memory.h"
#include "Swizzle.h"
#include "Type.h"

namespace gpuc::emulator {

/// One MMA consumes this many bytes of K from each row of an operand.
inline constexpr unsigned kMmaRowBytes = 32;

/// A row of A, or a column of B, with K contiguous.
struct OperandRow {
  std::array<uint8_t, kMmaRowBytes> bytes;
  bool hasGarbage = false;
};

/// What a matrix descriptor says, together with the instruction's part.
struct SharedMatrix {
  /// Takes the fields that wgmma and tcgen05 encode alike.
  static SharedMatrix fromDescriptor(uint64_t descriptor, Swizzle swizzle,
                                     bool isMnMajor, unsigned elementBytes);

  /// The shared address of byte `byte` of K in row `row`.
  uint32_t getAddress(unsigned row, unsigned byte) const;
  /// The 16 bytes from there on, checked as a read. Reports, and returns no
  /// place, if they are outside the CTA's shared memory.
  Place readChunk(const Accessor &reader, Cta &cta, unsigned row,
                  unsigned byte) const;
  /// Reads rows from `firstRow` on out of the CTA's shared memory. Reports, and
  /// returns false, if they are not all inside it.
  bool read(const Accessor &reader, Cta &cta, unsigned firstRow,
            llvm::MutableArrayRef<OperandRow> rows) const;
  /// "K,128B"
  std::string describeModes() const;

  uint32_t start = 0;
  uint32_t leadingOffset = 0;
  uint32_t strideOffset = 0;
  uint32_t baseOffset = 0;
  Swizzle swizzle = Swizzle::None;
  bool isMnMajor = false;
  unsigned elementBytes = 1;
};

/// Decodes the 32, 16 or 8 elements of a row of an 8-bit, 16-bit or TF32 type,
/// and returns how many there are. Floats hold all of them exactly.
unsigned decodeRow(const OperandRow &row, Type type, float *values);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_SHAREDMATRIX_H
