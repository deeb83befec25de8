"""What must hold for every scorer."""

from datetime import timedelta

import pandas as pd
import pytest
from support import AS_OF, project, shop

import lookalike
from lookalike.audiences import cuts
from lookalike.config import SCORERS
from lookalike.pipeline import auto

EVENTS, CONVERSIONS = shop(users=1500, campaigns=5)
CUT = pd.Timestamp(AS_OF)


def audiences(folder, events=EVENTS, conversions=CONVERSIONS, scorers=SCORERS, config=None, **changes):
    config = lookalike.load_config(config or project(folder, events, conversions, **changes))
    jobs = {
        scorer: lookalike.open_job(config.replace(**{"audience.scorer": scorer}), AS_OF) for scorer in scorers
    }
    return {scorer: lookalike.Audience(job.store, job.publish()).to_pandas() for scorer, job in jobs.items()}


def assert_same(found, expected):
    for scorer, table in found.items():
        pd.testing.assert_frame_equal(table, expected[scorer], check_exact=True, obj=scorer)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return audiences(tmp_path_factory.mktemp("clean"))


@pytest.mark.parametrize("scorer", SCORERS)
def test_size_order_and_eligibility(clean, scorer):
    def window(rows):
        return rows[(rows.ts >= CUT - timedelta(21)) & (rows.ts < CUT)]

    assert clean[scorer].campaign_id.nunique() == 5
    for campaign, own in clean[scorer].groupby("campaign_id"):
        eligible = set(window(EVENTS).user_id) - set(
            window(CONVERSIONS[CONVERSIONS.campaign_id == campaign]).user_id
        )
        assert own.user_id.is_unique and set(own.user_id) <= eligible
        assert own["rank"].tolist() == list(range(1, len(eligible) // 10 + 1))
        assert own.score.is_monotonic_decreasing


def test_rows_at_or_after_the_cutoff_change_nothing(tmp_path, clean):
    assert_same(
        audiences(tmp_path / "cut", EVENTS[EVENTS.ts < CUT], CONVERSIONS[CONVERSIONS.ts < CUT]), clean
    )
    events = pd.concat(
        [
            EVENTS,
            EVENTS[:900].assign(ts=CUT, page=[f"new{n % 90}" for n in range(900)]),
            EVENTS[:50].assign(ts=CUT, user_id="newcomer"),
        ]
    )
    conversions = pd.concat(
        [
            CONVERSIONS,
            CONVERSIONS[:400].assign(ts=CUT),
            CONVERSIONS[:90].assign(ts=CUT, campaign_id="a new one"),
        ]
    )
    assert_same(audiences(tmp_path / "more", events, conversions), clean)


def test_row_order_changes_nothing(tmp_path, clean):
    assert_same(audiences(tmp_path, EVENTS.sample(frac=1, random_state=1), CONVERSIONS[::-1]), clean)


@pytest.mark.parametrize("changes", [{"shards": 2}, {"shards": 7, "memory": "2GB"}])
def test_shards_and_memory_change_nothing(tmp_path, clean, changes):
    assert_same(audiences(tmp_path, **changes), clean)


def test_logs_that_are_spread_in_rounds_change_nothing(tmp_path):
    events, conversions = shop()
    users = pd.DataFrame({"user_id": events.user_id.unique()})
    users.assign(tier=users.index % 3).to_csv(tmp_path / "users.csv", index=False)
    users[:50].to_csv(tmp_path / "optouts.csv", index=False)
    users[40:90].to_csv(tmp_path / "vip.csv", index=False)
    tables = {"users": "users.csv", "suppressions": "optouts.csv", "seeds": "vip.csv"}
    given = {name: {"path": path} for name, path in tables.items()}
    given |= {"audience.weight_by_value": True, "evaluation.scorers": ["m2m"]}
    few = lookalike.load_config(project(tmp_path, events, conversions, **given))
    many = few.replace(shards=130, output=tmp_path / "many")
    expected, made = lookalike.run(few, AS_OF), lookalike.run(many, AS_OF)
    assert made.audience.to_arrow() == expected.audience.to_arrow()
    pd.testing.assert_frame_equal(made.evaluation.summary, expected.evaluation.summary)
    assert len(list((tmp_path / "many/work/spread").iterdir())) >= 4
    again = lookalike.run(many, AS_OF, holdout=False, windows={"seeds": "6d"}).audience  # finds them stored
    assert "spread" not in again.manifest["seconds"]
    assert (
        again.to_arrow()
        == lookalike.run(few, AS_OF, holdout=False, windows={"seeds": "6d"}).audience.to_arrow()
    )


def test_sampled_and_partitioned_training_ignores_shards(tmp_path):
    given = {"scorers": ["logistic", "factors", "auto"], "training": {"entries": 9000, "partitions": 2}}
    assert_same(audiences(tmp_path / "a", shards=1, **given), audiences(tmp_path / "b", shards=3, **given))


def test_a_missed_window_is_made_good(tmp_path, clean, monkeypatch):
    monkeypatch.setattr(cuts, "MARGIN", 0.0)
    assert_same(audiences(tmp_path, scorers=["m2m", "activity"], shards=5), clean)


def test_late_corrected_and_deleted_files_give_what_a_fresh_run_gives(tmp_path, clean):
    config, days = project(tmp_path, EVENTS, CONVERSIONS, **{"events.path": "days"}), tmp_path / "days"
    days.mkdir()
    for day, rows in EVENTS.groupby(EVENTS.ts.dt.date):
        rows.to_parquet(days / f"{day}.parquet")
    late, wrong = days / f"{AS_OF - timedelta(3)}.parquet", days / f"{AS_OF - timedelta(9)}.parquet"
    held, right = pd.read_parquet(late), pd.read_parquet(wrong)
    held[:400].to_parquet(late)
    right.assign(page="/0/0").to_parquet(wrong)
    right.assign(page="/1/1").to_parquet(days / "mistake.parquet")
    scorers = ["m2m", "logistic", "auto"]
    before = audiences(tmp_path, config=config, scorers=scorers)
    assert not any(before[scorer].equals(clean[scorer]) for scorer in scorers)
    held[400:].to_parquet(days / "late.parquet")
    right.to_parquet(wrong)
    (days / "mistake.parquet").unlink()
    read = len(list((tmp_path / "out/work/events").iterdir()))
    assert_same(audiences(tmp_path, config=config, scorers=scorers), clean)
    assert len(list((tmp_path / "out/work/events").iterdir())) == read + 2


def test_yesterdays_run_changes_only_how_much_is_computed(tmp_path, clean):
    config = project(
        tmp_path, EVENTS, CONVERSIONS, **{"audience.scorer": "logistic", "training.refit_every": "7d"}
    )
    yesterday = lookalike.open_job(config, AS_OF - timedelta(1))
    yesterday.publish()
    today = lookalike.open_job(config, AS_OF)
    assert_same({"logistic": lookalike.Audience(today.store, today.publish()).to_pandas()}, clean)
    assert "online" in today.space.seconds and not {"forward", "events"} & set(today.space.seconds)


def test_two_phases_pick_nearly_the_same_members_on_any_shards(tmp_path, monkeypatch):
    given = {
        "conversions": CONVERSIONS[CONVERSIONS.campaign_id == "c0"],
        "scorers": ["auto"],
        "audience.size": "4%",
    }
    whole = audiences(tmp_path / "whole", **given)["auto"]
    monkeypatch.setattr(auto, "_SHORTLIST_POOL", 1)
    phased = audiences(tmp_path / "phased", **given)
    assert list((tmp_path / "phased/out/work/shortlist").iterdir())
    assert (
        len(whole.merge(phased["auto"], on=["user_id", "score"]))
        >= 0.95 * len(whole)
        == 0.95 * len(phased["auto"])
    )
    assert_same(audiences(tmp_path / "sharded", shards=3, **given), phased)
