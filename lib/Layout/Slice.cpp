//===- Slice.cpp - Sub-tiles of register layouts --------------------------===//

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace gpuc {

/// Whether some thread adds from `low` to below `high` to the coordinate
/// `axis`.
static bool anyThreadAdds(ArrayRef<Mode> threads, unsigned axis, int64_t low,
                          int64_t high) {
  if (high <= 0)
    return false;
  if (threads.empty())
    return low <= 0;
  const Mode &mode = threads.back();
  bool moves = mode.stride != 0 && mode.axis == axis;
  return any_of(seq<int64_t>(moves ? mode.extent : 1), [&](int64_t digit) {
    return anyThreadAdds(threads.drop_back(), axis, low - digit * mode.stride,
                         high - digit * mode.stride);
  });
}

std::optional<RegisterSlice> sliceRegisters(const Layout &layout,
                                            ArrayRef<int64_t> offsets,
                                            ArrayRef<int64_t> sizes) {
  ArrayRef<int64_t> shape = layout.shape();
  if (layout.isShared() || layout.swizzle() || offsets.size() != shape.size() ||
      sizes.size() != shape.size())
    return std::nullopt;
  for (auto [offset, size, extent] : zip_equal(offsets, sizes, shape))
    if (offset < 0 || size < 1 || size > extent - offset)
      return std::nullopt;

  SmallVector<Layout::InputModes> inputs;
  Modes threads;
  for (Input input : layout.inputs()) {
    if (input == Input::Register)
      continue;
    inputs.emplace_back(input, Modes(layout.modes(input)));
    append_range(threads, layout.modes(input));
  }

  RegisterSlice slice;
  SmallVector<Coordinates> points;
  for (int64_t reg : seq(layout.size(Input::Register))) {
    Coordinates point = layout.contribution(Input::Register, reg);
    for (auto [coordinate, offset] : zip_equal(point, offsets))
      coordinate -= offset;
    // Each mode moves along one axis, so the axes can be asked one by one.
    bool holdsPart = all_of(seq<unsigned>(shape.size()), [&](unsigned axis) {
      return anyThreadAdds(threads, axis, -point[axis],
                           sizes[axis] - point[axis]);
    });
    if (!holdsPart)
      continue;
    slice.registers.push_back(reg);
    points.push_back(std::move(point));
  }

  // This fails if a register straddles the start, where it would be negative.
  std::optional<Modes> registers = inferModes(points);
  if (!registers)
    return std::nullopt;
  inputs.emplace_back(Input::Register, *registers);
  slice.layout = Layout(inputs, sizes);
  return slice;
}

} // namespace gpuc
