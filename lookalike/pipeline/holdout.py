"""Stage 5: how many of a cut-off's would-be members converted in the window after it (section 5.2)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from lookalike.audiences.cuts import Merged
from lookalike.audiences.eligibility import lane_bits
from lookalike.config.sizes import Amount, Size
from lookalike.data.bundles import Folder, read_arrays
from lookalike.data.rows import Rows, matrix_column, matrix_of
from lookalike.data.store import Manifest
from lookalike.evaluation import tallies
from lookalike.evaluation.tallies import GROUPS, Tallies
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.models import model_of
from lookalike.pipeline.outcomes import Outcomes, outcomes, outcomes_digest
from lookalike.pipeline.ranking import Purpose, Stretch, rank
from lookalike.pipeline.seeds import seeds
from lookalike.pipeline.stored_users import StoredUsers
from lookalike.scorers.base import Members


def tallies_of(cutoff: Cutoff, scorer: str) -> Tallies:
    """A row for every campaign number, and a cut for each of `evaluation.sizes`, then the campaign's own size."""
    model, found = model_of(cutoff, scorer), seeds(cutoff)
    amounts = [Amount.parse(size) for size in cutoff.config.evaluation.sizes]
    rows = [
        [
            *(amount.of(count) for amount in amounts),
            *reversed(Size.parse(cutoff.campaigns[name].shape.size).ranks(count)),
        ]
        for name, count in zip(found["campaigns"], found["eligible"], strict=True)
    ]
    ranks = np.minimum(
        np.array(rows, np.int64).reshape(-1, len(amounts) + 2), np.array(found["eligible"], np.int64)[:, None]
    )

    def make(folder: Folder) -> Manifest:
        counts, tied = np.zeros((*ranks.shape, 2, GROUPS), np.int64), np.zeros(ranks.shape, np.uint8)
        converters = np.zeros((len(ranks), GROUPS), np.int64)
        for group, result in rank(cutoff, model, model.blocks, _Hits(ranks, outcomes(cutoff))):
            counts[group], tied[group], converters[group] = result
        counts[:, -2] -= counts[:, -1]  # a band is its last rank less its first
        result = Tallies(counts[:, :-1].sum(axis=2), counts[:, :-1, 1], tied[:, :-1], converters)
        return {"tallies": folder.write_arrays(result._asdict())}

    stored = cutoff.cached("holdout", (model.id, outcomes_digest(cutoff), ranks.tolist()), make)
    return Tallies(**read_arrays(cutoff.store, stored["tallies"]))


@dataclass
class _Hits(Purpose):
    cuts: np.ndarray
    outcomes: list[Outcomes] = field(repr=False)
    whole = False

    def __getstate__(self) -> dict[str, Any]:
        return {"cuts": self.cuts}  # each task is sent its own outcomes

    def for_shard(self, number: int) -> Outcomes:
        return self.outcomes[number]

    def open(self, users: StoredUsers, sent: Outcomes) -> tuple[Members, np.ndarray]:
        return sent.among(users), tallies.groups_of_users(users.keys)

    def describe(self, stretch: Stretch, opened: tuple[Members, np.ndarray]) -> dict[str, Any]:
        converted, groups = opened[0].within(stretch.campaigns), opened[1]
        truth, window = lane_bits(len(groups), converted.users, converted.campaigns), stretch.window
        cells = tallies.cells_of(*window, stretch.above.shape[1], groups, truth)
        converters = tallies.count_lanes(truth & stretch.eligible, groups, len(stretch.campaigns))
        return {
            "cells": window.holding(cells).to_arrow(),
            "counted": matrix_column(tallies.count_above(*stretch.best, stretch.above, groups, truth)),
            "converters": matrix_column(np.repeat(converters, stretch.above.shape[1], axis=0)),
        }

    def conclude(self, campaigns: list[int], windows: pa.Table, merged: Merged) -> tuple[np.ndarray, ...]:
        shape, order = (len(campaigns), self.cuts.shape[1]), merged.order
        counts = matrix_of(windows["counted"]).reshape(len(merged.taken), -1, 2 * GROUPS).sum(axis=1)
        counts += tallies.count_inside(*order, merged.taken, Rows.of(windows["cells"]).items)
        scores, tied = Rows.of(windows["scores"]).items, (merged.taken > 0) & (merged.taken < order.lengths)
        first_outside = (order.starts[:-1] + merged.taken)[tied]
        tied[tied] = scores[order.items[first_outside - 1]] == scores[order.items[first_outside]]
        converters = matrix_of(windows["converters"]).reshape(*shape, -1, GROUPS)[:, 0].sum(axis=1)
        return counts.reshape(*shape, 2, GROUPS), tied.reshape(shape), converters
