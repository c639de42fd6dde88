//===- Product.cpp - Matrix products of tiles in registers ----------------===//

#include "Collectives.h"
#include "Conversions.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

/// Converts to a type that is at least as wide.
static Value extend(Emitter &b, Value value, Type type, bool isUnsigned) {
  if (value.getType() == type)
    return value;
  if (isa<FloatType>(type))
    return arith::ExtFOp::create(b, type, value);
  return resizeInteger(b, value, type.getIntOrFloatBitWidth(), !isUnsigned);
}

static Value multiplyAdd(Emitter &b, Value x, Value y, Value sum) {
  if (!isa<FloatType>(sum.getType()))
    return b.add(sum, arith::MulIOp::create(b, x, y));
  constexpr arith::FastMathFlags contract = arith::FastMathFlags::contract;
  return arith::AddFOp::create(b, sum, arith::MulFOp::create(b, x, y, contract),
                               contract);
}

/// The NVVM dialect's op lacks the `f64` shapes of sm_90.
static std::string getWarpMmaIntrinsic(tile::MmaOp op, int64_t k) {
  Type element = op.getA().getType().getElementType();
  std::string types = "f32.f32";
  if (element.isInteger()) {
    types = op.getAUnsigned() ? "u8" : "s8";
    if (op.getAUnsigned() != op.getBUnsigned())
      types += op.getBUnsigned() ? ".u8" : ".s8";
  } else if (!element.isF16()) {
    types = llvm::formatv("{0}", element);
  }
  return llvm::formatv("llvm.nvvm.mma.m16n8k{0}.row.col.{1}", k, types);
}

namespace {

/// An operand on its way to the threads that multiply it.
class Operand {
public:
  Operand(Collective &c, const ProductPlan::Operand &plan,
          ArrayRef<int64_t> box, int64_t offset, ValueRange tile,
          bool isUnsigned);

  void write(ArrayRef<int64_t> start) {
    if (writer)
      writer->write(start, {bits});
  }

  /// What one of `trips` trips through the box at `start` needs, as `type`.
  TileRegisters readTrip(ArrayRef<int64_t> start, int64_t trips, Value trip,
                         Type type);
  /// The bits of the fragments that start at `k`, which is in the box at
  /// `start`. Dead slots are zero.
  TileRegisters readFragments(ArrayRef<int64_t> start,
                              const WarpMmaPlan::Operand &fragments, int64_t k,
                              int64_t step);
  /// The registers in which `mma.sync` takes one such fragment.
  TileRegisters pack(ArrayRef<Value> fragment);

private:
  Value getZero() {
    return resizeInteger(c.b, c.b.i32(0), move.elementBytes * 8);
  }
  TileRegisters read(const MoveSide &side, ArrayRef<int64_t> start,
                     const SideValues &values);

  Collective &c;
  const Move &move;
  Staging staging;
  Value base;
  /// None if the operand takes a route, and `bits` are at its end.
  std::optional<StagedSide> writer;
  Type element;
  bool isUnsigned;
  TileRegisters bits;
};

class Product {
public:
  Product(tile::MmaOp op, Collective &c, const ProductPlan &plan)
      : op(op), c(c), b(c.b), plan(plan),
        lhs(c, plan.a, ProductPlan::selectA(plan.box), 0, c.operands[0],
            op.getAUnsigned()),
        rhs(c, plan.b, ProductPlan::selectB(plan.box), plan.getOffsetOfB(),
            c.operands[1], op.getBUnsigned()) {}

  void addTo(TileRegisters &sums);

private:
  // Each adds `depth` elements of k, from the box at `start`, to the `active`
  // registers of `sums`, or to the fragments that they start.
  void addByFmas(ArrayRef<int64_t> start, int64_t depth,
                 ArrayRef<size_t> active, TileRegisters &sums);
  void addByMmas(const WarpMmaPlan &mma, ArrayRef<int64_t> start, int64_t depth,
                 ArrayRef<size_t> active, TileRegisters &sums);

  tile::MmaOp op;
  Collective &c;
  Emitter &b;
  const ProductPlan &plan;
  Operand lhs, rhs;
};

} // namespace

