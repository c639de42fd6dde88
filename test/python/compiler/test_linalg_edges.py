"""Functions of tensors on values and shapes at the edges of what they may be given."""

import numpy as np
import pytest
from named_axes import Program

import gpuc
from gpuc._compile import compile_for_emulator


@pytest.mark.parametrize("dynamic", ["", "j"], ids=["static", "dynamic"])
def test_a_hash_of_positions_wraps(dynamic):
    p = Program(dynamic, j=40)
    p.input("j")
    positions, factor = np.arange(40), 6364136223846793005
    body = f"""%factor = arith.constant {factor} : i64
    %modulus = arith.constant 1000 : i64
    %hash = arith.muli %x0, %factor : i64
    %y0 = arith.remsi %hash, %modulus : i64
    %y1 = arith.remui %hash, %modulus : i64
    %y2 = arith.divui %hash, %factor : i64"""
    signed, unsigned = positions * factor, (positions * factor).astype(np.uint64)
    expected = [np.fmod(signed, 1000), unsigned % 1000, unsigned // factor]
    p.check(*p.generic([p.iota("j")], "j", [("i64", None, x) for x in expected], body))


@pytest.mark.parametrize("window", [2**63 - 1, 3, -(2**63)])
@pytest.mark.parametrize("predicate", ["sle", "sge"])
@pytest.mark.parametrize("is_constant", [False, True], ids=["argument", "constant"])
def test_a_window_may_be_as_wide_as_its_type(window, predicate, is_constant):
    p = Program("ij", i=5, j=300)
    x, distance = p.input("ij"), p.iota("j") - p.iota("i")
    holds = np.less_equal if predicate == "sle" else np.greater_equal
    text = f"arith.cmpi {predicate}, %x0, {'%fixed' if is_constant else '%given'} : i64"
    p.lines.append(f"%fixed = arith.constant {window} : i64")
    inside = p.map(text, lambda d: holds(d.astype(np.int64), window), [distance], "i1")
    total = x.where(inside, 0.0).reduce("addf", "j")
    result = np.empty(5, np.float32)
    function = compile_for_emulator(p.source(total).replace("@f(", "@f(%given: i64, "))["f"]
    function.emulate(window, x.values.astype(np.float32), result)
    np.testing.assert_allclose(result, total.values, atol=1e-4)


@pytest.mark.parametrize(
    "made",
    [
        "tensor.splat %zero[%n, %n] : tensor<?x?xf32>",
        """tensor.expand_shape %x [[0, 1]] output_shape [%n, %n]
            : tensor<?xf32> into tensor<?x?xf32>""",
    ],
    ids=["splat", "expansion"],
)
def test_a_negative_extent_is_refused(made):
    function = compile_for_emulator(f"""func.func @f(%x: tensor<?xf32>, %n: index) -> tensor<f32> {{
      %zero = arith.constant 0.0 : f32
      %start = tensor.splat %zero : tensor<f32>
      %made = {made}
      %sum = linalg.reduce {{ arith.addf }} ins(%made : tensor<?x?xf32>) outs(%start : tensor<f32>)
          dimensions = [0, 1]
      return %sum : tensor<f32>
    }}""")["f"]
    with pytest.raises(gpuc.LaunchError, match=r"<source>:4:.*cannot be negative"):
        function.emulate(np.ones(4, np.float32), -2, np.zeros((), np.float32))


@pytest.mark.parametrize("op", ["pack", "unpack"])
def test_packed_shapes_are_checked(op):
    plain, packed = "tensor<?x?xf32>", "tensor<?x?x2xf32>"
    source, result = (plain, packed) if op == "pack" else (packed, plain)
    function = compile_for_emulator(f"""func.func @f(%x: {source}, %y: {result}) -> {result} {{
      %z = linalg.{op} %x outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [2] into %y
          : {source} -> {result}
      return %z : {result}
    }}""")["f"]
    rows = np.arange(20, dtype=np.float32).reshape(4, 5)
    x, expected = rows, rows.reshape(2, 2, 5).transpose(2, 0, 1).copy()
    if op == "unpack":
        x, expected = expected, x
    z = np.zeros_like(expected)
    function.emulate(x, np.zeros_like(z), z)
    np.testing.assert_array_equal(z, expected)
    with pytest.raises(gpuc.LaunchError, match="must just cover"):
        function.emulate(x[:2], np.zeros_like(z), z)


def test_a_slice_is_checked_only_on_the_side_that_is_taken():
    function = compile_for_emulator("""!Part = tensor<4xf32>
    func.func @f(%x: tensor<10xf32>, %n: index, %first: i1) -> !Part {
      %y = scf.if %first -> !Part {
        %moved = tensor.extract_slice %x[%n] [4] [1] : tensor<10xf32> to !Part
        scf.yield %moved : !Part
      } else {
        %spread = tensor.extract_slice %x[0] [4] [%n] : tensor<10xf32> to !Part
        scf.yield %spread : !Part
      }
      return %y : !Part
    }""")["f"]
    x, y = np.arange(10, dtype=np.float32), np.zeros(4, np.float32)
    for n, first, expected in [(6, True, x[6:]), (3, False, x[::3])]:
        function.emulate(x, n, first, y)
        np.testing.assert_array_equal(y, expected)
    with pytest.raises(gpuc.LaunchError, match="must lie inside"):
        function.emulate(x, 6, False, y)


@pytest.mark.parametrize("dynamic", ["", "ij"], ids=["static", "dynamic"])
def test_a_comparison_never_replaces_an_initial_nan(dynamic):
    p = Program(dynamic, i=3, j=37)
    body = """%greater = arith.cmpf ogt, %x0, %s0 : f32
    %y0 = arith.select %greater, %x0, %s0 : f32"""
    p.check(*p.generic([p.input("ij")], "i", [("f32", np.nan, np.nan)], body))


def test_a_log_sum_exp_that_allows_for_infinities_keeps_them():
    """PyTorch subtracts zero in place of an infinite maximum."""
    p = Program("ij", i=3, j=5000)
    values = p.rng.normal(size=(3, 5000))
    values[0], values[1, 4700] = -np.inf, np.inf
    x = p.input("ij", values=values)
    top = x.reduce("maximumf", "j")
    shift = top.where(p.map("math.isfinite %x0 : f32", np.isfinite, [top], "i1"), 0.0)
    (launch,) = p.check((x - shift).apply("exp").reduce("addf", "j").apply("log") + shift)
    assert launch["dependent_reductions"]


@pytest.mark.parametrize("dynamic", ["", "ij"], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    "body",
    [
        "%y0 = arith.maxnumf %x0, %s0 : f32",
        "%more = arith.cmpf ogt, %x0, %s0 : f32\n%y0 = arith.select %more, %x0, %s0 : f32",
    ],
    ids=["maxnumf", "comparison"],
)
def test_a_row_of_nan_leaves_the_initial_infinity(dynamic, body):
    p = Program(dynamic, i=2, j=37)
    x = p.input("ij", values=np.array([[np.nan], [1.0]]))
    p.check(*p.generic([x], "i", [("f32", -np.inf, [-np.inf, 1.0])], body))


def test_an_output_takes_no_name_of_an_input():
    function = compile_for_emulator("""func.func @f(%result: tensor<4xf32>) -> tensor<4xf32> {
      return %result : tensor<4xf32>
    }""")["f"]
    x, y = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    function.emulate(result=x, result_=y)
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize("element", ["i4", "f4E2M1FN", "tf32"])
@pytest.mark.parametrize("is_argument", [True, False], ids=["argument", "result"])
def test_types_that_arrays_lack_are_named(element, is_argument):
    kind = f"tensor<4x{element}>"
    source = f"""func.func @f({f"%x: {kind}" if is_argument else ""}) -> {kind} {{
      %y = tensor.empty() : {kind}
      return %y : {kind}
    }}"""
    line = 1 if is_argument else 3
    with pytest.raises(gpuc.CompileError, match=f"<source>:{line}:.*cannot hold '{element}'"):
        compile_for_emulator(source)


def test_a_factor_stays_inside_a_product_that_it_keeps_in_range():
    p = Program("ij", i=2, j=5000)
    x = p.input("ij", "f16", values=300.0)
    ratio = x / (x.to("f32").reduce("addf", "j") / 5000.0).to("f16")
    p.check((ratio * ratio).to("f32").reduce("addf", "j"))


def test_a_long_sum_may_have_a_type_that_arrays_lack():
    source = """func.func @f(%x: tensor<?xi8>) -> tensor<i32> {
      %zero = arith.constant dense<0> : tensor<i4>
      %sum = linalg.reduce ins(%x : tensor<?xi8>) outs(%zero : tensor<i4>) dimensions = [0]
        (%term: i8, %total: i4) {
          %low = arith.trunci %term : i8 to i4
          %next = arith.addi %low, %total : i4
          linalg.yield %next : i4
        }
      %wide = arith.extui %sum : tensor<i4> to tensor<i32>
      return %wide : tensor<i32>
    }"""
    result = np.empty((), np.int32)
    compile_for_emulator(source)["f"].emulate(np.full(5001, 3, np.int8), result)
    assert result == 3 * 5001 % 16
