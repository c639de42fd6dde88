"""`mma.sync` and `movmatrix`, with the fragment formulas as the manual gives them."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from lanewise import run, width_of

from gpuc import emulator

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}
LANE = np.arange(32)[:, None]
GROUP, THREAD = LANE // 4, LANE % 4


def to_registers(elements, t):
    """Packs a [lane, element] array into one row of bit patterns for each register."""
    n = width_of(t)
    if t in DTYPES:
        bits = elements.astype(DTYPES[t]).view(f"u{n // 8}").astype(np.uint64)
    else:
        bits = (elements.astype(np.int64) % (1 << n)).astype(np.uint64)
    shifts = np.arange(0, 32, n, dtype=np.uint64)
    return (bits.reshape(32, -1, len(shifts)) << shifts).sum(axis=2).T


def multiply(instruction, result_type, result_count, **fragments):
    """Runs an MMA on fragments given as `a=(type, elements)`, and returns D's registers."""
    sources, vectors = {}, []
    for name, (t, elements) in fragments.items():
        rows = to_registers(elements, t)
        registers = {f"{name}{i}": (max(width_of(t), 32), row) for i, row in enumerate(rows)}
        sources |= registers
        vectors.append(registers)
    results = {f"d{i}": max(width_of(result_type), 32) for i in range(result_count)}
    operands = ", ".join("{" + ", ".join(names) + "}" for names in [results, *vectors])
    return run(f"mma.sync.aligned.{instruction} {operands}", results, **sources)


def random_matrix(rng, t, shape):
    """Small integers in the float types, whose sums are then exact."""
    n = width_of(t)
    if t in DTYPES:
        return rng.integers(-4, 5, shape)
    return rng.integers(0, 1 << n, shape) - (1 << n - 1 if t[0] == "s" else 0)


def dense_forms():
    yield 16, 32, "f32", "e5m2", "e4m3", ".kind::f8f6f4"
    for k, d in itertools.product([8, 16], ["f16", "f32"]):
        yield 16, k, d, "f16", "f16", ""
        yield 16, 2 * k, d, "e4m3", "e5m2", ""
    for k in (8, 16):
        yield 16, k, "f32", "bf16", "bf16", ""
        yield 16, k // 2, "f32", "tf32", "tf32", ""
    for m, k in [(8, 4), (16, 4), (16, 8), (16, 16)]:
        yield m, k, "f64", "f64", "f64", ""
    for m, k in [(8, 16), (16, 16), (16, 32)]:
        yield m, k, "s32", "s8", "u8", ""
        yield m, k, "s32", "u8", "s8", ".satfinite"
        yield m, 2 * k, "s32", "u4", "s4", ""
        yield m, 8 * k, "s32", "b1", "b1", ".and.popc"
        yield m, 8 * k, "s32", "b1", "b1", ".xor.popc"


