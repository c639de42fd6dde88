//===- Compare.cpp - Comparison and selection -----------------------------===//

#include "Instructions/Lanewise.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace gpuc::emulator {
namespace {

/// Two values stand in exactly one of these relations. A comparison is the set
/// of those for which it holds.
constexpr unsigned kLess = 1;
constexpr unsigned kEqual = 2;
constexpr unsigned kGreater = 4;
constexpr unsigned kUnordered = 8;

constexpr std::array kComparedTypes = {
    Type::B16, Type::B32, Type::B64,   Type::U16,  Type::U32,
    Type::U64, Type::S16, Type::S32,   Type::S64,  Type::F32,
    Type::F64, Type::F16, Type::F16x2, Type::BF16, Type::BF16x2};

bool isPair(Type type) { return type == Type::F16x2 || type == Type::BF16x2; }
bool isHalf(Type type) { return type == Type::F16 || type == Type::BF16; }

unsigned requireRelations(Decoder &d, Type type) {
  std::optional<unsigned> relations;
  if (getClass(type) == TypeClass::Bits)
    return d.requireOneOf<unsigned>({{"eq", kEqual}, {"ne", kLess | kGreater}});
  if (getClass(type) == TypeClass::Unsigned)
    relations = d.takeOneOf<unsigned>({{"lo", kLess},
                                       {"ls", kLess | kEqual},
                                       {"hi", kGreater},
                                       {"hs", kGreater | kEqual}});
  if (isFloat(type))
    relations = d.takeOneOf<unsigned>({{"equ", kUnordered | kEqual},
                                       {"neu", kUnordered | kLess | kGreater},
                                       {"ltu", kUnordered | kLess},
                                       {"leu", kUnordered | kLess | kEqual},
                                       {"gtu", kUnordered | kGreater},
                                       {"geu", kUnordered | kGreater | kEqual},
                                       {"num", kLess | kEqual | kGreater},
                                       {"nan", kUnordered}});
  if (relations)
    return *relations;
  return d.requireOneOf<unsigned>({{"eq", kEqual},
                                   {"ne", kLess | kGreater},
                                   {"lt", kLess},
                                   {"le", kLess | kEqual},
                                   {"gt", kGreater},
                                   {"ge", kGreater | kEqual}});
}

template <typename T>
LaneMask lanesRelated(unsigned relations, const Lanes<T> &a,
                      const Lanes<T> &b) {
  // A comparison that holds for NaN is the complement of one that does not.
  bool complement = (relations & kUnordered) != 0;
  if (complement)
    relations = ~relations;
  LaneMask mask = 0;
  if ((relations & kLess) != 0)
    mask |= lanesWhere([&](unsigned lane) { return a[lane] < b[lane]; });
  if ((relations & kEqual) != 0)
    mask |= lanesWhere([&](unsigned lane) { return a[lane] == b[lane]; });
  if ((relations & kGreater) != 0)
    mask |= lanesWhere([&](unsigned lane) { return a[lane] > b[lane]; });
  return complement ? ~mask : mask;
}

/// What `set` and `setp` share: `(a CmpOp b) BoolOp c`.
class Comparison {
public:
  /// Takes the qualifiers.
  Comparison(Decoder &d, Type type, bool mayFlush)
      : type(type), relations(requireRelations(d, type)),
        flushes(
            mayFlush &&
            (type == Type::F32 || type == Type::F16 || type == Type::F16x2) &&
            d.take("ftz")),
        combiner(d.takeOneOf<Combiner>({{"and", Combiner::And},
                                        {"or", Combiner::Or},
                                        {"xor", Combiner::Xor}})) {}

  void takeSources(Decoder &d) {
    a = d.source(type);
    b = d.source(type);
    if (combiner) {
      predicate = d.source(Type::Pred);
      if (combiner != Combiner::Xor)
        d.setTaint(Taint::All);
    }
  }

  /// The results for the two halves of a pair; for any other type, for the
  /// comparison and its complement.
  std::pair<LaneMask, LaneMask> evaluate(Context &c) const {
    LaneMask first = compare(c, 0);
    LaneMask second = isPair(type) ? compare(c, 1) : ~first;
    if (!combiner)
      return {first, second};
    LaneMask other = c.readPredicate(predicate);
    if (combiner == Combiner::And)
      return {first & other, second & other};
    if (combiner == Combiner::Or)
      return {first | other, second | other};
    return {first ^ other, second ^ other};
  }

private:
  enum class Combiner : uint8_t { And, Or, Xor };

  LaneMask compare(Context &c, unsigned element) const {
    auto compareAs = [&]<typename T>(T) {
      return lanesRelated(relations, c.read<T>(a), c.read<T>(b));
    };
    if (!isFloat(type))
      return withIntegerType(type, compareAs);
    if (type == Type::F32 && !flushes)
      return compareAs(0.0F);
    return lanesRelated(relations, decode(c, a, element),
                        decode(c, b, element));
  }

  Lanes<double> decode(Context &c, const Operand &operand,
                       unsigned element) const {
    FloatElements elements = getElements(type);
    Lanes<uint64_t> packed = c.read<uint64_t>(operand);
    Lanes<double> values;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      uint64_t bits = elements.get(packed[lane], element);
      values[lane] =
          decodeFloat(elements.format,
                      flushes ? flushSubnormal(elements.format, bits) : bits);
    }
    return values;
  }

  Type type;
  unsigned relations;
  bool flushes;
  std::optional<Combiner> combiner;
  Operand a, b, predicate;
};

