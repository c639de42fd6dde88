"""`emulator.launch` as a caller sees it: arguments, refusals, malformed text and Ctrl-C."""

import _thread
import re
import signal
import threading

import numpy as np
import pytest
from snippets import kernel, run

import gpuc
from gpuc import emulator


def test_struct_is_laid_out_as_in_c():
    source = np.arange(8, dtype=np.uint32)
    body = """ld.param.u8 %r0, [s]; ld.param.u64 %d0, [s+8]; ld.global.u32 %r1, [%d0+4];
        ld.param.u16 %r2, [s+18]; ld.param.u32 %r3, [s+20];
        st.global.v4.u32 [%out], {%r0, %r1, %r2, %r3};"""
    value = [np.uint8(9), source[2:], [b"\x01", np.int16(-2)], np.float32(1), None]
    out = run(body, value, parameters=", .param .align 8 .b8 s[32]", block=1)
    assert out[:4].tolist() == [9, 3, 0xFFFE, 0x3F800000]


def test_python_numbers_take_the_size_of_their_parameter():
    body = "ld.param.u32 %x, [a]; ld.param.u32 %y, [b]; st.global.v2.u32 [%out], {%x, %y};"
    out = run(body, -1, 2.0, parameters=", .param .u32 a, .param .f32 b", block=1)
    assert out[:2].tolist() == [0xFFFFFFFF, 0x40000000]


def test_view_exposes_only_its_own_span():
    whole = np.zeros(96, np.uint32)
    run("st.global.u32 [%result+-124], 1;", out=whole[32:64][::-1])
    assert whole.nonzero()[0].tolist() == list(range(32, 64))
    with pytest.raises(emulator.AccessError, match="out-of-bounds write"):
        run("st.global.u32 [%result], 1;", out=whole[32:63])


def test_path_names_the_file_in_reports(tmp_path):
    path = tmp_path / "faulty.ptx"
    path.write_text(kernel("trap;"))
    with pytest.raises(emulator.TrapError, match=r"faulty\.ptx:16: "):
        emulator.launch(path, "k", args=[None])


