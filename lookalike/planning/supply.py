"""Forecasts who will be active in the next window, from who came back in the last one."""

import numpy as np

from lookalike.data.hashing import locate
from lookalike.data.logs import Slice
from lookalike.delivery.pools import return_rates
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import features
from lookalike.pipeline.stored_users import ShardRef, shards_of
from lookalike.planning.past import window_before

CLASSES = 12
EVENTS, _ACTIVE_DAYS, _LAST_AGE = 6, 9, 12  # columns of a shard's activity


def classes(activity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Recency and frequency, each on a doubling scale."""
    scales = np.log2(1 + 127 * activity[:, _LAST_AGE]), np.log2(np.maximum(activity[:, _ACTIVE_DAYS], 1))
    recency, frequency = (np.minimum(scale, CLASSES - 1).astype(np.int64) for scale in scales)
    return recency, frequency


def forecast_of(cutoff: Cutoff) -> np.ndarray | None:
    """The chance of being active, by class. None where the events do not reach a window back."""
    past = window_before(cutoff)
    if cutoff.config.events is None or not (built := features(past))["pool"]:
        return None
    later = cutoff.slices(
        cutoff.log("events"), past.after(cutoff.config.windows.holdout), len(built["shards"])
    )
    tasks = list(zip(shards_of(cutoff.store, built), later, strict=True))
    return return_rates(*cutoff.engine.map_sum(_count, tasks)[1])


def _count(task: tuple[ShardRef, Slice]) -> tuple[None, np.ndarray]:
    users = task[0].open()
    returned = np.zeros(len(users.keys) + 1, np.int64)  # the last place takes newcomers
    keys = [np.zeros(0, np.uint64), *(visits.keys for visits in task[1].visits())]
    returned[locate(users.keys, np.concatenate(keys))] = 1
    cell = np.ravel_multi_index(classes(users.activity), (CLASSES, CLASSES))
    counts = [np.bincount(cell, weights, CLASSES**2) for weights in (returned[:-1], None)]
    return None, np.array(counts, np.int64).reshape(2, CLASSES, CLASSES)
