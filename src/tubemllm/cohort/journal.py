"""What an output folder holds so far. A transaction for each image keeps it whole at any stop."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tubemllm.errors import InputError

FORMAT_VERSION = 1
JOURNAL = "journal.sqlite"


class Entry(NamedTuple):
    files: list[str]  # relative to the folder
    settings: str = ""  # a digest of all but the inputs; empty until the files are written
    stamp: str = ""  # the input files' sizes and times
    content: str = ""  # a digest of their bytes
    row: dict | None = None


class Journal:
    def __init__(self, folder: Path) -> None:
        self._database = database = sqlite3.connect(folder / JOURNAL, timeout=1)
        try:
            # Holding the lock keeps a second run out, and spares a network drive shared memory.
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InputError(f"{folder} was written by a later release: upgrade tubemllm")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("CREATE TABLE IF NOT EXISTS items (name PRIMARY KEY, entry, tables)")
        except sqlite3.DatabaseError as error:
            database.close()
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise InputError(f"another run is writing to {folder}") from None
            raise InputError(f"cannot use {folder / JOURNAL}: {error}") from error

    def entry(self, name: str) -> Entry:
        return Entry(*self._read("entry", name) or [[]])

    def tables(self, name: str) -> dict[str, list[Sequence]]:
        return self._read("tables", name) or {}

    def put(self, name: str, entry: Entry, tables: dict[str, list[Sequence]] | None = None) -> None:
        stored = _key(name), json.dumps(entry), json.dumps(tables, separators=(",", ":"))
        with self._database:
            self._database.execute("REPLACE INTO items VALUES (?, ?, ?)", stored)

    def close(self) -> None:
        self._database.close()

    def _read(self, column: str, name: str) -> dict | None:
        query = f"SELECT {column} FROM items WHERE name = ?"
        found = self._database.execute(query, (_key(name),)).fetchone()
        return found and json.loads(found[0])


def _key(name: str) -> bytes:
    return name.encode(errors="surrogateescape")  # a file's name need not be valid text
