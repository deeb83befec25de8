"""`plan` from end to end, on a small shop."""

import json
import shutil
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from support import AS_OF, needs, project, shop
from typer.testing import CliRunner

import lookalike
from lookalike import admit
from lookalike.cli import build_app
from lookalike.errors import ConfigError, InputError, StoreError
from lookalike.planning import fitting

EVENTS, CONVERSIONS = shop(users=2000)
USERS = pd.DataFrame({"user_id": sorted(set(EVENTS["user_id"]))})
USERS["region"] = np.resize(["north", "south"], len(USERS))
USERS["spot"] = np.resize([1, 1, 1, 500], len(USERS))
GOALS = {"campaign_id": ["c0", "c1", "c2", "c3"], "cpa": [10, 20, 80, 5]}


def published(folder, tables=None, events=EVENTS, conversions=CONVERSIONS, **changes):
    """Run the shop with audiences that overlap, and with more tables if given."""
    folder.mkdir(exist_ok=True)
    changes = {"audience.size": "40%", "audience.never_use": ["region", "spot"]} | changes
    for name, rows in (tables or {}).items():
        pd.DataFrame(rows).to_parquet(folder / f"{name}.parquet")
        changes[f"{name}.path"] = f"{name}.parquet"
    config = lookalike.load_config(project(folder, events, conversions, **changes))
    lookalike.run(config, AS_OF, holdout=False)
    return config


def pairs(rows):
    return set(zip(rows["campaign_id"], rows["user_id"], strict=True))


def impressions(rates, days=30, fatigue=1.0, audience=1500):
    """Each day, some users see c0 with one of the arms, and click at its rate."""
    rng, rows, unanswered = np.random.default_rng(0), [], np.zeros(len(USERS))
    for day in range(days, 0, -1):
        who = rng.choice(len(USERS), audience, replace=False)
        seen = USERS.iloc[who].assign(arm=rng.choice(list(rates), audience), campaign_id="c0")
        rate = [
            rates[arm][region == "south"] for arm, region in zip(seen["arm"], seen["region"], strict=True)
        ]
        click = rng.random(audience) < rate * fatigue ** np.minimum(unanswered[who], 4)
        unanswered[who] = np.where(click, 0, unanswered[who] + 1)
        rows.append(seen.assign(click=click, ts=pd.Timestamp(AS_OF - timedelta(days=day))))
    return pd.concat(rows), pd.Series(unanswered, USERS["user_id"])


def test_without_settings_every_member_gets_a_calibrated_probability(tmp_path):
    config = published(tmp_path)
    plan = lookalike.plan(config, to=tmp_path / "plan.csv")
    rows, members = pd.read_csv(tmp_path / "plan.csv"), lookalike.audience(config).to_pandas()
    assert list(rows) == ["campaign_id", "user_id", "probability", "ecpm"]
    assert pairs(rows) == pairs(members) and rows["ecpm"].isna().all()
    assert (
        rows.merge(members).sort_values("rank").groupby("campaign_id")["probability"].diff().dropna() < 0
    ).all()
    later = CONVERSIONS[(CONVERSIONS["ts"] - pd.Timestamp(AS_OF)).dt.days.between(0, 6)]
    assert rows["probability"].sum() == pytest.approx(len(pairs(rows) & pairs(later)), rel=0.2)
    check = plan.summary["calibration"]
    assert (check["fitted_as_of"], check["as_of"]) == ("2024-02-16", "2024-02-23")
    assert sum(tenth["seen"] for tenth in check["deciles"]) == pytest.approx(check["seen"])
    assert [plan.summary[part] for part in ("pareto", "fatigue", "exploration", "revenue")] == [None] * 4
    active = set(EVENTS["user_id"][(EVENTS["ts"] - pd.Timestamp(AS_OF)).dt.days.between(0, 6)])
    assert plan.summary["supply"]["active"] == pytest.approx(len(active & set(rows["user_id"])), rel=0.05)


def test_a_stated_volume_scales_the_forecast_and_not_the_check(tmp_path):
    config = published(tmp_path)
    low, high = (lookalike.plan(config.replace(**{"plan.rates.volume": v})).summary for v in (1, 1.5))
    assert high["conversions"] / low["conversions"] == pytest.approx(1.5, rel=0.05)
    assert high["calibration"] == low["calibration"]


