"""Pictures of the velocity: cuts, the faces of the box, and a recovery."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from . import history, scales
from .folder import Run, Table, open_hdf5
from .style import BLACK, MAGNITUDE, ORANGE, SIGNED, panels

SIDE = 2 * np.pi


def read_cut(file: h5py.File, where: Any) -> Table:
    """One plane of a field file, with the components last. Only that plane is read."""
    return np.stack([file["PS3D"][name][where] for name in ("vx", "vy", "vz")], axis=-1)


def speed(plane: Table) -> Table:
    magnitude: Table = np.linalg.norm(plane, axis=-1)
    return magnitude


def largest(planes: list[Table]) -> float:
    """The top of a colour scale, which must be positive even for a fluid at rest."""
    return max(float(np.nanmax(np.abs(plane), initial=0)) for plane in planes) or 1.0


def draw_plane(axes: Any, values: Table, upward: str = "$x_2$", **look: Any) -> Any:
    ticks = [0, np.pi, SIDE], ["0", "π", "2π"]
    axes.set_xticks(*ticks)
    axes.set_yticks(*ticks)
    axes.set(xlabel="$x_1$", ylabel=upward)
    return axes.imshow(values, extent=(0, SIDE, 0, SIDE), **look)


def cuts(path: Path) -> Figure:
    with open_hdf5(path) as file:
        planes = [read_cut(file, np.s_[0]), read_cut(file, np.s_[:, 0])]
    figure, grid = panels(2, 4, size=(10, 5.4))
    for column, title in enumerate(["$|v|$", "$v_1$", "$v_2$", "$v_3$"]):
        pair = [plane[..., column - 1] if column else speed(plane) for plane in planes]
        top = largest(pair)
        look = {"cmap": SIGNED, "vmin": -top} if column else {"cmap": MAGNITUDE, "vmin": 0}
        for axes, values, upward in zip(grid[column::4], pair, ["$x_2$", "$x_3$"], strict=True):
            image = draw_plane(axes, values, upward, vmax=top, **look)
            axes.label_outer()
        grid[column].set_title(title)
        figure.colorbar(image, ax=grid[column::4], location="bottom", aspect=14, pad=0.02)
    return figure


def draw_box(axes: Any, path: Path) -> None:
    """|v| on three faces of the unit cube, in an oblique projection with x₃ upward."""
    with open_hdf5(path) as file:
        faces = [speed(read_cut(file, at)) for at in (np.s_[:, 0], np.s_[-1], np.s_[:, :, -1])]
    x1, x2, x3 = (1, 0), (0.42, 0.32), (0, 1)
    # Each face's columns, rows and corner.
    frames = [(*x1, *x3, 0, 0), (*x1, *x2, *x3), (*x2, *x3, *x1)]
    for values, frame in zip(faces, frames, strict=True):
        place = Affine2D.from_values(*frame) + axes.transData
        look = {"cmap": MAGNITUDE, "vmin": 0, "vmax": largest(faces), "interpolation": "bilinear"}
        image = axes.imshow(values, extent=(0, 1, 0, 1), transform=place, **look)
        axes.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], color="white", lw=0.8, transform=place)
    for label, at in {"$x_1$": (0.5, -0.06), "$x_2$": (1.28, 0.11), "$x_3$": (-0.06, 0.5)}.items():
        axes.text(*at, label, ha="center", va="center")
    axes.set(xlim=(-0.1, 1 + x2[0]), ylim=(-0.1, 1 + x2[1]))
    axes.set_axis_off()
    axes.figure.colorbar(image, ax=axes, label="$|v|$", shrink=0.8)


def overview(run: Run, spectra: Table, field: Path | None) -> Figure:
    """Fig. 3 of the TURB-Rot paper, for this run."""
    figure, (left, right) = panels(1, 2, size=(10, 4))
    scales.draw_mean_spectrum(left, run, spectra)
    if run.pdfs is not None:
        inset = left.inset_axes((0.12, 0.13, 0.36, 0.32))
        scales.draw_densities(inset, run.settled(run.pdfs), {"vorticity3": ""})
        inset.set_xlabel(r"$\omega_3 / \sigma$", fontsize=8, labelpad=0)
        inset.tick_params(labelsize=7)
        inset.patch.set_alpha(0)
    if field is None:
        right.set_axis_off()
    else:
        draw_box(right, field)
    return figure


def recovery(run: Run, path: Path) -> Figure:
    """After a real death nobody knows the field before, so the file lacks it."""
    with open_hdf5(path) as file:
        names = [name for name in ("before", "damaged", "recovered") if name in file]
        planes = [speed(file[name][...]) for name in names]
        before = file["spectrum_before"][...] if "spectrum_before" in file else None
        recovered = file["spectrum_recovered"][...]
    figure = Figure(figsize=(10, 6.4), layout="constrained")
    halves = figure.add_gridspec(2, 1, height_ratios=[1.2, 1])
    upper, lower = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    row = upper.subplots(1, len(names))
    for axes, name, values in zip(row, names, planes, strict=True):
        image = draw_plane(axes, values, cmap=MAGNITUDE, vmin=0, vmax=largest(planes))
        axes.set_title(name)
        axes.label_outer()
    upper.colorbar(image, ax=row, label="$|v|$", shrink=0.8)

    energy, spectrum = lower.subplots(1, 2)
    if run.stats is not None:
        history.draw_energy(energy, run, run.stats)
    if before is not None:
        scales.draw_spectrum(spectrum, before, color=BLACK, label="before")
    scales.draw_spectrum(spectrum, recovered, color=ORANGE, label="recovered")
    if spectrum.lines:
        spectrum.legend()
    return figure
