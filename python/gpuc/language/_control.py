"""Branches and loops that run in the kernel, and the variables that flow through them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gpuc.language import _arithmetic, _conversions, _trees, _types, _values
from gpuc.language._builder import Block, Mistake, Operand, commas, current, types_of
from gpuc.language._directives import Grid, Steps
from gpuc.language._memory import Array
from gpuc.language._tile import Tile

Variables = dict[str, object]

# `continue`, `break` and `return` set hidden variables, which may become run-time values: whether
# statements are being skipped, the innermost loop is ending, and the function is.
SKIPPING, STOPPING, RETURNING, RESULT = "$skipping", "$stopping", "$returning", "$result"
# The condition of a `while` loop.
GOING = "$going"
# A Python number takes its type from the loop's body, which is then translated again.
_MAX_RETYPINGS = 4


class Undefined:
    """Stands for a variable that must not be read. The reason continues its name."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Scope:
    """The variables of a function, and the scope in which it was defined."""

    def __init__(self, variables: Variables, parent: Scope | None) -> None:
        self.variables = variables
        self.parent = parent
        # The names that the function assigns somewhere, which hide those of outer scopes.
        self.own: Sequence[str] = ()


class _Kind(NamedTuple):
    """The type of an SSA value that stands for a tile."""

    dtype: _types.DType
    shape: tuple[int, ...]
    held: tuple[int, ...]

    def spell(self) -> str:
        return _values.spell_type(*self)

    def operand(self, x: object) -> Operand:
        assert _values.is_value(x)
        tile = _values.broadcast(_conversions.convert(x, self.dtype), self.shape)
        return _values.operand(tile, self.held)


def _is_same(a: object, b: object) -> bool:
    is_plain = type(a) is type(b) and isinstance(a, int | float | str)
    return a is b or (is_plain and repr(a) == repr(b))


def _join(a: object, b: object) -> _Kind | None:
    """The type of a variable that may be either, if there is one."""
    if not (_values.is_value(a) and _values.is_value(b)):
        return None
    tiles = [x for x in (a, b) if isinstance(x, Tile)]
    if len({x.shape for x in tiles}) > 1:
        return None
    are_counts = all(not x.shape and _types.is_integer(x.dtype) for x in tiles)
    if len({x.dtype for x in tiles}) > 1 and not are_counts:
        return None
    try:
        dtype = _values.common_dtype(a, b)
    except Mistake:
        return None
    held = sorted({axis for x in tiles for axis in x._held})
    return _Kind(dtype, tiles[0].shape if tiles else (), tuple(held))


def _join_all(a: object, b: object, always: bool) -> list[_Kind | None] | None:
    """For each leaf, its type, or None if it needs no SSA value. None if they cannot be joined."""
    if not _trees.are_alike(a, b):
        return None
    kinds = []
    for left, right in zip(_trees.leaves(a), _trees.leaves(b), strict=True):
        is_same = _is_same(left, right)
        kinds.append(_join(left, right) if always or not is_same else None)
        if kinds[-1] is None and not is_same:
            return None
    return kinds


def may_differ(a: object, b: object) -> bool:
    kinds = _join_all(a, b, always=False)
    return kinds is None or any(kinds)


def _filled(tree: object, kinds: list[_Kind | None], tiles: Iterator[Tile]) -> object:
    leaves = zip(_trees.leaves(tree), kinds, strict=True)
    return _trees.rebuild(
        tree, iter([leaf if kind is None else next(tiles) for leaf, kind in leaves])
    )


def placeholder(tree: object) -> object:
    """A value of the same type, for a path on which it is never read."""
    leaves = [
        _values.constant(1, x.dtype, x.shape) if isinstance(x, Tile) else x
        for x in _trees.leaves(tree)
    ]
    return _trees.rebuild(tree, iter(leaves))


def _contents(node: object) -> dict[object, object] | None:
    return dict.fromkeys(node) if isinstance(node, set) else _trees.children(node)


