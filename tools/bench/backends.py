"""Where kernels run: on a GPU, with PyTorch for memory and events, or in the emulator."""

import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import gpuc

from .kernel import Launch
from .operands import GUARD_BYTES, Bytes, Operand


class Backend(ABC):
    emulated: ClassVar[bool]
    # A round launches each contender once.
    warm_up_rounds: ClassVar[int]
    timed_rounds: ClassVar[int]
    # How `measure` works, for the report.
    clock: ClassVar[str]

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def upload(self, operand: Operand) -> tuple[Any, Any]:
        """A copy of the operand's memory, and the typed array between its guards."""

    @abstractmethod
    def download(self, memory: Any) -> Bytes:
        """Waits for all launches."""

    @abstractmethod
    def launch(
        self, function: gpuc.Function, arguments: Sequence[Any], sm_limit: int | None
    ) -> None:
        pass

    @abstractmethod
    def measure(self, launches: Sequence[Launch]) -> list[float]:
        """Runs the launches in order, and returns the milliseconds of each."""


class Emulator(Backend):
    emulated = True
    warm_up_rounds = 0
    timed_rounds = 3
    clock = "the host's clock around the emulator, which says nothing about a GPU"

    def describe(self) -> dict[str, Any]:
        return {"name": "emulator"}

    def upload(self, operand: Operand) -> tuple[Any, Any]:
        memory = operand.memory.copy()
        return memory, operand.view(memory)

    def download(self, memory: Bytes) -> Bytes:
        return memory

    def launch(
        self, function: gpuc.Function, arguments: Sequence[Any], sm_limit: int | None
    ) -> None:
        function.emulate(*arguments, sm_count=sm_limit)

    def measure(self, launches: Sequence[Launch]) -> list[float]:
        times = []
        for launch in launches:
            start = time.perf_counter()
            launch()
            times.append((time.perf_counter() - start) * 1e3)
        return times


class Gpu(Backend):
    emulated = False
    warm_up_rounds = 10
    timed_rounds = 100
    clock = "CUDA events around each launch, after writing 512 MiB to empty the L2 cache"

    def __init__(self) -> None:
        import torch

        if not torch.cuda.is_available():
            raise RuntimeError("PyTorch finds no GPU")
        self.torch = torch

    def describe(self) -> dict[str, Any]:
        device = self.torch.cuda.get_device_properties(0)
        return {
            "name": device.name,
            "capability": f"{device.major}.{device.minor}",
            "sms": device.multi_processor_count,
            "driver": _driver_version(),
            "pytorch_cuda": self.torch.version.cuda,
        }

    def upload(self, operand: Operand) -> tuple[Any, Any]:
        memory = self.torch.from_numpy(operand.memory).cuda()
        # Typed first: a slice of no bytes cannot change its type.
        elements = memory.view(getattr(self.torch, operand.element.name))
        guard = GUARD_BYTES // elements.element_size()
        return memory, elements[guard:-guard].view(operand.shape)

    def download(self, memory: Any) -> Bytes:
        self.torch.cuda.synchronize()
        data: Bytes = memory.cpu().numpy()
        return data

    def launch(
        self, function: gpuc.Function, arguments: Sequence[Any], sm_limit: int | None
    ) -> None:
        function(*arguments, sm_limit=sm_limit)

    def measure(self, launches: Sequence[Launch]) -> list[float]:
        cuda = self.torch.cuda
        # Far larger than L2, so that the host has queued the next launch before the write ends.
        # No time between two events is then spent waiting for the host.
        filler = self.torch.empty(128 << 20, dtype=self.torch.int32, device="cuda")
        events = [[cuda.Event(enable_timing=True) for _ in range(2)] for _ in launches]
        for launch, (start, end) in zip(launches, events, strict=True):
            filler.zero_()
            start.record()
            launch()
            end.record()
        cuda.synchronize()
        return [start.elapsed_time(end) for start, end in events]


def _driver_version() -> str | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=20).partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return None
