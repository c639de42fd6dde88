//===- Halves.cpp - A reduction within threads, and across them -----------===//

#include "Halves.h"
#include "Rewriting.h"
#include "gpuc/Layout/Distribution.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

std::optional<Halves> tile::halve(ReduceOp reduce) {
  auto source = cast<RankedTensorType>(reduce.getSources().front().getType());
  if (!isInRegisters(source))
    return std::nullopt;
  const Layout &layout = *getLayout(source);
  Halves halves;
  SmallVector<int64_t> shape;
  for (auto [axis, extent] : llvm::enumerate(source.getShape())) {
    if (!llvm::is_contained(reduce.getDims(), static_cast<int64_t>(axis))) {
      shape.push_back(extent);
      continue;
    }
    SmallVector<std::tuple<int64_t, int64_t, Input>> digits;
    for (Input input : layout.inputs())
      for (const Mode &mode : layout.modes(input))
        if (mode.stride != 0 && mode.axis == axis)
          digits.emplace_back(mode.stride, mode.extent, input);
    llvm::sort(digits, std::greater<>());
    int64_t left = extent;
    for (auto [stride, count, input] : digits) {
      if (stride * count != left)
        return std::nullopt;
      left = stride;
      if (input == Input::Register)
        halves.registerDims.push_back(std::ssize(shape));
      else
        halves.threadDims.push_back(std::ssize(shape) -
                                    std::ssize(halves.registerDims));
      shape.push_back(count);
    }
  }
  std::optional<Layout> expanded = reshapeLayout(layout, shape);
  if (!expanded)
    return std::nullopt;

  auto getType = [&](const Layout &own) {
    return withLayout(source.clone(own.shape()), own);
  };
  Layout partial =
      dropAxes(*expanded, llvm::to_vector_of<unsigned>(halves.registerDims));
  halves.expanded = getType(*expanded);
  halves.partial = getType(partial);
  halves.total = getType(
      dropAxes(partial, llvm::to_vector_of<unsigned>(halves.threadDims)));
  // In any other layout, each factor would have to change threads.
  if (halves.total != reduce.getResultTypes().front())
    return std::nullopt;
  return halves;
}

Value tile::spread(ImplicitLocOpBuilder &b, Value total, const Halves &halves) {
  if (isSplat(total.getDefiningOp()))
    total = getSplatScalar(b, total);
  Type type =
      RankedTensorType(halves.partial).clone(getElementTypeOrSelf(total));
  if (!isTile(total.getType()))
    return tensor::SplatOp::create(b, type, total);
  return b.createOrFold<BroadcastOp>(type, total, halves.threadDims);
}

Value tile::reduceAlong(ImplicitLocOpBuilder &b, CombiningKind kind, Value tile,
                        ArrayRef<int64_t> dims) {
  if (dims.empty())
    return tile;
  Value result = ReduceOp::create(b, kind, tile, dims).getResult(0);
  result.setType(withLayout(result.getType(),
                            dropAxes(*getLayout(tile.getType()),
                                     llvm::to_vector_of<unsigned>(dims))));
  return result;
}

Value tile::skipExtraction(Value value) {
  auto extract = value.getDefiningOp<tensor::ExtractOp>();
  return extract && extract.getIndices().empty() ? extract.getTensor() : value;
}

std::optional<CombiningKind> tile::getExtremeKind(Operation *op) {
  using enum CombiningKind;
  return TypeSwitch<Operation *, std::optional<CombiningKind>>(op)
      .Case([](arith::MaxNumFOp) { return MaxNumF; })
      .Case([](arith::MinNumFOp) { return MinNumF; })
      .Case([](arith::MaximumFOp) { return MaximumF; })
      .Case([](arith::MinimumFOp) { return MinimumF; })
      .Case([](arith::MaxSIOp) { return MaxSI; })
      .Case([](arith::MinSIOp) { return MinSI; })
      .Case([](arith::MaxUIOp) { return MaxUI; })
      .Case([](arith::MinUIOp) { return MinUI; })
      .Default(std::nullopt);
}
