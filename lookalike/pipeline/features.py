"""Stage 1: the window's events and the users' attributes become shards of user × feature rows."""

import math
from functools import partial

import numpy as np
import pyarrow as pa

from lookalike import limits
from lookalike.config.methods import Shape
from lookalike.data import shards, vocabulary
from lookalike.data.bundles import Bundle, Folder, part, read_arrays, read_part, scratch
from lookalike.data.logs import ALWAYS, Log, Slice
from lookalike.data.rows import matrix_column, tally
from lookalike.data.store import Manifest, Store
from lookalike.errors import ConfigError, InputError
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.ingest import attribute_columns
from lookalike.pipeline.spreading import spread

_BYTES_PER_ENTRY, _BYTES_PER_USER = 70, 4000


def clauses_of(shape: Shape) -> list[vocabulary.Clause]:
    return [(column, tuple(sorted(values))) for column, values in shape.pool.items()]


def own_bans(cutoff: Cutoff) -> dict[str, tuple[str, ...]]:
    """What single campaigns must not use. What all must not use is not in the shards at all.

    Such a feature is *private*: it stays out of everything that campaigns share (activity, traits,
    signatures, regressions and factors), and reaches the others through their own IV weights alone.
    """
    everywhere = len(cutoff.config.audience.never_use)
    bans = {name: campaign.shape.never_use[everywhere:] for name, campaign in cutoff.campaigns.items()}
    return {name: patterns for name, patterns in bans.items() if patterns}


def features(cutoff: Cutoff) -> Manifest:
    """`shards` (each with `users`, `rows`, `recency` and `size`), `vocabulary`, `holders` and `pool`."""
    if cutoff.stored_features is not None:
        return cutoff.stored_features
    config, days = cutoff.config, cutoff.before(cutoff.config.windows.features)
    events, users = cutoff.log("events"), cutoff.log("users")
    clauses = sorted({clause for shape in cutoff.campaigns.shapes for clause in clauses_of(shape)})
    if len(clauses) > limits.POOL_FILTERS:
        raise ConfigError(
            f"There are {len(clauses)} different pool filters; the limit is {limits.POOL_FILTERS}."
        )
    never_use = [*config.audience.never_use, *attribute_columns(cutoff.space)[1]]
    private = sorted({pattern for patterns in own_bans(cutoff).values() for pattern in patterns})
    count = config.shards or _shard_count(cutoff, *((events, days) if config.events else (users, ALWAYS)))
    categories = config.users.categories if config.users else ()
    inputs = {"events": events.digest(days), "users": users.digest(ALWAYS)}
    window = (days.start, days.stop) if config.events else None

    def make(folder: Folder) -> Manifest:
        table = pa.concat_tables([vocabulary.tokens_of(events, days), vocabulary.bucketed(users, categories)])
        if len(table) > limits.FEATURES:
            raise InputError(
                f"There are {len(table):,} features; the limit is {limits.FEATURES:,}. Map fewer columns."
            )
        tokens, names = vocabulary.number_features(table, never_use, private, clauses)
        with scratch(cutoff.store) as passing:
            logs = spread(cutoff.engine, passing, events, days, count) if config.events else [None] * count
            task = partial(_shard, folder, passing.write_arrays(vars(tokens)), len(names), days)
            built, holders = cutoff.engine.map_sum(
                task, list(zip(logs, cutoff.slices(users, ALWAYS, count), strict=True))
            )
        stored = folder.write([names])
        return {
            "shards": built,
            "vocabulary": stored,
            "holders": folder.write_arrays(
                {"holders": holders, "keys": names["key"].to_numpy(), "private": tokens.private}
            ),
            "content": stored["checksums"],
            "width": len(names),
            "features": int(np.count_nonzero(holders)),
            "pool": sum(shard["size"] for shard in built),
            "featureless": sum(shard["featureless"] for shard in built),
            "entries": int(holders.sum()),
            "clauses": [[column, list(values)] for column, values in clauses],
            "private": private,
            "inputs": inputs,
        }

    return cutoff.cached("features", (inputs, window, count, never_use, private, clauses, categories), make)


def _shard_count(cutoff: Cutoff, log: Log, days: range) -> int:
    """A power of two, so that it seldom changes as the log grows; small enough to stay in the cache."""
    entries, memory = log.rows(days) * len(log.columns), cutoff.engine.task_memory
    needed = max(
        entries * _BYTES_PER_ENTRY / memory,
        log.users(days) * _BYTES_PER_USER / memory,
        min(16, entries / 3e6),
        1,
    )
    return 2 ** math.ceil(math.log2(needed))


def _shard(
    folder: Folder, tokens: Bundle, width: int, days: range, task: tuple[Slice | None, Slice]
) -> tuple[Manifest, np.ndarray]:
    events, attributes = (None if log is None else log.visits() for log in task)
    shard = shards.merge(events, attributes or [], shards.Tokens(**read_arrays(folder.store, tokens)), days)
    users = {"key": shard.keys, "clauses": shard.clauses, "activity": matrix_column(shard.activity)}
    stored = {
        "size": len(shard.keys),
        "featureless": int(np.sum(shard.features.holding(shard.counts).sums() == 0)),
        "users": folder.write([pa.record_batch(users)]),
        "ids": folder.write([pa.record_batch({"user_id": shard.ids})]),
        "rows": folder.write([pa.record_batch({"features": shard.features.to_arrow()})]),
        "recency": folder.write([pa.record_batch({"count": shard.counts, "age": shard.ages})]),
    }
    return stored, tally(shard.features.items, width).astype(np.int64)


def vocabulary_of(store: Store, manifest: Manifest) -> pa.Table:
    """`key`, `column` and `value`, with a row for each feature number."""
    return pa.table(read_part(store, part(manifest["vocabulary"])))


def feature_names(store: Store, manifest: Manifest, numbers: np.ndarray | list[int]) -> list[str]:
    rows = vocabulary_of(store, manifest).take(np.asarray(numbers, np.int64))
    return [f"{c}={v}" for c, v in zip(rows["column"].to_pylist(), rows["value"].to_pylist(), strict=True)]
