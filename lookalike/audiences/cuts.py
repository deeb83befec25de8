"""The exact top-M over all shards, from a narrow window of each shard's ranking.

Shards are random samples of the pool, so each holds close to its share of the top M. A shard hands
over only the stretch of its ranking where the cut-off should fall, and how many users rank above it.
Merging the windows finds the cut-off and proves that it fell inside every one of them.
"""

from typing import NamedTuple

import numpy as np

from lookalike.audiences.top import falling, score_in
from lookalike.data.jit import kernel
from lookalike.data.rows import Rows, starts_of

MARGIN = 6.0
"""In standard deviations. If a cut-off still misses a window, the pass is made again without windows."""
_LONGEST_RUN = 32
"""Of words that look equal without their last bits, and are left to an insertion sort."""


def windows(
    cuts: np.ndarray, here: np.ndarray, everywhere: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ranks in a shard between which each cut should fall, given the eligible users here and in all."""
    share = here / np.maximum(everywhere, 1)
    expected = cuts * share
    spread = margin * (np.sqrt(expected * (1 - share)) + (share < 1)) + 1
    return np.clip(expected - spread, 0, here).astype(np.int64), np.minimum(
        np.ceil(expected + spread), here
    ).astype(np.int64)


def stretches(best: Rows, keys: np.ndarray, above: np.ndarray, until: np.ndarray) -> tuple[Rows, Rows, Rows]:
    """The rows, scores and keys from rank `above` to `until` of `best_rows`, for each lane and cut."""
    edges, firsts = starts_of((until - above).ravel()), (best.starts[: len(above), None] + above).ravel()
    columns = [np.empty(edges[-1], kind) for kind in (np.int32, np.float32, np.uint64)]
    _unpack(best.items, keys, firsts, edges, *columns)
    return Rows(edges, columns[0]), Rows(edges, columns[1]), Rows(edges, columns[2])


@kernel
def _unpack(
    words: np.ndarray,
    user_keys: np.ndarray,
    firsts: np.ndarray,
    edges: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    keys: np.ndarray,
) -> None:
    for window in range(len(firsts)):
        for step in range(edges[window + 1] - edges[window]):
            word, at = words[np.uint64(firsts[window] + step)], np.uint64(edges[window] + step)
            rows[at], scores[at], keys[at] = np.uint32(word), score_in(word), user_keys[np.uint32(word)]


class Merged(NamedTuple):
    order: Rows
    """For each cut, the places of its windows' users, best first."""
    taken: np.ndarray
    """For each cut, how many of those are inside it."""
    exact: bool


def merge(cuts: np.ndarray, scores: Rows, keys: np.ndarray, above: np.ndarray, below: np.ndarray) -> Merged:
    """`above` and `below` are cuts × shards; `scores` has a row for each of their cells."""
    shards = above.shape[1]
    starts, words = scores.starts[::shards].copy(), _words(scores.items, keys)
    order = np.empty(len(words), np.int64)
    for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        order[start:stop] = _nearly_sorted(words[start:stop])
    taken = cuts - above.sum(axis=1)
    inside = _settle(starts, order, words, keys, taken)
    inside_window = scores.holding(inside).sums().reshape(above.shape)
    whole_window = inside_window == scores.lengths.reshape(above.shape)
    missed = ((above > 0) & (inside_window == 0)) | ((below > 0) & whole_window)
    return Merged(Rows(starts, order), taken, not missed.any())


def _nearly_sorted(words: np.ndarray) -> np.ndarray:
    """Sorting words that carry their places beats argsort, at the price of their last bits."""
    places = np.uint64(2 ** len(words).bit_length() - 1)
    packed = words & ~places | np.arange(len(words), dtype=np.uint64)
    packed.sort()
    crowded = (packed[_LONGEST_RUN:] ^ packed[:-_LONGEST_RUN] <= places).any()
    return words.argsort() if crowded else packed & places


@kernel
def _words(scores: np.ndarray, keys: np.ndarray) -> np.ndarray:
    words = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        words[i] = falling(scores[i]) | keys[i] >> np.uint64(32)
    return words


@kernel
def _settle(
    starts: np.ndarray, order: np.ndarray, words: np.ndarray, keys: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """Make `order` absolute, finish sorting it by word and whole key, and mark who is inside."""
    inside = np.zeros(len(order), np.uint8)
    for cut in range(len(taken)):
        start, stop = starts[cut], starts[cut + 1]
        for i in range(start, stop):
            place, at = order[i] + start, i
            while at > start and (words[order[at - 1]], keys[order[at - 1]]) > (words[place], keys[place]):
                order[at] = order[at - 1]
                at -= 1
            order[at] = place
        for i in range(start, min(start + taken[cut], stop)):
            inside[order[i]] = 1
    return inside
