"""A token × campaign table of weights for one block, and the pass that adds it up over users' rows.

A token's row is a mask of the campaigns that have a weight for it, and then only those weights. So the
table grows with its non-zero weights, and never with features × campaigns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.memory import count_bits, prefetch, set_word
from lookalike.data.rows import Rows
from lookalike.scorers.base import Arrays
from lookalike.scorers.lanes import LANES, new_tile, width_for
from lookalike.scorers.packed_lanes import AHEAD, MASK_ITEMS, can_expand, gather_packed

_FULL_FROM = 1 / 16
"""Without the processor's help in unpacking, a row with weights in this share of its lanes is stored in full."""
_RUN = 4096


class Weights(NamedTuple):
    where: np.ndarray
    """From token -1 on, where each one's row starts in `packed`. Those without weights share the empty row at 0."""
    packed: np.ndarray
    """32-bit items: masks, and the bits of float32 weights."""
    totals: np.ndarray
    """Each campaign's weights added up, which shows whether all of them are finite."""

    @classmethod
    def from_columns(cls, size: int, columns: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Weights":
        """From each campaign's distinct tokens and their weights."""
        columns = [(np.asarray(tokens, np.int32), np.asarray(w, np.float32)) for tokens, w in columns]
        masks = np.zeros(size, np.uint64)
        for lane, (tokens, _) in enumerate(columns):
            _mark(masks, tokens, lane)
        where, items = _lay_out(masks, width_for(len(columns)))
        packed = np.zeros(items, np.uint32)
        for lane, (tokens, weights) in enumerate(columns):
            _fill(masks, where[1:], packed.view(np.float32), tokens, weights, lane)
        return cls(where, packed, np.array([weights.sum() for _, weights in columns]))

    @classmethod
    def load(cls, arrays: Arrays, name: str) -> "Weights":
        return cls(*(arrays[f"{name}.{field}"] for field in cls._fields))

    def arrays(self, name: str) -> Arrays:
        return {f"{name}.{field}": array for field, array in self._asdict().items()}

    def renumbered(self, tokens: np.ndarray) -> "Weights":
        """A table in which token `i` is this one's `tokens[i]`."""
        return self._replace(where=self.where.take(np.append(-1, tokens) + 1))

    def score(
        self, rows: Rows, scales: np.ndarray | None = None, into: np.ndarray | None = None
    ) -> np.ndarray:
        """For each row, the sum of its tokens' weights (times `scales`). Token -1 has none."""
        tile = new_tile(rows.size, len(self.totals)) if into is None else into
        _add_rows(self.where, self.packed.view(np.float32), *rows, scales, tile)
        return tile

    def of_tokens(self, tokens: np.ndarray) -> np.ndarray:
        return self.score(Rows(np.arange(len(tokens) + 1), tokens.astype(np.int32)))


@kernel
def _mark(masks: np.ndarray, tokens: np.ndarray, lane: int) -> None:
    for token in tokens:
        masks[np.uint32(token)] |= np.uint64(1) << np.uint64(lane)


@kernel
def _lay_out(masks: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    where, used = np.zeros(len(masks) + 1, np.uint32), MASK_ITEMS
    for token in range(len(masks)):
        if not can_expand() and count_bits(masks[token]) >= _FULL_FROM * width:
            masks[token] = ~np.uint64(0) >> np.uint64(LANES - width)
        if masks[token]:
            where[token + 1] = used
            used += MASK_ITEMS + count_bits(masks[token])
    if used >= 2**32:
        raise MemoryError("One block's weights take over 16 GB.")
    return where, used


@kernel
def _fill(
    masks: np.ndarray,
    where: np.ndarray,
    packed: np.ndarray,
    tokens: np.ndarray,
    weights: np.ndarray,
    lane: int,
) -> None:
    before = (np.uint64(1) << np.uint64(lane)) - np.uint64(1)
    for i in range(len(tokens)):
        prefetch(packed, where[tokens[min(i + AHEAD, len(tokens) - 1)]])
        mask, row = masks[tokens[i]], where[tokens[i]]
        set_word(packed, row, mask)
        packed[row + MASK_ITEMS + count_bits(mask & before)] = weights[i]


@kernel
def _add_rows(
    where: np.ndarray,
    packed: np.ndarray,
    starts: np.ndarray,
    tokens: np.ndarray,
    scales: np.ndarray | None,
    tile: np.ndarray,
) -> None:
    """Finds a run of tokens' rows first, so that each can be fetched well before it is added."""
    picks, row = np.zeros(_RUN + AHEAD, np.uint32), 0
    for first in range(0, starts[-1], _RUN):
        run = tokens[first : first + _RUN + AHEAD]
        for at in range(len(run)):
            picks[at] = where[np.uint32(run[at] + 1)]
        while row < len(tile):
            start, stop = max(starts[row], first), min(starts[row + 1], first + _RUN)
            gather_packed(tile, row, packed, picks, scales, start, stop, first)
            if starts[row + 1] > stop:
                break
            row += 1
