"""`logistic`: each campaign's L2 logistic regression on top of the shared cold-start model.

It has two parts, fitted on different labels. The *forward* part learns from past windows who went on
to convert. The *look-alike* part learns who has converted, which is the paper's GLM side information
(section 4.2), and needs no timestamps.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows
from lookalike.scorers import cold_start, solver, traits
from lookalike.scorers.base import Arrays, Scorer, Users, derived
from lookalike.scorers.lanes import LANES, as_tile, new_tile, width_for
from lookalike.scorers.panel import Panel
from lookalike.scorers.solver import Examples, Gaussian

SLOPES = traits.columns(
    "features",
    "fresh features",
    "days",
    "log last seen",
    "feature popularity",
    "campaign popularity",
    "campaign trend",
)
"""Traits on which a campaign's forward part has slopes of its own. Their rows come first in its coefficients."""
DENSE = len(SLOPES) + 1
_SLOPE_SCALE, _INTERCEPT_SCALE = 0.03, 2.0
FORWARD_SHARE, LOOK_ALIKE_SHARE = 0.7, 0.5
"""Both parts see much the same evidence, so adding them in full would count it twice."""
_COUNT_VALUES = np.append(0, 1 + np.log(np.arange(1, 256))).astype(np.float32)
_AGE_VALUES = (0.5 ** (np.arange(256) / 255)).astype(np.float32)


def feature_values(users: Users, typical: float) -> np.ndarray:
    """Log-damped counts that fade with age, scaled halfway to unit length; `typical` is a usual row's size."""
    return _values(users.features.starts, users.counts, users.ages, np.float32(typical))


@kernel
def _values(starts: np.ndarray, counts: np.ndarray, ages: np.ndarray, typical: np.float32) -> np.ndarray:
    values = np.empty(len(counts), np.float32)
    for row in range(len(starts) - 1):
        first, stop, squares = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.float32(1e-12)
        for at in range(first, stop):
            values[at] = _COUNT_VALUES[counts[at]] * _AGE_VALUES[ages[at]]
            squares += values[at] * values[at]
        scale = np.float32(1) / np.sqrt(np.sqrt(squares * typical))
        for at in range(first, stop):
            values[at] *= scale
    return values


def design(users: Users, columns: np.ndarray, typical: float, slopes: bool) -> tuple[Rows, np.ndarray]:
    """Rows over `DENSE` leading columns and then the features; `columns` numbers those from 0, or gives -1."""
    dense = np.zeros((len(users.keys), DENSE), np.float32)
    dense[:, :-1], dense[:, -1] = users.traits[:, SLOPES] * (_SLOPE_SCALE * slopes), _INTERCEPT_SCALE
    starts, items, values = _assemble(*users.features, feature_values(users, typical), columns, dense)
    return Rows(starts, items), values