Action decodeSetp(Decoder &d) {
  Type type = d.takeType(kComparedTypes);
  Comparison comparison(d, type, /*mayFlush=*/true);
  Operand p = d.destination(Type::Pred);
  Operand q = isHalf(type) ? Operand() : d.pairedPredicate();
  comparison.takeSources(d);
  return [=](Context &c) {
    auto [first, second] = comparison.evaluate(c);
    c.writePredicate(p, first);
    if (q)
      c.writePredicate(q, second);
  };
}

bool canSet(Type result, Type compared) {
  switch (result) {
  case Type::U16:
  case Type::S16:
    return isHalf(compared);
  case Type::F32:
    return llvm::is_contained(kScalarTypes, compared);
  case Type::F16:
    return !isPair(compared) && compared != Type::BF16;
  case Type::BF16:
    return !isPair(compared);
  case Type::F16x2:
  case Type::BF16x2:
    return compared == result;
  default:
    return true;
  }
}

Action decodeSet(Decoder &d) {
  Type resultType =
      d.takeType({Type::U32, Type::S32, Type::F32, Type::U16, Type::S16,
                  Type::F16, Type::BF16, Type::F16x2, Type::BF16x2});
  Type type = d.takeType(kComparedTypes);
  if (!canSet(resultType, type))
    d.unsupported("a comparison of ." + getSpelling(type) + " cannot give ." +
                  getSpelling(resultType));
  Comparison comparison(d, type, /*mayFlush=*/resultType != Type::BF16);
  Operand result = d.destination(resultType);
  comparison.takeSources(d);
  uint32_t lowTruth = isPair(type) ? 0xffff : 0xffffffff;
  if (isFloat(resultType))
    lowTruth = encodeFloat(getElements(resultType).format, 1);
  uint32_t highTruth = isPair(type) ? lowTruth << 16 : 0;
  return [=](Context &c) {
    auto [low, high] = comparison.evaluate(c);
    Lanes<uint32_t> values;
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane] = (hasLane(low, lane) ? lowTruth : 0) |
                     (hasLane(high, lane) ? highTruth : 0);
    c.write(result, values);
  };
}

/// `d = condition ? a : b`, where only the chosen source can make `d` garbage.
struct Selection {
  Selection(Decoder &d, Type type, Type conditionType)
      : result(d.destination(type)), a(d.source(type)), b(d.source(type)),
        condition(d.source(conditionType)), wide(getBits(type) == 64) {
    d.setTaint(Taint::Manual);
  }

  void apply(Context &c, LaneMask first) const {
    c.setUndefined(c.getUndefined(condition) | (first & c.getUndefined(a)) |
                   (~first & c.getUndefined(b)));
    if (wide)
      blend<uint64_t>(c, first);
    else
      blend<uint32_t>(c, first);
  }

  template <typename T>
  void blend(Context &c, LaneMask first) const {
    Lanes<T> values = c.read<T>(a);
    Lanes<T> others = c.read<T>(b);
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane] = hasLane(first, lane) ? values[lane] : others[lane];
    c.write(result, values);
  }

  Operand result, a, b, condition;
  bool wide;
};

Action decodeSelp(Decoder &d) {
  Selection selection(d, d.takeType(kScalarTypes), Type::Pred);
  return [=](Context &c) {
    selection.apply(c, c.readPredicate(selection.condition));
  };
}

Action decodeSlct(Decoder &d) {
  Type type = d.takeType(kScalarTypes);
  Type signType = d.takeType({Type::S32, Type::F32});
  bool flushes = signType == Type::F32 && d.take("ftz");
  Selection selection(d, type, signType);
  return [=](Context &c) {
    Lanes<uint32_t> signs = c.read<uint32_t>(selection.condition);
    selection.apply(c, lanesWhere([&](unsigned lane) {
                      uint32_t bits = signs[lane];
                      if (signType == Type::S32)
                        return bits >> 31 == 0;
                      return decodeF32(flushes ? flushF32(bits) : bits) >= 0;
                    }));
  };
}

Action decodeTestp(Decoder &d) {
  // Zero counts as normal.
  constexpr unsigned kNormal = 1U << FP_NORMAL | 1U << FP_ZERO;
  constexpr unsigned kFinite = kNormal | 1U << FP_SUBNORMAL;
  auto classes =
      d.requireOneOf<unsigned>({{"finite", kFinite},
                                {"infinite", 1U << FP_INFINITE},
                                {"number", kFinite | 1U << FP_INFINITE},
                                {"notanumber", 1U << FP_NAN},
                                {"normal", kNormal},
                                {"subnormal", 1U << FP_SUBNORMAL}});
  Type type = d.takeType({Type::F32, Type::F64});
  Operand result = d.destination(Type::Pred);
  Operand a = d.source(type);
  return [=](Context &c) {
    auto test = [&](const auto &values) {
      return lanesWhere([&](unsigned lane) {
        return (classes >> std::fpclassify(values[lane]) & 1) != 0;
      });
    };
    c.writePredicate(result, type == Type::F32 ? test(c.read<float>(a))
                                               : test(c.read<double>(a)));
  };
}

} // namespace

void addCompareInstructions(InstructionSet &set) {
  set.add("setp", decodeSetp);
  set.add("set", decodeSet);
  set.add("selp", decodeSelp);
  set.add("slct", decodeSlct);
  set.add("testp", decodeTestp);
}

} // namespace gpuc::emulator
