"""Audience quality on the four real tasks, beside the outside methods.

python -m benchmarks.quality DATA WORK [--development] [--only outside,parts,cold,lists]
"""

import argparse
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

import lookalike
from benchmarks import outside_methods
from benchmarks.judging import PERCENTS, Result, judge, judged_campaigns, our_scores
from benchmarks.lone_lists import lists
from benchmarks.tables import table
from benchmarks.tasks import DEVELOPMENT, REPORTED, Task, config_for, rows_file
from lookalike.config import SCORERS
from lookalike.pipeline.auto import lesson
from lookalike.pipeline.cutoff import Cutoff
from lookalike.scorers import auto, blending

_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{scorer: (scorer, {}) for scorer in SCORERS},
    "m2m as printed": ("m2m", {"side_information": {"iv": "printed", "smoothing": 0}}),
    "m2o, 2 hashes a band": ("m2o", {"signatures.rows": 2}),
    "m2o, IDF": ("m2o", {"signatures.weighting": "idf"}),
    "auto, no earlier conversions": ("auto", {"training.history": 0}),
}
_PARTS = {
    "cold-start model": ["readiness"],
    "forward part": ["forward"],
    "look-alike part": ["look_alike"],
    "m2m": ["m2m"],
    "neighbours": ["neighbours"],
    "factors": ["factors"],
    "lapsed converters": ["lapsed", "lapsed count", "lapsed age"],
}


@dataclass
class Bench:
    task: Task
    folder: Path
    work: Path

    def cutoff(self, **changes: Any) -> Cutoff:
        config = config_for(self.task, self.folder, self.work).replace(**changes)
        return lookalike.open_job(config, self.task.as_of).at(self.task.as_of)

    @cached_property
    def path(self) -> Path:
        return rows_file(self.task, self.folder, self.work)

    @cached_property
    def campaigns(self) -> list[str]:
        return judged_campaigns(self.cutoff())

    @cached_property
    def data(self) -> outside_methods.Matrices:
        return outside_methods.matrices(self.task, self.path, self.campaigns)

    def ours(self, scorer: str, changes: dict[str, Any]) -> Result:
        return judge(our_scores(self.cutoff(**changes), scorer, self.data, self.campaigns), self.data)

    def outside(self, method: str) -> Result:
        """The method's best setting on the judged window itself, which flatters it. Kept in the work folder."""
        kept = self.work / f"{self.task.name}-{self.task.campaign}-{self.task.as_of}-{method}.npz"
        if not kept.exists():
            results = [judge(scores, self.data) for _, scores in outside_methods.METHODS[method](self.data)]
            np.savez(kept, **vars(max(results, key=lambda result: result.at_five)))
        return Result(**np.load(kept))


def compare(benches: list[Bench], with_outside: bool) -> None:
    names = [bench.task.name for bench in benches]
    ours = {label: [bench.ours(*variant) for bench in benches] for label, variant in _VARIANTS.items()}
    outside = {m: [bench.outside(m) for bench in benches] for m in outside_methods.METHODS if with_outside}
    sizes = [f"{len(bench.data.users):,} users, {len(bench.campaigns)} campaigns" for bench in benches]
    rows = [["", *sizes], *([label, *results] for label, results in (outside | ours).items())]
    table(f"Lift over random at {' / '.join(f'{p}%' for p in PERCENTS)}", ["Method", *names], rows)
    ties = [
        [s, *(f"{result.tied:.0%}" for result in ours[s])] for s in ("activity", "m2o", "m2m", "mm2m", "auto")
    ]
    table("Campaigns whose 5% cut-off falls in a tie", ["Scorer", *names], ties)
    if with_outside:
        rows = []
        for label in ("auto", "auto, no earlier conversions"):
            for size, percent in enumerate(PERCENTS):
                best = [
                    max(column, key=lambda r, size=size: r.lifts[size, 0])
                    for column in zip(*outside.values(), strict=True)
                ]
                pairs = list(zip(ours[label], best, strict=True))
                mean = geometric_mean(a.lifts[size, 0] / b.lifts[size, 0] for a, b in pairs)
                rows.append([f"{label}, {percent}%", *(a.over(b, size) for a, b in pairs), f"{mean:.3f}"])
        table("Over the best outside method, with paired 95% intervals", ["", *names, "Geometric mean"], rows)