@contextmanager
def _unchanging(scope: Scope | None) -> Iterator[None]:
    """A region is translated once, however often it runs, so it must not mutate what it finds."""
    containers, objects, iterators = [], [], []
    while scope is not None:
        for name, value in scope.variables.items():
            for node in _trees.nodes(value):
                attributes = _trees.attributes(node)
                objects += [(name, node, *attribute) for attribute in attributes.items()]
                parts = [node, *_trees.nodes(attributes)] if attributes else [node]
                containers += [(name, part, _contents(part)) for part in parts]
                iterators += [node] * isinstance(node, Iterator)
        scope = scope.parent
    with current().changed(iterators=[*current().iterators, *iterators]):
        yield
    # An attribute that is new is a cache, such as that of `functools.cached_property`.
    changed = [(name, node) for name, node, key, old in objects if vars(node).get(key) is not old]
    for name, node, before in containers:
        now = _contents(node) or {}
        if before is not None and (
            list(now) != list(before) or any(now[key] is not before[key] for key in now)
        ):
            changed.append((name, node))
    for name, node in changed:
        raise Mistake(
            f"'{name}' is changed in place inside this run-time loop or branch; "
            f"assign it a new {type(node).__name__} instead"
        )


def branch(
    scope: Scope, condition: Tile, then: Callable[[], object], otherwise: Callable[[], object]
) -> None:
    """Translates both sides, and joins their variables."""
    builder, before = current(), scope.variables
    # A launch cannot stand in a branch, so on the host both sides run, made harmless by a guard.
    is_host = not builder.in_grid and not builder.in_loop
    blocks, sides = (Block(), Block()), []
    for block, run, negate in zip(blocks, (then, otherwise), (False, True), strict=True):
        scope.variables = dict(before)
        with _unchanging(scope), builder.inside(block, in_branch=True, guard=builder.guard):
            if is_host:
                builder.guard = _arithmetic.guarded(~condition if negate else condition, False)
            run()
        sides.append(scope.variables)

    scope.variables = {}
    joined: dict[str, tuple[object, list[_Kind | None]]] = {}
    pairs: list[tuple[_Kind, object, object]] = []
    for name in sides[0] | sides[1]:
        values = _either(name, sides, builder.position.line)
        kinds = None if values[0] is values[1] else _join_all(*values, always=False)
        if kinds is None:
            scope.variables[name] = _unjoined(*values, builder.position.line)
        else:
            joined[name] = values[0], kinds
            leaves = zip(kinds, *map(_trees.leaves, values), strict=True)
            pairs += [(kind, a, b) for kind, a, b in leaves if kind is not None]

    if is_host or all(op.effect == "cheap" for block in blocks for op in block.ops):
        for block in blocks:
            builder.splice(block)
        tiles = [_arithmetic.where(condition, a, b) for _, a, b in pairs]  # type: ignore[arg-type]
    else:
        for side, block in enumerate(blocks):
            with builder.inside(block):
                _yield([kind.operand(values[side]) for kind, *values in pairs])
        results = f" -> ({commas([kind.spell() for kind, *_ in pairs])})" if pairs else ""
        text = f"scf.if {_values.operand(condition)}{results} {blocks[0].text()}"
        if pairs or blocks[1].ops:
            text += f" else {blocks[1].text()}"
        names = builder.add(text, len(pairs))
        tiles = [_values.result(name, *pair[0]) for name, pair in zip(names, pairs, strict=True)]
    supply = iter(tiles)
    scope.variables |= {name: _filled(*parts, supply) for name, parts in joined.items()}


def _either(name: str, sides: list[Variables], line: int) -> tuple[object, object]:
    if name in sides[0] and name in sides[1]:
        return sides[0][name], sides[1][name]
    lacking = int(name in sides[0])
    value = sides[1 - lacking][name]
    if name == RESULT or sides[lacking].get(SKIPPING) is True:
        return (value, placeholder(value)) if lacking else (placeholder(value), value)
    missing = Undefined(f"is assigned on only one side of the run-time branch at line {line}")
    return missing, missing


