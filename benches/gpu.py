"""Checks and times the CUDA back end on a machine with a GPU. docs/gpu.md describes each part.

It needs the built program, mpirun, NumPy and h5py, but no Rust. It prints one line for each
target, and exits with status 1 unless all were met.
"""

import argparse
import csv
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
TURB_ROT = ROOT / "input/turb-rot.toml"
PRECISIONS = ("f32", "f64")

FORCED = """
physics = { omega = 4.0, viscosity = 0.01, friction = 0.1, friction_kmax = 2.0 }
forcing = { injection = 1.0, kmin = 2.0, kmax = 4.0 }
initial = { kind = "random" }
time = { end = 0.2, dt = 0.01 }
"""

# Whether a target was met, and what was found.
Finding = tuple[bool, str]


class NotRun(Exception):
    """A part could not be finished."""


@dataclass(frozen=True)
class Sizes:
    fused: int
    cufft: int
    # How many times faster than the baseline each n must be.
    speedups: dict[int, float]
    turb_rot: int
    time_units: float
    dip: tuple[str, ...]


FULL = Sizes(64, 48, {128: 2.5, 256: 3.0, 512: 2.5}, 256, 130.0, ())
TRIAL = Sizes(16, 15, {16: 2.5}, 16, 0.1, ("recovery.iterations=3",))


