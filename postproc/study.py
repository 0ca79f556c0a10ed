"""Draws a resilience study from its summary.csv: one HTML file, and its figures as PNG files."""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from . import style
from .style import InputError, Page, literal, panels, run_command

# By quantity and method: rows of time, mean, and the two ends of its confidence interval.
Estimates = dict[str, dict[str, NDArray[np.float64]]]

COLOURS = [style.BLUE, style.ORANGE, style.GREEN, style.RED, style.PURPLE, style.SKY, style.GREY]
HISTORIES = {
    "field_error": r"$\langle|v - v_\mathrm{twin}|^2\rangle / \langle|v_\mathrm{twin}|^2\rangle$",
    "spectrum_error": r"rms of $\ln E(k) / E_\mathrm{twin}(k)$",
    "enstrophy": "enstrophy",
    "enstrophy_error": "relative error of the enstrophy",
}
BARS = {
    "gap_error": "gap error",
    "recover_seconds": "time to recover, s",
    "steps_lost": "steps lost",
    "overhead": "overhead, as a share of a step",
}
# Exact recovery on fewer ranks differs from its twin by rounding, which would flatten a log axis.
ROUNDING = 1e-11


def read(path: Path) -> dict[str, Estimates]:
    """The estimates of each process grid."""
    rows = defaultdict(list)
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                numbers = [float(row[name] or "nan") for name in ("time", "mean", "low", "high")]
                rows[row["grid"], row["quantity"], row["method"]].append(numbers)
    except (KeyError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is not as `proudman study` wrote it: {error!r}") from error
    grids: dict[str, Estimates] = defaultdict(lambda: defaultdict(dict))
    for (grid, quantity, method), table in rows.items():
        grids[grid][quantity][method] = np.array(table)
    return grids


def looks(estimates: Estimates) -> dict[str, dict[str, Any]]:
    """A line for each method. One with a sketch is dashed, in the colour of the one without."""
    methods = list(estimates["field_error"])
    inexact = [m for m in methods if estimates["field_error"][m][:, 1].max() > ROUNDING]
    families = list(dict.fromkeys(method.split("+")[0] for method in inexact))
    lines: dict[str, dict[str, Any]] = {m: {"color": style.BLACK, "lw": 0} for m in methods}
    for method in inexact:
        index = families.index(method.split("+")[0])
        dashes = "--" if "+" in method else "-" if index < len(COLOURS) else ":"
        lines[method] = {"color": COLOURS[index % len(COLOURS)], "ls": dashes}
    return lines | {"twin": {"color": style.BLACK, "lw": 2}}


def histories(estimates: Estimates) -> Figure:
    figure, grid = panels(2, 2, size=(10, 6))
    lines = looks(estimates)
    for axes, (quantity, title) in zip(grid, HISTORIES.items(), strict=True):
        is_error = quantity.endswith("_error")
        for method, rows in estimates[quantity].items():
            time, mean, low, high = rows[rows[:, 1] > ROUNDING].T if is_error else rows.T
            if len(time) and lines[method].get("lw") != 0:
                axes.plot(time, mean, marker=".", ms=3, label=literal(method), **lines[method])
                # On a log axis the lower half of an interval can be endless.
                low = mean if is_error else low
                axes.fill_between(time, low, high, color=lines[method]["color"], alpha=0.1, lw=0)
        axes.set(title=title, xlabel="$t$", yscale="log" if is_error and axes.lines else "linear")
    figure.legend(*grid[2].get_legend_handles_labels(), loc="outside right upper")
    return figure


def bars(estimates: Estimates) -> Figure:
    lines, methods = looks(estimates), list(estimates["field_error"])
    found = {q: t for q, t in BARS.items() if any(r[0, 1] > 0 for r in estimates[q].values())}
    figure, grid = panels(1, max(len(found), 1), size=(10, 1 + 0.25 * len(methods)))
    for axes, (quantity, title) in zip(grid, found.items(), strict=False):
        for method, ((_, mean, _, high),) in estimates[quantity].items():
            colour, place = lines[method]["color"], methods.index(method)
            axes.barh(place, mean, xerr=np.nan_to_num(high - mean), color=colour, ecolor="#555")
        axes.set(title=title, yticks=[], ylim=(len(methods) - 0.5, -0.5))
        axes.set_xlim(left=0)
    grid[0].set_yticks(range(len(methods)), [literal(method) for method in methods])
    return figure


def add_tables(page: Page, report: str) -> None:
    """Adds report.md, whose blocks are headings, tables and paragraphs."""
    for block in report.strip().split("\n\n")[1:]:
        if block.startswith("|"):
            rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in block.splitlines()]
            page.table(rows[0], rows[2:])
        elif block.startswith("#"):
            page.heading(block.lstrip("# "))
        else:
            page.paragraph(block)


def write(study: Path, out: Path) -> Path:
    page = Page(f"Study {study.resolve().name}", out)
    caption = "Means over the seeds, with 95% confidence intervals."
    for index, (grid, estimates) in enumerate(read(study / "summary.csv").items(), start=1):
        page.heading(f"{grid} ranks")
        note = f"{caption} Log axes show their upper half. An exact method has no line."
        page.figure(f"errors-{index}", histories(estimates), note)
        page.figure(f"costs-{index}", bars(estimates), caption)
    add_tables(page, (study / "report.md").read_text(encoding="utf-8"))
    return page.write()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m postproc.study", description=__doc__)
    parser.add_argument("study", type=Path, metavar="STUDY_DIR", help="the folder of the study")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: STUDY_DIR/report")
    arguments = parser.parse_args()
    run_command(lambda: write(arguments.study, arguments.out or arguments.study / "report"))
