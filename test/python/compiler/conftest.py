"""The `target` fixture, which runs a test for each chip."""

import kernels
import pytest


@pytest.fixture(params=kernels.TARGETS)
def target(request, monkeypatch):
    """Also makes it the target of `kernels.build` and its like."""
    monkeypatch.setattr(kernels.Current, "target", request.param)
    return request.param
