"""An audience on demand, from features that are already stored."""

from collections.abc import Sequence
from datetime import date
from os import PathLike
from typing import Any

from lookalike.api.arguments import DateLike, maybe_date
from lookalike.api.frames import configured, is_frame
from lookalike.api.results import Audience
from lookalike.config import Config, ConfigSource, load_config
from lookalike.data.store import fresh_name
from lookalike.errors import ConfigError, StoreError
from lookalike.pipeline import published
from lookalike.pipeline.job import Job
from lookalike.pipeline.seeds import seeds as seeds_of
from lookalike.pipeline.workspace import Workspace
from lookalike.progress import Progress


def expand(
    config: ConfigSource,
    as_of: DateLike | None = None,
    campaigns: Sequence[str] | None = None,
    seeds: Any = None,
    size: str | int | None = None,
    scorer: str | None = None,
    progress: Progress | None = None,
) -> Audience:
    """Expand some campaigns, or a seed list (a file, a frame or a list of ids), for a published date.

    The scheduled audience stays as it is. The result's `reference` names this one for `export`.
    """
    base = load_config(config)
    given = {} if seeds is None else {"seeds": _seed_table(seeds)}
    if seeds is not None:
        base = base.replace(
            conversions=None, seeds={"path": "."}, campaigns=None, **{"audience.campaigns": {}}
        )
    with configured(base, given, scorer=scorer, size=size) as (settings, _):
        job = stored_job(
            settings, maybe_date(as_of), tuple(map(str, campaigns)) if campaigns else None, progress
        )
        if size is not None:
            job.campaigns.resize(settings.audience.size)
        if unknown := sorted(
            set(job.only or ()) - set(job.space.recovering(lambda: seeds_of(job))["campaigns"])
        ):
            raise ConfigError(f"There is no campaign {unknown[0]!r} on {job.as_of}. Check its spelling.")
        manifest = job.gated_alone()
    reference = f"adhoc/{job.as_of}-{fresh_name()[:12]}"
    job.store.commit(f"{reference}.json", manifest)
    if job.space.erased_meanwhile():
        manifest = published.by_reference(job.store, reference)
    return Audience(job.store, manifest, reference)


def _seed_table(seeds: Any) -> Any:
    if isinstance(seeds, str | PathLike):
        return {"path": str(seeds)}
    if is_frame(seeds):
        return seeds
    import pyarrow as pa

    return pa.table({"user_id": pa.array([str(user) for user in seeds], pa.string())})


def stored_job(
    config: Config, as_of: date | None, only: tuple[str, ...] | None, progress: Progress | None = None
) -> Job:
    """A job on a published date's features, which does not look at the events again."""
    space = Workspace(config, progress, create=False)
    audience = published.published(space.store, as_of)
    built = space.find(audience["stored_features"])
    if built is None:
        raise StoreError(f"The features of {audience['as_of']} are no longer stored. Run that date again.")
    if not set(config.audience.never_use) <= set(audience["settings"]["audience"]["never_use"]):
        raise StoreError(
            f"The features of {audience['as_of']} predate `audience.never_use`. Run that date again."
        )
    return Job(
        space,
        date.fromisoformat(audience["as_of"]),
        only=only,
        stored_features=built,
        fitted=audience["scorer"],
    )