def test_nothing_after_the_cut_off_changes_a_plan(tmp_path):
    shown = impressions({"red": (0.1, 0.1), "blue": (0.05, 0.05)}, days=10, audience=200)[0]
    shown["ts"] += pd.Timedelta(days=3)
    plans = []
    for name, end in (("whole", pd.Timestamp.max), ("cut", pd.Timestamp(AS_OF))):
        events, conversions, seen = (rows[rows["ts"] < end] for rows in (EVENTS, CONVERSIONS, shown))
        columns = {"impressions.arm": "arm", "impressions.click": "click"}
        plans.append(
            lookalike.plan(published(tmp_path / name, {"impressions": seen}, events, conversions, **columns))
        )
    assert plans[0].to_arrow() == plans[1].to_arrow()


@pytest.mark.parametrize("block", [10**6, 150])
def test_caps_and_bookings_hold_and_shortfalls_are_stated(tmp_path, monkeypatch, block):
    monkeypatch.setattr(fitting, "BLOCK_OFFERS", block)
    booked = {"campaign_id": ["c0", "c1", "c2", "c3", "unseeded"], "booked": [450, 101, None, 0, 30]}
    config = published(tmp_path, {"campaigns": booked}, **{"plan.max_campaigns_per_user": 1})
    plan = lookalike.plan(config)
    rows, figures = plan.to_pandas(), plan.campaigns.set_index("campaign_id")
    assert rows["user_id"].is_unique and pairs(rows) <= pairs(lookalike.audience(config).to_pandas())
    assert rows["campaign_id"].value_counts().to_dict() == {
        "c0": 450,
        "c1": 101,
        "c2": figures["planned"]["c2"],
    }
    assert figures["shortfall"].to_dict() == {"c0": 0, "c1": 0, "c2": 0, "c3": 0, "unseeded": 30}


def test_a_block_takes_over_what_another_cannot_fill(tmp_path, monkeypatch):
    booked = {"campaign_id": ["c0", "c1"], "booked": [10**6, 10**6]}
    config = published(tmp_path, {"campaigns": booked}, **{"plan.max_campaigns_per_user": 1})
    members = lookalike.audience(config).to_pandas()
    half = members["user_id"][members["campaign_id"] < "c2"].nunique() // 2
    pd.DataFrame(booked).assign(booked=half).to_parquet(tmp_path / "campaigns.parquet")
    monkeypatch.setattr(fitting, "BLOCK_OFFERS", 400)
    assert lookalike.plan(config).campaigns["shortfall"].sum() == 0


def test_admission_gives_the_largest_booking_that_a_plan_then_fills(tmp_path):
    booked = pd.DataFrame({"campaign_id": ["c0", "c1", "c2"], "booked": [500, 500, None]})
    config = published(tmp_path, {"campaigns": booked}, **{"plan.max_campaigns_per_user": 1})
    answer = admit(config, "c2", 10**4)
    assert not answer.fits and 0 < answer.room_active < answer.room
    assert admit(config, "c2", answer.room).fits
    for more in (0, 1):
        booked.fillna(answer.room + more).to_parquet(tmp_path / "campaigns.parquet")
        assert lookalike.plan(config).campaigns["shortfall"].sum() == more


def test_conversions_are_traded_for_revenue(tmp_path):
    config = published(tmp_path, {"campaigns": GOALS}, **{"plan.max_campaigns_per_user": 1})
    most, traded = (lookalike.plan(config.replace(plan={"max_conversion_loss": loss})) for loss in (0, "2%"))
    assert 0.98 <= traded.summary["conversions"] / most.summary["conversions"] < 0.99
    assert traded.summary["revenue"] > 1.02 * most.summary["revenue"]
    best = most.summary["pareto"]["points"][0]
    assert best == pytest.approx({key: most.summary[key] for key in best}, rel=0.01)
    rows = traded.to_pandas().merge(pd.DataFrame(GOALS))
    assert rows["ecpm"].to_numpy() == pytest.approx(1000 * rows["probability"] * rows["cpa"])


def test_fairness_is_traded_against_the_value_of_what_is_left(tmp_path):
    booked = {"campaign_id": GOALS["campaign_id"], "cpm": 3, "booked": 200}
    plan = {"price": "spot", "max_conversion_loss": "100%", "max_campaigns_per_user": 1}
    config = published(tmp_path, {"campaigns": booked, "users": USERS}, plan=plan)
    cheap, fair = (lookalike.plan(config.replace(plan={"fairness": weight})) for weight in (0, 1))
    dear = [(one.to_pandas().merge(USERS)["spot"] == 500).mean() for one in (cheap, fair)]
    assert dear == [0, pytest.approx(0.25, abs=0.04)]
    assert cheap.summary["remnant"] > fair.summary["remnant"]


