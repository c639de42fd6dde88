"""`gpuc explain`: the report as text, JSON and a timeline."""

import copy
import json
import re
import shutil
from xml.etree import ElementTree

import pytest

FORMATS = ["text", "json", "svg"]
HOSTILE = "</text><script>a&b\"']]>\x1b[2J\x00\uffff\u202e{0}\u00e9"
SHOWN = "</text><script>a&b\"']]>\\x1b[2J\\x00\\xef\\xbf\\xbf\\xe2\\x80\\xae{0}\u00e9"

# Two warpgroups take turns on a tensor core that each needs for 300 cycles.
LOOP = {
    "location": "elsewhere.py:7:1",
    "interval": 800,
    "lower_bound": 600,
    "limit": "unit 'tensor core'",
    "schedule": "feasible",
    "tensor_cycles": 600,
    "copies": 2,
    "nodes": [
        {
            "name": "product",
            "role": "compute",
            "copies": 2,
            "start": 900,
            "issue": 50,
            "uses": [{"unit": "tensor core", "offset": 100, "cycles": 300}],
        },
        {"name": "copy", "role": "load", "copies": 1, "start": 0, "issue": 40, "uses": []},
    ],
}


@pytest.fixture(scope="module")
def explain(run_tool):
    def explain(*arguments, **options):
        result = run_tool("gpuc", "explain", *arguments, **options)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return explain


