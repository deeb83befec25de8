"""The stages of `auto`: its terms at this cut-off, and their weights, learned one holdout window earlier."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lookalike.config.sizes import Size
from lookalike.data.bundles import Bundle, Folder
from lookalike.data.store import Manifest
from lookalike.pipeline import tables
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.factors import factor_parts, latent_factors, shared_converters
from lookalike.pipeline.features import features
from lookalike.pipeline.logistic import forward, look_alike, names_of, past_cutoffs
from lookalike.pipeline.panels import PanelRef, panels
from lookalike.pipeline.seeds import blocks_of, seeds
from lookalike.pipeline.side_information import not_finite, side_information
from lookalike.pipeline.tables import Block
from lookalike.pipeline.traits import columns
from lookalike.scorers import auto, blending
from lookalike.scorers.lanes import LANES

_BLEND_BLOCKS, _LONE_LIST = 4, 30
_HALF_TRUST = 20
"""With this many converters, a campaign is scored half by the weights for those with few."""
_SHORTLIST_POOL, _SHORTLIST_TIMES, _SHORTLIST_LEAST, _SHORTLIST_MOST = 200_000, 5, 0.2, 0.5


def _context(cutoff: Cutoff) -> Manifest:
    found, everyone = seeds(cutoff), np.concatenate(blocks_of(replace(cutoff, only=None)))

    def make(folder: Folder) -> Manifest:
        converters = np.array(found["converters"])
        sizes = np.log(converters + 10.0)
        arrays = {
            "sizes": np.clip(sizes - sizes[everyone].mean(), -2, 2).astype(np.float32),
            "trust": (converters / (converters + _HALF_TRUST)).astype(np.float32),
            "window": np.array([cutoff.config.windows.features]),
        }
        return {"shared": folder.write_arrays(arrays), "not_finite": 0}

    return cutoff.cached(
        "campaign_sizes", (found["id"], everyone.tolist(), cutoff.config.windows.features), make
    )


def terms(cutoff: Cutoff, blocks: list[int] | None = None) -> list[Manifest]:
    """All that `auto` reads but its weights, for all blocks or for some."""
    side = side_information(cutoff)
    chosen = range(len(side["blocks"])) if blocks is None else blocks
    own = [side | {"blocks": [side[kind][i] for i in chosen]} for kind in ("blocks", "dropped")]
    *fitted, _ = cutoff.space.side_by_side(
        partial(forward, cutoff, names_of(cutoff, blocks)),
        partial(look_alike, cutoff, blocks),
        partial(latent_factors, cutoff),
    )
    return [*factor_parts(cutoff), shared_converters(cutoff), _context(cutoff), *own, *fitted]


@dataclass(frozen=True)
class Lesson:
    """A past cut-off's terms, and a panel with what came after it."""

    panel: PanelRef
    shared: list[Bundle]
    blocks: list[Block]
    include_converters: np.ndarray
    by_value: bool

    def sample(self, number: int) -> blending.Sample:
        panel = self.panel.load()
        shared, (block,) = tables.read(self.panel.store, self.shared, [self.blocks[number]])
        barred = panel.converters.pick(~self.include_converters[panel.converters.campaigns])
        return blending.sample(
            auto.Auto(panel, shared), block, panel.signed_weights(number * LANES, self.by_value, barred)
        )


