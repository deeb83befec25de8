"""One as-of date within a workspace. A stage is a plain function of this."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal

from lookalike.config import Config
from lookalike.data.bundles import Folder
from lookalike.data.campaigns import CampaignTable
from lookalike.data.logs import Log, Slice, day_of
from lookalike.data.store import Manifest, Store
from lookalike.engines import Engine
from lookalike.pipeline.ingest import log_of
from lookalike.pipeline.spreading import kept_spread
from lookalike.pipeline.workspace import Workspace


@dataclass(frozen=True)
class Cutoff:
    space: Workspace
    as_of: date
    view: Literal["live", "past", "fold"] = "live"
    """`past` leaves out uploaded lists, which may postdate the cut-off; `fold` holds out some of their seeds."""
    only: tuple[str, ...] | None = None
    """The campaigns wanted, if not all."""
    stored_features: Manifest | None = field(default=None, repr=False)
    """Features to use as they are, without looking at the events."""
    fitted: str | None = None
    """The scorer of the date's scheduled audience, whose models `only` some campaigns should share."""

    @property
    def config(self) -> Config:
        return self.space.config

    @property
    def store(self) -> Store:
        return self.space.store

    @property
    def engine(self) -> Engine:
        return self.space.engine

    @property
    def campaigns(self) -> CampaignTable:
        return self.space.campaigns

    def log(self, name: str) -> Log:
        return log_of(self.space, name)

    def slices(self, log: Log, days: range, shards: int) -> list[Slice]:
        """Each shard's share of a log. However many the shards, each reads little more than its own."""
        return kept_spread(self.space, log, days, shards)

    def at(self, as_of: date) -> "Cutoff":
        """An earlier cut-off, as it could have been known then."""
        return Cutoff(self.space, as_of, "past", self.only)

    def folded(self) -> "Cutoff":
        return replace(
            Cutoff(self.space, self.as_of, "fold", self.only), stored_features=self.stored_features
        )

    def before(self, days: int) -> range:
        return range(day_of(self.as_of) - days, day_of(self.as_of))

    def after(self, days: int) -> range:
        return range(day_of(self.as_of), day_of(self.as_of) + days)

    def cached(self, stage: str, inputs: Any, make: Callable[[Folder], Manifest]) -> Manifest:
        return self.space.cached(stage, inputs, make, as_of=str(self.as_of))
