//===- IntegerFloats.h - Small integers as floats ---------------*- C++ -*-===//

#ifndef GPUC_LIB_COMPILER_INTEGERFLOATS_H
#define GPUC_LIB_COMPILER_INTEGERFLOATS_H

namespace llvm {
class Function;
} // namespace llvm

namespace gpuc {

/// Converts small integers to floats by putting their bits into the fraction of
/// a power of two, and subtracting that. It is exact, and far faster than the
/// conversion. Two 16-bit floats take one logical operation and one difference,
/// which also covers a zero point. Must run once constants are folded, and
/// before the optimiser rewrites the unpacking.
void convertSmallIntegers(llvm::Function &function);

} // namespace gpuc

#endif // GPUC_LIB_COMPILER_INTEGERFLOATS_H
