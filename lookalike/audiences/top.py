"""The best users of one shard for each campaign of a block, in order."""

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows
from lookalike.scorers.lanes import at_least, lowest_bit

_SAMPLE = 2048


def best_rows(tile: np.ndarray, eligible: np.ndarray, wanted: np.ndarray) -> Rows:
    """For each lane, at least its `wanted` best eligible rows: highest score first, then lowest row.

    An item is a word with the row in its lower half and the `falling` score in the upper.

    A sample gives each lane a floor that somewhat more than enough rows reach, so that only those are
    sorted. `wanted` must not exceed the lane's eligible rows, and scores must be numbers.
    """
    wanted = np.pad(wanted, (0, tile.shape[1] - len(wanted)))
    floors = _floors(tile, eligible, wanted)
    reached, counts = _reaching(tile, eligible, floors)
    if (counts < wanted).any():
        floors[counts < wanted] = -np.inf
        reached, counts = _reaching(tile, eligible, floors)
    words = Rows.from_lengths(counts, np.empty(counts.sum(), np.uint64))
    _collect(tile, reached, words.starts.copy(), words.items)
    for lane in range(words.size):
        words.row(lane).sort()
    return words


def _floors(tile: np.ndarray, eligible: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Rows are in the order of their keys, so the first ones are a random sample."""
    size, lanes = min(len(tile), _SAMPLE), len(wanted)
    allowed = eligible[:size] >> np.arange(lanes, dtype=np.uint64)[:, None] & np.uint64(1)
    sample = np.full((lanes, size + 1), -np.inf, np.float32)
    np.copyto(sample[:, 1:], tile[:size].T, where=allowed.astype(bool))
    sample.sort(axis=1)
    expected = wanted * size / max(len(tile), 1)
    depth = np.minimum(expected + 4 * np.sqrt(expected) + 4, size).astype(int)
    return np.where(wanted > 0, sample[np.arange(lanes), size - depth], np.float32(np.inf))


@kernel
def _reaching(tile: np.ndarray, eligible: np.ndarray, floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    reached, counts = np.empty(len(tile), np.uint64), np.zeros(len(floors), np.int64)
    for row in range(len(tile)):
        reached[row] = lanes = at_least(tile, row, floors) & eligible[row]
        for lane in range(len(counts)):
            counts[lane] += np.int64(lanes >> np.uint64(lane) & np.uint64(1))
    return reached, counts


@kernel
def falling(score: np.float32) -> np.uint64:
    """A word whose upper half rises as the score falls."""
    bits = np.float32(score + np.float32(0)).view(np.uint32)  # adding zero turns -0 into 0
    return np.uint64(bits if bits >> 31 else bits ^ 0x7FFFFFFF) << np.uint64(32)


@kernel
def score_in(word: np.uint64) -> np.float32:
    """The reverse of `falling`."""
    bits = np.uint32(word >> np.uint64(32))
    return np.uint32(bits if bits >> 31 else bits ^ 0x7FFFFFFF).view(np.float32)


@kernel
def _collect(tile: np.ndarray, reached: np.ndarray, cursors: np.ndarray, words: np.ndarray) -> None:
    for row in range(len(tile)):
        lanes = reached[row]
        while lanes:
            lane = lowest_bit(lanes)
            words[np.uint64(cursors[lane])] = falling(tile[row, lane]) | np.uint64(row)
            cursors[lane] += 1
            lanes &= lanes - np.uint64(1)
