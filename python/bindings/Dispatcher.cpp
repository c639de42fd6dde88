//===- Dispatcher.cpp - From a call to its specialisation -----------------===//
//
// A call's key holds all that `gpuc.Kernel` specialises on. The kernel's dict
// `_table` maps it to a list of functions, each with the extents that it fixes
// and the variables that it read. Python code runs only if none of them fits.
//
//===----------------------------------------------------------------------===//

#include "Functions.h"
#include "RuntimeModule.h"

#include "gpuc-c/Device.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

namespace gpuc::python {
namespace {

constexpr int64_t kAlignment = 16;

int64_t getByteSize(GpucType type) {
  switch (type) {
  case GPUC_TYPE_I16:
  case GPUC_TYPE_F16:
  case GPUC_TYPE_BF16:
    return 2;
  case GPUC_TYPE_I32:
  case GPUC_TYPE_F32:
    return 4;
  case GPUC_TYPE_I64:
  case GPUC_TYPE_F64:
    return 8;
  default:
    return 1;
  }
}

/// The most that a memref type can promise about an array. As in a launch, the
/// strides of unit extents and of empty arrays do not count.
struct Strides {
  explicit Strides(const GpucArray &array)
      : unit(static_cast<int32_t>(array.rank) - 1) {
    std::span shape(array.shape, array.rank);
    if (std::ranges::find(shape, 0) != shape.end())
      return;
    int32_t last = unit;
    uint64_t dense = 1;
    for (int32_t i = last; i >= 0 && array.strides; dense *= shape[i--])
      isContiguous &=
          shape[i] == 1 || static_cast<uint64_t>(array.strides[i]) == dense;
    if (!isContiguous) {
      while (unit >= 0 && (shape[unit] == 1 || array.strides[unit] != 1))
        --unit;
      if (unit < 0 && shape[last] == 1)
        unit = last;
    }
    uint64_t bits = reinterpret_cast<uintptr_t>(array.data);
    dense = 1;
    for (int32_t i = last; i >= 0; dense *= shape[i--])
      if (shape[i] != 1 && i != (unit < 0 ? last : unit))
        bits |=
            (isContiguous ? dense : array.strides[i]) * getByteSize(array.type);
    isAligned = bits % kAlignment == 0;
  }

  /// The dimension whose stride is 1, or -1.
  int32_t unit;
  bool isContiguous = true;
  bool isAligned = true;
};

/// The type of a number, or the fields of an array's `ArraySpec`.
nb::object describeValue(const Value &value, nb::handle label) {
  auto asObject = [](PyTypeObject *type) {
    return nb::borrow(reinterpret_cast<PyObject *>(type));
  };
  if (value.argument.kind == GPUC_ARGUMENT_FLOAT)
    return asObject(&PyFloat_Type);
  if (value.argument.kind != GPUC_ARGUMENT_ARRAY)
    return asObject(value.isBool ? &PyBool_Type : &PyLong_Type);
  const GpucArray &array = value.argument.array;
  if (array.type == GPUC_TYPE_OTHER)
    refuse(label, "has a type that gpuc does not support");
  Strides strides(array);
  return nb::make_tuple(
      nb::str(value.isUnsigned ? "u{}" : "{}")
          .format(nb::cast(array.type).attr("name")),
      nb::tuple(nb::cast(std::vector(array.shape, array.shape + array.rank))),
      strides.unit < 0 ? nb::none() : nb::cast(strides.unit),
      strides.isContiguous, strides.isAligned);
}

/// Words for all that has an exact encoding, and objects for the rest.
class Key {
public:
  Key() { words.reserve(buffer.size() / sizeof(uint64_t)); }

  void add(uint64_t word) { words.push_back(word); }
  void addOperand(const Call::Operand &operand, bool withSizes);
  void addConstant(nb::handle value);

  nb::object finish() {
    nb::bytes bytes(words.data(), words.size() * sizeof(uint64_t));
    if (!objects)
      return bytes;
    nb::borrow<nb::list>(objects).append(bytes);
    return nb::tuple(objects);
  }

private:
  /// The low byte of an entry's first word.
  enum Tag : uint8_t { None, Bool, Integer, Unsigned, Float, Array, Object };

  static Tag getTag(const Value &number) {
    if (number.argument.kind == GPUC_ARGUMENT_FLOAT)
      return Float;
    return number.isBool ? Bool : Integer;
  }

