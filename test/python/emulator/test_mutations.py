"""Breaking any wait, arrival, fence, parity or count of a correct kernel draws a report.

A wrong result does not count. The mutants that survive are listed, with why they are harmless.
"""

import re

import blackwell
import hopper_cases
import own_kernels
import pytest
from mutants import mutate

from gpuc import emulator

WARPGROUP_WIDE = "a wgmma completes only once all four warps have issued it"
SAME_THREAD = "the same thread is on both sides of it"
SPARE = "it separates accesses to different buffers"

# For each kernel: whether it passes in strict mode, and patterns for the names of survivors.
FOREIGN = {
    "multicast_ring-nvcc": (True, {}),
    "pass_around-nvcc": (True, {}),
    "steal-clusters": (True, {}),
    "transpose_after_copies-mbarrier": (
        False,
        {"remove bar.sync #2": "the wait that follows orders the copies"},
    ),
    "ragged_gemm-aligned": (
        False,
        {
            "remove cp.async.commit_group #1": "the next group is waited for at the same time",
            "remove bar.sync #1": SPARE,
            "remove bar.sync #3": WARPGROUP_WIDE,
            "loosen cp.async.wait_group #2": "the last group fills a slot that is never used again",
        },
    ),
    "specialised_gemm-ring": (
        False,
        {
            "remove bar.sync #1": SAME_THREAD,
            "remove bar.sync #2": "the barrier that ends the previous iteration does its work",
            "remove bar.sync #3": WARPGROUP_WIDE,
            "remove bar.sync #4": SPARE,
            "remove bar.sync #6": "a barrier for the whole CTA follows at once",
            "remove barrier.sync #4": "the warps exit next, which releases the barrier too",
            "remove bar.warp.sync #[123]": SAME_THREAD,
        },
    ),
    "copied-accumulator": (
        False,
        {
            "remove bar.sync #2": "later barriers separate the read of the address from its reuse",
            "remove bar.sync #3": "another barrier follows before the MMA",
            "remove tcgen05.wait::ld #1": "using the loaded registers waits for them too",
        },
    ),
    "pipeline": (True, {"remove bar.warp.sync #1": "a barrier for the cluster follows at once"}),
    "pair-pipeline": (
        True,
        {"remove bar.warp.sync #1": "a barrier for the cluster follows at once"},
    ),
    "cute-pair-nvfp4": (True, {}),
    "specialised-gemm": (
        False,
        {
            "remove bar.sync #(2|9|1[0-5])": "another barrier follows before the roles start",
            "remove bar.sync #[678]": SAME_THREAD,
            "remove bar.warp.sync #[12]": SAME_THREAD,
            "loosen cp.async.bulk.wait_group.read #4": "CUTLASS too exits with stores in flight",
            "skip mbarrier.try_wait #4": "it waits for the phase before a new mbarrier's first",
            "remove (mbarrier.arrive #3|bar.sync #(19|20))": "nobody waits for the last arrival",
            "remove barrier.sync #1[23]": "the warps exit next, which releases the barrier too",
            "remove bar.sync #2[1-8]": "the one before it has already ended all use of the memory",
        },
    ),
}

# gpuc's code changes with the compiler, so these patterns name kinds and not places.
OWN = {
    "remove fence.proxy.async #1": "copies reach a new mbarrier through the generic proxy",
    r"remove bar.warp.sync #\d+": "stmatrix and elect.sync already involve the whole warp",
    r"remove wgmma.fence #\d+": "only wgmmas have touched the accumulator since the last fence",
}


def is_reported(launch, ptx, strict):
    try:
        # The second schedule is rarely needed: most reports follow from the order that is missing.
        for seed in range(2):
            launch(ptx, strict=strict, seed=seed)
    except (emulator.RaceError, emulator.DeadlockError, emulator.AccessError, emulator.TrapError):
        return True
    return False


def find_survivors(launch, strict):
    """The mutants that draw no report, although their instruction runs."""
    launch(strict=strict)
    mutants = list(mutate(launch.ptx, launch.entry))
    assert len(mutants) >= 6
    return [
        mutant.name
        for mutant in mutants
        if not is_reported(launch, mutant.ptx, strict) and is_reported(launch, mutant.probe, strict)
    ]


def unexplained(survivors, harmless):
    return [name for name in survivors if not any(re.fullmatch(p, name) for p in harmless)]


@pytest.mark.parametrize("name", FOREIGN)
def test_foreign_kernel(name):
    strict, harmless = FOREIGN[name]
    cases = hopper_cases.CASES | blackwell.CASES | blackwell.PIPELINES
    survivors = find_survivors(cases[name]().launch, strict)
    assert unexplained(survivors, harmless) == []
    assert [p for p in harmless if not any(re.fullmatch(p, name) for name in survivors)] == []


def find_repeated_waits(launch):
    """The waits that another follows with no arrival, copy or MMA between them."""
    text = launch.ptx.split(f".entry {launch.entry}(")[1].split(".entry")[0]
    between = text.split("mbarrier.try_wait")[1:-1]
    return [
        number
        for number, code in enumerate(between, 1)
        if not re.search(r"mbarrier\.|cp\.|wgmma\.|stmatrix|\$L", code)
    ]


def test_own_gemm(examples):
    # Several tiles on one cluster of two, each of more steps than the ring has slots.
    (launch,) = own_kernels.launches(examples / "gemm.mlir", extent=392, sm_count=2)
    implied = {
        f"skip mbarrier.try_wait #{number}": "slots are released in order, and the next is awaited"
        for number in find_repeated_waits(launch)
    }
    assert unexplained(find_survivors(launch, strict=True), OWN | implied) == []
