"""Settings of the machinery: gates, Spark, MLflow, exports and upkeep."""

from datetime import date

from pydantic import Field

from lookalike.config.base import Days, Section
from lookalike.config.sizes import Share


class Quality(Section):
    max_bad_rows: Share = Field(default=0.01, ge=0, le=1)
    max_missing_days: int = Field(default=0, ge=0)
    closed_days: tuple[date, ...] = ()
    min_volume: Share = Field(default=0.5, ge=0, le=1)
    min_day_volume: Share = Field(default=0.2, ge=0, le=1)
    min_seed_match: Share = Field(default=0.2, ge=0, le=1)
    max_missed_suppressions: int = Field(default=0, ge=0)
    max_same_signature: Share = Field(default=0.9, ge=0, le=1)


class Spark(Section):
    master: str | None = None
    conf: dict[str, str | bool] = {}


class Tracking(Section):
    enabled: bool = True
    uri: str | None = None
    experiment: str = "lookalike"


class Export(Section):
    country: str | None = Field(default=None, pattern="^[A-Za-z]{2}$")


class Retention(Section):
    audiences: Days = 90
    work: Days = 7