  alignas(uint64_t) std::array<std::byte, 512> buffer;
  std::pmr::monotonic_buffer_resource arena{buffer.data(), buffer.size()};
  std::pmr::vector<uint64_t> words{&arena};
  nb::object objects;
};

void Key::addOperand(const Call::Operand &operand, bool withSizes) {
  if (!operand.isRead)
    return add(None);
  if (operand.value.argument.kind != GPUC_ARGUMENT_ARRAY)
    return add(getTag(operand.value));
  const GpucArray &array = operand.value.argument.array;
  Strides strides(array);
  add(Array | uint64_t{array.type} << 8 |
      uint64_t{operand.value.isUnsigned} << 16 |
      uint64_t{strides.isContiguous} << 17 | uint64_t{strides.isAligned} << 18 |
      uint64_t{array.device == GPUC_DEVICE_HOST} << 19 |
      uint64_t{array.rank} << 24 |
      static_cast<uint64_t>(strides.unit + 1) << 44);
  if (withSizes)
    for (int64_t extent : std::span(array.shape, array.rank))
      add(std::bit_width(static_cast<uint64_t>(extent - 1)));
}

void Key::addConstant(nb::handle value) {
  if (std::optional<Value> number = readNumber(value)) {
    const GpucArgument &argument = number->argument;
    add(argument.kind == GPUC_ARGUMENT_UNSIGNED ? Unsigned : getTag(*number));
    if (argument.kind == GPUC_ARGUMENT_FLOAT)
      return add(std::bit_cast<uint64_t>(argument.floatValue));
    return add(argument.kind == GPUC_ARGUMENT_SIGNED ? argument.signedValue
                                                     : argument.unsignedValue);
  }
  // (1,) equals (1.0,), but they make different programs.
  if (PyTuple_Check(value.ptr())) {
    add(Array | PyTuple_GET_SIZE(value.ptr()) << 8);
    if (Py_EnterRecursiveCall(" in a compile-time parameter") != 0)
      throw nb::python_error();
    std::unique_ptr<Key, void (*)(Key *)> leave(
        this, [](Key *) { Py_LeaveRecursiveCall(); });
    for (nb::handle element : nb::borrow<nb::tuple>(value))
      addConstant(element);
    if (PyTuple_CheckExact(value.ptr()))
      return;
  }
  add(Object);
  if (!objects)
    objects = nb::list();
  nb::borrow<nb::list>(objects).append(value.type());
  nb::borrow<nb::list>(objects).append(value);
}

/// The base of `gpuc.Kernel`.
class Dispatcher {
public:
  /// `sized` tells for each parameter whether the key holds its extents, each
  /// rounded up to a power of two.
  Dispatcher(nb::str name, const nb::tuple &parameters, nb::tuple defaults,
             const nb::tuple &constantNames, std::vector<bool> sized)
      : signature(std::move(name), parameters, std::move(defaults)),
        sized(std::move(sized)) {
    signature.isGeneric = true;
    this->sized.resize(parameters.size());
    for (nb::handle constant : constantNames)
      constants.push_back(nb::str(constant));
  }

  /// The `gpuc.Function` for a call that has been read.
  nb::object find(nb::handle self, const Call &call) const;

  Signature signature;

private:
  nb::object makeKey(const Call &call) const;
  nb::object specialize(nb::handle self, const Call &call,
                        nb::handle key) const;

