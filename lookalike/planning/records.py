"""Logs a plan to MLflow, once however often it is asked for."""

import time

from lookalike.aside import aside
from lookalike.config import Config
from lookalike.data.store import Manifest, fingerprint
from lookalike.tracking.client import experiment


@aside
def log_plan(config: Config, manifest: Manifest) -> Manifest:
    """`experiment_id` and `run_id`; empty if tracking is off."""
    if not config.tracking.enabled:
        return {}
    summary = manifest["plan"]
    record = fingerprint(manifest["audience"], manifest["settings"], summary)
    with experiment(config) as (client, experiment_id):
        from mlflow.entities import Metric, Param

        for run in client.search_runs([experiment_id], f"tags.`lookalike.record` = '{record}'"):
            if run.info.status == "FINISHED":
                return {"experiment_id": experiment_id, "run_id": run.info.run_id}
            client.delete_run(run.info.run_id)
        tags = {"lookalike.record": record, "kind": "plan", "as_of": summary["as_of"]}
        run_id = client.create_run(experiment_id, tags=tags, run_name=f"plan {summary['as_of']}").info.run_id
        now, params = int(time.time() * 1000), _flat("plan", manifest["settings"]["plan"])
        client.log_batch(
            run_id,
            [Metric(f"plan/{key}", value, now, step) for key, value, step in _metrics(summary)],
            [Param(key, str(value)[:6000]) for key, value in (params | {"as_of": summary["as_of"]}).items()],
        )
        client.log_dict(run_id, summary, "plan.json")
        client.set_terminated(run_id)
    return {"experiment_id": experiment_id, "run_id": run_id}


def _flat(prefix: str, settings: Manifest) -> Manifest:
    flat: Manifest = {}
    for key, value in settings.items():
        flat |= _flat(f"{prefix}.{key}", value) if key in ("rates", "explore") else {f"{prefix}.{key}": value}
    return flat


def _metrics(summary: Manifest) -> list[tuple[str, float, int]]:
    """A curve's step is the decile, the point of the Pareto curve, or the number of earlier views."""
    metrics = [(key, summary[key], 0) for key in ("rows", "users", "conversions", "revenue", "remnant")]
    metrics.append(("shortfall", sum(campaign["shortfall"] for campaign in summary["campaigns"]), 0))
    if calibration := summary["calibration"]:
        for key in ("predicted", "seen"):
            metrics.append((f"holdout_{key}", calibration[key], 0))
            metrics += [(f"{key}_by_decile", row[key], row["decile"]) for row in calibration["deciles"]]
    for step, point in enumerate(summary["pareto"]["points"] if summary["pareto"] else []):
        metrics += [(f"pareto_{key}", value, step) for key, value in point.items()]
    metrics += [("fatigue", discount, views) for views, discount in enumerate(summary["fatigue"] or [])]
    return [metric for metric in metrics if metric[1] is not None]
