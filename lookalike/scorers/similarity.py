"""Scoring by seed similarity. The seeds reduce to a bucket × campaign table, so no pair is ever formed."""

from collections.abc import Iterable, Iterator

import numpy as np

from lookalike.data.jit import kernel
from lookalike.data.rows import Rows, starts_of
from lookalike.scorers.base import Arrays, Scorer
from lookalike.scorers.baselines import Random
from lookalike.scorers.minhash import Buckets, signed
from lookalike.scorers.weights import Weights

Seeds = tuple[np.ndarray, np.ndarray]
_FIRST_BANDS, _BATCH_CELLS = 12, 9_000_000


def bucket_table(campaigns: Iterable[Seeds]) -> Arrays:
    """From each campaign's seed signatures and what each seed counts for."""
    batches = list(map(_reduced, _batched(campaigns)))
    keys, columns = batches[0]
    if len(batches) > 1:
        keys, columns = np.concatenate([own for own, _ in batches]), []
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
        for own, reduced in batches:
            places = _places(keys, own)
            columns += [(places[tokens], sums) for tokens, sums in reduced]
    return {"buckets": keys, **Weights.from_columns(len(keys), columns).arrays("similarity")}


def _batched(campaigns: Iterable[Seeds]) -> Iterator[list[Seeds]]:
    batch: list[Seeds] = []
    for signatures, worth in campaigns:
        if sum(own.size for own, _ in batch) > _BATCH_CELLS:
            yield batch
            batch = []
        batch.append((signatures[signed(signatures)], worth[signed(signatures)]))
    yield batch


def _reduced(batch: list[Seeds]) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    buckets = Buckets.of(np.concatenate([signatures for signatures, _ in batch]))
    space, edges = np.zeros(len(buckets.keys)), starts_of([len(worth) for _, worth in batch])
    own = np.split(buckets.codes, edges[1:-1])
    return buckets.keys, [_add_up(codes, worth, space) for codes, (_, worth) in zip(own, batch, strict=True)]


@kernel
def _add_up(codes: np.ndarray, worth: np.ndarray, space: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The buckets of some seeds, and what the seeds in each are worth. `space` is all zero, before and after."""
    for seed in range(len(codes)):
        for code in codes[seed]:
            space[code] += worth[seed]
    tokens, sums, used = np.empty(codes.size, np.int32), np.empty(codes.size, np.float32), 0
    for code in codes.ravel():
        tokens[used], sums[used] = code, space[code]
        used, space[code] = used + (space[code] != 0), 0
    return tokens[:used].copy(), sums[:used].copy()


@kernel
def _places(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key is among the known ones, or -1. Both are sorted."""
    found, i, j = np.full(len(wanted), -1, np.int32), np.uint64(0), np.uint64(0)
    while i < len(known) and j < len(wanted):
        own, other = known[i], wanted[j]
        found[j] = np.int32(i) if own == other else np.int32(-1)
        i, j = i + np.uint64(own <= other), j + np.uint64(other <= own)
    return found


def _rows(codes: np.ndarray) -> Rows:
    return Rows(np.arange(len(codes) + 1) * codes.shape[1], codes.ravel())


class SeedSimilarity(Scorer):
    """M2O (Eq. 3) when every seed counts for one; MM2M (Eq. 6) when each counts for its IV (Eq. 7)."""

    def _weights(self, block: Arrays) -> Weights:
        found = _places(block["buckets"], self.users.buckets.keys)
        return Weights.load(block, "similarity").renumbered(found)

    def score(self, block: Arrays) -> np.ndarray:
        return self._weights(block).score(_rows(self.users.buckets.codes))

    def candidates(self, block: Arrays) -> np.ndarray:
        """Who shares a bucket with a seed (Algorithm 2). A few bands settle that for most users."""
        weights, codes = self._weights(block), self.users.buckets.codes
        found = weights.score(_rows(codes[:, :_FIRST_BANDS])) > 0
        unsettled = np.flatnonzero(~found[:, : len(block["campaigns"])].all(axis=1))
        found[unsettled] = weights.score(_rows(codes[unsettled])) > 0
        return found


class Candidates(SeedSimilarity):
    """O2O (Eq. 8): the candidates, in random order. Others score 0."""

    def score(self, block: Arrays) -> np.ndarray:
        tile = Random(self.users, self.shared).score(block)
        np.subtract(1, tile, out=tile)
        tile *= self.candidates(block)
        return tile
