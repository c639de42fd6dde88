//===- Algebra.cpp - Operations on layouts --------------------------------===//

#include "gpuc/Layout/Algebra.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace gpuc {

int64_t domainSize(ArrayRef<Mode> modes) {
  int64_t size = 1;
  for (const Mode &mode : modes)
    size *= mode.extent;
  return size;
}

int64_t evaluate(ArrayRef<Mode> modes, int64_t index, unsigned axis) {
  int64_t sum = 0;
  for (const Mode &mode : modes) {
    if (mode.axis == axis)
      sum += index % mode.extent * mode.stride;
    index /= mode.extent;
  }
  return sum;
}

bool stridesAreMultiples(ArrayRef<Mode> modes, int64_t unit) {
  return all_of(modes, [&](const Mode &mode) {
    return mode.extent == 1 || mode.stride % unit == 0;
  });
}

Modes coalesce(ArrayRef<Mode> modes) {
  Modes result;
  for (Mode mode : modes) {
    if (mode.extent == 1)
      continue;
    if (mode.stride == 0)
      mode.axis = 0;
    if (!result.empty() && result.back().axis == mode.axis &&
        result.back().extent * result.back().stride == mode.stride)
      result.back().extent *= mode.extent;
    else
      result.push_back(mode);
  }
  return result;
}

/// The mode that takes `extent` steps of `step`, if that is forward along at
/// most one axis.
static std::optional<Mode> modeOfStep(int64_t extent, ArrayRef<int64_t> step) {
  Mode mode{extent, 0, 0};
  for (auto [axis, distance] : enumerate(step)) {
    if (distance == 0)
      continue;
    if (distance < 0 || mode.stride != 0)
      return std::nullopt;
    mode.stride = distance;
    mode.axis = axis;
  }
  return mode;
}

std::optional<Modes> inferModes(ArrayRef<Coordinates> points) {
  // In coalesced form, each mode is the longest run of equal steps.
  Modes modes;
  int64_t size = points.size();
  for (int64_t weight = 1; weight < size; weight *= modes.back().extent) {
    std::optional<Mode> mode = modeOfStep(2, points[weight]);
    if (!mode)
      return std::nullopt;
    auto continuesRun = [&](int64_t digit) {
      return all_of_zip(
          points[digit * weight], points[weight],
          [&](int64_t x, int64_t step) { return x == digit * step; });
    };
    while (mode->extent * weight < size && continuesRun(mode->extent))
      ++mode->extent;
    modes.push_back(*mode);
  }
  if (domainSize(modes) != size)
    return std::nullopt;
  for (auto [index, point] : enumerate(points))
    for (auto [axis, coordinate] : enumerate(point))
      if (evaluate(modes, index, axis) != coordinate)
        return std::nullopt;
  return modes;
}

namespace {

/// Passes modes through an outer function, one at a time. The outer function is
/// additive only while no digit of its index overflows, so this tracks the room
/// that all the modes so far have left in each digit.
class Composer {
public:
  explicit Composer(ArrayRef<Mode> modes) : outer(coalesce(modes)) {
    for (const Mode &mode : outer) {
      room.push_back(mode.extent - 1);
      rank = std::max(rank, mode.axis + 1);
    }
  }

  /// Appends the image of `inner` to `result`, or returns false.
  bool append(Mode inner, Modes &result) {
    while (inner.extent > 1) {
      if (inner.stride >= domainSize(outer))
        return false;
      // Go as far as the first carry; the rest is a mode of larger stride.
      Coordinates digits = digitsOf(inner.stride);
      int64_t steps = inner.extent;
      for (auto [mode, digit] : zip_equal(outer, digits))
        if (digit != 0)
          steps = std::min(steps, divideCeilSigned(mode.extent, digit));
      if (inner.extent % steps != 0)
        return false;

      Coordinates step(rank);
      for (auto [mode, digit, left] : zip_equal(outer, digits, room)) {
        step[mode.axis] += digit * mode.stride;
        left -= (steps - 1) * digit;
        if (left < 0)
          return false;
      }
      std::optional<Mode> image = modeOfStep(steps, step);
      if (!image)
        return false;
      result.push_back(*image);
      inner.extent /= steps;
      inner.stride *= steps;
    }
    return true;
  }

  std::optional<Modes> map(ArrayRef<Mode> inner) {
    Modes result;
    for (const Mode &mode : coalesce(inner))
      if (mode.axis != 0 || !append(mode, result))
        return std::nullopt;
    return coalesce(result);
  }

private:
  Coordinates digitsOf(int64_t index) const {
    Coordinates digits;
    for (const Mode &mode : outer) {
      digits.push_back(index % mode.extent);
      index /= mode.extent;
    }
    return digits;
  }

