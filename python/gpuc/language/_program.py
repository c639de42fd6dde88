"""Turns a kernel's Python function into MLIR text, for the types of some arguments."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, NoneType, UnionType
from typing import NamedTuple

from gpuc._errors import CompileError, LaunchError
from gpuc.language import _builtins, _calls, _definitions, _types, _values
from gpuc.language._builder import Builder, Mistake, Position, commas, current, quote
from gpuc.language._directives import Specialize
from gpuc.language._memory import Array, spell_memref
from gpuc.language._outside import Outside, Read
from gpuc.language._tile import Tile
from gpuc.language._types import DType

_MAX_EXTENT = 2**56 - 1
_MAX_NOTES = 8


class ArraySpec(NamedTuple):
    """An array argument. The text depends on an extent only where it has it in a type."""

    # As NumPy names it.
    dtype: str
    shape: tuple[int, ...]
    # The dimension whose stride is 1.
    unit: int | None
    contiguous: bool
    # Whether the address and the other strides are multiples of 16 bytes.
    aligned: bool


# A scalar is `bool`, `int` or `float`.
Argument = ArraySpec | type | None


class Translation(NamedTuple):
    text: str
    # It stands for the function for as long as these hold.
    reads: tuple[Read, ...]


class Program:
    """A kernel's function. Its keyword-only parameters are known at compile time."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise TypeError(f"a kernel must be a function defined by `def`, not {function!r}")
        self._function = function
        # Read now, since the file may be edited before the first call.
        self._source = _definitions.read(function)
        self._parameters = inspect.signature(function, follow_wrapped=False).parameters
        self.name = function.__name__
        self.arguments: list[str] = []
        self.constants: dict[str, object] = {}
        for name, parameter in self._parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                self.constants[name] = parameter.default
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"the kernel {self.name} must name its parameters, not {parameter}")
            else:
                self.arguments.append(name)

    def translate(
        self, signature: Sequence[Argument], constants: Mapping[str, object], target: str
    ) -> Translation:
        """One public function, whose arguments are those that are not None."""
        values = self.constants | dict(constants)
        for name, value in values.items():
            if name not in self.constants:
                raise LaunchError(f"{self.name}: there is no compile-time parameter '{name}'")
            if value is inspect.Parameter.empty:
                raise LaunchError(f"{self.name}: the compile-time parameter '{name}' is missing")
        types = [self._type_of(*pair) for pair in zip(self.arguments, signature, strict=True)]
        static: set[tuple[int, int]] = set()
        while True:
            try:
                outside = Outside(values.values())
                text = self._translate(types, values, static, target, outside)
                return Translation(text, outside.reads())
            except Specialize as request:
                static.update(request.args)

    def _type_of(self, name: str, argument: Argument) -> ArraySpec | DType | None:
        wanted = self._annotation(name)
        if argument is None:
            return None
        if isinstance(argument, ArraySpec):
            if isinstance(wanted, DType):
                raise LaunchError(f"{self.name}: argument '{name}' must be a number, not an array")
            return argument
        if wanted is Array:
            raise LaunchError(f"{self.name}: argument '{name}' must be an array, not a number")
        return wanted if isinstance(wanted, DType) else _types.DEFAULTS[argument]

    def _annotation(self, name: str) -> object:
        """`Array`, the type of a scalar, or None if the annotation says neither."""
        hint = self._parameters[name].annotation
        if isinstance(hint, str):
            try:
                hint = eval(hint, self._function.__globals__)
            except Exception:  # It may be meant only for a type checker.
                return None
        if typing.get_origin(hint) in (typing.Union, UnionType):
            options = [option for option in typing.get_args(hint) if option is not NoneType]
            hint = options[0] if len(options) == 1 else None
        if typing.get_origin(hint) is typing.Annotated:
            base, *notes = typing.get_args(hint)
            hint = next((note for note in notes if isinstance(note, DType)), base)
        if isinstance(hint, DType) or hint is Array:
            return hint
        return _types.DEFAULTS.get(hint) if isinstance(hint, type) else None

    def _translate(
        self,
        types: list[ArraySpec | DType | None],
        constants: dict[str, object],
        static: set[tuple[int, int]],
        target: str,
        outside: Outside,
    ) -> str:
        file, line = self._source.file, self._function.__code__.co_firstlineno
        function = _calls.translatable(self._function, self._source, outside)
        if function is None:
            raise CompileError(
                f"{file}:{line}:1: error: the source of {self.name} cannot be read; "
                "define a kernel in a file or a notebook"
            )
        line, column = function.node.lineno, function.node.col_offset
        start = Position(file, line, column, None, self._source.lines[line - 1], None)
        builder = Builder(start, target, _calls.call, outside)
        try:
            with builder.activated():
                names = [f"%arg{place}" for place in range(len(types))]
                passed = [_argument(names[n], n, each, static) for n, each in enumerate(types)]
                arguments = dict(zip(self.arguments, passed, strict=True))
                values = dict(
                    zip(self.arguments, map(_narrow, arguments.items(), types), strict=True)
                )
                if function.run(values | constants, None) is not None:
                    raise Mistake("a kernel returns nothing; store its results in an array")
                builder.add("return")
        except Specialize:
            raise
        except Exception as error:
            cause = None if isinstance(error, Mistake | RecursionError) else error
            raise CompileError(_describe(error, builder.position)) from cause

        location, declarations = builder.location(start), []
        for place, (name, value) in enumerate(arguments.items()):
            if value is not None:
                attributes = [f"tile.name = {quote(name)}"]
                if getattr(types[place], "aligned", False):
                    attributes.append("tile.align = 16")
                if place in builder.may_alias:
                    attributes.append("tile.may_alias")
                spelled = value._type if isinstance(value, Array) else value.dtype._mlir
                declarations.append(
                    f"\n    {names[place]}: {spelled} {{{commas(attributes)}}} loc({location})"
                )
        head = f"func.func @{quote(self.name)}({','.join(declarations)})"
        return f"{head} {builder.blocks[0].text()} loc({location})\n{builder.location_table()}"


