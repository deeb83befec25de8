"""The bucket × campaign tables of the LSH scorers, from the seeds' signatures (Algorithm 5)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lookalike.data.bundles import Bundle, Folder, read_arrays
from lookalike.data.store import Manifest
from lookalike.pipeline.converters import BlockConverters, by_block
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.side_information import dropped_features, not_finite, side_information
from lookalike.pipeline.signatures import Signer
from lookalike.scorers.information import block_values
from lookalike.scorers.similarity import bucket_table


def buckets(cutoff: Cutoff, by_value: bool) -> Manifest:
    """Each seed counts for one (Eq. 3) or, `by_value`, for the IV of its features (Eq. 7)."""
    side = side_information(cutoff)

    def make(folder: Folder) -> Manifest:
        tasks = list(zip(by_block(cutoff), side["dropped"], side["blocks"], strict=True))
        done = cutoff.engine.map(_Fit(folder, Signer.of(cutoff), by_value, side["shared"]), tasks)
        return {"blocks": [bundle for bundle, _ in done], "not_finite": sum(count for _, count in done)}

    return cutoff.cached("buckets", (side["id"], cutoff.config.signatures.model_dump(), by_value), make)


@dataclass(frozen=True)
class _Fit:
    folder: Folder
    signer: Signer
    by_value: bool
    shared: Bundle | None

    def __call__(self, task: tuple[BlockConverters, Bundle, Bundle]) -> tuple[Bundle, int]:
        table = bucket_table(self._seeds(*task))
        return self.folder.write_arrays(table), not_finite(table)

    def _seeds(
        self, block: BlockConverters, drops: Bundle, values: Bundle
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        store = self.folder.store
        sign, dropped = self.signer.load(), dropped_features(store, drops)
        arrays = read_arrays(store, values) if self.by_value else {}
        shared = read_arrays(store, self.shared) if self.shared else {}
        for lane, group in enumerate(block):
            rows, worth = group.seed_rows(), group.weights[group.seeds]
            if len(dropped.row(lane)):
                rows = rows.where(~np.isin(rows.items, dropped.row(lane)))
            if self.by_value:
                worth = worth * block_values(rows, arrays, shared)[:, lane]
            yield sign(rows), worth