  Modes outer;
  Coordinates room;
  unsigned rank = 0;
};

/// A mode, and what its digit is worth in the index.
struct WeightedMode : Mode {
  int64_t weight;
};

} // namespace

std::optional<Modes> compose(ArrayRef<Mode> outer, ArrayRef<Mode> inner) {
  return Composer(outer).map(inner);
}

std::optional<Layout> compose(const Layout &outer, const Layout &inner) {
  SmallVector<Composer> composers;
  for (Input input : outer.inputs()) {
    if (!input.isDim())
      return std::nullopt;
    composers.emplace_back(outer.modes(input));
  }
  if (composers.size() != inner.shape().size() || inner.swizzle() ||
      inner.hasDeadSlots())
    return std::nullopt;

  SmallVector<Layout::InputModes> inputs;
  for (Input input : inner.inputs()) {
    Modes &result = inputs.emplace_back(input, Modes()).second;
    for (const Mode &mode : inner.modes(input)) {
      if (mode.stride == 0)
        result.push_back(mode);
      else if (!composers[mode.axis].append(mode, result))
        return std::nullopt;
    }
  }
  return Layout(inputs, outer.shape(), outer.swizzle());
}

static SmallVector<WeightedMode> sortByStride(ArrayRef<Mode> modes) {
  SmallVector<WeightedMode> sorted;
  int64_t weight = 1;
  for (const Mode &mode : coalesce(modes)) {
    assert(mode.axis == 0 && "the output is not an index");
    sorted.push_back({mode, weight});
    weight *= mode.extent;
  }
  sort(sorted, [](const WeightedMode &a, const WeightedMode &b) {
    return std::pair(a.stride, a.weight) < std::pair(b.stride, b.weight);
  });
  return sorted;
}

std::optional<Modes> complement(ArrayRef<Mode> modes, int64_t size) {
  Modes gaps;
  int64_t covered = 1;
  for (const Mode &mode : sortByStride(modes)) {
    if (mode.stride == 0)
      continue;
    if (mode.stride % covered != 0)
      return std::nullopt;
    gaps.push_back({mode.stride / covered, covered});
    covered = mode.extent * mode.stride;
  }
  if (size < 1 || size % covered != 0)
    return std::nullopt;
  gaps.push_back({size / covered, covered});
  return coalesce(gaps);
}

Modes rightInverse(ArrayRef<Mode> modes) {
  Modes inverse;
  for (const WeightedMode &mode : sortByStride(modes))
    if (mode.stride == domainSize(inverse))
      inverse.push_back({mode.extent, mode.weight});
  return coalesce(inverse);
}

std::optional<Modes> leftInverse(ArrayRef<Mode> modes) {
  // The last digit widens over the gap to the next stride, where no value lies.
  Modes inverse = {{1, 0}};
  int64_t lastStride = 1;
  for (const WeightedMode &mode : sortByStride(modes)) {
    if (mode.stride % lastStride != 0 ||
        mode.stride / lastStride < inverse.back().extent)
      return std::nullopt;
    inverse.back().extent = mode.stride / lastStride;
    inverse.push_back({mode.extent, mode.weight});
    lastStride = mode.stride;
  }
  return coalesce(inverse);
}

std::optional<Tiling> logicalDivide(ArrayRef<Mode> modes,
                                    ArrayRef<Mode> tiler) {
  std::optional<Modes> origins = complement(tiler, domainSize(modes));
  if (!origins)
    return std::nullopt;
  Composer composer(modes);
  std::optional<Modes> tile = composer.map(tiler);
  std::optional<Modes> rest = tile ? composer.map(*origins) : std::nullopt;
  if (!rest)
    return std::nullopt;
  return Tiling{*tile, *rest};
}

std::optional<Tiling> logicalProduct(ArrayRef<Mode> tile,
                                     ArrayRef<Mode> repeats) {
  int64_t span = 1;
  for (const Mode &mode : coalesce(tile))
    span = std::max(span, mode.extent * mode.stride);
  // Each span has room for at least one copy, so this many spans are enough.
  int64_t copies = evaluate(repeats, domainSize(repeats) - 1) + 1;
  std::optional<Modes> origins = complement(tile, span * copies);
  std::optional<Modes> rest =
      origins ? compose(*origins, repeats) : std::nullopt;
  if (!rest)
    return std::nullopt;
  return Tiling{coalesce(tile), *rest};
}

} // namespace gpuc
