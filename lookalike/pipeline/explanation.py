"""Takes one user's score apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.audiences.eligibility import Eligibility
from lookalike.data.hashing import keys_of, locate, shard_of
from lookalike.data.rows import Rows
from lookalike.pipeline import tables
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import feature_names, features
from lookalike.pipeline.models import Model, model_of
from lookalike.pipeline.seeds import rules_for, seeds
from lookalike.pipeline.signatures import Signer
from lookalike.pipeline.stored_users import StoredUsers, shards_of
from lookalike.scorers import auto
from lookalike.scorers.base import CONVERTER, Arrays, Members
from lookalike.scorers.minhash import Buckets

_MOST_FEATURES = 2000
"""Of a user's features, the most recent so many are weighed."""


@dataclass
class _Variants:
    """The user, then the user without each of some features. Everything else about them stays."""

    keys: np.ndarray
    activity: np.ndarray
    traits: np.ndarray
    features: Rows
    counts: np.ndarray
    ages: np.ndarray
    buckets: Buckets
    members: Members


def _variants(cutoff: Cutoff, users: StoredUsers, row: int, left_out: np.ndarray) -> _Variants:
    copies = np.full(len(left_out) + 1, row)
    rows = users.features.take(copies)
    kept = np.ones(len(rows.items), bool)
    kept[rows.starts[1:-1] + left_out] = False
    counts, ages = (
        users.features.holding(items).take(copies).items[kept] for items in (users.counts, users.ages)
    )
    own = users.members.pick(users.members.users == row)
    members = own.pick(np.repeat(np.arange(len(own.users)), len(copies)))._replace(
        users=np.tile(np.arange(len(copies), dtype=np.int32), len(own.users))
    )
    traits = users.traits[copies] if "traits" in users.ref.files else np.zeros(0)
    signatures = (
        Signer.of(cutoff).load()(rows.where(kept))
        if "signatures" in users.ref.files
        else np.zeros((0, 0), np.uint32)
    )
    return _Variants(
        users.keys[copies],
        users.activity[copies],
        traits,
        rows.where(kept),
        counts,
        ages,
        Buckets.of(signatures),
        members,
    )


def find_user(cutoff: Cutoff, user_id: str) -> tuple[StoredUsers, int]:
    """The user's shard, and their row in it or -1."""
    shards, key = shards_of(cutoff.store, features(cutoff), seeds(cutoff)), keys_of([user_id])
    users = shards[shard_of(key, len(shards))[0]].open()
    return users, int(locate(users.keys, key)[0])


def why_ineligible(cutoff: Cutoff, users: StoredUsers, row: int, campaign: str) -> str | None:
    if row < 0:
        return "not in the pool: no event in the feature window"
    names = seeds(cutoff)["campaigns"]
    number, rules = names.index(campaign), rules_for(cutoff, names)
    eligibility = Eligibility(rules, users.clauses, users.members)
    if not eligibility.violations(
        np.array([number], np.int32), Rows(np.arange(2), np.array([row], np.int32))
    ).any():
        return None
    if users.clauses[row] & rules.clauses[number] != rules.clauses[number]:
        return "outside the pool filter"
    own = users.members.within(np.array([number], np.int32))
    return (
        "converted already"
        if (own.flags[own.users == row] & rules.barring[number] & CONVERTER).any()
        else "suppressed"
    )


def take_apart(cutoff: Cutoff, scorer: str, shard: int, row: int, campaign: str) -> dict[str, Any]:
    """`score`; `features`, each with how far the score would fall without it; and for `auto`, `terms`."""
    model: Model = model_of(cutoff, scorer)
    number, users = seeds(cutoff)["campaigns"].index(campaign), model.shards[shard].open()
    stored = next(block for block in model.blocks if number in block.campaigns)
    lane, (shared, (block,)) = (
        list(stored.campaigns).index(number),
        tables.read(cutoff.store, model.shared, [stored]),
    )
    own = users.features.row(row)
    weighed = np.argsort(users.features.holding(users.ages).row(row), kind="stable")[
        : min(_MOST_FEATURES, 10**7 // max(len(own), 1))
    ]
    scoring = model.scorer(_variants(cutoff, users, row, weighed), shared)
    scores = scoring.score(block)[:, lane]
    effects = scores[0] - scores[1:]
    order = [i for i in np.argsort(-effects, kind="stable") if effects[i]]
    names = feature_names(cutoff.store, features(cutoff), own[weighed[order]])
    return {
        "score": float(scores[0]),
        "features": [(name, float(effects[i])) for name, i in zip(names, order, strict=True)],
        "terms": _terms(scoring, block, lane) if isinstance(scoring, auto.Auto) else {},
    }


def _terms(scoring: auto.Auto, block: Arrays, lane: int) -> dict[str, float]:
    at = np.array([0]), np.array([lane])
    terms, modifiers = scoring.pairs(block, *at, [tile[at] for tile in scoring.tiles(block)])
    shares = terms[0] * (scoring.shared["blend"] @ modifiers[0])
    return {name: float(share) for name, share in zip(auto.TERMS, shares, strict=True) if share}
