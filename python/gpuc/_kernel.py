"""A kernel that is written in Python, and compiled for the arguments that it is called with."""

from __future__ import annotations

import functools
import linecache
import os
import threading
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuc import _arguments, _compile, _device, _interpreter, _runtime
from gpuc._errors import LaunchError
from gpuc._function import Function
from gpuc._ir import Request
from gpuc._module import Module
from gpuc._profile import Profile

if TYPE_CHECKING:
    from gpuc.language._outside import Read
    from gpuc.language._program import Argument, Translation

_EMULATE_OPTIONS = ("sm_count", "sm_limit", "seed", "check_races", "max_steps", "profile")
_RESERVED = frozenset(("stream", "workspace", "pdl", "target", *_EMULATE_OPTIONS))

# An argument's position among those that are not None, a dimension, and its extent.
Guard = tuple[int, int, int]


class _Entry(NamedTuple):
    """A function, and what a call must have besides its key for the function to serve it."""

    guards: tuple[Guard, ...]
    function: Function
    reads: tuple[Read, ...]


class Site(NamedTuple):
    """A call, as far as it bears on which code serves it."""

    arguments: Sequence[object]
    signature: Sequence[Argument]
    constants: Mapping[str, object]
    target: str
    pdl: bool
    # These are set if the arrays are on a GPU.
    device: _device.Device | None = None
    stream: int = 0

    @property
    def values(self) -> tuple[object, ...]:
        """The arguments of the compiled function."""
        return tuple(argument for argument in self.arguments if argument is not None)

    def request(self, source: str) -> Request:
        return Request(source.encode(), b"", self.target, 0, self.pdl)


