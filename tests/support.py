"""What tests share: outside programs and a small made-up shop."""

import os
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import settings
from hypothesis import strategies as st

from lookalike.config.root import assign


def needs(program):
    """Skip where a program is missing, except in CI, where the test must then fail."""
    missing = shutil.which(program) is None and not os.environ.get("CI")
    return pytest.mark.skipif(missing, reason=f"{program} is not installed")


QUICK = settings(derandomize=True, deadline=None, max_examples=30, database=None)
SEEDS = st.integers(0, 2**32 - 1)
AS_OF = date(2024, 3, 1)


def shop(users=600, days=50, campaigns=4, seed=0, after=10):
    """Events and conversions of users who each have a taste, which shows in their pages and their purchases."""
    random = np.random.default_rng(seed)
    taste, pace = random.integers(campaigns, size=users), random.gamma(2, 0.5, users)

    def happenings(count, loyalty):
        who = random.choice(users, count, p=pace / pace.sum())
        topic = np.where(random.random(count) < loyalty, taste[who], random.integers(campaigns, size=count))
        seconds = random.integers(-days * 86400, after * 86400, count)
        frame = pd.DataFrame({"user_id": [f"u{n:05d}" for n in who]})
        return frame.assign(ts=pd.Timestamp(AS_OF) + pd.to_timedelta(seconds, unit="s")), topic

    events, topic = happenings(users * (days + after) // 2, 0.5)
    events["page"] = [f"/{t}/{n}" for t, n in zip(topic, random.integers(25, size=len(topic)), strict=True)]
    events["device"] = random.choice(["phone", "laptop", "tv"], len(events))
    conversions, topic = happenings(users * (days + after) // 45, 0.85)
    conversions["campaign_id"] = [f"c{t}" for t in topic]
    conversions["value"] = random.gamma(2, 10, len(topic)).round(2)
    return events, conversions


def project(folder, events=None, conversions=None, **changes):
    """Write a shop and its config into a folder; `changes` are dotted or nested settings. Gives the config."""
    if events is None:
        events, conversions = shop()
    folder.mkdir(parents=True, exist_ok=True)
    events.to_parquet(folder / "events.parquet", index=False)
    conversions.to_parquet(folder / "conversions.parquet", index=False)
    written = {
        "events": {"path": "events.parquet", "features": ["page", "device"]},
        "conversions": {"path": "conversions.parquet"},
        "windows": {"features": "21d", "seeds": "7d", "holdout": "7d"},
        "audience": {"size": "10%", "scorer": "m2m", "min_seeds": 5},
        "tracking": {"enabled": False},
        "output": "out",
    }
    for key, value in changes.items():
        assign(written, key, value)
    (folder / "lookalike.yaml").write_text(yaml.safe_dump(written))
    return folder / "lookalike.yaml"
