"""Joins conversions and lists to the pool: who is a seed, a past converter or suppressed, for each campaign."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lookalike import limits
from lookalike.audiences import membership
from lookalike.audiences.eligibility import Eligibility, Rules
from lookalike.data.bundles import Bundle, Folder
from lookalike.data.campaigns import too_many
from lookalike.data.hashing import keys_of
from lookalike.data.lists import EVERY_CAMPAIGN
from lookalike.data.logs import ALWAYS, Log, Slice
from lookalike.data.store import Manifest
from lookalike.errors import ConfigError
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import clauses_of, features
from lookalike.pipeline.stored_users import ShardRef, shards_of
from lookalike.scorers.lanes import LANES


def rules_for(cutoff: Cutoff, names: list[str]) -> Rules:
    bits = {(column, tuple(values)): 1 << i for i, (column, values) in enumerate(features(cutoff)["clauses"])}
    shapes = [cutoff.campaigns[name].shape for name in names]
    if any(clause not in bits for shape in shapes for clause in clauses_of(shape)):
        raise ConfigError(
            f"The features stored for {cutoff.as_of} predate this pool filter. Run that date again."
        )
    return Rules.of(
        [sum(bits[c] for c in clauses_of(shape)) for shape in shapes], [s.include_converters for s in shapes]
    )


def seeds(cutoff: Cutoff) -> Manifest:
    """`campaigns` (their ids, sorted; a campaign's number is its place here), counts for each, and `blocks`."""
    config, built = cutoff.config, features(cutoff)
    windows = membership.Windows(cutoff.before(config.windows.seeds), cutoff.before(config.windows.features))
    days = cutoff.before(max(config.windows.features, config.windows.seeds, config.training.history))
    conversions, suppressions = cutoff.log("conversions"), cutoff.log("suppressions")
    lists = Log(cutoff.store) if cutoff.view == "past" else cutoff.log("seeds")
    inputs = {
        "conversions": conversions.digest(days),
        "seeds": lists.digest(ALWAYS),
        "suppressions": suppressions.digest(ALWAYS),
    }
    shapes = {
        name: (c.shape.pool, c.shape.include_converters)
        for name, c in [*cutoff.campaigns.items(), ("", cutoff.campaigns.default)]
    }
    fold = cutoff.view == "fold"

    def make(folder: Folder) -> Manifest:
        named = {
            name
            for log, span in ((conversions, days), (lists, ALWAYS))
            for name in _campaign_names(log, span)
        }
        names = sorted(named | set(cutoff.campaigns))
        logs = [
            cutoff.slices(log, span, len(built["shards"]))
            for log, span in ((conversions, days), (lists, ALWAYS), (suppressions, ALWAYS))
        ]
        join = _Join(
            folder, campaign_tokens([*names, EVERY_CAMPAIGN]), rules_for(cutoff, names), windows, fold
        )
        stored, counts = cutoff.engine.map_sum(
            join, list(zip(shards_of(cutoff.store, built), *logs, strict=True))
        )
        counted = dict(zip((*membership.COUNTS, "eligible"), counts, strict=True))
        listed = (counted["seen"] > 0) | np.array([name in cutoff.campaigns for name in names], bool)
        return {
            "shards": stored,
            "numbering": folder.write_arrays(
                {"numbers": np.where(listed, np.cumsum(listed) - 1, -1).astype(np.int32)}
            ),
            "campaigns": [name for name, kept in zip(names, listed, strict=True) if kept],
            **{name: values[listed].tolist() for name, values in counted.items()},
            "inputs": inputs,
        }

    spans = (
        (days.start, config.windows.seeds, config.windows.features, days.stop) if config.conversions else None
    )
    return cutoff.cached("seeds", (built["id"], inputs, spans, shapes, fold), make)


def _campaign_names(log: Log, days: range) -> list[str]:
    names = log.tokens(days)["value"]
    if len(names) > limits.CAMPAIGNS:
        raise too_many(len(names), "The conversions table" if days != ALWAYS else "The seeds table")
    return names.to_pylist()


def campaign_tokens(names: list[str]) -> np.ndarray:
    """The tokens that stand for these campaigns in reduced conversions and lists."""
    return keys_of(names)


def blocks_of(cutoff: Cutoff) -> list[list[int]]:
    """The numbers of the campaigns with enough seeds, in the groups in which they are fitted and scored.

    Asking for only some campaigns keeps their blocks whole, so that they can share the models of a full run.
    """
    found, least = seeds(cutoff), cutoff.config.audience.min_seeds
    active = [number for number, count in enumerate(found["seeds"]) if count >= least]
    blocks = [active[start : start + LANES] for start in range(0, len(active), LANES)]
    wanted = set(cutoff.only or ())
    return [block for block in blocks if not wanted or any(found["campaigns"][n] in wanted for n in block)]


@dataclass(frozen=True)
class _Join:
    folder: Folder
    tokens: np.ndarray
    rules: Rules
    windows: membership.Windows
    fold: bool

    def __call__(self, task: tuple[ShardRef, Slice, Slice, Slice]) -> tuple[Bundle, np.ndarray]:
        users, logs = task[0].open(), (log.entries() for log in task[1:])
        members, counts = membership.join(users.keys, self.tokens, self.windows, self.fold, *logs)
        eligible = Eligibility(self.rules, users.clauses, members).counts()
        return self.folder.write([pa.record_batch(members._asdict())]), np.vstack([counts, eligible])
