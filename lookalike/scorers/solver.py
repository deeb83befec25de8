"""L2 logistic regression for 64 campaigns at once, over rows that they share.

Preconditioned nonlinear conjugate gradients: a step is one product with the rows and one with their
transpose, each of which serves every campaign.
"""

from typing import NamedTuple

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows
from lookalike.scorers.lanes import gather, new_tile, scatter

BLOCKED = 1e30
"""The precision that holds a coefficient at its prior mean."""
_LONGEST_STEP = 3.0


class Examples(NamedTuple):
    features: Rows
    values: np.ndarray
    offsets: np.ndarray
    """Rows × lanes, added to the logit and not fitted."""
    weights: np.ndarray
    """Rows × lanes: how many users a row stands for. Negative for a non-converter, zero for no example."""


class Gaussian(NamedTuple):
    """Independent normal beliefs about features × lanes coefficients: a penalty before, a posterior after."""

    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def around_zero(cls, features: int, lanes: int, penalty: float | np.ndarray) -> "Gaussian":
        precision = new_tile(features, lanes)
        precision[:] = penalty
        return cls(new_tile(features, lanes), precision)


def fit(examples: Examples, prior: Gaussian, steps: int, start: np.ndarray | None = None) -> np.ndarray:
    """The coefficients that minimise the weighted log loss plus the prior's penalty."""
    rows, (width, lanes) = (*examples.features, examples.values), prior.mean.shape
    assert examples.weights.shape[1] == lanes, "the kernels do not check bounds"
    coefficients, direction, gradient, previous = (new_tile(width, lanes) for _ in range(4))
    logits, moves, curvature = (new_tile(examples.features.size, lanes) for _ in range(3))
    coefficients[:], logits[:] = prior.mean if start is None else start, examples.offsets
    if coefficients.any():
        multiply(*rows, coefficients, logits)
    step, last_size = np.zeros(lanes, np.float32), np.full(lanes, np.inf)
    for number in range(steps):
        _gradient(*rows, examples.weights, logits, moves, step, curvature, gradient)
        if number in (0, 3):  # the curvature changes most in the first steps
            scaling, last_size = 1 / _diagonal(examples, curvature, prior), np.full(lanes, np.inf)
        size, overlap = _add_penalty(coefficients, direction, step, *prior, scaling, gradient, previous)
        memory = np.maximum((size - overlap) / np.maximum(last_size, 1e-30), 0).astype(np.float32)
        slope, bend = _turn(direction, memory, scaling, gradient, previous, prior.precision)
        more_bend, farthest = _try_direction(*rows, direction, curvature, moves)
        newton = -slope / np.maximum(bend + more_bend, 1e-30)
        reach = _LONGEST_STEP / np.maximum(farthest, 1e-30)
        step, last_size = np.clip(newton, -reach, reach).astype(np.float32), size
    coefficients += step * direction
    return coefficients


def posterior(examples: Examples, prior: Gaussian, coefficients: np.ndarray) -> Gaussian:
    """Laplace's approximation, with the diagonal of the Hessian."""
    chance = sigmoid(logits_of(examples, coefficients))
    return Gaussian(
        coefficients, _diagonal(examples, np.abs(examples.weights) * chance * (1 - chance), prior)
    )


def logits_of(examples: Examples, coefficients: np.ndarray) -> np.ndarray:
    logits = examples.offsets.copy()
    multiply(*examples.features, examples.values, coefficients, logits)
    return logits


