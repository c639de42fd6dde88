//===- TensorMemory.cpp - A CTA's tensor memory and tensor core -----------===//

#include "TensorMemory.h"

#include "Report.h"

namespace gpuc::emulator {

void Backlog::add(llvm::unique_function<void()> work) {
  // A loop that never waits must not fill the host's memory.
  constexpr size_t kMaxPending = 256;
  if (pending.size() == kMaxPending)
    flush(done + 1);
  pending.push_back(std::move(work));
}

void Backlog::flush(uint64_t end) {
  for (; done < end; ++done, pending.pop_front())
    pending.front()();
}

//===----------------------------------------------------------------------===//
// TensorMemory
//===----------------------------------------------------------------------===//

TensorMemory::TensorMemory(Cta &cta)
    : cta(cta), cells(Space::Tensor, 0,
                      uint64_t{kTensorLanes} * kPitch * kCellBytes, false),
      warps(cta.warps.size()) {
  Device &device = cta.cluster.device;
  if (device.options.checkRaces)
    shadow.emplace(cta);
  cta.exitChecks.emplace_back([this, &device](const Site &exit) {
    if (!allocations.empty())
      device.fail(ErrorKind::Access, exit.pc,
                  "CTA " + describe(this->cta.id) +
                      " exits without freeing its tensor memory" +
                      describeAllocations() + describe(exit, " exits last"));
  });
}

TensorMemory &TensorMemory::of(Cta &cta) {
  if (!cta.tensorMemory)
    cta.tensorMemory = std::make_shared<TensorMemory>(cta);
  return *cta.tensorMemory;
}

TensorMemory::Group TensorMemory::getGroup(const Site &site, unsigned size) {
  auto reject = [&](const llvm::Twine &message) {
    site.warp->device.fail(ErrorKind::Access, site, message);
    return Group();
  };
  Cta &own = site.warp->cta;
  const auto &ctas = own.cluster.ctas;
  if (ctas.size() % size != 0)
    return reject(".cta_group::2 needs pairs, but the cluster has " +
                  countOf(ctas.size(), "CTA"));

  Group group;
  for (unsigned member = 0; member < size; ++member) {
    Cta &cta = *ctas[own.rank / size * size + member];
    if (cta.liveWarps == 0)
      return reject("the peer, CTA " + describe(cta.id) + ", has exited");
    TensorMemory &memory = of(cta);
    if (memory.groupSize != 0 && memory.groupSize != size)
      return reject("a kernel cannot mix .cta_group::1 and .cta_group::2");
    memory.groupSize = size;
    group.push_back(&memory);
  }
  return group;
}

void TensorMemory::access(const TensorAccess &access, const Clock &known,
                          TensorArea area) {
  unsigned column = area.column;
  for (const auto &[first, allocation] : allocations)
    if (first <= column)
      column = std::max(column, first + allocation.columns);
  if (column < area.column + area.columns)
    return cta.cluster.device.fail(
        ErrorKind::Access, access.site.pc,
        "column " + std::to_string(column) + " of the tensor memory of CTA " +
            describe(cta.id) + " is not allocated" + describe(access.site) +
            describeAllocations());
  if (!shadow)
    return;
  shadow->check(access, {known, of(*access.site.warp).atFence}, area);
  shadow->record(access, area);
}

llvm::SmallVector<unsigned>
TensorMemory::findFreeBlocks(unsigned columns) const {
  llvm::SmallVector<unsigned> blocks;
  for (unsigned column = 0; column < kTensorColumns; column += columns)
    if (llvm::all_of(allocations, [&](const auto &other) {
          return other.first >= column + columns ||
                 other.first + other.second.columns <= column;
        }))
      blocks.push_back(column);
  return blocks;
}

void TensorMemory::allocate(const Site &site, unsigned column,
                            unsigned columns) {
  allocations[column] = {site, columns};
  lastAllocation = columns;
  size_t bytes = size_t{columns} * kCellBytes;
  for (unsigned lane = 0; lane < kTensorLanes; ++lane) {
    Place place = getCell(lane, column);
    std::memset(place.getData(), kPoison, bytes);
    place.setGarbage(bytes, true);
  }
}

bool TensorMemory::checkAllocation(const Site &site,
                                   TensorMemoryAddress address,
                                   unsigned columns) const {
  auto found = allocations.find(address.getBits());
  if (found != allocations.end() && found->second.columns == columns)
    return true;
  cta.cluster.device.fail(ErrorKind::Access, site.pc,
                          "no allocation of tensor memory has " +
                              countOf(columns, "column") + " at " +
                              toHex(address.getBits()) + describe(site) +
                              describeAllocations());
  return false;
}

void TensorMemory::deallocate(unsigned column) { allocations.erase(column); }

std::string TensorMemory::describeAllocations() const {
  std::string text;
  for (const auto &[first, allocation] : allocations)
    text += describe(allocation.site,
                     " allocated columns " + llvm::Twine(first) + "-" +
                         llvm::Twine(first + allocation.columns - 1));
  return text;
}

//===----------------------------------------------------------------------===//
// For instructions
//===----------------------------------------------------------------------===//

void requireTensorMemory(Decoder &d) {
  unsigned family = d.getArchitecture() / 10;
  if ((family != 10 && family != 11) || !d.hasChipFeatures())
    d.unsupported("needs a target with tensor memory, such as sm_100a");
}

unsigned takeGroupSize(Decoder &d) {
  requireTensorMemory(d);
  return d.requireOneOf<unsigned>({{"cta_group::1", 1}, {"cta_group::2", 2}});
}

uint64_t readUniformAddress(Context &context, const Operand &operand) {
  Lanes<uint64_t> addresses = context.readAddress(operand);
  uint64_t address = addresses[firstLane(context.active)];
  for (unsigned lane : lanesOf(context.active))
    if (addresses[lane] != address && !context.failed())
      context.fail(ErrorKind::Access,
                   "the threads of the warp give different addresses, " +
                       toHex(address) + " and " + toHex(addresses[lane]));
  return address;
}

//===----------------------------------------------------------------------===//
// TensorIssue
//===----------------------------------------------------------------------===//

TensorIssue::TensorIssue(Context &context, unsigned lane,
                         TensorMemory::Group group)
    : context(context), lane(lane), site(getSite(context, lane)),
      group(std::move(group)),
      issuer(TensorMemory::of(context.warp).issuers[lane]),
      clock(context.warp.order.snapshot(site.lanes)) {
  if (issuer.stream.time++ == 0)
    issuer.stream.agent = context.warp.cluster.addAgent(site);
}

void TensorIssue::forEachLane(Context &context, unsigned groupSize,
                              llvm::function_ref<void(TensorIssue &)> issue) {
  TensorMemory::Group group =
      TensorMemory::getGroup(getSite(context), groupSize);
  for (unsigned lane : lanesOf(context.active)) {
    if (context.failed())
      return;
    TensorIssue one(context, lane, group);
    issue(one);
  }
}

uint64_t TensorIssue::read(const Operand &operand, const char *use) const {
  return context.readDefined<uint64_t>(operand, use)[lane];
}

TensorMemoryAddress TensorIssue::readAddress(const Operand &operand) const {
  return TensorMemoryAddress(context.readAddress(operand)[lane]);
}

void TensorIssue::fail(const llvm::Twine &message) const {
  if (!failed())
    context.warp.device.fail(ErrorKind::Access, site, message);
}

void TensorIssue::access(TensorUse use, TensorMemoryAddress address,
                         TensorArea area, uint32_t shape) const {
  TensorAccess access{.site = site,
                      .stream = issuer.stream,
                      .issuedAt = context.warp.order.getTime(),
                      .use = use,
                      .address = address.getBits(),
                      .shape = shape};
  for (TensorMemory *memory : group)
    if (!failed())
      memory->access(access, clock, area);
}

Accessor TensorIssue::getAccessor(unsigned flags) const {
  return Accessor::forAgent(context.warp, site.pc, clock, issuer.stream.agent,
                            issuer.stream.time, flags);
}

void TensorIssue::defer(llvm::unique_function<void(const Accessor &)> work) {
  if (failed())
    return;
  Accessor reader = getAccessor(Access::AsyncProxy);
  group.front()->operations.add(
      [reader, known = std::move(clock), work = std::move(work)]() mutable {
        reader.clock = &known;
        if (!reader.warp->device.hasFailed())
          work(reader);
      });
}

} // namespace gpuc::emulator
