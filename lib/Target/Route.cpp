//===- Route.cpp - Moves within warps -------------------------------------===//

#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/Move.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <set>

using namespace llvm;

namespace gpuc {

Coordinates MoveSide::getOffsets(int64_t reg) const {
  Coordinates point = layout.contribution(Input::Register, reg);
  for (auto [coordinate, offset] : zip_equal(point, offsets))
    coordinate += offset;
  return point;
}

ThreadReach::ThreadReach(const MoveSide &side)
    : sums(side.offsets.size(), {0}), dynamicAxes(side.dynamicAxes) {
  Modes modes = {side.sweep};
  append_range(modes, side.layout.modes(Input::Lane));
  append_range(modes, side.layout.modes(Input::Warp));
  for (const Mode &mode : modes) {
    if (mode.stride == 0)
      continue;
    Coordinates &along = sums[mode.axis];
    for (size_t i : seq<size_t>(along.size() * (mode.extent - 1)))
      along.push_back(along[i] + mode.stride);
  }
  for (Coordinates &along : sums)
    sort(along);
}

bool ThreadReach::any(unsigned axis, int64_t low, int64_t high) const {
  const int64_t *first = lower_bound(sums[axis], low);
  return is_contained(dynamicAxes, axis) ||
         (first != sums[axis].end() && *first < high);
}

bool ThreadReach::all(unsigned axis, int64_t low, int64_t high) const {
  return !is_contained(dynamicAxes, axis) && low <= 0 && span(axis) <= high;
}

bool ThreadReach::anyInside(ArrayRef<int64_t> point,
                            ArrayRef<int64_t> shape) const {
  return all_of(seq<unsigned>(shape.size()), [&](unsigned axis) {
    return any(axis, -point[axis], shape[axis] - point[axis]);
  });
}

int64_t applyBitMap(ArrayRef<int64_t> images, int64_t value) {
  int64_t result = 0;
  for (auto [bit, image] : enumerate(images))
    if ((value >> bit) & 1)
      result ^= image;
  return result;
}

/// Pairs of a lane and the lane that it reads.
using LanePairs = SmallVector<std::pair<int64_t, int64_t>>;

/// A map that agrees with `pairs`, and is the identity if that does.
static std::optional<LaneMap> fitLaneMap(const LanePairs &pairs) {
  // Solve for `lane ^ source` as an affine function over F2. One more input
  // bit, always set, stands for the constant.
  LaneMap map;
  constexpr unsigned inputBits = 6;
  std::array<std::pair<int64_t, int64_t>, inputBits> pivots{};
  auto eliminate = [&](int64_t input) {
    int64_t output = 0;
    for (unsigned bit : reverse(seq(inputBits))) {
      if ((input >> bit) & 1) {
        input ^= pivots[bit].first;
        output ^= pivots[bit].second;
      }
    }
    return std::pair(input, output);
  };
  for (auto [lane, source] : pairs)
    if (auto [rest, output] = eliminate(lane | lanesPerWarp); rest != 0)
      pivots[Log2_64(rest)] = {rest, output ^ lane ^ source};
  for (int64_t &image : map.images)
    image ^= eliminate(image).second;
  map.flip = eliminate(lanesPerWarp).second;

  auto agrees = [&](auto pair) { return map.apply(pair.first) == pair.second; };
  if (all_of(pairs, agrees))
    return map;
  map = LaneMap();
  map.rotation = (pairs[0].second - pairs[0].first) & (lanesPerWarp - 1);
  return all_of(pairs, agrees) ? std::optional(map) : std::nullopt;
}

/// The bits of a lane's index that do not change what it holds.
static int64_t getReplicatingBits(const Layout &layout) {
  int64_t bits = 0;
  for (int64_t bit = 1; bit < lanesPerWarp; bit *= 2)
    if (all_of(layout.contribution(Input::Lane, bit),
               [](int64_t x) { return x == 0; }))
      bits |= bit;
  return bits;
}

namespace {

/// The slots that the first `lanes` lanes of a warp have on one side.
class WarpSlots {
public:
  WarpSlots(const MoveSide &side, int64_t lanes) {
    for (int64_t reg : seq(side.layout.size(Input::Register)))
      registers.push_back(side.getOffsets(reg));
    for (int64_t lane : seq(lanes))
      origins.push_back(side.layout.contribution(Input::Lane, lane));
  }

