"""Evaluates Python expressions. Those on run-time values add ops to the kernel."""

from __future__ import annotations

import ast
import builtins
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from gpuc.language import _builtins, _control, _definitions, _products
from gpuc.language._builder import Mistake, Position, current
from gpuc.language._control import SKIPPING, Scope, Undefined, Variables
from gpuc.language._definitions import Source
from gpuc.language._tile import Tile

_BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_UNARY: dict[type, Callable[[Any], object]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    # A condition that happens to be known at compile time must invert like any other.
    ast.Invert: lambda x: not x if isinstance(x, bool) else ~x,
    ast.Not: _builtins.negation,
}
_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: _builtins.equal,
    ast.NotEq: _builtins.unequal,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: _builtins.contains,
    ast.NotIn: lambda a, b: _builtins.negation(_builtins.contains(a, b)),
}
_CHOSEN = "$chosen"


class _Product:
    """`a @ b` as a term of a sum, which may supply its accumulator."""

    def __init__(self, a: Tile, b: Tile, position: Position) -> None:
        self.a, self.b, self.position = a, b, position

    def plus(self, addend: Any) -> Tile:
        builder = current()
        outer, builder.position = builder.position, self.position
        total = _products.accumulate(self.a, self.b, addend)
        product = self.a @ self.b if total is None else total
        builder.position = outer
        return product if total is not None or addend is None else product + addend


