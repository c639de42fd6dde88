"""The timing model: each of its parts alone, whole schedules, and other compilers' kernels."""

import functools
import itertools
import json

import attention_loops
import hopper_cases
import ml_dtypes
import numpy as np
import own_kernels
import pytest
import tcgen05
from foreign import aligned
from snippets import kernel, wait

from gpuc import emulator

FMA = "fma.rn.f32 %r{0}, %r{0}, %t, %t;"
EXP = "ex2.approx.ftz.f32 %r{0}, %r{0};"
ZERO = "".join(f"mov.b32 %r{i}, 0;" for i in range(16))
FENCE = "fence.acq_rel.cta;"
INIT = "@%first mbarrier.init.shared.b64 [%bar], 1; fence.proxy.async; bar.sync 0;"
COPY = """@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {0};
    @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes
        [%smem], [%out], {0}, [%bar];"""


def profile(ptx, block=32, **options):
    options = {"shared_bytes": 8192 + 64, "check_races": False, **options}
    args = [aligned(1 << 16)]
    return emulator.launch(ptx, "k", block=block, args=args, profile=True, **options).profile


def model(body, block=32, **options):
    return profile(kernel(ZERO + FENCE + body), block, **options).launches[0]["modelled"]


def cycles(body, block=32, **options):
    return model(body, block, **options)["cycles"]


def cost(piece, block=32, before="", after=""):
    """What one more repetition of `piece` adds."""
    few, many = (cycles(before + piece * count + after, block) for count in (16, 48))
    return (many - few) / 32


def spread(instruction):
    return "".join(instruction.format(i) for i in range(16))


