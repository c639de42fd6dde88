"""Replays the library's compute-bound ops on the emulator's model of an SM. None is a measurement.

Run `python -m tools.bench.modelled`. Each size gives the main loop a steady state, and makes an op
that chooses among tiles take its largest.
"""

import argparse

import numpy as np

from gpuc._compile import compile_for_emulator

from . import rows
from .kernel import Kernel, Shape

SHAPES: dict[str, Shape] = {
    "ops.matmul": (2048, 2304, 1024),
    "ops.scaled_matmul": (2048, 2048, 2048),
    "ops.quantized_matmul-4": (2048, 2048, 1024),
    "ops.grouped_matmul-plain": (256, 2, 2, 256, 2048),
    "ops.grouped_matmul-gather": (256, 2, 2, 256, 2048),
    "ops.attention": (1, 1, 2816),
    "ops.attention@causal": (1, 1, 3072),
    "ops.attention@packed,window,cap": (1, 1, 3072),
    "ops.attention_backward@causal": (1, 1, 1536),
    "ops.latent_attention-128-heads-page-64": (1, 49152),
    "ops.linear_cross_entropy": (128, 33792, 1024),
    "ops.kmeans_assign-64": (256, 4096),
    "ops.kmeans_assign-128": (256, 4096),
}


def tensor_occupancy(kernel: Kernel, shape: Shape, target: str) -> float:
    """In the main loop of the longest launch."""
    module = compile_for_emulator(kernel.source(target), target)
    operands = kernel.operands(shape, np.random.default_rng(0))
    arguments = kernel.arguments(shape, [operand.view(operand.memory) for operand in operands])
    profile = module[next(iter(module))].emulate(*arguments, check_races=False, profile=True)
    assert profile
    launches = [launch["modelled"] for launch in profile.launches]
    longest = max(launches, key=lambda launch: launch["cycles"])
    return float(longest["main_loop"]["occupancy"]["tensor"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="run the rows that contain this")
    match = parser.parse_args().match
    kernels = {kernel.name: kernel for kernel in rows.BENCHMARKED}
    print("| op | size |", " | ".join(f"`{target}`" for target in rows.TARGETS), "|")
    print("| --- | --- |" + " ---: |" * len(rows.TARGETS))
    for name, shape in SHAPES.items():
        if match in name:
            busy = [f"{tensor_occupancy(kernels[name], shape, t):.0%}" for t in rows.TARGETS]
            print(f"| `{name}` | {'x'.join(map(str, shape))} | {' | '.join(busy)} |", flush=True)


if __name__ == "__main__":
    main()
