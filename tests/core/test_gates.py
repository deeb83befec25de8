"""What really goes wrong: the gate names the check and the value, and the last good audience stays."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from support import AS_OF, project, shop

import lookalike
from lookalike.audiences import cuts
from lookalike.audiences.eligibility import Eligibility
from lookalike.errors import GateError
from lookalike.quality import volume
from lookalike.scorers.information import Information

EVENTS, CONVERSIONS = shop()
DAY, YESTERDAY = EVENTS.ts.dt.date, AS_OF - timedelta(1)


def refused(tmp_path, events=EVENTS, conversions=CONVERSIONS, before=lambda: None, **changes):
    config = project(tmp_path, EVENTS, CONVERSIONS)
    good = lookalike.Audience((job := lookalike.open_job(config, YESTERDAY)).store, job.publish()).to_pandas()
    project(tmp_path, events, conversions, **changes)
    before()
    with pytest.raises(GateError) as failure:
        lookalike.run(config, AS_OF, holdout=False)
    current = lookalike.audience(config)
    assert current.as_of == YESTERDAY and current.to_pandas().equals(good)
    assert not all(result["success"] for result in lookalike.gate_results(config, AS_OF))
    return str(failure.value)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (EVENTS[:0], "events rows: saw 0"),
        (EVENTS.drop(columns="user_id"), "no column 'user_id'"),
        (EVENTS.drop(columns="page"), "missing columns: saw 1"),
        (
            EVENTS.assign(user_id=EVENTS.user_id.mask(EVENTS.index % 2 == 0)),
            "events share of null ids: saw 0.495",
        ),
        (EVENTS[AS_OF - timedelta(3) != DAY], "No rows on 2024-02-27"),
        (EVENTS[(DAY != YESTERDAY) | (EVENTS.index % 20 == 0)], "events volume of the last day: saw 0.0"),
        (EVENTS[::4], "volume against earlier runs: saw 0.2"),
    ],
)
def test_broken_events(tmp_path, events, message):
    assert message in refused(tmp_path, events)


def test_seeds_that_do_not_match_the_pool(tmp_path):
    assert "seed match rate: saw 0," in refused(
        tmp_path, conversions=CONVERSIONS.assign(user_id="x" + CONVERSIONS.user_id)
    )


def suppressing(folder, spelling, listed):
    """A shop whose ids are respelled, with a suppression list."""
    folder.mkdir(exist_ok=True)
    (folder / "optouts.csv").write_text("\n".join(["user_id", *listed]))
    tables = (table.assign(user_id=table.user_id.map(spelling)) for table in (EVENTS, CONVERSIONS))
    return project(folder, *tables, suppressions={"path": "optouts.csv"}, shards=3)


@pytest.mark.parametrize(
    ("spelling", "listed"),
    [
        (lambda user: user[1:], ["7", "00008", "8", "9", "123456"]),
        (str, ["U00007", "U00009", "nobody"]),
        (lambda user: f"Ab{user}", ["abu00007", "ABU00009"]),
    ],
)
def test_suppressions_whose_ids_were_respelled(tmp_path, spelling, listed):
    config = lookalike.load_config(suppressing(tmp_path, spelling, listed))
    with pytest.raises(GateError, match=r"missed by the suppressions: saw 2, .* leading zeros"):
        lookalike.run(config, AS_OF, holdout=False)
    lookalike.run(config.replace(**{"quality.max_missed_suppressions": 2}), AS_OF, holdout=False)


def test_a_suppressed_id_that_is_another_users_means_that_user(tmp_path):
    config = suppressing(tmp_path, lambda user: "7" if user == "u00008" else user[1:], ["7", "unknown"])
    members = set(lookalike.run(config, AS_OF, size="100%", holdout=False).audience.to_pandas().user_id)
    assert "00007" in members and "7" not in members


def test_signatures_that_collapse(tmp_path):
    message = refused(tmp_path, EVENTS.assign(page="home", device="tv"), **{"audience.scorer": "m2o"})
    assert "signatures gate" in message and "commonest signature: saw 1," in message


def test_weights_that_are_not_finite(tmp_path, monkeypatch):
    def breaks():
        monkeypatch.setattr(Information, "__call__", lambda self, seeds, others: np.full(len(seeds), np.nan))

    assert "non-finite weights: saw" in refused(tmp_path, before=breaks)


def test_ineligible_members(tmp_path, monkeypatch):
    def breaks():
        monkeypatch.setattr(
            Eligibility, "bits", lambda self, campaigns: np.full(len(self.met), 15, np.uint64)
        )

    assert "ineligible users: saw" in refused(tmp_path, before=breaks)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m._replace(taken=m.taken - 1), "audiences of the wrong size: saw 4"),
        (lambda m: m._replace(order=m.order.holding(m.order.items // 2 * 2)), "duplicate users: saw"),
    ],
)
def test_a_faulty_merge(tmp_path, monkeypatch, damage, message):
    merge = cuts.merge
    assert message in refused(
        tmp_path, before=lambda: monkeypatch.setattr(cuts, "merge", lambda *a: damage(merge(*a)))
    )


def test_a_column_that_the_latest_file_lost(tmp_path):
    (tmp_path / "days").mkdir()
    for day, rows in EVENTS.groupby(DAY):
        rows.drop(columns=["page"] if day == YESTERDAY else []).to_parquet(tmp_path / f"days/{day}.parquet")
    assert "no value in 'page'" in refused(tmp_path, **{"events.path": "days"})


def test_a_campaign_with_few_seeds_is_skipped_and_listed(tmp_path):
    rare = CONVERSIONS[(CONVERSIONS.ts.dt.date == YESTERDAY)][:2].assign(campaign_id="rare")
    audience = lookalike.run(
        project(tmp_path, EVENTS, pd.concat([CONVERSIONS, rare])), AS_OF, holdout=False
    ).audience
    assert audience.entry("rare")["status"] == "too_few_seeds"
    assert sorted(audience.to_pandas().campaign_id.unique()) == ["c0", "c1", "c2", "c3"]


def test_closed_weekdays_and_old_holidays_are_not_missing_days():
    rows, window = {day: 500 for day in range(60) if day % 7 != 2 and day != 20}, range(60)
    assert volume.missing_days(rows, window, set(), daily_files=False) == []
    assert volume.missing_days(rows, window, set(), daily_files=True) == [20]
    assert volume.missing_days(rows, window, {20}, daily_files=True) == []
