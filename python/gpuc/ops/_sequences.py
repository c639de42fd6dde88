"""What the two passes of attention share: where the sequences lie, and who sees whom."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import gpuc.language as gl


class Dense(NamedTuple):
    """Sequences of one length, in arrays of [batch, heads, length, size]."""

    batch: int
    heads: int
    length: int

    @property
    def lse_shape(self) -> tuple[int, ...]:
        return self.batch, self.heads, self.length

    def count_tiles(self, height: int) -> int:
        return -(-self.length // height)

    def locate(self, b: int, tile: int, height: int) -> tuple[int, int]:
        """The sequence of a tile, and the tile's first row in it."""
        return b, tile * height

    def is_spare(self, sequence: int, row: int) -> bool:
        """Whether the tile at this row has nothing of the sequence."""
        return False

    def first_tile(self, sequence: int, height: int) -> int:
        return 0

    def head(self, x: gl.Array, sequence: int, h: int) -> gl.Array:
        """One head of one sequence, as [length, size]."""
        return x.at[sequence, h].view()

    def lse(self, x: gl.Array, sequence: int, h: int) -> gl.Array:
        return x.at[sequence, h].view()


class Packed(NamedTuple):
    """Sequences one after another, in arrays of [tokens, heads, size]. The methods are `Dense`'s.

    Tiles are numbered through all sequences. Starting those of sequence s at
    `start // height + s` leaves it enough and at most one to spare, and needs no sum of lengths.
    """

    batch: int
    heads: int
    tokens: int
    starts: gl.Array

    @property
    def lse_shape(self) -> tuple[int, ...]:
        return self.heads, self.tokens

    def count_tiles(self, height: int) -> int:
        sequences = len(self.starts) - 1
        return self.tokens // height + sequences if sequences > 0 else 0

    def locate(self, b: int, tile: int, height: int) -> tuple[int, int]:
        low, high = 0, len(self.starts) - 1
        while high - low > 1:
            middle = (low + high) // 2
            is_before = tile < self.first_tile(middle, height)
            low, high = (low, middle) if is_before else (middle, high)
        own = tile - self.first_tile(low, height)
        # A tile before the first sequence gets a row beyond any length.
        return low, self.tokens if own < 0 else min(max(own * height, 0), self.tokens)

    def is_spare(self, sequence: int, row: int) -> bool:
        span = self._span(sequence)
        return bool(row >= span.stop - span.start)

    def first_tile(self, sequence: int, height: int) -> int:
        return self._start(sequence) // height + sequence

    def head(self, x: gl.Array, sequence: int, h: int) -> gl.Array:
        return x.at[self._span(sequence), h].view()

    def lse(self, x: gl.Array, sequence: int, h: int) -> gl.Array:
        return x.at[h, self._span(sequence)].view()

    def _start(self, sequence: int) -> int:
        """It lies inside the arrays, whatever `starts` holds."""
        return min(max(int(self.starts[sequence]), 0), self.tokens)

    def _span(self, sequence: int) -> slice:
        start = self._start(sequence)
        return slice(start, start + max(self._start(sequence + 1) - start, 0))


def find_sequences(
    q: gl.Array,
    k: gl.Array,
    v: gl.Array,
    o: gl.Array,
    lse: gl.Array | None,
    query_starts: gl.Array | None,
    key_starts: gl.Array | None,
) -> tuple[Dense | Packed, Dense | Packed]:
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

    queries: Dense | Packed
    keys: Dense | Packed
    if query_starts is None:
        assert key_starts is None, "key_starts needs query_starts"
        assert len(k) == len(q), "k must have the batch of q"
        queries, keys = Dense(*q.shape[:3]), Dense(*k.shape[:3])
    else:
        if key_starts is None:
            assert len(k) == len(q), "without key_starts, k must have the tokens of q"
            key_starts = query_starts
        for starts in (query_starts, key_starts):
            assert starts.ndim == 1 and starts.dtype.kind in ("int", "uint"), (
                "the starts must be a vector of integers"
            )
        assert len(key_starts) == len(query_starts), "key_starts must be as long as query_starts"
        queries = Packed(1, q.shape[1], len(q), query_starts)
        keys = Packed(1, k.shape[1], len(k), key_starts)
    assert queries.heads // max(keys.heads, 1) * keys.heads == queries.heads, (
        "the heads of q must be a multiple of those of k"
    )
    assert lse is None or lse.shape == queries.lse_shape, (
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
        before, after = self._reach()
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
