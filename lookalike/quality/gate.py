"""Runs checks through Great Expectations, on figures that a stage computed over all of its rows."""

import os
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from lookalike.aside import aside
from lookalike.errors import GateError

_one_at_a_time = threading.Lock()
# Set here, since a filter that is added while loading in the background can be undone by another thread.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas|SOCKS support in urllib3")


@dataclass(frozen=True)
class Check:
    name: str
    observed: float
    least: float | None = None
    most: float | None = None
    remedy: str = ""

    @property
    def looks_fine(self) -> bool:
        """A foretaste of the verdict, which is Great Expectations' to give."""
        return (self.least is None or self.observed >= self.least) and (
            self.most is None or self.observed <= self.most
        )

    @property
    def expected(self) -> str:
        if self.least is not None and self.least == self.most:
            return _shown(self.least)
        bounds = [
            f"{word} {_shown(v)}"
            for word, v in (("at least", self.least), ("at most", self.most))
            if v is not None
        ]
        return " and ".join(bounds)


def _shown(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:.3g}"


@cache
def _batches() -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types import base

    settings = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=settings, mode="ephemeral")
    asset = context.data_sources.add_pandas("stages").add_dataframe_asset("summary")
    return asset.add_batch_definition_whole_dataframe("whole")


@aside
def warm_up() -> None:
    """Loading the library takes seconds, which can overlap the first stage."""
    with _one_at_a_time:
        _batches()


@aside
def validate(stage: str, checks: Sequence[Check]) -> list[dict[str, Any]]:
    """One result for each check. Column checks pass on nulls and on no rows, so neither can arise here."""
    with _one_at_a_time:
        batches = _batches()
        import great_expectations as gx
        import pandas as pd

        frame = pd.DataFrame({check.name: [float(check.observed)] for check in checks})
        between = gx.expectations.ExpectColumnMaxToBeBetween
        suite = gx.ExpectationSuite(
            stage, [between(column=c.name, min_value=c.least, max_value=c.most) for c in checks]
        )
        results = batches.get_batch({"dataframe": frame}).validate(suite).results
    passed = {result.expectation_config.kwargs["column"] for result in results if result.success}
    return [
        {
            "stage": stage,
            "check": c.name,
            "observed": c.observed,
            "expected": c.expected,
            "success": c.name in passed,
            "remedy": c.remedy,
        }
        for c in checks
    ]


def refuse_failures(results: Sequence[dict[str, Any]]) -> None:
    if failed := [result for result in results if not result["success"]]:
        lines = [
            f"  {r['check']}: saw {_shown(r['observed'])}, expected {r['expected']}. {r['remedy']}"
            for r in failed
        ]
        raise GateError(
            "\n".join([f"The {failed[0]['stage']} gate failed, so nothing was published:", *lines])
        )