class Kernel(_runtime.Dispatcher):
    """A function in the tile language, from `@gpuc.kernel`.

    A call is like that of a `Function`, with compile-time parameters and `gpuc.compile`'s `pdl` as
    further keywords. It compiles unless an earlier call had the same of those, the same target and
    the same kinds of arguments.
    """

    __module__ = "gpuc"
    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., object]

    def __init__(self, function: Callable[..., object], _sized: Collection[str] = ()) -> None:
        from gpuc.language._program import Program

        self._program = program = Program(function)
        if reserved := sorted(_RESERVED.intersection(program.constants)):
            raise TypeError(
                f"{program.name}: a compile-time parameter cannot be called '{reserved[0]}', "
                "which is an option of calls"
            )
        defaults = function.__defaults__ or ()
        self._defaults = dict(zip(program.arguments[::-1], defaults[::-1], strict=False))
        sized = [name in _sized for name in program.arguments]
        super().__init__(
            program.name, tuple(program.arguments), defaults, (*program.constants, "pdl"), sized
        )
        functools.update_wrapper(self, function, updated=())
        # bindings/Dispatcher.cpp reads this, and relies on its types.
        self._table: dict[object, list[_Entry]] = {}
        # It may refuse a function before that first runs.
        self._admit: Callable[[Function], None] = lambda _: None
        self._modules: dict[Request, Module] = {}
        self._locks: dict[tuple[int, object], threading.RLock] = {}

    def emulate(self, /, *arguments: object, **keywords: Any) -> Profile | None:
        """Like `Function.emulate`. The keyword `target` is as for `gpuc.compile`."""
        site, options = self._bind(arguments, keywords, _EMULATE_OPTIONS)
        return self._specialize(site)[self._program.name].emulate(*site.values, **options)

    def interpret(self, /, *arguments: object, **keywords: Any) -> None:
        """Like `Function.interpret`. Nothing is compiled."""
        site, options = self._bind(arguments, keywords, ("max_steps",))
        name = self._program.name
        pairs = zip(self._program.arguments, site.arguments, strict=True)
        names = [parameter for parameter, argument in pairs if argument is not None]
        values = _interpreter.convert(name, names, site.values)
        source = self._source(site, self._untuned(site))
        _interpreter.run(source, "", name, values, options.get("max_steps"))

    def specialize(self, /, *arguments: object, **keywords: Any) -> Module:
        """The module that serves such a call, whose one function has the kernel's name.

        The arrays may be anywhere, and are not touched. The keyword `target` is as for
        `gpuc.compile`, and by default that of the arrays' device.
        """
        return self._specialize(self._bind(arguments, keywords)[0])

    def source(self, /, *arguments: object, **keywords: Any) -> str:
        """The MLIR text that `specialize` compiles."""
        site, _ = self._bind(arguments, keywords)
        return self._source(site, self._choose(site)[0])

    def workspace_size(self, /, *arguments: object, **keywords: Any) -> int:
        """The bytes of `workspace` that such a call needs."""
        return self._workspace_size(arguments, keywords)

    def __repr__(self) -> str:
        return f"<gpuc.Kernel {self._program.name}({', '.join(self._program.arguments)})>"

    def __reduce__(self) -> str:
        # By name, as a function is pickled and copied.
        return self.__qualname__

    def _choose(self, site: Site) -> tuple[Mapping[str, object], bool]:
        """The compile-time parameters, and whether they hold for all later calls like this."""
        return site.constants, True

    def _untuned(self, site: Site) -> Mapping[str, object]:
        """Compile-time parameters that take no compiling to choose."""
        return site.constants

    def _renew(self) -> Kernel:
        """The same kernel, with nothing compiled."""
        return Kernel(self.__wrapped__)

    def _source(self, site: Site, constants: Mapping[str, object]) -> str:
        return self._translate(site, constants).text

    def _translate(self, site: Site, constants: Mapping[str, object]) -> Translation:
        return self._program.translate(site.signature, constants, site.target)

    def _request(self, site: Site, constants: Mapping[str, object]) -> Request:
        return site.request(self._source(site, constants))

    def _lock(self, subject: object) -> threading.RLock:
        # A child process must not wait for a thread of its parent.
        return self._locks.setdefault((os.getpid(), subject), threading.RLock())

    def _build(self, site: Site, constants: Mapping[str, object]) -> Module:
        return self._module(self._request(site, constants))

    def _module(self, request: Request) -> Module:
        with self._lock(request):
            if request not in self._modules:
                self._keep(request, *_compile.build(request))
        module = self._modules[request]
        self._admit(module[self._program.name])
        return module

    def _keep(self, request: Request, module: Module, remarks: str) -> None:
        code = self.__wrapped__.__code__
        if lines := linecache.getlines(code.co_filename):
            module._listing = {"source": "".join(lines), "source_name": code.co_filename}
        self._modules[request] = module
        if remarks:
            warnings.warn_explicit(remarks, UserWarning, code.co_filename, code.co_firstlineno)

    def _specialize(self, site: Site) -> Module:
        return self._build(site, self._choose(site)[0])

    def _label(self, parameter: str) -> str:
        return f"{self._program.name}: argument '{parameter}'"

    def _check_constants(self, constants: Mapping[str, object]) -> None:
        for name, value in constants.items():
            if name in self._program.arguments:
                raise LaunchError(f"{self._label(name)} is given twice")
            try:
                hash(value)
            except TypeError:
                raise LaunchError(
                    f"{self._program.name}: the compile-time parameter '{name}' must be "
                    f"hashable, but is a {type(value).__name__}"
                ) from None

    def _bind(
        self, given: Sequence[object], keywords: dict[str, Any], options: Collection[str] = ()
    ) -> tuple[Site, dict[str, Any]]:
        """Binds a call that launches nothing, and returns those of `options` that it has."""
        names = self._program.arguments
        named = self._defaults | {n: keywords.pop(n) for n in names[len(given) :] if n in keywords}
        missing = [name for name in names[len(given) :] if name not in named]
        if missing or len(given) > len(names):
            _arguments.refuse_call(self._program.name, names, len(given), missing, None)
        arguments = (*given, *(named[name] for name in names[len(given) :]))
        chosen = {name: keywords.pop(name) for name in options if name in keywords}
        target, pdl = keywords.pop("target", None), bool(keywords.pop("pdl", False))
        self._check_constants(keywords)

        descriptions: list[object] = []
        on_gpu = False
        for name, argument in zip(names, arguments, strict=True):
            if argument is None:
                descriptions.append(None)
                continue
            value, is_there = _arguments.for_description(argument, self._label(name))
            descriptions.append(_runtime.describe(value, self._label(name)))
            on_gpu |= is_there
        site = Site(arguments, _read(descriptions), keywords, "", pdl)
        if on_gpu:
            ordinal, stream = self._locate(arguments, {"stream": chosen.get("stream")})
            if target in (None, _runtime.device_info(ordinal)[2]):
                device = _device.describe(ordinal)
                site, target = site._replace(device=device, stream=stream), device.target
        return site._replace(target=_device.choose_target(target)), chosen

    def _miss(
        self,
        key: object,
        arguments: Sequence[object],
        descriptions: Sequence[object],
        constants: dict[str, object],
        ordinal: int,
        stream: int,
    ) -> Function:
        """Called by the native dispatcher when `_table` has no function for a call."""
        self._check_constants(constants)
        device, pdl = _device.describe(ordinal), bool(constants.pop("pdl", False))
        signature = _read(descriptions)
        site = Site(arguments, signature, constants, device.target, pdl, device, stream)
        chosen, lasts = self._choose(site)
        text, reads = self._translate(site, chosen)
        function = self._module(site.request(text))[self._program.name]
        if lasts:
            # A new list, since another thread may be looking through the old one.
            old = [e for e in self._table.get(key, ()) if all(read.holds() for read in e.reads)]
            self._table[key] = [*old, _Entry(_guards(function), function, reads)]
        return function


def _read(descriptions: Sequence[Any]) -> list[Argument]:
    from gpuc.language._program import ArraySpec

    return [ArraySpec(*each) if isinstance(each, tuple) else each for each in descriptions]


def _guards(function: Function) -> tuple[Guard, ...]:
    """The extents that the program asked to know, and so has in its types."""
    return tuple(
        (position, dimension, extent)
        for position, argument in enumerate(function._entry["arguments"])
        for dimension, extent in enumerate(argument.get("shape", ()))
        if extent is not None
    )


def kernel(function: Callable[..., object]) -> Kernel:
    """Makes a function in the tile language callable on CUDA arrays. See docs/kernels.md."""
    return Kernel(function)
