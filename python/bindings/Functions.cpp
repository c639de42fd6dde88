//===- Functions.cpp - Modules and their functions ------------------------===//

#include "Arguments.h"
#include "DLPack.h"
#include "RuntimeModule.h"
#include "Support.h"

#include "gpuc-c/Runtime.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <vector>

namespace gpuc::python {
namespace {

/// The address and the size of the memory in a capsule, which must be a dense
/// and writable array on the device of the arrays among `values`.
std::optional<std::pair<uintptr_t, size_t>>
describeWorkspace(nb::handle capsule, const nb::list &values) {
  std::optional<GpucArray> array = dlpack::borrow(capsule.ptr());
  if (!array || array->type != GPUC_TYPE_I8 || array->rank != 1 ||
      array->readOnly || array->device == GPUC_DEVICE_HOST ||
      (array->strides && array->shape[0] > 1 && array->strides[0] != 1))
    return std::nullopt;
  for (const GpucArgument &argument : convertAll(values))
    if (argument.kind == GPUC_ARGUMENT_ARRAY &&
        argument.array.device != array->device)
      return std::nullopt;
  return std::pair(reinterpret_cast<uintptr_t>(array->data), array->shape[0]);
}

struct Function {
  size_t getWorkspaceSize(const nb::list &values, uint32_t smLimit) const {
    std::vector<GpucArgument> arguments = convertAll(values);
    GpucLaunchOptions options{.structSize = sizeof(GpucLaunchOptions),
                              .smLimit = smLimit};
    size_t bytes = 0;
    checkWithoutGil([&] {
      return gpucFunctionGetWorkspaceSize(function, arguments.data(),
                                          arguments.size(), &options, &bytes);
    });
    return bytes;
  }

  void launch(const nb::list &values, uintptr_t stream, uint32_t smLimit,
              uintptr_t workspace, size_t workspaceBytes) const {
    std::vector<GpucArgument> arguments = convertAll(values);
    GpucLaunchOptions options{.structSize = sizeof(GpucLaunchOptions),
                              .stream = reinterpret_cast<void *>(stream),
                              .smLimit = smLimit,
                              .workspace = reinterpret_cast<void *>(workspace),
                              .workspaceBytes = workspaceBytes};
    // The driver blocks while its queue is full.
    checkWithoutGil([&] {
      return gpucFunctionLaunch(function, arguments.data(), arguments.size(),
                                &options);
    });
  }

  /// Returns the profile, or an empty string if none is wanted.
  nb::str emulate(const nb::list &values, uint32_t smCount, uint32_t smLimit,
                  uint64_t seed, bool checkRaces, uint64_t maxSteps,
                  bool wantsProfile) const {
    std::string profile;
    std::vector<GpucArgument> arguments = convertAll(values);
    GpucEmulateOptions options{.structSize = sizeof(GpucEmulateOptions),
                               .seed = seed,
                               .maxSteps = maxSteps,
                               .smCount = smCount,
                               .smLimit = smLimit,
                               .skipRaceChecks = !checkRaces,
                               .interrupted = pollSignals,
                               .context = &profile};
    if (wantsProfile)
      options.noteProfile = [](void *context, GpucString json) {
        static_cast<std::string *>(context)->assign(json.data, json.size);
      };
    checkWithoutGil([&] {
      return gpucFunctionEmulate(function, arguments.data(), arguments.size(),
                                 &options);
    });
    return decode(profile);
  }

  std::shared_ptr<GpucModule> module;
  const GpucFunction *function = nullptr;
};

class Module {
public:
  Module(const nb::bytes &manifest, const nb::bytes &cubin) {
    GpucModule *created = nullptr;
    check(gpucModuleCreate({manifest.c_str(), manifest.size()},
                           {cubin.c_str(), cubin.size()}, &created));
    module.reset(created, gpucModuleDestroy);
  }

  Function getFunction(std::string_view name) const {
    Function found{module};
    check(gpucModuleGetFunction(module.get(), wrap(name), &found.function));
    return found;
  }

private:
  std::shared_ptr<GpucModule> module;
};

} // namespace

void bindFunctions(nb::module_ &module) {
  // The names are NumPy's and ml_dtypes'.
  nb::enum_<GpucType>(module, "ElementType")
      .value("bool", GPUC_TYPE_I1)
      .value("int8", GPUC_TYPE_I8)
      .value("int16", GPUC_TYPE_I16)
      .value("int32", GPUC_TYPE_I32)
      .value("int64", GPUC_TYPE_I64)
      .value("float8_e4m3fn", GPUC_TYPE_F8E4M3FN)
      .value("float8_e5m2", GPUC_TYPE_F8E5M2)
      .value("float8_e8m0fnu", GPUC_TYPE_F8E8M0FNU)
      .value("float16", GPUC_TYPE_F16)
      .value("bfloat16", GPUC_TYPE_BF16)
      .value("float32", GPUC_TYPE_F32)
      .value("float64", GPUC_TYPE_F64);
  nb::class_<HostArray>(module, "HostArray")
      .def(nb::init<uintptr_t, GpucType, std::vector<int64_t>,
                    std::vector<int64_t>, bool>());
  module.def("describe_workspace", describeWorkspace);
  nb::class_<Function>(module, "Function")
      .def("workspace_size", &Function::getWorkspaceSize)
      .def("launch", &Function::launch)
      .def("emulate", &Function::emulate);
  nb::class_<Module>(module, "Module")
      .def(nb::init<nb::bytes, nb::bytes>())
      .def("function", &Module::getFunction);
}

} // namespace gpuc::python
