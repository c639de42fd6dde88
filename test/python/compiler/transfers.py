"""What the tests of transfers share."""

import re

import numpy as np
from kernels import aligned

import gpuc

F16, F32 = np.float16, np.float32
SEEDS = range(3)
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 32, 64))


class Compiled:
    def __init__(self, source):
        self.module = gpuc.compile(source, target="sm_90a")
        for kernel in self.module.report["kernels"]:
            assert (kernel["spill_bytes"], kernel["ptxas_messages"]) == (0, [])
        (name,) = self.module
        self.emulate = self.module[name].emulate
        self.fallbacks = [f["reason"] for f in self.module.report["kernels"][0]["fallbacks"]]
        self.fast, *general = self.module.ptx.split(".entry")[1:]
        self.general = "".join(general)

    def uses_only_tma(self):
        threads = re.search(r"cp\.async\.c[ag]|st\.global|red\.relaxed", self.fast)
        return "cp.async.bulk.tensor" in self.fast and not threads and not self.fallbacks


def unaligned(values, dtype):
    """A copy of `values` that starts one element past an aligned address."""
    return aligned(np.concatenate([[np.nan], values.ravel()]), dtype)[1:].reshape(values.shape)


def window(array, row, column, shape):
    """What a load of `shape` gives."""
    rows, columns = np.indices(shape) + np.array([row, column])[:, None, None]
    inside = (rows >= 0) & (rows < array.shape[0]) & (columns >= 0) & (columns < array.shape[1])
    result = np.zeros(shape)
    result[inside] = array[rows[inside], columns[inside]]
    return result


def loaded(name, memref, index, kind="?"):
    return f"""%{name}_32 = tile.load %{memref}[%{index}] : memref<{kind}xi32> -> i32
      %{name} = arith.index_cast %{name}_32 : i32 to index"""
