"""A shard as scorers see it. Each column is read from the store when it is first used."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lookalike.audiences.eligibility import EVERY_CAMPAIGN
from lookalike.data.bundles import Bundle, part, read_arrays, read_part
from lookalike.data.rows import Rows, matrix_of
from lookalike.data.store import Manifest, Store
from lookalike.scorers.base import Members
from lookalike.scorers.minhash import Buckets
from lookalike.scorers.traits import standardised


@dataclass(frozen=True)
class ShardRef:
    """Where one shard's files are. This is what tasks are sent."""

    store: Store
    number: int
    size: int
    files: dict[str, Bundle]
    numbering: Bundle | None = None
    trait_sums: list[list[int]] | None = None

    def open(self) -> "StoredUsers":
        return StoredUsers(self)


def shards_of(
    store: Store, features: Manifest, seeds: Manifest | None = None, signatures: Manifest | None = None
) -> list[ShardRef]:
    refs = []
    for number, shard in enumerate(features["shards"]):
        files = {name: shard[name] for name in ("users", "ids", "rows", "recency")}
        files |= {"members": seeds["shards"][number]} if seeds else {}
        files |= {"signatures": signatures["shards"][number]} if signatures else {}
        refs.append(ShardRef(store, number, shard["size"], files, seeds["numbering"] if seeds else None))
    return refs


class StoredUsers:
    def __init__(self, ref: ShardRef) -> None:
        self.ref = ref
        self._read: dict[str, pa.RecordBatch] = {}

    def _batch(self, name: str) -> pa.RecordBatch:
        if name not in self._read:
            self._read[name] = read_part(self.ref.store, part(self.ref.files[name]))
        return self._read[name]

    @property
    def keys(self) -> np.ndarray:
        return self._batch("users")["key"].to_numpy()

    @property
    def ids(self) -> pa.Array:
        return self._batch("ids")["user_id"]

    @property
    def clauses(self) -> np.ndarray:
        return self._batch("users")["clauses"].to_numpy()

    @property
    def activity(self) -> np.ndarray:
        return matrix_of(self._batch("users")["activity"])

    @cached_property
    def features(self) -> Rows:
        return Rows.of(self._batch("rows")["features"])

    @property
    def counts(self) -> np.ndarray:
        return self._batch("recency")["count"].to_numpy()

    @property
    def ages(self) -> np.ndarray:
        return self._batch("recency")["age"].to_numpy()

    @cached_property
    def traits(self) -> np.ndarray:
        return standardised(matrix_of(self._batch("traits")["traits"]), np.array(self.ref.trait_sums))

    @cached_property
    def buckets(self) -> Buckets:
        return Buckets(**read_arrays(self.ref.store, self.ref.files["signatures"]))

    @cached_property
    def members(self) -> Members:
        """Stored by the number of every campaign that the inputs name; given by the number among those listed."""
        assert self.ref.numbering is not None
        members = Members(*(column.to_numpy() for column in self._batch("members").columns))
        numbers = np.append(
            read_arrays(self.ref.store, self.ref.numbering)["numbers"], np.int32(EVERY_CAMPAIGN)
        )
        members = members._replace(campaigns=numbers[np.minimum(members.campaigns, len(numbers) - 1)])
        return members.pick(members.campaigns >= 0) if (numbers < 0).any() else members
