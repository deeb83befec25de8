"""Groups a batch of hashed rows into visits, and sums up its days and its users."""

from typing import NamedTuple

import numpy as np

from lookalike.data.hashing import GOLDEN, mix
from lookalike.data.jit import kernel
from lookalike.data.memory import prefetch
from lookalike.data.rows import Rows
from lookalike.data.visits import Visits

MOST_ROWS = 1 << 22
_ROW = np.uint64(MOST_ROWS - 1)
_AHEAD = 24


class Hashed(NamedTuple):
    """Up to `MOST_ROWS` rows. A key or token of zero is a missing one."""

    keys: np.ndarray
    days: np.ndarray
    dated: np.ndarray
    tokens: np.ndarray
    """Columns × rows."""
    values: np.ndarray
    """Empty where the log has none."""


def group(rows: Hashed) -> tuple[Visits, np.ndarray]:
    """The visits of the usable rows, without ids, and one row of each. Sorting words beats argsort fivefold."""
    order = _pack_rows(rows.keys, rows.days, rows.dated, np.empty(len(rows.keys), np.uint64))
    order.sort()
    size, room = len(order) + 1, len(order) * len(rows.tokens) + 1
    keys, starts, kept = np.empty(size, np.uint64), np.empty(size, np.int64), np.empty(room, np.uint64)
    days, firsts, places = (np.empty(size, np.int32) for _ in range(3))
    counts, sums = np.empty(room, np.uint8), np.zeros(room if len(rows.values) else 0, np.int64)
    given = order, rows.keys, rows.days, rows.tokens, rows.values
    size, room = _merge_runs(*given, keys, days, firsts, places, starts, kept, counts, sums)
    own = keys[:size], days[:size], np.diff(places[: size + 1]), Rows(starts[: size + 1], kept[:room])
    return Visits(*own, counts[:room], sums[:room], None), firsts[:size]


@kernel
def _pack_rows(keys: np.ndarray, days: np.ndarray, dated: np.ndarray, packed: np.ndarray) -> np.ndarray:
    count = np.uint64(0)
    for i in range(len(keys)):
        packed[count] = (keys[i] << np.uint64(32)) | np.uint64((days[i] & 1023) << 22) | np.uint64(i)
        count += np.uint64((keys[i] != 0) & dated[i])
    return packed[:count]


@kernel
def _merge_runs(
    order: np.ndarray,
    row_keys: np.ndarray,
    row_days: np.ndarray,
    tokens: np.ndarray,
    values: np.ndarray,
    keys: np.ndarray,
    days: np.ndarray,
    firsts: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    kept: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> tuple[np.int64, np.int64]:
    """Merge each run of one user and day into the last eight arrays. Gives the runs and entries made.

    A small table remembers where each token last stood. It forgets, and a count stops at 255, so a token
    may stand twice in a run. Readers add such entries up.
    """
    recent, places_of = np.zeros(1024, np.uint64), np.zeros(1024, np.uint64)
    runs = used = key = np.uint64(0)
    day, one_day = np.int32(0), len(order) == 0 or row_days.min() == row_days.max()
    for i in range(len(order)):
        row, later = order[i] & _ROW, order[min(i + _AHEAD, len(order) - 1)] & _ROW
        prefetch(row_keys, later)
        prefetch(row_days, 0 if one_day else later)
        own_day = row_days[np.uint64(0) if one_day else row]
        fresh = (row_keys[row] != key) | (own_day != day)
        key, day = row_keys[row], own_day
        keys[runs], days[runs], firsts[runs], places[runs], starts[runs] = key, day, row, i, used
        runs += np.uint64(fresh)
        for column in range(len(tokens)):
            prefetch(tokens, column * len(row_keys) + np.int64(later))
            token = tokens[column, row]
            slot, mark = token & np.uint64(1023), token + runs * GOLDEN
            at = places_of[slot]
            if token and recent[slot] == mark and kept[at] == token and counts[at] < 255:
                counts[at] += 1
            else:
                at = places_of[slot] = used
                kept[at], counts[at], recent[slot] = token, 1, mark
                used += np.uint64(token != 0)
            if len(values) and token:
                sums[at] += values[row]
    places[runs], starts[runs] = len(order), used
    return np.int64(runs), np.int64(used)


@kernel
def sketch(keys: np.ndarray) -> np.ndarray:
    """HyperLogLog registers."""
    least = np.full(64, 2**57, np.int64)
    for key in keys:
        at = key & np.uint64(63)
        least[at] = min(least[at], np.int64(key >> np.uint64(7)))
    return (58 - np.log2(least + 1.0)).astype(np.int8)


def count_days(rows: Hashed) -> list[list[int]]:
    """`Piece.days`. The digest is a sum over rows, so it ignores their order and how files divide them."""
    if not rows.dated.any():
        return []
    days = rows.days if rows.dated.all() else rows.days[rows.dated]
    table = _count_days(*rows, int(days.min()), int(days.max()))
    return table[table[:, 1] + table[:, 2] > 0].tolist()


@kernel
def _count_days(
    keys: np.ndarray,
    days: np.ndarray,
    dated: np.ndarray,
    tokens: np.ndarray,
    values: np.ndarray,
    first: int,
    last: int,
) -> np.ndarray:
    table = np.zeros((last - first + 1, 4), np.int64)
    table[:, 0] = np.arange(first, last + 1)
    for start in range(0, len(keys), 1024):  # a stretch at a time, so that the hashing vectorises
        rows = slice(start, start + 1024)
        own, own_days, usable = keys[rows], days[rows], dated[rows]
        digests = _digests(own, tokens[:, rows], values[rows])
        if usable.all() and own.min() > 0 and own_days.min() == own_days.max():
            table[own_days[0] - first, 1] += len(own)
            table[own_days[0] - first, 3] += np.int64(digests.sum())
            continue
        for i in range(len(own)):
            if usable[i]:
                table[own_days[i] - first, 1 if own[i] else 2] += 1
                table[own_days[i] - first, 3] += np.int64(digests[i]) if own[i] else 0
    return table


@kernel
def _digests(keys: np.ndarray, tokens: np.ndarray, values: np.ndarray) -> np.ndarray:
    digests = keys.copy()
    for i in range(len(values)):
        digests[i] += mix(np.uint64(values[i]))
    for column in range(len(tokens)):
        own = np.ascontiguousarray(tokens[column])
        for i in range(len(digests)):
            digests[i] = mix(digests[i] + GOLDEN) ^ own[i]
    for i in range(len(digests)):
        digests[i] = mix(digests[i])
    return digests
