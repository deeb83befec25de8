"""A reduced log as a whole: its days, its tokens, and the slice of it that one shard reads."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa

from lookalike.data.bundles import Part, part, read_part
from lookalike.data.hashing import encode, index_keys, look_up
from lookalike.data.pieces import Piece, parts_for
from lookalike.data.store import Store, fingerprint
from lookalike.data.visits import Entries, Visits, edge_of

_EPOCH = date(1970, 1, 1)
ALWAYS = range(-(10**7), 10**7)
"""The window for tables without times, whose rows all have day 0."""
_NO_TOKENS = pa.schema(
    {"token": pa.uint64(), "column": pa.int16(), "value": pa.large_string(), "rows": pa.int32()}
).empty_table()


def day_of(when: date) -> int:
    return (when - _EPOCH).days


def date_of(day: int) -> date:
    return _EPOCH + timedelta(days=day)


@dataclass(frozen=True)
class Slice:
    """One shard's share of a log in a window of days. Small enough to send to a task."""

    store: Store
    parts: list[Part]
    shard: int
    shards: int
    days: range

    def visits(self) -> list[Visits]:
        edges = edge_of(self.shard, self.shards), edge_of(self.shard + 1, self.shards)
        own = (
            Visits.unpacked(read_part(self.store, where), *edges).within(self.days) for where in self.parts
        )
        return [visits for visits in own if len(visits.keys)]

    def entries(self) -> Entries:
        kinds = (np.uint64, np.int32, np.uint64, np.uint8, np.int64)
        found = [Entries(*(np.zeros(0, kind) for kind in kinds)), *map(Visits.entries, self.visits())]
        return Entries(*(np.concatenate(column) for column in zip(*found, strict=True)))


@dataclass(frozen=True)
class Log:
    """The pieces of one input table, file by file. A table that is not configured has none."""

    store: Store
    columns: tuple[str, ...] = ()
    files: list[list[Piece]] = field(default_factory=list)

    @cached_property
    def _days(self) -> dict[int, list[int]]:
        totals: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0])
        for piece in self.pieces(ALWAYS):
            for day, *counts in piece["days"]:
                totals[day] = [(a + b) % 2**64 for a, b in zip(totals[day], counts, strict=True)]
        return dict(sorted(totals.items()))

    def rows_by_day(self, days: range = ALWAYS) -> dict[int, int]:
        return {day: rows for day, (rows, _, _) in self._days.items() if day in days and rows}

    def rows(self, days: range) -> int:
        return sum(self.rows_by_day(days).values())

    def bad_rows(self, days: range) -> tuple[int, int]:
        """Rows of the window without an id or campaign; rows without a time in files that may belong to it."""
        unnamed = sum(bad for day, (_, bad, _) in self._days.items() if day in days)
        undated = 0
        for file in self.files:
            seen = [day for piece in file for day, *_ in piece["days"]]
            if not seen or any(day in days for day in seen):
                undated += sum(piece["undated"] for piece in file)
        return unnamed, undated

    def digest(self, days: range) -> str:
        """Names the window's content, whatever the order of rows and whatever lies outside it."""
        content = [
            (day, rows, digest) for day, (rows, _, digest) in self._days.items() if day in days and rows
        ]
        return fingerprint(self.columns, content)

    def pieces(self, days: range) -> list[Piece]:
        return [p for file in self.files for p in file if any(day in days for day, *_ in p["days"])]

    def missing_columns(self, days: range) -> list[str]:
        """Columns with no value in the window, or with none in its last files although they should have many."""
        pieces = self.pieces(days)
        last = range(max(self.rows_by_day(days), default=0), days.stop)
        latest = [
            p for file in self.files if any(day in last for p in file for day, *_ in p["days"]) for p in file
        ]
        rows, recent = (sum(count for p in some for _, count, *_ in p["days"]) for some in (pieces, latest))
        missing = []
        for i, name in enumerate(self.columns):
            filled, lately = (sum(piece["filled"][i] for piece in some) for some in (pieces, latest))
            if rows and (not filled or (not lately and filled * recent / rows >= 20)):
                missing.append(name)
        return missing

    def users(self, days: range) -> int:
        """Roughly how many users the window's pieces hold."""
        registers = np.max([[0] * 64, *(piece["sketch"] for piece in self.pieces(days))], axis=0)
        return min(self.rows(days), int(0.709 * 64**2 / np.sum(0.5**registers)))

    def slices(self, days: range, shards: int) -> list[Slice]:
        pieces = self.pieces(days)
        parts = [[where for p in pieces for where in parts_for(p, shard, shards)] for shard in range(shards)]
        return [Slice(self.store, parts[shard], shard, shards, days) for shard in range(shards)]

    def token_tables(self, days: range) -> Iterator[pa.Table]:
        for piece in self.pieces(days):
            if piece["tokens"] is not None:
                yield pa.table(read_part(self.store, part(piece["tokens"])))

    def tokens(self, days: range) -> pa.Table:
        """The `token`, `column` and `value` of all that the window's pieces name, some maybe outside it."""
        known, waiting = _NO_TOKENS, [_NO_TOKENS]
        keys = known["token"].to_numpy()
        slots = index_keys(keys, 0)
        for table in self.token_tables(days):
            waiting.append(table.filter(look_up(keys, slots, table["token"].to_numpy()) < 0))
            if sum(map(len, waiting)) > len(known) // 2:
                known, waiting = _distinct([known, *waiting]), []
                keys = known["token"].to_numpy()
                slots = index_keys(keys, 0)
        return _distinct([known, *waiting]).drop_columns("rows")


def _distinct(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(encode(table["token"].to_numpy())[1]).combine_chunks()
