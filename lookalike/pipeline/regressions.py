"""Fits each block's logistic regression from panels: in one task, or by ADMM where the rows span partitions."""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lookalike.data.bundles import Arrays, Bundle, Folder, read_arrays, scratch
from lookalike.data.hashing import locate
from lookalike.data.rows import Rows
from lookalike.data.store import Manifest
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.panels import PanelRef
from lookalike.pipeline.side_information import not_finite
from lookalike.scorers import admm, logistic, solver
from lookalike.scorers.logistic import DENSE
from lookalike.scorers.solver import Examples, Gaussian

STEPS = 6
_MEMORY = 0.97
"""The share of its evidence that a coefficient keeps from one day to the next."""


@dataclass(frozen=True)
class Regression:
    """One block's fit. With `cold_start` it is the forward part, and otherwise the look-alike part."""

    folder: Folder
    campaigns: int
    windows: list[list[PanelRef]]
    """For each past window, its partitions."""
    columns: Bundle
    by_value: bool
    cold_start: Bundle | None = None
    exclusive: Bundle | None = None
    """Features that would give the look-alike labels away."""
    yesterday: tuple[Bundle, Bundle] | None = None
    """Its coefficients and their columns, to start from."""
    penalty: float = 1.0

    @property
    def name(self) -> str:
        return "forward" if self.cold_start else "look_alike"

    @property
    def partitions(self) -> int:
        return max((len(window) for window in self.windows), default=1)

    def put(self, arrays: Arrays) -> Bundle:
        return self.folder.write_arrays(arrays)

    def get(self, reference: Bundle) -> Arrays:
        return read_arrays(self.folder.store, reference)

    def drop(self, reference: Bundle) -> None:
        self.folder.store.delete(reference["path"])

    def examples(self, partition: int) -> Examples:
        keys, parts = self.get(self.columns)["column_keys"], []
        for ref in (window[partition] for window in self.windows if partition < len(window)):
            given = ref.load(), locate(keys, self.get(ref.holders)["keys"]), ref.typical
            if self.cold_start:
                parts.append(
                    logistic.forward_examples(*given, self.get(self.cold_start)["cold_start"], self.by_value)
                )
            else:
                parts.append(logistic.look_alike_examples(*given, self.by_value))
        return logistic.stacked(parts)

    def prior(self) -> Gaussian:
        columns = self.get(self.columns)
        prior = Gaussian.around_zero(DENSE + len(columns["column_keys"]), self.campaigns, self.penalty)
        if self.exclusive:
            arrays = self.get(self.exclusive)
            exclusive = Rows(arrays["exclusive.starts"], columns["columns"][arrays["exclusive.items"]])
            held = exclusive.items >= 0
            prior.precision[DENSE + exclusive.items[held], exclusive.owners[held]] = 2 * solver.BLOCKED
        if self.yesterday:
            before, keys = self.get(self.yesterday[0]), self.get(self.yesterday[1])["column_keys"]
            old = locate(keys, columns["column_keys"])
            new, old = (
                np.append(np.arange(DENSE - 1), DENSE + rows)
                for rows in (np.flatnonzero(old >= 0), old[old >= 0])
            )
            prior.mean[new] = before["forward.mean"][old]
            prior.precision[new] += _MEMORY * (before["forward.precision"][old] - self.penalty)
        return prior


def chosen_penalty(cutoff: Cutoff, problems: list[Regression]) -> float:
    """From held-out rows of the middle block."""
    return cutoff.engine.call(partial(_best_penalty, problems[len(problems) // 2]))


def _best_penalty(problem: Regression) -> float:
    return logistic.best_penalty(problem.examples(0), problem.prior(), STEPS) if problem.windows else 1.0


def solve(cutoff: Cutoff, problems: list[Regression], variances: bool) -> Manifest:
    """`blocks`, with each one's `mean` and, if asked for, `precision`."""
    if problems[0].partitions == 1:
        done = cutoff.engine.map(partial(_fit, variances), problems)
    else:
        with scratch(cutoff.store) as passing:
            rounds = admm.rounds(
                [replace(p, folder=passing) for p in problems], cutoff.engine.map, admm.Schedule()
            )
            agreed = next(itertools.islice(rounds, admm.ROUNDS, None))
            done = cutoff.engine.map(
                partial(_keep_consensus, variances), list(zip(problems, agreed, strict=True))
            )
    return {
        "blocks": [bundle for bundle, _ in done],
        "not_finite": sum(count for _, count in done),
        "penalty": problems[0].penalty,
    }


def _fit(variances: bool, problem: Regression) -> tuple[Bundle, int]:
    fitted = problem.prior()
    if problem.windows:
        examples = problem.examples(0)
        mean = solver.fit(examples, fitted, STEPS)
        fitted = solver.posterior(examples, fitted, mean) if variances else Gaussian(mean, fitted.precision)
    return _keep(variances, problem, fitted._asdict())


def _keep_consensus(variances: bool, task: tuple[Regression, Bundle]) -> tuple[Bundle, int]:
    return _keep(variances, task[0], task[0].get(task[1]))


def _keep(variances: bool, problem: Regression, fitted: Arrays) -> tuple[Bundle, int]:
    arrays = {f"{problem.name}.{key}": array for key, array in fitted.items() if variances or key == "mean"}
    return problem.put(arrays), not_finite(arrays)
