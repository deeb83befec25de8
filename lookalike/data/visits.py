"""Visits: a log's rows grouped by user and day, and the compact form in which they are stored."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lookalike.data.bundles import pack_vectors, unpack_vectors
from lookalike.data.hashing import LOW_32, keys_of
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

    def packed(self, parts: Iterable[tuple[int, int]]) -> Iterator[pa.RecordBatch]:
        """A one-row batch for each range of visits. A key is left out where its id can give it again."""
        first, ids = self.days.min(keepdims=True), self.ids
        small = {"days": self.days - first, "events": self.events, "sizes": self.tokens.lengths}
        small = {
            name: _narrowed(v) for name, v in (small | ({"id_sizes": ids.lengths} if ids else {})).items()
        }
        for start, stop in parts:
            items = slice(self.tokens.starts[start], self.tokens.starts[stop])
            columns = {
                "visits": np.array([stop - start]),
                "first_day": first,
                "tokens": self.tokens.items[items],
            }
            columns |= {"counts": self.counts[items], "values": self.values[items]}
            columns |= {name: v if len(v) == 1 else v[start:stop] for name, v in small.items()}
            if ids:
                columns["ids"] = ids.items[ids.starts[start] : ids.starts[stop]]
            else:
                columns["keys"] = self.keys[start:stop]
            yield pack_vectors(columns)

    @classmethod
    def unpacked(cls, batch: pa.RecordBatch) -> "Visits":
        own = unpack_vectors(batch)

        def widened(name: str) -> np.ndarray:
            return np.full(own["visits"][0], own[name], np.int32)

        ids = Rows.from_lengths(widened("id_sizes"), own["ids"]) if "ids" in own else None
        keys = keys_of(ids.text()) if ids else own["keys"]
        tokens = Rows.from_lengths(widened("sizes"), own["tokens"])
        days = widened("days") + own["first_day"]
        return cls(keys, days, widened("events"), tokens, own["counts"], own["values"], ids)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """In as few bytes as hold the largest, and only once if all are the same."""
    most = values.max()
    return (values[:1] if values.min() == most else values).astype(np.min_scalar_type(most))
