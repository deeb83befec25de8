"""`lookalike expand`."""

from typing import Annotated

import typer

import lookalike
from lookalike.cli import options
from lookalike.cli.summaries import audience_lines, say
from lookalike.cli.terminal import progress_bars


def expand(
    config: options.ConfigFile,
    as_of: options.Published = None,
    campaigns: Annotated[list[str] | None, typer.Option("--campaign", help="Repeat for several.")] = None,
    seeds: Annotated[str | None, typer.Option(metavar="FILE", help="A list of ids or e-mails.")] = None,
    size: options.Size = None,
    scorer: options.Scorer = None,
) -> None:
    """Make a one-off audience from stored features."""
    settings = lookalike.load_config(config)
    with lookalike.second_process(tracking=False), progress_bars() as progress:
        audience = lookalike.expand(settings, as_of, campaigns, seeds, size, scorer, progress)
    say([*audience_lines(audience, "Made"), f"Export with: --reference {audience.reference}"])


def register(app: typer.Typer) -> None:
    app.command()(expand)
