"""Calls. A function that receives run-time values is translated in place; others just run."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, TypeGuard

import gpuc
from gpuc.language import _builtins, _definitions, _trees
from gpuc.language._builder import Mistake, Position, current
from gpuc.language._control import RESULT, Scope, Undefined
from gpuc.language._definitions import Node, Source
from gpuc.language._directives import Grid, Range
from gpuc.language._memory import Array, Place
from gpuc.language._outside import Outside
from gpuc.language._statements import NO_JUMP, Statements
from gpuc.language._tile import Tile

_Parameter = inspect.Parameter


class Function:
    """A Python function whose calls are translated."""

    def __init__(
        self,
        node: Node,
        signature: inspect.Signature,
        source: Source,
        module: dict[str, object],
        parent: Scope,
    ) -> None:
        self.node, self.signature = node, signature
        self.source, self.module, self.parent = source, module, parent
        self.__name__ = getattr(node, "name", "<lambda>")

    def __repr__(self) -> str:
        return f"the function {self.__name__}"

    def __call__(self, /, *args: object, **keywords: object) -> object:
        try:
            bound = self.signature.bind(*args, **keywords)
        except TypeError as error:
            raise Mistake(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return self.run(bound.arguments, current().position)

    def run(self, arguments: dict[str, object], caller: Position | None) -> object:
        frame = _Frame(arguments | NO_JUMP, self.parent, self.source, self.module, caller)
        if isinstance(self.node, ast.Lambda):
            return frame.evaluate(self.node.body)
        frame.body, frame.own = self.node.body, _definitions.assigned(self.node.body)
        frame.run([*self.node.body, ast.copy_location(ast.Return(), self.node)])
        result = frame.variables[RESULT]
        if isinstance(result, Undefined):
            raise Mistake(f"the result of {self.__name__} {result.reason}")
        return result


class _Frame(Statements):
    def call(self, function: object, /, *args: object, **keywords: object) -> object:
        return call(function, *args, **keywords)

    def define(self, node: Node) -> Function:
        given = node.args
        defaults: list[ast.expr | None] = [*given.defaults]
        defaults[:0] = [None] * (len(given.posonlyargs) + len(given.args) - len(defaults))
        defaults += [None] * bool(given.vararg) + given.kw_defaults + [None] * bool(given.kwarg)
        groups: list[tuple[list[ast.arg], Any]] = [
            (given.posonlyargs, _Parameter.POSITIONAL_ONLY),
            (given.args, _Parameter.POSITIONAL_OR_KEYWORD),
            ([given.vararg] if given.vararg else [], _Parameter.VAR_POSITIONAL),
            (given.kwonlyargs, _Parameter.KEYWORD_ONLY),
            ([given.kwarg] if given.kwarg else [], _Parameter.VAR_KEYWORD),
        ]
        kinds = [(arg.arg, kind) for args, kind in groups for arg in args]
        parameters = [
            _Parameter(name, kind, default=self.evaluate(default) if default else _Parameter.empty)
            for (name, kind), default in zip(kinds, defaults, strict=True)
        ]
        return Function(node, inspect.Signature(parameters), self.source, self.module, self)


def translatable(function: FunctionType, source: Source, outside: Outside) -> Function | None:
    """None if the source does not have the function."""
    code = function.__code__
    node = _definitions.find(code, source)
    if node is None:
        return None
    captured = Scope(outside.note_closure(function), None)
    captured.own = code.co_freevars
    signature = inspect.signature(function, follow_wrapped=False)
    return Function(node, signature, source, function.__globals__, captured)


def call(function: Any, /, *args: object, **keywords: object) -> object:
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *args, **(function.keywords | keywords))
    if isinstance(function, MethodType):
        return call(function.__func__, function.__self__, *args, **keywords)
    if isinstance(function, gpuc.Kernel):
        function = inspect.unwrap(function)
    callee: Callable[..., object] = _builtins.REPLACEMENTS.get(id(function), function)
    if _is_users(function) and any(map(_is_run_time, _trees.leaves((args, keywords)))):
        sources, code = current().sources, function.__code__
        source = sources.get(code) or _definitions.read_as_imported(function)
        if source is None:
            raise Mistake(f"{code.co_filename} has changed since {code.co_name} was imported")
        sources[code] = source
        # Without its source, a function that has no run-time control flow still works.
        callee = translatable(function, source, current().outside) or function
    if callee is function and _is_users(function):
        current().outside.note_call(function, (*args, *keywords.values()))
    elif isinstance(function, BuiltinMethodType) and function.__name__ == "get" and args:
        current().outside.note_part(function.__self__, args[0])
    return callee(*args, **keywords)


def _is_users(function: object) -> TypeGuard[FunctionType]:
    if not isinstance(function, FunctionType) or inspect.isgeneratorfunction(function):
        return False
    module = str(function.__globals__.get("__name__"))
    return not _trees.is_builtin(module) and module.partition(".")[0] not in sys.stdlib_module_names


def _is_run_time(x: object) -> bool:
    return isinstance(x, Tile | Array | Place | Range | Grid | Function)
