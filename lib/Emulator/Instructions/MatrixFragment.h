//===- MatrixFragment.h - Matrices in a warp's registers --------*- C++ -*-===//
//
// What `mma.sync` and `wmma` share. Matrices are indexed in row-major order,
// with B transposed, so that both multiplicands have K columns.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_MATRIXFRAGMENT_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_MATRIXFRAGMENT_H

#include "Instructions/Lanewise.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <vector>

namespace gpuc::emulator {

struct MatrixShape {
  unsigned m, n, k;

  bool operator==(const MatrixShape &) const = default;
};

/// Takes `.row` (true) or `.col` (false).
inline bool requireRowOrColumn(Decoder &d) {
  return d.requireOneOf<bool>({{"row", true}, {"col", false}});
}

/// Which element of a matrix each position in a warp's registers holds.
struct MatrixFragment {
  /// `locate(lane, element)` is an index into the matrix. A lane's elements are
  /// counted from the low bits of its first register.
  MatrixFragment(Type type, unsigned elementsPerLane,
                 llvm::function_ref<unsigned(unsigned, unsigned)> locate);

  /// The arrangement of nearly all forms: tiles of 8 rows, in column-major
  /// order, in each of which four lanes share a row and hold `run` neighbours
  /// each. With `copies` above 1, the whole sequence repeats.
  static MatrixFragment tiled(Type type, unsigned rows, unsigned columns,
                              unsigned run, unsigned copies = 1);
  static MatrixFragment multiplicand(Type type, unsigned rows, unsigned columns,
                                     unsigned copies = 1);
  static MatrixFragment accumulator(Type type, MatrixShape shape);

  void takeSources(Decoder &d);
  void takeDestinations(Decoder &d);

  unsigned getIndex(unsigned lane, unsigned element) const {
    return indices[element * kWarpSize + lane];
  }

  Type type;
  unsigned elementsPerRegister;
  unsigned numRegisters;
  std::vector<uint16_t> indices;
  Operands registers;
};

/// Rejects a type of sums that multiplicands of type `a` do not have.
void checkAccumulates(Decoder &d, Type a, Type sum);

/// The qualifiers that say how products are formed and summed.
struct ProductMode {
  /// Takes those that apply to multiplicands of type `a`.
  ProductMode(Decoder &d, Type a);

  Rounding rounding = Rounding::NearestEven;
  bool saturates = false;
  /// `.xor.popc`. For single bits, `.and.popc` is the ordinary product.
  bool countsDifferences = false;
};

/// Takes the operands of `D = A * B + C` for `batch` independent products,
/// whose matrices follow one another in the fragments' indices.
Action decodeMatrixProduct(Decoder &d, MatrixShape shape, ProductMode mode,
                           MatrixFragment result, MatrixFragment a,
                           MatrixFragment b, MatrixFragment c,
                           unsigned batch = 1);

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_MATRIXFRAGMENT_H
