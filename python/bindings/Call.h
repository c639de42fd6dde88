//===- Call.h - One call on CUDA arrays -------------------------*- C++ -*-===//
//
// This is the warm path of a launch. It runs no Python code for numbers and for
// arrays that have DLPack's C interface, as PyTorch's tensors do. Whatever is
// rare or wrong is left to `gpuc._arguments`.
//
//===----------------------------------------------------------------------===//

#ifndef GPUC_PYTHON_BINDINGS_CALL_H
#define GPUC_PYTHON_BINDINGS_CALL_H

#include "Arguments.h"

#include <array>
#include <memory_resource>
#include <span>

namespace gpuc::python {

/// A function of `gpuc._arguments`.
nb::object getHelper(const char *name);

/// What the arguments of a call are bound to.
struct Signature {
  /// `defaults` go with the last parameters.
  Signature(nb::str name, const nb::tuple &parameters, nb::tuple defaults);

  nb::str name;
  std::vector<nb::object> parameters;
  nb::tuple defaults;
  /// For each parameter, how an error about it starts.
  std::vector<nb::object> labels;
  /// Whether None and unknown keywords are left to the callee.
  bool isGeneric = false;
};

inline bool isSameName(nb::handle a, nb::handle b) {
  return a.is(b) || PyUnicode_Compare(a.ptr(), b.ptr()) == 0;
}

/// How the values of one Python type are read.
struct Producer {
  const dlpack::ExchangeApi *exchange = nullptr;
  bool isTorch = false;
  /// Whether `__dlpack__` may be called with no more ado.
  bool exportsPlainly = false;
  /// Whether the helper `current_stream` may know a stream for it.
  bool hasStream = false;
  bool isImmutable = false;
};

class Call {
  std::array<std::byte, 4096> buffer;
  std::pmr::monotonic_buffer_resource arena{buffer.data(), buffer.size()};

public:
  struct Operand {
    nb::handle object;
    Producer producer;
    bool isRead = false;
    /// Of all but None.
    Value value;
  };

  /// Binds the arguments and reads the options. `keywords` may be null.
  Call(const Signature &signature, nb::handle positional, nb::handle keywords);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;
  ~Call();

  /// Reads the arguments and picks the stream. With `orders`, that stream then
  /// waits for the arrays' pending work.
  void read(bool orders = true);
  void launch(const GpucFunction *function);

  /// The first array's, or GPUC_DEVICE_CURRENT.
  int32_t getDevice() const;

  const Signature &signature;
  /// One for each parameter.
  std::pmr::vector<Operand> operands{&arena};
  /// Those that are not None.
  std::pmr::vector<GpucArgument> arguments{&arena};
  /// The names and values of the keywords that mean nothing to a launch.
  std::pmr::vector<std::pair<nb::handle, nb::handle>> constants{&arena};
  GpucLaunchOptions options{.structSize = sizeof(GpucLaunchOptions)};

private:
  bool readOption(nb::handle name, nb::handle value);
  void readDirectly(Operand &operand);
  void readExported(Operand &operand, nb::handle label, bool orders);
  std::optional<void *> getCurrentStream(const Operand &operand);
  void readWorkspace();
  void *allocateFromTorch(size_t bytes);
  const int64_t *copy(const int64_t *sizes, uint32_t rank);

  nb::handle workspace;
  bool hasStream = false;
  /// The last answer of an `ExchangeApi`, which most arrays of a call share.
  struct {
    const dlpack::ExchangeApi *exchange = nullptr;
    int32_t device = 0;
    void *stream = nullptr;
  } current;
  // What has to last until the launch is enqueued.
  std::pmr::vector<nb::object> exports{&arena};
  std::pmr::vector<dlpack::VersionedTensor *> managed{&arena};
  nb::object torchMemory;
};

/// Runs `body` on the native part of `self`, as a type's `tp_call`. That is far
/// cheaper than a method called `__call__`.
template <typename Self, typename Body>
PyObject *runCallSlot(PyObject *self, Body body) noexcept {
  try {
    if (!nb::inst_ready(self))
      return PyErr_Format(PyExc_TypeError, "the object is not initialised");
    body(*nb::inst_ptr<Self>(self));
    Py_RETURN_NONE;
  } catch (nb::python_error &error) {
    error.restore();
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

} // namespace gpuc::python

#endif // GPUC_PYTHON_BINDINGS_CALL_H
