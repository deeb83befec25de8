"""The checks of each stage's gate."""

from collections.abc import Iterator

from lookalike.config.sizes import Size
from lookalike.data.logs import ALWAYS, date_of, day_of
from lookalike.data.store import Manifest
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.evaluation import settings_of
from lookalike.pipeline.expansion import expansion
from lookalike.pipeline.features import features
from lookalike.pipeline.models import model_of
from lookalike.pipeline.published import dates, published
from lookalike.pipeline.seeds import blocks_of, seeds
from lookalike.pipeline.side_information import side_information
from lookalike.pipeline.signatures import signatures
from lookalike.pipeline.suppressions import missed_suppressions
from lookalike.quality import volume
from lookalike.quality.gate import Check


def _log_checks(cutoff: Cutoff, name: str, days: range, may_be_empty: bool = False) -> Iterator[Check]:
    if getattr(cutoff.config, name) is None:
        return
    log, quality = cutoff.log(name), cutoff.config.quality
    rows, (unnamed, undated), by_day = log.rows(days), log.bad_rows(days), log.rows_by_day()
    seen = (
        f"The table runs from {date_of(min(by_day))} to {date_of(max(by_day))}; check --as-of."
        if by_day and days != ALWAYS
        else "Check the file and its column mapping."
    )
    if not may_be_empty:
        yield Check(f"{name} rows", rows, least=1, remedy=seen)
    elif name == "conversions":  # its window may be empty, but an empty table is a failed export
        yield Check("conversions rows", sum(by_day.values()), least=1, remedy=seen)
    total, what = (
        max(rows + unnamed + undated, 1),
        "user id" if name in ("events", "users", "suppressions") else "user id or campaign",
    )
    yield Check(
        f"{name} share of null ids",
        unnamed / total,
        most=quality.max_bad_rows,
        remedy=f"{unnamed:,} rows have no {what}. Mend the export, or raise quality.max_bad_rows.",
    )
    if days == ALWAYS:
        return
    yield Check(
        f"{name} share of unreadable times",
        undated / total,
        most=quality.max_bad_rows,
        remedy=f"{undated:,} rows have no readable time. Check {name}.time.",
    )
    by_day, closed = (
        log.rows_by_day(range(days.start - 28, days.stop)),
        {day_of(day) for day in quality.closed_days},
    )
    spans = [len({day for piece in file for day, *_ in piece["days"]}) for file in log.files]
    missing = volume.missing_days(by_day, days, closed, daily_files=len(spans) > 2 and max(spans) <= 2)
    listed = ", ".join(str(date_of(day)) for day in missing[:10])
    yield Check(
        f"{name} missing days",
        len(missing),
        most=quality.max_missing_days,
        remedy=f"No rows on {listed}. Supply them, or list days without business in quality.closed_days."
        if missing
        else "",
    )
    yield Check(
        f"{name} volume of the last day",
        volume.last_day_share(by_day, days, closed),
        least=quality.min_day_volume,
        remedy="This is its share of a usual day. Wait for the rest, or lower quality.min_day_volume.",
    )


def _earlier_run(cutoff: Cutoff) -> Manifest | None:
    """The latest run of the last week, this date's included, that read the same window and columns."""
    earlier = [day for day in dates(cutoff.store) if 0 <= (cutoff.as_of - day).days <= 7]
    run = published(cutoff.store, earlier[-1], lenient=True) if earlier else None
    mine = settings_of(cutoff.config)
    return run if run and all(run["settings"][key] == mine[key] for key in ("windows", "events")) else None


def window_rows(cutoff: Cutoff) -> int:
    return cutoff.log("events").rows(cutoff.before(cutoff.config.windows.features)) or cutoff.log(
        "users"
    ).rows(ALWAYS)


