"""`auto`: a weighted sum of the other scorers and of each user's own history with the campaign.

A term's weight varies with the campaign's size, the user's readiness, and whether the two have met.
The fewer converters a campaign has, the more it leans on a second set of weights, close to `factors`.
"""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows
from lookalike.scorers import latent, neighbours, solver
from lookalike.scorers.base import CONVERTER, EARLIER, Arrays, Members, Scorer, derived
from lookalike.scorers.factors import SHARE, Factors, history
from lookalike.scorers.information import block_values
from lookalike.scorers.lanes import as_tile, new_tile, width_for
from lookalike.scorers.panel import Panel

TILED = ("forward", "look_alike", "m2m", "neighbours", "factors")
PAIRED = ("lapsed", "lapsed count", "lapsed age", "converter", "converter count", "converter age")
TERMS = ("readiness", *TILED, *PAIRED)
MODIFIERS = ("base", "campaign size", "readiness", "history", "few converters")
FIXED = np.zeros((len(TERMS), len(MODIFIERS)), np.float32)
"""Round figures near what the development tasks learn. Learning starts from them, and falls back on them."""
FIXED[:, 0] = [0.75, 0.4, 0.3, 0.3, 0.3, 0.1, 1.0, 0.2, -0.2, 1.5, 0.3, -0.3]
FIXED[:, -1] = [1.0, 0.4, 0.3, 0.0, 0.0, SHARE, *FIXED[-len(PAIRED) :, 0]]
_M2M_FLOOR = 0.1
_OFF_THE_SHORTLIST = 100


