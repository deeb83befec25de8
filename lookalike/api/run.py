"""The whole job for one date."""

from typing import Any

from lookalike.api.arguments import DateLike, date_or_today
from lookalike.api.effect import effect_for
from lookalike.api.frames import configured
from lookalike.api.jobs import open_job
from lookalike.api.libraries import loading
from lookalike.api.report import store_report
from lookalike.api.results import Audience, Effect, Evaluation, Run
from lookalike.api.upkeep import clean
from lookalike.config import ConfigSource
from lookalike.errors import InputError
from lookalike.pipeline.evaluation import why_not_judged
from lookalike.pipeline.job import Job
from lookalike.progress import Progress
from lookalike.tracking import client


def run(
    config: ConfigSource | None = None,
    as_of: DateLike | None = None,
    *,
    scorer: str | None = None,
    size: str | int | None = None,
    engine: str | None = None,
    holdout: bool = True,
    progress: Progress | None = None,
    **given: Any,
) -> Run:
    """Build, gate and publish every campaign's audience; judge the cut-off a holdout window ago; report.

    `config` is a YAML file, a dict or nothing. Other keywords give a table as a pandas, Arrow or Spark
    frame (`events=frame`), the events' `features`, or any section of the config (`windows={...}`).
    """
    date = date_or_today(as_of)
    with configured(config, given, scorer=scorer, size=size, engine=engine) as (settings, temporary):
        job = open_job(settings, date, progress)
        with loading(settings):
            job.build_all()
            audience = Audience(job.store, job.publish(), keeping=temporary)
        forgotten = len(job.space.forgotten)
        judged = job.evaluate() if holdout else None
        reason = why_not_judged(job.judged) if holdout and not judged else None
        effect, unmeasured = _effect(job) if holdout else (None, None)
        if len(job.space.forgotten) != forgotten:  # the erasure has replaced the audience's files
            audience = Audience(job.store, job.publish(), keeping=temporary)
        page = store_report(job.space, audience.manifest, reason)
        if not temporary:
            clean(settings)
        with job.space.progress.stage("tracking"):
            logged = job.track(audience.manifest)
    uri = client.without_secrets(client.tracking_uri(settings)) if logged else None
    evaluation = Evaluation(job.store, judged, temporary, effect) if judged else None
    return Run(audience, evaluation, reason, logged, uri, effect, unmeasured, page)


def _effect(job: Job) -> tuple[Effect | None, str | None]:
    """The audience is published by now, so a missing or broken impression log is told, and stops nothing."""
    try:
        return effect_for(job), None
    except InputError as error:
        return None, str(error)
