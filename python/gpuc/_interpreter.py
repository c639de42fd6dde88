"""Runs source programs as they are written."""

from collections.abc import Sequence

from gpuc import _arguments
from gpuc._errors import LaunchError
from gpuc._toolchain import load_compiler


def convert(name: str, parameters: Sequence[str], arguments: Sequence[object]) -> list[object]:
    """The arguments of a call in host memory, as the native code takes them."""
    if len(arguments) != len(parameters):
        # The runtime refuses the count before it looks at a value.
        return list(arguments)
    values = []
    for parameter, argument in zip(parameters, arguments, strict=True):
        try:
            values.append(_arguments.for_emulator(argument))
        except _arguments.Refusal as refusal:
            raise LaunchError(f"{name}: argument '{parameter}' {refusal}") from refusal.__cause__
    return values


def run(
    source: str, source_name: str, name: str, values: list[object], max_steps: int | None
) -> None:
    """Interprets a function on values from `_arguments.for_emulator`."""
    limit = _arguments.integer_option("max_steps", max_steps, 1, 64)
    text = source.encode(errors="replace")
    load_compiler().interpret(text, source_name.encode(), name.encode(), values, limit)


def interpret(source: str, name: str, *arguments: object, max_steps: int | None = None) -> None:
    """Internal: like `Function.interpret`, for MLIR text that need not compile."""
    positions = [str(position) for position in range(len(arguments))]
    run(source, "", name, convert(name, positions, arguments), max_steps)
