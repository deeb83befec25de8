"""`factors`: the cold-start model plus u · v of the latent factor model, which needs few seeds or none."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from lookalike.data.rows import Rows
from lookalike.scorers import latent, logistic, solver, traits
from lookalike.scorers.base import CONVERTER, Arrays, Members
from lookalike.scorers.lanes import as_tile, new_tile

SHARE = 0.5
"""Factors explain who has converted, which overstates how well they tell who will."""
_STEPS = 3
_SLOPES_SCALE = 20.0
_BEHAVIOUR = np.array([slope < len(traits.BEHAVIOUR) for slope in logistic.SLOPES] + [True])


def prior_design(rows: Rows, values: np.ndarray) -> tuple[Rows, np.ndarray]:
    """`logistic.design` for the prior: freer slopes, and none on traits that are made of the responses."""
    scales = np.append(np.where(_BEHAVIOUR, [_SLOPES_SCALE] * len(logistic.SLOPES) + [1], 0), 1).astype(
        np.float32
    )
    return rows, values * scales.take(np.minimum(rows.items, logistic.DENSE))


def history(
    members: Members, places: np.ndarray, users: int, width: int, values: np.ndarray | None = None
) -> sp.csr_matrix:
    """Users × modelled campaigns; `places` gives each campaign's column, or -1."""
    kept = places[members.campaigns] >= 0
    data = np.ones(kept.sum(), np.float32) if values is None else values[kept].astype(np.float32)
    return sp.csr_matrix((data, (members.users[kept], places[members.campaigns[kept]])), (users, width))


class Factors(logistic.Logistic):
    @cached_property
    def _factors(self) -> tuple[Rows, np.ndarray]:
        """Each user's posterior mode: the prior from their features, moved by their own conversions."""
        shared, size = self.shared, len(self.users.keys)
        campaigns, rows = latent.Side(shared["factors.mean"], shared["factors.variance"]), self.rows
        prior = latent.product(prior_design(*rows), shared["factors.regression"])
        observed = latent.Side(*(array[shared["factors.observed"]] for array in campaigns))
        responses = history(
            self.users.members.having(CONVERTER), shared["factors.columns"], size, len(observed.mean)
        )
        own = latent.refine(
            prior,
            prior,
            shared["factors.precision"],
            latent.rows_of(responses),
            observed,
            np.ones(len(observed.mean)),
            _STEPS,
        )
        return Rows(
            np.arange(size + 1) * latent.RANK, np.tile(np.arange(latent.RANK, dtype=np.int32), size)
        ), own.mean[:, 1:].ravel()

    def affinity(self, campaigns: np.ndarray) -> np.ndarray:
        (rows, values), tile = self._factors, new_tile(len(self.users.keys), len(campaigns))
        solver.multiply(*rows, values, as_tile(self.shared["factors.mean"][campaigns, 1:].T), tile)
        return tile

    def score(self, block: Arrays) -> np.ndarray:
        tile = self.affinity(block["campaigns"])
        tile *= SHARE
        tile += self.readiness[:, None]
        return tile
