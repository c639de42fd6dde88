"""gpuc's example kernels as plain launches, so that tests can alter and observe their PTX."""

import operator

import ml_dtypes
import numpy as np
from foreign import Launch, aligned, small_integers

import gpuc
from gpuc import emulator

_DTYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "index": np.int64, "f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "f32": np.float32, "f64": np.float64,
}  # fmt: skip

# No value here is negative or overflows, so the signed and unsigned operations agree.
_OPERATIONS = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_,
    "or": operator.or_, "xor": operator.xor, "div": operator.floordiv, "rem": operator.mod,
    "floordiv": operator.floordiv, "ceildiv": lambda a, b: -(-a // b), "min": min, "max": max,
    "shl": operator.lshift, "shr": operator.rshift, "eq": operator.eq, "ne": operator.ne,
    "lt": operator.lt, "le": operator.le, "ext": lambda a: a,
    "select": lambda condition, a, b: a if condition else b,
}  # fmt: skip


def make_argument(argument, extent):
    """Dynamic extents are `extent` in an array's last two axes, and 2 before them."""
    dtype = np.dtype(_DTYPES[argument["type"]])
    if argument["kind"] == "scalar":
        return dtype.type(1)
    rank = len(argument["shape"])
    shape = [n or (extent if i >= rank - 2 else 2) for i, n in enumerate(argument["shape"])]
    array = aligned(int(np.prod(shape)) * dtype.itemsize).view(dtype).reshape(shape)
    array[...] = abs(small_integers(shape, np.int8, 0))
    return array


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


def _evaluate(value, earlier, arguments):
    op = value["op"]
    argument = arguments[value["argument"]] if "argument" in value else None
    match op:
        case "constant":
            return value["value"]
        case "sm_count":
            return 1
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


def _make_parameter(parameter, values, arguments):
    address = values[parameter.get("address", parameter.get("value"))]
    array = next((x for x in arguments if x.ndim and x.ctypes.data == address), None)
    if parameter["kind"] == "value":
        size = parameter["bytes"]
        return (address % 256**size).to_bytes(size, "little") if array is None else array
    if array is None:  # A map that this call does not use has one element, at a made-up address.
        array = aligned(16).view(_DTYPES[parameter["type"]])
    shape = [values[i] for i in reversed(parameter["extents"])]
    strides = [*(values[i] for i in reversed(parameter["strides"])), array.itemsize]
    view = np.lib.stride_tricks.as_strided(array, shape, strides)
    return emulator.TensorMap(view, parameter["box"][::-1], parameter["swizzle"])


def launches(path, extent):
    """The launches of each function in an MLIR file, on one SM."""
    module = gpuc.compile(path)
    for function in module.manifest["functions"]:
        arguments = [make_argument(argument, extent) for argument in function["arguments"]]
        values, zeroed = [], []
        for value in function["values"]:
            if value["op"] == "scratch":
                buffer = function["scratch"][value["buffer"]]
                arguments.append(_make_scratch(buffer, values))
                zeroed += arguments[-1:] if buffer["zeroed"] else []
                values.append(arguments[-1].ctypes.data)
            else:
                values.append(_evaluate(value, values, arguments))
        for launch in function["launches"]:
            variant = next(
                variant
                for variant in launch["variants"]
                if all(values[needed["condition"]] for needed in variant["requirements"])
            )
            options = {key: variant[key] for key in ("block", "cluster", "shared_bytes")}
            options["grid"] = [values[i] for i in variant["grid"]]
            options["args"] = [_make_parameter(p, values, arguments) for p in variant["parameters"]]
            run = _FreshLaunch(module.ptx, variant["kernel"], {"strict": True, **options})
            run.zeroed = zeroed
            yield run
