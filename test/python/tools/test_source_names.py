"""Names and strings from the source stay text in PTX.

test_header.py and test_explain_report.py do the same for headers and SVG.
"""

import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import gpuc
from gpuc.language._builder import quote

# Each ends a string, a comment or a line in some output, or has a meaning in PTX, LLVM or C.
NAMES = ['*/ "\\\n.entry x() { trap; } // <svg>&', "é\0\t\r", "$0 ${x} %d", "", "9", "_", "WARP_SZ"]
NAMES += ["ret", "int", "vprintf", "__nv_sinf", "llvm.trap", "kernels", "a.b", "a_b", "a_b_kernel"]


def function(name, position):
    text = quote(name)
    return f"""func.func @{text}(%out: memref<i32> {{tile.name = {text}}}) {{
      scf.forall (%i) in (1) {{
        %value = arith.constant {position} : i32
        %old = tile.load %out[] : memref<i32> -> i32 loc({text}:1:1)
        %fresh = arith.cmpi ne, %old, %value : i32 loc({text})
        cf.assert %fresh, {text} loc({text}:2:1)
        tile.store %value, %out[] : i32 -> memref<i32>
      }} loc({text}:3:1)
      return
    }} loc({text}:4:1)
    """


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_names_stay_text(target):
    module = gpuc.compile("".join(map(function, NAMES, range(len(NAMES)))), target)
    assert list(module) == NAMES
    assert re.sub("[\n\t]", "", module.ptx).isprintable() and module.ptx.isascii()
    entries = re.findall(r"^(?:\.visible )?\.entry (\w+)\(", module.ptx, re.MULTILINE)
    assert len(set(entries)) == len(entries) == len(NAMES)
    for position, name in enumerate(NAMES):
        out = np.full((), -1, np.int32)
        module[name].emulate(out)
        assert out == position
    with pytest.raises(gpuc.emulator.TrapError, match=re.escape(NAMES[0])):
        module[NAMES[0]].emulate(np.zeros((), np.int32))
    drawing = ET.fromstring(module.explain(format="svg"))
    assert {element.tag.partition("}")[2] for element in drawing} == {"rect", "text"}


def test_a_name_that_is_not_text_is_refused():
    with pytest.raises(gpuc.CompileError, match=r"^<source>:1:1: error: .* must be UTF-8"):
        gpuc.compile(r'func.func @"\FF"() { return }')


def test_a_zero_byte_in_a_location_does_not_cut_an_error_short():
    with pytest.raises(gpuc.CompileError, match=r"^a\?b:1:2: error: .*operand"):
        gpuc.parse(r'func.func @f(%x: i1) { return %x : i1 loc("a\00b":1:2) }')
