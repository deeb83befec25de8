"""The one pass that scores every campaign and finds exact cut-offs, for audiences and for evaluation alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lookalike.audiences import cuts
from lookalike.audiences.cuts import Merged
from lookalike.audiences.eligibility import Eligibility, Rules
from lookalike.audiences.top import best_rows
from lookalike.data.bundles import Bundle, Folder, Part, part, read_part, scratch
from lookalike.data.rows import Rows, interleaved
from lookalike.data.store import Store
from lookalike.errors import GateError
from lookalike.pipeline import models, tables
from lookalike.pipeline.batching import groups_of
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.seeds import rules_for, seeds
from lookalike.pipeline.stored_users import ShardRef, StoredUsers
from lookalike.scorers.base import Scorer

_BYTES_PER_MEMBER = 300


class Stretch(NamedTuple):
    """What one shard ranked for a block: a row of `window` for each campaign and cut."""

    users: StoredUsers
    eligibility: Eligibility
    campaigns: np.ndarray
    eligible: np.ndarray
    best: Rows
    above: np.ndarray
    window: Rows


class Purpose(ABC):
    """What a pass is for: what shards add to their windows, and what becomes of the merged ones."""

    cuts: np.ndarray
    """Campaigns × cuts: the ranks to cut at, none above the campaign's eligible users."""
    whole: bool
    """Whether every user above a cut is wanted, or only where it falls."""

    def for_shard(self, number: int) -> Any:
        """Whatever a shard's task must be sent."""
        return None

    def open(self, users: StoredUsers, sent: Any) -> Any:
        return None

    @abstractmethod
    def describe(self, stretch: Stretch, opened: Any) -> dict[str, Any]:
        """More columns for the shard's windows."""

    @abstractmethod
    def conclude(self, campaigns: list[int], windows: pa.Table, merged: Merged) -> Any:
        """`windows` has a row for each campaign, cut and shard, in that order."""


def rank(
    cutoff: Cutoff, model: models.Model, blocks: list[tables.Block], purpose: Purpose
) -> list[tuple[list[int], Any]]:
    """Groups of campaigns, each with what the purpose made of it."""
    found, engine = seeds(cutoff), cutoff.engine
    eligible, rules = np.array(found["eligible"], np.int64), rules_for(cutoff, found["campaigns"])
    volumes = (
        purpose.cuts.sum(axis=1)
        if purpose.whole
        else 12 * np.sqrt(purpose.cuts * len(model.shards)).sum(axis=1)
    )
    batches = _batches(blocks, engine.memory // 4, -(-engine.workers // len(model.shards)))
    for margin in (cuts.MARGIN, 1e12):
        with scratch(cutoff.store) as folder:
            groups = [
                [
                    groups_of(b.campaigns.tolist(), volumes, engine.task_memory / _BYTES_PER_MEMBER)
                    for b in batch
                ]
                for batch in batches
            ]
            score = _Score(folder, model.scorer, model.shared, rules, eligible, purpose, margin)
            tasks = [
                (shard, purpose.for_shard(shard.number), *work)
                for work in zip(batches, groups, strict=True)
                for shard in model.shards
            ]
            bundles = engine.map(score, tasks)
            tables.unload()
            merges = list(_merges(groups, bundles, len(model.shards)))
            done = engine.map(_Merge(cutoff.store, purpose), merges)
        if all(exact for exact, _ in done):
            break
    return [(group, result) for (group, _), (_, result) in zip(merges, done, strict=True)]


def _batches(blocks: list[tables.Block], memory: int, least: int) -> list[list[tables.Block]]:
    """As few passes over the shards as memory allows, but enough tasks for every core."""
    sizes = [max(block.bytes, memory * least // max(len(blocks), 1) * (least > 1)) for block in blocks]
    return [
        [blocks[i] for i in group] for group in groups_of(range(len(blocks)), sizes, memory * (1 + 1 / 64))
    ]


def _merges(
    groups: list[list[list[list[int]]]], bundles: list[Bundle], shards: int
) -> Iterator[tuple[list[int], list[Part]]]:
    for number, batch in enumerate(groups):
        for index, group in enumerate(group for block in batch for group in block):
            yield group, [part(bundle, index) for bundle in bundles[number * shards : (number + 1) * shards]]


@dataclass(frozen=True)
class _Score:
    folder: Folder
    scorer: type[Scorer]
    shared: list[Bundle]
    rules: Rules
    eligible: np.ndarray
    purpose: Purpose
    margin: float

    def __call__(self, task: tuple[ShardRef, Any, list[tables.Block], list[list[list[int]]]]) -> Bundle:
        return self.folder.write(self._parts(*task))

    def _parts(
        self, shard: ShardRef, sent: Any, blocks: list[tables.Block], groups: list[list[list[int]]]
    ) -> Iterator[pa.RecordBatch]:
        users = shard.open()
        shared, loaded = tables.load(shard.store, self.shared, blocks)
        scorer, eligibility = (
            self.scorer(users, shared),
            Eligibility(self.rules, users.clauses, users.members),
        )
        here, opened, width = eligibility.counts(), self.purpose.open(users, sent), self.purpose.cuts.shape[1]
        for block, table, runs in zip(blocks, loaded, groups, strict=True):
            batch = self._windows(users, eligibility, here, block.campaigns, scorer.score(table), opened)
            start = 0
            for group in runs:
                yield batch.slice(start * width, len(group) * width)
                start += len(group)

    def _windows(
        self,
        users: StoredUsers,
        eligibility: Eligibility,
        here: np.ndarray,
        campaigns: np.ndarray,
        tile: np.ndarray,
        opened: Any,
    ) -> pa.RecordBatch:
        size = here[campaigns, None]
        above, until = cuts.windows(
            self.purpose.cuts[campaigns], size, self.eligible[campaigns, None], self.margin
        )
        if self.purpose.whole:
            above[:] = 0
        eligible = eligibility.bits(campaigns)
        best = best_rows(tile, eligible, until.max(axis=1))
        if (best.lengths[: len(campaigns)] < until.max(axis=1)).any():
            raise GateError("The expansion gate failed: some scores are not numbers. Nothing was published.")
        window, scores, keys = cuts.stretches(best, users.keys, above, until)
        columns = {"above": above.ravel(), "below": (size - until).ravel()}
        columns |= {"scores": scores.to_arrow(), "keys": keys.to_arrow()}
        stretch = Stretch(users, eligibility, campaigns, eligible, best, above, window)
        return pa.record_batch(columns | self.purpose.describe(stretch, opened))


@dataclass(frozen=True)
class _Merge:
    store: Store
    purpose: Purpose

    def __call__(self, task: tuple[list[int], list[Part]]) -> tuple[bool, Any]:
        campaigns, parts = task
        shards = [read_part(self.store, where) for where in parts]
        table = pa.table({name: interleaved([s[name] for s in shards]) for name in shards[0].schema.names})
        above, below = (table[name].to_numpy().reshape(-1, len(parts)) for name in ("above", "below"))
        wanted = self.purpose.cuts[campaigns].ravel()
        merged = cuts.merge(wanted, Rows.of(table["scores"]), Rows.of(table["keys"]).items, above, below)
        return merged.exact, self.purpose.conclude(campaigns, table, merged) if merged.exact else None
