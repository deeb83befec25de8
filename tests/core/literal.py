"""The paper's equations as printed, over Python sets, and a small random world to try them on."""

import math

import numpy as np
import pandas as pd
from support import AS_OF, project

import lookalike
from lookalike.pipeline.features import features
from lookalike.pipeline.signatures import signatures
from lookalike.pipeline.stored_users import shards_of

DAY = pd.Timestamp(AS_OF) - pd.Timedelta(hours=12)


def information_value(feature, rows, seeds, smoothing, mode):
    """Eq. 4."""
    positives = sum(feature in rows[user] for user in seeds)
    negatives = sum(feature in row for user, row in rows.items() if user not in seeds)
    imagined = smoothing * (positives + negatives) / len(rows)
    p = (positives + imagined) / (len(seeds) + smoothing)
    q = (negatives + imagined) / (len(rows) - len(seeds) + smoothing)
    value = (p - q) * math.log((p * (1 - q) + 1e-12) / (q * (1 - p) + 1e-12))
    return value if p > q or mode == "printed" else -value if mode == "signed" else 0


def m2m(user, rows, seeds, smoothing, mode):
    """Eq. 5, and Eq. 7 for a seed."""
    return sum(information_value(feature, rows, seeds, smoothing, mode) for feature in rows[user])


def m2o(user, buckets, seeds):
    """Eq. 3."""
    return sum(len(buckets[user] & buckets[seed]) for seed in seeds)


def mm2m(user, buckets, worth):
    """Eq. 6."""
    return sum(len(buckets[user] & buckets[seed]) * value for seed, value in worth.items())


def world(seed, campaigns=3):
    random = np.random.default_rng(seed)
    users, width = [f"u{n}" for n in range(random.integers(25, 60))], random.integers(8, 120)
    rows = {u: {f"f{n}" for n in random.integers(width, size=random.integers(1, 9))} for u in users}
    return rows, {
        f"c{c:03d}": set(random.choice(users, random.integers(2, 9)).tolist()) for c in range(campaigns)
    }


def job_for(folder, rows, seeds, **settings):
    events = pd.DataFrame(
        [(u, DAY, f) for u, row in rows.items() for f in row], columns=["user_id", "ts", "page"]
    )
    conversions = pd.DataFrame(
        [(u, DAY, c) for c, own in seeds.items() for u in own], columns=["user_id", "ts", "campaign_id"]
    )
    defaults = {
        "events.features": ["page"],
        "audience": {"size": "100%", "min_seeds": 1},
        "side_information.drop_leaks": False,
    }
    return lookalike.open_job(
        lookalike.load_config(project(folder, events, conversions, **defaults)).replace(**settings), AS_OF
    )


def members(job):
    """The audience without its gates, as {campaign: {user: score}} in rank order."""
    table = lookalike.Audience(job.store, job.assemble()).to_pandas()
    return {
        name: dict(zip(own.user_id, own.score, strict=True)) for name, own in table.groupby("campaign_id")
    }


def buckets_of(job):
    shards = [ref.open() for ref in shards_of(job.store, features(job), None, signatures(job))]
    return {
        u: set(enumerate(row))
        for s in shards
        for u, row in zip(s.ids.to_pylist(), s.buckets.keys[s.buckets.codes].tolist(), strict=True)
    }
