//===- Video.cpp - Scalar and SIMD video instructions ---------------------===//

#include "Instructions/Lanewise.h"

#include <algorithm>
#include <cstdlib>

namespace gpuc::emulator {
namespace {

/// The primary operation, on extended parts of the sources.
using Primary = int64_t (*)(int64_t, int64_t);

constexpr Primary kAdd = [](int64_t a, int64_t b) { return a + b; };
constexpr Primary kMin = [](int64_t a, int64_t b) { return std::min(a, b); };
constexpr Primary kMax = [](int64_t a, int64_t b) { return std::max(a, b); };

template <typename Relation>
int64_t holds(int64_t a, int64_t b) {
  return Relation()(a, b) ? 1 : 0;
}

/// Intermediate results have 34 bits.
int64_t shiftLeft(int64_t a, int64_t count) {
  return extend(static_cast<uint64_t>(a) << count, 34, true);
}

bool takeSignedness(Decoder &d) {
  return isSigned(d.takeType({Type::U32, Type::S32}));
}

struct Header {
  Primary primary;
  bool resultSigned;
  bool aSigned;
  bool bSigned;
  bool saturates;
};

/// A null `primary` stands for `vset`, whose qualifier names the comparison.
Header takeHeader(Decoder &d, Primary primary) {
  if (primary)
    return {primary, takeSignedness(d), takeSignedness(d), takeSignedness(d),
            d.take("sat")};
  primary = d.requireOneOf<Primary>({{"eq", holds<std::equal_to<>>},
                                     {"ne", holds<std::not_equal_to<>>},
                                     {"lt", holds<std::less<>>},
                                     {"le", holds<std::less_equal<>>},
                                     {"gt", holds<std::greater<>>},
                                     {"ge", holds<std::greater_equal<>>}});
  return {primary, false, takeSignedness(d), takeSignedness(d), false};
}

/// A byte, a half-word or all of a word.
struct Part {
  unsigned shift = 0;
  unsigned width = 32;

  int64_t extract(uint64_t word, bool sign) const {
    return extend(word >> shift, width, sign);
  }
  uint64_t insert(uint64_t value, uint64_t word) const {
    return (word & ~(lowBits(width) << shift)) | (value & lowBits(width))
                                                     << shift;
  }
};

using Parts = llvm::SmallVector<Part, 4>;

/// Reads `.b3210` or `.h10`, lowest part first. The digits count parts of the
/// first `bits` bits of the operands.
Parts parseParts(Decoder &d, llvm::StringRef selector, unsigned width,
                 unsigned bits) {
  Parts parts;
  llvm::StringRef digits = selector.drop_front();
  bool valid = selector.front() == (width == 8 ? 'b' : 'h') && !digits.empty();
  for (char digit : llvm::reverse(digits)) {
    valid = valid && digit >= '0' && (digit - '0') * width < bits;
    parts.push_back({(digit - '0') * width, width});
  }
  if (valid)
    return parts;
  d.malformed("invalid selector ." + selector);
  return {Part()};
}

Part parsePart(Decoder &d, llvm::StringRef selector) {
  if (selector.empty())
    return {};
  Parts parts = parseParts(d, selector, selector.front() == 'b' ? 8 : 16, 32);
  if (parts.size() != 1)
    d.malformed("invalid selector ." + selector);
  return parts.front();
}

/// The operands `d, a, b`, with the selectors written after them.
struct Selected {
  explicit Selected(Decoder &d, bool negatable = false) {
    VideoOperand destination = d.videoOperand(/*isDestination=*/true);
    result = destination.operand;
    resultSelector = destination.selector;
    for (llvm::StringRef &selector : selectors) {
      VideoOperand source = d.videoOperand(/*isDestination=*/false, negatable);
      sources.push_back({source.operand, Type::B32});
      selector = source.selector;
      negatesProduct ^= source.negative;
    }
  }

  void addSource(Decoder &d) {
    sources.push_back({d.source(Type::B32), Type::B32});
  }
  Action apply(LaneFunction function) const {
    return perLane({result, Type::B32}, sources, std::move(function));
  }

