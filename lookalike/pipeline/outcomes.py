"""What happened after a cut-off: the truth that audiences are judged by and that models learn from."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from lookalike.audiences import membership
from lookalike.data.logs import Slice, date_of
from lookalike.data.store import fingerprint
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import features
from lookalike.pipeline.seeds import campaign_tokens, seeds
from lookalike.pipeline.stored_users import StoredUsers
from lookalike.scorers.base import HELD_OUT, Members


@dataclass(frozen=True)
class Outcomes:
    """One shard's conversions in some days after the cut-off or, with none given, its held-out seeds."""

    conversions: Slice | None
    tokens: np.ndarray

    def among(self, users: StoredUsers) -> Members:
        """The pairs that converted, with campaigns numbered as `tokens` are."""
        if self.conversions is None:
            return users.members.having(HELD_OUT)
        return membership.converted(users.keys, self.tokens, self.conversions.entries())


def outcomes(cutoff: Cutoff, days: int | None = None, names: list[str] | None = None) -> list[Outcomes]:
    """For each shard, over the holdout window and the cut-off's own campaigns unless others are given."""
    shards, tokens = len(features(cutoff)["shards"]), campaign_tokens(names or seeds(cutoff)["campaigns"])
    if cutoff.view == "fold":
        return [Outcomes(None, tokens)] * shards
    window = cutoff.after(days or cutoff.config.windows.holdout)
    return [Outcomes(part, tokens) for part in cutoff.slices(cutoff.log("conversions"), window, shards)]


def outcomes_digest(cutoff: Cutoff, days: int | None = None) -> str:
    window = cutoff.after(days or cutoff.config.windows.holdout)
    return fingerprint(cutoff.view == "fold" or cutoff.log("conversions").digest(window))


def why_not_passed(cutoff: Cutoff) -> str | None:
    """None if the holdout window has ended, both by the clock and in the logs."""
    end = cutoff.as_of + timedelta(days=cutoff.config.windows.holdout)
    if end > datetime.now(UTC).date():
        return f"the holdout window from {cutoff.as_of} runs until {end}"
    days = [day for name in ("events", "conversions") for day in cutoff.log(name).rows_by_day()]
    last = date_of(max(days, default=0))
    gap = {last + timedelta(days=step) for step in range(1, min((end - last).days, 400))}
    if gap - set(cutoff.config.quality.closed_days):
        return f"the logs end on {last}, before the holdout window from {cutoff.as_of} does ({end})"
    return None