def _unjoined(a: object, b: object, line: int) -> object:
    if a is b or isinstance(a, Undefined):
        return a
    if isinstance(b, Undefined):
        return b
    if isinstance(a, Array) and isinstance(b, Array):
        return Undefined(
            f"is an array chosen by the run-time branch at line {line}; choose indices"
        )
    return Undefined(
        f"is {a!r} on one side of the run-time branch at line {line}, and {b!r} on the other"
    )


def _yield(operands: list[Operand]) -> None:
    if operands:
        current().add(f"scf.yield {commas(operands)} : {types_of(operands)}")


def _unassigned(variables: Variables, names: list[str]) -> list[str]:
    return [n for n in names if n not in variables or isinstance(variables[n], Undefined)]


def _without(variables: Variables, names: list[str]) -> Variables:
    return {name: value for name, value in variables.items() if name not in names}


class _Carried:
    """The variables that a loop assigns, and the SSA values that take them round it."""

    def __init__(self, before: Variables, names: list[str]) -> None:
        self.before, self.line = before, current().position.line
        self.kinds: dict[str, list[_Kind | None]] = {}
        self.lost: Variables = {}
        self.retypings = 0
        self.local = _unassigned(before, names)
        for name in names:
            if name not in self.local:
                self.kinds[name] = self._kinds(name, before[name]) or []

    def _kinds(self, name: str, after: object) -> list[_Kind | None] | None:
        kinds = _join_all(self.before[name], after, always=True)
        if kinds is None:
            return None
        for place, kind in enumerate(kinds):
            if kind is not None:
                axes = range(len(kind.shape))
                held = tuple(axis for axis in axes if kind.shape[axis] > 1 or axis in kind.held)
                kinds[place] = kind._replace(held=held)
        return kinds

    def flat(self) -> list[_Kind]:
        return [kind for kinds in self.kinds.values() for kind in kinds if kind is not None]

    def bind(self, names: list[str]) -> Variables:
        """The variables, when the carried ones are these SSA values."""
        tiles = iter([_values.result(n, *kind) for n, kind in zip(names, self.flat(), strict=True)])
        carried = {n: _filled(self.before[n], kinds, tiles) for n, kinds in self.kinds.items()}
        return _without(self.before, self.local) | self.lost | carried

    def leave(self, names: list[str]) -> Variables:
        """The variables after the loop, which has these results."""
        gone = Undefined(f"is not assigned before the run-time loop at line {self.line}")
        return self.bind(names) | dict.fromkeys(self.local, gone)

    def operands(self, variables: Variables) -> list[Operand]:
        return [
            kind.operand(leaf)
            for name, kinds in self.kinds.items()
            for kind, leaf in zip(kinds, _trees.leaves(variables[name]), strict=True)
            if kind is not None
        ]

    def settle(self, after: Variables) -> bool:
        """Whether the types suit what the body leaves. If not, they are revised."""
        is_settled = True
        self.retypings += 1
        for name, kinds in list(self.kinds.items()):
            value = after.get(name, Undefined("was deleted"))
            revised = self._kinds(name, value)
            if revised == kinds:
                continue
            is_settled = False
            if revised is not None and self.retypings <= _MAX_RETYPINGS + len(self.kinds):
                self.kinds[name] = revised
                continue
            del self.kinds[name]
            self.lost[name] = (
                value
                if isinstance(value, Undefined)
                else Undefined(
                    f"is {self.before[name]!r} before the run-time loop at line {self.line}, "
                    f"and {value!r} after its body"
                )
            )
        return is_settled


def _trace_body(
    scope: Scope, carried: _Carried, body: Callable[[], None]
) -> tuple[Block, list[Operand]]:
    """The body and its arguments, once its types have settled."""
    builder = current()
    while True:
        block = Block()
        arguments = [Operand(builder.fresh(), kind.spell()) for kind in carried.flat()]
        scope.variables = carried.before
        with _unchanging(scope), builder.inside(block, in_loop=True):
            scope.variables = carried.bind([argument.name for argument in arguments])
            body()
            if carried.settle(scope.variables):
                _yield(carried.operands(scope.variables))
                return block, arguments


