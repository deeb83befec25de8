"""A panel: a weighted sample of one cut-off's users with their labels, which is what models are fitted on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookalike.data.rows import Rows
from lookalike.scorers.base import CONVERTER, Members, Users
from lookalike.scorers.lanes import LANES, new_tile
from lookalike.scorers.minhash import Buckets

_HEAVIEST = 10


def value_weights(values: np.ndarray) -> np.ndarray:
    """Weights that average one. A value counts for at most ten times the median, so one order cannot rule."""
    if not values.any():
        return np.ones(len(values))
    capped = np.minimum(values, _HEAVIEST * np.median(values[values > 0]), dtype=np.float64)
    return capped / capped.mean()


def sampling_rates(positives: np.ndarray, pool: int, rows: float) -> tuple[np.ndarray, float]:
    """The chance to draw each campaign's converters, and anyone else, for about `rows` users in all.

    Half of the rows go to converters, in equal shares, except that small campaigns keep all of theirs.
    """
    if pool <= rows:
        return np.ones(len(positives)), 1.0
    ordered = np.sort(positives)
    shares = (rows / 2 - (np.cumsum(ordered) - ordered)) / np.arange(len(ordered), 0, -1)
    quota = shares[ordered > shares][:1].min(initial=np.inf)
    others = (rows - np.minimum(positives, quota).sum()) / pool
    return np.clip(quota / np.maximum(positives, 1), others, 1), float(others)


@dataclass(frozen=True)
class Panel:
    """It is a `Users` too, without signatures. Its own campaigns are numbered by their place in `campaigns`."""

    keys: np.ndarray
    weights: np.ndarray
    """One over the chance that the user was drawn, which corrects for the sampling."""
    traits: np.ndarray
    features: Rows
    counts: np.ndarray
    ages: np.ndarray
    members: Members
    campaigns: np.ndarray
    """The numbers of the panel's campaigns in `members`; -1 for one that the cut-off does not know."""
    labels: Members
    rates: np.ndarray
    """The chance with which each campaign's positives were drawn."""

    @classmethod
    def of(cls, users: Users, rows: np.ndarray) -> "Panel":
        """Some of the users, without campaigns or labels."""
        places = np.full(len(users.keys), -1, np.int32)
        places[rows] = np.arange(len(rows))
        members = users.members._replace(users=places[users.members.users])
        members = members.pick(members.users >= 0)
        counts, ages = (
            users.features.holding(items).take(rows).items for items in (users.counts, users.ages)
        )
        given = users.traits[rows], users.features.take(rows), counts, ages, members
        return cls(
            users.keys[rows],
            np.ones(len(rows), np.float32),
            *given,
            places[:0],
            members.pick(rows[:0]),
            np.zeros(0),
        )

    @property
    def activity(self) -> np.ndarray:
        raise NotImplementedError("a panel has traits instead")

    @property
    def buckets(self) -> Buckets:
        raise NotImplementedError("a panel has no signatures")

    @cached_property
    def converters(self) -> Members:
        return self.members.having(CONVERTER).within(self.campaigns)

    def signed_weights(self, first: int, by_value: bool, excluded: Members | None) -> np.ndarray:
        """For the `LANES` campaigns from `first`: users × lanes weights, positive for a label, zero if excluded.

        Each lane is scaled so that a drawn positive counts once: the fit is then no surer than its sample.
        """
        places = np.arange(first, min(first + LANES, len(self.campaigns)), dtype=np.int32)
        tile, labels = new_tile(len(self.keys), len(places)), self.labels.within(places)
        tile[:, : len(places)] = -self.weights[:, None] * self.rates[places].astype(np.float32)
        worth = np.ones(len(labels.users))
        for lane in range(len(places)) if by_value else ():
            valued = (labels.campaigns == lane) & (labels.values > 0)
            worth[valued] = value_weights(labels.values[valued])
        tile[labels.users, labels.campaigns] *= -worth
        if excluded is not None:
            barred = excluded.within(places)
            tile[barred.users, barred.campaigns] = 0
        return tile
