"""Runs a few PTX instructions once in each thread, on operands from arrays."""

import re

import numpy as np

from gpuc import emulator

_WIDTHS = {"pred": 1, "e4m3": 8, "e5m2": 8, "e2m1x2": 8, "e2m1x4": 16, "f32x2": 64}


def width_of(ptx_type):
    """The width of the register that holds a PTX type."""
    if ptx_type in _WIDTHS:
        return _WIDTHS[ptx_type]
    if ptx_type.endswith(("16x2", "x4")):
        return 32
    return 16 if ptx_type.endswith("x2") else int(re.sub(r"\D", "", ptx_type))


def kernel_text(body, parameters="", target="sm_100a"):
    return (
        f".version 9.0\n.target {target}\n.address_size 64\n.entry k({parameters}) {{\n{body}\n}}\n"
    )


def _declare(name, width):
    return f".reg {'.pred' if width == 1 else f'.b{width}'} {name};"


def run(code, results, **sources):
    """Runs `code`, in which the names in `results` and `sources` are registers.

    `results` maps names to widths, and each source is `(width, bit patterns)`. A width of 1 is a
    predicate. Returns one row of bit patterns for each result.
    """
    count = len(next(iter(sources.values()))[1])
    padded = -(-count // 32) * 32
    inputs = np.stack(
        [np.resize(np.array(values, np.uint64), padded) for _, values in sources.values()]
    )
    outputs = np.zeros((len(results), padded), np.uint64)
    lines = [
        ".reg .b32 %i, %j; .reg .b64 %in, %out, %t;",
        *(_declare(name, width) for name, width in results.items()),
        *(_declare(name, width) for name, (width, _) in sources.items()),
        "mov.u32 %i, %ctaid.x; mov.u32 %j, %tid.x; mad.lo.u32 %i, %i, 32, %j;",
        "ld.param.u64 %in, [inputs]; mad.wide.u32 %in, %i, 8, %in;",
        "ld.param.u64 %out, [outputs]; mad.wide.u32 %out, %i, 8, %out;",
    ]
    for row, (name, (width, _)) in enumerate(sources.items()):
        address = f"[%in+{row * padded * 8}]"
        if width == 1:
            lines.append(f"ld.global.b64 %t, {address}; setp.ne.b64 {name}, %t, 0;")
        else:
            lines.append(f"ld.global.b{width} {name}, {address};")
    lines.append(code + ";")
    for row, (name, width) in enumerate(results.items()):
        address = f"[%out+{row * padded * 8}]"
        if width == 1:
            lines.append(f"selp.b64 %t, 1, 0, {name}; st.global.b64 {address}, %t;")
        else:
            lines.append(f"st.global.b{width} {address}, {name};")
    ptx = kernel_text("\n".join([*lines, "ret;"]), ".param .u64 inputs, .param .u64 outputs")
    emulator.launch(
        ptx,
        "k",
        grid=(padded // 32, 1, 1),
        block=(32, 1, 1),
        args=[inputs, outputs],
    )
    return outputs[:, :count]


def apply(instruction, result_width, *sources):
    """Runs `instruction d, a, b, ...` and returns the bit patterns of `d`."""
    named = dict(zip("abcef", sources, strict=False))
    return run(f"{instruction} {', '.join(['d', *named])}", {"d": result_width}, **named)[0]


def check(instruction, reference, result_width, *sources):
    """Compares an instruction with a function of its sources' bit patterns."""
    actual = apply(instruction, result_width, *sources).tolist()
    columns = [[int(value) for value in values] for _, values in sources]
    for got, *operands in zip(actual, *columns, strict=True):
        expected = int(reference(*operands)) % (1 << result_width)
        assert got == expected, (
            f"{instruction} of {[hex(x) for x in operands]}: {got:#x}, expected {expected:#x}"
        )


def signed(bits, width):
    """The low `width` bits, as a two's complement number."""
    bits &= (1 << width) - 1
    return bits - (bits >> (width - 1) << width)


def value_of(bits, ptx_type):
    """The low bits, as the integer type reads them."""
    width = width_of(ptx_type)
    return signed(bits, width) if ptx_type[0] == "s" else bits % (1 << width)
