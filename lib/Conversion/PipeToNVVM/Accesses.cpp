//===- Accesses.cpp - Between registers and global memory -----------------===//

#include "Accesses.h"

#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/IR/Matchers.h"

#include <algorithm>
#include <type_traits>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::lowering;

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
  patterns
      .add<LowerRead<tile::LoadOp>, LowerRead<tile::GatherOp>,
           LowerWrite<tile::StoreOp>, LowerWrite<tile::ScatterOp>, LowerSync>(
          converter, patterns.getContext(), kernel);
  populateAtomicPatterns(converter, patterns, kernel);
}
