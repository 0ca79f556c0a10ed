"""Draws nudged runs, and gaps that nudging filled: python -m postproc.nudging FOLDER... --out DIR.

A folder is a run's, or that of a `proudman compare` with the method nudging.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .folder import Run, Table, read_table
from .gaps import Json, load, numbers
from .style import BLACK, GREY, MAGNITUDE, RED, InputError, Page, literal, panels, run_command

# An error below this is near rounding, and says nothing of the rate at which it fell.
FLOORS = {"f32": 3e-6, "f64": 1e-13}


class Nudged(Run):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if "nudging" not in self.case:
            raise InputError(f"the run in {path} is not nudged")
        self.nudging: dict[str, Any] = self.case["nudging"]
        self.errors = read_table(path / "nudging.csv")
        self.shells = read_table(path / "nudging_spectra.csv", by_moment=True)
        self.gap = read_table(path / "nudging_gap.csv")
        self.label = literal(path.resolve().name)

    def point(self) -> tuple[float, float] | None:
        """kmax·η and the error's exponent, if low modes of a twin are observed."""
        if self.errors is None or self.stats is None or not {"kmax", "twin"} <= set(self.nudging):
            return None
        errors = self.errors[self.errors["error"] > FLOORS[self.case["compute"]["precision"]]]
        errors = errors[np.isfinite(errors["exponent"])]
        stats = self.stats[self.stats["time"] >= self.nudging.get("average_from", 0.0)]
        if not len(errors) or not len(stats):
            return None
        # The column `resolution` is η times the last kept wavenumber.
        kolmogorov = stats["resolution"].mean() / ((self.case["grid"]["n"] - 1) // 3)
        return self.nudging["kmax"] * kolmogorov, errors["exponent"][-1]


def by_shell(axis: Any, label: str, shells: Table) -> None:
    shells, times = shells[shells["k"] > 0], np.unique(shells["time"])
    times = times[:: math.ceil(len(times) / 7)]
    for index, time in enumerate(times):
        rows = shells[(shells["time"] == time) & (shells["error_energy"] > 0)]
        colour = MAGNITUDE(0.85 - 0.7 * index / len(times))
        axis.loglog(rows["k"], rows["error_energy"], color=colour, label=f"t = {time:g}")
    rows = shells[shells["time"] == times[-1]]
    axis.loglog(rows["k"], rows["truth_energy"], color=BLACK, linestyle=":", label="truth")
    axis.set(xlabel="k", ylabel="energy of the error", title=label)
    # A smooth start has shells that are empty to far below rounding.
    axis.set_ylim(bottom=max(axis.get_ylim()[0], 1e-35 * shells["truth_energy"].max()))
    axis.legend(fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5))


def errors(runs: list[Nudged]) -> Figure:
    figure, (total, shells) = panels(1, 2)
    for run in runs:
        if run.errors is not None:
            total.semilogy(run.errors["time"], run.errors["error"], label=run.label)
    total.set(xlabel="time", ylabel="rms error, relative")
    total.legend(fontsize=7, ncols=math.ceil(len(runs) / 6))
    if runs[0].shells is not None:
        by_shell(shells, runs[0].label, runs[0].shells)
    return figure


def threshold(points: list[tuple[float, float, float]]) -> Figure:
    """`points` are Ω, kmax·η and the exponent."""
    figure, (axis,) = panels()
    axis.axhline(0, color=GREY, linewidth=0.8)
    axis.axvline(math.pi / 20, color=BLACK, linestyle=":", label="π/kmax = 20 η")
    for omega in sorted({point[0] for point in points}):
        line = sorted(point[1:] for point in points if point[0] == omega)
        axis.plot(*zip(*line, strict=True), marker="o", label=f"Ω = {omega:g}")
    axis.set(xlabel="kmax · η", ylabel="growth rate of the error")
    axis.legend()
    return figure


