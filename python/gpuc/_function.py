"""A compiled function."""

from collections.abc import Callable
from typing import Any

from gpuc import _interpreter, _runtime
from gpuc._arguments import integer_option, refuse_call
from gpuc._errors import LaunchError
from gpuc._profile import Profile


class Function(_runtime.Function):
    """One function of a `Module`, from `module[name]`. Results go into its array arguments.

    `function(*arguments, stream=None, workspace=None, sm_limit=None)` enqueues a call
    on CUDA arrays and numbers, and returns without waiting for it.

    Args:
        arguments: An array is any object with DLPack or `__cuda_array_interface__`.
        stream: A stream of PyTorch, CuPy or cuda.core, or a CUstream as an integer. The default is
            the current stream of the arrays' framework, and else CUDA's legacy default stream.
        workspace: Memory for the function's scratch buffers: a CUDA array of at least
            `workspace_size` bytes. The default is PyTorch's allocator if an argument is a
            tensor, and else a stream-ordered allocation.
        sm_limit: The most SMs that the call may plan for.
    """

    __module__ = "gpuc"

    def __init__(
        self,
        module: _runtime.Module,
        whole: Callable[[], _runtime.Module],
        entry: dict[str, Any],
        manifest: dict[str, Any],
    ) -> None:
        self._source: str = manifest.get("source") or ""
        self._source_name: str = manifest.get("source_name") or ""
        self._entry = entry
        # Unlike `module`, this is sure to have the PTX.
        self._whole = whole
        self._parameters: tuple[str, ...] = tuple(each["name"] for each in entry["arguments"])
        super().__init__(module, entry["name"], self._parameters)

    @property
    def name(self) -> str:
        return str(self._entry["name"])

    @property
    def launches(self) -> tuple[dict[str, Any], ...]:
        """The manifest's entry for each kernel launch that a call makes."""
        return tuple(self._entry["launches"])

    def workspace_size(
        self, /, *arguments: object, sm_limit: int | None = None, **named: object
    ) -> int:
        """The bytes of `workspace` that a call with these arguments needs. Nothing is launched."""
        return self._workspace_size(self._bind(arguments, named), {"sm_limit": sm_limit})

    def emulate(
        self,
        /,
        *arguments: object,
        sm_count: int | None = None,
        sm_limit: int | None = None,
        seed: int = 0,
        check_races: bool = True,
        max_steps: int | None = None,
        profile: bool = False,
        **named: object,
    ) -> Profile | None:
        """Runs the function's PTX on NumPy arrays and numbers, in the emulator's strict mode.

        Args:
            arguments: Arrays of bf16 and fp8 have the dtypes of `ml_dtypes`.
            sm_count: The SMs of the emulated GPU.
            sm_limit: The most of them that the call may plan for.
            seed: Picks the order of warps and of asynchronous completions.
            check_races: Whether to look for data races.
            max_steps: The most warp instructions that one block may execute.
            profile: Whether to return the bank conflicts and the modelled time.
        """
        document = _runtime.Function(self._whole(), self.name, self._parameters)._emulate(
            _interpreter.convert(self.name, self._parameters, self._bind(arguments, named)),
            integer_option("sm_count", sm_count, 1, 32),
            integer_option("sm_limit", sm_limit, 1, 32),
            integer_option("seed", seed, 0, 64),
            bool(check_races),
            integer_option("max_steps", max_steps, 1, 64),
            bool(profile),
        )
        return Profile(document) if profile else None

    def interpret(
        self, /, *arguments: object, max_steps: int | None = None, **named: object
    ) -> None:
        """Runs the function's source on NumPy arrays and numbers: the reference for its meaning.

        Args:
            arguments: As for `emulate`.
            max_steps: The most loop trips and calls in one iteration of a launch.
        """
        if not self._source:
            raise LaunchError(f"{self.name}: the manifest holds no source to interpret")
        values = _interpreter.convert(self.name, self._parameters, self._bind(arguments, named))
        _interpreter.run(self._source, self._source_name, self.name, values, max_steps)

    def _bind(self, given: tuple[object, ...], named: dict[str, object]) -> tuple[object, ...]:
        rest = self._parameters[len(given) :]
        unknown = next((name for name in named if name not in rest), None)
        missing = [name for name in rest if name not in named]
        if named and (unknown or missing):
            refuse_call(self.name, self._parameters, len(given), missing, unknown)
        return (*given, *(named[name] for name in rest if name in named))

    def __repr__(self) -> str:
        return f"<gpuc.Function {self.name}({', '.join(self._parameters)})>"
