"""`lookalike plan`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import lookalike
from lookalike.cli import options
from lookalike.cli.summaries import say
from lookalike.cli.terminal import progress_bars
from lookalike.errors import ConfigError

if TYPE_CHECKING:
    from lookalike.planning.flow import Admission


def plan(
    config: options.ConfigFile,
    as_of: options.Published = None,
    to: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write it, as .parquet or .csv.")
    ] = None,
    book: Annotated[
        str | None, typer.Option(metavar="CAMPAIGN=USERS", help="Only say whether this booking would fit.")
    ] = None,
    engine: options.Engine = None,
) -> None:
    """Give each member a probability and a bid, and share users among campaigns."""
    settings = lookalike.load_config(config)
    tracking = settings.tracking.enabled and book is None
    with lookalike.second_process(gates=False, tracking=tracking), progress_bars() as progress:
        if book is None:
            lines = plan_lines(lookalike.plan(settings, as_of, to, engine=engine, progress=progress).summary)
        else:
            lines = _admission_lines(
                lookalike.admit(settings, *_booking(book, to), as_of, engine=engine, progress=progress)
            )
    say([*lines, *([f"Wrote {to}."] if to and "://" not in to else [])])


def _booking(text: str, to: str | None) -> tuple[str, int]:
    campaign, _, users = text.rpartition("=")
    if not campaign or not (digits := users.strip().replace(",", "")).isdecimal() or len(digits) > 15:
        raise ConfigError(f"--book takes a campaign and a number of users, such as shoes=5000, not {text!r}.")
    if to:
        raise ConfigError("--book only asks, and makes no plan. Leave out --to.")
    return campaign, int(digits)


def _admission_lines(answer: "Admission") -> list[str]:
    verdict = "fits" if answer.fits else "does not fit"
    lines = [
        f"A booking of {answer.asked:,} for {answer.campaign} {verdict}: there is room for {answer.room:,}."
    ]
    if answer.room_active is not None:
        lines.append(
            f"Counting only users who are forecast to be active, there is room for {answer.room_active:,}."
        )
    return lines


def plan_lines(summary: dict[str, Any]) -> list[str]:
    campaigns = summary["campaigns"]
    lines = [
        f"Planned {summary['rows']:,} of {summary['offers']:,} audience places as of {summary['as_of']}: "
        f"{summary['users']:,} users in {sum(c['planned'] > 0 for c in campaigns):,} campaigns."
    ]
    labels = {"conversions": "conversions", "revenue": "revenue", "remnant": "value of the users left"}
    if expected := [
        f"{label} {summary[key]:,.1f}" for key, label in labels.items() if summary[key] is not None
    ]:
        lines.append(f"Expected: {', '.join(expected)}.")
    if check := summary["calibration"]:
        lines.append(
            f"Held out, from {check['as_of']}: {check['predicted']:,.0f} conversions predicted, "
            f"{check['seen']:,} seen."
        )
    if explored := summary["exploration"]:
        lines.append(f"Split among arms by {explored['policy']}, on views until {explored['counted_until']}.")
    lines += [
        f"{c['campaign_id']}: {c['planned']:,} of {c['booked']:,} booked, a shortfall of {c['shortfall']:,}."
        for c in campaigns
        if c["shortfall"]
    ]
    return lines + summary["notes"]


def register(app: typer.Typer) -> None:
    app.command()(plan)