class Pairs(NamedTuple):
    """Some (user, lane) pairs with all of their terms and modifiers."""

    terms: np.ndarray
    modifiers: np.ndarray

    @classmethod
    def joined(cls, parts: list["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _relative(tile: np.ndarray, floor: float) -> np.ndarray:
    """In place: the logarithm of a multiple of the usual, which is zero for the usual."""
    np.maximum(tile, 0, out=tile)
    tile += floor
    tile *= 1 / (1 + floor)
    return np.log(tile, out=tile)


class LoneList(Scorer):
    """The `m2m` term by itself: the log of a user's summed IV over the pool's mean."""

    def _usual(self, block: Arrays) -> np.ndarray:
        shares = self.shared["shares"]
        everything = Rows(np.array([0, len(shares)]), np.arange(len(shares), dtype=np.int32))
        return block_values(everything, block, self.shared, shares)

    def score(self, block: Arrays) -> np.ndarray:
        usual = derived(block, "usual", lambda: self._usual(block))
        tile = block_values(self.users.features, block, self.shared)
        tile *= 1 / np.maximum(np.abs(usual), np.float32(1e-20))
        return _relative(tile, _M2M_FLOOR)


class Auto(Factors):
    """The log odds of converting, against a typical user's."""

    @cached_property
    def _history(self) -> tuple[Rows, np.ndarray]:
        """Each user's campaigns, weighted so that having many is not in itself a likeness."""
        members, width = self.users.members.having(CONVERTER | EARLIER), len(self.shared["neighbours"])
        rows = latent.rows_of(
            history(members, self.shared["neighbours.columns"], len(self.users.keys), width)
        )
        return rows, np.repeat(
            (self.shared["neighbours.usual"] + 0.5) / (rows.lengths + 0.5), rows.lengths
        ).astype(np.float32)

    def _neighbours(self, campaigns: np.ndarray) -> np.ndarray:
        (rows, values), tile = self._history, new_tile(len(self.users.keys), len(campaigns))
        columns = self.shared["neighbours.columns"][campaigns]
        table = np.pad(self.shared["neighbours"], ((0, 0), (0, 1)))[:, columns]
        solver.multiply(*rows, values, as_tile(table), tile)
        return _relative(tile, neighbours.FLOOR)

    def tiles(self, block: Arrays) -> Iterator[np.ndarray]:
        """The `TILED` terms, one at a time."""
        yield self.part(block, forward=1)
        yield self.part(block, look_alike=1)
        yield LoneList(self.users, self.shared).score(block)
        yield self._neighbours(block["campaigns"])
        yield self.affinity(block["campaigns"])

    def _by_lane(self, name: str, block: Arrays) -> np.ndarray:
        return np.pad(
            self.shared[name][block["campaigns"]],
            (0, width_for(len(block["campaigns"])) - len(block["campaigns"])),
        )

    def met(self, block: Arrays) -> Members:
        return self.users.members.within(block["campaigns"]).having(CONVERTER | EARLIER)

    def pairs(self, block: Arrays, users: np.ndarray, lanes: np.ndarray, tiled: list[np.ndarray]) -> Pairs:
        """`tiled` holds each tile's values at the pairs."""
        met, size = self.met(block), np.int64(len(self.users.keys))
        known, wanted = np.append(met.campaigns * size + met.users, 2**62), lanes * size + users
        at = np.searchsorted(known, wanted)
        have_met = known[at] == wanted
        own, paired = met.pick(at[have_met]), np.zeros((len(users), len(PAIRED)), np.float32)
        figures = np.stack(
            [
                np.ones(len(own.users)),
                np.log(np.maximum(own.counts, 1)),
                np.log((own.ages + 1.0) / self.shared["window"]),
            ],
            axis=1,
        )
        paired[have_met] = np.hstack(
            [figures * (own.flags & CONVERTER == 0)[:, None], figures * (own.flags & CONVERTER != 0)[:, None]]
        )
        ready = self.readiness[users]
        sizes, trust = (self._by_lane(name, block)[lanes] for name in ("sizes", "trust"))
        modifiers = [trust, trust * sizes, trust * np.clip(ready, -2, 2), trust * have_met, 1 - trust]
        return Pairs(np.column_stack([ready, *tiled, paired]), np.stack(modifiers, axis=1, dtype=np.float32))

    def ranked(self, block: Arrays) -> np.ndarray:
        """`blended` for every pair: tile by tile where the two have not met, which is nearly everywhere."""
        weights, met, ready = self.shared["blend"], self.met(block), np.clip(self.readiness, -2, 2)
        sizes, trust = self._by_lane("sizes", block), self._by_lane("trust", block)
        total, tiled = self.new_tile(block), []
        tiles = itertools.chain([self.readiness[:, None]], self.tiles(block))
        for (base, by_size, by_readiness, _, few), tile in zip(weights, tiles, strict=False):
            _add_term(
                total, tile, trust * (base + by_size * sizes) + (1 - trust) * few, trust * by_readiness, ready
            )
            tiled.append(tile[met.users, met.campaigns % tile.shape[1]])
        pairs = self.pairs(block, met.users, met.campaigns, tiled[1:])
        total[met.users, met.campaigns] = blended(*pairs, weights)
        return total

    def cheap(self, block: Arrays) -> np.ndarray:
        """The first of two phases: two terms that cost one pass over the features."""
        tile = LoneList(self.users, self.shared).score(block)
        tile += self.readiness[:, None]
        return tile

    def score(self, block: Arrays) -> np.ndarray:
        if "shortlist" not in block:
            return self.ranked(block)
        tile = self.cheap(block)
        listed = np.asarray((tile[:, : len(block["shortlist"])] >= block["shortlist"]).any(axis=1))
        listed[self.met(block).users] = True
        tile -= _OFF_THE_SHORTLIST
        tile[listed] = Auto(Panel.of(self.users, np.flatnonzero(listed)), self.shared).ranked(block)
        return tile


@kernel
def _add_term(
    total: np.ndarray, tile: np.ndarray, base: np.ndarray, slope: np.ndarray, ready: np.ndarray
) -> None:
    """`tile` may have a single column, which then serves every lane."""
    for row in range(len(total)):
        own, first = ready[row], tile[row, 0]
        if tile.shape[1] == 1:
            for lane in range(len(base)):
                total[row, lane] += first * (base[lane] + slope[lane] * own)
        else:
            for lane in range(len(base)):
                total[row, lane] += tile[row, lane] * (base[lane] + slope[lane] * own)


@kernel
def blended(terms: np.ndarray, modifiers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(terms), np.float32)
    for pair in range(len(terms)):
        for term in range(len(weights)):
            weight = np.float32(0)
            for modifier in range(weights.shape[1]):
                weight += weights[term, modifier] * modifiers[pair, modifier]
            scores[pair] += weight * terms[pair, term]
    return scores
