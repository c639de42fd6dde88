"""Tuples, lists, dictionaries and dataclasses, through which run-time values are followed."""

import copy
import dataclasses
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any


def children(tree: object) -> dict[object, object] | None:
    """The parts by their keys, or None for a leaf."""
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return dict(tree)
    # The language's own dataclasses are values, not containers.
    if dataclasses.is_dataclass(type(tree)) and not is_builtin(type(tree).__module__):
        fields = dataclasses.fields(tree)  # type: ignore[arg-type]
        return {field.name: getattr(tree, field.name, None) for field in fields}
    return None


def attributes(leaf: object) -> dict[str, object]:
    """Those of an instance of an ordinary class, which is not followed but may be mutated."""
    package = str(type(leaf).__module__).partition(".")[0]
    # A library's objects, such as loggers, keep caches that are no part of the program.
    is_library = package == "gpuc" or package in sys.stdlib_module_names
    if (is_library and type(leaf) is not SimpleNamespace) or children(leaf) is not None:
        return {}
    return dict(getattr(leaf, "__dict__", {}))


def is_builtin(module: str) -> bool:
    return f"{module}.".startswith("gpuc.language.")


def nodes(tree: object) -> Iterator[object]:
    yield tree
    for child in (children(tree) or {}).values():
        yield from nodes(child)


def leaves(tree: object) -> list[object]:
    return [node for node in nodes(tree) if children(node) is None]


def are_alike(a: object, b: object) -> bool:
    """Whether the trees differ only in their leaves."""
    left, right = children(a), children(b)
    if left is None or right is None:
        return left is right
    if type(a) is not type(b) or list(left) != list(right):
        return False
    return all(are_alike(left[key], right[key]) for key in left)


def rebuild(tree: Any, new_leaves: Iterator[object]) -> object:
    """A copy of the tree with other leaves."""
    parts = children(tree)
    if parts is None:
        return next(new_leaves)
    parts = {key: rebuild(part, new_leaves) for key, part in parts.items()}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(parts.values())
    result = copy.copy(tree)
    for key, part in parts.items():
        if isinstance(result, dict):
            result[key] = part
        else:
            object.__setattr__(result, str(key), part)
    return result
