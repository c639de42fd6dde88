"""The attention kernels of docs/examples, against NumPy in float64."""

import itertools

import numpy as np
import pytest
from attending import BF16, backward, check_forward, forward, normal
from kernels import Guarded, aligned, build_all, wide

import gpuc

pytestmark = pytest.mark.usefixtures("target")

FILES = {64: "attention_64", 128: "attention", 256: "attention_256"}


@pytest.fixture(params=[False, True], ids=["full", "causal"])
def causal(request):
    return request.param


@pytest.fixture
def kernel(examples, causal):
    def get(file, name="attention"):
        return build_all(examples / f"{file}.mlir")["causal_" * causal + name]

    return get


def inputs(seed, heads, m, n, width=128, pitch=0):
    """q, k and v; `heads` is the batch, the heads of q and those of k."""
    rng = np.random.default_rng(seed)
    batch, query_heads, key_heads = heads
    shapes = [(batch, query_heads, m, width), *[(batch, key_heads, n, width)] * 2]
    return [normal(rng, shape, pitch) for shape in shapes]


@pytest.mark.parametrize("width", FILES)
@pytest.mark.parametrize(
    ("heads", "m", "n"),
    [
        ((2, 4, 2), 70, 200),
        ((1, 1, 1), 400, 400),
        ((1, 2, 1), 1, 1057),
        ((1, 3, 3), 300, 33),
        ((1, 1, 1), 256, 704),
        ((1, 1, 1), 9, 0),
        ((1, 1, 1), 0, 33),
    ],
)
def test_ragged_lengths_and_grouped_heads(kernel, causal, width, heads, m, n):
    arrays = inputs(m, heads, m, n, width)
    forward(kernel(FILES[width]), *arrays, width**-0.5, causal, seed=n, sm_count=2)


@pytest.mark.parametrize("scale", [-0.2, 0.0, 3.0, 1e-20])
def test_any_scale(kernel, causal, scale):
    forward(kernel("attention"), *inputs(0, (1, 1, 1), 130, 380), scale, causal)


def test_same_bits_for_every_seed_and_sm_count(kernel, causal):
    arrays = inputs(1, (1, 2, 1), 140, 560)
    first, *others = (
        forward(kernel("attention"), *arrays, 0.1, causal, seed=seed, sm_count=1 + seed)
        for seed in range(4)
    )
    for other in others:
        np.testing.assert_equal(other, first)


@pytest.mark.parametrize("width", FILES)
@pytest.mark.parametrize("pitch", [8, 3], ids=["aligned", "unaligned"])
def test_strided_views(kernel, causal, width, pitch):
    """The arrays are stored as [batch, length, heads, width], with gaps."""
    rng = np.random.default_rng(2)
    q, k, v = (normal(rng, (2, n, 2, width), pitch).swapaxes(1, 2) for n in (50, 210, 210))
    forward(kernel(FILES[width]), q, k, v, 0.1, causal, pitch)


def test_one_key(kernel, causal):
    q, k, v = inputs(3, (1, 1, 1), 100, 1)
    o, lse = forward(kernel("attention"), q, k, v, 0.1, causal)
    blind = 99 * causal
    assert (o[0, 0, :blind] == 0).all()
    assert (lse[0, 0, :blind] == -np.inf).all()
    assert (o[0, 0, blind:] == wide(v)[0, 0]).all()


def test_very_negative_logits(kernel, causal):
    q, k, v = inputs(4, (1, 1, 1), 20, 500)
    q[...], k[...] = 25, -31.25
    o, _ = forward(kernel("attention"), q, k, v, 1.0, causal)
    np.testing.assert_allclose(o[0, 0, -1], wide(v)[0, 0].mean(axis=0), rtol=2**-7, atol=1e-6)


def test_nan_beyond_the_length(kernel, causal):
    q, k, v = inputs(5, (1, 2, 2), 5, 128)
    v[...] = 2
    k[:, :, 37:] = v[:, :, 37:] = np.nan
    o, _ = forward(kernel("attention"), q, k[:, :, :37], v[:, :, :37], 0.1, causal)
    assert (o == 2).all()


@pytest.mark.parametrize(
    ("wrong", "shape", "message"),
    [
        (1, (2, 2, 8, 128), "k must have the batch of q"),
        (2, (1, 2, 9, 128), "v must have the shape of k"),
        (3, (1, 4, 9, 128), "o must have the shape of q"),
        (4, (1, 2, 8), "lse must have an element for each row of q"),
    ],
)
def test_shapes_must_agree(kernel, wrong, shape, message):
    q, k, v = inputs(6, (1, 4, 2), 8, 8)
    arrays = [q, k, v, q.copy(), np.zeros((1, 4, 8), np.float32)]
    arrays[wrong] = np.zeros(shape, arrays[wrong].dtype)
    with pytest.raises(gpuc.LaunchError, match=message):
        kernel("attention").emulate(*arrays, 0.1)


def test_heads_must_divide(kernel, causal):
    with pytest.raises(gpuc.LaunchError, match="must be a multiple of those of k"):
        forward(kernel("attention"), *inputs(7, (1, 3, 2), 8, 8), 0.1, causal)


