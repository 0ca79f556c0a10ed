"""Figures against time: energy, its budget, the health of the run, and events."""

from typing import Any

from matplotlib.figure import Figure

from .folder import Run, Table
from .style import BLACK, BLUE, GREEN, GREY, ORANGE, RED, literal, panels


def draw_energy(axes: Any, run: Run, stats: Table) -> None:
    time, marker = stats["time"], "o" if len(stats) == 1 else ""
    axes.plot(time, stats["energy"], marker=marker, label="$E$")
    axes.plot(time, stats["energy_2d"], marker=marker, label="its part with $k_3 = 0$")
    start = run.case.get("database", {}).get("start", time[-1])
    if 0 < start < time[-1]:
        axes.axvspan(start, time[-1], color=BLUE, alpha=0.07, lw=0, label="database")
    for index, failure in enumerate(run.events_of("failure")):
        axes.axvline(failure["time"], color=RED, lw=0.8, ls=":", label=None if index else "failure")
    axes.set(xlabel="$t$", ylabel="energy")
    axes.set_ylim(bottom=0)
    axes.legend()


def energy(run: Run, stats: Table) -> Figure:
    figure, (axes,) = panels(size=(10, 3.2))
    draw_energy(axes, run, stats)
    return figure


def budget(stats: Table) -> Figure:
    figure, (rates, totals) = panels(1, 2)
    time = stats["time"]
    # A row's injection is the mean since the row before.
    rates.plot(time[1:], stats["injection"][1:], lw=0.6, alpha=0.6, label="injection")
    rates.plot(time, stats["dissipation"], label="dissipation")
    rates.plot(time, stats["friction"], label="friction")
    rates.set(xlabel="$t$", ylabel="rate")
    rates.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))

    net, label = stats["injected"] - stats["lost"] + stats["nudged"], "injected − lost"
    label += " + nudged" if stats["nudged"].any() else ""
    totals.plot(time, stats["energy"] - stats["energy"][0], color=ORANGE, lw=3, label="$E - E(0)$")
    totals.plot(time, net - net[0], color=BLACK, lw=0.8, label=label)
    totals.set(xlabel="$t$", ylabel="energy")
    totals.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def health(stats: Table) -> Figure:
    titles = {
        "enstrophy": "enstrophy",
        "helicity": "helicity",
        "rossby": "Rossby number",
        "resolution": r"resolution, $k_\mathrm{max}\eta$",
        "cfl": "CFL number",
        "dt": "time step",
    }
    figure, grid = panels(2, 3, size=(10, 4.4))
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        # No step led to the first row.
        rows = stats[stats["step"] > 0] if column in ("cfl", "dt") else stats
        axes.plot(rows["time"], rows[column], lw=0.9)
        axes.set(title=title, xlabel="$t$")
    grid[3].axhline(1, color=GREY, lw=0.8, ls="--")
    return figure


def events(run: Run) -> Figure:
    colours = {"checkpoint": GREY, "resume": BLUE, "failure": RED, "recovery": GREEN}
    kinds = list(dict.fromkeys([*colours, *(event["event"] for event in run.events)]))
    figure, (axes,) = panels(size=(10, 0.7 + 0.25 * len(kinds)))
    times = [[event["time"] for event in run.events_of(kind)] for kind in kinds]
    axes.eventplot(times, colors=[colours.get(kind, BLACK) for kind in kinds], linelengths=0.7)
    axes.set_yticks(range(len(kinds)), [literal(kind) for kind in kinds])
    axes.update_datalim([(0, 0), (run.end, 0)])
    axes.autoscale_view()
    axes.set(xlabel="$t$", ylim=(len(kinds) - 0.4, -0.6))
    return figure
