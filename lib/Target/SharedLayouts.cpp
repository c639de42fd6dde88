//===- SharedLayouts.cpp - Tiles in shared memory -------------------------===//

#include "gpuc/Target/SharedLayouts.h"

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace gpuc {

/// One pass over the banks; also the alignment of a bulk copy.
static constexpr unsigned lineBytes = 128;

bool isElementWidth(unsigned elementBits) {
  return is_contained({8U, 16U, 32U, 64U}, elementBits);
}

/// Permutes the chunks of each row by the number of the line that it is in. A
/// row of one chunk stays as it is.
static Swizzle swizzleOfRows(unsigned rowBytes, unsigned elementBits) {
  if (rowBytes == chunkBytes)
    return {};
  return {.bits = Log2_32(rowBytes / chunkBytes),
          .base = Log2_32(chunkBytes * 8 / elementBits),
          .shift = Log2_32(lineBytes / chunkBytes)};
}

static int64_t alignmentOf(Swizzle swizzle, unsigned elementBits) {
  return std::max<int64_t>(lineBytes, swizzle.period() * elementBits / 8);
}

std::optional<Layout> swizzledLayout(ArrayRef<int64_t> shape,
                                     unsigned contiguousDim,
                                     unsigned elementBits,
                                     unsigned maxSwizzleBytes) {
  if (!isElementWidth(elementBits) || shape.size() > maxCopyRank ||
      contiguousDim >= shape.size())
    return std::nullopt;
  int64_t elements = 1;
  for (int64_t extent : shape) {
    if (extent < 1 || extent > Layout::maxExtent / elements)
      return std::nullopt;
    elements *= extent;
  }
  int64_t bytes = elementBits / 8;
  int64_t columns = shape[contiguousDim];
  if (columns * bytes % chunkBytes != 0)
    return std::nullopt;

  unsigned rowBytes = lineBytes;
  bool oneRow = elements == columns;
  while (rowBytes > chunkBytes && (oneRow || rowBytes > maxSwizzleBytes ||
                                   columns * bytes % rowBytes != 0))
    rowBytes /= 2;
  Swizzle swizzle = swizzleOfRows(rowBytes, elementBits);
  int64_t width = oneRow ? columns : rowBytes / bytes;

  SmallVector<Layout::InputModes> inputs;
  int64_t blockSize = width;
  for (unsigned dim : reverse(seq<unsigned>(shape.size()))) {
    if (dim == contiguousDim)
      continue;
    inputs.push_back({Input::dim(dim), {{shape[dim], blockSize}}});
    blockSize *= shape[dim];
  }
  int64_t blocks = columns / width;
  int64_t pitch = alignTo(blockSize, alignmentOf(swizzle, elementBits) / bytes);
  inputs.push_back({Input::dim(contiguousDim), {{width, 1}, {blocks, pitch}}});
  return expectedToOptional(
      Layout::create(inputs, {(blocks - 1) * pitch + blockSize}, swizzle));
}

unsigned getDenseAxis(const Layout &layout) {
  for (auto [axis, input] : enumerate(layout.inputs()))
    if (ArrayRef<Mode> modes = layout.modes(input);
        !modes.empty() && modes.front().stride == 1)
      return axis;
  return 0;
}

int64_t sharedByteOffset(const Layout &layout, ArrayRef<int64_t> origin,
                         unsigned elementBits) {
  int64_t offset = 0;
  for (auto [dim, coordinate] : enumerate(origin))
    offset += evaluate(layout.modes(Input::dim(dim)), coordinate);
  return offset * elementBits / 8;
}

std::optional<Layout> sliceShared(const Layout &layout,
                                  ArrayRef<int64_t> origin,
                                  ArrayRef<int64_t> sizes,
                                  unsigned elementBits) {
  if (sharedByteOffset(layout, origin, elementBits) %
          sharedAlignment(layout, elementBits) !=
      0)
    return std::nullopt;
  SmallVector<Layout::InputModes> inputs;
  for (auto [dim, first, size] : enumerate(origin, sizes)) {
    ArrayRef<Mode> whole = layout.modes(Input::dim(dim));
    SmallVector<Coordinates> points;
    for (int64_t index : seq(first, first + size))
      points.push_back({evaluate(whole, index) - evaluate(whole, first)});
    std::optional<Modes> modes = inferModes(points);
    if (!modes)
      return std::nullopt;
    inputs.emplace_back(Input::dim(dim), *modes);
  }
  return Layout(inputs, layout.shape(), layout.swizzle());
}

int64_t sharedBytes(const Layout &layout, unsigned elementBits) {
  assert(layout.shape().size() == 1 && "the output is not an offset");
  return divideCeil(layout.shape().front() * elementBits, 8);
}

int64_t sharedAlignment(const Layout &layout, unsigned elementBits) {
  return alignmentOf(layout.swizzle().value_or(Swizzle()), elementBits);
}

std::optional<unsigned> matchSwizzleBytes(const Layout &layout,
                                          unsigned elementBits) {
  if (!layout.isShared() || !isElementWidth(elementBits))
    return std::nullopt;
  if (!layout.swizzle())
    return 0;
  for (unsigned rowBytes = lineBytes; rowBytes > chunkBytes; rowBytes /= 2)
    if (layout.swizzle() == swizzleOfRows(rowBytes, elementBits))
      return rowBytes;
  return std::nullopt;
}

} // namespace gpuc