def test_queries_and_keys_wider_than_values(examples, tmp_path):
    """Widths of 192 and 128 fit in shared memory with no help."""
    text = (examples / "attention.mlir").read_text()
    aliases = """!Long = memref<?x?x?x192xbf16, strided<[?, ?, ?, 1]>>
!LongQueries = tensor<128x192xbf16>
!LongKeys = tensor<176x192xbf16>
"""
    text = aliases + text[: text.index("// The last query")]
    # The arguments q and k stay, to give the sizes.
    for old, new in [
        ("@attention(", "@attention(%long_q: !Long, %long_k: !Long, "),
        ("%q[%b, %h, %i, %c0] : !Heads -> !", "%long_q[%b, %h, %i, %c0] : !Long -> !Long"),
        ("%k[%b, %g, %j, %c0] : !Heads -> !", "%long_k[%b, %g, %j, %c0] : !Long -> !Long"),
        ("!Keys -> tensor<128x176xbf16>", "!LongKeys -> tensor<192x176xbf16>"),
        ("!Queries, tensor<128x176xbf16>", "!LongQueries, tensor<192x176xbf16>"),
    ]:
        assert text.count(old) == 1
        text = text.replace(old, new)
    (tmp_path / "wider.mlir").write_text(text)

    q, k, _ = inputs(8, (1, 2, 1), 130, 400, 192)
    v = normal(np.random.default_rng(9), (1, 1, 400, 128))
    o, lse = Guarded((1, 2, 130, 128), BF16), Guarded((1, 2, 130), np.float32)
    function = build_all(tmp_path / "wider.mlir")["attention"]
    function.emulate(q, k, q[..., :128], k[..., :128], v, o.array, lse.array, 0.07)
    check_forward(o.result(), lse.result(), q, k, v, 0.07, causal=False)


def test_sliding_window(examples, tmp_path):
    """One more comparison masks both ends of the loop."""
    text = (examples / "attention.mlir").read_text()
    text = text[: text.index("func.func @attention")] + text[text.index("// The last query") :]
    masks = """%windows = tensor.splat %window : tensor<128x128xindex>
      %age = arith.subi %diagonals, %columns : tensor<128x128xindex>
      %recent = arith.cmpi slt, %age, %windows : tensor<128x128xindex>
      %both = arith.andi %visible, %recent : tensor<128x128xi1>
      %scores = arith.select %both"""
    text = text.replace("%scores = arith.select %visible", masks)
    (tmp_path / "window.mlir").write_text(
        text.replace("%scale: f32", "%scale: f32, %window: index")
    )
    function = build_all(tmp_path / "window.mlir")["causal_attention"]

    q, k, v = inputs(13, (1, 1, 1), 200, 900)
    for window in (0, 1, 255, 530, 5000):
        o, lse = Guarded(q.shape, BF16), Guarded(q.shape[:-1], np.float32)
        function.emulate(q, k, v, o.array, lse.array, 0.1, window, seed=window)
        check_forward(o.result(), lse.result(), q, k, v, 0.1, causal=True, window=window)


@pytest.mark.parametrize("pitch", [0, 3], ids=["aligned", "unaligned"])
@pytest.mark.parametrize(
    ("query_lengths", "key_lengths"),
    [
        ([0, 70, 9], [33, 0, 200]),
        ([70, 9], [70, 9]),
        ([127, 129, 1, 256, 0, 0, 130], [5, 300, 128, 256, 0, 7, 129]),
        ([], []),
    ],
)
def test_packed_sequences(kernel, causal, query_lengths, key_lengths, pitch):
    # Tokens before the first sequence and after the last are NaN, and get no output.
    query_starts, key_starts = (
        np.cumsum([3, *x], dtype=np.int32) for x in (query_lengths, key_lengths)
    )
    m, n = query_starts[-1], key_starts[-1]
    rng = np.random.default_rng(10)
    shapes = [(m + 2, 2, 128), (n + 2, 1, 128), (n + 2, 1, 128)]
    q, k, v = (normal(rng, shape, pitch).swapaxes(0, 1) for shape in shapes)
    for array in (q, k, v):
        array[:, :3] = array[:, -2:] = np.nan
    o, lse = Guarded(q.shape, BF16, pitch), Guarded(q.shape[:-1], np.float32)
    o.array[...] = lse.array[...] = 7
    function = kernel("attention_varlen", "attention_varlen")
    function.emulate(q, k, v, o.array, lse.array, query_starts, key_starts, 0.1, seed=m, sm_count=2)

    results = o.result(), lse.result()
    for result in results:
        assert (np.delete(result, np.s_[3:m], axis=1) == 7).all()
    for rows, keys in zip(*map(itertools.pairwise, (query_starts, key_starts)), strict=True):
        by_query = (x[None, :, slice(*rows)] for x in (*results, q))
        check_forward(*by_query, *(x[None, :, slice(*keys)] for x in (k, v)), 0.1, causal)


@pytest.mark.parametrize(
    ("heads", "m", "n", "scale", "pitch"),
    [
        ((2, 4, 2), 70, 200, 0.09, 0),
        ((1, 1, 1), 400, 400, 0.09, 8),
        ((1, 2, 1), 300, 33, -0.2, 0),
        ((1, 1, 1), 150, 140, 0.09, 3),
        ((1, 1, 1), 20, 20, 0.0, 0),
        ((1, 1, 1), 9, 0, 0.09, 0),
        ((1, 1, 1), 0, 33, 0.09, 0),
    ],
)
def test_gradients(kernel, causal, heads, m, n, scale, pitch):
    q, k, v = inputs(m, heads, m, n, pitch=pitch)
    do = normal(np.random.default_rng(n), q.shape, pitch)
    function = kernel("attention_backward", "attention_backward")
    backward(function, q, k, v, do, scale, causal, pitch, seed=m, sm_count=2)


def test_gradients_where_padding_would_outweigh_the_keys(kernel, causal):
    """A key beyond the length has the logit 0, and so a weight that overflows."""
    q, k, v = inputs(11, (1, 1, 1), 30, 50)
    q[..., 0], k[..., 0] = 32, -32
    do = aligned(np.random.default_rng(12).standard_normal(q.shape), BF16)
    backward(kernel("attention_backward", "attention_backward"), q, k, v, do, 0.125, causal)
