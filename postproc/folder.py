"""Reading a run's folder, which a job may be writing to."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tomli
from numpy.typing import NDArray

from .style import InputError

# Rows, whose columns are reached by name.
Table = NDArray[Any]
Event = dict[str, Any]

FORMAT_VERSION = 1
# Of E(k⊥, k₃) only the last moment is drawn, and this much of the table holds it up to 2048³.
TAIL_BYTES = 16 << 20


def read_table(path: Path, by_moment: bool = False, tail: int | None = None) -> Table | None:
    """The whole rows in the last `tail` bytes, if any. `by_moment`: a moment has several rows."""
    try:
        with path.open("rb") as file:
            header = file.readline()
            if tail is not None and path.stat().st_size > file.tell() + tail:
                file.seek(-tail, io.SEEK_END)
                file.readline()
            body, _, half_row = file.read().rpartition(b"\n")
    except FileNotFoundError:
        return None
    if not body.strip():
        return None
    try:
        names = header.decode("utf-8-sig").strip().split(",")
        columns = [(name, "U16" if name == "quantity" else "f8") for name in names]
        rows = np.loadtxt(io.BytesIO(body), dtype=columns, delimiter=",", ndmin=1)
        if by_moment and half_row:
            rows = rows[rows["time"] < rows["time"][-1]]
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    return rows if len(rows) else None


def read_events(path: Path) -> list[Event]:
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            version = file.attrs.get("format_version", FORMAT_VERSION)
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this program reads up to "
                    f"{FORMAT_VERSION}: upgrade proudman"
                )
            yield file
    except (OSError, KeyError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def numbered(folder: Path) -> list[Path]:
    return sorted((p for p in folder.glob("*.h5") if p.stem.isdecimal()), key=lambda p: int(p.stem))


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / "case.toml").is_file():
            raise InputError(f"{path} is not the folder of a run: it has no case.toml")
        try:
            self.case_text = (path / "case.toml").read_text("utf-8-sig")
            self.case = tomli.loads(self.case_text)
            self.end = float(self.case["time"]["end"])
        except (ValueError, KeyError) as error:
            raise InputError(f"{path / 'case.toml'} is damaged: {error}") from error
        status = path / "status"
        self.status = status.read_text().strip() if status.exists() else "not started"
        self.events = read_events(path / "events.jsonl")
        self.stats = read_table(path / "stats.csv")
        self.spectra = read_table(path / "spectra.csv", by_moment=True)
        self.spectra_2d = read_table(path / "spectra_2d.csv", by_moment=True, tail=TAIL_BYTES)
        self.pdfs = read_table(path / "pdfs.csv", by_moment=True)
        self.snapshots = numbered(path / "snapshots")
        self.database = numbered(path / "database")
        self.recoveries = numbered(path / "recovery")

    def events_of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["event"] == kind]

    def settled(self, table: Table) -> Table:
        """The rows past the spin-up: from the database's start, or else the later half."""
        last = table["time"][-1]
        start = self.case.get("database", {}).get("start", 0.0)
        rows: Table = table[table["time"] >= (start if 0 < start <= last else last / 2)]
        return rows

    def latest_field(self) -> Path | None:
        """Of two files of one moment, the one at full resolution."""

        def time(path: Path) -> float:
            with open_hdf5(path) as file:
                return float(file.attrs["time"])

        paths = [*self.path.glob("final.h5"), *self.snapshots[-1:], *self.database[-1:]]
        return max(paths, key=time, default=None)
