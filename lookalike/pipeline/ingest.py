"""Reduces each input file once. A later run reads only the files that are new or have changed."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pyarrow as pa

from lookalike.config import inputs
from lookalike.data.files import File, Layout, columns_of, list_files
from lookalike.data.files.layout import fold
from lookalike.data.grouping import MOST_ROWS
from lookalike.data.lists import list_layout, read_list
from lookalike.data.logs import Log
from lookalike.data.pieces import Piece, Reducer
from lookalike.engines.scanning import Scan
from lookalike.errors import ConfigError
from lookalike.pipeline.workspace import Workspace

IMPRESSION_FIELDS = ("campaign", "ad", "publisher", "arm", "method")
"""An impression's token is these, joined by `FIELD_SEPARATOR`. Its value is its clicks."""
FIELD_SEPARATOR = "\x1f"
_CAMPAIGN = ("",)


def log_of(space: Workspace, name: str) -> Log:
    """The reduced form of `events`, `conversions`, `users`, `impressions`, `seeds` or `suppressions`."""
    with space.alone(name):
        if name not in space.logs:
            settings = getattr(space.config, name)
            if settings is None:
                space.logs[name] = Log(space.store)
            elif isinstance(settings, inputs.UserList):
                space.logs[name] = _list(space, name, settings)
            else:
                space.logs[name] = _log(space, name, settings)
        return space.logs[name]


def attribute_columns(space: Workspace) -> tuple[list[str], list[str]]:
    """The users table's feature columns, and those that only a pool filter reads."""
    config = space.config
    filtered = {column for shape in space.campaigns.shapes for column in shape.pool}
    filtered -= {c for c in filtered if config.events and fold(c) in map(fold, config.events.features)}
    if config.users is None:
        if filtered:
            raise ConfigError(
                f"The pool filter on `{min(filtered)}` needs that column in `events.features` or `users`."
            )
        return [], []
    features = list(config.users.features or ())
    if config.users.features is None:
        features = [name for name in _all_columns(space, config.users) if not _identifies(name, config)]
    return features, sorted(column for column in filtered if fold(column) not in map(fold, features))


def _all_columns(space: Workspace, users: inputs.Users) -> list[str]:
    if users.path is None:
        return space.engine.table_columns(users.table or "")
    return columns_of(list_files(users.path)[-1])


def _identifies(column: str, config: Any) -> bool:
    """Contact details are never taken as features unasked, since features are stored and shown."""
    mapped = [config.users.user]
    if config.identities:
        mapped += [config.identities.email, config.identities.phone, config.identities.madid]
    words = ("mail", "phone", "mobile", "madid", "idfa", "address", "name")
    return (
        fold(column) in map(fold, mapped)
        or fold(column) == "tel"
        or any(word in fold(column) for word in words)
    )


def _layout(space: Workspace, name: str, table: Any) -> tuple[Layout, tuple[str, ...]]:
    """What to read from a table, and what its token columns are called."""
    numbers: dict[str, str] = {}
    text, optional, columns = {"user_id": table.user}, set(), _CAMPAIGN
    if name in ("events", "users"):
        features, filters = attribute_columns(space) if name == "users" else (table.features, ())
        columns = tuple(dict.fromkeys((*features, *filters)))
        if not columns:
            raise ConfigError("The users table has no column to take features from. Set `users.features`.")
        text |= {f"f{i}": column for i, column in enumerate(columns)}
        optional = set(text) - {
            "user_id"
        }  # columns get added over time; the gate misses one that no file has
    else:
        text["campaign_id"] = table.campaign
        extras = ("value",) if name == "conversions" else (*IMPRESSION_FIELDS[1:], "click")
        (numbers if name == "conversions" else text).update(
            {key: getattr(table, key) or "\0" for key in extras}
        )
        optional = {key for key in extras if getattr(table, key) is None}
    times = (
        {}
        if name == "users"
        else {"time": table.time, "timezone": table.timezone, "date_order": table.date_order}
    )
    layout = Layout(text=text, numbers=numbers, optional=frozenset(optional), setting=name, **times)
    return replace(layout, tidied_later=name != "impressions"), columns  # whose query joins texts


def _described(layout: Layout) -> dict[str, Any]:
    return asdict(layout) | {"optional": sorted(layout.optional)}


def _log(space: Workspace, name: str, table: inputs.Log) -> Log:
    layout, columns = _layout(space, name, table)
    reducer = partial(
        Reducer, setting=name, columns=columns, forgotten=space.forgotten, keep_ids=columns != _CAMPAIGN
    )
    if table.path is not None:
        files = list_files(table.path)

        def scan(folder: Any, new: Sequence[File]) -> list[list[Piece]]:
            return space.engine.scan_files(Scan(name, layout, reducer(folder)), new)

        return Log(space.store, columns, _each_file(space, name, _described(layout), files, scan))
    catalog = table.table or ""
    version = (
        catalog,
        space.engine.table_version(catalog, layout),
        _described(layout),
        space.forgotten.tolist(),
    )
    found = space.cached(
        name,
        version,
        lambda folder: {"pieces": space.engine.scan_table(Scan(name, layout, reducer(folder)), catalog)},
    )
    return Log(space.store, columns, [found["pieces"]])


def _each_file(
    space: Workspace, name: str, settings: Any, files: Sequence[File], scan: Callable[..., list[list[Piece]]]
) -> list[list[Piece]]:
    shared = space.key(name, settings, space.forgotten.tolist())
    keys = [space.key(name, shared, file.name, file.size, file.modified) for file in files]
    new = [i for i, key in enumerate(keys) if space.find(key) is None]
    round_size = 16 * space.engine.workers if new else 1  # an interrupted first run keeps its finished rounds
    for chosen in (new[start : start + round_size] for start in range(0, len(new), round_size)):
        with space.working(name) as folder:
            scanned = scan(folder, [files[i] for i in chosen])
        for i, pieces in zip(chosen, scanned, strict=True):
            space.keep(
                keys[i],
                {"pieces": pieces},
                source=files[i].name,
                size=files[i].size,
                modified=files[i].modified,
            )
    return [(space.find(key) or {})["pieces"] for key in keys]


def _list(space: Workspace, name: str, table: inputs.UserList) -> Log:
    layout, identities = list_layout(table, name), space.config.identities
    known = list_files(identities.path) if identities else []
    matching = [
        (identities.user, identities.email) if identities else None,
        [(f.name, f.size, f.modified) for f in known],
    ]

    def scan(folder: Any, new: Sequence[File]) -> list[list[Piece]]:
        read = partial(read_list, layout=layout, identities=identities, known=known)
        return space.engine.map(
            partial(_reduce_list, read, Reducer(folder, name, _CAMPAIGN, space.forgotten)), new
        )

    return Log(
        space.store,
        _CAMPAIGN,
        _each_file(space, name, (_described(layout), matching), list_files(table.path), scan),
    )


def _reduce_list(read: Callable[[File], pa.Table], reduce: Reducer, file: File) -> list[Piece]:
    rows = read(file).rename_columns({"campaign_id": "f0"})
    rows = rows.append_column("day", pa.repeat(pa.scalar(0, pa.int32()), len(rows)))
    return [reduce(rows.slice(start, MOST_ROWS)) for start in range(0, len(rows), MOST_ROWS)]