def parts(benches: list[Bench]) -> None:
    """Each row learns the blend again without one part."""
    columns = []
    for bench in benches:
        cutoff = bench.cutoff()
        source = lesson(cutoff)[2]  # type: ignore[index]
        samples = [source.sample(number) for number in range(len(source.blocks))]
        blends = {"fixed weights in place of learned": auto.FIXED}
        for part, terms in _PARTS.items():
            out = np.isin(auto.TERMS, terms)
            blends[f"without {part}"] = blending.fit(samples, auto.FIXED * ~out[:, None], out)
        whole = bench.ours("auto", {}).at_five
        scores = {
            k: our_scores(cutoff, "auto", bench.data, bench.campaigns, {"blend": w})
            for k, w in blends.items()
        }
        columns.append({label: judge(own, bench.data).at_five / whole for label, own in scores.items()})
    rows = [
        [
            label,
            *(f"{c[label] - 1:+.1%}" for c in columns),
            f"{geometric_mean(c[label] for c in columns) - 1:+.1%}",
        ]
        for label in columns[0]
    ]
    table("Change in auto's lift at 5%", ["Blend", *(bench.task.name for bench in benches), "Mean"], rows)


def _thinned(bench: Bench, converters: int) -> tuple[list[str], Path]:
    """The rows with which every tenth campaign has only so many converters before the cut-off."""
    task, chosen = bench.task, bench.campaigns[::10]
    rows = pd.read_parquet(bench.path, columns=list({"user_id", "ts", task.campaign, *task.features})).astype(
        {"user_id": str, task.campaign: str}
    )
    age = (pd.Timestamp(task.as_of) - rows["ts"].dt.tz_localize(None)) / pd.Timedelta(days=1)
    past = rows[task.campaign].isin(chosen) & (age > 0)
    pairs = rows[past & (age <= task.seed_days)][["user_id", task.campaign]].drop_duplicates()
    kept = pairs.sample(frac=1, random_state=0).groupby(task.campaign).head(converters)
    path = bench.work / f"{task.name}-{task.campaign}-{task.as_of}-{converters}.parquet"
    if not path.exists():
        pd.concat([rows[~past], rows[past].merge(kept)]).to_parquet(path)
    return chosen, path


def _attributes(bench: Bench) -> Path:
    columns = [name for name in ("department", "product_category") if name != bench.task.campaign]
    rows = (
        pd.read_parquet(bench.path).astype({bench.task.campaign: str}).groupby(bench.task.campaign)[columns]
    )
    path = bench.work / f"journey-{bench.task.campaign}-campaigns.parquet"
    rows.agg(lambda values: values.mode().min()).rename_axis("campaign_id").reset_index().to_parquet(path)
    return path


def cold(benches: list[Bench]) -> None:
    """Users whose conversions were removed stay out of the judging, since they are not new to the campaign."""
    rows = []
    for bench, converters in [(b, 10) for b in benches] + [
        (b, 0) for b in benches if b.task.name == "journey"
    ]:
        chosen, path = _thinned(bench, converters)
        changes: dict[str, Any] = {
            "events.path": str(path),
            "conversions.path": str(path),
            "audience.min_seeds": min(converters, 10),
        }
        if not converters:
            changes["campaigns.path"] = str(_attributes(bench))
        cutoff, whole = (
            bench.cutoff(**changes),
            outside_methods.matrices(bench.task, path, chosen, bench.path),
        )
        results = {
            s: judge(our_scores(cutoff, s, whole, chosen), whole) for s in ("activity", "factors", "auto")
        }
        if converters:
            thin = outside_methods.matrices(bench.task, path, chosen)
            results["logistic"] = max(
                (judge(s, whole) for _, s in outside_methods.logistic(thin)), key=lambda r: r.at_five
            )
        lifts = [
            f"{results[key].at_five:.2f}" if key in results else ""
            for key in ("activity", "logistic", "factors", "auto")
        ]
        rows.append(
            [
                bench.task.name,
                converters,
                len(chosen),
                *lifts,
                results["auto" if converters else "factors"].over(results["activity"]),
            ]
        )
    header = [
        "Task",
        "Converters",
        "Campaigns",
        "activity",
        "scikit-learn",
        "factors",
        "auto",
        "auto (or factors, with none) over activity",
    ]
    table("Lift at 5% on a tenth of the campaigns, cut to few past converters or none", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument(
        "--development", action="store_true", help="the cut-offs and columns that settings were chosen on"
    )
    parser.add_argument(
        "--only", default="outside,parts,cold,lists", help="`ours` is `outside` without the outside methods"
    )
    arguments = parser.parse_args()
    every = [
        Bench(task, arguments.data.absolute(), arguments.work.absolute())
        for task in (DEVELOPMENT if arguments.development else REPORTED)
    ]
    for step in arguments.only.split(","):
        {"parts": parts, "cold": cold, "lists": lists}.get(
            step, lambda benches, step=step: compare(benches, step == "outside")
        )(every)
