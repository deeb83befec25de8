"""The second process, in which the command line runs gates and MLflow."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import AS_OF, project

import lookalike
from lookalike.aside import aside, started
from lookalike.errors import DamageError, LookalikeError
from lookalike.tracking.client import experiment


@aside
def there(function, *arguments):
    return function(*arguments)


def damaged():
    raise DamageError("files/a")


def interrupt(pid):
    os.kill(pid, signal.SIGINT)
    return "stale"


def test_calls_run_in_one_other_process_which_ends_with_the_block(capfd):
    with started([damaged]):
        pid = there(os.getpid)
        assert there(print, "not an answer") is None
        assert there(bytes, 10**7) == bytes(10**7)
        assert there(os.getpid) == pid != os.getpid()
    assert not psutil.pid_exists(pid)
    assert there(os.getpid) == os.getpid()
    assert capfd.readouterr().out == ""


def test_errors_come_back():
    with started([]):
        with pytest.raises(DamageError, match="files/a is missing"):
            there(damaged)
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            there(divmod, 1, 0)
        for _ in range(2):
            with pytest.raises(LookalikeError, match="Run the command again"):
                there(os._exit, 1)


def test_no_call_gets_the_answer_of_an_interrupted_one(request):
    before = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with started([]):
        with pytest.raises(KeyboardInterrupt):
            there(interrupt, os.getpid())
        with pytest.raises(LookalikeError, match="was stopped"):
            there(os.getpid)


def test_nothing_is_imported_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place])
    with started([]):
        assert there(Path.cwd) == tmp_path


def test_it_ends_in_mid_call_when_its_caller_is_killed():
    script = """
import functools, time
from lookalike.aside import started
with started([functools.partial(print, "busy", flush=True), functools.partial(time.sleep, 300)]):
    time.sleep(300)
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as caller:
        assert caller.stderr.readline() == b"busy\n"
        caller.kill()
        assert caller.communicate(timeout=60)[1] == b"", "the pipe closes once both are gone"


def test_commands_gate_and_track_without_loading_either_library(tmp_path):
    path = project(tmp_path, **{"tracking.enabled": True, "evaluation.scorers": ["m2m"]})
    script = f"""
import sys
from lookalike.cli import build_app
for command in ("run", "expand", "plan", "backtest --cutoffs 1"):
    build_app()([*command.split(), {str(path)!r}, "--as-of", "{AS_OF}"], standalone_mode=False)
assert not {{"great_expectations", "mlflow"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {result["stage"] for result in lookalike.audience(path).manifest["gates"]} >= {
        "features",
        "expansion",
    }
    with experiment(lookalike.load_config(path)) as (client, experiment_id):
        kinds = {run.data.tags["kind"] for run in client.search_runs([experiment_id])}
    assert kinds == {"daily", "plan", "backtest", "backtest mean"}