def _passed_as(dtype: DType) -> DType:
    """MLIR's integers have no sign, so a launch would take -1 for a uint32."""
    return _types.index if _types.is_integer(dtype) and dtype is not _types.uint64 else dtype


def _narrow(argument: tuple[str, object], spec: ArraySpec | DType | None) -> object:
    """An argument in the type that its annotation asks for."""
    name, value = argument
    if not isinstance(value, Tile) or not isinstance(spec, DType):
        return value
    if spec.bits < value.dtype.bits:
        fits = (value >= spec.min) & (value <= spec.max)
        _builtins.check(fits, f"argument '{name}' does not fit in {spec}")
    return value.astype(spec)


def _argument(
    name: str, place: int, spec: ArraySpec | DType | None, static: set[tuple[int, int]]
) -> Array | Tile | None:
    if not isinstance(spec, ArraySpec):
        return None if spec is None else _values.result(name, _passed_as(spec))
    dtype, rank = _types.as_dtype(spec.dtype), len(spec.shape)
    known = [spec.shape[axis] if (place, axis) in static else None for axis in range(rank)]
    strides = None if spec.contiguous else [1 if a == spec.unit else None for a in range(rank)]
    memref = spell_memref(dtype, known, strides)

    def extent(axis: int) -> Tile:
        number = _values.operand(_types.index(axis))
        tile = _values.result(current().value(f"memref.dim {name}, {number}", memref), _types.index)
        tile._bound, tile._extent = _MAX_EXTENT, (place, axis)
        return tile

    shape = [extent(axis) if size is None else size for axis, size in enumerate(known)]
    return Array(name, dtype, shape, strides, argument=place)


def _describe(error: Exception, position: Position) -> str:
    message = str(error) if isinstance(error, Mistake) else f"{type(error).__name__}: {error}"
    if isinstance(error, RecursionError):
        message = "calls or blocks nest too deeply; a recursion must end at compile time"
    lines = [position.describe("error", message)]
    while position.caller is not None and len(lines) <= _MAX_NOTES:
        position = position.caller
        lines.append(position.describe("note", "called from"))
    return "\n".join(lines)
