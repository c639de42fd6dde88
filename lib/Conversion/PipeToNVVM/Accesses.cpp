//===- Accesses.cpp - Between registers and global memory -----------------===//

#include "Arrays.h"
#include "InlinePtx.h"
#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

namespace {

/// Where each of a thread's registers lies in memory.
class Addresses {
public:
  Addresses(Emitter &b, const Role &role, tile::AccessOpInterface access,
            ArrayRef<ValueRange> operands);

  int64_t size() const { return slots ? slots->size() : 1; }

  struct Element {
    Value address;
    /// Whether the register is live, inside the array and not masked off.
    Value guard;
  };
  /// With `once`, only one of an element's replicas passes the guard.
  Element locate(int64_t reg, bool once);

  /// What `operand` of the access has lowered to; nothing for a null one.
  ValueRange get(Value operand) const;
  /// The register's row-major position in the tile.
  Value getPosition(int64_t reg);
  Value isLive(int64_t reg) {
    return slots ? slots->isLive(reg) : b.boolean(true);
  }
  Value isOwner(int64_t reg);

private:
  /// The element of an index tile or the mask that goes with `offsets`.
  Value pick(Value operand, ArrayRef<int64_t> offsets) const;
  void clipOnce(unsigned dim);
  Element step(unsigned dim, int64_t offset);

  Emitter &b;
  const Role &role;
  tile::AccessOpInterface access;
  ArrayRef<ValueRange> operands;
  Array array;
  std::optional<ThreadSlots> slots;
  unsigned indexRank;
  /// For each dimension of the memref, the axis of the tile that runs along it.
  SmallVector<std::optional<unsigned>> axes;
  /// For each dimension with a scalar index, where this thread starts.
  SmallVector<Value> starts;
  Value origin;
  /// For dimensions with many offsets from the start, those inside the array.
  DenseMap<unsigned, Array::Interval> intervals;
  std::map<Coordinates, unsigned> indexRegisters;
  DenseMap<std::pair<unsigned, int64_t>, Element> steps;
};

} // namespace

static int64_t getWidth(Operation *access) {
  return pipe::getMark(access, pipe::kWidthAttr).value_or(1);
}

Addresses::Addresses(Emitter &b, const Role &role,
                     tile::AccessOpInterface access,
                     ArrayRef<ValueRange> operands)
    : b(b), role(role), access(access), operands(operands),
      array(b, access.getMemref().getType(), get(access.getMemref())),
      indexRank(access.getIndexShape().size()), origin(array.getAddress()) {
  if (const Layout *layout = tile::getLayout(access.getAccessType())) {
    slots.emplace(b, role, *layout);
    Layout indices = tile::getIndexLayout(*layout, indexRank);
    for (int64_t reg = 0; reg < indices.size(Input::Register); ++reg)
      indexRegisters.try_emplace(indices.contribution(Input::Register, reg),
                                 reg);
  }

  int64_t axis = std::ssize(tile::getShape(access.getAccessType())) -
                 std::ssize(access.getIndices());
  for (auto [dim, index] : llvm::enumerate(access.getIndices())) {
    axes.push_back(axis >= indexRank ? std::optional<unsigned>(axis)
                                     : std::nullopt);
    starts.push_back(tile::isTile(index.getType()) ? Value()
                                                   : get(index).front());
    if (axes.back())
      starts.back() = b.add(starts.back(),
                            arith::IndexCastUIOp::create(
                                b, b.getIndexType(), slots->getOrigin()[axis]));
    if (starts.back())
      origin = b.add(origin, array.getDistance(dim, starts.back()));
    if (axes.back() && starts.back())
      clipOnce(dim);
    ++axis;
  }
}

ValueRange Addresses::get(Value operand) const {
  auto found = llvm::find(access->getOperands(), operand);
  return operand ? operands[found - access->operand_begin()] : ValueRange();
}

Value Addresses::pick(Value operand, ArrayRef<int64_t> offsets) const {
  ValueRange values = get(operand);
  return values[values.size() == 1 ? 0
                                   : indexRegisters.at(Coordinates(
                                         offsets.take_front(indexRank)))];
}

