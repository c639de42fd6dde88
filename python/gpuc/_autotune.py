"""A kernel that chooses some of its compile-time parameters itself."""

from __future__ import annotations

import itertools
import json
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuc import _cache, _runtime, _toolchain, _tuning_file
from gpuc._errors import CompileError, Error
from gpuc._kernel import Kernel, Site
from gpuc._tuning_file import Entry, Problem, label, spell
from gpuc._tuning_result import Tuning, describe

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from gpuc._tuning_search import Check
    from gpuc.language._program import Argument

Constants = Mapping[str, object]


class Options(NamedTuple):
    configs: tuple[Constants, ...]
    key: Collection[str]
    timed: int
    check: Check | bool
    file: Path | None
    pinned: bool
    executor: Executor | None
    progress: Callable[[str], object] | bool | None


def autotune(
    configs: Iterable[Constants] | Mapping[str, Iterable[object]],
    *,
    key: Collection[str] | None = None,
    timed: int = 4,
    check: Check | bool = True,
    file: str | os.PathLike[str] | None = None,
    pinned: bool = False,
    executor: Executor | None = None,
    progress: Callable[[str], object] | bool | None = None,
) -> Callable[[Kernel], TunedKernel]:
    """Makes a kernel choose among `configs` when it is first called. See docs/autotuning.md.

    Args:
        configs: Dicts of compile-time parameters, or one dict of the values to combine.
        key: The arrays whose extents, rounded up to powers of two, each get a choice of their own.
            The default is all of them.
        timed: How many of the candidates that the model ranks best are timed.
        check: Whether a timed candidate must give the results of the first one, or a function of
            an expected and an actual NumPy array that tells whether they agree.
        file: A JSON file that remembers the choices. The default is the cache.
        pinned: Whether to take every choice from `file`, and never to search.
        executor: What compiles the candidates. The default is a thread for each core.
        progress: Whether to print progress, or a function that takes its lines. The default is
            to print it if standard error is a terminal.
    """
    if isinstance(configs, Kernel):
        raise TypeError("autotune needs its candidates, as in @gpuc.autotune({'block': [64, 128]})")
    if isinstance(configs, Mapping):
        for name, values in configs.items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise TypeError(f"the candidates for '{name}' must be a list, not {values!r}")
        combinations = itertools.product(*configs.values())
        configs = [dict(zip(configs, values, strict=True)) for values in combinations]
    listed = tuple(dict(config) for config in configs)
    if not listed:
        raise ValueError("autotune needs at least one candidate")
    if type(timed) is not int or timed < 1:
        raise ValueError(f"timed must be a positive integer, not {timed!r}")
    if pinned and file is None:
        raise ValueError("pinned needs a file")
    # The process may change its folder later.
    path = None if file is None else Path(file).absolute()

    def decorate(kernel: Kernel) -> TunedKernel:
        if type(kernel) is not Kernel:
            raise TypeError("@gpuc.autotune goes directly above @gpuc.kernel")
        program = kernel._program
        sized = program.arguments if key is None else [key] if isinstance(key, str) else list(key)
        for name in sized:
            if name not in program.arguments:
                raise TypeError(f"{program.name} has no argument '{name}'")
        for config in listed:
            if unknown := [name for name in config if name not in program.constants]:
                raise TypeError(f"{program.name} has no compile-time parameter '{unknown[0]}'")
            kernel._check_constants(config)
        options = Options(listed, sized, timed, check, path, pinned, executor, progress)
        return TunedKernel(kernel.__wrapped__, options)

    return decorate


