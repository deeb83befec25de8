"""What a run in MLflow holds, and how it is logged once however often it is asked for."""

import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lookalike.aside import aside
from lookalike.config import Config
from lookalike.config.sizes import Amount
from lookalike.data.store import Manifest, fingerprint
from lookalike.tracking import trend, views
from lookalike.tracking.client import experiment
from lookalike.tracking.views import COLOURS

RECORD = "lookalike.record"
_FIGURES = ("cr", "lift", "lift_over_activity", "recall", "revenue")
_CAMPAIGN_COLUMNS = (
    "campaign_id",
    "status",
    "reason",
    "seeds",
    "match_rate",
    "eligible",
    "asked",
    "members",
    "shortfall",
    "dropped",
)


@dataclass(frozen=True)
class Record:
    """One date's results. A daily run has an audience, an evaluation of an earlier cut-off, or both."""

    kind: str
    as_of: str
    settings: Manifest
    inputs: Manifest
    evaluation: Manifest | None
    table: pa.Table | None
    audience: Manifest | None = None
    report: bytes | None = None
    label: str = ""

    @property
    def scorer(self) -> str:
        return self.settings["audience"]["scorer"]

    @property
    def id(self) -> str:
        files = [file["checksum"] for file in self.audience["files"]] if self.audience else None
        return fingerprint(
            self.kind,
            self.as_of,
            self.label,
            self.settings,
            self.inputs,
            files,
            self.evaluation and self.evaluation["id"],
        )


@aside
def log_record(config: Config, record: Record) -> Manifest:
    """`experiment_id`, `runs` by scorer, the `run_id` of the configured scorer, which holds the plots, and
    the `view` that compares them."""
    with experiment(config) as (client, experiment_id):
        found = finished_runs(client, experiment_id, record.id)
        runs = {run.data.tags["scorer"]: run.info.run_id for run in found}
        for scorer in record.evaluation["scorers"] if record.evaluation else [record.scorer]:
            if scorer not in runs:
                runs[scorer] = _log_run(client, experiment_id, record, scorer)
        view = _compare(client, experiment_id, record, runs)
    return {"experiment_id": experiment_id, "runs": runs, "run_id": runs[record.scorer], "view": view}


def finished_runs(client: Any, experiment_id: str, record: str) -> list[Any]:
    """A record's runs so far. Those that an interruption left half logged are deleted."""
    found = client.search_runs([experiment_id], f"tags.`{RECORD}` = '{record}'")
    for run in found:
        if run.info.status != "FINISHED":
            client.delete_run(run.info.run_id)
    return [run for run in found if run.info.status == "FINISHED"]


def _compare(client: Any, experiment_id: str, record: Record, runs: dict[str, str]) -> str | None:
    """A backtest's cut-offs get no view each: `log_backtest` compares them all."""
    if record.evaluation is None or record.kind == "backtest":
        return None
    trend.complete(client, experiment_id, trend.series_of(record.kind, record.settings), runs)
    search, shares = f"tags.`{RECORD}` = '{record.id}'", has_shares(record.evaluation)
    judged = f"{record.evaluation['judged_by']} from {record.evaluation['cutoff']}"
    name = f"{record.as_of}, size {record.settings['audience']['size']}: {judged}"
    views.save(client, experiment_id, record.id, name, search, shares)
    if _newest_daily(client, experiment_id) == record.id:
        views.save(client, experiment_id, views.LATEST, f"Newest. {name}", search, shares)
    return record.id


def _newest_daily(client: Any, experiment_id: str) -> str | None:
    order = ["tags.as_of DESC", "attributes.start_time DESC"]
    found = client.search_runs(
        [experiment_id], "tags.kind = 'daily' and metrics.lift >= 0", max_results=1, order_by=order
    )
    return found[0].data.tags.get(RECORD) if found else None


def has_shares(evaluation: Manifest) -> bool:
    return any(Amount.parse(size).percent for size in evaluation["sizes"])


