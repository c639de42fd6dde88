//===- RegisterLayouts.cpp - Spreading tiles over threads -----------------===//

#include "RegisterLayouts.h"

#include "CheapTiles.h"
#include "gpuc/Dialect/Tile/Lowering.h"
#include "gpuc/Layout/Algebra.h"
#include "gpuc/Layout/Distribution.h"
#include "gpuc/Target/SharedLayouts.h"
#include "gpuc/Target/Transposition.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace gpuc;
using namespace gpuc::tile;

//===----------------------------------------------------------------------===//
// Classes and links
//===----------------------------------------------------------------------===//

static bool needsLayout(Value value) {
  return isTile(value.getType()) && !getLayout(value.getType());
}

/// The tile that `access` loads or stores; a scalar if it moves one.
static Value getAccessed(AccessOpInterface access) {
  return writes(access) ? access->getOperand(0) : access->getResult(0);
}

namespace {

class Propagation {
public:
  Propagation(LaunchOp launch, unsigned warps, unsigned vectorBytes)
      : launch(launch), warps(warps), vectorBytes(vectorBytes) {}

  void run(const llvm::MapVector<Value, Layout> &accumulators);

private:
  using Derive = std::function<std::optional<Layout>(const Layout &)>;

  struct Link {
    Value from, to;
    Derive derive;
    /// Whether a layout for coalesced accesses is no longer one afterwards.
    bool breaksCoalescing = false;
    /// Whether it serves only an accumulator, and only where no other does.
    bool isLastResort = false;
  };

  struct Class {
    Value member;
    std::optional<Layout> layout;
    SmallVector<const Link *, 2> links;
    SmallVector<AccessOpInterface, 1> accesses;
    unsigned narrowestBits = 64;
    /// Of the widest member that is written to shared memory.
    unsigned sharedBits = 0;
    /// Where a member is written, perhaps once transposed, in its own axes.
    std::optional<SharedTile> target;
  };

  unsigned getId(Value tile);
  Class &getClass(Value tile) { return classes[members[ids[tile]]]; }
  /// Joins those of `values` that are tiles of `shape`.
  void join(ValueRange values, ArrayRef<int64_t> shape);
  void link(Value from, Value to, Derive derive, bool breaksCoalescing = false);
  void linkWindow(Value whole, Value part, ArrayRef<OpFoldResult> offsets);
  void linkWhole(SliceOp slice);
  void constrainAccess(AccessOpInterface access);
  void constrain(Operation *op);

  void spread(ArrayRef<Class *> seeds, bool fromAccumulator);
  void findTargets();
  std::optional<Layout> getTransposingLayout(const Class &tiles) const;
  Layout getCoalescedLayout(const Class &tiles) const;
  void convertIndices(AccessOpInterface access);

  LaunchOp launch;
  unsigned warps, vectorBytes;
  llvm::MapVector<Value, unsigned> ids;
  llvm::IntEqClasses members;
  std::vector<Link> links;
  std::vector<Class> classes;
};

} // namespace

unsigned Propagation::getId(Value tile) {
  unsigned id = ids.try_emplace(tile, ids.size()).first->second;
  members.grow(ids.size());
  return id;
}

void Propagation::join(ValueRange values, ArrayRef<int64_t> shape) {
  std::optional<unsigned> first;
  for (Value value : values) {
    if (!needsLayout(value) || getShape(value.getType()) != shape)
      continue;
    unsigned id = getId(value);
    first = members.join(first.value_or(id), id);
  }
}

void Propagation::link(Value from, Value to, Derive derive,
                       bool breaksCoalescing) {
  if (needsLayout(from) && needsLayout(to))
    links.push_back({from, to, std::move(derive), breaksCoalescing});
}

void Propagation::linkWindow(Value whole, Value part,
                             ArrayRef<OpFoldResult> offsets) {
  std::optional<SmallVector<int64_t>> origin = getConstantIntValues(offsets);
  if (!origin)
    return;
  link(whole, part,
       [origin, shape = getShape(part.getType())](const Layout &layout) {
         auto slice = sliceRegisters(layout, *origin, shape);
         return slice ? std::optional(slice->layout) : std::nullopt;
       });
}

