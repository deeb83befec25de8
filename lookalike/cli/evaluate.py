"""`lookalike evaluate` and `backtest`."""

from typing import Annotated

import typer

import lookalike
from lookalike.cli import options
from lookalike.cli.summaries import evaluation_lines, say
from lookalike.cli.terminal import progress_bars


def evaluate(
    config: options.ConfigFile,
    as_of: Annotated[str, typer.Option(metavar="DATE", help="A cut-off whose holdout window has passed.")],
    scorers: options.Scorers = None,
    size: options.Size = None,
    engine: options.Engine = None,
) -> None:
    """Judge the scorers at a past cut-off. Publishes nothing."""
    settings = lookalike.load_config(config)
    with (
        lookalike.second_process(gates=False, tracking=settings.tracking.enabled),
        progress_bars() as progress,
    ):
        result = lookalike.evaluate(
            settings, as_of, scorers=scorers, size=size, engine=engine, progress=progress
        )
    say(evaluation_lines(result)[1:])


def backtest(
    config: options.ConfigFile,
    as_of: options.AsOf = None,
    cutoffs: Annotated[int, typer.Option(help="How many holdout windows to go back.")] = 4,
    scorers: options.Scorers = None,
) -> None:
    """Rank the scorers over several past cut-offs."""
    settings = lookalike.load_config(config)
    with (
        lookalike.second_process(gates=False, tracking=settings.tracking.enabled),
        progress_bars() as progress,
    ):
        result = lookalike.backtest(settings, as_of, cutoffs, scorers, progress=progress)
    say(
        [
            f"Mean lift over random at {cutoffs} cut-offs:",
            *(f"  {r['scorer']:<9} {r['lift']:.2f}" for r in result.ranking),
        ]
    )


def register(app: typer.Typer) -> None:
    for command in (evaluate, backtest):
        app.command()(command)
