"""The time and memory of planning, as a ratio to building the same audiences.

    python -m benchmarks.delivery_speed FOLDER [--users N] [--engine spark] [--scorer NAME]

Each step is a new process, with tracking off. 200 campaigns are booked to half their audience, a user gets
one campaign, and 5% of conversions may go for revenue. A first plan also builds the audiences of one and two
holdout windows earlier; where the job runs daily, those are already in the store.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generate import AS_OF, Shape, generate
from benchmarks.measure import process


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--engine", default="local")
    parser.add_argument("--scorer")
    options = parser.parse_args()
    shape, config = Shape(users=options.users), options.folder / "plan.yaml"
    settings = generate(options.folder, shape).read_text().replace("output: out", "output: out-plan")
    goals = {"campaign_id": [f"c{number:05d}" for number in range(shape.campaigns)]}
    goals |= {
        "cpa": np.random.default_rng(0).lognormal(3, 0.7, shape.campaigns),
        "booked": shape.users // 200,
    }
    pd.DataFrame(goals).to_csv(options.folder / "booked.csv", index=False)
    config.write_text(
        f"{settings}campaigns: {{path: booked.csv}}\nengine: {options.engine}\ntracking: {{enabled: false}}\n"
        "plan: {max_campaigns_per_user: 1, max_conversion_loss: 5%}\n"
    )
    shutil.rmtree(options.folder / "out-plan", ignore_errors=True)
    scorer = ["--scorer", options.scorer] if options.scorer else []
    steps = {"audiences": process("lookalike", "run", config, "--as-of", AS_OF, "--no-holdout", *scorer)}
    steps |= {
        name: process("lookalike", "plan", config, "--as-of", AS_OF) for name in ("first plan", "daily plan")
    }
    for name, (seconds, memory) in steps.items():
        print(f"{name}: {seconds:.1f} s ({seconds / steps['audiences'][0]:.2f}), {memory:.2f} GB")


if __name__ == "__main__":
    main()