  int64_t size() const { return registers.size(); }
  Coordinates get(int64_t reg, int64_t lane) const {
    Coordinates point = registers[reg];
    for (auto [coordinate, origin] : zip_equal(point, origins[lane]))
      coordinate += origin;
    return point;
  }

private:
  SmallVector<Coordinates, 0> registers, origins;
};

} // namespace

/// The route among the first `lanes` lanes of each warp, for a move whose other
/// threads add the same to both sides. `others` is what they add.
static std::optional<Route> findRoute(const Move &move, int64_t lanes,
                                      const ThreadReach &others) {
  Coordinates spans;
  for (unsigned axis : seq<unsigned>(move.shape().size()))
    spans.push_back(move.from.layout.span(axis));
  // Points that the source cannot reach share the key -1.
  auto getKey = [&](const Coordinates &point) -> int64_t {
    int64_t key = 0;
    for (auto [x, offset, span] : zip_equal(point, move.from.offsets, spans)) {
      if (x < offset || x - offset >= span)
        return -1;
      key = key * span + x - offset;
    }
    return key;
  };
  WarpSlots from(move.from, lanes), to(move.to, lanes);
  DenseMap<int64_t, std::pair<unsigned, int64_t>> holders;
  for (int64_t lane : seq(lanes))
    for (int64_t reg : seq(from.size()))
      holders.try_emplace(getKey(from.get(reg, lane)), reg, lane);

  int64_t replicating = getReplicatingBits(move.from.layout);
  Route route(to.size());
  for (auto [reg, pieces] : enumerate(route)) {
    SmallMapVector<unsigned, LanePairs, 2> bySource;
    for (int64_t lane : seq(lanes)) {
      Coordinates point = to.get(reg, lane);
      if (!others.anyInside(point, move.shape()))
        continue;
      auto holder = holders.find(getKey(point));
      if (holder == holders.end())
        return std::nullopt;
      bySource[holder->second.first].emplace_back(
          lane, holder->second.second | (lane & replicating));
    }
    for (const auto &[source, pairs] : bySource) {
      std::optional<LaneMap> map = fitLaneMap(pairs);
      if (!map)
        return std::nullopt;
      uint32_t mask = lanes == 1 ? ~0U : 0;
      for (int64_t lane : make_first_range(pairs))
        mask |= 1U << lane;
      pieces.push_back({mask, source, *map});
    }
  }
  return route;
}

/// Whether `route` beats two barriers and vector accesses.
static bool isCheap(const Route &route, unsigned elementBytes) {
  constexpr size_t barrierCost = 32;
  constexpr size_t selectsPerShuffle = 2;
  std::set<std::pair<unsigned, LaneMap>> shuffles;
  size_t selects = 0;
  for (ArrayRef<RoutePiece> pieces : route) {
    selects += pieces.empty() ? 0 : pieces.size() - 1;
    for (const RoutePiece &piece : pieces)
      if (piece.source != LaneMap())
        shuffles.emplace(piece.reg, piece.source);
  }
  return shuffles.size() + selects / selectsPerShuffle <=
         barrierCost + route.size() * std::min(elementBytes, 4U) / 4;
}

/// Whether each warp that needs anything starts at the same point on both
/// sides.
static bool warpsAgree(const Move &move) {
  return all_of(seq(move.to.layout.size(Input::Warp)), [&](int64_t warp) {
    Coordinates start = move.to.layout.contribution(Input::Warp, warp);
    for (auto [x, offset, extent] :
         zip_equal(start, move.to.offsets, move.shape()))
      if (x + offset >= extent)
        return true;
    return start == move.from.layout.contribution(Input::Warp, warp);
  });
}

std::optional<Route> planRoute(const Move &move) {
  for (const MoveSide *side : {&move.from, &move.to})
    if (side->irregular || !side->dynamicAxes.empty() || side->sweep.extent > 1)
      return std::nullopt;
  if (!warpsAgree(move))
    return std::nullopt;

  const Layout &to = move.to.layout;
  if (move.from.layout.modes(Input::Lane) == to.modes(Input::Lane))
    if (std::optional<Route> route = findRoute(move, 1, ThreadReach(move.to)))
      return route;

  MoveSide warps(
      Layout({{Input::Warp, Modes(to.modes(Input::Warp))}}, to.shape()));
  std::optional<Route> route =
      findRoute(move, lanesPerWarp, ThreadReach(warps));
  return route && isCheap(*route, move.elementBytes) ? route : std::nullopt;
}

} // namespace gpuc
