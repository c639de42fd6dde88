"""gpuc's example kernels as plain launches, so that tests can alter and observe their PTX."""

import functools
import operator

import ml_dtypes
import numpy as np
from foreign import HOPPER, Launch, aligned, small_integers

import gpuc
from gpuc import _runtime, emulator

_DTYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "index": np.int64, "f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "f32": np.float32, "f64": np.float64,
}  # fmt: skip

# CUtensorMapDataType; the types of one byte are 0.
_MAP_TYPES = {"i16": 1, "i32": 3, "i64": 5, "index": 5, "f16": 6, "f32": 7, "f64": 8, "bf16": 9}

# No value here is negative or overflows, so the signed and unsigned operations agree.
_OPERATIONS = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_,
    "or": operator.or_, "xor": operator.xor, "div": operator.floordiv, "rem": operator.mod,
    "floordiv": operator.floordiv, "ceildiv": lambda a, b: -(-a // b), "min": min, "max": max,
    "shl": operator.lshift, "shr": operator.rshift, "eq": operator.eq, "ne": operator.ne,
    "lt": operator.lt, "le": operator.le, "ext": lambda a: a,
    "select": lambda condition, a, b: a if condition else b,
}  # fmt: skip


@functools.cache
def _compile(source, target):
    return gpuc.compile(source, target=target)


def compile_once(source, target=HOPPER):
    return _compile(source, target)


def _make_argument(argument, extent, batch_axes):
    dtype = np.dtype(_DTYPES[argument["type"]])
    if argument["kind"] == "scalar":
        return dtype.type(1)
    batched = batch_axes if len(argument["shape"]) > batch_axes else 0
    shape = [n or (2 if i < batched else extent) for i, n in enumerate(argument["shape"])]
    array = aligned(int(np.prod(shape)) * dtype.itemsize).view(dtype).reshape(shape)
    if array.ndim == 1 and argument["type"] in ("i32", "i64", "index"):
        # These serve as indices, and as the starts of segments.
        array[...] = np.arange(len(array)) * 3 // len(array) * ((extent - 1) // 2)
    else:
        array[...] = abs(small_integers(shape, np.int8, 0))
    return array


def make_arguments(function, extent):
    """Dynamic extents are `extent`, but 2 for axes before the last two of the greatest rank."""
    rank = max(len(argument.get("shape", ())) for argument in function["arguments"])
    return [_make_argument(argument, extent, rank - 2) for argument in function["arguments"]]


class _FreshLaunch(Launch):
    """Starts each run with its `zeroed` arrays cleared, as a call does."""

    zeroed = ()

    def __call__(self, ptx=None, **options):
        for array in self.zeroed:
            array[...] = 0
        return super().__call__(ptx, **options)


def _make_scratch(buffer, values):
    dtype = np.dtype(_DTYPES[buffer["type"]])
    size = int(np.prod([values[i] for i in buffer["extents"]]))
    return aligned(size * dtype.itemsize).view(dtype)


def _evaluate(value, earlier, arguments, sm_count):
    op = value["op"]
    argument = arguments[value["argument"]] if "argument" in value else None
    match op:
        case "constant":
            return value["value"]
        case "sm_count":
            return sm_count
        case "sm_limit":
            return 2**31 - 1
        case "scalar":
            return int.from_bytes(argument.tobytes(), "little")
        case "address":
            return argument.ctypes.data
        case "extent":
            return argument.shape[value["dimension"]]
        case "stride":
            return argument.strides[value["dimension"]] // argument.itemsize
    function = _OPERATIONS.get(op) or _OPERATIONS[op[:-1]]
    return int(function(*(earlier[i] for i in value["operands"])))


class _EncodedMap(emulator.TensorMap):
    """A tensor map as the manifest describes it, which may reach far beyond its array."""

    def __init__(self, parameter, values, array):
        self.array = array
        extents = [values[i] for i in parameter["extents"]]
        self._bytes = _runtime.encode_tensor_map(
            _MAP_TYPES.get(parameter["type"], 0),
            values[parameter["address"]] % 2**64,
            extents,
            [values[i] for i in parameter["strides"]],
            parameter["box"],
            [1] * len(extents),
            (0, 32, 64, 128).index(parameter["swizzle"]),
            False,
        )


def _find_array(function, index, values, arrays):
    """The array whose address the value is computed from."""
    value = function["values"][index]
    if value["op"] in ("address", "scratch"):
        return next(x for x in arrays if x.ndim and x.ctypes.data == values[index])
    # The first operand of a select is its condition.
    operands = value.get("operands", [])[value["op"] == "select" :]
    found = (_find_array(function, i, values, arrays) for i in operands)
    return next((array for array in found if array is not None), None)


def _make_parameter(function, parameter, values, arguments):
    if parameter["kind"] != "value":
        array = _find_array(function, parameter["address"], values, arguments)
        return _EncodedMap(parameter, values, array)
    value, size = values[parameter["value"]], parameter["bytes"]
    array = next((x for x in arguments if x.ndim and x.ctypes.data == value), None)
    return (value % 256**size).to_bytes(size, "little") if array is None else array


def launches(path, extent, sm_count=1, target=HOPPER):
    """The launches of each function in an MLIR file or text."""
    module = compile_once(path, target)
    for function in module.manifest["functions"]:
        arguments = make_arguments(function, extent)
        values, zeroed = [], []
        for value in function["values"]:
            if value["op"] == "scratch":
                buffer = function["scratch"][value["buffer"]]
                arguments.append(_make_scratch(buffer, values))
                zeroed += arguments[-1:] if buffer["zeroed"] else []
                values.append(arguments[-1].ctypes.data)
            else:
                values.append(_evaluate(value, values, arguments, sm_count))
        for launch in function["launches"]:
            variant = next(
                variant
                for variant in launch["variants"]
                if all(values[needed["condition"]] for needed in variant["requirements"])
            )
            options = {key: variant[key] for key in ("block", "cluster", "shared_bytes")}
            options["grid"] = [values[i] for i in variant["grid"]]
            options["args"] = [
                _make_parameter(function, p, values, arguments) for p in variant["parameters"]
            ]
            run = _FreshLaunch(module.ptx, variant["kernel"], {"strict": True, **options})
            run.zeroed = zeroed
            yield run