def lesson(cutoff: Cutoff) -> tuple[Cutoff, list[str], Lesson] | None:
    """Where the weights are learned, and the ids of what they depend on. A few blocks are enough."""
    config, past = cutoff.config, next(iter(past_cutoffs(cutoff)), None)
    if past is None or not (count := len(blocks_of(past))):
        return None
    chosen = None if count <= _BLEND_BLOCKS else [i * count // _BLEND_BLOCKS for i in range(_BLEND_BLOCKS)]
    parts, names = terms(past, chosen), [name for block in names_of(past, chosen) for name in block]
    drawn = panels(past, [names], config.windows.holdout, config.training.entries, whole=True)
    shared, blocks = tables.assemble(past, parts, chosen)
    include = [cutoff.campaigns[name].shape.include_converters for name in names]
    ids = [drawn.id, *(part["id"] for part in parts), str(include)]
    return (
        past,
        ids,
        Lesson(drawn.groups[0][0], shared, blocks, np.array(include), config.audience.weight_by_value),
    )


def blend(cutoff: Cutoff) -> Manifest:
    past, ids, source = lesson(cutoff) or (None, [], None)

    def make(folder: Folder) -> Manifest:
        learned = (
            cutoff.engine.call(
                partial(blending.fit, cutoff.engine.map(source.sample, range(len(source.blocks))))
            )
            if source
            else None
        )
        weights = auto.FIXED if learned is None else learned
        about: Manifest = {
            "weights": {
                term: round(float(weight), 3) for term, weight in zip(auto.TERMS, weights[:, 0], strict=True)
            }
        }
        if past is None or learned is None:
            about["note"] = (
                "auto used its fixed weights: there is too little dated history to learn them from."
            )
        else:
            about["learned_at"] = str(past.as_of)
        return {
            "shared": folder.write_arrays({"blend": weights}),
            "not_finite": not_finite({"": weights}),
            "about": about,
        }

    return cutoff.cached("blend", ids, make)


def shortlist(cutoff: Cutoff, parts: list[Manifest]) -> list[Manifest]:
    """Two phases pay on a large pool with so few campaigns that most users are far from every audience."""
    found, active = seeds(cutoff), np.concatenate(blocks_of(replace(cutoff, only=None)))
    wanted = [
        Size.parse(cutoff.campaigns[found["campaigns"][n]].shape.size).ranks(found["eligible"][n])[1]
        / max(found["eligible"][n], 1)
        for n in active
    ]
    shares = np.maximum(_SHORTLIST_TIMES * np.array(wanted), _SHORTLIST_LEAST)
    filtered = any(shape.pool for shape in cutoff.campaigns.shapes) or cutoff.config.suppressions
    if features(cutoff)["pool"] < _SHORTLIST_POOL or shares.sum() > _SHORTLIST_MOST or filtered:
        return []
    drawn = panels(
        cutoff, names_of(cutoff), None, cutoff.config.training.entries, cutoff.config.training.partitions
    )

    def make(folder: Folder) -> Manifest:
        floors = partial(_floors, folder, drawn.groups[0][0], *tables.assemble(cutoff, parts), shares)
        return {"blocks": [cutoff.engine.call(floors)], "not_finite": 0}

    return [cutoff.cached("shortlist", ([part["id"] for part in parts], shares.tolist()), make)]


def _floors(
    folder: Folder, ref: PanelRef, shared: list[Bundle], blocks: list[Block], shares: np.ndarray
) -> Bundle:
    panel, (arrays, (block,)) = ref.load(), tables.read(folder.store, shared, blocks)
    tile, open_to = (
        auto.Auto(panel, arrays).cheap(block),
        np.maximum(-panel.signed_weights(0, False, None), 0) + 1e-9,
    )
    floors = [
        np.quantile(tile[:, lane], 1 - share, weights=open_to[:, lane], method="inverted_cdf")
        for lane, share in enumerate(shares)
    ]
    return folder.write_arrays({"shortlist": np.array(floors, np.float32)})


def is_lone_list(cutoff: Cutoff) -> bool:
    """One uploaded list has no dates to learn from and no other campaign to borrow from. No blend beats `m2m` there."""
    config, sizes = cutoff.config, seeds(cutoff)["seen"]
    return (
        config.conversions is None
        and config.events is not None
        and len(sizes) == 1
        and sizes[0] >= _LONE_LIST
    )


def lone_list_parts(cutoff: Cutoff) -> list[Manifest]:
    note = "auto ranked by its m2m term alone, which does best on a single list without dates."
    return [side_information(cutoff), columns(cutoff), {"id": "", "not_finite": 0, "about": {"note": note}}]


def auto_parts(cutoff: Cutoff) -> list[Manifest]:
    parts = terms(cutoff)
    penalties = {
        "about": {"penalties": {"forward": parts[-2]["penalty"], "look_alike": parts[-1]["penalty"]}}
    }
    return [*parts, blend(cutoff), *shortlist(cutoff, parts), {"id": "", "not_finite": 0, **penalties}]
