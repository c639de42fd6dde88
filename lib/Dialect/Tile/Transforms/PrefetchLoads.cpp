//===- PrefetchLoads.cpp - Loads that go ahead ----------------------------===//

#include "PrefetchLoads.h"

#include "gpuc/Dialect/Tile/LaunchAnalysis.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Dialect/Tile/Pins.h"
#include "gpuc/Target/Machine.h"
#include "gpuc/Target/SharedAccess.h"
#include "gpuc/Target/SharedLayouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

/// Each adds barriers, and nodes to its loop's schedule.
static constexpr unsigned maxSideInputs = 8;

/// A tile is worth a ring where its latency would delay MMAs in every
/// trip of a loop, and its place in the order of accesses cannot.
static bool isSideInput(LoadOp load, const LaunchAnalysis &analysis) {
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  return loop && !loop->hasAttr(kIndependentAttr) &&
         analysis.isInvariant(load) &&
         llvm::any_of(loop.getOps<MmaOp>(), runsOnTensorCores);
}

/// Whether each thread needs so much of the small tile of `load`, as of a bias,
/// that it would spend long on loading the elements one by one.
static bool isReadWidely(LoadOp load, const LaunchAnalysis &analysis) {
  constexpr int64_t manyElements = 32;
  return analysis.isInvariant(load) &&
         getLayout(load.getType())->size(Input::Register) >= manyElements;
}

/// What the operands that `block` loads take beyond their first slot, if they
/// are to go ahead at all, and as far as they are pinned to.
static int64_t countBytesAhead(Block &block) {
  int64_t bytes = 0;
  for (auto load : block.getOps<LoadOp>()) {
    if (!isInSharedMemory(load.getType()) ||
        llvm::all_of(load->getUsers(), llvm::IsaPred<ConvertOp>))
      continue;
    auto depth = load->getAttrOfType<IntegerAttr>(kDepthAttr);
    bytes += ((depth ? depth.getInt() : 2) - 1) * countBytes(load.getType());
  }
  return bytes;
}

static Layout getRowMajorLayout(ArrayRef<int64_t> shape) {
  SmallVector<Layout::InputModes> inputs;
  int64_t stride = 1;
  for (unsigned dim : llvm::reverse(llvm::seq<unsigned>(shape.size()))) {
    inputs.push_back({Input::dim(dim), {{shape[dim], stride}}});
    stride *= shape[dim];
  }
  return {inputs, {stride}};
}

/// Whether `tile` only serves to name rows for a role that gathers or scatters
/// them, which reads such indices for itself.
static bool onlyNamesRows(Value tile, const LaunchAnalysis &analysis,
                          unsigned depth = 0) {
  constexpr unsigned maxDepth = 6;
  auto namesRows = [&](Operation *user) {
    if (auto access = dyn_cast<AccessOpInterface>(user); access && writes(user))
      return user->getOperand(0) != tile && analysis.canStream(access);
    return (isa<GatherOp>(user) || user->hasTrait<OpTrait::Elementwise>()) &&
           llvm::all_of(user->getResults(), [&](Value result) {
             return isInSharedMemory(result.getType()) ||
                    onlyNamesRows(result, analysis, depth + 1);
           });
  };
  return depth < maxDepth && llvm::all_of(tile.getUsers(), namesRows);
}

/// None if `load` is better left as it is.
static std::optional<Layout> chooseLayout(LoadOp load,
                                          const LaunchAnalysis &analysis) {
  Type type = load.getType();
  if (!isInRegisters(type) || onlyNamesRows(load, analysis) ||
      !analysis.canStream(load))
    return std::nullopt;
  bool isSmall = countBytes(type) < kMinStreamedBytes;
  if (isSmall && !isSideInput(load, analysis) && !isReadWidely(load, analysis))
    return std::nullopt;

  unsigned bits = getStorageBits(type);
  std::optional<unsigned> axis = getContiguousAxis(load);
  auto layout =
      axis ? swizzledLayout(getShape(type), *axis, bits) : std::nullopt;
  // A swizzle would pad a few rows to eight.
  if (isSmall && (!layout || sharedBytes(*layout, bits) > 2 * countBytes(type)))
    layout = getRowMajorLayout(getShape(type));
  return layout && planSharedAccess(*getLayout(type), *layout, bits)
             ? layout
             : std::nullopt;
}

/// Whether `load`, as a tile of `type`, would be the same as its neighbour in
/// shared memory, and could read its slot. The role that issues MMAs into
/// tensor memory shares none.
static bool sharesRing(LoadOp load, Type type) {
  auto twin = dyn_cast_if_present<LoadOp>(load->getNextNode());
  if (!twin || twin.getType() != type)
    twin = dyn_cast_if_present<LoadOp>(load->getPrevNode());
  return twin && twin.getType() == type &&
         llvm::equal(twin->getOperands(), load->getOperands()) &&
         (getMachine(load)->tensorMemoryColumns == 0 ||
          llvm::all_of(twin->getUsers(), llvm::IsaPred<ConvertOp>));
}

void tile::repeatSideLoads(LaunchOp launch) {
  LaunchAnalysis analysis(launch);
  launch.walk([&](LoadOp load) {
    if (!isTile(load.getType()) || getLayout(load.getType()) ||
        countBytes(load.getType()) >= kMinStreamedBytes ||
        !analysis.isInvariant(load))
      return;
    DenseMap<Attribute, Value> copies;
    for (Operation *user : llvm::to_vector(load->getUsers())) {
      auto broadcast = dyn_cast<BroadcastOp>(user);
      if (!broadcast)
        continue;
      auto [copy, isNew] = copies.try_emplace(broadcast.getDimsAttr(), load);
      if (isNew && copies.size() > 1)
        copy->second = OpBuilder(load).clone(*load)->getResult(0);
      broadcast.getSourceMutable().assign(copy->second);
    }
  });
}

void tile::prefetchLoads(LaunchOp launch, int64_t availableBytes,
                         int64_t operandBytes) {
  LaunchAnalysis analysis(launch);
  unsigned sideInputs = 0;
  launch.walk([&](LoadOp load) {
    std::optional<Layout> layout = chooseLayout(load, analysis);
    if (!layout)
      return;
    Type type = load.getType();
    unsigned bits = getStorageBits(type);
    int64_t bytes = llvm::alignTo(sharedBytes(*layout, bits),
                                  sharedAlignment(*layout, bits));
    // Two steps of operands come before a large tile that each step needs, and
    // three and a part of a store before any other.
    bool isSmall = countBytes(type) < kMinStreamedBytes;
    int64_t reserved = operandBytes;
    if (!isSmall)
      reserved += isSideInput(load, analysis)
                      ? countBytesAhead(*load->getBlock())
                      : 2 * operandBytes + 16 * 1024;
    if (!sharesRing(load, withLayout(type, *layout))) {
      if (bytes + reserved > availableBytes ||
          (isSmall && ++sideInputs > maxSideInputs))
        return;
      availableBytes -= bytes;
    }

    auto users = llvm::map_range(load->getUsers(), [&](Operation *user) {
      return load->getBlock()->findAncestorOpInBlock(*user);
    });
    ImplicitLocOpBuilder b(
        load.getLoc(),
        *llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock)));
    auto read = ConvertOp::create(b, type, load);
    load.getResult().replaceAllUsesExcept(read, read);
    load.getResult().setType(withLayout(type, *layout));
  });
}