@pytest.fixture(scope="module")
def cubin(run_tool, examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("explained") / "gemm.cubin"
    assert run_tool("gpuc", "compile", examples / "gemm.mlir", "-o", path).returncode == 0
    return path


@pytest.fixture
def manifest(cubin):
    return json.loads(cubin.with_suffix(".json").read_text())


@pytest.fixture
def edited(cubin, manifest, tmp_path):
    """Saves the cubin with `manifest` as it now is."""

    def save():
        (tmp_path / "edited.json").write_text(json.dumps(manifest))
        return shutil.copy(cubin, tmp_path / "edited.cubin")

    return save


def fast_kernel(manifest):
    return next(k for k in manifest["report"]["kernels"] if k["name"] == "gemm_kernel")


def texts(svg):
    root = ElementTree.fromstring(svg)
    tags = {element.tag.partition("}")[2] for element in root.iter()}
    assert tags <= {"svg", "rect", "path", "g", "title", "text"}
    return [element.text for element in root.iter() if element.text and element.text.strip()]


def test_text_gives_the_figures_of_the_report(explain, cubin, manifest):
    kernel = fast_kernel(manifest)
    text, general = explain(cubin).split("gemm_general: launch 1 of @gemm, general variant")
    assert text.startswith("gemm_kernel: launch 1 of @gemm, fast variant\n")
    assert "a, b, c must start at a multiple of 16 bytes" in text and "must" not in general
    assert f"{kernel['threads']} threads in a CTA" in text
    assert f"Shared memory: {kernel['shared_bytes']:,} bytes" in text
    assert f"ptxas: {kernel['entry_registers']} registers a thread at entry, no spills" in text
    source = manifest["source"].splitlines()
    for ring in kernel["rings"]:
        line, size = int(ring["location"].split(":")[-2]), ring["slot_bytes"]
        code = re.escape(source[line - 1].strip()[:20])
        assert re.search(rf"{ring['depth']} +{size:,} +line {line} +{code}", text)
    assert "1,024 cycles (modelled), proved optimal" in text
    assert re.search(r"limited by +unit 'tensor core'", text)


def test_the_solved_schedule_of_attention(explain, run_tool, examples, tmp_path):
    cubin = tmp_path / "attention.cubin"
    assert run_tool("gpuc", "compile", examples / "attention.mlir", "-o", cubin).returncode == 0
    text, document, svg = (explain(cubin, "--entry=attention", "--format", f) for f in FORMATS)
    kernel = json.loads(document)["kernels"][0]
    loop = next(loop for loop in kernel["loops"] if loop["schedule"] == "optimal")
    for role in kernel["roles"]:
        assert re.search(rf"\n  {role['name']} +{role['warps']} +{role['registers']}\n", text)
    for node in loop["nodes"]:
        assert re.search(
            rf"{node['start']:,} +{node['stage']} +{node['role']} +{node['name']}", text
        )
    assert re.search(rf"{loop['interval']:,} +chosen", text)
    assert "q, k, v, o must have a stride along dimensions 0, 1, 2 that is a multiple" in text
    # The sum over the nodes agrees with the compiler's own total.
    busy = f"{loop['modelled_tensor_occupancy']:.0%}"
    assert re.search(rf"tensor cores +{busy} busy", text)
    assert re.search(rf"tensor core +{busy}  [#+.]{{64}}\n", text)
    assert re.search(r"not pipelined +it holds control flow", text)
    lanes = {f"role compute, warpgroup {copy}" for copy in range(loop["copies"])}
    assert len(lanes) > 1 and lanes | {"role load", "unit tensor core"} <= {*texts(svg)}


def test_a_kernel_that_may_run_in_clusters_is_shown_once(explain, cubin):
    text = explain(cubin, "--entry=gemm_kernel")
    assert text.count("gemm_kernel: launch") == text.count("come in pairs") == 1
    assert "To run in clusters\n  the CTAs and the tiles must come in pairs\n\n" in text
    assert "2 CTAs in a cluster" in text


def test_rings_that_share_memory_say_so(explain, manifest, edited):
    first, second, *_ = fast_kernel(manifest)["rings"]
    second["shares_memory_with"] = [first["location"], "scratch"]
    text = explain(edited(), "--entry=gemm_kernel")
    assert f"takes turns with line {first['location'].split(':')[-2]}, scratch\n" in text
    assert "Barriers and scratch take" not in text


def test_source_and_cubin_are_explained_alike(explain, cubin, examples):
    assert explain(examples / "gemm.mlir") == explain(cubin)


def test_json_joins_the_report_and_the_manifest(explain, cubin, manifest):
    kernel = json.loads(explain(cubin, "--format=json", "--entry=gemm_kernel"))["kernels"][0]
    variant = manifest["functions"][0]["launches"][0]["variants"][0]
    assert kernel["requires"] == [r["reason"] for r in variant["requirements"]]
    assert kernel["rings"] == fast_kernel(manifest)["rings"]
    assert (kernel["launch"], kernel["shared_bytes"]) == (1, variant["shared_bytes"])


SMALL = """\
func.func @f(%a: memref<8x8xf64>, %c: memref<8x8xf64>) {
  %c0 = arith.constant 0 : index
  scf.forall (%i) in (1) {
    %x = tile.load %a[%c0, %c0] : memref<8x8xf64> -> tensor<8x8xf64>
    %y = tile.mma %x, %x, %x : tensor<8x8xf64>, tensor<8x8xf64> -> tensor<8x8xf64>
    tile.store %y, %c[%c0, %c0] : tensor<8x8xf64> -> memref<8x8xf64>
  }
  return
}
func.func @idle() {
  return
}
"""


def test_a_fallback_is_shown_with_its_line(explain):
    text = explain("-", "--entry=f", input=SMALL)
    assert re.search(r"Fallbacks\n  line 5: .+\n    %y = tile.mma %x, %x, %x\n", text)
    assert explain("-", "--entry=idle", input=SMALL) == "No kernel is launched.\n"


def test_a_loop_in_text(explain, manifest, edited):
    fast_kernel(manifest)["loops"] = [LOOP]
    text = explain(edited(), "--entry=gemm_kernel")
    assert "Loop at elsewhere.py:7:1" in text and "not proved optimal" in text
    assert "75% busy (modelled)" in text and "2 take turns, 400 cycles apart" in text
    assert re.search(r" 0 +0 +load +copy .*\n +900 +1 +compute +product .* tensor core 300", text)
    # A column is 12.5 cycles. The unit works from 200 to 500, and from 600 to 100.
    assert f"75%  {'#' * 8}{'.' * 8}{'#' * 24}{'.' * 8}{'#' * 16}\n" in text
    (loop,) = json.loads(explain(edited(), "--format=json"))["kernels"][0]["loops"]
    assert loop["modelled_tensor_occupancy"] == 0.75
    assert [node["stage"] for node in loop["nodes"]] == [1, 0]


def test_a_timeline_places_each_copy_in_each_iteration(explain, manifest, edited):
    fast_kernel(manifest)["loops"] = [LOOP]
    svg = explain(edited(), "--entry=gemm_kernel", "--format=svg")
    lanes = [text for text in texts(svg) if text.startswith(("role ", "unit "))]
    assert lanes == [
        "role load",
        "role compute, warpgroup 0",
        "role compute, warpgroup 1",
        "unit tensor core",
    ]
    bars = {}
    for group in ElementTree.fromstring(svg).findall("{*}g"):
        if match := re.fullmatch(r"product .* cycles (\d+) to (\d+)", group[0].text):
            bars[int(match[1]), int(match[2])] = [float(group[1].get(k)) for k in ("x", "width")]
    starts = range(900, 900 + 4 * 800, 400)
    assert set(bars) == {(s, s + 50) for s in starts} | {(s + 100, s + 400) for s in starts}
    origin, width = bars[1000, 1300]
    for (start, _), (x, _) in bars.items():
        assert x == pytest.approx(origin + (start - 1000) * width / 300, abs=1)


def test_unknown_keys_are_shown(explain, manifest, edited):
    place = manifest["source_name"] + ":9:1"
    fast_kernel(manifest).update(moon_phase="full", omens=[{"location": place, "birds": 3}, "fog"])
    fast_kernel(manifest)["loops"] = [LOOP | {"lucky_number": 7}]
    text = explain(edited())
    assert "Moon phase: full\n" in text and "Omens\n  line 9: birds 3\n  fog\n" in text
    assert re.search(r"lucky number +7\n", text)


def replace_leaves(value, replace):
    if isinstance(value, dict):
        return {key: replace_leaves(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_leaves(item, replace) for item in value]
    return replace(value)


def test_hostile_names_stay_text(explain, manifest, edited):
    kernel = fast_kernel(manifest)
    kernel |= {"loops": [LOOP], "ptxas_messages": [""], HOSTILE: 1}
    kernel |= replace_leaves(kernel, lambda leaf: HOSTILE if isinstance(leaf, str) else leaf)
    kernel["name"] = "gemm_kernel"
    text = explain(edited())
    assert SHOWN in text and text.replace("\n", "").isprintable()
    assert f"unit {SHOWN}" in texts(explain(edited(), "--format=svg"))
    assert json.loads(explain(edited(), "--format=json"))["kernels"][0]["variant"] == HOSTILE


def test_a_hostile_path_and_line_stay_text(explain, examples, tmp_path):
    source = (examples / "gemm.mlir").read_text()
    source = source.replace(
        "%sum = scf.for", '%s = arith.constant {a = "<b>&"} true %sum = scf.for'
    )
    source = source.replace("-> tensor<128x256xf32>\n", '-> tensor<128x256xf32> loc("<i>&":1:1)\n')
    path = tmp_path / "<a>&'.mlir"
    path.write_text(source)
    assert any('{a = "<b>&"}' in text for text in texts(explain(path, "--format=svg")))


@pytest.mark.parametrize("number", [None, "x", [], -1, 0, 1, 2**31 - 1, 2**63 - 1, 0.5])
def test_damaged_figures_do_no_harm(explain, manifest, edited, number):
    kernel = fast_kernel(manifest)
    kernel["loops"] = [copy.deepcopy(LOOP), LOOP, None]
    kernel |= replace_leaves(kernel, lambda leaf: number if isinstance(leaf, int) else leaf)
    kernel["loops"][0]["interval"] = 1
    assert explain(edited()).startswith("gemm_kernel: ")
    assert texts(explain(edited(), "--format=svg"))


def test_a_report_without_keys_still_gives_the_manifest(explain, manifest, edited):
    manifest["report"] = {"kernels": [7, {}]}
    del manifest["source"]
    text = explain(edited())
    assert "must start at a multiple of 16 bytes" in text and "ptxas" not in text


@pytest.mark.parametrize("form", FORMATS)
def test_the_suffix_of_the_output_picks_the_format(explain, cubin, tmp_path, form):
    path = tmp_path / f"out.{form}"
    path.write_text("old")
    assert explain(cubin, "-o", path) == ""
    assert path.read_text() == explain(cubin, "--format", form)
    assert [*tmp_path.iterdir()] == [path]


def test_mistakes_leave_the_output_alone(run_tool, manifest, edited, tmp_path):
    def fails(message, *arguments, output="out.txt"):
        before = (tmp_path / output).read_text()
        result = run_tool("gpuc", "explain", *arguments, "-o", output, cwd=tmp_path)
        assert result.returncode == 1 and message in result.stderr
        assert (tmp_path / output).read_text() == before

    (tmp_path / "out.txt").write_text("old")
    (tmp_path / "bad.mlir").write_text("\n  tile.nonsense")
    fails("gpuc: error: name a program")
    fails("bad.mlir:2:3: error: ", "bad.mlir")
    fails("none.mlir: error: cannot read the file", "none.mlir")
    fails("no function or kernel 'g'; the functions are: gemm", edited(), "--entry=g")
    fails("edited.json: error: this output would replace an input", edited(), output="edited.json")
    fails("--target applies only", edited(), "--target=sm_90a")
    fails("name the cubin", "edited.json")
    fails("PTX has no manifest", "k.ptx")
    del manifest["report"]
    fails("edited.cubin: error: the manifest holds no report", edited())
    (tmp_path / "edited.json").unlink()
    fails("cannot read its manifest", "edited.cubin")
