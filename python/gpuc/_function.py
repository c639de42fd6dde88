"""A compiled function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gpuc import _arguments, _interpreter, _runtime
from gpuc._arguments import integer_option
from gpuc._errors import LaunchError
from gpuc._profile import Profile

# DLPack's request that a producer order nothing.
_NO_STREAM = -1


class Function:
    """One function of a `Module`, from `module[name]`. Results go into its array arguments."""

    __module__ = "gpuc"

    def __init__(
        self, native: _runtime.Function, entry: dict[str, Any], manifest: dict[str, Any]
    ) -> None:
        self._source: str = manifest.get("source") or ""
        self._source_name: str = manifest.get("source_name") or ""
        self._native = native
        self._entry = entry
        self._parameters: list[str] = [argument["name"] for argument in entry["arguments"]]

    @property
    def name(self) -> str:
        return str(self._entry["name"])

    @property
    def launches(self) -> tuple[dict[str, Any], ...]:
        """The manifest's entry for each kernel launch that a call makes."""
        return tuple(self._entry["launches"])

    def __call__(
        self,
        *arguments: object,
        stream: object = None,
        workspace: object = None,
        sm_limit: int | None = None,
    ) -> None:
        """Enqueues a call on CUDA arrays and numbers, and returns without waiting for it.

        Args:
            arguments: An array is any object that supports DLPack.
            stream: A stream of PyTorch, CuPy or cuda.core, or a CUstream as an integer. The
                default is PyTorch's current stream if an argument is a tensor, and else
                CUDA's legacy default stream.
            workspace: Memory for the function's scratch buffers: a CUDA array of at least
                `workspace_size` bytes. The default is PyTorch's allocator if an argument is a
                tensor, and else a stream-ordered allocation.
            sm_limit: The most SMs that the call may plan for.
        """
        limit = integer_option("sm_limit", sm_limit, 1, 32)
        device = _arguments.torch_device(arguments)
        current = None if device is None else _arguments.torch_stream(device)
        handle = (current or 0) if stream is None else _arguments.stream_handle(stream)
        convert = partial(_arguments.for_device, stream=handle, is_torch_stream=handle == current)
        values = self._convert(arguments, convert)
        if workspace is not None:
            try:
                capsule = convert(workspace)
            except _arguments.Refusal as refusal:
                raise LaunchError(f"{self.name}: the workspace {refusal}") from refusal.__cause__
            memory = _runtime.describe_workspace(capsule, values)
            if memory is None:
                raise LaunchError(
                    f"{self.name}: the workspace must be a writable, contiguous, one-dimensional "
                    "array of bytes on the device of the arguments"
                )
            self._native.launch(values, handle, limit, *memory)
        elif (
            device is not None
            and "scratch" in self._entry
            and (size := self._native.workspace_size(values, limit))
        ):
            with _arguments.torch_memory(size, device, handle) as address:
                self._native.launch(values, handle, limit, address, size)
        else:
            self._native.launch(values, handle, limit, 0, 0)

    def workspace_size(self, *arguments: object, sm_limit: int | None = None) -> int:
        """The bytes of `workspace` that a call with these arguments needs. Nothing is launched."""
        limit = integer_option("sm_limit", sm_limit, 1, 32)
        convert = partial(_arguments.for_device, stream=_NO_STREAM, is_torch_stream=True)
        return self._native.workspace_size(self._convert(arguments, convert), limit)

    def emulate(
        self,
        *arguments: object,
        sm_count: int | None = None,
        sm_limit: int | None = None,
        seed: int = 0,
        check_races: bool = True,
        max_steps: int | None = None,
        profile: bool = False,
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
        document = self._native.emulate(
            self._convert(arguments, _arguments.for_emulator),
            integer_option("sm_count", sm_count, 1, 32),
            integer_option("sm_limit", sm_limit, 1, 32),
            integer_option("seed", seed, 0, 64),
            bool(check_races),
            integer_option("max_steps", max_steps, 1, 64),
            bool(profile),
        )
        return Profile(document) if profile else None

    def interpret(self, *arguments: object, max_steps: int | None = None) -> None:
        """Runs the function's source on NumPy arrays and numbers: the reference for its meaning.

        Args:
            arguments: As for `emulate`.
            max_steps: The most loop trips and calls in one iteration of a launch.
        """
        if not self._source:
            raise LaunchError(f"{self.name}: the manifest holds no source to interpret")
        values = self._convert(arguments, _arguments.for_emulator)
        _interpreter.run(self._source, self._source_name, self.name, values, max_steps)

    def __repr__(self) -> str:
        return f"<gpuc.Function {self.name}({', '.join(self._parameters)})>"

    def _convert(
        self, arguments: Sequence[object], convert: Callable[[object], object]
    ) -> list[object]:
        if len(arguments) != len(self._parameters):
            # The runtime refuses the count before it looks at a value.
            return list(arguments)
        values = []
        for parameter, argument in zip(self._parameters, arguments, strict=True):
            try:
                values.append(convert(argument))
            except _arguments.Refusal as refusal:
                message = f"{self.name}: argument '{parameter}' {refusal}"
                raise LaunchError(message) from refusal.__cause__
        return values
