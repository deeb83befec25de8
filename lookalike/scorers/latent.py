"""Fits the regression-based latent factor model (RLFM) for a binary response.

    logit P(user i converted for campaign j) = α_i + β_j + u_i · v_j
    (α_i, u_i) ~ N(G x_i, σ²)      (β_j, v_j) ~ N(D z_j, τ²)

x are a user's features and z a campaign's attributes. The talk samples the E-step by Monte Carlo; here
each factor's posterior is a normal with diagonal covariance, at a fraction of the cost.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from lookalike.data.rows import Rows
from lookalike.scorers import solver
from lookalike.scorers.lanes import as_tile, new_tile
from lookalike.scorers.posteriors import Side, refine

RANK = 15
ITERATIONS = 6
USER_VARIANCE = 1 / 3
"""Of each of u's entries. Only the product of σ and τ shows in the data, so this one is fixed."""
_FEATURE_PENALTY, _ATTRIBUTE_PENALTY = 3.0, 1.0


class Model(NamedTuple):
    campaigns: Side
    regression: np.ndarray
    """G, with a row for each column of the users' design."""
    precision: np.ndarray
    """1 / σ²."""


def rows_of(matrix: sp.csr_matrix) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32))


def starting_point(responses: sp.csr_matrix, weights: np.ndarray) -> np.ndarray:
    """Campaign biases from their rates, and factors from the leading directions of who converts together."""
    counts, rates = (
        np.asarray(responses.sum(axis=1)).ravel() + 0.5,
        (responses.T @ weights + 0.5) / (weights.sum() + 1),
    )
    scaled = sp.diags(np.sqrt(weights / (counts + counts.mean()))) @ responses @ sp.diags(rates**-0.5)
    basis, trivial = np.random.default_rng(0).normal(size=(len(rates), RANK)), np.sqrt(rates / rates.sum())
    for _ in range(6):
        basis = scaled.T @ (scaled @ basis) + 1e-6 * basis
        basis = np.linalg.qr(basis - np.outer(trivial, trivial @ basis))[0]
    factors = np.pad(basis, ((0, 0), (0, RANK - basis.shape[1]))) * 0.3 * np.sqrt(len(rates))
    return np.column_stack([np.log(rates / (1 - rates)), factors])


def fit(
    responses: sp.csr_matrix,
    weights: np.ndarray,
    design: tuple[Rows, np.ndarray],
    width: int,
    attributes: sp.csr_matrix,
    start: np.ndarray,
) -> Model:
    """Users × campaigns `responses`, of users who each stand for `weights` and have `design` rows `width` wide.

    A campaign for which nobody has converted counts as not yet observed, and gets its prior.
    """
    by_user, by_campaign = rows_of(responses), rows_of(responses.T.tocsr())
    seen, weights = (by_campaign.lengths > 0).astype(np.float32), weights / weights.min(initial=np.inf)
    campaigns, regression = Side(start, np.zeros_like(start)), np.zeros((width, RANK + 1), np.float32)
    own, prior = (np.zeros((len(weights), RANK + 1), np.float32) for _ in range(2))
    precision, campaign_precision = (
        np.array([1.0] + [1 / USER_VARIANCE] * RANK),
        np.array([0.1] + [3.0] * RANK),
    )
    campaign_prior = np.zeros_like(start)
    for _ in range(ITERATIONS):
        users = refine(own, prior, precision, by_user, campaigns, seen, 2)
        regression = _regress_users(users, prior, precision, weights, design, regression)
        prior, before = product(design, regression), prior
        own = users.mean + (prior - before) * users.variance * precision
        precision[0] = 1 / max(
            np.average((own - prior)[:, 0] ** 2 + users.variance[:, 0], weights=weights), 0.05
        )
        campaigns = refine(
            campaigns.mean,
            campaign_prior,
            campaign_precision,
            by_campaign,
            Side(own, users.variance),
            weights,
            3,
        )
        campaign_prior = _regress_campaigns(campaigns, campaign_precision, attributes, seen)
        spread = np.average(
            (campaigns.mean - campaign_prior) ** 2 + campaigns.variance, axis=0, weights=seen + 1e-9
        )
        campaign_precision = 1 / np.array([spread[0] + 0.5] + [spread[1:].mean() + 1e-3] * RANK)
    return Model(
        Side(np.where(seen[:, None] > 0, campaigns.mean, campaign_prior), campaigns.variance),
        regression,
        precision,
    )


def product(design: tuple[Rows, np.ndarray], matrix: np.ndarray) -> np.ndarray:
    out = new_tile(design[0].size, RANK + 1)
    solver.multiply(*design[0], design[1], as_tile(matrix), out)
    return out[:, : RANK + 1]


def _regress_users(
    users: Side,
    prior: np.ndarray,
    precision: np.ndarray,
    weights: np.ndarray,
    design: tuple[Rows, np.ndarray],
    regression: np.ndarray,
) -> np.ndarray:
    """The M-step for G, by conjugate gradients on the likelihood with the factors integrated out.

    Regressing the posterior means themselves would barely move G where most users have no conversion.
    """

    def transposed(matrix: np.ndarray, values: np.ndarray = design[1]) -> np.ndarray:
        out = new_tile(len(regression), RANK + 1)
        solver.multiply_transposed(*design[0], values, as_tile(matrix), out)
        return out[:, : RANK + 1]

    penalty = (_FEATURE_PENALTY * precision).astype(np.float32)
    evidence = (weights[:, None] * precision * (1 - np.minimum(users.variance * precision, 1))).astype(
        np.float32
    )
    residual = transposed(weights[:, None] * precision * (users.mean - prior)) - penalty * regression
    scaling = 1 / (transposed(evidence, design[1] ** 2) + penalty)
    direction, size = scaling * residual, np.sum(scaling * residual**2, axis=0) + 1e-20
    for _ in range(3):
        bent = transposed(evidence * product(design, direction)) + penalty * direction
        step = size / (np.sum(direction * bent, axis=0) + 1e-20)
        regression, residual = regression + step * direction, residual - step * bent
        size, before = np.sum(scaling * residual**2, axis=0) + 1e-20, size
        direction = scaling * residual + size / before * direction
    return regression


def _regress_campaigns(
    campaigns: Side, precision: np.ndarray, attributes: sp.csr_matrix, seen: np.ndarray
) -> np.ndarray:
    """The M-step for D, as each campaign's prior mean. A campaign counts by how much its data has said."""
    sure = seen * (1 - np.mean(campaigns.variance[:, 1:] * precision[1:], axis=1)).clip(0.01, 1)
    design = sp.hstack([attributes, np.full((len(seen), 1), 10.0)]).tocsr()
    gram = (design.T @ sp.diags(sure) @ design).toarray() + _ATTRIBUTE_PENALTY * np.eye(design.shape[1])
    return design @ np.linalg.solve(gram, design.T @ (sure[:, None] * campaigns.mean))


def averaged(models: Sequence[Model]) -> Model:
    """An ensemble of partitions. Factors are defined up to a rotation, so each is first turned to face the first."""
    turned = []
    for model in models:
        left, _, right = np.linalg.svd(model.campaigns.mean[:, 1:].T @ models[0].campaigns.mean[:, 1:])
        turn = np.eye(RANK + 1)
        turn[1:, 1:] = left @ right
        turned.append(
            (
                model.campaigns.mean @ turn,
                model.campaigns.variance @ turn**2,
                model.regression @ turn,
                model.precision,
            )
        )
    mean, variance, regression, precision = (
        np.mean(column, axis=0).astype(np.float32) for column in zip(*turned, strict=True)
    )
    return Model(Side(mean, variance), regression, precision)