def test_a_user_hierarchy_moves_the_probabilities(tmp_path):
    southern = CONVERSIONS["user_id"].isin(USERS["user_id"][USERS["region"] == "south"])
    conversions = CONVERSIONS[~southern | (np.arange(len(CONVERSIONS)) % 6 == 0)]
    config = published(
        tmp_path, {"users": USERS}, conversions=conversions, **{"plan.rates.hierarchy": "region"}
    )
    rates = lookalike.plan(config).to_pandas().merge(USERS).groupby("region")["probability"].mean()
    assert rates["north"] > 2 * rates["south"]


def test_control_suppressed_and_forgotten_users_stay_out(tmp_path):
    changes = {"audience.control": "20%", "plan.explore": {"users": "20%", "scorers": ["m2m", "activity"]}}
    config = published(tmp_path, {"suppressions": {"user_id": ["nobody"]}}, **changes)
    before = lookalike.plan(config).to_pandas()
    stored = pd.concat(table.to_pandas() for table in lookalike.audience(config).tables())
    assert not pairs(before) & pairs(stored[stored["control"]])
    gone, barred, partly = before["user_id"][before["user_id"].duplicated()].unique()[:3]
    campaign = before["campaign_id"][before["user_id"] == partly].iloc[0]
    late = pd.DataFrame({"user_id": [barred, partly], "campaign_id": [None, campaign]})
    late.to_parquet(tmp_path / "suppressions.parquet")
    after = lookalike.plan(config).to_pandas()
    assert barred not in set(after["user_id"]) and partly in set(after["user_id"])
    assert (campaign, partly) not in pairs(after)
    lookalike.forget(config, gone)
    assert not any(
        gone in set(pd.read_parquet(file)["user_id"]) for file in tmp_path.glob("out/files/plan/*/*")
    )
    lookalike.run(config, AS_OF, holdout=False)
    assert gone not in set(lookalike.plan(config).to_pandas()["user_id"])


def test_fatigue_is_learnt_and_applied_to_bids(tmp_path):
    shown, unanswered = impressions({"red": (0.4, 0.4)}, fatigue=0.7)
    tables = {"impressions": shown, "campaigns": {"campaign_id": ["c0"], "cpc": [0.5]}}
    plan = lookalike.plan(
        published(tmp_path, tables, **{"impressions.click": "click", "plan.feedback": "1d"})
    )
    assert plan.summary["fatigue"][:5] == pytest.approx(0.7 ** np.arange(5), abs=0.03)
    rows = plan.to_pandas("c0")
    bids = rows.groupby(rows["user_id"].map(unanswered))["ecpm"].median()
    assert bids[[0, 2]].tolist() == pytest.approx([1000 * 0.5 * 0.4, 1000 * 0.5 * 0.4 * 0.49], rel=0.08)


def test_each_segment_gets_its_better_creative_and_a_new_one_is_tried(tmp_path):
    shown, _ = impressions({"red": (0.10, 0.02), "blue": (0.02, 0.10)})
    explore = {"response": "click", "segment": "region", "arms": {"c0": ["red", "blue", "new"]}}
    changes = {"impressions.ad": "arm", "impressions.click": "click", "plan.explore": explore}
    plan = lookalike.plan(published(tmp_path, {"impressions": shown, "users": USERS}, **changes))
    rows = plan.to_pandas("c0").merge(USERS)
    split = rows.groupby(["region", "arm"]).agg(users=("arm", "size"), logged=("propensity", "mean"))
    assert set(split.index) == {("north", "red"), ("north", "new"), ("south", "blue"), ("south", "new")}
    shares = split["users"] / split.groupby("region")["users"].transform("sum")
    assert shares.to_numpy() == pytest.approx(split["logged"], abs=0.05)
    assert plan.to_pandas("c1")[["arm", "propensity"]].fillna("").drop_duplicates().to_numpy().tolist() == [
        ["", 1]
    ]


def test_only_views_whose_conversions_have_had_time_count(tmp_path):
    # Three users see the ad 10, 10 and 2 days before the cut-off, and convert 3, 8 and 1 days later.
    who, now = ["a", "b", "c"], pd.Timestamp(AS_OF)
    shown = pd.DataFrame({"user_id": who, "campaign_id": "c0", "ts": now - pd.to_timedelta([10, 10, 2], "D")})
    bought = shown.assign(ts=shown["ts"] + pd.to_timedelta([3, 8, 1], "D"))
    tables, conversions = {"impressions": shown.assign(arm="red")}, pd.concat([CONVERSIONS, bought])
    plan = lookalike.plan(published(tmp_path, tables, conversions=conversions, **{"impressions.arm": "arm"}))
    (arm,) = plan.summary["exploration"]["arms"]
    assert (arm["views"], arm["responses"]) == (2, 1)
    assert plan.summary["exploration"]["counted_until"] == "2024-02-22"