def test_statistics_list_what_ran():
    ran = emulator.launch(kernel("ret; nanosleep.u32 1;"), "k", grid=3, block=64, args=[None])
    assert "ret" in ran.forms and "nanosleep.u32" not in ran.forms
    assert ran.steps == 3 * 2 * 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entry": "other"}, "no entry 'other'; it has 'k'"),
        ({"args": []}, "takes 1 arguments, but got 0"),
        ({"args": [np.int32(1)]}, r"argument 0 \('out'\) has 4 bytes"),
        ({"args": ["text"]}, "is a str"),
        ({"args": [2**64]}, "does not fit"),
        ({"args": [[1]]}, "Python number"),
        ({"args": [np.array([None])]}, "Python objects"),
        ({"grid": 0}, "grid must be"),
        ({"grid": (1, 1, 1, 1)}, "one to three"),
        ({"grid": (1, 65536)}, "not within"),
        ({"block": (32, 33)}, "1056 threads"),
        ({"grid": 3, "cluster": 2}, "does not divide"),
        ({"grid": 32, "cluster": 32}, "limit of 16"),
        ({"shared_bytes": 232_449}, "limit of 232448"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"ptx": kernel("", directives=".reqntid 64")}, r"requires the block \(64, 1, 1\)"),
        ({"ptx": kernel("", directives=".reqnctapercluster 2")}, "does not divide"),
        ({"ptx": None}, "text or a path"),
    ],
)
def test_refused_launch(options, message):
    with pytest.raises(gpuc.LaunchError, match=message):
        emulator.launch(**{"ptx": kernel(""), "entry": "k", "args": [None], **options})


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("mov.u32 %x 1;", 12, "expected ';', found '1'"),
        ("mov.u32 %nowhere, 1;", 9, "not declared"),
        ("mov.u32 %r16, 1;", 9, "not declared"),
        ("mov.u64 %x, 1;", 9, "cannot hold a .u64"),
        ("mov.u32 1, %x;", 9, "expected a register"),
        ("mov.u32 %x;", 1, "too few operands"),
        ("mov.u32 %x, 1, 2;", 1, "too many operands"),
        ("mov.u32 %x, 1 / 0;", 15, "division by zero"),
        ("mov.u32 %x, 0x1g;", 13, "malformed number"),
        ("ld.global.v2.u32 {%x}, [%out];", 18, "a vector of 2"),
        ("bra nowhere;", 5, "not a label"),
        ("a: a: ret;", 4, "declared twice"),
        ("@%x ret;", 2, "cannot hold a .pred"),
        ("/* ret;", 1, "unterminated comment"),
        ("#define X", 1, "unexpected character"),
        ("{" * 1000, 65, "nested too deeply"),
        ("mov.u32 %x, " + "(" * 1000, 78, "nested too deeply"),
        (".shared .b8 huge[300000]; mov.u32 %x, huge;", 13, "too much shared memory"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_malformed_text_is_located(line, column, message):
    with pytest.raises(emulator.ParseError, match=f"^ptx:16:{column}: .*{re.escape(message)}"):
        run(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frobnicate.b32 %x;", "unknown instruction"),
        ("ld.global.sideways.u32 %x, [%out];", "unknown qualifier .sideways"),
        ("bar.sync.sync 0;", "unknown qualifier .sync"),
        ("ld.global.f16 %h, [%out];", ".f16 does not apply"),
        ("st.bulk.shared::cta [%smem], 8, 0;", "needs the target sm_100"),
    ],
)
def test_nothing_unknown_is_guessed_even_where_it_never_runs(line, message):
    with pytest.raises(emulator.UnsupportedError, match=f"^ptx:16:6: .*{message}"):
        run("ret; " + line)


def test_unsupported_entry_does_not_stop_the_others():
    assert not run("ret;", declarations=".entry other() { frobnicate; }").any()


def test_every_truncation_is_a_located_error():
    text = kernel('.loc 1 2 3\n.pragma "x"; { a: ld.global.v2.u32 {%x, %y}, [%out+8]; }').rstrip()
    for length in range(text.index(".entry") + 1, len(text)):
        with pytest.raises(emulator.ParseError, match=r"^ptx:\d+:\d+: "):
            emulator.launch(text[:length], "k", args=[None])


def test_ctrl_c_stops_an_endless_loop():
    # A shell ignores the signal for the jobs that it starts in the background.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.05, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            run("again: bra again;", max_steps=2 * 10**9)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_example_in_the_docs(repo_root):
    page = (repo_root / "docs/emulator.md").read_text()
    code, report = re.findall(r"```\w+\n(.*?)\n```", page, re.DOTALL)[:2]
    names = {}
    exec(code, names)
    assert names["out"].tolist() == list(range(63, -1, -1))
    with pytest.raises(emulator.RaceError) as raised:
        exec(code.replace("bar.sync 0;", ""), {})
    assert str(raised.value) == report


def test_a_report_on_inlined_code_names_the_outermost_call():
    body = """.loc 1 45 3
      .loc 2 10 1, function_name outer, inlined_at 1 45 3
      .loc 2 99 1, function_name inner, inlined_at 2 10 1
      trap;"""
    with pytest.raises(emulator.TrapError, match=r"user\.cu:45"):
        run(body, declarations='.file 1 "user.cu"\n.file 2 "library.h"')


def test_a_non_coherent_load_may_not_read_what_the_launch_stored():
    body = "st.global.u32 [%result], %t; bar.sync 0; ld.global.nc.u32 %x, [%out+OFFSET];"
    run(body.replace("OFFSET", "128"))
    with pytest.raises(emulator.RaceError, match="non-coherent load"):
        run(body.replace("OFFSET", "124"))