@pytest.mark.parametrize(("m", "k", "d", "s", "t", "options"), list(dense_forms()))
def test_dense_products(m, k, d, s, t, options):
    rng = np.random.default_rng(k)
    a, b = random_matrix(rng, s, (m, k)), random_matrix(rng, t, (k, 8))
    c = random_matrix(rng, d, (m, 8))
    if d == "s32":
        c[0], c[1] = 2**31 - 1, -(2**31)
    expected = c + ((a[:, :, None] ^ b).sum(axis=1) if "xor" in options else a @ b)
    if "satfinite" in options:
        expected = expected.clip(-(2**31), 2**31 - 1)

    per_register = max(32 // width_of(s), 1)
    register, part = np.divmod(np.arange(m * k // 32), per_register)
    step, half = np.divmod(register, m // 8)
    a_fragment = a[GROUP + 8 * half, (THREAD + 4 * step) * per_register + part]
    step, part = np.divmod(np.arange(8 * k // 32), per_register)
    b_fragment = b[(THREAD + 4 * step) * per_register + part, GROUP]
    i = np.arange(m // 4)
    sums = GROUP + 8 * (i >= 2), THREAD * 2 + i % 2

    registers = to_registers(expected[sums], d)
    actual = multiply(
        f"m{m}n8k{k}.row.col.{d}.{s}.{t}.{d}{options}",
        d,
        len(registers),
        a=(s, a_fragment),
        b=(t, b_fragment),
        c=(d, c[sums]),
    )
    np.testing.assert_array_equal(actual, registers)


@pytest.mark.parametrize("layouts", ["row.col", "row.row", "col.col", "col.row"])
@pytest.mark.parametrize(("d", "t"), [("f16", "f16"), ("f32", "f16"), ("f32", "f32")])
def test_four_products_on_quad_pairs(layouts, d, t):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-4, 5, (4, *shape)) for shape in [(8, 4), (4, 8), (8, 8)])
    product, high = GROUP % 4, 4 * (LANE >= 16)
    i, j = np.arange(4), np.arange(8)
    a_at = (THREAD + high, i) if layouts.startswith("row") else (i + high, THREAD)
    b_at = (THREAD, i + high) if layouts.endswith("row") else (i, THREAD + high)
    sums = {
        "f16": (product, THREAD + high, j),
        "f32": (product, (LANE & 1) + (j & 2) + high, (j & 4) + (LANE & 2) + (j & 1)),
    }
    registers = to_registers((a @ b + c)[sums[d]], d)
    actual = multiply(
        f"m8n8k4.{layouts}.{d}.f16.f16.{t}",
        d,
        len(registers),
        a=("f16", a[product, *a_at]),
        b=("f16", b[product, *b_at]),
        c=(t, c[sums[t]]),
    )
    np.testing.assert_array_equal(actual, registers)


def test_tf32_ignores_its_low_bits():
    actual = multiply(
        "m16n8k4.row.col.f32.tf32.tf32.f32",
        "f32",
        4,
        a=("tf32", np.full((32, 2), 1 + 2.0**-10 + 2.0**-11 + 2.0**-12)),
        b=("tf32", np.ones((32, 1))),
        c=("f32", np.zeros((32, 4))),
    )
    assert (actual.astype(np.uint32).view(np.float32) == 4 + 2.0**-8).all()


@pytest.mark.parametrize(("mode", "expected"), [("rn", 1), ("rp", 1 + 4 * 2.0**-52)])
def test_double_products_round_each_step(mode, expected):
    tiny = ("f64", np.full((32, 1), 2.0**-40))
    form = f"m8n8k4.row.col.f64.f64.f64.f64.{mode}"
    actual = multiply(form, "f64", 2, a=tiny, b=tiny, c=("f64", np.ones((32, 2))))
    assert (actual.view(np.float64) == expected).all()


def test_movmatrix():
    matrix = np.arange(1000, 1064, dtype=np.uint16).reshape(8, 8)
    code = "movmatrix.sync.aligned.m8n8.trans.b16 d, a"
    (actual,) = run(code, {"d": 32}, a=(32, matrix.view(np.uint32).ravel()))
    np.testing.assert_array_equal(actual.astype(np.uint32).view(np.uint16), matrix.T.ravel())


@pytest.mark.parametrize("stored", ["d0", "d2"])
def test_garbage_spoils_only_its_own_rows(stored):
    """`garbage` holds rows 8 to 15 of A, which d2 and d3 depend on."""
    code = f"""
        .reg .b32 garbage, d<4>;
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
            {{d0, d1, d2, d3}}, {{a, garbage}}, {{a}}, {{a, a, a, a}};
        mov.b32 d, {stored}"""
    if stored == "d0":
        assert not run(code, {"d": 32}, a=(32, [0])).any()
    else:
        with pytest.raises(emulator.AccessError, match="uninitialised"):
            run(code, {"d": 32}, a=(32, [0]))
