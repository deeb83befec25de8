"""Scoring by seed similarity. The seeds reduce to a bucket × campaign table, so no pair is ever formed."""

from collections.abc import Iterable

import numpy as np

from lookalike.data.hashing import encode, index_keys, look_up
from lookalike.data.rows import Rows
from lookalike.scorers.base import Arrays, Scorer
from lookalike.scorers.baselines import Random
from lookalike.scorers.minhash import bucket_keys, signed
from lookalike.scorers.weights import Weights

_FIRST_BANDS = 12


def bucket_table(campaigns: Iterable[tuple[np.ndarray, np.ndarray]]) -> Arrays:
    """From each campaign's seed signatures and what each seed counts for."""
    keys, sums = [], []
    for signatures, worth in campaigns:
        usable = signed(signatures)
        buckets = bucket_keys(signatures[usable]).ravel()
        codes, firsts = encode(buckets)
        keys.append(buckets[firsts])
        sums.append(np.bincount(codes, np.repeat(worth[usable], signatures.shape[1]), len(firsts)))
    every = np.concatenate(keys)
    codes, firsts = encode(every)
    tokens = np.split(codes, np.cumsum([len(k) for k in keys])[:-1])
    weights = Weights.from_columns(len(firsts), list(zip(tokens, sums, strict=True)))
    return {"buckets": every[firsts], "slots": index_keys(every[firsts], 0), **weights.arrays("similarity")}


def _rows(codes: np.ndarray) -> Rows:
    return Rows(np.arange(len(codes) + 1) * codes.shape[1], codes.ravel())


class SeedSimilarity(Scorer):
    """M2O (Eq. 3) when every seed counts for one; MM2M (Eq. 6) when each counts for its IV (Eq. 7)."""

    def _weights(self, block: Arrays) -> Weights:
        found = look_up(block["buckets"], block["slots"], self.users.buckets.keys)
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
