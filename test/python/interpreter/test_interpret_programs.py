"""Control flow, faults, and the ways to reach the interpreter."""

import signal

import ml_dtypes
import numpy as np
import pytest
from interpreting import FIRST_LINE, check, run

import gpuc
from gpuc._errors import AccessError, StepLimitError, TrapError, UnsupportedError
from gpuc._interpreter import interpret


@pytest.mark.parametrize(
    ("mode", "bounds", "trips"),
    [
        ("", (-5, 6, 3), 4),
        ("", (7, 2, 1), 0),
        ("", (100, 127, 100), 1),
        ("", (-128, 127, 1), 255),
        ("unsigned", (100, 250, 50), 3),
    ],
)
def test_for(mode, bounds, trips):
    body = f"""
      %lower = tensor.extract %a[%c0] : !a
      %upper = tensor.extract %a[%c1] : !a
      %step = tensor.extract %a[%c2] : !a
      %zero = arith.constant dense<0> : !r
      %r = scf.for {mode} %i = %lower to %upper step %step iter_args(%sum = %zero) -> !r : i8 {{
        %wide = arith.extui %i : i8 to i64
        %tile = tensor.splat %wide : !r
        %next = arith.addi %sum, %tile : !r
        scf.yield %next : !r
      }}"""
    values = range(*bounds)
    assert len(values) == trips
    check(body, np.int64(sum(i % 256 for i in values)), np.array(bounds).astype(np.int8))


def test_while_if_and_calls():
    body = """
      %last, %count = scf.while (%n = %c27, %steps = %c0) : (index, index) -> (index, index) {
        %more = arith.cmpi ne, %n, %c1 : index
        scf.condition(%more) %n, %steps : index, index
      } do {
      ^bb0(%n: index, %steps: index):
        %next = func.call @collatz(%n) : (index) -> index
        %later = arith.addi %steps, %c1 : index
        scf.yield %next, %later : index, index
      }
      %x = arith.index_cast %count : index to i32
      %r = tensor.splat %x : !r"""
    functions = """
      func.func private @collatz(%n: index) -> index {
        %one = arith.constant 1 : index
        %three = arith.constant 3 : index
        %odd = arith.index_cast %n : index to i1
        %next = scf.if %odd -> index {
          %triple = arith.muli %n, %three : index
          %up = arith.addi %triple, %one : index
          scf.yield %up : index
        } else {
          %half = arith.shrui %n, %one : index
          scf.yield %half : index
        }
        return %next : index
      }"""
    check(body, np.int32(111), functions=functions)


GRID = """
func.func private @mark(%out: memref<?x?xf32>, %i: index, %j: index, %x: f32) {
  tile.atomic add %x, %out[%i, %j] : f32, memref<?x?xf32>[index, index]
  return
}
func.func @f(%rows: memref<i32>, %out: memref<?x?xf32>, %x: f32) {
  %zero = arith.constant 0 : i32
  %loaded = tile.load %rows[] : memref<i32> -> i32
  %valid = arith.cmpi sge, %loaded, %zero : i32
  cf.assert %valid, "rows must not be negative"
  %n = arith.index_cast %loaded : i32 to index
  scf.forall (%i, %j) = (1, 0) to (%n, 5) step (1, 2) {
    func.call @mark(%out, %i, %j, %x) : (memref<?x?xf32>, index, index, f32) -> ()
  }
  return
}"""


@pytest.mark.parametrize("rows", [0, 3])
def test_a_grid_from_memory(rows):
    out, expected = np.zeros((2, 4, 6), np.float32)
    interpret(GRID, "f", np.array(rows, np.int32), out, 0.5)
    expected[1:rows, ::2] = 0.5
    np.testing.assert_array_equal(out, expected)


def test_calls_are_checked():
    rows, out = np.array(-1, np.int32), np.zeros((4, 6), np.float32)
    frozen = out.copy()
    frozen.flags.writeable = False
    for arguments, message in [
        ((rows, out, 1), "<source>:10:3: error: assertion failed: rows must not be negative"),
        ((rows, out), "3 arguments"),
        ((rows, out.T, 1), "argument 'out'"),
        ((rows, out.astype(np.float16), 1), "argument 'out'"),
        ((rows, frozen, 1), "argument 'out'.*read-only"),
        ((rows, out, "1"), "argument '2' is a str"),
    ]:
        with pytest.raises(gpuc.LaunchError, match=message):
            interpret(GRID, "f", *arguments)
    with pytest.raises(gpuc.Error, match="no function 'mark'"):
        interpret(GRID, "mark")
    with pytest.raises(gpuc.CompileError, match="<source>:1:1: error"):
        interpret("nonsense", "f")


VALUES = """%n = tile.iota : tensor<4xi8> %min = arith.constant -128 : i8
            %minus = arith.constant -1 : i8 %k = arith.trunci %n : tensor<4xi8> to tensor<4xi1>
         """
