"""Kernels that other compilers built for Hopper give NumPy's answer, and draw no report."""

import pytest
from foreign import HOPPER, compile_cuda
from hopper_cases import CASES

from gpuc import emulator


@pytest.mark.parametrize("name", CASES)
def test_foreign_kernel(name):
    case = CASES[name]()
    for seed in range(2):
        case.check(seed=seed)


def test_releasing_a_buffer_to_a_peer_needs_no_cluster_scope():
    case = CASES["multicast_ring-nvcc"]()
    ptx = case.launch.ptx.replace("arrive.release.cluster", "arrive.release.cta")
    assert ptx != case.launch.ptx
    case.check(ptx, strict=True)


def test_debug_build():
    """Nothing is inlined, and every variable is reached through a generic address."""
    CASES["multicast_ring-nvcc"]().check(compile_cuda("hopper_async.cu", HOPPER, "-G"))


def test_printf_and_assert(capsys):
    ptx = compile_cuda("hopper_async.cu")
    emulator.launch(ptx, "report", block=2, args=[2])
    assert capsys.readouterr().out.splitlines() == [
        "0:  0.00 ok  | 10000000000 a 100%",
        "1:  0.25 ok  | 10000000000 b 100%",
    ]
    with pytest.raises(emulator.TrapError, match=r"hopper_async.cu:\d+: threadIdx.x < limit"):
        emulator.launch(ptx, "report", block=3, args=[2])
