"""The two audiences that every method must beat."""

import numpy as np

from lookalike.data.hashing import mix
from lookalike.data.jit import kernel
from lookalike.scorers.base import Arrays, Scorer


class Random(Scorer):
    """A stable uniform draw for each user and campaign."""

    def score(self, block: Arrays) -> np.ndarray:
        tile = self.new_tile(block)
        _draw(self.users.keys, block["salts"], tile)
        return tile


class Activity(Scorer):
    """The number of distinct features in the user's events."""

    def score(self, block: Arrays) -> np.ndarray:
        tile = self.new_tile(block)
        tile[:] = self.users.activity[:, :1]
        return tile


@kernel
def _draw(keys: np.ndarray, salts: np.ndarray, tile: np.ndarray) -> None:
    for row in range(len(keys)):
        for lane in range(len(salts)):
            tile[row, lane] = np.float32(np.int32(mix(keys[row] ^ salts[lane]) >> np.uint64(40))) / 2**24
