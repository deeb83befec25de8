"""Stage 2: the signature matrix (Algorithm 3), one row of buckets for each user, shard by shard."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lookalike.config.methods import Signatures
from lookalike.data.bundles import Bundle, Folder, read_arrays
from lookalike.data.rows import Rows
from lookalike.data.store import Manifest, Store
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import features
from lookalike.pipeline.stored_users import ShardRef, shards_of
from lookalike.scorers import minhash


@dataclass(frozen=True)
class Signer:
    """Hashes rows of one cut-off's features."""

    store: Store
    holders: Bundle
    pool: int
    settings: Signatures

    @classmethod
    def of(cls, cutoff: Cutoff) -> "Signer":
        built = features(cutoff)
        return cls(cutoff.store, built["holders"], built["pool"], cutoff.config.signatures)

    def load(self) -> Callable[[Rows], np.ndarray]:
        known, settings = read_arrays(self.store, self.holders), self.settings
        weights = (
            minhash.inverse_frequency(known["holders"], self.pool) if settings.weighting == "idf" else None
        )
        shared, any_private = known["private"] == 0, known["private"].any()

        def sign(rows: Rows) -> np.ndarray:
            rows = rows.where(shared[rows.items]) if any_private else rows
            return minhash.signatures(
                rows, known["keys"], settings.bands, settings.rows, settings.seed, weights
            )

        return sign


def signatures(cutoff: Cutoff) -> Manifest:
    built = features(cutoff)

    def make(folder: Folder) -> Manifest:
        done = cutoff.engine.map(partial(_sign, folder, Signer.of(cutoff)), shards_of(cutoff.store, built))
        commonest = sum((Counter(counts) for _, _, counts in done), Counter[int]())
        return {
            "shards": [bundle for bundle, _, _ in done],
            "signed": sum(signed for _, signed, _ in done),
            "commonest": max(commonest.values(), default=0),
        }

    return cutoff.cached("signatures", (built["id"], cutoff.config.signatures.model_dump()), make)


def _sign(folder: Folder, signer: Signer, shard: ShardRef) -> tuple[Bundle, int, dict[int, int]]:
    buckets = signer.load()(shard.open().features)
    whole, counts = np.unique(minhash.whole_keys(buckets)[minhash.signed(buckets)], return_counts=True)
    top = np.argsort(counts)[-8:]
    bundle = folder.write_arrays(minhash.Buckets.of(buckets)._asdict())
    return bundle, int(counts.sum()), dict(zip(whole[top].tolist(), counts[top].tolist(), strict=True))
