//===- Descriptors.cpp - How MMAs find shared operands --------------------===//

#include "Descriptors.h"

#include "gpuc/Layout/Algebra.h"
#include "gpuc/Target/SharedLayouts.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace gpuc {

/// The bytes that a descriptor can address.
static constexpr int64_t descriptorReach = int64_t{1} << 18;

namespace {

/// The layouts that descriptors express are grids of atoms: eight rows as wide
/// as the swizzle. All is in elements.
struct Atom {
  /// What a start address is a multiple of.
  int64_t chunk;
  int64_t width;
  /// The swizzle's period, or just `width` if there is none.
  int64_t period;
};

} // namespace

/// If all windows cross atoms along their rows (`contiguous`) or down them in
/// the same way, the distance from one atom to the next: 0 if a window stays
/// within one.
static std::optional<int64_t> matchAtomStride(const Windows &windows, Atom atom,
                                              bool contiguous) {
  Mode inner = contiguous ? Mode{atom.width, 1} : Mode{coreRows, atom.width};
  auto offsetOf = [&](int64_t x) { return evaluate(windows.modes, x); };
  bool crosses = windows.extent > inner.extent;
  int64_t stride = crosses ? offsetOf(inner.extent) : 0;
  if (crosses && (stride == 0 || stride % atom.period != 0))
    return std::nullopt;
  Modes walk = {inner, {windows.extent, stride}};
  // A window may start part-way along an atom's first row, if it ends there.
  int64_t slack =
      contiguous ? std::max<int64_t>(atom.width - windows.extent, 0) : 0;

  for (int64_t group : windows.groups) {
    for (int64_t local : windows.local) {
      int64_t start = offsetOf(group) + offsetOf(local);
      if (start % atom.chunk != 0 || start % atom.period > slack)
        return std::nullopt;
      for (int64_t x : seq(windows.extent))
        if (offsetOf(group + local + x) != start + evaluate(walk, x))
          return std::nullopt;
    }
  }
  return stride;
}

static uint64_t encodeDescriptor(int64_t leadingBytes, int64_t strideBytes,
                                 unsigned swizzleBytes) {
  // The manual asks for 1 in a field that is not used.
  auto encode = [](int64_t bytes) { return std::max<uint64_t>(bytes >> 4, 1); };
  uint64_t mode = swizzleBytes ? 1 + Log2_32(128 / swizzleBytes) : 0;
  return encode(leadingBytes) << 16 | encode(strideBytes) << 32 | mode << 62;
}

std::optional<SharedOperand> matchOperand(const Layout &shared,
                                          const Windows &mn, const Windows &k,
                                          unsigned elementBits) {
  std::optional<unsigned> swizzleBytes = matchSwizzleBytes(shared, elementBits);
  if (!swizzleBytes || shared.hasDeadSlots() ||
      sharedBytes(shared, elementBits) > descriptorReach)
    return std::nullopt;
  int64_t bytes = elementBits / 8;
  int64_t width = std::max(*swizzleBytes, chunkBytes) / bytes;
  Atom atom{chunkBytes / bytes, width,
            shared.swizzle() ? shared.swizzle()->period() : width};

  bool mnMajor = evaluate(k.modes, 1) != 1;
  std::optional<int64_t> mnStride = matchAtomStride(mn, atom, mnMajor);
  std::optional<int64_t> kStride = matchAtomStride(k, atom, !mnMajor);
  if (!mnStride || !kStride)
    return std::nullopt;

  // The "leading" field steps along k, except in a swizzled MN-major operand.
  int64_t leading = *kStride;
  int64_t stride = *mnStride;
  if (mnMajor && *swizzleBytes)
    std::swap(leading, stride);
  return SharedOperand{
      mnMajor,
      encodeDescriptor(leading * bytes, stride * bytes, *swizzleBytes)};
}

} // namespace gpuc
