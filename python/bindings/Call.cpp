//===- Call.cpp - One call on CUDA arrays ---------------------------------===//

#include "Call.h"

#include "gpuc-c/Device.h"

#include <algorithm>

namespace gpuc::python {
namespace {

/// These are never released: the interpreter may be gone by the time that
/// static objects are destroyed.
struct Constants {
  static const Constants &get() {
    static const Constants constants;
    return constants;
  }

  PyObject *stream = PyUnicode_InternFromString("stream");
  PyObject *workspace = PyUnicode_InternFromString("workspace");
  PyObject *smLimit = PyUnicode_InternFromString("sm_limit");

  PyObject *isNeg = PyUnicode_InternFromString("is_neg");
  PyObject *dlpack = PyUnicode_InternFromString("__dlpack__");
  PyObject *dlpackKeywords =
      Py_BuildValue("(ON)", stream, PyUnicode_InternFromString("max_version"));
  PyObject *dlpackVersion = Py_BuildValue("(ii)", 1, 1);
};

Producer findProducer(nb::handle value) {
  // The GIL guards this. It keeps its types alive, so it is bounded.
  static auto *known = new std::vector<std::pair<nb::object, Producer>>;
  constexpr size_t kMaxTypes = 32;
  nb::handle type = value.type();
  for (const auto &[other, producer] : *known)
    if (other.is(type))
      return producer;

  nb::object traits = getHelper("classify")(type);
  auto has = [&](const char *name) {
    return nb::cast<bool>(traits.attr(name));
  };
  Producer producer{.exchange =
                        dlpack::openExchange(traits.attr("exchange").ptr()),
                    .isTorch = has("is_torch"),
                    .exportsPlainly = has("exports_plainly"),
                    .hasStream = has("has_stream"),
                    .isImmutable = has("is_immutable")};
  // Releasing a type may run Python code, so that comes after the change.
  std::vector<std::pair<nb::object, Producer>> dropped;
  if (known->size() == kMaxTypes)
    known->swap(dropped);
  known->emplace_back(nb::borrow(type), producer);
  return producer;
}

/// A tensor may stand for the negation of its memory, which DLPack omits.
bool mayBeNegated(nb::handle tensor) {
  nb::object answer = nb::steal(
      PyObject_CallMethodNoArgs(tensor.ptr(), Constants::get().isNeg));
  if (!answer)
    throw nb::python_error();
  return !answer.is(Py_False);
}

/// Null if the export fails.
nb::object exportPlainly(nb::handle array, void *stream) {
  const Constants &constants = Constants::get();
  // DLPack's number for the legacy default stream is 1.
  nb::int_ number(std::max<uintptr_t>(reinterpret_cast<uintptr_t>(stream), 1));
  std::array<PyObject *, 3> arguments = {array.ptr(), number.ptr(),
                                         constants.dlpackVersion};
  nb::object capsule = nb::steal(PyObject_VectorcallMethod(
      constants.dlpack, arguments.data(), 1, constants.dlpackKeywords));
  if (!capsule && !PyErr_ExceptionMatches(PyExc_Exception))
    throw nb::python_error();
  PyErr_Clear();
  return capsule;
}

bool isOnGpu(const Value &value) {
  return value.argument.kind == GPUC_ARGUMENT_ARRAY &&
         value.argument.array.device >= 0;
}

} // namespace

nb::object getHelper(const char *name) {
  return nb::module_::import_("gpuc._arguments").attr(name);
}

Signature::Signature(nb::str name, const nb::tuple &parameters,
                     nb::tuple defaults)
    : name(std::move(name)), defaults(std::move(defaults)) {
  for (nb::handle parameter : parameters) {
    PyObject *interned = nb::str(parameter).release().ptr();
    PyUnicode_InternInPlace(&interned);
    this->parameters.push_back(nb::steal(interned));
    labels.push_back(
        nb::str("{}: argument '{}'").format(this->name, parameter));
  }
}

Call::Call(const Signature &signature, nb::handle positional,
           nb::handle keywords)
    : signature(signature) {
  size_t count = signature.parameters.size();
  size_t given = PyTuple_GET_SIZE(positional.ptr());
  bool fits = given <= count;
  operands.resize(count);
  for (size_t i = 0; fits && i < given; ++i)
    operands[i].object = PyTuple_GET_ITEM(positional.ptr(), i);

  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t next = 0;
       fits && keywords && PyDict_Next(keywords.ptr(), &next, &name, &value);) {
    size_t i = given;
    while (i < count && !isSameName(signature.parameters[i], name))
      ++i;
    if (i < count)
      operands[i].object = value;
    else if (!readOption(name, value))
      constants.emplace_back(name, value);
  }
  for (size_t i = given, optional = signature.defaults.size();
       fits && i < count; ++i) {
    if (!operands[i].object && i + optional >= count)
      operands[i].object =
          PyTuple_GET_ITEM(signature.defaults.ptr(), i + optional - count);
    fits = operands[i].object.is_valid();
  }
  if (fits && (signature.isGeneric || constants.empty()))
    return;