def test_scorers_as_arms_each_serve_their_own_audience(tmp_path):
    config = published(tmp_path, **{"plan.explore.scorers": ["m2m", "random"]})
    rows = lookalike.plan(config).to_pandas()
    for scorer, own in rows.groupby("arm"):
        assert pairs(own) <= pairs(lookalike.expand(config, scorer=scorer).to_pandas())
        assert len(own) / len(rows) == pytest.approx(0.5, abs=0.07)
    assert len(pairs(rows)) == len(rows) <= lookalike.audience(config).summary["members"]
    rates = rows.groupby("arm")["probability"].mean()
    assert rates["m2m"] > 1.3 * rates["random"]


def test_scorers_in_the_log_are_arms_only_of_the_campaigns_that_used_them(tmp_path):
    shown = impressions({"m2m": (0.02, 0.02), "activity": (0.2, 0.2)}, days=5)[0]
    changes = {"impressions.arm": "arm", "impressions.click": "click", "plan.explore.response": "click"}
    config = published(tmp_path, {"impressions": shown}, **changes)
    plan = lookalike.plan(config)
    assert pairs(plan.to_pandas("c0")) == pairs(lookalike.expand(config, scorer="activity").to_pandas("c0"))
    assert pairs(plan.to_pandas("c1")) == pairs(lookalike.audience(config).to_pandas("c1"))


def test_published_past_audiences_are_used_and_give_the_same_plan(tmp_path):
    cold, daily = published(tmp_path / "cold"), published(tmp_path / "daily")
    for weeks in (1, 2):
        lookalike.run(daily, AS_OF - timedelta(weeks=weeks), holdout=False)
    shutil.rmtree(tmp_path / "daily/out/work/expansion")
    assert lookalike.plan(daily).summary == lookalike.plan(cold).summary
    assert not (tmp_path / "daily/out/work/expansion").exists()


def test_with_everyone_suppressed_the_plan_is_empty_and_bookings_fall_short(tmp_path):
    tables = {"suppressions": {"user_id": ["nobody"]}, "campaigns": GOALS | {"booked": 7}}
    plan = {"max_campaigns_per_user": 1, "fairness": 0.5, "max_conversion_loss": 0.1}
    config = published(tmp_path, tables, plan=plan)
    USERS[["user_id"]].to_parquet(tmp_path / "suppressions.parquet")
    assert lookalike.plan(config, to=tmp_path / "plan.csv").campaigns["shortfall"].tolist() == [7] * 4
    assert pd.read_csv(tmp_path / "plan.csv").shape == (0, 4)
    assert admit(config, "c0", 1).room == 0


def test_a_slice_explores_users_beyond_the_cut(tmp_path):
    config = published(tmp_path, **{"plan.explore.users": "20%"})
    rows, members = lookalike.plan(config).to_pandas(), lookalike.audience(config).to_pandas()
    explored = rows[rows["explored"]]
    assert len(explored) / len(rows) == pytest.approx(0.2, abs=0.03)
    assert pairs(rows[~rows["explored"]]) <= pairs(members) and pairs(explored) - pairs(members)
    # Weighted by their logged chances, they stand for all who could have been drawn.
    assert (1 / explored["propensity"]).sum() == pytest.approx(1.2 * len(members), rel=0.15)


def test_short_logs_give_a_plan_that_says_it_is_not_calibrated(tmp_path):
    recent = (rows[rows["ts"] >= pd.Timestamp(AS_OF - timedelta(days=7))] for rows in (EVENTS, CONVERSIONS))
    plan = lookalike.plan(published(tmp_path, None, *recent, **{"windows.features": "7d"}))
    assert plan.summary["rows"] and "not calibrated" in plan.summary["notes"][0]


def test_uploaded_seeds_alone_are_shared_without_probabilities(tmp_path):
    config = published(tmp_path, {"seeds": CONVERSIONS[["user_id", "campaign_id"]][:400]})
    config = config.replace(conversions=None, plan={"max_campaigns_per_user": 1})
    lookalike.run(config, AS_OF, holdout=False)
    rows = lookalike.plan(config).to_pandas()
    assert len(rows) and rows["user_id"].is_unique and rows["probability"].isna().all()


