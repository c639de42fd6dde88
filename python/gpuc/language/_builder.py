"""Collects the MLIR text of one function, with the Python position of each op."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gpuc._errors import Error
from gpuc.language._definitions import Source
from gpuc.language._outside import Outside

if TYPE_CHECKING:
    from gpuc.language._tile import Tile

# Several times what the compiler accepts, since unused ops are dropped.
_MAX_OPS = 200_000
_VALUE = re.compile(r"%\d+")

# "cheap" ops are pure, scalar and cannot fail, so they may run where their branch does not.
# A "result" op has effects, and a faster form without a result.
Effect = Literal["cheap", "pure", "result", "effect"]


class Mistake(Error):
    """A fault in a kernel. The evaluator turns it into a `CompileError` with a position."""


class Position(NamedTuple):
    """A place in Python source. Columns count bytes from 0, as `ast` does."""

    file: str
    line: int
    column: int
    end_column: int | None
    text: str
    caller: "Position | None"

    def describe(self, severity: str, message: str) -> str:
        """The message as the compiler would print it."""
        lines = [f"{self.file}:{self.line}:{self.column + 1}: {severity}: {message}"]
        if text := self.text.rstrip():
            before = text.encode()[: self.column].decode(errors="replace")
            marked = text.encode()[self.column : self.end_column].decode(errors="replace")
            lines += [text, re.sub(r"[^\t]", " ", before) + "^".ljust(len(marked), "~")]
        return "\n".join(lines)


class Operand(NamedTuple):
    """An SSA value and its type."""

    name: str
    type: str

    def __str__(self) -> str:
        return self.name


class _Op(NamedTuple):
    name: str
    results: int
    text: str
    effect: Effect
    location: str


@dataclass(eq=False)
class Block:
    ops: list[_Op] = field(default_factory=list)
    # Scalars that the block has computed, by their text.
    known: dict[str, str] = field(default_factory=dict)
    # Likewise, what it has taken from arrays since its last op that may write.
    loaded: dict[str, str] = field(default_factory=dict)
    # The block that has taken over the ops.
    spliced_into: "Block | None" = None

    def text(self, label: str = "") -> str:
        """The block in braces, without the ops that nothing uses."""
        used: set[str] = set()
        lines = []
        for name, count, text, effect, location in reversed(self.ops):
            if name not in used and effect in ("cheap", "pure"):
                continue
            used.update(_VALUE.findall(text))
            if name not in used and effect == "result":
                text = text.rpartition(" -> ")[0]
            elif count:
                text = f"{name}{f':{count}' if count > 1 else ''} = {text}"
            lines.append(f"{text} loc({location})\n")
        return f"{{\n{label}{textwrap.indent(''.join(reversed(lines)), '  ')}}}"


class Builder:
    """The state of one translation."""

    def __init__(
        self, position: Position, target: str, call: Callable[..., Any], outside: Outside
    ) -> None:
        self.position = position
        self.target = target
        # Calls a user's function as a kernel would.
        self.call = call
        self.outside = outside
        self.sources: dict[CodeType, Source] = {}
        self.blocks = [Block()]
        self.in_grid = False
        self.in_loop = False
        self.in_branch = False
        # Host branches are flattened; this is the condition of those being translated.
        self.guard: Tile | None = None
        # Those from outside the run-time loops and branches that are being translated.
        self.iterators: list[object] = []
        self.fastmath = ""
        self.role: int | None = None
        self.may_alias: set[int] = set()
        self._values = 0
        self._locations: dict[str, str] = {}

    def fresh(self) -> str:
        self._values += 1
        if self._values > _MAX_OPS:
            raise Mistake("the kernel is too large; is a long loop being unrolled?")
        return f"%{self._values}"

    def add(self, text: str, count: int = 0, effect: Effect = "effect") -> list[str]:
        """Appends an op, and returns the names of its `count` results."""
        name = self.fresh()
        self.blocks[-1].ops.append(_Op(name, count, text, effect, self.location(self.position)))
        if effect not in ("cheap", "pure"):
            self.blocks[-1].loaded.clear()
        return [name] if count == 1 else [f"{name}#{number}" for number in range(count)]

    def value(self, head: str, types: str, effect: Effect = "pure", pins: str = "") -> str:
        """The result of the op `head : types`."""
        text = self.spell(head, types, pins)
        if effect == "cheap" and "tensor<" in types:
            effect = "pure"
        if effect not in ("cheap", "pure") or "tensor<" in types:
            return self.add(text, 1, effect)[0]
        # One name for equal scalars is what gives `x[a * b : a * b + 8]` a known length.
        if "memref<" in types:
            loaded = self.blocks[-1].loaded
            if text not in loaded:
                loaded[text] = self.add(text, 1, effect)[0]
            return loaded[text]
        for block in self.blocks:
            if text in block.known:
                return block.known[text]
        name = self.blocks[-1].known[text] = self.add(text, 1, effect)[0]
        return name

    def spell(self, head: str, types: str, pins: str = "") -> str:
        if self.role is not None and "tensor<" in types:
            pins += f"{', ' if pins else ''}tile.role = {self.role}"
        return f"{head} {{{pins}}} : {types}" if pins else f"{head} : {types}"

    def sees(self, block: Block) -> bool:
        while block.spliced_into is not None:
            block = block.spliced_into
        return block in self.blocks

    def splice(self, block: Block) -> None:
        self.blocks[-1].ops += block.ops
        self.blocks[-1].loaded.clear()
        block.spliced_into = self.blocks[-1]

    def inside(self, block: Block, **state: object) -> AbstractContextManager[None]:
        return self.changed(blocks=[*self.blocks, block], **state)

    @contextmanager
    def changed(self, **state: object) -> Iterator[None]:
        """Gives attributes other values for a while."""
        saved = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(saved)

    def location(self, position: Position) -> str:
        text = f"{quote(position.file)}:{position.line}:{position.column + 1}"
        if position.caller is not None:
            text = f"callsite({text} at {self.location(position.caller)})"
        return self._locations.setdefault(text, f"#loc{len(self._locations)}")

    def location_table(self) -> str:
        return "".join(f"{alias} = loc({text})\n" for text, alias in self._locations.items())

    @contextmanager
    def activated(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Builder] = ContextVar("gpuc.language builder")


def current() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise Mistake("gpuc.language works only inside a function with @gpuc.kernel") from None


def quote(text: str) -> str:
    """An MLIR string literal."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in text.encode(errors="surrogateescape")
    )
    return f'"{"".join(escaped)}"'


def commas(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def types_of(operands: Sequence[Operand]) -> str:
    return ", ".join(operand.type for operand in operands)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Mistake(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