class Expressions(Scope, ABC):
    """One call of a function."""

    def __init__(
        self,
        variables: Variables,
        parent: Scope | None,
        source: Source,
        module: dict[str, object],
        caller: Position | None,
    ) -> None:
        super().__init__(variables, parent)
        self.source, self.module, self.caller = source, module, caller

    @abstractmethod
    def call(self, function: object, /, *args: object, **keywords: object) -> object: ...

    @abstractmethod
    def define(self, node: _definitions.Node) -> object: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: object) -> None: ...

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """After an exception the position stays, which is how errors get theirs."""
        builder = current()
        outer = builder.position
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        text = self.source.lines[node.lineno - 1]
        builder.position = Position(
            self.source.file, node.lineno, node.col_offset, end, text, self.caller
        )
        yield
        builder.position = outer

    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> object:
        evaluate = self.evaluate
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._look_up(name)
            case ast.Attribute(owner, name):
                whole = evaluate(owner)
                current().outside.note_part(whole, name)
                return getattr(whole, name)
            case ast.Subscript(owner, index):
                whole, item = evaluate(owner), evaluate(index)
                current().outside.note_part(whole, item)
                return whole[item]
            case ast.Slice(start, stop, step):
                return slice(*(part and evaluate(part) for part in (start, stop, step)))
            case ast.Tuple(items):
                return tuple(self._spread(items))
            case ast.List(items):
                return self._spread(items)
            case ast.Set(items):
                return set(self._spread(items))
            case ast.Dict(keys, values):
                entries: dict[object, object] = {}
                for key, value in zip(keys, values, strict=True):
                    entries.update({evaluate(key): evaluate(value)} if key else evaluate(value))
                return entries
            case ast.UnaryOp(op, operand):
                return _UNARY[type(op)](evaluate(operand))
            case ast.BinOp(left, op, right):
                return self.combine(self.term(left, op), op, self.term(right, op))
            case ast.BoolOp(op, operands):
                return self._short_circuit(isinstance(op, ast.And), operands)
            case ast.Compare(left, ops, rights):
                return self._compare(evaluate(left), ops, rights)
            case ast.IfExp(test, body, otherwise):
                return self.choose(
                    self.test(test), lambda: evaluate(body), lambda: evaluate(otherwise)
                )
            case ast.NamedExpr(target, value):
                if SKIPPING not in self.variables:
                    raise Mistake("a kernel cannot have `:=` in a comprehension")
                self.assign(target, result := evaluate(value))
                return result
            case ast.Call(function, args, keywords):
                return self.call(evaluate(function), *self._spread(args), **self._named(keywords))
            case ast.Lambda():
                return self.define(node)
            case ast.ListComp(item, loops):
                return [scope.evaluate(item) for scope in self._comprehend(loops)]
            case ast.SetComp(item, loops):
                return {scope.evaluate(item) for scope in self._comprehend(loops)}
            case ast.DictComp(key, value, loops):
                return {s.evaluate(key): s.evaluate(value) for s in self._comprehend(loops)}
            case ast.GeneratorExp(item, loops):
                return (scope.evaluate(item) for scope in self._comprehend(loops))
            case ast.JoinedStr(parts):
                return self._format(parts)
        raise Mistake("a kernel cannot have this kind of expression")

    def _look_up(self, name: str) -> object:
        scope: Scope | None = self
        while scope is not None and name not in scope.variables and name not in scope.own:
            scope = scope.parent
        if scope is None:
            if name in self.module:
                current().outside.note_variable(self.module, name, self.module[name])
                return self.module[name]
            if name in vars(builtins):
                return vars(builtins)[name]
            raise Mistake(f"name '{name}' is not defined")
        value = scope.variables.get(name, Undefined("is read before it is assigned"))
        if isinstance(value, Undefined):
            raise Mistake(f"'{name}' {value.reason}")
        if any(value is iterator for iterator in current().iterators):
            raise Mistake(
                f"'{name}' is an iterator from outside this run-time loop or branch, "
                "which would be advanced only once; make it a tuple"
            )
        return value

    def test(self, node: ast.expr) -> bool | Tile:
        """The truth of an expression. Its `and`s and `or`s may then mix types."""
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                result = self._short_circuit(isinstance(node.op, ast.And), node.values, True)
                return _builtins.truth(result)
            return _builtins.truth(self._evaluate(node))

    def term(self, node: ast.expr, op: ast.operator) -> object:
        """An operand of `op`."""
        match op, node:
            case ast.Add(), ast.BinOp(left, ast.MatMult(), right):
                with self.at(node):
                    a, b = self.evaluate(left), self.evaluate(right)
                    if isinstance(a, Tile) and isinstance(b, Tile):
                        return _Product(a, b, current().position)
                    return a @ b
        return self.evaluate(node)

    def combine(self, a: object, op: ast.operator, b: object, in_place: bool = False) -> object:
        if isinstance(b, _Product):
            return b.plus(a.plus(None) if isinstance(a, _Product) else a)
        if isinstance(a, _Product):
            return a.plus(b)
        return getattr(operator, f"__{'i' * in_place}{_BINARY[type(op)]}__")(a, b)

    def _spread(self, items: Sequence[ast.expr]) -> list[object]:
        values: list[object] = []
        for item in items:
            if isinstance(item, ast.Starred):
                values += self.evaluate(item.value)
            else:
                values.append(self.evaluate(item))
        return values

    def _named(self, keywords: Sequence[ast.keyword]) -> dict[str, object]:
        named: dict[str, object] = {}
        for keyword in keywords:
            value = self.evaluate(keyword.value)
            more = {keyword.arg: value} if keyword.arg else value
            if repeated := named.keys() & more.keys():
                raise Mistake(f"the argument '{min(repeated)}' is given twice")
            named.update(more)
        return named

    def choose(
        self, condition: bool | Tile, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> object:
        if not isinstance(condition, Tile):
            return then() if condition else otherwise()

        def keep(value: object) -> None:
            self.variables[_CHOSEN] = value

        _control.branch(self, condition, lambda: keep(then()), lambda: keep(otherwise()))
        chosen = self.variables.pop(_CHOSEN)
        if isinstance(chosen, Undefined):
            raise Mistake(f"this {chosen.reason}")
        return chosen

    def _short_circuit(
        self, is_and: bool, operands: Sequence[ast.expr], as_test: bool = False
    ) -> object:
        first = self.test(operands[0]) if as_test else self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        condition = _builtins.truth(first)
        # Where it decides, a run-time bool is known.
        decided = not is_and if first is condition else first
        sides = (lambda: self._short_circuit(is_and, operands[1:], as_test), lambda: decided)
        return self.choose(condition, *(sides if is_and else sides[::-1]))

    def _compare(self, left: object, ops: Sequence[ast.cmpop], rights: Sequence[ast.expr]) -> Any:
        right = self.evaluate(rights[0])
        first = _COMPARISONS[type(ops[0])](left, right)
        if len(ops) == 1:
            return first
        rest = functools.partial(self._compare, right, ops[1:], rights[1:])
        if isinstance(first, Tile):
            return first & rest() if first.shape else self.choose(first, rest, lambda: False)
        return first and rest()

    def _comprehend(self, loops: Sequence[ast.comprehension]) -> Iterator[Self]:
        """A scope for each item."""
        if not loops:
            yield self
            return
        for item in self.evaluate(loops[0].iter):
            scope = type(self)({}, self, self.source, self.module, self.caller)
            scope.assign(loops[0].target, item)
            if all(scope.evaluate(test) for test in loops[0].ifs):
                yield from scope._comprehend(loops[1:])

    def _format(self, nodes: Sequence[ast.expr]) -> str:
        parts: list[str | Tile] = []
        for node in nodes:
            if not isinstance(node, ast.FormattedValue):
                parts.append(self.evaluate(node))
                continue
            value = self.evaluate(node.value)
            spec = self.evaluate(node.format_spec) if node.format_spec else ""
            if isinstance(value, Tile):
                if spec:
                    raise Mistake("a run-time value is printed without a format")
                parts.append(value)
            else:
                conversion = "" if node.conversion < 0 else f"!{chr(node.conversion)}"
                parts.append(f"{{0{conversion}:{{1}}}}".format(value, spec))
        text = _builtins.Text(parts)
        return text if any(isinstance(part, Tile) for part in parts) else "".join(map(str, parts))
