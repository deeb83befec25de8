"""Ranked look-alike audiences from event and conversion logs, proved on held-out time.

Each verb is loaded when it is first used, so importing the package is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lookalike.api.backtest import backtest as backtest
    from lookalike.api.demo import demo as demo
    from lookalike.api.effect import effect as effect
    from lookalike.api.evaluate import evaluate as evaluate
    from lookalike.api.expand import expand as expand
    from lookalike.api.explain import explain as explain
    from lookalike.api.export import export as export
    from lookalike.api.forget import forget as forget
    from lookalike.api.init import init as init
    from lookalike.api.jobs import open_job as open_job
    from lookalike.api.libraries import second_process as second_process
    from lookalike.api.plan import admit as admit
    from lookalike.api.plan import plan as plan
    from lookalike.api.report import report as report
    from lookalike.api.report import stored_report as stored_report
    from lookalike.api.results import Audience as Audience
    from lookalike.api.results import Evaluation as Evaluation
    from lookalike.api.run import run as run
    from lookalike.api.stored import audience as audience
    from lookalike.api.stored import gate_results as gate_results
    from lookalike.api.stored import track as track
    from lookalike.api.upkeep import clean as clean
    from lookalike.api.warm_up import warm_up as warm_up
    from lookalike.config import Config as Config
    from lookalike.config import load_config as load_config
    from lookalike.errors import LookalikeError as LookalikeError

_HOMES = {
    "Audience": "api.results",
    "Config": "config",
    "Evaluation": "api.results",
    "LookalikeError": "errors",
    "admit": "api.plan",
    "audience": "api.stored",
    "backtest": "api.backtest",
    "clean": "api.upkeep",
    "demo": "api.demo",
    "effect": "api.effect",
    "evaluate": "api.evaluate",
    "expand": "api.expand",
    "explain": "api.explain",
    "export": "api.export",
    "forget": "api.forget",
    "gate_results": "api.stored",
    "init": "api.init",
    "load_config": "config",
    "open_job": "api.jobs",
    "plan": "api.plan",
    "report": "api.report",
    "run": "api.run",
    "second_process": "api.libraries",
    "stored_report": "api.report",
    "track": "api.stored",
    "warm_up": "api.warm_up",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lookalike' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lookalike.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
