//===- RuntimeModule.cpp - The module gpuc._runtime -----------------------===//

#include "RuntimeModule.h"

#include "Support.h"

#include "gpuc-c/Device.h"

#include <dlfcn.h>

namespace gpuc::python {

static void bindDevices(nb::module_ &module) {
  module.def("device_info", [](int32_t device) {
    GpucDeviceInfo info{.structSize = sizeof(GpucDeviceInfo)};
    checkWithoutGil([&] { return gpucDeviceGetInfo(device, &info); });
    return nb::make_tuple(info.ordinal, decode(info.name), decode(info.target),
                          info.smCount);
  });
  module.def("find_device", [](uintptr_t address) {
    int32_t device = 0;
    check(gpucDeviceFind(reinterpret_cast<void *>(address), &device));
    return device;
  });
  module.def("order_streams", [](int32_t device, uintptr_t signaller,
                                 uintptr_t waiter) {
    check(gpucStreamOrder(device, reinterpret_cast<void *>(signaller),
                          reinterpret_cast<void *>(waiter)));
  });
  module.def("is_capturing", [](int32_t device, uintptr_t stream) {
    bool capturing = false;
    check(gpucStreamIsCapturing(device, reinterpret_cast<void *>(stream),
                                &capturing));
    return capturing;
  });
}

static nb::bytes getLibraryPath() {
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(gpucGetVersion), &library);
  return nb::bytes(library.dli_fname ? library.dli_fname : "");
}

} // namespace gpuc::python

NB_MODULE(_runtime, module) {
  module.doc() = "Internal: the binding of libgpuc-runtime.";
  // Frameworks keep kernels in registries that outlive the interpreter.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = gpucGetVersion();
  module.attr("LIBRARY") = gpuc::python::getLibraryPath();
  gpuc::python::bindDevices(module);
  gpuc::python::bindEmulator(module);
  gpuc::python::bindFunctions(module);
  gpuc::python::bindDispatcher(module);
}
