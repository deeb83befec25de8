"""Visits: a log's rows grouped by user and day, and the compact form in which they are stored."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lookalike.data.hashing import LOW_32
from lookalike.data.rows import Rows

VALUE_UNIT = 10_000
"""Values are held as whole ten-thousandths, so that sums do not depend on row order."""


class Entries(NamedTuple):
    """A log's rows for some users: one for each user, day and token, possibly repeated."""

    keys: np.ndarray
    days: np.ndarray
    tokens: np.ndarray
    counts: np.ndarray
    values: np.ndarray


class Visits(NamedTuple):
    """In the order of the keys' low halves, so that a shard's visits lie side by side."""

    keys: np.ndarray
    days: np.ndarray
    events: np.ndarray
    tokens: Rows
    counts: np.ndarray
    """For each item of `tokens`, as is `values` where the log has any."""
    values: np.ndarray
    ids: Rows | None
    """The bytes of each user's id, where they are kept."""

    def cut(self, start: int, stop: int) -> "Visits":
        rows, items = slice(start, stop), slice(self.tokens.starts[start], self.tokens.starts[stop])
        own = self.keys[rows], self.days[rows], self.events[rows], self.tokens.cut(start, stop)
        return Visits(*own, self.counts[items], self.values[items], self.ids and self.ids.cut(start, stop))

    def of_shard(self, shard: int, shards: int) -> "Visits":
        bounds = np.array([-(-(edge << 32) // shards) for edge in (shard, shard + 1)], np.uint64)
        if not len(self.keys) or bounds[0] <= self.keys[0] & LOW_32 <= self.keys[-1] & LOW_32 < bounds[1]:
            return self
        return self.cut(*np.searchsorted(self.keys & LOW_32, bounds))

    def within(self, days: range) -> "Visits":
        if not len(self.days) or (int(self.days.min()) in days and int(self.days.max()) in days):
            return self
        rows = np.flatnonzero((self.days >= days.start) & (self.days < days.stop))
        counts, values = (
            self.tokens.holding(items).take(rows).items if len(items) else items
            for items in (self.counts, self.values)
        )
        own = self.keys[rows], self.days[rows], self.events[rows], self.tokens.take(rows)
        return Visits(*own, counts, values, self.ids and self.ids.take(rows))

    def entries(self) -> Entries:
        lengths = self.tokens.lengths
        values = self.values if len(self.values) else np.zeros(len(self.counts), np.int64)
        return Entries(
            np.repeat(self.keys, lengths),
            np.repeat(self.days, lengths),
            self.tokens.items,
            self.counts,
            values,
        )

    def packed(self, parts: list[tuple[int, int]]) -> list[pa.RecordBatch]:
        """A one-row batch for each range of visits. Small numbers are stored in as few bytes as hold them."""
        first = self.days.min(keepdims=True)
        small = {"days": self.days - first, "events": self.events, "sizes": self.tokens.lengths}
        small |= {"id_sizes": self.ids.lengths} if self.ids else {}
        small = {name: values.astype(np.min_scalar_type(values.max())) for name, values in small.items()}

        def batch(start: int, stop: int) -> pa.RecordBatch:
            items = slice(self.tokens.starts[start], self.tokens.starts[stop])
            columns = {"first_day": first, "keys": self.keys[start:stop], "tokens": self.tokens.items[items]}
            columns |= {"counts": self.counts[items], "values": self.values[items]}
            columns |= {name: values[start:stop] for name, values in small.items()}
            if self.ids:
                columns["ids"] = self.ids.items[self.ids.starts[start] : self.ids.starts[stop]]
            cells = [pa.LargeListArray.from_arrays([0, len(v)], pa.array(v)) for v in columns.values()]
            return pa.RecordBatch.from_arrays(cells, list(columns))

        return [batch(*edges) for edges in parts]

    @classmethod
    def unpacked(cls, batch: pa.RecordBatch) -> "Visits":
        own = {
            name: cell.values.to_numpy() for name, cell in zip(batch.schema.names, batch.columns, strict=True)
        }
        return cls(
            own["keys"],
            np.add(own["days"], own["first_day"][0], dtype=np.int32),
            own["events"].astype(np.int32),
            Rows.from_lengths(own["sizes"], own["tokens"]),
            own["counts"],
            own["values"],
            Rows.from_lengths(own["id_sizes"], own["ids"]) if "ids" in own else None,
        )
