"""Pieces: any log in reduced form, as visits that are split by ranges of the user's key.

Events, conversions, attributes, lists and impressions all reduce to (user, day, token, count),
where a token is the key of a column's value. A piece is made once from a batch of input rows.
"""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lookalike import limits
from lookalike.data import grouping
from lookalike.data.bundles import Bundle, Folder, Part, part
from lookalike.data.files.tidying import tidied
from lookalike.data.hashing import encode, key_of, keys_of, locate
from lookalike.data.rows import Rows, chunks_of, spans_of, tally
from lookalike.data.visits import VALUE_UNIT, Visits, edge_of, ranges_met
from lookalike.errors import InputError

_PART_ROWS, _LEAST_PART_ROWS = 200_000, 6000


class Piece(TypedDict):
    rows: Bundle | None
    tokens: Bundle | None
    days: list[list[int]]
    """For each day: the day, usable rows, rows lacking an id or a campaign, and a digest of the content."""
    undated: int
    filled: list[int]
    """For each token column, the rows that have a value in it."""
    sketch: list[int]
    """HyperLogLog registers over the users, for choosing the number of shards."""


@dataclass(frozen=True)
class Reducer:
    """Turns a batch with `user_id`, `day`, `f0`, `f1`, … and maybe `value` into a stored piece."""

    folder: Folder
    setting: str
    columns: tuple[str, ...]
    """What each token column is called. A nameless column (the campaign) is required in every row."""
    forgotten: np.ndarray
    """Keys of users whose rows must not be stored."""
    keep_ids: bool = False

    def __call__(self, batch: pa.Table) -> Piece:
        batch = batch.set_column(
            batch.schema.get_field_index("user_id"), "user_id", self._checked(batch["user_id"], "user")
        )
        keys = keys_of(batch["user_id"])
        if len(self.forgotten):
            kept = locate(self.forgotten, keys) < 0
            batch, keys = batch.filter(kept), keys[kept]
        text = [self._checked(batch[f"f{i}"], name) for i, name in enumerate(self.columns)]
        rows = self._hashed(batch, keys, text)
        visits, firsts = grouping.group(rows)
        piece = Piece(
            rows=None,
            tokens=None,
            days=grouping.count_days(rows),
            undated=batch["day"].null_count,
            filled=[int(np.count_nonzero(column)) for column in rows.tokens],
            sketch=grouping.sketch(visits.keys).tolist(),
        )
        if len(firsts):
            ids = Rows.of_text(batch["user_id"]).take(firsts) if self.keep_ids else None
            piece["rows"] = self._write(visits._replace(ids=ids), len(keys))
            piece["tokens"] = self.folder.write([_names(text, rows.tokens)])
        return piece

    def _checked(self, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
        column = tidied(column)
        longest = max((int(np.diff(spans_of(chunk)[0]).max()) for chunk in chunks_of(column)), default=0)
        if longest > limits.VALUE_BYTES:
            raise InputError(
                f"`{self.setting}` has a value of {longest:,} bytes in its {name or 'campaign'} column; "
                f"the limit is {limits.VALUE_BYTES:,}. Shorten such values or map another column."
            )
        return column

    def _hashed(self, batch: pa.Table, keys: np.ndarray, text: list[pa.ChunkedArray]) -> grouping.Hashed:
        tokens = np.empty((len(text), len(keys)), np.uint64)
        for column, name, row in zip(text, self.columns, tokens, strict=True):
            keys_of(column, key_of(name), into=row)
        if self.columns == ("",):
            keys = np.where(tokens[0] != 0, keys, np.uint64(0))
        days, dated = batch["day"], np.ones(len(keys), bool)
        if days.null_count:
            days, dated = days.fill_null(0), pc.is_valid(days).to_numpy()
        days = np.concatenate([keys[:0], *chunks_of(days)], dtype=np.int32, casting="unsafe")
        return grouping.Hashed(keys, days, dated, tokens, _whole_values(batch))

    def _write(self, visits: Visits, rows: int) -> Bundle:
        bits = max((rows // _PART_ROWS).bit_length(), min(4, (rows // _LEAST_PART_ROWS).bit_length()))
        return self.folder.write(visits.packed([edge_of(i, 2**bits) for i in range(2**bits + 1)]))


def _names(text: list[pa.ChunkedArray], tokens: np.ndarray) -> pa.Table:
    tables = []
    for index, (column, keys) in enumerate(zip(text, tokens, strict=True)):
        codes, firsts = encode(keys)
        named = keys[firsts] != 0
        names = {
            "token": keys[firsts[named]],
            "column": np.full(named.sum(), index, np.int16),
            "value": Rows.picked([Rows.of_text(chunk) for chunk in chunks_of(column)], firsts[named]).text(),
            "rows": tally(codes, len(firsts))[named],
        }
        tables.append(pa.table(names))
    return pa.concat_tables(tables)


def _whole_values(batch: pa.Table) -> np.ndarray:
    if "value" not in batch.schema.names:
        return np.zeros(0, np.int64)
    values = np.nan_to_num(np.asarray(batch["value"].fill_null(0), np.float64), posinf=0, neginf=0)
    return np.rint(np.clip(values, -1e10, 1e10) * VALUE_UNIT).astype(np.int64)


def parts_for(piece: Piece, shard: int, shards: int) -> list[Part]:
    """The parts of a piece whose key range meets a shard's."""
    if piece["rows"] is None:
        return []
    parts = len(piece["rows"]["ends"]) - 1
    return [part(piece["rows"], i) for i in ranges_met(shard, shards, parts)]
