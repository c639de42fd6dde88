//===- Functions.cpp - Modules and their functions ------------------------===//

#include "Functions.h"

#include "RuntimeModule.h"

#include "gpuc/CAPI/Internal.h"

#include <nanobind/stl/vector.h>

namespace gpuc::python {

Function::Function(const Module &module, const nb::str &name,
                   const nb::tuple &parameters)
    : module(module.module), signature(name, parameters, nb::tuple()) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (!text)
    throw nb::python_error();
  check(gpucModuleGetFunction(module.module.get(),
                              {text, static_cast<size_t>(size)}, &function));
}

namespace {

void createModule(Module *self, const nb::bytes &manifest,
                  const nb::bytes &cubin, bool hashesCubin) {
  GpucModule *created = nullptr;
  auto *create = hashesCubin ? gpucModuleCreate : gpucInternalModuleAdopt;
  check(create({manifest.c_str(), manifest.size()},
               {cubin.c_str(), cubin.size()}, &created));
  new (self) Module{{created, gpucModuleDestroy}};
}

PyObject *launch(PyObject *self, PyObject *positional, PyObject *keywords) {
  return runCallSlot<Function>(self, [&](const Function &function) {
    Call call(function.signature, positional, keywords);
    call.read();
    call.launch(function.function);
  });
}

size_t getWorkspaceSize(const Function &self, const nb::tuple &positional,
                        const nb::dict &keywords) {
  Call call(self.signature, positional, keywords);
  call.read(/*orders=*/false);
  size_t bytes = 0;
  checkWithoutGil([&] {
    return gpucFunctionGetWorkspaceSize(self.function, call.arguments.data(),
                                        call.arguments.size(), &call.options,
                                        &bytes);
  });
  return bytes;
}

/// Calls `noteResult` with each written argument's position and an `ArrayView`.
double measure(const Function &self, const nb::tuple &positional,
               const nb::dict &keywords, nb::handle noteResult) {
  Call call(self.signature, positional, keywords);
  call.read();
  GpucMeasureOptions options{.structSize = sizeof(GpucMeasureOptions),
                             .context = noteResult.ptr()};
  if (!noteResult.is_none())
    options.noteResult = [](void *context, size_t position,
                            const GpucArray *array) {
      nb::gil_scoped_acquire acquire;
      if (PyErr_Occurred())
        return;
      try {
        ArrayView view{.address = reinterpret_cast<uintptr_t>(array->data),
                       .type = array->type,
                       .shape = {array->shape, array->shape + array->rank},
                       .device = array->device};
        if (array->strides)
          view.strides.assign(array->strides, array->strides + array->rank);
        nb::handle(static_cast<PyObject *>(context))(position, std::move(view));
      } catch (nb::python_error &error) {
        error.restore();
      }
    };
  double seconds = 0;
  checkWithoutGil([&] {
    return gpucFunctionMeasure(self.function, call.arguments.data(),
                               call.arguments.size(), &call.options, &options,
                               &seconds);
  });
  return seconds;
}

/// Returns the profile, or an empty string if none is wanted.
nb::str emulate(const Function &self, const nb::list &values, uint32_t smCount,
                uint32_t smLimit, uint64_t seed, bool checkRaces,
                uint64_t maxSteps, bool wantsProfile) {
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
    return gpucFunctionEmulate(self.function, arguments.data(),
                               arguments.size(), &options);
  });
  return decode(profile);
}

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
  nb::class_<ArrayView>(module, "ArrayView")
      .def(nb::init<uintptr_t, GpucType, bool, std::vector<int64_t>,
                    std::vector<int64_t>, bool, int32_t>())
      .def_ro("address", &ArrayView::address)
      .def_ro("type", &ArrayView::type)
      .def_ro("shape", &ArrayView::shape)
      .def_ro("strides", &ArrayView::strides);
  nb::class_<Module>(module, "Module")
      .def("__init__", createModule, nb::arg(), nb::arg(),
           nb::arg("hashes_cubin") = true);
  static const auto slots = std::to_array<PyType_Slot>(
      {{Py_tp_call, reinterpret_cast<void *>(launch)}, {0, nullptr}});
  nb::class_<Function>(module, "Function", nb::type_slots(slots.data()))
      .def(nb::init<Module, nb::str, nb::tuple>())
      .def("_workspace_size", getWorkspaceSize)
      .def("_measure", measure, nb::arg(), nb::arg(), nb::arg().none())
      .def("_emulate", emulate);
}

} // namespace gpuc::python
