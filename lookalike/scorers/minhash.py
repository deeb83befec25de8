"""MinHash signatures with banding (Algorithms 1 and 3), plain or weighted."""

from typing import NamedTuple

import numpy as np

from lookalike.data.hashing import GOLDEN, encode, mix
from lookalike.data.jit import kernel
from lookalike.data.rows import Rows

NO_BUCKET = np.uint32(0xFFFFFFFF)
"""Every band of a user without features. Such users are similar to nobody."""


class Buckets(NamedTuple):
    """Signatures by the numbers of their buckets, of which users share many."""

    codes: np.ndarray
    """Users × bands."""
    keys: np.ndarray
    """Sorted. A key holds the band above the bucket, so that equal values in different bands stay apart."""

    @classmethod
    def of(cls, signatures: np.ndarray) -> "Buckets":
        by_band = _transposed(signatures)
        codes, keys, used = by_band.view(np.int32), [np.zeros(0, np.uint64)], 0
        for band, values in enumerate(by_band):  # one band's buckets stay in the cache
            own, firsts = encode(values.astype(np.uint64))
            distinct = values[firsts].astype(np.uint64) << np.uint64(32) | np.arange(
                len(firsts), dtype=np.uint64
            )
            distinct.sort()
            places = np.empty(len(firsts), np.int32)
            places[distinct.astype(np.uint32)] = np.arange(used, used + len(firsts))
            keys.append(distinct >> np.uint64(32) | np.uint64(band << 32))
            codes[band], used = places.take(own), used + len(firsts)
        return cls(_transposed(by_band).view(np.int32), np.concatenate(keys))


@kernel
def _transposed(matrix: np.ndarray) -> np.ndarray:
    turned = np.empty(matrix.shape[::-1], matrix.dtype)
    for top in range(0, matrix.shape[0], 64):
        for left in range(0, matrix.shape[1], 64):
            for column in range(np.uint64(left), np.uint64(min(left + 64, matrix.shape[1]))):
                for row in range(np.uint64(top), np.uint64(min(top + 64, matrix.shape[0]))):
                    turned[column, row] = matrix[row, column]
    return turned


def signatures(
    rows: Rows, keys: np.ndarray, bands: int, width: int, seed: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """A users × bands matrix of buckets, each from `width` hashes of the features' `keys`.

    Two users agree on one hash with probability equal to their Jaccard similarity or, given positive
    `weights`, to the weight of the features they share over the weight of those either has.
    """
    factors, offsets = _hash_family(bands * width, np.uint64(seed))
    points = (keys >> np.uint64(32)).astype(np.uint32)
    if weights is None:
        minima = _minima(*rows, points, factors, offsets)
    else:
        minima = _race(*rows, points, (1 / weights).astype(np.float32), factors, offsets).view(np.uint32)
    buckets = minima if width == 1 else _join_bands(minima.reshape(-1, bands, width))
    buckets[rows.lengths == 0] = NO_BUCKET
    return buckets


def signed(buckets: np.ndarray) -> np.ndarray:
    """Which users have features."""
    return (buckets[:, :2] != NO_BUCKET).any(axis=1)


def inverse_frequency(holders: np.ndarray, pool: int) -> np.ndarray:
    return np.log((pool + 1) / np.maximum(holders, 1))


@kernel
def _hash_family(count: int, seed: np.uint64) -> tuple[np.ndarray, np.ndarray]:
    """Odd factors make each hash a permutation. Keys are well mixed, so an affine map is enough."""
    factors, offsets = np.empty(count, np.uint32), np.empty(count, np.uint32)
    for j in range(count):
        word = mix(mix(seed + GOLDEN) + np.uint64(j + 1) * GOLDEN)
        factors[j], offsets[j] = word | np.uint64(1), word >> np.uint64(32)
    return factors, offsets


@kernel
def _minima(
    starts: np.ndarray, features: np.ndarray, points: np.ndarray, factors: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    minima = np.empty((len(starts) - 1, len(factors)), np.uint32)
    for user in range(len(minima)):
        least, last = minima[user], starts[user + 1] - 1
        least[:] = NO_BUCKET
        for at in range(starts[user], last + 1, 4):  # four features to a load and store of `least`
            a, b = points[features[at]], points[features[min(at + 1, last)]]
            c, d = points[features[min(at + 2, last)]], points[features[min(at + 3, last)]]
            for j in range(len(factors)):
                times, plus = factors[j], offsets[j]
                first = min(np.uint32(a * times + plus), np.uint32(b * times + plus))
                second = min(np.uint32(c * times + plus), np.uint32(d * times + plus))
                least[j] = min(least[j], min(first, second))
    return minima


@kernel
def _exponential(word: np.uint32) -> np.float32:
    """-log(1 - u) for u = word / 2³², by a series that vectorises and stays exact near zero."""
    f = np.float32
    u = f(np.int32(word >> 1)) * f(2.0**-31) * f(1 - 2.0**-23)
    bits = np.int32(f(f(1) - u).view(np.int32) - 0x3F3504F3)  # 1 - u = m·2^power, m in [√½, √2)
    power = np.int32(bits >> 23)
    m = np.int32((bits & 0x7FFFFF) + 0x3F3504F3).view(np.float32)
    s = (u if power == 0 else f(1) - m) / (f(1) + m)
    square = s * s
    return s * (f(2) + square * (f(2 / 3) + square * (f(2 / 5) + square * f(2 / 7)))) - f(power) * f(
        np.log(2)
    )


@kernel
def _race(
    starts: np.ndarray,
    features: np.ndarray,
    points: np.ndarray,
    slowness: np.ndarray,
    factors: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """Each feature runs an exponential clock at the rate of its weight; the first to ring is the hash."""
    minima = np.full((len(starts) - 1, len(factors)), np.inf, np.float32)
    for user in range(len(minima)):
        least = minima[user]
        for at in range(starts[user], starts[user + 1]):
            point, slow = points[features[at]], slowness[features[at]]
            for j in range(len(factors)):
                time = _exponential(np.uint32(point * factors[j] + offsets[j])) * slow
                least[j] = time if time < least[j] else least[j]
    return minima


@kernel
def _join_bands(minima: np.ndarray) -> np.ndarray:
    buckets = np.empty(minima.shape[:2], np.uint32)
    for user in range(len(minima)):
        for band in range(minima.shape[1]):
            state = GOLDEN
            for value in minima[user, band]:
                state = mix(state ^ np.uint64(value)) + GOLDEN
            buckets[user, band] = state
    return buckets


def whole_keys(buckets: np.ndarray) -> np.ndarray:
    """One key for each user's whole signature."""
    return _join_bands(buckets.reshape(len(buckets), 1, buckets.shape[1])).ravel()