class TunedKernel(Kernel):
    """A `Kernel` from `@gpuc.autotune`. A compile-time parameter that a call gives is not tuned."""

    __module__ = "gpuc"

    def __init__(self, function: Callable[..., object], options: Options) -> None:
        super().__init__(function, options.key)
        self._options = options
        # By the problem, the caller's compile-time parameters and the device.
        self._tunings: dict[object, Tuning] = {}

    def tune(self, /, *arguments: object, **keywords: Any) -> Tuning:
        """The choice for such a call, which is made now unless it is remembered.

        No argument changes. Unless the arrays are on a GPU, the choice is only modelled. The
        keywords are compile-time parameters, `stream`, and `target` as for `specialize`.
        """
        return self._tune(self._bind(arguments, keywords, ("stream",))[0])[0]

    def _renew(self) -> Kernel:
        return TunedKernel(self.__wrapped__, self._options)

    def _choose(self, site: Site) -> tuple[Constants, bool]:
        tuning, lasts = self._tune(site)
        return tuning.constants, lasts

    def _untuned(self, site: Site) -> Constants:
        return self._candidates(site)[0]

    def _candidates(self, site: Site) -> list[Constants]:
        candidates = ({**config, **site.constants} for config in self._options.configs)
        return list({_identify(each): each for each in candidates}.values())

    def _tune(self, site: Site) -> tuple[Tuning, bool]:
        """Also whether the choice is the final one for this process."""
        problem, candidates = self._pose(site), self._candidates(site)
        subject = (json.dumps(problem), _identify(site.constants), site.device and site.device.name)
        with self._lock(subject):
            tuning = self._tunings.get(subject) or self._recall(site, problem, candidates)
            if tuning is None or not (self._options.pinned or self._serves(site, tuning)):
                capturing = site.device and _runtime.is_capturing(site.device.ordinal, site.stream)
                tuning = self._search(site, candidates, bool(site.device) and not capturing)
                if capturing:
                    self._warn(
                        "nothing can be timed while a graph is captured, so the choice is only "
                        "modelled; call the kernel once before capturing"
                    )
                    return tuning, False
                self._remember(site, problem, candidates, tuning)
            self._tunings[subject] = tuning
            return tuning, True

    def _serves(self, site: Site, tuning: Tuning) -> bool:
        """The kernel may have changed since the choice, or be specialised on a larger extent."""
        try:
            self._build(site, tuning.constants)
        except CompileError:
            return False
        return True

    def _pose(self, site: Site) -> Problem:
        specs = dict(zip(self._program.arguments, site.signature, strict=True))
        sizes = {
            name: [extent and 1 << (extent - 1).bit_length() for extent in spec.shape]
            for name, spec in specs.items()
            if name in self._options.key and isinstance(spec, tuple)
        }
        kinds = {name: _kind(spec) for name, spec in specs.items()}
        given = _labels(dict(sorted(site.constants.items())))
        return Problem(self._program.name, site.target, kinds, given, sizes)

    def _search(self, site: Site, candidates: list[Constants], can_time: bool) -> Tuning:
        # Imported late: it needs NumPy, and a choice that is remembered does not.
        from gpuc._tuning_search import Mismatch, Search

        search = Search(self, site, candidates, self._report)
        search.compile(self._options.executor)
        ranked = search.rank()
        best = ranked[0]
        if can_time:
            best = search.time(ranked, self._options.timed, self._options.check)
        for trial in search.trials:
            if isinstance(trial.error, Mismatch):
                self._warn(f"{describe(trial.constants)} is rejected: {trial.error}")
        assert best.request and best.module is not None
        if best.request not in self._modules:
            self._keep(best.request, best.module, best.remarks)
        device = site.device.name if site.device and can_time else None
        summaries = tuple(trial.summarize() for trial in search.trials)
        tuning = Tuning(dict(best.constants), device, best.microseconds, summaries)
        self._report(f"chose {str(tuning).splitlines()[0]}")
        return tuning

    def _recall(self, site: Site, problem: Problem, candidates: list[Constants]) -> Tuning | None:
        options, device = self._options, site.device and site.device.name
        if options.file is None:
            entries = self._read_cache(site, problem, candidates)
        elif options.pinned and not options.file.exists():
            raise Error(f"{options.file}: the tuning file that is pinned does not exist")
        else:
            entries = _tuning_file.read(options.file)

        found = []
        for entry in entries:
            distance, constants = problem.distance(entry.problem), _find(candidates, entry)
            if distance is None or constants is None:
                continue
            if options.pinned or (distance == 0 and device in (None, entry.device)):
                preference = (entry.device is None, entry.device != device)
                found.append(((distance, preference), constants, entry))
        if found:
            _, constants, entry = min(found, key=lambda each: each[0])
            return Tuning(dict(constants), entry.device, entry.microseconds)
        if not options.pinned:
            return None
        self._warn(f"{options.file} has no choice for such a call, so the first candidate is taken")
        return Tuning(dict(candidates[0]), None, None)

    def _remember(
        self, site: Site, problem: Problem, candidates: list[Constants], tuning: Tuning
    ) -> None:
        entry = Entry(problem, _labels(tuning.constants), tuning.device, tuning.microseconds)
        if self._options.file is not None:
            try:
                _tuning_file.add(self._options.file, entry)
            except OSError as error:
                self._warn(f"the choice cannot be saved: {error}")
        elif key := self._cache_key(site, problem, candidates):
            source = self._source(site, tuning.constants)
            _cache.write(key, [json.dumps(entry.to_json()).encode(), source.encode()])

    def _cache_key(self, site: Site, problem: Problem, candidates: list[Constants]) -> str | None:
        identity = _cache.folder() and _toolchain.identify(_toolchain.find_ptxas())
        if not identity:
            return None
        labels = tuple(spell(_labels(each)) for each in candidates)
        place = (self.__wrapped__.__code__.co_filename, site.device and site.device.name)
        return _cache.make_key("tuning", json.dumps(problem), labels, place, identity)

    def _read_cache(self, site: Site, problem: Problem, candidates: list[Constants]) -> list[Entry]:
        """The cached choice, unless the kernel has been edited since."""
        if not (key := self._cache_key(site, problem, candidates)):
            return []
        if not (parts := _cache.read(key)):
            return []
        entry = Entry.from_json(json.loads(parts[0]))
        try:
            is_current = self._source(site, _find(candidates, entry) or {}).encode() == parts[1]
        except Error:
            return []
        return [entry] if is_current else []

    def _report(self, line: str) -> None:
        progress, text = self._options.progress, f"gpuc: tuning {self._program.name}: {line}"
        if callable(progress):
            progress(text)
        elif progress or (progress is None and sys.stderr and sys.stderr.isatty()):
            print(text, file=sys.stderr, flush=True)

    def _warn(self, message: str) -> None:
        code, text = self.__wrapped__.__code__, f"{self._program.name}: {message}"
        warnings.warn_explicit(text, UserWarning, code.co_filename, code.co_firstlineno)


def _labels(constants: Constants) -> dict[str, object]:
    return {name: label(value) for name, value in constants.items()}


def _identify(constants: Constants) -> object:
    """The values tell two functions of one name apart, and the labels 1 from True."""
    return frozenset(constants.items()), spell(_labels(constants))


def _find(candidates: list[Constants], entry: Entry) -> Constants | None:
    """None also if several have the entry's labels, as lambdas do."""
    wanted = spell(entry.constants)
    found = [each for each in candidates if spell(_labels(each)) == wanted]
    return found[0] if len(found) == 1 else None


def _kind(spec: Argument) -> str:
    if not isinstance(spec, tuple):
        return "None" if spec is None else spec.__name__
    unit = "no unit stride" if spec.unit is None else f"unit stride along {spec.unit}"
    layout = "contiguous" if spec.contiguous else unit
    return f"{spec.dtype}, rank {len(spec.shape)}, {layout}" + ", aligned" * spec.aligned
