"""Wraps a few lines of PTX in a kernel, for tests of one behaviour."""

import numpy as np

from gpuc import emulator

# What a snippet finds in its registers. `%mine` is the thread's word of shared memory, and
# `%result` its word of `out`. `%first` holds in thread 0, and `%upper` beyond the first warp.
_PROLOGUE = """.version 8.8
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 dynamic[];
{declarations}
.entry k(.param .u64 out{parameters}) {directives}
{{
.reg .pred %p, %q, %first, %upper;
.reg .b16 %h;
.reg .b32 %t, %cta, %smem, %mine, %bar, %x, %y, %z, %r<16>;
.reg .b64 %out, %result, %d<4>;
mov.u32 %t, %tid.x; mov.u32 %cta, %ctaid.x; mov.u32 %x, %ntid.x;
setp.eq.u32 %first, %t, 0; setp.ge.u32 %upper, %t, 32;
mov.u32 %smem, dynamic; mad.lo.u32 %mine, %t, 4, %smem; add.u32 %bar, %smem, 8192;
ld.param.u64 %out, [out]; mad.lo.u32 %x, %cta, %x, %t; mad.wide.u32 %result, %x, 4, %out;
"""


def wait(parity=0, barrier="%bar", qualifiers=""):
    """A loop that waits for a phase of an mbarrier."""
    return (
        f"{{ again: mbarrier.try_wait.parity{qualifiers}.shared.b64 %q, [{barrier}], {parity};\n"
        "@!%q bra again; }"
    )


def kernel(body, declarations="", parameters="", directives="", target="sm_90a"):
    head = _PROLOGUE.format(
        target=target, declarations=declarations, parameters=parameters, directives=directives
    )
    return f"{head}{body}\n}}\n"


def run(body, *args, block=32, out=None, **options):
    """Runs a snippet, and returns `out`, which by default has 1024 zeroed words."""
    text = {key: options.pop(key, "") for key in ("declarations", "parameters", "directives")}
    text["target"] = options.pop("target", "sm_90a")
    out = np.zeros(1024, np.uint32) if out is None else out
    options = {"shared_bytes": 8192 + 64, "strict": True, **options}
    emulator.launch(kernel(body, **text), "k", block=block, args=[out, *args], **options)
    return out
