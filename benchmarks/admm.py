"""Consensus ADMM on 8 partitions against liblinear's objective, on 16 Ta-Feng campaigns.

python -m benchmarks.admm DATA WORK [--development]
"""

import argparse
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.quality import Bench
from benchmarks.tables import table
from benchmarks.tasks import DEVELOPMENT, TA_FENG
from lookalike.engines.local import LocalEngine
from lookalike.progress import Progress
from lookalike.scorers import admm, solver
from lookalike.scorers.base import Arrays
from lookalike.scorers.lanes import as_tile, new_tile
from lookalike.scorers.latent import rows_of

PARTITIONS, CAMPAIGNS, MOST_ROUNDS, CLOSE = 8, 16, 40, 1e-3


@dataclass
class InMemory:
    rows: sp.csr_matrix
    labels: np.ndarray
    partitions: int = PARTITIONS

    def examples(self, partition: int | None) -> solver.Examples:
        own = slice(partition, None, None if partition is None else self.partitions)
        rows = self.rows[own]
        return solver.Examples(
            rows_of(rows),
            rows.data.astype(np.float32),
            new_tile(*self.labels[own].shape),
            as_tile(2.0 * self.labels[own] - 1),
        )

    def prior(self) -> solver.Gaussian:
        return solver.Gaussian.around_zero(self.rows.shape[1], self.labels.shape[1], 1.0)

    def put(self, arrays: Arrays) -> Arrays:
        return arrays

    get = put

    def drop(self, reference: Any) -> None:
        pass

    def objective(self, coefficients: np.ndarray) -> np.ndarray:
        weights = coefficients[:, : self.labels.shape[1]].astype(np.float64)
        return (
            np.logaddexp(0, (1 - 2.0 * self.labels) * (self.rows @ weights)).sum(axis=0)
            + (weights**2).sum(axis=0) / 2
        )


def gaps(problem: InMemory, best: np.ndarray, schedule: admm.Schedule) -> list[float]:
    """After the start and each round, the worst campaign's excess over liblinear's objective."""
    found = []
    for (agreed,) in itertools.islice(
        admm.rounds([problem], LocalEngine(4 * 10**9, Progress()).map, schedule), MOST_ROUNDS + 1
    ):
        found.append(float((problem.objective(agreed["mean"]) / best - 1).max()))
        if found[-1] < CLOSE:
            break
    return found


def problem_of(bench: Bench) -> tuple[InMemory, np.ndarray]:
    data = bench.data
    rows = sp.hstack([normalize(data.features), np.ones((len(data.users), 1))]).tocsr().astype(np.float64)
    problem = InMemory(rows, data.seeds[:, np.linspace(0, data.seeds.shape[1] - 1, CAMPAIGNS).astype(int)])
    exact = LogisticRegression(solver="liblinear", fit_intercept=False, tol=1e-8)
    return problem, problem.objective(
        np.column_stack([exact.fit(rows, labels).coef_[0] for labels in problem.labels.T])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    given = problem_of(
        Bench(
            DEVELOPMENT[2] if arguments.development else TA_FENG,
            arguments.data.absolute(),
            arguments.work.absolute(),
        )
    )
    rows = []
    for mean_start, adaptive in itertools.product((False, True), repeat=2):
        found = gaps(*given, admm.Schedule(mean_start, adaptive))
        needed = len(found) - 1 if found[-1] < CLOSE else f"over {MOST_ROUNDS}"
        rows.append(
            [
                "yes" if mean_start else "no",
                "yes" if adaptive else "no",
                needed,
                f"{found[min(3, len(found) - 1)]:.2%}",
            ]
        )
    table(
        "Rounds until every campaign is within 0.1% of liblinear",
        ["Mean start", "Adaptive step", "Rounds", "Gap after 3"],
        rows,
    )
