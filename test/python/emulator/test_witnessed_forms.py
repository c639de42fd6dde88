"""gpuc emits only instruction forms that foreign kernels vouch for, or that the docs name.

The emulator and the compiler could misread the manual in the same way. That is unlikely for a form
with which another compiler's kernel, known to run on GPUs, gives the right answer here.
"""

import functools
import re

import blackwell
import hopper_cases
import own_kernels
import pytest
from foreign import BLACKWELL, HOPPER

OPCODE = re.compile(r"^\s*(?:@\S+\s+)?([a-z]\w*\.[\w.:]+)[\s;]", re.MULTILINE)
BITS = {"e2m1": 4, "e4m3": 8, "e5m2": 8, "s8": 8, "u8": 8, "f16": 16, "bf16": 16, "tf32": 32}


def normalise(form):
    """Drops the N of a wgmma, repeat counts, and spellings that change no decoding."""
    form = re.sub(r"\.shared::cta\b", ".shared", form)
    form = re.sub(r"\.tile\b", "", form)
    if re.match(r"(ld|st|mov|selp)\.", form):
        form = re.sub(r"\.[uf](\d+)$", r".b\1", form)
    if form.startswith("tcgen05."):
        form = re.sub(r"\.x\d+\.", ".xN.", form).replace("warpx4.32x128b", "32x128b.warpx4")
        form = re.sub(r"\.(scale_vec::[12]X|block32)", "", form).replace("scale_vec::4X", "block16")
    return re.sub(r"\.m64n\d+k", ".m64nNk", form)


def split(form):
    """The parts of a form that the manual describes apart from each other."""
    opcode, *modes = normalise(form).split()
    if opcode.startswith("cp.async.bulk.tensor") and ".cta_group::2" in opcode:
        alone = opcode.replace(".cta_group::2", "").replace(".L2::cache_hint", "")
        alone = alone.replace(".shared::cluster", ".shared")
        return {"cp.async.bulk.tensor.cta_group::2", " ".join([alone, *modes])}
    if not opcode.startswith("tcgen05.mma") or not modes:
        return {normalise(form)}
    m, a, b, *rest = modes
    _, _, group, kind, *_ = opcode.split(".")
    parts = {" ".join([opcode, *rest]), f"tcgen05.mma.{group} {m}"}
    for name, element, major, *swizzle in (re.split("[=,]", operand) for operand in (a, b)):
        parts |= {
            f"tcgen05.mma.{kind} {name}={element}",
            f"tcgen05.mma.{group} {m} {name}={major}",
            " ".join([f"tcgen05.mma {name}={BITS[element.lstrip('-')]}-bit", major, *swizzle]),
        }
    return parts


def split_all(forms):
    return {part for form in forms for part in split(form)}


@functools.cache
def witnessed(target):
    cases = [*hopper_cases.CASES.values(), *(blackwell.CASES.values() if target != HOPPER else ())]
    parts = split_all(form for build in cases for form in build().check().forms)
    return parts | {part.split()[0] for part in parts}


def emitted(source, target, extent=40):
    # The text has the opcodes of every path and variant, and a run adds the modes.
    return split_all(
        form
        for launch in own_kernels.launches(source, extent, target=target)
        for form in [*OPCODE.findall(launch.ptx), *launch().forms]
    )


def named_in(page):
    section = page.read_text().split("## Witnessed forms")[1].split("\n## ")[0]
    return set(re.findall(r"^- `(.+)`$", section, re.MULTILINE))


def of_blackwell(forms):
    return {form for form in forms if re.search("tcgen05|cta_group|clusterlaunchcontrol", form)}


@pytest.mark.parametrize("target", [HOPPER, BLACKWELL])
def test_docs_name_exactly_the_forms_without_a_witness(examples, repo_root, target):
    forms = set().union(*(emitted(path, target) for path in examples.glob("*.mlir")))
    assert any(form.startswith("wgmma" if target == HOPPER else "tcgen05.mma") for form in forms)
    lacking = forms - witnessed(target)
    page = "docs/emulator.md"
    if target == BLACKWELL:
        assert sorted(of_blackwell(lacking)) == []
        lacking -= named_in(repo_root / page)
        page = "docs/emulator-blackwell.md"
    lines = "".join(f"\n- `{form}`" for form in sorted(lacking))
    assert lacking == named_in(repo_root / page), f"add foreign cases, or have {page} list:{lines}"


