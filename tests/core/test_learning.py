"""The learned models' mathematics."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from lookalike.scorers import admm, auto, blending, cold_start, latent, logistic, neighbours, solver
from lookalike.scorers.lanes import as_tile, new_tile
from lookalike.scorers.latent import rows_of
from lookalike.scorers.panel import sampling_rates


def problem(seed, size=1500, width=60, lanes=3, strength=2.0):
    random = np.random.default_rng(seed)
    rows = sp.hstack([sp.random(size, width, 0.1, random_state=random), np.ones((size, 1))]).tocsr()
    logits = rows @ np.vstack([random.normal(0, strength, (width, lanes)), np.full(lanes, -2.5)])
    return rows, random.random(logits.shape) < solver.sigmoid(logits), random.uniform(0.5, 3, size)


def examples(rows, labels, weights):
    return solver.Examples(
        rows_of(rows),
        rows.data.astype(np.float32),
        new_tile(*labels.shape),
        as_tile((2.0 * labels - 1) * weights[:, None]),
    )


def exact(rows, labels, weights, penalty):
    model = LogisticRegression(C=1 / penalty, fit_intercept=False, tol=1e-10, max_iter=5000)
    return np.column_stack([model.fit(rows, own, weights).coef_[0] for own in labels.T])


@pytest.mark.parametrize("seed", range(4))
def test_the_solver_agrees_with_scikit_learn(seed):
    rows, labels, weights = problem(seed)
    given, prior = examples(rows, labels, weights), solver.Gaussian.around_zero(61, 3, 0.5 + seed)
    fitted = solver.fit(given, prior, 60)
    assert fitted[:, :3] == pytest.approx(exact(rows, labels, weights, 0.5 + seed), abs=5e-3)
    assert not fitted[:, 3:].any()
    chances = solver.sigmoid(rows @ fitted[:, :3])
    curvature = rows.power(2).T @ (weights[:, None] * chances * (1 - chances))
    assert solver.posterior(given, prior, fitted).precision[:, :3] == pytest.approx(
        curvature + 0.5 + seed, rel=1e-3
    )


def test_a_blocked_coefficient_stays_at_zero():
    rows, labels, weights = problem(0)
    prior = solver.Gaussian.around_zero(61, 3, 1.0)
    prior.precision[0, 0] = 2 * solver.BLOCKED
    fitted = solver.fit(examples(rows, labels, weights), prior, 60)
    assert fitted[0, 0] == 0
    assert fitted[1:, 0] == pytest.approx(exact(rows[:, 1:], labels, weights, 1)[:, 0], abs=5e-3)


def test_online_updates_come_close_to_one_fit_of_everything():
    rows, labels, weights = problem(1, size=6000, strength=1)
    belief, whole = solver.Gaussian.around_zero(61, 3, 1.0), exact(rows, labels, weights, 1)
    for day in (slice(0, 3000), slice(3000, 4500), slice(4500, 6000)):
        given = examples(rows[day], labels[day], weights[day])
        belief = solver.posterior(given, belief, solver.fit(given, belief, 30))
    first = exact(rows[:3000], labels[:3000], weights[:3000], 1)
    assert np.abs(belief.mean[:, :3] - whole).mean() < 0.4 * np.abs(first - whole).mean()


def test_the_penalty_follows_the_strength_of_the_signal():
    def chosen(strength):
        rows, labels, weights = problem(2, size=2000, lanes=21, strength=strength)
        given = examples(rows, labels, np.ones_like(weights))
        given = given._replace(offsets=logistic.with_intercepts(np.zeros(2000, np.float32), given.weights))
        return logistic.best_penalty(given, solver.Gaussian.around_zero(61, 21, 1.0), 12)

    assert (chosen(0.2), chosen(4)) == (max(logistic.PENALTIES), min(logistic.PENALTIES))


@dataclass
class Partitioned:
    data: tuple
    partitions: int = 8

    def examples(self, partition):
        return examples(*(part[partition :: self.partitions] for part in self.data))

    def prior(self):
        prior = solver.Gaussian.around_zero(61, 3, 1.0)
        prior.precision[0] = 2 * solver.BLOCKED
        return prior

    def put(self, arrays):
        return arrays

    get = drop = put


@pytest.mark.parametrize("seed", range(3))
def test_admm_reaches_the_one_machine_fit(seed):
    rows, labels, weights = data = problem(seed, size=4000)

    def objective(fitted):
        return (
            weights @ np.logaddexp(0, (1 - 2.0 * labels) * (rows[:, 1:] @ fitted))
            + (fitted**2).sum(axis=0) / 2
        )

    rounds = admm.rounds([Partitioned(data)], lambda work, tasks: list(map(work, tasks)), admm.Schedule())
    (agreed,) = next(itertools.islice(rounds, admm.ROUNDS, None))
    assert not agreed["mean"][0].any()
    assert objective(agreed["mean"][1:, :3]) == pytest.approx(
        objective(exact(rows[:, 1:], labels, weights, 1)), rel=1e-3
    )


def test_sampling_keeps_small_campaigns_whole_and_meets_its_budget():
    positives = np.array([10, 200, 50_000, 9000])
    rates, others = sampling_rates(positives, 10**6, 4000)
    assert rates[:2].tolist() == [1, 1] and rates[2] * 50_000 == pytest.approx(rates[3] * 9000)
    assert rates @ positives + others * 10**6 == pytest.approx(4000)


def test_poisson_regression():
    random = np.random.default_rng(0)
    design, exposure = random.normal(size=(3000, 4)), random.uniform(0.1, 1, 3000)
    counts = random.poisson(exposure * np.exp(design @ [0.5, -0.3, 0, 0.2] + 1))
    expected = (
        PoissonRegressor(alpha=5 / exposure.sum(), tol=1e-9).fit(design, counts / exposure, exposure).coef_
    )
    assert cold_start.poisson(design, counts, exposure, np.ones(3000), np.zeros(4), 5) == pytest.approx(
        expected, abs=1e-3
    )


def test_neighbours_are_a_ridge_regression_on_the_other_campaigns():
    history = (np.random.default_rng(0).random((400, 6)) < 0.3).astype(np.float32)
    table, counts = neighbours.fit(sp.csr_matrix(history), np.ones(400)), history.sum(axis=0)
    ridge = Ridge(3 * (counts @ counts + 1) / (counts.sum() + 1), fit_intercept=False).fit(
        history[:, 1:], history[:, 0]
    )
    assert table[:, 0] == pytest.approx([0, *ridge.coef_ / history[:, 0].mean()], abs=1e-4)


def test_the_blend_recovers_weights_despite_campaigns_own_rates():
    random, size = np.random.default_rng(0), 60_000
    terms = random.normal(size=(size, len(auto.TERMS))).astype(np.float32)
    modifiers = np.column_stack([np.ones(size), random.normal(size=(size, 4))]).astype(np.float32)
    truth, campaigns = (
        random.normal(0, 0.2, auto.FIXED.shape).astype(np.float32),
        np.repeat(np.arange(30), size // 30),
    )
    logits = np.einsum("pt,tm,pm->p", terms, truth, modifiers)
    assert auto.blended(terms, modifiers, truth) == pytest.approx(logits, abs=1e-4)
    signed = np.where(
        random.random(size) < solver.sigmoid(logits + random.normal(-1, 1, 30)[campaigns]), 1.0, -1.0
    )
    assert blending.fit(
        [blending.Sample(auto.Pairs(terms, modifiers), campaigns, signed, np.zeros(size))]
    ) == pytest.approx(truth, abs=0.08)


def factor_world(seed, users=500, campaigns=60):
    random = np.random.default_rng(seed)
    kinds, groups = np.eye(8)[random.integers(8, size=users)], np.eye(6)[np.arange(campaigns) % 6]
    u = kinds @ random.normal(0, 0.8, (8, 3)) + random.normal(0, 0.6, (users, 3))
    v = groups @ random.normal(0, 0.8, (6, 3)) + random.normal(0, 0.2, (campaigns, 3))
    logits = u @ v.T + random.normal(0, 0.5, (users, 1)) - 2
    return kinds, groups, logits, random.random(logits.shape) < solver.sigmoid(logits)


def fitted_logits(kinds, groups, responses, partitions=1):
    def design(rows):
        return rows_of(sp.csr_matrix(rows)), np.full(len(rows), 2, np.float32)

    matrix, ones = sp.csr_matrix(responses, dtype=np.float32), np.ones(len(kinds))
    start, parts = (
        latent.starting_point(matrix, ones),
        [slice(p, None, partitions) for p in range(partitions)],
    )
    model = latent.averaged(
        [latent.fit(matrix[p], ones[p], design(kinds[p]), 8, sp.csr_matrix(groups), start) for p in parts]
    )
    prior, seen = latent.product(design(kinds), model.regression), responses.any(axis=0).astype(float)
    users = latent.refine(prior, prior, model.precision, rows_of(matrix), model.campaigns, seen, 6).mean
    return users[:, :1] + model.campaigns.mean[:, 0] + users[:, 1:] @ model.campaigns.mean[:, 1:].T


def monte_carlo_logits(kinds, groups, responses, rank=3):
    """The talk's fit: EM whose E-step samples the factors, here by Metropolis within Gibbs."""
    random, covariates = np.random.default_rng(0), [kinds, groups]
    sides = [random.normal(0, 0.3, (len(x), rank + 1)) for x in covariates]
    priors, variances, total = (
        [np.zeros_like(side) for side in sides],
        [np.ones(rank + 1), np.ones(rank + 1)],
        0,
    )

    def logits(u, v):
        return u[:, :1] + v[:, 0] + u[:, 1:] @ v[:, 1:].T

    def density(s, own):
        z = logits(own, sides[1]) if s == 0 else logits(sides[0], own)
        return (responses * z - np.log1p(np.exp(z))).sum(axis=1 - s) - (
            (own - priors[s]) ** 2 / variances[s]
        ).sum(axis=1) / 2

    for iteration in range(40):
        draws = [[], []]
        for _, s in itertools.product(range(40), (0, 1)):
            proposal = sides[s] + random.normal(0, (0.3, 0.1)[s], sides[s].shape)
            accepted = np.log(random.random(len(proposal))) < density(s, proposal) - density(s, sides[s])
            sides[s] = np.where(accepted[:, None], proposal, sides[s])
            draws[s].append(sides[s])
            total = total + logits(*sides) * (iteration >= 30)
        for s, x in enumerate(covariates):
            priors[s] = x @ np.linalg.lstsq(x, np.mean(draws[s], axis=0))[0]
            variances[s] = np.mean((np.array(draws[s]) - priors[s]) ** 2, axis=(0, 1))
    return total / 800


def correlation(a, b):
    return np.corrcoef((a - a.mean(axis=0)).ravel(), (b - b.mean(axis=0)).ravel())[0, 1]


@pytest.mark.parametrize("seed", range(2))
def test_variational_em_is_about_as_good_as_monte_carlo_em(seed):
    kinds, groups, truth, responses = factor_world(seed)
    fast, sampled = fitted_logits(kinds, groups, responses), monte_carlo_logits(kinds, groups, responses)
    assert correlation(fast, sampled) > 0.95
    assert correlation(fast, truth) > correlation(sampled, truth) - 0.03
    assert (
        correlation(fitted_logits(kinds, groups, responses, partitions=2), truth)
        > correlation(fast, truth) - 0.03
    )


def test_an_unseen_campaign_gets_its_factors_from_its_attributes():
    kinds, groups, truth, responses = factor_world(3)
    responses[:, :6] = False
    informed, blind = (fitted_logits(kinds, known, responses)[:, :6] for known in (groups, groups * 0))
    assert correlation(informed, truth[:, :6]) > max(0.8, correlation(blind, truth[:, :6]) + 0.1)