Operand::Operand(Collective &c, const ProductPlan::Operand &plan,
                 ArrayRef<int64_t> box, int64_t offset, ValueRange tile,
                 bool isUnsigned)
    : c(c), move(plan.move), element(tile.front().getType()),
      isUnsigned(isUnsigned) {
  for (Value value : tile)
    bits.push_back(c.b.toBits(value));
  if (!plan.isStaged) {
    bits = c.mover.move(move, bits);
    return;
  }
  staging = planStaging(move, box);
  base = c.b.advance(c.scratch, offset);
  writer.emplace(c.b, c.role, move.from, staging, staging.write, base);
}

TileRegisters Operand::read(const MoveSide &side, ArrayRef<int64_t> start,
                            const SideValues &values) {
  TileRegisters result(side.layout.size(Input::Register), getZero());
  StagedSide(c.b, c.role, side, staging, staging.read, base, values)
      .read(start, result);
  return result;
}

TileRegisters Operand::readTrip(ArrayRef<int64_t> start, int64_t trips,
                                Value trip, Type type) {
  MoveSide side = move.to;
  side.sweep.extent = trips;
  side.offsets[side.sweep.axis] = start[side.sweep.axis];
  TileRegisters values = read(side, start, {.counter = trip});
  DenseMap<Value, Value> extended;
  for (Value &value : values) {
    Value &known = extended[value];
    if (!known)
      known = extend(c.b, c.b.fromBits(value, element), type, isUnsigned);
    value = known;
  }
  return values;
}

TileRegisters Operand::readFragments(ArrayRef<int64_t> start,
                                     const WarpMmaPlan::Operand &fragments,
                                     int64_t k, int64_t step) {
  MoveSide side(fragments.step);
  side.offsets[fragments.kAxis] = k;
  if (writer)
    return read(side, start, {});

  int64_t count = side.layout.size(Input::Register);
  TileRegisters values(ArrayRef(bits).slice(k / step * count, count));
  ThreadOrigin origin(c.b, c.role, side);
  Value zero = getZero();
  for (auto [reg, value] : llvm::enumerate(values))
    value = choose(
        c.b,
        origin.isInside(side.getOffsets(reg), move.shape(), fragments.kAxis),
        value, zero);
  return values;
}

TileRegisters Operand::pack(ArrayRef<Value> fragment) {
  Type type = c.b.getI32Type();
  if (element.isF64())
    type = element;
  else if (element.isF16())
    type = VectorType::get(2, element);
  TileRegisters words = packWords(c.b, fragment);
  for (Value &word : words)
    word = LLVM::BitcastOp::create(c.b, type, word);
  return words;
}

void Product::addByFmas(ArrayRef<int64_t> start, int64_t depth,
                        ArrayRef<size_t> active, TileRegisters &sums) {
  int64_t trips = depth / plan.unroll;
  auto loop = scf::ForOp::create(
      b, b.i32(0), b.i32(trips), b.i32(1),
      llvm::map_to_vector(active, [&](size_t reg) { return sums[reg]; }));
  for (auto [reg, sum] : llvm::zip_equal(active, loop.getResults()))
    sums[reg] = sum;

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  Value trip = loop.getInductionVar();
  Type type = sums.front().getType();
  TileRegisters x =
      lhs.readTrip(ProductPlan::selectA(start), trips, trip, type);
  TileRegisters y =
      rhs.readTrip(ProductPlan::selectB(start), trips, trip, type);
  TileRegisters next(loop.getRegionIterArgs());
  for (size_t first = 0; first < x.size(); first += sums.size())
    for (auto [reg, sum] : llvm::zip_equal(active, next))
      sum = multiplyAdd(b, x[first + reg], y[first + reg], sum);
  scf::YieldOp::create(b, next);
}

