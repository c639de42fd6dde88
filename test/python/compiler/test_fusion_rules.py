"""The rules by which linalg ops are fused, on programs other than the usual ones."""

import numpy as np
import pytest
from named_axes import Program

import gpuc

both_ways = pytest.mark.parametrize("dynamic", ["", "ij"], ids=["static", "dynamic"])


def scores_and_values(dynamic, element="bf16", i=70, j=300):
    p = Program(dynamic, i=i, j=j, k=32, d=32)
    q, k, v = p.input("ik", element), p.input("jk", element), p.input("jd", element)
    return p, q.dot(k, "ij"), v


def is_one_pass(launches):
    (launch,) = launches
    return bool(launch["dependent_reductions"]) and not launch["boundaries"]


def window(p, s):
    i, j = p.iota("i"), p.iota("j")
    return s.where(j.compare("sle", i + 200) & j.compare("sge", i + 130), -np.inf)


def added_mask(p, s):
    return s + p.constant(0.0, axes="ij").where(p.iota("j").compare("sle", p.iota("i")), -np.inf)


def hidden_start(p, s):
    return s + p.input("j", values=np.where(np.arange(p.sizes["j"]) < 260, -np.inf, 0))


def temperature(sign):
    def weigh(p, s):
        weights = ((s - s.reduce("maxnumf", "j")) * p.input("", values=0.3 * sign)).apply("exp")
        return weights / weights.reduce("addf", "j")

    return weigh


def by_log_sum(p, s):
    top = s.reduce("maximumf", "j")
    return (s - ((s - top).apply("exp").reduce("addf", "j").apply("log") + top)).apply("exp")


def soft_minimum(p, s):
    weights = (s.reduce("minimumf", "j") - s).apply("exp2")
    return weights * (p.constant(1.0) / weights.reduce("addf", "j"))


def scaled_apart(p, s):
    weights = (s * 0.25 - s.reduce("maximumf", "j") * 0.25).apply("exp")
    return weights / weights.reduce("addf", "j")


