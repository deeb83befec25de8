"""Merges the pieces of a window into one shard of user × feature rows, sorted by the user's key."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lookalike import limits
from lookalike.data.hashing import encode, index_keys, look_up
from lookalike.data.jit import kernel
from lookalike.data.rows import Rows, starts_of
from lookalike.data.visits import Visits
from lookalike.errors import InputError

HALF_LIVES = (np.inf, 1 / 3, 1 / 12)
"""As shares of the feature window."""
ACTIVITY = ("features", "new features", "events", "days")
"""Counted at each half-life. The last two activity columns are the first and the last event's age."""
ACTIVITY_COLUMNS = len(ACTIVITY) * len(HALF_LIVES) + 2
_TIMELESS = 4095
_ENTRY_BITS = 20  # 12 for the age in days, 8 for the count


@dataclass(frozen=True)
class Tokens:
    """What each token stands for: a feature's number (-1 for none) and the pool clauses it meets."""

    keys: np.ndarray
    features: np.ndarray
    clauses: np.ndarray
    private: np.ndarray
    """For each feature: whether some campaign must not use it."""


class Shard(NamedTuple):
    keys: np.ndarray
    ids: pa.Array
    clauses: np.ndarray
    activity: np.ndarray
    features: Rows
    counts: np.ndarray
    """Up to 255. Zero marks a private feature."""
    ages: np.ndarray
    """When each feature was last seen, from 0 (the last day) to 255 (the start of the window)."""


def merge(events: list[Visits] | None, attributes: list[Visits], tokens: Tokens, days: range) -> Shard:
    """The pool is everyone with an event or, where there is no event log, everyone with attributes."""
    keys, ids, users = _pool(attributes if events is None else events)
    bits = max(1, int(tokens.features.max(initial=0)).bit_length())
    if len(keys).bit_length() + bits + _ENTRY_BITS > 64:
        raise InputError(
            f"A shard of {len(keys):,} users is too large for this many features. Raise `shards`."
        )
    if events is not None and attributes:
        slots = index_keys(keys, 0)
        users += [look_up(keys, slots, own.keys) for own in attributes]
    entries, visits, clauses = _pack(events or [], attributes, users, len(keys), tokens, days, bits)
    entries.sort()
    visits.sort()
    decay = 0.5 ** (np.arange(len(days))[:, None] / (len(days) * np.array(HALF_LIVES)))
    activity = np.zeros((len(keys), ACTIVITY_COLUMNS), np.float32)
    features, counts, ages = (np.empty(len(entries), kind) for kind in (np.int32, np.uint8, np.uint8))
    starts = _sweep_entries(entries, bits, tokens.private, decay, activity, features, counts, ages)
    features, counts, ages = (items[: starts[-1]] for items in (features, counts, ages))
    _sweep_visits(visits, decay, activity)
    if (most := np.diff(starts).max(initial=0)) > limits.FEATURES_PER_USER:
        raise InputError(
            f"One user has {most:,} features; the limit is {limits.FEATURES_PER_USER:,}. "
            "Remove robots and placeholder ids from the events."
        )
    return Shard(keys, ids, clauses, activity, Rows(starts, features), counts, ages)


def _pool(parts: list[Visits]) -> tuple[np.ndarray, pa.Array, list[np.ndarray]]:
    """The users' keys and ids, and the user of each part's visits."""
    if not parts:
        return np.zeros(0, np.uint64), pa.array([], pa.string()), []
    keys = np.concatenate([part.keys for part in parts])
    codes, firsts = encode(keys)
    keys, places = keys[firsts], np.empty(len(firsts), np.int32)
    order = np.argsort(keys)
    places[order] = np.arange(len(order))
    ids = Rows.picked([part.ids for part in parts if part.ids], firsts).take(order).text().cast(pa.string())
    edges = starts_of([len(part.keys) for part in parts])
    return keys[order], ids, [places.take(own) for own in np.split(codes, edges[1:-1])]


