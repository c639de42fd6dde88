"""What the runner needs to know of a kernel, and the rows that it runs."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .operands import Operand
from .triton_call import TritonCall

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "docs/examples"
GPUC = ROOT / "build/bin/gpuc"
OURS = "gpuc"
HOPPER, BLACKWELL = "sm_90a", "sm_100a"

Shape = tuple[int, ...]
Launch = Callable[[], object]


def is_on_blackwell(tensor: Any) -> bool:
    if not getattr(tensor, "is_cuda", False):
        return False
    import torch

    return bool(torch.cuda.get_device_capability(tensor.device)[0] >= 10)


@dataclass(frozen=True)
class Peer:
    """Another implementation. Of several with one name, the fastest is reported."""

    name: str
    configuration: str
    # Takes the kernel's arrays, and returns what is timed. If that allocates its own results, it
    # returns them in a dict by the outputs' names, and only those are checked.
    bind: Callable[..., Launch]


class Kernel(ABC):
    """One function of a source program, and how to judge it. Instances are pickled."""

    unit: ClassVar[str] = "TFLOP/s"

    @property
    @abstractmethod
    def name(self) -> str:
        """Unique, and fit for a file name."""

    @property
    def program(self) -> str:
        """Names the source. Kernels that share one are compiled together."""
        return self.name

    @property
    def entry(self) -> str | None:
        """The function, if the source has several."""
        return None

    @abstractmethod
    def source(self, target: str) -> str: ...

    @abstractmethod
    def operands(self, shape: Shape, rng: np.random.Generator) -> list[Operand]:
        """Random arrays in order, with the values that the outputs must take."""

    def scalars(self, shape: Shape) -> Sequence[float]:
        """The arguments that follow the arrays."""
        return ()

    def arguments(self, shape: Shape, arrays: Sequence[Any]) -> Sequence[object]:
        """What the compiled function is called with, given the operands' arrays."""
        return [*arrays, *self.scalars(shape)]

    @abstractmethod
    def work(self, shape: Shape) -> int:
        """What `unit` counts: operations or bytes."""

    @abstractmethod
    def cases(self) -> Sequence["Case"]:
        """Problems that are hard to get right."""

    def peers(self, emulated: bool) -> Sequence[Peer]:
        return ()

    def triton_configurations(self) -> Sequence[Any]:
        """Those of the Triton peer, if there is one."""
        return ()

    def static_triton_configuration(self, target: str) -> Any | None:
        """The one that static figures are given for."""
        return next(iter(self.triton_configurations()), None)

    def triton_calls(self, configuration: Any, target: str, *arrays: Any) -> Sequence[TritonCall]:
        """That peer's launches on the operands' arrays, which are NumPy's or PyTorch's."""
        raise NotImplementedError

    def triton_peers(self) -> list[Peer]:
        def bind(configuration: object, *tensors: Any) -> Launch:
            target = BLACKWELL if is_on_blackwell(tensors[0]) else HOPPER
            launches = [call.bind() for call in self.triton_calls(configuration, target, *tensors)]
            return lambda: [launch() for launch in launches]

        return [
            Peer("Triton", str(configuration), functools.partial(bind, configuration))
            for configuration in self.triton_configurations()
        ]

    def sample_arrays(self) -> list[Any]:
        """The arrays of the first case, in host memory."""
        operands = self.operands(self.cases()[0].shape, np.random.default_rng(0))
        return [operand.view(operand.memory) for operand in operands]

    def static_triton_calls(self, target: str) -> Sequence[TritonCall]:
        """The launches of the Triton peer that static figures are given for."""
        if (configuration := self.static_triton_configuration(target)) is None:
            return []
        return self.triton_calls(configuration, target, *self.sample_arrays())


@dataclass(frozen=True)
class Case:
    shape: Shape
    # Fewer SMs make a small problem have more tiles than SMs.
    sm_limit: int | None = None
    # Too large to emulate.
    hardware_only: bool = False

    def __str__(self) -> str:
        return "x".join(map(str, self.shape)) + (
            f" on {self.sm_limit} SMs" if self.sm_limit else ""
        )


@dataclass(frozen=True)
class Row:
    """The work of one subprocess. A timed row has one case."""

    kernel: Kernel
    cases: Sequence[Case]
    timed: bool = False
    limit_s: float = 90
    # The names of peers that this row leaves out.
    without: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.kernel.name} {self.cases[0]}" if self.timed else self.kernel.name


def timed(kernel: Kernel, shape: Shape, without: Sequence[str] = ()) -> Row:
    return Row(kernel, [Case(shape, hardware_only=True)], timed=True, without=without)


@dataclass(frozen=True)
class Build:
    name: str
    wait_limit_ms: int

    def path(self, folder: Path, kernel: Kernel) -> Path:
        return folder / f"{kernel.program}.{self.name}.cubin"


# In the order in which they run. In the first, a deadlock traps and so cannot hold the device.
BUILDS = (Build("bounded", wait_limit_ms=2000), Build("normal", wait_limit_ms=0))
