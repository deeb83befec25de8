"""Spark gives the local engine's audiences."""

import subprocess
import sys
import time

import pandas as pd
import pytest
from support import AS_OF, needs, project, shop

import lookalike
from benchmarks.cluster import kill, run_line, standalone
from lookalike.config import SCORERS
from lookalike.config.runtime import Spark
from lookalike.engines.spark_session import open_session
from lookalike.errors import GateError

pytestmark = needs("java")
EVENTS, CONVERSIONS = shop(users=1500)
SMALL = {"training": {"windows": 1, "refit_every": "2d"}}


def audiences(config, scorers=SCORERS):
    jobs = [lookalike.open_job(config.replace(**{"audience.scorer": scorer}), AS_OF) for scorer in scorers]
    return pd.concat(lookalike.Audience(job.store, job.publish()).to_pandas() for job in jobs)


def test_every_scorer_and_the_evaluation(tmp_path):
    pd.DataFrame({"user_id": EVENTS.user_id.unique()}).rename_axis("score").to_csv(tmp_path / "users.csv")
    local = lookalike.load_config(
        project(tmp_path, EVENTS, CONVERSIONS, users={"path": "users.csv"}, **SMALL)
    )
    spark = local.replace(engine="spark", shards=2, output=tmp_path / "spark")
    pd.testing.assert_frame_equal(audiences(spark), audiences(local), check_exact=True)
    judged = [lookalike.evaluate(config, AS_OF, scorers=["auto"]).summary for config in (spark, local)]
    pd.testing.assert_frame_equal(*judged, check_exact=True)


def test_catalog_tables_and_spark_frames(tmp_path):
    config, session = lookalike.load_config(project(tmp_path, EVENTS, CONVERSIONS)), open_session(Spark())
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        events = session.createDataFrame(EVENTS.assign(ts=EVENTS.ts.dt.tz_localize("UTC")))
        events.write.option("path", str(tmp_path / "table")).saveAsTable("shop_events", mode="overwrite")
        catalog = config.replace(
            engine="spark", output=tmp_path / "catalog", events={"path": None, "table": "shop_events"}
        )
        expected = audiences(config, ["m2m"])
        assert audiences(catalog, ["m2m"]).equals(expected)
        given = lookalike.run(config.replace(output=tmp_path / "frames"), AS_OF, events=events, holdout=False)
        assert given.audience.to_pandas().equals(expected)
        events.limit(10).write.insertInto("shop_events", overwrite=True)
        with pytest.raises(GateError):
            audiences(catalog, ["m2m"])
    finally:
        session.sql("DROP TABLE IF EXISTS shop_events")
        session.conf.unset("spark.sql.session.timeZone")


@pytest.mark.parametrize(
    ("events", "quick"), [({"path": "events.parquet"}, True), ({"table": "events"}, False)]
)
def test_the_jvm_keeps_its_optimising_compiler_only_for_catalog_tables(tmp_path, events, quick):
    config = {"events": events | {"features": ["page"]}, "seeds": {"path": "seeds.csv"}, "engine": "spark"}
    script = f"""
import lookalike
session = lookalike.open_job({config!r}, "{AS_OF}").engine.session
print(session._jvm.java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments())
"""
    given = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert ("-XX:TieredStopAtLevel=1" in given) == quick


def test_a_standalone_cluster_that_loses_a_worker(tmp_path):
    local = lookalike.load_config(project(tmp_path / "local", EVENTS, CONVERSIONS))
    with standalone(tmp_path / "cluster", workers=2) as cluster:
        config = project(tmp_path, EVENTS, CONVERSIONS, shards=8, spark={"master": cluster.master})
        with subprocess.Popen(run_line(config, AS_OF, "mm2m"), cwd=tmp_path) as run:
            while run.poll() is None and not list(tmp_path.glob("out/files/signatures/*/*")):
                time.sleep(0.02)
            assert run.poll() is None
            kill(cluster.workers[0])
        assert run.returncode == 0
    assert all(
        "Asked to launch executor" in (tmp_path / f"cluster/worker-{n}.log").read_text() for n in (0, 1)
    )
    assert lookalike.audience(config).to_pandas().equals(audiences(local, ["mm2m"]))
