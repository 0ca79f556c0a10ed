"""Draws what `proudman compare` measured: python -m postproc.gaps DIR.

The panels follow Figs. 6 to 12 of Buzzicotti et al., "Reconstruction of turbulent data with deep
generative models for semantic inpainting from TURB-Rot database".
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .style import BLACK, GREY, MAGNITUDE, SIGNED, InputError, Page, literal, panels, run_command

FORMAT_VERSION = 1
COLUMNS = {
    "gap_error": "gap error",
    "profile_peak": "profile's peak",
    "error_over_variance": "over variance",
    "vorticity_gap_error": "vorticity",
    "u_prime_error": "u′",
    "microscale_error": "microscale",
    "spectrum_error": "spectrum",
}

Json = dict[str, Any]


def load(folder: Path) -> Json:
    path = folder / "scores.json"
    try:
        report: Json = json.loads(path.read_bytes())
        version = int(report["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not from `proudman compare`") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this reads up to {FORMAT_VERSION}")
    return report


def numbers(values: Any) -> Any:
    """An array in which JSON's nulls are NaN."""
    return np.array(values, dtype=float)


def positive(values: Any) -> Any:
    return np.where(numbers(values) > 0, numbers(values), np.nan)


def curves(report: Json, truth: bool = True) -> Iterator[tuple[Json, Json]]:
    """Each set of planes, with the style of its lines."""
    if truth:
        yield report["truth"], {"label": "truth", "color": BLACK, "linewidth": 2.2}
    for index, method in enumerate(report["methods"]):
        yield method, {"label": literal(method["label"]), "color": f"C{index}"}


def examples(report: Json, prefix: str) -> Figure:
    """One row a plane: damaged, each fill, the truth, a cut through the gap, the error profile."""
    key, gap, stride = f"{prefix}examples", np.array(report["gap"], dtype=bool), report["stride"]
    truths, methods = numbers(report["truth"][key]), report["methods"]
    signed = bool(prefix) or report["shape"][3] == 1
    rows, columns = len(truths), len(methods) + 4
    figure, axes = panels(rows, columns, size=(1.75 * columns, 1.75 * rows + 0.3))
    # The middle of the first run of columns that cross the gap.
    crossed = np.append(gap.any(axis=0), False)
    first = int(np.argmax(crossed))
    cut = first + int(np.argmin(crossed[first:])) // 2
    for row, truth in enumerate(truths):
        *pictures, along, across = axes[row * columns : (row + 1) * columns]
        top = np.abs(truth).max() * (0.6 if prefix else 1.0)
        colours = {"cmap": SIGNED, "vmin": -top} if signed else {"cmap": MAGNITUDE, "vmin": 0}
        shown = [("damaged", np.where(gap, np.nan, truth))]
        shown += [(literal(method["label"]), numbers(method[key][row])) for method in methods]
        for axis, (title, plane) in zip(pictures, [*shown, ("truth", truth)], strict=True):
            axis.imshow(plane, vmax=top, **colours)
            axis.set_title(title if row == 0 else "")
            axis.set_axis_off()
        pictures[0].axvline(cut, color="white", linewidth=0.8)
        for planes, style in curves(report):
            values = numbers(planes[key][row])[:, cut]
            along.plot(stride * np.arange(len(values)), values, **style)
        for method, style in curves(report, truth=False):
            across.plot(numbers(method[f"{prefix}errors"]["example_profiles"][row]), **style)
        along.set(title="on the white line" if row == 0 else "", xlabel="$x_2$" * (row == rows - 1))
        across.set(title="error Δ" if row == 0 else "", xlabel="$x_1$" * (row == rows - 1))
    figure.legend(
        *axes[columns - 2].get_legend_handles_labels(), loc="outside lower center", ncols=8
    )
    return figure


def errors(report: Json, prefixes: list[str]) -> Figure:
    figure, axes = panels(len(prefixes), 2)
    for prefix, profile, density in zip(prefixes, axes[::2], axes[1::2], strict=True):
        for method, style in curves(report, truth=False):
            found = method[f"{prefix}errors"]
            profile.plot(numbers(found["profile"]), **style)
            density.semilogy(found["pdf"]["centres"], positive(found["pdf"]["density"]), **style)
        name = "vorticity" if prefix else "value"
        profile.set(xlabel="$x_1$", ylabel=f"mean Δ of the {name}", ylim=(0, None))
        density.set(xlabel=f"pointwise Δ of the {name}", ylabel="PDF")
    axes[1].legend()
    return figure


