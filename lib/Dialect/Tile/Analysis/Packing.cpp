//===- Packing.cpp - Addresses for buffers that may overlap ---------------===//

#include "gpuc/Dialect/Tile/Packing.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace gpuc;

/// The most blocks that a search visits.
static constexpr int64_t maxEffort = 1 << 20;

Packing::Packing(ArrayRef<unsigned> order, Sizes sizes,
                 function_ref<bool(unsigned, unsigned)> staysApart)
    : order(order), apart(sizes.size(), BitVector(sizes.size())) {
  SmallVector<int64_t> offsets(sizes.size());
  for (auto [position, block] : enumerate(order)) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (unsigned other : order.take_front(position)) {
      if (!staysApart(block, other))
        continue;
      apart[block].set(other);
      apart[other].set(block);
      taken.emplace_back(offsets[other], offsets[other] + sizes[other]);
    }
    sort(taken);
    for (auto [begin, end] : taken)
      if (begin < offsets[block] + sizes[block])
        offsets[block] = std::max(offsets[block], end);
  }
  sortBy(offsets);
}

Packing Packing::choose(Sizes sizes, ArrayRef<int64_t> lengths,
                        function_ref<bool(unsigned, unsigned)> staysApart,
                        int64_t limit) {
  auto packFalling = [&](ArrayRef<int64_t> key) {
    auto order = to_vector(seq<unsigned>(sizes.size()));
    sort(order, [&](unsigned a, unsigned b) {
      return std::pair(-key[a], a) < std::pair(-key[b], b);
    });
    return Packing(order, sizes, staysApart);
  };
  // The first loses nothing where lifetimes nest, as they mostly do.
  Packing quick = packFalling(lengths), other = packFalling(sizes);
  if (other.getHeight(sizes) < quick.getHeight(sizes))
    std::swap(quick, other);
  int64_t effort = 0;
  return quick.getHeight(sizes) > limit &&
                 other.search(0, sizes, SmallVector<int64_t>(sizes.size()),
                              limit, effort)
             ? other
             : quick;
}

/// Only orders by offset and then by number are tried, which misses no packing.
bool Packing::search(size_t placed, Sizes sizes, ArrayRef<int64_t> floors,
                     int64_t limit, int64_t &effort) {
  auto rank = [&](unsigned block) { return std::pair(floors[block], block); };
  MutableArrayRef<unsigned> rest = MutableArrayRef(order).drop_front(placed);
  auto last =
      placed > 0 ? rank(order[placed - 1]) : std::pair<int64_t, unsigned>();
  effort += std::ssize(order);
  if (effort > maxEffort || any_of(rest, [&](unsigned block) {
        return std::max(floors[block], last.first) + sizes[block] > limit;
      }))
    return false;
  for (unsigned &next : rest) {
    if (rank(next) < last || effort > maxEffort)
      continue;
    SmallVector<int64_t> raised(floors);
    for (unsigned other : rest)
      if (apart[next][other])
        raised[other] = std::max(floors[other], floors[next] + sizes[next]);
    std::swap(rest.front(), next);
    if (search(placed + 1, sizes, raised, limit, effort))
      return true;
    std::swap(rest.front(), next);
  }
  return rest.empty();
}

void Packing::sortBy(ArrayRef<int64_t> offsets) {
  sort(order, [&](unsigned a, unsigned b) {
    return std::pair(offsets[a], a) < std::pair(offsets[b], b);
  });
}

/// How far from the start of `order` each block begins.
template <typename Range>
static SmallVector<int64_t> stack(const Range &order, ArrayRef<BitVector> apart,
                                  Packing::Sizes sizes) {
  SmallVector<int64_t> starts(sizes.size()), ends(sizes.size());
  for (unsigned block : order) {
    for (unsigned other : apart[block].set_bits())
      starts[block] = std::max(starts[block], ends[other]);
    ends[block] = starts[block] + sizes[block];
  }
  return starts;
}

SmallVector<int64_t> Packing::getOffsets(Sizes sizes) const {
  return stack(order, apart, sizes);
}

SmallVector<int64_t> Packing::getHeights(Sizes sizes) const {
  SmallVector<int64_t> heights = getOffsets(sizes),
                       above = stack(reverse(order), apart, sizes);
  for (unsigned block : order)
    heights[block] += sizes[block] + above[block];
  return heights;
}

int64_t Packing::getHeight(Sizes sizes) const {
  int64_t height = 0;
  for (auto [offset, size] : zip(getOffsets(sizes), sizes))
    height = std::max(height, offset + size);
  return height;
}

void Packing::spread(Sizes sizes, int64_t limit,
                     function_ref<int64_t(unsigned, unsigned)> cost) {
  SmallVector<int64_t> offsets = getOffsets(sizes);
  auto getCost = [&](unsigned block) {
    int64_t sum = 0;
    for (unsigned other : order) {
      if (other == block || !overlap(offsets, sizes, block, other))
        continue;
      if (apart[block][other])
        return INT64_MAX;
      sum += cost(block, other);
    }
    return sum;
  };

  for (unsigned block : reverse(order)) {
    auto best = std::pair(getCost(block), offsets[block]);
    SmallVector<int64_t> candidates = {0};
    for (unsigned other : order)
      candidates.push_back(offsets[other] + sizes[other]);
    sort(candidates);
    candidates.erase(unique(candidates), candidates.end());
    for (int64_t offset : candidates) {
      if (offset + sizes[block] > limit)
        break;
      offsets[block] = offset;
      best = std::min(best, {getCost(block), offset});
    }
    offsets[block] = best.second;
  }

  for (unsigned block : order)
    for (unsigned other : order)
      apart[block][other] =
          block != other && !overlap(offsets, sizes, block, other);
  sortBy(offsets);
}
