//===- Qualifiers.cpp - Qualifiers of memory operations -------------------===//

#include "Instructions/Qualifiers.h"

namespace gpuc::emulator {

Space takeSpace(Decoder &d) {
  return d
      .takeOneOf<Space>({{"global", Space::Global},
                         {"shared", Space::Shared},
                         {"shared::cta", Space::Shared},
                         {"shared::cluster", Space::SharedCluster},
                         {"local", Space::Local},
                         {"param", Space::Param},
                         {"param::entry", Space::Param},
                         {"param::func", Space::Param},
                         {"const", Space::Const}})
      .value_or(Space::Generic);
}

Space takeSharedSpace(Decoder &d, bool mayBeRemote) {
  Space space = takeSpace(d);
  if (space != Space::Generic && space != Space::Shared &&
      (space != Space::SharedCluster || !mayBeRemote))
    d.unsupported("the state space does not apply");
  return space;
}

std::optional<Scope> takeScope(Decoder &d) {
  return d.takeOneOf<Scope>({{"cta", Scope::Cta},
                             {"cluster", Scope::Cluster},
                             {"gpu", Scope::Device},
                             {"sys", Scope::Device}});
}

Ordering takeOrdering(Decoder &d, Ordering defaults) {
  Ordering ordering = d.takeOneOf<Ordering>({{"relaxed", {true, false, false}},
                                             {"acquire", {true, true, false}},
                                             {"release", {true, false, true}},
                                             {"acq_rel", {true, true, true}}})
                          .value_or(defaults);
  ordering.scope = takeScope(d).value_or(defaults.scope);
  return ordering;
}

unsigned takeVectorSize(Decoder &d) {
  return d.takeOneOf<unsigned>({{"v2", 2}, {"v4", 4}, {"v8", 8}}).value_or(1);
}

bool takeCacheHints(Decoder &d) {
  d.takeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
             "L1::evict_last", "L1::no_allocate"});
  d.takeAny({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  d.takeAny({"L2::64B", "L2::128B", "L2::256B"});
  return d.take("L2::cache_hint");
}

void takeCachePolicy(Decoder &d, bool hasCacheHint) {
  if (hasCacheHint)
    d.source(Type::B64);
}

AtomicOp takeAtomicOp(Decoder &d) {
  return d.requireOneOf<AtomicOp>({{"add", AtomicOp::Add},
                                   {"and", AtomicOp::And},
                                   {"or", AtomicOp::Or},
                                   {"xor", AtomicOp::Xor},
                                   {"inc", AtomicOp::Inc},
                                   {"dec", AtomicOp::Dec},
                                   {"min", AtomicOp::Min},
                                   {"max", AtomicOp::Max}});
}

static std::optional<AtomicType> getAtomicType(Type type, bool flushes) {
  switch (type) {
  case Type::B32:
  case Type::U32:
    return AtomicType::U32;
  case Type::B64:
  case Type::U64:
    return AtomicType::U64;
  case Type::S32:
    return AtomicType::S32;
  case Type::S64:
    return AtomicType::S64;
  case Type::F16:
    return AtomicType::F16;
  case Type::BF16:
    return AtomicType::BF16;
  case Type::F16x2:
    return AtomicType::F16x2;
  case Type::BF16x2:
    return AtomicType::BF16x2;
  case Type::F32:
    return flushes ? AtomicType::F32Ftz : AtomicType::F32;
  case Type::F64:
    return AtomicType::F64;
  default:
    return std::nullopt;
  }
}

AtomicFunction getAtomicFunction(Decoder &d, AtomicOp op, Type type,
                                 bool flushesSubnormals) {
  std::optional<AtomicType> atomicType = getAtomicType(type, flushesSubnormals);
  AtomicFunction function =
      atomicType ? atomicFunction(op, *atomicType) : nullptr;
  if (!function)
    d.unsupported("the operation does not apply to ." + getSpelling(type));
  return function;
}

} // namespace gpuc::emulator
