"""Autotuning without a GPU. under_mock_kernels.py has the timing."""

import copy
import json
import multiprocessing
import pickle
import runpy
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from small_kernels import accumulate, gemm

import gpuc
from gpuc import _tuning_file
from gpuc._tuning_search import agree


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GPUC_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "tuning-cache"))


def tuned(blocks=(32, 256), **options):
    return gpuc.autotune({"block": blocks}, **options)(gpuc.kernel(accumulate))


def vectors(size):
    return np.ones(size, np.float32), np.ones(size, np.float32)


def test_the_model_knows_the_sizes():
    kernel = gpuc.autotune([{"rows": 64, "columns": 64}, {"rows": 128, "columns": 256}])(gemm)

    def choose(m, n, k):
        arrays = (np.empty(shape, ml_dtypes.bfloat16) for shape in [(m, k), (k, n), (m, n)])
        return kernel.tune(*arrays, target="sm_90a")

    large = choose(4096, 4096, 4096)
    assert large.constants == {"rows": 128, "columns": 256}
    assert not large.measured and "modelled, not measured" in str(large)
    ideal = 2 * 4096**3 / 4096 / 132
    assert ideal < large.candidates[1].cycles < 1.3 * ideal
    assert choose(512, 512, 4096).constants["rows"] == 64, "large tiles leave most SMs idle"


def test_emulating_takes_the_modelled_choice_and_a_given_parameter_is_kept():
    kernel, (x, total) = tuned(), vectors(300)
    kernel.emulate(x, total)
    kernel.interpret(x, total)
    assert (total == 3).all()
    assert kernel.tune(x, total, block=48).constants == {"block": 48}
    assert "48xf32" in kernel.source(x, total, block=48)


def test_a_process_pool_compiles():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        tuning = tuned((8, 2**21, 40), executor=pool).tune(*vectors(2**21))
    assert tuning.constants == {"block": 40}
    assert [each.problem is None for each in tuning.candidates] == [False, False, True]


def test_the_first_error_is_raised_if_all_fail():
    with pytest.raises(gpuc.CompileError, match=r"small_kernels\.py") as caught:
        tuned((4, 8)).tune(*vectors(64))
    assert caught.value.__notes__ == ["All 2 candidates failed. This is about block=4."]
    with pytest.raises(gpuc.LaunchError, match="too large"):
        tuned().tune(*vectors(20))


def test_a_pinned_file_decides_and_never_changes(tmp_path):
    file = tmp_path / "tuning.json"
    with pytest.raises(gpuc.Error, match="does not exist"):
        tuned(file=file, pinned=True).tune(*vectors(300))
    for size in (300, 70_000):
        tuned(file=file).tune(*vectors(size))
    document = json.loads(file.read_text())
    assert document["format"] == 1
    for entry in document["entries"]:
        entry["constants"]["block"] = 256 if entry["sizes"]["x"] == [512] else 32
    file.write_text(text := json.dumps(document))

    kernel = tuned(file=file, pinned=True)
    sizes = (300, 1000, 40_000, 10**6)
    assert [kernel.tune(*vectors(n)).constants["block"] for n in sizes] == [256, 256, 32, 32]
    with pytest.warns(UserWarning, match="no choice for such a call"):
        assert kernel.tune(*(x.astype(np.float16) for x in vectors(300))).constants["block"] == 32
    assert file.read_text() == text


def test_a_choice_that_is_no_longer_a_candidate_is_replaced(tmp_path):
    file = tmp_path / "tuning.json"
    tuned((32,), file=file).tune(*vectors(300))
    assert tuned((256,), file=file).tune(*vectors(300)).candidates
    assert [entry.constants for entry in _tuning_file.read(file)] == [{"block": 256}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not a tuning file"),
        ("[]", "not a tuning file"),
        ('{"format": 1, "entries": [{"kernel": 3}]}', "'kernel' is missing or has the wrong type"),
        ('{"format": 2}', "the format is 2"),
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(tmp_path, text, message):
    (file := tmp_path / "tuning.json").write_text(text)
    with pytest.raises(gpuc.Error, match=message):
        tuned(file=file).tune(*vectors(300))
    assert file.read_text() == text


def test_writers_keep_each_others_entries(tmp_path):
    def add(number):
        problem = _tuning_file.Problem(f"k{number}", "sm_90a", {}, {}, {})
        _tuning_file.add(tmp_path / "tuning.json", _tuning_file.Entry(problem, {}, None, None))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(32)))
    assert len(_tuning_file.read(tmp_path / "tuning.json")) == 32


def test_rounding_agrees_and_mistakes_do_not():
    exact = np.random.default_rng(0).standard_normal(1000)
    exact[:10], exact[10] = 1e30, np.nan  # What an output held before, in both.
    noise = np.r_[np.zeros(11), np.full(989, 0.004)]
    expected = exact.astype(ml_dtypes.bfloat16)
    assert agree(expected, (exact + noise).astype(ml_dtypes.bfloat16))
    for wrong in (0, np.nan, np.inf):
        actual = expected.copy()
        actual[np.abs(exact[11:]).argmax() + 11] = wrong
        assert not agree(expected, actual)
    assert not agree(np.arange(1000), np.minimum(np.arange(1000), 998))


def test_mistakes_in_the_declaration():
    kernel = gpuc.kernel(accumulate)
    for declare, message in [
        (lambda: gpuc.autotune(kernel), "needs its candidates"),
        (lambda: gpuc.autotune([]), "at least one"),
        (lambda: gpuc.autotune({"block": [1]}, pinned=True), "needs a file"),
        (lambda: gpuc.autotune({"block": [1]})(accumulate), "directly above"),
        (lambda: gpuc.autotune({"size": [1]})(kernel), "no compile-time parameter 'size'"),
        (lambda: gpuc.autotune({"block": [1]}, key=["n"])(kernel), "no argument 'n'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            declare()


def test_a_kernel_is_copied_and_pickled_by_name():
    assert copy.deepcopy(gemm) is pickle.loads(pickle.dumps(gemm)) is gemm


def test_the_example_of_the_docs(repo_root, tmp_path):
    code = (repo_root / "docs/autotuning.md").read_text().split("```python")[1].split("```")[0]
    (tmp_path / "example.py").write_text(code)
    assert runpy.run_path(tmp_path / "example.py")["tuning"].candidates


@pytest.mark.parametrize("values", [64, "tanh"])
def test_a_lone_value_is_not_a_list_of_candidates(values):
    with pytest.raises(TypeError, match="the candidates for 'block' must be a list"):
        tuned(values)


def test_a_choice_is_not_confused_with_another_of_its_name(tmp_path):
    def copy_with(x, y, *, size):
        assert len(x) >= size()
        for i in gpuc.language.grid(range(0, len(x), size())):
            y[i : i + size()] = x[i : i + size()]

    configs = {"size": [lambda: 512, lambda: 32]}
    for _ in range(2):
        kernel = gpuc.autotune(configs, file=tmp_path / "tuning.json")(gpuc.kernel(copy_with))
        assert kernel.tune(*vectors(100)).constants["size"]() == 32
