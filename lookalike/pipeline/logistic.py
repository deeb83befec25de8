"""The stages of `logistic`: the cold-start model, both parts of each campaign, and the daily online update."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from lookalike.data.bundles import Bundle, Folder
from lookalike.data.logs import day_of
from lookalike.data.store import Manifest
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.features import features
from lookalike.pipeline.panels import PanelRef, Panels, panels
from lookalike.pipeline.regressions import Regression, chosen_penalty, solve
from lookalike.pipeline.seeds import blocks_of, seeds
from lookalike.pipeline.side_information import side_information
from lookalike.pipeline.traits import columns
from lookalike.scorers import cold_start as shared_model


def _earlier(cutoff: Cutoff, days: int) -> Cutoff:
    return replace(cutoff.at(cutoff.as_of - timedelta(days=days)), only=None)


def _teaches(past: Cutoff, days: int) -> bool:
    """Whether there are both events before a cut-off and conversions after it."""
    return bool(
        past.log("conversions").rows(past.after(days))
        and past.log("events").rows(past.before(past.config.windows.features))
    )


def past_cutoffs(cutoff: Cutoff) -> list[Cutoff]:
    """Those to learn from, latest first. Each one's holdout window ends by this cut-off."""
    config = cutoff.config
    if config.conversions is None or config.events is None:
        return []
    steps = range(1, config.training.windows + 1)
    return [
        past
        for step in steps
        if _teaches(past := _earlier(cutoff, step * config.windows.holdout), config.windows.holdout)
    ]


def names_of(cutoff: Cutoff, blocks: list[int] | None = None) -> list[list[str]]:
    """The campaigns of all blocks, or of some."""
    names, every = seeds(cutoff)["campaigns"], blocks_of(cutoff)
    return [[names[number] for number in every[i]] for i in (range(len(every)) if blocks is None else blocks)]


def _window_panels(past: Cutoff, groups: list[list[str]], days: int, partitions: int) -> Panels:
    training = past.config.training
    return panels(past, groups, days, training.entries / training.windows, partitions)


def cold_start(cutoff: Cutoff) -> Manifest:
    days = cutoff.config.windows.holdout
    known = [(past, [name for block in names_of(past) for name in block]) for past in past_cutoffs(cutoff)]
    drawn = [_window_panels(past, [names], days, 1) for past, names in known if names]

    def make(folder: Folder) -> Manifest:
        return {
            "shared": cutoff.engine.call(partial(_fit_cold_start, folder, [p.groups[0][0] for p in drawn])),
            "not_finite": 0,
        }

    return cutoff.cached("cold_start", [p.id for p in drawn], make)


def _fit_cold_start(folder: Folder, refs: list[PanelRef]) -> Bundle:
    return folder.write_arrays({"cold_start": shared_model.fit(ref.load() for ref in refs)})


def _tuned(cutoff: Cutoff, problems: list[Regression]) -> list[Regression]:
    penalty = chosen_penalty(cutoff, problems)
    return [replace(problem, penalty=penalty) for problem in problems]


def forward(cutoff: Cutoff, groups: list[list[str]], variances: bool = False) -> Manifest:
    """Fitted in full, on the past windows."""
    config, layout, shared = cutoff.config, columns(cutoff), cold_start(cutoff)
    drawn = [
        _window_panels(past, groups, config.windows.holdout, config.training.partitions)
        for past in past_cutoffs(cutoff)
    ]
    by_value = config.audience.weight_by_value

    def make(folder: Folder) -> Manifest:
        problems = [
            Regression(
                folder,
                len(groups[i]),
                [p.groups[i] for p in drawn],
                layout["shared"],
                by_value,
                shared["shared"],
            )
            for i in range(len(groups))
        ]
        return solve(cutoff, _tuned(cutoff, problems), variances)

    return cutoff.cached(
        "forward", (layout["id"], shared["id"], [p.id for p in drawn], groups, by_value, variances), make
    )


def look_alike(cutoff: Cutoff, blocks: list[int] | None = None) -> Manifest:
    config, layout, side = cutoff.config, columns(cutoff), side_information(cutoff)
    drawn = panels(
        cutoff, names_of(cutoff, blocks), None, config.training.entries, config.training.partitions
    )
    leaks = side["dropped"] if blocks is None else [side["dropped"][i] for i in blocks]

    def make(folder: Folder) -> Manifest:
        problems = [
            Regression(
                folder,
                len(group[0].campaigns),
                [group],
                layout["shared"],
                config.audience.weight_by_value,
                exclusive=exclusive,
            )
            for group, exclusive in zip(drawn.groups, leaks, strict=True)
        ]
        return solve(cutoff, _tuned(cutoff, problems), variances=False)

    return cutoff.cached("look_alike", (layout["id"], side["id"], drawn.id), make)


def online(cutoff: Cutoff, groups: list[list[str]]) -> Manifest:
    """The forward part as yesterday's, updated by one day's conversions, with the old posterior as the prior.

    It is fitted in full on a fixed calendar. So a date's model depends on the data alone, and not on
    which days happened to be run: a fresh store replays the days since the last full fit.
    """
    config = cutoff.config
    age, yesterday = day_of(cutoff.as_of) % config.training.refit_every, _earlier(cutoff, 1)
    if age == 0 or not past_cutoffs(yesterday) or not features(yesterday)["pool"]:
        return forward(cutoff, groups, variances=True) | {"cold_start": cold_start(cutoff)}
    before, layout = online(yesterday, groups), columns(cutoff)
    drawn = _window_panels(yesterday, groups, 1, config.training.partitions)

    def make(folder: Folder) -> Manifest:
        problems = [
            Regression(
                folder,
                len(group[0].campaigns),
                [group],
                layout["shared"],
                config.audience.weight_by_value,
                before["cold_start"]["shared"],
                None,
                (old, columns(yesterday)["shared"]),
                before["penalty"],
            )
            for group, old in zip(drawn.groups, before["blocks"], strict=True)
        ]
        return solve(cutoff, problems, variances=True)

    return cutoff.cached("online", (before["id"], layout["id"], drawn.id), make) | {
        "cold_start": before["cold_start"]
    }


def logistic_parts(cutoff: Cutoff) -> list[Manifest]:
    side = side_information(cutoff)
    updated, alike = cutoff.space.side_by_side(
        partial(online, cutoff, names_of(cutoff)), partial(look_alike, cutoff)
    )
    dropped = {"id": side["id"], "blocks": side["dropped"], "not_finite": 0}
    return [columns(cutoff), updated["cold_start"], updated, alike, dropped]
