"""Figures against wavenumber or value: spectra, flux and probability densities."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from .folder import Run, Table
from .style import BLACK, BLUE, GREY, MAGNITUDE, panels

# Shells below this share of the peak hold rounding errors, and would squeeze the rest.
FLOOR = 1e-12
MOST_CURVES = 24


def moments(table: Table, most: int | None = None) -> list[Table]:
    """The rows of each moment, or of `most` moments that include the first and the last."""
    groups = np.split(table, np.flatnonzero(np.diff(table["time"])) + 1)
    picks = np.linspace(0, len(groups) - 1, min(most or len(groups), len(groups)))
    return [groups[round(pick)] for pick in picks]


def mean_by_shell(rows: Table, column: str) -> Table:
    shells = rows["k"].astype(int)
    return np.bincount(shells, rows[column]) / np.maximum(np.bincount(shells), 1)


def draw_spectrum(axes: Any, energy: Table, **look: Any) -> None:
    """`energy` is indexed by shell."""
    visible = np.where(energy > FLOOR * energy.max(), energy, np.nan)[1:]
    if np.isfinite(visible).any():
        axes.loglog(np.arange(1, len(energy)), visible, **look)
    axes.set(xlabel="$k$", ylabel="$E(k)$")


def mark_forcing(axes: Any, run: Run) -> None:
    if forcing := run.case.get("forcing"):
        band = max(forcing["kmin"], 1), forcing["kmax"]
        axes.axvspan(*band, color=GREY, alpha=0.15, lw=0, label="forcing")


def draw_mean_spectrum(axes: Any, run: Run, spectra: Table) -> None:
    energy = mean_by_shell(run.settled(spectra), "energy")
    draw_spectrum(axes, energy, marker="o", markersize=2.5, label="$E(k)$")
    mark_forcing(axes, run)
    first = int(run.case.get("forcing", {}).get("kmax", 1)) + 1
    if first < len(energy) - 1 and energy[first] > FLOOR * energy.max():
        k = np.array([first, min(4 * first, len(energy) - 1)])
        slope = 2.5 * energy[first] * (k / first) ** (-5 / 3)
        axes.plot(k, slope, color=BLACK, lw=0.8, ls="--", label="$k^{-5/3}$")
    if axes.lines:
        axes.legend(loc="upper right")


def spectra(run: Run, table: Table) -> Figure:
    figure, (shells, rings) = panels(1, 2)
    by_time = ScalarMappable(Normalize(table["time"][0], table["time"][-1]), "viridis")
    for rows in moments(table, MOST_CURVES):
        draw_spectrum(shells, rows["energy"], color=by_time.to_rgba(rows["time"][0]), lw=0.9)
    mark_forcing(shells, run)
    figure.colorbar(by_time, ax=shells, label="$t$")
    if run.spectra_2d is None:
        rings.set_axis_off()
        return figure

    rows = moments(run.spectra_2d)[-1]
    k3, k_perp = rows["k3"].astype(int), rows["k_perp"].astype(int)
    energy = np.full((k3.max() + 1, k_perp.max() + 1), np.nan)
    energy[k3, k_perp] = rows["energy"]
    peak = rows["energy"].max()
    norm = LogNorm(np.clip(rows["energy"].min(), 1e-8 * peak, peak / 10), peak)
    image = rings.imshow(energy, cmap=MAGNITUDE.with_extremes(bad="white"), norm=norm)
    rings.set(xlabel=r"$k_\perp$", ylabel="$k_3$", title=f"$t$ = {rows['time'][0]:g}")
    figure.colorbar(image, ax=rings, label=r"$E(k_\perp, k_3)$")
    return figure


def flux(run: Run, table: Table) -> Figure:
    figure, (axes,) = panels(size=(6, 3.3))
    settled = run.settled(table)
    for index, rows in enumerate(moments(settled, MOST_CURVES)):
        label = None if index else "single moments"
        axes.plot(rows["k"][1:], rows["flux"][1:], color=BLUE, lw=0.5, alpha=0.3, label=label)
    mean = mean_by_shell(settled, "flux")
    axes.plot(np.arange(1, len(mean)), mean[1:], color=BLUE, lw=2, label="mean")
    axes.axhline(0, color=BLACK, lw=0.6)
    mark_forcing(axes, run)
    axes.set(xscale="log", xlabel="$k$", ylabel=r"$\Pi(k)$")
    axes.legend()
    return figure


def standardised(rows: Table) -> tuple[Table, Table]:
    """The mean of the moments' densities, each shifted and scaled to mean 0 and variance 1."""
    curves = []
    for bins in moments(rows):
        value, density = bins["value"], bins["density"]
        if np.count_nonzero(density) > 1:
            value = value - np.average(value, weights=density)
            sigma = np.sqrt(np.average(value**2, weights=density))
            curves.append((value / sigma, density * sigma))
    reach = max((np.abs(value).max() for value, _ in curves), default=1.0)
    grid = np.linspace(-reach, reach, 201)
    total = sum((np.interp(grid, *curve, left=0, right=0) for curve in curves), 0 * grid)
    return grid, total / max(len(curves), 1)


def draw_densities(axes: Any, rows: Table, labels: dict[str, str]) -> None:
    lowest = 1e-3
    for quantity, label in labels.items():
        if len(bins := rows[rows["quantity"] == quantity]):
            value, density = standardised(bins)
            axes.plot(value, np.where(density > 0, density, np.nan), label=label)
            lowest = bins["density"][bins["density"] > 0].min(initial=lowest)
    value = np.linspace(-6, 6, 121)
    gaussian = np.exp(-(value**2) / 2) / np.sqrt(2 * np.pi)
    axes.semilogy(value, gaussian, color=BLACK, lw=0.8, ls="--", label="Gaussian")
    axes.set_ylim(lowest, 2)


def densities(run: Run, table: Table) -> Figure:
    figure, (velocity, vorticity) = panels(1, 2)
    rows = run.settled(table)
    draw_densities(velocity, rows, {"v1": "$v_1$", "v2": "$v_2$", "v3": "$v_3$"})
    draw_densities(vorticity, rows, {"vorticity3": r"$\omega_3$"})
    for axes, symbol in [(velocity, "v_i"), (vorticity, r"\omega_3")]:
        axes.set(xlabel=rf"${symbol} / \sigma$", ylabel="probability density")
        axes.legend()
    return figure
