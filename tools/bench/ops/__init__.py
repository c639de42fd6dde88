"""The rows of `gpuc.ops`. Each module has the `TARGETS` of its op."""

from ..targets import Target

TARGETS: list[Target] = []
