"""Stage 4: each campaign's audience (Algorithm 5), as Parquet files that hold a few campaigns each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lookalike.audiences.control import in_control
from lookalike.audiences.cuts import Merged
from lookalike.config.methods import Shape
from lookalike.config.sizes import Size
from lookalike.data.bundles import Folder
from lookalike.data.rows import Rows, one_chunk
from lookalike.data.store import Manifest
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.models import model_of
from lookalike.pipeline.ranking import Purpose, Stretch, rank
from lookalike.pipeline.seeds import seeds
from lookalike.pipeline.side_information import side_information

_LABEL = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    {
        "campaign_id": _LABEL,
        "user_id": pa.string(),
        "rank": pa.int64(),
        "score": pa.float32(),
        "tier": _LABEL,
        "control": pa.bool_(),
    }
)
_PARQUET = {
    "use_dictionary": ["campaign_id", "tier"],
    "column_encoding": {"rank": "DELTA_BINARY_PACKED", "user_id": "DELTA_LENGTH_BYTE_ARRAY"},
    "write_statistics": ["campaign_id", "rank"],
    "store_schema": False,
}
_NEED_NO_SEEDS = ("random", "activity", "logistic", "factors", "auto")


def why_skipped(cutoff: Cutoff, scorer: str) -> dict[str, tuple[str, str]]:
    """The status and the reason of each campaign that gets no audience."""
    found, notes, least = seeds(cutoff), side_information(cutoff)["notes"], cutoff.config.audience.min_seeds
    skipped = {}
    for name, count, offered in zip(found["campaigns"], found["seeds"], found["offered"], strict=True):
        if count < max(least, scorer not in _NEED_NO_SEEDS):
            matched = f"{count} of {offered} seeds are in the pool" if offered > count else f"{count} seeds"
            skipped[name] = "too_few_seeds", f"{matched}; {max(least, 1)} are needed (audience.min_seeds)"
        elif (
            count
            and name in notes
            and not notes[name]["shared_features"]
            and scorer not in ("random", "activity")
        ):
            skipped[name] = "no_lookalikes", "no look-alikes: its seeds share no feature with anyone else"
    return skipped


def expand_blocks(cutoff: Cutoff, scorer: str, wanted: Sequence[int] | None = None) -> list[Manifest]:
    """The audiences of some blocks, or of all. Those not yet in the store are made in one pass."""
    model, found, space = model_of(cutoff, scorer), seeds(cutoff), cutoff.space
    names, skipped = found["campaigns"], why_skipped(cutoff, scorer)
    blocks = [model.blocks[i] for i in (range(len(model.blocks)) if wanted is None else wanted)]
    shapes = [cutoff.campaigns[name].shape for name in names]
    keys = [
        space.key(
            "expansion",
            model.id,
            cutoff.only,
            [(names[c], shapes[c].size, shapes[c].min_score, shapes[c].control) for c in block.campaigns],
        )
        for block in blocks
    ]
    if missing := {key: block for key, block in zip(keys, blocks, strict=True) if space.find(key) is None}:
        asked = [
            Size.parse(shape.size).ranks(count)[1]
            for shape, count in zip(shapes, found["eligible"], strict=True)
        ]
        last = np.minimum(asked, found["eligible"]) * [
            name not in skipped and name in (cutoff.only or [name]) for name in names
        ]
        with space.working("expansion") as folder:
            groups = rank(
                cutoff,
                model,
                list(missing.values()),
                _Audiences(last[:, None], folder, names, shapes, found["eligible"]),
            )
        for key, block in missing.items():
            own = [result for group, result in groups if group[0] in block.campaigns]
            members = {name: counts for _, by_campaign in own for name, counts in by_campaign.items()}
            space.keep(key, {"files": [file for file, _ in own], "members": members}, as_of=str(cutoff.as_of))
    return [space.find(key) or {} for key in keys]


def expansion(cutoff: Cutoff, scorer: str) -> Manifest:
    """`files`, and an entry in `campaigns` for every campaign, skipped or not."""
    blocks, found = expand_blocks(cutoff, scorer), seeds(cutoff)
    members = {name: counts for block in blocks for name, counts in block["members"].items()}
    skipped, notes = why_skipped(cutoff, scorer), side_information(cutoff)["notes"]
    campaigns = []
    for number, name in enumerate(found["campaigns"]):
        if cutoff.only is None or name in cutoff.only:
            shape, counts = (
                cutoff.campaigns[name].shape,
                {key: found[key][number] for key in ("seeds", "offered", "converters", "eligible")},
            )
            first, last = Size.parse(shape.size).ranks(counts["eligible"])
            status, reason = skipped.get(name, ("published", None))
            entry = {
                "campaign_id": name,
                "status": status,
                "reason": reason,
                **counts,
                "size": shape.size,
                "asked": last - first,
            }
            entry |= {
                "match_rate": counts["seeds"] / counts["offered"] if counts["offered"] else None,
                "control_share": shape.control,
            }
            entry |= notes.get(
                name, {"top_features": [], "dropped": 0, "dropped_features": []}
            ) | members.get(name, _NOBODY)
            campaigns.append(
                entry | {"shortfall": entry["asked"] - entry["members"] if reason is None else 0}
            )
    return {
        "scorer": scorer,
        "files": [file for block in blocks for file in block["files"] if file["rows"]],
        "campaigns": campaigns,
    }


_NOBODY = {
    "members": 0,
    "control": 0,
    "below_min_score": 0,
    "duplicates": 0,
    "ineligible": 0,
    "not_finite": 0,
}


@dataclass
class _Audiences(Purpose):
    cuts: np.ndarray
    folder: Folder
    names: list[str]
    shapes: list[Shape]
    eligible: list[int]
    whole = True

    def describe(self, stretch: Stretch, opened: Any) -> dict[str, Any]:
        window = stretch.window
        ids = Rows.of_text(stretch.users.ids).take(window.items).text()
        wrong = stretch.eligibility.violations(stretch.campaigns, window)
        return {"ids": pa.LargeListArray.from_arrays(window.starts, ids), "ineligible": wrong}

    def conclude(self, campaigns: list[int], windows: pa.Table, merged: Merged) -> tuple[Manifest, Manifest]:
        scores, keys, ids = (
            Rows.of(windows["scores"]).items,
            Rows.of(windows["keys"]).items,
            Rows.of_text(one_chunk(windows["ids"]).flatten()),
        )
        ineligible = windows["ineligible"].to_numpy().reshape(len(campaigns), -1).sum(axis=1)
        batches, counts = [], {}
        for place, campaign in enumerate(campaigns):
            name, shape = self.names[campaign], self.shapes[campaign]
            size = Size.parse(shape.size)
            ranked = merged.order.row(place)[size.ranks(self.eligible[campaign])[0] : merged.taken[place]]
            chosen = (
                ranked if shape.min_score is None else ranked[scores[ranked] >= np.float32(shape.min_score)]
            )
            control = in_control(keys[chosen], name, shape.control)
            ranks = np.arange(1, len(chosen) + 1)
            tiers = np.searchsorted([stop.of(self.eligible[campaign]) for stop in size.stops[:-1]], ranks)
            labels = [str(stop) for stop in size.stops] if len(size.stops) > 1 else []
            tier = _labels(tiers, labels) if labels else pa.nulls(len(chosen), _LABEL)
            columns = [
                _labels(np.zeros(len(chosen)), [name]),
                ids.take(chosen).text().cast(pa.string()),
                ranks,
                scores[chosen],
                tier,
                control,
            ]
            batches.append(pa.record_batch(columns, schema=SCHEMA))
            counts[name] = {
                "members": len(chosen),
                "control": int(control.sum()),
                "below_min_score": len(ranked) - len(chosen),
                "duplicates": int(np.sum(np.diff(np.sort(keys[chosen])) == 0)),
                "ineligible": int(ineligible[place]),
                "not_finite": int(np.sum(~np.isfinite(scores[chosen]))),
            }
        table = pa.Table.from_batches(batches).unify_dictionaries()
        with self.folder.parquet(SCHEMA, **_PARQUET) as (writer, file):
            writer.write_table(table)
        return {
            **file,
            "rows": len(table),
            "campaigns": [name for name, own in counts.items() if own["members"]],
        }, counts


def _labels(codes: np.ndarray, labels: list[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(labels, pa.string()), safe=False)
