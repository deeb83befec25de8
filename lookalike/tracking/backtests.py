"""A backtest's outcome in MLflow: a run for each scorer and settings, with its mean over the cut-offs."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Any

from lookalike.aside import aside
from lookalike.config import Config
from lookalike.data.store import Manifest, fingerprint
from lookalike.tracking import trend, views
from lookalike.tracking.client import experiment
from lookalike.tracking.runs import RECORD, finished_runs, has_shares, holdout_metrics, setting_params


@aside
def log_backtest(config: Config, as_of: str, evaluations: Mapping[str, Sequence[Manifest]]) -> Manifest:
    """`evaluations` has each cut-off's result by the label of the settings. `run_id` is the winner's."""
    record = fingerprint(as_of, {label: [each["id"] for each in own] for label, own in evaluations.items()})
    entries = {
        " ".join(filter(None, (scorer, label))): (scorer, own)
        for label, own in evaluations.items()
        for scorer in own[0]["scorers"]
    }
    with experiment(config) as (client, experiment_id):
        runs = {run.info.run_name: run.info.run_id for run in finished_runs(client, experiment_id, record)}
        for name, (scorer, own) in entries.items():
            if name not in runs:
                tags = {RECORD: record, "scorer": scorer, "as_of": as_of, "kind": "backtest mean"}
                tags |= {"mlflow.runColor": views.COLOURS[scorer]} if len(evaluations) == 1 else {}
                runs[name] = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
                _fill(client, runs[name], scorer, own)
        first = next(iter(evaluations.values()))
        title = f"Backtest to {as_of}: mean of {len(first)} cut-offs"
        views.save(
            client, experiment_id, record, title, f"tags.`{RECORD}` = '{record}'", has_shares(first[0])
        )
    winner = max(entries, key=lambda name: _means(*entries[name]).get(("lift", 0), 0))
    return {"experiment_id": experiment_id, "runs": runs, "run_id": runs[winner], "view": record}


def _means(scorer: str, evaluations: Sequence[Manifest]) -> dict[tuple[str, int], float]:
    """By metric and step. The mean of intervals is no interval, so those stay in each cut-off's own run."""
    values = defaultdict(list)
    for evaluation in evaluations:
        for key, value, step in holdout_metrics(evaluation, scorer):
            if value is not None and not key.endswith(("_low", "_high")):
                values[key, step].append(value)
    return {key: mean(each) for key, each in values.items()}


def _fill(client: Any, run_id: str, scorer: str, evaluations: Sequence[Manifest]) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    metrics = [Metric(key, value, now, step) for (key, step), value in _means(scorer, evaluations).items()]
    lifts = {
        trend.day_of(evaluation["cutoff"]): value
        for evaluation in evaluations
        for key, value, _ in holdout_metrics(evaluation, scorer)
        if key == "lift" and value is not None
    }
    params = setting_params(evaluations[0]["settings"]) | {"scorer": scorer, "cutoffs": len(evaluations)}
    texts = [Param(key, str(value)[:6000]) for key, value in params.items()]
    client.log_batch(run_id, metrics + trend.points(lifts), texts)
    client.set_terminated(run_id)
