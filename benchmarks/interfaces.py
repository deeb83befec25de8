"""The sections of `benchmarks.speed` that time every command and DAG, on a small log and on the usual one."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import lookalike
from benchmarks.generate import NEXT_DAY, Shape
from benchmarks.measure import Lines, best_of, fresh_log, process, run
from benchmarks.scheduler import up

_JUDGED = NEXT_DAY - timedelta(days=7)
Timings = Iterator[tuple[str, str]]


def start_up(work: Path, shape: Shape) -> Lines:
    (work / "wrong.yaml").write_text("evnts: {}")
    wrong = min(process("lookalike", "run", work / "wrong.yaml", fails=True) for _ in range(3)).seconds
    yield (
        "`lookalike --help`",
        f"{min(process('lookalike', '--help') for _ in range(3)).seconds:.2f} s",
        "",
        "",
    )
    yield "A wrong config", f"{wrong:.2f} s", "", ""


def _on_both(timings: Any, work: Path, shape: Shape) -> Lines:
    small = replace(shape, users=20_000, features=5000, campaigns=20, seed_share=0.01)
    few, many = (dict(timings(fresh_log(work, own), work)) for own in (small, shape))
    for label, seconds in many.items():
        yield f"{label}: 20,000 users, {shape.users:,}", f"{few[label]}, {seconds}", "", ""


def _command(*line: object) -> str:
    return f"{process('lookalike', *line).seconds:.1f} s"


def _members(config: Path) -> list[str]:
    return lookalike.audience(config).to_arrow("c00000")["user_id"].to_pylist()


def _after_a_run(config: Path, work: Path) -> Timings:
    ids = _members(config)
    lists = (ids[start : start + 2000] for start in range(10))
    for scorer in ("m2m", "auto"):
        seconds = best_of(3, lambda s=scorer: lookalike.expand(config, seeds=next(lists), scorer=s))  # type: ignore[misc]
        yield f"A new seed list through the API, {scorer}", f"{seconds:.2f} s"
    pq.write_table(pa.table({"user_id": ids[-2000:]}), work / "list.parquet")
    for name, *options in (
        ("expand", "--seeds", work / "list.parquet"),
        ("expand", "--campaign", "c00001", "--size", "2%"),
        ("explain", "--user", ids[0], "--campaign", "c00000"),
        ("export", "--to", work / "audience.csv"),
        ("report", "--to", work / "report.html"),
        ("evaluate", "--as-of", _JUDGED),
        ("backtest", "--as-of", NEXT_DAY, "--cutoffs", 2),
        ("track",),
        ("clean",),
        ("forget", ids[1]),
    ):
        label = f"{name} {options[0]}" if name == "expand" else name
        yield f"`{label}`", _command(name, config, *options)


def _with_ads(config: Path, work: Path) -> Timings:
    """Half of a past audience saw an ad, and every member has an email address."""
    ads = config.with_name("ads.yaml")
    ads.write_text(config.read_text().replace("{size: 1%}", "{size: 1%, control: 10%, scorer: m2m}"))
    members = lookalike.run(ads, _JUDGED, holdout=False).audience.to_arrow()
    shown = members.take(pa.arange(0, len(members), 2)).select(["user_id", "campaign_id"])
    noon = pa.repeat(datetime.fromisoformat(f"{_JUDGED} 12:00"), len(shown))
    pq.write_table(shown.append_column("ts", noon), work / "shown.parquet")
    ids = pc.unique(members["user_id"])
    emails = pc.binary_join_element_wise(ids, "example.com", "@")
    pq.write_table(pa.table({"user_id": ids, "email": emails}), work / "people.parquet")
    tables = f"impressions: {{path: {work}/shown.parquet}}\nidentities: {{path: {work}/people.parquet}}\n"
    ads.write_text(ads.read_text() + tables)
    yield "`effect`", _command("effect", ads, "--as-of", _JUDGED)
    meta = "--as-of", _JUDGED, "--campaign", "c00000", "--format", "meta", "--to", work / "meta.csv"
    yield "`export --format meta`, one campaign", _command("export", ads, *meta)


def _commands(config: Path, work: Path) -> Timings:
    (work / "init.yaml").unlink(missing_ok=True)
    tables = config.with_name("events"), config.with_name("conversions")
    yield "`init`", _command("init", *tables, "--to", work / "init.yaml")
    yield "`run`, empty store", f"{run(config, as_of=NEXT_DAY).seconds:.1f} s"
    yield from _after_a_run(config, work)
    yield from _with_ads(config, work)


def commands(work: Path, shape: Shape) -> Lines:
    return _on_both(_commands, work, shape)


def _finished(dag_run: Any) -> str:
    """From being queued to the end, and how much of that was inside tasks."""
    about = dag_run.airflow.api(dag_run.ends().path)
    whole = datetime.fromisoformat(about["end_date"]) - datetime.fromisoformat(about["queued_at"])
    inside = sum(task["duration"] or 0 for task in dag_run.tasks().values())
    return f"{whole.total_seconds():.0f} s ({inside:.0f} in tasks)"


def _dags(config: Path, work: Path) -> Timings:
    shutil.rmtree(config.with_name(".airflow"), ignore_errors=True)
    with up(config, NEXT_DAY) as airflow:
        yield "`lookalike_daily`, empty store", _finished(airflow.runs("daily", "scheduled")[0])
        yield "`lookalike_daily`, with nothing to do", _finished(airflow.trigger("daily"))
        (folder := config.with_name("seeds")).mkdir(exist_ok=True)
        pq.write_table(pa.table({"user_id": _members(config)[:2000]}), folder / "list.parquet")
        yield "`lookalike_expand`", _finished(airflow.trigger("expand", seed_file="list.parquet"))
        yield "`lookalike_backtest`", _finished(airflow.trigger("backtest", cutoffs=2))


def dags(work: Path, shape: Shape) -> Lines:
    return _on_both(_dags, work, shape)