/// A test of 64 bits takes two registers and four instructions, so many are
/// better made against bounds that were brought down to 32 bits.
void Addresses::clipOnce(unsigned dim) {
  constexpr unsigned leastTests = 16;
  const Layout &layout = *tile::getLayout(access.getAccessType());
  DenseSet<int64_t> offsets;
  int64_t width = std::max<int64_t>(getWidth(access), 1);
  int64_t last = 0;
  for (int64_t reg = 0; reg < layout.size(Input::Register); ++reg) {
    int64_t offset = slots->getOffsets(reg)[*axes[dim]];
    last = std::max(last, offset);
    if (reg % width == 0)
      offsets.insert(offset);
  }
  if (offsets.size() >= leastTests)
    intervals[dim] = array.clip(dim, starts[dim], last + 1);
}

/// What an offset from the thread's start adds. Registers share these.
Addresses::Element Addresses::step(unsigned dim, int64_t offset) {
  Element &element = steps[{dim, offset}];
  if (element.guard)
    return element;
  if (offset)
    element.address = array.getDistance(dim, b.index(offset));
  if (auto [first, count] = intervals.lookup(dim); first)
    element.guard = arith::CmpIOp::create(
        b, arith::CmpIPredicate::ult,
        arith::SubIOp::create(b, b.i32(offset), first), count);
  else
    element.guard = array.contains(dim, b.add(starts[dim], b.index(offset)));
  return element;
}

Value Addresses::isOwner(int64_t reg) {
  return slots ? slots->isOwner(reg)
               : b.both(b.equals(role.lane, 0), b.equals(role.warp, 0));
}

Addresses::Element Addresses::locate(int64_t reg, bool once) {
  Coordinates offsets = slots ? slots->getOffsets(reg) : Coordinates();
  Element result{origin, once ? isOwner(reg) : isLive(reg)};
  if (Value mask = access.getMask())
    result.guard = b.both(result.guard, pick(mask, offsets));
  for (auto [dim, operand] : llvm::enumerate(access.getIndices())) {
    Element part;
    if (starts[dim]) {
      part = step(dim, axes[dim] ? offsets[*axes[dim]] : 0);
    } else {
      Value index = pick(operand, offsets);
      if (!index.getType().isIndex())
        index = arith::IndexCastOp::create(b, b.getIndexType(), index);
      part = {array.getDistance(dim, index), array.contains(dim, index)};
    }
    if (part.address)
      result.address = b.add(result.address, part.address);
    result.guard = b.both(result.guard, part.guard);
  }
  return result;
}

Value Addresses::getPosition(int64_t reg) {
  Value position = b.i32(0);
  for (auto [axis, extent] :
       llvm::enumerate(tile::getShape(access.getAccessType())))
    position = b.add(b.mul(position, extent), slots->getCoordinate(reg, axis));
  return position;
}

//===----------------------------------------------------------------------===//
// Atomics
//===----------------------------------------------------------------------===//

/// The operation and type of `atom`, if it can do this in one instruction.
static std::optional<std::string> getAtomicSuffix(tile::AtomicKind kind,
                                                  Type element) {
  using enum tile::AtomicKind;
  unsigned bits = tile::getStorageBits(element);
  std::string width = std::to_string(bits);
  if (kind == Add && isa<Float16Type, BFloat16Type>(element))
    return element.isF16() ? "add.noftz.f16" : "add.noftz.bf16";
  if (bits < 32 || kind == MinNumF || kind == MaxNumF)
    return std::nullopt;
  switch (kind) {
  case Add:
    return (isa<FloatType>(element) ? "add.f" : "add.u") + width;
  case MinSI:
    return "min.s" + width;
  case MaxSI:
    return "max.s" + width;
  case MinUI:
    return "min.u" + width;
  case MaxUI:
    return "max.u" + width;
  case Exchange:
    return "exch.b" + width;
  default:
    return stringifyAtomicKind(kind).str() + ".b" + width;
  }
}

LogicalResult lowering::reduceGlobal(Emitter &b, tile::AtomicKind kind,
                                     Value address, Value guard,
                                     Value element) {
  std::optional<std::string> suffix = getAtomicSuffix(kind, element.getType());
  if (!suffix || kind == tile::AtomicKind::Exchange ||
      kind == tile::AtomicKind::Cas)
    return failure();
  emitGuardedAtomic(b, "gpu", *suffix, b.toBits(address), guard,
                    b.toBits(element), /*returnsOld=*/false);
  return success();
}

static StringRef getScopeName(tile::AtomicScope scope) {
  return scope == tile::AtomicScope::System ? "sys"
                                            : stringifyAtomicScope(scope);
}

