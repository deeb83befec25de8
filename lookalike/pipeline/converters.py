"""Regroups the converters' feature rows from shards to campaigns, so that one task can fit a block."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from lookalike.data.bundles import Folder, Part, part, read_part
from lookalike.data.rows import Rows
from lookalike.data.store import Manifest, Store
from lookalike.pipeline.batching import groups_of
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import features
from lookalike.pipeline.seeds import blocks_of, seeds
from lookalike.pipeline.stored_users import ShardRef, shards_of
from lookalike.scorers.base import CONVERTER, SEED
from lookalike.scorers.counting import Converters
from lookalike.scorers.panel import value_weights

_BYTES_PER_ENTRY = 20
_COPIED_BELOW = 1 / 4
"""A group that needs a larger share of all rows reads the shards themselves."""


def converters(cutoff: Cutoff) -> Manifest:
    built, found, blocks = features(cutoff), seeds(cutoff), blocks_of(cutoff)

    def make(folder: Folder) -> Manifest:
        volumes = np.array(found["converters"]) * (10 + built["entries"] / max(built["pool"], 1))
        groups = [
            g
            for block in blocks
            for g in groups_of(block, volumes, cutoff.engine.task_memory / _BYTES_PER_ENTRY)
        ]
        shards = shards_of(cutoff.store, built, found) if groups else []
        copied = [bool(volumes[group].sum() < _COPIED_BELOW * built["entries"]) for group in groups]
        stored = cutoff.engine.map(partial(_regroup, folder, groups, copied), shards)
        return {"groups": groups, "copied": copied, "shards": stored}

    return cutoff.cached("converters", (found["id"], blocks), make)


def _regroup(folder: Folder, groups: list[list[int]], copied: list[bool], shard: ShardRef) -> Manifest:
    users, pairs, rows = shard.open(), [], []
    for group, copy in zip(groups, copied, strict=True):
        members = users.members.within(np.array(group, np.int32)).having(CONVERTER)
        wanted, picks = (
            np.unique(members.users, return_inverse=True) if copy else (members.users[:0], members.users)
        )
        columns = {
            "place": members.campaigns.astype(np.uint8),
            "row": picks.astype(np.int32),
            "key": users.keys[members.users],
            "flags": members.flags,
            "value": members.values,
        }
        pairs.append(pa.record_batch(columns))
        rows.append(wanted)
    copies = (pa.record_batch({"features": users.features.take(wanted).to_arrow()}) for wanted in rows)
    return {"pairs": folder.write(pairs), "rows": folder.write(copies), "own_rows": shard.files["rows"]}


@dataclass(frozen=True)
class BlockConverters:
    """Gives the converters of each campaign of a block in turn, holding one group at a time."""

    store: Store
    campaigns: list[int]
    groups: list[tuple[int, list[Part], list[Part]]]
    """Each group's size, and each shard's pairs and rows for it."""
    by_value: bool

    def __iter__(self) -> Iterator[Converters]:
        for size, pair_parts, row_parts in self.groups:
            rows = [Rows.of(read_part(self.store, where)["features"]) for where in row_parts]
            shards = [read_part(self.store, where) for where in pair_parts]
            table = pa.Table.from_batches(shards)
            places, picks, keys, flags, values = (column.to_numpy() for column in table.columns)
            homes = np.repeat(np.arange(len(shards)), [len(shard) for shard in shards])
            order = np.argsort(places, kind="stable")
            for own in np.split(order, np.cumsum(np.bincount(places, minlength=size))[:-1]):
                is_seed = flags[own] & SEED != 0
                seeds = np.flatnonzero(is_seed)[np.argsort(keys[own[is_seed]])]
                weights = is_seed.astype(np.float64)
                if self.by_value:
                    weights[seeds] = value_weights(values[own[seeds]].astype(np.float64))
                by_shard = Rows.from_lengths(np.bincount(homes[own], minlength=len(shards)), picks[own])
                yield Converters(rows, by_shard, seeds, weights)


def by_block(cutoff: Cutoff) -> list[BlockConverters]:
    stored, by_value = converters(cutoff), cutoff.config.audience.weight_by_value

    def parts(index: int) -> tuple[int, list[Part], list[Part]]:
        shards, copied = stored["shards"], stored["copied"][index]
        rows = [part(shard["rows"], index) if copied else part(shard["own_rows"]) for shard in shards]
        return len(stored["groups"][index]), [part(shard["pairs"], index) for shard in shards], rows

    return [
        BlockConverters(
            cutoff.store, block, [parts(i) for i, g in enumerate(stored["groups"]) if g[0] in block], by_value
        )
        for block in blocks_of(cutoff)
    ]
