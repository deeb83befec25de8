"""What rates are learnt from: the audience of an earlier cut-off, and who of it then converted."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from lookalike.data.bundles import read_parquet, scratch
from lookalike.data.hashing import keys_of, locate
from lookalike.data.logs import ALWAYS, Slice
from lookalike.data.store import Manifest
from lookalike.delivery.calibration import bin_depth, depth_bin
from lookalike.errors import DamageError
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.evaluation import settings_of as shaping_settings
from lookalike.pipeline.evaluation import why_not_judged
from lookalike.pipeline.expansion import expansion
from lookalike.pipeline.features import features
from lookalike.pipeline.outcomes import why_not_passed
from lookalike.pipeline.published import audience_path
from lookalike.pipeline.seeds import seeds
from lookalike.planning.attributes import Attribute, hierarchy_of, nodes
from lookalike.planning.feedback import Viewing, viewings
from lookalike.planning.offers import Offers, offers_of
from lookalike.planning.terms import pairs, settings_of


@dataclass(frozen=True)
class Outcome:
    """A past audience: `members` and `converted`, by `campaign`, `bin`, `earlier` and user nodes."""

    cutoff: Cutoff
    names: list[str]
    cells: pd.DataFrame

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each cell's campaign, depth and nodes."""
        users = [self.cells[name].to_numpy() for name in self.cells if name.startswith("level")]
        return self.cells["campaign"].to_numpy(), bin_depth(self.cells["bin"].to_numpy()), users


def window_before(cutoff: Cutoff) -> Cutoff:
    return cutoff.at(cutoff.as_of - timedelta(days=cutoff.config.windows.holdout))


def why_no_outcome(cutoff: Cutoff) -> str | None:
    return "there is no conversion log" if cutoff.config.conversions is None else why_not_judged(cutoff)


def outcome_of(cutoff: Cutoff, scorer: str) -> Outcome | None:
    audience = _as_published(cutoff, verified=True)
    if audience and audience["scorer"] == scorer and cutoff.config.conversions and not why_not_passed(cutoff):
        shards = audience["shards"]
    elif why_no_outcome(cutoff):
        return None
    else:
        audience, shards = expansion(cutoff, scorer), len(features(cutoff)["shards"])
    names = [entry["campaign_id"] for entry in audience["campaigns"] if entry["members"]]
    count = partial(_count, keys_of(names), hierarchy_of(cutoff, settings_of(cutoff).rates.hierarchy))
    with scratch(cutoff.store) as folder:
        tasks = zip(
            offers_of(cutoff, folder, audience, names, shards),
            cutoff.slices(cutoff.log("conversions"), cutoff.after(cutoff.config.windows.holdout), shards),
            cutoff.slices(cutoff.log("users"), ALWAYS, shards),
            viewings(cutoff, shards),
            strict=True,
        )
        cells = pa.concat_tables(cutoff.engine.map(count, list(tasks))).to_pandas()
    cells = cells.groupby(list(cells.columns.drop(["members", "converted"]))).sum().reset_index()
    return Outcome(cutoff, names, cells) if len(cells) else None


def _as_published(cutoff: Cutoff, verified: bool = False) -> Manifest | None:
    """Where the job runs daily, past audiences need not be built again."""
    with suppress(DamageError):
        found = cutoff.store.manifest(audience_path(cutoff.as_of))
        if found and found["settings"] == shaping_settings(cutoff.config) and cutoff.config.seeds is None:
            for file in found["files"] if verified else []:
                read_parquet(cutoff.store, file)
            return found
    return None


def converters_of(cutoff: Cutoff) -> tuple[dict[str, int], int]:
    """For each campaign, those of the pool who converted in the seed window; and the pool's size."""
    if audience := _as_published(cutoff):
        return {entry["campaign_id"]: entry["seeds"] for entry in audience["campaigns"]}, audience["pool"]
    found = seeds(cutoff.at(cutoff.as_of))
    return dict(zip(found["campaigns"], found["seeds"], strict=True)), features(cutoff)["pool"]


def _count(
    tokens: np.ndarray, hierarchy: list[Attribute], task: tuple[Offers, Slice, Slice, Viewing]
) -> pa.Table:
    offers, conversions, users, viewing = task[0].read(), task[1].entries(), *task[2:]
    keys, campaign = offers["key"].to_numpy(), offers["campaign"].to_numpy()
    offered, bought = pairs(keys, tokens[campaign]), np.unique(pairs(conversions.keys, conversions.tokens))
    cell = {"campaign": campaign, "bin": depth_bin(offers["depth"].to_numpy())}
    cell |= {"earlier": viewing.unanswered(offered)}
    cell |= {f"level{depth}": level for depth, level in enumerate(nodes(hierarchy, users, keys))}
    rows = pa.table(cell | {"converted": (locate(bought, offered) >= 0).astype(np.int64)})
    counts = rows.group_by(list(cell), use_threads=False).aggregate([("converted", "sum"), ([], "count_all")])
    return counts.rename_columns({"converted_sum": "converted", "count_all": "members"})
