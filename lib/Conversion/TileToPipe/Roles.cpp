//===- Roles.cpp - The roles on offer -------------------------------------===//

#include "Roles.h"
#include "gpuc/Dialect/Tile/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>

using namespace mlir;
using namespace gpuc;
using pipe::Stream;

/// What ptxas needs beside the tiles in a loop whose steps run in turn.
static constexpr unsigned leastScalarRegisters = 24;
/// Tiles that leave less of their budget than this barely fit.
static constexpr unsigned comfortRegisters = 16;
/// What a role with many fetches can put to use.
static constexpr unsigned manyCopiesRegisters = 88;

static unsigned getRole(Stream stream) {
  return getStreamRole(llvm::to_underlying(stream));
}

StringRef gpuc::getRoleName(unsigned role) {
  static constexpr std::array<StringLiteral, 7> names = {
      "compute", "assistant", "load", "store", "fetch", "flush", "mma"};
  return names[role];
}

/// Whether threads copy a tile of some size.
template <typename Op>
static bool copiesByThreads(tile::LaunchOp launch) {
  return tile::containsOp<Op>(launch, [](Op op) {
    return op.getRing().getType().getTileBytes() >= tile::kMinStreamedBytes;
  });
}

/// About what the tiles of a block need at once: those that its loop carries,
/// and the results of two more MMAs, or of one if a thread cannot have as many.
static unsigned countNeededRegisters(Block &block) {
  SmallVector<unsigned> fresh;
  for (auto mma : block.getOps<pipe::MmaOp>())
    if (tile::isSplat(mma.getAcc().getDefiningOp()))
      fresh.push_back(tile::countRegisters(mma.getType()));
  for (auto read : block.getOps<pipe::ReadOp>())
    if (read.getRing().getType().isInTensorMemory())
      fresh.push_back(tile::countRegisters(
          read->hasOneUse() && isa<pipe::PickOp>(*read->user_begin())
              ? read->user_begin()->getResultTypes().front()
              : read.getType()));
  // Otherwise an operand in registers can take the place of a result.
  if (fresh.empty())
    for (auto mma : block.getOps<pipe::MmaOp>())
      fresh.push_back(tile::countRegisters(mma.getA().getType()));
  llvm::sort(fresh, std::greater());
  fresh.resize(2);
  unsigned registers = fresh[0];
  for (Type type : block.getArgumentTypes())
    registers += tile::countRegisters(type);
  return registers + (registers + fresh[1] <= UINT8_MAX ? fresh[1] : 0);
}

/// Whether threads copy with so many indices that ptxas, which keeps an offset
/// or a test for each across loops, spills them when it has no room to spare.
template <typename... Ops>
static bool copiesMuch(tile::LaunchOp launch) {
  constexpr size_t mostIndices = 16;
  size_t indices = 0;
  (launch.walk([&](Ops op) { indices += op.getIndices().size(); }), ...);
  return indices > mostIndices;
}

/// Whether a loop reads several scalars in each trip, beside copies by TMA.
static bool readsIndices(tile::LaunchOp launch) {
  return tile::containsOp<scf::ForOp>(launch, [](scf::ForOp loop) {
    return !loop.getOps<pipe::CopyInOp>().empty() &&
           llvm::count_if(loop.getOps<tile::LoadOp>(), [](tile::LoadOp load) {
             return !load->hasAttr(pipe::kComputeAttr);
           }) > 1;
  });
}

