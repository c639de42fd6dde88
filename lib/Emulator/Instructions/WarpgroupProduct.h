//===- WarpgroupProduct.h - The arithmetic of wgmma -------------*- C++ -*-===//

#ifndef GPUC_LIB_EMULATOR_INSTRUCTIONS_WARPGROUPPRODUCT_H
#define GPUC_LIB_EMULATOR_INSTRUCTIONS_WARPGROUPPRODUCT_H

#include "Context.h"
#include "SharedMatrix.h"

namespace gpuc::emulator {

/// Fill `b` and call `expandB`; then, for each warp, fill `a` and `accumulate`.
class WarpgroupProduct {
public:
  /// The rows of one warp.
  static constexpr unsigned kRows = 16;
  static constexpr unsigned kMaxColumns = 256;
  static constexpr unsigned kMaxDepth = kMmaRowBytes;

  struct Form {
    unsigned columns = 8;
    Type typeD = Type::F32;
    Type typeA = Type::F16;
    Type typeB = Type::F16;
    bool saturates = false;
    bool negates = false;
  };

  /// Lane 4g + q holds rows g and g + 8, and columns 2q and 2q + 1 of each
  /// eight. So for one k, A varies with g alone and B with q alone, and the
  /// product is computed in the registers' own layout.
  struct Factors {
    using Pairs = std::array<std::array<float, 4>, kMaxDepth>;

    unsigned depth = 0;
    /// [k][row / 8][lane]
    alignas(32) std::array<std::array<Lanes<float>, 2>, kMaxDepth> a;
    /// [column / 8][column % 2][k][q]
    std::array<std::array<Pairs, 2>, kMaxColumns / 8> b;
  };

  /// The four accumulator elements of each lane in eight columns:
  /// [2 * (row / 8) + column % 2][lane]
  using Tile = std::array<Lanes<float>, 4>;

  explicit WarpgroupProduct(const Form &form) : form(form) {}

  void expandB();
  /// Adds the product to the registers `d`, or replaces them outside `keeps`.
  void accumulate(Context &c, llvm::ArrayRef<Operand> d, LaneMask keeps);

  std::array<OperandRow, kRows> a;
  std::array<OperandRow, kMaxColumns> b;

private:
  void expandA();
  void countCommonBits(unsigned tile, Tile &sums) const;
  void addTile(Context &c, llvm::ArrayRef<Operand> d, unsigned tile,
               const Tile &sums, LaneMask keeps) const;
  void trackGarbage(Context &c, llvm::ArrayRef<Operand> d,
                    LaneMask keeps) const;

  const Form &form;
  Factors factors;
};

} // namespace gpuc::emulator

#endif // GPUC_LIB_EMULATOR_INSTRUCTIONS_WARPGROUPPRODUCT_H
