"""Executes Python statements. Control flow on run-time values becomes that of the kernel."""

from __future__ import annotations

import ast
import itertools
import typing
import warnings
from abc import ABC
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from gpuc.language import _builtins, _control, _definitions, _directives, _indexing, _values
from gpuc.language._builder import Mistake, current
from gpuc.language._control import GOING, RESULT, RETURNING, SKIPPING, STOPPING
from gpuc.language._directives import Grid, Range, Steps
from gpuc.language._expressions import Expressions
from gpuc.language._tile import Tile

_MAX_UNROLLED = 4096
NO_JUMP: dict[str, object] = {SKIPPING: False, STOPPING: False, RETURNING: False}


class _Breaks(Exception):
    """The body of a counted loop may leave it early."""


class _Returns(Exception):
    """The body of a run-time loop may end the function. Holds the result."""


class Statements(Expressions, ABC):
    body: Sequence[ast.stmt] = ()

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for place, statement in enumerate(statements):
            if self.variables[SKIPPING] is not False:
                with self.at(statement):
                    self._unless_skipping(lambda: self.run(statements[place:]))  # noqa: B023
                return
            with self.at(statement):
                self._run(statement)

    def _unless_skipping(self, run: Callable[[], None]) -> None:
        def proceed() -> None:
            self.variables |= NO_JUMP
            run()

        skipping = _builtins.truth(self.variables[SKIPPING])
        if isinstance(skipping, Tile):
            _control.branch(self, skipping, lambda: self._jump(SKIPPING), proceed)
        elif not skipping:
            proceed()

    def _jump(self, *flags: str) -> None:
        self.variables |= dict.fromkeys(flags, True)

    def _run(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, optional):
                if optional is not None:
                    self.assign(target, self.evaluate(optional))
            case ast.AugAssign(target, op, value):
                self._update(target, op, value)
            case ast.If(test, body, otherwise):
                condition = self.test(test)
                if isinstance(condition, Tile):
                    sides = (lambda: self.run(body), lambda: self.run(otherwise))
                    _control.branch(self, condition, *sides)
                else:
                    self.run(body if condition else otherwise)
            case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
                raise Mistake("a loop in a kernel cannot have an `else`")
            case ast.For():
                self._for(node)
            case ast.While():
                self._while(node)
            case ast.Continue():
                self._jump(SKIPPING)
            case ast.Break():
                self._jump(SKIPPING, STOPPING)
            case ast.Return(optional):
                result = optional and self.evaluate(optional)
                self.variables[RESULT] = result
                self._jump(SKIPPING, STOPPING, RETURNING)
            case ast.With(items, body):
                with ExitStack() as stack:
                    for item in items:
                        entered = stack.enter_context(self.evaluate(item.context_expr))
                        if item.optional_vars is not None:
                            self.assign(item.optional_vars, entered)
                    self.run(body)
            case ast.Assert(test, message):
                self._assert(test, message)
            case ast.Raise(ast.expr() as exception):
                if current().in_branch:
                    raise Mistake("`raise` happens at compile time; at run time, use `assert`")
                raise self.evaluate(exception)
            case ast.FunctionDef(name, decorator_list=decorators):
                function = self.define(node)
                for decorator in reversed(decorators):
                    function = self.evaluate(decorator)(function)
                self.variables[name] = function
            case ast.Pass():
                pass
            case _:
                word = current().position.text.encode()[node.col_offset :].decode().split()[0]
                raise Mistake(f"a kernel cannot have this `{word.rstrip(':')}` statement")

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(targets) | ast.List(targets):
                self._unpack(targets, list(value))
            case ast.Subscript(owner, index):
                self._assign_part(owner, self.evaluate(owner), self.evaluate(index), value)
            case _:
                raise Mistake("a kernel cannot assign to an attribute; make a new object")

    def _assign_part(self, node: ast.expr, owner: Any, index: Any, value: Any) -> None:
        if isinstance(owner, Tile) and isinstance(node, ast.Name) and node.id in self.variables:
            self.variables[node.id] = _indexing.insert(owner, index, value)
            self._check_is_read(node)
        else:
            owner[index] = value

    def _check_is_read(self, variable: ast.Name) -> None:
        """In NumPy, the update would reach the array or the caller's variable."""
        if not _definitions.is_read_after(variable.id, variable, self.body):
            message = (
                f"this changes only the variable '{variable.id}', which is not read again; "
                "a tile is a copy, so store it or return it"
            )
            warnings.warn_explicit(message, UserWarning, self.source.file, variable.lineno)

    def _unpack(self, targets: Sequence[ast.expr], values: list[object]) -> None:
        for place, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(values) >= len(targets) - 1:
                end = place + len(values) - len(targets) + 1
                values = [*values[:place], values[place:end], *values[end:]]
        if len(values) != len(targets):
            raise Mistake(f"cannot unpack {len(values)} values into {len(targets)} variables")
        for target, value in zip(targets, values, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value)

    def _update(self, target: ast.expr, op: ast.operator, value: ast.expr) -> None:
        if isinstance(target, ast.Subscript):
            owner, index = self.evaluate(target.value), self.evaluate(target.slice)
            result = self.combine(owner[index], op, self.term(value, op), in_place=True)
            self._assign_part(target.value, owner, index, result)
        else:
            old = self.evaluate(target)
            self.assign(target, self.combine(old, op, self.term(value, op), in_place=True))
            if isinstance(old, Tile) and old.shape and isinstance(target, ast.Name):
                self._check_is_read(target)

    def _assert(self, test: ast.expr, message: ast.expr | None) -> None:
        condition = self.test(test) if isinstance(test, ast.BoolOp) else self.evaluate(test)
        if not isinstance(condition, Tile) and condition:
            return
        text = str(self.evaluate(message)) if message else f"assertion failed: {ast.unparse(test)}"
        if isinstance(condition, Tile):
            _builtins.check(condition, text)
        elif isinstance(test, ast.Constant) and current().in_branch:
            _builtins.check(_values.as_tile(False), text)
        else:
            raise Mistake(text)

    def _changed_by(self, loop: ast.For | ast.While) -> list[str]:
        parts = _definitions.subscripted([loop])
        tiles = [name for name in parts if isinstance(self.variables.get(name), Tile)]
        return list(dict.fromkeys(_definitions.assigned([loop]) + tiles))

    def _for(self, node: ast.For) -> None:
        def body(item: object) -> None:
            self.assign(node.target, item)
            self.run(node.body)

        def point(item: object) -> None:
            body(item)
            if self.variables[STOPPING] is not False:
                raise Mistake("an iteration of a grid cannot `break` or `return`; use `continue`")

        items = self.evaluate(node.iter)
        if isinstance(items, Grid):
            _control.launch(self, self._changed_by(node), items, point)
        elif isinstance(items, range | Range):
            self._count(self._changed_by(node), _directives.as_range(items).steps(), body)
        else:
            self._unroll(items, body)

    def _unroll(self, items: Iterable[object], body: Callable[[object], None]) -> None:
        for trip, item in enumerate(items):
            _check_unrolled(trip)
            self._unless_skipping(lambda: body(item))  # noqa: B023
            self.variables[SKIPPING] = self.variables[STOPPING]
            if self.variables[STOPPING] is True:
                break
        self._leave_loop()

    def _leave_loop(self) -> None:
        self.variables[SKIPPING] = self.variables[STOPPING] = self.variables[RETURNING]

    def _count(self, names: list[str], steps: Steps, body: Callable[[Tile], None]) -> None:
        def whole_trip(index: Tile) -> None:
            body(index)
            if self.variables[STOPPING] is not False:
                raise _Breaks

        before, counter = self.variables, f"$counter{len(current().blocks)}"
        try:
            _control.counted_loop(self, names, steps, whole_trip)
        except _Breaks:
            self.variables = before | {counter: steps.low}
        else:
            return

        def trip() -> None:
            count = typing.cast("Tile", self.variables[counter])
            body(steps.index_at(count))
            self.variables[counter] = count + steps.step

        def test() -> Tile:
            return steps.high > typing.cast("Tile", self.variables[counter])

        self._repeat([counter, *names], test(), trip, test)

    def _while(self, node: ast.While) -> None:
        """Trips are unrolled as long as it is known at compile time that they run."""
        going = self.test(node.test)
        for trip in itertools.count():
            if going is not True:
                break
            _check_unrolled(trip)
            self.run(node.body)
            going = self._goes_on(lambda: self.test(node.test))
        if isinstance(going, Tile):
            names = self._changed_by(node)
            self._repeat(names, going, lambda: self.run(node.body), lambda: self.test(node.test))
            if _definitions.is_endless(node) and self.variables[RETURNING] is not False:
                self._jump(SKIPPING, STOPPING, RETURNING)

    def _goes_on(self, test: Callable[[], object]) -> bool | Tile:
        """After a trip, whether there is another."""
        stopping = _builtins.truth(self.variables[STOPPING])
        self._leave_loop()
        return _builtins.truth(self.choose(stopping, lambda: False, test))

    def _repeat(
        self, names: list[str], going: Tile, body: Callable[[], None], test: Callable[[], object]
    ) -> None:
        def trip() -> None:
            self.variables |= NO_JUMP
            body()
            if self.variables[RETURNING] is not False and RETURNING not in names:
                raise _Returns(self.variables[RESULT])
            going = self._goes_on(test)
            self.variables[GOING] = going

        before = self.variables = self.variables | {GOING: going}
        try:
            _control.while_loop(self, names, trip)
        except _Returns as returns:
            (result,) = returns.args
            self.variables = {RESULT: _control.placeholder(result)} | before
            # A number that is not carried can still take the type of another result.
            varies = _control.may_differ(self.variables[RESULT], result)
            names = [*names, RETURNING, *[RESULT] * varies]
            _control.while_loop(self, names, trip)
        self._leave_loop()


def _check_unrolled(trip: int) -> None:
    if trip >= _MAX_UNROLLED:
        raise Mistake(f"this loop runs at compile time, and has not ended after {trip} trips")
