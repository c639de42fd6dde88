"""`gpuc run --emulate`: its operands, its .npy files, and bare PTX."""

import io
import re

import handwritten
import ml_dtypes
import numpy as np
import pytest

VALUES = np.array([[1, 2, 4], [8, 1, 32]])


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(run_tool, tmp_path_factory):
    cubin = handwritten.save(tmp_path_factory.mktemp("module"))
    return lambda entry, *rest: run_tool("gpuc", "run", cubin, "--emulate", "--entry", entry, *rest)


@pytest.fixture(scope="module")
def run_ptx(run_tool):
    return lambda entry, *rest: run_tool(
        "gpuc", "run", handwritten.KERNELS, "--entry", entry, *rest
    )


def output(result):
    assert (result.returncode, result.stderr) == (0, "")
    return np.load("out.npy")


def assert_fails(result, message):
    assert result.returncode == 1
    assert "error: " in result.stderr and message in result.stderr


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.fixture
def copy(run, tmp_path):
    def copy(entry, data, shape="2x3"):
        (tmp_path / "in.npy").write_bytes(data)
        return run(entry, "in.npy", f"out=out.npy:{shape}")

    return copy


@pytest.mark.parametrize("type", handwritten.DTYPES)
def test_each_type_survives(copy, type):
    values = VALUES.astype(handwritten.DTYPES[type])
    result = output(copy(f"copy_{type}", npy(values)))
    is_numpy_type = values.dtype.type.__module__ == "numpy"
    assert result.dtype == (values.dtype if is_numpy_type else np.float32)
    np.testing.assert_array_equal(result, values.astype(result.dtype))


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(npy(VALUES.astype("f4"), (2, 0)), id="version 2"),
        pytest.param(npy(VALUES.astype("f2"), (3, 0)), id="version 3"),
        pytest.param(npy(np.asfortranarray(VALUES, ">f8")), id="big-endian Fortran"),
        pytest.param(npy(VALUES.astype(">i4")), id="integers"),
        pytest.param(npy(VALUES.astype(ml_dtypes.float8_e5m2)), id="e5m2"),
        pytest.param(npy(VALUES.astype(np.dtype(ml_dtypes.bfloat16).newbyteorder(">"))), id=">V2"),
        pytest.param(npy(VALUES.astype(ml_dtypes.bfloat16).view("V2")), id="|V2"),
        pytest.param(npy(VALUES).replace(b"(2, 3), }", b"(2L,3L) }"), id="Python 2"),
    ],
)
def test_npy_forms(copy, data):
    np.testing.assert_array_equal(output(copy("copy_bf16", data)), VALUES)


@pytest.mark.parametrize("type", ["bf16", "f16", "f8E4M3FN", "f8E5M2"])
def test_floats_round_to_nearest(copy, type):
    values = np.random.default_rng(0).normal(size=(2, 30)).astype(np.float32)
    values[0, :3] = np.nan, -0.0, 1e-42
    expected = values.astype(handwritten.DTYPES[type]).astype(np.float32)
    np.testing.assert_array_equal(output(copy(f"copy_{type}", npy(values), "2x30")), expected)


@pytest.mark.parametrize(
    ("type", "data", "message"),
    [
        ("bf16", npy(VALUES.astype("u2")), "could be the values or the bits of bf16"),
        ("f16", npy(VALUES.astype(ml_dtypes.bfloat16)), "raw 2-byte items, which cannot be f16"),
        ("i32", npy(VALUES.astype("f4")), "holds floats"),
        ("i8", npy(VALUES * 8), "its item 5 is 256, which does not fit in i8"),
        ("f8E4M3FN", npy(VALUES * 100.0), "its item 3 is 800, which does not fit"),
        ("f32", npy(VALUES.astype("c8")), "has dtype '<c8'"),
        ("f32", npy(VALUES.astype(object)), "has dtype '|O'"),
        ("f32", npy(np.zeros((2, 3), "f4,f4")), "holds records"),
        ("f32", npy(VALUES.ravel()), "has rank 1"),
        ("f32", npy(VALUES)[:-1], "is truncated"),
        ("f32", npy(VALUES)[:40], "is truncated in its header"),
        ("f32", npy(VALUES) * 2, "holds more than one array"),
        ("f32", npy(VALUES).replace(b"(2, 3)", b"(2,-3)"), "has a damaged header"),
        ("f32", npy(VALUES).replace(b"NUMPY\1", b"NUMPY\4"), "has .npy version 4"),
        ("f32", b"PK\3\4", "is an .npz archive"),
        ("f32", b"", "is not an .npy file"),
    ],
    ids=lambda value: "data" if isinstance(value, bytes) else value,
)
def test_npy_refusals(copy, tmp_path, type, data, message):
    result = copy(f"copy_{type}", data)
    assert_fails(result, message)
    assert "argument 'from'" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]


def test_arrays_are_laid_out_as_the_signature_says(copy):
    np.testing.assert_array_equal(output(copy("column_major", npy(VALUES), "3x2")), VALUES.T)
    padded = output(copy("padded", npy(VALUES), "1x7"))
    np.testing.assert_array_equal(padded, [[1, 2, 4, 0, 8, 1, 32]])


def test_empty_arrays(copy):
    assert output(copy("copy_f32", npy(np.zeros((0, 3))), "5x0")).shape == (5, 0)