def _initialisers(arguments: list[Operand], starts: list[Operand]) -> str:
    return commas([f"{name} = {start}" for name, start in zip(arguments, starts, strict=True)])


def counted_loop(
    scope: Scope, names: list[str], steps: Steps, body: Callable[[Tile], None]
) -> None:
    builder, carried = current(), _Carried(scope.variables, names)
    counter = builder.fresh()
    block, arguments = _trace_body(
        scope, carried, lambda: body(steps.index_at(_values.result(counter, _types.index)))
    )
    low, high, step = (_values.operand(x) for x in (steps.low, steps.high, steps.step))
    head = f"scf.for {counter} = {low} to {high} step {step}"
    if arguments:
        starts = carried.operands(carried.before)
        head += f" iter_args({_initialisers(arguments, starts)}) -> ({types_of(starts)})"
    scope.variables = carried.leave(builder.add(f"{head} {block.text()}", len(arguments)))


def while_loop(scope: Scope, names: list[str], body: Callable[[], None]) -> None:
    """Runs `body` while the variable `GOING` holds."""
    builder, carried = current(), _Carried(scope.variables, [GOING, *names])
    block, arguments = _trace_body(scope, carried, body)
    test, types = Block(), types_of(arguments)
    tested = [Operand(builder.fresh(), argument.type) for argument in arguments]
    with builder.inside(test):
        builder.add(f"scf.condition({tested[0]}) {commas(tested)} : {types}")
    starts = _initialisers(tested, carried.operands(carried.before))
    label = f"^bb0({commas([f'{name}: {type}' for name, type in arguments])}):\n"
    text = f"scf.while ({starts}) : ({types}) -> ({types}) {test.text()} do {block.text(label)}"
    scope.variables = carried.leave(builder.add(text, len(arguments)))


def launch(scope: Scope, names: list[str], grid: Grid, body: Callable[[object], None]) -> None:
    builder = current()
    if builder.in_grid:
        raise Mistake("a grid cannot be inside another; merge their dimensions, or use range")
    if builder.in_loop:
        raise Mistake("a grid cannot be inside a run-time loop; gl.static(range(...)) unrolls one")
    dimensions = [each.steps() for each in grid.ranges]
    lows = [steps.low for steps in dimensions]
    # One empty dimension keeps a grid from running, so constant extents stay constant.
    highs = [steps.high for steps in dimensions]
    varying = [n for n, high in enumerate(highs) if _values.literal(high) is None]
    for n in varying or [0]:
        highs[n] = _arithmetic.guarded(highs[n], lows[n])
    strides = [steps.step for steps in dimensions]
    strides = [x if _values.literal(x) else _arithmetic.guarded(x, 1) for x in strides]
    low, high, step = (commas([_bound(x) for x in each]) for each in (lows, highs, strides))

    line = builder.position.line
    private = Undefined(f"is assigned in the grid at line {line}, whose iterations share nothing")
    outside = scope.variables | dict.fromkeys(names, private)
    counters, block = [builder.fresh() for _ in dimensions], Block()
    with _unchanging(scope), builder.inside(block, in_grid=True, guard=None):
        scope.variables = _without(outside, _unassigned(scope.variables, names))
        point = [
            steps.index_at(_values.result(counter, _types.index))
            for steps, counter in zip(dimensions, counters, strict=True)
        ]
        body(tuple(point) if len(point) > 1 else point[0])
    pins = f" {{{commas(grid.pins)}}}" if grid.pins else ""
    head = f"scf.forall ({commas(counters)}) = ({low}) to ({high}) step ({step})"
    builder.add(f"{head} {block.text()}{pins}")
    scope.variables = outside


def _bound(x: Tile) -> object:
    known = _values.literal(x)
    return _values.operand(x) if known is None else known