  nb::list parameters, missing;
  for (size_t i = 0; i < count; ++i) {
    parameters.append(signature.parameters[i]);
    if (!operands[i].object && i + signature.defaults.size() < count)
      missing.append(signature.parameters[i]);
  }
  getHelper("refuse_call")(signature.name, parameters, given, missing,
                           fits ? constants.front().first : nb::none());
}

Call::~Call() {
  for (dlpack::VersionedTensor *tensor : managed)
    if (tensor->deleter)
      tensor->deleter(tensor);
}

bool Call::readOption(nb::handle name, nb::handle value) {
  const Constants &names = Constants::get();
  std::array<nb::handle, 3> all = {names.stream, names.workspace,
                                   names.smLimit};
  const auto *option = std::ranges::find_if(
      all, [&](nb::handle other) { return other.is(name); });
  if (option == all.end() && !PyUnicode_CHECK_INTERNED(name.ptr()))
    option = std::ranges::find_if(
        all, [&](nb::handle other) { return isSameName(other, name); });
  if (option == all.end() || value.is_none())
    return option != all.end();

  if (option->is(names.stream)) {
    uintptr_t handle = 0;
    if (!nb::try_cast(value, handle, /*convert=*/false))
      handle = nb::cast<uintptr_t>(getHelper("stream_handle")(value));
    options.stream = reinterpret_cast<void *>(handle);
    hasStream = true;
  } else if (option->is(names.workspace)) {
    workspace = value;

  } else if (!nb::try_cast(value, options.smLimit, /*convert=*/false) ||
             options.smLimit == 0) {
    options.smLimit =
        nb::cast<uint32_t>(getHelper("integer_option")(name, value, 1, 32));
  }
  return true;
}

const int64_t *Call::copy(const int64_t *sizes, uint32_t rank) {
  if (!sizes)
    return nullptr;
  auto *result = static_cast<int64_t *>(
      arena.allocate(rank * sizeof(int64_t), alignof(int64_t)));
  std::copy_n(sizes, rank, result);
  return result;
}

/// Reads what needs no Python code. Any failure is left to `readExported`,
/// which finds words for it.
void Call::readDirectly(Operand &operand) {
  PyObject *object = operand.object.ptr();
  if (std::optional<Value> number = readNumber(object)) {
    operand.value = *number;
    operand.isRead = true;
    return;
  }
  operand.producer = findProducer(object);
  const dlpack::ExchangeApi *exchange = operand.producer.exchange;
  if (!exchange || (operand.producer.isTorch && mayBeNegated(object)))
    return;
  // The cheaper export has no flags, which PyTorch does not need.
  if (operand.producer.isTorch && exchange->view) {
    dlpack::Tensor tensor{};
    operand.isRead = exchange->view(object, &tensor) == 0;
    operand.value = describe(tensor, /*flags=*/0);
    // Another thread may resize the tensor once the GIL is released.
    GpucArray &array = operand.value.argument.array;
    array.shape = copy(array.shape, array.rank);
    array.strides = copy(array.strides, array.rank);
  } else if (dlpack::VersionedTensor *tensor = nullptr;
             exchange->share(object, &tensor) == 0) {
    managed.push_back(tensor);
    operand.isRead = tensor->major == 1;
    if (operand.isRead)
      operand.value = describe(tensor->tensor, tensor->flags);
  }
  if (!operand.isRead)
    PyErr_Clear();
}

void Call::readExported(Operand &operand, nb::handle label, bool orders) {
  std::optional<Value> value;
  nb::object exported;
  if (orders && operand.producer.exportsPlainly)
    exported = exportPlainly(operand.object, options.stream);
  if (exported)
    value = readCapsule(exported);
  if (!value || !isOnGpu(*value)) {
    nb::object stream =
        orders ? nb::cast(reinterpret_cast<uintptr_t>(options.stream))
               : nb::none();
    exported = getHelper("for_device")(operand.object, stream, label);
    value = convert(exported);
  }
  operand.value = *value;
  operand.isRead = true;
  exports.push_back(std::move(exported));
}

std::optional<void *> Call::getCurrentStream(const Operand &operand) {
  const dlpack::ExchangeApi *exchange = operand.producer.exchange;
  if (exchange && operand.isRead && isOnGpu(operand.value)) {
    int32_t device = operand.value.argument.array.device;
    if (current.exchange != exchange || current.device != device) {
      if (exchange->getCurrentStream(dlpack::Cuda, device, &current.stream) !=
          0)
        throw nb::python_error();
      current.exchange = exchange;
      current.device = device;
    }
    return current.stream;
  }
  if (operand.isRead || !operand.producer.hasStream)
    return std::nullopt;
  nb::object stream = getHelper("current_stream")(operand.object);
  if (stream.is_none())
    return std::nullopt;
  return reinterpret_cast<void *>(nb::cast<uintptr_t>(stream));
}

