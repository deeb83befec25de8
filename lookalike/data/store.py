"""The store: a folder or object-store prefix where files are written once and manifests are swapped whole."""

import json
import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash
from filelock import FileLock
from pyarrow import fs

from lookalike.data.files import filesystem, redact
from lookalike.errors import DamageError, StoreError

FORMAT = 1
MARKER = "lookalike-store.json"
_MAPPED_FROM = 1 << 20
Manifest = dict[str, Any]


class Stored(NamedTuple):
    path: str
    size: int
    modified: datetime


def checksum(data: Any) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def fingerprint(*values: Any) -> str:
    """A name for any JSON-like values: equal values give equal names."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def fresh_name() -> str:
    return uuid.uuid4().hex


def _flush(*paths: str) -> None:
    """A new name survives a power cut only once its folder is flushed too."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Store:
    """Paths are relative to the store's root. An instance can be sent to another process."""

    def __init__(self, location: str) -> None:
        self.location = location

    def __repr__(self) -> str:
        return redact(self.location)

    def locate(self, path: str) -> tuple[fs.FileSystem, str]:
        system, root = filesystem(self.location)
        return system, posixpath.join(root, path).rstrip("/")

    @property
    def is_local(self) -> bool:
        return isinstance(filesystem(self.location)[0], fs.LocalFileSystem)

    def open(self, create: bool = False) -> "Store":
        """Check the format version; with `create`, start a store where there is none."""
        marker = self.read(MARKER)
        if marker is None and not create:
            raise StoreError(f"Nothing is stored at {self}. Start with `lookalike run`.")
        if marker is None:
            self.write(MARKER, json.dumps({"format": FORMAT}).encode())
        elif (found := self._format(marker)) > FORMAT:
            raise StoreError(
                f"{self} has store format {found}; this version reads {FORMAT}. Upgrade lookalike."
            )
        return self

    def _format(self, marker: bytes) -> int:
        try:
            return int(json.loads(marker)["format"])
        except (ValueError, KeyError, TypeError):
            raise StoreError(
                f"{MARKER} in {self} is damaged. If this version wrote the store, delete that file and run."
            ) from None

    @contextmanager
    def _reaching(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot {action} {self}: {error}. Check its free space and access.") from None

    @contextmanager
    def create(self, path: str, durable: bool = False) -> Iterator[pa.NativeFile]:
        """A stream to a new file. Only what cannot be rebuilt needs to be `durable`."""
        system, full = self.locate(path)
        with self._reaching("write to"):
            if self.is_local:
                system.create_dir(posixpath.dirname(full))
            with system.open_output_stream(full, compression=None) as stream:
                yield stream
            if durable and self.is_local:
                _flush(full, posixpath.dirname(full))

    def write(self, path: str, data: bytes, durable: bool = True) -> None:
        """Replace a small file in one atomic step: a rename on disk, a single PUT on an object store."""
        if not self.is_local:
            with self.create(path) as stream:
                stream.write(data)
            return
        folder, (system, full) = f"files/staged/{fresh_name()}", self.locate(path)
        staged = f"{folder}/{fresh_name()}.tmp"
        try:
            with self.create(staged, durable) as stream:
                stream.write(data)
            with self._reaching("write to"):
                system.create_dir(posixpath.dirname(full))
                system.move(self.locate(staged)[1], full)
                if durable:
                    _flush(posixpath.dirname(full))
        finally:
            with suppress(StoreError):
                self.delete_folder(folder)

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes | None:
        buffer = self.read_buffer(path, offset, length)
        return None if buffer is None else buffer.to_pybytes()

    def read_buffer(self, path: str, offset: int = 0, length: int | None = None) -> pa.Buffer | None:
        """None if there is no such file. A long part of a file on disk is mapped, and not copied."""
        system, full = self.locate(path)
        opened = pa.memory_map if self.is_local and (length or 0) >= _MAPPED_FROM else system.open_input_file
        with self._reaching("read from"), suppress(FileNotFoundError), opened(full) as file:
            file.seek(min(offset, file.size()))
            return file.read_buffer(length)
        return None

    def commit(self, path: str, manifest: Manifest, durable: bool = True) -> None:
        sealed = {"format": FORMAT, "checksum": fingerprint(manifest), "content": manifest}
        self.write(path, json.dumps(sealed, allow_nan=False).encode(), durable)

    def manifest(self, path: str) -> Manifest | None:
        """An object store gives the size first and the bytes later, so a swap between the two looks like
        damage. It is damage only if it reads the same twice."""
        before = None
        while (data := self.read(path)) is not None:
            with suppress(ValueError, KeyError, TypeError):
                sealed = json.loads(data)
                if sealed["checksum"] == fingerprint(sealed["content"]):
                    return sealed["content"]
            if data == before:
                raise DamageError(path)
            before = data
        return None

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, sorted."""
        system, full = self.locate(folder)
        with self._reaching("list"):
            found = system.get_file_info(fs.FileSelector(full, allow_not_found=True))
        return sorted(info.base_name for info in found)

    def walk(self, folder: str) -> list[Stored]:
        """Every file below a folder. Files may come and go while it is listed."""
        system, full = self.locate(folder)
        with self._reaching("list"):
            found = system.get_file_info(fs.FileSelector(full, allow_not_found=True, recursive=True))
        return [Stored(folder + f.path[len(full) :], f.size, f.mtime) for f in found if f.is_file]

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Waits for other processes that hold this name. An object store has no locks."""
        with ExitStack() as held:
            if self.is_local:
                with self._reaching("write to"):
                    held.enter_context(FileLock(self.locate(f"{name}.lock")[1]))
            yield

    def delete_all(self, paths: Iterable[str]) -> None:
        """Delete files in order, and then those of their own folders that are left empty."""
        folders = set()
        for path in paths:
            self.delete(path)
            if path.startswith(("files/", "gates/")):
                folders.add(posixpath.dirname(path))
        for folder in folders:
            system, full = self.locate(folder)
            with suppress(OSError):
                if self.is_local:
                    Path(full).rmdir()
                elif not self.names(folder):
                    system.delete_dir(full)

    def delete(self, path: str) -> None:
        system, full = self.locate(path)
        with self._reaching("delete from"), suppress(FileNotFoundError):
            system.delete_file(full)

    def delete_folder(self, path: str) -> None:
        system, full = self.locate(path)
        with self._reaching("delete from"), suppress(FileNotFoundError):
            system.delete_dir(full)
