//===- TensorBox.cpp - The data that a tensor copy moves ------------------===//

#include "TensorBox.h"

#include "Blackwell/Padding.h"
#include "Instructions/Bulk.h"
#include "Numerics.h"
#include "Report.h"

namespace gpuc::emulator {

/// Returns what keeps the hardware from making this copy, or nothing.
static std::string findProblem(const TensorMap &map,
                               llvm::ArrayRef<int32_t> coordinates,
                               Intent intent, bool strict) {
  int64_t bits = getGlobalBits(map.getType());
  if (coordinates[0] * bits % 128 != 0)
    return "misaligned tensor copy: the inner coordinate " +
           std::to_string(coordinates[0]) + " is not a multiple of 16 bytes";
  if (map.getType() >= TensorType::Padded4 && coordinates[0] % 128 != 0)
    return "misaligned tensor copy: padded elements need an inner coordinate "
           "that is a multiple of 128";
  if (coordinates.size() > map.rank && map.box[1] != 1)
    return "a copy of four rows needs a box of one row";
  if (intent == Intent::Read)
    return "";
  if (map.getType() == TensorType::Padded4)
    return "padded 4-bit elements cannot be stored";
  if (*llvm::min_element(coordinates) < 0)
    return "a tensor store cannot have a negative coordinate";
  auto extent = static_cast<int64_t>(map.dimensions[0]);
  if (strict && extent * bits % 128 != 0 && coordinates[0] < extent &&
      int64_t{coordinates[0]} + map.box[0] > extent)
    return "a tensor store may write beyond the end of a row that is not a "
           "multiple of 16 bytes";
  return "";
}

std::shared_ptr<const TensorBox>
TensorBox::locate(const Site &site, const TensorMap &map,
                  llvm::ArrayRef<int32_t> coordinates, Intent intent) {
  Device &device = site.warp->device;
  auto reject = [&](ErrorKind kind, const llvm::Twine &message) {
    device.fail(kind, site, message);
    return nullptr;
  };
  if (map.interleave != 0)
    return reject(ErrorKind::Unsupported, "the tensor map is interleaved");
  if (std::string problem =
          findProblem(map, coordinates, intent, device.options.strict);
      !problem.empty())
    return reject(ErrorKind::Access, problem);

  auto box = std::make_shared<TensorBox>();
  box->type = map.getType();
  box->swizzle = map.getSwizzle();
  box->fillsWithNaN = map.fillsWithNaN != 0;
  int64_t bits = getGlobalBits(box->type);
  box->rowBytes = map.box[0] * bits / 8;
  box->pitch = std::max(map.box[0] * getSharedBits(box->type) / 8,
                        getSpan(box->swizzle));
  bool namesRows = coordinates.size() > map.rank;
  uint64_t numRows = namesRows ? coordinates.size() - 1 : 1;
  for (unsigned i = 1; i < map.rank; ++i)
    numRows *= map.getCount(i);
  if (numRows * box->pitch > kMaxSharedBytes)
    return reject(ErrorKind::Access, "the box is larger than shared memory");

  int64_t start = coordinates[0] * bits / 8;
  int64_t extent = static_cast<int64_t>(map.dimensions[0]) * bits / 8;
  box->begin = std::clamp<int64_t>(-start, 0, box->rowBytes);
  box->end = std::clamp<int64_t>(extent - start, box->begin, box->rowBytes);
  for (uint64_t row = 0; row < numRows; ++row) {
    uint64_t address = map.address + start + box->begin;
    bool isInside = box->begin != box->end;
    uint64_t rest = row;
    for (unsigned i = 1; i < map.rank; rest /= map.getCount(i++)) {
      // A negative index wraps to one beyond any extent.
      uint64_t index = coordinates[namesRows ? 1 + row : i] +
                       rest % map.getCount(i) * map.elementStrides[i];
      isInside &= index < map.dimensions[i];
      address += index * map.strides[i - 1];
    }
    Place &place = box->rows.emplace_back();
    if (isInside &&
        !(place = emulator::locate(site, Space::Global, address,
                                   box->end - box->begin, 1, intent)))
      return nullptr;
  }
  return box;
}

template <typename Visit>
void TensorBox::forEachChunk(Place shared, size_t row, uint32_t from,
                             uint32_t to, Visit visit) const {
  uint32_t chunk = swizzle == Swizzle::Bytes128Atom32Flip8 ? 8 : 16;
  uint32_t base = shared.getAddress() + row * pitch;
  if (type >= TensorType::Padded4) {
    for (uint32_t size = 2 * getGlobalBits(type); from < to; from += size)
      visit(
          Place{shared.region, applySwizzle(swizzle, base + from / size * 16) -
                                   shared.region->base},
          from, size);
  }
  while (from < to) {
    uint32_t next =
        swizzle == Swizzle::None ? to : std::min(to, (from | (chunk - 1)) + 1);
    visit(Place{shared.region,
                applySwizzle(swizzle, base + from) - shared.region->base},
          from, next - from);
    from = next;
  }
}

void TensorBox::checkShared(const Accessor &accessor, Place shared) const {
  if (pitch == rowBytes || type >= TensorType::Padded4)
    return checkAccess(accessor, shared, getSharedBytes());
  for (size_t row = 0; row < rows.size(); ++row)
    forEachChunk(shared, row, 0, rowBytes,
                 [&](Place place, uint32_t, uint32_t size) {
                   checkAccess(accessor, place, size);
                 });
}

void TensorBox::fill(Place place, uint32_t size) const {
  std::memset(place.getData(), 0, size);
  // Repeated, this pattern is a NaN in the wider types too.
  for (uint32_t offset = 0; fillsWithNaN && offset + 2 <= size; offset += 2)
    std::memcpy(place.getData() + offset, &kOutOfBoundsNaN16, 2);
  place.setGarbage(size, false);
}

/// A load of the TF32 types rounds each element that is a number.
static void roundToTF32(Place place, uint32_t size, bool flushes) {
  for (uint32_t offset = 0; offset < size; offset += sizeof(uint32_t)) {
    uint32_t bits = 0;
    std::memcpy(&bits, place.getData() + offset, sizeof bits);
    if (std::isnan(decodeF32(bits)))
      continue;
    bits = encodeFloat(FloatFormat::TF32,
                       decodeF32(flushes ? flushF32(bits) : bits));
    std::memcpy(place.getData() + offset, &bits, sizeof bits);
  }
}

void TensorBox::load(const Accessor &reader, const Accessor &writer,
                     Place shared) const {
  checkShared(writer, shared);
  if (type >= TensorType::Padded4) {
    std::memset(shared.getData(), kPoison, getSharedBytes());
    shared.setGarbage(getSharedBytes(), true);
  }
  auto pad = [&](Place place, uint32_t, uint32_t size) { fill(place, size); };
  for (auto [row, global] : llvm::enumerate(rows)) {
    if (!global) {
      forEachChunk(shared, row, 0, rowBytes, pad);
      continue;
    }
    checkAccess(reader, global, end - begin);
    forEachChunk(shared, row, 0, begin, pad);
    forEachChunk(shared, row, end, rowBytes, pad);
    forEachChunk(shared, row, begin, end,
                 [&](Place place, uint32_t offset, uint32_t size) {
                   transfer(writer, global + (offset - begin), place, size);
                   if (type == TensorType::TF32 || type == TensorType::TF32Ftz)
                     roundToTF32(place, size, type == TensorType::TF32Ftz);
                 });
  }
}

void TensorBox::store(const Accessor &reader, const Accessor &writer,
                      Place shared, AtomicFunction reduction) const {
  checkShared(reader, shared);
  for (auto [row, global] : llvm::enumerate(rows)) {
    if (!global)
      continue;
    if (!reduction) {
      Accessor rowWriter = writer;
      rowWriter.keepsValue = type != TensorType::Padded6;
      forEachChunk(shared, row, begin, end,
                   [&](Place place, uint32_t offset, uint32_t size) {
                     rowWriter.keepsValue =
                         rowWriter.keepsValue &&
                         place.equals(global + (offset - begin), size);
                   });
      checkAccess(rowWriter, global, end - begin);
    }
    forEachChunk(shared, row, begin, end,
                 [&](Place place, uint32_t offset, uint32_t size) {
                   if (type == TensorType::Padded6)
                     return storeSixBits(writer, place, global + offset);
                   if (!reduction)
                     return transfer(writer, place, global + (offset - begin),
                                     size);
                   if (place.hasGarbage(size))
                     reportGarbageCopy(writer, place);
                   reduce(writer, global + (offset - begin), place.getData(),
                          size, reduction, getGlobalBits(type) / 8);
                 });
  }
}

} // namespace gpuc::emulator
