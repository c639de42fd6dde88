//===- LinearView.cpp - Layouts as linear maps over F2 --------------------===//

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace gpuc {

std::optional<LinearView> LinearView::of(const Layout &layout) {
  LinearView view;
  unsigned width = 0;
  for (int64_t extent : layout.shape()) {
    view.axisShifts.push_back(width);
    width += Log2_64_Ceil(extent);
  }
  if (width > 63)
    return std::nullopt;

  Swizzle swizzle = layout.swizzle().value_or(Swizzle());
  uint64_t taken = 0;
  for (Input input : layout.inputs()) {
    int64_t weight = 1;
    for (const Mode &mode : layout.modes(input)) {
      for (int64_t digit = 1; mode.extent % (2 * digit) == 0; digit *= 2) {
        uint64_t image = 0;
        if (int64_t stride = digit * mode.stride) {
          if (!isPowerOf2_64(stride) || stride >= layout.shape()[mode.axis])
            continue;
          image = stride << view.axisShifts[mode.axis];
        }
        // Two bits with one image would carry when added.
        if (image & taken)
          continue;
        taken |= image;
        view.basis.push_back({input, digit * weight,
                              static_cast<uint64_t>(swizzle.apply(image))});
      }
      weight *= mode.extent;
    }
  }
  if (view.basis.size() > 64)
    return std::nullopt;
  return view;
}

uint64_t LinearView::pack(ArrayRef<int64_t> coordinates) const {
  uint64_t packed = 0;
  for (auto [coordinate, shift] : zip_equal(coordinates, axisShifts))
    packed |= coordinate << shift;
  return packed;
}

uint64_t LinearView::apply(uint64_t slot) const {
  uint64_t packed = 0;
  for (auto [i, bit] : enumerate(basis))
    if (slot >> i & 1)
      packed ^= bit.image;
  return packed;
}

std::optional<uint64_t> LinearView::solve(uint64_t packed) const {
  // A swizzle only adds lower bits to an image, so no two images have the same
  // leading bit: the matrix is already in echelon form.
  uint64_t slot = 0;
  while (packed != 0) {
    const Bit *pivot = find_if(basis, [&](const Bit &bit) {
      return bit_width(bit.image) == bit_width(packed);
    });
    if (pivot == basis.end())
      return std::nullopt;
    slot |= uint64_t{1} << (pivot - basis.begin());
    packed ^= pivot->image;
  }
  return slot;
}

} // namespace gpuc
