"""Finished fits on disk: a header line, then a line of JSON for each fit."""

import contextlib
import json
import os
import zlib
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
        self._results: dict[str, dict[str, Any]] = {}
        # An entry without a checksum is from another release, whose fits are never reused.
        for entry in (e for e in entries if isinstance(e, dict) and "checksum" in e):
            if entry.pop("checksum") == _checksum(entry):
                self._results.setdefault(entry["key"], {})[entry["generation"]] = entry["result"]

    def get(self, key: str) -> dict[str, dict[str, Any]]:
        """The sound results that a key had when this store was opened, by generation."""
        return self._results.get(key, {})

    def add(self, key: str, generation: str, result: dict[str, Any]) -> None:
        """Write a result at once."""
        entry = {"key": key, "generation": generation, "result": result}
        self._append(entry | {"checksum": _checksum(entry)})

    def _append(self, entry: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            # The break comes first, so that a line that was cut short cannot spoil this one.
            file.write("\n" * bool(file.tell()) + json.dumps(entry))


def _checksum(entry: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(entry).encode())
