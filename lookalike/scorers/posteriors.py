"""The E-step of the latent factor model: each user's, or each campaign's, factors with the other side held.

64 rows are refined at once, one in each lane, so that every product is a `gather`.
"""

from typing import NamedTuple

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows
from lookalike.scorers.lanes import LANES, gather, new_tile
from lookalike.scorers.solver import chance_of

_CHUNK = 64
"""Of the other side, so that its errors stay in the cache while every factor reads them."""


class Side(NamedTuple):
    """Users or campaigns, each with a bias (column 0) and then factors."""

    mean: np.ndarray
    variance: np.ndarray


def refine(
    own: np.ndarray,
    prior: np.ndarray,
    precision: np.ndarray,
    positives: Rows,
    others: Side,
    weights: np.ndarray,
    steps: int,
) -> Side:
    """Newton steps from `own` toward each row's posterior mode."""
    loadings = np.array(others.mean, np.float32, order="C")
    offsets, loadings[:, 0] = loadings[:, 0].copy(), 1
    doubt = (weights @ others.variance / max(weights.sum(), 1)).astype(np.float32)
    doubt[0] = 0
    mean, variance = np.array(own, np.float32, order="C"), np.empty(own.shape, np.float32)
    arrays = (np.ascontiguousarray(array, np.float32) for array in (prior, precision, weights))
    size, width = loadings.shape
    tiles = tuple(new_tile(rows, LANES) for rows in (*[size] * 4, *[width] * 5))
    _refine(mean, variance, *arrays, *positives, loadings, offsets, doubt, steps, tiles)
    return Side(mean, variance)


@kernel
def _refine(
    mean: np.ndarray,
    variance: np.ndarray,
    prior: np.ndarray,
    precision: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    positives: np.ndarray,
    loadings: np.ndarray,
    offsets: np.ndarray,
    doubt: np.ndarray,
    steps: int,
    tiles: tuple[np.ndarray, ...],
) -> None:
    """Each step follows the diagonal Newton direction, as far as the exact curvature along it allows."""
    f, (size, width) = np.float32, loadings.shape
    logits, errors, bends, moves, own, pull, gradient, curvature, direction = tiles
    by_other, by_factor = loadings.ravel(), loadings.T.copy().ravel()
    factors, others = np.arange(size * width) % width, np.arange(size * width) % max(size, 1)
    squared, step = by_factor * by_factor, np.empty(LANES, f)
    total, slope, bend, squares = (
        np.empty(LANES, f),
        np.empty(LANES, f),
        np.empty(LANES, f),
        np.empty(LANES, f),
    )
    for first in range(0, len(mean), LANES):
        count, step[:] = min(LANES, len(mean) - first), 0
        for lane in range(count):
            for k in range(width):
                own[k, lane], pull[k, lane] = mean[first + lane, k], precision[k] * prior[first + lane, k]
            for i in positives[starts[first + lane] : starts[first + lane + 1]]:
                for k in range(width):
                    pull[k, lane] += weights[i] * loadings[i, k]
        for i in range(size):
            logits[i] = offsets[i]
            gather(logits, i, own, factors, by_other, i * width, (i + 1) * width, False)
        for _ in range(steps):
            total[:] = slope[:] = bend[:] = squares[:] = gradient[:] = curvature[:] = 0
            for start in range(0, size, _CHUNK):
                stop = min(start + _CHUNK, size)
                _errors(start, stop, weights, step, moves, logits, errors, bends, total)
                for k in range(width):
                    gather(gradient, k, errors, others, by_factor, k * size + start, k * size + stop, False)
                for k in range(width):
                    gather(curvature, k, bends, others, squared, k * size + start, k * size + stop, False)
            for k in range(width):
                for lane in range(len(step)):
                    stiffness = precision[k] + total[lane] * doubt[k]
                    whole = gradient[k, lane] + pull[k, lane] - stiffness * own[k, lane]
                    curvature[k, lane] += stiffness
                    direction[k, lane] = value = whole / curvature[k, lane]
                    slope[lane] += whole * value
                    bend[lane] += stiffness * value * value
            for i in range(size):
                moves[i] = 0
                gather(moves, i, direction, factors, by_other, i * width, (i + 1) * width, False)
                for lane in range(len(step)):
                    squares[lane] += moves[i, lane] * moves[i, lane]
                    bend[lane] += bends[i, lane] * moves[i, lane] * moves[i, lane]
            for lane in range(len(step)):
                reach = f(1) / np.sqrt(squares[lane] / f(max(size, 1)) + f(1e-20))
                step[lane] = min(slope[lane] / (bend[lane] + f(1e-20)), reach)
            for k in range(width):
                for lane in range(len(step)):
                    own[k, lane] += step[lane] * direction[k, lane]
        for lane in range(count):
            for k in range(width):
                mean[first + lane, k], variance[first + lane, k] = own[k, lane], f(1) / curvature[k, lane]


@kernel
def _errors(
    start: int,
    stop: int,
    weights: np.ndarray,
    step: np.ndarray,
    moves: np.ndarray,
    logits: np.ndarray,
    errors: np.ndarray,
    bends: np.ndarray,
    total: np.ndarray,
) -> None:
    """Take the last step in some logits. Their errors are as if nobody had converted."""
    for i in range(np.uint64(start), np.uint64(stop)):
        weight = weights[i]
        for lane in range(len(step)):
            logits[i, lane] += step[lane] * moves[i, lane]
        for lane in range(len(step)):
            errors[i, lane] = chance_of(logits[i, lane])
        for lane in range(len(step)):
            chance = errors[i, lane]
            errors[i, lane], bends[i, lane] = -weight * chance, weight * chance * (np.float32(1) - chance)
        for lane in range(len(step)):
            total[lane] += bends[i, lane]
