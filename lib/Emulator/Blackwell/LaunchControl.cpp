//===- LaunchControl.cpp - Cluster launch control -------------------------===//

#include "InstructionSet.h"
#include "Instructions/Qualifiers.h"
#include "Machine.h"

namespace gpuc::emulator {
namespace {

/// The manual leaves the bits opaque. All zeros must read as a failure, since
/// CUTLASS writes that itself to end a loop.
struct Response {
  static constexpr uint32_t kCanceled = 0x636c'6321;
  static constexpr uint32_t kNoneLeft = 0x636c'633f;

  Dim3 firstCta = {};
  uint32_t status = kNoneLeft;
};

struct Destination {
  Place response;
  MBarrier *barrier;
};

} // namespace

static void respond(const Site &site, const Clock &issued,
                    llvm::ArrayRef<Destination> destinations) {
  Device &device = site.warp->device;
  Response response;
  if (std::optional<uint32_t> cluster = device.claimCluster())
    response = {device.geometry.getCtaId(*cluster, 0), Response::kCanceled};
  for (auto [place, barrier] : destinations) {
    store(
        barrier->getAccessor(site, issued, Access::Write | Access::AsyncProxy),
        place, &response, sizeof response);
    barrier->complete(site, issued, sizeof response, /*arrivals=*/0);
  }
}

static Action decodeTryCancel(Decoder &d) {
  d.requireArchitecture(100);
  d.require("async");
  d.require("mbarrier::complete_tx::bytes");
  Space space = takeSharedSpace(d, /*mayBeRemote=*/false);
  bool isMulticast = d.take("multicast::cluster::all");
  d.takeType({Type::B128});
  Operand response = d.address();
  Operand barrier = d.address();
  return [=](Context &c) {
    Warp &warp = c.warp;
    Lanes<uint64_t> responses = c.readAddress(response);
    Lanes<uint64_t> barriers = c.readAddress(barrier);
    if (warp.cta.hasFailedToCancel && !c.failed())
      c.fail(ErrorKind::Access,
             "the CTA asks for another cluster after it has seen that none is "
             "left");
    for (unsigned lane : lanesOf(c.active)) {
      Site site = getSite(c, lane);
      auto locateOwn = [&](uint64_t address, uint64_t size) {
        return c.failed() ? Place()
                          : locateShared(site, space, address, size, size,
                                         /*mayBeRemote=*/false);
      };
      Place result = locateOwn(responses[lane], sizeof(Response));
      Place signal = locateOwn(barriers[lane], sizeof(uint64_t));
      Clock issued = warp.order.snapshot(site.lanes);
      llvm::SmallVector<Destination, 2> destinations;
      for (const std::unique_ptr<Cta> &cta : warp.cluster.ctas)
        if (!c.failed() && (isMulticast || cta.get() == &warp.cta))
          destinations.push_back(
              {mapToRank(site, result, cta->rank),
               MBarrier::find(site, mapToRank(site, signal, cta->rank))});
      if (c.failed())
        return;
      warp.cluster.defer([site, issued = std::move(issued), destinations] {
        respond(site, issued, destinations);
      });
    }
  };
}

/// The words of each lane's response.
static std::array<Lanes<uint32_t>, 4> readResponse(Context &c,
                                                   const Operand &response) {
  c.checkDefined(response, "a response");
  std::array<Lanes<uint32_t>, 4> words;
  for (unsigned half = 0; half < 2; ++half) {
    Lanes<uint64_t> bits = c.read<uint64_t>(response.getHalf(half));
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      words[2 * size_t{half}][lane] = bits[lane];
      words[2 * half + 1][lane] = bits[lane] >> 32;
    }
  }
  return words;
}

static Action decodeIsCanceled(Decoder &d) {
  d.requireArchitecture(100);
  Operand result = d.destination(d.takeType({Type::Pred}));
  Operand response = d.source(d.takeType({Type::B128}));
  return [=](Context &c) {
    Lanes<uint32_t> statuses = readResponse(c, response).back();
    c.warp.cta.hasFailedToCancel |=
        (findLanes(statuses, Response::kNoneLeft) & c.active) != 0;
    c.writePredicate(result, findLanes(statuses, Response::kCanceled));
  };
}

static Action decodeFirstCta(Decoder &d) {
  d.requireArchitecture(100);
  std::optional<unsigned> axis =
      d.takeOneOf<unsigned>({{"get_first_ctaid::x", 0},
                             {"get_first_ctaid::y", 1},
                             {"get_first_ctaid::z", 2}});
  if (!axis) {
    d.require("get_first_ctaid");
    d.require("v4");
  }
  d.takeType({Type::B32});
  d.takeType({Type::B128});
  Operands results = d.destinations(Type::B32, axis ? 1 : 4);
  Operand response = d.source(Type::B128);
  d.setTaint(Taint::Manual);
  return [=](Context &c) {
    auto words = readResponse(c, response);
    c.setOrigin(c.pc);
    for (auto [index, result] : llvm::enumerate(results)) {
      size_t word = axis.value_or(index);
      bool isCoordinate = word + 1 < words.size();
      c.setUndefined(isCoordinate
                         ? ~findLanes(words.back(), Response::kCanceled)
                         : kAllLanes);
      c.write(result, words[word]);
    }
  };
}

void addLaunchControlInstructions(InstructionSet &set) {
  set.add("clusterlaunchcontrol.try_cancel", decodeTryCancel);
  set.add("clusterlaunchcontrol.query_cancel.is_canceled", decodeIsCanceled);
  set.add("clusterlaunchcontrol.query_cancel", decodeFirstCta);
}

} // namespace gpuc::emulator
