"""`Function.emulate`, and with it the checks and packing that real launches share."""

import re
import signal
import threading
import time

import handwritten
import ml_dtypes
import numpy as np
import pytest

import gpuc
from gpuc._errors import AccessError, RaceError, StepLimitError


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return gpuc.load(handwritten.save(tmp_path_factory.mktemp("module")))


def cell():
    return np.zeros((), np.int64)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("step", [1, 3, -2])
@pytest.mark.parametrize("size", [0, 1, 100])
def test_views(module, size, step):
    x = read_only(np.arange(300, dtype=np.float32))[::step][:size]
    y = np.ones(size + 2, np.float32)
    module["axpy"].emulate(0.5, x, y[1:-1], sm_count=2)
    np.testing.assert_array_equal(y, [1, *(1 + x / 2), 1])


@pytest.mark.parametrize("type", handwritten.DTYPES)
def test_element_types(module, type):
    source = np.array([[1, 2, 4], [8, 1, 2]]).astype(handwritten.DTYPES[type])
    result = np.zeros_like(source)
    module[f"copy_{type}"].emulate(source, result)
    assert result.tobytes() == source.tobytes()


def test_integers_are_signless(module):
    result = np.zeros((1, 1), np.int16)
    module["copy_i16"].emulate(np.array([[65535]], np.uint16), result)
    assert result == -1


@pytest.mark.parametrize(
    ("type", "value", "expected"),
    [
        ("i1", True, -1),
        ("i1", np.False_, 0),
        ("i8", 200, -56),
        ("i32", np.int64(-7), -7),
        ("i64", 2**64 - 1, -1),
        ("index", 2**53 + 1, 2**53 + 1),
        ("f32", 2, 0x40000000),
        ("f64", np.float32(0.5), 0x3FE0 << 48),
        ("bf16", ml_dtypes.bfloat16(1.5), 0x3FC0),
    ],
)
def test_scalars(module, type, value, expected):
    out = cell()
    module[f"bits_{type}"].emulate(value, out)
    assert out == expected


def test_tensor_map(module):
    a = np.arange(60, dtype=np.float32).reshape(5, 12)
    out = np.ones((4, 8), np.float32)
    module["corner"].emulate(a[2:, 4:10], out)
    np.testing.assert_array_equal(out, np.pad(a[2:, 4:10], ((0, 1), (0, 2))))
    with pytest.raises(gpuc.LaunchError, match="the rows of 'a' are not aligned"):
        module["corner"].emulate(a[:, 1:], out)


X = np.ones(8, np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, X), "axpy(a, x, y) takes 3 arguments, but got 2"),
        ((X, X, X.copy()), "'a' is an array, but must be a scalar (f32)"),
        (("1", X, X.copy()), "'a' is a str"),
        ((1e39, X, X.copy()), "'a' is 1e+39, which does not fit in f32"),
        ((2**64, X, X.copy()), "'a' is an integer that does not fit"),
        ((1, [1.0], X), "'x' is a list"),
        ((1, 1, X), "'x' is a number"),
        ((1, X.astype(np.float64), X), "'x' has element type f64"),
        ((1, X.astype(np.complex64), X), "'x' has dtype complex64"),
        ((1, X.astype(">f4"), X), "'x' is not in this machine's byte order"),
        ((1, np.zeros(8, "f4,i1")["f0"], X), "'x' has byte strides (5,)"),
        ((1, X.reshape(2, 4), X), "'x' has rank 2"),
        ((1, X, np.ones(16, np.float32)[::2]), "'y' has shape [8] and strides [2]"),
        ((1, X, read_only(X.copy())), "'y' is read-only"),
        ((1, X[:4], X[3:7]), "'y' is written, but overlaps argument 'x'"),
        ((1, X[:4], X.copy()), "axpy.mlir:4:3: error: sizes differ"),
    ],
)
def test_refusals(module, arguments, message):
    with pytest.raises(gpuc.LaunchError, match=re.escape(message)):
        module["axpy"].emulate(*arguments)


def test_sm_count(module):
    out = cell()
    module["count_sms"].emulate(out, sm_count=7)
    assert out == 7
    module["count_sms"].emulate(out, sm_count=7, sm_limit=3)
    assert out == 3


@pytest.mark.parametrize(
    ("name", "value"), [("sm_count", 0), ("sm_limit", 1.5), ("seed", -1), ("max_steps", 2**64)]
)
def test_bad_options(module, name, value):
    with pytest.raises(gpuc.LaunchError, match=f"{name} must be an integer"):
        module["count_sms"].emulate(cell(), **{name: value})


def test_faults_keep_their_kind(module):
    with pytest.raises(RaceError):
        module["racy"].emulate(cell())
    module["racy"].emulate(cell(), check_races=False)
    with pytest.raises(AccessError):
        module["undeclared_write"].emulate(cell())
    with pytest.raises(StepLimitError):
        module["spin"].emulate(cell(), max_steps=1000)


def test_other_threads_run_and_ctrl_c_stops_it(module):
    progress = cell()

    def interrupt_once_running():
        while progress == 0:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    # A shell ignores the signal for the jobs that it starts in the background.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt_once_running, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            module["spin"].emulate(progress, max_steps=10**8)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert progress < 10**8 // 4


def test_arguments_may_be_given_by_name_as_in_a_launch(examples):
    add = gpuc.compile(examples / "vector_add.mlir", target="sm_90a")["vector_add"]
    for call in (add.emulate, add.interpret):
        a, c = np.arange(5, dtype=np.float32), np.zeros(5, np.float32)
        call(a, c=c, b=a)
        assert (c == 2 * a).all()
        with pytest.raises(gpuc.LaunchError, match="'b' is missing"):
            call(a, c=c)
        with pytest.raises(gpuc.LaunchError, match="'a' is given twice"):
            call(a, a, c, a=a)
        with pytest.raises(TypeError, match="unexpected keyword argument 'sead'"):
            call(a, a, c, sead=1)
