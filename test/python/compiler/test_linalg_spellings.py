"""Ops of functions on tensors that the random graphs do not have."""

import numpy as np
import pytest

import gpuc
from gpuc._compile import compile_for_emulator

X = np.arange(60, dtype=np.float32).reshape(6, 10) - 20
PLACES = np.array([4, 0, 5], np.int32)
PRELUDE = """
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
!X = tensor<6x10xf32>
!Any = tensor<?x?xf32>
ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
func.func @f(%x: !X, %any: !Any, %places: tensor<3xi32>, %n: index) -> ($RESULT) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %any, %c0 : !Any
  %columns = tensor.dim %any, %c1 : !Any
  %first = tensor.extract %places[%c0] : tensor<3xi32>
  %four = arith.index_cast %first : i32 to index
"""
WEIGHTS = np.linspace(-1, 1, 60, dtype=np.float32)
RESOURCES = f"""
{{-# dialect_resources: {{ builtin: {{
  weights: "0x04000000{WEIGHTS.tobytes().hex()}", mask: "0x01000000010001"
}} }} #-}}
"""
PACKED = np.pad(X, [(0, 2), (0, 2)]).reshape(2, 4, 4, 3).transpose(2, 0, 3, 1)
PACKING = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 4]"
PACK = f"""%e = tensor.empty() : tensor<4x2x3x4xf32>
  %p = linalg.pack %x padding_value(%zero : f32) {PACKING} into %e : !X -> tensor<4x2x3x4xf32>"""


def changed(at, values):
    array = X.copy()
    array[at] = values
    return array


# The ops that make %y, its type and its value.
CASES = {
    "resource": (
        "%w = arith.constant dense_resource<weights> : !X\n %y = arith.mulf %x, %w : !X",
        "!X",
        X * WEIGHTS.reshape(6, 10),
    ),
    "resource of bits": (
        "%y = arith.constant dense_resource<mask> : tensor<3xi1>",
        "tensor<3xi1>",
        np.array([True, False, True]),
    ),
    "scalar result": ("%y = tensor.extract %x[%four, %n] : !X", "f32", X[4, 2]),
    "list": (
        """%a = tensor.extract %x[%four, %c1] : !X
        %y = tensor.from_elements %a, %zero, %zero, %a : tensor<2x2xf32>""",
        "tensor<2x2xf32>",
        np.eye(2, dtype=np.float32) * X[4, 1],
    ),
    "generator with a branch": (
        """%y = tensor.generate %rows, %columns {
        ^bb0(%i: index, %j: index):
          %below = arith.cmpi sle, %j, %i : index
          %v = scf.if %below -> f32 {
            %last = affine.apply affine_map<(j)[n] -> ((j - 3) mod 4 + n floordiv 5)>(%j)[%columns]
            %e = tensor.extract %any[%i, %last] : !Any
            scf.yield %e : f32
          } else {
            scf.yield %zero : f32
          }
          tensor.yield %v : f32
        } : !Any""",
        "!Any",
        np.tril(X[:, (np.arange(10) - 3) % 4 + 2]),
    ),
    "loop": (
        """%three = arith.constant 3 : index
        %y = scf.for %i = %c0 to %three step %c1 iter_args(%t = %any) -> !Any {
          %next = arith.addf %t, %t : !Any
          scf.yield %next : !Any
        }""",
        "!Any",
        8 * X,
    ),
    "branch on data": (
        """%less = arith.cmpi slt, %four, %n : index
        %y = scf.if %less -> !X {
          scf.yield %x : !X
        } else {
          %t = arith.negf %x : !X
          scf.yield %t : !X
        }""",
        "!X",
        -X,
    ),
    "insert": ("%y = tensor.insert %zero into %any[%four, %n] : !Any", "!Any", changed((4, 2), 0)),
    "slices at places in memory": (
        """%s = tensor.extract_slice %x[%four, 0] [1, 10] [1, 1] : !X to tensor<10xf32>
        %t = tensor.extract_slice %s[1] [6] [1] : tensor<10xf32> to tensor<6xf32>
        %y = tensor.insert_slice %t into %x[0, %four] [6, 1] [1, 1] : tensor<6xf32> into !X""",
        "!X",
        changed(np.s_[:, 4], X[4, 1:7]),
    ),
    "gather": (
        """%at = tensor.expand_shape %places [[0, 1]] output_shape [3, 1]
            : tensor<3xi32> into tensor<3x1xi32>
        %y = tensor.gather %x[%at] gather_dims([1]) : (!X, tensor<3x1xi32>) -> tensor<3x6xf32>""",
        "tensor<3x6xf32>",
        X[:, PLACES].T,
    ),
    "guarded gather outside the tensor": (
        """%e = tensor.empty() : tensor<3xf32>
        %y = linalg.map ins(%places : tensor<3xi32>) outs(%e : tensor<3xf32>) (%p: i32, %o: f32) {
          %i = arith.index_cast %p : i32 to index
          %row = arith.addi %i, %c1 : index
          %fits = arith.cmpi slt, %row, %rows : index
          cf.assert %fits, "index must be smaller than dim size"
          %v = tensor.extract %any[%row, %c0] : !Any
          linalg.yield %v : f32
        }""",
        "tensor<3xf32>",
        np.array([X[5, 0], X[1, 0], 0], np.float32),
    ),
    "pack": (PACK.replace("%p =", "%y ="), "tensor<4x2x3x4xf32>", PACKED),
    "unpack": (
        f"{PACK}\n %y = linalg.unpack %p {PACKING} into %x : tensor<4x2x3x4xf32> -> !X",
        "!X",
        X,
    ),
    "bitcast": (
        "%y = tensor.bitcast %x : !X to tensor<6x10xi32>",
        "tensor<6x10xi32>",
        X.view(np.int32),
    ),
    "reshape that infers an extent": (
        """%size = arith.muli %rows, %columns : index
        %rest = arith.divsi %size, %n : index
        %shape = tensor.from_elements %rest, %n : tensor<2xindex>
        %y = tensor.reshape %any(%shape) : (!Any, tensor<2xindex>) -> !Any""",
        "!Any",
        X.reshape(30, 2),
    ),
    "reshape from rank 0": (
        """%s = tensor.extract_slice %x[1, 2] [1, 1] [1, 1] : !X to tensor<f32>
        %shape = arith.constant dense<1> : tensor<2xi64>
        %y = tensor.reshape %s(%shape) : (tensor<f32>, tensor<2xi64>) -> !Any""",
        "!Any",
        X[1:2, 2:3],
    ),
    "results over different loops": (
        """%r = tensor.splat %zero : tensor<6xf32>
        %c = tensor.splat %zero : tensor<10xf32>
        %s:2 = linalg.generic
            {indexing_maps = [#all, #row, #column], iterator_types = ["reduction", "reduction"]}
            ins(%x : !X) outs(%r, %c : tensor<6xf32>, tensor<10xf32>) {
        ^bb0(%v: f32, %a: f32, %b: f32):
          %p = arith.addf %a, %v : f32
          %q = arith.maximumf %b, %v : f32
          linalg.yield %p, %q : f32, f32
        } -> (tensor<6xf32>, tensor<10xf32>)
        %y = tensor.concat dim(0) %s#0, %s#1 : (tensor<6xf32>, tensor<10xf32>) -> tensor<16xf32>""",
        "tensor<16xf32>",
        np.concatenate([X.sum(1), X.max(0)]),
    ),
    "output that is read": (
        """%y = linalg.generic
            {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
            ins(%x : !X) outs(%any : !Any) {
        ^bb0(%v: f32, %old: f32):
          %p = arith.mulf %old, %v : f32
          linalg.yield %p : f32
        } -> !Any""",
        "!Any",
        X * X,
    ),
    "assertion on floats": (
        """%count = arith.index_cast %rows : index to i64
        %real = arith.sitofp %count : i64 to f32
        %is_positive = arith.cmpf ogt, %real, %zero : f32
        cf.assert %is_positive, "correction value should be less than productDimSize"
        %y = tensor.splat %real : tensor<2xf32>""",
        "tensor<2xf32>",
        np.full(2, 6, np.float32),
    ),
    "empty tensors": (
        """%none = tensor.extract_slice %any[0, 0] [%rows, %c0] [1, 1] : !Any to !Any
        %y = tensor.concat dim(1) %none, %any, %none : (!Any, !Any, !Any) -> !Any""",
        "!Any",
        X,
    ),
}