def spectra(report: Json, prefixes: list[str]) -> Figure:
    figure, axes = panels(1, len(prefixes))

    def draw(axis: Any, spectrum: Any, **style: Any) -> None:
        k = np.arange(1, max(report["shape"][1:3]) // 2)
        axis.loglog(k, positive(spectrum)[k], **style)

    for planes, style in curves(report):
        draw(axes[0], planes.get("spectrum", report["spectrum"]), **style)
        if len(axes) > 1:
            draw(axes[1], planes["statistics"]["vorticity_spectrum"], **style)
    draw(axes[0], report["damaged_spectrum"], label="damaged", color=GREY, linestyle=":")
    for axis, name in zip(axes, ["E(k)", "spectrum of the vorticity"], strict=False):
        axis.set(xlabel="k", ylabel=name)
    axes[0].legend()
    return figure


def densities(report: Json) -> Figure:
    """Every curve is standardised by the truth's mean and deviation."""
    finders: dict[str, Callable[[Json], Any]] = {
        "magnitude": lambda found: found["value"]["pdf"],
        "vorticity": lambda found: found["vorticity"] and found["vorticity"]["pdf"],
        "subgrid transfer in the gap": lambda found: found["transfer"],
    }
    finders = {name: find for name, find in finders.items() if find(report["truth"]["statistics"])}
    figure, axes = panels(1, len(finders))
    for axis, (name, find) in zip(axes, finders.items(), strict=True):
        truth = find(report["truth"]["statistics"])
        mean, deviation = truth["mean"], truth["deviation"] or 1.0
        for planes, style in curves(report):
            pdf = find(planes["statistics"])
            standard = (numbers(pdf["centres"]) - mean) / deviation
            axis.semilogy(standard, positive(pdf["density"]) * deviation, **style)
        axis.set(xlabel=f"{name}, standardised", ylabel="PDF")
    axes[0].legend()
    return figure


def structure(report: Json) -> Figure:
    figure, axes = panels(1, 3)
    for axis, order in zip(axes, [2, 3, 4], strict=True):
        for planes, style in curves(report):
            found = planes["statistics"]
            axis.plot(found["separations"], numbers(found["structure"])[:, order - 1], **style)
        axis.set(xlabel="r, in pixels", ylabel=f"$S_{order}(r)$", xscale="log")
        axis.set_yscale("linear" if order == 3 else "log")
    axes[0].legend()
    return figure


def extremes(report: Json, prefixes: list[str]) -> Figure:
    figure, axes = panels(1, len(prefixes))
    for axis, name in zip(axes, ["value", "vorticity"], strict=False):
        truth = report["truth"]["statistics"][name]["maxima"]
        axis.plot([min(truth), max(truth)], [min(truth), max(truth)], color=BLACK, linewidth=0.8)
        for method, style in curves(report, truth=False):
            axis.scatter(truth, method["statistics"][name]["maxima"], s=6, alpha=0.6, **style)
        axis.set(xlabel=f"greatest true {name} in the gap", ylabel="greatest filled one")
    axes[0].legend()
    return figure


def draw(folder: Path) -> Path:
    report = load(folder)
    count, height, width, components = report["shape"]
    prefixes = ["", "vorticity_"] if components > 1 else [""]
    page = Page(f"Gap filling: {report['mask']}", folder)
    page.paragraph(f"{count} planes of {width}×{height} pixels. All errors are relative.")
    rows = [
        [method["label"], *(method["summary"][key] for key in COLUMNS), method["seconds"]]
        for method in report["methods"]
    ]
    page.table(["method", *COLUMNS.values(), "seconds"], rows)
    for prefix, name in zip(prefixes, ["Magnitude", "Vertical vorticity"], strict=False):
        page.figure(f"{prefix}examples", examples(report, prefix), f"{name} in single planes.")
    page.figure("errors", errors(report, prefixes), "Errors in the gap, by column and by pixel.")
    page.figure("spectra", spectra(report, prefixes), "Spectra of whole planes.")
    page.figure("densities", densities(report), "Probability densities.")
    page.figure("structure", structure(report), "Longitudinal structure functions.")
    page.figure("extremes", extremes(report, prefixes), "Each plane's extreme in the gap.")
    return page.write()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m postproc.gaps", description=__doc__)
    parser.add_argument("folder", type=Path, help="the --out of `proudman compare`")
    run_command(lambda: draw(parser.parse_args().folder))


if __name__ == "__main__":
    main()
