"""Takes a log to very many shards in rounds.

A piece has few parts, so with many more shards each would read far more than its own. A round gathers one
range of keys from many pieces and writes it again in finer parts, so the work stays in step with the log.
"""

from dataclasses import replace
from functools import partial

from lookalike.data.bundles import Bundle, Folder, Part, part
from lookalike.data.logs import Log, Slice
from lookalike.data.store import Manifest
from lookalike.data.visits import Visits, edge_of, ranges_met
from lookalike.engines import Engine
from lookalike.pipeline.batching import groups_of
from lookalike.pipeline.workspace import Workspace

_FIRST_RANGES, _FINER = 16, 32
_MOST_SHARING = 8
"""Up to this many shards may read the same part. That is cheaper than writing it again."""
_DIRECT = _FIRST_RANGES * _MOST_SHARING
_BYTES_PER_STORED_BYTE = 8


def kept_spread(space: Workspace, log: Log, days: range, shards: int) -> list[Slice]:
    """`spread` as stored work, which the stages that read the same window share."""
    if shards <= _DIRECT or not log.rows(days):
        return log.slices(days, shards)

    def make(folder: Folder) -> Manifest:
        return {"parts": [own.parts for own in spread(space.engine, folder, log, days, shards)]}

    stored = space.cached("spread", (log.digest(days), shards), make)["parts"]
    return [
        Slice(log.store, [Part(*where) for where in parts], shard, shards, days)
        for shard, parts in enumerate(stored)
    ]


def spread(engine: Engine, folder: Folder, log: Log, days: range, shards: int) -> list[Slice]:
    """What `log.slices` gives, maybe from new files in `folder`."""
    if shards <= _DIRECT:
        return log.slices(days, shards)
    ranges = log.slices(days, _FIRST_RANGES)
    while shards > len(ranges) * _MOST_SHARING:
        ranges = _finer(engine, folder, ranges, min(_FINER, shards // len(ranges)))

    def parts(shard: int) -> list[Part]:
        return [where for i in ranges_met(shard, shards, len(ranges)) for where in ranges[i].parts]

    return [Slice(log.store, parts(shard), shard, shards, days) for shard in range(shards)]


def _finer(engine: Engine, folder: Folder, ranges: list[Slice], times: int) -> list[Slice]:
    tasks = []
    for own in ranges:
        sizes = [where.batch[1] - where.batch[0] for where in own.parts]
        groups = groups_of(range(len(sizes)), sizes, engine.task_memory / _BYTES_PER_STORED_BYTE)
        tasks += [replace(own, parts=[own.parts[i] for i in group]) for group in groups]
    count = len(ranges) * times
    finer = [replace(ranges[0], parts=[], shard=number, shards=count) for number in range(count)]
    for task, bundle in zip(tasks, engine.map(partial(_split, folder, times), tasks), strict=True):
        if bundle:
            for index in range(times):
                finer[task.shard * times + index].parts.append(part(bundle, index))
    return finer


def _split(folder: Folder, times: int, task: Slice) -> Bundle | None:
    visits, edges = (
        task.visits(),
        [edge_of(task.shard * times + i, task.shards * times) for i in range(times + 1)],
    )
    return folder.write(Visits.joined(visits).packed(edges)) if visits else None