def output(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise NotRun(f"cannot start {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise NotRun(f"{shlex.join(command)} failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def velocity(run: Path) -> NDArray[np.float64]:
    with h5py.File(run / "final.h5") as file:
        return np.array([file[f"PS3D/v{axis}"] for axis in "xyz"], np.float64)


def table(path: Path) -> dict[str, NDArray[np.float64]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([row[name] for row in rows], np.float64) for name in rows[0]}


def events(run: Path, kind: str) -> list[dict[str, Any]]:
    every = map(json.loads, (run / "events.jsonl").read_text().splitlines())
    return [event for event in every if event["event"] == kind]


class Host:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.sizes = TRIAL if options.trial else FULL
        self.forced = folder / "forced.toml"
        self.forced.write_text(FORCED)

    def command(
        self, case: Path, settings: list[str], ranks: int = 1, wrapper: tuple[str, ...] = ()
    ) -> tuple[list[str], Path]:
        """The command of a run on 1 or 2×2 ranks, and the new folder that it writes."""
        out = Path(tempfile.mkdtemp(dir=self.folder)) / "run"
        command = [*wrapper, str(self.options.binary), "run", str(case), "--out", str(out)]
        if ranks == 4:
            settings = [*settings, "compute.ranks=[2,2]"]
            launcher = [str(self.options.mpirun), "--oversubscribe", "--bind-to", "none", "-n", "4"]
            command = launcher + (["--allow-run-as-root"] if os.getuid() == 0 else []) + command
        return command + [word for setting in settings for word in ("--set", setting)], out

    def run(
        self, case: Path, settings: list[str], ranks: int = 1, wrapper: tuple[str, ...] = ()
    ) -> Path:
        command, out = self.command(case, settings, ranks, wrapper)
        output(command)
        return out

    def agreement(self) -> Iterator[Finding]:
        for n in (self.sizes.fused, self.sizes.cufft):
            truth = velocity(self.run(self.forced, [f"grid.n={n}"]))
            for (precision, limit), ranks in product([("f32", 1e-4), ("f64", 1e-11)], (1, 4)):
                settings = [f"grid.n={n}", "compute.device=cuda", f"compute.precision={precision}"]
                first, second = (velocity(self.run(self.forced, settings, ranks)) for _ in range(2))
                error = float(np.linalg.norm(first - truth) / np.linalg.norm(truth))
                setting = f"n = {n}, {precision}, {ranks} ranks"
                yield error < limit, f"{setting}: {error:.1e} from the CPU (limit {limit:.0e})"
                yield np.array_equal(first, second), f"{setting}: the same bits on a second launch"

    def sanitizer(self) -> Iterator[Finding]:
        # The program checks every call's code itself, and MPI makes calls that are meant to fail.
        flags = ("--error-exitcode", "1", "--report-api-errors", "no")
        tools = ("memcheck", "racecheck", "synccheck", "initcheck")
        sizes = (self.sizes.fused, self.sizes.cufft)
        for tool, n, (precision, ranks) in product(tools, sizes, [("f32", 1), ("f64", 4)]):
            settings = [f"grid.n={n}", "compute.device=cuda", f"compute.precision={precision}"]
            wrapper = ("compute-sanitizer", "--tool", tool, *flags)
            self.run(self.forced, [*settings, "time.end=0.01"], ranks, wrapper)
            yield True, f"{tool} is clean at n = {n}, {precision}, {ranks} ranks"

    def speed(self) -> Iterator[Finding]:
        baseline = {}
        if self.options.baseline:
            text = output([sys.executable, self.options.baseline, *map(str, self.sizes.speedups)])
            found = re.findall(r"n=(\d+) (f32|f64) rhs_ms=([\d.]+)", text)
            baseline = {(int(n), precision): float(ms) for n, precision, ms in found}
        for (n, target), precision in product(self.sizes.speedups.items(), PRECISIONS):
            bench = ["bench", "--device", "cuda", "--json", "--n", str(n), "--precision", precision]
            ms = 1e3 * json.loads(output([str(self.options.binary), *bench]))["seconds_per_stage"]
            text = f"n = {n}, {precision}: {ms:.3f} ms a stage"
            if theirs := baseline.get((n, precision)):
                text += f", {theirs / ms:.2f} times as fast as {theirs:.3f} ms (target {target})"
                yield theirs / ms >= target, text
            else:
                yield False, f"{text}, with no --baseline figure to compare"

    def turb_rot(self) -> list[str]:
        n = self.sizes.turb_rot
        return [f"grid.n={n}", "compute.precision=f32", "time.cfl=", "time.dt=0.002"]

    def flow(self) -> Iterator[Finding]:
        end, side = self.sizes.time_units, min(64, self.sizes.turb_rot)
        settings = ["compute.device=cuda", f"time.end={end}", "database.start=0.0"]
        run = self.run(TURB_ROT, [*self.turb_rot(), *settings, f"database.n={side}"])
        # The first checkpoint is at step 0, and the last at the end.
        first, *_, last = events(run, "checkpoint")
        rate = 60 * end / (last["wall"] - first["wall"])
        yield rate >= 44, f"{rate:.1f} time units a minute, with all outputs (target 44)"

        # The start holds only |k| < 32, so the small scales first have to grow.
        stats, spectra = table(run / "stats.csv"), table(run / "spectra.csv")
        settled = stats["time"] > end / 10
        energy, dissipation = (stats[name][settled].mean() for name in ("energy", "dissipation"))
        yield 12 <= energy <= 18, f"mean energy {energy:.2f} (the flow swings from 12 to 18)"
        yield abs(dissipation / 1.52 - 1) < 0.15, f"mean dissipation {dissipation:.3f} (1.52 ± 15%)"
        if not self.options.spectrum:
            raise NotRun("there is no --spectrum to compare")
        reference, late = table(self.options.spectrum), spectra["time"] > end / 10
        # Shells below the forcing hold a few vortices, and wander for hundreds of time units.
        ratios = [
            spectra["energy"][late & (spectra["k"] == k)].mean() / expected
            for k, expected in zip(reference["k"], reference["energy"], strict=True)
            if 4 <= k < self.sizes.turb_rot / 3 - 1
        ]
        low, high = min(ratios), max(ratios)
        text = f"E(k) from k = 4 is {low:.2f} to {high:.2f} of the reference (within 1.5 times)"
        yield low > 1 / 1.5 and high < 1.5, text

    def recovery(self) -> Iterator[Finding]:
        fault = "faults=[{time=0.002,ranks=[1],kind='wipe'}]"
        settings = [*self.turb_rot(), "time.end=0.004", "recovery.method=dip", fault]
        settings += [*self.sizes.dip, "database="]
        (event,) = events(self.run(TURB_ROT, [*settings, "compute.device=cuda"], 4), "recovery")
        seconds, error = event["recover_seconds"], event["gap_error"]
        yield seconds < 30, f"a DIP recovery took {seconds:.1f} s (limit 30), gap error {error:.3f}"

        # With the solver on the CPU, only libtorch can make the GPU busy.
        time.sleep(2)
        idle, busiest = gpu_load(), 0
        command, _ = self.command(TURB_ROT, [*settings, "compute.device=cpu"], 4)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
            while job.poll() is None:
                busiest = max(busiest, gpu_load())
                time.sleep(0.2)
        text = f"libtorch took the GPU's load from {idle}% to {busiest}% inside an MPI run"
        yield job.returncode == 0 and busiest >= idle + 5, text


def gpu_load() -> int:
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    return max(map(int, re.findall(r"\d+", output(query))), default=0)


PARTS: dict[str, Callable[[Host], Iterator[Finding]]] = {
    "agreement": Host.agreement,
    "sanitizer": Host.sanitizer,
    "speed": Host.speed,
    "flow": Host.flow,
    "recovery": Host.recovery,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    add("--binary", type=Path, default=ROOT / "target/release/proudman")
    add("--mpirun", type=Path, default=ROOT / ".toolchain/bin/mpirun")
    add("--baseline", help="a Python script that times a conventional cuFFT solver")
    add("--spectrum", type=Path, help="a CSV of k,energy: the mean spectrum of input/turb-rot.toml")
    add("--trial", action="store_true", help="tiny grids, to try the set-up; targets will fail")
    options, all_met = parser.parse_args(), True
    if options.spectrum and not options.spectrum.is_file():
        parser.error(f"--spectrum {options.spectrum} is not a file")
    for part in options.only:
        with tempfile.TemporaryDirectory(prefix="proudman-gpu-") as folder:
            try:
                for met, text in PARTS[part](Host(options, Path(folder))):
                    print(f"{'met   ' if met else 'MISSED'}  {part}: {text}", flush=True)
                    all_met &= bool(met)
            except NotRun as error:
                print(f"FAILED  {part}: {error}", flush=True)
                all_met = False
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
