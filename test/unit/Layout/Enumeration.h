//===- Enumeration.h - Random layouts, and their judges ---------*- C++ -*-===//

#ifndef GPUC_TEST_UNIT_LAYOUT_ENUMERATION_H
#define GPUC_TEST_UNIT_LAYOUT_ENUMERATION_H

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_os_ostream.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace gpuc {

inline void PrintTo(const Mode &mode, std::ostream *os) {
  *os << mode.extent << ':' << mode.stride << '@' << mode.axis;
}

inline void PrintTo(const Layout &layout, std::ostream *os) {
  llvm::raw_os_ostream(*os) << layout;
}

/// The value of each index, by counting through the digits.
inline std::vector<Coordinates> pointsOf(llvm::ArrayRef<Mode> modes,
                                         size_t rank) {
  std::vector<Coordinates> points = {Coordinates(rank)};
  for (const Mode &mode : modes) {
    size_t faster = points.size();
    for (size_t i = 0; i < faster * (mode.extent - 1); ++i) {
      Coordinates next = points[i];
      next[mode.axis] += mode.stride;
      points.push_back(next);
    }
  }
  return points;
}

inline std::vector<int64_t> valuesOf(llvm::ArrayRef<Mode> modes) {
  std::vector<int64_t> values;
  for (const Coordinates &point : pointsOf(modes, 1))
    values.push_back(point[0]);
  return values;
}

struct Slot {
  int64_t reg, lane, warp;

  std::optional<Coordinates> in(const Layout &layout) const {
    return layout.apply(
        {{Input::Register, reg}, {Input::Lane, lane}, {Input::Warp, warp}});
  }
};

inline std::vector<Slot> slotsOf(const Layout &layout) {
  std::vector<Slot> slots;
  for (int64_t warp = 0; warp < layout.size(Input::Warp); ++warp)
    for (int64_t lane = 0; lane < layout.size(Input::Lane); ++lane)
      for (int64_t reg = 0; reg < layout.size(Input::Register); ++reg)
        slots.push_back({reg, lane, warp});
  return slots;
}

/// Uses no standard distribution, so a seed means the same with any library.
class Random {
public:
  int64_t between(int64_t low, int64_t high) {
    return low + engine() % (high - low + 1);
  }
  bool oneIn(int64_t n) { return between(1, n) == 1; }
  int64_t pick(llvm::ArrayRef<int64_t> choices) {
    return choices[between(0, choices.size() - 1)];
  }
  template <typename Range>
  void shuffle(Range &range) {
    llvm::shuffle(range.begin(), range.end(), engine);
  }

  /// Modes that may overlap, replicate or leave gaps.
  Modes anyModes(unsigned rank = 1) {
    Modes modes;
    for (int64_t n = between(0, 3); n > 0; --n)
      modes.push_back({between(1, 5), pick({0, 1, 1, 2, 2, 3, 4, 6, 8, 12}),
                       static_cast<unsigned>(between(0, rank - 1))});
    return modes;
  }

  /// Modes that reach each offset below their size once.
  Modes bijection(int64_t count) {
    Modes modes;
    for (int64_t stride = 1; count > 0; --count, stride *= modes.back().extent)
      modes.push_back({pick({2, 2, 3, 4, 5}), stride});
    shuffle(modes);
    return modes;
  }

  /// A register layout that covers its shape, often with replication and, if
  /// `ragged`, with dead slots.
  Layout distribution(unsigned rank, bool ragged) {
    Modes modes;
    Coordinates shape;
    for (unsigned axis = 0; axis < rank; ++axis) {
      Modes along = bijection(between(1, rank == 1 ? 4 : 2));
      for (Mode mode : along)
        modes.push_back({mode.extent, mode.stride, axis});
      int64_t size = domainSize(along);
      shape.push_back(ragged && oneIn(2) ? between(1, size) : size);
    }
    if (oneIn(3))
      modes.push_back({between(2, 3), 0});
    shuffle(modes);
    std::vector<Layout::InputModes> inputs = {
        {Input::Register, {}}, {Input::Lane, {}}, {Input::Warp, {}}};
    for (const Mode &mode : modes)
      inputs[pick({0, 0, 1, 2})].second.push_back(mode);
    return Layout(inputs, shape);
  }

private:
  std::mt19937 engine{1};
};

} // namespace gpuc

#endif // GPUC_TEST_UNIT_LAYOUT_ENUMERATION_H
