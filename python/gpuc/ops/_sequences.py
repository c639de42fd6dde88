"""What the two passes of attention share: where the sequences lie, and who sees whom."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import gpuc.language as gl


class Sequence(NamedTuple):
    """One of a batch. `start` is its first token in packed arrays, and None in dense ones."""

    number: int
    start: int | None
    length: int

    def head(self, x: gl.Array, h: int) -> gl.Array:
        """One of its heads, as [length, size]."""
        if self.start is None:
            return x.at[self.number, h].view()
        return x.at[self.start : self.start + self.length, h].view()

    def lse(self, x: gl.Array, h: int) -> gl.Array:
        if self.start is None:
            return x.at[self.number, h].view()
        return x.at[h, self.start : self.start + self.length].view()

    def first_tile(self, height: int) -> int:
        """Packed tiles are numbered through all sequences.

        This start leaves each enough and at most one to spare, and needs no sum of lengths.
        """
        return 0 if self.start is None else self.start // height + self.number

    def is_spare(self, row: int) -> bool:
        """Whether the tile at this row has nothing of the sequence."""
        return self.start is not None and row >= self.length


class Sequences(NamedTuple):
    """Those of [batch, heads, length, size], or with `starts` of [length, heads, size]."""

    batch: int
    heads: int
    length: int
    starts: gl.Array | None = None

    def count_tiles(self, height: int) -> int:
        """Those of one head, in one element of the batch or in all packed sequences."""
        if self.starts is None:
            return -(-self.length // height)
        return self.length // height + len(self.starts) - 1 if len(self.starts) > 1 else 0

    def get(self, number: int) -> Sequence:
        """It lies inside the arrays, whatever the starts are."""
        if self.starts is None:
            return Sequence(number, None, self.length)
        start, end = (min(max(int(self.starts[number + n]), 0), self.length) for n in (0, 1))
        return Sequence(number, start, max(end - start, 0))

    def locate(self, b: int, tile: int, height: int) -> tuple[Sequence, int]:
        """The sequence of a tile, and the tile's first row in it."""
        if self.starts is None:
            return self.get(b), tile * height
        low, high = gl.uint32(0), gl.uint32(len(self.starts) - 1)
        while high - low > 1:
            middle = (low + high) // 2
            is_before = tile < self.get(int(middle)).first_tile(height)
            low, high = (low, middle) if is_before else (middle, high)
        # The minimum changes nothing, and shows that the number fits in 31 bits.
        sequence = self.get(min(int(low), tile))
        row = (tile - sequence.first_tile(height)) * height
        # A tile before the first sequence gets a row beyond any length.
        return sequence, self.length if row < 0 else min(max(row, 0), self.length)


def find_sequences(
    q: gl.Array,
    k: gl.Array,
    v: gl.Array,
    o: gl.Array,
    lse: gl.Array | None,
    query_starts: gl.Array | None,
    key_starts: gl.Array | None,
) -> tuple[Sequences, Sequences]:
    """Those of the queries and of the keys. Checks the arrays, and makes their sizes static."""
    rank = 4 if query_starts is None else 3
    assert q.ndim == k.ndim == v.ndim == o.ndim == rank, (
        "q, k, v and o must be [batch, heads, length, size], or with query_starts "
        "[tokens, heads, size]"
    )
    assert q.dtype == k.dtype == v.dtype, "q, k and v must have one element type"
    assert q.dtype in (gl.bfloat16, gl.float16), "q, k and v must be bfloat16 or float16"
    assert o.dtype in (q.dtype, gl.float32), "o must have the element type of q, or be float32"
    assert lse is None or lse.dtype == gl.float32, "lse must be float32"
    gl.static((q.shape[-1], k.shape[-1], v.shape[-1], o.shape[-1]))
    size, value_size = q.shape[-1], v.shape[-1]
    assert k.shape[-1] == size, "q and k must have heads of one size"
    assert 0 < size <= 512 and 0 < value_size <= 512, "a head must have from 1 to 512 elements"
    assert v.shape[:-1] == k.shape[:-1], "v must have a row for each row of k"
    assert o.shape == (*q.shape[:-1], value_size), "o must have the rows of q and the size of v"

    if query_starts is None:
        assert key_starts is None, "key_starts needs query_starts"
        assert len(k) == len(q), "k must have the batch of q"
        queries, keys = (
            Sequences(len(q), q.shape[1], q.shape[2]),
            Sequences(len(k), k.shape[1], k.shape[2]),
        )
    else:
        if key_starts is None:
            assert len(k) == len(q), "without key_starts, k must have the tokens of q"
            key_starts = query_starts
        for starts in (query_starts, key_starts):
            assert starts.ndim == 1 and starts.dtype.kind in ("int", "uint"), (
                "the starts must be a vector of integers"
            )
        assert len(key_starts) == len(query_starts), "key_starts must be as long as query_starts"
        queries = Sequences(1, q.shape[1], len(q), query_starts)
        keys = Sequences(1, k.shape[1], len(k), key_starts)
    assert queries.heads // max(keys.heads, 1) * keys.heads == queries.heads, (
        "the heads of q must be a multiple of those of k"
    )
    assert lse is None or lse.shape == (q.shape[1::-1] if rank == 3 else q.shape[:3]), (
        "lse must be [batch, heads, length], or with query_starts [heads, tokens]"
    )
    return queries, keys


def check_options(window: int | None, cap: float | None) -> None:
    assert window is None or window > 0, "window must be at least 1, or None"
    assert cap is None or 0 < cap < inf, "cap must be positive and finite, or None"


class Mask(NamedTuple):
    """Which of `n` keys each of `m` queries sees. The last query stands at the last key."""

    m: int
    n: int
    window: int | None
    causal: bool

    def keys(self, i: int, count: int) -> tuple[int, int]:
        """The start and the stop of the keys that `count` queries from `i` on see."""
        before, after = self._reach()
        first, last = i + (self.n - self.m), min(i + count, self.m) + (self.n - self.m)
        start = 0 if before is None else max(first - before, 0)
        return start, self.n if after is None else min(last + after, self.n)

    def queries(self, j: int, count: int) -> tuple[int, int]:
        """The start and the stop of the queries that see `count` keys from `j` on."""
        before, after = self._reach()
        first, last = j - (self.n - self.m), min(j + count, self.n) - (self.n - self.m)
        start = 0 if after is None else max(first - after, 0)
        return start, self.m if before is None else min(last + before, self.m)

    def sees(self, query: gl.Tile, key: gl.Tile) -> gl.Tile:
        """It may say anything of a query that does not exist."""
        before, _ = self._reach()
        position = query + (self.n - self.m)
        visible = key <= position if self.causal else key < self.n
        if before is not None:
            visible &= key >= position - before
        if before is not None and not self.causal:
            visible &= key <= position + before
        return visible

    def _reach(self) -> tuple[int | None, int | None]:
        """How many keys a query sees on each side of its own, or None for all."""
        reach = None if self.window is None else min(max(self.window, 1), self.m + self.n) - 1
        return reach, 0 if self.causal else reach
