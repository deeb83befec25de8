"""For each scorer: which stored tables it needs, and the class that reads them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lookalike.data.bundles import Bundle
from lookalike.data.store import Manifest, fingerprint
from lookalike.pipeline import tables
from lookalike.pipeline.auto import auto_parts, is_lone_list, lone_list_parts
from lookalike.pipeline.buckets import buckets
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.factors import factor_parts
from lookalike.pipeline.features import features
from lookalike.pipeline.logistic import logistic_parts
from lookalike.pipeline.seeds import blocks_of, seeds
from lookalike.pipeline.side_information import side_information
from lookalike.pipeline.signatures import signatures
from lookalike.pipeline.stored_users import ShardRef, shards_of
from lookalike.pipeline.traits import shards_with_traits
from lookalike.scorers import auto, baselines, factors, information, logistic, similarity
from lookalike.scorers.base import Scorer


@dataclass(frozen=True)
class Model:
    id: str
    scorer: type[Scorer]
    shared: list[Bundle]
    blocks: list[tables.Block]
    shards: list[ShardRef]
    not_finite: int
    notes: dict[str, Any]


def _m2m(cutoff: Cutoff) -> list[Manifest]:
    only_candidates = cutoff.config.side_information.candidates == "lsh"
    return [side_information(cutoff), *([buckets(cutoff, False)] if only_candidates else [])]


_SCORERS: dict[str, tuple[type[Scorer], Callable[[Cutoff], list[Manifest]]]] = {
    "random": (baselines.Random, lambda cutoff: []),
    "activity": (baselines.Activity, lambda cutoff: []),
    "o2o": (similarity.Candidates, lambda cutoff: [buckets(cutoff, False)]),
    "m2o": (similarity.SeedSimilarity, lambda cutoff: [buckets(cutoff, False)]),
    "m2m": (information.InformationValue, _m2m),
    "mm2m": (similarity.SeedSimilarity, lambda cutoff: [buckets(cutoff, True)]),
    "logistic": (logistic.Logistic, logistic_parts),
    "factors": (factors.Factors, factor_parts),
    "auto": (auto.Auto, auto_parts),
}


def uses_signatures(cutoff: Cutoff, scorer: str) -> bool:
    only_candidates = scorer == "m2m" and cutoff.config.side_information.candidates == "lsh"
    return scorer in ("o2o", "m2o", "mm2m") or only_candidates


def model_of(cutoff: Cutoff, scorer: str) -> Model:
    """Fits whatever the store lacks. The cut-off must have a campaign with enough seeds."""
    if cutoff.only and scorer == cutoff.fitted:
        whole, wanted = model_of(replace(cutoff, only=None), scorer), blocks_of(cutoff)
        return replace(whole, blocks=[block for block in whole.blocks if block.campaigns.tolist() in wanted])
    kind, fit = (
        (auto.LoneList, lone_list_parts) if scorer == "auto" and is_lone_list(cutoff) else _SCORERS[scorer]
    )
    found, parts = seeds(cutoff), fit(cutoff)
    if issubclass(kind, logistic.Logistic):
        shards = shards_with_traits(cutoff)
    else:
        signed = signatures(cutoff) if uses_signatures(cutoff, scorer) else None
        shards = shards_of(cutoff.store, features(cutoff), found, signed)
    return Model(
        fingerprint(scorer, found["id"], blocks_of(cutoff), [part["id"] for part in parts]),
        kind,
        *tables.assemble(cutoff, parts),
        shards=shards,
        not_finite=sum(part["not_finite"] for part in parts),
        notes={key: value for part in parts for key, value in part.get("about", {}).items()},
    )