def log_loss(logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each lane."""
    margins = np.where(weights > 0, -logits, logits)
    losses = np.abs(weights) * (np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins))))
    return losses.sum(axis=0, dtype=np.float64)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def _diagonal(examples: Examples, curvature: np.ndarray, prior: Gaussian) -> np.ndarray:
    diagonal = new_tile(*prior.mean.shape)
    diagonal[:] = prior.precision
    multiply_transposed(*examples.features, np.square(examples.values), curvature, diagonal)
    return diagonal


@kernel
def multiply(
    starts: np.ndarray, features: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    """out += rows @ matrix"""
    for row in range(len(out)):
        gather(out, row, matrix, features, values, starts[row], starts[row + 1], True)


@kernel
def multiply_transposed(
    starts: np.ndarray, features: np.ndarray, values: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    """out += rows.T @ tile"""
    for row in range(len(tile)):
        scatter(tile, row, out, features, values, starts[row], starts[row + 1])


@kernel
def chance_of(logit: np.float32) -> np.float32:
    """The sigmoid to six digits, in arithmetic that vectorises."""
    f = np.float32
    x = -logit * f(np.log2(np.e))
    x = f(60) if x > f(60) else x
    x = f(-60) if x < f(-60) else x
    whole = np.int32(x + f(127.5))
    r = (x - f(whole - np.int32(127))) * f(np.log(2))
    series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * (f(1 / 24) + r * f(1 / 120)))))
    return f(1) / (f(1) + series * np.int32(whole << 23).view(np.float32))


@kernel
def _gradient(
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    logits: np.ndarray,
    moves: np.ndarray,
    step: np.ndarray,
    curvature: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Take the last step in the logits, then find the loss's gradient and each example's curvature."""
    gradient[:] = 0
    errors, chances = np.empty((1, len(step)), np.float32), np.empty(len(step), np.float32)
    for row in range(len(logits)):
        for lane in range(len(step)):
            logits[row, lane] += step[lane] * moves[row, lane]
        for lane in range(len(step)):
            chances[lane] = chance_of(logits[row, lane])
        for lane in range(len(step)):
            weight, chance = weights[row, lane], chances[lane]
            errors[0, lane] = abs(weight) * chance - (weight if weight > 0 else np.float32(0))
            curvature[row, lane] = abs(weight) * chance * (np.float32(1) - chance)
        scatter(errors, 0, gradient, features, values, starts[row], starts[row + 1])


@kernel
def _add_penalty(
    coefficients: np.ndarray,
    direction: np.ndarray,
    step: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
    scaling: np.ndarray,
    gradient: np.ndarray,
    previous: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Take the last step in the coefficients and complete the gradient. Gives Polak and Ribière's two sums."""
    size, overlap = np.zeros(len(step)), np.zeros(len(step))
    for at in range(len(mean)):
        for lane in range(len(step)):
            coefficients[at, lane] += step[lane] * direction[at, lane]
        for lane in range(len(step)):
            whole = gradient[at, lane] + precision[at, lane] * (coefficients[at, lane] - mean[at, lane])
            gradient[at, lane] = whole if precision[at, lane] < np.float32(BLOCKED) else np.float32(0)
        for lane in range(len(step)):
            scaled = gradient[at, lane] * scaling[at, lane]
            size[lane] += scaled * gradient[at, lane]
            overlap[lane] += scaled * previous[at, lane]
    return size, overlap


@kernel
def _turn(
    direction: np.ndarray,
    memory: np.ndarray,
    scaling: np.ndarray,
    gradient: np.ndarray,
    previous: np.ndarray,
    precision: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The next direction, with the objective's slope and the penalty's curvature along it."""
    slope, bend = np.zeros(len(memory)), np.zeros(len(memory))
    for at in range(len(direction)):
        for lane in range(len(memory)):
            direction[at, lane] = memory[lane] * direction[at, lane] - scaling[at, lane] * gradient[at, lane]
        for lane in range(len(memory)):
            previous[at, lane] = gradient[at, lane]
        for lane in range(len(memory)):
            slope[lane] += gradient[at, lane] * direction[at, lane]
            bend[lane] += direction[at, lane] * direction[at, lane] * precision[at, lane]
    return slope, bend


@kernel
def _try_direction(
    starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    direction: np.ndarray,
    curvature: np.ndarray,
    moves: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """How each logit moves along a direction, the loss's curvature along it, and the largest move."""
    bend, farthest = np.zeros(moves.shape[1]), np.zeros(moves.shape[1], np.float32)
    for row in range(len(moves)):
        moves[row] = 0
        gather(moves, row, direction, features, values, starts[row], starts[row + 1], True)
        for lane in range(moves.shape[1]):
            move = abs(moves[row, lane]) if curvature[row, lane] > 0 else np.float32(0)
            bend[lane] += curvature[row, lane] * move * move
            farthest[lane] = move if move > farthest[lane] else farthest[lane]
    return bend, farthest
