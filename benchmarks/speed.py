"""Speed and memory, as ratios to peers in the same run. Keep the machine quiet.

python -m benchmarks.speed WORK [--data DATA] [--only daily,kernels,...] [--seed N]
"""

import argparse
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse as sp

import lookalike
from benchmarks import interfaces, script, spark_speed
from benchmarks.generate import AS_OF, NEXT_DAY, Shape
from benchmarks.measure import Cost, Lines, before_the_last_day, best_of, fresh_log, process, run
from benchmarks.tables import table
from lookalike.config import SCORERS
from lookalike.data.bundles import read_arrays
from lookalike.data.rows import Rows
from lookalike.pipeline import expansion, tables
from lookalike.pipeline.features import features
from lookalike.pipeline.models import model_of
from lookalike.scorers import minhash
from lookalike.scorers.base import CONVERTER
from lookalike.scorers.weights import Weights

M2M = ("--scorer", "m2m", "--no-holdout")


def _script(config: Path, work: Path) -> Cost:
    return process("benchmarks.script", config.parent, NEXT_DAY, work / "script.parquet")


def daily(work: Path, shape: Shape) -> Lines:
    """The best of three, in turns with the peer. A default run stands against the better peer of two around it."""
    config, peers, firsts, nexts = fresh_log(work, shape), [], [], []
    for _ in range(3):
        peers.append(_script(config, work))
        with before_the_last_day(fresh_log(work, shape)):
            firsts.append(run(config, *M2M))
        nexts.append(run(config, *M2M, as_of=NEXT_DAY))
    peer = min(peers)
    ours, keys = lookalike.audience(config).to_arrow(), ["campaign_id", "user_id"]
    same = len(
        ours.select(keys).join(
            pq.read_table(work / "script.parquet", columns=keys), keys, join_type="left semi"
        )
    ) / len(ours)
    yield "Members that the script also picks", "", "", f"{same:.2%}"
    for label, cost in (("m2m, empty store", min(firsts)), ("m2m, next day", min(nexts))):
        yield label, cost, peer, f"{peer.seconds / cost.seconds:.2f}× as fast"
    with before_the_last_day(fresh_log(work, shape)):
        first = run(config)
    second, peer = run(config, as_of=NEXT_DAY), min(peers[-1], _script(config, work))
    for label, cost in (("Default run, empty store", first), ("Default run, next day", second)):
        yield label, cost, peer, f"{cost.seconds / peer.seconds:.2f}× the time"


def settled(work: Path, shape: Shape) -> Lines:
    """A job that also ran a holdout window ago has the models that today's run judges and learns from."""
    config = fresh_log(work, shape)
    peer = _script(config, work)
    run(config, "--no-holdout", as_of=NEXT_DAY - timedelta(days=7))
    cost = run(config, as_of=NEXT_DAY)
    yield "Default run, a week after another", cost, peer, f"{cost.seconds / peer.seconds:.2f}× the time"


def kernels(work: Path, shape: Shape) -> Lines:
    import rensa

    job = lookalike.open_job(
        lookalike.load_config(fresh_log(work, shape)).replace(**{"audience.scorer": "m2m"}), AS_OF
    )
    model, keys = model_of(job, "m2m"), read_arrays(job.store, features(job)["holders"])["keys"]
    shards = [shard.open() for shard in model.shards]
    rows = Rows.from_lengths(
        np.concatenate([s.features.lengths for s in shards]),
        np.concatenate([s.features.items for s in shards]),
    )
    ours = best_of(
        3, lambda: [minhash.signatures(s.features, keys, 128, 1, 0) for s in shards], time.process_time
    )
    flat = [(keys[s.features.items], s.features.starts.astype(np.uint64)) for s in shards]
    peer = best_of(
        3,
        lambda: [rensa.RMinHash.digest_matrix_from_flat_token_hashes(*own, 128, 0) for own in flat],
        time.process_time,
    )
    yield (
        "128 MinHashes, CPU time, against rensa",
        f"{ours:.2f} s",
        f"{peer:.2f} s",
        f"{peer / ours:.1f}× as fast",
    )

    def expand() -> None:
        shutil.rmtree(Path(job.config.output) / "work/expansion", ignore_errors=True)
        again = lookalike.open_job(job.config, AS_OF)
        expansion.expand_blocks(again, "m2m")
        timings.append(again.space.seconds["expansion"])

    timings: list[float] = []
    best_of(3, expand)
    blocks = tables.read(job.store, [], model.blocks)[1]
    values = np.hstack(
        [Weights.load(b, "iv").of_tokens(np.arange(len(keys)))[:, : len(b["campaigns"])] for b in blocks]
    )
    pairs = [(s.members.having(CONVERTER), len(s.keys)) for s in shards]
    converters = sp.hstack(
        [
            sp.csr_matrix((np.ones(len(m.users)), (m.campaigns, m.users)), (values.shape[1], n))
            for m, n in pairs
        ]
    ).tocsr()
    matrix = sp.csr_matrix((np.ones(len(rows.items), np.float32), rows.items, rows.starts))
    peer = best_of(2, lambda: script.top_users(matrix, values, converters))
    label = "Scoring with exact top-M (ours also reads the shards and writes Parquet), against SciPy"
    yield label, f"{min(timings):.2f} s", f"{peer:.2f} s", f"{peer / min(timings):.1f}× as fast"