def test_a_plan_exports_like_an_audience_until_that_is_replaced(tmp_path):
    config = published(tmp_path, **{"plan.max_campaigns_per_user": 1})
    planned = lookalike.plan(config).to_pandas()
    lookalike.export(config, to=tmp_path / "plan.parquet", plan=True)
    assert pairs(pd.read_parquet(tmp_path / "plan.parquet")) == pairs(planned)
    lookalike.run(config, AS_OF, size="5%", holdout=False)
    with pytest.raises(StoreError, match="has no plan"):
        lookalike.export(config, to=tmp_path / "plan.parquet", plan=True)


def test_a_plan_is_logged_to_mlflow_once(tmp_path):
    from lookalike.tracking.client import experiment

    config = published(tmp_path, {"campaigns": GOALS}).replace(tracking={"enabled": True})
    first, again = lookalike.plan(config), lookalike.plan(config)
    assert first.tracking == again.tracking
    with experiment(config) as (client, _):
        run = first.tracking["run_id"]
        assert client.get_run(run).data.metrics["plan/revenue"] == first.summary["revenue"]
        assert len(client.get_metric_history(run, "plan/seen_by_decile")) == 10
    assert json.loads(next(tmp_path.rglob("plan.json")).read_text()) == first.summary


@pytest.mark.parametrize(
    "other", [{"shards": 3}, {"shards": 130}, pytest.param({"engine": "spark"}, marks=needs("java"))]
)
def test_shards_and_engine_change_no_plan(tmp_path, monkeypatch, other):
    monkeypatch.setattr(fitting, "BLOCK_OFFERS", 1500)
    shown = impressions({"red": (0.1, 0.1), "blue": (0.09, 0.09)}, audience=300)[0]
    tables = {"impressions": shown, "campaigns": GOALS | {"booked": [300, 300, 300, None]}, "users": USERS}
    plan = {"max_campaigns_per_user": 1, "max_conversion_loss": 0.02, "fairness": 0.1}
    plan |= {"rates": {"hierarchy": "region", "check": False}, "explore": {"users": 0.1}}
    config = published(
        tmp_path, tables, plan=plan, **{"impressions.arm": "arm", "impressions.click": "click"}
    )
    expected = lookalike.plan(config).to_arrow()
    if "shards" in other:
        lookalike.run(config.replace(**other), AS_OF, holdout=False)
    assert lookalike.plan(config.replace(**other)).to_arrow() == expected


def test_the_command_states_shortfalls_and_room(tmp_path):
    published(tmp_path, {"campaigns": {"campaign_id": ["c0"], "booked": [5000]}})
    command = ["plan", str(tmp_path / "lookalike.yaml"), "--as-of", str(AS_OF)]
    output = CliRunner().invoke(build_app(), [*command, "--to", str(tmp_path / "plan.parquet")]).output
    planned = (pd.read_parquet(tmp_path / "plan.parquet")["campaign_id"] == "c0").sum()
    assert f"c0: {planned} of 5,000 booked, a shortfall of {5000 - planned:,}." in output
    assert (
        "A booking of 10 for c1 fits" in CliRunner().invoke(build_app(), [*command, "--book", "c1=10"]).output
    )


def test_mistakes_are_explained(tmp_path):
    config = published(tmp_path, {"users": USERS, "campaigns": {"campaign_id": ["c0"], "booked": [2]}})
    for changes, error, words in [
        ({"price": "spot"}, ConfigError, "max_conversion_loss"),
        ({"price": "region", "max_conversion_loss": 1}, InputError, "Use numbers"),
        ({"rates": {"hierarchy": "planet"}}, ConfigError, "users.features"),
        ({"explore": {"response": "click"}}, ConfigError, "impressions.click"),
        ({"explore": {"arms": {"c9": ["red"]}}}, ConfigError, "spelling"),
    ]:
        with pytest.raises(error, match=words):
            lookalike.plan(config.replace(plan=changes))
    with pytest.raises(ConfigError, match="must end in"):
        lookalike.plan(config, to=tmp_path / "plan.txt")
    with pytest.raises(StoreError, match="No audience is published"):
        lookalike.plan(config, "2024-01-01")
    with pytest.raises(ConfigError, match="no campaign 'c9'"):
        admit(config, "c9", 5)
    pd.DataFrame({"campaign_id": ["c0"], "booked": [2.5]}).to_parquet(tmp_path / "campaigns.parquet")
    with pytest.raises(InputError, match="whole number"):
        lookalike.plan(config)
