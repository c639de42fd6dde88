"""The kernels that models need, written in the tile language. See docs/library.md."""

__all__: list[str] = []
