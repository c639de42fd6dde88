//===- Layout.cpp - Where a tile's elements live --------------------------===//

#include "gpuc/Layout/Layout.h"

#include "gpuc/Layout/Algebra.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/raw_ostream.h"

#include <array>

using namespace llvm;

namespace gpuc {

static constexpr std::array<StringLiteral, 4> levelNames = {"register", "lane",
                                                            "warp", "cta"};

std::optional<Input> Input::parse(StringRef name) {
  for (auto [id, level] : enumerate(levelNames))
    if (name == level)
      return Input(id);
  uint16_t index = 0;
  if (!name.starts_with("dim") || name.drop_front(3).getAsInteger(10, index) ||
      dim(index).name() != name)
    return std::nullopt;
  return dim(index);
}

std::string Input::name() const {
  return isDim() ? "dim" + std::to_string(id - firstDim) : levelNames[id].str();
}

/// Whether `value` is from `lowest` to the largest extent.
static bool inRange(int64_t value, int64_t lowest) {
  return value >= lowest && value <= Layout::maxExtent;
}

static Error verifyNames(ArrayRef<Layout::InputModes> inputs) {
  for (auto [i, entry] : enumerate(inputs)) {
    Input input = entry.first;
    if (is_contained(make_first_range(inputs.take_front(i)), input))
      return createStringError("input '" + input.name() + "' appears twice");
    if (input.isDim() != inputs.front().first.isDim())
      return createStringError("a layout cannot have both tile dimensions and "
                               "hardware levels as inputs");
    if (input >= Input::dim(inputs.size()))
      return createStringError("the inputs skip a dimension below '" +
                               input.name() + "'");
  }
  return Error::success();
}

static Error verifyModes(ArrayRef<Layout::InputModes> inputs, size_t rank) {
  Coordinates reach(rank);
  for (const auto &[input, modes] : inputs) {
    auto fail = [&](const Twine &problem) {
      return createStringError("input '" + input.name() + "' " + problem);
    };
    int64_t size = 1;
    for (const Mode &mode : modes) {
      if (!inRange(mode.extent, 1))
        return fail("has extent " + Twine(mode.extent) + ", outside 1 to 2^31");
      if (!inRange(mode.stride, 0))
        return fail("has stride " + Twine(mode.stride) + ", outside 0 to 2^31");
      if (!inRange(size *= mode.extent, 1))
        return fail("has more than 2^31 values");
      // A scalar has no axis, and can still be replicated.
      if (mode.stride == 0 && mode.axis == 0)
        continue;
      if (mode.axis >= rank)
        return fail("adds to axis " + Twine(mode.axis) +
                    ", but the shape has rank " + Twine(rank));
      if (!inRange(reach[mode.axis] += (mode.extent - 1) * mode.stride, 0))
        return fail("takes axis " + Twine(mode.axis) + " beyond 2^31");
    }
  }
  return Error::success();
}

static Error verifySwizzle(Swizzle swizzle, ArrayRef<int64_t> shape) {
  if (shape.size() != 1)
    return createStringError("a swizzle needs exactly one output");
  if (uint64_t{swizzle.bits} + swizzle.base + swizzle.shift > 31)
    return createStringError("the swizzle's period is beyond 2^31");
  if (swizzle.shift < swizzle.bits)
    return createStringError("the swizzle's shift must be at least its bits");
  int64_t span = int64_t{1} << (swizzle.base + swizzle.bits);
  if (shape.front() % span != 0)
    return createStringError("the swizzle permutes runs of " + Twine(span) +
                             " elements, which do not divide the extent " +
                             Twine(shape.front()));
  return Error::success();
}

static Error verify(ArrayRef<Layout::InputModes> inputs,
                    ArrayRef<int64_t> shape, std::optional<Swizzle> swizzle) {
  for (int64_t extent : shape)
    if (!inRange(extent, 1))
      return createStringError("the shape has extent " + Twine(extent) +
                               ", outside 1 to 2^31");
  if (Error error = verifyNames(inputs))
    return error;
  if (Error error = verifyModes(inputs, shape.size()))
    return error;
  if (swizzle && swizzle->bits)
    return verifySwizzle(*swizzle, shape);
  return Error::success();
}

Layout::Layout(ArrayRef<InputModes> inputs, ArrayRef<int64_t> shape,
               std::optional<Swizzle> swizzle)
    : extents(shape) {
  assert(!errorToBool(verify(inputs, shape, swizzle)) && "invalid layout");
  for (const auto &[input, modes] : inputs)
    if (input.isDim() || domainSize(modes) > 1)
      entries.emplace_back(input, coalesce(modes));
  sort(entries, less_first());
  if (swizzle && swizzle->bits)
    xorStage = swizzle;
}

Expected<Layout> Layout::create(ArrayRef<InputModes> inputs,
                                ArrayRef<int64_t> shape,
                                std::optional<Swizzle> swizzle) {
  if (Error error = verify(inputs, shape, swizzle))
    return error;
  return Layout(inputs, shape, swizzle);
}

SmallVector<Input, 4> Layout::inputs() const {
  return to_vector<4>(make_first_range(entries));
}

ArrayRef<Mode> Layout::modes(Input input) const {
  for (const InputModes &entry : entries)
    if (entry.first == input)
      return entry.second;
  return {};
}

int64_t Layout::size(Input input) const { return domainSize(modes(input)); }

bool Layout::isShared() const {
  return extents.size() == 1 &&
         (entries.empty() || entries.front().first.isDim());
}

bool Layout::isTensorMemory() const {
  return extents.size() == 2 && !entries.empty() &&
         entries.front().first.isDim();
}

Coordinates Layout::inputSizes() const {
  Coordinates sizes;
  for (const InputModes &entry : entries)
    sizes.push_back(domainSize(entry.second));
  return sizes;
}

Coordinates Layout::contribution(Input input, int64_t index) const {
  Coordinates point;
  for (unsigned axis : seq<unsigned>(extents.size()))
    point.push_back(evaluate(modes(input), index, axis));
  return point;
}

std::optional<Coordinates>
Layout::apply(ArrayRef<std::pair<Input, int64_t>> indices) const {
  Coordinates point(extents.size());
  for (auto [input, index] : indices) {
    if (index < 0 || index >= size(input))
      return std::nullopt;
    for (auto [axis, coordinate] : enumerate(point))
      coordinate += evaluate(modes(input), index, axis);
  }
  for (auto [coordinate, extent] : zip_equal(point, extents))
    if (coordinate >= extent)
      return std::nullopt;
  if (xorStage)
    point.front() = xorStage->apply(point.front());
  return point;
}

/// The modes of all inputs that move along `axis`.
static Modes modesAlong(ArrayRef<Layout::InputModes> entries, unsigned axis) {
  Modes result;
  for (const Layout::InputModes &entry : entries)
    for (const Mode &mode : entry.second)
      if (mode.stride != 0 && mode.axis == axis)
        result.push_back(mode);
  return result;
}

int64_t Layout::span(unsigned axis) const {
  int64_t result = 1;
  for (const Mode &mode : modesAlong(entries, axis))
    result += (mode.extent - 1) * mode.stride;
  return result;
}

bool Layout::hasDeadSlots() const {
  return any_of(seq<unsigned>(extents.size()),
                [&](unsigned axis) { return span(axis) > extents[axis]; });
}

bool Layout::isReplicated(Input input) const {
  return any_of(modes(input),
                [](const Mode &mode) { return mode.stride == 0; });
}

bool Layout::coversExactly() const {
  for (auto [axis, extent] : enumerate(extents)) {
    Modes along = modesAlong(entries, axis);
    sort(along,
         [](const Mode &a, const Mode &b) { return a.stride < b.stride; });
    // The modes so far reach each coordinate below `covered` once. The next
    // must start there, unless it only adds dead slots.
    int64_t covered = 1;
    for (const Mode &mode : along) {
      if (mode.stride >= extent)
        break;
      if (mode.stride != covered)
        return false;
      covered *= mode.extent;
    }
    if (covered < extent)
      return false;
  }
  return true;
}

bool isPermutation(ArrayRef<unsigned> perm, size_t rank) {
  return perm.size() == rank && all_of(seq<unsigned>(rank), [&](unsigned i) {
           return is_contained(perm, i);
         });
}

Layout Layout::permuteInputs(ArrayRef<unsigned> perm) const {
  assert(isShared() && isPermutation(perm, entries.size()));
  Layout result = *this;
  for (auto [entry, old] : zip_equal(result.entries, perm))
    entry.second = entries[old].second;
  return result;
}

Layout Layout::permuteOutputs(ArrayRef<unsigned> perm) const {
  assert(isPermutation(perm, extents.size()));
  Layout result = *this;
  for (auto [extent, old] : zip_equal(result.extents, perm))
    extent = extents[old];
  for (InputModes &entry : result.entries)
    for (Mode &mode : entry.second)
      if (mode.stride != 0)
        mode.axis = find(perm, mode.axis) - perm.begin();
  return result;
}

void Layout::print(raw_ostream &os) const {
  interleaveComma(entries, os, [&](const InputModes &entry) {
    os << entry.first.name() << " = [";
    interleaveComma(entry.second, os, [&](const Mode &mode) {
      os << '(' << mode.extent << ", " << mode.stride << ", " << mode.axis
         << ')';
    });
    os << ']';
  });
  os << (entries.empty() ? "-> [" : " -> [");
  interleaveComma(extents, os);
  os << ']';
  if (xorStage)
    os << " swizzle(" << xorStage->bits << ", " << xorStage->base << ", "
       << xorStage->shift << ')';
}

raw_ostream &operator<<(raw_ostream &os, const Layout &layout) {
  layout.print(os);
  return os;
}

hash_code hash_value(const Mode &mode) {
  return hash_combine(mode.extent, mode.stride, mode.axis);
}

hash_code hash_value(const Layout &layout) {
  Swizzle swizzle = layout.xorStage.value_or(Swizzle());
  hash_code hash =
      hash_combine(layout.shape(), swizzle.bits, swizzle.base, swizzle.shift);
  for (const auto &[input, modes] : layout.entries)
    hash = hash_combine(hash, input, ArrayRef(modes));
  return hash;
}

} // namespace gpuc
