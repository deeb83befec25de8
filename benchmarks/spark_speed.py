"""The Spark sections of `benchmarks.speed`."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

import lookalike
from benchmarks.cluster import run_line, standalone
from benchmarks.generate import AS_OF, Shape
from benchmarks.measure import Lines, best_of, fresh_log
from lookalike.pipeline.expansion import expansion
from lookalike.pipeline.features import features

_PLAN = """
WITH buckets AS (
    SELECT user_id, band, bucket FROM signed LATERAL VIEW posexplode(bands) AS band, bucket),
seed_buckets AS (
    SELECT campaign_id, band, bucket, count(*) AS seeds
    FROM buckets JOIN (SELECT * FROM converters WHERE seed) USING (user_id) GROUP BY ALL),
scores AS (
    SELECT /*+ BROADCAST(seed_buckets) */ campaign_id, user_id, sum(seeds) AS score
    FROM buckets JOIN seed_buckets USING (band, bucket) GROUP BY ALL)
SELECT * FROM (
    SELECT *, row_number() OVER (PARTITION BY campaign_id ORDER BY score DESC, user_id) AS rank
    FROM scores ANTI JOIN converters USING (campaign_id, user_id))
WHERE rank <= {size}
"""


def _ready_for_mllib(spark: Any, folder: Path, shape: Shape) -> Any:
    from pyspark.ml.feature import CountVectorizer

    lists = spark.sql(
        f"SELECT user_id, collect_set(page) AS pages FROM parquet.`{folder}/events` WHERE ts < '{AS_OF}' GROUP BY ALL"
    )
    vectors = CountVectorizer(
        inputCol="pages", outputCol="features", vocabSize=shape.features, binary=True
    ).fit(lists)
    ready = vectors.transform(lists).drop("pages").repartition(8, "user_id").cache()
    converters = spark.sql(
        f"SELECT campaign_id, user_id, max(ts) >= DATE '{AS_OF}' - 7 AS seed "
        f"FROM parquet.`{folder}/conversions` WHERE ts < '{AS_OF}' GROUP BY ALL"
    ).cache()
    converters.createOrReplaceTempView("converters")
    ready.count(), converters.count()
    return ready


def mllib(work: Path, shape: Shape) -> Lines:
    """The paper's plan, improved by counting the seeds in each bucket before the join. It is too slow for 1M users."""
    from pyspark.ml.feature import MinHashLSH
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql import functions as f

    shape = replace(shape, users=100_000)
    path, conf = fresh_log(work, shape), {"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": "8"}
    conf["spark.driver.defaultJavaOptions"] = ""  # the peer needs the JVM's optimising compiler
    job = lookalike.open_job(lookalike.load_config(path).replace(engine="spark", spark={"conf": conf}), AS_OF)
    features(job), job.log("conversions")
    output, spark = Path(job.config.output), job.engine.session  # type: ignore[attr-defined]
    before, ready = set(output.glob("work/*/*")), _ready_for_mllib(spark, path.parent, shape)

    def ours() -> None:
        for manifest in set(output.glob("work/*/*")) - before:
            manifest.unlink()
        expansion(lookalike.open_job(job.config, AS_OF), "m2o")

    def peer() -> None:
        signed = (
            MinHashLSH(inputCol="features", outputCol="hashes", numHashTables=64, seed=0)
            .fit(ready)
            .transform(ready)
        )
        bands = f.transform("hashes", lambda vector: vector_to_array(vector)[0].cast("int"))
        signed.select("user_id", bands.alias("bands")).cache().createOrReplaceTempView("signed")
        spark.sql(_PLAN.format(size=shape.users // 100)).write.parquet(str(work / "mllib"), mode="overwrite")

    spent, theirs = best_of(3, ours), best_of(1, peer)
    spark.stop()
    label = "Signatures and m2o on Spark, 100,000 users, against MLlib"
    yield label, f"{spent:.1f} s", f"{theirs:.0f} s", f"{theirs / spent:.0f}× as fast"


def _on_cluster(config: Path, master: str) -> tuple[float, str]:
    """The time of a whole `run`, and the peak memory of the driver's Python and of its JVM."""
    shutil.rmtree(config.parent / "out", ignore_errors=True)
    line = run_line(config, AS_OF, "m2m")
    started, peaks = time.perf_counter(), {"python": 0, "java": 0}
    with psutil.Popen(
        line,
        env=os.environ | {"LOOKALIKE_SPARK_MASTER": master},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as driver:
        while driver.poll() is None:
            used = dict.fromkeys(peaks, 0)
            for own in psutil.process_iter(["ppid", "name", "memory_info"]):
                if driver.pid in (own.pid, own.info["ppid"]) and own.info["memory_info"]:
                    used["java" if own.info["name"] == "java" else "python"] += own.info["memory_info"].rss
            peaks = {kind: max(peaks[kind], used[kind]) for kind in peaks}
            time.sleep(0.5)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, line)
    return (
        time.perf_counter() - started,
        f"{peaks['python'] / 1e9:.2f} GB Python, {peaks['java'] / 1e9:.2f} GB JVM",
    )


def _in_session(config: Path, master: str) -> float:
    """The best of two runs from an empty store, without MLflow, after one that started Spark."""
    line = [sys.executable, "-W", "ignore", "-m", "benchmarks.spark_speed", str(config), master]
    return float(subprocess.run(line, capture_output=True, check=True).stdout.split()[-1])


def cluster(work: Path, shape: Shape) -> Lines:
    """One worker and two take turns, so that a slow spell of the machine does not fall on one of them alone."""
    config, turns, whole, running = fresh_log(work, shape), (1, 2) * 3, [], []
    for workers in turns:
        with standalone(work / "cluster", workers, pinned=True) as pinned:
            running.append(_in_session(config, pinned.master))
            seconds, memory = _on_cluster(config, pinned.master)
            whole.append(seconds)
            if len(whole) == len(turns):
                _, less = _on_cluster(fresh_log(work, replace(shape, users=shape.users // 10)), pinned.master)
    for label, spent in (("in a running session", running), ("as a whole process", whole)):
        one, two = min(spent[::2]), min(spent[1::2])
        yield (
            f"An m2m run {label}, two pinned workers against one",
            f"{two:.1f} s",
            f"{one:.1f} s",
            f"{one / two:.2f}× as fast",
        )
    yield "The driver's peak at 1M users, against 100,000", memory, less, ""


if __name__ == "__main__":
    settings, spent = (
        lookalike.load_config(sys.argv[1]).replace(engine="spark", spark={"master": sys.argv[2]}),
        [],
    )
    for _ in range(3):
        shutil.rmtree(settings.output, ignore_errors=True)
        untracked = settings.replace(**{"tracking.enabled": False})
        spent.append(best_of(1, lambda c=untracked: lookalike.run(c, AS_OF, scorer="m2m", holdout=False)))  # type: ignore[misc]
    print(min(spent[1:]))
