"""The very kernels that the benchmark times are right at small sizes, and tight."""

import numpy as np
import pytest

import gpuc.ops
from tools.bench import ops, sass
from tools.bench.backends import Emulator

KERNELS = list(dict.fromkeys(row.kernel for target in ops.TARGETS for row in target.rows))


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_op(kernel, target, tmp_path):
    module = gpuc.compile(kernel.source(target), target)
    cases = [case for case in kernel.cases() if not case.hardware_only]
    assert cases
    for seed, case in enumerate(cases):
        operands = kernel.operands(case.shape, np.random.default_rng(seed))
        memories, arrays = zip(*map(Emulator().upload, operands), strict=True)
        arguments = kernel.arguments(case.shape, arrays)
        module[kernel.op].emulate(*arguments, sm_count=case.sm_limit, seed=seed)
        for operand, memory in zip(operands, memories, strict=True):
            operand.check(memory)

    for launch in module.report["kernels"]:
        assert launch["ptxas_messages"] == [], launch["name"]
        # The listed sizes run the fast variant. The other is not compiled again for a small spill.
        is_general = launch.get("variant") == "general"
        limit = 256 if is_general else kernel.known_spill_bytes
        assert launch["spill_bytes"] <= limit, launch["name"]
        if launch["spill_bytes"] and not is_general:
            module.save(tmp_path / "op.cubin")
            code = sass.list_kernels(tmp_path / "op.cubin")[launch["name"]]
            assert sass.spills_in_pipelines(code) == []
    assert any(
        loop["schedule"] != "sequential"
        for launch in module.report["kernels"]
        for loop in launch.get("loops", ())
    )


@pytest.mark.parametrize(
    "kernel", [k for k in KERNELS if k.triton_configurations()], ids=lambda kernel: kernel.name
)
def test_triton_peer(kernel):
    operands = kernel.operands(kernel.cases()[0].shape, np.random.default_rng(0))
    memories, arrays = zip(*map(Emulator().upload, operands), strict=True)
    for call in kernel.triton_calls(kernel.triton_configurations()[0], "sm_90a", *arrays):
        call.emulate("sm_90a")
    for operand, memory in zip(operands, memories, strict=True):
        operand.check_roughly(memory)


def test_every_op_is_benchmarked():
    values = {name: getattr(gpuc.ops, name) for name in gpuc.ops.__all__}
    names = {name for name, value in values.items() if isinstance(value, gpuc.Kernel)}
    assert {kernel.op for kernel in KERNELS} == names
