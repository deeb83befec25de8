"""The interface that every scorer has. Scorers know arrays, and nothing of files or engines."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from lookalike.data.rows import Rows
from lookalike.scorers.lanes import new_tile
from lookalike.scorers.minhash import Buckets

Arrays = dict[str, np.ndarray]
SEED, CONVERTER, SUPPRESSED, EARLIER, HELD_OUT = 1, 2, 4, 8, 16
"""What a user is to a campaign. A seed is also a converter; `EARLIER` is from before the feature window."""


class Members(NamedTuple):
    """The (campaign, user) pairs of a shard that have any flag, sorted by campaign and then user."""

    campaigns: np.ndarray
    users: np.ndarray
    flags: np.ndarray
    ages: np.ndarray
    """Days since the last conversion."""
    counts: np.ndarray
    values: np.ndarray
    """What the user's conversions in the seed window were worth."""

    def pick(self, kept: np.ndarray) -> "Members":
        """By places, or by a mask."""
        if kept.dtype == bool and kept.all():
            return self
        places = np.flatnonzero(kept) if kept.dtype == bool else kept
        return Members(*(column.take(places) for column in self))

    def having(self, flags: int) -> "Members":
        return self.pick(self.flags & flags != 0)

    def within(self, campaigns: np.ndarray) -> "Members":
        """Only the pairs of some campaigns, which are renumbered by their place in that list."""
        starts, stops = (np.searchsorted(self.campaigns, campaigns, side) for side in ("left", "right"))
        lanes = np.repeat(np.arange(len(campaigns), dtype=np.int32), stops - starts)
        if len(lanes) and np.array_equal(starts[1:], stops[:-1]):
            return Members(lanes, *(column[starts[0] : stops[-1]] for column in self[1:]))
        places = np.arange(len(lanes)) + (stops - np.cumsum(stops - starts))[lanes]
        return self.pick(places)._replace(campaigns=lanes)


class Users(Protocol):
    """Some users, in the order of their keys."""

    @property
    def keys(self) -> np.ndarray: ...
    @property
    def activity(self) -> np.ndarray: ...
    @property
    def features(self) -> Rows: ...
    @property
    def counts(self) -> np.ndarray: ...
    @property
    def ages(self) -> np.ndarray: ...
    @property
    def traits(self) -> np.ndarray: ...
    @property
    def buckets(self) -> Buckets: ...
    @property
    def members(self) -> Members: ...


def derived(block: Arrays, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """An array that follows from a model alone, kept with the block so that the next shard finds it."""
    if name not in block:
        block[name] = make()
    return block[name]


class Scorer(ABC):
    """Made once for a shard from a model's shared arrays, then asked about each block of campaigns."""

    def __init__(self, users: Users, shared: Arrays) -> None:
        self.users, self.shared = users, shared

    def new_tile(self, block: Arrays) -> np.ndarray:
        return new_tile(len(self.users.keys), len(block["campaigns"]))

    @abstractmethod
    def score(self, block: Arrays) -> np.ndarray:
        """A tile with a row for each user. `block` always has `campaigns` (numbers) and `salts`."""
