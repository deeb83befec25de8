"""Counts members and converters above each cut, apart for each of a few random groups of users."""

from typing import NamedTuple

import numpy as np

from lookalike.data.hashing import draws
from lookalike.data.jit import kernel

GROUPS = 20
"""Leaving out one group at a time gives the intervals."""


class Tallies(NamedTuple):
    """One scorer's result. The last axis is the group."""

    members: np.ndarray
    """Campaigns × cuts × groups, as is `hits`."""
    hits: np.ndarray
    tied: np.ndarray
    """Campaigns × cuts: whether the last user inside has the score of the first outside."""
    converters: np.ndarray
    """Campaigns × groups: eligible users who converted."""


def groups_of_users(keys: np.ndarray) -> np.ndarray:
    return (draws(keys, "interval groups") * GROUPS).astype(np.uint8)


@kernel
def count_above(
    starts: np.ndarray, best: np.ndarray, above: np.ndarray, groups: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """For each lane and cut, its first `above` users by outcome (miss, hit) and group."""
    counts = np.zeros((above.shape[0], above.shape[1], 2 * GROUPS), np.int64)
    for lane in range(len(above)):
        running, done = np.zeros(2 * GROUPS, np.int64), 0
        for cut in np.argsort(above[lane]):
            for word in best[starts[lane] + done : starts[lane] + above[lane, cut]]:
                user = np.uint32(word)
                running[GROUPS * np.int64(truth[user] >> np.uint64(lane) & np.uint64(1)) + groups[user]] += 1
            counts[lane, cut], done = running, above[lane, cut]
    return counts.reshape(-1, 2 * GROUPS)


@kernel
def cells_of(
    starts: np.ndarray, users: np.ndarray, cuts: int, groups: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """The outcome and group of the users of windows, of which each lane has `cuts`."""
    cells = np.empty(len(users), np.uint8)
    for lane in range((len(starts) - 1) // cuts):
        for at in range(np.uint64(starts[lane * cuts]), np.uint64(starts[(lane + 1) * cuts])):
            user = np.uint32(users[at])
            cells[at] = GROUPS * np.int64(truth[user] >> np.uint64(lane) & np.uint64(1)) + groups[user]
    return cells


@kernel
def count_inside(starts: np.ndarray, order: np.ndarray, taken: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """As `count_above`, for the users of each merged window who are inside the cut."""
    counts = np.zeros((len(taken), 2 * GROUPS), np.int64)
    for cut in range(len(taken)):
        for place in order[starts[cut] : starts[cut] + taken[cut]]:
            counts[cut, cells[place]] += 1
    return counts


@kernel
def count_lanes(words: np.ndarray, groups: np.ndarray, lanes: int) -> np.ndarray:
    """For each lane, the users of each group who have its bit."""
    counts = np.zeros((GROUPS, lanes), np.int64)
    for user in np.flatnonzero(words):
        for lane in range(lanes):
            counts[groups[user], lane] += np.int64(words[user] >> np.uint64(lane) & np.uint64(1))
    return counts.T.copy()
