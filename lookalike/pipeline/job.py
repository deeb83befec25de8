"""One date's run, as steps that are each safe to repeat and that find earlier steps in the store."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any, TypeVar

from lookalike.data.bundles import read_parquet
from lookalike.data.files import MissingColumn, NoFiles
from lookalike.data.logs import day_of
from lookalike.data.store import Manifest, fingerprint
from lookalike.errors import ConfigError, DamageError, InputError
from lookalike.pipeline import published
from lookalike.pipeline.checks import CHECKS, window_rows
from lookalike.pipeline.cutoff import Cutoff
from lookalike.pipeline.evaluation import evaluation, settings_of, why_not_judged
from lookalike.pipeline.expansion import expand_blocks, expansion
from lookalike.pipeline.features import features
from lookalike.pipeline.models import model_of, uses_signatures
from lookalike.pipeline.order import STAGES
from lookalike.pipeline.seeds import blocks_of, seeds
from lookalike.pipeline.side_information import side_information
from lookalike.pipeline.signatures import signatures
from lookalike.quality import gate, volume

Step = TypeVar("Step", bound=Callable[..., Any])


def _recovering(step: Step) -> Step:
    @wraps(step)
    def run(job: "Job", *arguments: Any) -> Any:
        return job.space.recovering(lambda: step(job, *arguments))

    return run  # type: ignore[return-value]


class Job(Cutoff):
    @property
    def scorer(self) -> str:
        return self.config.audience.scorer

    @property
    def stages(self) -> list[str]:
        """Those that the configured scorer needs."""
        return [stage for stage in STAGES if stage != "signatures" or uses_signatures(self, self.scorer)]

    @_recovering
    def inputs_ready(self) -> bool:
        """Whether each timed input has rows for the last day before the cut-off, or is not expected to."""
        window, closed = self.before(28), set(map(day_of, self.config.quality.closed_days))
        for name in ("events", "conversions"):
            if getattr(self.config, name) is not None:
                try:
                    rows = self.log(name).rows_by_day()
                except InputError as error:
                    # Waiting cannot mend a broken file; the stage will say what is wrong with it.
                    return not isinstance(error, NoFiles)
                unnamed, undated = self.log(name).bad_rows(self.before(1))
                if (unnamed and window[-1] not in rows) or (undated and not rows):
                    return True  # the day has come without a usable row, and the gate will say how
                late = window[-1] in volume.missing_days(rows, window, closed, False)
                if not rows or (late and max(rows) < window[-1]):
                    return False
        return True

    @_recovering
    def build(self, stage: str) -> str:
        """Make or reuse a stage's result. Nothing is published from it until `gate` has passed it."""
        if stage not in STAGES:
            raise ConfigError(f"There is no stage {stage!r}. The stages are {', '.join(STAGES)}.")
        with suppress(MissingColumn):  # the gate reports it
            if stage == "side_information" and blocks_of(self):
                side_information(self)
                model_of(self, self.scorer)
            elif stage == "expansion":
                expand_blocks(self, self.scorer)
            elif stage != "side_information":
                (features if stage == "features" else signatures)(self)
        return stage

    def _checks(self, stage: str) -> "list[gate.Check]":
        try:
            return list(CHECKS[stage](self))
        except MissingColumn as error:
            return [gate.Check("missing columns", 1, most=0, remedy=str(error))]

    @_recovering
    def build_all(self) -> None:
        """Build stage after stage without waiting for the gates' library to load; `publish` runs them all."""
        for stage in self.stages:
            if not all(check.looks_fine for check in self._checks(self.build(stage))):
                for earlier in self.stages[: self.stages.index(stage) + 1]:
                    self.gate(earlier)

    @_recovering
    def gate(self, stage: str) -> list[Manifest]:
        """Check a stage and record the results. Raises GateError if any check fails."""
        checks = self._checks(stage)
        path, seen = published.gate_path(self.as_of, stage), fingerprint([asdict(check) for check in checks])
        record = None
        with suppress(DamageError):
            record = self.store.manifest(path)
        if record is None or record["checks"] != seen:
            with self.space.working("gates"):
                record = {"checks": seen, "results": gate.validate(stage, checks)}
            self.store.commit(path, record, durable=False)
        gate.refuse_failures(record["results"])
        return record["results"]

    @_recovering
    def batches(self, most: int = 16) -> list[list[int]]:
        """The blocks of campaigns in at most `most` batches. Each batch is a pass over the users."""
        blocks = len(blocks_of(self))
        count = min(most, -(-blocks // 4))
        return [list(range(i * blocks // count, (i + 1) * blocks // count)) for i in range(count)]

    @_recovering
    def expand_batch(self, batch: Sequence[int]) -> str:
        present = [
            block for block in batch if block < len(blocks_of(self))
        ]  # late input may have changed them
        return fingerprint([block["id"] for block in expand_blocks(self, self.scorer, present)])

    @property
    def judged(self) -> Cutoff:
        """Today's audience cannot be judged yet: the cut-off one holdout window earlier stands in for it."""
        if self.config.conversions is None or self.config.events is None:
            return self.folded()
        return self.at(self.as_of - timedelta(days=self.config.windows.holdout))

    @_recovering
    def assemble(self) -> Manifest:
        """The audience's manifest, with its files verified."""
        result, built = expansion(self, self.scorer), features(self)
        for file in result["files"]:
            read_parquet(self.store, file)
        return result | {
            "as_of": str(self.as_of),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "judged_at": str(self.judged.as_of),
            "pool": built["pool"],
            "featureless": built["featureless"],
            "features": built["features"],
            "stored_features": built["key"],
            "model": model_of(self, self.scorer).notes,
            "inputs": built["inputs"] | seeds(self)["inputs"],
            "settings": settings_of(self.config),
            "engine": self.config.engine,
            "shards": len(built["shards"]),
        }

    @_recovering
    def publish(self) -> Manifest:
        """Replace the date's audience whole, once every gate has passed on the input as it is now."""
        gates = [result for stage in self.stages for result in self.gate(stage)]
        made = {"features": features(self), "seeds": seeds(self), "side_information": side_information(self)}
        seconds = {stage: result["seconds"] for stage, result in made.items()} | self.space.seconds
        manifest = self.assemble() | {"rows": window_rows(self), "gates": gates, "seconds": seconds}
        self.store.commit(published.audience_path(self.as_of), manifest)
        return manifest

    @_recovering
    def gated_alone(self) -> Manifest:
        """An audience from stored features that passes the same checks, with the date's own records untouched."""
        results = []
        for stage in STAGES[STAGES.index("side_information") :]:
            results += gate.validate(stage, list(CHECKS[stage](self)))
            gate.refuse_failures(results)
        return self.assemble() | {"gates": results}

    def evaluate(self) -> Manifest | None:
        """The holdout evaluation that goes with this date; None where `why_not_judged(job.judged)` has a reason."""
        return judge(self.judged)

    def track(self, audience: Manifest | None = None) -> Manifest:
        """Log this date's stored results to MLflow. Empty if tracking is off."""
        from lookalike.pipeline.records import track

        return track(self.config, self.store, self.as_of, audience)


def judge(cutoff: Cutoff, record: bool = True) -> Manifest | None:
    """With `record`, the result becomes the one that reports show for this cut-off."""

    def work() -> Manifest | None:
        if why_not_judged(cutoff):
            return None
        result = evaluation(cutoff)
        read_parquet(cutoff.store, result["table"])
        if record:
            cutoff.store.commit(published.evaluation_path(cutoff.as_of), result)
        return result

    return cutoff.space.recovering(work)
