"""Mutations of MLIR text. Most keep it well formed, so that they get past the parser."""

import re
from collections.abc import Callable, Sequence
from random import Random

EXTENTS = [0, 1, 2, 3, 7, 8, 24, 33, 64, 100, 255, 257, 512, 4096, 65537]
NUMBERS = [*EXTENTS, -1, -64, 2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63), 10**30]
ELEMENTS = ["i1", "i4", "i8", "i16", "i32", "i64", "index", "f16", "bf16", "f32", "f64", "tf32"]
ELEMENTS += ["f8E4M3FN", "f8E5M2", "f8E8M0FNU", "f4E2M1FN", "f6E2M3FN", "f80", "f128"]
ELEMENTS += ["i0", "i7", "i128", "ui8", "si32", "complex<f32>", "vector<4xf32>"]
LAYOUTS = ["strided<[?, ?]>", "strided<[0, 1]>", "strided<[-1]>", "strided<[1, ?], offset: 3>", "3"]
LAYOUTS += ["affine_map<(i, j) -> (j, i)>", "strided<[4611686018427387904, 1]>", "strided<[?]>"]
PINS = ["depth", "role", "split", "overlap", "pairs", "separate", "zeroed", "align", "name"]
PINS += ["may_alias", "independent", "assumption", "target"]
VALUES = ["", " = true", ' = "none"', ' = "\\FF\\00"', " = [2, 1]", " = array<i64: 3, 0>", " = 0.5"]
NAMES = [
    "",
    "\\00",
    "\\FF",
    "a\\0Ab",
    "\\22*/",
    "\\C3\\A9",
    "llvm.sin",
    "__nv_sinf",
    "kernels",
    "x" * 999,
]

_NUMBER = r"(?:(?<=\dx)|(?<![\w%#.]))\d+(?![\d.])"
_ELEMENT = r"(?:(?<=[\d?]x)|\b)(?:i\d+|index|b?f\d+\w*)\b(?![.(_])"
_VALUE = r"%[\w.]+(?:#\d+)?"
_OP = r"(?<![#!{])\b[a-z]+\.[a-z_0-9]+\b"


def _replace(
    rng: Random, text: str, pattern: str, make: Callable[[str], object], everywhere: bool = False
) -> str:
    """Replaces one match, or all that equal it, which keeps types in agreement."""
    if not (matches := list(re.finditer(pattern, text))):
        return text
    chosen = rng.choice(matches)
    new = str(make(chosen[0]))
    if everywhere:
        return re.sub(pattern, lambda match: new if match[0] == chosen[0] else match[0], text)
    return text[: chosen.start()] + new + text[chosen.end() :]


def _pick(
    pattern: str, choices: Sequence[object] = (), everywhere: bool = False
) -> Callable[[Random, str], str]:
    """Without `choices`, the replacement is another match."""

    def mutate(rng: Random, text: str) -> str:
        def make(_: str) -> object:
            return rng.choice(choices or re.findall(pattern, text))

        return _replace(rng, text, pattern, make, everywhere)

    return mutate


def _use_a_neighbour(rng: Random, text: str) -> str:
    """A value that was named a little earlier is likely to be in scope."""
    if not (uses := list(re.finditer(_VALUE + r"(?![\w.#]|(:\d+)? =|:)", text))[1:]):
        return text
    use = rng.choice(uses)
    name = rng.choice(re.findall(_VALUE, text[: use.start()])[-25:])
    return f"{text[: use.start()]}{name}{text[use.end() :]}"


def _edit_lines(rng: Random, text: str) -> str:
    lines = text.splitlines(keepends=True) or [""]
    # Ops without results leave no use undefined.
    plain = [n for n, line in enumerate(lines) if re.match(r"\s+[a-z][^{]*$", line)]
    place = rng.choice(plain) if plain and rng.random() < 0.7 else rng.randrange(len(lines))
    line = lines[place] if rng.random() < 0.3 else lines.pop(place)
    if rng.random() < 0.6:
        lines.insert(place + rng.randint(-8, 8), line)
    return "".join(lines)


def _wrap(rng: Random, text: str) -> str:
    """Puts an op without results in a region."""
    head, tail = rng.choice(
        [
            ("scf.forall (%w) in (2) {", "}"),
            ("%w = arith.constant true scf.if %w {", "}"),
            ("%w = arith.constant 2 : index scf.for %ww = %w to %w step %w {", "}"),
            ("scf.execute_region {", "scf.yield }"),
            ("scf.execute_region { cf.br ^next ^next:", "scf.yield }"),
            ("affine.for %w = 0 to 2 {", "}"),
        ]
    )
    pattern = r"(?m)^ +(?:tile|pipe|cf)\.[^{\n]*$"
    return _replace(rng, text, pattern, lambda line: f"{head}\n{line}\n{tail}")


