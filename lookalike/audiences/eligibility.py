"""Who may be in a campaign's audience."""

from dataclasses import dataclass

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows
from lookalike.scorers.base import CONVERTER, SUPPRESSED, Members

EVERY_CAMPAIGN = np.iinfo(np.int32).max
"""The campaign number of a suppression that applies to all."""


@dataclass(frozen=True)
class Rules:
    """For each campaign: the pool clauses a user must meet (as bits), and the flags that bar one."""

    clauses: np.ndarray
    barring: np.ndarray

    @classmethod
    def of(cls, clauses: list[int], include_converters: list[bool]) -> "Rules":
        barring = np.where(np.array(include_converters, bool), SUPPRESSED, SUPPRESSED | CONVERTER)
        return cls(np.array(clauses, np.uint64), barring.astype(np.uint8))


@kernel
def lane_bits(size: int, users: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """A word for each user, with the bits of the given (user, lane) pairs set."""
    bits = np.zeros(size, np.uint64)
    for i in range(len(users)):
        bits[users[i]] |= np.uint64(1) << np.uint64(lanes[i])
    return bits


class Eligibility:
    """The rules applied to one shard, whose users meet the clauses in `met`."""

    def __init__(self, rules: Rules, met: np.ndarray, members: Members) -> None:
        self.rules, self.met = rules, met
        everywhere = members.campaigns == EVERY_CAMPAIGN
        self.reachable = np.ones(len(met), bool)
        self.reachable[members.users[everywhere]] = False
        own = members.pick(~everywhere)
        self.barred = own.pick(own.flags & rules.barring[own.campaigns] != 0)

    def _in_pool(self, users: np.ndarray | slice, clauses: np.ndarray | np.uint64) -> np.ndarray:
        return self.reachable[users] & (self.met[users] & clauses == clauses)

    def counts(self) -> np.ndarray:
        """How many users are eligible for each campaign."""
        filters, which = np.unique(self.rules.clauses, return_inverse=True)
        pools = np.array([self._in_pool(slice(None), clauses).sum() for clauses in filters], np.int64)
        lost = self._in_pool(self.barred.users, self.rules.clauses[self.barred.campaigns])
        return pools[which] - np.bincount(self.barred.campaigns[lost], minlength=len(which))

    def bits(self, campaigns: np.ndarray) -> np.ndarray:
        """For each user, a word with a bit for each campaign of a block that may have them."""
        bits, needed = np.zeros(len(self.met), np.uint64), self.rules.clauses[campaigns]
        for clauses in np.unique(needed):
            lanes = sum(1 << int(lane) for lane in np.flatnonzero(needed == clauses))
            bits[self._in_pool(slice(None), clauses)] |= np.uint64(lanes)
        barred = self.barred.within(campaigns)
        return bits & ~lane_bits(len(bits), barred.users, barred.campaigns)

    def violations(self, campaigns: np.ndarray, chosen: Rows) -> np.ndarray:
        """How many of each campaign's `chosen` users are not eligible. The gate's own check, made without `bits`."""
        barred, users = self.barred.within(campaigns), chosen.items
        wrong = ~self._in_pool(users, np.repeat(self.rules.clauses[campaigns], chosen.lengths))
        edges = np.searchsorted(barred.campaigns, np.arange(len(campaigns) + 1))
        return _count_barred(*chosen, wrong, edges, barred.users, len(self.met))


@kernel
def _count_barred(
    starts: np.ndarray,
    chosen: np.ndarray,
    wrong: np.ndarray,
    edges: np.ndarray,
    barred: np.ndarray,
    size: int,
) -> np.ndarray:
    counts, marks = np.zeros(len(edges) - 1, np.int64), np.full(size, -1, np.int8)
    for lane in range(len(counts)):
        for user in barred[edges[lane] : edges[lane + 1]]:
            marks[user] = lane
        for at in range(starts[lane], starts[lane + 1]):
            counts[lane] += wrong[at] | (marks[chosen[at]] == lane)
    return counts