/// The layout in which a tile of `shape` is cut into parts like `part` without
/// moving anything, if that wastes few registers.
static std::optional<Layout> repeatPart(const Layout &part,
                                        ArrayRef<int64_t> shape) {
  constexpr int64_t fewElements = 16;
  if (part.hasDeadSlots())
    return std::nullopt;
  Modes registers(part.modes(Input::Register));
  for (auto [axis, whole, own] : llvm::enumerate(shape, part.shape())) {
    if (whole % own != 0)
      return std::nullopt;
    registers.push_back({whole / own, own, static_cast<unsigned>(axis)});
  }
  if (domainSize(registers) > fewElements &&
      llvm::any_of(part.inputs(),
                   [&](Input input) { return part.isReplicated(input); }))
    return std::nullopt;
  return Layout({{Input::Register, registers},
                 {Input::Lane, Modes(part.modes(Input::Lane))},
                 {Input::Warp, Modes(part.modes(Input::Warp))}},
                shape);
}

void Propagation::linkWhole(SliceOp slice) {
  auto startsAtPart = [](auto pair) {
    auto [offset, extent] = pair;
    return offset >= 0 && offset % extent == 0;
  };
  Value whole = slice.getSource();
  if (needsLayout(slice) && needsLayout(whole) &&
      llvm::all_of(
          llvm::zip(slice.getStaticOffsets(), slice.getType().getShape()),
          startsAtPart))
    links.push_back(
        {.from = slice,
         .to = whole,
         .derive = [shape = getShape(whole.getType())](
                       const Layout &part) { return repeatPart(part, shape); },
         .isLastResort = true});
}

void Propagation::constrainAccess(AccessOpInterface access) {
  Value accessed = getAccessed(access);
  SmallVector<Value> values(access->getOperands());
  llvm::append_range(values, access->getResults());
  join(values, getShape(accessed.getType()));
  unsigned rank = access.getIndexShape().size();
  for (Value operand : access->getOperands())
    if (getShape(operand.getType()) != getShape(accessed.getType()))
      link(accessed, operand, [rank](const Layout &layout) {
        return getIndexLayout(layout, rank);
      });
}

void Propagation::constrain(Operation *op) {
  auto dropping = [](ArrayRef<int64_t> dims) {
    return [axes = llvm::to_vector_of<unsigned>(dims)](const Layout &layout) {
      return dropAxes(layout, axes);
    };
  };
  // Links the operand and the result both ways; `derive` also gets their types.
  auto linkBoth = [&](auto derive) {
    Value source = op->getOperand(0), result = op->getResult(0);
    for (auto [from, to] :
         {std::pair(source, result), std::pair(result, source)})
      link(from, to,
           [derive, fromType = cast<ShapedType>(from.getType()),
            toType = cast<ShapedType>(to.getType())](const Layout &layout) {
             return derive(layout, fromType, toType);
           });
  };

  TypeSwitch<Operation *>(op)
      .Case([&](AccessOpInterface access) { constrainAccess(access); })
      .Case([&](MmaOp mma) {
        join({mma.getAcc(), mma}, mma.getType().getShape());
      })
      .Case([&](ReduceOp reduce) {
        Value source = reduce.getSources().front(),
              result = reduce.getResult(0);
        join(reduce.getSources(), getShape(source.getType()));
        join(reduce.getResults(), getShape(result.getType()));
        link(source, result, dropping(reduce.getDims()));
      })
      .Case([&](BroadcastOp broadcast) {
        link(broadcast, broadcast.getSource(), dropping(broadcast.getDims()));
      })
      .Case([&](TransposeOp transpose) {
        auto permuting = [](ArrayRef<int64_t> permutation) {
          return [order = llvm::to_vector_of<unsigned>(permutation)](
                     const Layout &layout) {
            return layout.permuteOutputs(order);
          };
        };
        ArrayRef<int64_t> permutation = transpose.getPermutation();
        link(transpose.getSource(), transpose, permuting(permutation),
             /*breaksCoalescing=*/true);
        link(transpose, transpose.getSource(),
             permuting(invertPermutationVector(permutation)),
             /*breaksCoalescing=*/true);
      })
      .Case([&](ReshapeOp) {
        linkBoth([](const Layout &layout, ShapedType, ShapedType to) {
          return reshapeLayout(layout, to.getShape());
        });
      })
      .Case([&](BitcastOp) {
        linkBoth([](const Layout &layout, ShapedType from, ShapedType to) {
          return regroupLayout(layout, from.getElementTypeBitWidth(),
                               to.getElementTypeBitWidth());
        });
      })
      .Case([&](SliceOp slice) {
        linkWindow(slice.getSource(), slice, slice.getMixedOffsets());
        linkWhole(slice);
      })
      .Case([&](InsertOp insert) {
        join({insert.getDest(), insert}, insert.getType().getShape());
        linkWindow(insert, insert.getSource(), insert.getMixedOffsets());
      })
      .Case([&](ConcatenateOp concatenate) {
        if (llvm::all_equal(concatenate.getSources().getTypes()))
          link(
              concatenate.getSources().front(), concatenate,
              [shape = concatenate.getType().getShape()](const Layout &part) {
                return repeatPart(part, shape);
              },
              /*breaksCoalescing=*/true);
        SmallVector<int64_t> origin(concatenate.getType().getRank());
        for (Value source : concatenate.getSources()) {
          linkWindow(concatenate, source,
                     getAsIndexOpFoldResult(op->getContext(), origin));
          origin[concatenate.getDim()] +=
              getShape(source.getType())[concatenate.getDim()];
        }
      })
      .Case<scf::ForOp, scf::WhileOp, scf::IfOp>([&](auto) {
        forEachForwardedValue(op, [&](OpOperand &operand, Value target) {
          join({operand.get(), target}, getShape(target.getType()));
        });
      })
      .Default([&](auto) {
        if (op->hasTrait<OpTrait::IsTerminator>())
          return;
        SmallVector<Value> values(op->getOperands());
        llvm::append_range(values, op->getResults());
        for (Value value : values)
          join(values, getShape(value.getType()));
      });
}

