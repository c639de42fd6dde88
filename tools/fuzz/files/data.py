"""Mutations of bytes, of JSON and of .npy files."""

import copy
import json
import struct
from collections.abc import Iterator
from random import Random
from typing import Any

from tools.fuzz.files.sources import NUMBERS

LEAVES: list[object] = [
    *NUMBERS,
    None,
    True,
    0.5,
    2.0,
    1e300,
    "",
    "x",
    "\0",
    "\ud800",
    "<&\n",
    [],
    {},
    [[]],
]
DESCRIPTORS = ["<f4", ">f8", "<f2", "<f1", "|b1", "|i1", ">u8", "<i2", "|V1", ">V2", "|V8", "=f4"]
DESCRIPTORS += ["", "<", "f", "<f0", "<f16", "<c8", "|O", "<U4", "<M8[s]", f"<f{2**32 + 4}"]


def mutate_bytes(rng: Random, data: bytes) -> bytes:
    place = rng.randrange(len(data))
    head, tail = data[:place], data[place + 1 :]
    return rng.choice(
        [
            head,
            head + tail,
            head + bytes([data[place] ^ 1 << rng.randrange(8)]) + tail,
            head + bytes([data[place] ^ 1 << rng.randrange(8)]) + tail,
            head + rng.randbytes(1) + tail,
            head + rng.choice([b"\0", b"\xff"]) * 4 + tail[3:],
            head + data[rng.randrange(len(data)) :][:16] + tail[15:],
            head + rng.choice([b"[", b"{", b"(", b"<"]) * 100_000 + tail,
        ]
    )


def _places(node: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each value's path of keys, its container, and its key or index there."""
    for key in node if isinstance(node, dict) else range(len(node)):
        inner = f"{path}.{key if isinstance(key, str) else ''}"
        yield inner, node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key], inner)


def mutate_json(rng: Random, text: bytes) -> bytes:
    document = json.loads(text)
    for _ in range(rng.randint(1, 3)):
        # Each kind of field is as likely as another, however many of it there are.
        kinds: dict[str, list[tuple[Any, Any]]] = {}
        for path, container, key in _places(document):
            kinds.setdefault(path, []).append((container, key))
        alike = rng.choice(list(kinds.values()))
        container, key = rng.choice(alike)
        other, other_key = rng.choice(alike)
        draw = rng.random()
        if draw < 0.1:
            del container[key]
        elif draw < 0.2 and isinstance(container, list):
            container += copy.deepcopy(container[key : key + 1]) * rng.choice([1, 300])
        elif draw < 0.45:
            container[key] = copy.deepcopy(other[other_key])
        else:
            is_number = type(container[key]) is int and draw < 0.85
            container[key] = copy.deepcopy(rng.choice(NUMBERS if is_number else LEAVES))
    return json.dumps(document).encode()


def make_npy(rng: Random) -> bytes:
    """A file for an array of rank 2, in which each field may be wrong."""
    shape = [rng.choice(NUMBERS) if rng.random() < 0.2 else rng.randint(0, 5) for _ in range(2)]
    if rng.random() < 0.1:
        shape = [1] * rng.choice([0, 1, 3, 65, 30_000])
    descriptor = rng.choice(DESCRIPTORS[: 12 if rng.random() < 0.8 else None])
    fields = {"descr": descriptor, "fortran_order": rng.random() < 0.5, "shape": tuple(shape)}
    header = repr(fields).encode()
    version = rng.choice([1, 2, 3]) if len(header) < 2**16 else 2
    size = int(descriptor[-1]) if descriptor[-1:].isdigit() else 4
    for extent in shape:
        size *= extent
    head = b"\x93NUMPY" + struct.pack("<BBH" if version == 1 else "<BBI", version, 0, len(header))
    data = head + header + rng.randbytes(size if 0 <= size < 2**16 else 64)
    return mutate_bytes(rng, data) if rng.random() < 0.3 else data
