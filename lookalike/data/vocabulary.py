"""Which tokens are features: numbers go into buckets, banned ones are left out, pool filters are marked."""

import fnmatch
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lookalike.data.files.layout import fold
from lookalike.data.hashing import encode, keys_of
from lookalike.data.logs import ALWAYS, Log
from lookalike.data.shards import Tokens

BUCKETS = 10
Clause = tuple[str, tuple[str, ...]]
"""A column, and the values of which a user must have one."""
_NUMBER = r"^[-+]?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?$"
_NOT_KNOWN = ("", "na", "n/a", "nan", "null", "none", "unknown", "-", "?")


def tokens_of(log: Log, days: range) -> pa.Table:
    """`token`, `column` and `value`, and the value as a feature (`label`)."""
    table = log.tokens(days)
    columns = pa.array(log.columns, pa.large_string()).take(table["column"])
    return pa.table(
        {"token": table["token"], "column": columns, "value": table["value"], "label": table["value"]}
    )


def bucketed(users: Log, categories: Collection[str]) -> pa.Table:
    """As `tokens_of`, with each column of numbers labelled by decile."""
    table = tokens_of(users, ALWAYS)
    if not len(table):
        return table
    rows = pa.concat_tables(users.token_tables(ALWAYS)).group_by("token").aggregate([("rows", "sum")])
    table, kept = table.join(rows, "token"), {fold(name) for name in categories}
    columns = []
    for name in users.columns:
        column = table.filter(pc.equal(table["column"], name))
        if fold(name) not in kept:
            labels = _deciles(column["value"].combine_chunks(), column["rows_sum"].to_numpy())
            column = column.set_column(column.schema.get_field_index("label"), "label", labels)
        columns.append(column.drop_columns("rows_sum"))
    return pa.concat_tables(columns)


def _deciles(values: pa.Array, rows: np.ndarray) -> pa.Array:
    """Numbers with leading zeros are codes, and a few distinct numbers are already categories."""
    numeric = pc.match_substring_regex(values, _NUMBER)
    unknown = pc.is_in(pc.utf8_lower(values), pa.array(_NOT_KNOWN, values.type))
    if numeric.true_count <= BUCKETS or numeric.true_count + unknown.true_count < len(values):
        return values
    numbers = values.filter(numeric).cast(pa.float64()).to_numpy()
    weights = rows[numeric.to_numpy(zero_copy_only=False)]
    tops = np.unique(
        np.quantile(numbers, np.arange(1, BUCKETS + 1) / BUCKETS, weights=weights, method="inverted_cdf")
    )
    names = [
        f"up to {tops[0]:.12g}",
        *(f"{a:.12g} to {b:.12g}" for a, b in pairwise(tops)),
    ]
    return pc.replace_with_mask(
        values, numeric, pa.array(names, values.type).take(np.searchsorted(tops, numbers))
    )


def _in_columns(columns: pa.ChunkedArray, wanted: str) -> np.ndarray:
    names = [name for name in pc.unique(columns).to_pylist() if fnmatch.fnmatchcase(fold(name), fold(wanted))]
    return pc.is_in(columns, pa.array(names, columns.type)).to_numpy()


def banned(columns: pa.ChunkedArray, values: pa.ChunkedArray, patterns: Sequence[str]) -> np.ndarray:
    """A pattern is a column, or `column=value` where `*` matches anything. Letter case is ignored."""
    found = np.zeros(len(columns), bool)
    for pattern in patterns:
        column, _, value = pattern.partition("=")
        like = (value.strip() or "*").replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")
        matching = pc.match_like(values, like.replace("*", "%"), ignore_case=True).to_numpy()
        found |= _in_columns(columns, column) & matching
    return found


def number_features(
    table: pa.Table, never_use: Sequence[str], private: Sequence[str], clauses: Sequence[Clause]
) -> tuple[Tokens, pa.Table]:
    """The meaning of each token, and the features (`key`, `column`, `value`) in the order of their keys."""
    table = table.take(encode(table["token"].to_numpy())[1])  # common tokens stay first, and so in the cache
    met = np.zeros(len(table), np.uint64)
    for bit, (column, values) in enumerate(clauses):
        wanted = pc.utf8_lower(pa.array([value.strip() for value in values], pa.large_string()))
        matching = pc.is_in(pc.utf8_lower(table["value"]), wanted).to_numpy()
        met[_in_columns(table["column"], column) & matching] |= np.uint64(1 << bit)
    allowed = np.flatnonzero(~banned(table["column"], table["value"], never_use))
    named = table.take(allowed)
    names = pc.binary_join_element_wise(named["column"], named["label"], pa.scalar("=", pa.large_string()))
    keys, firsts, numbers = np.unique(keys_of(names), return_index=True, return_inverse=True)
    features = np.full(len(table), -1, np.int32)
    features[allowed] = numbers
    vocabulary = pa.table(
        {"key": keys, "column": named["column"].take(firsts), "value": named["label"].take(firsts)}
    )
    marked = banned(vocabulary["column"], vocabulary["value"], private).astype(np.uint8)
    return Tokens(table["token"].to_numpy(), features, met, marked), vocabulary