static Value combine(Emitter &b, tile::AtomicKind kind, Value old, Value value,
                     Value compare) {
  switch (kind) {
    using enum tile::AtomicKind;
  case Add:
    return isa<FloatType>(old.getType()) ? arith::AddFOp::create(b, old, value)
                                         : b.add(old, value);
  case MinSI:
    return arith::MinSIOp::create(b, old, value);
  case MaxSI:
    return arith::MaxSIOp::create(b, old, value);
  case MinUI:
    return arith::MinUIOp::create(b, old, value);
  case MaxUI:
    return arith::MaxUIOp::create(b, old, value);
  case MinNumF:
    return arith::MinNumFOp::create(b, old, value);
  case MaxNumF:
    return arith::MaxNumFOp::create(b, old, value);
  case And:
    return arith::AndIOp::create(b, old, value);
  case Or:
    return arith::OrIOp::create(b, old, value);
  case Xor:
    return arith::XOrIOp::create(b, old, value);
  case Exchange:
    return value;
  case Cas:
    return arith::SelectOp::create(
        b,
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, b.toBits(old),
                              b.toBits(compare)),
        value, old);
  }
  llvm_unreachable("unknown kind");
}

/// Does the atomic as a loop that swaps the word which holds the element.
static Value emitSwapLoop(Emitter &b, tile::AtomicOp op, Addresses::Element at,
                          Value value, Value compare) {
  Type element = value.getType();
  unsigned bits = tile::getStorageBits(element), wordBits = std::max(bits, 16U);
  Type word = b.getIntegerType(wordBits), part = b.getIntegerType(bits);
  auto number = [&](int64_t n) -> Value {
    return arith::ConstantIntOp::create(b, word, n);
  };
  Value address = b.toBits(at.address), shift = number(0);
  if (bits == 8) {
    shift = arith::ShLIOp::create(
        b,
        arith::AndIOp::create(b, arith::TruncIOp::create(b, word, address),
                              number(1)),
        number(3));
    address = arith::AndIOp::create(b, address, b.i64(-2));
  }
  auto extract = [&](Value whole) {
    return b.fromBits(
        bits == 8 ? arith::TruncIOp::create(
                        b, part, arith::ShRUIOp::create(b, whole, shift))
                  : whole,
        element);
  };

  // The first guess is zero, which is also what a thread that is guarded off
  // gets.
  auto loop = scf::WhileOp::create(b, word, number(0));
  Value guess =
      b.createBlock(&loop.getBefore(), {}, word, b.getLoc())->getArgument(0);
  Value old = extract(guess);
  Value change = arith::XOrIOp::create(
      b, b.toBits(old),
      b.toBits(combine(b, op.getKind(), old, value, compare)));
  if (bits == 8)
    change = arith::ShLIOp::create(b, arith::ExtUIOp::create(b, word, change),
                                   shift);
  Value found = emitGuardedAtomic(
      b, getScopeName(op.getScope()), "cas.b" + std::to_string(wordBits),
      address, at.guard, {guess, arith::XOrIOp::create(b, guess, change)},
      /*returnsOld=*/true);
  scf::ConditionOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, found, guess),
      found);
  scf::YieldOp::create(
      b, b.createBlock(&loop.getAfter(), {}, word, b.getLoc())->getArguments());
  b.setInsertionPointAfter(loop);
  return extract(loop.getResult(0));
}

