"""Stage 3: each campaign's information values (Algorithm 4), and the features it must not use."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from lookalike.config.methods import SideInformation
from lookalike.data.bundles import Arrays, Bundle, Folder, read_arrays
from lookalike.data.rows import Rows, starts_of
from lookalike.data.store import Manifest, Store
from lookalike.data.vocabulary import banned
from lookalike.errors import ConfigError
from lookalike.pipeline.converters import BlockConverters, by_block
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import feature_names, features, own_bans, vocabulary_of
from lookalike.pipeline.seeds import blocks_of, seeds
from lookalike.scorers.counting import Converters, Counter
from lookalike.scorers.information import Information, exclusive, frequency_classes, leaking
from lookalike.scorers.weights import Weights

LISTED = 15
_LEAST_SUPPORT = 5
"""A rarer feature is never listed: it says little, and could point at one person."""


def side_information(cutoff: Cutoff) -> Manifest:
    """`blocks` (a table of weights for each), `dropped` (their dropped features), and `notes` by campaign."""
    built, found, config, bans = features(cutoff), seeds(cutoff), cutoff.config, own_bans(cutoff)
    if not {pattern for patterns in bans.values() for pattern in patterns} <= set(built.get("private", ())):
        raise ConfigError(
            f"The features stored for {cutoff.as_of} predate a `never_use`. Run that date again."
        )

    def make(folder: Folder) -> Manifest:
        numbered = {i: bans[name] for i, name in enumerate(found["campaigns"]) if name in bans}
        summary = {key: built[key] for key in ("holders", "vocabulary", "pool", "entries")}
        done = cutoff.engine.map(_Fit(folder, summary, config.side_information, numbered), by_block(cutoff))
        notes = {found["campaigns"][number]: note for *_, block in done for number, note in block.items()}
        listed = [
            entry for note in notes.values() for entry in (*note["top_features"], *note["dropped_features"])
        ]
        for entry, name in zip(
            listed, feature_names(cutoff.store, built, [e["feature"] for e in listed]), strict=True
        ):
            entry["feature"] = name
        holders = read_arrays(cutoff.store, built["holders"])["holders"]
        shared = (
            {} if config.side_information.iv == "positive" else {"classes": frequency_classes(holders)[1]}
        )
        return {
            "blocks": [weights for weights, *_ in done],
            "dropped": [dropped for _, dropped, *_ in done],
            "not_finite": sum(count for _, _, count, _ in done),
            "shared": folder.write_arrays(shared) if shared else None,
            "notes": notes,
        }

    settings = config.side_information.model_dump(exclude={"candidates"}), config.audience.weight_by_value
    return cutoff.cached("side_information", (found["id"], blocks_of(cutoff), settings, bans), make)


def dropped_features(store: Store, bundle: Bundle) -> Rows:
    """A row for each campaign of the block."""
    arrays = read_arrays(store, bundle)
    return Rows(arrays["dropped.starts"], arrays["dropped.items"])


def not_finite(arrays: Arrays) -> int:
    return sum(
        int(array.size - np.isfinite(array).sum()) for array in arrays.values() if array.dtype.kind == "f"
    )


class _Fitted(NamedTuple):
    weights: tuple[np.ndarray, np.ndarray]
    unseen: np.ndarray
    """The weight of a feature that no seed has, for each frequency class."""
    dropped: np.ndarray
    exclusive: np.ndarray
    note: dict[str, Any]


@dataclass(frozen=True)
class _Fit:
    folder: Folder
    built: Manifest
    settings: SideInformation
    bans: dict[int, tuple[str, ...]]

    def __call__(self, block: BlockConverters) -> tuple[Bundle, Bundle, int, dict[int, dict[str, Any]]]:
        holders = read_arrays(self.folder.store, self.built["holders"])["holders"]
        levels = None if self.settings.iv == "positive" else frequency_classes(holders)[0]
        fit, bans = (
            partial(self._campaign, Counter(holders, self.built["entries"]), holders, levels),
            cache(self._banned),
        )
        fitted = {
            n: fit(group, bans(self.bans.get(n, ()))) for n, group in zip(block.campaigns, block, strict=True)
        }
        arrays = Weights.from_columns(len(holders), [one.weights for one in fitted.values()]).arrays("iv")
        if levels is not None:
            unseen = [(np.arange(len(levels)), one.unseen) for one in fitted.values()]
            arrays |= Weights.from_columns(len(levels), unseen).arrays("unseen")
        barred = {}
        for name in ("dropped", "exclusive"):
            lists = [getattr(one, name) for one in fitted.values()]
            barred[f"{name}.starts"] = starts_of([len(numbers) for numbers in lists])
            barred[f"{name}.items"] = np.concatenate(lists).astype(np.int32)
        notes = {number: one.note for number, one in fitted.items()}
        return self.folder.write_arrays(arrays), self.folder.write_arrays(barred), not_finite(arrays), notes

    def _banned(self, patterns: tuple[str, ...]) -> np.ndarray:
        if not patterns:
            return np.zeros(0, np.int32)
        names = vocabulary_of(self.folder.store, self.built)
        return np.flatnonzero(banned(names["column"], names["value"], patterns))

    def _campaign(
        self,
        count: Counter,
        holders: np.ndarray,
        levels: np.ndarray | None,
        group: Converters,
        bans: np.ndarray,
    ) -> _Fitted:
        counts, pool = count(group), self.built["pool"]
        everyone, chance = counts.holders, counts.chance
        own = np.flatnonzero(exclusive(counts.converters, everyone, chance) & self.settings.drop_leaks)
        leaks = own[leaking(counts.converters[own], everyone[own], chance)]
        usable = counts.seeds > 0
        if len(bans):
            usable &= ~np.isin(counts.features, bans)
        usable[leaks] = False
        kept = slice(None) if usable.all() else np.flatnonzero(usable)
        numbers, support, held = counts.features[kept], counts.seeds[kept], everyone[kept]
        information = Information(len(group.seeds), pool, self.settings.smoothing, self.settings.iv)
        values = information(counts.weighted[kept], held - support)
        note = {
            "shared_features": int(np.count_nonzero(held > counts.converters[kept])),
            "top_features": _listed(
                numbers, support, held, values * (support * pool > held * information.seeds)
            ),
            "dropped": len(leaks),
            "dropped_features": _listed(counts.features[leaks], counts.seeds[leaks], everyone[leaks]),
        }
        barred = np.union1d(counts.features[leaks], bans), np.union1d(counts.features[own], bans)
        if levels is None:
            useful = np.flatnonzero(values != 0)
            weights = numbers.take(useful), values.take(useful).astype(np.float32)
            return _Fitted(weights, np.zeros(0), *barred, note)
        # Every feature also gets its class's row, so its own row holds the difference.
        numbers, values = np.concatenate([numbers, barred[0]]), np.pad(values, (0, len(barred[0])))
        difference = values - information(np.zeros(len(numbers)), holders[numbers])
        return _Fitted((numbers, difference), information(np.zeros(len(levels)), levels), *barred, note)


def _listed(
    numbers: np.ndarray, support: np.ndarray, holders: np.ndarray, weights: np.ndarray | None = None
) -> list[dict[str, Any]]:
    merit = np.where(holders >= _LEAST_SUPPORT, holders if weights is None else weights, 0)
    least = np.partition(merit, -LISTED)[-LISTED] if len(merit) > LISTED else 0
    best = np.flatnonzero((merit >= least) & (merit > 0))
    best = best[np.lexsort((numbers[best], -merit[best]))][:LISTED]
    return [
        {"feature": int(numbers[i]), "seeds": int(support[i]), "users": int(holders[i])}
        | ({} if weights is None else {"weight": float(weights[i])})
        for i in best
    ]
