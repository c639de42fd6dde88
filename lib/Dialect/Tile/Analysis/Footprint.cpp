//===- Footprint.cpp - The elements that an access touches ----------------===//

#include "Footprint.h"

#include "gpuc/Dialect/Tile/PointOrder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc::tile;

/// Within these, no sum or product below overflows.
static constexpr int64_t maxConstant = int64_t{1} << 24;
static constexpr unsigned maxDepth = 8;

static std::optional<int64_t> getSmallConstant(Value value) {
  std::optional<int64_t> constant = getConstantIntValue(value);
  return constant && *constant > -maxConstant && *constant < maxConstant
             ? constant
             : std::nullopt;
}

void Footprint::Range::add(Value value, int64_t factor, unsigned depth) {
  if (std::optional<int64_t> constant = getSmallConstant(value)) {
    offset += factor * *constant;
    return;
  }
  Operation *op = depth < maxDepth ? value.getDefiningOp() : nullptr;
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op)) {
    add(op->getOperand(0), factor, depth + 1);
    return add(op->getOperand(1), isa<arith::SubIOp>(op) ? -factor : factor,
               depth + 1);
  }
  // Canonical form puts a constant operand last.
  if (isa_and_present<arith::MulIOp>(op))
    if (std::optional<int64_t> scale = getSmallConstant(op->getOperand(1));
        scale && std::abs(factor * *scale) < maxConstant)
      return add(op->getOperand(0), factor * *scale, depth + 1);
  terms[value] += factor;
}

Footprint::Footprint(AccessOpInterface access) : memref(access.getMemref()) {
  ArrayRef<int64_t> shape = getShape(access.getAccessType())
                                .drop_front(access.getIndexShape().size());
  int64_t axis = std::ssize(shape) - std::ssize(access.getIndices());
  for (Value index : access.getIndices()) {
    std::optional<Range> &range = ranges.emplace_back();
    if (!isTile(index.getType())) {
      range = Range();
      range->extent = axis < 0 ? 1 : shape[axis];
      // An access that goes nowhere touches nothing.
      if (auto choice = index.getDefiningOp<arith::SelectOp>();
          choice && getConstantIntValue(choice.getTrueValue()) == kNowhere)
        index = choice.getFalseValue();
      range->add(index, 1);
    }
    ++axis;
  }
}

bool Footprint::anyAlike(
    const Footprint &other,
    function_ref<bool(const Range &, const Range &)> test) const {
  return memref == other.memref &&
         llvm::any_of(llvm::zip(ranges, other.ranges), [&](auto pair) {
           auto &[a, b] = pair;
           return a && b && a->terms == b->terms &&
                  (a->offset < b->offset ? test(*a, *b) : test(*b, *a));
         });
}

bool Footprint::isApartFrom(const Footprint &other) const {
  return anyAlike(other, [](const Range &low, const Range &high) {
    return low.offset + low.extent <= high.offset;
  });
}

bool Footprint::isApartFrom(const Footprint &other, Operation *loop) const {
  auto varies = [&](Value value) {
    return loop->isAncestor(value.getParentRegion()->getParentOp());
  };
  auto counted = dyn_cast<scf::ForOp>(loop);
  return !varies(memref) &&
         anyAlike(other, [&](const Range &low, const Range &high) {
           // How far both move in one trip.
           int64_t period = 0;
           for (auto [value, factor] : low.terms) {
             if (!varies(value))
               continue;
             std::optional<int64_t> step;
             if (counted && value == counted.getInductionVar())
               step = getSmallConstant(counted.getStep());
             if (!step)
               return false;
             period = std::abs(factor * *step);
           }
           int64_t distance = high.offset - low.offset;
           return period == 0
                      ? low.extent <= distance
                      : std::max(low.extent, distance + high.extent) <= period;
         });
}
