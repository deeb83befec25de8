"""The API with frames, the command line, MLflow, and the installed package."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from support import AS_OF, project, shop

import lookalike
from lookalike.config.sizes import Size
from lookalike.errors import ConfigError
from lookalike.pipeline.seeds import blocks_of

ROOT = Path(__file__).parents[2]
EVENTS, CONVERSIONS = shop()
SETTINGS = {
    "features": ["page", "device"],
    "windows": {"features": "21d"},
    "audience": {"min_seeds": 5, "size": "10%"},
}


def command(*arguments, program=(sys.executable, "-m", "lookalike"), **options):
    return subprocess.run(
        [*program, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def test_frames_need_no_file_and_give_the_same_audience(tmp_path, monkeypatch):
    expected = lookalike.run(
        project(tmp_path / "files"), AS_OF, scorer="auto", holdout=False
    ).audience.to_pandas()
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    result = lookalike.run(
        as_of=AS_OF, events=EVENTS, conversions=pa.table(CONVERSIONS), holdout=False, **SETTINGS
    )
    assert result.audience.to_pandas().equals(expected) and not result.tracking
    assert "fixed weights" in result.audience.manifest["model"]["note"]
    store = Path(result.audience.store.location)
    del result
    assert not store.exists() and not list(Path.cwd().iterdir())


def test_expanding_leaves_the_scheduled_audience_and_reads_no_events(tmp_path):
    config = project(tmp_path)
    scheduled = lookalike.run(config, AS_OF, holdout=False).audience.to_pandas("c1")
    (tmp_path / "events.parquet").unlink()
    smaller = lookalike.expand(config, campaigns=["c1"], size=7)
    assert smaller.to_pandas().equals(scheduled[:7])
    listed = lookalike.expand(
        config, seeds=scheduled.user_id[:20].tolist(), size=9, scorer="auto"
    ).to_pandas()
    assert len(listed) == 9 and not set(listed.user_id) & set(scheduled.user_id[:20])
    assert lookalike.audience(config).to_pandas("c1").equals(scheduled)
    assert lookalike.audience(config, reference=smaller.reference).summary["members"] == 7


def test_one_campaign_of_many_is_expanded_by_the_scheduled_models(tmp_path):
    config = project(
        tmp_path, *shop(users=3000, campaigns=70), **{"audience.scorer": "auto", "audience.min_seeds": 1}
    )
    scheduled = lookalike.run(config, AS_OF, holdout=False).audience.to_pandas()
    fitted, last = sorted(tmp_path.glob("out/work/forward/*")), scheduled.campaign_id.max()
    assert len(blocks_of(lookalike.open_job(config, AS_OF))) == 2
    smaller = lookalike.expand(config, campaigns=[last], size=7).to_pandas()
    assert smaller.score.tolist() == scheduled[scheduled.campaign_id == last].score[:7].tolist()
    assert sorted(tmp_path.glob("out/work/forward/*")) == fitted


def test_auto_ranks_a_lone_list_as_m2m_does_unless_it_is_tiny(tmp_path):
    config = project(tmp_path)
    members = lookalike.run(config, AS_OF, holdout=False).audience.to_pandas("c1").user_id.tolist()
    for size, alone in ((40, True), (20, False)):
        auto, m2m = (lookalike.expand(config, seeds=members[:size], scorer=s) for s in ("auto", "m2m"))
        assert auto.to_pandas().user_id.equals(m2m.to_pandas().user_id) == alone
        assert ("m2m term alone" in auto.manifest["model"]["note"]) == alone


def test_the_command_line_logs_one_run_for_each_scorer_and_no_user(tmp_path):
    config = project(tmp_path, tracking={"enabled": True})
    done = command("run", config, "--as-of", AS_OF)
    assert (done.returncode, done.stderr) == (0, "") and "Published 4 audiences" in done.stdout
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{tmp_path}/out/mlflow.db")
    runs = client.search_runs(
        [client.get_experiment_by_name("lookalike").experiment_id], "tags.kind = 'daily'"
    )
    assert sorted(run.data.params["scorer"] for run in runs) == sorted(lookalike.config.SCORERS)
    main = next(run for run in runs if run.data.params["scorer"] == "m2m")
    assert [point.step for point in client.get_metric_history(main.info.run_id, "cr_by_size")] == [
        50,
        100,
        200,
        500,
        1000,
        2000,
    ]
    assert {"input.events", "windows.features"} <= set(
        main.data.params
    ) and "seconds/features" in main.data.metrics
    files = {path.name: path for path in (tmp_path / "out/mlflow-artifacts" / main.info.run_id).rglob("*.*")}
    assert {"cr_against_size.png", "revenue_against_size.png", "top_features.json", "gates.json"} <= set(
        files
    )
    assert len(json.loads(files["holdout_by_campaign.json"].read_text())["data"]) == 4
    assert not [
        path for path in (*files.values(), tmp_path / "out/mlflow.db") if b"u001" in path.read_bytes()
    ]


def test_a_failed_gate_exits_non_zero(tmp_path):
    done = command("run", project(tmp_path, EVENTS.assign(user_id=None), CONVERSIONS), "--as-of", AS_OF)
    assert done.returncode == 1 and "null ids: saw 1" in done.stderr and "Traceback" not in done.stderr


def test_help_and_the_config_load_nothing_heavy():
    script = "import sys, lookalike.cli as c, lookalike.config; c.build_app(); print(*sys.modules)"
    loaded = set(command("-c", script, program=[sys.executable]).stdout.split())
    assert "typer" in loaded and not loaded & {"numpy", "pyarrow", "duckdb", "numba", "pandas", "mlflow"}


def test_no_verb_is_hidden_by_a_module_of_its_name():
    assert all(callable(getattr(lookalike, name)) for name in dir(lookalike))
    assert not set(dir(lookalike)) & {path.stem for path in (ROOT / "lookalike").iterdir()}


@pytest.mark.parametrize(
    ("text", "ranks"),
    [("5%", (0, 50)), ("0.7 %", (0, 7)), ("1,500", (0, 1500)), ("1–2%", (10, 20)), ("1%, 5%", (0, 50))],
)
def test_sizes(text, ranks):
    assert Size.parse(text).ranks(1019) == ranks == Size.parse(str(Size.parse(text))).ranks(1019)


@pytest.mark.parametrize("size", ["0.05", "0", "101%", "2%-1%", "5; 1%", "many"])
def test_wrong_sizes(tmp_path, size):
    with pytest.raises(ConfigError, match=r"audience\.size"):
        lookalike.load_config(project(tmp_path, **{"audience.size": size}))


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    """The wheel is unpacked ahead of the checkout on the path, so its own modules and SQL are what run."""
    import zipfile

    built = command(
        "build", "-t", "wheel", "-d", tmp_path, program=[sys.executable, "-m", "hatchling"], cwd=ROOT
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert built.returncode == 0 and (tmp_path / "site/lookalike/_shipped/dags").is_dir()
    script = f"import lookalike as l; print(l.__file__, l.run({str(project(tmp_path))!r}, '{AS_OF}', holdout=False))"
    done = command("-c", script, program=[sys.executable], cwd=tmp_path / "site")
    assert str(tmp_path / "site/lookalike") in done.stdout and "'campaigns': 4" in done.stdout


def test_evaluating_frames():
    result = lookalike.evaluate(
        as_of=AS_OF, events=EVENTS, conversions=CONVERSIONS, scorers=["m2m"], **SETTINGS
    )
    assert isinstance(result.summary, pd.DataFrame) and set(result.lift) == {
        "random",
        "activity",
        "m2m",
        "auto",
    }


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(project(tmp_path, **{"evaluation.scorers": ["m2m"]}).parent)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), names)
    assert names["one_off"].summary["members"] == 20 and names["result"].audience.summary["campaigns"] == 4