WEIGHTS = {
    "window": lambda p, s: window(p, s).softmax("j"),
    "added mask": lambda p, s: added_mask(p, s).softmax("j"),
    "hidden first tile": lambda p, s: hidden_start(p, s).softmax("j"),
    "soft cap and bias": lambda p, s: ((s / 5.0).apply("tanh") * 5.0 + p.input("ij")).softmax("j"),
    "dropout": lambda p, s: s.softmax("j") * p.input("ij", "bf16").to("f32"),
    "temperature": temperature(1),
    "negative temperature": temperature(-1),
    "log of the sum": by_log_sum,
    "soft minimum": soft_minimum,
    "scaled apart": scaled_apart,
    "no exponential": lambda p, s: s * s / (s * s).reduce("addf", "j"),
    "unit length": lambda p, s: s / (s * s).reduce("addf", "j").apply("sqrt"),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_that_factor_take_one_pass(name):
    p, scores, values = scores_and_values("ij")
    out = WEIGHTS[name](p, scores).to("bf16").dot(values, "id")
    assert is_one_pass(p.check(out, tolerance=1e-2))


@both_ways
def test_one_pass_keeps_the_precision_of_f32(dynamic):
    p, scores, values = scores_and_values(dynamic, "f32", i=20, j=150)
    assert is_one_pass(p.check(scores.softmax("j").dot(values, "id")))


def test_the_switch_keeps_each_pass():
    p, scores, values = scores_and_values("ij")
    out = scores.softmax("j").to("bf16").dot(values, "id")
    module = gpuc.compile(p.source(out), "sm_90a", dependent_reductions=False)
    launches = p.check(out, tolerance=1e-2, module=module)
    assert not any(launch["dependent_reductions"] for launch in launches)


def test_a_factor_stays_inside_a_cast_that_it_keeps_in_range():
    p = Program("ij", i=40, j=200, d=32)
    x, v = p.input("ij") * 1e6, p.input("jd", "f16")
    p.check((x / x.apply("absf").reduce("addf", "j")).to("f16").dot(v, "id"), tolerance=2e-3)


def test_scaling_by_the_largest_element_still_prevents_overflow():
    p = Program("ij", i=3, j=5000)
    x = p.input("ij") * 1e30
    unit = x / x.apply("absf").reduce("maxnumf", "j")
    p.check((unit * unit).reduce("addf", "j"))


def test_the_maximum_of_a_hidden_row_stays_infinite():
    p = Program("ij", i=2, j=5000)
    x = p.input("ij", values=np.array([[-np.inf], [1.0]]))
    top = x.reduce("maximumf", "j")
    floor = p.map("arith.maxnumf %x0, %x1 : f32", np.maximum, [top, p.constant(-1e30)])
    assert is_one_pass(p.check(top, (x - floor).apply("exp").reduce("addf", "j")))


def test_a_weighted_sum_of_no_terms_is_zero():
    p, scores, values = scores_and_values("ij", j=0)
    p.check(scores.softmax("j").to("bf16").dot(values, "id"))


@pytest.mark.parametrize("length", [1, 3, 4097, 9000])
@pytest.mark.parametrize("dynamic", ["", "ij"], ids=["static", "dynamic"])
def test_padding_stays_out_of_reductions(dynamic, length):
    p = Program(dynamic, i=3, j=length)
    x = p.input("ij") + 100.0
    centered = x - x.reduce("addf", "j") / float(length)
    variance = (centered * centered).reduce("addf", "j") / float(length)
    negative = (x * -1.0).reduce("maxnumf", "j")
    product = (x * 1e-6 + 1.0).reduce("mulf", "j")
    assert len(p.check(variance, negative, product, tolerance=1e-3)) == 1


@both_ways
def test_padding_stays_out_of_products(dynamic):
    p = Program(dynamic, i=70, j=90, n=40)
    # Past the end, these are 1 / 0 and 1.
    x = (p.constant(1.0) / p.input("ij", "bf16", p.rng.integers(1, 3, (70, 90))).to("f32")).to(
        "bf16"
    )
    y = p.input("jn", "bf16").to("f32").apply("exp").to("bf16")
    assert len(p.check(x.dot(y, "in"), tolerance=2e-3)) == 1


def test_padding_divides_by_nothing_in_the_interpreter():
    p = Program("i", i=5)
    x, y = p.input("i", "i32"), p.input("i", "i32", np.arange(1, 6))
    quotient = x.binary("arith.divsi", lambda a, b: np.trunc(a / b), y)
    out = np.zeros(5, np.int32)
    p.compile(quotient)["f"].interpret(x.values.astype(np.int32), y.values.astype(np.int32), out)
    np.testing.assert_array_equal(out, quotient.values)


INDEX = "%p = linalg.index 1 : index\n%j = arith.index_cast %p : index to i32\n"
PICK = "\n%y0 = arith.select %c, %x0, %s0 : f32\n%y1 = arith.select %c, %j, %s1 : i32"
CHOICES = {
    "first least": ("%c = arith.cmpf olt, %x0, %s0 : f32", np.inf, np.argmin),
    "last least": (
        "%c = arith.cmpf oge, %s0, %x0 : f32",
        np.inf,
        lambda x, axis: x.shape[1] - 1 - np.argmin(x[:, ::-1], axis),
    ),
    "spelled tie": (
        """%g = arith.cmpf ogt, %x0, %s0 : f32
        %e = arith.cmpf oeq, %x0, %s0 : f32
        %l = arith.cmpi slt, %j, %s1 : i32
        %t = arith.andi %e, %l : i1
        %c = arith.ori %g, %t : i1""",
        -np.inf,
        np.argmax,
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_ties_go_as_the_body_says(name):
    condition, start, find = CHOICES[name]
    p = Program("ij", i=5, j=2500)
    x = p.input("ij", values=p.rng.integers(1, 9, (5, 2500)))
    index = find(x.values, 1)
    outputs = [("f32", start, x.values[np.arange(5), index]), ("i32", -1, index)]
    (launch,) = p.check(*p.generic([x], "i", outputs, INDEX + condition + PICK), tolerance=0)
    assert max(launch["tiles"][0]) > 100


def test_a_body_that_depends_on_the_order_runs_in_order():
    p = Program("i", i=37, j=5, k=3)
    x = p.input("ijk")
    flat = x.values.reshape(37, 15)
    body = "%h = arith.constant 0.5 : f32\n%y0 = math.fma %s0, %h, %x0 : f32"
    p.check(
        *p.generic([x], "i", [("f32", 2.0, 2 * 0.5**15 + flat @ 0.5 ** np.arange(15)[::-1])], body)
    )


def test_products_that_share_an_operand_share_a_launch():
    p = Program("mnl", m=150, k=96, n=136, l=40)
    x = p.input("mk", "bf16")
    wide, narrow = x.dot(p.input("kn", "bf16"), "mn"), x.dot(p.input("kl", "bf16"), "ml")
    assert len(p.check(wide, narrow)) == 1


def test_unrelated_ops_share_a_launch():
    p = Program("ab", a=3000, b=7, c=33, d=5)
    results = p.input("a") * 2.0, p.input("bc").reduce("addf", "b"), p.input("d").softmax("d")
    assert len(p.check(*results)) == 1


@pytest.mark.parametrize(("columns", "launches"), [(64, 1), (4096, 2)])
def test_products_follow_each_other_on_chip_unless_the_first_would_repeat(columns, launches):
    p = Program(values=False, m=8192, k=columns, h=4096, n=columns)
    hidden = p.input("mk", "bf16").dot(p.input("kh", "bf16"), "mh").apply("tanh").to("bf16")
    report = p.compile(hidden.dot(p.input("hn", "bf16"), "mn")).report["fusion"]["f"]
    assert len(report) == launches
    # The activation goes with the first product, so the narrow tensor is stored.
    assert [b["bytes"] for b in report[-1]["boundaries"]] == [8192 * 4096 * 2] * (launches - 1)


def test_products_follow_each_other_on_ragged_shapes():
    p = Program("mh", m=150, k=40, h=300, n=24)
    hidden = p.input("mk", "bf16").dot(p.input("kh", "bf16"), "mh").apply("tanh") + 1.0
    assert len(p.check(hidden.to("bf16").dot(p.input("hn", "bf16"), "mn"), tolerance=2e-3)) == 1


def test_an_operand_is_dequantised_on_its_way_in():
    p = Program("mnk", m=70, k=150, n=90)
    weights = (p.input("kn", "i8").to("f32") * p.input("n")).to("bf16")
    assert len(p.check(p.input("mk").to("bf16").dot(weights, "mn"), tolerance=2e-3)) == 1


def test_rows_and_columns_are_not_both_reduced_by_one_cta():
    p = Program(values=False, i=4096, j=4096)
    x = p.input("ij")
    report = p.compile(x / x.reduce("addf", "i") / x.reduce("addf", "j")).report["fusion"]["f"]
    assert len(report) == 2
    assert "idle" in report[1]["boundaries"][0]["reason"]


def test_extents_that_must_agree_are_checked():
    p = Program("ij", i=4, j=6)
    function = p.compile(p.input("ij") + p.input("j"))["f"]
    x = np.zeros((4, 6), np.float32)
    with pytest.raises(
        gpuc.LaunchError, match=r"dimension 0 of .*in1.* must equal dimension 1 of .*in0"
    ):
        function.emulate(x, np.zeros(5, np.float32), x.copy())
    with pytest.raises(gpuc.LaunchError, match="dimension 0 of the output for result 0"):
        function.emulate(x, np.zeros(6, np.float32), x[:3].copy())


def is_split(launches):
    (launch,) = launches
    return bool(launch["split_reductions"])


@pytest.mark.parametrize(("dynamic", "length"), [("", 200_001), ("j", 200_001), ("j", 5), ("j", 0)])
def test_a_sum_of_everything_is_spread_over_ctas(dynamic, length):
    p = Program(dynamic, j=length)
    x = p.input("j") + 1.0
    top = x.reduce("maximumf", "j")
    assert is_split(p.check(x.reduce("addf", "j"), top, (x - top).apply("exp").reduce("addf", "j")))


def test_sums_of_columns_are_spread_over_ctas():
    p = Program("bi", b=7, i=333, j=70)
    assert is_split(p.check(p.input("bij").reduce("addf", "bi")))


def test_the_first_least_element_is_found_among_parts():
    p = Program("j", i=2, j=100_000)
    x = p.input("ij", values=p.rng.integers(1, 20_000, (2, 100_000)))
    condition, start, find = CHOICES["first least"]
    outputs = [("f32", start, x.values.min(1)), ("i32", -1, find(x.values, 1))]
    assert is_split(p.check(*p.generic([x], "i", outputs, INDEX + condition + PICK), tolerance=0))


def test_few_queries_share_out_their_keys():
    p, scores, values = scores_and_values("", i=4, j=9000)
    assert is_split(p.check(scores.softmax("j").to("bf16").dot(values, "id"), tolerance=1e-2))


def test_a_small_product_shares_out_its_depth():
    p = Program(m=100, k=9000, n=40)
    assert is_split(p.check(p.input("mk", "bf16").dot(p.input("kn", "bf16"), "mn").apply("absf")))


def test_results_that_need_one_product_share_it():
    p = Program("mn", m=150, k=72, n=300)
    product = p.input("mk", "bf16").dot(p.input("kn", "bf16"), "mn")
    assert len(p.check(product.reduce("addf", "n"), product.reduce("minimumf", "n"))) == 1


@pytest.mark.parametrize("dynamic", ["", "mn"], ids=["static", "dynamic"])
def test_a_product_is_stored_while_its_rows_are_reduced(dynamic):
    p = Program(dynamic, m=150, k=72, n=1500)
    product = p.input("mk", "bf16").dot(p.input("kn", "bf16"), "mn")
    assert len(p.check(product, (product * product).reduce("addf", "n"))) == 1


def test_weights_in_f32_follow_a_product_on_the_tensor_cores():
    p, scores, values = scores_and_values("ij", i=20, j=150)
    assert is_one_pass(p.check(scores.softmax("j").dot(values, "id")))


@pytest.mark.parametrize("is_added", [False, True])
@pytest.mark.parametrize("hidden", [-1e9, float(np.finfo(np.float32).min)])
def test_a_finite_mask_may_fill_the_first_tiles(hidden, is_added):
    p, scores, values = scores_and_values("ij", "f16", j=500)
    visible = p.iota("j").compare("sge", p.iota("i") + 400)
    if is_added:
        scores = scores * 0.2 + p.constant(0.0, axes="ij").where(visible, hidden)
    else:
        scores = (scores * 0.2).where(visible, hidden)
    assert is_one_pass(p.check(scores.softmax("j").to("f16").dot(values, "id"), tolerance=2e-3))


@pytest.mark.parametrize(("stored", "tolerance"), [("bf16", 1e-2), ("f32", 1e-5)])
def test_a_mean_that_is_spelled_in_f32_is_as_precise_as_its_result(stored, tolerance):
    p = Program("ij", i=70, j=300, k=32, d=32)
    q, k, v = (p.input(axes, "bf16").to("f32") for axes in ["ik", "jk", "jd"])
    out = (q * 0.4).dot(k * 0.4, "ij").softmax("j").dot(v, "id")
    out = out if stored == "f32" else out.to(stored)
    p.check(out, tolerance=tolerance)
    assert ("wgmma" in p.compile(out).ptx) == (stored == "bf16")
