"""Runs chosen functions in a second process, where loading a slow library does not hold this one's GIL.

`multiprocessing` would rerun the caller's script, import from the working folder, and outlive a killed caller.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, wraps
from typing import IO, ParamSpec, TypeVar

from lookalike.errors import LookalikeError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_current: "_Second | None" = None


def tune_process() -> None:
    """For a process that is lookalike's own."""
    # The libraries make millions of lasting objects. Searching those for cycles, and again at exit, takes seconds.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tasks fill the cores, and idle BLAS threads spin
    if not sys.warnoptions:  # the libraries' warnings are for their programmers
        warnings.simplefilter("ignore")


def aside(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes a module's function run in the second process while there is one."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _current is None:
            return function(*arguments, **keywords)
        return _current.run(partial(call, *arguments, **keywords))

    return call


@contextmanager
def started(first: Sequence[Callable[[], object]]) -> Iterator[None]:
    """A second process for the length of the block. It makes the `first` calls unasked, and ignores their errors."""
    global _current
    outer, _current = _current, (own := _Second())
    try:
        _send(own.requests, pickle.dumps(first))
        yield
    finally:
        _current = outer
        own.process.kill()
        own.process.communicate()


class _Second:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for this process to handle
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers, self._turn = self.process.stdin, self.process.stdout, threading.Lock()

    def run(self, work: Callable[[], Result]) -> Result:
        request = pickle.dumps(work)
        with self._turn:
            try:
                _send(self.requests, request)
                answer = pickle.load(self.answers)
            except (BrokenPipeError, EOFError):
                raise LookalikeError(
                    "The process that runs Great Expectations and MLflow was stopped, perhaps for lack of memory. "
                    "Run the command again; finished work is reused."
                ) from None
            except BaseException:  # after an interrupt, the next call would get this one's answer
                self.process.kill()
                self.process.wait()
                raise
        result, error = pickle.loads(answer)
        if error:
            raise error
        return result


def _send(pipe: IO[bytes], message: bytes) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve() -> None:
    """The second process. It works on a thread, so that it ends as soon as its caller does, even in mid-call."""
    tune_process()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints is no answer
    worker = ThreadPoolExecutor(1)
    try:
        for work in pickle.loads(pickle.load(sys.stdin.buffer)):
            worker.submit(work)
        while True:
            worker.submit(_answer, pickle.load(sys.stdin.buffer), answers)
    finally:
        os._exit(0)


def _answer(request: bytes, answers: IO[bytes]) -> None:
    try:
        answer = pickle.dumps((pickle.loads(request)(), None))
    except LookalikeError as error:
        answer = pickle.dumps((None, error))
    except BaseException:  # a library's error may not pickle
        answer = pickle.dumps((None, RuntimeError(traceback.format_exc())))
    _send(answers, answer)