/// Threads that copy get the registers they need, if the tiles can spare them.
/// One that only drives TMA gives up all it can to tiles that barely fit.
RegisterBudget gpuc::chooseBudget(tile::LaunchOp launch, const Machine &machine,
                                  unsigned sets) {
  unsigned groups = sets * *launch.getTileWarps() / warpsPerGroup, needed = 0;
  bool onlyTma = true, fetches = false;
  launch.walk([&](Block *block) {
    needed = std::max(needed, countNeededRegisters(*block));
    fetches |= !block->getOps<pipe::FetchOp>().empty();
    onlyTma &= llvm::none_of(
        *block,
        llvm::IsaPred<pipe::FetchOp, pipe::FlushOp, pipe::AccumulateOp>);
  });
  if (copiesByThreads<pipe::FetchOp>(launch) ||
      copiesByThreads<pipe::FlushOp>(launch)) {
    RegisterBudget roomy = splitRegisters(machine, groups, copyRegisters),
                   tight = splitRegisters(machine, groups, tightCopyRegisters);
    RegisterBudget ample = splitRegisters(machine, groups, manyCopiesRegisters);
    if (copiesMuch<pipe::FetchOp, pipe::FlushOp>(launch) &&
        needed + comfortRegisters <= ample.tiles)
      return ample;
    if (needed <= roomy.tiles ||
        (copiesMuch<pipe::FetchOp>(launch) &&
         needed + leastScalarRegisters <= roomy.compute))
      return roomy;
    if (needed <= tight.tiles)
      return tight;
  }
  // Small fetches need more too, if they are many, and so do indices that are
  // read from memory, but never at a tile's cost.
  RegisterBudget spare = splitRegisters(machine, groups, copyRegisters);
  if ((fetches || readsIndices(launch)) && 2 * needed <= spare.tiles)
    return spare;
  if (RegisterBudget tight =
          splitRegisters(machine, groups, tightCopyRegisters);
      (fetches && 2 * needed <= tight.tiles) ||
      (readsIndices(launch) && needed + comfortRegisters <= tight.tiles))
    return tight;
  RegisterBudget usual = splitRegisters(machine, groups);
  if (onlyTma && needed + comfortRegisters > usual.tiles)
    return splitRegisters(machine, groups, tightTmaRegisters);
  return usual;
}

ArrayAttr gpuc::createRoles(tile::LaunchOp launch, const Machine &machine,
                            unsigned instances) {
  std::map<unsigned, SmallVector<Operation *>> members = {{kComputeRole, {}}};
  launch.walk([&](Operation *op) {
    if (std::optional<unsigned> role = pipe::getMark(op, pipe::kRoleAttr))
      members[*role].push_back(op);
    if (isa<scf::ForOp>(op) && op->hasAttr(pipe::kInTurnAttr))
      members.try_emplace(kAssistantRole);
  });
  unsigned holders = 1 + members.count(kAssistantRole),
           helpers = members.size() - holders, warps = *launch.getTileWarps();
  RegisterBudget budget = chooseBudget(launch, machine, holders * instances);
  if (helpers == 0)
    budget.compute =
        entryRegisters(machine, holders * instances * warps / warpsPerGroup);

  auto b = ImplicitLocOpBuilder::atBlockEnd(launch.getLoc(), launch.getBody());
  SmallVector<Attribute> report;
  for (const auto &[role, ops] : members) {
    for (Operation *op : ops)
      pipe::setMark(op, pipe::kRoleAttr, report.size());
    // TMA takes one thread. Fetching gets the warps of the group that are left.
    unsigned threads = 1;
    if (role <= kAssistantRole)
      threads = warps * threadsPerWarp;
    else if (role == getRole(Stream::Fetch) &&
             copiesByThreads<pipe::FetchOp>(launch))
      threads = threadsPerWarp * (warpsPerGroup + 1 - helpers);
    else if (role == getRole(Stream::Fetch) || role == getRole(Stream::Flush))
      threads = threadsPerWarp;
    auto op = pipe::RoleOp::create(
        b, getRoleName(role), threads,
        role <= kAssistantRole ? budget.compute : budget.helper, IntegerAttr(),
        role == kComputeRole ? instances : 1);
    op.getRegion().emplaceBlock();
    report.push_back(b.getDictionaryAttr(
        {b.getNamedAttr("name", op.getNameAttr()),
         b.getNamedAttr("warps", b.getI64IntegerAttr(op.getAllWarps())),
         b.getNamedAttr("registers", op.getRegistersAttr())}));
  }
  return b.getArrayAttr(report);
}