//===----------------------------------------------------------------------===//
// Assignment
//===----------------------------------------------------------------------===//

void Propagation::spread(ArrayRef<Class *> seeds, bool fromAccumulator) {
  SmallVector<Class *> queue(seeds);
  auto follow = [&](const Link *link) {
    Class &target = getClass(link->to);
    if (target.layout || (link->breaksCoalescing && !fromAccumulator &&
                          !target.accesses.empty()))
      return;
    target.layout = link->derive(*getClass(link->from).layout);
    if (target.layout)
      queue.push_back(&target);
  };
  SmallVector<const Link *> deferred;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const Link *link : queue[next]->links) {
      if (!link->isLastResort)
        follow(link);
      else if (fromAccumulator)
        deferred.push_back(link);
    }
    while (next + 1 == queue.size() && !deferred.empty())
      follow(deferred.pop_back_val());
  }
}

void Propagation::findTargets() {
  launch.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (!isa<ConvertOp, TransposeOp>(op) || !needsLayout(op->getOperand(0)))
      return;
    Class &tiles = getClass(op->getOperand(0));
    Value result = op->getResult(0);
    if (isInSharedMemory(result.getType())) {
      unsigned bits = getStorageBits(result.getType());
      tiles.sharedBits = std::max(tiles.sharedBits, bits);
      tiles.target = {*getLayout(result.getType()), bits};
    } else if (auto transpose = dyn_cast<TransposeOp>(op);
               transpose && needsLayout(result) && getClass(result).target) {
      tiles.target = getClass(result).target;
      tiles.target->layout =
          tiles.target->layout.permuteInputs(llvm::to_vector_of<unsigned>(
              invertPermutationVector(transpose.getPermutation())));
    }
  });
}

/// For a matrix that is loaded one way round and written to shared memory the
/// other. It will mostly be read from a slot too; see `prefetchLoads`.
std::optional<Layout>
Propagation::getTransposingLayout(const Class &tiles) const {
  ArrayRef<int64_t> shape = getShape(tiles.member.getType());
  if (!tiles.target || shape.size() != 2 || tiles.accesses.empty() ||
      !llvm::all_of(tiles.accesses, llvm::IsaPred<LoadOp>))
    return std::nullopt;
  AccessOpInterface load = tiles.accesses.front();
  unsigned bits = getStorageBits(load.getAccessType());
  std::optional<unsigned> axis = getContiguousAxis(load);
  if (!axis || *axis == getDenseAxis(tiles.target->layout))
    return std::nullopt;
  std::optional<Layout> source = swizzledLayout(shape, *axis, bits);
  return source
             ? transposingLayout(shape, {*source, bits}, *tiles.target, warps)
             : std::nullopt;
}

