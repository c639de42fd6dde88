"""Writes a function of linalg ops, one for each operation, and computes it in float64 alongside.

A tensor's dimensions have letters for names, by which operands are broadcast and transposed.
"""

import ml_dtypes
import numpy as np
from kernels import Guarded, aligned, compiled

DTYPES = {
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "i1": np.bool_,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
}
UNARY = {
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "tanh": np.tanh,
    "sqrt": np.sqrt,
    "absf": np.abs,
}
REDUCTIONS = {
    "addf": (np.sum, 0.0),
    "mulf": (np.prod, 1.0),
    "maximumf": (np.max, -np.inf),
    "maxnumf": (np.max, -np.inf),
    "minimumf": (np.min, np.inf),
}
COMPARISONS = {"sle": np.less_equal, "slt": np.less, "sge": np.greater_equal}


def literal(value, element):
    if np.isfinite(value):
        return f"{value:.9e}" if "f" in element else str(int(value))
    bits = np.array(value, DTYPES[element])
    return f"0x{int(bits.view(f'u{bits.itemsize}')):X}"


class Tensor:
    def __init__(self, program, name, axes, element, values):
        self.program, self.name, self.axes, self.element = program, name, axes, element
        self.values = values
        self.type = program.type(axes, element)

    def along(self, axes):
        """The values, shaped to broadcast against `axes`."""
        ordered = np.einsum(
            self.axes + "->" + "".join(a for a in axes if a in self.axes), self.values
        )
        return np.expand_dims(ordered, [d for d, a in enumerate(axes) if a not in self.axes])

    def binary(self, op, function, other, element=None):
        if not isinstance(other, Tensor):
            other = self.program.constant(other, self.element)
        return self.program.map(f"{op} %x0, %x1 : {self.element}", function, [self, other], element)

    def __add__(self, other):
        return self.binary("arith.addf" if "f" in self.element else "arith.addi", np.add, other)

    def __sub__(self, other):
        return self.binary(
            "arith.subf" if "f" in self.element else "arith.subi", np.subtract, other
        )

    def __mul__(self, other):
        return self.binary("arith.mulf", np.multiply, other)

    def __truediv__(self, other):
        return self.binary("arith.divf", np.divide, other)

    def __and__(self, other):
        return self.binary("arith.andi", np.logical_and, other)

    def compare(self, predicate, other):
        return self.binary(f"arith.cmpi {predicate},", COMPARISONS[predicate], other, "i1")

    def apply(self, name):
        return self.program.map(f"math.{name} %x0 : {self.element}", UNARY[name], [self])

    def where(self, condition, other):
        other = self.program.constant(other, self.element)
        text = f"arith.select %x1, %x0, %x2 : {self.element}"
        return self.program.map(text, lambda x, c, y: np.where(c, x, y), [self, condition, other])

    def to(self, element):
        op = "sitofp" if "f" not in self.element else "extf" if element == "f32" else "truncf"
        text = f"arith.{op} %x0 : {self.element} to {element}"
        return self.program.map(text, lambda x: x.astype(DTYPES[element]), [self], element)

    def reduce(self, op, over):
        function, start = REDUCTIONS[op]
        kept = "".join(a for a in self.axes if a not in over)
        values = function(self.values, tuple(self.axes.index(a) for a in over), initial=start)
        body = f"%y0 = arith.{op} %x0, %s0 : {self.element}"
        return self.program.generic([self], kept, [(self.element, start, values)], body)[0]

    def softmax(self, over):
        weights = (self - self.reduce("maximumf", over)).apply("exp")
        return weights / weights.reduce("addf", over)

    def dot(self, other, kept):
        """A sum of products in f32."""
        body = ""
        for n, operand in enumerate([self, other]):
            op = "bitcast" if operand.element == "f32" else "extf"
            body += f"%w{n} = arith.{op} %x{n} : {operand.element} to f32\n"
        body += "%p = arith.mulf %w0, %w1 : f32\n%y0 = arith.addf %s0, %p : f32"
        values = np.einsum(
            f"{self.axes},{other.axes}->{kept}", self.values, other.values, optimize=True
        )
        return self.program.generic([self, other], kept, [("f32", 0.0, values)], body)[0]