def _log_run(client: Any, experiment_id: str, record: Record, scorer: str) -> str:
    from mlflow.entities import Metric, Param

    published = record.audience is not None and scorer == record.scorer
    tags = {
        RECORD: record.id,
        trend.SERIES: trend.series_of(record.kind, record.settings),
        "mlflow.runColor": COLOURS[scorer],
        "scorer": scorer,
        "as_of": record.as_of,
        "kind": record.kind,
        "published": str(published).lower(),
    }
    name = " ".join(filter(None, (scorer, record.as_of, record.label)))
    run_id, now = (
        client.create_run(experiment_id, tags=tags, run_name=name).info.run_id,
        int(time.time() * 1000),
    )
    metrics = holdout_metrics(record.evaluation or {}, scorer) + (
        _audience_metrics(record.audience or {}) if published else []
    )
    params = [Param(key, str(value)[:6000]) for key, value in _params(record, scorer).items()]
    client.log_batch(
        run_id, [Metric(key, value, now, step) for key, value, step in metrics if value is not None], params
    )
    with tempfile.TemporaryDirectory() as folder:
        _write_artifacts(Path(folder), record, scorer)
        client.log_artifacts(run_id, folder)
    client.set_terminated(run_id)
    return run_id


def setting_params(settings: Manifest) -> dict[str, Any]:
    return {
        f"{section}.{key}": value for section, values in settings.items() for key, value in values.items()
    }


def _params(record: Record, scorer: str) -> dict[str, Any]:
    params = setting_params(record.settings)
    params |= {f"input.{name}": digest for name, digest in record.inputs.items()}
    if record.evaluation:
        params |= {"holdout_from": record.evaluation["cutoff"], "judged_by": record.evaluation["judged_by"]}
    return {"scorer": scorer, "as_of": record.as_of, **params}


def holdout_metrics(evaluation: Manifest, scorer: str) -> list[tuple[str, float | None, int]]:
    """A curve's step is the size: a count of users, or hundredths of a percent."""
    metrics = []
    for row in (row for row in evaluation.get("summary", []) if row["scorer"] == scorer):
        if row["size"] == "own":
            keys = [figure + end for figure in _FIGURES for end in ("", "_low", "_high")]
            metrics += [(key, row[key], 0) for key in (*keys, "tied", "campaigns")]
            continue
        size = Amount.parse(row["size"])
        curve, step = ("by_size", int(size.value * 100)) if size.percent else ("by_count", int(size.value))
        metrics += [(f"{figure}_{curve}", row[figure], step) for figure in (*_FIGURES, "tied")]
        metrics += [("size_percent", float(size.value), step)] if size.percent else []
        metrics.append((f"lift_at_{row['size'].replace('%', 'pct')}", row["lift"], 0))
    return metrics


def _audience_metrics(audience: Manifest) -> list[tuple[str, float | None, int]]:
    skipped = sum(campaign["status"] != "published" for campaign in audience["campaigns"])
    counts = {key: audience[key] for key in ("pool", "features", "rows")}
    counts |= {"members": sum(file["rows"] for file in audience["files"]), "campaigns_skipped": skipped}
    counts |= {
        "campaigns_published": len(audience["campaigns"]) - skipped,
        "checks_passed": len(audience["gates"]),
    }
    timings = [(f"seconds/{stage}", seconds, 0) for stage, seconds in audience["seconds"].items()]
    return [(f"audience/{key}", count, 0) for key, count in counts.items()] + timings


def _write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    """MLflow's table format. Unlike CSV, no spreadsheet takes a campaign's name in it for a formula."""
    path.write_text(
        json.dumps({"columns": list(rows[0]) if rows else [], "data": [list(row.values()) for row in rows]})
    )


def _write_artifacts(folder: Path, record: Record, scorer: str) -> None:
    if record.table is not None:
        own = record.table.filter((pc.field("scorer") == scorer) & (pc.field("size") == "own"))
        _write_table(folder / "holdout_by_campaign.json", own.drop_columns(["scorer", "size"]).to_pylist())
    if scorer != record.scorer:
        return
    if record.evaluation:
        from lookalike.tracking import plots

        _write_table(folder / "holdout.json", record.evaluation["summary"])
        plots.rate_against_size(record.evaluation).savefig(folder / "cr_against_size.png")
        plots.revenue_against_size(record.evaluation).savefig(folder / "revenue_against_size.png")
    if record.audience:
        campaigns = record.audience["campaigns"]
        _write_table(
            folder / "campaigns.json", [{key: c[key] for key in _CAMPAIGN_COLUMNS} for c in campaigns]
        )
        _write_table(folder / "gates.json", record.audience["gates"])
        for kind in ("top_features", "dropped_features"):
            _write_table(
                folder / f"{kind}.json",
                [{"campaign_id": c["campaign_id"], **f} for c in campaigns for f in c[kind]],
            )
    if record.report:
        (folder / "report.html").write_bytes(record.report)
