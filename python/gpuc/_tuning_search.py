"""Finds the best of a kernel's candidates: compile all, rank by the model, time the best few."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gpuc import _arguments, _compile, _runtime, _toolchain
from gpuc._device import SM_COUNTS
from gpuc._errors import CompileError, Error, LaunchError
from gpuc._tuning_result import Candidate, describe

if TYPE_CHECKING:
    from gpuc._ir import Request
    from gpuc._kernel import Kernel, Site
    from gpuc._module import Module

Array: TypeAlias = np.ndarray[Any, Any]
Check: TypeAlias = Callable[[Array, Array], object]

# Tile sizes change the order of sums, and where 16-bit intermediate values are rounded.
_TOLERANCE = 0.02


@dataclass
class Trial:
    constants: Mapping[str, object]
    request: Request | None = None
    module: Module | None = None
    remarks: str = ""
    cycles: float | None = None
    microseconds: float | None = None
    error: Error | None = None

    def summarize(self) -> Candidate:
        problem = None if self.error is None else str(self.error)
        return Candidate(dict(self.constants), self.cycles, self.microseconds, problem)


class Mismatch(Error):
    """A candidate's results differ from those of the reference."""


class Search:
    def __init__(
        self,
        kernel: Kernel,
        site: Site,
        candidates: Sequence[Mapping[str, object]],
        report: Callable[[str], object],
    ) -> None:
        self._kernel, self._site, self._report = kernel, site, report
        self._name = kernel._program.name
        self.trials = [Trial(constants) for constants in candidates]

    def compile(self, executor: Executor | None) -> None:
        for trial in self.trials:
            try:
                trial.request = self._kernel._request(self._site, trial.constants)
            except CompileError as error:
                trial.error = error
        requests = dict.fromkeys(trial.request for trial in self.trials if trial.request)
        with contextlib.ExitStack() as stack:
            if executor is None:
                executor = ThreadPoolExecutor(len(os.sched_getaffinity(0)), "gpuc-tune")
                stack.callback(executor.shutdown, wait=False)
            futures = {executor.submit(_compile.build, request): request for request in requests}
            for future in futures:
                stack.callback(future.cancel)
            for count, future in enumerate(as_completed(futures), 1):
                for trial in self.trials:
                    if trial.request == futures[future]:
                        try:
                            trial.module, trial.remarks = future.result()
                        except CompileError as error:
                            trial.error = error
                self._report(f"compiled {count} of {len(futures)}")

    def rank(self) -> list[Trial]:
        """The candidates that can serve the call, from the best in the model."""
        site, compiler = self._site, _toolchain.load_compiler()
        sm_count = site.device.sm_count if site.device else SM_COUNTS.get(site.target, 1)
        values = [_arguments.for_description(value, self._name)[0] for value in site.values]
        for trial in self.trials:
            if trial.module is not None:
                try:
                    manifest = trial.module._json
                    trial.cycles = compiler.estimate(manifest, self._name, values, sm_count)
                except CompileError as error:
                    # The source is sound, so it is an assertion that refuses the arguments.
                    trial.error = LaunchError(*error.args)
        return sorted(self._viable(), key=lambda trial: trial.cycles or 0)

    def time(self, ranked: Sequence[Trial], count: int, check: Check | bool) -> Trial:
        """Times `count` of them. The first candidate that runs is the reference for the rest."""
        reference: dict[int, Array] = {}
        if check:
            next((each for each in self._viable() if self._measure(each, reference)), None)
        timed = 0
        for trial in ranked:
            if timed < count and trial.error is None and trial.microseconds is None:
                results: dict[int, Array] = {}
                if self._measure(trial, results if check else None) and check:
                    self._compare(trial, reference, results, agree if check is True else check)
            timed += trial.error is None and trial.microseconds is not None
        finished = [trial for trial in self._viable() if trial.microseconds is not None]
        return min(finished, key=lambda trial: trial.microseconds or 0)

    def _viable(self) -> list[Trial]:
        viable = [trial for trial in self.trials if trial.error is None]
        if viable:
            return viable
        error = self.trials[0].error
        assert error is not None
        if len(self.trials) > 1:
            first = describe(self.trials[0].constants)
            error.add_note(f"All {len(self.trials)} candidates failed. This is about {first}.")
        raise error

    def _measure(self, trial: Trial, results: dict[int, Array] | None) -> bool:
        def keep(position: int, view: _runtime.ArrayView) -> None:
            assert results is not None
            # The view's type has no sign.
            spec = [each for each in self._site.signature if each is not None][position]
            assert isinstance(spec, tuple)
            results[position] = _copy(view, spec.dtype)

        assert trial.module is not None
        function, options = trial.module[self._name], {"stream": self._site.stream}
        try:
            seconds = function._measure(
                self._site.values, options, None if results is None else keep
            )
        except LaunchError as error:
            trial.error = error
            return False
        trial.microseconds = seconds * 1e6
        self._report(f"{describe(trial.constants)} takes {trial.microseconds:.1f} us")
        return True

    def _compare(
        self, trial: Trial, reference: dict[int, Array], results: dict[int, Array], check: Check
    ) -> None:
        assert trial.module is not None
        names = trial.module[self._name]._parameters
        for position in sorted(reference.keys() | results.keys()):
            both = position in reference and position in results
            if not both or not check(reference[position], results[position]):
                trial.error = Mismatch(
                    f"its '{names[position]}' differs from the first candidate's"
                )
                return


def _copy(view: _runtime.ArrayView, name: str) -> Array:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        dtype = np.dtype(getattr(ml_dtypes, name))
    else:
        dtype = np.dtype(name)
    first = (ctypes.c_char * dtype.itemsize).from_address(view.address)
    strides = [stride * dtype.itemsize for stride in view.strides]
    if not strides:
        strides = [
            int(np.prod(view.shape[d + 1 :])) * dtype.itemsize for d in range(len(view.shape))
        ]
    bits = np.frombuffer(first, f"u{dtype.itemsize}")
    result: Array = np.lib.stride_tricks.as_strided(bits, view.shape, strides).copy().view(dtype)
    return result


def agree(expected: Array, actual: Array) -> bool:
    """Whether they differ by no more than another order of rounding could explain."""
    differs = expected.view(f"u{expected.itemsize}") != actual.view(f"u{actual.itemsize}")
    if not differs.any() or expected.dtype.name.startswith(("int", "uint", "bool")):
        return not differs.any()
    # An output that the kernel writes only in part may hold anything elsewhere, but holds the same
    # in both. So the scale is set by the elements that differ, and by the median of a sample.
    with np.errstate(invalid="ignore"):
        a, b = expected[differs].astype(np.float64), actual[differs].astype(np.float64)
        sample = expected.reshape(-1)[:: expected.size // 4093 + 1].astype(np.float64)
    sample = np.abs(sample[np.isfinite(sample)])
    scale = np.abs(a[np.isfinite(a)]).max(initial=np.median(sample) if sample.size else 0)
    # One step of an 8-bit float is up to a quarter of its value.
    tolerance = 0.25 if expected.itemsize == 1 else _TOLERANCE
    return bool(np.allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=True))
