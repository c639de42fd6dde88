//===- Overlap.cpp - Prove that arrays share memory -----------------------===//

#include "gpuc/Runtime/Overlap.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace gpuc::runtime {
namespace {

/// Any multiple of `step` from 0 to `step * count`.
struct Term {
  uint64_t step;
  uint64_t count;
};

/// Whether the terms, largest step first, are found to sum to `target` before
/// `budget` runs out.
bool canSumTo(llvm::ArrayRef<Term> terms, uint64_t target, unsigned &budget) {
  if (terms.empty())
    return target == 0;
  auto [step, count] = terms.front();
  uint64_t restReach = 0;
  uint64_t divisor = step;
  for (const Term &term : terms.drop_front()) {
    restReach += term.step * term.count;
    divisor = std::gcd(divisor, term.step);
  }
  if (target % divisor != 0)
    return false;
  uint64_t first =
      target > restReach ? llvm::divideCeil(target - restReach, step) : 0;
  uint64_t last = std::min(count, target / step);
  for (uint64_t i = first; i <= last && budget != 0; ++i)
    if (canSumTo(terms.drop_front(), target - i * step, --budget))
      return true;
  return false;
}

} // namespace

bool provablyOverlap(const BoundArgument &a, const BoundArgument &b) {
  if (a.isEmpty() || b.isEmpty() || a.end <= b.begin || b.end <= a.begin)
    return false;

  // A byte of `a`, counted up from its first, is a byte of `b`, counted down
  // from its last, if the two offsets sum to the distance between those ends.
  llvm::SmallVector<Term, 12> terms;
  auto add = [&](uint64_t step, uint64_t count) {
    if (step == 0 || count == 0)
      return;
    auto *same =
        llvm::find_if(terms, [&](Term term) { return term.step == step; });
    if (same == terms.end())
      terms.push_back({step, count});
    else
      same->count += count;
  };
  for (const BoundArgument *array : {&a, &b}) {
    for (auto [extent, stride] : llvm::zip_equal(array->shape, array->strides))
      add(llvm::AbsoluteValue(stride) * array->elementBytes, extent - 1);
    add(1, array->elementBytes - 1);
  }
  llvm::sort(terms, [](Term x, Term y) { return x.step > y.step; });
  unsigned budget = 1000;
  return canSumTo(terms, b.end - 1 - a.begin, budget);
}

bool provablyOverlapsItself(llvm::ArrayRef<int64_t> shape,
                            llvm::ArrayRef<int64_t> strides) {
  if (llvm::is_contained(shape, 0))
    return false;
  // Most arrays are row-major: each stride passes all that the later ones span.
  uint64_t span = 0;
  size_t next = shape.size();
  for (; next > 0; --next) {
    uint64_t stride = llvm::AbsoluteValue(strides[next - 1]);
    if (shape[next - 1] > 1 && stride <= span)
      break;
    span = llvm::SaturatingMultiplyAdd<uint64_t>(shape[next - 1] - 1, stride,
                                                 span);
  }
  if (next == 0)
    return false;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1)
      continue;
    if (strides[i] == 0)
      return true;
    // Two dimensions first meet at the least common multiple of their strides.
    for (size_t j = 0; j < i; ++j) {
      if (shape[j] == 1)
        continue;
      int64_t divisor = std::gcd(strides[i], strides[j]);
      if (std::abs(strides[j]) / divisor < shape[i] &&
          std::abs(strides[i]) / divisor < shape[j])
        return true;
    }
  }
  return false;
}

} // namespace gpuc::runtime
