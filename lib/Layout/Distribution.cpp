//===- Distribution.cpp - Register layouts for tile ops -------------------===//

#include "gpuc/Layout/Distribution.h"

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <map>

using namespace llvm;

namespace gpuc {

//===----------------------------------------------------------------------===//
// Blocked layouts
//===----------------------------------------------------------------------===//

namespace {
/// The lanes and warps along each of the first few axes, fastest first.
struct Spread {
  Coordinates lanes, warps;
  /// The runs that this leaves to each thread.
  int64_t runs = 1;

  bool isBetterThan(const Spread &other) const {
    return std::tie(runs, warps.front(), other.lanes, warps) <
           std::tie(other.runs, other.warps.front(), lanes, other.warps);
  }
};
} // namespace

/// The best way to spread `runs[i]` runs along each axis.
static Spread findSpread(ArrayRef<int64_t> runs, int64_t allWarps) {
  // Eight lanes of 16 bytes fill a cache line.
  constexpr int64_t lanesToCoalesce = 8;
  // The best spread so far for each count of lanes and warps that it leaves.
  using Frontier = std::map<std::pair<int64_t, int64_t>, Spread>;
  Frontier best = {{{lanesPerWarp, allWarps}, Spread()}};
  for (auto [position, count] : enumerate(runs)) {
    auto useful = static_cast<int64_t>(PowerOf2Ceil(count));
    int64_t fewest = position == 0 ? std::min(useful, lanesToCoalesce) : 1;
    Frontier next;
    for (const auto &[left, before] : best) {
      for (int64_t lanes = fewest; lanes <= std::min(useful, left.first);
           lanes *= 2) {
        for (int64_t warps : seq_inclusive<int64_t>(1, left.second)) {
          if (left.second % warps != 0)
            continue;
          Spread spread = before;
          spread.lanes.push_back(lanes);
          spread.warps.push_back(warps);
          spread.runs *= divideCeilSigned(count, lanes * warps);
          auto [entry, isNew] = next.try_emplace(
              {left.first / lanes, left.second / warps}, spread);
          if (!isNew && spread.isBetterThan(entry->second))
            entry->second = spread;
        }
      }
    }
    best = std::move(next);
  }
  return min_element(best,
                     [](const auto &a, const auto &b) {
                       return a.second.isBetterThan(b.second);
                     })
      ->second;
}

Layout blockedLayout(ArrayRef<int64_t> shape, ArrayRef<unsigned> order,
                     int64_t vector, unsigned warps) {
  assert(isPermutation(order, shape.size()) && vector > 0 && warps > 0);
  // The length of a run, and the number of runs, along each axis of `order`.
  Coordinates lengths, runs;
  for (unsigned axis : order) {
    lengths.push_back(lengths.empty() ? std::min(vector, shape[axis]) : 1);
    runs.push_back(divideCeilSigned(shape[axis], lengths.back()));
  }
  Spread spread = findSpread(runs, warps);

  Modes registerModes, laneModes, warpModes;
  for (auto [axis, length, count, lanes, warpsAlong] :
       zip_equal(order, lengths, runs, spread.lanes, spread.warps)) {
    int64_t threads = lanes * warpsAlong;
    registerModes.push_back({length, 1, axis});
    laneModes.push_back({lanes, length, axis});
    warpModes.push_back({warpsAlong, length * lanes, axis});
    registerModes.push_back(
        {divideCeilSigned(count, threads), length * threads, axis});
  }
  laneModes.push_back({lanesPerWarp / domainSize(laneModes), 0});
  warpModes.push_back({warps / domainSize(warpModes), 0});
  return Layout({{Input::Register, registerModes},
                 {Input::Lane, laneModes},
                 {Input::Warp, warpModes}},
                shape);
}

//===----------------------------------------------------------------------===//
// Derived layouts
//===----------------------------------------------------------------------===//

/// The modes of `layout`, with `change` applied to those that do not replicate.
static SmallVector<Layout::InputModes>
mapModes(const Layout &layout, function_ref<Mode(Input, Mode)> change) {
  SmallVector<Layout::InputModes> inputs;
  for (Input input : layout.inputs()) {
    Modes &modes = inputs.emplace_back(input, Modes()).second;
    for (const Mode &mode : layout.modes(input))
      modes.push_back(mode.stride == 0 ? mode : change(input, mode));
  }
  return inputs;
}

Layout mapAxes(const Layout &layout, ArrayRef<Mode> steps,
               ArrayRef<int64_t> shape) {
  auto map = [&](Input, Mode mode) {
    const Mode &step = steps[mode.axis];
    return Mode{mode.extent, mode.stride * step.stride,
                step.stride == 0 ? 0 : step.axis};
  };
  return Layout(mapModes(layout, map), shape);
}

Layout dropAxes(const Layout &layout, ArrayRef<unsigned> axes) {
  Coordinates shape;
  for (auto [axis, extent] : enumerate(layout.shape()))
    if (!is_contained(axes, axis))
      shape.push_back(extent);
  auto drop = [&](Input input, Mode mode) {
    if (is_contained(axes, mode.axis))
      return Mode{input == Input::Register ? 1 : mode.extent, 0};
    mode.axis -=
        count_if(axes, [&](unsigned axis) { return axis < mode.axis; });
    return mode;
  };
  return Layout(mapModes(layout, drop), shape);
}

std::optional<Layout> reshapeLayout(const Layout &layout,
                                    ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> from = layout.shape();
  if (layout.isShared() || layout.swizzle() ||
      product_of(from) != product_of(shape))
    return std::nullopt;
  if (from == shape)
    return layout;

  // Both shapes fall into groups of axes with equal sizes. Each group of the
  // old shape is flattened into one index, which is then split anew. Only a
  // group's slowest axis can have dead slots: they would alias on any other.
  SmallVector<Mode> flatOf(from.size());
  SmallVector<Layout::InputModes> splits;
  Coordinates flatShape;
  Coordinates padded(shape);
  size_t oldAxis = from.size(), newAxis = shape.size();
  for (int64_t left = product_of(from); left > 1;) {
    unsigned group = splits.size();
    Modes split;
    int64_t oldSize = 1, oldSpan = 1;
    do {
      if (oldSize > domainSize(split)) {
        --newAxis;
        split.push_back({shape[newAxis], 1, static_cast<unsigned>(newAxis)});
      } else if (from[--oldAxis] > 1) {
        if (oldSpan > oldSize)
          return std::nullopt;
        flatOf[oldAxis] = {from[oldAxis], oldSize, group};
        oldSpan = oldSize * std::max(from[oldAxis], layout.span(oldAxis));
        oldSize *= from[oldAxis];
      }
    } while (oldSize == 1 || oldSize != domainSize(split));
    left /= oldSize;
    Mode &slowest = split.back();
    slowest.extent = divideCeilSigned(oldSpan, oldSize / slowest.extent);
    padded[slowest.axis] = slowest.extent;
    flatShape.push_back(domainSize(split));
    splits.emplace_back(Input::dim(group), split);
  }
  for (auto [axis, extent] : enumerate(from))
    if (extent == 1 && layout.span(axis) > 1)
      return std::nullopt;

  if (splits.empty())
    return mapAxes(layout, flatOf, shape);
  std::optional<Layout> composed =
      compose(Layout(splits, padded), mapAxes(layout, flatOf, flatShape));
  if (!composed)
    return std::nullopt;
  return Layout(mapModes(*composed, [](Input, Mode mode) { return mode; }),
                shape);
}

Layout splitElements(const Layout &layout, int64_t parts) {
  if (parts == 1)
    return layout;
  Coordinates shape(layout.shape());
  unsigned last = shape.size() - 1;
  shape.back() *= parts;
  auto inputs = mapModes(layout, [&](Input, Mode mode) {
    mode.stride *= mode.axis == last ? parts : 1;
    return mode;
  });
  if (inputs.empty() || inputs.front().first != Input::Register)
    inputs.insert(inputs.begin(), {Input::Register, {}});
  Modes &registers = inputs.front().second;
  registers.insert(registers.begin(), {parts, 1, last});
  return Layout(inputs, shape);
}

std::optional<Layout> regroupLayout(const Layout &layout, unsigned fromBits,
                                    unsigned toBits) {
  if (fromBits == toBits)
    return layout;
  Coordinates shape(layout.shape());
  auto [narrow, wide] = std::minmax(fromBits, toBits);
  if (layout.isShared() || layout.swizzle() || shape.empty() ||
      wide % narrow != 0 || shape.back() * fromBits % toBits != 0)
    return std::nullopt;
  int64_t ratio = wide / narrow;
  unsigned last = shape.size() - 1;
  shape.back() = shape.back() * fromBits / toBits;

  if (fromBits > toBits)
    return splitElements(layout, ratio);

  // The digits that choose a part of a wide element must all be registers'.
  int64_t parts = 1;
  bool fits = layout.coversExactly();
  auto inputs = mapModes(layout, [&](Input input, Mode mode) {
    if (mode.axis != last)
      return mode;
    if (mode.stride % ratio == 0)
      return Mode{mode.extent, mode.stride / ratio, last};
    int64_t within = std::min(mode.extent, ratio / mode.stride);
    if (input != Input::Register || ratio % mode.stride != 0 ||
        mode.extent % within != 0) {
      fits = false;
      return mode;
    }
    parts *= within;
    return Mode{mode.extent / within, 1, last};
  });
  if (!fits || parts != ratio)
    return std::nullopt;
  return Layout(inputs, shape);
}

} // namespace gpuc
