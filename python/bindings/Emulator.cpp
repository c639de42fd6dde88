//===- Emulator.cpp - The binding of the emulator -------------------------===//

#include "gpuc-c/Emulator.h"

#include "RuntimeModule.h"
#include "Support.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

namespace gpuc::python {
namespace {

using Extents = std::array<uint32_t, 3>;
/// An address, a size, and whether the bytes are writable.
using Range = std::tuple<uintptr_t, size_t, bool>;

/// Writes to `sys.stdout`, so that notebooks and test runners see the text. An
/// exception is left for `pollSignals` to find.
void print(void * /*context*/, GpucString text) {
  nb::gil_scoped_acquire acquire;
  if (PyErr_Occurred())
    return;
  try {
    nb::print(decode({text.data, text.size}), nb::str(""));
  } catch (nb::python_error &error) {
    error.restore();
  }
}

class Ptx {
public:
  Ptx(const nb::bytes &text, std::string_view fileName) {
    GpucPtx *parsed = nullptr;
    check(gpucPtxParse({text.c_str(), text.size()}, wrap(fileName), &parsed));
    ptx.reset(parsed, gpucPtxDestroy);
  }

  nb::list getParameters(std::string_view entry) const {
    const GpucPtxParameter *parameters = nullptr;
    size_t count = 0;
    check(gpucPtxGetParameters(ptx.get(), wrap(entry), &parameters, &count));
    nb::list result;
    for (const GpucPtxParameter &p : std::span(parameters, count))
      result.append(nb::make_tuple(decode({p.name.data, p.name.size}), p.offset,
                                   p.size, p.alignment));
    return result;
  }

  nb::tuple launch(std::string_view entry, const Extents &grid,
                   const Extents &block, const Extents &cluster,
                   uint32_t sharedBytes, const nb::bytes &parameters,
                   const std::vector<Range> &ranges, bool checkRaces,
                   bool strict, uint64_t seed, uint64_t maxSteps,
                   uint32_t smCount, bool wantsProfile) const {
    std::vector<GpucMemoryRange> memory;
    memory.reserve(ranges.size());
    for (auto [address, size, writable] : ranges)
      memory.push_back({reinterpret_cast<void *>(address), size, writable});
    struct Results {
      std::vector<std::string> forms;
      std::string profile;
    } results;
    GpucPtxLaunch launch{.structSize = sizeof(GpucPtxLaunch),
                         .entry = wrap(entry),
                         .dynamicSharedBytes = sharedBytes,
                         .parameters = {parameters.c_str(), parameters.size()},
                         .memory = memory.data(),
                         .memoryCount = memory.size(),
                         .seed = seed,
                         .maxSteps = maxSteps,
                         .smCount = smCount,
                         .skipRaceChecks = !checkRaces,
                         .strict = strict,
                         .context = &results,
                         .interrupted = pollSignals,
                         .print = print,
                         .noteForm = [](void *context, GpucString form) {
                           static_cast<Results *>(context)->forms.emplace_back(
                               form.data, form.size);
                         }};
    if (wantsProfile)
      launch.noteProfile = [](void *context, GpucString json) {
        static_cast<Results *>(context)->profile.assign(json.data, json.size);
      };
    std::ranges::copy(grid, launch.grid);
    std::ranges::copy(block, launch.block);
    std::ranges::copy(cluster, launch.cluster);
    uint64_t steps = 0;
    checkWithoutGil([&] { return gpucPtxLaunch(ptx.get(), &launch, &steps); });
    return nb::make_tuple(steps, results.forms, results.profile);
  }

private:
  std::shared_ptr<GpucPtx> ptx;
};

nb::bytes encodeTensorMap(uint32_t type, uintptr_t address,
                          const std::vector<uint64_t> &dimensions,
                          const std::vector<uint64_t> &strides,
                          const std::vector<uint32_t> &box,
                          const std::vector<uint32_t> &elementStrides,
                          uint32_t swizzle, bool fillsWithNaN) {
  size_t rank = dimensions.size();
  if (strides.size() + 1 < rank || box.size() != rank ||
      elementStrides.size() != rank)
    throw nb::value_error("the lengths do not match the rank");
  std::array<char, 128> map;
  check(gpucPtxEncodeTensorMap(map.data(), type, rank,
                               reinterpret_cast<void *>(address),
                               dimensions.data(), strides.data(), box.data(),
                               elementStrides.data(), /*interleave=*/0, swizzle,
                               /*l2Promotion=*/0, fillsWithNaN));
  return nb::bytes(map.data(), map.size());
}

} // namespace

void bindEmulator(nb::module_ &module) {
  nb::class_<Ptx>(module, "Ptx")
      .def(nb::init<nb::bytes, std::string_view>())
      .def("parameters", &Ptx::getParameters)
      .def("launch", &Ptx::launch);
  module.def("encode_tensor_map", encodeTensorMap);
}

} // namespace gpuc::python
