"""A seeded, made-up log with text ids: a Parquet file of events and one of conversions for each day.

Users have a pace and two interests. Features follow a Zipf law, overall and within each interest, and
each campaign appeals to one interest.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

FIRST_DAY = date(2026, 1, 1)
WINDOW = 28
AS_OF = FIRST_DAY + timedelta(days=WINDOW)
NEXT_DAY = AS_OF + timedelta(days=1)
_INTERESTS = 500


@dataclass(frozen=True)
class Shape:
    users: int = 1_000_000
    features: int = 200_000
    campaigns: int = 200
    days: int = WINDOW + 1
    """One more than the window, for the next day's run."""
    events_per_user: float = 46
    seed_share: float = 0.002
    skewed: bool = False
    """Adds a user with a million events, a feature that everyone has, and a campaign with 30% of users as seeds."""
    seed: int = 0


def _labels(prefix: str, numbers: np.ndarray, width: int) -> pa.Array:
    return pc.binary_join_element_wise(
        prefix, pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0"), ""
    )


def _zipf(random: np.random.Generator, size: int, count: int) -> np.ndarray:
    """Ranks below `size`, with a chance in proportion to 1 / (rank + 10)."""
    return np.minimum((10 * (1 + size / 10) ** random.random(count) - 10).astype(np.int64), size - 1)


class _World:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.random = shape, np.random.default_rng(shape.seed)
        self.pace = self.random.lognormal(0, 0.8, shape.users)
        self.pace *= shape.events_per_user / WINDOW / self.pace.mean()
        self.interests = self.random.integers(_INTERESTS, size=(shape.users, 2))
        self.shuffled = self.random.permutation(shape.features)
        self.user_ids = _labels("u", self.random.permutation(shape.users) * 97 + 11, 10)
        self.pages = _labels("/p/", np.arange(shape.features), 7)
        self.campaign_ids = _labels("c", np.arange(shape.campaigns), 5)
        self.by_interest = np.argsort(self.interests[:, 0], kind="stable")
        self.cumulative = np.cumsum(self.pace[self.by_interest])
        edges = np.searchsorted(self.interests[self.by_interest, 0], np.arange(_INTERESTS + 1))
        self.edges = np.append(0, self.cumulative)[edges]

    def _table(self, day: int, users: np.ndarray, name: str, values: pa.Array) -> pa.Table:
        order = self.random.permutation(len(users))
        seconds = np.sort(self.random.integers(86400, size=len(users))).astype("timedelta64[s]")
        times = (np.datetime64(FIRST_DAY) + day + seconds).astype("datetime64[us]")
        return pa.table({"user_id": self.user_ids.take(users[order]), "ts": times, name: values.take(order)})

    def events(self, day: int) -> pa.Table:
        shape, random = self.shape, self.random
        users = np.repeat(np.arange(shape.users), random.poisson(self.pace))
        if shape.skewed:
            users = np.append(users, np.zeros(1_000_000 // WINDOW, np.int64))
        own = shape.features // _INTERESTS
        interest = self.interests[users, random.integers(2, size=len(users))]
        liked = self.shuffled[interest * own + _zipf(random, own, len(users))]
        pages = np.where(random.random(len(users)) < 0.3, liked, _zipf(random, shape.features, len(users)))
        if shape.skewed:
            everyone = np.arange(day % WINDOW, shape.users, WINDOW)
            users, pages = np.append(users, everyone), np.append(pages, np.zeros(len(everyone), np.int64))
        return self._table(day, users, "page", self.pages.take(pages))

    def conversions(self, day: int) -> pa.Table:
        shape, random = self.shape, self.random
        campaigns = np.repeat(
            np.arange(shape.campaigns), random.poisson(shape.seed_share * shape.users / 7, shape.campaigns)
        )
        interest, loyal = campaigns % _INTERESTS, random.random(len(campaigns)) < 0.15
        low, high = (
            np.where(loyal, self.edges[interest], 0),
            np.where(loyal, self.edges[interest + 1], self.edges[-1]),
        )
        users = self.by_interest[
            np.minimum(np.searchsorted(self.cumulative, random.uniform(low, high)), shape.users - 1)
        ]
        if shape.skewed:
            crowd = np.arange(day % 7, int(0.3 * shape.users), 7)
            users, campaigns = np.append(users, crowd), np.append(campaigns, np.zeros(len(crowd), np.int64))
        return self._table(day, users, "campaign_id", self.campaign_ids.take(campaigns))


def generate(folder: Path, shape: Shape) -> Path:
    """Write the log and a config, unless the folder already has this shape. Gives the config."""
    done, config = folder / "shape.json", folder / "lookalike.yaml"
    if not (done.exists() and json.loads(done.read_text()) == asdict(shape)):
        world = _World(shape)
        for day in range(shape.days):
            for name, table in (("events", world.events(day)), ("conversions", world.conversions(day))):
                (folder / name).mkdir(parents=True, exist_ok=True)
                pq.write_table(table, folder / name / f"{FIRST_DAY + timedelta(days=day)}.parquet")
        done.write_text(json.dumps(asdict(shape)))
    config.write_text(
        "events: {path: events, features: [page]}\nconversions: {path: conversions}\n"
        f"windows: {{features: {WINDOW}d, seeds: 7d, holdout: 7d}}\naudience: {{size: 1%}}\noutput: out\n"
    )
    return config


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for option in ("users", "features", "campaigns", "days", "seed"):
        parser.add_argument(f"--{option}", type=int, default=getattr(Shape, option))
    parser.add_argument("--skewed", action="store_true")
    arguments = vars(parser.parse_args())
    print(generate(arguments.pop("folder"), Shape(**arguments)))
