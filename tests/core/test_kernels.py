"""Kernels against plain references."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, SEEDS

from lookalike.audiences import cuts
from lookalike.audiences.top import best_rows
from lookalike.data import hashing, shards
from lookalike.data.bundles import Folder
from lookalike.data.logs import Log
from lookalike.data.pieces import Reducer
from lookalike.data.rows import Rows
from lookalike.data.store import Store
from lookalike.data.visits import VALUE_UNIT
from lookalike.engines.local import LocalEngine
from lookalike.pipeline.spreading import spread
from lookalike.progress import Progress
from lookalike.scorers import minhash
from lookalike.scorers.lanes import LANES, as_tile
from lookalike.scorers.weights import Weights


def plain_key(text, salt=0):
    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    data, golden = (text or "").encode(), 0x9E3779B97F4A7C15
    state = (salt + len(data) * golden) % 2**64
    for at in range(0, len(data), 8):
        state = (mix(state ^ int.from_bytes(data[at : at + 8], "little")) + golden) % 2**64
    return max(mix(state), 1) if data else 0


@QUICK
@given(st.lists(st.none() | st.text(max_size=30), min_size=1), st.integers(0, 2**64 - 1))
def test_keys(texts, salt):
    for kind in (pa.string(), pa.large_string()):
        assert hashing.keys_of(pa.array(["x", *texts], kind)[1:], salt).tolist() == [
            plain_key(t, salt) for t in texts
        ]


def test_keys_of_many_chunks_of_any_length():
    random = np.random.default_rng(0)
    texts = [random.bytes(size).hex()[:size] for size in random.integers(40, size=3000)]
    column = pa.chunked_array(
        [pa.array(texts)[start:stop] for start, stop in ((0, 1), (1, 1), (1, 1400), (1400, 3000))]
    )
    assert hashing.keys_of(column, 5).tolist() == [plain_key(text, 5) for text in texts]
    assert Rows.of_text(column).text().to_pylist() == texts


@pytest.mark.parametrize("distinct", [1, 50, 400_000])
def test_encode_and_locate(distinct):
    keys = np.random.default_rng(0).integers(distinct, size=300_000).astype(np.uint64) << np.uint64(20)
    codes, firsts = hashing.encode(keys)
    assert np.array_equal(np.sort(np.unique(keys, return_index=True)[1]), firsts)
    assert np.array_equal(keys[firsts][codes], keys)
    assert np.array_equal(hashing.locate(keys[firsts], keys), codes)
    assert (hashing.locate(keys[firsts], keys + np.uint64(1)) == -1).all()


@pytest.mark.parametrize("shards", [3, 129, 5000])
def test_a_spread_log_gives_each_shard_its_own_rows(tmp_path, shards):
    random, store = np.random.default_rng(shards), Store(str(tmp_path))
    rows = {
        "user_id": random.integers(20_000, size=60_000).astype(str),
        "day": random.integers(5, size=60_000),
    }
    table = pa.table(rows | {"f0": np.arange(60_000).astype(str), "value": random.integers(9, size=60_000)})
    reduce = Reducer(Folder.fresh(store, "events"), "events", ("page",), np.zeros(0, np.uint64), True)
    log = Log(store, ("page",), [[reduce(table[:100]), reduce(table[100:])]])
    engine = LocalEngine(700_400_000, Progress())  # so little memory that a range takes several tasks
    found = [
        own.entries() for own in spread(engine, Folder.fresh(store, "scratch"), log, range(1, 4), shards)
    ]
    kept = table.filter((rows["day"] >= 1) & (rows["day"] < 4))
    keys, tokens = hashing.keys_of(kept["user_id"]), hashing.keys_of(kept["f0"], hashing.key_of("page"))
    columns = (
        hashing.shard_of(keys, shards),
        keys,
        kept["day"].to_numpy(),
        tokens,
        kept["value"].to_numpy() * VALUE_UNIT,
    )
    assert sorted(zip(*(column.tolist() for column in columns), strict=True)) == sorted(
        (shard, *row)
        for shard, own in enumerate(found)
        for row in zip(
            *(column.tolist() for column in (own.keys, own.days, own.tokens, own.values)), strict=True
        )
    )


@pytest.mark.parametrize("seed", range(8))
def test_pieces_merge_into_each_users_features(tmp_path, seed):
    random, days, count = np.random.default_rng(seed), range(100, 112), 1 + seed % 4
    size = [40, 3000, 250_000][seed % 3]
    users = random.zipf(1.3, size) % 500
    rows = {
        "user_id": [f"u{u}" for u in users],
        "day": random.integers(97, 114, size),
        "f0": [f"p{n}" if n else None for n in random.zipf(1.5, size) % 90],
    }
    table, store = pa.table(rows), Store(str(tmp_path))
    reduce = Reducer(
        Folder.fresh(store, "events"), "events", ("page",), np.zeros(0, np.uint64), keep_ids=True
    )
    log = Log(store, ("page",), [[reduce(table[: size // 9]), reduce(table[size // 9 :])]])
    seen, active = defaultdict(list), defaultdict(Counter)
    for user, day, page in zip(*rows.values(), strict=True):
        if day in days:
            active[user][day] += 1
            seen[user, page].append(days.stop - 1 - day)
    expected = {pair: (min(len(ages), 255), min(ages) * 255 // 12) for pair, ages in seen.items() if pair[1]}
    names = log.tokens(days)
    tokens = shards.Tokens(
        names["token"].to_numpy(),
        np.arange(len(names), dtype=np.int32),
        np.zeros(len(names), np.uint64),
        np.zeros(len(names), np.uint8),
    )
    found, totals, pages = {}, {}, names["value"].to_pylist()
    for part in log.slices(days, count):
        shard = shards.merge(part.visits(), [], tokens, days)
        ids = shard.ids.to_pylist()
        for owner, feature, *own in zip(
            shard.features.owners, shard.features.items, shard.counts, shard.ages, strict=True
        ):
            found[ids[owner], pages[feature]] = tuple(own)
        totals |= {user: (row[0], row[6], row[9]) for user, row in zip(ids, shard.activity, strict=True)}
    held = Counter(user for user, _ in expected)
    assert found == expected
    assert totals == {user: (held[user], own.total(), len(own)) for user, own in active.items()}
    assert abs(log.users(days) / len(set(rows["user_id"])) - 1) < 0.6


@QUICK
@given(SEEDS, st.sampled_from([5, 300, 60_000]), st.integers(1, LANES))
def test_weights_add_up_as_a_matrix_product(seed, tokens, lanes):
    random = np.random.default_rng(seed)
    table = sp.random(tokens, lanes, min(1, 4 / lanes), "csc", np.float32, random)
    rows = sp.random(30, tokens, min(0.5, 40 / tokens), "csr", np.float32, random)
    weights = Weights.from_columns(tokens, [(table[:, j].indices, table[:, j].data) for j in range(lanes)])
    given = Rows(rows.indptr.astype(np.int64), rows.indices)
    assert np.allclose(weights.score(given, rows.data)[:, :lanes], (rows @ table).toarray(), atol=1e-5)
    assert np.allclose(weights.score(given)[:, :lanes], (rows.sign() @ table).toarray(), atol=1e-5)


@QUICK
@given(SEEDS, st.sampled_from([1, 70, 5000]), st.sampled_from([2, 10**6]), st.booleans())
def test_best_rows(seed, size, levels, misleading):
    random = np.random.default_rng(seed)
    scores = (random.integers(levels, size=(size, 9)) - levels // 2).astype(np.float32)
    scores = -np.sort(-scores, axis=0) if misleading else scores
    allowed = random.random(scores.shape) < 0.7
    wanted = (allowed.sum(axis=0) * random.random(9) ** 2).astype(int)
    best = best_rows(as_tile(scores), (allowed << np.arange(9)).sum(axis=1).astype(np.uint64), wanted)
    for lane in range(9):
        expected = sorted(np.flatnonzero(allowed[:, lane]), key=lambda row, lane=lane: -scores[row, lane])
        assert best.row(lane)[: wanted[lane]].astype(np.uint32).tolist() == expected[: wanted[lane]]


@pytest.mark.parametrize("margin", [0.0, 0.5, cuts.MARGIN])
def test_a_merge_is_exact_whenever_it_says_so(margin):
    verdicts = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        scores, keys = (
            random.integers(4, size=900).astype(np.float32),
            random.permutation(900).astype(np.uint64) << np.uint64(26),
        )
        homes, wanted, ranking = (
            random.integers(3, size=900),
            random.integers(901, size=1),
            np.lexsort((keys, -scores)),
        )
        own = [ranking[homes[ranking] == shard] for shard in range(3)]
        here = np.array([[len(rows) for rows in own]])
        above, until = cuts.windows(wanted[:, None], here, np.array(900), margin)
        windows = [rows[a:b] for rows, a, b in zip(own, above[0], until[0], strict=True)]
        users = np.concatenate(windows)
        merged = cuts.merge(
            wanted,
            Rows.from_lengths(list(map(len, windows)), scores[users]),
            keys[users],
            above,
            here - until,
        )
        verdicts.append(merged.exact)
        if merged.exact:
            inside = {
                *users[merged.order.items[: merged.taken[0]]],
                *(u for rows, a in zip(own, above[0], strict=True) for u in rows[:a]),
            }
            assert inside == set(ranking[: wanted[0]])
    assert all(verdicts) == (margin == cuts.MARGIN)


@QUICK
@given(SEEDS)
def test_minhash_is_algorithm_1(seed):
    random = np.random.default_rng(seed)
    keys, lengths = hashing.keys_of([f"f{n}" for n in range(60)]), random.integers(12, size=9)
    rows = Rows.from_lengths(lengths, random.integers(60, size=lengths.sum()).astype(np.int32))
    family = list(zip(*(part.tolist() for part in minhash._hash_family(21, np.uint64(seed))), strict=True))
    expected = [
        [
            min(((a * (int(keys[f]) >> 32) + b) % 2**32 for f in rows.row(i)), default=2**32 - 1)
            for a, b in family
        ]
        for i in range(9)
    ]
    assert minhash.signatures(rows, keys, 21, 1, seed).tolist() == expected


@pytest.mark.parametrize("width", [1, 2])
def test_weighted_bands_agree_as_often_as_weighted_jaccard_says(width):
    weights, keys = (
        np.random.default_rng(0).gamma(1, 1, 30) + 0.05,
        hashing.keys_of([str(n) for n in range(30)]),
    )
    rows = Rows.from_lengths([20, 22], np.r_[0:20, 8:30].astype(np.int32))
    first, second = minhash.signatures(rows, keys, 40_000, width, 0, weights)
    assert np.mean(first == second) == pytest.approx(
        (weights[8:20].sum() / weights.sum()) ** width, abs=0.008
    )


def test_the_fast_logarithm():
    words = np.unique(np.geomspace(2**8, 2**32 - 2**22, 500).astype(np.uint32))
    assert [minhash._exponential(word) for word in words] == pytest.approx(
        -np.log1p((words >> 1) / -(2.0**31)), rel=1e-4
    )
