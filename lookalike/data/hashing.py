"""Stable 64-bit keys for ids and feature values, and a hash table over such keys.

Stored data and control groups depend on these exact functions: changing one changes the store format.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lookalike.data.jit import kernel
from lookalike.data.memory import prefetch, word_at
from lookalike.data.rows import chunks_of, spans_of

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
LOW_32 = np.uint64(0xFFFFFFFF)
_CACHED_KEYS, _STRETCH = 50_000, 512


@kernel
def mix(x: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: a bijection in which every input bit moves every output bit."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def _first(word: np.uint64, count: int) -> np.uint64:
    """The first `count` bytes of a word, or all of them."""
    spare = np.uint64(8 * min(max(8 - count, 0), 7))
    return word << spare >> spare


@kernel
def _hash_spans(offsets: np.ndarray, data: np.ndarray, salt: np.uint64, keys: np.ndarray) -> None:
    """Takes a stretch of strings at a time, so that mixing their first two words vectorises."""
    sizes, heads, necks = (
        np.empty(_STRETCH, np.uint64),
        np.empty(_STRETCH, np.uint64),
        np.empty(_STRETCH, np.uint64),
    )
    for first in range(0, len(keys), _STRETCH):
        states, edges, longest = keys[first : first + _STRETCH], offsets[first:], 0
        text, shift = data, 0
        if edges[len(states)] + 16 > len(data):  # whole words are read, so the end needs padding
            text, shift = (
                np.append(data[edges[0] : edges[len(states)]], np.zeros(16, np.uint8)),
                int(edges[0]),
            )
        for i in range(len(states)):
            heads[i], necks[i] = word_at(text, edges[i] - shift), word_at(text, edges[i] - shift + 8)
        for i in range(len(states)):
            size = int(edges[np.uint64(i + 1)] - edges[i])
            state = mix((salt + np.uint64(size) * GOLDEN) ^ _first(heads[i], size)) + GOLDEN
            states[i] = mix(state ^ _first(necks[i], size - 8)) + GOLDEN if size > 8 else state
            sizes[i], longest = size, max(longest, size)
        for i in range(len(states) if longest > 16 else 0):
            for at in range(edges[i] + 16, edges[i + 1], 8):
                states[i] = mix(states[i] ^ _first(word_at(text, at - shift), edges[i + 1] - at)) + GOLDEN
        for i in range(len(states)):
            states[i] = max(mix(states[i]), np.uint64(1)) if sizes[i] else np.uint64(0)


def keys_of(
    text: pa.Array | pa.ChunkedArray | Sequence[str], salt: int = 0, into: np.ndarray | None = None
) -> np.ndarray:
    """One key for each string. Zero stands for null or empty, and for nothing else."""
    strings = text if isinstance(text, pa.Array | pa.ChunkedArray) else pa.array(text, pa.string())
    keys, done = np.empty(len(strings), np.uint64) if into is None else into, 0
    for chunk in chunks_of(strings):
        chunk = chunk if chunk.type in (pa.string(), pa.large_string()) else chunk.cast(pa.large_string())
        spans = spans_of(chunk.fill_null("") if chunk.null_count else chunk)
        _hash_spans(*spans, np.uint64(salt), keys[done : done + len(chunk)])
        done += len(chunk)
    return keys


def key_of(text: str) -> int:
    return int(keys_of([text])[0])


@kernel
def uniform(keys: np.ndarray, salt: np.uint64) -> np.ndarray:
    """A stable draw from [0, 1) for each key, independent from one salt to the next."""
    draws = np.empty(len(keys))
    for i in range(len(keys)):
        draws[i] = (mix(keys[i] ^ mix(np.uint64(salt) + GOLDEN)) >> np.uint64(11)) / 2.0**53
    return draws


def draws(keys: np.ndarray, purpose: str) -> np.ndarray:
    """`uniform`, salted by a name."""
    return uniform(keys, np.uint64(key_of(purpose)))


def shard_of(keys: np.ndarray, shards: int) -> np.ndarray:
    """Shards are ranges of the low bits, so each is a fair sample of the tie order (the whole key)."""
    return (((keys & LOW_32) * np.uint64(shards)) >> np.uint64(32)).astype(np.int64)


@kernel
def _home(slots: np.ndarray, key: np.uint64) -> np.uint64:
    """The first slot to try."""
    return ((key * GOLDEN) >> np.uint64(32)) & np.uint64(len(slots) - 1)


@kernel
def _fetch_ahead(keys: np.ndarray, slots: np.ndarray, wanted: np.ndarray, i: int) -> None:
    """Asks early for the slot of a later wanted key, and then for the key in it. 32 more must follow."""
    prefetch(slots, _home(slots, wanted[i + 32]))
    prefetch(keys, slots[_home(slots, wanted[i + 16])])


@kernel
def _slot(keys: np.ndarray, slots: np.ndarray, key: np.uint64) -> np.uint64:
    """Where `key` is in `slots`, or the empty slot where it belongs."""
    at, mask = _home(slots, key), np.uint64(len(slots) - 1)
    while slots[at] >= 0 and keys[np.uint32(slots[at])] != key:
        at = (at + np.uint64(1)) & mask
    return at


@kernel
def index_keys(keys: np.ndarray, room: int = 0) -> np.ndarray:
    """An open-addressing table of the positions of distinct keys, at most a third full."""
    size = 16
    while size < 3 * max(len(keys), room):
        size *= 2
    slots = np.full(size, -1, np.int32)
    for i in range(len(keys)):
        slots[_slot(keys, slots, keys[i])] = i
    return slots


@kernel
def look_up(keys: np.ndarray, slots: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted key among `keys`, or -1."""
    found = np.empty(len(wanted), np.int32)
    for i in range(len(wanted)):
        if len(keys) > _CACHED_KEYS and i + 32 < len(wanted):
            _fetch_ahead(keys, slots, wanted, i)
        found[i] = slots[_slot(keys, slots, wanted[i])]
    return found


def locate(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`look_up` for a single use."""
    return look_up(keys, index_keys(keys, 0), wanted)


@kernel
def _encode_from(
    start: int, count: int, keys: np.ndarray, distinct: np.ndarray, firsts: np.ndarray, codes: np.ndarray
) -> tuple[int, int]:
    slots = index_keys(distinct[:count], len(distinct))
    for i in range(start, len(keys)):
        if count > _CACHED_KEYS and i + 32 < len(keys):
            _fetch_ahead(distinct, slots, keys, i)
        at = _slot(distinct, slots, keys[i])
        if slots[at] < 0:
            if count == len(distinct):
                return i, count
            slots[at], distinct[count], firsts[count] = count, keys[i], i
            count += 1
        codes[i] = slots[at]
    return len(keys), count


def encode(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct keys as they appear: each key's code, and where each code first stands."""
    codes = np.empty(len(keys), np.int32)
    distinct, firsts = np.zeros(0, np.uint64), np.zeros(0, np.int64)
    done = count = 0
    while done < len(keys):
        room = min(len(keys), max(80_000, 4 * count))
        distinct, firsts = np.pad(distinct, (0, room - count)), np.pad(firsts, (0, room - count))
        done, count = _encode_from(done, count, keys, distinct, firsts, codes)
    return codes, firsts[:count]
