//===- Requirements.cpp - What fast accesses ask of a call ----------------===//

#include "Requirements.h"

#include "gpuc/Dialect/Pipe/Pipe.h"
#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace gpuc;
using Predicate = arith::CmpIPredicate;

/// In bytes, for a tensor map.
static constexpr int64_t strideLimit = int64_t{1} << 40;
static constexpr int64_t scratchAlignment = 256;

static Value constant(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

static Value compare(ImplicitLocOpBuilder &b, Value value, Predicate predicate,
                     int64_t bound) {
  return b.createOrFold<arith::CmpIOp>(predicate, value, constant(b, bound));
}

static Value divides(ImplicitLocOpBuilder &b, int64_t divisor, Value value) {
  return IndexFacts::test(b, {value, divisor});
}

/// The stride of a unit extent is never used.
static Value unlessUnit(ImplicitLocOpBuilder &b, Value extent,
                        Value condition) {
  return b.createOrFold<arith::OrIOp>(compare(b, extent, Predicate::eq, 1),
                                      condition);
}

HostArray Requirements::describe(Value parameter) {
  auto [entry, isNew] = arrays.try_emplace(parameter);
  HostArray &array = entry->second;
  if (!isNew)
    return array;

  Value memref = launch.getHostValue(parameter);
  array.name = "scratch memory";
  array.alignment = 1;
  if (auto argument = dyn_cast<BlockArgument>(memref)) {
    array.name = "argument '" + tile::getArgumentName(argument) + "'";
    if (auto promise = launch->getParentOfType<func::FuncOp>()
                           .getArgAttrOfType<IntegerAttr>(
                               argument.getArgNumber(), tile::kAlignAttr))
      array.alignment = promise.getValue().getSExtValue();
  }

  ImplicitLocOpBuilder b(memref.getLoc(), launch);
  auto type = cast<MemRefType>(memref.getType());
  auto metadata = memref::ExtractStridedMetadataOp::create(b, memref);
  array.address = memref::ExtractAlignedPointerAsIndexOp::create(b, memref);
  array.isEmpty = arith::ConstantOp::create(b, b.getBoolAttr(false));
  for (auto [dim, stride] : llvm::enumerate(type.getStridesAndOffset().first)) {
    Value extent = type.isDynamicDim(dim) ? metadata.getSizes()[dim]
                                          : constant(b, type.getDimSize(dim));
    array.extents.push_back(extent);
    array.strides.push_back(ShapedType::isDynamic(stride)
                                ? metadata.getStrides()[dim]
                                : constant(b, stride));
    array.isEmpty = b.createOrFold<arith::OrIOp>(
        array.isEmpty, compare(b, extent, Predicate::eq, 0));
  }
  array.strideFactors.assign(type.getRank(), 1);
  if (type.getLayout().isIdentity())
    for (int64_t dim = type.getRank() - 1; dim > 0; --dim)
      array.strideFactors[dim - 1] = std::gcd(
          array.strideFactors[dim] *
              (type.isDynamicDim(dim) ? 1 : type.getDimSize(dim) % chunkBytes),
          int64_t{chunkBytes});
  return array;
}

Value Requirements::capture(ImplicitLocOpBuilder &b, Value hostValue) {
  if (auto constant = hostValue.getDefiningOp<arith::ConstantOp>())
    return arith::ConstantOp::create(b, constant.getValue());
  return launch.capture(hostValue);
}

Requirements::Condition Requirements::onArray(const HostArray &array,
                                              Value holds, const Twine &text) {
  Condition condition{{}, array.isEmpty, (array.name + " " + text).str()};
  condition.holds =
      stated[array.address].try_emplace(condition.text, holds).first->second;
  return condition;
}

Requirements::Condition Requirements::onIndex(const HostArray &array,
                                              OpFoldResult index,
                                              int64_t divisor,
                                              const Twine &text) {
  Condition condition{{}, array.isEmpty, (array.name + " " + text).str()};
  if (auto value = dyn_cast<Value>(index)) {
    condition.fact = {value, divisor};
    condition.holds = facts.prove(condition.fact);
  } else {
    ImplicitLocOpBuilder b(launch.getLoc(), launch);
    condition.holds = IndexFacts::test(
        b, {constant(b, *getConstantIntValue(index)), divisor});
  }
  return condition;
}

/// With `wholeRows`, a row must also end on the alignment.
void Requirements::addAlignment(Conditions &conditions,
                                tile::AccessOpInterface access,
                                int64_t elements, bool wholeRows) {
  Value memref = access.getMemref();
  HostArray array = describe(tile::getRootMemRef(memref));
  auto add = [&](Value holds, const Twine &text) {
    conditions.push_back(onArray(array, holds, text));
  };
  int64_t bytes = elements * tile::getStorageBits(access.getAccessType()) / 8;
  std::string multiple = "a multiple of " + std::to_string(bytes) + " bytes";
  std::string alignedStart =
      "must be accessed from columns that are " + multiple + " into a row";
  std::string alignedEnd = "must have rows whose length is " + multiple;

  // Follow the contiguous dimension through the views.
  unsigned dim = *tile::getContiguousDim(access.getMemref().getType());
  auto addMultiple = [&](OpFoldResult index, StringRef text) {
    conditions.push_back(onIndex(array, index, elements, text));
  };
  addMultiple(access.getIndices()[dim], alignedStart);
  for (; Operation *op = memref.getDefiningOp(); memref = op->getOperand(0)) {
    auto view = dyn_cast<memref::SubViewOp>(op);
    if (!view)
      continue;
    llvm::SmallBitVector kept = ~view.getDroppedDims();
    dim = *std::next(kept.set_bits_begin(), dim);
    addMultiple(view.getMixedOffsets()[dim], alignedStart);
    if (std::exchange(wholeRows, false))
      addMultiple(view.getMixedSizes()[dim], alignedEnd);
  }

  ImplicitLocOpBuilder b(access.getLoc(), launch);
  if (wholeRows)
    add(divides(b, elements, array.extents[dim]), alignedEnd);
  if (array.alignment >= bytes && getConstantIntValue(array.strides[dim]) == 1)
    return;
  if (isa<BlockArgument>(launch.getHostValue(memref)) ||
      scratchAlignment < bytes)
    add(divides(b, bytes, array.address), "must start at " + multiple);
  for (auto [other, stride] : llvm::enumerate(array.strides))
    if (other != dim && array.strideFactors[other] % elements != 0)
      add(unlessUnit(b, array.extents[other], divides(b, elements, stride)),
          "must have a stride along dimension " + Twine(other) + " that is " +
              multiple);
}

Requirements::Conditions
Requirements::forVectors(tile::AccessOpInterface access, int64_t elements) {
  // Then each vector is wholly inside the array or wholly outside.
  Conditions conditions;
  addAlignment(conditions, access, elements, /*wholeRows=*/true);
  return conditions;
}

Requirements::Conditions
Requirements::forTensorMap(tile::AccessOpInterface access,
                           ArrayRef<BoxDim> dims) {
  // The engine clips a store to whole 16-byte units, and a map slides by such.
  bool writes = !isa<tile::LoadOp>(access);
  int64_t elementBytes = tile::getStorageBits(access.getAccessType()) / 8;
  Conditions conditions;
  addAlignment(conditions, access, chunkBytes / elementBytes,
               /*wholeRows=*/writes || dims.front().slides);

  HostArray array = describe(tile::getRootMemRef(access.getMemref()));
  ImplicitLocOpBuilder b(access.getLoc(), launch);
  for (auto [dim, axis, slides] : dims) {
    Value extent = array.extents[axis.rootDim],
          stride = array.strides[axis.rootDim];
    std::string along = " along dimension " + std::to_string(axis.rootDim);
    auto add = [&](Value holds, const Twine &text) {
      conditions.push_back(onArray(array, holds, text + along));
      conditions.back().isLimit = true;
    };
    add(compare(b, extent, Predicate::sle, farAway),
        "must have at most " + Twine(farAway) + " elements");
    Value inRange = b.createOrFold<arith::AndIOp>(
        compare(b, stride, Predicate::sgt, 0),
        compare(b, stride, Predicate::slt,
                strideLimit / elementBytes / axis.step));
    add(unlessUnit(b, extent, inRange),
        "must have a positive stride below 2^40" +
            (axis.step == 1 ? "" : "/" + std::to_string(axis.step)) + " bytes");
    if (writes || slides)
      conditions.push_back(onIndex(array, access.getIndices()[dim], 0,
                                   Twine("must not be ") +
                                       (writes ? "written" : "read") +
                                       " at a negative index" + along));
  }
  return conditions;
}

std::pair<Value, Value> Requirements::test(ImplicitLocOpBuilder &b,
                                           const Conditions &conditions) {
  ImplicitLocOpBuilder host(b.getLoc(), launch);
  Value onHost = arith::ConstantOp::create(host, b.getBoolAttr(true));
  for (const Condition &condition : conditions)
    if (condition.holds)
      onHost = host.createOrFold<arith::AndIOp>(onHost, condition.holds);
  if (matchPattern(onHost, m_Zero()))
    return {};
  Value onDevice = capture(b, onHost);
  for (const Condition &condition : conditions)
    if (!condition.holds)
      onDevice = b.createOrFold<arith::AndIOp>(
          onDevice, IndexFacts::test(b, condition.fact));
  return {onHost, onDevice};
}

std::optional<std::string> Requirements::ensure(const Conditions &conditions,
                                                bool mayRequire) {
  auto isOpen = [&](const Condition &condition) {
    return !condition.holds || !(matchPattern(condition.holds, m_One()) ||
                                 required.contains(condition.holds));
  };
  for (const Condition &condition : llvm::make_filter_range(conditions, isOpen))
    if (!condition.holds || matchPattern(condition.holds, m_Zero()) ||
        !(mayRequire || condition.isLimit) || launch.getFallback())
      return condition.text;

  for (const Condition &condition :
       llvm::make_filter_range(conditions, isOpen)) {
    ImplicitLocOpBuilder b(condition.holds.getLoc(), launch);
    pipe::RequireOp::create(
        b, b.createOrFold<arith::OrIOp>(condition.isEmpty, condition.holds),
        condition.text);
    required.insert(condition.holds);
  }
  return std::nullopt;
}
