"""The work of each task: JSON in, a call to the Python API, and references or a few counts out."""

import logging
from typing import TYPE_CHECKING, Any

import lookalike
from lookalike.errors import GateError, InputError
from lookalike.orchestration import environment
from lookalike.orchestration.run import Run, config_of

if TYPE_CHECKING:
    from lookalike.pipeline.job import Job

MOST_BATCHES = 16
log = logging.getLogger(__name__)
Summary = dict[str, Any]


class NothingToDo(Exception):
    """The task does not apply to this run, and shows as skipped."""


def _job(run: Run) -> "Job":
    return lookalike.open_job(config_of(run), run["as_of"])


def inputs_ready(run: Run) -> bool:
    return _job(run).inputs_ready()


def build(run: Run, stage: str) -> str:
    return _job(run).build(stage)


def gate(run: Run, stage: str) -> list[Summary]:
    """Signatures are built for `lookalike_expand` too, but stop only a scorer that uses them."""
    job = _job(run)
    try:
        return job.gate(stage)
    except GateError:
        if stage in job.stages:
            raise
        raise NothingToDo(f"The {stage} failed a check, but {job.scorer} does not use them.") from None


def checks(run: Run, stage: str) -> list[Summary]:
    return [each for each in lookalike.gate_results(config_of(run), run["as_of"]) if each["stage"] == stage]


def batches(run: Run) -> list[list[int]]:
    return _job(run).batches(MOST_BATCHES)


def expand_batch(run: Run, batch: list[int]) -> str:
    return _job(run).expand_batch(batch)


def publish(run: Run) -> Summary:
    """`current` is false for a date that is older than the newest audience."""
    job = _job(run)
    audience = lookalike.Audience(job.store, job.publish())
    current = lookalike.audience(job.config).as_of == audience.as_of
    return audience.summary | {"current": current, "version": version_of(audience)}


def version_of(audience: "lookalike.Audience") -> str:
    """Changes when a date is published again with other members."""
    from lookalike.data.store import fingerprint

    return fingerprint([file["checksum"] for file in audience.manifest["files"]])


def evaluate(run: Run) -> Summary:
    from lookalike.api.effect import effect_for

    job = _job(run)
    result = job.evaluate()
    try:
        effect_for(job)
    except InputError as error:  # as in `lookalike run`, a broken impression log must not cost the report
        log.warning("The campaigns' effect was not measured: %s", error)
    if result is None:
        raise NothingToDo("There is not enough history to judge the scorers yet.")
    return {"cutoff": result["cutoff"], "lift": lookalike.Evaluation(job.store, result).lift}


def plan(run: Run) -> str:
    config = config_of(run)
    if config.plan is None:
        raise NothingToDo("The config has no `plan` section.")
    lookalike.plan(config, run["as_of"])
    return run["as_of"]


def report(run: Run) -> str:
    lookalike.report(config_of(run), run["as_of"])
    return run["as_of"]


def track(run: Run) -> Summary:
    if not config_of(run).tracking.enabled:
        raise NothingToDo("`tracking.enabled` is false.")
    return _linked(run, lookalike.track(config_of(run), run["as_of"]))


def clean(run: Run) -> None:
    lookalike.clean(config_of(run))


def expand(run: Run) -> Summary:
    audience = lookalike.expand(config_of(run), run["as_of"], **run["request"])
    return audience.summary | {"reference": audience.reference}


def backtest(run: Run) -> Summary:
    result = lookalike.backtest(config_of(run), run["as_of"], **run["request"])
    for row in result.ranking:
        log.info("Mean lift %.2f: %s %s", row["lift"], row["scorer"], row["settings"])
    return {"ranking": result.ranking} | _linked(run, result.tracking)


def _linked(run: Run, logged: Summary) -> Summary:
    from lookalike.tracking import client, views

    address = environment.mlflow_address(client.tracking_uri(config_of(run)))
    links = views.links(client.without_secrets(address), logged) if address and logged else {}
    return {"experiment_id": logged.get("experiment_id"), "run_id": logged.get("run_id"), "links": links}
