"""Local and Spark: the only code that knows which one runs."""

from lookalike.config import Config
from lookalike.engines.base import Engine
from lookalike.progress import Progress

__all__ = ["Engine", "engine_for"]


def engine_for(config: Config, progress: Progress) -> Engine:
    if config.engine == "spark":
        from lookalike.engines.spark import SparkEngine

        return SparkEngine(config, progress)
    from lookalike.engines.local import LocalEngine

    return LocalEngine(config.memory, progress)
