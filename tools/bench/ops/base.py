"""A kernel of `gpuc.ops` as a benchmark sees it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import gpuc.ops

from ..kernel import Kernel, Shape


class Op(Kernel):
    """One specialisation of an op, which is that for its first case.

    So all its cases, and the sizes at which it is timed, agree in their static extents, and have
    rows of whole 16 bytes wherever the first has. Nor may an array of the first case be empty or
    have an extent of 1, which leaves its strides open.
    """

    # The name in `gpuc.ops`.
    op: ClassVar[str]
    # The bytes that the fast variant is known to spill, none of them in any role's main loop.
    known_spill_bytes: ClassVar[int] = 0

    def call(self, shape: Shape, *arrays: Any) -> Sequence[object]:
        """The op's positional arguments, which may be None or views, from the operands' arrays."""
        return [*arrays, *self.scalars(shape)]

    def constants(self) -> Mapping[str, object]:
        """The op's compile-time parameters."""
        return {}

    def source(self, target: str) -> str:
        arguments = self.call(self.cases()[0].shape, *self.sample_arrays())
        return self._kernel.source(*arguments, **self.constants(), target=target)

    def arguments(self, shape: Shape, arrays: Sequence[Any]) -> Sequence[object]:
        bound = inspect.signature(self._kernel.__wrapped__).bind_partial(*self.call(shape, *arrays))
        bound.apply_defaults()
        return [argument for argument in bound.args if argument is not None]

    @property
    def _kernel(self) -> gpuc.Kernel:
        kernel: gpuc.Kernel = getattr(gpuc.ops, self.op)
        return kernel