def product(element, m, n, k, order, scale=None, block=32):
    """C = A B, by one MMA for each tile. An operand is stored transposed if `order` has a "t"."""
    held = "f32" if element in ("tf32", "f4E2M1FN") else element
    total = "i32" if element == "i8" else "f32"

    def load(name, at, shape, way):
        tile, flipped = (f"tensor<{x}x{y}x{held}>" for x, y in (shape, shape[::-1]))
        array = f"memref<?x?x{held}>"
        text = f"%{name}0 = tile.load %{name}[{at[0]}, {at[1]}] : {array} -> {tile}"
        if way == "t":
            text = f"""%{name}t = tile.load %{name}[{at[1]}, {at[0]}] : {array} -> {flipped}
            %{name}0 = tile.transpose %{name}t [1, 0] : {flipped} -> {tile}"""
        if held == element:
            return text.replace(f"%{name}0", f"%{name}1")
        return f"{text}\n%{name}1 = arith.truncf %{name}0 : {tile} to {tile.replace(held, element)}"

    acc = f"tensor<{m}x{n}x{total}>"
    names, ones = ["%a1", "%b1"], ""
    types = [f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>"]
    for side, shape in enumerate([f"{m}x{k // block}", f"{k // block}x{n}"] if scale else []):
        ones += f"%s{side} = arith.constant dense<1.0> : tensor<{shape}x{scale}>\n"
        names[side] += f" scales %s{side}"
        types[side] += f" scales tensor<{shape}x{scale}>"
    return f"""
func.func @f(%a: memref<?x?x{held}>, %b: memref<?x?x{held}>, %c: memref<?x?x{total}>) {{
  %c0 = arith.constant 0 : index
  %step = arith.constant {k} : index
  %n = memref.dim %c, %c0 : memref<?x?x{total}>
  scf.forall (%i, %j) = (0, 0) to (%n, %n) step ({m}, {n}) {{
    %zero = arith.constant dense<{"0" if element == "i8" else "0.0"}> : {acc}
    %sum = scf.for %p = %c0 to %n step %step iter_args(%acc = %zero) -> {acc} {{
      {load("a", ("%i", "%p"), (m, k), order[0])}
      {load("b", ("%p", "%j"), (k, n), order[1])}
      {ones}
      %next = tile.mma {", ".join(names)}, %acc : {", ".join(types)} -> {acc}
      scf.yield %next : {acc}
    }}
    tile.store %sum, %c[%i, %j] : {acc} -> memref<?x?x{total}>
  }}
  return
}}"""


@pytest.mark.parametrize(
    "case",
    [
        ("f16", 128, 16, 16, "nn"),
        ("f16", 128, 96, 32, "tt"),
        ("bf16", 64, 48, 48, "tn"),
        ("bf16", 100, 24, 64, "nt"),
        ("tf32", 128, 64, 8, "nt"),
        ("tf32", 64, 32, 16, "tn"),
        ("f8E5M2", 128, 32, 32, "tn"),
        ("f8E4M3FN", 64, 128, 64, "tn"),
        ("f8E4M3FN", 256, 64, 96, "nt"),
        ("f8E5M2", 128, 128, 64, "tn", "f8E8M0FNU"),
        ("f4E2M1FN", 64, 32, 64, "nt", "f8E8M0FNU", 16),
        ("i8", 128, 256, 32, "nn"),
        ("i8", 64, 16, 64, "nn"),
    ],
    ids=lambda case: "-".join(map(str, case)),
)
def test_other_products_need_no_exception(case):
    # Only the first extent suits TMA, and so pairs.
    forms = set().union(*(emitted(product(*case), BLACKWELL, extent) for extent in (48, 37)))
    assert any(form.startswith("tcgen05.mma") for form in forms)
    assert sorted(of_blackwell(forms) - witnessed(BLACKWELL)) == []
