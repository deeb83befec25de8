"""What all cut-offs of one run share: the config, the store, the engine, and finished work."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from lookalike.config import Config
from lookalike.data.bundles import Folder
from lookalike.data.campaigns import CampaignTable, read_campaigns
from lookalike.data.erasure import erase, forgotten_keys
from lookalike.data.logs import Log
from lookalike.data.store import Manifest, Store, fingerprint
from lookalike.engines import engine_for
from lookalike.errors import DamageError, StoreError
from lookalike.progress import Progress

RECIPE = 3
"""Raise this when a stage's output changes for the same input, so that stored work is not reused."""
Result = TypeVar("Result")
_nested = ContextVar("seconds spent in the stages inside this thread's current one", default=0.0)


class Workspace:
    """Finished work is found by a key made of everything that it depends on, at `work/<stage>/<key>.json`."""

    def __init__(self, config: Config, progress: Progress | None = None, create: bool = True) -> None:
        self.config, self.progress = config, progress or Progress()
        self.store = Store(config.output).open(create)
        self.forgotten = forgotten_keys(self.store)
        self.engine = engine_for(config, self.progress)
        self.logs: dict[str, Log] = {}
        self.seconds: dict[str, float] = Counter()  # type: ignore[assignment]
        self._known: dict[str, Manifest] = {}
        self._making: dict[str, threading.Lock] = {}

    @cached_property
    def campaigns(self) -> CampaignTable:
        return read_campaigns(self.config)

    def key(self, stage: str, *inputs: Any) -> str:
        return f"work/{stage}/{fingerprint(RECIPE, stage, inputs)}.json"

    def find(self, key: str) -> Manifest | None:
        if key not in self._known:
            with suppress(DamageError):
                if (manifest := self.store.manifest(key)) is not None:
                    self._known[key] = manifest
        return self._known.get(key)

    def keep(self, key: str, result: Manifest, **about: Any) -> Manifest:
        """Commit a result. Its `id` is what later stages name it by; `content` tells apart equal keys."""
        self._known[key] = {"key": key, "id": fingerprint(key, result.get("content")), **about, **result}
        self.store.commit(key, self._known[key], durable=False)
        return self._known[key]

    @contextmanager
    def working(self, stage: str) -> Iterator[Folder]:
        """A fresh folder, which is removed again if the work fails."""
        folder, started, outer = Folder.fresh(self.store, stage), time.perf_counter(), _nested.get()
        _nested.set(0.0)
        try:
            with self.progress.stage(stage):
                yield folder
        except BaseException:
            with suppress(Exception):
                folder.delete()
            raise
        finally:
            spent, inner = time.perf_counter() - started, _nested.get()
            _nested.set(outer + spent)
        self.seconds[stage] += spent - inner

    def alone(self, name: str) -> threading.Lock:
        """Held while something is made, so that another thread waits for it and does not make it again."""
        return self._making.setdefault(name, threading.Lock())

    def cached(self, stage: str, inputs: Any, make: Callable[[Folder], Manifest], **about: Any) -> Manifest:
        key = self.key(stage, inputs)
        with self.alone(key):
            if (manifest := self.find(key)) is not None:
                return manifest
            with self.working(stage) as folder:
                started, result = time.perf_counter(), make(folder)
            return self.keep(key, result, seconds=time.perf_counter() - started, **about)

    def side_by_side(self, first: Callable[[], Result], *others: Callable[[], Result]) -> list[Result]:
        """Make stages at once, so that one's lone tasks do not leave cores idle.

        An interrupt waits for the `others`, so the longest goes first.
        """
        with self.engine.shared(), ThreadPoolExecutor(len(others)) as pool:
            started = [pool.submit(work) for work in others]
            return [first(), *(future.result() for future in started)]

    def recovering(self, work: Callable[[], Result]) -> Result:
        """Do some work, and go again whenever it meets a damaged file or users are forgotten meanwhile."""
        seen: set[str] = set()
        while True:
            try:
                result = work()
                if not self.erased_meanwhile():
                    return result
            except Exception as error:
                with suppress(StoreError):
                    self.erased_meanwhile()
                path = error.path if isinstance(error, DamageError) else ""
                if path in seen or not path.startswith("files/"):
                    raise
                seen.add(path)
                self._drop(path)

    def erased_meanwhile(self) -> bool:
        """If users were forgotten since this began, take them out of what it has stored since."""
        latest = forgotten_keys(self.store)
        if np.array_equal(latest, self.forgotten):
            return False
        erase(self.store)
        self.forgotten = latest
        self._known.clear()
        self.logs.clear()
        return True

    def _drop(self, path: str) -> None:
        for stage in self.store.names("work"):
            for key in (f"work/{stage}/{name}" for name in self.store.names(f"work/{stage}")):
                if path.encode() in (self.store.read(key) or b""):
                    self.store.delete(key)
        self._known.clear()
        self.logs.clear()
