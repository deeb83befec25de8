"""Consensus ADMM (Boyd et al. 2011), for training rows that span partitions.

Each round, every partition fits its own rows near the consensus, and the consensus becomes their
penalised mean. The two refinements are the talk's: start from the mean of the partitions' own fits,
and let the step decay.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from lookalike.scorers import solver
from lookalike.scorers.base import Arrays
from lookalike.scorers.solver import BLOCKED, Examples, Gaussian

ROUNDS = 10
_FIRST_STEP, _DECAY, _LAST_STEP = 1.0, 0.8, 0.3
_RELAXATION = 1.6
_LOCAL_STEPS = 8


class Problem(Protocol):
    """One block's regression. Its state is kept outside, so that only references pass between tasks."""

    @property
    def partitions(self) -> int: ...
    def examples(self, partition: int) -> Examples: ...
    def prior(self) -> Gaussian: ...
    def put(self, arrays: Arrays) -> Any: ...
    def get(self, reference: Any) -> Arrays: ...
    def drop(self, reference: Any) -> None: ...


Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Schedule:
    mean_start: bool = True
    adaptive: bool = True

    def step(self, number: int) -> float:
        return max(_FIRST_STEP * _DECAY**number, _LAST_STEP) if self.adaptive else _FIRST_STEP


def rounds(problems: Sequence[Problem], spread: Map, schedule: Schedule) -> Iterator[list[Any]]:
    """Endless. After the start and each round: for each problem, a reference to its `mean` and `precision`."""
    tasks = [(problem, partition) for problem in problems for partition in range(problem.partitions)]
    owners = [number for number, problem in enumerate(problems) for _ in range(problem.partitions)]

    def by_problem(states: list[Any]) -> list[tuple[Problem, list[Any]]]:
        return [
            (p, [s for s, owner in zip(states, owners, strict=True) if owner == n])
            for n, p in enumerate(problems)
        ]

    states = spread(partial(_start, schedule.mean_start), tasks)
    agreed = spread(_first_consensus, by_problem(states))
    for number in range(10**6):
        yield agreed
        last, step = schedule.step(number - 1) if number else 0.0, schedule.step(number)
        work = [
            (*task, state, agreed[owner]) for task, state, owner in zip(tasks, states, owners, strict=True)
        ]
        states, before = spread(partial(_local, last, step), work), agreed
        agreed = spread(
            partial(_consensus, step),
            [(*pair, old) for pair, old in zip(by_problem(states), before, strict=True)],
        )
        for problem, _, state, _ in work:
            problem.drop(state)
        for problem, old in zip(problems, before, strict=True):
            problem.drop(old)


def _coupling(prior: Gaussian, agreed: Arrays, partitions: int, step: float) -> np.ndarray:
    """ρ for each coefficient: the geometric mean of the least and the most curvature it meets in a partition."""
    coupling = np.sqrt(prior.precision) * np.sqrt(agreed["precision"]) * np.float32(step / partitions)
    return np.where(prior.precision >= BLOCKED, np.float32(2 * BLOCKED), coupling)


def _start(mean_start: bool, task: tuple[Problem, int]) -> Any:
    problem, partition = task
    examples, prior = problem.examples(partition), problem.prior()
    own = solver.fit(examples, prior, _LOCAL_STEPS) if mean_start else prior.mean
    curvature = solver.posterior(examples, Gaussian.around_zero(len(own), own.shape[1], 0), own).precision
    # A fit of 1/n of the rows under the whole penalty moves about 1/n as far on a rare feature.
    return problem.put({"own": own, "curvature": curvature})


def _first_consensus(task: tuple[Problem, list[Any]]) -> Any:
    """The mean of the partitions' fits, each weighted by how sure it is."""
    problem, states = task
    prior = problem.prior()
    pull, precision = np.zeros_like(prior.mean), prior.precision.copy()
    for state in map(problem.get, states):
        pull += (state["own"] - prior.mean) * (state["curvature"] + prior.precision)
        precision += state["curvature"]
    return problem.put({"mean": prior.mean + pull / precision, "precision": precision})


def _local(last_step: float, step: float, task: tuple[Problem, int, Any, Any]) -> Any:
    problem, partition, state, agreed = task[0], task[1], task[0].get(task[2]), task[0].get(task[3])
    prior, examples = problem.prior(), problem.examples(partition)
    free = prior.precision < BLOCKED
    if "dual" in state:
        dual = state["dual"] + free * _coupling(prior, agreed, problem.partitions, last_step) * (
            state["relaxed"] - agreed["mean"]
        )
    else:  # what the partition's rows pull by at the consensus, to first order
        dual = free * (
            prior.precision * (state["own"] - prior.mean)
            + state["curvature"] * (state["own"] - agreed["mean"])
        )
    coupling = _coupling(prior, agreed, problem.partitions, step)
    start = state["own"] if "dual" in state else agreed["mean"]
    own = solver.fit(examples, Gaussian(agreed["mean"] - dual / coupling, coupling), _LOCAL_STEPS, start)
    return problem.put(
        {
            "own": own,
            "dual": dual,
            "relaxed": agreed["mean"] + np.float32(_RELAXATION) * (own - agreed["mean"]),
        }
    )


def _consensus(step: float, task: tuple[Problem, list[Any], Any]) -> Any:
    problem, states, agreed = task[0], task[1], task[0].get(task[2])
    prior = problem.prior()
    coupling, pull = _coupling(prior, agreed, problem.partitions, step), np.zeros_like(prior.mean)
    for state in map(problem.get, states):
        pull += coupling * (state["relaxed"] - prior.mean) + state["dual"]
    return problem.put(
        {
            "mean": prior.mean + pull / (prior.precision + len(states) * coupling),
            "precision": agreed["precision"],
        }
    )
