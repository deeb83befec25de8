"""One shard's view of a live campaign: who was in its audience, who saw its ads and who converted."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from lookalike.data.bundles import Bundle, Folder, Part, part, read_arrays, read_parquet, read_parts
from lookalike.data.hashing import GOLDEN, keys_of, locate, shard_of
from lookalike.data.logs import Slice
from lookalike.data.store import Manifest, Store
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.ingest import FIELD_SEPARATOR, IMPRESSION_FIELDS
from lookalike.pipeline.seeds import campaign_tokens

_NO_MEMBERS = pa.schema(
    {"key": pa.uint64(), "campaign": pa.int32(), "rank": pa.int64(), "control": pa.bool_()}
)


@dataclass(frozen=True)
class Pairs:
    """Users with a campaign's number each, and the day of a conversion or an impression."""

    keys: np.ndarray
    campaigns: np.ndarray
    days: np.ndarray

    @property
    def ids(self) -> np.ndarray:
        return pair_ids(self.keys, self.campaigns)


def pair_ids(keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return keys + numbers.astype(np.uint64) * GOLDEN


@dataclass(frozen=True)
class Responses:
    """What a task is sent. `numbering` turns the logs' tokens into campaigns and targeting methods."""

    store: Store
    numbering: Bundle
    audience: list[Part]
    impressions: Slice
    conversions: Slice
    earlier_conversions: Slice

    def members(self) -> pa.Table:
        return read_parts(self.store, self.audience) if self.audience else _NO_MEMBERS.empty_table()

    def converted(self, earlier: bool = False) -> Pairs:
        """A campaign that is not being measured has the number -1."""
        entries = (self.earlier_conversions if earlier else self.conversions).entries()
        tokens = read_arrays(self.store, self.numbering)["campaign_tokens"]
        return Pairs(entries.keys, locate(tokens, entries.tokens), entries.days)

    def exposed(self) -> tuple[Pairs, np.ndarray]:
        """The impressions, and the number of each one's method or -1."""
        entries, numbers = self.impressions.entries(), read_arrays(self.store, self.numbering)
        shown = locate(numbers["impression_tokens"], entries.tokens)
        return Pairs(entries.keys, numbers["campaigns"][shown], entries.days), numbers["methods"][shown]


@dataclass(frozen=True)
class Live:
    """The campaigns and the (advertiser, method) pairs in the order of their numbers, and each shard."""

    campaigns: list[str]
    methods: list[tuple[str, str]]
    shards: list[Responses]


def live(cutoff: Cutoff, audience: Manifest, shards: int, passing: Folder) -> Live:
    """Over the holdout window after the cut-off. `audience` may be empty."""
    window, impressions = cutoff.after(cutoff.config.windows.holdout), cutoff.log("impressions")
    tokens = impressions.tokens(window)
    fields = [text.split(FIELD_SEPARATOR) for text in tokens["value"].to_pylist()]
    ads = [(row[0], row[IMPRESSION_FIELDS.index("method")]) for row in fields]
    files = audience.get("files", [])
    names = sorted({name for name, _ in ads} | {name for file in files for name in file["campaigns"]})
    used = [(cutoff.campaigns[name].advertiser or "", method) for name, method in ads]
    methods = sorted({pair for pair in used if pair[1]})
    campaign_numbers, method_numbers = ({key: i for i, key in enumerate(keys)} for keys in (names, methods))
    numbering = passing.write_arrays(
        {
            "campaign_tokens": campaign_tokens(names),
            "impression_tokens": tokens["token"].to_numpy(),
            "campaigns": np.array([campaign_numbers[name] for name, _ in ads], np.int32),
            "methods": np.array([method_numbers.get(pair, -1) for pair in used], np.int32),
        }
    )
    spread = cutoff.engine.map(partial(_by_shard, passing, campaign_tokens(names), shards), files)
    logs = zip(
        cutoff.slices(impressions, window, shards),
        cutoff.slices(cutoff.log("conversions"), window, shards),
        cutoff.slices(cutoff.log("conversions"), cutoff.before(cutoff.config.windows.features), shards),
        strict=True,
    )
    tasks = [
        Responses(cutoff.store, numbering, [part(bundle, shard) for bundle in spread], *slices)
        for shard, slices in enumerate(logs)
    ]
    return Live(names, methods, tasks)


def _by_shard(passing: Folder, tokens: np.ndarray, shards: int, file: Manifest) -> Bundle:
    rows = read_parquet(passing.store, {"path": file["path"], "checksum": file["checksum"]}).read()
    keys, campaigns = keys_of(rows["user_id"]), locate(tokens, keys_of(rows["campaign_id"]))
    table = pa.table([keys, campaigns, rows["rank"], rows["control"]], schema=_NO_MEMBERS)
    return passing.write(table.take(own) for own in positions(shard_of(keys, shards), shards))


def positions(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """Where each of 0 to count - 1 stands in `numbers`. Negative numbers are passed over."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.searchsorted(numbers[order], np.arange(count + 1)))[1:-1]
