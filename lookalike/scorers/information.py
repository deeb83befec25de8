"""Information value (Eq. 4, Algorithm 4), the features that give a label away, and M2M (Eq. 5)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows
from lookalike.scorers.base import Arrays, Scorer
from lookalike.scorers.similarity import SeedSimilarity
from lookalike.scorers.weights import Weights

EPSILON = 1e-12
NOT_A_CANDIDATE = -1e30
_LEAK_OUTSIDERS, _LEAK_SUPPORT, _LEAK_EVIDENCE = 0.05, 5, 12.0


@dataclass(frozen=True)
class Information:
    """Eq. 4 for one campaign. Both rates are drawn toward the pool's by `smoothing` imagined users."""

    seeds: float
    pool: int
    smoothing: float
    mode: str

    def __call__(self, among_seeds: np.ndarray, among_others: np.ndarray) -> np.ndarray:
        p, q, odds = _rates(
            *(np.asarray(counts, np.float64) for counts in (among_seeds, among_others)),
            *map(float, (self.seeds, self.pool, self.smoothing)),
        )
        value = (p - q) * np.log(odds)
        if self.mode == "printed":
            return value
        return np.copysign(value, p - q) if self.mode == "signed" else value * (p > q)


@kernel
def _rates(
    among_seeds: np.ndarray, among_others: np.ndarray, seeds: float, pool: float, smoothing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    p, q, odds = np.empty(len(among_seeds)), np.empty(len(among_seeds)), np.empty(len(among_seeds))
    for i in range(len(p)):
        imagined = smoothing * min((among_seeds[i] + among_others[i]) / pool, 1)
        own = min((among_seeds[i] + imagined) / max(seeds + smoothing, EPSILON), 1)
        other = min((among_others[i] + imagined) / max(pool - seeds + smoothing, EPSILON), 1)
        p[i], q[i], odds[i] = own, other, (own * (1 - other) + EPSILON) / (other * (1 - own) + EPSILON)
    return p, q, odds


@kernel
def exclusive(among_converters: Any, holders: Any, chance: float) -> Any:
    """Features that next to nobody but converters have, who hold the share `chance` of all features held."""
    return holders - among_converters <= _LEAK_OUTSIDERS * (1 - chance) * holders


def leaking(among_converters: np.ndarray, holders: np.ndarray, chance: float) -> np.ndarray:
    """The `exclusive` features with too many holders for that to be chance."""
    found = (among_converters >= _LEAK_SUPPORT) & exclusive(among_converters, holders, chance)
    inside, outside = among_converters[found], (holders - among_converters)[found]
    share = inside / holders[found]
    against = np.log(np.maximum(1 - share, EPSILON) / max(1 - chance, EPSILON))
    found[found] = inside * np.log(share / max(chance, EPSILON)) + outside * against >= _LEAK_EVIDENCE
    return found


def frequency_classes(holders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A feature that no seed has is worth what any other with as many holders is: one row serves them all."""
    levels, classes = np.unique(holders, return_inverse=True)
    return levels, classes.astype(np.int32)


def block_values(rows: Rows, block: Arrays, shared: Arrays, scales: np.ndarray | None = None) -> np.ndarray:
    """The summed IV of each row's features, for each campaign of a block."""
    tile = Weights.load(block, "iv").score(rows, scales)
    if "unseen.where" in block:
        Weights.load(block, "unseen").score(rows.holding(shared["classes"][rows.items]), scales, into=tile)
    return tile


class InformationValue(Scorer):
    """M2M (Eq. 5): the summed IV of the user's features, for everyone or for LSH candidates first."""

    def score(self, block: Arrays) -> np.ndarray:
        tile = block_values(self.users.features, block, self.shared)
        if "buckets" in block:
            tile[~SeedSimilarity(self.users, self.shared).candidates(block)] = NOT_A_CANDIDATE
        return tile
