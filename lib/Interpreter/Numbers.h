//===- Numbers.h - Elements as bits -----------------------------*- C++ -*-===//
//
// Every element is held as its bits, zero-extended to 64. Floating-point ops
// compute in `double`, which holds every value of every format. Its 53 bits are
// more than twice any other format's, so rounding twice gives the same sums,
// products, quotients and square roots as rounding once.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_INTERPRETER_NUMBERS_H
#define GPUC_LIB_INTERPRETER_NUMBERS_H

#include "mlir/IR/Types.h"
#include "llvm/ADT/APFloat.h"

namespace gpuc::interpreter {

using Bits = uint64_t;
using llvm::RoundingMode;

/// The elements of a scalar or tile type.
class Format {
public:
  explicit Format(mlir::Type scalarOrTile);

  bool isFloat() const { return semantics != nullptr; }
  unsigned getWidth() const { return width; }

  Bits wrap(uint64_t value) const {
    return value & llvm::maskTrailingOnes<uint64_t>(width);
  }
  int64_t toSigned(Bits bits) const { return llvm::SignExtend64(bits, width); }
  /// Clamps a whole number to the signed or unsigned range. NaN gives 0.
  Bits saturate(double whole, bool isUnsigned) const;

  double decode(Bits bits) const;
  /// Overflow is as in IEEE 754, with NaN for a missing infinity. A format with
  /// no NaN gives its largest value.
  Bits encode(double value,
              RoundingMode mode = RoundingMode::NearestTiesToEven) const;
  Bits encodeInteger(uint64_t value, bool isUnsigned,
                     RoundingMode mode = RoundingMode::NearestTiesToEven) const;
  /// `a * b + c`, rounded once.
  Bits fusedMultiplyAdd(double a, double b, double c) const;

  double getLargest() const { return largest; }
  double getSmallestNormal() const { return smallestNormal; }
  bool isSigned() const { return precision != 1; }
  bool holdsAllOf(const Format &other) const {
    return precision >= other.precision && largest >= other.largest;
  }

private:
  Bits encodeSlowly(double value, RoundingMode mode) const;

  unsigned width = 64;
  const llvm::fltSemantics *semantics = nullptr;
  /// The significand's bits, with the implicit one.
  unsigned precision = 0;
  int bias = 0;
  double largest = 0;
  double smallestNormal = 0;
};

/// Rounds to a whole number.
double roundToWhole(double value, RoundingMode mode);

} // namespace gpuc::interpreter

#endif // GPUC_LIB_INTERPRETER_NUMBERS_H
