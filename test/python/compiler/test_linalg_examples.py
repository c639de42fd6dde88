"""The examples in linalg: their launches, and their results on ragged shapes."""

import math

import ml_dtypes
import numpy as np
import pytest
from kernels import Guarded, aligned, build_all, compiled, rounded, small_integers, wide

import gpuc
from tools.bench import llama

BF16, F32 = ml_dtypes.bfloat16, np.float32
# The first is aligned for TMA, and the others are not.
PRODUCTS = [(150, 264, 136), (131, 77, 45), (1, 1, 1)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def example(examples, target):
    """Gives the function of an example, which must be one launch without spills."""

    def load(name):
        function = build_all(examples / "linalg" / f"{name}.mlir")[name]
        assert len(function.launches) == 1
        return function

    return load


def call(function, arguments, *outputs):
    """Each output is a shape and a type."""
    guarded = [Guarded(*output) for output in outputs]
    arguments = [*arguments, *(output.array for output in guarded)]
    profile = function.emulate(*arguments, sm_count=2, profile=True)
    assert not any(launch["bank_conflicts"] for launch in profile.launches)
    return [output.result() for output in guarded]


def normal(rng, shape, dtype, scale=1.0):
    return aligned(scale * rng.standard_normal(shape), dtype)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_linear_gelu(example, rng):
    for m, n, k in PRODUCTS:
        x, w = normal(rng, (m, k), BF16), normal(rng, (n, k), BF16, k**-0.5)
        bias, residual = normal(rng, (n,), F32), normal(rng, (m, n), BF16)
        (y,) = call(example("linear_gelu"), [x, w, bias, residual], ((m, n), BF16))
        z = wide(x) @ wide(w).T + bias
        gelu = z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
        np.testing.assert_allclose(y, gelu + wide(residual), 2**-8, 1e-5)


def test_gated_mlp(example, rng):
    for m, n, k in PRODUCTS:
        x = normal(rng, (m, k), BF16)
        gate, up = (normal(rng, (k, n), BF16, k**-0.5) for _ in "gu")
        (y,) = call(example("gated_mlp"), [x, gate, up], ((m, n), BF16))
        gates, values = wide(x) @ wide(gate), wide(x) @ wide(up)
        np.testing.assert_allclose(y, gates / (1 + np.exp(-gates)) * values, 2**-8, 1e-5)


def test_rmsnorm_fp8(example, rng):
    for m, n in [(7, 1024), (3, 301), (2, 9001)]:
        x, residual = (normal(rng, (m, n), BF16) for _ in "xr")
        w = normal(rng, (n,), F32, 200)
        outputs = ((m, n), BF16), ((m, n), ml_dtypes.float8_e4m3fn)
        total, y = call(example("rmsnorm_fp8"), [x, residual, w, 1e-6], *outputs)
        np.testing.assert_array_equal(total, rounded(wide(x) + wide(residual), BF16))
        exact = total / np.sqrt(np.mean(total**2, 1, keepdims=True) + 1e-6) * w
        assert abs(exact).max() > 448
        np.testing.assert_allclose(y, exact.clip(-448, 448), 2**-4, 2**-10)


def test_layer_norm(example, rng):
    for m, n in [(7, 1024), (3, 301), (2, 9001), (5, 1)]:
        x = aligned(100 + rng.standard_normal((m, n)), F32)
        w, b = (normal(rng, (n,), F32) for _ in "wb")
        (y,) = call(example("layer_norm"), [x, w, b, 1e-5], ((m, n), F32))
        centred = wide(x) - wide(x).mean(1, keepdims=True)
        exact = centred / np.sqrt(wide(x).var(1, keepdims=True) + 1e-5) * w + b
        # The mean is off by some units in the last place of 100.
        np.testing.assert_allclose(y, exact, 1e-5, 1e-4)


def test_padding_stays_out_of_a_variance(example):
    x, w, b = (aligned(np.array(values), F32) for values in ([[1, 2, 3]], [1] * 3, [0] * 3))
    (y,) = call(example("layer_norm"), [x, w, b, 0.0], ((1, 3), F32))
    np.testing.assert_allclose(y, np.array([[-1, 0, 1]]) / math.sqrt(2 / 3), 1e-6)


def test_softmax_of_long_rows(example, rng):
    for m, n in [(2, 140_000), (3, 20_001), (5, 3)]:
        x = normal(rng, (m, n), F32, 3)
        x[0, :-2] = -np.inf
        x[1] -= 1e5
        (y,) = call(example("softmax"), [x], ((m, n), F32))
        np.testing.assert_allclose(y, softmax(wide(x)), 1e-5)


def test_causal_attention(example, rng):
    for heads, m, n in [(2, 301, 301), (1, 130, 70), (3, 1, 1)]:
        q, k, v = (normal(rng, (heads, length, 128), BF16) for length in (m, n, n))
        (o,) = call(example("attention"), [q, k, v], (q.shape, BF16))
        scores = wide(q) @ wide(k).swapaxes(1, 2) / math.sqrt(128)
        weights = softmax(np.where(np.tri(m, n, dtype=bool), scores, -np.inf))
        # The weights are rounded to bf16, and so is the result.
        assert (abs(o - weights @ wide(v)) <= 2**-7 * (weights @ abs(wide(v)))).all()


def test_attention_stores_no_scores(examples, target):
    (function,) = compiled(examples / "linalg/attention.mlir").manifest["functions"]
    # There may be a counter that hands out tiles.
    assert all(buffer["extents"] == [] for buffer in function.get("scratch", []))


def test_attention_is_scheduled_as_tightly_as_by_hand(examples, target):
    def interval(path, function):
        kernel = next(k for k in compiled(path).report["kernels"] if k["name"].startswith(function))
        loop = max(kernel["loops"], key=lambda loop: loop["tensor_cycles"])
        return loop["interval"] / loop["tensor_cycles"]

    by_hand = interval(examples / "attention.mlir", "causal_attention")
    assert interval(examples / "linalg/attention.mlir", "attention") <= 1.05 * by_hand


def test_log_sum_exp(example, rng):
    for m, n, k in [(150, 1000, 136), *PRODUCTS[1:]]:
        x, w = small_integers(rng, (m, k), BF16), small_integers(rng, (k, n), BF16)
        (y,) = call(example("log_sum_exp"), [x, w], ((m,), F32))
        np.testing.assert_allclose(y, np.logaddexp.reduce(wide(x) @ wide(w), 1), 1e-6, 1e-5)


def test_nearest(example, rng):
    for m, n, k in [(150, 600, 8), *PRODUCTS]:
        points, centres = (small_integers(rng, (count, k), np.float16) for count in (m, n))
        least, places = call(example("nearest"), [points, centres], ((m,), F32), ((m,), np.int32))
        distances = ((wide(points)[:, None] - wide(centres)) ** 2).sum(2)
        np.testing.assert_array_equal(least, distances.min(1))
        np.testing.assert_array_equal(places, distances.argmin(1))


def test_llama_layer(target, rng):
    function = build_all(llama.SMALL.path)["llama_layer"]
    assert len(function.launches) <= 8
    *inputs, expected = llama.SMALL.operands(llama.SMALL.shape, rng)
    y = Guarded(expected.shape, BF16)
    function.emulate(*(aligned(operand.values(), BF16) for operand in inputs), y.array)
    assert expected.slack < 0.05 * abs(expected.expected).max()
    np.testing.assert_allclose(y.result(), expected.expected, 2**-8, expected.slack)


def test_launches_of_a_full_size_llama_layer(run_tool, target):
    tiled = run_tool("gpuc", "compile", llama.LLAMA3_8B.path, "--target", target, "--emit", "tile")
    assert 0 < tiled.stdout.count("scf.forall") <= 8
    # No array has the shape of the scores.
    assert "2048x2048x" not in "".join(line for line in tiled.stdout.split("\n") if "alloc" in line)


def test_the_interpreter_and_the_command_line_take_linalg(examples, run_tool, tmp_path, rng):
    path, x = examples / "linalg/softmax.mlir", normal(rng, (3, 50), F32)
    y = np.zeros_like(x)
    function = compiled(path)["softmax"]
    function.interpret(x, y)
    np.testing.assert_allclose(y, softmax(wide(x)), 1e-5)
    with pytest.raises(gpuc.LaunchError, match="result"):
        function.interpret(x, y[:2])

    np.save(tmp_path / "x.npy", x)
    for mode in ("--interpret", "--emulate"):
        done = run_tool(
            "gpuc", "run", path, mode, "x.npy", f"out={mode[2:]}.npy:3x50", cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
        np.testing.assert_allclose(np.load(tmp_path / f"{mode[2:]}.npy"), y, 1e-5)


def test_emitted_source_and_its_checks_name_the_arguments(examples, run_tool):
    path = examples / "linalg/linear_gelu.mlir"
    source = run_tool("gpuc", "compile", path, "--emit", "tile", "-o", "-").stdout
    assert "tile.load %residual[" in source and "tile.name" not in source
    arrays = [np.zeros(shape, BF16) for shape in [(4, 8), (6, 8), (5, 6), (4, 6)]]
    arrays.insert(2, np.zeros(6, F32))
    with pytest.raises(gpuc.LaunchError, match="0 of residual must equal dimension 0 of x"):
        gpuc.compile(source)["linear_gelu"].emulate(*arrays)
