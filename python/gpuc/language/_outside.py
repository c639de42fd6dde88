"""What a translation read from outside its function, so that a call can tell if that changed."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple, cast

_MISSING = object()


class Read(NamedTuple):
    """An item of a `dict`, or else an attribute. bindings/Dispatcher.cpp has `holds` too."""

    owner: object
    name: str
    value: object

    def holds(self) -> bool:
        if type(self.owner) is dict:
            return self.owner.get(self.name, _MISSING) is self.value
        return getattr(self.owner, self.name, _MISSING) is self.value


class Outside:
    """Follows global and captured variables, and attributes and string keys from there."""

    def __init__(self, roots: Iterable[object] = ()) -> None:
        self._reads: dict[tuple[int, str], Read] = {}
        self._known = {id(root): root for root in roots}
        self._called: set[FunctionType] = set()

    def reads(self) -> tuple[Read, ...]:
        """What the translation itself changed is left out: no later call would find it so."""
        return tuple(read for read in self._reads.values() if read.holds())

    def note_variable(self, owner: object, name: str, value: object) -> None:
        self._known[id(value)] = value
        # Each read costs every launch a little, and the name of a module is rarely rebound.
        if not isinstance(value, ModuleType):
            self._reads.setdefault((id(owner), name), Read(owner, name, value))

    def note_part(self, owner: object, name: object) -> None:
        """Only stored values count: a property or a method is a new object each time."""
        if id(owner) not in self._known or type(name) is not str:
            return
        if type(owner) is dict:
            value = owner.get(name, _MISSING)
        elif isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] == "gpuc":
            return
        else:
            value = inspect.getattr_static(owner, name, _MISSING)
            if inspect.ismemberdescriptor(value):
                value = getattr(owner, name, _MISSING)
            elif hasattr(type(value), "__get__") and not isinstance(owner, ModuleType):
                return
        if value is not _MISSING:
            self.note_variable(owner, name, value)

    def note_closure(self, function: FunctionType) -> dict[str, object]:
        """Returns the captured variables that have values."""
        captured = {}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            try:
                captured[name] = cell.cell_contents
            except ValueError:
                continue
            self.note_variable(cell, "cell_contents", captured[name])
        return captured

    def note_call(self, function: FunctionType, arguments: Iterable[object] = ()) -> None:
        """A function that Python runs may read any name that its code mentions."""
        self._called.add(function)
        names, module = dict.fromkeys(_names(function.__code__)), function.__globals__
        values = [*arguments, *self.note_closure(function).values()]
        for name in names:
            if name in module:
                self.note_variable(module, name, module[name])
                values.append(module[name])
        for value in values:
            is_near = isinstance(value, FunctionType) and value.__globals__ is module
            if is_near and value not in self._called:
                self.note_call(cast("FunctionType", value))
            for name in names:
                self.note_part(value, name)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):
            yield constant