  std::vector<nb::object> constants;
  std::vector<bool> sized;
};

nb::object Dispatcher::makeKey(const Call &call) const {
  Key key;
  int32_t device = call.getDevice();
  if (GpucDeviceInfo info{.structSize = sizeof(GpucDeviceInfo)};
      device == GPUC_DEVICE_CURRENT) {
    // Without a driver the key matches nothing, and the miss reports that.
    gpucErrorDestroy(gpucDeviceGetInfo(device, &info));
    device = info.ordinal;
  }
  key.add(device);
  for (size_t i = 0; i < call.operands.size(); ++i)
    key.addOperand(call.operands[i], sized[i]);
  for (const auto &constant : call.constants) {
    auto found = std::ranges::find_if(
        constants, [&](nb::handle other) { return other.is(constant.first); });
    if (found == constants.end())
      found = std::ranges::find_if(constants, [&](nb::handle other) {
        return isSameName(other, constant.first);
      });
    key.add(found - constants.begin());
    key.addConstant(constant.second);
  }
  return key.finish();
}

/// Whether the call has each (argument, dimension, extent) of `guards`.
bool passes(const Call &call, const nb::tuple &guards) {
  return std::all_of(guards.begin(), guards.end(), [&](nb::handle guard) {
    auto at = [&](int i) {
      return PyLong_AsLongLong(PyTuple_GET_ITEM(guard.ptr(), i));
    };
    return call.arguments[at(0)].array.shape[at(1)] == at(2);
  });
}

/// Whether each (owner, name, value) of `reads` is still so.
bool holds(const nb::tuple &reads) {
  return std::all_of(reads.begin(), reads.end(), [](nb::handle read) {
    auto at = [&](int i) { return PyTuple_GET_ITEM(read.ptr(), i); };
    nb::object value =
        PyDict_CheckExact(at(0))
            ? nb::borrow(PyDict_GetItem(at(0), at(1)))
            : nb::getattr(at(0), nb::handle(at(1)), nb::handle());
    return value.is(at(2));
  });
}

nb::object Dispatcher::find(nb::handle self, const Call &call) const {
  static PyObject *const tableName = PyUnicode_InternFromString("_table");
  nb::object key = makeKey(call);
  nb::object table = nb::getattr(self, tableName);
  if (PyObject *entries = PyDict_GetItemWithError(table.ptr(), key.ptr()))
    for (nb::handle entry : nb::borrow<nb::list>(entries)) {
      auto at = [&](int i) { return PyTuple_GET_ITEM(entry.ptr(), i); };
      if (passes(call, nb::borrow<nb::tuple>(at(0))) &&
          holds(nb::borrow<nb::tuple>(at(2))))
        return nb::borrow(at(1));
    }
  // A constant that cannot be hashed is refused by name there.
  PyErr_Clear();
  return specialize(self, call, key);
}

nb::object Dispatcher::specialize(nb::handle self, const Call &call,
                                  nb::handle key) const {
  nb::list arguments, descriptions;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Call::Operand &operand = call.operands[i];
    const GpucArgument &argument = operand.value.argument;
    if (operand.isRead && argument.kind == GPUC_ARGUMENT_ARRAY &&
        argument.array.device == GPUC_DEVICE_HOST)
      refuse(signature.labels[i],
             "is not on a CUDA device; `emulate` takes arrays in host memory");
    arguments.append(operand.object);
    descriptions.append(operand.isRead
                            ? describeValue(operand.value, signature.labels[i])
                            : nb::none());
  }
  nb::dict given;
  for (auto [name, value] : call.constants)
    given[name] = value;
  return self.attr("_miss")(key, arguments, descriptions, given,
                            call.getDevice(),
                            reinterpret_cast<uintptr_t>(call.options.stream));
}

PyObject *launch(PyObject *self, PyObject *positional, PyObject *keywords) {
  return runCallSlot<Dispatcher>(self, [&](const Dispatcher &dispatcher) {
    Call call(dispatcher.signature, positional, keywords);
    call.read();
    nb::object function = dispatcher.find(self, call);
    call.launch(nb::cast<const Function &>(function).function);
  });
}

size_t getWorkspaceSize(nb::handle self, const nb::tuple &positional,
                        const nb::dict &keywords) {
  const auto &dispatcher = nb::cast<const Dispatcher &>(self);
  Call call(dispatcher.signature, positional, keywords);
  call.read(/*orders=*/false);
  nb::object function = dispatcher.find(self, call);
  size_t bytes = 0;
  check(gpucFunctionGetWorkspaceSize(
      nb::cast<const Function &>(function).function, call.arguments.data(),
      call.arguments.size(), &call.options, &bytes));
  return bytes;
}

/// The device and the stream that a call would run on.
nb::tuple locate(const Dispatcher &self, const nb::tuple &positional,
                 const nb::dict &keywords) {
  Call call(self.signature, positional, keywords);
  call.read(/*orders=*/false);
  return nb::make_tuple(call.getDevice(),
                        reinterpret_cast<uintptr_t>(call.options.stream));
}

} // namespace

void bindDispatcher(nb::module_ &module) {
  static const auto slots = std::to_array<PyType_Slot>(
      {{Py_tp_call, reinterpret_cast<void *>(launch)}, {0, nullptr}});
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(slots.data()))
      .def(nb::init<nb::str, nb::tuple, nb::tuple, nb::tuple,
                    std::vector<bool>>())
      .def("_workspace_size", getWorkspaceSize)
      .def("_locate", locate);
  module.def("describe", [](nb::handle value, nb::handle label) {
    return describeValue(convert(value), label);
  });
}

} // namespace gpuc::python
