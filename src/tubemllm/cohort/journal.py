"""The database of what an output folder holds. Transactions keep it whole at any stop."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tubemllm.errors import InputError

FORMAT_VERSION = 2
JOURNAL = "journal.sqlite"


class Entry(NamedTuple):
    """The last result under an output name, and the last failure since."""

    files: list[str]  # relative to the folder
    settings: str = ""  # a digest of all but the inputs; empty until the files are written
    stamp: str = ""  # the input files' sizes and times
    content: str = ""  # a digest of their bytes; empty if there is no result
    row: dict | None = None
    run: int = 0  # the index of its settings in the folder's history
    failure: str = ""
    is_outdated: bool = False  # its input, or what a list says of it, has changed since


class Journal:
    """Holds an entry and its tables for each output name, and JSON notes under other keys."""

    def __init__(self, folder: Path) -> None:
        self._database = database = sqlite3.connect(
            folder / JOURNAL, timeout=1, check_same_thread=False
        )
        try:
            # Holding the lock keeps a second run out, and spares a network drive shared memory.
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")
            self.version = database.execute("PRAGMA user_version").fetchone()[0]
            if self.version > FORMAT_VERSION:
                database.close()
                raise InputError(f"{folder} was written by a later release: upgrade tubemllm")
            database.execute("CREATE TABLE IF NOT EXISTS items (name PRIMARY KEY, entry, tables)")
            database.execute("CREATE TABLE IF NOT EXISTS notes (name PRIMARY KEY, note)")
        except sqlite3.DatabaseError as error:
            database.close()
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise InputError(
                    f"another run is writing to {folder}, or it is being reviewed"
                ) from None
            raise InputError(f"cannot use {folder / JOURNAL}: {error}") from error

    def entry(self, name: str) -> Entry:
        return Entry(*self._read("entry FROM items", name) or [[]])

    def entries(self) -> Iterator[tuple[str, Entry]]:
        for name, entry in self._database.execute("SELECT name, entry FROM items"):
            yield name.decode(errors="surrogateescape"), Entry(*json.loads(entry))

    def tables(self, name: str) -> dict[str, list[Sequence]]:
        return self._read("tables FROM items", name) or {}

    def put(self, name: str, entry: Entry, tables: dict[str, list[Sequence]] | None = None) -> None:
        """Store an entry. Without `tables`, those that it had stay."""
        tables = self.tables(name) if tables is None else tables
        stored = _key(name), json.dumps(entry), json.dumps(tables, separators=(",", ":"))
        with self._database:
            self._database.execute("REPLACE INTO items VALUES (?, ?, ?)", stored)

    def note(self, name: str) -> Any:
        return self._read("note FROM notes", name)

    def put_note(self, name: str, note: object) -> None:
        with self._database:
            self._database.execute(
                "REPLACE INTO notes VALUES (?, ?)", (_key(name), json.dumps(note))
            )
            if self.version < FORMAT_VERSION:
                self._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.version = FORMAT_VERSION

    def close(self) -> None:
        self._database.close()

    def _read(self, what: str, name: str) -> Any:
        query = f"SELECT {what} WHERE name = ?"
        found = self._database.execute(query, (_key(name),)).fetchone()
        return found and json.loads(found[0])


def _key(name: str) -> bytes:
    return name.encode(errors="surrogateescape")  # a file's name need not be valid text
