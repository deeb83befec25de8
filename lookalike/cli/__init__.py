"""The command line. Each module here with a `register` function adds its commands."""

import importlib
import pkgutil
import sys

import typer

from lookalike.aside import tune_process
from lookalike.errors import LookalikeError

_FIRST = ("init", "run", "export", "report")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Ranked look-alike audiences from your logs, proved on held-out time.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    for name in sorted(names, key=lambda name: (*_FIRST, name).index(name)):
        module = importlib.import_module(f"{__name__}.{name}")
        if hasattr(module, "register"):
            module.register(app)
    return app


def main() -> None:
    tune_process()
    try:
        build_app()(prog_name="lookalike")
    except LookalikeError as error:
        from lookalike.cli.terminal import printable

        typer.echo(f"Error: {printable(str(error))}", err=True)
        sys.exit(1)
