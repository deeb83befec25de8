from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from marketer.commands import command
from support import AS_OF, needs, project, shop

import lookalike
from lookalike.audiences.control import in_control
from lookalike.data.hashing import keys_of
from lookalike.errors import InputError

START = pd.Timestamp(AS_OF)
LATER = AS_OF + timedelta(days=7)


def log(users, day, campaign="sale", **columns):
    when = START + pd.to_timedelta(day, unit="D")
    return pd.DataFrame({"user_id": users, "ts": when, "campaign_id": campaign, **columns})


def test_hillstroms_counts_through_the_commands(tmp_path):
    ids = np.array([f"u{n}" for n in range(50_000)])
    held = in_control(keys_of(ids.tolist()), "sale", 0.5)
    mailed, unmailed, seeds = ids[~held][:21_307], ids[held][:21_306], ids[-50:]
    everyone = np.concatenate([mailed, unmailed, seeds])
    pd.DataFrame({"user_id": everyone, "kind": np.arange(len(everyone)) % 3}).to_parquet(
        tmp_path / "u.parquet"
    )
    bought = [log(seeds, -1), log(mailed[:267], 0), log(unmailed[:122], 6), log(mailed[:99], 3)]
    pd.concat([*bought, log(mailed[-500:], 7), log(mailed[-500:], 1, "other")]).to_parquet(
        tmp_path / "c.parquet"
    )
    (config := tmp_path / "lookalike.yaml").write_text(
        "users: {path: u.parquet}\nconversions: {path: c.parquet}\ntracking: {enabled: false}\n"
        "audience: {size: 100%, scorer: random, control: 50%}\nquality: {max_missing_days: 100}"
    )
    command(f"run {config} --as-of {AS_OF} --no-holdout")
    said = command(f"effect {config} --as-of {AS_OF}")
    assert "sale: +0.68 (+0.50 to +0.86) points" in said
    assert "267 of 21,307 against 122 of 21,306" in said


def test_a_daily_run_measures_the_audience_of_a_window_ago(tmp_path):
    events, conversions = shop()
    config = project(tmp_path, events, conversions, **{"audience.control": "30%", "audience.size": "40%"})
    first = lookalike.run(config, AS_OF, holdout=False)
    second = lookalike.run(config.parent / config.name, LATER, evaluation={"scorers": ["m2m"]})
    members, later = (pd.concat(t.to_pandas() for t in run.audience.tables()) for run in (first, second))
    both = members.merge(later, on=["campaign_id", "user_id"])
    assert len(both) > 100 and (both.control_x == both.control_y).all()

    window = conversions[(conversions.ts >= START) & (conversions.ts < pd.Timestamp(LATER))]
    buyers = set(zip(window.campaign_id, window.user_id, strict=True))
    members["hit"] = [pair in buyers for pair in zip(members.campaign_id, members.user_id, strict=True)]
    expected = members.groupby(["campaign_id", "control"]).hit.agg(["size", "sum"]).to_numpy().reshape(-1, 4)
    columns = ["targeted", "targeted_converters", "control", "control_converters"]
    assert second.effect.randomised[columns].to_numpy().tolist() == expected.tolist()
    assert second.effect.manifest == lookalike.effect(config).manifest
    assert lookalike.evaluate(config, AS_OF, scorers=["m2m"]).effect.total == second.effect.total
    assert 'id="randomised"' in second.report

    with pytest.raises(InputError, match="the logs end on"):
        lookalike.effect(config, LATER)
    with pytest.raises(InputError, match="no published audience with a control group"):
        lookalike.effect(config, AS_OF - timedelta(days=1))


@pytest.fixture(scope="module")
def confounded(tmp_path_factory):
    """Keen users both see more ads and buy more. Ads add 4 points for `sale`, and nothing for `dud`."""
    rng, users = np.random.default_rng(0), np.array([f"u{n}" for n in range(20_000)])
    keen = rng.random(len(users)) < 0.3
    pages = np.where(keen, "/pricing", rng.choice(["/a", "/b", "/c"], len(users)))
    events = log(users, -rng.integers(1, 22, len(users)), page=pages, device="phone")
    impressions, conversions = [log(users[:5], 0, "tiny"), log(["stranger"], 0)], []
    for campaign, gain in ("sale", 0.04), ("dud", 0):
        exposed = rng.random(len(users)) < np.where(keen, 0.7, 0.1)
        impressions += [log(users[exposed], day, campaign) for day in (0, 2)]
        bought = rng.random(len(users)) < np.where(keen, 0.2, 0.02) + gain * exposed
        conversions.append(log(users[bought], 6, campaign))
    folder = tmp_path_factory.mktemp("confounded")
    pd.concat(impressions).to_parquet(folder / "shown.parquet")
    return lookalike.load_config(
        project(folder, events, pd.concat(conversions), impressions={"path": "shown.parquet"})
    )


def test_matching_finds_the_effect_that_the_naive_gap_overstates(confounded):
    result = lookalike.effect(confounded, AS_OF)
    rows = result.observational.set_index("campaign")
    for campaign, truth in ("sale", 0.04), ("dud", 0):
        row = rows.loc[campaign]
        assert row.gain_low < truth < row.gain_high < row.naive_low
        assert row.balanced and row.balance[0]["covariate"] == "page=/pricing"
        assert row.exposed + row.unexposed == 20_000
    assert result.total is None
    assert [row["campaign"] for row in result.manifest["unmeasured"]] == ["tiny"]


@pytest.mark.parametrize(
    "changes", [{"shards": 3}, {"shards": 130}, pytest.param({"engine": "spark"}, marks=needs("java"))]
)
def test_shards_and_engines_change_no_estimate(confounded, tmp_path, changes):
    other = confounded.replace(output=str(tmp_path), **changes)
    found, expected = (
        lookalike.effect(c, AS_OF).observational.drop(columns="balance") for c in (other, confounded)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_targeting_methods_are_compared_within_an_advertiser(tmp_path):
    users = [f"u{n}" for n in range(400)]
    shown = [
        log(users[:200], 1, "broad", how="none"),
        log(users[200:300], 1, "alike", how="lookalike"),
        log(users[200:250], 5, "alike", how="lookalike"),
        log(users[300:], 1, "rival", how="lookalike"),
    ]
    bought = [log(users[:4], 6, "broad"), log(users[200:210], 2, "alike"), log(users[210:230], 0, "alike")]
    pd.concat(shown).to_csv(tmp_path / "shown.csv", index=False)
    (tmp_path / "campaigns.csv").write_text("campaign_id,advertiser\nbroad,acme\nalike,acme\nrival,zenith\n")
    tables = {"impressions": {"path": "shown.csv", "method": "how"}, "campaigns": {"path": "campaigns.csv"}}
    config = project(tmp_path, log(users, -1, page="/", device="tv"), pd.concat(bought), **tables)
    lines = command(f"effect {config} --as-of {AS_OF}").splitlines()
    assert any(line.startswith("  acme / lookalike: 10.00% of 100 converted, 5.00 (") for line in lines)
    assert "  acme / none: 2.00% of 200 converted" in lines
    assert "  zenith / lookalike: 0.00% of 100 converted" in lines


def test_a_broken_impression_log_is_told_and_stops_no_run(tmp_path):
    log(["u00001", None], 1, "c0").to_csv(tmp_path / "shown.csv", index=False)
    config = project(tmp_path, impressions={"path": "shown.csv"}, evaluation={"scorers": ["m2m"]})
    assert "not measured: 1 rows of `impressions`" in command(f"run {config} --as-of {LATER}")
    assert lookalike.stored_report(config, LATER)
