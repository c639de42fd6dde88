"""What decoding from a paged cache takes: finding tokens, dividing them evenly, and merging.

The tiles of all sequences lie along one line, of which each worker takes an equal share. So one
long sequence fills the GPU as well as many short ones do. A sequence that spans several shares is
attended to in parts, which a last launch merges.
"""

from __future__ import annotations

from collections.abc import Callable
from math import gcd, inf
from typing import NamedTuple

import gpuc.language as gl
from gpuc.ops._chip import sm_count
from gpuc.ops._softmax import OnlineSoftmax, logits

# The heads that one MMA has rows for.
_ROWS = 64
# The room after each sequence on the line, in tiles: about what starting the next one costs.
_GAP = 1
# So that 32 bits can count them.
_MOST_TOKENS = 1 << 30


class Pages(NamedTuple):
    """Where the tokens of each sequence are, in pages of `size`, to be read `tile` at a time."""

    table: gl.Array
    lengths: gl.Array
    size: int
    tile: int
    # A pin on the number of tiles in shared memory.
    depth: int | None = None

    def length(self, b: int | slice) -> gl.Tile:
        """It lies within the table, whatever `lengths` holds."""
        capacity = min(self.table.shape[1], _MOST_TOKENS // self.size) * self.size
        return gl.int32(gl.clip(self.lengths[b], 0, self.lengths.dtype(capacity)))

    def count_tiles(self, b: int | slice) -> gl.Tile:
        """An empty sequence has one too, so that some worker writes its zeros."""
        return gl.maximum(gl.cdiv(self.length(b), self.tile), 1)

    @property
    def piece(self) -> int:
        """The tokens of a tile that are sure to be in one page."""
        return gcd(self.size, self.tile)

    def load(self, cache: gl.Array, b: int, start: int, length: int, *head: slice) -> gl.Tile:
        """The tile of tokens from `start` on, a piece at a time.

        What lies beyond `length` may be NaN, which no weight cancels. So a piece that would reach
        there moves back until it does not. Before its page, it then reads zeros.
        """
        pieces = []
        for skipped in gl.static(range(0, self.tile, self.piece)):
            page, row = divmod(start + skipped, self.size)
            row = min(row, length - page * self.size - self.piece)
            piece = cache.at[self.table[b, page], row : row + self.piece, *head]
            pieces.append(piece.load(depth=self.depth).reshape(self.piece, -1))
        return gl.concatenate(pieces)

    def are_new(self, start: int, length: int) -> gl.Tile:
        """Which rows of that tile are tokens that no earlier piece had."""
        places, rest = start + gl.arange(self.tile), length % self.piece
        moved = length - rest
        return (places < moved) | (moved + self.piece - rest <= places < moved + self.piece)


class _Line(NamedTuple):
    """Sequence b has the tiles from `starts[b - 1]` on. The first reads 0, outside the array."""

    pages: Pages
    starts: gl.Array
    workers: int

    def mark_starts(self) -> None:
        for _ in gl.grid(1):
            end = gl.int32(0)
            for b in range(0, len(self.starts), 1024):
                steps = self.pages.count_tiles(slice(b, b + 1024)) + _GAP
                self.starts[b : b + 1024] = end + steps.cumsum()
                end += steps.sum()

    def span(self, b: int) -> tuple[int, int]:
        start = self.starts[b - 1]
        return int(start), int(start + self.pages.count_tiles(b))

    def share(self) -> gl.Tile:
        _, end = self.span(len(self.starts))
        return gl.cdiv(gl.int32(end), self.workers)

    def count_before(self, place: int) -> int:
        """The number of sequences after the first that start before `place`."""
        low, high = 0, len(self.starts)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self.starts[middle] < place else (low, middle)
        return low


def _check(q: gl.Array, o: gl.Array, lse: gl.Array | None, pages: Pages) -> None:
    table, lengths = pages.table, pages.lengths
    assert q.dtype in (gl.bfloat16, gl.float16), "q must be bfloat16 or float16"
    assert o.dtype in (q.dtype, gl.float32), "o must have the element type of q, or float32"
    assert lse is None or (lse.dtype == gl.float32 and lse.shape == q.shape[:2]), (
        "lse must be [batch, heads] in float32"
    )
    for x in (table, lengths):
        assert x.dtype in (gl.int32, gl.int64), "table and lengths must be int32 or int64"
    assert table.ndim == 2 and len(table) == len(q), "table must be [batch, pages of a sequence]"
    assert lengths.shape == (len(q),), "lengths must be [batch]"
    assert pages.size > 0 and pages.size % 16 == 0, "a page must hold a multiple of 16 tokens"
    assert len(q) * (table.shape[1] * pages.size // pages.tile + 1 + _GAP) < 2**31, (
        "table has room for more tiles than 32 bits can count"
    )


def decode(
    q: gl.Array,
    o: gl.Array,
    lse: gl.Array | None,
    pages: Pages,
    key_heads: int,
    scale: float,
    load: Callable[[int, int, int, int], tuple[gl.Tile, gl.Tile]],
) -> None:
    """`load(b, start, length, head)` gives a tile of keys and one of values."""
    _check(q, o, lse, pages)
    batch, heads, size = o.shape
    group = heads // key_heads
    blocks = -(-group // _ROWS)
    workers = max(sm_count() // (key_heads * blocks), 1)
    line = _Line(pages, gl.scratch(max(batch - 1, 0), gl.int32), workers)
    # Worker w leaves its part of sequence b at w + b, which no other part has.
    parts = gl.scratch((workers + batch, heads, size), o.dtype)
    lses = gl.scratch((workers + batch, heads), gl.float32)
    if batch == 0:
        return
    if batch > 1:
        line.mark_starts()

    for w, g, block in gl.grid(workers, key_heads, blocks):
        share = int(line.share())
        low, high = w * share, (w + 1) * share
        own = slice(g * group, (g + 1) * group)
        rows = slice(block * _ROWS, (block + 1) * _ROWS)
        for b in range(line.count_before(low + _GAP + 1), line.count_before(high) + 1):
            start, end = line.span(b)
            length = int(pages.length(b))
            queries = q.at[b, own].view()[rows]
            softmax, acc = OnlineSoftmax.start(_ROWS), gl.zeros((_ROWS, size))
            for t in range(max(low - start, 0), min(high - start, int(pages.count_tiles(b)))):
                j = t * pages.tile
                keys, values = load(b, j, length, g)
                scores = logits(queries @ keys.T, scale)
                scores = gl.where(pages.are_new(j, length), scores, -inf)
                softmax, weights, decay = softmax.absorb(scores)
                acc = acc * decay + weights.astype(values.dtype) @ values
            mean = softmax.normalise(acc).astype(o.dtype)
            if low <= start and end <= high:
                o.at[b, own].view()[rows] = mean
                if lse is not None:
                    lse.at[b, own].view()[rows] = softmax.lse()
            else:
                parts.at[w + b, own].view()[rows] = mean
                lses.at[w + b, own].view()[rows] = softmax.lse()

    if 8 * batch <= workers:
        _merge(line, parts, lses, o, lse, step=32, rows=1)
    else:
        _merge(line, parts, lses, o, lse, step=4, rows=8)


def _merge(
    line: _Line,
    parts: gl.Array,
    lses: gl.Array,
    o: gl.Array,
    lse: gl.Array | None,
    step: int,
    rows: int,
) -> None:
    """Weighs the parts of each sequence by their sums, `step` of them for `rows` heads at once."""
    batch, heads, size = o.shape
    for b, h in gl.grid(batch, range(0, heads, rows)):
        share, (start, end) = line.share(), line.span(b)
        first, last = gl.int32(start) // share, gl.int32(end - 1) // share
        if first == last:
            continue
        own_parts, own_lses = (x.at[b + first : b + last + 1].view() for x in (parts, lses))
        softmax, acc = OnlineSoftmax.start(rows), gl.zeros((rows, size))
        for i in range(0, len(own_parts), step):
            scores = own_lses.at[i : i + step, h : h + rows].load(pad=-inf)
            softmax, weights, decay = softmax.absorb(scores, axis=0)
            terms = weights[..., None] * own_parts[i : i + step, h : h + rows]
            acc = acc * decay.T + terms.sum(0)
        o[b, h : h + rows] = softmax.normalise(acc)
        if lse is not None:
            lse[b, h : h + rows] = softmax.lse()