  Operand result;
  llvm::SmallVector<TypedOperand, 3> sources;
  llvm::StringRef resultSelector;
  std::array<llvm::StringRef, 2> selectors;
  bool negatesProduct = false;
};

Action decodeScalar(Decoder &d, Primary primary) {
  Header header = takeHeader(d, primary);
  std::optional<Primary> secondary =
      d.takeOneOf<Primary>({{"add", kAdd}, {"min", kMin}, {"max", kMax}});
  Selected operands(d);
  Part target = parsePart(d, operands.resultSelector);
  Part a = parsePart(d, operands.selectors[0]);
  Part b = parsePart(d, operands.selectors[1]);
  if (secondary && target.width != 32)
    d.malformed("a second operation cannot be combined with a merge");
  if (secondary || target.width != 32)
    operands.addSource(d);
  return operands.apply([=](const LaneSources &x) {
    int64_t value = header.primary(a.extract(x[0], header.aSigned),
                                   b.extract(x[1], header.bSigned));
    if (header.saturates)
      value = clampInteger(value, target.width, header.resultSigned);
    if (secondary)
      value = (*secondary)(value, extend(x[2], 32, header.resultSigned));
    return target.insert(value, x[2]);
  });
}

Action decodeShift(Decoder &d, Primary clamping, Primary wrapping) {
  if (d.peekType(2) == Type::S32)
    d.unsupported("the shift count must be .u32");
  return decodeScalar(d, requireClampOrWrap(d) ? clamping : wrapping);
}

Action decodeVshl(Decoder &d) {
  return decodeShift(
      d,
      [](int64_t a, int64_t b) {
        return shiftLeft(a, std::min<int64_t>(b, 32));
      },
      [](int64_t a, int64_t b) { return shiftLeft(a, b & 31); });
}

Action decodeVshr(Decoder &d) {
  return decodeShift(
      d, [](int64_t a, int64_t b) { return a >> std::min<int64_t>(b, 32); },
      [](int64_t a, int64_t b) { return a >> (b & 31); });
}

Action decodeVmad(Decoder &d) {
  Header header = takeHeader(d, kAdd);
  bool plusOne = d.take("po");
  unsigned scale =
      d.takeOneOf<unsigned>({{"shr7", 7}, {"shr15", 15}}).value_or(0);
  Selected operands(d, /*negatable=*/!plusOne);
  bool negatesProduct = operands.negatesProduct;
  VideoOperand third =
      d.videoOperand(/*isDestination=*/false, !plusOne && !negatesProduct);
  bool negatesAddend = third.negative;
  operands.sources.push_back({third.operand, Type::B32});
  if (!operands.resultSelector.empty() || !third.selector.empty())
    d.malformed("only the factors can have selectors");
  Part a = parsePart(d, operands.selectors[0]);
  Part b = parsePart(d, operands.selectors[1]);
  bool sign =
      header.aSigned || header.bSigned || negatesProduct || negatesAddend;
  return operands.apply([=](const LaneSources &x) -> uint64_t {
    __int128_t product = __int128_t{a.extract(x[0], header.aSigned)} *
                         b.extract(x[1], header.bSigned);
    int64_t addend = extend(x[2], 32, sign);
    __int128_t sum = (negatesProduct ? -product : product) +
                     (negatesAddend ? -addend : addend) + (plusOne ? 1 : 0);
    sum >>= scale;
    if (!header.saturates)
      return sum;
    return clampInteger(std::clamp<__int128_t>(sum, INT64_MIN, INT64_MAX), 32,
                        sign);
  });
}

/// Works on `count` parts of a word at once.
Action decodeSimd(Decoder &d, Primary primary, unsigned count) {
  Header header = takeHeader(d, primary);
  bool accumulates = !header.saturates && d.take("add");
  Selected operands(d);
  operands.addSource(d);

  unsigned width = 32 / count;
  auto parse = [&](llvm::StringRef selector, llvm::StringRef ofBytes,
                   llvm::StringRef ofHalves, unsigned bits) {
    if (selector.empty())
      selector = count == 4 ? ofBytes : ofHalves;
    return parseParts(d, selector, width, bits);
  };
  Parts a = parse(operands.selectors[0], "b3210", "h10", 64);
  Parts b = parse(operands.selectors[1], "b7654", "h32", 64);
  Parts targets = parse(operands.resultSelector, "b3210", "h10", 32);
  if (a.size() != count || b.size() != count)
    d.malformed("a source's selector needs " + llvm::Twine(count) + " digits");
  if (std::ranges::adjacent_find(targets, std::greater_equal<>(),
                                 &Part::shift) != targets.end())
    d.malformed("the digits of the result's selector must descend");

  return operands.apply([=](const LaneSources &x) {
    uint64_t both = x[1] << 32 | x[0];
    uint64_t result = x[2];
    for (Part target : targets) {
      unsigned index = target.shift / width;
      int64_t value = header.primary(a[index].extract(both, header.aSigned),
                                     b[index].extract(both, header.bSigned));
      if (header.saturates)
        value = clampInteger(value, width, header.resultSigned);
      result = accumulates ? result + value : target.insert(value, result);
    }
    return result;
  });
}

} // namespace

void addVideoInstructions(InstructionSet &set) {
  auto addSimd = [&](llvm::StringRef name, Primary primary) {
    for (unsigned count : {2, 4})
      set.add((name + llvm::Twine(count)).str(),
              [=](Decoder &d) { return decodeSimd(d, primary, count); });
  };
  auto addAll = [&](llvm::StringRef name, Primary primary) {
    set.add(name, [=](Decoder &d) { return decodeScalar(d, primary); });
    addSimd(name, primary);
  };
  addAll("vadd", kAdd);
  addAll("vsub", [](int64_t a, int64_t b) { return a - b; });
  addAll("vabsdiff", [](int64_t a, int64_t b) { return std::abs(a - b); });
  addAll("vmin", kMin);
  addAll("vmax", kMax);
  addAll("vset", nullptr);
  addSimd("vavrg", [](int64_t a, int64_t b) {
    return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
  });
  set.add("vshl", decodeVshl);
  set.add("vshr", decodeVshr);
  set.add("vmad", decodeVmad);
}

} // namespace gpuc::emulator
