//===- TensorCopy.cpp - Tensor copies and tensor maps ---------------------===//

#include "InstructionSet.h"
#include "Instructions/Bulk.h"
#include "Report.h"
#include "TensorBox.h"

namespace gpuc::emulator {

static constexpr unsigned kMapBytes = sizeof(TensorMapBytes);
static constexpr unsigned kMapAlignment = 64;

static TensorMapBytes getBytes(Place place) {
  TensorMapBytes bytes;
  std::memcpy(bytes.data(), place.getData(), kMapBytes);
  return bytes;
}

//===----------------------------------------------------------------------===//
// Using a map
//===----------------------------------------------------------------------===//

/// A map that this launch has written must reach the copy engine through a
/// release fence and an acquire fence.
static void checkMapIsAcquired(const Site &site, Place place) {
  Device &device = site.warp->device;
  Access write = place.region->shadow
                     ? place.region->shadow->getLastWrite(place.getAddress())
                     : Access();
  if (!write)
    return;
  const auto &acquired = site.warp->cta.acquiredTensorMaps;
  auto found = acquired.find(place.getAddress());
  const char *missing = nullptr;
  if (device.editedTensorMaps.contains(place.getAddress()))
    missing = "release";
  else if (found == acquired.end() || found->second != getBytes(place))
    missing = "acquire";
  if (missing)
    device.fail(ErrorKind::Race, site.pc,
                "race on a tensor map in " + describe(place) +
                    ": a proxy fence (fence.proxy.tensormap::generic." +
                    missing + ") is missing between these accesses" +
                    describe(device, write) + describe(site, " uses the map"));
}

namespace {

/// One lane's copy, once its map has been read and its box found.
struct Prepared {
  Place map;
  Place shared;
  TensorType type = TensorType::U8;
  std::shared_ptr<const TensorBox> box;

  /// The engine may read the map at any time until the copy completes.
  void readMap(Accessor reader) const {
    reader.access.flags &= ~Access::AsyncProxy;
    checkAccess(reader, map, kMapBytes);
  }
};

struct TensorCopy {
  void operator()(Context &c) const;
  Prepared prepare(Context &c, unsigned lane) const;
  void store(Context &c, unsigned lane, Prepared copy) const;

