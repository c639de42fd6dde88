"""`gpuc explain --layout`: every drawing is compared with the layout, evaluated slot by slot."""

import ast
import itertools
import json
import math
import random
import re
from xml.etree import ElementTree

import pytest

LEVELS = ("register", "lane", "warp")
ACCUMULATOR = (
    "register = [(2, 1, 1), (2, 8, 0), (22, 8, 1)], lane = [(4, 2, 1), (8, 1, 0)], "
    "warp = [(12, 16, 0)] -> [192, 176]"
)
ROWS = "dim0 = [(64, 64, 0)], dim1 = [(64, 1, 0)] -> [4096]"
CELLS = "dim0 = [(128, 1, 0), (2, 64, 1)], dim1 = [(64, 1, 1)] -> [128, 128]"
SWIZZLED = ROWS + " swizzle(3, 3, 3)"


@pytest.fixture(scope="module")
def explain(run_tool):
    def explain(*arguments):
        result = run_tool("gpuc", "explain", *arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return explain


def parse(layout):
    inputs = re.findall(r"(\w+) = (\[.*?\])", layout)
    shape = ast.literal_eval(re.search(r"-> (\[.*?\])", layout)[1])
    return {name: ast.literal_eval(modes) for name, modes in inputs}, shape


def evaluate(layout, **indices):
    inputs, shape = layout
    point = [0] * len(shape)
    for name, index in indices.items():
        for extent, stride, axis in inputs.get(name, []):
            index, digit = divmod(index, extent)
            point[axis] += digit * stride
        assert index == 0, f"there is no such {name}"
    return point


def numbers(text):
    """The numbers of "3" or "8-15"; a tile of one row leaves that row's name empty."""
    first, _, last = (text or "0").partition("-")
    return range(int(first), int(last or first) + 1)


def read_grid(text):
    """The dimensions that run down and across, and the cells by their row's and column's names."""
    cells = {}
    for band in re.findall(r"^ +dim\d+(?:\\\d+)? +\d.*\n(?:.+\n)+", text, re.MULTILINE):
        (corner, *columns), *rows = (line.split() for line in band.splitlines())
        for row in rows:
            name = row.pop(0) if len(row) > len(columns) else ""
            cells |= {(name, column): cell for column, cell in zip(columns, row, strict=True)}
    *down, across = map(int, re.findall(r"\d+", corner))
    return (down[0] if down else None), across, cells


def check_registers(text, layout):
    """The block, repeated as the notes say, gives every element a slot that holds it."""
    layout = parse(layout)
    shape = layout[1]
    down, across, cells = read_grid(text)
    slots = []
    for (rows, columns), cell in cells.items():
        warp, lane, registers = re.fullmatch(r"(?:w(\d+):)?t(\d+):r([\d-]+)", cell).groups()
        places = itertools.product(numbers(rows), numbers(columns))
        for (row, column), register in zip(places, numbers(registers), strict=True):
            point = [{down: row, across: column}.get(axis, 0) for axis in range(len(shape))]
            slots.append((point, {"warp": int(warp or 0), "lane": int(lane), "register": register}))
    for axis, step, times, level, weight in re.findall(
        r"Along dim(\d+) it repeats every (\d+), (\d+) times: (\w+) \+ (\d+)", text
    ):
        slots = [
            (
                [x + i * int(step) * (a == int(axis)) for a, x in enumerate(point)],
                slot | {level: slot[level] + i * int(weight)},
            )
            for point, slot in slots
            for i in range(int(times))
        ]
    live = [(p, slot) for p, slot in slots if all(x < n for x, n in zip(p, shape, strict=True))]
    assert len(live) == len({tuple(point) for point, _ in live}) == math.prod(shape)
    for point, slot in live:
        assert evaluate(layout, **slot) == point


def random_layout(rng):
    rank = rng.randint(1, 3)
    spans, inputs = [1] * rank, {level: [] for level in LEVELS}
    for _ in range(rng.randint(1, 6)):
        extent, axis = rng.choice([2, 2, 3, 4, 5, 8]), rng.randrange(rank)
        stride = spans[axis] * (rng.random() < 0.85)
        modes = inputs[rng.choice(LEVELS)]
        modes.insert(rng.randint(0, len(modes)), (extent, stride, axis))
        spans[axis] *= extent if stride else 1
    shape = [rng.choice([span, rng.randint(1, span)]) for span in spans]
    return ", ".join(f"{name} = {modes}" for name, modes in inputs.items()) + f" -> {shape}"


@pytest.mark.parametrize("seed", range(30))
def test_random_register_layouts(explain, seed):
    layout = random_layout(random.Random(seed))
    check_registers(explain("--layout", layout), layout)


def test_a_large_tile_shows_one_block(explain):
    text = explain("--layout", f"#tile.layout<{ACCUMULATOR}>")
    check_registers(text, ACCUMULATOR)
    assert "Along dim0 it repeats every 16, 12 times: warp + 1" in text
    assert len(text.splitlines()) < 40 and max(map(len, text.splitlines()[2:])) <= 100


def test_copies_dead_slots_and_holes_are_named(explain):
    layout = "register = [(9, 32, 0)], lane = [(32, 1, 0)], warp = [(4, 0, 0)] -> [257]"
    text = explain("--layout", layout)
    assert "4 copies: warp + 1" in text and "from 257 to 287 along dim0" in text
    text = explain("--layout", "lane = [(3, 2, 0)] -> [6]")
    assert [*read_grid(text)[2].values()] == ["t0:r0", "-", "t1:r0", "-", "t2:r0", "-"]
    assert "t0:r0" in explain("--layout", "lane = [(32, 0, 0)] -> []")


def test_the_largest_layout_is_drawn_at_once(explain):
    layout = (
        "register = [(2147483647, 1, 0)], lane = [(2147483647, 1, 1)] -> [2147483647, 2147483647]"
    )
    assert "2147483647 times: lane + 1" in explain("--layout", layout)


@pytest.mark.parametrize(
    ("layout", "bits", "cell_bytes"),
    [
        (SWIZZLED, 16, 16),
        (ROWS, 64, 16),
        (
            "dim0 = [(64, 1, 0), (2, 4096, 0)], dim1 = [(64, 64, 0)] -> [8192] swizzle(2, 4, 3)",
            8,
            16,
        ),
        ("dim0 = [(40, 33, 0)], dim1 = [(33, 1, 0)] -> [1320]", 32, 4),
        ("dim0 = [(24, 6, 0)], dim1 = [(6, 1, 0)] -> [144]", 16, 4),
        ("dim0 = [(1000, 1, 0)] -> [1000]", 32, 16),
    ],
)
def test_banks_and_their_period(explain, layout, bits, cell_bytes):
    text = explain("--layout", layout, "--element-bits", bits)
    assert f"The banks of each {cell_bytes} bytes" in text
    swizzle = re.search(r"swizzle(.*)", layout)
    width, base, shift = ast.literal_eval(swizzle[1]) if swizzle else (0, 0, 0)
    down, across, cells = read_grid(text)
    parsed = parse(layout)

    def bank(point):
        (offset,) = evaluate(parsed, **{f"dim{d}": x for d, x in point.items() if d is not None})
        offset ^= (offset >> base + shift & (1 << width) - 1) << base
        return offset * bits // 32 % 32

    repeats = re.findall(r"Along dim(\d) the banks repeat every (\d+), up to (\d+)", text)
    for (row, columns), cell in cells.items():
        points = [{down: int(row or 0), across: column} for column in numbers(columns)]
        assert numbers(cell)[0] == bank(points[0]) and set(map(bank, points)) <= {*numbers(cell)}
        for dim, period, extent in (map(int, repeat) for repeat in repeats):
            for x in range(points[0][dim], extent, period):
                assert bank(points[0] | {dim: x}) == bank(points[0])


def test_a_swizzle_removes_the_conflicts_of_an_accumulator(explain):
    registers = (
        "register = [(2, 1, 1), (2, 8, 0), (8, 8, 1)], lane = [(4, 2, 1), (8, 1, 0)], "
        "warp = [(4, 16, 0)] -> [64, 64]"
    )
    plain, swizzled = (
        explain("--layout", layout, "--element-bits=16", "--access", registers)
        for layout in (ROWS, SWIZZLED)
    )
    # Without the swizzle the eight rows of a matrix share four banks, and there are 16 matrices.
    assert "8x8 matrices: 4 instructions in a warp, 112 bank conflicts" in plain
    assert "8x8 matrices: 4 instructions in a warp, no bank conflicts" in swizzled
    assert "downwards has 28 bank conflicts" in plain and "downwards has no bank" in swizzled


def test_an_access_with_dead_slots_counts_the_live_ones(explain):
    # Each lane has 16 bytes of a row of its own: groups of 8, 8 and 4 lanes meet in four banks.
    registers = "register = [(8, 1, 1)], lane = [(32, 1, 0)] -> [20, 8]"
    text = explain("--layout", ROWS, "--element-bits=16", "--access", registers, "--format=json")
    (access,) = json.loads(text)["layouts"][0]["accesses"]
    assert (access["way"], access["instructions"]) == ("16-byte vectors", 1)
    assert access["bank_conflicts"] == 7 + 7 + 3


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_cells_of_tensor_memory(explain, bits):
    rows = "register = [(64, 1, 1), (2, 128, 0)], lane = [(32, 1, 0)], warp = [(4, 32, 0)]"
    text = explain("--layout", CELLS, f"--element-bits={bits}", "--access", rows + " -> [256, 64]")
    assert text.startswith("A tile of 256x64 in tensor memory")
    _, _, cells = read_grid(text)
    assert len(cells) == 64
    for (row, columns), cell in cells.items():
        assert len(numbers(columns)) == 32 // bits
        for column in numbers(columns):
            lane, place = evaluate(parse(CELLS), dim0=int(row), dim1=column)
            assert cell == f"l{lane}:c{place * bits // 32}"
    assert f"every 128, 2 times: column + {2 * bits} each time" in text
    assert f"as runs of cells: {bits // 8} instruction" in text


def test_an_accumulator_in_tensor_memory(explain, examples):
    path = examples / "gemm.mlir"
    report = explain(path, "--target=sm_100a")
    assert re.search(r"Tensor memory\n +columns +depth +slot +ring for\n +512 +2 +256 ", report)
    text = explain(path, "--target=sm_100a", "--layout", line_of(path, "tile.mma"))
    assert "x256xf32 in tensor memory" in text
    assert "It spans 256 columns." in text


def line_of(path, text):
    return next(i for i, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def test_the_tiles_of_a_line(explain, examples):
    gemm = examples / "gemm.mlir"
    load, mma, store = (line_of(gemm, op) for op in ("tile.load", "tile.mma", "tile.store"))
    parts = re.split(r"\n(?=line )", explain(gemm, "--entry=gemm_kernel", "--layout", mma))
    (result,) = (part for part in parts if "in registers" in part)
    assert result.startswith(f"line {mma}: mma 128x256xf32 in registers (gemm_kernel)\n")
    check_registers(result, result.splitlines()[1])
    (operand,) = (part for part in parts if part.startswith(f"line {load}: "))
    assert f"Written by TMA at line {load}." in operand
    assert f"Read by the tensor cores at line {mma}." in operand

    tiles = json.loads(explain(gemm, "--layout", store, "--format=json"))["layouts"]
    counted = [access for tile in tiles for access in tile["accesses"] if "registers" in access]
    assert {(a["way"], a["bank_conflicts"]) for a in counted} == {("8x8 matrices", 0)}
    assert {name for tile in tiles for name in tile["kernels"]} == {"gemm_kernel", "gemm_general"}


def test_a_move_between_threads_names_its_scratch_memory(explain, examples):
    source = examples / "transpose.mlir"
    text = explain(
        source, "--entry=transpose_kernel", "--layout", line_of(source, "tile.transpose")
    )
    assert re.search(r"moves elements through [\d,]+ bytes of shared memory", text)
    check_registers(text, text.splitlines()[1])


@pytest.mark.parametrize("layout", [ACCUMULATOR, SWIZZLED])
def test_the_svg_has_the_same_cells_as_the_text(explain, layout):
    arguments = ["--layout", layout, "--element-bits=16"]
    root = ElementTree.fromstring(explain(*arguments, "--format=svg"))
    labels = [group.find("{*}text").text for group in root.findall("{*}g")]
    assert sorted(labels) == sorted(read_grid(explain(*arguments))[2].values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--layout", "lane = [(32, 1 0)] -> [32]"], "--layout: expected ',' at column 16"),
        (["--layout", "thread = [] -> []"], "expected register, lane, warp, cta or dimN"),
        (["--layout", "lane = [(99999999999999999999, 1, 0)] -> [1]"], "a number at column 10"),
        (["--layout", "lane = [(32, 1, 0)] -> [32] x"], "expected the end at column 29"),
        (["--layout", "lane = [(32, 1, 1)] -> [32]"], "adds to axis 1, but the shape has rank 1"),
        (["--layout", "lane = [(32, 1, 0)] -> [32] swizzle(1, 1, 1)"], "only a shared layout"),
        (["--layout", "dim0 = [(4, 1, 0)] -> [4, 4]", "--element-bits=8"], "must have one output"),
        (["--layout", CELLS], "needs --element-bits"),
        (["--layout", CELLS, "--element-bits=64"], "8, 16 or 32 bits"),
        (["--layout", CELLS.replace("128]", "127]"), "--element-bits=8"], "reaches beyond"),
        (["--layout", ROWS], "needs --element-bits"),
        (["--layout", ROWS, "--element-bits=12"], "8, 16, 32 or 64 bits"),
        (["--layout", "dim0 = [(8, 2, 0)] -> [8]", "--element-bits=8"], "offsets reach 14"),
        (["--layout", "dim0 = [(2000000, 1, 0)] -> [2000000]", "--element-bits=8"], "2^20 slots"),
        (["--layout", ROWS, "--element-bits=8", "--access", ROWS], "must be a register layout"),
        (["--layout", ROWS, "--element-bits=8", "--access", ACCUMULATOR], "not fit in 64x64"),
        (["--layout", ROWS, "--element-bits=8", "--access", "["], "--access: expected"),
        (["--layout", ACCUMULATOR, "--access", ACCUMULATOR], "or tensor memory has accesses"),
        (["--layout", ACCUMULATOR, "--target=sm_90a"], "--target applies only to a program"),
        (["--layout", "12"], "name a program"),
        (["vector_add.mlir", "--layout", "1"], "vector_add.mlir: error: no tile is left of line 1"),
        (["vector_add.mlir", "--layout", ROWS], "takes the number of a line"),
        (["vector_add.mlir", "--element-bits=8"], "--element-bits applies only"),
        (["vector_add.cubin", "--layout", "9"], "a manifest lists no layouts"),
    ],
)
def test_mistakes(run_tool, examples, arguments, message):
    result = run_tool("gpuc", "explain", *arguments, cwd=examples)
    assert (result.returncode, result.stdout) == (1, "")
    assert "error: " in result.stderr and message in result.stderr
