"""The emulator accepts the arithmetic instructions that ptxas accepts, and no others."""

import itertools
import re
import subprocess

import pytest
from foreign import find_cuda_tool
from lanewise import kernel_text, width_of

import gpuc
from gpuc import emulator

REGISTERS = ".reg .pred r1; .reg .b8 r8; .reg .b16 r16; .reg .b32 r32; .reg .b64 r64;"
INTEGERS = "b32|u16|s16|u32|s32|u64|s64|u16x2|s16x2"
FLOATS = "f16|f16x2|bf16|bf16x2|f32|f32x2|f64"
COMPARED = "b16|u16|u32|s32|f16|f16x2|bf16|bf16x2|f32|f64"
SCALARS = "u8|s8|u32|s64|f16|bf16|f32|f64"
PACKED = "f16x2|bf16x2|e4m3x2|e2m1x2|e3m2x2|ue8m0x2"


def expand(pattern):
    """`a.|b.c|d` gives a.c, a.d, a.b.c and a.b.d."""
    choices = (group.split("|") for group in pattern.split("."))
    return [".".join(filter(None, words)) for words in itertools.product(*choices)]


def forms(pattern, *operands):
    """An operand is a width, or a negative index into the qualifiers for that type's width."""
    for form in expand(pattern):
        words = form.split(".")
        widths = (x if x > 0 else width_of(words[x]) for x in operands)
        yield f"{form} {', '.join(f'r{width}' for width in widths)};"


def vector(count, width=32):
    return "{" + ", ".join([f"r{width}"] * count) + "}"


def products():
    shapes = "m8n8k16|m8n8k32|m16n8k4|m16n8k8|m16n8k16|m16n8k32|m16n8k64"
    pattern = f"{shapes}.row|col.f16|f32|s32.f16|bf16|tf32|e4m3|s8|u4"
    for shape, layout, d, a in (form.split(".") for form in expand(pattern)):
        m, n, k = map(int, re.findall(r"\d+", shape))
        sizes = [m * n * width_of(d), m * k * width_of(a)]
        sizes = [max(size // 1024, 1) for size in (*sizes, sizes[1] * n // m, sizes[0])]
        operands = ", ".join(map(vector, sizes))
        yield f"mma.sync.aligned.{shape}.{layout}.col.{d}.{a}.{a}.{d} {operands};"


FAMILIES = {
    "integer": [
        *forms(f"add|sub|min|max|div|rem.|sat|relu|cc.{INTEGERS}", -1, -1, -1),
        *forms(f"mul|mul24.|lo|hi.|sat.{INTEGERS}", -1, -1, -1),
        *forms(f"mad|mad24|madc.lo|hi.|sat|cc.{INTEGERS}", -1, -1, -1, -1),
        *forms(f"abs|neg|not|cnot|brev.b16|b64|{INTEGERS}", -1, -1),
        *forms(f"popc|clz|bfind.|shiftamt.b16|b64|{INTEGERS}", 32, -1),
        *forms(f"shl|shr|szext|bmsk.|wrap.b16|b64|{INTEGERS}", -1, -1, 32),
        *forms("vadd4|vmin2.u32|s32.u32.s32.|sat.|add", 32, 32, 32, 32),
    ],
    "float": [
        *forms(f"add|mul.|rn|rz.|ftz.|sat|relu.{FLOATS}", -1, -1, -1),
        *forms(f"fma|mad.|rn|rz.|ftz.|sat.|relu.|oob.{FLOATS}", -1, -1, -1, -1),
        *forms("add|mul.|rm.|ftz.|sat.f32.f16|bf16", 32, 16, 32),
        *forms(f"div.|rn|approx|full.|ftz.{FLOATS}", -1, -1, -1),
        *forms(f"rcp|sqrt|rsqrt|sin|ex2|tanh|abs.|rn|approx.|ftz.{FLOATS}", -1, -1),
        *forms(f"min.|ftz.|NaN.|xorsign.|abs.{FLOATS}", -1, -1, -1),
        *forms(f"max.|ftz.|NaN.|xorsign.|abs.{FLOATS}", -1, -1, -1, -1),
    ],
    "comparison": [
        *forms(f"setp.eq|lt|lo|ltu.|ftz.{COMPARED}", 1, -1, -1),
        *forms(f"set.eq|lo.|ftz.{COMPARED}.{COMPARED}", -2, -1, -1),
        *forms(f"selp.{COMPARED}", -1, -1, -1, 1),
    ],
    "conversion": [
        *forms(f"cvt.|rn|rm|rni.|ftz.|sat|relu|satfinite.{SCALARS}.{SCALARS}", -2, -1),
        *forms(f"cvt.|rn|rz|rp.|relu.|satfinite.{PACKED}.{PACKED}", -2, -1),
        *forms(f"cvt.|rn|rz|rp.|relu.|satfinite|ftz.{PACKED}.f32", -2, -1, -1),
        *forms(f"cvt.rs.|relu.|satfinite.{PACKED}.f32", -2, -1, -1, 32),
        *forms("cvt.|rn|rz|rna|rp.|relu.|satfinite|ftz.tf32.f32", 32, 32),
    ],
    "mma": list(products()),
}

# Forms that the manual lacks but ptxas's parser lets through, and forms new in PTX ISA 9.1.
UNDECIDED = {
    *expand("madc.lo|hi.|sat.u16|s16"),
    "madc.hi.sat.s32",
    "rcp.rn.ftz.f64",
    "mma.sync.aligned.m16n8k16.row.col.f32.tf32.tf32.f32",
    *expand("cvt.rn.|relu.satfinite.e4m3x2|e2m1x2|e3m2x2.bf16x2"),
    *expand("cvt.rn.|relu.satfinite.e3m2x2.f16x2"),
}


def rejected_by_ptxas(lines, target, folder):
    # The unknown instruction stops ptxas before it generates code.
    text = kernel_text("\n".join([REGISTERS, *lines, "add;"]), target=target)
    first = text.splitlines().index(REGISTERS) + 2
    (folder / "forms.ptx").write_text(text)
    command = [find_cuda_tool("ptxas"), f"-arch={target}", "forms.ptx"]
    errors = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr
    numbers = {int(line) - first for line in re.findall(r"line (\d+); error", errors)}
    assert len(lines) in numbers, errors[-500:]
    return {lines[number] for number in numbers - {len(lines)}}


def is_rejected(line, target):
    try:
        ptx = kernel_text(f"{REGISTERS} ret; {line}", target=target)
        emulator.launch(ptx, "k", grid=(1, 1, 1), block=(1, 1, 1), args=[])
    except gpuc.Error:
        return True
    return False


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
@pytest.mark.parametrize("family", FAMILIES)
def test_forms_agree_with_ptxas(family, target, tmp_path):
    lines = [line for line in FAMILIES[family] if line.split()[0] not in UNDECIDED]
    expected = rejected_by_ptxas(lines, target, tmp_path)
    actual = {line for line in lines if is_rejected(line, target)}
    assert sorted(actual - expected) == [], "ptxas accepts these"
    assert sorted(expected - actual) == [], "ptxas rejects these"
