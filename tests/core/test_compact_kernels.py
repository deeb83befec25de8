"""The kernels over packed weights, rows and text, each against a plain reference."""

import os
import subprocess
import sys
from collections import Counter as Tally

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, SEEDS

from lookalike.data.files.tidying import tidied
from lookalike.data.files.values import as_text
from lookalike.data.rows import Rows
from lookalike.scorers import similarity, solver
from lookalike.scorers.counting import Converters, Counter
from lookalike.scorers.information import exclusive
from lookalike.scorers.latent import rows_of
from lookalike.scorers.minhash import Buckets
from lookalike.scorers.posteriors import Side, refine
from lookalike.scorers.weights import Weights


def long_rows(lanes):
    """Scores of rows that are empty, short, and longer than a run, with their expected values."""
    random = np.random.default_rng(lanes)
    table = random.normal(size=(300, lanes)) * (random.random((300, lanes)) < random.random((300, 1)) * 1.2)
    lengths = [0, 4096, 0, 0, 3, 9000, *random.integers(90, size=200), 0]
    rows = Rows.from_lengths(lengths, random.integers(-1, 300, sum(lengths)).astype(np.int32))
    scales = random.random(sum(lengths), np.float32)
    weights = Weights.from_columns(300, [(np.flatnonzero(own), own[own != 0]) for own in table.T])
    expected = sp.csr_matrix((scales, rows.items + 1, rows.starts)) @ np.vstack([np.zeros(lanes), table])
    return weights.score(rows, scales)[:, :lanes], expected


@pytest.mark.parametrize("lanes", [1, 16, 17, 64])
def test_rows_of_any_length_add_up(lanes):
    assert np.allclose(*long_rows(lanes), atol=2e-3)


def test_a_plain_processor_gives_the_same_bits(tmp_path):
    scores = f"[runpy.run_path({__file__!r})['long_rows'](lanes)[0] for lanes in (12, 64)]"
    script = f"import numpy, runpy; numpy.savez('{tmp_path}/plain', *{scores})"
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain, check=True)
    for found, lanes in zip(np.load(tmp_path / "plain.npz").values(), (12, 64), strict=True):
        assert np.array_equal(found, long_rows(lanes)[0])


@QUICK
@given(SEEDS, st.sampled_from([np.uint8, np.int32, np.uint64]))
def test_taking_rows(seed, kind):
    random = np.random.default_rng(seed)
    lists = [random.integers(200, size=size).tolist() for size in random.integers(50, size=40)]
    rows = Rows.from_lengths(list(map(len, lists)), np.concatenate(lists).astype(kind))
    picks = random.integers(40, size=random.integers(60))
    assert rows.take(picks).to_arrow().to_pylist() == [lists[i] for i in picks]
    parts, rising = [rows.cut(0, 7), rows.cut(7, 7), rows.cut(7, 40)], np.sort(picks)
    assert Rows.picked(parts, rising).to_arrow().to_pylist() == [lists[i] for i in rising]


def test_tidying_afterwards_is_tidying_in_the_query():
    letters = ["", *" \t.0-1a\u00a0"]
    texts = [None, *sorted({a + b + c for a in letters for b in letters for c in letters})]
    rows = (
        duckdb.connect().from_arrow(pa.table({"v": texts})).project(as_text("v", "varchar", "v")).fetchall()
    )
    for text, (expected,) in list(zip(texts, rows, strict=True))[::2]:
        assert (tidied(pa.chunked_array([["x"], [text]], pa.string()))[1].as_py() or None) == expected


@QUICK
@given(SEEDS, st.booleans())
def test_counting_converters(seed, weighted):
    random = np.random.default_rng(seed)
    held = sp.random(60, 203, 0.03, "csr", random_state=random).sign()
    holders, users = (
        np.asarray(held.sum(axis=0), np.int64).ravel(),
        np.sort(random.choice(60, 25, replace=False)),
    )
    seeds, weights = random.choice(25, 9, replace=False), np.zeros(25)
    weights[seeds] = random.random(9) if weighted else 1
    picks = Rows.from_lengths([np.sum(users < 30), np.sum(users >= 30)], (users % 30).astype(np.int32))
    group, count = (
        Converters([rows_of(held[:30]), rows_of(held[30:])], picks, seeds, weights),
        Counter(holders, held.nnz),
    )
    assert group.seed_rows().to_arrow().to_pylist() == [held[user].indices.tolist() for user in users[seeds]]
    every, among_seeds = (Tally(held[some].indices) for some in (users, users[seeds]))
    chance = held[users].nnz / held.nnz
    wanted = sorted(f for f in every if among_seeds[f] or exclusive(every[f], holders[f], chance))
    for counts in (count(group), count(group)):
        assert counts.features.tolist() == wanted
        assert [*zip(counts.converters, counts.seeds, strict=True)] == [
            (every[f], among_seeds[f]) for f in wanted
        ]
        assert counts.weighted == pytest.approx((weights @ held[users])[wanted], abs=1e-6)


@QUICK
@given(SEEDS, st.sampled_from([1, 3, 70]))
def test_numbered_buckets_are_the_signatures(seed, bands):
    signatures = np.random.default_rng(seed).choice(
        np.array([0, 7, 2**31, 2**32 - 1], np.uint32), (130, bands)
    )
    buckets = Buckets.of(signatures.copy())
    assert np.array_equal(buckets.keys[buckets.codes], signatures + (np.arange(bands, dtype=np.uint64) << 32))
    assert np.array_equal(buckets.keys, np.unique(buckets.keys))


@pytest.mark.parametrize("cells", [0, 50, 10**6])
def test_a_bucket_table_is_the_same_in_any_batches(monkeypatch, cells):
    monkeypatch.setattr(similarity, "_BATCH_CELLS", cells)
    random = np.random.default_rng(0)
    seeds = [
        (random.integers(9, size=(size, 4)).astype(np.uint32), random.random(size)) for size in (5, 0, 20, 9)
    ]
    table = similarity.bucket_table(iter(seeds))
    found = Weights.load(table, "similarity").of_tokens(np.arange(len(table["buckets"])))
    expected = [
        [worth @ (own[:, key >> 32] == key % 2**32) for own, worth in seeds]
        for key in table["buckets"].tolist()
    ]
    assert found[:, :4] == pytest.approx(np.array(expected), rel=1e-6)
    assert found.sum() == pytest.approx(4 * sum(worth.sum() for _, worth in seeds))


def test_refining_reaches_each_rows_posterior_mode():
    random = np.random.default_rng(0)
    others, prior = random.normal(0, 0.5, (150, 16)), random.normal(0, 0.3, (70, 16))
    responses, weights, precision = (
        random.random((70, 150)) < 0.3,
        random.uniform(0.5, 2, 150),
        np.arange(1.0, 17),
    )
    certain = Side(others, np.zeros_like(others))
    found = refine(prior, prior, precision, rows_of(sp.csr_matrix(responses)), certain, weights, 40)
    loadings = np.column_stack([np.ones(150), others[:, 1:]])
    chances = solver.sigmoid(found.mean @ loadings.T + others[:, 0])
    assert (weights * (responses - chances)) @ loadings == pytest.approx(
        precision * (found.mean - prior), abs=1e-3
    )
    assert 1 / found.variance == pytest.approx(
        precision + (weights * chances * (1 - chances)) @ loadings**2, rel=1e-3
    )
