"""Finished fits on disk: a header line, then a line of JSON for each fit."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

_FORMAT, _VERSION = "skabc study", 1


class Store:
    """Results by key, in a file that is only ever appended to.

    Attributes
    ----------
    seed : int
        The seed with which the file was created, for studies that are given none.
    """

    def __init__(self, path: str | os.PathLike[str], seed: int) -> None:
        self.path = Path(path)
        if self.path.is_dir():
            raise ValueError(f"store must name a file, but {self.path} is a directory.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists() or not self.path.stat().st_size:
            self._append({"format": _FORMAT, "version": _VERSION, "seed": seed})
        entries = []
        for line in self.path.read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # An interruption can cut a line short.
                entries.append(json.loads(line))
        header = entries[0] if entries and isinstance(entries[0], dict) else {}
        if header.get("format") != _FORMAT:
            raise ValueError(f"{self.path} is not the store of a study. Name a new file.")
        if header.get("version") != _VERSION:
            raise ValueError(
                f"{self.path} has format version {header.get('version')}, and this skabc reads "
                f"version {_VERSION}. Name a new file."
            )
        self.seed: int = header["seed"]
        self._results = {e["key"]: e["result"] for e in entries if "key" in e}

    def get(self, key: str) -> dict[str, Any] | None:
        """The result that was stored under a key before this store was opened, if any."""
        return self._results.get(key)

    def add(self, key: str, result: dict[str, Any]) -> None:
        """Write a result at once."""
        self._append({"key": key, "result": result})

    def _append(self, entry: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            # The break comes first, so that a line that was cut short cannot spoil this one.
            file.write("\n" * bool(file.tell()) + json.dumps(entry))
