"""The video instructions, on examples worked from the manual's pseudocode."""

import pytest
from lanewise import run

A, B, C = 0x80FF7F01, 0x7F01FF23, 0x11223344


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("vadd.u32.u32.u32 d, a, b", 0x00017E24),
        ("vadd.u32.u32.u32.sat d, a, b", 0xFFFFFFFF),
        ("vadd.s32.s32.u32 d, a.b3, b.h0", 0xFF23 - 128),
        ("vsub.s32.s32.s32.sat d, a, b", 0x80000000),
        ("vsub.u32.u32.u32.sat d.b2, a.b0, b.b0, c", 0x11003344),
        ("vabsdiff.s32.s32.s32.sat d.h1, a.h1, b.h1, c", 0x7FFF3344),
        ("vmin.s32.s32.s32.add d, a.b2, b.b2, c", C - 1),
        ("vmax.u32.u32.u32.min d, a, b, c", C),
        ("vshl.u32.u32.u32.clamp d, a, b.b0", 0),
        ("vshl.u32.u32.u32.wrap d, a, b.b0", 0x07FBF808),
        ("vshl.u32.u32.u32.sat.wrap d.b0, a.b1, b.b0, c", 0x112233FF),
        ("vshr.s32.s32.u32.clamp d, a, b", 0xFFFFFFFF),
        ("vshr.u32.u32.u32.wrap.add d, a, b.b0, 1", (A >> 3) + 1),
        ("vset.s32.s32.lt d, a, b", 1),
        ("vset.u32.s32.le.add d, a, b, c", C),
        ("vmad.u32.u32.u32 d, a.b2, b.b0, c", 255 * 35 + C),
        ("vmad.s32.s32.s32 d, -a.b3, b.b0, c", 128 * 35 + C),
        ("vmad.s32.u32.u32.shr7 d, a.b2, b.b0, -c", (255 * 35 - C >> 7) % 2**32),
        ("vmad.u32.u32.u32.po.shr15 d, a.b0, b.b2, 32766", 1),
        ("vmad.s32.s32.s32.sat d, a, b, c", 0x80000000),
        ("vadd4.u32.u32.u32 d, a, b, c", 0xFF007E24),
        ("vadd4.u32.u32.u32.sat d, a, b, c", 0xFFFFFF24),
        ("vsub4.s32.s32.s32.sat d.b31, a, b, c", 0x80227F44),
        ("vabsdiff4.u32.u32.u32.add d, a, b, c", C + 1 + 254 + 128 + 34),
        ("vavrg4.s32.s32.s32 d, a, b, c", 0xFF003F12),
        ("vmin4.u32.u32.u32 d, a.b0123, b.b4444, c", 0x01232323),
        ("vset4.s32.s32.gt d, a, b, c", 0x00000100),
        ("vmax2.s32.s32.s32 d, a, b, c", 0x7F017F01),
        ("vadd2.s32.s32.s32.sat d.h0, a.h00, b.h33, c", 0x11227FFF),
        ("vset2.u32.u32.ne.add d, a, b, c", C + 2),
    ],
)
def test_video_instruction(code, expected):
    assert run(code, {"d": 32}, a=(32, [A]), b=(32, [B]), c=(32, [C])).item() == expected
