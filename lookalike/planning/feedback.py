"""What the impression log says before a cut-off: counts of views and of the responses that they got."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from lookalike.data.hashing import keys_of, locate, uniform
from lookalike.data.logs import ALWAYS, Slice, day_of
from lookalike.data.visits import VALUE_UNIT, Entries
from lookalike.delivery import bids
from lookalike.delivery.attribution import Visits, attribute
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.ingest import FIELD_SEPARATOR, IMPRESSION_FIELDS
from lookalike.planning.attributes import Attribute
from lookalike.planning.terms import pairs, settings_of

_SHARD_ROWS = 1_000_000
_COUNTS = ["views", "clicks", "mature", "conversions"]


@dataclass(frozen=True)
class Viewing:
    """One shard's impressions, and the conversions that may answer them."""

    impressions: Slice
    conversions: Slice
    tokens: np.ndarray
    campaigns: np.ndarray
    """The campaign's token for each impression token."""
    feedback: int

    def visits(self) -> tuple[Visits, np.ndarray, Entries]:
        shown, bought = self.impressions.entries(), self.conversions.entries()
        seen = pairs(shown.keys, self.campaigns[locate(self.tokens, shown.tokens)]), shown.days
        answers = pairs(bought.keys, bought.tokens), bought.days
        return *attribute(seen, shown.counts, shown.values // VALUE_UNIT, answers, self.feedback), shown

    def unanswered(self, offered: np.ndarray) -> np.ndarray:
        """For (user, campaign) pairs, the views since their last response."""
        if not self.impressions.parts:
            return np.zeros(len(offered), np.int64)
        return np.minimum(self.visits()[0].unanswered(offered), bids.MAX_VIEWS)


@dataclass(frozen=True)
class Feedback:
    """Tables with the impression's fields and `views`, `clicks`, `mature` and `conversions`.

    A view is mature once a conversion has had its full time to follow. Only those count conversions.
    """

    by_repeat: pd.DataFrame
    """By `earlier`, the views without a response that went before."""
    by_day: pd.DataFrame
    """By `day` and `segment`."""
    discount: np.ndarray


def feedback_days(cutoff: Cutoff) -> int:
    return settings_of(cutoff).feedback or cutoff.config.windows.holdout


def viewings(cutoff: Cutoff, shards: int) -> list[Viewing]:
    days, kinds = cutoff.before(settings_of(cutoff).history), _kinds(cutoff)
    logs = (cutoff.slices(cutoff.log(name), days, shards) for name in ("impressions", "conversions"))
    known = kinds.index.to_numpy(np.uint64), keys_of(kinds["campaign"].tolist()), feedback_days(cutoff)
    return [Viewing(shown, bought, *known) for shown, bought in zip(*logs, strict=True)]


def feedback_of(cutoff: Cutoff, segment: Attribute | None = None) -> Feedback | None:
    """None without impressions."""
    rows = cutoff.log("impressions").rows(cutoff.before(settings_of(cutoff).history))
    if not rows:
        return None
    shards = 1 << (rows // _SHARD_ROWS).bit_length()
    tasks = list(
        zip(viewings(cutoff, shards), cutoff.slices(cutoff.log("users"), ALWAYS, shards), strict=True)
    )
    counted = cutoff.engine.map(partial(_count, day_of(cutoff.as_of), segment), tasks)
    by_repeat, by_day = (
        pd.concat(tables)
        .groupby(level=tables[0].index.names)
        .sum()
        .reset_index()
        .join(_kinds(cutoff), "token")
        for tables in zip(*counted, strict=True)
    )
    return Feedback(by_repeat, by_day, _discount(by_repeat, settings_of(cutoff).rates.fatigue))


def discount_of(feedback: Feedback | None) -> np.ndarray:
    return feedback.discount if feedback else np.ones(bids.MAX_VIEWS + 1)


def _kinds(cutoff: Cutoff) -> pd.DataFrame:
    """The fields of each impression token."""
    tokens = cutoff.log("impressions").tokens(cutoff.before(settings_of(cutoff).history))
    fields = [
        text.rsplit(FIELD_SEPARATOR, len(IMPRESSION_FIELDS) - 1) for text in tokens["value"].to_pylist()
    ]
    return pd.DataFrame(fields, tokens["token"].to_numpy(), list(IMPRESSION_FIELDS))


def _count(today: int, segment: Attribute | None, task: tuple[Viewing, Slice]) -> list[pd.DataFrame]:
    visits, visit, shown = task[0].visits()
    # The order of a day's views is unknown, so they are shuffled by a hash and share its conversion.
    draw = uniform(pairs(shown.keys, shown.tokens) + shown.days.astype(np.uint64), np.uint64(0))
    row = np.repeat(np.arange(len(visit)), shown.counts)
    row = row[np.lexsort((draw[row], visit[row]))]
    visit, mature = visit[row], shown.days[row] + task[0].feedback < today
    place = np.arange(len(row)) - (np.cumsum(visits.views) - visits.views)[visit]
    views = pd.DataFrame(
        {
            "token": shown.tokens[row],
            "day": shown.days[row],
            "segment": segment.codes(task[1], shown.keys)[row] if segment else 0,
            "earlier": np.minimum(visits.earlier[visit] + place, bids.MAX_VIEWS),
            "views": 1,
            "clicks": (shown.values / VALUE_UNIT / shown.counts)[row],
            "mature": mature.astype(np.int64),
            "conversions": mature * visits.converted[visit] / visits.views[visit],
        }
    )
    # Multiples of a power of two add up exactly, so the number of shards changes no sum.
    views[["clicks", "conversions"]] = np.rint(views[["clicks", "conversions"]] * 2**20) / 2**20
    return [views.groupby(by)[_COUNTS].sum() for by in (["token", "earlier"], ["token", "segment", "day"])]


def _discount(by_repeat: pd.DataFrame, wanted: bool) -> np.ndarray:
    """Learnt from clicks where there are any, since they are many and follow a view at once."""
    if not wanted:
        return np.ones(bids.MAX_VIEWS + 1)
    campaign, names = by_repeat["campaign"].factorize(sort=True)
    counts = np.zeros((len(names), bids.MAX_VIEWS + 1, 2))
    columns = ["clicks", "views"] if by_repeat["clicks"].any() else ["conversions", "mature"]
    np.add.at(counts, (campaign, by_repeat["earlier"].to_numpy()), by_repeat[columns].to_numpy(float))
    return bids.fatigue(counts[:, :, 0], counts[:, :, 1])
