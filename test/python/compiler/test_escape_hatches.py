"""Inline PTX, printing and assertions."""

import numpy as np
import pytest
from elementwise import TILE, Cases, tile

import gpuc
from gpuc import emulator


def launch(body, shape="3x50"):
    """`body` starts on line 5, and has the tile `%x` of type `!t`."""
    return f"""!t = tensor<{shape}xi32>
        func.func @f(%in: memref<{shape}xi32>, %n: i32) {{
          scf.forall (%i) in (1) {{
            %x = tile.load %in[%i, %i] : memref<{shape}xi32> -> !t
            {body}
          }}
          return
        }}"""


def test_inline_ptx():
    cases = Cases(TILE)
    rng = np.random.default_rng(0)
    x = cases.input(rng.normal(size=TILE), "f32")
    h = cases.input(rng.normal(size=TILE), "f16")
    n = cases.input(rng.integers(-128, 128, TILE), "i8")
    w = cases.input(rng.integers(-(2**62), 2**62, TILE), "i64")

    def expect(text, constraints, pack, value, results, expected, result=None):
        types = ", ".join(map(tile, results))
        op = f'tile.inline_ptx "{text}", "{constraints}" pack {pack} ({value})'
        cases.expect(f"{op} : ({value.type}) -> ({types})", results[-1], expected, result=result)

    expect("neg.f32 $0, $1; // no newline", "=f, f", 1, x, ["f32"], -x.values)
    expect("neg.f16 $0, $1;", "=h,h", 1, h, ["f16"], -h.values)
    expect("neg.f16x2 $0, ${1};", "=r,r", 2, h, ["f16"], -h.values)
    expect("not.b32 $0, $2; not.b32 $1, $3;", "=r,=r,r,r", 7, n, ["i8"], ~n.values)
    expect("mov.b64 {$0, $1}, $2;", "=r,=r,l", 1, w, ["i32", "i32"], w.values >> 32, result=1)
    pair = "cvt.rn.f16x2.f32 $0, $2, $1;"
    expect(pair, "=r,f,f", 2, x, ["f16"], x.values.astype(np.float16).astype(np.float64))
    branch = ".reg .pred p; mov.f32 $0, $1; setp.gt.f32 p, $1, 0f00000000; @p bra done;"
    expect(f"{branch} neg.f32 $0, $1; done:", "=f,f", 1, x, ["f32"], abs(x.values))
    cases.check(interpret=False)


@pytest.mark.parametrize(
    ("text", "constraints", "message"),
    [
        ("frobnicate.b32 $0, $1;", "=r,r", "ptxas rejects this inline PTX: .*frobnicate"),
        ("mov.b32 $0, $1", "=r,r", "ptxas rejects"),
        ("{ mov.b32 $0, $1;", "=r,r", "ptxas rejects"),
        ("mov.b32 $0, $1; } }", "=r,r", "ptxas rejects"),
        ("mov.b32 $0, $1; \\00 \\FF", "=r,r", "ptxas rejects"),
        ("mov.b32 $0, $2;", "=r,r", "names none"),
        ("mov.b32 $0, ${1:x};", "=r,r", "names none"),
        ("mov.b32 $0, $1;", "=r,n", "constraint 'n'"),
    ],
)
def test_bad_inline_ptx(text, constraints, message):
    body = f"""%y = tile.inline_ptx "{text}", "{constraints}" (%x) : (!t) -> !t
        tile.store %y, %in[%i, %i] : !t -> memref<3x50xi32>"""
    with pytest.raises(gpuc.CompileError, match=rf":5:\d+: error: .*{message}"):
        gpuc.compile(launch(body))


def test_print_shows_each_element_once(capfd):
    function = gpuc.compile(
        launch("""%real = arith.sitofp %x : !t to tensor<3x50xf8E5M2>
            %sums = tile.reduce add %x [1] : !t -> tensor<3xi32>
            %yes = arith.constant true
            tile.print "{} is 100% {} of {}", %x, %real, %n : !t, tensor<3x50xf8E5M2>, i32
            tile.print "sum {}", %sums : tensor<3xi32>
            tile.print "{} {}", %i, %yes : index, i1
            tile.print "done" """)
    )["f"]
    values = (np.arange(150, dtype=np.int32) % 9 - 4).reshape(3, 50)
    expected = [f"[{i}, {j}] {x} is 100% {x} of -7" for (i, j), x in np.ndenumerate(values)]
    expected += [f"[{i}] sum {x}" for i, x in enumerate(values.sum(1))] + ["0 1", "done"]
    for run in (function.emulate, function.interpret):
        run(values, -7)
        assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


def test_assertions_ignore_dead_slots():
    function = gpuc.compile(
        launch("""%zeros = arith.constant dense<0> : !t
            %positive = arith.cmpi sgt, %x, %zeros : !t
            tile.assert %positive, "an element is not positive" : tensor<3x50xi1>
            %zero = arith.constant 0 : i32
            %given = arith.cmpi ne, %n, %zero : i32
            cf.assert %given, "n is zero" """)
    )["f"]
    values = np.ones((3, 50), np.int32)
    function.emulate(values, 1)
    with pytest.raises(emulator.TrapError, match="n is zero"):
        function.emulate(values, 0)
    values[2, 49] = 0
    with pytest.raises(emulator.TrapError, match="an element is not positive"):
        function.emulate(values, 1)


@pytest.mark.filterwarnings("ignore:.*ptxas")
def test_assertion_in_a_kernel_with_roles(examples):
    check = """%limit = arith.constant dense<100.0> : tensor<128x256xf32>
        %small = arith.cmpf olt, %sum, %limit : tensor<128x256xf32>
        tile.assert %small, "too large" : tensor<128x256xi1>
        %out ="""
    gemm = gpuc.compile((examples / "gemm.mlir").read_text().replace("%out =", check))["gemm"]
    a, b, c = (np.ones((64, 64), "bfloat16") for _ in range(3))
    gemm.emulate(a, b, c)
    assert (c == 64).all()
    with pytest.raises(emulator.TrapError, match="too large"):
        gemm.emulate(a + a, b, c)
