//===- Pins.cpp - Choices that a user makes -------------------------------===//

#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Dialect/Tile/Tile.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

static constexpr std::array<StringLiteral, 4> overlapNames = {
    "serial", "pipelined", "alternating", "interleaved"};
static constexpr int64_t maxGroups = 4, maxDepth = 32;

/// The value of `attr`, if that is an integer from `low` to `high`.
static std::optional<unsigned> parseNumber(Attribute attr, int64_t low,
                                           int64_t high) {
  auto number = dyn_cast<IntegerAttr>(attr);
  if (!number || number.getValue().slt(low) || number.getValue().sgt(high))
    return std::nullopt;
  return number.getValue().getSExtValue();
}

static std::optional<Split> parseSplit(Attribute attr) {
  auto pair = dyn_cast_if_present<ArrayAttr>(attr);
  if (!pair || pair.size() != 2)
    return std::nullopt;
  std::optional<unsigned> rows = parseNumber(pair[0], 1, maxGroups),
                          columns = parseNumber(pair[1], 1, maxGroups);
  if (!rows || !columns || int64_t{*rows} * *columns > maxGroups)
    return std::nullopt;
  return Split{*rows, *columns};
}

static std::optional<Overlap> parseOverlap(Attribute attr) {
  if (auto name = dyn_cast_if_present<StringAttr>(attr))
    for (auto [index, known] : llvm::enumerate(overlapNames))
      if (name == known)
        return static_cast<Overlap>(index);
  return std::nullopt;
}

StringRef tile::getName(Overlap overlap) {
  return overlapNames[llvm::to_underlying(overlap)];
}

std::optional<Split> tile::getPinnedSplit(Operation *launch) {
  return parseSplit(launch->getAttr(kSplitAttr));
}

std::optional<Overlap> tile::getPinnedOverlap(Operation *launch) {
  return parseOverlap(launch->getAttr(kOverlapAttr));
}

bool tile::mayPair(Operation *launch) {
  auto pinned = launch->getAttrOfType<BoolAttr>(kPairsAttr);
  return !pinned || pinned.getValue();
}

void tile::pin(Operation *launch, Split split) {
  launch->setAttr(kSplitAttr,
                  Builder(launch).getI64ArrayAttr({split.rows, split.columns}));
}

void tile::pin(Operation *launch, Overlap overlap) {
  launch->setAttr(kOverlapAttr,
                  Builder(launch).getStringAttr(getName(overlap)));
}

std::optional<LogicalResult> tile::verifyPin(Operation *op,
                                             NamedAttribute attr) {
  auto check = [&](bool holds, StringRef usage) -> LogicalResult {
    if (holds)
      return success();
    return emitError(op->getLoc()) << attr.getName() << " is for " << usage;
  };
  Attribute value = attr.getValue();
  bool isLaunch = isa<scf::ForallOp, LaunchOp>(op);
  if (attr.getName() == kSplitAttr)
    return check(isLaunch && parseSplit(value),
                 "an 'scf.forall', and takes the warpgroups along rows and "
                 "columns, at most 4 in all, such as [2, 1]");
  if (attr.getName() == kOverlapAttr)
    return check(isLaunch && parseOverlap(value),
                 "an 'scf.forall', and takes \"serial\", \"pipelined\", "
                 "\"alternating\" or \"interleaved\"");
  if (attr.getName() == kPairsAttr)
    return check(isLaunch && isa<BoolAttr>(value),
                 "an 'scf.forall', and takes true or false");
  if (attr.getName() == kSeparateAttr)
    return check(isLaunch && isa<UnitAttr>(value),
                 "an 'scf.forall', and takes no value");
  if (attr.getName() == kDepthAttr)
    return check(isa<LoadOp>(op) && parseNumber(value, 1, maxDepth),
                 "a 'tile.load', and takes a number from 1 to 32");
  if (attr.getName() == kRoleAttr)
    return check(!isa<RegionBranchOpInterface>(op) && parseNumber(value, 0, 1),
                 "an op without control flow, and takes 0 or 1");
  return std::nullopt;
}
