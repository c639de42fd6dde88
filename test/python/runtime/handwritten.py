"""Manifests for kernels.ptx, so that the runtime is tested without the compiler."""

import hashlib
import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from project import BUILD

KERNELS = Path(__file__).with_name("kernels.ptx")

DTYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


def memref(name, type, shape, strides="contiguous", written=False, alignment=1):
    return {
        "name": name,
        "kind": "memref",
        "type": type,
        "shape": shape,
        "strides": strides,
        "read": True,
        "written": written,
        "alignment": alignment,
        "may_alias": False,
    }


def scalar(name, type):
    return {"name": name, "kind": "scalar", "type": type}


class Builder:
    def __init__(self, name, *arguments):
        self.values, self.checks, self.launches = [], [], []
        self.entry = {"name": name, "arguments": arguments, "values": self.values}
        self.entry |= {"checks": self.checks, "launches": self.launches}

    def op(self, op, *operands, **fields):
        self.values.append({"op": op, **fields, **({"operands": operands} if operands else {})})
        return len(self.values) - 1

    def constant(self, value):
        return self.op("constant", value=value)

    def extent(self, argument, dimension):
        return self.op("extent", argument=argument, dimension=dimension)

    def stride(self, argument, dimension):
        return self.op("stride", argument=argument, dimension=dimension)

    def pointer(self, argument):
        return by_value(self.op("address", argument=argument))

    def launch(self, kernel, parameters, blocks=None, threads=1, shared=0, requirements=()):
        one = self.constant(1)
        variant = {"kernel": kernel, "requirements": requirements, "parameters": parameters}
        variant |= {"grid": [one if blocks is None else blocks, one, one], "block": [threads, 1, 1]}
        variant |= {"cluster": [1, 1, 1], "shared_bytes": shared}
        self.launches.append({"variants": [variant]})
        return self.entry


def by_value(value, size=8):
    return {"kind": "value", "value": value, "bytes": size}


def axpy():
    x, y = memref("x", "f32", [None], [None]), memref("y", "f32", [None], written=True)
    f = Builder("axpy", scalar("a", "f32"), x, y)
    n = f.extent(2, 0)
    same = f.op("eq", n, f.extent(1, 0))
    f.checks.append({"condition": same, "message": "sizes differ", "location": "axpy.mlir:4:3"})
    blocks = f.op("mins", f.op("ceildivs", n, f.constant(32)), f.op("sm_count"))
    a = by_value(f.op("scalar", argument=0), 4)
    parameters = [a, f.pointer(1), by_value(f.stride(1, 0)), f.pointer(2), by_value(n, 4)]
    return f.launch("axpy", parameters, blocks, threads=32)


def copy(name, type, **layout):
    """Fills `to` with the bytes at the start of `from`."""
    source = memref("from", type, [None, None], **layout)
    f = Builder(name, source, memref("to", type, [None, None], written=True))
    count = f.op("mul", f.extent(1, 0), f.extent(1, 1))
    size = f.op("mul", count, f.constant(np.dtype(DTYPES[type]).itemsize))
    return f.launch("copy", [f.pointer(0), f.pointer(1)], size)


def bits(type):
    """Stores the host's value of a scalar."""
    f = Builder(f"bits_{type}", scalar("x", type), memref("out", "i64", [], written=True))
    return f.launch("store", [f.pointer(1), by_value(f.op("scalar", argument=0))])


def count_sms(name="count_sms", written=True, blocks=1):
    f = Builder(name, memref("out", "i64", [], written=written))
    return f.launch("store", [f.pointer(0), by_value(f.op("sm_count"))], f.constant(blocks))


def corner():
    out = memref("out", "f32", [4, 8], written=True)
    f = Builder("corner", memref("a", "f32", [None, None], [None, 1]), out)
    address, pitch = f.op("address", argument=0), f.op("mul", f.stride(0, 0), f.constant(4))
    aligned = f.op("eq", f.op("and", f.op("or", address, pitch), f.constant(15)), f.constant(0))
    tensor_map = {"kind": "tensor_map", "type": "f32", "address": address, "strides": [pitch]}
    tensor_map |= {"extents": [f.extent(0, 1), f.extent(0, 0)], "box": [8, 4], "swizzle": 0}
    needs = [{"condition": aligned, "reason": "the rows of 'a' are not aligned"}]
    return f.launch("corner", [f.pointer(1), tensor_map], None, 32, 100_000, needs)


def spin():
    f = Builder("spin", memref("out", "i64", [], written=True))
    return f.launch("spin", [f.pointer(0)])


def save(folder):
    """Writes the module and returns its path. Drivers take PTX in place of a cubin."""
    functions = [axpy(), corner(), spin(), count_sms()]
    functions += [count_sms("racy", blocks=2), count_sms("undeclared_write", written=False)]
    functions += [bits(type) for type in DTYPES] + [copy(f"copy_{t}", t) for t in DTYPES]
    functions += [copy("column_major", "i32", strides=[1, None])]
    functions += [copy("padded", "i32", strides=[None, 1], alignment=16)]
    image = KERNELS.read_bytes()
    manifest = {"format": 1, "producer": "a test", "target": "sm_90a", "functions": functions}
    manifest |= {"cubin_sha256": hashlib.sha256(image).hexdigest(), "ptx": image.decode()}
    (folder / "kernels.json").write_text(json.dumps(manifest))
    (folder / "kernels.cubin").write_bytes(image)
    return folder / "kernels.cubin"


def mock_driver_environment(**settings):
    """For a child process: one opens a driver only once."""
    library = BUILD / "mock-cuda/libcuda.so.1"
    if not library.exists():
        pytest.skip("the mock libcuda is built only where there is a cuda.h")
    return {**os.environ, "GPUC_LIBCUDA": str(library), **settings}