class Program:
    """Axes whose letters are in `dynamic` have no extent in the types."""

    def __init__(self, dynamic="", values=True, **extents):
        self.extents, self.dynamic = extents, dynamic
        # Without values, a huge program can be compiled but not checked.
        self.sizes = extents if values else dict.fromkeys(extents, 1)
        self.inputs, self.lines, self.measured = [], [], set()
        self.rng = np.random.default_rng(0)

    def type(self, axes, element):
        extents = ["?" if a in self.dynamic else str(self.extents[a]) for a in axes]
        return f"tensor<{'x'.join([*extents, element])}>"

    def shape(self, axes):
        return [self.sizes[a] for a in axes]

    def input(self, axes, element="f32", values=None):
        if values is None:
            values = self.rng.normal(size=self.shape(axes)) * (1 if "f" in element else 20)
        values = (
            np.broadcast_to(values, self.shape(axes)).astype(DTYPES[element]).astype(np.float64)
        )
        tensor = Tensor(self, f"%in{len(self.inputs)}", axes, element, values)
        self.inputs.append(tensor)
        for dim, axis in enumerate(axes):
            if axis in self.dynamic and axis not in self.measured:
                self.measured.add(axis)
                self.lines.append(f"%dim_{axis} = arith.constant {dim} : index")
                self.lines.append(
                    f"%size_{axis} = tensor.dim {tensor.name}, %dim_{axis} : {tensor.type}"
                )
        return tensor

    def generic(self, inputs, axes, outputs, body):
        """`outputs` are (element, start, values). The body makes %yN from %xN and %sN."""
        loops = "".join(dict.fromkeys(axes + "".join(x.axes for x in inputs)))
        starts = []
        for element, start, _ in outputs:
            if start is not None:
                starts.append(self.constant(start, element, axes).name)
                continue
            starts.append(f"%empty{len(self.lines)}")
            sizes = ", ".join(f"%size_{a}" for a in axes if a in self.dynamic)
            self.lines.append(f"{starts[-1]} = tensor.empty({sizes}) : {self.type(axes, element)}")
        indices = [x.axes for x in inputs] + [axes] * len(outputs)
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(i)})>" for i in indices)
        kinds = ", ".join('"parallel"' if a in axes else '"reduction"' for a in loops)
        elements = [element for element, _, _ in outputs]
        types = ", ".join(self.type(axes, element) for element in elements)
        arguments = [f"%x{n}: {x.element}" for n, x in enumerate(inputs)]
        arguments += [f"%s{n}: {element}" for n, element in enumerate(elements)]
        ins = f"ins({', '.join(x.name for x in inputs)} : {', '.join(x.type for x in inputs)})"
        name = f"%t{len(self.lines)}"
        self.lines.append(f"""{name}:{len(outputs)} = linalg.generic
    {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
    {ins if inputs else ""} outs({", ".join(starts)} : {types}) {{
  ^bb0({", ".join(arguments)}):
    {body}
    linalg.yield {", ".join(f"%y{n}" for n in range(len(outputs)))} : {", ".join(elements)}
}} -> ({types})""")
        return [
            Tensor(
                self,
                f"{name}#{n}",
                axes,
                element,
                np.broadcast_to(values, self.shape(axes)).astype(np.float64),
            )
            for n, (element, _, values) in enumerate(outputs)
        ]

    def constant(self, value, element="f32", axes=""):
        body = f"%y0 = arith.constant {literal(value, element)} : {element}"
        return self.generic([], axes, [(element, None, value)], body)[0]

    def iota(self, axis, element="i64"):
        body = f"%p = linalg.index 0 : index\n%y0 = arith.index_cast %p : index to {element}"
        return self.generic([], axis, [(element, None, np.arange(self.sizes[axis]))], body)[0]

    def map(self, text, function, inputs, element=None):
        widest = max((x.axes for x in inputs), key=len)
        axes = "".join(dict.fromkeys(widest + "".join(x.axes for x in inputs)))
        with np.errstate(all="ignore"):
            values = function(*(x.along(axes) for x in inputs))
        return self.generic(
            inputs, axes, [(element or inputs[0].element, None, values)], f"%y0 = {text}"
        )[0]

    def source(self, *results):
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.inputs)
        types = ", ".join(x.type for x in results)
        lines = [*self.lines, f"return {', '.join(x.name for x in results)} : {types}"]
        return f"func.func @f({arguments}) -> ({types}) {{\n" + "\n".join(lines) + "\n}\n"

    def compile(self, *results):
        return compiled(self.source(*results))

    def check(self, *results, tolerance=1e-5, module=None):
        """Runs the PTX, and returns what the report says of each launch."""
        module = module or self.compile(*results)
        inputs = [
            aligned(np.atleast_1d(x.values), DTYPES[x.element]).reshape(x.values.shape)
            for x in self.inputs
        ]
        outputs = [Guarded(np.atleast_1d(x.values).shape, DTYPES[x.element]) for x in results]
        shapes = [x.values.shape for x in results]
        module["f"].emulate(
            *inputs, *(o.array.reshape(s) for o, s in zip(outputs, shapes, strict=True))
        )
        for output, result in zip(outputs, results, strict=True):
            largest = np.abs(result.values[np.isfinite(result.values)]).max(initial=0)
            np.testing.assert_allclose(
                output.result().reshape(result.values.shape),
                result.values,
                rtol=0,
                atol=tolerance * largest,
            )
        return module.report["fusion"]["f"]