void Call::read(bool orders) {
  auto isDropped = [&](const Operand &operand) {
    return signature.isGeneric && operand.object.is_none();
  };
  for (Operand &operand : operands) {
    if (isDropped(operand))
      continue;
    readDirectly(operand);
    if (std::optional<void *> stream;
        !hasStream && (stream = getCurrentStream(operand))) {
      options.stream = *stream;
      hasStream = true;
    }
  }

  arguments.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    Operand &operand = operands[i];
    if (isDropped(operand))
      continue;
    // Only the protocol orders one stream after another.
    if (!operand.isRead || (orders && getCurrentStream(operand).value_or(
                                          options.stream) != options.stream))
      readExported(operand, signature.labels[i], orders);
    if (operand.producer.isImmutable)
      operand.value.argument.array.readOnly = true;
    arguments.push_back(operand.value.argument);
  }
  // An empty array may have no address, by which to find its device.
  for (GpucArgument &argument : arguments) {
    if (argument.kind != GPUC_ARGUMENT_ARRAY ||
        argument.array.device != GPUC_DEVICE_CURRENT)
      continue;
    GpucDeviceInfo info{.structSize = sizeof(GpucDeviceInfo)};
    check(gpucDeviceGetInfo(getDevice(), &info));
    argument.array.device = info.ordinal;
  }
}

int32_t Call::getDevice() const {
  for (const GpucArgument &argument : arguments)
    if (argument.kind == GPUC_ARGUMENT_ARRAY && argument.array.device >= 0)
      return argument.array.device;
  return GPUC_DEVICE_CURRENT;
}

void Call::readWorkspace() {
  Operand operand{.object = workspace};
  auto getLabel = [&] {
    return nb::str("{}: the workspace").format(signature.name);
  };
  readDirectly(operand);
  if (!operand.isRead ||
      getCurrentStream(operand).value_or(options.stream) != options.stream)
    readExported(operand, getLabel(), /*orders=*/true);
  const GpucArray &array = operand.value.argument.array;
  int32_t device = getDevice();
  if (!isOnGpu(operand.value) || (device >= 0 && array.device != device) ||
      array.type != GPUC_TYPE_I8 || array.rank != 1 || array.readOnly ||
      operand.producer.isImmutable ||
      (array.strides && array.shape[0] > 1 && array.strides[0] != 1))
    refuse(getLabel(), "must be a writable, contiguous, one-dimensional array "
                       "of bytes on the device of the arguments");
  options.workspace = array.data;
  options.workspaceBytes = array.shape[0];
}

/// Runs without the GIL. PyTorch reuses the memory only for later work on the
/// call's stream.
void *Call::allocateFromTorch(size_t bytes) {
  const Operand &tensor =
      *std::ranges::find_if(operands, [](const Operand &operand) {
        return operand.producer.isTorch;
      });
  int32_t device = getDevice();
  if (tensor.producer.exchange &&
      tensor.producer.exchange == current.exchange &&
      current.stream == options.stream) {
    auto extent = static_cast<int64_t>(bytes);
    dlpack::Tensor wanted{.deviceType = dlpack::Cuda,
                          .deviceId = device,
                          .rank = 1,
                          .typeCode = dlpack::UInt,
                          .bits = 8,
                          .lanes = 1,
                          .shape = &extent};
    dlpack::VersionedTensor *memory = nullptr;
    // A failure comes again below, as the exception that PyTorch's users catch.
    auto ignore = [](void *, const char *, const char *) {};
    if (current.exchange->allocate(&wanted, &memory, nullptr, ignore) == 0) {
      managed.push_back(memory);
      return describe(memory->tensor, memory->flags).argument.array.data;
    }
  }
  nb::gil_scoped_acquire acquire;
  try {
    torchMemory = getHelper("TorchMemory")(
        bytes, device, reinterpret_cast<uintptr_t>(options.stream));
    return reinterpret_cast<void *>(
        nb::cast<uintptr_t>(torchMemory.attr("address")));
  } catch (nb::python_error &error) {
    error.restore();
    return nullptr;
  }
}

void Call::launch(const GpucFunction *function) {
  if (workspace) {
    readWorkspace();
  } else if (std::ranges::any_of(operands, [](const Operand &operand) {
               return operand.producer.isTorch;
             })) {
    options.context = this;
    options.allocate = [](void *call, size_t bytes) {
      return static_cast<Call *>(call)->allocateFromTorch(bytes);
    };
  }
  // The driver blocks while its queue is full.
  checkWithoutGil([&] {
    return gpucFunctionLaunch(function, arguments.data(), arguments.size(),
                              &options);
  });
}

} // namespace gpuc::python
