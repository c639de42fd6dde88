//===- Sums.cpp - MMAs, reductions and scans ------------------------------===//
//
// The language leaves the order of a sum open. Floating-point sums and products
// are therefore taken in `double` and rounded once, which favours no order.
//
//===----------------------------------------------------------------------===//

#include "Execution.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::interpreter;
using tile::CombiningKind;

template <typename T>
static void multiplyAdd(tile::MmaOp op, ArrayRef<T> a, ArrayRef<T> b,
                        MutableArrayRef<T> sums) {
  ArrayRef<int64_t> shape = op.getType().getShape().take_back(2);
  size_t m = shape[0], n = shape[1], k = op.getA().getType().getShape().back();
  // `row` runs over all batches.
  for (size_t row = 0; row < sums.size() / n; ++row) {
    T *sum = &sums[row * n];
    for (size_t p = 0; p < k; ++p) {
      T left = a[row * k + p];
      const T *right = &b[(row / m * k + p) * n];
      for (size_t column = 0; column < n; ++column)
        sum[column] += left * right[column];
    }
  }
}

/// Multiplies each element of an operand by the scale of its block. Neighbours
/// along K lie `stride` apart, in the operand as in its scales.
static void applyScales(MutableArrayRef<double> elements,
                        ArrayRef<double> scales, size_t stride) {
  size_t block = elements.size() / scales.size();
  for (auto [index, element] : llvm::enumerate(elements))
    element *=
        std::fabs(scales[index / stride / block * stride + index % stride]);
}

LogicalResult Execution::run(tile::MmaOp op) {
  Format format(op.getType());
  Elements result;
  if (format.isFloat()) {
    auto read = [&](Value value) {
      Format from(value.getType());
      return llvm::map_to_vector(getElements(value),
                                 [&](Bits bits) { return from.decode(bits); });
    };
    auto a = read(op.getA()), b = read(op.getB()), sums = read(op.getAcc());
    if (Value scales = op.getAScales())
      applyScales(a, read(scales), 1);
    if (Value scales = op.getBScales())
      applyScales(b, read(scales), op.getType().getShape().back());
    multiplyAdd<double>(op, a, b, sums);
    for (double sum : sums)
      result.push_back(format.encode(sum));
  } else {
    auto read = [&](Value value, bool isUnsigned) {
      Format from(value.getType());
      return llvm::map_to_vector(getElements(value), [&](Bits bits) -> Bits {
        return isUnsigned ? bits : from.toSigned(bits);
      });
    };
    result = getElements(op.getAcc());
    multiplyAdd<Bits>(op, read(op.getA(), op.getAUnsigned()),
                      read(op.getB(), op.getBUnsigned()), result);
    for (Bits &sum : result)
      sum = format.wrap(sum);
  }
  return set(op.getResult(), std::move(result));
}

using Emit = function_ref<void(unsigned, size_t, Bits)>;

static void scanByKind(CombiningKind kind, const Format &format,
                       const Elements &source, ArrayRef<int64_t> positions,
                       Emit emit) {
  bool isWide = format.isFloat() &&
                (kind == CombiningKind::Add || kind == CombiningKind::Mul);
  ElementFunction combine = getCombiner(kind, format);
  Bits running = source[positions.front()];
  double wide = isWide ? format.decode(running) : 0;
  emit(0, 0, running);
  for (size_t step = 1; step < positions.size(); ++step) {
    Bits next = source[positions[step]];
    if (isWide)
      wide = kind == CombiningKind::Add ? wide + format.decode(next)
                                        : wide * format.decode(next);
    running = isWide ? format.encode(wide) : combine(running, next, 0);
    emit(0, step, running);
  }
}

LogicalResult Execution::scan(Operation *op, std::optional<CombiningKind> kind,
                              ArrayRef<int64_t> positions, Emit emit) {
  Data sources = get(op->getOperands());
  if (kind) {
    scanByKind(*kind, Format(op->getOperand(0).getType()),
               *sources.front().elements, positions, emit);
    return success();
  }
  FailureOr<Data> running = Data();
  for (auto [step, position] : llvm::enumerate(positions)) {
    for (const Datum &source : sources)
      running->emplace_back(Elements{(*source.elements)[position]});
    if (step != 0)
      running = runRegion(op->getRegion(0), std::move(*running));
    if (failed(running))
      return failure();
    for (auto [number, datum] : llvm::enumerate(*running))
      emit(number, step, datum.elements->front());
  }
  return success();
}

/// The position at which each line along `dims` starts, and the offsets of a
/// line's elements from there.
static std::pair<SmallVector<int64_t>, SmallVector<int64_t>>
getLines(Type type, ArrayRef<int64_t> dims) {
  ArrayRef<int64_t> shape = tile::getShape(type);
  Point across(shape), along(shape.size(), 1);
  for (int64_t dim : dims)
    std::swap(across[dim], along[dim]);
  SmallVector<int64_t> strides = computeStrides(shape);
  return {getPositions(across, strides), getPositions(along, strides)};
}

static SmallVector<int64_t> shift(ArrayRef<int64_t> offsets, int64_t start) {
  return llvm::map_to_vector(offsets,
                             [&](int64_t offset) { return start + offset; });
}

static Data toData(MutableArrayRef<Elements> results) {
  return {std::make_move_iterator(results.begin()),
          std::make_move_iterator(results.end())};
}

LogicalResult Execution::run(tile::ReduceOp op) {
  auto [starts, offsets] = getLines(op.getOperand(0).getType(), op.getDims());
  SmallVector<Elements> results(op.getNumResults(), Elements(starts.size()));
  for (auto [line, start] : llvm::enumerate(starts))
    if (failed(scan(op, op.getKind(), shift(offsets, start),
                    [&](unsigned number, size_t /*step*/, Bits bits) {
                      results[number][line] = bits;
                    })))
      return failure();
  return set(op.getResults(), toData(results));
}

LogicalResult Execution::run(tile::ScanOp op) {
  Type type = op.getOperand(0).getType();
  auto [starts, offsets] = getLines(type, op.getDimAttr().getInt());
  if (op.getReverse())
    std::ranges::reverse(offsets);
  SmallVector<Elements> results(op.getNumResults(),
                                Elements(countElements(type)));
  for (int64_t start : starts) {
    SmallVector<int64_t> positions = shift(offsets, start);
    if (failed(scan(op, op.getKind(), positions,
                    [&](unsigned number, size_t step, Bits bits) {
                      results[number][positions[step]] = bits;
                    })))
      return failure();
  }
  return set(op.getResults(), toData(results));
}
