"""Compares a run of input/taylor-green.toml with a reference solution, and draws both errors."""

import argparse
from pathlib import Path

import numpy as np

from postproc.style import RED, panels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("reference", type=Path, help="columns of time, energy and dissipation")
    parser.add_argument("figure", type=Path, help="the PNG to write")
    arguments = parser.parse_args()
    run = np.genfromtxt(arguments.run / "stats.csv", delimiter=",", names=True)
    time, *reference = np.loadtxt(arguments.reference, usecols=(0, 1, 2), unpack=True)

    figure, (*curves, errors) = panels(1, 3)
    for axes, name, exact in zip(curves, ["energy", "dissipation"], reference, strict=True):
        error = 100 * (run[name] / np.interp(run["time"], time, exact) - 1)
        print(f"{name}: at most {np.abs(error).max():.2f}% from the reference")
        axes.plot(run["time"], run[name])
        axes.set(xlabel="time", title=name)
        errors.plot(run["time"], error, label=name)
    peak = reference[1].argmax()
    curves[1].plot(time[peak], reference[1][peak], "o", color=RED, label="reference's peak")
    curves[1].legend()
    errors.set(xlabel="time", title="difference from the reference, %")
    errors.legend()
    figure.savefig(arguments.figure)


if __name__ == "__main__":
    main()