@kernel
def _assemble(
    starts: np.ndarray, features: np.ndarray, values: np.ndarray, columns: np.ndarray, dense: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    room, used = len(features) + dense.size + 1, np.uint64(0)
    edges, items, out = np.zeros(len(starts), np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    for row in range(len(dense)):
        for column in range(DENSE):
            items[used], out[used] = column, dense[row, column]
            used += np.uint64(dense[row, column] != 0)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = columns[np.uint32(features[at])]
            items[used], out[used] = column + DENSE, values[at]
            used += np.uint64(column >= 0)
        edges[row + 1] = used
    return edges, items[:used], out[:used]


def with_intercepts(offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Users × lanes offsets that give each lane its own rate of positives, whatever the window's was."""
    sizes, positives = np.abs(weights), np.maximum(weights, 0).sum(axis=0) + np.float32(0.1)
    rates = np.exp(offsets) @ sizes + np.float32(0.2)
    intercepts = np.log(positives / rates)
    chances = solver.sigmoid(offsets[:, None] + intercepts)
    sizes *= chances
    expected = sizes.sum(axis=0) + np.float32(1e-3)
    step = (positives - expected) / (expected - np.einsum("ij,ij->j", sizes, chances) + np.float32(0.1))
    return as_tile(offsets[:, None] + (intercepts + np.clip(step, -2, 2)))


def forward_examples(
    panel: Panel, columns: np.ndarray, typical: float, shared: np.ndarray, by_value: bool
) -> Examples:
    """Features from before a cut-off, and as labels the first conversions after it."""
    weights = panel.signed_weights(0, by_value, panel.converters)
    offsets = with_intercepts(cold_start.readiness(panel.traits, shared), weights)
    return Examples(*design(panel, columns, typical, slopes=True), offsets, weights)


def look_alike_examples(panel: Panel, columns: np.ndarray, typical: float, by_value: bool) -> Examples:
    """Converters against everyone else. Having many features is the offset, so that it is not what is learned."""
    weights, size = panel.signed_weights(0, by_value, None), panel.traits[:, traits.columns("features")]
    counts = np.bincount(panel.labels.users, minlength=len(size))
    mean = np.full(len(size), counts @ panel.weights / max(panel.weights.sum(), 1) + 1e-9)
    slope = cold_start.poisson(size, counts, mean, panel.weights, np.zeros(1), 1.0).astype(np.float32)
    return Examples(
        *design(panel, columns, typical, slopes=False), with_intercepts(size[:, 0] * slope, weights), weights
    )


def stacked(windows: Sequence[Examples]) -> Examples:
    if len(windows) == 1:
        return windows[0]
    rest = (
        np.concatenate([getattr(e, field) for e in windows]) for field in ("values", "offsets", "weights")
    )
    return Examples(Rows.joined([e.features for e in windows]), *rest)


PENALTIES = (0.25, 1.0, 4.0)


def best_penalty(examples: Examples, prior: Gaussian, steps: int) -> float:
    """Fit a third of the lanes under each of `PENALTIES` at once, and judge on every fourth row, held out.

    `prior` is for a penalty of one. A fit's overall scale is left free, as it is in the blend.
    """
    usable = np.flatnonzero((examples.weights > 0).any(axis=0))
    if not len(usable):
        return 1.0
    picks = np.linspace(0, len(usable) - 1, LANES // len(PENALTIES)).astype(int)
    chosen, times = np.unique(usable[picks], return_counts=True)
    count, width = len(chosen), width_for(len(chosen) * len(PENALTIES))
    lanes, penalties = (
        np.resize(chosen, width),
        np.resize(np.repeat(PENALTIES, count), width).astype(np.float32),
    )
    offsets, weights = examples.offsets.take(lanes, axis=1), examples.weights.take(lanes, axis=1)
    held, weights[::4] = weights[::4].copy(), 0
    trial = Examples(examples.features, examples.values, offsets, weights)
    fitted = solver.fit(
        trial,
        Gaussian(
            new_tile(len(prior.mean), width), np.maximum(prior.precision.take(lanes, axis=1), 1) * penalties
        ),
        steps,
    )
    moves = (solver.logits_of(trial, fitted) - offsets)[::4]
    losses = np.min(
        [
            solver.log_loss(offsets[::4] + scale * moves, held)[: count * len(PENALTIES)].reshape(-1, count)
            @ times
            for scale in (0.4, 0.7, 1, 1.4)
        ],
        axis=0,
    )
    return PENALTIES[int(np.argmin(losses))]


class Logistic(Scorer):
    """The log odds of converting, against a typical user's."""

    @cached_property
    def readiness(self) -> np.ndarray:
        return cold_start.readiness(self.users.traits, self.shared["cold_start"])

    @cached_property
    def rows(self) -> tuple[Rows, np.ndarray]:
        return design(self.users, self.shared["columns"], self.shared["typical"].item(), slopes=True)

    def part(self, block: Arrays, **shares: float) -> np.ndarray:
        """The rows times shares of the named parts' coefficients, less each campaign's dropped features."""

        def usable() -> np.ndarray:
            dropped = Rows(block["dropped.starts"], self.shared["columns"][block["dropped.items"]])
            coefficients, held = new_tile(*block["forward.mean"].shape), dropped.items >= 0
            for name, share in shares.items():
                coefficients += share * block[f"{name}.mean"]
            coefficients[DENSE - 1] = 0  # the intercept only repeats the campaign's rate
            coefficients[DENSE + dropped.items[held], dropped.owners[held]] = 0
            return coefficients

        (rows, values), tile = self.rows, self.new_tile(block)
        solver.multiply(*rows, values, derived(block, str(shares), usable), tile)
        return tile

    def score(self, block: Arrays) -> np.ndarray:
        tile = self.part(block, forward=FORWARD_SHARE, look_alike=LOOK_ALIKE_SHARE)
        tile += self.readiness[:, None]
        return tile
