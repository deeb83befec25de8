"""The `lists` section of `benchmarks.quality`: campaigns' seeds uploaded one list at a time, without dates."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import lookalike
from benchmarks.judging import Result, judge, our_scores
from benchmarks.tables import table

_LISTS = 40


def _results(bench: Any) -> dict[str, Result]:
    data, path = bench.data, bench.work / "list.parquet"
    columns = np.linspace(0, len(bench.campaigns) - 1, _LISTS).astype(int)
    config = bench.cutoff().config.replace(conversions=None, seeds={"path": str(path)})
    scores: dict[str, list[np.ndarray]] = {"activity": [], "the blend with fixed weights": [], "auto": []}
    for column in columns:
        pd.DataFrame({"user_id": data.users[data.seeds[:, column]]}).to_parquet(path)
        job = lookalike.open_job(config, bench.task.as_of)
        for scorer in ("activity", "auto"):
            scores[scorer].append(our_scores(job, scorer, data, ["list"]))
        with patch("lookalike.pipeline.models.is_lone_list", return_value=False):
            scores["the blend with fixed weights"].append(our_scores(job, "auto", data, ["list"]))
    chosen: Any = SimpleNamespace(
        users=data.users, converters=data.converters[:, columns], truth=data.truth[:, columns]
    )
    return {label: judge(np.hstack(own), chosen) for label, own in scores.items()}


def lists(benches: Sequence[Any]) -> None:
    results = [_results(bench) for bench in benches]
    rows = [[label, *(own[label] for own in results)] for label in results[0]]
    rows.append(
        [
            "auto over the blend at 5%",
            *(own["auto"].over(own["the blend with fixed weights"]) for own in results),
        ]
    )
    table("Lift over random for lone lists", ["Scorer", *(bench.task.name for bench in benches)], rows)
