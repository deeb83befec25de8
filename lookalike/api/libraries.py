"""Great Expectations and MLflow take seconds to load, so that is done beside other work."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext

from lookalike import aside
from lookalike.config import Config
from lookalike.quality import gate
from lookalike.tracking import client


def second_process(*, gates: bool = True, tracking: bool = True) -> AbstractContextManager[None]:
    """Within this block, gates and MLflow logging run in a second process, which loads their libraries at once.

    It saves a short-lived program seconds. Leave out the library that the block will not need.
    """
    wanted = {"great_expectations": gates and gate.warm_up, "mlflow": tracking and client.load}
    first = [load for library, load in wanted.items() if load and library not in sys.modules]
    return aside.started(first) if first else nullcontext()


@contextmanager
def loading(config: Config) -> Iterator[None]:
    """Get both libraries ready on a thread. If that fails, so will their first use, which tells why.

    Importing holds the GIL, which the stages need for an instant between kernels. By default they would
    wait 5 ms for it each time.
    """
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(gate.warm_up)
            thread.submit(client.warm_up, config)
            yield
    finally:
        sys.setswitchinterval(interval)
