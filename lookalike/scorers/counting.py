"""Counts the features of a campaign's converters, in the rows where they already are."""

from typing import NamedTuple

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.memory import prefetch
from lookalike.data.rows import Rows
from lookalike.scorers.information import exclusive

_WEIGHT_UNIT = 2**28
"""Weights are added as whole numbers, so that the order of the shards does not matter."""
_SEED = 2**32
"""One word counts a feature's seeds in its upper half and its converters in the lower."""


class Converters(NamedTuple):
    """One campaign's converters, shard after shard."""

    shards: list[Rows]
    picks: Rows
    """For each shard, which of its rows they are."""
    seeds: np.ndarray
    """The places of the seeds among the converters, in the order of their keys."""
    weights: np.ndarray
    """One on average over the seeds, and zero for the others."""

    def seed_rows(self) -> Rows:
        chosen = np.zeros(len(self.weights), bool)
        chosen[self.seeds] = True
        picks = self.picks.where(chosen)
        taken = Rows.joined([rows.take(picks.row(i)) for i, rows in enumerate(self.shards)])
        return taken.take((np.cumsum(chosen) - 1)[self.seeds])


class Counts(NamedTuple):
    """The features that a seed has or that are `exclusive`, in order, and how many have each."""

    features: np.ndarray
    holders: np.ndarray
    converters: np.ndarray
    seeds: np.ndarray
    weighted: np.ndarray
    """As `seeds`, with each counted by its weight."""
    chance: float
    """The converters' share of all features held."""


class Counter:
    """Counts one campaign after another in the same working space, in time that follows the converters."""

    def __init__(self, holders: np.ndarray, entries: int) -> None:
        self._holders, self._entries = holders, max(entries, 1)
        self._space = np.zeros(len(holders), np.int64)
        self._touched = np.zeros(len(holders) // 8 + 1, np.uint8)

    def _add(self, group: Converters, amounts: np.ndarray) -> int:
        picks, own = group.picks, group.picks.holding(amounts)
        return sum(
            _add(*rows, picks.row(i), own.row(i), self._space, self._touched)
            for i, rows in enumerate(group.shards)
        )

    def __call__(self, group: Converters) -> Counts:
        amounts = np.ones(len(group.weights), np.int64)
        amounts[group.seeds] += _SEED
        held = self._add(group, amounts)
        chance, room = held / self._entries, min(held, len(self._space)) + 1
        features, holders, converters, seeds = _collect(
            self._space, self._touched, self._holders, chance, room
        )
        weighted = seeds
        if (group.weights[group.seeds] != 1).any():
            self._add(group, np.rint(group.weights * _WEIGHT_UNIT).astype(np.int64))
            weighted, self._space[features], self._touched[:] = self._space[features] / _WEIGHT_UNIT, 0, 0
        return Counts(features, holders, converters, seeds, weighted, chance)


@kernel
def _add(
    starts: np.ndarray,
    features: np.ndarray,
    picks: np.ndarray,
    amounts: np.ndarray,
    space: np.ndarray,
    touched: np.ndarray,
) -> int:
    held = 0
    for i in range(len(picks)):
        prefetch(starts, picks[min(i + 8, len(picks) - 1)])
        for line in range(0, 96, 16):
            prefetch(features, starts[picks[min(i + 3, len(picks) - 1)]] + line)
        row, amount = features[starts[picks[i]] : starts[picks[i] + 1]], amounts[i]
        for feature in row:
            space[np.uint32(feature)] += amount
            touched[np.uint32(feature) >> 3] = 1
        held += len(row)
    return held


@kernel
def _collect(
    space: np.ndarray, touched: np.ndarray, holders: np.ndarray, chance: float, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Also clears the space. `touched` marks the runs of eight features that may have counts."""
    features, counts, used = np.empty(room, np.int32), np.empty((3, room)), np.uint64(0)
    for run in range(len(touched)):
        if touched[run]:
            touched[run] = 0
            for feature in range(np.uint64(8 * run), np.uint64(min(8 * run + 8, len(space)))):
                converters, seeds = space[feature] & (_SEED - 1), space[feature] >> 32 & (_SEED - 1)
                features[used], counts[0, used], space[feature] = feature, holders[feature], 0
                counts[1, used], counts[2, used] = converters, seeds
                used += np.uint64(
                    (seeds > 0) | (converters > 0) & exclusive(converters, holders[feature], chance)
                )
    return features[:used], counts[0, :used], counts[1, :used], counts[2, :used]
