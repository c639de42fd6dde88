//===- Descriptors.h - The descriptors of tcgen05 ---------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_BLACKWELL_DESCRIPTORS_H
#define GPUC_LIB_EMULATOR_BLACKWELL_DESCRIPTORS_H

#include "SharedMatrix.h"

namespace gpuc::emulator {

class TensorIssue;

enum class MmaKind : uint8_t {
  F16,
  TF32,
  F8F6F4,
  I8,
  // The rest are block-scaled.
  MXF8F6F4,
  MXF4,
  MXF4NVF4,
};

/// What the text of a `tcgen05.mma` says.
struct MmaForm {
  /// Whether two elements share a byte. Other kinds give each at least one.
  bool isDense4Bit() const { return kind >= MmaKind::MXF4; }

  MmaKind kind = MmaKind::F16;
  unsigned groupSize = 1;
  /// How many scales each row of a multiplicand has; 0 if it has none.
  unsigned scalesPerRow = 0;
  bool hasTensorA = false;
};

struct InstructionDescriptor {
  /// Reports, and returns nothing, unless the bits are valid for the form.
  static std::optional<InstructionDescriptor>
  decode(const TensorIssue &issue, const MmaForm &form, uint32_t bits);

  struct Multiplicand {
    /// Without padding.
    unsigned getElementBits() const;

    Type type = Type::F16;
    bool isNegated = false;
    /// MN-major.
    bool isTransposed = false;
    /// The byte of a cell at which its scales begin.
    unsigned scaleByte = 0;
  };

  /// Of the whole group's product.
  unsigned m = 0;
  unsigned n = 0;
  Multiplicand a;
  Multiplicand b;
  Type result = Type::F32;
  Type scale = Type::UE8M0;
  bool saturates = false;
};

/// Reads a shared memory descriptor, and reports it if it is not valid.
SharedMatrix readSharedDescriptor(const TensorIssue &issue,
                                  const Operand &operand,
                                  bool isMnMajor = false,
                                  unsigned elementBytes = 1);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_BLACKWELL_DESCRIPTORS_H