void Product::addByMmas(const WarpMmaPlan &mma, ArrayRef<int64_t> start,
                        int64_t depth, ArrayRef<size_t> active,
                        TileRegisters &sums) {
  constexpr size_t count = WarpMmaPlan::accumulatorElements;
  StringAttr intrinsic = b.getStringAttr(getWarpMmaIntrinsic(op, mma.k));
  Type results = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(count, sums.front().getType()));
  for (int64_t k = start.back(); k < start.back() + depth; k += mma.k) {
    TileRegisters x =
        lhs.readFragments(ProductPlan::selectA(start), mma.a, k, mma.k);
    TileRegisters y =
        rhs.readFragments(ProductPlan::selectB(start), mma.b, k, mma.k);
    DenseMap<unsigned, TileRegisters> xs, ys;
    for (size_t reg : active) {
      const WarpMmaPlan::Instruction &first = mma.instructions[reg / count];
      if (!xs.contains(first.a))
        xs[first.a] = lhs.pack(ArrayRef(x).slice(first.a, mma.a.elements));
      if (!ys.contains(first.b))
        ys[first.b] = rhs.pack(ArrayRef(y).slice(first.b, mma.b.elements));
      auto fragment = MutableArrayRef(sums).slice(first.acc, count);
      TileRegisters operands = xs[first.a];
      llvm::append_range(operands, ys[first.b]);
      llvm::append_range(operands, fragment);
      Value all = LLVM::CallIntrinsicOp::create(b, results, intrinsic, operands)
                      .getResult(0);
      for (auto [index, sum] : llvm::enumerate(fragment))
        sum = LLVM::ExtractValueOp::create(b, all, index);
    }
  }
}

void Product::addTo(TileRegisters &sums) {
  const MoveSide &accumulators = c.plan.operands.front().to;
  ThreadOrigin origin(b, c.role, accumulators);
  ArrayRef<int64_t> box = ArrayRef(plan.box).drop_back();
  SmallVector<unsigned> cutAxes;
  for (auto [axis, extent] : llvm::enumerate(box))
    if (extent < plan.shape[axis])
      cutAxes.push_back(axis);
  // No box cuts a fragment, so its first register speaks for all.
  size_t width = plan.mma ? WarpMmaPlan::accumulatorElements : 1;

  for (const Coordinates &start : listBoxes(plan.shape, plan.box)) {
    if (plan.getScratchBytes() > 0) {
      b.syncRole(c.role);
      lhs.write(ProductPlan::selectA(start));
      rhs.write(ProductPlan::selectB(start));
      b.syncRole(c.role);
    }

    Coordinates used = clipBox(plan.shape, plan.box, start);
    int64_t depth = used.pop_back_val();
    // The accumulators that some thread has in this box.
    SmallVector<size_t> active;
    TileRegisters inside;
    for (size_t reg = 0; reg < sums.size(); reg += width) {
      Coordinates point = accumulators.getOffsets(reg);
      for (auto [coordinate, first] : llvm::zip(point, start))
        coordinate -= first;
      if (!origin.getReach().anyInside(point, used))
        continue;
      active.push_back(reg);
      inside.push_back(origin.isInside(point, box, cutAxes));
    }

    TileRegisters next = sums;
    if (plan.mma)
      addByMmas(*plan.mma, start, depth, active, next);
    else
      addByFmas(start, depth, active, next);
    for (auto [first, condition] : llvm::zip_equal(active, inside))
      for (size_t reg : llvm::seq(first, first + width))
        sums[reg] = choose(b, condition, next[reg], sums[reg]);
  }
}

/// The type in which the sums of `element`s are kept.
static Type getSumType(Builder &b, Type element) {
  bool isNarrow = isa<FloatType>(element) && !element.isF64();
  return isNarrow ? b.getF32Type() : element;
}

TileRegisters lowering::lowerProduct(tile::MmaOp op, Collective &c) {
  Emitter &b = c.b;
  assert(c.plan.product);
  Type element = op.getType().getElementType();
  Type type = getSumType(b, element);
  TileRegisters sums = c.mover.move(c.plan.operands.front(), c.operands[2]);
  for (Value &sum : sums)
    sum = extend(b, sum, type, false);
  Product(op, c, *c.plan.product).addTo(sums);
  if (type != element)
    for (Value &sum : sums)
      sum = arith::TruncFOp::create(b, element, sum);
  return sums;
}