def feature_checks(cutoff: Cutoff) -> Iterator[Check]:
    config, built = cutoff.config, features(cutoff)
    days = cutoff.before(config.windows.features)
    yield from _log_checks(cutoff, "events", days)
    yield from _log_checks(cutoff, "users", ALWAYS)
    if built["pool"]:
        absent = cutoff.log("events").missing_columns(days) + cutoff.log("users").missing_columns(ALWAYS)
        yield Check(
            "missing columns",
            len(absent),
            most=0,
            remedy=f"The latest files have no value in {', '.join(map(repr, absent))}. Check `features`."
            if absent
            else "",
        )
        yield Check(
            "features",
            built["features"],
            least=1,
            remedy="Every feature is empty or banned. Check audience.never_use.",
        )
    if earlier := _earlier_run(cutoff):
        share = min(window_rows(cutoff) / max(earlier["rows"], 1), built["pool"] / max(earlier["pool"], 1), 1)
        remedy = (
            f"This share of {earlier['as_of']}'s is left. Restore the input, or lower quality.min_volume."
        )
        yield Check("volume against earlier runs", share, least=config.quality.min_volume, remedy=remedy)


def signature_checks(cutoff: Cutoff) -> Iterator[Check]:
    built, signed = features(cutoff), signatures(cutoff)
    users = built["pool"] - built["featureless"]
    yield Check(
        "users with a signature", signed["signed"], least=users, most=users, remedy="Run the date again."
    )
    remedy = "Nearly all users look the same. Map feature columns that tell them apart."
    yield Check(
        "share with the commonest signature",
        signed["commonest"] / max(users, 1),
        most=cutoff.config.quality.max_same_signature,
        remedy=remedy,
    )


def side_information_checks(cutoff: Cutoff) -> Iterator[Check]:
    config, found = cutoff.config, seeds(cutoff)
    days = cutoff.before(max(config.windows.features, config.windows.seeds))
    yield from _log_checks(cutoff, "conversions", days, may_be_empty=config.seeds is not None)
    yield from _log_checks(cutoff, "seeds", ALWAYS)
    yield from _log_checks(cutoff, "suppressions", ALWAYS, may_be_empty=True)
    if cutoff.log("suppressions").rows(ALWAYS):
        yield Check(
            "users missed by the suppressions",
            missed_suppressions(cutoff),
            most=config.quality.max_missed_suppressions,
            remedy="The list has their ids without leading zeros or in another letter case. Export it with the "
            "ids as text or, if those are other people, raise quality.max_missed_suppressions.",
        )
    matched, offered = sum(found["seeds"]), sum(found["offered"])
    if offered:
        remedy = (
            f"{matched:,} of {offered:,} seeds are in the pool. "
            "Check that the tables use the same ids, or lower quality.min_seed_match."
        )
        yield Check("seed match rate", matched / offered, least=config.quality.min_seed_match, remedy=remedy)
    remedy = f"The largest has {max(found['seeds'], default=0)} seeds. Lower audience.min_seeds."
    yield Check("campaigns with enough seeds", sum(map(len, blocks_of(cutoff))), least=1, remedy=remedy)
    weights = side_information(cutoff)["not_finite"] + (
        model_of(cutoff, config.audience.scorer).not_finite if blocks_of(cutoff) else 0
    )
    yield Check("non-finite weights", weights, most=0, remedy="Look for extreme conversion values.")


def _wrong_size(campaign: Manifest) -> bool:
    first, last = Size.parse(campaign["size"]).ranks(campaign["eligible"])
    return campaign["members"] + campaign["below_min_score"] != max(
        min(last, campaign["eligible"]) - first, 0
    )


def expansion_checks(cutoff: Cutoff) -> Iterator[Check]:
    result = expansion(cutoff, cutoff.config.audience.scorer)
    campaigns = [campaign for campaign in result["campaigns"] if campaign["status"] == "published"]
    most = max((campaign["eligible"] for campaign in campaigns), default=0)
    remedy = (
        f"At most {most:,} users are eligible. Check audience.size, min_score, pool and the suppressions."
        if campaigns
        else "No campaign's seeds share a feature with anyone else."
    )
    yield Check("audience rows", sum(file["rows"] for file in result["files"]), least=1, remedy=remedy)
    for name, key in (
        ("duplicate users", "duplicates"),
        ("ineligible users", "ineligible"),
        ("non-finite scores", "not_finite"),
    ):
        yield Check(
            name, sum(campaign[key] for campaign in campaigns), most=0, remedy="Please report this as a bug."
        )
    yield Check(
        "audiences of the wrong size",
        sum(map(_wrong_size, campaigns)),
        most=0,
        remedy="Please report this as a bug.",
    )


CHECKS = {
    "features": feature_checks,
    "signatures": signature_checks,
    "side_information": side_information_checks,
    "expansion": expansion_checks,
}