  Intent intent = Intent::Read;
  /// `.tile::gather4` or `.tile::scatter4`
  bool movesFourRows = false;
  Space sharedSpace = Space::Shared;
  std::optional<AtomicOp> reduction;
  Operand shared;
  TensorAddress tensor;
  Delivery delivery;
};

Prepared TensorCopy::prepare(Context &c, unsigned lane) const {
  Site site = getSite(c, lane);
  uint64_t mapAddress = c.readAddress(tensor.map)[lane];
  uint64_t sharedAddress = c.readAddress(shared)[lane];
  llvm::SmallVector<int32_t, TensorMap::kMaxRank> coordinates;
  for (const Operand &coordinate : tensor.coordinates)
    coordinates.push_back(
        c.readDefined<int32_t>(coordinate, "a coordinate")[lane]);
  Space mapSpace = classify(mapAddress);
  if (mapSpace == Space::SharedCluster || mapSpace == Space::Local)
    c.fail(ErrorKind::Access,
           "a tensor map cannot be in " + describe(mapSpace));
  if (c.failed())
    return {};

  Prepared copy;
  copy.map = locate(site, Space::Generic, mapAddress, kMapBytes, kMapAlignment,
                    Intent::Read);
  if (!copy.map)
    return {};
  checkAccess(Accessor::forThread(c.warp, c.pc, lane, 0), copy.map, kMapBytes);
  checkMapIsAcquired(site, copy.map);
  TensorMap map = TensorMap::fromBytes(getBytes(copy.map));
  std::string problem = map.findProblem();
  size_t rank = movesFourRows ? 2 : coordinates.size();
  if (problem.empty() && map.rank != rank)
    problem = "its rank is " + std::to_string(map.rank) +
              ", but the copy has " + countOf(rank, "coordinate");
  if (!problem.empty()) {
    c.warp.freeze(site, "illegal tensor map: " + problem);
    return {};
  }

  copy.type = map.getType();
  copy.box = TensorBox::locate(site, map, coordinates, intent);
  if (!copy.box)
    return {};
  copy.shared = locate(site, sharedSpace, sharedAddress,
                       copy.box->getSharedBytes(), 128, Intent::Write);
  // Only a reduction cares what the elements mean.
  unsigned key = map.type << 8 | static_cast<unsigned>(map.getSwizzle()) << 1 |
                 map.fillsWithNaN;
  c.warp.device.noteModes(c.instruction, key, [&] {
    return "swizzle=" + getSpelling(map.getSwizzle()).str() + " type=" +
           (reduction || copy.type >= TensorType::TF32
                ? getSpelling(copy.type).str()
                : "b" + std::to_string(getGlobalBits(copy.type))) +
           (map.fillsWithNaN != 0 ? " fill=nan" : "");
  });
  return copy;
}

std::optional<AtomicType> getAtomicType(TensorType type) {
  switch (type) {
  case TensorType::U32:
    return AtomicType::U32;
  case TensorType::S32:
    return AtomicType::S32;
  case TensorType::U64:
    return AtomicType::U64;
  case TensorType::S64:
    return AtomicType::S64;
  case TensorType::F16:
    return AtomicType::F16;
  case TensorType::BF16:
    return AtomicType::BF16;
  case TensorType::F32:
    return AtomicType::F32;
  case TensorType::F32Ftz:
    return AtomicType::F32Ftz;
  default:
    return std::nullopt;
  }
}

void TensorCopy::store(Context &c, unsigned lane, Prepared copy) const {
  AtomicFunction function = nullptr;
  if (reduction) {
    if (std::optional<AtomicType> type = getAtomicType(copy.type))
      function = atomicFunction(*reduction, *type);
    if (!function)
      return c.fail(ErrorKind::Access,
                    "illegal tensor map: the reduction does not apply to ." +
                        getSpelling(copy.type));
  }
  issueToBulkGroup(getSite(c, lane),
                   [function, copy = std::move(copy)](const Accessor &reader,
                                                      const Accessor &writer) {
                     copy.readMap(reader);
                     copy.box->store(reader, writer, copy.shared, function);
                   });
}

void TensorCopy::operator()(Context &c) const {
  for (unsigned lane : lanesOf(c.active)) {
    Prepared copy = prepare(c, lane);
    if (c.failed())
      return;
    if (intent == Intent::Write)
      store(c, lane, std::move(copy));
    else
      delivery.issue(
          c, lane, copy.shared, copy.box->getTransactionBytes(),
          [copy](const Accessor &reader, const Accessor &writer, Place to) {
            copy.readMap(reader);
            copy.box->load(reader, writer, to);
          });
  }
}

} // namespace

/// Returns the number of coordinates. The mode `fourRows` has one for the
/// column and one for each row.
static unsigned takeRank(Decoder &d, llvm::StringRef fourRows) {
  d.requireArchitecture(90);
  if (d.take(fourRows)) {
    d.requireArchitecture(100);
    d.require("2d");
    return 5;
  }
  d.take("tile");
  return d.requireOneOf<unsigned>(
      {{"1d", 1}, {"2d", 2}, {"3d", 3}, {"4d", 4}, {"5d", 5}});
}

static Action decodeTensorCopy(Decoder &d) {
  TensorCopy copy;
  Space to = takeSpace(d);
  const char *fourRows =
      to == Space::Global ? "tile::scatter4" : "tile::gather4";
  copy.movesFourRows = d.has(fourRows);
  unsigned rank = takeRank(d, fourRows);
  Space from = takeSpace(d);
  bool hasCacheHint = d.take("L2::cache_hint");
  bool reduces = d.getName() == "cp.reduce.async.bulk.tensor";
  if (to == Space::Global && from == Space::Shared) {
    copy.intent = Intent::Write;
    d.require("bulk_group");
    if (reduces)
      copy.reduction = takeAtomicOp(d);
    copy.tensor = d.tensorAddress(rank);
    copy.shared = d.address();
  } else if ((to == Space::Shared || to == Space::SharedCluster) &&
             from == Space::Global && !reduces) {
    copy.sharedSpace = to;
    copy.delivery.takeQualifiers(d, to);
    copy.delivery.signalsPair = d.take("cta_group::2");
    if (copy.delivery.signalsPair || d.take("cta_group::1"))
      d.requireArchitecture(100);
    copy.shared = d.address();
    copy.tensor = d.tensorAddress(rank);
    copy.delivery.takeBarrier(d);
  } else {
    d.unsupported("there is no tensor copy between these state spaces");
  }
  takeCachePolicy(d, hasCacheHint);
  return copy;
}

static Action decodeTensorPrefetch(Decoder &d) {
  unsigned rank = takeRank(d, "tile::gather4");
  d.require("L2");
  d.require("global");
  bool hasCacheHint = d.take("L2::cache_hint");
  d.tensorAddress(rank);
  takeCachePolicy(d, hasCacheHint);
  return [](Context &) {};
}

//===----------------------------------------------------------------------===//
// Editing a map
//===----------------------------------------------------------------------===//

namespace {

struct Field {
  Type type;
  /// How many ordinals there are; 0 if the field takes none.
  unsigned ordinals;
  void (*set)(TensorMap &map, unsigned ordinal, uint64_t value);
};

} // namespace

/// Whatever saturates is far outside the legal range.
static uint16_t narrow(uint64_t value) {
  return std::min<uint64_t>(value, UINT16_MAX);
}

/// PTX orders three of the types differently from cuda.h.
static uint16_t convertType(uint64_t value) {
  constexpr std::array kFrom8 = {TensorType::F32Ftz, TensorType::F64,
                                 TensorType::BF16};
  return value - 8 < kFrom8.size() ? static_cast<uint16_t>(kFrom8[value - 8])
                                   : narrow(value);
}

static Field takeField(Decoder &d) {
  constexpr unsigned kRank = TensorMap::kMaxRank;
#define GPUC_SET(assignment)                                                   \
  [](TensorMap &map, unsigned i, uint64_t value) { map.assignment; }
  return d.requireOneOf<Field>(
      {{"global_address", {Type::B64, 0, GPUC_SET(address = value)}},
       {"rank", {Type::B32, 0, GPUC_SET(rank = narrow(value + 1))}},
       {"box_dim", {Type::B32, kRank, GPUC_SET(box[i] = narrow(value))}},
       {"global_dim", {Type::B32, kRank, GPUC_SET(dimensions[i] = value)}},
       {"global_stride", {Type::B64, kRank - 1, GPUC_SET(strides[i] = value)}},
       {"element_stride",
        {Type::B32, kRank, GPUC_SET(elementStrides[i] = narrow(value))}},
       {"elemtype", {Type::B32, 0, GPUC_SET(type = convertType(value))}},
       {"interleave_layout",
        {Type::B32, 0, GPUC_SET(interleave = narrow(value))}},
       {"swizzle_mode", {Type::B32, 0, GPUC_SET(swizzleMode = narrow(value))}},
       {"swizzle_atomicity",
        {Type::B32, 0, GPUC_SET(swizzleAtomicity = narrow(value))}},
       {"fill_mode", {Type::B32, 0, GPUC_SET(fillsWithNaN = narrow(value))}}});
#undef GPUC_SET
}

static Action decodeReplace(Decoder &d) {
  d.requireArchitecture(90);
  d.require("tile");
  d.require("b1024");
  Field field = takeField(d);
  Space space = d.take("global") ? Space::Global : takeSharedSpace(d, false);
  d.takeType(field.type);
  Operand address = d.address();
  uint64_t ordinal = field.ordinals != 0 ? d.immediate() : 0;
  if (ordinal >= TensorMap::kMaxRank)
    d.malformed("there is no such dimension");
  Operand value = d.source(field.type);

  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.readAddress(address);
    Lanes<uint64_t> values =
        c.readDefined<uint64_t>(value, "a tensor map's field");
    for (unsigned lane : lanesOf(c.active)) {
      Place place = c.failed()
                        ? Place()
                        : locate(getSite(c, lane), space, addresses[lane],
                                 kMapBytes, kMapAlignment, Intent::Write);
      if (!place)
        return;
      TensorMap map = TensorMap::fromBytes(getBytes(place));
      // CuTe also sets a fifth stride, which no tensor has.
      if (ordinal < std::max(field.ordinals, 1U))
        field.set(map, ordinal, values[lane]);
      // Code relies on one warp's lanes running together while it builds a map.
      Clock clock = c.warp.order.snapshot(c.active);
      store(Accessor::forWarp(c.warp, c.pc, clock, Access::Write), place,
            map.toBytes().data(), kMapBytes);
      if (place.region->space == Space::Global)
        c.warp.device.editedTensorMaps[place.getAddress()] = &c.warp.cta;
    }
  };
}