def gap_errors(runs: list[Nudged]) -> Figure:
    figure, (axis,) = panels()
    for run in runs:
        if (rows := run.gap) is not None:
            (line,) = axis.plot(rows["time"], rows["instant_gap_error"], alpha=0.4)
            axis.plot(rows["time"], rows["gap_error"], color=line.get_color(), label=run.label)
    axis.set(xlabel="time", ylabel="gap error", ylim=(0, None))
    axis.legend()
    return figure


def comparison(folder: Path) -> tuple[Json, Json]:
    """The report of `proudman compare`, and its entry for nudging."""
    report = load(folder)
    for method in report["methods"]:
        if method["label"] == "nudging":
            return report, method
    raise InputError(f"the comparison in {folder} did not include --method nudging")


def fills(comparisons: list[tuple[Json, Json]]) -> Figure:
    """One row a mask, as in Fig. 16 of Buzzicotti et al."""
    count = len(comparisons)
    figure, axes = panels(count, 5, size=(10, 1.9 * count + 0.3))
    for row, (report, method) in enumerate(comparisons):
        *pictures, along, across = axes[5 * row : 5 * row + 5]
        gap = np.array(report["gap"], dtype=bool)
        truth, filled = numbers(report["truth"]["examples"][0]), numbers(method["examples"][0])
        for axis, plane in zip(
            pictures, [np.where(gap, np.nan, truth), filled, truth], strict=True
        ):
            axis.imshow(plane, cmap=MAGNITUDE, vmin=0, vmax=truth.max())
            axis.set(xticks=[], yticks=[])
        # The column that crosses the most energy in the gap.
        cut = int(np.argmax((gap * truth**2).sum(axis=0)))
        pictures[0].axvline(cut, color="white", linewidth=0.8)
        pictures[0].set_ylabel(literal(report["mask"]))
        x2 = report["stride"] * np.arange(len(truth))
        along.plot(x2, truth[:, cut], color=BLACK, label="truth")
        along.plot(x2, filled[:, cut], color=RED, linestyle="--", label="nudging, this plane")
        across.plot(numbers(method["errors"]["example_profiles"][0]), color=RED, linestyle="--")
        across.plot(numbers(method["errors"]["profile"]), label="nudging, mean of all planes")
        across.set(xlim=(0, report["shape"][2]), ylim=(0, None))
    titles = ["damaged |v|", "nudging", "truth", "|v| on the white line", "error Δ"]
    for axis, title in zip(axes, titles, strict=False):
        axis.set_title(title)
    axes[-2].set_xlabel("$x_2$")
    axes[-1].set_xlabel("$x_1$")
    lines = axes[3].get_legend_handles_labels()[0] + axes[4].get_legend_handles_labels()[0]
    figure.legend(handles=lines, loc="outside lower center", ncols=3)
    return figure


def draw(folders: list[Path], out: Path) -> Path:
    compared = [folder for folder in folders if (folder / "scores.json").exists()]
    runs = [Nudged(folder) for folder in folders if folder not in compared]
    scored = [run for run in runs if run.errors is not None]
    planes = [run for run in runs if run.gap is not None]
    if not (compared or scored or planes):
        raise InputError("no folder holds an error against the truth yet")
    page = Page("Nudging", out)
    if scored:
        page.figure("errors", errors(scored), "The error against the truth: in all, and by shell.")
    points = [(run.case["physics"]["omega"], *at) for run in scored if (at := run.point())]
    if len(points) > 1:
        page.figure("threshold", threshold(points), "Flows synchronise where the rate is negative.")
        page.table(["Ω", "kmax · η", "growth rate"], sorted(points))
    if planes:
        caption = "The gap error of the average so far, and, paler, of the mean along x₃."
        page.figure("gap_errors", gap_errors(planes), caption)
    if compared:
        figure = fills([comparison(folder) for folder in compared])
        page.figure("fills", figure, "The first plane of each comparison.")
    return page.write()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m postproc.nudging", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the figures")
    arguments = parser.parse_args()
    run_command(lambda: draw(arguments.folders, arguments.out))


if __name__ == "__main__":
    main()
