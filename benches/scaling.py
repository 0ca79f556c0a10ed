"""Times every command on one input and on one ten times as large, and prints the table.

It fails if time or memory grows much faster than the input. All inputs are made from the shipped
field, in a temporary folder that needs 4 GB. Name some rows by a part of their title to run only
those.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = shlex.quote(os.environ.get("PROUDMAN", str(ROOT / "target/release/proudman")))
INPUT = shlex.quote(str(ROOT / "input"))
MPIRUN = shlex.quote(str(ROOT / ".toolchain/bin/mpirun")) + " --oversubscribe --bind-to none"
MPIRUN += " --mca btl ^tcp" + (" --allow-run-as-root" if os.geteuid() == 0 else "")
# Ten times the input may take this many times as long, and as much memory: n log n and caches.
MOST_GROWTH = 16

# A title, its two sizes, and the command for a size. Making the command makes its inputs.
Row = tuple[str, tuple[int, int], Callable[[int], str]]


def measure(command: str) -> tuple[float, int]:
    """The seconds that `command` takes, and the peak MiB of its largest process."""
    began = time.monotonic()
    child = subprocess.Popen(shlex.split(command), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"error: failed: {command}")
    return time.monotonic() - began, usage.ru_maxrss >> 10


@cache
def planes(count: int, side: int = 64, holed: bool = False) -> str:
    """Shifted levels of the shipped field, tiled to `side`; `holed` gives each its own NaNs."""
    with h5py.File(ROOT / "input/fields/columnar_64.h5") as file:
        levels = np.stack([file["PS3D"][name] for name in ("vx", "vy", "vz")], -1)
    name, random = f"planes-{count}-{side}-{holed}.h5", np.random.default_rng(1)
    with h5py.File(name, "w") as file:
        dataset = file.create_dataset("planes", (count, side, side, 3), "f4")
        for index in range(count):
            plane = np.tile(levels[index % 64], (side // 64, side // 64, 1))
            if holed:
                plane[:12, :12] = np.nan
            dataset[index] = np.roll(plane, random.integers(0, side, 2), (0, 1))
    return name


def run(out: str, n: int, *settings: str, ranks: int = 2) -> str:
    """The demo's flow at `n`, without its fault and its database, up to time 0."""
    usual = [f"grid.n={n}", "compute.ranks=", "faults=", "database=", "recovery=", "time.end=0"]
    sets = shlex.join(f"--set={setting}" for setting in [*usual, *settings])
    return f"{MPIRUN} -n {ranks} {PROGRAM} run {INPUT}/demo.toml --out {out} {sets}"


@cache
def finished(out: str, n: int, *settings: str) -> str:
    measure(run(out, n, *settings))
    return out


def history(snapshots: int) -> str:
    """A run with so many snapshots at 64³, and as many spectra and rows of statistics."""
    every = [f"{key}=0.01" for key in ("database.every", "output.stats_every")]
    every += ["output.spectra_every=0.01", "database.n=64", f"time.end={(snapshots - 1) / 100}"]
    return finished(f"history-{snapshots}", 24, *every)


def fill(method: str, data: str, mask: str) -> str:
    if method in ("ce1", "unet"):
        method += f" --model {INPUT}/models/{method}.safetensors"
    elif method == "kriging --train":
        method += f" {planes(256)}"
    return f"{PROGRAM} inpaint --method {method} --data {data} --mask {mask} --out filled.h5"


def filling_rows(method: str) -> Iterator[Row]:
    def many(count: int) -> str:
        return fill(method, planes(count), "squares:32")

    def large(side: int) -> str:
        return fill(method, planes(1, side), "blocks:12,0.1")

    def holed(count: int) -> str:
        return fill(method, planes(count, holed=True), "nan")

    def volume(n: int) -> str:
        return fill(method, f"{finished(f'field-{n}', n)}/final.h5", "pencil:2x2,0")

    if method != "dip":
        yield f"`{method}`, planes of 64²", (1024, 10240), many
    if method in ("gpr", "kriging", "dip", "unet"):
        yield f"`{method}`, one plane's side", (128, 384), large
    if method in ("gpr", "kriging", "unet"):
        yield f"`{method}`, planes with their own NaNs", (8, 80), holed
    if method in ("kriging", "dip"):
        yield f"`{method}`, a volume's n", (48, 100), volume


def recovery_row(method: str) -> Row:
    def command(n: int) -> str:
        settings = [f"recovery.method={method}", "faults=[{time=0,ranks=[0]}]"]
        if method in ("ce1", "unet"):
            settings.append(f"recovery.model={ROOT}/input/models/{method}.safetensors")
        return run(f"{method}-{n}", n, *settings, ranks=4)

    return f"recovery by `{method}`, n", (72, 160), command


def other_rows() -> Iterator[Row]:
    def restart(n: int) -> str:
        return run(finished(f"restart-{n}", n), n, "time.end=0.001")

    def train(count: int) -> str:
        recipe = f"--method ce1 --mask squares:32 --steps 1 --out model-{count}"
        return f"{PROGRAM} train --data {planes(count)} {recipe}"

    def compare(count: int) -> str:
        return f"{PROGRAM} compare --data {planes(count)} --mask squares:32 --method zero --out all"

    def study(seeds: int) -> str:
        sets = [f"seeds={list(range(seeds))}", "methods=['zero']", "grids=[[2,1]]"]
        sets += ["set=['grid.n=24']", "faults.list=[{time=0.5}]"]
        options = shlex.join(f"--set={setting}" for setting in sets)
        return (
            f"{PROGRAM} study {INPUT}/studies/isotropic.toml --out s{seeds} {options} -- {MPIRUN}"
        )

    sides, counts, snapshots = (120, 256), (1024, 10240), (30, 300)
    yield "a run's start and all its files, n", sides, lambda n: run(f"start-{n}", n)
    yield "a restart and one step, n", sides, restart
    yield "`dataset`, snapshots", snapshots, lambda s: f"{PROGRAM} dataset {history(s)} --out d{s}"
    yield "a report, snapshots", snapshots, lambda s: f"{sys.executable} -m postproc {history(s)}"
    yield "`study`, seeds", (1, 10), study
    yield "`train` to its first step, planes", counts, train
    yield "`compare`, planes", counts, compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", default=[""])
    wanted, rows = parser.parse_args().titles, list(other_rows())
    for method in ["gpr", "kriging", "kriging --train", "dip", "ce1", "unet"]:
        rows += filling_rows(method)
    rows += map(recovery_row, ["partner", "kriging", "nudging", "gpr", "dip", "ce1", "unet"])
    os.environ["PYTHONPATH"] = str(ROOT)
    print("| command, and what grows | sizes | seconds | peak, MiB |\n" + "| --- " * 4 + "|")
    steep = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for title, sizes, command in (r for r in rows if any(part in r[0] for part in wanted)):
            (short, less), (long, more) = (measure(command(size)) for size in sizes)
            cells = f"{sizes[0]}, {sizes[1]} | {short:.1f}, {long:.1f} | {less}, {more}"
            print(f"| {title} | {cells} |", flush=True)
            if max(long / short, more / less) > MOST_GROWTH:
                steep.append(title)
    if steep:
        sys.exit(f"error: these grow more than {MOST_GROWTH} times: {'; '.join(steep)}")


if __name__ == "__main__":
    main()