Layout Propagation::getCoalescedLayout(const Class &tiles) const {
  ArrayRef<int64_t> shape = getShape(tiles.member.getType());
  auto order =
      llvm::to_vector(llvm::reverse(llvm::seq<unsigned>(shape.size())));
  if (shape.empty())
    return blockedLayout(shape, order, 1, warps);

  // Runs serve the narrowest access that can use them.
  unsigned bits = tiles.accesses.empty() ? tiles.narrowestBits : UINT_MAX;
  for (AccessOpInterface access : tiles.accesses) {
    std::optional<unsigned> axis = getContiguousAxis(access);
    if (!axis || getStorageBits(access.getAccessType()) >= bits)
      continue;
    bits =
        isa<AtomicOp>(access) ? bits : getStorageBits(access.getAccessType());
    std::ranges::rotate(order, llvm::find(order, *axis));
  }
  // There, a run that takes two stores would meet its neighbours' banks.
  bits = std::max(bits, tiles.sharedBits);
  int64_t share = ShapedType::getNumElements(shape) / (warps * lanesPerWarp);
  int64_t run = llvm::bit_floor(
      std::max<uint64_t>(std::min<int64_t>(vectorBytes * 8 / bits, share), 1));
  return blockedLayout(shape, order, std::gcd(run, shape[order.front()]),
                       warps);
}

/// Unlike the ops that rearrange tiles, an access moves nothing between
/// threads.
void Propagation::convertIndices(AccessOpInterface access) {
  if (!isInRegisters(access.getAccessType()))
    return;
  const Layout *accessed = getLayout(access.getAccessType());
  ImplicitLocOpBuilder b(access.getLoc(), access);
  for (OpOperand &operand : access->getOpOperands()) {
    Type type = operand.get().getType();
    if (!isTile(type) || getShape(type) == getShape(access.getAccessType()))
      continue;
    Type wanted =
        withLayout(type, getIndexLayout(*accessed, getShape(type).size()));
    if (type != wanted)
      operand.set(ConvertOp::create(b, wanted, operand.get()));
  }
}

void Propagation::run(const llvm::MapVector<Value, Layout> &accumulators) {
  launch.getRegion().walk([&](Operation *op) {
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (needsLayout(value))
        getId(value);
    constrain(op);
  });
  members.compress();
  classes.resize(members.getNumClasses());
  for (Value tile : ids.keys()) {
    Class &tiles = getClass(tile);
    tiles.member = tile;
    tiles.narrowestBits =
        std::min(tiles.narrowestBits, getStorageBits(tile.getType()));
  }
  findTargets();
  for (const Link &link : links)
    getClass(link.from).links.push_back(&link);
  launch.walk([&](AccessOpInterface access) {
    if (needsLayout(getAccessed(access)))
      getClass(getAccessed(access)).accesses.push_back(access);
  });

  SmallVector<Class *> seeds;
  for (const auto &[tile, layout] : accumulators) {
    seeds.push_back(&getClass(tile));
    seeds.back()->layout = layout;
  }
  spread(seeds, /*fromAccumulator=*/true);

  seeds = llvm::to_vector(llvm::make_pointer_range(classes));
  llvm::sort(seeds, [](const Class *a, const Class *b) {
    auto weigh = [](const Class *tiles) {
      ArrayRef<int64_t> shape = getShape(tiles->member.getType());
      return std::tuple(ShapedType::getNumElements(shape),
                        !tiles->accesses.empty(), shape.size());
    };
    return std::pair(weigh(b), a) < std::pair(weigh(a), b);
  });
  for (Class *seed : seeds) {
    if (seed->layout)
      continue;
    seed->layout = getTransposingLayout(*seed);
    if (!seed->layout)
      seed->layout = getCoalescedLayout(*seed);
    spread(seed, /*fromAccumulator=*/false);
  }

  for (Value tile : ids.keys()) {
    RankedTensorType type = withLayout(tile.getType(), *getClass(tile).layout);
    tile.setType(type);
    if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
      constant.setValueAttr(
          cast<DenseElementsAttr>(constant.getValue()).reshape(type));
  }
  launch.walk([&](AccessOpInterface access) { convertIndices(access); });
}

void tile::assignRegisterLayouts(
    LaunchOp launch, unsigned warps, unsigned vectorBytes,
    const llvm::MapVector<Value, Layout> &accumulators) {
  copyCheapTiles(launch);
  Propagation(launch, warps, vectorBytes).run(accumulators);
}
