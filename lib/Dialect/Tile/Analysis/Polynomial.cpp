//===- Polynomial.cpp - Which exponentials are polynomials ----------------===//

#include "gpuc/Dialect/Tile/Rewrites.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace gpuc;
using tile::Polynomial;

/// Holds the share and the degree.
static constexpr StringLiteral kPolynomialAttr = "gpuc.polynomial";

bool tile::isApproximatePower(Operation *op) {
  return isa<math::ExpOp, math::Exp2Op>(op) &&
         getElementTypeOrSelf(op->getResult(0)).isF32() &&
         bitEnumContainsAll(cast<arith::ArithFastMathInterface>(op)
                                .getFastMathFlagsAttr()
                                .getValue(),
                            arith::FastMathFlags::afn);
}

Polynomial Polynomial::get(Operation *power) {
  auto numbers = power->getAttrOfType<DenseI32ArrayAttr>(kPolynomialAttr);
  if (!numbers || numbers.size() != 2)
    return {};
  return {std::min<unsigned>(numbers[0], period),
          std::clamp<unsigned>(numbers[1], 3, 4)};
}

void Polynomial::attachTo(Operation *power) const {
  if (share == 0)
    power->removeAttr(kPolynomialAttr);
  else
    power->setAttr(kPolynomialAttr,
                   DenseI32ArrayAttr::get(power->getContext(),
                                          {static_cast<int32_t>(share),
                                           static_cast<int32_t>(degree)}));
}

static int64_t getColumn(const Layout &layout, int64_t reg) {
  Coordinates offsets = layout.contribution(Input::Register, reg);
  return offsets.empty() ? 0 : offsets.back();
}

SmallVector<int64_t> Polynomial::rankColumns(const Layout &layout) {
  SmallVector<int64_t> columns;
  for (int64_t reg : llvm::seq(layout.size(Input::Register)))
    columns.push_back(getColumn(layout, reg));
  llvm::sort(columns);
  columns.erase(llvm::unique(columns), columns.end());
  return columns;
}

SmallVector<int64_t> Polynomial::selectRegisters(const Layout &layout) const {
  SmallVector<int64_t> columns = rankColumns(layout), selected;
  for (int64_t reg : llvm::seq(layout.size(Input::Register))) {
    int64_t pair =
        (llvm::lower_bound(columns, getColumn(layout, reg)) - columns.begin()) /
        2;
    // They are spread evenly, so that both kinds of unit always have work.
    if ((pair + 1) * share / period != pair * share / period)
      selected.push_back(reg);
  }
  return selected;
}