static void requireScope(Decoder &d) {
  if (!takeScope(d))
    d.unsupported("expected a scope");
}

static Action decodePublish(Decoder &d) {
  d.requireArchitecture(90);
  for (const char *word :
       {"global", "shared::cta", "tensormap::generic", "release"})
    d.require(word);
  requireScope(d);
  d.requireSyncAligned();
  Operand target = d.address();
  Operand source = d.address();
  if (d.immediate() != kMapBytes)
    d.malformed("the size must be 128");
  return [=](Context &c) {
    unsigned lane = firstLane(c.active);
    uint64_t targetAddress = c.readAddress(target)[lane];
    uint64_t sourceAddress = c.readAddress(source)[lane];
    if (c.failed())
      return;
    Place to = locate(getSite(c), Space::Global, targetAddress, kMapBytes,
                      kMapAlignment, Intent::Write);
    Place from = locate(getSite(c), Space::Shared, sourceAddress, kMapBytes,
                        kMapAlignment, Intent::Read);
    if (!to || !from)
      return;
    Clock clock = c.warp.order.snapshot(c.active);
    copy(Accessor::forWarp(c.warp, c.pc, clock, 0), from,
         Accessor::forWarp(c.warp, c.pc, clock, Access::Write), to, kMapBytes);
    c.warp.device.editedTensorMaps.erase(to.getAddress());
  };
}

