"""`lookalike run`, `demo`, `track` and `warm-up`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import lookalike
from lookalike.cli import options
from lookalike.cli.plan import plan_lines
from lookalike.cli.summaries import run_lines, say
from lookalike.cli.terminal import progress_bars


def _beside_python(program: str) -> str:
    """The virtual environment may not be active."""
    path = Path(sys.executable).with_name(program)
    return shlex.quote(str(path)) if path.exists() else program


def run(
    config: options.ConfigFile,
    as_of: options.AsOf = None,
    scorer: options.Scorer = None,
    size: options.Size = None,
    engine: options.Engine = None,
    holdout: Annotated[bool, typer.Option(help="Also judge every scorer one holdout window earlier.")] = True,
) -> None:
    """Build, check and publish every campaign's audience."""
    settings = lookalike.load_config(config)
    with lookalike.second_process(tracking=settings.tracking.enabled), progress_bars() as progress:
        result = lookalike.run(
            settings, as_of, scorer=scorer, size=size, engine=engine, holdout=holdout, progress=progress
        )
    say(run_lines(result, _beside_python("mlflow")))


def demo(
    folder: Annotated[Path, typer.Argument(help="Where the data and results go.")] = Path("demo"),
) -> None:
    """Run the whole chain on a year of real grocery purchases."""
    with lookalike.second_process(), progress_bars() as progress:
        result = lookalike.demo(folder, progress)
    say(run_lines(result, _beside_python("mlflow")))
    say(["", *plan_lines(result.plan.summary)])


def track(config: options.ConfigFile, as_of: options.Published = None) -> None:
    """Finish logging a published date to MLflow."""
    logged = lookalike.track(lookalike.load_config(config), as_of)
    say([f"MLflow has {len(logged['runs'])} runs for it." if logged else "Tracking is off in this config."])


def warm_up() -> None:
    """Compile the kernels now, which the first run would otherwise do."""
    lookalike.warm_up()


def register(app: typer.Typer) -> None:
    for command in (run, demo, track, warm_up):
        app.command()(command)
