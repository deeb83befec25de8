"""A model's stored tables: arrays that all campaigns share, and arrays for each block."""

import threading
from dataclasses import dataclass

import numpy as np

from lookalike.data.bundles import Arrays, Bundle, read_arrays
from lookalike.data.hashing import key_of, keys_of
from lookalike.data.store import Manifest, Store, fingerprint
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.seeds import blocks_of, seeds

_loading = threading.Lock()
_loaded: dict[str, tuple[Arrays, list[Arrays]]] = {}


@dataclass(frozen=True)
class Block:
    """Up to 64 campaigns that are scored together, and where their tables are."""

    campaigns: np.ndarray
    salts: np.ndarray
    bundles: list[Bundle]

    @property
    def bytes(self) -> int:
        """Scorers keep copies of some tables beside the stored ones."""
        return sum(bundle["ends"][-1] for bundle in self.bundles) * 3 // 2


def assemble(
    cutoff: Cutoff, parts: list[Manifest], chosen: list[int] | None = None
) -> tuple[list[Bundle], list[Block]]:
    """From stages that each have `shared` arrays, or `blocks` for all or the `chosen` blocks, or both."""
    salts, every = keys_of(seeds(cutoff)["campaigns"], key_of("random")), blocks_of(cutoff)
    blocks = [
        Block(
            np.array(block, np.int32), salts[block], [part["blocks"][i] for part in parts if "blocks" in part]
        )
        for i, block in enumerate(every if chosen is None else [every[i] for i in chosen])
    ]
    return [part["shared"] for part in parts if part.get("shared")], blocks


def read(store: Store, shared: list[Bundle], blocks: list[Block]) -> tuple[Arrays, list[Arrays]]:
    def merged(bundles: list[Bundle]) -> Arrays:
        return {name: array for bundle in bundles for name, array in read_arrays(store, bundle).items()}

    return merged(shared), [merged(b.bundles) | {"campaigns": b.campaigns, "salts": b.salts} for b in blocks]


def load(store: Store, shared: list[Bundle], blocks: list[Block]) -> tuple[Arrays, list[Arrays]]:
    """As `read`, for the tasks of one pass: a process keeps the tables that it was last asked for."""
    key = fingerprint(shared, [(b.campaigns.tolist(), b.salts.tolist(), b.bundles) for b in blocks])
    with _loading:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = read(store, shared, blocks)
        return _loaded[key]


def unload() -> None:
    with _loading:
        _loaded.clear()
