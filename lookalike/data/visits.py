"""Visits: a log's rows grouped by user and day, and the compact form in which they are stored."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lookalike.data.bundles import pack_vectors, unpack_vectors
from lookalike.data.hashing import LOW_32, keys_of
from lookalike.data.rows import Rows

VALUE_UNIT = 10_000
"""Values are held as whole ten-thousandths, so that sums do not depend on row order."""
_MARK_EVERY = 1024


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

    @classmethod
    def joined(cls, parts: Sequence["Visits"]) -> "Visits":
        keys, days, events, tokens, counts, values, ids = zip(*parts, strict=True)
        own = np.concatenate(keys), np.concatenate(days), np.concatenate(events), Rows.joined(tokens)
        every = cls(*own, np.concatenate(counts), np.concatenate(values), ids[0] and Rows.joined(ids))
        return every.take(np.argsort(every.keys & LOW_32, kind="stable"))

    def take(self, rows: np.ndarray) -> "Visits":
        counts, values = (
            self.tokens.holding(items).take(rows).items if len(items) else items
            for items in (self.counts, self.values)
        )
        own = self.keys[rows], self.days[rows], self.events[rows], self.tokens.take(rows)
        return Visits(*own, counts, values, self.ids and self.ids.take(rows))

    def between(self, low: int, high: int) -> "Visits":
        """Those whose key has its low half in this range."""
        if not len(self.keys) or low <= self.keys[0] & LOW_32 <= self.keys[-1] & LOW_32 < high:
            return self
        start, stop = self.places([low, high])
        rows, items = slice(start, stop), slice(self.tokens.starts[start], self.tokens.starts[stop])
        own = self.keys[rows], self.days[rows], self.events[rows], self.tokens.cut(start, stop)
        return Visits(*own, self.counts[items], self.values[items], self.ids and self.ids.cut(start, stop))

    def places(self, edges: Sequence[int]) -> list[int]:
        return np.searchsorted(self.keys & LOW_32, np.array(edges, np.uint64)).tolist()

    def within(self, days: range) -> "Visits":
        if not len(self.days) or (int(self.days.min()) in days and int(self.days.max()) in days):
            return self
        return self.take(np.flatnonzero((self.days >= days.start) & (self.days < days.stop)))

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

    def packed(self, edges: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """A one-row batch for each range of keys. A key is left out where its id can give it again."""
        first, ids = self.days.min(keepdims=True), self.ids
        small = {"days": self.days - first, "events": self.events, "sizes": self.tokens.lengths}
        small = {
            name: _narrowed(v) for name, v in (small | ({"id_sizes": ids.lengths} if ids else {})).items()
        }
        for start, stop in pairwise(self.places(edges)):
            marked = np.append(np.arange(start, stop, _MARK_EVERY), stop)
            marks = np.stack(
                [marked, self.tokens.starts[marked], ids.starts[marked] if ids else marked], axis=1
            )
            items, text = slice(*marks[[0, -1], 1]), slice(*marks[[0, -1], 2])
            columns = {"marks": (marks - marks[0]).ravel(), "marked_keys": self.keys[marked[:-1]] & LOW_32}
            columns |= {"tokens": self.tokens.items[items], "counts": self.counts[items]}
            columns |= {"values": self.values[items], "first_day": first}
            columns |= {name: v if len(v) == 1 else v[start:stop] for name, v in small.items()}
            yield pack_vectors(columns | ({"ids": ids.items[text]} if ids else {"keys": self.keys[text]}))

    @classmethod
    def unpacked(cls, batch: pa.RecordBatch, low: int, high: int) -> "Visits":
        """The visits `between` two edges. Marks spare it the unpacking of most others."""
        own = unpack_vectors(batch)
        first, last = np.searchsorted(own["marked_keys"], np.array([low, high], np.uint64)).tolist()
        rows, items, text = map(slice, *own["marks"].reshape(-1, 3)[[max(first - 1, 0), last]].tolist())

        def widened(name: str) -> np.ndarray:
            values = own[name]
            return np.full(rows.stop - rows.start, values if len(values) == 1 else values[rows], np.int32)

        ids = Rows.from_lengths(widened("id_sizes"), own["ids"][text]) if "ids" in own else None
        keys = keys_of(ids.text()) if ids else own["keys"][rows]
        tokens, days = (
            Rows.from_lengths(widened("sizes"), own["tokens"][items]),
            widened("days") + own["first_day"],
        )
        return cls(
            keys, days, widened("events"), tokens, own["counts"][items], own["values"][items], ids
        ).between(low, high)


def edge_of(shard: int, shards: int) -> int:
    """The least low half of a key in a shard."""
    return -(-(shard << 32) // shards)


def ranges_met(shard: int, shards: int, ranges: int) -> range:
    """Which of so many equal ranges of keys a shard has a share in."""
    return range(shard * ranges // shards, -(-(shard + 1) * ranges // shards))


def _narrowed(values: np.ndarray) -> np.ndarray:
    """In as few bytes as hold the largest, and only once if all are the same."""
    most = values.max()
    return (values[:1] if values.min() == most else values).astype(np.min_scalar_type(most))
