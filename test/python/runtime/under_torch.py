"""Operators of PyTorch, on CPU tensors in the emulator. test_neighbours.py runs these."""

import importlib

import pytest
import torch
from small_kernels import accumulate, scale

import gpuc


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))


def compiled(function, **options):
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


def test_an_operator_with_an_output():
    outputs = {"out": lambda x, *_: torch.empty_like(x)}
    op = gpuc.torch_op("tests::scale", gpuc.kernel(scale), outputs=outputs, emulate=True)
    schema = "tests::scale(Tensor x, float factor=2., Tensor? bias=None) -> Tensor"
    assert str(torch.ops.tests.scale.default._schema) == schema
    model = compiled(lambda x: op(op(x + 1), 3.0, x), dynamic=True)
    for size in (70, 9):
        x = torch.arange(size, dtype=torch.float32)
        torch.testing.assert_close(model(x), 6 * (x + 1) + x)
    torch.library.opcheck(op, (x,))


def test_an_operator_that_mutates():
    kernel = gpuc.autotune({"block": [16, 32]})(gpuc.kernel(accumulate))
    options = {"mutates": ["total"], "constants": {"error": 1}, "emulate": True}
    op = gpuc.torch_op("tests::accumulate", kernel, **options)

    def model(x, total):
        before = total * 1
        op(x, total)
        op(x, total)
        return total - before

    x, total = torch.full((40,), 2.0), torch.ones(40)
    assert (compiled(model)(x, total) == 6).all() and (total == 7).all()
    torch.library.opcheck(op, (x, total))


def test_a_function_tells_what_it_writes(examples):
    function = gpuc.compile(examples / "vector_add.mlir")["vector_add"]
    op = gpuc.torch_op("tests::add", function, emulate=True)
    x, out = torch.arange(20.0)[::2], torch.zeros(10)
    op(x, x, out)
    assert (out == 2 * x).all()
    with pytest.raises(gpuc.LaunchError, match="is written, but is not in outputs or mutates"):
        gpuc.torch_op("tests::lying", function, mutates=[])
    with pytest.raises(gpuc.LaunchError, match="is in host memory"):
        gpuc.torch_op("tests::on_gpu", function)(x, x, out)


def test_a_write_that_is_not_declared_is_refused():
    op = gpuc.torch_op("tests::wrong", gpuc.kernel(scale), mutates=["x"], emulate=True)
    with pytest.raises(gpuc.LaunchError, match="'out' is written"):
        op(torch.ones(4), torch.ones(4))
    with pytest.raises(TypeError, match="no array argument 'factor'"):
        gpuc.torch_op("tests::number", gpuc.kernel(scale), mutates=["factor"])


def test_tensors_that_a_launch_cannot_take_are_refused_by_name():
    kernel, x = gpuc.kernel(scale), torch.ones(4)
    for tensor, message in [
        (x, "is not on a CUDA device"),
        (x.to_sparse(), ""),
        (x.to("meta"), ""),
        (torch.ones(4, dtype=torch.complex64).conj().imag, "is negated lazily"),
    ]:
        with pytest.raises(gpuc.LaunchError, match=f"argument 'x' {message}"):
            kernel(tensor, x)
    assert "bf16" in kernel.source(x.to("meta", torch.bfloat16), x)


@pytest.mark.parametrize("causal", [False, True])
def test_the_gradients_of_attention(attention, causal):
    torch.manual_seed(0)
    inputs = [torch.randn(1, 1, 70, 128).bfloat16().requires_grad_() for _ in range(3)]
    exact = [each.detach().double().requires_grad_() for each in inputs]
    reference = torch.nn.functional.scaled_dot_product_attention
    # The gradient of a plain sum has strides of zero.
    weights = torch.randn(70, 128) if causal else None

    def loss(function, q, k, v):
        o = function(q, k, v, causal)
        return (o if weights is None else o * weights).sum()

    compiled(lambda *qkv: loss(attention, *qkv))(*inputs).backward()
    loss(lambda q, k, v, causal: reference(q, k, v, is_causal=causal), *exact).backward()
    for ours, theirs in zip(inputs, exact, strict=True):
        assert (ours.grad.double() - theirs.grad).norm() < 0.01 * theirs.grad.norm()


@pytest.fixture(scope="module")
def attention(examples):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(examples)
        return importlib.import_module("torch_attention").attention


def test_the_example_of_the_docs(repo_root, tmp_path, monkeypatch):
    code = (repo_root / "docs/pytorch.md").read_text().split("```python")[1].split("```")[0]
    (tmp_path / "pytorch_example.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("pytorch_example").model(torch.ones(7)).sum() == 21