static Action decodeMapFence(Decoder &d) {
  d.requireArchitecture(90);
  requireScope(d);
  if (d.take("release"))
    return [](Context &c) {
      std::erase_if(c.warp.device.editedTensorMaps, [&](const auto &edit) {
        return edit.second == &c.warp.cta;
      });
    };
  d.require("acquire");
  Operand address = d.address();
  if (d.immediate() != kMapBytes)
    d.malformed("the size must be 128");
  return [=](Context &c) {
    Lanes<uint64_t> addresses = c.readAddress(address);
    for (unsigned lane : lanesOf(c.active)) {
      Place place =
          c.failed() ? Place()
                     : locate(getSite(c, lane), Space::Generic, addresses[lane],
                              kMapBytes, kMapAlignment, Intent::Read);
      if (!place)
        return;
      c.warp.cta.acquiredTensorMaps[place.getAddress()] = getBytes(place);
    }
  };
}

void addTensorCopyInstructions(InstructionSet &set) {
  set.add("cp.async.bulk.tensor", decodeTensorCopy);
  set.add("cp.reduce.async.bulk.tensor", decodeTensorCopy);
  set.add("cp.async.bulk.prefetch.tensor", decodeTensorPrefetch);
  set.add("tensormap.replace", decodeReplace);
  set.add("tensormap.cp_fenceproxy", decodePublish);
  set.add("fence.proxy.tensormap::generic", decodeMapFence);
}

} // namespace gpuc::emulator
