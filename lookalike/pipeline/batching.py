"""Cuts work into runs that fit in memory."""

from collections.abc import Sequence

import numpy as np


def groups_of(items: Sequence[int], volumes: Sequence[float] | np.ndarray, most: float) -> list[list[int]]:
    """Runs of items whose volumes (by item number) add up to `most`, or single ones above it."""
    groups: list[list[int]] = []
    total = np.inf
    for item in items:
        if total + volumes[item] > most:
            groups.append([])
            total = 0
        groups[-1].append(item)
        total += volumes[item]
    return groups
