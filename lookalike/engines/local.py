"""The local engine: DuckDB for queries, and threads over kernels that release the GIL."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from lookalike.engines.base import Engine, Result, Task, single_threaded_blas
from lookalike.progress import Progress

_LEAST_TASK_MEMORY = 150 * 10**6
_ROOMY = 2 * 10**9
"""With less to work in, freed memory is returned after each round of tasks, though getting it again takes time."""


def _give_back_memory() -> None:
    """Allocators keep hundreds of megabytes for the threads that freed them."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class LocalEngine(Engine):
    def __init__(self, memory: int, progress: Progress) -> None:
        super().__init__(memory, progress)
        self._cores = threading.Semaphore(self.workers)

    @property
    def workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(1, min(cores, self.memory // 2 // _LEAST_TASK_MEMORY))

    @property
    def task_memory(self) -> int:
        return min(super().task_memory, self.memory // 2 // self.workers)

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        def run(task: Task) -> Result:
            with self._cores:
                return function(task)

        results = []
        self.progress.add_tasks(len(tasks))
        with single_threaded_blas(), ThreadPoolExecutor(self.workers) as pool:
            for result in pool.map(run, tasks):
                results.append(result)
                self.progress.finish_tasks(1)
        if self.memory < _ROOMY:
            _give_back_memory()
        return results

    def _threads(self, tasks: int) -> int:
        return max(1, self.workers // max(1, tasks))