@pytest.mark.parametrize(
    ("type", "text", "expected"),
    [
        ("i32", "-7", -7),
        ("i32", "010", 10),
        ("i32", "0xff", 255),
        ("i1", "true", -1),
        ("i64", str(2**64 - 1), -1),
        ("f32", "-.5", np.float32(-0.5).view(np.int32)),
        ("f32", "-0", -(2**31)),
        ("f32", "1e3", np.float32(1000).view(np.int32)),
        ("f16", "-inf", np.float16(-np.inf).view(np.int16)),
    ],
)
def test_scalars(run, type, text, expected):
    assert output(run(f"bits_{type}", text, "out=out.npy")) == expected


def test_in_out(run):
    np.save("x.npy", np.arange(40.0))
    np.testing.assert_array_equal(
        output(run("axpy", "2", "x.npy", "inout=x.npy:out.npy")), 3 * np.arange(40)
    )
    np.testing.assert_array_equal(np.load("x.npy"), np.arange(40))
    dropped = run("axpy", "2", "x.npy", "x.npy")
    assert dropped.returncode == 0 and "to keep it, pass inout=x.npy" in dropped.stderr


def test_emulator_options(run):
    assert output(run("count_sms", "--sm-count=5", "--seed=9", "out=out.npy")) == 5
    assert output(run("racy", "--check-races=false", "--sm-count=5", "out=out.npy")) in (5, 6)
    assert_fails(run("racy", "out=out.npy"), "race")
    assert_fails(run("spin", "--max-steps=123", "out=out.npy"), "123")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("gemm", "there is no function 'gemm'; give --entry one of axpy, "),
        ("axpy 1 x.npy", "takes 3 arguments, but got 2"),
        ("axpy 1,5 x.npy out=y.npy:4", "'a' is '1,5', but must be a number"),
        ("axpy 1 2 out=y.npy:4", "'x' is a number"),
        ("axpy 1 z.npy out=y.npy:4", "'x' comes from z.npy, which cannot be read"),
        ("axpy 1 x.npy out=y.npy", "needs a shape"),
        ("axpy 1 x.npy out=y.npy:2,2", "a shape is written like"),
        ("axpy 1 x.npy out=y.npy:2x2", "'y' has rank 2"),
        (f"axpy 1 x.npy out=y.npy:{2**62}", "'y' is too large"),
        ("axpy 1 x.npy out=y.npy:5", "axpy.mlir:4:3: error: sizes differ"),
        ("axpy 1 x.npy out=./x.npy:4", "would replace an input"),
        ("axpy 1 x.npy out=no/y.npy:4", "no/y.npy: error: cannot write"),
        ("axpy 1 x.npy out=/dev/full:4", "cannot write"),
        ("axpy 1 out=y.npy:4 out=./y.npy:4", "two outputs"),
        ("bits_i32 0.5 out=y.npy", "'x' is a float, but must be an integer"),
        ("count_sms --grid=2 out=y.npy", "--grid applies only to a .ptx file"),
        ("count_sms --target=sm_90a out=y.npy", "--target applies only to a program"),
        ("count_sms --sm-count=0 out=y.npy", "must be at least 1"),
    ],
)
def test_refusals(run, tmp_path, command, message):
    np.save("x.npy", np.ones(4))
    assert_fails(run(*command.split()), message)
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_ptx(run_ptx):
    np.save("x.npy", np.arange(100.0))
    operands = ["f32:-2", "f32:x.npy", "i64:1", "f32:out=out.npy:100", "i32:100"]
    result = run_ptx("axpy", "--grid=2,1", "--strict", *operands)
    np.testing.assert_array_equal(output(result), -2 * np.arange(100))
    assert output(run_ptx("store", "--block=1", "i64:out=out.npy", "null")) == 0


def test_ptx_tensor_map(run_ptx):
    a = np.arange(60, dtype=np.int32).reshape(5, 12)
    np.save("a.npy", a)
    operands = ["i32:out=out.npy:4x8", "a.npy@box=4x8,swizzle=0"]
    np.testing.assert_array_equal(
        output(run_ptx("corner", "--shared-bytes=256", *operands)), a[:4, :8]
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("store --block=1 null", "takes 2 parameters, but got 1"),
        ("store null null", "needs --block"),
        ("store --block=1,0 null null", "--block takes up to three positive integers"),
        ("store --block=1 null 7", "needs a type in front, as in i32:7"),
        ("store --block=1 null i32:7", "takes 8 bytes, but got 4"),
        ("store --block=1 out=y.npy:1 null", "needs an element type"),
        ("corner null a.npy@box=4", "its box has rank 1"),
        ("corner null a.npy@box=4x8,swizle=32", "a tensor map is written like"),
        ("corner null a.npy@box=4x8,swizzle=16", "the swizzle must be"),
    ],
)
def test_ptx_refusals(run_ptx, command, message):
    np.save("a.npy", np.ones((4, 8), np.float32))
    assert_fails(run_ptx(*command.split()), message)


def test_ptx_errors_are_located(run_ptx, run_tool, tmp_path):
    (tmp_path / "bad.ptx").write_text("\n  oops")
    assert run_tool("gpuc", "run", "bad.ptx").stderr.startswith("bad.ptx:2:3: error: ")
    fault = run_ptx("store", "--block=1", "null", "null")
    assert fault.returncode == 1 and re.match(r".*kernels\.ptx:\d+: error: ", fault.stderr)
