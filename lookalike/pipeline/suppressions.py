"""Finds users whom the suppressions miss because the list spells their ids another way."""

from functools import partial

import numpy as np
import pyarrow.compute as pc

from lookalike.data.bundles import Folder
from lookalike.data.hashing import keys_of, locate
from lookalike.data.logs import ALWAYS, Slice
from lookalike.data.store import Manifest
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import features
from lookalike.pipeline.stored_users import ShardRef, shards_of

_SAMPLE = 200_000
"""A spreadsheet respells a whole column, so a sample of a long list shows it."""


def missed_suppressions(cutoff: Cutoff) -> int:
    """Users who are not suppressed, though the list has their id without leading zeros or in one letter case.

    An id that is another user's in the pool means that user, and does not count.
    """
    built, log = features(cutoff), cutoff.log("suppressions")

    def make(_: Folder) -> Manifest:
        shards = shards_of(cutoff.store, built)
        tasks = list(zip(shards, cutoff.slices(log, ALWAYS, len(shards)), strict=True))
        unknown = np.concatenate(cutoff.engine.map(partial(_unknown, -(-_SAMPLE // len(shards))), tasks))
        return {"missed": sum(cutoff.engine.map(partial(_missed, unknown), tasks)) if len(unknown) else 0}

    return cutoff.cached("missed_suppressions", (built["id"], log.digest(ALWAYS)), make)["missed"]


def _unknown(most: int, task: tuple[ShardRef, Slice]) -> np.ndarray:
    """Listed keys that are not in the pool. The lowest are a random sample."""
    listed = task[1].entries().keys
    return np.unique(listed[locate(task[0].open().keys, listed) < 0])[:most]


def _missed(unknown: np.ndarray, task: tuple[ShardRef, Slice]) -> int:
    users = task[0].open()
    ids = users.ids.filter(locate(np.unique(task[1].entries().keys), users.keys) < 0)
    as_numbers = pc.if_else(pc.ascii_is_decimal(ids), pc.ascii_ltrim(ids, "0"), ids)
    spellings = np.stack([keys_of(other) for other in (as_numbers, pc.utf8_lower(ids), pc.utf8_upper(ids))])
    return int((locate(unknown, spellings.ravel()) >= 0).reshape(spellings.shape).any(axis=0).sum())