def mma(columns, a="%d0"):
    sums = ", ".join(f"%s{i}" for i in range(columns // 2))
    tail = "1, 1, 1, 0, 0" if a == "%d0" else "1, 1, 1, 0"
    return (
        f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16 {{{sums}}}, {a}, %d0, {tail};"
    )


MMA_SETUP = (
    ".reg .b32 %s<128>; shr.u32 %x, %smem, 4; mov.b64 %d0, {%x, 0}; wgmma.fence.sync.aligned;"
)
MMA_DRAIN = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"


# ---------------------------------------------------------------------------------------------
# Units


@pytest.mark.parametrize(
    ("instruction", "each"),
    [
        (FMA, 1),
        (EXP, 8),
        ("max.f32 %r{0}, %r{0}, %t;", 2),
        ("cvt.rn.bf16x2.f32 %r{0}, %r{0}, %t;", 2),
        ("cvt.rn.f32.s32 %r{0}, %r{0};", 8),
        ("mov.b32 %r{0}, %t;", 0),
    ],
)
def test_rates_of_a_subcore(instruction, each):
    assert cost(spread(instruction)) == 16 * each
    assert cost(spread(instruction), block=128) == 16 * each
    assert cost(spread(instruction), block=256) == 32 * each


@pytest.mark.parametrize(
    ("piece", "latency"),
    [
        (FMA.format(0), 4),
        (FMA.format(0) + "mov.b64 %d0, {%r0, %t}; mov.b64 {%r0, %r1}, %d0;", 4),
        ("shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;", 24),
        ("add.u32 %y, %r0, 0; ld.shared.u32 %r0, [%y];", 29),
        ("ld.global.u64 %d0, [%d1]; add.u64 %d1, %d0, %out;", 263 + 1 + 8),
    ],
)
def test_latencies(piece, latency):
    before = "st.shared.u32 [%smem], %smem; mov.b32 %r0, %smem; mov.b64 %d1, %out;"
    assert cost(piece, before=before) == latency


def test_independent_work_is_interleaved_but_not_across_a_fence():
    exponentials = "".join(EXP.format(i) for i in range(8))
    products = "".join(FMA.format(8 + i % 8) for i in range(56))
    assert cost(exponentials + products + FENCE) == cost(products + exponentials + FENCE) == 65
    assert cost(exponentials + FENCE + products + FENCE) > 56 + 56


def test_subcores_share_the_wavefronts_of_shared_memory():
    load = spread("ld.shared.u32 %r{0}, [%y];")
    assert cost(load, 128, "and.b32 %y, %t, 31; mad.lo.u32 %y, %y, 4, %smem;") == 64
    assert cost(load, 128, "and.b32 %y, %t, 31; mad.lo.u32 %y, %y, 16, %smem;") == 4 * 64


@pytest.mark.parametrize(
    ("columns", "a", "each"),
    [(256, "%d0", 128), (64, "%d0", 32), (32, "%d0", 24), (32, "{%r0, %r1, %r2, %r3}", 16)],
)
def test_wgmma_is_bound_by_the_tensor_cores_or_by_its_operands(columns, a, each):
    assert cost(mma(columns, a), 128, MMA_SETUP, MMA_DRAIN) == each
    assert cost(mma(columns, a), 256, MMA_SETUP, MMA_DRAIN) == 2 * each


def test_work_before_a_wgmma_wait_is_hidden():
    start = MMA_SETUP + mma(256) * 3
    assert cycles(start + spread(EXP) + MMA_DRAIN, 128) == cycles(start + MMA_DRAIN, 128)
    assert cycles(start + MMA_DRAIN + spread(EXP), 128) > cycles(start + MMA_DRAIN, 128) + 120


def test_a_warp_cannot_run_far_ahead_of_its_wgmmas():
    full, drained = model(MMA_SETUP + mma(256) * 10 + MMA_DRAIN, 128)["waits"]
    assert full["instruction"].startswith("wgmma.mma_async")
    assert full["cycles"] == pytest.approx(7 * 128, abs=10)
    assert drained["cycles"] == pytest.approx(3 * 128 + 32, abs=10)


def test_mma_sync_takes_its_subcores_tensor_core():
    form = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r0, %r1, %r2, %r3}"
    piece = form + ", {%t, %t, %t, %t}, {%t, %t}, {%r4, %r5, %r6, %r7};"
    assert (cost(piece, 128), cost(piece, 256)) == (4, 8)


# ---------------------------------------------------------------------------------------------
# Copies and barriers


def test_a_bulk_copy_has_a_latency_and_a_bandwidth():
    small, large = (model(INIT + COPY.format(size) + wait()) for size in (1024, 8192))
    assert large["cycles"] - small["cycles"] == (8192 - 1024) / 64
    longest = small["waits"][0]
    assert longest["instruction"].startswith("mbarrier.try_wait")
    assert 433 < longest["cycles"] < 433 + 16 + 30


@pytest.mark.parametrize(
    ("start", "finish"),
    [
        (INIT + COPY.format(1024), wait()),
        (
            "cp.async.ca.shared.global [%mine], [%result], 4; cp.async.commit_group;",
            "cp.async.wait_group 0;",
        ),
        (
            "@%first mbarrier.init.shared.b64 [%bar], 32; bar.sync 0;"
            "cp.async.ca.shared.global [%mine], [%result], 4;"
            "cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];",
            wait(),
        ),
        (
            "@%first cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 128;"
            "cp.async.bulk.commit_group;",
            "cp.async.bulk.wait_group 0;",
        ),
    ],
)
def test_a_copy_overlaps_only_the_work_before_its_wait(start, finish):
    start = "st.shared.u32 [%mine], 0;" + start
    alone = cycles(start + finish)
    assert alone > 263
    assert cycles(start + spread(EXP) + finish) == alone
    assert cycles(start + finish + spread(EXP)) > alone + 120


def test_arriving_at_a_named_barrier_does_not_block():
    def run(first_warp):
        return cycles(
            f"""@%upper bra late; {first_warp} 1, 64; {spread(EXP) * 4} exit;
            late: {spread(EXP) * 4} bar.sync 1, 64;""",
            64,
        )

    assert run("bar.sync") - run("bar.arrive") == pytest.approx(4 * 16 * 8, abs=20)


def test_lanes_that_wait_for_their_own_warp_do_not_hang_the_model():
    body = """barrier.cluster.arrive; barrier.cluster.wait;
        @!%first bra rest; barrier.cluster.arrive; barrier.cluster.wait; exit;
        rest: barrier.cluster.arrive; barrier.cluster.wait;"""
    assert cycles(body, grid=2, cluster=2) > 2 * 180


def test_the_first_sm_runs_its_share_of_the_blocks_as_they_fit():
    chain = "".join(FMA.format(0) for _ in range(200))
    options = {"grid": 9, "sm_count": 2}
    together, apart = model(chain, **options), model(chain, shared_bytes=200_000, **options)
    assert (together["blocks"], together["resident_blocks"], apart["resident_blocks"]) == (5, 5, 1)
    assert together["cycles"] < 1.3 * cycles(chain)
    assert apart["cycles"] == pytest.approx(5 * cycles(chain), rel=0.02)


def tensor_cost(piece, after, ctas=1):
    def run(count):
        launch = tcgen05.wrap(*[piece] * count, after, ctas=ctas)
        return launch(profile=True, check_races=False).profile.launches[0]["modelled"]["cycles"]

    return (run(48) - run(16)) / 32


@pytest.mark.parametrize(
    ("m", "n", "ctas", "a", "expected"),
    [
        (128, 128, 1, None, 64),
        (64, 128, 1, None, 64),
        (256, 128, 2, None, 64),
        # Reading A from shared memory takes longer than so few columns do.
        (128, 64, 1, None, 48),
        (128, 64, 1, "[%cells + 64]", 32),
    ],
)
def test_a_tcgen05_mma_takes_its_products_or_its_operands(m, n, ctas, a, expected):
    piece = tcgen05.mma(tcgen05.descriptor(m, n), a=a)
    assert tensor_cost(piece, tcgen05.COMPLETE, ctas) == pytest.approx(expected, abs=1)


def test_a_wait_exposes_the_latency_of_tensor_memory():
    assert tensor_cost(tcgen05.load(), "") < 4
    assert tensor_cost(tcgen05.load() + tcgen05.WAIT_LD, "") == pytest.approx(34, abs=2)


# ---------------------------------------------------------------------------------------------
# Loops


@functools.cache
def schedule(name):
    return profile(attention_loops.build(name), 256, check_races=True, strict=True)


def figures(name):
    return schedule(name).launches[0]["modelled"]


def test_schedules_rank_serial_pipelined_alternating():
    ranked = [figures(name) for name in ("serial", "pipelined", "alternating")]
    for slower, faster in itertools.pairwise(ranked):
        assert slower["cycles"] > 1.02 * faster["cycles"]
        assert slower["occupancy"]["tensor"] < faster["occupancy"]["tensor"]
    assert ranked[0]["main_loop"]["occupancy"]["tensor"] < 0.95
    assert ranked[2]["main_loop"]["interval"] == attention_loops.TENSOR_CYCLES
    assert ranked[2]["main_loop"]["occupancy"]["tensor"] == 1


@pytest.mark.parametrize("name", ["pipelined", "alternating"])
def test_an_early_wait_is_slower_and_is_named(name):
    right, wrong = figures(name), figures(f"{name}, early wait")
    assert wrong["cycles"] > 1.02 * right["cycles"]
    assert wrong["main_loop"]["occupancy"]["tensor"] < right["main_loop"]["occupancy"]["tensor"]

    def waiting(result):
        waits = result["main_loop"]["waits"]
        return sum(w["cycles"] for w in waits if w["instruction"].startswith("wgmma.wait_group"))

    assert waiting(wrong) > waiting(right) + 100 * wrong["main_loop"]["trips"]


def test_the_main_loop_leaves_out_the_work_of_an_outer_loop():
    body = f"""{MMA_SETUP} mov.u32 %y, 0;
        outer: mov.u32 %z, 0; wgmma.fence.sync.aligned;
        inner: {mma(256)} {mma(64)} add.u32 %z, %z, 1; setp.lt.u32 %p, %z, 13; @%p bra inner;
        {MMA_DRAIN} {spread(EXP) * 16}
        add.u32 %y, %y, 1; setp.lt.u32 %p, %y, 4; @%p bra outer;"""
    result = model(body, 128)
    assert (result["main_loop"]["interval"], result["main_loop"]["trips"]) == (160, 6)
    assert "m64n256" in result["main_loop"]["instruction"]
    assert result["occupancy"]["tensor"] < 0.5
    assert model(MMA_SETUP + mma(256) + MMA_DRAIN, 128)["main_loop"] is None


def test_tritons_gemm_is_bound_by_the_tensor_cores():
    shapes = {"block": (128, 256, 64), "shape": (128, 256, 1024)}
    case = hopper_cases.tma_gemm(ml_dtypes.bfloat16, False, False, ctas=1, num_warps=8, **shapes)
    result = case.check(profile=True).profile.launches[0]["modelled"]
    assert result["main_loop"]["interval"] == pytest.approx(2 * 128 * 256 * 64 / 4096, rel=0.05)
    assert result["occupancy"]["tensor"] < result["main_loop"]["occupancy"]["tensor"]


def test_tritons_attention_does_the_work_that_its_shape_implies():
    result = hopper_cases.attention(128, 1024).check(profile=True).profile
    loop = result.launches[0]["modelled"]["main_loop"]
    work = {unit: share * loop["interval"] for unit, share in loop["occupancy"].items()}
    assert work["tensor"] == pytest.approx(2 * 2 * 128 * 64 * 64 / 4096, rel=0.05)
    assert work["sfu"] == pytest.approx(128 * 64 / 16, rel=0.1)
    # It waits for the scores with nothing else to do.
    assert loop["occupancy"]["tensor"] < 0.6


@pytest.mark.parametrize(
    "name", ["gemm-f16", "tma_gemm-cluster", "specialised_gemm-ring", "multicast_ring-nvcc"]
)
def test_the_seed_changes_no_figure(name):
    case = hopper_cases.CASES[name]()
    first, *others = (case.check(profile=True, seed=seed).profile.launches for seed in range(3))
    assert others == [first, first]


def test_the_seed_changes_no_figure_of_gpucs_gemm(examples):
    (launch,) = own_kernels.launches(examples / "gemm.mlir", extent=272)
    first, second = (launch(profile=True, seed=seed).profile.launches for seed in range(2))
    assert first == second


# ---------------------------------------------------------------------------------------------
# Output


def test_the_trace_has_a_track_for_each_warp_and_unit(tmp_path):
    schedule("alternating").write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    assert {"tensor", *(f"warpgroup {i // 4}, warp {i}" for i in range(8))} == set(names)
    assert {"issue", "fma", "sfu", "tensor"} <= {e["name"] for e in events if e["ph"] == "C"}

    spans = {n: [e for e in events if e["ph"] == "X" and e["tid"] == names[n]] for n in names}
    for track in spans.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(track))
    assert sum(e["dur"] for e in spans["tensor"]) == 12 * attention_loops.TENSOR_CYCLES
    owners = [e["name"].split(":")[0] for e in spans["tensor"]]
    assert owners == ["warpgroup 0", "warpgroup 1"] * 12
    assert any("bar.sync %r1" in e["name"] for e in spans["warpgroup 1, warp 4"])


def test_every_time_in_the_summary_is_called_modelled():
    timed = [
        line for line in str(schedule("serial")).splitlines() if "cycle" in line or "%" in line
    ]
    assert len(timed) > 4
    assert all(line.split()[0] == "modelled" for line in timed)


def test_the_tool_prints_the_profile_and_writes_the_trace(run_tool, examples, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((64, 64), np.float32))
    command = ["gpuc", "run", examples / "transpose.mlir", "x.npy", "out=y.npy:64x64"]
    done = run_tool(*command, "--emulate", "--profile", "--trace", "t.json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "0 from bank conflicts" in done.stdout
    assert json.loads((tmp_path / "t.json").read_text())["summary"] == done.stdout

    for options, message in [
        (["--profile"], "applies only with --emulate"),
        (["--interpret", "--trace", "u.json"], "does not go with --interpret"),
        (["--emulate", "--trace", "missing/u.json"], "missing/u.json"),
        (["--emulate", "--trace", "y.npy"], "y.npy"),
    ]:
        refused = run_tool(*command, *options, cwd=tmp_path)
        assert (refused.returncode, message in refused.stderr) == (1, True), refused.stderr