FOREVER = """scf.while : () -> () {
               %true = arith.constant true
               scf.condition(%true)
             } do {
               scf.yield
             }"""


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("%x = arith.remui %n, %n : tensor<4xi8>", TrapError, r"division by zero at \[0\]"),
        ("%x = arith.divsi %min, %minus : i8", TrapError, "the smallest integer divided by -1"),
        ('tile.assert %k, "odd" : tensor<4xi1>', TrapError, r"assertion failed at \[0\]: odd"),
        ("scf.for %i = %c0 to %c1 step %zero {}", TrapError, "the step 0 is not positive"),
        ("%x = tile.slice %n[%c3] : tensor<4xi8> -> tensor<2xi8>", AccessError, "the block at"),
        ("%x = tile.insert %n into %n[%c-1] : tensor<4xi8> into tensor<4xi8>", AccessError, "the"),
        ("%x = tensor.extract %n[%c4] : tensor<4xi8>", AccessError, r"the element at \[4\] lies"),
        (FOREVER, StepLimitError, "still running after 100 loop trips"),
        ('%x = tile.inline_ptx "", "=r" () : () -> i32', UnsupportedError, "inline PTX cannot"),
        ("%x = tensor.empty() : tensor<4xi8>", UnsupportedError, "'tensor.empty' is not part of"),
        ("%x = arith.constant 1 : i128", UnsupportedError, "'i128' is not a type of"),
        ("%x = tile.iota : tensor<4294967296xi64>", UnsupportedError, "cannot interpret a tile"),
        ("scf.forall (%i) in (1) {}", UnsupportedError, "launches cannot be nested"),
        ("%x = memref.alloc() : memref<4xi8>", UnsupportedError, "scratch memory must be"),
    ],
)
def test_faults_are_located(body, error, message):
    with pytest.raises(error, match=rf"^<source>:{FIRST_LINE + 2}:\d+: error: {message}"):
        run(VALUES + body, zero=0, max_steps=100)


def test_endless_recursion_is_an_error():
    call = "func.call @g() : () -> ()"
    with pytest.raises(UnsupportedError, match="nest more than 512 deep"):
        run(call, functions=f"func.func private @g() {{ {call} return }}")


def test_a_signal_interrupts():
    def handler(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(FOREVER, max_steps=2**63)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_print(capfd):
    body = """%x = arith.constant dense<[[0.5], [-1.0e10]]> : tensor<2x1xf32>
              %true = arith.constant true
              tile.print "{} and {}!", %c-3, %true : index, i1
              tile.print "{}: {}", %c7, %x : index, tensor<2x1xf32>"""
    run(body)
    assert capfd.readouterr().out == "-3 and 1!\n[0, 0] 7: 0.5\n[1, 0] 7: -1e+10\n"


@pytest.fixture(scope="module")
def matrices():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-1, 2, (130, 70)), rng.integers(-1, 2, (70, 260))
    return a.astype(np.float32), b.astype(np.float32)


def test_a_saved_module_is_interpreted(examples, matrices, run_tool, tmp_path):
    a, b = matrices
    gpuc.compile(examples / "gemm.mlir").save(tmp_path / "gemm.cubin")
    gemm = gpuc.load(tmp_path / "gemm.cubin")["gemm"]
    arguments = [x.astype(ml_dtypes.bfloat16) for x in (a, b, np.zeros((130, 260)))]
    gemm.interpret(*arguments)
    np.testing.assert_array_equal(arguments[2].astype(np.float32), a @ b)
    with pytest.raises(StepLimitError, match=r"gemm\.mlir:\d+:\d+: error"):
        gemm.interpret(*arguments, max_steps=1)

    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    words = ["--interpret", "a.npy", "b.npy", "out=c.npy:130x260"]
    result = run_tool("gpuc", "run", "gemm.cubin", *words, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), a @ b)


def test_the_tool_interprets_without_compiling(run_tool, tmp_path):
    (tmp_path / "grid.mlir").write_text(GRID)

    def interpret(rows, *options):
        np.save(tmp_path / "rows.npy", np.int32(rows))
        words = ["grid.mlir", "--interpret", *options, "rows.npy", "out=out.npy:2x3", "-1.5"]
        return run_tool("gpuc", "run", *words, cwd=tmp_path)

    failure = interpret(-1)
    assert failure.returncode == 1
    assert failure.stderr.startswith("grid.mlir:10:3: error: assertion failed")
    assert "--emulate does not go with --interpret" in interpret(2, "--emulate").stderr
    assert not (tmp_path / "out.npy").exists()
    assert interpret(2).returncode == 0
    assert np.load(tmp_path / "out.npy").tolist() == [[0, 0, 0], [-1.5, 0, -1.5]]
