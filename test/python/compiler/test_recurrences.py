"""Loops whose carried accumulator is also read, and whose MMAs share their inputs with threads."""

import numpy as np
from kernels import build_all, compiled, small_integers

import gpuc
import gpuc.language as gl


def main_loop(module):
    return max(module.report["kernels"][0]["loops"], key=lambda loop: loop["tensor_cycles"])


def check(module, name, inputs, out):
    expected = out.copy()
    module[name].emulate(*inputs, out)
    module[name].interpret(*inputs, expected)
    np.testing.assert_array_equal(out, expected)


def draw(count, shape=(320, 64)):
    return list(np.random.default_rng(0).integers(-1, 2, (count, *shape)).astype(np.float16))


@gpuc.kernel
def running_products(a, b, c, out):
    """The first MMA of the sum that is stored is awaited last, for the sake of its slot."""
    for _ in gl.grid(1):
        total = gl.zeros((64, 64))
        for i in range(0, len(a), 64):
            x, y, z = (each[i : i + 64, :64] for each in (a, b, c))
            own = gl.maximum(x @ y.T, 0).astype(a.dtype)
            out[i : i + 64, :64] = x @ total.astype(a.dtype) + own @ z
            total += y.T @ z


def test_no_wait_is_looser_than_the_one_before():
    inputs, out = draw(3), np.zeros((320, 64), np.float32)
    module = compiled(running_products.source(*inputs, out, target="sm_90a"))
    assert main_loop(module)["stages"] > 1
    assert [kernel["ptxas_messages"] for kernel in module.report["kernels"]] == [[], []]
    running = None
    for line in module.ptx.splitlines():
        if "wgmma.wait_group" in line:
            count = int(line.split()[-1].rstrip(";"))
            assert running is None or count < running
            running = count
        elif "wgmma.commit_group" in line and running is not None:
            running += 1
        elif line.startswith("$L__BB"):
            running = None
    check(module, "running_products", inputs, out)


@gpuc.kernel
def exclusive_sums(a, b, out):
    for _ in gl.grid(1):
        total = gl.zeros((64, 64))
        for i in range(0, len(a), 64):
            before, total = total, total + a[i : i + 64, :64] @ b[i : i + 64, :64]
            out[i : i + 64, :64] = before


def test_an_accumulator_is_read_before_it_is_overwritten():
    inputs, out = draw(2), np.zeros((320, 64), np.float16)
    module = build_all(exclusive_sums.source(*inputs, out, target="sm_90a"))
    starts = {node["name"]: node["start"] for node in main_loop(module)["nodes"]}
    assert starts["truncf"] < starts["mma"]
    check(module, "exclusive_sums", inputs, out)


@gpuc.kernel
def weighted_gram(a, weights, out):
    for _ in gl.grid(1, split=(1, 1), overlap="pipelined"):
        total = gl.zeros((64, 64))
        for i in range(0, len(a), 64):
            x, w = a[i : i + 64, :64], weights[i : i + 64]
            total += x @ x.T * (w - w[:, None]) + x
        out[:64, :64] = total


def test_a_slot_is_read_in_several_layouts():
    weights = small_integers(np.random.default_rng(0), (320,), np.float32)
    inputs, out = [*draw(1), weights], np.zeros((64, 64), np.float32)
    module = build_all(weighted_gram.source(*inputs, out, target="sm_90a"))
    fast = module.ptx.split(".entry")[1]
    # One ring for each of x, w and out, and no barrier but that after their set-up.
    assert len(module.report["kernels"][0]["rings"]) == 3
    assert fast.count("bar.sync") == 1
    check(module, "weighted_gram", inputs, out)


@gpuc.kernel
def uneven_heights(a, b, out):
    """The state is a left operand, which only warpgroups that split its rows can hold."""
    for _ in gl.grid(1):
        state = gl.zeros((128, 128))
        for i in range(0, len(a), 64):
            x, y = a[i : i + 64, :128], b[i : i + 64, :128]
            mixed = gl.maximum(x @ y.T, 0).astype(a.dtype)
            out[i : i + 64, :128] = (state.astype(a.dtype) @ x.T + y.T @ mixed).T
            state += y.T @ x


def test_a_split_that_pads_rows_is_tried():
    inputs, out = draw(2, (320, 128)), np.zeros((320, 128), np.float16)
    module = build_all(uneven_heights.source(*inputs, out, target="sm_90a"))
    splits = module.report["kernels"][0]["splits"]
    assert [split["warpgroups"] for split in splits if split["chosen"]] == ["2x1"]
    check(module, "uneven_heights", inputs, out)


@gpuc.kernel
def largest_biased(a, b, bias, out):
    """The product and the bias would each fill half of the registers."""
    for _ in gl.grid(1):
        x, top = a[:128, :128], gl.zeros(128)
        for j in range(0, len(b), 256):
            top = gl.maximum(top, (x @ b[j : j + 256, :128].T + bias[j : j + 256]).max(1))
        out[:128] = top


def test_mmas_run_ahead_of_a_role_without_spare_registers():
    inputs, out = [*draw(2, (600, 128)), np.arange(600, dtype=np.float32)], np.zeros(128, "f4")
    module = build_all(largest_biased.source(*inputs, out, target="sm_100a"))
    assert main_loop(module)["interval"] == main_loop(module)["tensor_cycles"]
    check(module, "largest_biased", inputs, out)
