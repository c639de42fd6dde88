"""Blackwell kernels from Triton, Gluon, CuTe and libcu++ give NumPy's answer, without a report."""

import pytest
from blackwell import CASES, PIPELINES


@pytest.mark.parametrize("name", CASES | PIPELINES)
def test_kernel(name):
    case = (CASES | PIPELINES)[name]()
    forms = case.check().forms
    for part in case.forms:
        assert any(part in form for form in forms), sorted(f for f in forms if "tcgen05" in f)
    case.check(seed=1)
    case.check(seed=2, check_races=False)