def large(work: Path, shape: Shape) -> Lines:
    shape = replace(shape, users=10_000_000, features=2_000_000, campaigns=500, days=28)
    cost = run(config := fresh_log(work, shape), *M2M)
    pairs = lookalike.audience(config).summary["pool"] * shape.campaigns
    yield (
        "10M users, 500 campaigns, 2M features",
        cost,
        "",
        f"{pairs / cost.seconds / 1e6:.0f}M pairs a second",
    )
    shutil.rmtree(config.parent / "out")


def memory(work: Path, shape: Shape) -> Lines:
    config = fresh_log(work, shape)
    config.write_text(f"{config.read_text()}memory: 2GB\n")
    yield "The default run with `memory: 2GB`", run(config), "", ""


def skew(work: Path, shape: Shape) -> Lines:
    for scorer in ("m2m", "auto"):
        even, skewed = (
            run(fresh_log(work, replace(shape, skewed=s)), "--scorer", scorer, "--no-holdout")
            for s in (False, True)
        )
        yield (
            f"A skewed log against the even one, {scorer}",
            skewed,
            even,
            f"{skewed.seconds / even.seconds:.2f}× the time",
        )


def growth(work: Path, shape: Shape) -> Lines:
    """In one warm process and without gates, so that no fixed cost flatters the ratio.

    Work that scorers share counts for each.
    """
    base, spent = replace(shape, users=shape.users // 10, seed_share=0.004), []
    for own in (
        replace(base, users=base.users // 10, seed_share=0.01),
        base,
        replace(base, users=shape.users),
        replace(base, campaigns=10 * shape.campaigns),
    ):
        config, seconds = lookalike.load_config(fresh_log(work, replace(own, seed=own.seed + 100))), {}
        shared = best_of(1, lambda c=config: expansion.why_skipped(lookalike.open_job(c, AS_OF), "m2m"))  # type: ignore[misc]
        ready = set(Path(config.output).glob("work/*/*"))
        for scorer in SCORERS:
            seconds[scorer] = shared + best_of(
                1, lambda c=config, s=scorer: expansion.expansion(lookalike.open_job(c, AS_OF), s)
            )  # type: ignore[misc]
            for manifest in set(Path(config.output).glob("work/*/*")) - ready:
                manifest.unlink()
        spent.append(seconds)
        shutil.rmtree(config.output)
    for scorer in SCORERS:
        _, usual, users, campaigns = (seconds[scorer] for seconds in spent)
        ratios = f"{users / usual:.1f}× and {campaigns / usual:.1f}× the time"
        yield (
            f"{scorer}: 10× the users, 10× the campaigns",
            f"{users:.1f} s, {campaigns:.1f} s",
            f"{usual:.1f} s",
            ratios,
        )


def ta_feng(work: Path, data: Path) -> Lines:
    from benchmarks.outside_methods import logistic_scores
    from benchmarks.quality import Bench
    from benchmarks.tasks import TA_FENG

    bench = Bench(TA_FENG, data, work / "ta_feng")
    matrices, config = bench.data, bench.cutoff().config

    def ours() -> None:
        shutil.rmtree(config.output)
        expansion.expansion(lookalike.open_job(config, TA_FENG.as_of), "auto")

    spent = best_of(2, ours)
    for strength in (0.01, 1.0):
        peer = best_of(1, lambda c=strength: logistic_scores(matrices, matrices.features, matrices.seeds, c))  # type: ignore[misc]
        yield (
            f"auto on Ta-Feng from raw rows, against scikit-learn at C={strength}",
            f"{spent:.1f} s",
            f"{peer:.1f} s",
            f"{spent / peer:.2f}× the time",
        )


SECTIONS: dict[str, Callable[[Path, Shape], Lines]] = {
    section.__name__: section
    for section in (
        interfaces.start_up,
        interfaces.commands,
        interfaces.dags,
        daily,
        settled,
        kernels,
        memory,
        skew,
        growth,
        spark_speed.mllib,
        spark_speed.cluster,
        large,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path, help="the real data, for the Ta-Feng timing")
    parser.add_argument("--only", default=",".join(SECTIONS))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    folder, header = arguments.work.absolute(), ["Work", "lookalike", "Peer", "Ratio"]
    folder.mkdir(parents=True, exist_ok=True)
    for name in filter(None, arguments.only.split(",")):
        table(name, header, SECTIONS[name](folder, Shape(seed=arguments.seed)))
    if arguments.data:
        table("ta_feng", header, ta_feng(folder, arguments.data.absolute()))
