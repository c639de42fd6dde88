"""Finds the syntax of Python functions."""

import ast
import functools
import linecache
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

Node = ast.FunctionDef | ast.Lambda


class Source(NamedTuple):
    file: str
    lines: list[str]


_START = time.time()
# Each text that a file has been seen to have.
_versions: dict[str, list[Source]] = {}


def read(function: FunctionType) -> Source:
    """The file of a function, as it is now. It has no lines if Python cannot find them."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    source = Source(file, linecache.getlines(file, function.__globals__))
    if source not in _versions.setdefault(file, []):
        _versions[file].append(source)
    return source


def read_as_imported(function: FunctionType) -> Source | None:
    """Like `read`, but None if the file was edited and the function's text is not known."""
    source = read(function)
    try:
        is_module = function.__globals__.get("__file__") == source.file
        if not is_module or Path(source.file).stat().st_ctime < _START:
            # Import hooks and notebooks rewrite code, so it is compared only if it must be.
            return source
    except OSError:
        return _versions[source.file][0]
    versions = reversed(_versions[source.file])
    return next((v for v in versions if function.__code__ in _compile("".join(v.lines))), None)


@functools.lru_cache(maxsize=32)
def _compile(text: str) -> list[CodeType]:
    """All the code objects of a module."""
    try:
        codes = [compile(text, "", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return []
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return codes


def find(code: CodeType, source: Source) -> Node | None:
    candidates = _index("".join(source.lines)).get((code.co_name, code.co_firstlineno), [])
    if len(candidates) > 1:
        # Lambdas on one line: take the innermost whose body spans all the instructions.
        spans = [span for span in code.co_positions() if None not in span and any(span[2:])]
        candidates = [node for node in candidates if spans and _spans(node, spans)]
    return candidates[-1] if candidates else None


def _spans(node: Node, spans: Sequence[tuple[int | None, ...]]) -> bool:
    body = node.body[0] if isinstance(node.body, list) else node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(start <= (line, low) and (last, high) <= end for line, last, low, high in spans)


@functools.lru_cache(maxsize=32)
def _index(text: str) -> dict[tuple[str, int], list[Node]]:
    """The functions of a file by name and first line, outer ones first."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    index: dict[tuple[str, int], list[Node]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            index.setdefault((node.name, first), []).append(node)
        elif isinstance(node, ast.Lambda):
            index.setdefault(("<lambda>", node.lineno), []).append(node)
    return index


def assigned(nodes: Iterable[ast.AST]) -> list[str]:
    """The variables of their scope that the nodes bind, in order."""
    return list(dict.fromkeys(name for node in nodes for name in _assigned(node, False)))


def subscripted(nodes: Iterable[ast.AST]) -> list[str]:
    """The variables that the nodes assign a part of."""
    return list(dict.fromkeys(name for node in nodes for name in _assigned(node, True)))


def is_endless(loop: ast.While) -> bool:
    """Whether only `return` can leave the loop."""

    def breaks(node: ast.AST) -> bool:
        inner = () if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node)
        return isinstance(node, ast.Break) or any(map(breaks, inner))

    always = isinstance(loop.test, ast.Constant) and bool(loop.test.value)
    return always and not any(map(breaks, loop.body))


def is_read_after(name: str, update: ast.expr, body: Sequence[ast.stmt]) -> bool:
    """Whether a function may read a variable after the statement that has the target `update`."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    stores = [n.value for n in nodes if isinstance(n, ast.Subscript) and type(n.ctx) is ast.Store]

    def reads(root: ast.AST, after: tuple[int, int] = (0, 0)) -> bool:
        return any(
            isinstance(node, ast.Name)
            and (node.id, type(node.ctx)) == (name, ast.Load)
            and (node.lineno, node.col_offset) >= after
            and node not in stores
            for node in ast.walk(root)
        )

    def carries(loop: ast.AST) -> bool:
        if not isinstance(loop, ast.For | ast.While) or update not in ast.walk(loop):
            return False
        earlier = [each for each in loop.body if each.lineno < update.lineno]
        return name not in assigned(each for each in earlier if isinstance(each, ast.Assign))

    own = next(n for n in reversed(nodes) if isinstance(n, ast.stmt) and update in ast.walk(n))
    end = (own.end_lineno or 0, own.end_col_offset or 0)
    return any(reads(statement, end) for statement in body) or any(
        reads(node) for node in nodes if isinstance(node, Node) or carries(node)
    )


def _assigned(node: ast.AST, parts: bool) -> Iterable[str]:
    match node:
        case ast.Subscript(ast.Name(name), _, ast.Store()) if parts:
            yield name
        case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) if not parts:
            yield name
    if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child, parts)
