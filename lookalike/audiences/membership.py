"""Turns one shard's conversions, uploaded seeds and suppressions into flags on (campaign, user) pairs."""

from typing import NamedTuple

import numpy as np

from lookalike.audiences.eligibility import EVERY_CAMPAIGN
from lookalike.data.hashing import draws, encode, locate
from lookalike.data.visits import VALUE_UNIT, Entries
from lookalike.scorers.base import CONVERTER, EARLIER, HELD_OUT, SEED, SUPPRESSED, Members

COUNTS = ("seen", "offered", "seeds", "converters")
"""For each campaign: recent rows and seeds, in the pool or not; then seeds and converters in the pool."""
HELD_OUT_SHARE = 0.25
_NEVER = np.iinfo(np.int16).max


class Windows(NamedTuple):
    seeds: range
    features: range


def join(
    users: np.ndarray,
    tokens: np.ndarray,
    windows: Windows,
    fold: bool,
    conversions: Entries,
    lists: Entries,
    suppressions: Entries,
) -> tuple[Members, np.ndarray]:
    """`tokens` has one for each campaign, then the one that stands for all. Also gives `COUNTS`."""
    flags = np.concatenate(
        [
            _conversion_flags(conversions.days, windows),
            _list_flags(lists.keys, fold),
            np.full(len(suppressions.keys), SUPPRESSED),
        ]
    ).astype(np.uint8)
    ages = np.concatenate(
        [
            windows.seeds.stop - 1 - conversions.days,
            np.zeros(len(lists.keys)),
            np.full(len(suppressions.keys), _NEVER),
        ]
    ).astype(np.int16)
    rows = Entries(*(np.concatenate(column) for column in zip(conversions, lists, suppressions, strict=True)))
    campaigns, places, size = locate(tokens, rows.tokens), locate(users, rows.keys), len(tokens) - 1

    def count(numbers: np.ndarray) -> np.ndarray:
        return np.bincount(numbers, minlength=size)

    is_seed = flags & SEED != 0
    offered = campaigns[is_seed][encode(rows.keys[is_seed] + rows.tokens[is_seed])[1]]
    kept = np.flatnonzero((campaigns >= 0) & (places >= 0))
    pairs = campaigns[kept].astype(np.int64) << 32 | places[kept]
    order = np.argsort(pairs)
    kept, pairs = kept[order], pairs[order]
    firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
    counts = np.where(flags & (CONVERTER | EARLIER) != 0, rows.counts, 0).astype(np.int32)
    members = Members(
        np.where(campaigns == size, EVERY_CAMPAIGN, campaigns)[kept[firsts]].astype(np.int32),
        places[kept[firsts]],
        np.bitwise_or.reduceat(flags[kept], firsts),
        np.minimum.reduceat(np.where(flags & HELD_OUT, _NEVER, ages)[kept], firsts).astype(np.int16),
        np.add.reduceat(counts[kept], firsts).astype(np.int32),
        (np.add.reduceat((np.maximum(rows.values, 0) * is_seed)[kept], firsts) / VALUE_UNIT).astype(
            np.float32
        ),
    )
    totals = [count(campaigns[flags & (CONVERTER | HELD_OUT) != 0]), count(offered)]
    return members, np.stack(
        [*totals, *(count(members.having(flag).campaigns) for flag in (SEED, CONVERTER))]
    )


def _conversion_flags(days: np.ndarray, windows: Windows) -> np.ndarray:
    return np.where(
        days >= windows.seeds.start,
        SEED | CONVERTER,
        np.where(days >= windows.features.start, CONVERTER, EARLIER),
    )


def _list_flags(keys: np.ndarray, fold: bool) -> np.ndarray:
    return np.where(draws(keys, "held-out seeds") < HELD_OUT_SHARE * fold, HELD_OUT, SEED | CONVERTER)


def converted(users: np.ndarray, tokens: np.ndarray, conversions: Entries) -> Members:
    """The distinct pairs of some conversions, each flagged as a seed."""
    nothing = Entries(*(column[:0] for column in conversions))
    days = range(conversions.days.min(initial=0), conversions.days.max(initial=0) + 1)
    listed = locate(tokens, conversions.tokens) >= 0
    known = Entries(*(column[listed] for column in conversions))
    return join(users, np.append(tokens, np.uint64(0)), Windows(days, days), False, known, nothing, nothing)[
        0
    ]