def _change_a_shape(rng: Random, text: str) -> str:
    def make(shape: str) -> str:
        extents = shape.split("x")[:-1]
        place = rng.randrange(len(extents))
        extents[place : place + rng.randint(0, 1)] = rng.choice([[], ["1"], ["?"], ["0"], ["2"]])
        return "".join(f"{extent}x" for extent in extents)

    return _replace(rng, text, r"(?<=<)(?:[\d?]+x)+", make, everywhere=True)


def _add_a_layout(rng: Random, text: str) -> str:
    def make(spelled: str) -> str:
        return f"{spelled[:-1]}, {rng.choice(LAYOUTS)}>"

    return _replace(rng, text, r"(?:memref|tensor)<[^<>]*>", make, everywhere=True)


def _pin(rng: Random, text: str) -> str:
    value = rng.choice(VALUES) if rng.random() < 0.5 else f" = {rng.choice(NUMBERS)}"
    pin = f"{{tile.{rng.choice(PINS)}{value}}}"
    if rng.random() < 0.6:
        return _replace(rng, text, r" : (?=memref|tensor|!)", lambda _: f" {pin} : ")
    return _replace(rng, text, r"(?m)^ +}$|%\w+: [^%\n]*[>\w](?=, %|\))", lambda at: f"{at} {pin}")


def _drop_a_field(rng: Random, text: str) -> str:
    pattern = (
        r" \{[^{}\n]*\}|, %\w+(?=[\],)])|, \d+(?=[\]>])|, \([^()]*\)| (?!to )[a-z_]+ %?\w+(?= )"
    )
    return _replace(rng, text, pattern, lambda _: "")


def _edit_a_rare_op(rng: Random, text: str) -> str:
    """Each kind of op is as likely as another, however often it occurs."""
    lines = text.splitlines(keepends=True)
    kinds: dict[str, list[int]] = {}
    for place, line in enumerate(lines):
        for name in re.findall(r"\b(?:tile|pipe|gpuc|linalg|tensor|memref)\.\w+", line):
            kinds.setdefault(name, []).append(place)
    place = rng.choice(rng.choice(list(kinds.values()) or [[0]]))
    line, draw = lines[place], rng.random()
    if draw < 0.55:
        # Not the numbers in its types, which the verifiers check against other ops.
        pattern = r"(?<=[ \[(])-?\d+(?![\dx.])"
        lines[place] = _replace(rng, line, pattern, lambda _: rng.choice(NUMBERS))
    elif draw < 0.7:
        lines[place] = _drop_a_field(rng, line)
    elif draw < 0.85:
        earlier = re.findall(r"(%\w+) = ", "".join(lines[max(0, place - 15) : place])) or ["%0"]
        lines[place] = _replace(rng, line, r"(?<=\S[ \[])%\w+", lambda _: rng.choice(earlier))
    else:
        lines.insert(place + rng.randint(-20, 20), lines.pop(place))
    return "".join(lines)


_MUTATIONS = [
    *[_edit_a_rare_op] * 10,
    _pick(_NUMBER, NUMBERS),
    _pick(_NUMBER, NUMBERS, everywhere=True),
    _pick(_NUMBER, EXTENTS),
    _pick(_NUMBER, EXTENTS, everywhere=True),
    _pick(_ELEMENT, ELEMENTS, everywhere=True),
    _pick(r"(?:memref|tensor)<[^<>]*>", everywhere=True),
    _pick(r"@\w+", [f'@"{name}"' for name in NAMES], everywhere=True),
    _pick(r'"[^"\n]*"', [f'"{name}"' for name in NAMES]),
    _pick(r'"[^"\n]*"'),
    _pick(r"\bd\d\b|(?<=[( ])[a-z](?=[,)])"),
    _pick(_OP),
    _use_a_neighbour,
    _use_a_neighbour,
    _edit_lines,
    _edit_lines,
    _wrap,
    _change_a_shape,
    _add_a_layout,
    _pin,
    _drop_a_field,
]


def mutate_source(rng: Random, text: str) -> str:
    """One or two mutations, each of which changes something."""
    text = re.sub(r"(?m)^\s*//.*\n", "", text)
    for _ in range(rng.choice([1, 1, 2])):
        while (changed := rng.choice(_MUTATIONS)(rng, text)) == text:
            pass
        text = changed
    return text