def _pack(
    events: list[Visits],
    attributes: list[Visits],
    users: list[np.ndarray],
    size: int,
    tokens: Tokens,
    days: range,
    bits: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pack (user, feature, age, count) and (user, age, events) into words, so that one sort groups them."""
    slots, filtered = index_keys(tokens.keys, 0), tokens.clauses.any()
    entries = np.empty(sum(len(part.counts) for part in events + attributes) + 1, np.uint64)
    visits, clauses = np.empty(sum(len(part.keys) for part in events), np.uint64), np.zeros(size, np.uint64)
    used = seen = 0
    for number, (part, own) in enumerate(zip(events + attributes, users, strict=True)):
        if number < len(events):
            ages = np.int32(days.stop - 1) - part.days
            seen += _pack_visits(own, ages, part.events, visits[seen:])
        else:
            ages = np.full(len(own), _TIMELESS, np.int32)
        found = look_up(tokens.keys, slots, part.tokens.items)
        given = own, ages, part.tokens.starts, found, tokens.features, part.counts
        used += _pack_entries(*given, bits, entries[used:])
        if filtered:
            owners = own[part.tokens.owners]
            np.bitwise_or.at(clauses, owners[owners >= 0], tokens.clauses[found[owners >= 0]])
    return entries[:used], visits, clauses


@kernel
def _pack_visits(users: np.ndarray, ages: np.ndarray, events: np.ndarray, words: np.ndarray) -> int:
    for i in range(len(users)):
        words[i] = np.int64(users[i]) << 35 | np.int64(ages[i]) << 23 | events[i]
    return len(users)


@kernel
def _pack_entries(
    users: np.ndarray,
    ages: np.ndarray,
    starts: np.ndarray,
    tokens: np.ndarray,
    features: np.ndarray,
    counts: np.ndarray,
    bits: int,
    words: np.ndarray,
) -> int:
    """Visits are short, so a loop for each would mostly guess its end wrong. Each marks its first entry instead."""
    marks, visit, used = np.zeros(len(tokens) + 1, np.uint32), np.uint32(0), 0
    for i in range(len(users)):
        marks[np.uint64(starts[i])] = i
    for at in range(len(tokens)):
        visit, feature = max(visit, marks[at]), features[np.uint32(tokens[at])]
        head = np.int64(users[visit]) << (bits + _ENTRY_BITS) | np.int64(ages[visit]) << 8
        words[np.uint64(used)] = head | np.int64(feature) << _ENTRY_BITS | counts[at]
        used += (feature >= 0) & (users[visit] >= 0)
    return used


@kernel
def _sweep_entries(
    words: np.ndarray,
    bits: int,
    private: np.ndarray,
    decay: np.ndarray,
    activity: np.ndarray,
    features: np.ndarray,
    counts: np.ndarray,
    ages: np.ndarray,
) -> np.ndarray:
    starts = np.zeros(len(activity) + 1, np.int64)
    scaled = (np.arange(len(decay)) * 255 // len(decay)).astype(np.uint8)
    at = used = np.uint64(0)
    one, shift, size = np.uint64(1), np.uint64(_ENTRY_BITS), np.uint64(len(words))
    for user in range(len(activity)):
        held = recent = fresh = new = newer = 0.0
        while at < size and words[at] >> np.uint64(bits + _ENTRY_BITS) == np.uint64(user):
            pair, count = words[at] >> shift, 0
            newest = oldest = (words[at] >> np.uint64(8)) & np.uint64(_TIMELESS)
            while at < size and words[at] >> shift == pair:
                age = (words[at] >> np.uint64(8)) & np.uint64(_TIMELESS)
                if age != _TIMELESS:
                    count, oldest = count + int(np.int64(words[at]) & 255), age
                at += one
            feature = pair & np.uint64((1 << bits) - 1)
            features[used], counts[used] = feature, 0 if private[feature] else min(max(count, 1), 255)
            ages[used] = 0 if newest == _TIMELESS else scaled[newest]
            used += one
            if newest != _TIMELESS and not private[feature]:
                held, recent, fresh = held + 1, recent + decay[newest, 1], fresh + decay[newest, 2]
                new, newer = new + decay[oldest, 1], newer + decay[oldest, 2]
        starts[user + 1] = used
        activity[user, 0], activity[user, 1], activity[user, 2] = held, recent, fresh
        activity[user, 3], activity[user, 4], activity[user, 5] = held, new, newer
    return starts


@kernel
def _sweep_visits(words: np.ndarray, decay: np.ndarray, activity: np.ndarray) -> None:
    at = 0
    while at < len(words):
        pair, events = np.int64(words[at]) >> 23, 0
        while at < len(words) and np.int64(words[at]) >> 23 == pair:
            events += int(np.int64(words[at]) & (2**23 - 1))
            at += 1
        row, age = activity[pair >> 12], pair & _TIMELESS
        if row[9] == 0:
            row[13] = age / len(decay)
        row[12] = age / len(decay)
        for rate in range(3):
            row[6 + rate] += events * decay[age, rate]
            row[9 + rate] += decay[age, rate]