def build(ops, result):
    text = f"{PRELUDE.replace('$RESULT', result)}{ops}\n return %y : {result}\n}}{RESOURCES}"
    return compile_for_emulator(text)["f"]


@pytest.mark.parametrize("name", CASES)
def test_spelling(name):
    ops, result, expected = CASES[name]
    function = build(ops, result)
    for run in (function.emulate, function.interpret):
        y = np.ones(expected.shape, expected.dtype)
        run(X, X.copy(), PLACES, 2, y)
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        ("%y = tensor.concat dim(0) %any, %other : (!Any, !Any) -> !Any", "extents must agree"),
        ("%y = arith.addf %any, %other : !Any", "the same shape"),
        (
            "%y = tensor.insert_slice %other into %any[%n, 0] [%rows, %n] [1, 1] : !Any into !Any",
            "inside the destination",
        ),
        (
            """%shape = tensor.from_elements %rows, %n : tensor<2xindex>
            %y = tensor.reshape %any(%shape) : (!Any, tensor<2xindex>) -> !Any""",
            r"<source>:\d+",
        ),
    ],
    ids=["concat", "elementwise", "insertion", "reshape"],
)
def test_shapes_are_checked(ops, message):
    function = build(f"%other = tensor.splat %zero[%rows, %n] : !Any\n{ops}", "!Any")
    shape = (12, 10) if "concat" in ops else (6, 2) if "reshape" in ops else (6, 10)
    with pytest.raises(gpuc.LaunchError, match=message):
        function.emulate(X, X.copy(), PLACES, 2, np.zeros(shape, np.float32))
