"""The count of bank conflicts, on handwritten PTX whose wavefronts are known."""

import numpy as np
import pytest
from snippets import kernel

from gpuc import emulator

LOAD = {
    1: "ld.shared.u8 %r0, [%y];",
    2: "ld.shared.u16 %h, [%y];",
    4: "ld.shared.u32 %r0, [%y];",
    8: "ld.shared.v2.u32 {%r0, %r1}, [%y];",
    16: "ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [%y];",
}
LANES = np.arange(32)


def profile(access, offsets, grid=1, **text):
    """Runs `access` in one warp, with `%y` at each lane's offset. A negative one sits out."""
    body = f"""mad.wide.u32 %d0, %t, 4, %out; ld.global.u32 %x, [%d0];
        setp.ge.s32 %p, %x, 0; add.u32 %y, %smem, %x; cvt.u64.u32 %d1, %y; cvta.shared.u64 %d1, %d1;
        mov.u32 %r0, 0; mov.u32 %r1, 0; mov.u32 %r2, 0; mov.u32 %r3, 0;
        {access}"""
    ptx = kernel(body, **text)
    args = [np.array(offsets, np.int32)]
    options = {"shared_bytes": 8192, "check_races": False, "profile": True}
    return emulator.launch(ptx, "k", grid, 32, args=args, **options).profile


def count(access, offsets):
    """The wavefronts, and how many of them are excess."""
    (launch,) = profile(access, offsets).launches
    assert (
        sum(c["excess_wavefronts"] for c in launch["bank_conflicts"])
        == (launch["excess_wavefronts"])
    )
    return launch["wavefronts"], launch["excess_wavefronts"]


@pytest.mark.parametrize(
    ("size", "stride", "wavefronts", "ideal"),
    [
        (1, 1, 1, 1), (2, 2, 1, 1), (2, 8, 2, 1), (1, 128, 32, 1),
        (4, 0, 1, 1), (4, 4, 1, 1), (4, 8, 2, 1), (4, 12, 1, 1), (4, 32, 8, 1), (4, 128, 32, 1),
        (4, 132, 1, 1),
        (8, 8, 2, 2), (8, 16, 4, 2), (8, 24, 2, 2), (8, 128, 32, 2),
        (16, 16, 4, 4), (16, 32, 8, 4), (16, 128, 32, 4), (16, 144, 4, 4),
    ],
)  # fmt: skip
def test_strided_loads(size, stride, wavefronts, ideal):
    assert count(LOAD[size], LANES * stride) == (wavefronts, wavefronts - ideal)


def test_only_the_lanes_of_one_phase_conflict():
    assert count(LOAD[16], LANES % 8 * 16 + LANES // 8 * 1024) == (4, 0)
    # The same addresses, dealt out so that each phase has four in one group of banks.
    assert count(LOAD[16], LANES // 4 * 16 + LANES % 4 * 1024) == (16, 12)


def test_a_word_is_broadcast_to_any_lanes():
    assert count(LOAD[4], LANES % 3 * 128) == (3, 2)


def test_idle_lanes_and_phases_cost_nothing():
    assert count("@%p " + LOAD[4], np.where(LANES < 5, LANES * 128, -1)) == (5, 4)
    assert count("@%p " + LOAD[16], np.where(LANES < 9, LANES * 16, -1)) == (2, 0)
    assert count("@%p " + LOAD[4], [-1] * 32) == (0, 0)


@pytest.mark.parametrize(
    ("access", "size"),
    [
        ("st.shared.u32 [%y], %t;", 4),
        ("st.shared.v4.u32 [%y], {%t, %t, %t, %t};", 16),
        ("ld.u32 %r0, [%d1];", 4),
        ("st.u64 [%d1], %d0;", 8),
        ("atom.shared.add.u32 %r0, [%y], 1;", 4),
        ("red.shared.max.u32 [%y], %t;", 4),
        ("cp.async.ca.shared.global [%y], [%out], 4; cp.async.wait_all;", 4),
        ("cp.async.cg.shared.global [%y], [%out], 16, 0; cp.async.wait_all;", 16),
    ],
)
def test_every_kind_of_access(access, size):
    assert count(access, LANES * size) == (size // 4, 0)
    assert count(access, LANES * size * 4) == (size, size - size // 4)


def test_atomics_on_one_word_take_turns_but_do_not_conflict():
    assert count("red.shared.add.u32 [%y], 1;", LANES * 0) == (32, 0)
    assert count("red.shared.add.u32 [%y], 1;", LANES % 2 * 128) == (32, 16)


@pytest.mark.parametrize("matrices", [1, 2, 4])
@pytest.mark.parametrize(
    "form",
    [
        "ldmatrix.sync.aligned.m8n8.x{0}.shared.b16 {{{1}}}, [%y];",
        "ldmatrix.sync.aligned.m8n8.x{0}.trans.shared.b16 {{{1}}}, [%y];",
        "stmatrix.sync.aligned.m8n8.x{0}.shared.b16 [%y], {{{1}}};",
    ],
)
def test_matrices(form, matrices):
    access = form.format(matrices, ", ".join(f"%r{i}" for i in range(matrices)))
    assert count(access, LANES * 128) == (8 * matrices, 7 * matrices)
    assert count(access, LANES * 64) == (4 * matrices, 3 * matrices)
    assert count(access, LANES * 128 + LANES % 8 * 16) == (matrices, 0)


def test_mbarriers_are_not_counted():
    assert count("mbarrier.init.shared.b64 [%y], 1;", LANES * 128) == (0, 0)


def test_conflicts_are_listed_by_line_over_all_blocks():
    access = f".loc 1 7 3\n{LOAD[16]}\n.loc 1 9 5\n{LOAD[4]}\nld.shared.u32 %r0, [%smem];"
    result = profile(access, LANES * 32, grid=3, declarations='.file 1 "user.py"')
    worst, other = result.launches[0]["bank_conflicts"]
    assert worst == {
        "ptx_line": other["ptx_line"] + 2,
        "instruction": LOAD[4],
        "source": "user.py:9:5",
        "wavefronts": 24,
        "excess_wavefronts": 21,
    }
    assert (other["source"], other["excess_wavefronts"]) == ("user.py:7:3", 12)
    assert f"24 for an ideal 3 at ptx:{worst['ptx_line']} (user.py:9:5): ld.shared" in str(result)


def test_there_is_no_profile_unless_it_is_asked_for():
    assert emulator.launch(kernel(""), "k", args=[None]).profile is None