static Value emitAtomic(Emitter &b, tile::AtomicOp op, Addresses::Element at,
                        Value value, Value compare) {
  std::optional<std::string> suffix =
      getAtomicSuffix(op.getKind(), value.getType());
  if (!suffix)
    return emitSwapLoop(b, op, at, value, compare);
  SmallVector<Value> operands;
  if (compare)
    operands.push_back(b.toBits(compare));
  operands.push_back(b.toBits(value));
  // A fence acquires only through an instruction that reads.
  bool returnsOld = op.getResult() || op.acquires() || compare ||
                    op.getKind() == tile::AtomicKind::Exchange;
  Value old =
      emitGuardedAtomic(b, getScopeName(op.getScope()), *suffix,
                        b.toBits(at.address), at.guard, operands, returnsOld);
  return old ? b.fromBits(old, value.getType()) : Value();
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

namespace {

template <typename Op>
struct LowerRead : KernelPattern<Op> {
  using KernelPattern<Op>::KernelPattern;

  LogicalResult
  matchAndRewrite(Op op, typename KernelPattern<Op>::OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    Addresses addresses(b, this->kernel.getRole(op), op, adaptor.getOperands());
    SmallVector<Value> padding(getWidth(op),
                               getPadding(b, addresses.get(op.getPadding()),
                                          getElementTypeOrSelf(op.getType())));
    SmallVector<Value> tile;
    while (std::ssize(tile) < addresses.size()) {
      auto [address, guard] =
          addresses.locate(std::ssize(tile), /*once=*/false);
      tile.append(matchPattern(guard, m_Zero())
                      ? padding
                      : loadGlobal(b, address, guard, padding,
                                   op->hasAttr(pipe::kInvariantAttr)));
    }
    rewriter.replaceOpWithMultiple(op, {tile});
    return success();
  }
};

template <typename Op>
struct LowerWrite : KernelPattern<Op> {
  using KernelPattern<Op>::KernelPattern;

  LogicalResult
  matchAndRewrite(Op op, typename KernelPattern<Op>::OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    Addresses addresses(b, this->kernel.getRole(op), op, adaptor.getOperands());
    for (int64_t reg = 0, width = getWidth(op); reg < addresses.size();
         reg += width)
      if (auto [address, guard] = addresses.locate(reg, /*once=*/true);
          !matchPattern(guard, m_Zero()))
        storeGlobal(b, address, guard, adaptor.getValue().slice(reg, width),
                    /*mayCollide=*/std::is_same_v<Op, tile::ScatterOp>);
    rewriter.eraseOp(op);
    return success();
  }
};

/// The elements' atomics are relaxed. Fences give them their order, and
/// barriers extend that to the accesses of the role's other threads.
struct LowerAtomic : KernelPattern<tile::AtomicOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(tile::AtomicOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    const Role &role = kernel.getRole(op);
    Addresses addresses(b, role, op, adaptor.getOperands());
    if (op.releases()) {
      b.syncRole(role);
      emitFence(b, getScopeName(op.getScope()));
    }
    SmallVector<Value> olds;
    for (auto [reg, value] : llvm::enumerate(adaptor.getValue()))
      olds.push_back(
          emitAtomic(b, op, addresses.locate(reg, /*once=*/true), value,
                     op.getCompare() ? adaptor.getCompare()[reg] : Value()));
    if (op.acquires()) {
      emitFence(b, getScopeName(op.getScope()));
      b.syncRole(role);
    }

    if (!op.getResult()) {
      rewriter.eraseOp(op);
      return success();
    }
    if (pipe::getAtomicScratchBytes(op) > 0)
      shareWithReplicas(b, role, addresses, olds);
    rewriter.replaceOpWithMultiple(op, {olds});
    return success();
  }

  void shareWithReplicas(Emitter &b, const Role &role, Addresses &addresses,
                         MutableArrayRef<Value> tile) const {
    Type element = tile.front().getType();
    unsigned bits = tile::getStorageBits(element);
    auto getCell = [&](int64_t reg) {
      Value position = arith::SelectOp::create(
          b, addresses.isLive(reg), addresses.getPosition(reg), b.i32(0));
      return b.advance(kernel.scratch, b.mul(position, bits / 8));
    };
    b.syncRole(role);
    for (auto [reg, value] : llvm::enumerate(tile))
      b.when(addresses.isOwner(reg),
             [&] { LLVM::StoreOp::create(b, b.toBits(value), getCell(reg)); });
    b.syncRole(role);
    for (auto [reg, value] : llvm::enumerate(tile))
      value = b.fromBits(
          LLVM::LoadOp::create(b, b.getIntegerType(bits), getCell(reg)),
          element);
  }
};

struct LowerSync : KernelPattern<pipe::SyncOp> {
  using KernelPattern::KernelPattern;

  LogicalResult
  matchAndRewrite(pipe::SyncOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter(op.getLoc(), rewriter).syncRole(kernel.getRole(op));
    rewriter.eraseOp(op);
    return success();
  }
};

} // namespace

void lowering::populateAccessPatterns(const TypeConverter &converter,
                                      RewritePatternSet &patterns,
                                      const Kernel &kernel) {
  patterns.add<LowerRead<tile::LoadOp>, LowerRead<tile::GatherOp>,
               LowerWrite<tile::StoreOp>, LowerWrite<tile::ScatterOp>,
               LowerAtomic, LowerSync>(converter, patterns.getContext(),
                                       kernel);
}
